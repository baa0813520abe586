"""keel bench: the bytes that it counts, their share of the bandwidth, and the profile."""

import json
import re
import sys
import time
from pathlib import Path

import pytest
from test_vulkan import driver, lavapipe  # noqa: F401 - fixtures

sys.path.append(str(Path(__file__).resolve().parents[2] / "scripts"))
import synth

LAYERS = 2
DENSE_CALLS = {
    "embed token_embd:f32": 1,
    "project attn_q:f32 attn_k:f32 attn_v:f32": LAYERS,
    "project ffn_gate:f32 ffn_up:f32": LAYERS,
    "project output:f32": 1,
}


def profiles(text):
    """For each test, its lines by op."""
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        head, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines())
        found.append({row[-1]: dict(zip(head, row, strict=True)) for row in rows})
    return found


def check_profile(keel, model, device, flags="", env=None):
    tests = f"-p 4 -n 3 -npl 2 -ub 16 -t 1 -r 1 --no-warmup --no-bandwidth -o json {flags}"
    began = time.monotonic()
    done = keel("bench", "-m", model, "-dev", device, "--profile", *tests.split(), env=env)
    seconds = time.monotonic() - began
    assert all("costs speed" in line for line in re.findall("warning.*", done.stderr))
    for row, lines, steps in zip(
        json.loads(done.stdout), profiles(done.stderr), (2, 3), strict=True
    ):
        rest = lines.pop("outside the ops")
        assert {op: int(lines[op]["calls"]) / steps for op in DENSE_CALLS} == DENSE_CALLS
        assert lines["project output:f32"]["device"] == device
        times = [float(line["ms"]) for line in lines.values()]
        assert sum(times) > 0
        assert sum(times) + float(rest["ms"]) >= row["avg_ns"] / 1e6 - 0.01
        assert sum(times) / 1000 < seconds
    return lines


def test_the_profile_of_the_cpu(keel, tiny_model):
    lines = check_profile(keel, tiny_model, "CPU")
    head = lines["project output:f32"]
    assert float(head["µs each"]) * 3 / 1000 == pytest.approx(float(head["ms"]), abs=0.001)


@pytest.mark.parametrize("layers", [pytest.param(99, marks=pytest.mark.slow), 1])
def test_the_profile_of_an_emulated_gpu(keel, build_dir, tiny_model, layers):
    folder = build_dir / "tests/emulator"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("this build has no GPU back end")
    lines = check_profile(keel, tiny_model, "CUDA0", f"-ngl {layers}", {"LD_LIBRARY_PATH": folder})
    assert lines["project ffn_gate:f32 ffn_up:f32"]["device"] == ("CPU" if layers == 1 else "CUDA0")


@pytest.mark.slow
def test_the_profile_on_lavapipe(keel, tiny_model, lavapipe):  # noqa: F811
    check_profile(keel, tiny_model, "Vulkan0", env=lavapipe)


def test_the_share_is_of_the_measured_peak(keel, tiny_model):
    flags = "-dev none -t 1 -p 4 -n 4 -r 1 -o json -oe md"
    done = keel("bench", "-m", tiny_model, *flags.split())
    prompt, generation = json.loads(done.stdout)
    peak = generation["peak_gbs"]
    assert peak > 0
    assert generation["bandwidth_share"] == pytest.approx(generation["avg_gbs"] / peak, abs=1e-5)
    assert prompt["bandwidth_share"] == 0
    assert generation["peak_host_bytes"] < 1 << 29  # The measuring is no part of it.
    head, _, first, second = (line.split("|")[-2].strip() for line in done.stderr.splitlines()[:4])
    assert (head, first) == ("of peak GB/s", "-")
    assert re.fullmatch(rf"\d+\.\d% of {peak:.0f}", second)


def test_bytes_count_chosen_experts_and_what_windows_see(keel, tmp_path):
    path = synth.write("tiny-windowed", tmp_path / "model.gguf", sparse=True)
    tensors = synth.SHAPES["tiny-windowed"](0).tensors
    experts = sum(t.size for t in tensors if "_exps" in t.name)
    others = sum(t.size for t in tensors[1:]) - experts
    others += sum(t.size for t in tensors if "post_attention_norm" in t.name)  # for the router too
    embedding_row, cell = tensors[0].size // 512, 2 * 2 * 64 * 2
    flags = "-dev none -t 1 -p 0 -n 1 -r 1 -d 9,199 -npl 1,3 --no-bandwidth -o json"
    for row in keel.json("bench", "-m", path, *flags.split()):
        users, length = row["n_parallel"], row["n_depth"] + 1
        shared = others + experts * (1 - (1 - 4 / 64) ** users)
        own = embedding_row + cell * (length + min(length, 128))
        assert row["bytes_per_token"] == pytest.approx(shared / users + own, abs=1)
