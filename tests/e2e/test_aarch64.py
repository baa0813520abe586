"""The build for 64-bit Arm, under qemu. `make check-full` makes it if it has the tools."""

import re
import shutil
from pathlib import Path

import pytest
from harness import Command

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-aarch64"

WITH_DOT_PRODUCTS, WITHOUT = "cortex-a76", "cortex-a72"

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def emulate():
    qemu = shutil.which("qemu-aarch64")
    if not qemu or not (BUILD / "keel").exists():
        pytest.skip("needs qemu-user and gcc-aarch64-linux-gnu; see docs/cpu.md")

    def run(processor, program, *args):
        flags = ("-L", ROOT / ".aarch64", "-cpu", processor)
        return Command(qemu)(*flags, BUILD / program, *args, timeout=1800)

    return run


def test_the_neon_kernels_match_the_reference(emulate):
    done = emulate(WITH_DOT_PRODUCTS, "tests/test_cpu", "neon")
    assert "[       OK ] project_q4_k" in done.stdout
    skipped = re.findall(r"^\[  SKIPPED \] ([a-z]\w*)$", done.stdout + done.stderr, re.M)
    assert set(skipped) == {"leaders"}  # which only GPUs find


@pytest.mark.parametrize(
    ("processor", "kernels"), [(WITH_DOT_PRODUCTS, "neon"), (WITHOUT, "portable")]
)
def test_the_program_chooses_its_kernels_and_answers_alike(
    emulate, keel, tiny_model, processor, kernels
):
    flags = ("run", "-m", tiny_model, "-dev", "none", "-p", "Hello", "-n", 16, "--temp", 0)
    done = emulate(processor, "keel", *flags, "-lv", 4)
    assert f"{kernels} kernels" in done.stderr
    assert done.stdout.strip()
    assert done.stdout == keel(*flags).stdout
