"""packaging/nginx-replicas.conf, in a real nginx, in front of three servers."""

import contextlib
import http.client
import json
import select
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from api import ANTHROPIC, CHAT, ENDLESS, RESPONSES, TEXT, check_stopped, ok, only, refusal
from harness import Reply, Server, free_port
from routing import PATIENCE, wait_for
from tiny import write_tiny_model

ROOT = Path(__file__).resolve().parents[2]
CONFIG = ROOT / "packaging/nginx-replicas.conf"
NGINX = shutil.which("nginx") or shutil.which(
    "nginx", path=f"/usr/sbin:{ROOT}/.venv/nginx/usr/sbin"
)
NAMES = ["8081", "8082", "8083"]  # each replica's alias is its port in the file
TOPICS = [f'Topic "{i}": ' + "words é " * 20 for i in range(24)]

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not NGINX, reason="nginx is not installed")]


class Nginx(Server):
    def __init__(self, folder, replicas):
        self.host, self.port = "127.0.0.1", free_port()
        self.log_path = folder / "nginx.log"
        self.stopped = False
        text = CONFIG.read_text().replace("127.0.0.1:8080", f"127.0.0.1:{self.port}")
        for name, replica in replicas.items():
            text = text.replace(f"127.0.0.1:{name} ", f"127.0.0.1:{replica.port} ")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {kind};\n" for kind in kinds)
        (folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
            f"http {{\naccess_log off;\n{folders}{text}}}\n"
        )
        with open(self.log_path, "wb") as log:
            argv = [NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
            self.process = subprocess.Popen(argv, stdout=log, stderr=log)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("long") / "long.gguf", context=65536, layers=1)


@contextlib.contextmanager
def cluster(serve, model, folder):
    flags = ("-m", model, "-t", 1, "--request-memory", 32, "--max-connections", 4)
    replicas = {name: serve(*flags, "-a", name) for name in NAMES}
    front = Nginx(folder, replicas)
    try:
        front.wait_until_ready()
        yield front, replicas
    finally:
        front.stop()


@pytest.fixture(scope="module")
def front(serve_module, model, tmp_path_factory):
    with cluster(serve_module, model, tmp_path_factory.mktemp("nginx")) as (front, _):
        yield front


def ask(front, path, body, **options):
    return ok(front.post(path, {"max_tokens": 1} | only(ord("x")) | body, **options))


def turns(topic, count, message=lambda role, text: {"role": role, "content": text}):
    later = [("assistant", "x"), ("user", "Go on.")] * (count - 1)
    return [message(*turn) for turn in [("system", "The same for all."), ("user", topic), *later]]


def blocks(topic, count):
    """The mark for the cache moves to the newest message, as Claude Code's does."""
    said = turns(topic, count, lambda role, text: {"role": role, "content": [part("text", text)]})
    said[-1]["content"][0]["cache_control"] = {"type": "ephemeral"}
    return said


def part(kind, text):
    return {"type": kind, "text": text}


def item(role, text):
    return {"type": "message", "role": role, "content": [part("input_text", text)]}


def sorted_keys(body):
    return json.loads(json.dumps(body, sort_keys=True))


