"""Command lines that people and launchers wrote for llama.cpp, unchanged, through the links.

Each runs in a shell, in a folder that has tiny models under the real ones' names. A server's line
gets a loopback address and a free port added at its end, since the last value wins.
"""

import contextlib
import os
import re
import subprocess

import pytest
from api import TEXT, ok, only
from families import family
from harness import environment
from tiny import write_gguf, write_tiny_model

FLAT = ".cache/llama.cpp"
STEP = (
    f"{FLAT}/bartowski_stepfun-ai_Step-3.5-Flash-GGUF_stepfun-ai_Step-3.5-Flash-Q3_K_S"
    "_stepfun-ai_Step-3.5-Flash-Q3_K_S"
)
GLM = f"{FLAT}/unsloth_GLM-4.6V-GGUF_UD-Q4_K_XL_GLM-4.6V-UD-Q4_K_XL"
QWEN = f"{FLAT}/bartowski_Qwen_Qwen3.5-27B-GGUF_Qwen_Qwen3.5-27B-IQ3_XS.gguf"
REAP = "DJLougen/Qwen-3.5-28B-A3B-REAP-GGUF"
SERVER = "./llama-server -m model.gguf"
LEMONADE = f"{SERVER} --ctx-size 4096 --port 8001 --jinja --metrics"

# Each line, and the context that one request must then have.
LINES = {
    "680M": (f"HSA_OVERRIDE_GFX_VERSION=10.3.0 {SERVER} --port 38999 -ngl 99", 1024),
    "680M-one-layer": (f"HSA_OVERRIDE_GFX_VERSION=10.3.0 {SERVER} --port 38999 -ngl 1", 1024),
    "studio": (
        f"{SERVER} --parallel 4 --flash-attn on --no-context-shift -c 32768 -ngl -1 --fit off"
        " --metrics --kv-unified --jinja --spec-default --load-mode none",
        32768,
    ),
    "lemonade": (
        f"{LEMONADE} -fa on --no-mmap -c 81920 --mlock -ub 1024 -fa on -sm row --temp 0.2"
        " --top-k 20 --top-p 0.95 --min-p 0 -n 16384 --no-context-shift --flash-attn on --no-mmap"
        " -ub 1024 --no-kv-offload --no-warmup",
        81920,
    ),
    "lemonade-extras": (
        f"{LEMONADE} --mmproj x.gguf --model-draft y.gguf --spec-type draft-mtp -ts 1,0",
        4096,
    ),
    "step-shards": (
        f"./bin/llama-server -m ~/{STEP}-00001-of-00003.gguf -ctk q8_0 -ctv q8_0",
        None,
    ),
    "glm-shards": (f"./bin/llama-server -m ~/{GLM}-00001-of-00002.gguf -ctk q8_0 -ctv q8_0", None),
    "ngl-95": (f"{SERVER} --ctx-size 65536 -ngl 95", 65536),
    "ngl-60": (f"{SERVER} -ngl 60", 1024),
    "mixed-types": (
        f"{SERVER} --flash-attn off --no-kv-offload --cache-type-k q5_1 --cache-type-v f16",
        1024,
    ),
    "q5_1": (f"{SERVER} --flash-attn on --cache-type-k q5_1 --cache-type-v q5_1", 1024),
    "q8_0": (f"{SERVER} --cache-type-k q8_0 --cache-type-v q8_0 -ngl auto --fit 1", 1024),
    "bare-fa": (f"{SERVER} -fa --no-mmap -c 32k", 32768),
}

BENCH = f"build/bin/llama-bench -v -m ~/{QWEN} -ngl 99 -fa 1 -ctk q4_0 -ctv q4_0 -p 65536"
BENCH_VARIABLES = [
    'CUDA_VISIBLE_DEVICES=0 GGML_VISIBLE_DEVICES="" ',
    'CUDA_VISIBLE_DEVICES="" GGML_VISIBLE_DEVICES=0',
]


def write_shards(stem, count, model, keys):
    metadata, tensors = model.metadata() | keys, model.tensors
    for i in range(count):
        split = {"split.no": i, "split.count": count, "split.tensors.count": len(tensors)}
        part = dict(list(tensors.items())[i::count])
        path = stem.with_name(f"{stem.name}-{i + 1:05}-of-{count:05}.gguf")
        write_gguf(path, ({} if i else metadata) | split, part)


