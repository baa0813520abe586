"""The unchanged program on AMD machines, through the emulated libamdhip64."""

import contextlib
from dataclasses import replace

import pytest
from machines import MI50, RADEON_680M, RX_6900_XT, RX_7800_XT, RX_9060_XT, STRIX_HALO
from rocm import CUDA_BUS, LIBRARIES, Rocm, with_card

ASK = ["-p", "Hi", "-n", 4, "--temp", 0, "-t", 1, "-ub", 8, "-c", 256]
NO_STREAM = "HIP could not create a stream"
LAUNCH_FAILED = 719


@pytest.fixture
def rocm(build_dir, tmp_path):
    return Rocm(build_dir, tmp_path)


@pytest.fixture(scope="module")
def run(keel, tiny_model):
    """run(env, flags...) asserts the CPU's answer, and gives the log."""
    expected = keel("run", "-m", tiny_model, *ASK, "-dev", "none").stdout

    def run(env, *flags):
        done = keel("run", "-m", tiny_model, *ASK, "-v", *flags, env=env)
        assert done.stdout == expected
        return done.stderr

    return run


@pytest.fixture
def chosen(keel, tiny_model):
    """chosen(env, flags...) gives the name and description of the plan's first device."""

    def chosen(env, *flags):
        device = keel.json("plan", "-m", tiny_model, "--json", *flags, env=env)["devices"][0]
        return device["name"], device["description"]

    return chosen


def warnings(log):
    return [line for line in log.splitlines() if line.startswith("warning: ")]


def on_gpu(log, name="ROCm0"):
    return f"{name} passed its trial" in log and "offloaded 3/3 layers to GPU" in log


def chat(server):
    body = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 6, "temperature": 0}
    reply = server.post("/v1/chat/completions", body)
    assert reply.status == 200, reply.text
    return reply.json()["choices"][0]["message"]["content"]


@pytest.fixture(scope="module")
def cpu_chat(serve_module, tiny_model):
    server = serve_module("-m", tiny_model, "-dev", "none")
    answer = chat(server)
    server.stop()
    assert answer
    return answer


FAMILIES = {"wave64": MI50, "dot": RX_6900_XT, "wmma-11": STRIX_HALO, "wmma-12": RX_9060_XT}
OTHER_CHIPS = [RADEON_680M, RX_7800_XT, with_card(RX_9060_XT, chip="gfx1201")]


@pytest.mark.parametrize(
    "machine",
    [
        *FAMILIES.values(),
        *(pytest.param(machine, marks=pytest.mark.full) for machine in OTHER_CHIPS),
    ],
    ids=lambda machine: machine.cards[0].chip,
)
def test_each_family_serves_a_model(serve, rocm, tiny_model, cpu_chat, machine):
    server = serve("-m", tiny_model, "-dev", "ROCm0", "-ub", 32, env=rocm.machine(machine))
    assert on_gpu(server.log)
    assert warnings(server.log) == []
    assert chat(server) == cpu_chat


def test_hip_is_the_default_only_where_no_other_driver_is(rocm, chosen):
    env = rocm.machine(with_card(RX_9060_XT, bus=CUDA_BUS))
    assert chosen(env) == ("ROCm0", "emulated Radeon, gfx1200")
    assert chosen(env | rocm.other_driver())[0] == "CUDA0"
    assert chosen(env | rocm.other_driver(), "-dev", "ROCm0")[0] == "ROCm0"


def test_a_card_counts_once_however_many_drivers_reach_it(keel, rocm, tiny_model):
    env = rocm.machine(with_card(RX_9060_XT, bus=CUDA_BUS)) | rocm.other_driver()
    plan = keel.json("plan", "-m", tiny_model, "--json", "-ts", "1,1", env=env)
    assert [device["name"] for device in plan["devices"]] == ["CUDA0", "CPU"]


def test_hip_takes_over_from_a_driver_that_fails(rocm, run):
    env = rocm.machine(with_card(RX_9060_XT, bus=CUDA_BUS), fault="crash cuModuleLoadData")
    assert on_gpu(run(env | rocm.other_driver()))


def test_layers_can_be_shared_with_the_cpu(rocm, run):
    assert "offloaded 2/3 layers" in run(rocm.machine(RX_9060_XT), "-ngl", 2)


def test_launches_are_plain_unless_graphs_are_asked_for(rocm, run):
    env = rocm.machine(RX_9060_XT, fault="crash hipGraphLaunch")
    assert on_gpu(run(env))
    assert "the ROCm driver crashed" in run(env | {"KEEL_HIP_GRAPHS": 1})
    assert on_gpu(run(rocm.machine(RX_9060_XT) | {"KEEL_HIP_GRAPHS": 1}))


# Finding the runtime


