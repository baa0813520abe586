"""A stream that has nothing to say keeps its client waiting, in the way that its dialect needs."""

import contextlib
import json

from api import check_stopped, ok
from harness import Reply
from tiny import write_tiny_model

LONG = "x" * 130_000  # It takes far longer to read than the test runs.
MESSAGES = {"messages": [{"role": "user", "content": LONG}]}
COMMENT = b":\n"
STREAMS = {  # each path's request, and the line that it repeats
    "/v1/chat/completions": (MESSAGES, COMMENT),
    "/v1/completions": ({"prompt": LONG}, COMMENT),
    "/completion": ({"prompt": LONG}, COMMENT),
    "/v1/messages": (MESSAGES, b"event: ping\n"),
    "/v1/responses": ({"input": LONG}, b"event: response.in_progress\n"),
}


def read_to_a_keep_alive(path, response):
    wanted = 2 if path == "/v1/responses" else 1  # Every response opens with one.
    lines = []
    while lines.count(STREAMS[path][1]) < wanted:
        lines.append(response.readline())
        assert lines[-1], f"{path} ended"
    return b"".join(lines)


def test_one_of_each_reads_a_long_prompt_and_another_queues(serve, tmp_path):
    model = write_tiny_model(tmp_path / "long.gguf", context=131072, layers=1)
    slots = len(STREAMS)
    server = serve("-m", model, "-t", 1, "-np", slots, "-c", "640k", "--sse-ping-interval", 1)
    with contextlib.ExitStack() as stack:
        streams = []
        for path in [*STREAMS, *STREAMS]:
            connection = stack.enter_context(contextlib.closing(server.connect(30)))
            connection.request("POST", path, json.dumps(STREAMS[path][0] | {"stream": True}))
            streams.append((path, connection.getresponse()))
        heard = [read_to_a_keep_alive(*stream) for stream in streams]

        status = ok(server.get("/status"))
        assert status["requests"]["running"] + status["requests"]["waiting"] == 2 * slots
        assert status["requests"]["waiting"] >= slots
        assert status["totals"]["generated_tokens"] == 0
        assert ok(server.get("/health")) == {"status": "ok"}

        server.stop()
        for (path, response), begun in zip(streams, heard, strict=True):
            check_stopped(path, Reply(200, response.headers, begun + response.read()))
