"""SIGTERM: every request gets an end in its own dialect, and nothing holds the server up."""

import contextlib
import json
import os
import signal
import socket
import time

import pytest
from api import ENDLESS, PATHS, TEXT, check_stopped, ok, refusal_at, saying
from harness import Reply
from routing import PATIENCE, children, is_alive, wait_for
from tiny import write_tiny_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("long") / "long.gguf", context=65536)


@pytest.fixture
def send():
    with contextlib.ExitStack() as stack:

        def send(server, path, body):
            connection = stack.enter_context(contextlib.closing(server.connect(PATIENCE)))
            connection.request("POST", path, json.dumps(body | {"model": "m"}))
            return connection

        yield send


def endless(path, stream):
    return saying(path, "hi") | ENDLESS | {"max_tokens": 60_000, "stream": stream}


def requests(server):
    return ok(server.get("/status?model=m"))["requests"]


def stop_in_time(server):
    """It takes under two seconds. The work that it cuts short would take minutes."""
    began = time.monotonic()
    server.stop()
    assert time.monotonic() - began < 15


def test_running_queued_and_unfinished_requests_all_get_an_end(serve_both_ways, model, send):
    server = serve_both_ways(model, "-t", 1, "-np", len(PATHS))
    streams = [(p, send(server, p, endless(p, True)).getresponse()) for p in PATHS * 2]
    wholes = [(path, send(server, path, endless(path, False))) for path in PATHS]
    with socket.create_connection((server.host, server.port), PATIENCE) as upload:
        upload.sendall(b"POST /v1/messages HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")
        wait_for(lambda: requests(server)["waiting"] == 2 * len(PATHS))
        started = children(server)
        stop_in_time(server)
        assert "shutting down" in refusal_at("/v1/messages", Reply.receive(upload), 503)
    for path, response in streams:
        check_stopped(path, Reply.read(response))
    for path, connection in wholes:
        assert "shutting down" in refusal_at(path, Reply.read(connection.getresponse()), 503)
    wait_for(lambda: not any(map(is_alive, started)))


def test_a_step_of_many_seconds_is_not_waited_for(serve_both_ways, tmp_path_factory, send):
    path = tmp_path_factory.mktemp("slow") / "slow.gguf"
    write_tiny_model(path, context=8192, layers=6, hidden=4096)
    server = serve_both_ways(path, "-dev", "Reference", "-np", 1, "-b", 4096, "-ub", 4096)
    body = {"prompt": "x" * 8000, "stream": True, "return_progress": True}
    response = send(server, TEXT.path, body).getresponse()
    assert any(b"prompt_progress" in line for line in response)
    started = children(server)
    stop_in_time(server)
    check_stopped(TEXT.path, Reply.read(response))
    wait_for(lambda: not any(map(is_alive, started)))


def test_a_signal_to_router_and_child_alike_ends_streams_as_well(serve, model, send, tmp_path):
    (tmp_path / "m.gguf").symlink_to(model)
    router = serve("--models-dir", tmp_path, "-t", 1, env={"LLAMA_CACHE": tmp_path / "cache"})
    streams = [(path, send(router, path, endless(path, True)).getresponse()) for path in PATHS]
    os.kill(children(router)[0], signal.SIGTERM)  # as a service manager does
    stop_in_time(router)
    for path, response in streams:
        check_stopped(path, Reply.read(response))