@pytest.mark.parametrize(
    "folder",
    [
        "opt/rocm-7.1.1/lib",
        "opt/rocm/core-7.10/lib",
        "opt/rocm/hip/lib",
        "usr/lib/x86_64-linux-gnu",
        "usr/lib64",
        "run/opengl-driver/lib",
    ],
)
def test_the_systems_runtime_is_found(rocm, chosen, folder):
    env = rocm.machine(RX_9060_XT, installed=False)
    assert chosen(env)[0] == "CPU"
    rocm.install(rocm.root / folder)
    assert chosen(env)[0] == "ROCm0"


def test_runtimes_are_tried_in_order(keel, rocm, tmp_path):
    env = rocm.machine(RX_9060_XT, installed=False, fault="crash hipInit")
    folders = [
        tmp_path / "my [own] rocm*/lib",
        *(rocm.root / f"opt/rocm{version}/lib" for version in ("", "-6.10.0", "-6.4.1")),
        tmp_path / "launcher",
    ]
    for folder in folders:
        rocm.install(folder)
    (rocm.root / "opt/rocm-7.0").symlink_to("rocm")
    env |= {"ROCM_PATH": folders[0].parent, "LD_LIBRARY_PATH": f":{folders[4]}::{folders[3]}"}
    log = keel("--list-devices", "-v", env=env).stderr
    tried = [line for line in log.splitlines() if ".so.7: the ROCm driver crashed" in line]
    assert len(tried) == len(folders)
    assert all(str(folder) in line for folder, line in zip(folders, tried, strict=True))


@pytest.mark.parametrize("bundled", [LIBRARIES, LIBRARIES[1:2], LIBRARIES[2:]], ids=str)
def test_a_launchers_broken_rocm_is_left_out(rocm, run, tmp_path, bundled):
    """Its parts would shadow the system's: one as a dependency, and one that is opened by name."""
    bundle = rocm.install(tmp_path / "launcher", broken=True, only=bundled)
    log = run(rocm.machine(RX_9060_XT) | {"LD_LIBRARY_PATH": bundle}, "-dev", "ROCm0")
    assert on_gpu(log)
    assert warnings(log) == []


@pytest.mark.parametrize("fault", ["stream", "file"])
def test_a_launchers_rocm_serves_if_the_systems_does_not(rocm, run, tmp_path, fault):
    env = rocm.machine(RX_9060_XT, installed=False)
    system = rocm.install(rocm.root / "opt/rocm/lib", broken=True)
    if fault == "file":
        (system / LIBRARIES[0]).write_text("cut short")
    bundle = rocm.install(tmp_path / "launcher")
    log = run(env | {"LD_LIBRARY_PATH": f"{system}:{bundle}"}, "-dev", "ROCm0")
    assert on_gpu(log)
    (warning,) = warnings(log)
    assert f"using {bundle}/{LIBRARIES[0]} instead of {system}/" in warning
    assert (NO_STREAM if fault == "stream" else "HIP does not load") in warning


def test_a_failing_stream_is_not_called_a_lack_of_memory(keel, rocm, run, tiny_model, tmp_path):
    bundle = rocm.install(tmp_path / "launcher", broken=True)
    env = rocm.machine(RADEON_680M, installed=False, targets=["gfx1030"])
    env |= {"LD_LIBRARY_PATH": bundle, "HSA_OVERRIDE_GFX_VERSION": "10.3.0"}
    cause, *_, last = warnings(run(env, "-ngl", 99))
    assert NO_STREAM in cause
    assert str(bundle) in cause
    assert "memory" not in cause.replace(str(bundle), "")
    assert last == "warning: falling back to the CPU"
    assert NO_STREAM in keel.refuses("run", "-m", tiny_model, *ASK, "-dev", "ROCm0", env=env)


# The name ROCm0, where HIP does not work


@pytest.mark.parametrize(
    ("installed", "fault", "cause"),
    [
        (False, "", "found no HIP runtime"),
        (True, "crash hipInit", "the ROCm driver crashed"),
        (True, "2 hipStreamCreateWithFlags", NO_STREAM),
    ],
)
def test_another_driver_stands_in_with_a_notice(rocm, run, installed, fault, cause):
    env = rocm.machine(with_card(RX_9060_XT, bus=CUDA_BUS), installed=installed, fault=fault)
    log = run(env | rocm.other_driver(), "-dev", "ROCm0")
    assert on_gpu(log, "CUDA0")
    assert cause in warnings(log)[0]
    assert warnings(log)[-1].startswith("warning: ROCm0 stands for CUDA0")


def test_another_card_never_stands_in_for_one_that_hip_listed(keel, rocm, tiny_model):
    env = rocm.machine(RX_9060_XT, fault="2 hipStreamCreateWithFlags") | rocm.other_driver()
    assert NO_STREAM in keel.refuses("run", "-m", tiny_model, *ASK, "-dev", "ROCm0", env=env)


def test_the_cpu_never_stands_in(keel, rocm, tiny_model):
    env = rocm.machine(RX_9060_XT, installed=False)
    error = keel.refuses("run", "-m", tiny_model, *ASK, "-dev", "ROCm0", env=env)
    assert "found no HIP runtime" in error


