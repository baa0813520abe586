#!/usr/bin/env python3
"""Measures keel beside llama.cpp on this machine, and prints the tables of docs/performance.md.

The models have real shapes and random weights. Nothing else should use the machine meanwhile.
"""

import argparse
import contextlib
import os
import signal
import string
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from comparison.engines import Engine, Runner
from comparison.markdown import format_table
from comparison.results import CPU, KEEL, Results, is_in_place
from comparison.rows import SHAPES, Place, Table, Test, all_rows
from promise.models import Files

ROWS = list(all_rows(0, [], 0))


def physical_cores() -> int:
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    allowed = os.sched_getaffinity(0)
    try:
        return len({Path(siblings.format(cpu)).read_text() for cpu in allowed})
    except OSError:
        return len(allowed)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    build = Path(os.environ.get("KEEL_BUILD") or Path(__file__).resolve().parents[1] / "build")
    names = [shape.name for shape in SHAPES]
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"in the order given (default: {' '.join(ROWS)})")
    add("--llama-cpp", type=Path, action="append", default=[], metavar="FOLDER",
        help="with llama-bench and llama-batched-bench; once for each build")  # fmt: skip
    add("--keel", type=Path, default=build / "keel", help="default: in $KEEL_BUILD, or build")
    add("--device", help="as keel --list-devices names it, or CPU (default: the first GPU)")
    add("--shapes", default=",".join(names), metavar="A,B", help="default: %(default)s")
    add("--results", type=Path, metavar="FILE", help="add figures to it; skip those that it has")
    add("--again", action="store_true", help="measure keel even where that file has its figure")
    add("--folder", type=Path, help="keep the models on this disk as SHAPE.gguf, for the next run")
    add("--repetitions", type=int, default=10, help="default: 10; at most 3 for the long tests")
    add("--depth", type=int, default=65536, help="default: %(default)s")
    add("--caches", default="f16,q8_0,q4_0", metavar="A,K/V", help="default: %(default)s")
    add("--threads", type=int, default=physical_cores(), help="of the CPU (default: one a core)")
    add("--log", type=Path, help="add every program's log to this file")
    add("--time-limit", type=float, default=600, metavar="SECONDS", help="for one program")
    add("--tiny", action="store_true", help="try this script out on tiny models")
    args = parser.parse_args()
    args.shapes, args.caches = args.shapes.split(","), args.caches.split(",")
    for kind, given, known in (("row", args.rows, ROWS), ("shape", args.shapes, names)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"there is no {kind} {unknown[0]}; choose from {', '.join(known)}")
    if min(args.repetitions, args.depth, args.threads) < 1:
        parser.error("--repetitions, --depth and --threads must be at least 1")
    for program in [args.keel, *(folder / "llama-bench" for folder in args.llama_cpp)]:
        if not program.is_file():
            parser.error(f"{program} is missing; build it, or name another")
    return args


def choose_tables(args: argparse.Namespace) -> Iterator[Table]:
    rows = all_rows(args.depth, args.caches, args.threads)
    for table in (table for row in args.rows or ROWS for table in rows[row]):
        lines = [line for line in table.lines if line.test.shape.name in args.shapes]
        if args.tiny:
            by_test = {line.test.tiny(): line for line in lines}
            lines = [replace(line, test=test) for test, line in by_test.items()]
        if lines:
            yield replace(table, lines=lines)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Run:
    engine: Engine
    device: str
    test: Test


class Comparison:
    def __init__(self, args: argparse.Namespace, results: Results) -> None:
        self.runner = Runner(args.repetitions, args.time_limit, args.log)
        self.results = results
        self.failed: set[Run] = set()
        self.keel = Engine(KEEL, args.keel.resolve())
        gpus = self.runner.gpus(self.keel)
        vulkan = [name for name in (args.device or "", *gpus) if name.startswith("Vulkan")]
        self.devices: dict[Place, str | None] = {
            "gpu": args.device or next(iter(gpus), None),
            "vulkan": next(iter(vulkan), None),
            "cpu": CPU,
        }
        builds = [Engine(str(folder.resolve()), folder.resolve()) for folder in args.llama_cpp]
        self.builds = {build: self.runner.gpus(build) for build in builds}
        for build in builds:
            if not build.measures_users():
                say(f"{build.name} has no llama-batched-bench, and so no figure for several users")

    def rivals(self, test: Test, place: Place, device: str) -> list[Run]:
        """Each build on its GPU of the same number. The CPU goes to those that have no other."""
        if device == CPU:
            plain = [build for build, gpus in self.builds.items() if not gpus]
            return [Run(build, CPU, test) for build in plain or self.builds]
        number = device.lstrip(string.ascii_letters)
        runs = []
        for build, gpus in self.builds.items():
            alike = [gpu for gpu in gpus if gpu.endswith(number)] or gpus
            runs += [Run(build, gpu, test) for gpu in alike[:1] if is_in_place(gpu, place, device)]
        return runs

    def runs_for(self, test: Test, place: Place, device: str) -> list[Run]:
        ours = Run(self.keel, device, test)
        if test.http:
            return [Run(self.keel, device, test.plain()), ours]
        rivals = self.rivals(test, place, device)
        if test.users > 1:
            rivals = [run for run in rivals if run.engine.measures_users()]
        # Filling a cache takes long, so only the build that generates fastest does it.
        fastest = self.results.best_rival(Test(test.shape), "generation", place, device)
        if test.depth and fastest:
            rivals = [run for run in rivals if run.engine.name == fastest.engine] or rivals
        return [ours, *rivals]

    def pending(self, tables: list[Table]) -> Iterator[Run]:
        for table in tables:
            device = self.devices[table.place]
            for line in table.lines:
                for run in self.runs_for(line.test, table.place, device) if device else []:
                    known = self.results.find(run.engine.name, run.device, run.test)
                    if not known and run not in self.failed:
                        yield run

    def measure(self, run: Run, files: Files) -> None:
        what, began = f"{run.engine.name} on {run.device}, {run.test.name()}", time.monotonic()
        try:
            result = self.runner.run(run.engine, run.device, run.test, files.path(run.test.shape))
        except (OSError, RuntimeError, ValueError) as error:
            self.failed.add(run)
            say("\n".join([f"FAILED: {what}: {error}", *getattr(error, "__notes__", [])]))
            return
        self.results.add(result)
        rates = ", ".join(f"{figure} {rate.mean:.1f}" for figure, rate in result.rates.items())
        say(f"{what}: {rates} ({time.monotonic() - began:.0f} s)")

    def measure_all(self, tables: list[Table], folder: Path | None) -> None:
        with contextlib.ExitStack() as stack:
            files = Files([run.test.shape for run in self.pending(tables)], folder, stack)
            files.wait()  # Writing would slow the first tests.
            for run in self.pending(tables):
                self.measure(run, files)

    def print_tables(self, tables: list[Table]) -> None:
        for table in tables:
            if device := self.devices[table.place]:
                print(format_table(table, device, self.results))
            else:
                say(f"skipped, since keel finds no such GPU: {table.title}")


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the models are removed
    try:
        results = Results(args.results)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        sys.exit(f"{args.results} is not a file of results ({error}); name another")
    if args.again:
        results.forget_keel()
    try:
        comparison = Comparison(args, results)
    except (OSError, RuntimeError) as error:
        sys.exit("\n".join([f"cannot list devices: {error}", *getattr(error, "__notes__", [])]))
    tables = list(choose_tables(args))
    try:
        comparison.measure_all(tables, args.folder)
    finally:
        comparison.print_tables(tables)
    return 1 if comparison.failed else 0


if __name__ == "__main__":
    sys.exit(main())
