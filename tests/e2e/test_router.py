"""The router at work: loading, relaying, unloading, and what happens when a process dies."""

import contextlib
import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from api import ANTHROPIC, CHAT, DIALECTS, ENDLESS, RESPONSES, TEXT, ok, only, refusal
from harness import Reply
from routing import PATIENCE, answers, ask, children, is_alive, listing, loaded, state, wait_for
from tiny import write_tiny_model

SMALL = ("-t", 1, "--request-memory", 8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for seed, name in enumerate("abc"):
        write_tiny_model(folder / f"{name}.gguf", seed=seed)
    write_tiny_model(folder / "long.gguf", context=65536)
    write_tiny_model(folder / "mamba.gguf", {"general.architecture": "mamba"})
    return folder


@pytest.fixture
def route(serve, folder, tmp_path):
    def start(*flags, env=None):
        return serve(
            "--models-dir", folder, *SMALL, *flags, env={"LLAMA_CACHE": tmp_path} | (env or {})
        )

    return start


@pytest.fixture(scope="module")
def router(serve_module, folder, tmp_path_factory):
    env = {"LLAMA_CACHE": tmp_path_factory.mktemp("cache")}
    return serve_module("--models-dir", folder, *SMALL, "--top-k", 7, "--metrics", env=env)


@contextlib.contextmanager
def stream(router, name, **fields):
    with contextlib.closing(router.connect(PATIENCE)) as connection:
        body = CHAT.question | {"model": name, "stream": True} | fields
        connection.request("POST", CHAT.path, json.dumps(body))
        yield connection.getresponse()


@contextlib.contextmanager
def busy(router):
    """Keeps the model `long` at work until the block ends."""
    with stream(router, "long", return_progress=True, **ENDLESS) as response:
        assert any(b"prompt_progress" in line for line in response)
        yield response


def events(response):
    return Reply.read(response).events()


def test_a_routed_answer_is_the_models_own(router, serve, folder):
    alone = serve("-m", folder / "b.gguf", *SMALL)
    fields = {"max_tokens": 12, "temperature": 0, "model": "b"}
    for dialect in DIALECTS.values():
        expected = dialect.text(dialect.ask(alone, **fields))
        assert dialect.text(dialect.ask(router, **fields)) == expected
        assert "".join(map(dialect.text, dialect.stream(router, **fields))) == expected
        assert dialect.text(dialect.ask(router, **fields | {"model": "a"})) != expected
    assert CHAT.ask(router, **fields)["model"] == "b"


def test_the_other_endpoints_are_relayed(router):
    question = {"model": "a", "max_tokens": 2} | CHAT.question
    assert ok(router.post("/v1/messages?beta=true", question))["type"] == "message"
    assert router.post("/v1/messages", question | {"model": "z"}).json()["type"] == "error"
    asked = {"model": "a", "input": "hi", "max_output_tokens": 2, "stream": True}
    assert router.post("/v1/responses", asked).events()[0]["type"] == "response.created"
    assert "n_erased" in ok(router.post("/slots/0?action=erase&model=a", None))
    metrics = router.get("/metrics?model=a")
    assert metrics.headers["Content-Type"].startswith("text/plain")
    assert "llamacpp:prompt_tokens_total" in metrics.text
    assert router.get("/").headers["Content-Type"].startswith("text/html")


def test_large_bodies_and_errors_pass_whole(router):
    tokens = ok(router.post("/tokenize", {"model": "a", "content": "x" * 9000}))["tokens"]
    assert tokens == [ord("x")] * 9000
    error = ask(router, "a", prompt="x" * 2000, stream=True).json()["error"]
    assert (error["type"], error["n_ctx"]) == ("exceed_context_size_error", 1024)


def test_props_are_the_routers_or_a_models(router):
    own = ok(router.get("/props"))
    assert (own["role"], own["max_instances"], own["models_autoload"]) == ("router", 4, True)
    props = ok(router.get("/props?model=a"))
    assert props["model_alias"] == "a"
    assert props["default_generation_settings"]["params"]["top_k"] == 7
    assert listing(router)["a"]["meta"]["n_ctx"] == 1024


def test_a_name_is_never_a_path(router, folder, tiny_model):
    outside = os.path.relpath(tiny_model, folder)
    names = [outside, outside[:-5], str(tiny_model), "a.gguf", "./a", "a\0b", "-m", "a" * 5000]
    for name in names:
        assert "not found" in refusal(ask(router, name), 400)
        refusal(
            router.post("/models/load", {"model": name}),
            404 if len(name) < 256 and "\0" not in name else 400,
        )
    assert "not found" in refusal(router.get("/props?model=..%2Fa"), 400)
    assert "missing" in refusal(TEXT.post(router), 400)
    assert "string" in refusal(TEXT.post(router, model=5), 400)


def test_a_failed_load_passes_its_cause_on(router):
    assert answers(router, "a")
    error = ask(router, "mamba", stream=True)
    assert error.status == 500
    assert "unknown model architecture: 'mamba'" in error.json()["error"]["message"]
    status = listing(router)["mamba"]["status"]
    assert (status["value"], status["failed"], status["exit_code"]) == ("unloaded", True, 1)
    assert "unknown model architecture" in status["error"]
    assert state(router, "a") == "loaded"


def test_a_model_that_can_never_fit_unloads_nothing(route, folder, tmp_path):
    (tmp_path / "presets").write_text(f"[huge]\nmodel = {folder}/b.gguf\nc = 1048576k\n")
    router = route("--models-preset", tmp_path / "presets", "--models-max", 1)
    assert answers(router, "a")
    assert "-c " in ask(router, "huge").json()["error"]["message"]
    assert loaded(router) == {"a"}


def test_loading_and_unloading_by_hand(route):
    router = route("--no-models-autoload")
    with contextlib.closing(router.connect(PATIENCE)) as listener:
        listener.request("GET", "/models/sse")
        news = (json.loads(line[6:]) for line in listener.getresponse() if b"data: " in line)
        assert "not loaded" in refusal(ask(router, "a"), 400)
        assert ok(router.post("/models/load", {"model": "a"})) == {"success": True}
        assert any(event["data"]["status"] == "loaded" for event in news)
        assert "already" in refusal(router.post("/models/load", {"model": "a"}), 400)
        assert answers(router, "a")
        assert ok(router.post("/models/unload", {"model": "a"})) == {"success": True}
        assert children(router) == []
        assert next(news) == {
            "model": "a",
            "event": "status_change",
            "data": {"status": "unloaded"},
        }
    assert "not running" in refusal(router.post("/models/unload", {"model": "a"}), 400)
    ok(router.post("/tokenize?autoload=true", {"model": "b", "content": "x"}))


def test_the_model_unused_for_longest_goes(route):
    router = route("--models-max", 2)
    for name in "aba":
        assert answers(router, name)
    ok(router.get("/props?model=b"))  # a look is not a use
    assert answers(router, "c")
    assert loaded(router) == {"a", "c"}
    assert len(children(router)) == 2


def test_a_busy_model_is_never_unloaded(route):
    router = route("--models-max", 1, "--sse-ping-interval", 1)
    with contextlib.ExitStack() as work:
        work.enter_context(busy(router))
        working = children(router)
        with stream(router, "a", max_tokens=2, **only(ord("x"))) as waiting:
            assert waiting.readline() == b":\n"  # a keep-alive, after a second in the queue
            assert (state(router, "long"), state(router, "a")) == ("loaded", "loading")
            assert all(map(is_alive, working))
            work.close()
            assert "".join(map(CHAT.text, events(waiting)[:-1])) == "xx"
    assert loaded(router) == {"a"}


def test_a_late_refusal_ends_a_stream_in_its_own_dialect(route):
    router = route("--models-max", 1, "--sse-ping-interval", 1)
    body = json.dumps({"model": "a", "stream": True, "input": 5, "messages": 5})
    with contextlib.ExitStack() as stack:
        waiting = [router.connect(PATIENCE) for _ in range(3)]
        with busy(router):
            for connection, path in zip(waiting, (CHAT.path, ANTHROPIC, RESPONSES), strict=True):
                stack.callback(connection.close)
                connection.request("POST", path, body)
            responses = [connection.getresponse() for connection in waiting]
        chat, message, response = map(Reply.read, responses)
    assert chat.events()[0]["error"]["code"] == 400
    assert "event: error\n" in message.text
    assert message.events() == [router.post(ANTHROPIC, body.encode()).json()]
    assert "event: response.failed\n" in response.text
    [failed] = response.events()
    words = refusal(router.post(RESPONSES, body.encode()), 400)
    assert failed["response"]["error"] == {"code": "invalid_prompt", "message": words}


def test_a_client_that_leaves_the_queue_costs_no_model(route):
    router = route("--models-max", 1)
    with busy(router):
        with contextlib.closing(router.connect()) as impatient:
            impatient.request("POST", "/tokenize", json.dumps({"model": "a", "content": "x"}))
            wait_for(lambda: "waits for the requests" in router.log)
        wait_for(lambda: state(router, "a") == "unloaded")
        assert answers(router, "long")
    assert loaded(router) == {"long"}


def test_requests_for_more_models_than_may_load_all_finish(route):
    router = route("--models-max", 1)
    with ThreadPoolExecutor(9) as pool:
        assert all(pool.map(lambda name: answers(router, name), "abc" * 4))


@pytest.fixture
def on_gpu(route, build_dir):
    """on_gpu(MiB, flags) gives a router whose emulated GPU only counts its large blocks."""
    driver = build_dir / "tests/emulator"
    if not (driver / "libcuda.so.1").exists():
        pytest.skip("this build has no GPU back end")

    def start(mib, *flags):
        env = {"LD_LIBRARY_PATH": driver, "KEEL_EMULATOR_MIB": mib, "KEEL_EMULATOR_DRY_MIB": 64}
        return route("--models-max", 0, "--cache-ram", 0, *flags, env=env)

    return start


def gpu_mib_after_using(router, names):
    """What each model that is then loaded holds of the GPU."""
    for name in names:
        ok(router.post("/tokenize", {"model": name, "content": "x"}))
    devices = {name: listing(router)[name]["devices"] for name in loaded(router)}
    assert all(len(used) == 2 for used in devices.values())
    return {name: used[0]["total_bytes"] >> 20 for name, used in devices.items()}


@pytest.mark.slow
@pytest.mark.parametrize(("card", "cap"), [(8000, []), (40000, ["--gpu-memory", "8000M"])])
def test_models_are_unloaded_by_their_plans(on_gpu, card, cap):
    """The emulator shows each process an empty card, so only the sum of the plans can do this."""
    router = on_gpu(card, "-c", "5000k", *cap)  # 2,500 MiB of cache
    held = gpu_mib_after_using(router, "abac")
    assert set(held) == {"a", "c"}
    assert sum(held.values()) <= 8000 < sum(held.values()) + held["a"]
    assert "unloading 'b' to make room for 'c'" in router.log


@pytest.mark.slow
def test_models_with_caps_of_their_own_share_a_gpu(on_gpu, tmp_path):
    presets = "[*]\noverride-kv = llama.context_length=int:16000000\n"
    (tmp_path / "presets").write_text(presets + "[a]\ngpu-memory = 2G\n[b]\ngpu-memory = 3G")
    router = on_gpu(8000, "--models-preset", tmp_path / "presets")
    held = gpu_mib_after_using(router, "ab")
    assert 1024 < held["a"] <= 2048 < held["b"] <= 3072
    assert set(gpu_mib_after_using(router, "c")) == {"c"}  # which fills the card


def test_an_idle_model_sleeps_and_a_monitor_need_not_wake_it(route):
    router = route("--sleep-idle-seconds", 1)
    assert answers(router, "a")
    wait_for(lambda: state(router, "a") == "sleeping")
    for path in ("/metrics", "/slots", "/status"):
        for name in "ab":
            assert "not loaded" in refusal(router.get(f"{path}?model={name}&autoload=false"), 400)
    assert (state(router, "a"), children(router)) == ("sleeping", [])
    assert answers(router, "a")
    ok(router.get("/status?model=b"))
    ok(router.get("/props?model=c"))


def test_a_child_that_dies_fails_only_its_own_requests(route):
    router = route()
    with busy(router) as response:
        (child,) = children(router)
        os.kill(child, signal.SIGKILL)
        assert "signal 9" in events(response)[-1]["error"]["message"]
    assert listing(router)["long"]["status"]["exit_code"] == 137
    assert answers(router, "long")


def test_a_response_whose_child_dies_ends_as_failed(route):
    router = route()
    with contextlib.closing(router.connect(PATIENCE)) as connection:
        body = {"model": "long", "input": "hi", "stream": True} | ENDLESS
        connection.request("POST", RESPONSES, json.dumps(body))
        response = connection.getresponse()
        assert any(b'"response.in_progress"' in line for line in response)
        os.kill(children(router)[0], signal.SIGKILL)
        last = events(response)[-1]
    assert last["type"] == "response.failed"
    assert "signal 9" in last["response"]["error"]["message"]


@pytest.mark.parametrize(("how", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_no_child_that_is_stuck_loading_outlives_the_router(route, tmp_path, how, code):
    (tmp_path / "presets").write_text("[remote]\nhf-repo = some/model\nload-on-startup = true\n")
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(PATIENCE)
        url = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        env = {"MODEL_ENDPOINT": url, "no_proxy": "*", "HF_TOKEN": ""}
        router = route("--models-preset", tmp_path / "presets", env=env)
        with silent_hub.accept()[0], contextlib.closing(router.connect()) as waiting:
            waiting.request("POST", "/tokenize", json.dumps({"model": "a", "content": "x"}))
            (child,) = children(router)
            os.kill(child, signal.SIGSTOP)  # It cannot even act on SIGTERM.
            wait_for(lambda: state(router, "a") == "loading")
            router.stop(how, expect=code)
            wait_for(lambda: not is_alive(child))
            if how == signal.SIGTERM:
                assert "shutting down" in refusal(Reply.read(waiting.getresponse()), 503)


@pytest.mark.parametrize(("how", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_no_child_outlives_the_router(route, how, code):
    router = route()
    assert answers(router, "a")
    with busy(router):
        started = children(router)
        assert len(started) == 2
        router.stop(how, expect=code)
        wait_for(lambda: not any(map(is_alive, started)))


def test_the_routers_own_settings_stay_with_it(route, tmp_path):
    env = {"LLAMA_ARG_API_PREFIX": "/llm", "LLAMA_ARG_LOG_FILE": tmp_path / "log"}
    router = route("--api-key", "secret-key", "-hft", "secret-token", env=env)
    wait_for(lambda: "ready" in router.log)
    key = {"X-Api-Key": "secret-key"}
    body = {"model": "a", "content": "x"}
    refusal(router.post("/llm/tokenize", body), 401)
    refusal(router.post("/llm/models/load", body), 401)
    assert children(router) == []
    ok(router.post("/llm/tokenize", body, headers=key))
    assert "secret" not in router.get("/llm/models", headers=key).text
    assert b"secret" not in Path(f"/proc/{children(router)[0]}/cmdline").read_bytes()
    assert (tmp_path / "log").read_text().startswith("routing to 5 models")


@pytest.mark.slow
def test_the_routers_memory_does_not_grow(router):
    if router.is_sanitized:
        pytest.skip("a sanitizer's own memory grows")

    def resident():
        status = Path(f"/proc/{router.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1])

    def work(rounds):
        for i in range(rounds):
            ok(router.post("/tokenize", {"model": "a", "content": "x" * 5000}))
            refusal(ask(router, f"absent {i}"), 400)
            listing(router, "?reload=1")

    work(10)
    before = resident()
    work(200)
    assert resident() - before < 512  # KiB
