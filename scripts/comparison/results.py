"""Figures, kept in a file of JSON lines as they come."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from comparison.rows import Figure, Place, Test

KEEL = "keel"
CPU = "CPU"


@dataclass(frozen=True)
class Rate:
    mean: float
    deviation: float


@dataclass(frozen=True)
class Result:
    engine: str  # KEEL, or the folder of a build of llama.cpp
    device: str
    test: str
    hardware: str
    rates: dict[Figure, Rate]
    share: float = 0  # of the memory's bandwidth, while generating


def is_in_place(device: str, place: Place, keel_device: str) -> bool:
    """Whether llama.cpp on `device` is a rival for keel on its own."""
    if place == "vulkan":
        return device.startswith("Vulkan")
    return (device == CPU) == (keel_device == CPU)


class Results:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.known: dict[tuple[str, str, str], Result] = {}
        for line in path.read_text().splitlines() if path and path.exists() else []:
            fields = json.loads(line)
            rates = {figure: Rate(**rate) for figure, rate in fields["rates"].items()}
            self.remember(Result(**fields | {"rates": rates}))

    def remember(self, result: Result) -> None:
        self.known[result.engine, result.device, result.test] = result

    def add(self, result: Result) -> None:
        self.remember(result)
        if self.path:
            with self.path.open("a") as file:
                file.write(json.dumps(asdict(result)) + "\n")

    def forget_keel(self) -> None:
        self.known = {key: result for key, result in self.known.items() if result.engine != KEEL}

    def find(self, engine: str, device: str, test: Test) -> Result | None:
        return self.known.get((engine, device, test.name()))

    def best_rival(self, test: Test, figure: Figure, place: Place, device: str) -> Result | None:
        rivals = [
            result
            for result in self.known.values()
            if result.engine != KEEL
            and result.test == test.name()
            and is_in_place(result.device, place, device)
        ]
        return max(rivals, key=lambda result: result.rates[figure].mean, default=None)
