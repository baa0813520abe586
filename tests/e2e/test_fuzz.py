"""A short run of each target in tests/fuzz, the same every time. `make fuzz` is the long one."""

import subprocess

import pytest
from fuzz_seeds import SOURCE, TARGETS, environment, prepare


def test_every_target_has_seeds():
    sources = SOURCE.parent.glob("tests/fuzz/fuzz_*.c")
    assert {source.stem.removeprefix("fuzz_") for source in sources} == set(TARGETS)


@pytest.mark.parametrize("name", TARGETS)
def test_changed_inputs_break_nothing(build_dir, tmp_path, name):
    program = build_dir / "tests" / "fuzz" / f"fuzz_{name}"
    command = [program, str(TARGETS[name].rounds), *prepare(name, tmp_path)]
    options = {"cwd": tmp_path, "env": environment(tmp_path), "stdin": subprocess.DEVNULL}
    assert subprocess.run(command, timeout=600, check=False, **options).returncode == 0
