"""Clients that are too slow get 408, and those that are too many get 503."""

import contextlib
import http.client
import json
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from api import CHAT, ENDLESS, PATHS, ok, question, refusal, refusal_at
from harness import Reply
from routing import PATIENCE
from tiny import write_tiny_model


@pytest.fixture
def dial():
    """dial(server, bytes) gives a socket that has sent them. It closes after the test."""
    with contextlib.ExitStack() as stack:

        def dial(server, start):
            client = socket.create_connection((server.host, server.port), PATIENCE)
            client.sendall(start)
            return stack.enter_context(client)

        yield dial


def head(path, length, more="", method="POST"):
    headers = f"Host: a\r\nContent-Length: {length}\r\n{more}"
    return f"{method} {path} HTTP/1.1\r\n{headers}\r\n".encode()


def test_a_request_that_stalls_gets_408(serve_both_ways, tiny_model, dial):
    server = serve_both_ways(tiny_model, "-t", 1, "--timeout", 1)
    bodies = {path: dial(server, head(path, 100_000) + b" " * 20_000) for path in PATHS}
    headers = dial(server, b"GET /health HTTP/1.1\r\nHost: a\r\nAcce")
    idle = [dial(server, start) for start in (b"", b"GET /hea")]
    for path, client in bodies.items():
        assert "too slowly" in refusal_at(path, Reply.receive(client), 408)
    refusal(Reply.receive(headers), 408)
    assert [client.recv(1) for client in idle] == [b"", b""]
    ok(server.post(CHAT.path, question(CHAT.path)))


def test_a_trickle_gets_408_and_a_slow_line_does_not(serve, tiny_model, dial):
    server = serve("-m", tiny_model, "-t", 1, "--timeout", 2)
    trickle = dial(server, head("/tokenize", 100_000))
    line = dial(server, head("/tokenize", 2_000_000) + b"{}")
    left = 2_000_000 - 2
    while not select.select([trickle], [], [], 0.1)[0]:
        trickle.sendall(b" ")
        left -= line.send(b" " * 4096)
    refusal(Reply.receive(trickle), 408)
    for _ in range(5):
        time.sleep(0.1)
        left -= line.send(b" " * 4096)
    line.sendall(b" " * left)
    assert ok(Reply.receive(line)) == {"tokens": []}


def test_every_connection_of_a_flood_is_answered(serve_both_ways, tmp_path_factory, dial):
    model = write_tiny_model(tmp_path_factory.mktemp("long") / "long.gguf", context=65536)
    server = serve_both_ways(model, "-t", 1, "-np", 1, "--max-connections", 8)
    body = json.dumps(question(CHAT.path) | ENDLESS | {"max_tokens": -1, "stream": True}).encode()
    for _ in range(7):
        assert dial(server, head(CHAT.path, len(body)) + body).recv(12) == b"HTTP/1.1 200"
    flood = [(path, dial(server, head(path, len(body)) + body)) for path in PATHS * 12]
    for path, client in flood:
        assert "busy" in refusal_at(path, Reply.receive(client), 503)
    assert ok(server.get("/health")) == {"status": "ok"}


def post_in_chunks(server, body, timeout):
    parts = (body[at : at + 5000] for at in range(0, len(body), 5000))
    with contextlib.closing(server.connect(timeout)) as connection:
        connection.request("POST", "/tokenize", parts)
        return Reply.read(connection.getresponse())


def test_bodies_of_unknown_length_share_the_memory(serve, tiny_model, dial):
    server = serve("-m", tiny_model, "-t", 1, "--request-memory", 16)  # bodies of up to 1 MiB

    def arrives_whole(size, timeout=PATIENCE):
        body = b'{"content": "a",' + b" " * size + b'"add_special": false}'
        return ok(post_in_chunks(server, body, timeout)) == {"tokens": [ord("a")]}

    start = b"POST /tokenize HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    stalled = [dial(server, start + b"2400\r\n" + b" " * 0x2400 + b"\r\n") for _ in range(2)]
    assert all(arrives_whole(size, timeout=15) for size in (10_000, 100_000, 1_000_000))
    with ThreadPoolExecutor(8) as pool:  # Each holds some memory while it waits for more.
        assert all(pool.map(arrives_whole, [1_000_000, 300_000] * 4))
    assert "1024 KiB" in refusal(post_in_chunks(server, b" " * 1_100_000, PATIENCE), 413)
    for client in stalled:
        client.sendall(b"2\r\n{}\r\n0\r\n\r\n")
        assert ok(Reply.receive(client)) == {"tokens": []}


KEY = "X-Api-Key: k\r\n"
SOON = 20  # seconds; a body that is wanted has 30


def test_a_refused_upload_that_stalls_soon_gets_its_own_refusal(serve, tiny_model, dial):
    server = serve("-m", tiny_model, "-t", 1, "--api-key", "k")
    starts = {
        401: head("/tokenize", 100, "Origin: http://localhost\r\n"),
        404: head("/nowhere", 100, KEY),
        408: head("/health", 100, method="GET"),
        413: head("/tokenize", 50_000_000, KEY),
    }
    stalled = {status: dial(server, start + b"{") for status, start in starts.items()}
    assert all(select.select([client], [], [], SOON)[0] for client in stalled.values())
    replies = {status: Reply.receive(client) for status, client in stalled.items()}
    for status, reply in replies.items():
        refusal(reply, status)
    assert replies[401].headers["WWW-Authenticate"] == "Bearer"
    assert replies[401].headers["Access-Control-Allow-Origin"] == "http://localhost"


def test_a_refused_upload_gives_up_the_last_connection(serve, tiny_model, dial):
    server = serve("-m", tiny_model, "-t", 1, "--api-key", "k", "--max-connections", 5)
    wanted = [dial(server, head("/tokenize", 2, KEY) + b"{") for _ in range(4)]
    steady = dial(server, head("/tokenize", 50_000_000))
    waiting = dial(server, b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n")
    deadline = time.monotonic() + SOON
    with contextlib.suppress(ConnectionError):
        while not select.select([steady], [], [], 0.1)[0]:
            assert time.monotonic() < deadline
            steady.sendall(b" " * 4096)
    refusal(Reply.receive(steady), 401)
    ok(Reply.receive(waiting))
    for client in wanted:
        client.sendall(b"}")
        ok(Reply.receive(client))


@pytest.mark.full  # It takes half a minute.
def test_an_unread_reply_is_dropped_only_if_others_need_its_memory(serve, tiny_model, dial):
    body = json.dumps({"content": "x" * 700_000, "with_pieces": True}).encode()
    quiet, wanted = (serve("-m", tiny_model, "-t", 1) for _ in range(2))
    readers = []
    for server in (quiet, wanted):
        readers.append(dial(server, head("/tokenize", len(body)) + body))
        assert select.select(readers[-1:], [], [], PATIENCE)[0]
    assert len(ok(wanted.post("/tokenize", body, timeout=PATIENCE))["tokens"]) == 700_000
    assert len(ok(Reply.receive(readers[0]))["tokens"]) == 700_000
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        Reply.receive(readers[1])
