"""What is compared, and the ratio to llama.cpp that keel aims for."""

from dataclasses import dataclass, replace
from typing import Literal

from promise.models import Shape

SMALL = Shape("qwen2.5-0.5b", "tiny")
DENSE = Shape("llama3-8b", "tiny")
HYBRID = Shape("qwen3.5-27b", "tiny-hybrid")
EXPERTS = Shape("qwen3.5-35b-a3b", "tiny-hybrid")
WINDOWED = Shape("gpt-oss-20b", "tiny-windowed")
SHAPES = [SMALL, DENSE, HYBRID, EXPERTS, WINDOWED]

CPU_LAYERS = 4  # of the large shapes

Place = Literal["gpu", "vulkan", "cpu"]
Figure = Literal["generation", "prompt"]


@dataclass(frozen=True)
class Test:
    """One start of a program."""

    shape: Shape
    prompt: int = 512
    generated: int = 128
    depth: int = 0
    users: int = 1
    cache: str = "f16"  # of keys and values, or KEYS/VALUES
    threads: int = 0  # on the CPU
    http: bool = False

    def shape_name(self) -> str:
        return self.shape.name + (f" --layers {self.shape.layers}" if self.shape.layers else "")

    def name(self) -> str:
        name = f"{self.shape_name()}: pp{self.prompt} tg{self.generated} d{self.depth}"
        name += f" npl{self.users} {self.cache}"
        return name + (f" t{self.threads}" if self.threads else "") + (" http" if self.http else "")

    def plain(self) -> "Test":
        return replace(self, http=False)

    def tiny(self) -> "Test":
        lengths = self.prompt // 16, self.generated // 16, self.depth // 256
        shape = self.shape.tiny()
        return replace(self, shape=shape, prompt=lengths[0], generated=lengths[1], depth=lengths[2])


@dataclass(frozen=True)
class Line:
    test: Test
    target: float | None
    own_target: float | None = None  # the ratio to keel's own figure with an f16 cache
    share_target: float | None = None  # of the memory's bandwidth; it stands in for `target`


@dataclass(frozen=True)
class Table:
    title: str
    place: Place
    figure: Figure
    lines: list[Line]


def lines_of(targets: dict[Shape, float], test: Test) -> list[Line]:
    return [Line(replace(test, shape=shape), target) for shape, target in targets.items()]


def deep_tables(depth: int, caches: list[str]) -> list[Table]:
    generation, prompt = [], []
    for shape in (DENSE, EXPERTS):
        for cache in caches:
            test, is_f16 = Test(shape, depth=depth, cache=cache), cache == "f16"
            generation.append(Line(test, None) if is_f16 else Line(test, 2, own_target=1))
            prompt.append(Line(test, 1.2, own_target=None if is_f16 else 0.9))
    return [
        Table(f"Generation, {depth:,} tokens deep", "gpu", "generation", generation),
        Table(f"Prompt, {depth:,} tokens deep", "gpu", "prompt", prompt),
    ]


def cpu_tables(threads: int) -> list[Table]:
    shapes = [shape if shape is SMALL else replace(shape, layers=CPU_LAYERS) for shape in SHAPES]
    tests = [Test(shape, prompt=256, generated=32, threads=threads) for shape in shapes]
    generation = [Line(test, 1.15, share_target=0.9) for test in tests]
    return [
        Table(f"CPU generation, -t {threads}", "cpu", "generation", generation),
        Table(f"CPU prompt, -t {threads}", "cpu", "prompt", [Line(test, 1.5) for test in tests]),
    ]


def all_rows(depth: int, caches: list[str], threads: int) -> dict[str, list[Table]]:
    usual, crowd = Test(DENSE), Test(DENSE, prompt=0, depth=512, users=16)
    generation = {SMALL: 1.5, DENSE: 1.35, HYBRID: 1.7, EXPERTS: 1.7, WINDOWED: 1.5}
    prompt = {SMALL: 1.3, DENSE: 1.3, HYBRID: 1.3, EXPERTS: 1.6, WINDOWED: 1.6}
    users = lines_of({DENSE: 1.5, EXPERTS: 2}, crowd)
    http = [Line(replace(usual, http=True), 0.95)]
    vulkan = lines_of(dict.fromkeys(SHAPES, 1.3), usual)
    return {
        "generation": [Table("Generation", "gpu", "generation", lines_of(generation, usual))],
        "prompt": [Table("Prompt", "gpu", "prompt", lines_of(prompt, usual))],
        "users": [Table("Generation, 16 users in all", "gpu", "generation", users)],
        "http": [Table("Through HTTP, with default sampling", "gpu", "generation", http)],
        "vulkan": [Table("Generation, Vulkan against Vulkan", "vulkan", "generation", vulkan)],
        "depth": deep_tables(depth, caches),
        "cpu": cpu_tables(threads),
    }
