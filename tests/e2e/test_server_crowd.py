"""The promise, on a crowded server: every request finishes as it would alone, and memory stays."""

import json
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from api import NATIVE, PATHS, ok, saying
from prompts import ask, assert_alike, changed, question, scores, tokens
from small_models import write_small_model
from tiny import write_tiny_model

REQUESTS = 2000
CLIENTS = 8
CONTEXT = 512  # Two of the longer requests do not fit together.
MIB = 2**20


def varied_questions():
    """Prompts that begin alike and part anywhere, with short answers and a few long ones."""
    dice = random.Random(1)
    for _ in range(300):
        prompt = tokens(dice.randrange(8), dice.choice([1, 64, *dice.sample(range(2, 420), 8)]))
        for _ in range(dice.randrange(3)):
            prompt = changed(prompt, dice.randrange(len(prompt)))
        yield prompt, dice.randint(60, 90) if dice.random() < 0.05 else dice.randint(1, 12)


def send(server, body):
    connection = server.connect()
    connection.request("POST", NATIVE.path, json.dumps(body))
    return connection


def hang_up(server, dice, prompt):
    """Before any reply, after the headers, or after some tokens."""
    connection = send(server, question(prompt, -1) | {"stream": dice.random() < 0.8})
    if dice.random() < 0.7:
        connection.sock.recv(dice.choice([1, 2000]))
    connection.close()


def act_on_slot(server, slot, action):
    ok(server.post(f"/slots/{slot}?action={action}", {"filename": "chat"}))


def be_client(server, seed, questions, expected):
    dice = random.Random(seed)
    done = Counter()
    for _ in range(REQUESTS // CLIENTS):
        index = dice.randrange(len(questions))
        prompt, count = questions[index]
        [kind] = dice.choices(["whole", "streamed", "hung up", "overlong"], [45, 40, 10, 5])
        body = question(prompt, count) | {"cache_prompt": dice.random() < 0.9}
        body["id_slot"] = dice.randrange(4) if dice.random() < 0.1 else -1
        if kind == "hung up":
            hang_up(server, dice, prompt)
        elif kind == "overlong":
            reply = NATIVE.post(server, prompt=tokens(index, dice.randint(CONTEXT, 4 * CONTEXT)))
            assert reply.json()["error"]["type"] == "exceed_context_size_error"
        else:
            parts = (
                NATIVE.stream(server, **body)
                if kind == "streamed"
                else [NATIVE.ask(server, **body)]
            )
            assert "".join(map(NATIVE.text, parts)) == "x" * count
            assert_alike(scores(*parts), expected[index])
            done["reused"] += parts[-1]["timings"]["cache_n"]
        done[kind] += 1
        if dice.random() < 0.04:
            act_on_slot(server, dice.randrange(4), dice.choice(["save", "restore", "erase"]))
    return done


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_every_request_finishes_as_it_does_alone(keel, serve, tmp_path, kind):
    flags = ("-m", write_small_model(kind, tmp_path), "-t", 1, "-dev", "none", "-c", CONTEXT)
    questions = list(varied_questions())
    alone = serve(*flags)
    expected = [ask(alone, *asked, cache_prompt=False)[1] for asked in questions]
    alone.stop()

    flags += ("-ub", 96, "-cpent", 128, "--cache-ram", 1, "--slot-save-path", tmp_path)
    server = serve(*flags)
    at_ready = server.memory_bytes("VmRSS")
    act_on_slot(server, 0, "save")
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(be_client, server, i, questions, expected) for i in range(CLIENTS)]
        done = sum((client.result() for client in clients), Counter())
    assert done.pop("reused") > 20 * REQUESTS
    assert done.total() == REQUESTS
    assert min(done.values()) > REQUESTS / 50

    for slot in range(4):  # This waits for each slot, so no one who hung up has kept one.
        act_on_slot(server, slot, "erase")
    [host] = keel.json("plan", *flags, "--json")["devices"]
    peak, at_end = server.memory_bytes("VmHWM"), server.memory_bytes("VmRSS")
    print(f"{kind}: ready {at_ready}, end {at_end}, peak {peak}, planned {host['total_bytes']}")
    if not server.is_sanitized:  # A sanitizer's memory is not in the plan.
        assert peak <= host["total_bytes"]
        assert at_end - at_ready <= 16 * MIB


def be_visitor(server, seed):
    """Asks in every dialect, and in between looks at all that shows the server's state."""
    dice = random.Random(seed)
    for _ in range(40):
        name = dice.choice("ab")
        if dice.random() < 0.4:
            path = dice.choice(["/metrics", "/status", "/slots", "/props", "/models", "/health"])
            assert server.get(f"{path}?model={name}&reload=1").status == 200
            continue
        path = dice.choice(PATHS)
        body = saying(path, "word " * dice.randrange(1, 30)) | {"model": name, "max_tokens": 6}
        body |= {"stream": dice.random() < 0.5, "grammar": 'root ::= "x"{6}'}
        body["padding"] = "." * dice.choice([0, 20_000, 200_000])
        reply = server.post(path, body)
        assert reply.status == 200, reply.text
        assert '"error":{' not in reply.text
        assert re.search(r'"(content|text|delta)":"x', reply.text)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["-m", "--models-dir"])
def test_all_kinds_of_request_at_once(serve, tmp_path, source):
    models = [write_tiny_model(tmp_path / f"{name}.gguf") for name in "ab"]
    flags = ("-t", 2, "-dev", "none", "--metrics", "--request-memory", 16)
    served = models[0] if source == "-m" else tmp_path
    server = serve(source, served, *flags, env={"LLAMA_CACHE": tmp_path / "cache"})
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda seed: be_visitor(server, seed), range(CLIENTS)))
