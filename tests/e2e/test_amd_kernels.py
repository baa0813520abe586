"""The kernels for AMD chips: what they take of a chip, and their results under two emulators."""

import os
import re
import sys
import sysconfig
from pathlib import Path

import pytest
from code_object import CodeObject
from harness import Command
from machines import RX_9060_XT
from rocm import Rocm, with_card

# By the number that LLVM gives each in the ELF header.
TARGETS = {
    0x2F: "gfx906",
    0x36: "gfx1030",
    0x3D: "gfx1035",
    0x53: "gfx10-3-generic",
    0x41: "gfx1100",
    0x46: "gfx1101",
    0x47: "gfx1102",
    0x44: "gfx1103",
    0x43: "gfx1150",
    0x4A: "gfx1151",
    0x54: "gfx11-generic",
    0x48: "gfx1200",
    0x4E: "gfx1201",
    0x59: "gfx12-generic",
}
FAMILY_CHIPS = ["gfx906", "gfx1030", "gfx1151", "gfx1200"]  # which CI builds
SHARED_BYTES = 64 * 1024
SIMDS = 4  # among which a block's waves are dealt out
TILED = r"matmul_(?!float)|attend_(?!merge)"
NVIDIA_ONLY = {"matmul_wide", "matmul_thin_alone"}  # which are empty here
WMMA_F32_F16 = 0xCC40  # the instruction's upper half-word, on both gfx11 and gfx12

# What depends on the family: tiles of every shape, shuffles, dot products and byte permutes.
FAMILY_CHECKS = [
    *("project_q4_k", "project_iq4_nl", "project_f16", "expert_routing", "delta_rule"),
    *("attention_f16", "attention_q4_0", "attention_variants_turbo3"),
]


@pytest.fixture
def rocm(build_dir, tmp_path):
    return Rocm(build_dir, tmp_path)


def code_object(rocm, target):
    rocm.need(target)
    return CodeObject((rocm.build_dir / "kernels" / f"{target}.co").read_bytes())


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(name, marks=[] if name in FAMILY_CHIPS else pytest.mark.full)
        for name in TARGETS.values()
    ],
)
def test_every_kernel_suits_its_chip(rocm, build_dir, target):
    code = code_object(rocm, target)
    assert TARGETS[code.machine] == target
    assert code.version == (6 if target.endswith("generic") else 5)
    ptx = "".join(path.read_text() for path in build_dir.glob("kernels/*.ptx"))
    assert set(code.kernels) == set(re.findall(r"\.entry (\w+)\(", ptx)) != set()

    # Scratch is memory that AMD's runtime takes at launch, outside any plan.
    assert {name: k.scratch_bytes for name, k in code.kernels.items() if k.scratch_bytes} == {}
    lanes, simd_registers = (64, 256) if target == "gfx906" else (32, 1024)
    for name, kernel in code.kernels.items():
        assert not kernel.uses_stack, name
        assert kernel.wave_lanes == lanes, name
        assert kernel.shared_bytes <= SHARED_BYTES, name
        waves_on_a_simd = -(-kernel.threads // (lanes * SIMDS))
        assert 0 < kernel.registers <= min(256, simd_registers // waves_on_a_simd), name

    if target.startswith(("gfx11", "gfx12")):
        tiled = [name for name in code.kernels.keys() - NVIDIA_ONLY if re.match(TILED, name)]
        assert tiled
        for name in tiled:
            assert any(word >> 16 == WMMA_F32_F16 for word in code.words(code.kernels[name])), name


def check_ops(rocm, chip, checks, env=None):
    """No `checks` means all. Returns the names of the kernels whose machine code ran."""
    env = rocm.machine(with_card(RX_9060_XT, chip=chip)) | (env or {})
    program = Command(rocm.build_dir / "tests/run_op_checks")
    done = program("ROCm0", *checks, env=env, check=False, timeout=3600)
    print(done.stdout)
    assert done.returncode == 0, re.findall(r"^failed .*", done.stdout, re.M) or done.stderr
    passed = set(re.findall(r"^passed (\w+)", done.stdout, re.M))
    assert passed == set(checks) if checks else passed > set(FAMILY_CHECKS)
    return set(re.findall(r"^launched (\w+)", done.stdout, re.M))


@pytest.mark.slow
@pytest.mark.parametrize(
    "checks",
    [pytest.param(FAMILY_CHECKS, id="some"), pytest.param([], id="all", marks=pytest.mark.full)],
)
@pytest.mark.parametrize("chip", FAMILY_CHIPS)
def test_each_family_matches_the_reference_lane_by_lane(rocm, chip, checks):
    check_ops(rocm, chip, checks)


@pytest.fixture(scope="module")
def tinygrad(tmp_path_factory):
    """The environment in which the test libamdhip64 runs machine code."""
    folder = os.environ.get("KEEL_TINYGRAD")
    if not folder:
        pytest.skip("set KEEL_TINYGRAD to a checkout of tinygrad; see docs/gpu-kernels.md")
    assert (Path(folder) / "test/mockgpu/amd/emu.py").exists(), f"{folder} has no emulator"
    python = Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))
    if not python.exists():
        pytest.skip(f"needs Python as a shared library, {python}")
    return {
        "KEEL_EMULATOR_PYTHON": python,
        "KEEL_EMULATOR_FORMS": os.environ.get("KEEL_EMULATOR_FORMS")
        or tmp_path_factory.mktemp("forms"),
        "PYTHONHOME": sys.base_prefix,
        "PYTHONPATH": f"{Path(__file__).parent}:{Path(folder).resolve()}",
        "DEV": "CPU",
    }


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["gfx1101", "gfx1151", "gfx1200", "gfx906"])
def test_machine_code_matches_the_reference(rocm, tinygrad, chip):
    unused = {"mark", "matmul_thin"} if chip == "gfx906" else {"mark"}  # which reads a clock
    used = code_object(rocm, chip).kernels.keys() - unused - NVIDIA_ONLY
    assert check_ops(rocm, chip, [], tinygrad) == used
