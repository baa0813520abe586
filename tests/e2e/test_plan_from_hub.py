"""keel plan -hf fetches the headers, and nothing else."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import environment
from mock_hub import REPO, MockHub
from routing import wait_for

sys.path.append(str(Path(__file__).resolve().parents[2] / "scripts"))
import synth

FLAGS = ["-dev", "none", "-c", 4096, "--cache-ram", 0, "--json"]
FIRST_FETCH = 256 * 1024


@pytest.fixture
def hub():
    server = MockHub()
    yield server
    server.close()


def publish(hub, folder, shards):
    first = synth.write("tiny", folder / "tiny-Q4_K_M.gguf", True, layers=8, shards=shards)
    hub.files = {path.name: path.read_bytes() for path in folder.glob("*.gguf")}
    return first


@pytest.fixture
def env(hub, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    folders = dict.fromkeys(["HOME", "TMPDIR", "HF_HOME", "HF_HUB_CACHE", "LLAMA_CACHE"], home)
    return folders | {"MODEL_ENDPOINT": hub.url, "HF_HUB_OFFLINE": 0, "HF_TOKEN": ""}


def sizes(plan):
    return [plan["devices"][0][f"{part}_bytes"] for part in ("weights", "kv", "scratch")]


@pytest.mark.parametrize("shards", [1, 3])
def test_only_headers_are_fetched(keel, hub, env, tmp_path, shards):
    local = keel.json("plan", "-m", publish(hub, tmp_path, shards), *FLAGS)
    assert sizes(keel.json("plan", "-hf", REPO, *FLAGS, env=env)) == sizes(local)
    assert min(map(len, hub.files.values())) > 3 * FIRST_FETCH
    assert [seen.range for seen in hub.downloads()] == [f"bytes=0-{FIRST_FETCH - 1}"] * shards
    assert [path for path in env["HOME"].rglob("*") if path.is_file()] == []


def test_a_hub_that_ignores_ranges(keel, hub, env, tmp_path):
    local = keel.json("plan", "-m", publish(hub, tmp_path, 1), *FLAGS)
    hub.faults.append(lambda handler, data: handler.answer(200, data))
    assert sizes(keel.json("plan", "-hf", REPO, *FLAGS, env=env)) == sizes(local)


def test_a_login_page_is_not_taken_for_the_header(keel, hub, env, tmp_path):
    publish(hub, tmp_path, 1)
    hub.faults.append(lambda handler, _: handler.answer(200, b"<html>Please log in</html>"))
    assert "a login page" in keel.refuses("plan", "-hf", REPO, *FLAGS, env=env)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_plan_that_is_stopped_leaves_nothing(keel, hub, env, how):
    hub.files = {"m-Q8_0.gguf": bytes(1000)}
    hub.faults.append(lambda *_: hub.closing.wait(60))
    argv = keel.argv("plan", "-hf", REPO, *FLAGS)
    with subprocess.Popen(argv, env=environment(env), start_new_session=True) as plan:
        wait_for(hub.downloads)
        assert list(env["TMPDIR"].glob("keel-headers-*/*.gguf"))
        os.killpg(plan.pid, how)  # to the whole group, as a terminal does
    wait_for(lambda: not list(env["TMPDIR"].glob("keel-headers-*")))
