"""The server under load: queues, clients that leave or stall, and memory."""

import contextlib
import http.client
import json
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from api import CHAT, DIALECTS, ENDLESS, NATIVE, TEXT, ok, only, refusal
from harness import Command, Reply, environment
from routing import wait_for
from tiny import TOKEN_IDS, write_tiny_model

MAX_CONNECTIONS = 128
MAX_REQUESTS = 112
PATIENCE = 30  # seconds; what these tests wait for takes milliseconds, or else many minutes


@pytest.fixture(scope="module")
def long_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("long") / "long.gguf", context=262144)


@pytest.fixture
def one_slot(serve, long_model):
    return lambda *flags: serve("-m", long_model, "-t", 1, "-np", 1, *flags)


@pytest.fixture
def send():
    """Sends a request and leaves its reply unread. Connections close after the test."""
    with contextlib.ExitStack() as stack:

        def send(server, dialect, **fields):
            connection = stack.enter_context(contextlib.closing(server.connect(PATIENCE)))
            connection.request("POST", dialect.path, json.dumps(dialect.question | fields))
            return connection

        yield send


def occupy(send, server):
    """Returns a stream's connection and response once it has the slot."""
    connection = send(server, CHAT, stream=True, return_progress=True, **ENDLESS)
    response = connection.getresponse()
    assert any(b"prompt_progress" in line for line in response)
    return connection, response


def answers(server):
    body = TEXT.question | only(ord("x")) | {"max_tokens": 2}
    return TEXT.text(ok(server.post(TEXT.path, body, timeout=PATIENCE))) == "xx"


def test_requests_that_fit_alone_all_finish_together(serve, tiny_model):
    server = serve("-m", tiny_model, "-t", 1, "-c", 512)

    def ask(letter):
        fields = only(ord(letter)) | {"prompt": letter * 200, "max_tokens": 200}
        if ord(letter) % 2:
            return "".join(map(TEXT.text, TEXT.stream(server, **fields)))
        return TEXT.text(TEXT.ask(server, **fields))

    letters = "ABCDEFGHIJKL"
    with ThreadPoolExecutor(len(letters)) as pool:
        assert list(pool.map(ask, letters)) == [letter * 200 for letter in letters]


def test_a_queued_stream_gets_headers_and_pings_and_outlasts_the_timeout(one_slot, send):
    server = one_slot("--sse-ping-interval", 1, "--timeout", 1)
    first, _ = occupy(send, server)
    whole = send(server, TEXT, max_tokens=2, **only(ord("y")))
    queued = send(server, NATIVE, stream=True, max_tokens=2, **only(ord("x"))).getresponse()
    assert queued.status == 200
    assert queued.read(6) == b":\n\n:\n\n"
    assert ok(server.get("/health")) == {"status": "ok"}
    first.close()
    assert "".join(map(NATIVE.text, Reply.read(queued).events())) == "xx"
    assert TEXT.text(ok(Reply.read(whole.getresponse()))) == "yy"


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_frees_its_job(one_slot, send, stream):
    server = one_slot()
    connections = [send(server, TEXT, stream=stream, **ENDLESS) for _ in range(3)]
    time.sleep(0.3)  # One now runs, and two wait.
    for connection in connections:
        connection.close()
    assert answers(server)
    wait_for(lambda: server.log.count("the client closed the connection") == 3)


def test_a_reader_that_stalls_is_cut_off(one_slot, send):
    server = one_slot("--timeout", 1)
    stalled = send(server, NATIVE, stream=True, n_probs=20, ignore_eos=True).getresponse()
    wait_for(lambda: "ended early" in server.log)
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        stalled.read()
    assert answers(server)


def test_a_full_queue_says_busy_and_health_still_answers(one_slot, send):
    server = one_slot()
    waiting = [send(server, TEXT, stream=True, **ENDLESS) for _ in range(MAX_REQUESTS)]
    responses = [connection.getresponse() for connection in waiting]
    assert {response.status for response in responses} == {200}
    assert "busy" in refusal(TEXT.post(server), 503)
    assert ok(server.get("/health")) == {"status": "ok"}
    for connection in waiting:
        connection.close()
    wait_for(lambda: server.log.count("ended early") == MAX_REQUESTS)
    assert answers(server)


def test_idle_connections_make_way(one_slot):
    server = one_slot()
    address = (server.host, server.port)
    with contextlib.ExitStack() as stack:
        idle = [socket.create_connection(address, PATIENCE) for _ in range(MAX_CONNECTIONS - 1)]
        for client in idle:
            stack.enter_context(client)
        assert idle[0].recv(1) == b""
        assert answers(server)


def test_the_connections_follow_the_slots(keel, serve, long_model, send):
    few_files = ("sh", "-c", 'ulimit -Sn 100; exec "$@"', "sh", keel.path, "serve")
    server = serve("-m", long_model, "-t", 1, "-np", 130, "-c", 65536, "-kvu", command=few_files)
    waiting = [send(server, TEXT, stream=True, **ENDLESS) for _ in range(260)]
    responses = [connection.getresponse() for connection in waiting]
    assert {response.status for response in responses} == {200}


def test_the_request_memory_follows_the_context(keel, one_slot, long_model):
    server = one_slot()
    assert TEXT.logprobs(TEXT.ask(server, logprobs=20, **only(TOKEN_IDS["<|im_end|>"])))
    error = TEXT.post(server, prompt="word " * 500_000).json()["error"]
    assert error["type"] == "exceed_context_size_error"

    def planned(*flags):
        plan = keel.json("plan", "-m", long_model, "-dev", "none", "--json", *flags)
        return plan["devices"][0]["total_bytes"]

    assert planned("-c", "64k") == planned("-c", "64k", "--request-memory", 96)
    assert planned() - planned("--request-memory", 96) == (256 - 120) * 1024 * 800


