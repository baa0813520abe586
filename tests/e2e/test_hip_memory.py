"""Memory budgets on Radeons and APUs, with models of real shapes whose weights are holes."""

import functools
import json
import mmap
import re
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from harness import Command
from machines import GIB, MIB, RX_9060_XT, STRIX_HALO, STRIX_HALO_STOCK, write
from rocm import Rocm, with_card

sys.path.append(str(Path(__file__).resolve().parents[2] / "scripts"))
import synth

NO_HOST_CACHES = ["-cram", 0, "-ctxcp", 0]  # The made-up machines have more RAM than this one.
ALL_ON_GPU = ["-ngl", 99, "-c", 81920, "--fit", "off"]


@pytest.fixture
def rocm(build_dir, tmp_path):
    return Rocm(build_dir, tmp_path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")

    @functools.cache
    def write(shape, layers=0):
        with mock.patch("synth.tokenizer_keys", return_value=synth.tokenizer_keys(300)):
            return synth.write(shape, folder / f"{shape}-{layers}.gguf", sparse=True, layers=layers)

    return write


@pytest.fixture
def plan(keel, model):
    """By default, for a model of over 64 GiB."""

    def plan(env, *flags, path=None):
        path = path or model("gpt-oss-120b", 40)
        done = keel("plan", "-m", path, "--json", *flags, env=env, check=False)
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"log": done.stderr}

    return plan


def listed_mib(keel, env):
    found = re.search(
        r"ROCm0: .* \((\d+) MiB, (\d+) MiB free\)", keel("--list-devices", env=env).stdout
    )
    return int(found[1]), int(found[2])


BIG_CARVE_OUT = with_card(replace(STRIX_HALO_STOCK, ram=31 * GIB), vram=96 * GIB)


@pytest.mark.parametrize(
    ("machine", "emulator", "total", "free"),
    [
        pytest.param(STRIX_HALO, {}, 120 * 1024, 120 * 1024 - 32, id="gtt"),
        pytest.param(STRIX_HALO, {"apu_mib": 63488}, 120 * 1024, 120 * 1024 - 32, id="wrong-total"),
        pytest.param(STRIX_HALO, {"apu_mib": 0}, 120 * 1024, 120 * 1024 - 32, id="not-integrated"),
        pytest.param(STRIX_HALO, {"mib": 50000}, 120 * 1024, 50000, id="runtime-has-less"),
        pytest.param(
            with_card(STRIX_HALO_STOCK, gtt=110 * GIB),
            {"mib": 110 * 1024},
            62 * 1024,
            62 * 1024 - 32,
            id="ttm-below-gtt",
        ),
        pytest.param(STRIX_HALO, {"mib": 2048, "apu_mib": 2048}, 2048, 2048 - 256, id="old-kernel"),
        pytest.param(BIG_CARVE_OUT, {}, 96 * 1024, 96 * 1024 - 256, id="carve-out"),
        pytest.param(
            with_card(RX_9060_XT, vram_used=3 * GIB), {}, 16304, 16304 - 3072, id="desktop"
        ),
    ],
)
def test_the_budget_is_one_pool(keel, rocm, machine, emulator, total, free):
    assert listed_mib(keel, rocm.machine(machine, **emulator)) == (total, free)


def test_gtt_and_the_host_draw_on_the_same_ram(rocm, plan):
    assert plan(rocm.machine(STRIX_HALO), *ALL_ON_GPU)["fits"]
    for machine in (STRIX_HALO, STRIX_HALO_STOCK):
        result = plan(rocm.machine(replace(machine, available=60 * GIB)), *ALL_ON_GPU)
        assert not result["fits"]
        assert "pages_limit" not in result["log"]  # It would not help.


def test_a_carve_out_is_not_the_hosts_ram(rocm, plan):
    assert plan(rocm.machine(BIG_CARVE_OUT), *ALL_ON_GPU)["fits"]


def rebooted(machine, advice):
    """The machine, with the kernel parameters that the advice gives."""
    settings = dict(re.findall(r"(\w+\.\w+)=(\d+)", advice))
    if pages := settings.pop(f"{machine.ttm_module}.pages_limit", None):
        machine = replace(machine, ttm_limit=int(pages) * mmap.PAGESIZE)
    if mib := settings.pop("amdgpu.gttsize", None):
        machine = with_card(replace(machine, gttsize_mib=int(mib)), gtt=int(mib) * MIB)
    assert settings == {}
    return machine


def with_gttsize(machine, gib):
    return with_card(replace(machine, gttsize_mib=gib * 1024), gtt=gib * GIB)


@pytest.mark.parametrize(
    ("machine", "names"),
    [
        (STRIX_HALO_STOCK, ["ttm.pages_limit"]),
        (replace(STRIX_HALO_STOCK, ttm_module="amdttm"), ["amdttm.pages_limit"]),
        (with_gttsize(STRIX_HALO_STOCK, 110), ["ttm.pages_limit"]),
        (with_gttsize(STRIX_HALO, 32), ["amdgpu.gttsize"]),
        (with_gttsize(STRIX_HALO_STOCK, 62), ["ttm.pages_limit", "amdgpu.gttsize"]),
    ],
)
def test_a_refusal_gives_the_setting_that_cures_it(rocm, plan, machine, names):
    refused = plan(rocm.machine(machine), *ALL_ON_GPU)
    assert not refused["fits"]
    assert refused["log"].endswith("on the kernel's command line, and reboot\n")
    assert re.findall(r"(\w+\.\w+)=", refused["log"]) == names
    assert plan(rocm.machine(rebooted(machine, refused["log"])), *ALL_ON_GPU)["fits"]


