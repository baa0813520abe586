"""keel against AMD's own headers and runtime, which `scripts/setup.sh full` puts in .rocm.

$KEEL_HIP_HEADERS names another folder of headers, such as /opt/rocm/include.
"""

import os
import shutil
import subprocess
from pathlib import Path

import machines
import pytest

pytestmark = pytest.mark.full

ROOT = Path(__file__).resolve().parents[2]
ASK = ["-p", "Hi", "-n", 4, "--temp", 0]
NAMED_HEADERS = os.environ.get("KEEL_HIP_HEADERS")
SUITES = ["testing", "experimental"]

HANDLES = {
    "gpu_module": "ihipModule_t",
    "gpu_function": "ihipModuleSymbol_t",
    "gpu_stream": "ihipStream_t",
    "gpu_event": "ihipEvent_t",
    "gpu_graph": "ihipGraph",
    "gpu_replay": "hipGraphExec",
}
EQUAL = {
    "GPU_OUT_OF_MEMORY": "hipErrorOutOfMemory",
    "GPU_NO_DEVICE": "hipErrorNoDevice",
    "GPU_NOT_FOUND": "hipErrorNotFound",
    "GPU_NOT_READY": "hipErrorNotReady",
    "GPU_BAD_MEMORY": "hipErrorECCNotCorrectable",
    "GPU_BAD_ADDRESS": "hipErrorIllegalAddress",
    "GPU_TIMED_OUT": "hipErrorLaunchTimeOut",
    "GPU_LAST_KERNEL_FAULT": "hipErrorLaunchFailure",
    "GPU_STREAM_NON_BLOCKING": "hipStreamNonBlocking",
    "GPU_EVENT_BLOCKING": "hipEventBlockingSync",
    "GPU_EVENT_NO_TIMING": "hipEventDisableTiming",
    "GPU_CAPTURE_THREAD_LOCAL": "hipStreamCaptureModeThreadLocal",
    "HIP_SCHEDULE_BLOCKING": "hipDeviceScheduleBlockingSync",
    "HIP_VERSION / HIP_VERSION_MAJOR_UNIT": "HIP_VERSION_MAJOR",
    "HIP_VERSION % HIP_VERSION_MAJOR_UNIT / HIP_VERSION_MINOR_UNIT": "HIP_VERSION_MINOR",
    "sizeof(hip_properties)": "sizeof(hipDeviceProp_tR0600)",
    "alignof(hip_properties)": "alignof(hipDeviceProp_tR0600)",
}
FIELDS = {
    "name": "name",
    "units": "multiProcessorCount",
    "integrated": "integrated",
    "chip": "gcnArchName",
}

# C++ can take a function's type apart. Two types are passed alike if they are the same once an
# enumeration is an int, a device address is a pointer, and const is dropped.
PRELUDE = """
#include <hip/hip_runtime_api.h>
#include <type_traits>
#include "backend/gpu/hip_api.h"

template <class T> struct plain { using type = std::conditional_t<std::is_enum_v<T>, int, T>; };
template <class T> using plain_t = typename plain<std::remove_const_t<T>>::type;
template <class T> struct plain<T *> { using type = plain_t<T> *; };
template <> struct plain<gpu_pointer> { using type = void *; };
template <> struct plain<hip_properties> { using type = hipDeviceProp_tR0600; };
template <class... A> auto passed(int (*)(A...)) -> int (*)(plain_t<A>...);
template <class... A> auto passed(hipError_t (*)(A...)) -> int (*)(plain_t<A>...);

#define CHECK(field, symbol, parameters) \\
    static_assert(std::is_same_v<decltype(passed((int (*) parameters) nullptr)), \\
                                 decltype(passed(&symbol))>, #symbol);
#define CHECK_SHARED(field, cuda, symbol, parameters) CHECK(field, symbol, parameters)
"""


@pytest.fixture(scope="module", params=[NAMED_HEADERS] if NAMED_HEADERS else SUITES)
def complaints(request):
    """complaints(source) gives what the compiler has against it, beside the real headers."""
    headers = Path(NAMED_HEADERS or ROOT / ".rocm/headers" / request.param / "usr/include")
    if not (headers / "hip/hip_runtime_api.h").exists() or not shutil.which("c++"):
        pytest.skip("needs HIP's headers and c++: run `scripts/setup.sh full`")
    flags = ["-std=c++17", "-fsyntax-only", "-w", "-D__HIP_PLATFORM_AMD__"]
    flags += ["-D__HIP_DISABLE_CPP_FUNCTIONS__", f"-I{headers}", f"-I{ROOT / 'src'}"]
    flags += [f"-D{ours}={theirs}" for ours, theirs in HANDLES.items()]

    def complaints(source):
        command = ["c++", *flags, "-x", "c++", "-"]
        done = subprocess.run(
            command, input=PRELUDE + source, capture_output=True, text=True, check=False
        )
        assert (done.returncode == 0) == (done.stderr == "")
        return done.stderr

    return complaints


def test_functions_have_hips_names_and_parameters(complaints):
    assert complaints("SHARED_FUNCTIONS(CHECK_SHARED) HIP_FUNCTIONS(CHECK)") == ""
    wrong = "CHECK(_, hipEventRecord, (gpu_stream *on, gpu_event *event))"
    assert "static assertion failed" in complaints(wrong)


def test_constants_and_layouts_are_hips(complaints):
    checks = [f"(long)({ours}) == (long)({theirs})" for ours, theirs in EQUAL.items()]
    for ours, theirs in FIELDS.items():
        checks += [
            f"offsetof(hip_properties, {ours}) == offsetof(hipDeviceProp_tR0600, {theirs})",
            f"sizeof hip_properties::{ours} == sizeof hipDeviceProp_tR0600::{theirs}",
        ]
    assert complaints("".join(f"static_assert({check});\n" for check in checks)) == ""


@pytest.fixture
def real_runtime(build_dir, tmp_path):
    """The environment of a machine that has the real runtime, and no GPU for it."""
    prefix = ROOT / ".rocm/runtime"
    if not (prefix / "lib/libamdhip64.so").exists():
        pytest.skip("needs the HIP runtime: run `scripts/setup.sh full`")
    if not list(build_dir.glob("kernels/*.co")):
        pytest.skip("this build has no HIP back end")
    root = machines.write(tmp_path / "root", machines.Machine((), 8 * machines.GIB))
    return {"ROCM_PATH": prefix, "KEEL_HOST_ROOT": root, "HIP_VISIBLE_DEVICES": -1}


def test_the_real_runtime_without_a_gpu_is_a_quiet_fall_back(keel, tiny_model, real_runtime):
    done = keel("run", "-m", tiny_model, *ASK, env=real_runtime)
    assert done.stdout == keel("run", "-m", tiny_model, *ASK, "-dev", "none").stdout
    assert "warning" not in done.stderr


@pytest.mark.parametrize("bundled", [False, True])
def test_the_real_runtime_loads_and_has_every_function(
    keel, tiny_model, real_runtime, tmp_path, bundled
):
    """keel asks for GPUs only once it has found them all."""
    if bundled:
        for name in ("libhsa-runtime64.so.1", "libamd_comgr.so.2", "libnuma.so.1"):
            (tmp_path / name).write_text("a launcher's copy, which must not be loaded")
        real_runtime["LD_LIBRARY_PATH"] = tmp_path
    error = keel.refuses("run", "-m", tiny_model, *ASK, "-dev", "ROCm0", env=real_runtime)
    assert "HIP sees no GPU" in error
    assert str(real_runtime["ROCM_PATH"]) in error
