"""Checks that hold however a model is spread: over GPUs or over ranks. `start(model, *flags)` gives
a server on which it is."""

import shutil

import pytest
from accuracy import RECORDED
from api import ok
from prompts import ask, assert_alike, changed, tokens
from small_models import LEAN, write_small_model
from test_slots import ANSWER, VERSION_1, act

ONE_OF_VERSION_1 = [
    VERSION_1[0],
    *(pytest.param(*v, marks=pytest.mark.full) for v in VERSION_1[1:]),
]


def check_version_1_slot(start, folder, kind, keys, values):
    """It opens whole: it is saved again as the same bytes, and the conversation goes on."""
    shutil.copy(RECORDED / f"{kind}.v1.slot", folder / "chat")
    flags = ("-c", 256, "-np", 1, "-ctk", keys, "-ctv", values, "--slot-save-path", folder)
    server = start(write_small_model(kind, folder), *LEAN, *flags)
    assert ok(act(server, "restore"))["n_restored"] == 43
    ok(act(server, "save", "again"))
    assert (folder / "again").read_bytes() == (folder / "chat").read_bytes()
    prompt = tokens(1, 40) + ANSWER + tokens(2, 5)
    reused, got = ask(server, prompt)
    assert reused == 43
    assert_alike(got, ask(server, prompt, cache_prompt=False)[1])


def check_snapshots_and_tier(start, folder, kind):
    """A second prompt crowds the first out of the cache, and the first comes back from the host."""
    flags = ("-c", 256, "-np", 1, "-ub", 64, "--cache-ram", 8)
    server = start(write_small_model(kind, folder), *LEAN, *flags)
    prompt = tokens(1, 140)
    _, expected = ask(server, changed(prompt, 138), count=2, cache_prompt=False)
    ask(server, prompt, count=2)
    ask(server, tokens(2, 200), count=2)
    reused, got = ask(server, changed(prompt, 138), count=2)
    assert reused >= 128
    assert_alike(got, expected)
