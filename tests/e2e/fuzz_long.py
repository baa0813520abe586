"""Runs the targets of a libFuzzer build, each until it has used its processor time or found a
fault. `make fuzz` builds them and calls this.

BUILD/fuzz/TARGET keeps a target's corpus for the next run, its log, and the input of any fault.
Each run adds a line to BUILD/fuzz/runs.log.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz_seeds import TARGETS, environment, prepare

VERDICTS = {0: "clean", 72: "interrupted"}  # by libFuzzer's exit status
MEMORY_FOLDER = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def supervise(process, seconds):
    """libFuzzer's own limit is on the wall clock, which says little on a busy machine."""
    used = 0.0
    while process.poll() is None:
        used = processor_seconds(process.pid)
        if used >= seconds:
            process.send_signal(signal.SIGUSR1)  # It ends after the present input.
        time.sleep(1)
    return used


def fuzz(name, options):
    kept = options.build.resolve() / "fuzz" / name
    (kept / "corpus").mkdir(parents=True, exist_ok=True)
    # A copy, so that a build in the meantime neither fails nor spoils the backtraces.
    program = shutil.copy(options.build / "tests" / "fuzz" / f"fuzz_{name}", kept)
    command = [program, kept / "corpus", "seeds", "-dict=dictionary", "-print_final_stats=1"]
    command += [f"-max_len={TARGETS[name].max_bytes}", f"-timeout={options.timeout}"]
    command += [f"-artifact_prefix={kept}/", f"-report_slow_units={options.timeout}"]
    with tempfile.TemporaryDirectory(dir=MEMORY_FOLDER) as folder, open(kept / "log", "w") as log:
        prepare(name, Path(folder))
        started = time.monotonic()
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        with subprocess.Popen(command, cwd=folder, env=environment(folder), **streams) as process:
            used = supervise(process, options.seconds)
    output = (kept / "log").read_text(errors="replace")
    runs = re.findall(r"number_of_executed_units: (\d+)", output) or ["?"]
    verdict = VERDICTS.get(process.returncode, f"FAILED, see {kept / 'log'}")
    line = f"{name}: {time.monotonic() - started:.0f} s, {used:.0f} s of processor time, "
    line += f"{runs[-1]} inputs: {verdict}"
    print(line, flush=True)
    with open(kept.parent / "runs.log", "a") as summary:
        print(time.strftime("%F %T"), line, file=summary)
    return process.returncode == 0


def repeat(name, options):
    program = options.build.resolve() / "tests" / "fuzz" / f"fuzz_{name}"
    with tempfile.TemporaryDirectory(dir=MEMORY_FOLDER) as folder:
        prepare(name, Path(folder))
        place = {"cwd": folder, "env": environment(folder), "stdin": subprocess.DEVNULL}
        return subprocess.call([program, options.input.resolve()], **place) == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="of processor time for each")
    parser.add_argument("--timeout", type=int, default=60, help="seconds that make an input a hang")
    parser.add_argument("--jobs", type=int, default=1, help="targets that run at once")
    parser.add_argument("--input", type=Path, help="run only this input, and show the output")
    options = parser.parse_intermixed_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    run = repeat if options.input else fuzz
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda name: run(name, options), options.targets or TARGETS))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