# Faults


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("crash hipModuleLaunchKernel", "the ROCm driver crashed"),
        ("skip hipModuleLaunchKernel", "ROCm0 gave wrong answers"),
        ("209 hipModuleLoadData", "HIP could not load the kernels"),
        ("hang hipMemcpyHtoDAsync", "the ROCm driver gave no answer"),
    ],
)
def test_a_bad_runtime_costs_a_fall_back(rocm, run, fault, cause):
    flags = ["--stall-timeout", 1] if "hang" in fault else []
    said = warnings(run(rocm.machine(RX_9060_XT, fault=fault), *flags))
    assert cause in said[0]
    assert said[-1] == "warning: falling back to the CPU"


@pytest.mark.parametrize(
    ("act", "flags", "message"),
    [(LAUNCH_FAILED, [], "HIP lost the GPU"), ("hang", ["--stall-timeout", 3], "ROCm0 stalled")],
)
def test_a_gpu_that_fails_in_service(serve, rocm, tiny_model, tmp_path, act, flags, message):
    trigger = tmp_path / "now"
    env = rocm.machine(RX_9060_XT, fault=f"{act} hipEventSynchronize", trigger=trigger)
    server = serve("-m", tiny_model, "-dev", "ROCm0", "-ub", 4, "-c", 256, *flags, env=env)
    trigger.touch()
    with contextlib.suppress(ConnectionError):
        assert server.post("/completion", {"prompt": "Hi", "n_predict": 2}).status >= 500
    server.process.wait(timeout=60)
    server.stop(expect=1)
    assert message in server.log


# Chips


def test_an_override_chooses_the_code(rocm, run):
    env = rocm.machine(RADEON_680M, targets=["gfx1030"]) | {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}
    log = run(env, "-ngl", 99)
    assert on_gpu(log)
    assert "emulated Radeon, gfx1030" in log


def test_other_chips_of_a_family_get_its_generic_code(keel, rocm, run, tiny_model):
    machine = with_card(RX_6900_XT, chip="gfx1031")
    assert on_gpu(run(rocm.machine(machine, targets=["gfx10-3-generic"], rocm=60400000)))
    older = rocm.machine(machine, targets=[], rocm=60300000)
    error = keel.refuses("plan", "-m", tiny_model, "-dev", "ROCm0", env=older)
    assert "which ROCm 6.3 cannot load; install 6.4" in error


def test_a_chip_without_code_hides_no_other(keel, rocm, chosen, tiny_model):
    old = replace(RX_9060_XT.cards[0], chip="gfx1010", bus=2)
    env = rocm.machine(replace(RX_9060_XT, cards=(old, *RX_9060_XT.cards)), targets=["gfx1200"])
    assert chosen(env)[0] == "ROCm1"
    error = keel.refuses("plan", "-m", tiny_model, "-dev", "ROCm0", env=env)
    assert "no kernels for gfx1010; use Vulkan" in error


# Visible devices

TWO_CARDS = replace(
    RX_9060_XT,
    cards=(
        replace(RX_6900_XT.cards[0], bus=CUDA_BUS),
        replace(RX_9060_XT.cards[0], bus=CUDA_BUS + 1),
    ),
)


@pytest.mark.parametrize(
    ("variables", "chip"),
    [
        ({}, "gfx1030"),
        ({"HIP_VISIBLE_DEVICES": 1}, "gfx1200"),
        ({"ROCR_VISIBLE_DEVICES": "1,0"}, "gfx1200"),
        ({"CUDA_VISIBLE_DEVICES": 1, "GGML_VISIBLE_DEVICES": ""}, "gfx1200"),
        ({"CUDA_VISIBLE_DEVICES": "", "GGML_VISIBLE_DEVICES": 0}, "gfx1030"),
        ({"CUDA_VISIBLE_DEVICES": ""}, None),
        ({"HIP_VISIBLE_DEVICES": -1}, None),
    ],
    ids=str,
)
def test_variables_pick_the_card(rocm, chosen, variables, chip):
    name, description = chosen(rocm.machine(TWO_CARDS) | variables)
    assert name == ("ROCm0" if chip else "CPU")
    assert not chip or description.endswith(chip)


def test_a_card_that_rocms_variables_leave_out_is_not_taken_through_another_driver(rocm, chosen):
    env = rocm.machine(TWO_CARDS) | rocm.other_driver()
    assert chosen(env)[0] == "CUDA0"
    env |= {"HIP_VISIBLE_DEVICES": 1}
    assert chosen(env)[0] == "CUDA1"
    assert chosen(env, "-dev", "CUDA0")[0] == "CUDA0"


def test_two_radeons_of_different_families_share_a_model(rocm, run):
    log = run(rocm.machine(TWO_CARDS), "-dev", "ROCm0,ROCm1")
    assert on_gpu(log, "ROCm0")
    assert on_gpu(log, "ROCm1")
