"""What every case does: plan, run under the meters, and compare the two."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from promise.meters import MIB, Counter, driver_counter
from promise.models import Files
from promise.program import Json, Program, Server, environment

BUFFERS = ["weights_bytes", "kv_bytes", "state_bytes", "scratch_bytes"]
COUNTER_STEPS = 2 * MIB  # nvidia-smi rounds each of two readings


@dataclass
class Results:
    """Those of one case, printed as they come."""

    case: str
    figures: dict[str, float] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    seconds: float = 0

    def show(self, verdict: str, what: str, text: str) -> None:
        print(f"{verdict:4} {self.case:17} {what:22} {text}", flush=True)

    def state(self, what: str, value: float, unit: str) -> None:
        self.show("", what, f"{value:9.1f} {unit}")

    def judge(self, what: str, value: float, unit: str, holds: bool, bound: str) -> None:
        digits = 3 if unit == "cores" else 0
        self.figures[what] = value
        self.failed += [] if holds else [what]
        self.show("ok" if holds else "FAIL", what, f"{value:9.{digits}f} {unit}, {bound}")

    def at_most(self, what: str, value: float, most: float, unit: str) -> None:
        self.judge(what, value, unit, value <= most, f"at most {round(most, 2):g}")

    def at_least(self, what: str, value: float, least: float, unit: str) -> None:
        self.judge(what, value, unit, value >= least, f"at least {round(least, 2):g}")

    def skip(self, what: str, why: str) -> None:
        self.skipped.append(what)
        self.show("skip", what, why)

    def fail(self, error: Exception) -> None:
        self.failed.append("error")
        self.show("FAIL", "error", "\n".join([str(error), *getattr(error, "__notes__", [])]))


@dataclass
class Rig:
    keel: Path
    device: str
    files: Files
    tiny: bool
    time_limit: float
    log: Path | None
    llama_bench: Path | None
    counter: Counter = int
    driver_bytes: int = 0  # what the driver takes beside keel's buffers

    def tokens(self, count: int) -> int:
        return max(count // 100, 1) if self.tiny else count

    def argv(self, command: str, model: Path, flags: str) -> list[str]:
        return [str(self.keel), command, "-m", str(model), "-dev", self.device, *flags.split()]

    def plan(self, model: Path, flags: str) -> Json:
        argv = [*self.argv("plan", model, flags), "--json"]
        done = subprocess.run(argv, env=environment(), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"keel plan {flags}: {done.stderr.strip()}")
        plan: Json = json.loads(done.stdout)
        if len(plan["devices"]) < 2:
            raise RuntimeError(f"keel plan {flags} puts nothing on a GPU")
        return plan

    def start(self, argv: list[str]) -> Program:
        return Program(argv, self.counter, self.time_limit, self.log)

    def start_server(self, model: Path, flags: str) -> Server:
        return Server(self.argv("serve", model, flags), self.counter, self.time_limit, self.log)

    def calibrate(self, out: Results, model: Path) -> None:
        """Measures the driver's share beside a model of next to no size. This start is also the
        one in which the driver compiles the kernels."""
        flags = "-c 256 -ub 8 -np 1"
        gpu = self.plan(model, flags)["devices"][0]
        self.counter = driver_counter(gpu["name"], gpu["description"], gpu["capacity_bytes"])
        with self.start_server(model, flags) as server:
            seconds = server.wait_until_ready()
            server.finish()
        self.driver_bytes = server.at_ready - sum(gpu[part] for part in BUFFERS)
        print(f"{gpu['name']}: {gpu['description']}")
        out.state("ready after", seconds, "s")
        planned = f"MiB, where {gpu['runtime_bytes'] / MIB:.0f} are planned"
        out.state("the driver's own", self.driver_bytes / MIB, planned)

    def compare(self, out: Results, plan: Json, program: Program, cap_mib: int) -> None:
        gpu, host = plan["devices"][0], plan["devices"][-1]
        out.figures["planned"] = gpu["total_bytes"] / MIB
        out.at_most("growth", program.growth() / MIB, 0, "MiB")
        out.at_most("peak", program.peak() / MIB, gpu["total_bytes"] / MIB, "MiB")
        if cap_mib:
            out.at_most("plan under the cap", gpu["total_bytes"] / MIB, cap_mib, "MiB")
        planned, held = sum(gpu[part] for part in BUFFERS), program.at_ready - self.driver_bytes
        is_near = abs(held - planned) <= max(planned / 100, COUNTER_STEPS)
        out.judge("buffers", held / MIB, "MiB", is_near, f"within 1% of {planned / MIB:.0f}")
        out.at_most("host peak", program.host_peak / MIB, host["total_bytes"] / MIB, "MiB")

    @contextlib.contextmanager
    def serve(
        self, out: Results, model: Path, flags: str, cap_mib: int = 0
    ) -> Iterator[tuple[Server, Json]]:
        """Gives a ready server and its plan, and afterwards compares them."""
        flags += f" --gpu-memory {cap_mib}M" if cap_mib else ""
        plan = self.plan(model, flags)
        with self.start_server(model, flags) as server:
            out.state("ready after", server.wait_until_ready(), "s")
            yield server, plan
            server.finish()
        self.compare(out, plan, server, cap_mib)

    def bench(
        self, out: Results, model: Path, flags: str, tests: str, context: int, cap_mib: int
    ) -> tuple[list[Json], Json]:
        """Returns the report and the plan. The delay leaves time for a reading at ready."""
        flags += f" --gpu-memory {cap_mib}M"
        like_bench = f"-c {context} -np 1 -ub 512 --cache-ram 0 --ctx-checkpoints 0"
        plan = self.plan(model, f"{flags} {like_bench}")
        tests += " --no-bandwidth --delay 1 -o json"  # Measuring that takes memory of its own.
        with self.start(self.argv("bench", model, f"-v {flags} {tests}")) as run:
            out.state("ready after", run.wait_until_ready(), "s")
            report: list[Json] = json.loads(run.finish())
        self.compare(out, plan, run, cap_mib)
        for row in report:
            out.state(test_name(row), row["avg_ts"], "tokens/s")
        return report, plan


def test_name(row: Json) -> str:
    return f"prompt of {row['n_prompt']}" if row["n_prompt"] else "generation"
