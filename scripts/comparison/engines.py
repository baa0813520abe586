"""Runs one test on keel or on a build of llama.cpp."""

import json
import os
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from promise.program import Json, Program, Server

from comparison.results import CPU, KEEL, Rate, Result
from comparison.rows import Figure, Test


@dataclass(frozen=True)
class Engine:
    name: str  # as Result.engine
    path: Path  # keel itself, or the folder of llama.cpp's tools

    def command(self, tool: str) -> list[str]:
        if self.name == KEEL:
            return [str(self.path), tool]
        # A build that was moved no longer finds the libraries beside it.
        libraries = ":".join(filter(None, [str(self.path), os.environ.get("LD_LIBRARY_PATH")]))
        return ["env", f"LD_LIBRARY_PATH={libraries}", str(self.path / f"llama-{tool}")]

    def measures_users(self) -> bool:
        return self.name == KEEL or (self.path / "llama-batched-bench").exists()


def rate_of(samples: list[float]) -> Rate:
    return Rate(statistics.mean(samples), statistics.stdev(samples) if len(samples) > 1 else 0)


def json_lines(text: str) -> list[Json]:
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def load_flags(model: Path, device: str, test: Test) -> list[str]:
    keys, _, values = test.cache.partition("/")
    flags = "-dev none -ngl 0" if device == CPU else f"-dev {device} -ngl 99"
    flags += f" -fa 1 -ctk {keys} -ctv {values or keys}"
    flags += f" -t {test.threads}" if test.threads else ""
    return ["-m", str(model), *flags.split()]


@dataclass(frozen=True)
class Runner:
    repetitions: int
    time_limit: float
    log: Path | None

    def output(self, argv: list[str]) -> str:
        with Program(argv, int, self.time_limit, self.log) as program:
            return program.finish()

    def gpus(self, engine: Engine) -> list[str]:
        listing = self.output([*engine.command("bench"), "--list-devices"])
        return re.findall(r"^\s*([A-Za-z]+\d+):", listing, re.MULTILINE)

    def run(self, engine: Engine, device: str, test: Test, model: Path) -> Result:
        flags = load_flags(model, device, test)
        if test.http:
            rate = self.through_http([*engine.command("serve"), *flags], test)
        elif test.users > 1 and engine.name != KEEL:
            rate = self.batched_bench([*engine.command("batched-bench"), *flags], test)
        else:
            return self.bench(engine, device, test, flags)
        return Result(engine.name, device, test.name(), "", {"generation": rate})

    def repetitions_of(self, test: Test) -> int:
        """Each of these runs is long, and so steadier."""
        return min(self.repetitions, 3) if test.depth or test.threads else self.repetitions

    def bench(self, engine: Engine, device: str, test: Test, flags: list[str]) -> Result:
        lengths = f"-p {test.prompt} -n {test.generated} -d {test.depth}"
        lengths += f" -npl {test.users}" if test.users > 1 else ""
        report = f"-r {self.repetitions_of(test)} -o jsonl"
        argv = [*engine.command("bench"), *flags, *lengths.split(), *report.split()]
        rows = json_lines(self.output(argv))
        rates: dict[Figure, Rate] = {
            "generation" if row["n_gen"] else "prompt": Rate(row["avg_ts"], row["stddev_ts"])
            for row in rows
        }
        if len(rates) != (2 if test.prompt else 1):
            raise RuntimeError("it did not report every test")
        hardware = rows[-1]["cpu_info" if device == CPU else "gpu_info"]
        share = rows[-1].get("bandwidth_share", 0)
        return Result(engine.name, device, test.name(), hardware, rates, share)

    def batched_bench(self, argv: list[str], test: Test) -> Rate:
        """It hardly warms up and does not repeat, so it runs twice and the better run counts."""
        context = test.users * (test.depth + test.generated)
        flags = f"-c {context} -npp {test.depth} -ntg {test.generated}"
        flags += f" -npl {test.users},{test.users} --output-format jsonl"
        rows = json_lines(self.output([*argv, *flags.split()]))
        if not rows:
            raise RuntimeError("it reported no test")
        return Rate(max(row["speed_tg"] for row in rows), 0)

    def through_http(self, argv: list[str], test: Test) -> Rate:
        """By the client's clock. The prompt is one token, so that each token costs one step."""
        body = {"prompt": "a", "stream": True, "cache_prompt": False}
        samples = []
        with Server([*argv, "-c", "4096"], int, self.time_limit, self.log) as server:
            server.wait_until_ready()
            for _ in range(self.repetitions + 1):
                began = time.monotonic()
                server.generate("/completion", body, test.generated)
                samples.append(test.generated / (time.monotonic() - began))
        return rate_of(samples[1:])