def test_limits_that_cannot_work_are_refused(keel, tiny_model):
    for command in ("plan", "serve"):
        for flag in ("--max-connections", "--request-memory"):
            assert flag in keel.refuses(command, "-m", tiny_model, flag, 1)
    assert "one address" in keel.refuses("serve", "-m", tiny_model, "--host", "127.0.0.1,::1")
    few_files = ("-c", 'ulimit -n 100; exec "$@"', "sh", keel.path, "serve", "-m", tiny_model)
    assert "ulimit" in Command("sh").refuses(*few_files, "--port", 0)


def test_what_could_never_fit_gets_413(one_slot):
    server = one_slot("--request-memory", 96)
    huge = b'{"prompt": "' + b"x" * 50_000_000 + b'"}'
    assert "limit" in refusal(server.post(TEXT.path, huge), 413)
    assert "too large" in refusal(server.post(TEXT.path, b"[" + b"{}," * 1_000_000), 413)
    assert "too large" in refusal(TEXT.post(server, prompt="x" * 5_000_000), 413)
    assert "'max_tokens'" in refusal(TEXT.post(server, logprobs=20), 413)

    connection = server.connect(PATIENCE)
    connection.request("POST", TEXT.path, iter([b" " * 1_000_000] * 10))
    assert "limit" in refusal(Reply.read(connection.getresponse()), 413)
    connection.request("POST", TEXT.path, None, {"Content-Length": 10**9, "Expect": "100-continue"})
    assert "limit" in refusal(Reply.read(connection.getresponse()), 413)
    connection.close()
    assert answers(server)


def test_large_requests_take_turns_at_the_memory(one_slot):
    server = one_slot("--request-memory", 96)
    turn = {"role": "user", "content": "word " * 200}

    def overflow(_):
        return CHAT.post(server, messages=[turn] * 1100).json()["error"]["type"]

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(overflow, range(12))) == {"exceed_context_size_error"}


def test_answers_take_turns_at_the_memory(one_slot, send):
    server = one_slot("--request-memory", 96)
    first, _ = occupy(send, server)
    # Each reserves 16 MiB for logprobs, so only one at a time has its memory.
    fields = only(TOKEN_IDS["<|im_end|>"]) | {"logprobs": 20, "max_tokens": 100_000}
    large = [send(server, TEXT, **fields) for _ in range(4)]
    time.sleep(0.2)
    small = server.post("/tokenize", {"content": "x" * 9000}, timeout=PATIENCE)
    assert len(ok(small)["tokens"]) == 9000
    large.pop(1).close()
    first.close()
    assert [len(TEXT.logprobs(ok(Reply.read(c.getresponse())))) for c in large] == [1, 1, 1]


def test_memory_is_steady_and_under_the_plan(keel, serve, tiny_model):
    flags = ("-m", tiny_model, "-t", 1, "--device", "none")
    server = serve(*flags)
    if server.is_sanitized:
        pytest.skip("a sanitizer's memory is not in the plan")
    dialects = list(DIALECTS.values())

    def ask(i):
        text = f"{i} " * (5000 if i % 10 == 0 else i % 20 + 1)
        fields = {"prompt": text, "messages": [{"role": "user", "content": text}]}
        reply = dialects[i % 3].post(
            server, max_tokens=8, stream=i % 2 == 0, n_probs=i % 7, **fields
        )
        assert reply.status == (400 if i % 10 == 0 else 200)

    def resident_after(requests):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(ask, range(requests)))
        return server.memory_bytes("VmRSS")

    warm = resident_after(100)
    assert resident_after(500) - warm < 2**20
    [host] = keel.json("plan", *flags, "--json")["devices"]
    assert server.memory_bytes("VmHWM") <= host["total_bytes"]


def test_a_port_in_use_is_named(keel, serve, tiny_model):
    server = serve("-m", tiny_model, "-t", 1)
    done = keel("serve", "-m", tiny_model, "--port", server.port, check=False)
    assert done.returncode == 1
    assert f"port {server.port}: Address already in use; choose another --port" in done.stderr


@contextlib.contextmanager
def listening(keel, *flags, end=signal.SIGTERM):
    """Gives the address that the server logs once it is ready."""
    argv = keel.argv("serve", "-t", 1, *flags)
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, env=environment()) as p:
        try:
            yield next(line.split()[-1] for line in p.stderr if "server is listening on" in line)
        finally:
            p.send_signal(end)
            p.communicate()


def health_status(client):
    with client:
        client.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        return int(client.makefile("rb").read().split()[1])


def test_port_0_picks_a_free_port(keel, tiny_model):
    with listening(keel, "-m", tiny_model, "--port", 0) as url:
        port = int(url.removeprefix("http://127.0.0.1:"))
        assert health_status(socket.create_connection(("127.0.0.1", port))) == 200


def test_a_unix_socket_is_reused_after_a_kill_and_removed_at_exit(
    keel, tiny_model, tmp_path, monkeypatch
):
    def connect():
        client = socket.socket(socket.AF_UNIX)
        client.connect("keel.sock")
        return client

    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    for end in (signal.SIGKILL, signal.SIGTERM):
        with listening(keel, "-m", tiny_model, "--host", "keel.sock", end=end):
            assert health_status(connect()) == 200
        assert Path("keel.sock").exists() == (end == signal.SIGKILL)
