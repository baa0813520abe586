"""Models that are split over several GPUs: emulated cards, lavapipe, and $KEEL_TEST_SPLIT."""

import functools
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from accuracy import check, keel_logits, largest_error, mean_kl
from families import family, recording
from spreading import ONE_OF_VERSION_1, check_snapshots_and_tier, check_version_1_slot
from test_gpu import continuation, gpu_used_bytes
from test_slots import VERSION_1
from test_spilling import KERNEL_KL, LOGIT_ERROR, POSITIONS, PROMPT, emulator, files  # noqa: F401
from test_vulkan import driver, lavapipe  # noqa: F401
from tiny import write_tiny_model

# ruff: noqa: F811 (fixtures are imported, and then named as arguments)

MIB = 1 << 20
REAL_SPLIT = os.environ.get("KEEL_TEST_SPLIT")  # such as CUDA0,Vulkan0
needs_gpus = pytest.mark.skipif(not REAL_SPLIT, reason="needs a GPU: run `make gpu-check`")


@pytest.fixture(scope="module")
def two_cards(emulator):
    return emulator | {"KEEL_EMULATOR_MIB": "4096,4096"}


@pytest.fixture(scope="module")
def mixed(two_cards, lavapipe):
    return lavapipe | two_cards


@pytest.fixture(scope="module")
def logits(build_dir):
    def compute(path, devices, env, flags=""):
        tokens = recording("qwen3moe")["tokens"][:POSITIONS]
        options = {"batch": PROMPT, "chunk": PROMPT, "env": env, "flags": flags.split()}
        return keel_logits(build_dir, path, tokens, devices, **options)

    return compute


def layers_of(plan):
    return {device["name"]: device["layers"] for device in plan["devices"]}


def test_plan_answers_for_several_cards(keel, tmp_path):
    model = write_tiny_model(tmp_path / "m.gguf", context=1 << 22, layers=12)
    asked = ["plan", "-m", model, "--json", "--host-memory", "64G"]
    one = keel.json(*asked, "--gpu-memory", "4G")
    two = keel.json(*asked, "--gpu-memory", "4G,2G")
    assert two["n_ctx"] > 1.25 * one["n_ctx"]
    first, second, _ = two["devices"]
    assert (first["free_bytes"], second["free_bytes"]) == (4096 * MIB, 2048 * MIB)
    assert first["layers"] > second["layers"] > 0
    assert all(card["total_bytes"] <= card["free_bytes"] for card in (first, second))

    short = [*asked, "-c", 4096, "--gpu-memory", "4G,2G"]
    assert layers_of(keel.json(*short)) == {"GPU0": 13, "CPU": 0}
    assert layers_of(keel.json(*short, "-ts", "1,3")) == {"GPU0": 4, "GPU1": 9, "CPU": 0}
    assert layers_of(keel.json(*short, "-sm", "none", "-mg", 1)) == {"GPU1": 13, "CPU": 0}
    assert "act as -sm layer" in keel(*short, "-sm", "row").stderr

    done = keel(*short, "-c", two["n_ctx"], "-ngl", 99, "-ts", "1,1", check=False)
    assert re.search(r"on GPU1, where 2048 MiB are .*, or no -ts", done.stderr)


@pytest.mark.parametrize("value", ["", "1,-1", "nan", "1,x", ",".join("1" * 17)])
def test_bad_shares_are_refused(keel, value):
    assert '"-ts"' in keel.refuses("plan", "-ts", value)


def test_a_list_from_a_machine_with_more_cards(keel, tiny_model, two_cards):
    done = keel("plan", "-m", tiny_model, "-dev", "CUDA0,CUDA2", env=two_cards)
    assert "leaving out CUDA2: there is no such device" in done.stderr
    error = keel.refuses("plan", "-m", tiny_model, "-dev", "CUDA2,CUDA0", env=two_cards)
    assert "no device named 'CUDA2'" in error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "devices", "flags"),
    [
        ("qwen3moe", "CUDA0,CUDA1", "--n-cpu-moe 2"),
        pytest.param("qwen3moe", "CUDA0,CUDA0", "", marks=pytest.mark.full),
        pytest.param("qwen35", "CUDA1,CUDA0", "-ngl 4", marks=pytest.mark.full),
        pytest.param("gpt-oss", "CUDA0,CUDA1", "--no-kv-offload", marks=pytest.mark.full),
        pytest.param("nemotron_h_moe", "CUDA0,CUDA1", "", marks=pytest.mark.full),
    ],
)
def test_two_cards_give_exactly_the_logits_of_one(files, logits, two_cards, name, devices, flags):
    one = logits(files(name), "CUDA0", two_cards, f"-sm layer {flags}")
    assert np.array_equal(one, logits(files(name), devices, two_cards, f"-ts 1,2 {flags}"))


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "devices"), [("qwen3moe", "Vulkan0,CUDA0"), ("qwen35", "CUDA0,Vulkan0")]
)
def test_cards_of_two_kinds_give_the_same_logits(files, logits, mixed, name, devices):
    whole, split = logits(files(name), "CPU", {}), logits(files(name), devices, mixed, "-ts 1,2")
    check(f"{name} on {devices}, largest error", largest_error(whole, split), LOGIT_ERROR)