CLIENTS = {  # a path, and the body for a topic's nth turn
    "chat": (CHAT.path, lambda topic, n: {"messages": turns(topic, n)}),
    "sorted": (CHAT.path, lambda topic, n: sorted_keys({"messages": turns(topic, n)})),
    "large": (CHAT.path, lambda topic, n: {"pad": "." * 20_000 * n, "messages": turns(topic, n)}),
    "blocks": (ANTHROPIC, lambda topic, n: {"messages": blocks(topic, n)}),
    "sorted blocks": (ANTHROPIC, lambda topic, n: sorted_keys({"messages": blocks(topic, n)})),
    "items": (RESPONSES, lambda topic, n: {"input": turns(topic, n, item)}),
    "key": (RESPONSES, lambda topic, n: {"input": f"{n}", "prompt_cache_key": topic[7:9]}),
    "prompt": (TEXT.path, lambda topic, n: {"prompt": topic + "more " * n}),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_conversations_spread_and_each_stays_without_any_header(front, client):
    path, body = CLIENTS[client]
    homes = [{ask(front, path, body(topic, n))["model"] for n in (1, 2, 3)} for topic in TOPICS]
    assert {len(home) for home in homes} == {1}
    assert len(set.union(*homes)) > 1


def test_the_next_turn_finds_its_cache(front):
    first = ask(front, CHAT.path, {"messages": turns("A topic of its own", 1)})
    second = ask(front, CHAT.path, {"messages": turns("A topic of its own", 2)})
    assert second["timings"]["cache_n"] >= first["usage"]["prompt_tokens"]


@pytest.mark.parametrize(
    "name", ["X-Session-Id", "X-Session-Affinity", "Session-Id", "X-Claude-Code-Session-Id"]
)
def test_a_header_beats_the_body(front, name):
    def home(session, topic):
        body = {"messages": turns(topic[:12], 1)}
        return ask(front, CHAT.path, body, headers={name: str(session)})["model"]

    assert len({home(0, topic) for topic in TOPICS}) == 1
    assert len({home(session, "Hello") for session in range(24)}) > 1


def test_errors_are_json_and_odd_bodies_pass(front):
    assert "client_max_body_size" in refusal(front.post(CHAT.path, b" " * 9_000_000), 413)
    for unit in (b'{"content":"a"', b'{"content":"a" \\"', b'"role":"user","content":"', b'\\"'):
        reply = front.post(CHAT.path, unit * (1_000_000 // len(unit)), timeout=PATIENCE)
        assert reply.status in (400, 413)
    own_page = {"Origin": f"http://127.0.0.1:{front.port}"}
    ask(front, TEXT.path, TEXT.question, headers=own_page)
    refusal(front.get("/props", headers={"Host": "site.example", "Accept-Language": "en"}), 403)


@contextlib.contextmanager
def endless(front, topic):
    """A stream, after its first event has come through, and the replica that it is on."""
    with contextlib.closing(front.connect(PATIENCE)) as connection:
        body = {"messages": turns(topic, 1), "stream": True} | ENDLESS
        connection.request("POST", CHAT.path, json.dumps(body))
        response = connection.getresponse()
        yield response, json.loads(response.readline().removeprefix(b"data: "))["model"]


def homes(front):
    return {t: ask(front, CHAT.path, {"messages": turns(t, 1)})["model"] for t in TOPICS}


def test_replicas_may_be_full_killed_or_stopped(serve, model, tmp_path):
    with cluster(serve, model, tmp_path) as (front, replicas):
        before = homes(front)
        topic, lost = next(iter(before.items()))
        with contextlib.ExitStack() as stack:  # Three requests fill a replica.
            places = [stack.enter_context(endless(front, topic))[1] for _ in range(4)]
        assert places[:3] == [lost] * 3
        assert places[3] != lost
        wait_for(lambda: replicas[lost].log.count("ended early") == 3)  # Hang-ups pass too.

        with endless(front, topic) as (response, place):
            assert place == lost
            replicas[lost].process.send_signal(signal.SIGSTOP)
            with contextlib.closing(front.connect(PATIENCE)) as unanswered:
                body = {"messages": turns(topic, 1), "max_tokens": 1}
                unanswered.request("POST", CHAT.path, json.dumps(body))
                assert not select.select([unanswered.sock], [], [], 0.2)[0]
                replicas[lost].stop(signal.SIGKILL, expect=-9)
                assert ok(Reply.read(unanswered.getresponse()))["model"] != lost
            with pytest.raises(http.client.IncompleteRead):
                response.read()
        after = homes(front)
        assert lost not in after.values()
        assert all(after[t] == home for t, home in before.items() if home != lost)
        assert homes(front) == after

        with endless(front, topic) as (response, place):
            replicas[place].stop()
            check_stopped(CHAT.path, Reply.read(response))
        (last,) = set(homes(front).values())
        replicas[last].stop()
        assert "no replica" in refusal(CHAT.post(front), 503)
