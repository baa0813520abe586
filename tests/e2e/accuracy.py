"""Logits from keel, transformers and llama.cpp, and how far apart two sets of them are."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "recorded"
NAMED_DEVICE = os.environ.get("KEEL_TEST_DEVICE")
DEVICES = list(dict.fromkeys(["Reference", "CPU", NAMED_DEVICE or "CPU"]))
FAST_DEVICES = DEVICES[1:]


def keel_logits(
    build_dir,
    model,
    tokens,
    device,
    cache="f16",
    batch=512,
    chunk=512,
    threads=2,
    env=None,
    flags=(),
    launcher=(),
):
    """A row for each token. The engine gets `chunk` tokens at a time, in steps of `batch`."""
    argv = [build_dir / "tests/logits", model, device, cache, batch, chunk, threads, *flags]
    done = subprocess.run(
        [str(part) for part in (*launcher, *argv)],
        input=np.asarray(tokens, np.int32).tobytes(),
        env=os.environ | (env or {}),
        capture_output=True,
        timeout=1800,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    assert b"Vulkan: " not in done.stderr, done.stderr.decode(errors="replace")  # validation
    logits = np.frombuffer(done.stdout, np.float32).reshape(len(tokens), -1)
    assert np.isfinite(logits).all()
    return logits


def transformers_logits(folder, tokens):
    """In float32, on the CPU. Every tensor of the folder must find its place in the model."""
    import torch
    from transformers import AutoModelForCausalLM

    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report
    with torch.inference_mode():
        return model(torch.tensor([list(tokens)])).logits[0].numpy()


def llama_cpp_logits(llama_results, model, tokens, *flags):
    """On the CPU, with an F32 cache. The model must spell each token as the ASCII of its id."""
    from gguf import GGUFReader

    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-dev", "none", "-fit", "off", "-t", 1]
    prompt = ["-c", 256, "--no-escape", "-p", bytes(list(tokens)).decode()]
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.gguf"
        llama_results("-m", model, "-o", results, *exact, *prompt, *flags)
        found = {tensor.name: np.array(tensor.data) for tensor in GGUFReader(results).tensors}
    assert list(found["tokens"]) == list(tokens)
    return found["logits"].reshape(len(tokens), -1)


def recorded_part(logits, count=8):
    """A few logits of every position, which between them cover the vocabulary several times."""
    positions, vocabulary = logits.shape
    columns = np.arange(positions * count).reshape(positions, count) % vocabulary
    return np.take_along_axis(logits, columns, axis=1)


def log_softmax(row):
    shifted = row.astype(np.float64) - row.max()
    return shifted - np.log(np.exp(shifted).sum())


def mean_kl(expected, actual):
    """The mean, over positions, of KL(expected || actual) in nats."""
    pairs = zip(map(log_softmax, expected), map(log_softmax, actual), strict=True)
    return float(np.mean([np.sum(np.exp(p) * (p - q)) for p, q in pairs]))


def largest_error(expected, actual):
    assert expected.shape == actual.shape
    return float(np.abs(expected - actual).max())


def check(what, figure, limit):
    print(f"{what}: {figure:.2e} (limit {limit:.0e})")
    assert figure < limit, what