@pytest.fixture(scope="module")
def home(tmp_path_factory, build_dir):
    home = tmp_path_factory.mktemp("home")
    snapshot = f".cache/huggingface/hub/models--{REAP.replace('/', '--')}/snapshots/{'0' * 40}"
    tiny = write_tiny_model(home / "model.gguf")
    links = {
        "llama-server": build_dir / "llama-server",
        "bin/llama-server": build_dir / "llama-server",
        "build/bin/llama-bench": build_dir / "llama-bench",
        QWEN: tiny,
        "MODELS/Qwen3.5-35B-A3B-UD-Q4_K_XL.gguf": tiny,
        f"{snapshot}/Qwen-3.5-28B-A3B-REAP-Q3_K_M.gguf": tiny,
    }
    for name, target in links.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(target)
    write_shards(home / STEP, 3, family("step35"), {})
    write_shards(home / GLM, 2, family("glm4moe-sections"), {"general.sampling.top_k": 2})
    return home


def shell(home, line):
    return ["sh", "-c", f'cd "$HOME" && exec env {line} "$@"', "sh"], {
        "HOME": home,
        "PATH": f"{home}/bin:{os.environ['PATH']}",
        "HF_HUB_CACHE": home / ".cache/huggingface/hub",
        "LLAMA_CACHE": "",
    }


@pytest.fixture
def start(serve, home):
    def start(line, **more):
        command, env = shell(home, line)
        return serve("--host", "127.0.0.1", command=command, env=env | more)

    return start


@pytest.fixture
def emulated(build_dir):
    """A GPU that only counts a large cache, and then runs no kernel."""
    folder = build_dir / "tests/emulator"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("this build has no GPU back end")
    return {"LD_LIBRARY_PATH": folder, "KEEL_EMULATOR_DRY_MIB": 16}


def settings_of(server, **model):
    """Once the server has shown that it answers."""
    assert TEXT.text(TEXT.ask(server, max_tokens=2, **only(ord("x")), **model)) == "xx"
    query = "".join(f"?model={name}" for name in model.values())
    return ok(server.get(f"/props{query}"))["default_generation_settings"]


@pytest.mark.parametrize("name", LINES)
def test_a_servers_line(start, name):
    line, context = LINES[name]
    server = start(line)
    settings = settings_of(server)
    assert context in (None, settings["n_ctx"])
    assert re.search(r"offloaded \d+/\d+ layers to GPU", server.log)
    expected_top_k = {"lemonade": 20, "glm-shards": 2}.get(name, 40)
    assert settings["params"]["top_k"] == expected_top_k


def test_a_routers_child_with_turbo3(start):
    router = start("llama-server -c 131072 -np 1 -ctk turbo3 -ctv turbo3")
    assert settings_of(router, model=f"{REAP}:Q3_K_M")["n_ctx"] == 131072
    assert "turbo3" in router.log


@pytest.mark.slow
def test_a_line_that_names_a_rocm_device(start, emulated):
    server = start(
        "llama-server -m MODELS/Qwen3.5-35B-A3B-UD-Q4_K_XL.gguf -dev ROCm0 --host 0.0.0.0"
        " --port 8081 -ctk q8_0 -ctv q8_0 --threads 12 -fa 1 --no-mmap -c 200000",
        **emulated,
    )
    assert ok(server.get("/props"))["default_generation_settings"]["n_ctx"] == 200192
    assert "offloaded 3/3 layers to GPU" in server.log


@pytest.mark.slow
@pytest.mark.parametrize("variables", BENCH_VARIABLES)
def test_a_benchmarks_line_gets_onto_the_gpu(home, emulated, variables):
    """It is stopped once it has loaded: that prompt is too long for a test."""
    command, env = shell(home, f"{variables} {BENCH}")
    with contextlib.ExitStack() as stack:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        bench = subprocess.Popen(command, env=environment(env | emulated), **options)
        stack.enter_context(bench)
        stack.callback(bench.kill)
        placed = next((line for line in bench.stdout if "offloaded" in line), "")
    assert "offloaded 3/3 layers to GPU" in placed
