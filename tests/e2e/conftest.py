"""Fixtures for every end-to-end test. They need only pytest, numpy and the standard library."""

import contextlib
import os
import struct
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Command, Server  # noqa: E402
from tiny import write_tiny_model  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct:F16"


@pytest.fixture(scope="session")
def build_dir():
    """The folder that holds keel; the test drivers are in its tests/ folder."""
    return Path(os.environ.get("KEEL_BUILD") or ROOT / "build").resolve()


@pytest.fixture(scope="session")
def keel(build_dir):
    """Runs the program: keel("plan", "-m", path), keel.json(...), keel.refuses(...)."""
    path = build_dir / "keel"
    if not path.exists():
        pytest.fail(f"{path} is missing; run make, or set KEEL_BUILD")
    return Command(path)


@pytest.fixture(scope="session")
def encode(build_dir):
    """encode(model, texts, flags) gives a list of token ids for each text."""

    def run(model, texts, flags=0):
        data = b"".join(struct.pack("<I", len(raw)) + raw for raw in map(str.encode, texts))
        command = [build_dir / "tests" / "tokenize", model, str(flags)]
        output = subprocess.check_output(command, input=data, timeout=120)
        return [[int(word) for word in line.split()] for line in output.splitlines()]

    return run


@contextlib.contextmanager
def servers(keel, tmp_path_factory):
    with contextlib.ExitStack() as running:

        def start(*args, env=None, wait=True, command=(keel.path, "serve")):
            argv = [str(part) for part in (*command, *args)]
            server = Server(argv, tmp_path_factory.mktemp("server") / "log", env)
            running.callback(server.stop)
            if wait:
                server.wait_until_ready()
            return server

        yield start


@pytest.fixture
def serve(keel, tmp_path_factory):
    """serve("-m", path, ...) gives a ready Server, which must exit cleanly after the test."""
    with servers(keel, tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def serve_module(keel, tmp_path_factory):
    """Like `serve`, for fixtures that keep one server for a whole module."""
    with servers(keel, tmp_path_factory) as start:
        yield start


@pytest.fixture(params=["alone", "routed"])
def serve_both_ways(request, serve, tmp_path):
    """serve_both_ways(model, ...) serves it alone, or in a router under the name "m"."""

    def start(model, *args):
        if request.param == "alone":
            return serve("-m", model, *args)
        (tmp_path / "m.gguf").symlink_to(model)
        router = serve("--models-dir", tmp_path, *args, env={"LLAMA_CACHE": tmp_path / "cache"})
        assert router.post("/tokenize", {"model": "m"}).status == 200
        return router

    return start


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A random F32 llama: 2 layers, 128 wide, trained context 1024, byte tokens, ChatML."""
    return write_tiny_model(tmp_path_factory.mktemp("models") / "tiny.gguf")


@pytest.fixture(scope="session")
def real_model(keel):
    """SmolLM2-135M-Instruct in F16: $KEEL_TEST_MODEL, else from the cache or the hub."""
    if named := os.environ.get("KEEL_TEST_MODEL"):
        if not Path(named).is_file():
            pytest.fail(f"KEEL_TEST_MODEL names {named}, which is not a file")
        return Path(named).resolve()
    model = ("-hf", REAL_MODEL, "-dev", "none")
    if keel("plan", *model, "--offline", check=False).returncode == 1:
        done = keel("bench", *model, "-p", 0, "-n", 1, "-r", 1, check=False, timeout=900)
        if done.returncode == 1:
            pytest.skip(f"{REAL_MODEL} is not to be had: {done.stderr.splitlines()[-1]}")
    return Path(keel.json("plan", *model, "--offline", "--json")["model"])


@pytest.fixture(scope="session")
def shared_dir():
    """The optional folder of outside samples beside the repository."""
    path = ROOT.parent / "shared"
    if not path.is_dir():
        pytest.skip("../shared is absent")
    return path


@pytest.fixture(scope="session")
def llama_cpp():
    """llama_cpp("llama-perplexity") gives that tool from $LLAMA_CPP_BIN, to run like `keel`."""
    folder = os.environ.get("LLAMA_CPP_BIN")
    if not folder:
        pytest.skip("set LLAMA_CPP_BIN to the folder of llama.cpp's tools")

    def tool(name):
        path = Path(folder) / name
        if not path.exists():
            pytest.skip(f"LLAMA_CPP_BIN has no {name}")
        return Command(path)

    return tool
