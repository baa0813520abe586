"""keel serve as a process: its flags reach the server, and it ends as launchers expect."""

import signal
import socket
import time

import pytest
from harness import Command
from tiny import write_tiny_model

HELLO = {"messages": [{"role": "user", "content": "hi"}]}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly(serve, build_dir, tiny_model, how):
    server = serve("-m", tiny_model, "-t", 1, command=[build_dir / "llama-server"])
    server.process.send_signal(signal.SIGPIPE)
    assert server.get("/v1/models").json()["data"][0]["id"] == "tiny.gguf"
    server.stop(how, expect=0)
    assert "too long" not in server.log


def test_a_signal_ends_it_as_soon_as_the_port_opens(serve, tiny_model):
    server = serve("-m", tiny_model, "-t", 1, "-c", "256k", wait=False)
    while "listening" not in server.log:
        assert server.process.poll() is None, server.log
        time.sleep(0.002)
    server.stop(expect=0)
    assert "error" not in server.log


def test_a_signal_ends_a_download(serve, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(60)
        url = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        env = {"MODEL_ENDPOINT": url, "LLAMA_CACHE": tmp_path, "no_proxy": "*", "HF_TOKEN": ""}
        server = serve("-hf", "some/model", env=env, wait=False)
        with silent_hub.accept()[0]:
            server.stop(expect=0)


@pytest.mark.parametrize("env", [{}, {"KEEL_TEST_DRIVER_HANGS": 1}])
def test_a_lost_device_ends_it_with_one_message(build_dir, tiny_model, env):
    program = Command(build_dir / "tests/lost_device")
    error = program.refuses("serve", "-m", tiny_model, "--port", 0, "-t", 1, "-lv", 1, env=env)
    assert error == "error: the device was lost"


def test_a_busy_port_gets_one_line(keel, tiny_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = keel.refuses("serve", "-m", tiny_model, "--port", taken.getsockname()[1])
    assert "--port" in error


def test_a_flag_beats_the_files_sampling_defaults(serve, tmp_path):
    stored = {"temp": 0.25, "top_k": 7, "top_p": 0.5, "min_p": 9.0}
    metadata = {f"general.sampling.{key}": value for key, value in stored.items()}
    server = serve("-m", write_tiny_model(tmp_path / "m.gguf", metadata), "-t", 1, "--top-k", 40)
    params = server.get("/props").json()["default_generation_settings"]["params"]
    got = [params[key] for key in ("temperature", "top_k", "top_p", "min_p")]
    assert got == pytest.approx([0.25, 40, 0.5, 0.05])
    assert "ignoring the model's general.sampling.min_p" in server.log


def test_keys_and_templates_come_from_files_as_windows_saves_them(serve, tiny_model, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbfone\r\n\r\n# note\r\n two \r\n")
    (tmp_path / "template").write_bytes(
        b"\xef\xbb\xbf{{ x }} {{ enable_thinking }} {{ reasoning_effort }}\r\n"
        b"{{ messages[0].content }}"
    )
    server = serve(
        *("-m", tiny_model, "-t", 1, "-a", "first,second", "--api-key", "three"),
        *("--api-key-file", tmp_path / "keys", "--chat-template-file", tmp_path / "template"),
        *("--chat-template-kwargs", '{"x": 5}', "-rea", "off", "--reasoning-effort", "low"),
    )

    def render(key):
        return server.post("/apply-template", HELLO, headers={"Authorization": f"Bearer {key}"})

    for key in ("one", "two", "three"):
        assert render(key).json()["prompt"] == "5 False low\nhi"
    assert render("# note").status == 401
    models = server.get("/v1/models", headers={"Authorization": "Bearer one"}).json()
    assert models["data"][0]["id"] == "first"


def test_flags_without_a_command_start_the_server(serve, keel, tiny_model):
    server = serve("-m", tiny_model, "-t", 1, "-n", 3, "-l", "97+100", command=[keel.path])
    assert server.post("/completion", {"prompt": "x"}).json()["content"] == "aaa"


TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
USUAL = "usual {{ messages[-1].content }}"
FOR_TOOLS = "tools {{ tools | map(attribute='function.name') | join }} {{ messages[-1].content }}"


@pytest.mark.parametrize(
    ("source", "flags", "is_used"),
    [(FOR_TOOLS, [], True), (FOR_TOOLS, ["--chat-template", USUAL], False), ("{% if", [], False)],
    ids=["the model's", "the user's", "broken"],
)
def test_requests_with_tools_get_the_template_for_tools(serve, tmp_path, source, flags, is_used):
    keys = {"tokenizer.chat_template": USUAL, "tokenizer.chat_template.tool_use": source}
    server = serve("-m", write_tiny_model(tmp_path / "m.gguf", keys), "-t", 1, *flags)

    def prompt(**fields):
        return server.post("/apply-template", HELLO | fields).json()["prompt"]

    assert prompt() == prompt(tools=[]) == "usual hi"
    assert prompt(tools=[TOOL]).startswith("tools f hi" if is_used else "usual ")
    props = server.get("/props").json()
    assert props["chat_template"] == USUAL
    assert props.get("chat_template_tool_use") == (source if is_used else None)
    assert ("without the model's template for tools" in server.log) == (source != FOR_TOOLS)
