"""The model files of the cases, written in the background while earlier cases run."""

import contextlib
import shutil
import signal
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import synth

SHARED_MEMORY = Path("/dev/shm")
DISK = Path("/var/tmp")


@dataclass(frozen=True)
class Shape:
    name: str
    stand_in: str  # a tiny one of its kind
    sparse: bool = False
    on_disk: bool = False
    layers: int = 0
    shards: int = 1

    def tiny(self) -> "Shape":
        return replace(self, name=self.stand_in, layers=0)

    def model(self) -> synth.Model:
        return synth.SHAPES[self.name](self.layers)

    def size(self) -> int:
        return sum(tensor.size for tensor in self.model().tensors)


def write_whole(shape: Shape, path: Path) -> Path:
    """A file has its name only once it is complete, so that a later run may trust it."""
    if shape.sparse:
        return synth.write(shape.name, path, True, shape.layers, shape.shards)
    if not path.exists():
        synth.write(shape.name, path.with_suffix(".part"), layers=shape.layers).rename(path)
    return path


def available_ram() -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("MemAvailable:"))


def end_quietly_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


class Files:
    """Those in `kept` stay, and are used again. Others go into RAM if there is plenty."""

    def __init__(self, shapes: list[Shape], kept: Path | None, stack: contextlib.ExitStack) -> None:
        def temporary(parent: Path) -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory("", "keel-", parent)))

        disk = kept or temporary(DISK)
        disk.mkdir(parents=True, exist_ok=True)
        room = 0
        if not kept and SHARED_MEMORY.is_dir():
            room = min(shutil.disk_usage(SHARED_MEMORY).free, available_ram() // 3)
        memory = temporary(SHARED_MEMORY) if room else disk
        pool = stack.enter_context(ProcessPoolExecutor(4, initializer=end_quietly_on_signals))
        self.paths: dict[Shape, Future[Path]] = {}
        by_name: dict[str, Future[Path]] = {}
        for shape in sorted(shapes, key=lambda shape: not shape.on_disk):
            name = shape.name + ("-sparse" if shape.sparse else "")
            name += f"-{shape.layers}-layers" if shape.layers else ""
            name += f"-{shape.shards}" if shape.shards > 1 else ""
            if name not in by_name:
                in_memory = not shape.sparse and not shape.on_disk and shape.size() < room
                room -= shape.size() if in_memory else 0
                path = (memory if in_memory else disk) / f"{name}.gguf"
                by_name[name] = pool.submit(write_whole, shape, path)
            self.paths[shape] = by_name[name]

    def path(self, shape: Shape) -> Path:
        return self.paths[shape].result()

    def wait(self) -> None:
        for path in self.paths.values():
            path.result()