def test_a_refusal_names_the_carve_out_if_rocm_has_nothing_else(rocm, plan):
    small = with_card(replace(STRIX_HALO_STOCK, ram=62 * GIB), vram=64 * GIB)
    log = plan(rocm.machine(small), *ALL_ON_GPU)["log"]
    mib = int(re.search(r"UMA frame buffer size from 65536 to (\d+) MiB", log)[1])
    larger = with_card(replace(small, ram=126 * GIB - mib * MIB), vram=mib * MIB)
    assert plan(rocm.machine(larger), *ALL_ON_GPU)["fits"]


def test_a_cap_of_the_users_own_is_not_blamed_on_the_kernel(rocm, plan):
    result = plan(
        rocm.machine(STRIX_HALO_STOCK), *ALL_ON_GPU, "--gpu-memory", "8G", "-dev", "ROCm0"
    )
    assert not result["fits"]
    assert "pages_limit" not in result["log"]


def test_a_limit_that_makes_fitting_spill_is_named_too(rocm, plan):
    spilled = plan(rocm.machine(STRIX_HALO_STOCK), "-c", 8192)
    assert spilled["fits"]
    assert "to run all layers on ROCm0, raise the GTT limit from 63488 to" in spilled["log"]
    cured = plan(rocm.machine(rebooted(STRIX_HALO_STOCK, spilled["log"])), "-c", 8192)
    assert "warning" not in cured["log"]


def test_vulkan_has_both_pools_up_to_the_ttm_limit(build_dir, tmp_path):
    """No Vulkan driver here poses as an APU, so a test program gives its figures."""

    def budget(machine):
        program = Command(build_dir / "tests/vulkan_budget")
        env = {"KEEL_HOST_ROOT": write(tmp_path, machine)}
        lines = program(machine.cards[0].address, 112 * 1024, 80 * 1024, env=env).stdout.split("\n")
        return int(lines[0]), int(lines[1]), lines[2]

    machine = with_gttsize(STRIX_HALO_STOCK, 110)
    free, dedicated, advice = budget(machine)
    assert (free, dedicated) == ((2048 - 256) + (62 * 1024 - 32), 2048 - 256)
    free, _, advice = budget(rebooted(machine, advice))
    assert free >= 80 * 1024
    assert advice == ""


def loaded_mib(serve, rocm, machine, *flags, **emulator):
    """Starts a server whose GPU only counts, and gives it and what it has there after an answer."""
    counter = rocm.folder / "counter"
    counter.touch()
    env = rocm.machine(machine, dry_mib=16, counter=counter, **emulator)
    server = serve(*flags, *NO_HOST_CACHES, env=env)
    at_ready = counter.read_text()
    assert server.post("/completion", {"prompt": "ab" * 600, "n_predict": 2}).status == 200
    assert counter.read_text() == at_ready
    return server, int(at_ready)


@pytest.mark.parametrize(
    ("layers", "least_gib"), [(1, 2), pytest.param(40, 64, marks=pytest.mark.full)]
)
def test_a_model_larger_than_the_carve_out_loads_into_gtt(serve, rocm, model, layers, least_gib):
    """With a launcher's flags. A single copy from pageable memory would hang."""
    flags = ["-m", model("gpt-oss-120b", layers), "-c", 81920, "-ub", 1024, "--no-kv-offload"]
    server, mib = loaded_mib(serve, rocm, STRIX_HALO, *flags, "-sm", "row", apu_mib=63488)
    assert mib > least_gib * 1024
    assert f"offloaded {layers + 1}/{layers + 1} layers to GPU" in server.log
    assert "as GTT or shared memory, not as VRAM" in server.log
    assert "of a GTT of 122880 MiB" in server.log
    assert "ignoring --no-kv-offload" in server.log


def test_a_full_card_is_fitted_or_refused_before_it_runs_out(keel, serve, rocm, model):
    """ROCm reports the memory that the desktop and games hold as free."""
    others = 13 * 1024
    machine = with_card(RX_9060_XT, vram_used=others * MIB)
    flags = ["-m", model("qwen3.5-27b", 4), "-ctk", "q4_0", "-ctv", "q4_0", "-fitt", 0]
    env = rocm.machine(machine, others_mib=others)
    error = keel("plan", *flags, "-c", 1 << 21, "-ngl", 99, env=env, check=False).stderr
    assert f"where {16304 - others} MiB are free" in error
    context = re.search(r"use -c (\d+)", error)[1]
    _, mib = loaded_mib(serve, rocm, machine, *flags, "-c", context, "-ngl", 99, others_mib=others)
    assert 16304 - others - 512 < mib <= 16304 - others