def split_server(serve, devices, env, model, *flags):
    server = serve("-m", model, "-dev", devices, "-ts", "1,2", *flags, env=env)
    assert re.findall(r"(\w+) has layers \d", server.log) == devices.split(",")
    return server


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "keys", "values"), ONE_OF_VERSION_1)
def test_a_slot_of_version_1_opens_on_a_split(serve, mixed, tmp_path, kind, keys, values):
    start = functools.partial(split_server, serve, "CUDA1,Vulkan0", mixed)
    check_version_1_slot(lambda *args: start(*args, "-ub", 16), tmp_path, kind, keys, values)


@pytest.mark.full
@pytest.mark.parametrize("kind", ["dense", "hybrid", "windowed"])
def test_prompts_come_back_from_the_host_to_a_split(serve, mixed, tmp_path, kind):
    start = functools.partial(split_server, serve, "CUDA1,Vulkan0", mixed)
    check_snapshots_and_tier(start, tmp_path, kind)


@pytest.mark.slow
def test_a_model_too_large_for_one_card_takes_both(serve, keel, emulator, tiny_model):
    env = emulator | {"KEEL_EMULATOR_MIB": "512,512", "KEEL_EMULATOR_DRY_MIB": 16}
    flags = ["-m", tiny_model, "-ub", 16, "--cache-ram", 0, "-fitt", 0, "-np", 1]
    alone = keel.json("plan", *flags, "-c", 4096, "--json", env=env)
    assert layers_of(alone) == {"CUDA0": 3, "CPU": 0}
    context = 4096 * (256 * MIB // alone["devices"][0]["kv_bytes"])
    server = serve(*flags, "-c", context, "--metrics", env=env)
    assert len(continuation(server, "Hello", 3)) == 3
    text = server.get("/metrics").text
    for card in ("CUDA0", "CUDA1"):
        used = float(re.search(rf'memory_used_bytes{{device="{card}"}} (\S+)', text)[1])
        assert 128 * MIB <= used <= 512 * MIB


# On real devices


@needs_gpus
@pytest.mark.parametrize("flags", ["", "--n-cpu-moe 2"])
@pytest.mark.parametrize("name", ["qwen3moe", "qwen35moe", "gpt-oss", "deepseek2"])
def test_real_stages_give_the_same_logits(tmp_path, logits, name, flags):
    path = family(name).write(tmp_path / "m.gguf")
    split = logits(path, REAL_SPLIT, {}, f"-ts 1,2 {flags}")
    check(f"{name} {flags}, mean KL", mean_kl(logits(path, "CPU", {}), split), KERNEL_KL)


@needs_gpus
@pytest.mark.parametrize(("kind", "keys", "values"), VERSION_1)
def test_real_stages_keep_slots_and_prompts(serve, tmp_path, kind, keys, values):
    start = functools.partial(split_server, serve, REAL_SPLIT, {})
    check_version_1_slot(start, tmp_path, kind, keys, values)
    check_snapshots_and_tier(start, tmp_path, kind)


@needs_gpus
def test_real_stages_serve_the_real_model_within_their_plans(keel, serve, real_model):
    """By the driver's own count, so nothing else may start or stop on the GPU meanwhile."""
    flags = ["-m", real_model, "-dev", REAL_SPLIT, "-ts", "1,2", "-c", 8192, "--json"]
    planned = sum(gpu["total_bytes"] for gpu in keel.json("plan", *flags)["devices"][:-1])
    before = gpu_used_bytes()
    server = split_server(serve, REAL_SPLIT, {}, real_model, "-c", 8192)
    at_ready = gpu_used_bytes()
    prompt = "The capital of France is Paris. The capital of Italy is"
    on_cpu = serve("-m", real_model, "-dev", "none")
    assert continuation(server, prompt, 16) == continuation(on_cpu, prompt, 16)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda n: continuation(server, f"{n} " * n, 40), (1, 30, 400, 1500))
        assert [len(answer) for answer in answers] == [40] * 4
    assert gpu_used_bytes() == at_ready
    assert 0 < at_ready - before <= planned
