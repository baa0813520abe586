"""scripts/compare.py, on tiny models. No speed is asserted."""

import json
import sys
from pathlib import Path

import pytest
from harness import Command

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/compare.py"

pytestmark = pytest.mark.slow


@pytest.fixture
def compare(build_dir, tmp_path):
    def run(flags, *builds, check=True):
        usual = ["--keel", build_dir / "keel", "--results", tmp_path / "results.jsonl"]
        usual += [
            "--tiny",
            "--device",
            "CPU",
            "--threads",
            "1",
            "--repetitions",
            "2",
            "--shapes",
            "llama3-8b",
        ]
        rivals = [part for build in builds for part in ("--llama-cpp", build)]
        return Command(sys.executable)(SCRIPT, *flags.split(), *usual, *rivals, check=check)

    return run


def stand_in(folder, rate):
    """A llama-bench with no GPU, which reports this rate, or fails."""
    rows = [{"n_gen": n, "avg_ts": rate, "stddev_ts": 0, "cpu_info": "any"} for n in (0, 8)]
    report = "".join(f"echo '{json.dumps(row)}'\n" for row in rows)
    folder.mkdir()
    program = folder / "llama-bench"
    ending = report if rate else "echo no luck >&2; exit 1"
    program.write_text(f'#!/bin/sh\n[ "$1" = --list-devices ] && exit\n{ending}')
    program.chmod(0o755)
    return folder


def tables(text):
    found = {}
    for section in text.split("### ")[1:]:
        title, *lines = section.splitlines()
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "|" in line]
        found[title] = [dict(zip(rows[0], row, strict=True)) for row in rows[2:]]
    return found


def test_ratios_are_to_the_faster_build_and_figures_are_kept(compare, tmp_path):
    builds = [stand_in(tmp_path / name, rate) for name, rate in (("slow", 0.1), ("fast", 0.5))]
    first = compare("generation prompt http", *builds)
    saved = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert [Path(result["engine"]).name for result in saved] == ["keel", "slow", "fast", "keel"]
    found = tables(first.stdout)
    for title, target in (("Generation", "1.35"), ("Prompt", "1.3")):
        (row,) = found[title]
        ours = saved[0]["rates"][title.lower()]["mean"]
        assert (row["llama.cpp"], row["Target"], row["Met"]) == ("0.5", target, "yes")
        assert float(row["Ratio"]) == pytest.approx(ours / 0.5, abs=0.01)
    (row,) = found["Through HTTP, with default sampling"]
    assert row["`keel bench`"] == found["Generation"][0]["keel"]

    second = compare("generation prompt http")
    assert (second.stdout, second.stderr) == (first.stdout, "")


def test_a_failure_costs_only_its_own_figure(compare, tmp_path):
    done = compare("cpu", stand_in(tmp_path / "broken", 0), check=False)
    assert done.returncode == 1
    assert done.stderr.count("FAILED") == 1
    assert "no luck" in done.stderr
    (row,) = tables(done.stdout)["CPU prompt, -t 1"]
    assert list(row) == ["Shape", "keel", "Target"]


@pytest.mark.full
def test_every_row_runs_beside_llama_cpp(compare, llama_cpp):
    found = tables(compare("", Path(llama_cpp("llama-batched-bench").path).parent).stdout)
    rows = [row for title in found if "Vulkan" not in title for row in found[title]]
    assert len(rows) == 12
    assert all(float(row["Ratio"]) > 0 for row in rows)
