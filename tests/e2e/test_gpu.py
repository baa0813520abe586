"""The GPU back end as a whole: emulated, and on $KEEL_TEST_DEVICE."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from accuracy import NAMED_DEVICE

MIB = 1 << 20

needs_gpu = pytest.mark.skipif(not NAMED_DEVICE, reason="needs a GPU: run `make gpu-check`")


def continuation(server, prompt, tokens):
    body = {"prompt": prompt, "n_predict": tokens, "temperature": 0, "ignore_eos": True}
    reply = server.post("/completion", body | {"return_tokens": True})
    assert reply.status == 200, reply.text
    return reply.json()["tokens"]


@pytest.mark.parametrize(("flags", "offloaded"), [([], "3/3"), (["-ngl", 2], "2/3")])
def test_an_emulated_gpu_is_chosen_and_answers_as_the_cpu(
    serve, build_dir, tiny_model, flags, offloaded
):
    folder = build_dir / "tests/emulator"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("this build has no GPU back end")
    common = ["-m", tiny_model, "-ub", 16]
    on_gpu = serve(*common, *flags, env={"LD_LIBRARY_PATH": str(folder)})
    assert f"offloaded {offloaded} layers to GPU" in on_gpu.log
    on_cpu = serve(*common, "-dev", "none")
    prompt = "Twenty-odd bytes of prompt"
    assert continuation(on_gpu, prompt, 6) == continuation(on_cpu, prompt, 6)


@needs_gpu
def test_the_real_model_answers_as_on_the_cpu(serve, real_model):
    servers = [serve("-m", real_model, "-dev", device) for device in (NAMED_DEVICE, "none")]
    for question in ["What is the capital of France?", "Write a function that reverses a string."]:
        body = {"messages": [{"role": "user", "content": question}], "temperature": 0}
        replies = [s.post("/v1/chat/completions", body | {"max_tokens": 48}) for s in servers]
        on_gpu, on_cpu = (reply.json()["choices"][0]["message"]["content"] for reply in replies)
        assert on_gpu == on_cpu != ""


def gpu_used_bytes():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query, text=True).split())) * MIB


@needs_gpu
def test_gpu_memory_keeps_to_the_plan(keel, serve, real_model):
    """By the driver's own count, so nothing else may start or stop on the GPU meanwhile."""
    flags = ["-m", real_model, "-dev", NAMED_DEVICE, "-c", 8192, "-ctk", "q8_0"]
    planned = keel.json("plan", *flags, "--json")["devices"][0]["total_bytes"]
    before = gpu_used_bytes()
    server = serve(*flags)
    at_ready = gpu_used_bytes()
    prompts = [f"{n} " * n for n in (1, 2, 7, 30, 100, 400, 900, 1500)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda prompt: continuation(server, prompt, 40), prompts))
    assert [len(answer) for answer in answers] == [40] * len(prompts)
    assert gpu_used_bytes() == at_ready
    assert 0 < at_ready - before <= planned
