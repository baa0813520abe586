"""keel doctor, on made-up machines and with drivers that misbehave."""

import json
import mmap
import os
import shutil
from dataclasses import replace

import machines
import pytest
from harness import Command
from machines import GIB, RADEON_8060S, Card, Machine
from rocm import CUDA_BUS, Rocm, with_card
from test_bad_drivers import SOON, driver  # noqa: F401

NO_VULKAN = {"VK_DRIVER_FILES": os.devnull, "VK_ICD_FILENAMES": os.devnull}


def examine(keel, *flags, env):
    done = keel("doctor", "--json", *flags, env=NO_VULKAN | env, check=False)
    report = json.loads(done.stdout)
    has_problems = any(finding["kind"] == "problem" for finding in report["findings"])
    assert done.returncode == has_problems, done.stderr
    assert all(finding["what"] and finding["fix"] for finding in report["findings"])
    return report


def findings(report, name):
    return [finding for finding in report["findings"] if finding["id"] == name]


def device(report, name):
    return next(entry for entry in report["devices"] if entry["name"] == name)


@pytest.fixture
def on(tmp_path):
    """on(machine) gives the environment in which keel sees it."""
    return lambda machine: {"KEEL_HOST_ROOT": machines.write(tmp_path / "root", machine)}


@pytest.mark.parametrize(
    ("machine", "apu"),
    [
        (machines.RADEON_680M, True),
        (machines.STRIX_HALO, True),
        (machines.RX_9060_XT, False),
        (machines.RX_7800_XT, False),
        (machines.MI50, False),
        (Machine((Card("gfx90c", 0x1638, 8, GIB),), 16 * GIB), True),
    ],
)
def test_each_gpu_is_described(keel, on, machine, apu):
    report = examine(keel, env=on(machine))
    (card,), (gpu,) = machine.cards, report["gpus"]
    assert (gpu["address"], gpu["chip"], gpu["apu"]) == (card.address, card.chip, apu)
    assert (gpu["compute_units"], gpu["vram_total_bytes"]) == (card.compute_units, card.vram)
    assert report["limits"]["ttm_limit_bytes"] == (machine.ttm_limit or machine.ram // 2)
    assert report["system"]["name"] == machine.system
    assert report["nodes"] == [
        {"path": "/dev/dri/renderD128", "error": None},
        {"path": "/dev/kfd", "error": None},
    ]
    assert bool(findings(report, "weights-in-gtt")) == apu


PAGES = 116 * GIB // mmap.PAGESIZE
SMALL_GTT = replace(RADEON_8060S, gtt=16 * GIB)


@pytest.mark.parametrize(
    ("machine", "settings"),
    [
        (machines.STRIX_HALO, None),
        (machines.STRIX_HALO_STOCK, f"ttm.pages_limit={PAGES}"),
        (replace(machines.STRIX_HALO_STOCK, ttm_module="amdttm"), f"amdttm.pages_limit={PAGES}"),
        (
            replace(machines.STRIX_HALO, cards=(SMALL_GTT,), gttsize_mib=16384),
            "amdgpu.gttsize=118784",
        ),
    ],
)
def test_a_low_limit_comes_with_its_setting(keel, on, machine, settings):
    notes = findings(examine(keel, env=on(machine)), "gtt-limit")
    assert [f"put {settings} on" in note["fix"] for note in notes] == [True] * bool(settings)


@pytest.mark.parametrize(
    ("change", "name", "words"),
    [
        ({"driver": ""}, "no-kernel-driver", "nomodeset"),
        ({"driver": "vfio-pci"}, "other-kernel-driver", "unbind"),
        ({"driver": "radeon"}, "other-kernel-driver", "amdgpu.si_support=1"),
        ({"vram_used": 9 * GIB}, "vram-in-use", "keel top"),
    ],
)
def test_a_card_that_is_not_to_be_had(keel, on, change, name, words):
    card = replace(machines.RX_9060_XT.cards[0], **change)
    (finding,) = findings(examine(keel, env=on(Machine((card,), 32 * GIB))), name)
    assert words in finding["fix"]


def test_a_card_without_a_driver_library(keel, on):
    variables = on(machines.RX_7800_XT) | NO_VULKAN
    done = keel("doctor", env=variables | {"GGML_VK_VISIBLE_DEVICES": None}, check=False)
    assert done.returncode == 1
    assert "PROBLEM  no driver offers keel the GPU at 0000:03:00.0\n  fix    install" in done.stdout
    (note,) = findings(examine(keel, env=variables), "unreached")
    assert (note["kind"], note["fix"]) == ("note", "to use it, unset GGML_VK_VISIBLE_DEVICES")


def test_a_container_without_the_nodes(keel, on):
    env = on(machines.RX_7800_XT)
    shutil.rmtree(env["KEEL_HOST_ROOT"] / "dev")
    render, kfd = findings(examine(keel, env=env), "node-access")
    assert render["kind"] == "problem"
    assert "--device /dev/dri/renderD128" in render["fix"]
    assert "--device /dev/kfd" in kfd["fix"]


@pytest.mark.parametrize(("mode", "fix"), [(0o060, "usermod -aG video"), (0o000, "udev rule")])
def test_a_node_that_the_user_may_not_open(keel, on, mode, fix):
    if os.geteuid() != 0 or not shutil.which("setpriv"):
        pytest.skip("giving a file to another group needs root")
    env = on(machines.RX_7800_XT)
    node = env["KEEL_HOST_ROOT"] / "dev/dri/renderD128"
    shutil.chown(node, group="video")
    node.chmod(mode)
    drop = ["--clear-groups", "--inh-caps=-all", "--bounding-set=-dac_override", keel.path]
    done = Command("setpriv")(*drop, "doctor", "--json", env=env | NO_VULKAN, check=False)
    (problem,) = findings(json.loads(done.stdout), "node-access")
    assert "Permission denied" in problem["what"]
    assert fix in problem["fix"]


def test_a_kernel_driver_that_hangs(keel, on):
    env = on(machines.RX_7800_XT)
    busy = env["KEEL_HOST_ROOT"] / "sys/bus/pci/devices/0000:03:00.0/gpu_busy_percent"
    busy.unlink()
    os.mkfifo(busy)
    (problem,) = findings(examine(keel, *SOON, env=env), "kernel-driver-stuck")
    assert "gave no answer" in problem["what"]


@pytest.mark.parametrize(
    ("machine", "value", "name"),
    [
        (machines.RADEON_680M, "10.3.0", "override"),
        (machines.RADEON_680M, "10.1.0", "override-foreign"),
        (machines.STRIX_HALO, "11.0.0", "override"),
        (machines.RX_9060_XT, "11.0.0", "override-foreign"),
    ],
)
def test_overrides(keel, on, machine, value, name):
    report = examine(keel, env=on(machine) | {"HSA_OVERRIDE_GFX_VERSION": value})
    assert [f["id"] for f in report["findings"] if f["id"].startswith("override")] == [name]
    assert report["variables"]["HSA_OVERRIDE_GFX_VERSION"] == value


@pytest.mark.parametrize(("cuda", "is_idle"), [(None, True), ("0", True), ("", False)])
def test_a_variable_is_called_idle_only_if_it_is(keel, on, cuda, is_idle):
    env = on(machines.RX_7800_XT) | {"GGML_VISIBLE_DEVICES": 0, "CUDA_VISIBLE_DEVICES": cuda}
    assert bool(findings(examine(keel, env=env), "idle-variable")) == is_idle


def test_a_launchers_libraries_are_named_but_not_its_folder(keel, on, tmp_path):
    env = on(machines.RADEON_680M)
    system, bundle = env["KEEL_HOST_ROOT"] / "usr/lib64", tmp_path / "Ann's App \udcff/bin"
    for name in ("libhsa-runtime64.so.1", "libdrm_amdgpu.so.1"):
        machines.put(system / name)
    for name in ("libhsa-runtime64.so.1", "libamd_comgr.so.3"):
        machines.put(bundle / name)
    env |= {"LD_LIBRARY_PATH": f"{system}:{bundle}:/usr/local/lib", "AMD_API_TOKEN": "hunter2"}
    env |= {"VK_DRIVER_FILES": bundle / "gone.json", "RADV_DEBUG": "\033[2J"}
    env |= {"KEEL_ARGS": "--api-key hunter2", "VK_LAYER_PATH": "/etc/profiles/per-user/Ann/share"}
    report = examine(keel, env=env)
    (note,) = findings(report, "shadowed-libraries")
    assert "folder 2 of LD_LIBRARY_PATH puts its own libhsa-runtime64.so before" in note["what"]
    assert report["variables"]["LD_LIBRARY_PATH"] == "<private>:<private>:/usr/local/lib"
    assert findings(report, "missing-manifest")
    for text in (json.dumps(report), keel("doctor", env=env, check=False).stdout):
        assert [word for word in ("Ann", str(tmp_path), "hunter2", "\033") if word in text] == []
    assert "Ann's App" in keel("doctor", "--show-paths", env=env, check=False).stdout


def test_a_sound_driver(keel, driver):  # noqa: F811
    gpu = device(examine(keel, env=driver()), "CUDA0")
    assert gpu["trial"] == "passed"
    assert any("/libcuda.so" in path for path in gpu["libraries"])


@pytest.mark.parametrize(
    ("fault", "name", "words"),
    [
        ("crash cuInit", "driver", "the CUDA driver crashed"),
        ("hang cuInit", "driver", "the CUDA driver gave no answer"),
        ("crash cuLaunchKernel", "trial", "the CUDA driver crashed"),
        ("hang cuEventSynchronize", "trial", "the CUDA driver gave no answer"),
        ("skip cuLaunchKernel", "trial", "wrong answers"),
    ],
)
def test_a_bad_driver_is_a_finding(keel, driver, fault, name, words):  # noqa: F811
    report = examine(keel, *(SOON if "hang" in fault else []), env=driver(fault))
    (problem,) = findings(report, name)
    assert words in problem["what"]
    assert device(report, "CPU")


@pytest.mark.parametrize(
    ("act", "words"),
    [("crash", "the CUDA driver crashed"), ("skip", "is off by"), (719, "lost the GPU")],
)
def test_kernels_that_fail_after_the_trial(keel, driver, act, words):  # noqa: F811
    """Each child's first downloads are sound, so the suite goes on after a crash."""
    env = driver(f"{act} cuMemcpyDtoHAsync_v2 9")
    report = examine(keel, "--only", "embed_q", "-dev", "CUDA0", env=env)
    gpu = device(report, "CUDA0")
    assert gpu["trial"] == "passed"
    assert words in gpu["checks"]["failures"][0]["why"]
    assert gpu["checks"]["passed"] > 0
    assert gpu["checks"]["failed"] > 1
    assert "speed" not in gpu
    (problem,) = findings(report, "kernels")
    assert f"--only {gpu['checks']['failures'][0]['name']}`" in problem["fix"]


@pytest.fixture
def rocm(build_dir, tmp_path):
    return Rocm(build_dir, tmp_path)


def test_the_systems_rocm_is_used_beside_a_broken_bundle(keel, rocm, tmp_path):
    env = rocm.machine(machines.STRIX_HALO)
    env["LD_LIBRARY_PATH"] = rocm.install(tmp_path / "launcher", broken=True)
    report = examine(keel, env=env)
    assert [(r["bundled"], r["state"]) for r in report["rocm_runtimes"]] == [
        (False, "works"),
        (True, "not tried"),
    ]
    gpu = device(report, "ROCm0")
    assert (gpu["trial"], gpu["address"]) == ("passed", RADEON_8060S.address)
    assert {f["kind"] for f in report["findings"]} == {"note"}
    assert (
        "libamdhip64.so, libhsa-runtime64.so" in findings(report, "shadowed-libraries")[0]["what"]
    )
    assert str(tmp_path) not in json.dumps(report)


def test_a_broken_bundle_alone_is_named(keel, rocm, tmp_path):
    env = rocm.machine(machines.STRIX_HALO, installed=False)
    env["LD_LIBRARY_PATH"] = rocm.install(tmp_path / "launcher", broken=True)
    report = examine(keel, env=env)
    (runtime,), (problem,) = report["rocm_runtimes"], findings(report, "trial")
    assert (runtime["path"], runtime["bundled"]) == ("<private>/libamdhip64.so.7", True)
    assert "could not create a stream" in problem["what"]
    assert str(tmp_path) not in json.dumps(report)


@pytest.mark.full
def test_two_drivers_of_one_card_are_compared(keel, rocm):
    env = rocm.machine(with_card(machines.STRIX_HALO, bus=CUDA_BUS), mib=1024) | rocm.other_driver()
    report = examine(keel, "--only", "gather", env=env)
    (advice,) = report["advice"]
    assert advice["device"] in {"CUDA0", "ROCm0"}
    assert "times the speed of" in advice["why"]


@pytest.mark.slow
def test_full_checks_and_measures(keel):
    report = examine(keel, "--only", "embed_q4", "-dev", "none", env={})
    (cpu,) = report["devices"]
    assert cpu["checks"] == {"passed": 3, "failed": 0, "skipped": 0, "not_run": 0, "failures": []}
    assert all(rate > 0 for rate in cpu["speed"].values())


@pytest.mark.full
def test_the_whole_suite_passes_on_the_cpu(keel):
    done = keel("doctor", "--full", "-dev", "none", timeout=1800)
    assert " checks passed, 0 failed, 1 skipped, 0 not run" in done.stdout  # the leaders


def test_mistakes(keel):
    assert "no device named 'GPU7'" in keel.refuses("doctor", "-dev", "GPU7")
    assert "no check has 'q9'" in keel.refuses("doctor", "--only", "q9")
    assert "takes only flags" in keel.refuses("doctor", "full")
