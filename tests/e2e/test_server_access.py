"""Who may read from the server, and where its keys never show."""

from pathlib import Path

import pytest
from api import ok, refusal
from routing import children

BROWSER = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64)", "Accept-Language": "en"}
SITE = {"Host": "site.example:8080"}
PROXIED = {"X-Forwarded-For": "192.0.2.1", "X-Forwarded-Proto": "https"}
OVER_TLS = {"Sec-Fetch-Site": "same-origin", "Sec-Fetch-Mode": "cors"}
STATE = ["/props", "/v1/models", "/slots?model=m", "/status?model=m", "/metrics?model=m"]


@pytest.fixture(scope="module")
def server(serve_module, tiny_model):
    return serve_module("-m", tiny_model, "-t", 1, "--cors-origins", "https://ui.example")


def test_a_page_whose_name_points_here_reads_nothing(serve_both_ways, tiny_model):
    server = serve_both_ways(tiny_model, "-t", 1, "--metrics")
    disguises = [
        BROWSER,
        BROWSER | PROXIED,
        BROWSER | {"Origin": "http://site.example:8080"},
        {"User-Agent": "curl/8.0", "Accept-Language": ""},
    ]
    for path in STATE:
        assert server.get(path, headers=BROWSER).status == 200
        for headers in disguises:
            assert "--cors-origins" in refusal(server.get(path, headers=SITE | headers), 403)
    ok(server.get("/health", headers=SITE | BROWSER))


@pytest.mark.parametrize(
    "headers",
    [
        SITE | {"User-Agent": "curl/8.0"},
        SITE | {"User-Agent": "node", "Accept-Language": "*", "Sec-Fetch-Mode": "cors"},
        SITE | {"User-Agent": "Mozilla/5.0 (Windows NT 10.0) PowerShell/7.4.0"},
        SITE | BROWSER | PROXIED | OVER_TLS,
        SITE | BROWSER | {"Referer": "https://ui.example/"},
        BROWSER | {"Host": "ui.example"},
        BROWSER | {"Host": "192.0.2.7:8080"},
        BROWSER | {"Host": "keel:8080"},
        BROWSER | {"Host": "host.docker.internal:8080"},
    ],
)
def test_programs_proxies_and_containers_read_as_ever(server, headers):
    ok(server.get("/props", headers=headers))


def test_over_plain_http_the_referer_tells_another_sites_image(server):
    def status(path, referer, host="192.0.2.7:8080", agent=BROWSER):
        return server.get(path, headers=agent | {"Host": host, "Referer": referer}).status

    for other in ("http://site.example/", "http://site.example/192.0.2.7", "http://192.0.2.8/"):
        assert status("/props", other) == 403
        assert status("/", other) == status("/health", other) == 200
        assert status("/props", other, agent={"User-Agent": "curl/8.0"}) == 200
    assert status("/props", "http://192.0.2.7:8080/") == 200
    assert status("/props", "http://keel:8000/llm/", host="keel") == 200
    assert status("/props", "https://ui.example/chat?id=1") == 200


def test_with_a_key_the_name_does_not_matter(serve, tiny_model):
    server = serve("-m", tiny_model, "-t", 1, "--api-key", "key")
    refusal(server.get("/props", headers=SITE | BROWSER), 401)
    ok(server.get("/props", headers=SITE | BROWSER | {"X-Api-Key": "key"}))


def test_an_empty_key_variable_is_warned_of(serve, server, tiny_model):
    unlocked = serve("-m", tiny_model, "-t", 1, env={"LLAMA_API_KEY": ""})
    ok(unlocked.get("/props"))
    assert "warning: LLAMA_API_KEY is empty" in unlocked.log
    assert "LLAMA_API_KEY" not in server.log


def test_no_key_is_ever_shown(serve, tiny_model, tmp_path):
    (tmp_path / "keys").write_text("secret-in-file\n")
    (tmp_path / "presets").write_text(f"[m]\nmodel = {tiny_model}\napi-key = secret-in-preset\n")
    flags = ("-v", "-t", 1, "--metrics", "--api-key", "secret-flag", "-hft", "secret-token")
    flags += ("--api-key-file", tmp_path / "keys")
    env = {"LLAMA_API_KEY": "secret-variable", "LLAMA_CACHE": tmp_path / "cache"}
    for source in (("-m", tiny_model), ("--models-preset", tmp_path / "presets")):
        server = serve(*source, *flags, env=env)
        shown = []
        for path in [*STATE, "/props?model=m", "/models?api_key=secret-in-query"]:
            for key, status in (("secret-flag", 200), ("secret-wrong", 401)):
                reply = server.get(path, headers={"Authorization": f"Bearer {key}"})
                assert reply.status == status
                shown.append(f"{reply.headers}{reply.text}")
        shown += [Path(f"/proc/{pid}/cmdline").read_text() for pid in children(server)]
        server.stop()
        assert "secret" not in "".join([*shown, server.log]).replace(str(tmp_path), "")
