"""Runs keel as its users do: as a command, and as a server on a loopback port."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

# Variables that keel reads. A developer's own settings must not reach the tests.
SETTINGS = ("LLAMA_ARG_", "LLAMA_API_KEY", "LLAMA_LOG_")

# So that the tests behave alike on every machine, unless KEEL_TEST_DEVICE asks for a device.
NO_GPUS = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1", "GGML_VK_VISIBLE_DEVICES": ""}


def environment(extra=None):
    """A variable that `extra` sets to None is left out."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)}
    kept["XDG_CONFIG_HOME"] = os.devnull  # for config.ini
    if not os.environ.get("KEEL_TEST_DEVICE"):
        kept |= NO_GPUS
    return {name: str(value) for name, value in (kept | (extra or {})).items() if value is not None}


class Command:
    """A program to run: keel("plan", "-m", path) gives a CompletedProcess holding text."""

    def __init__(self, path):
        self.path = path

    def argv(self, *args):
        return [str(part) for part in (self.path, *args)]

    def __call__(self, *args, check=True, input="", env=None, cwd=None, timeout=300):
        """With `check`, anything but exit status 0 fails the test and shows stderr."""
        done = subprocess.run(
            self.argv(*args),
            input=input,
            env=environment(env),
            cwd=cwd,
            timeout=timeout,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            check=False,
        )
        if check:
            assert done.returncode == 0, f"{done.args} gave {done.returncode}:\n{done.stderr}"
        return done

    def until(self, words, *args, **options):
        """Runs until the output has `words`: llama.cpp's tools may exit before their log is out."""
        for _ in range(10):
            done = self(*args, **options)
            if words in done.stdout + done.stderr:
                return done
        raise AssertionError(f"{done.args} never printed {words}:\n{done.stderr}")

    def json(self, *args, **options):
        return json.loads(self(*args, **options).stdout)

    def refuses(self, *args, **options):
        """Asserts exit status 1 and exactly one line of output, and returns that line."""
        done = self(*args, check=False, **options)
        assert done.returncode == 1, f"{done.args} gave {done.returncode}:\n{done.stderr}"
        assert done.stdout == ""
        lines = done.stderr.splitlines()
        assert len(lines) == 1, done.stderr
        assert lines[0].startswith("error"), lines[0]
        return lines[0]


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def read(cls, response):
        return cls(response.status, response.headers, response.read())

    @classmethod
    def receive(cls, client):
        """Reads one from a bare socket."""
        response = http.client.HTTPResponse(client)
        response.begin()
        return cls.read(response)

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)

    def events(self):
        """The data of each server-sent event: parsed JSON, or the string "[DONE]"."""
        lines = [line[6:] for line in self.text.split("\n") if line.startswith("data: ")]
        return [line if line == "[DONE]" else json.loads(line) for line in lines]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """One server process. `argv` is its whole command line, less the port."""

    def __init__(self, argv, log_path, env=None):
        self.host = "127.0.0.1"
        self.port = free_port()
        self.url = f"http://{self.host}:{self.port}"
        self.log_path = log_path
        self.stopped = False
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen(
                [*argv, "--port", str(self.port)],
                env=environment(env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self.log_path.read_text(encoding="utf-8", errors="replace")

    def memory_bytes(self, name):
        """A line of the kernel's account of the process, such as "VmRSS"."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{name}:\s*(\d+) kB", status)[1]) * 1024

    @property
    def is_sanitized(self):
        return bool(re.search(r"lib[at]san", Path(f"/proc/{self.process.pid}/maps").read_text()))

    def connect(self, timeout=300):
        return http.client.HTTPConnection(self.host, self.port, timeout=timeout)

    def request(self, method, path, body=None, headers=None, timeout=300):
        """`body` is sent as it is if it is bytes, and otherwise as JSON."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = self.connect(timeout)
        try:
            headers = {"Content-Type": "application/json"} | (headers or {})
            connection.request(method, path, body, headers)
            return Reply.read(connection.getresponse())
        finally:
            connection.close()

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body, **options):
        return self.request("POST", path, body, **options)

    def wait_until_ready(self, timeout=300):
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            assert self.process.poll() is None, f"the server exited while loading:\n{self.log}"
            try:
                if self.get("/health").status != 503:
                    return
            except ConnectionError:
                pass
            time.sleep(0.02)
        raise AssertionError(f"the server was not ready in {timeout} s:\n{self.log}")

    def stop(self, how=signal.SIGTERM, expect=0):
        """Signals the server, if it still runs, and asserts its exit status."""
        if self.stopped:
            return
        self.stopped = True
        self.process.send_signal(how)
        try:
            code = self.process.wait(timeout=60)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            raise AssertionError(f"the server ignored the signal:\n{self.log}") from None
        assert code == expect, f"the server exited with {code}:\n{self.log}"
        assert "ThreadSanitizer" not in self.log, self.log  # in a router's child too
