"""Flags, help, the links, and the one line that a mistake gets."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import Command
from tiny import TOKEN_IDS, write_tiny_model

COMMANDS = ["serve", "run", "plan", "bench", "perplexity", "convert", "quantize", "doctor", "top"]

# Flags from several releases of llama-server. test_command_lines.py has users' whole lines.
COMMAND_LINES = [
    "-fa -ngl auto --fit 1 --mmproj x.gguf --model-draft y.gguf --spec-type draft-mtp"
    " --spec-draft-n-max 4 --spec-draft-cpu-moe --draft-max 8 --slot-save-path . -ts 1,0",
    "--context-shift --keep 16 --reasoning-format auto --no-webui --fit-ctx 4096 --fit-target 512",
    "--mirostat 0 --dry-multiplier 0.00 --dry-base 1.75 --xtc-probability 0 --top-n-sigma -1 -mg 0",
]


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_launchers_flags_are_accepted(keel, tiny_model, line):
    assert keel.json("plan", "-m", tiny_model, "--json", *line.split())["fits"]


def test_flags_without_effect_are_named_once(keel, tiny_model):
    log = keel(
        "plan", "-m", tiny_model, "-fa", "on", "--repack", "-c", 512, "-fa", "--jinja"
    ).stderr
    notes = [line for line in log.splitlines() if "no effect" in line]
    assert notes == ["warning: accepted, with no effect in keel: -fa --repack --jinja"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-c 32x", "whole number"),
        ("-c 1.5", "whole number"),
        ("-c -5", "whole number"),
        ("-c 99999999999999999999k", "whole number"),
        ("-c", "expected value for argument"),
        ("--api-key --port 1", "expected value for argument"),
        ("--api-key ,", "empty"),
        ("--port 65536", "from 0 to 65535"),
        ("--temp hot", "expected a number"),
        ("--temp nan", "expected a number"),
        ("--top-p 0,9", "from 0 to 1"),
        ("-np 0", "1 to 256"),
        ("-ngl most", "all or auto"),
        ("-fa maybe", "on, off or auto"),
        ("-ctk q4_k", "q8_0"),
        ("-l 12", "15043+1"),
        ("-l 12+nan", "15043+1"),
        ("--chat-template-kwargs [1]", "JSON object"),
        ("--chat-template-kwargs {", "not valid JSON"),
        ("--chat-template-file /none/such", "No such file"),
        ("--chat-template-file /dev/zero", "shorter"),
        ("--api-key-file /dev/null", "holds no key"),
        ("-dev ,", "expected a device"),
        ("-ts half", "a share for each GPU"),
        ("--override-kv a", "KEY=TYPE:VALUE"),
        ("--override-kv a=float:x", "float:0.5"),
        ("--lora x.gguf", "merge"),
        ("--no-jinja", "Jinja"),
        ("--mirostat 3", "from 0 to 2"),
        ("--samplers top_z", "not a sampler"),
        ("--ssl-key-file k", "reverse proxy"),
        ("--embeddings", "only generates text"),
        ("--reasoning-format loud", "deepseek-legacy"),
    ],
)
def test_a_bad_value_is_named_as_llama_server_names_it(keel, tiny_model, line, words):
    error = keel.refuses("serve", "-m", tiny_model, "--mlock", *line.split())
    assert error.startswith(f'error while handling argument "{line.split()[0]}": ')
    assert words in error


@pytest.mark.parametrize(
    ("command", "typed", "hint"),
    [
        ("serve", "--ctx-szie", "did you mean --ctx-size?"),
        ("serve", "--ctx", "did you mean --ctx-size?"),
        ("serve", "-port", "did you mean --port?"),
        ("serve", "--ngl", "did you mean -ngl?"),
        ("serve", "--xyzzy", "see keel serve --help"),
        ("serve", "true", "no flag before it takes a value; see keel serve --help"),
        ("bench", "-c", "it belongs to another command; see keel bench --help"),
    ],
)
def test_an_unknown_flag_gets_a_hint(keel, command, typed, hint):
    assert keel.refuses(command, typed) == f"error: invalid argument: {typed} ({hint})"


def test_an_argument_cannot_forge_a_line(keel):
    assert "\x1b" not in keel.refuses("serve", "--x\nerror: \x1b[2J")
    assert "the commands are serve, run" in keel.refuses("ser\nve")


def test_variables(keel, tiny_model):
    env = {"LLAMA_ARG_MODEL": tiny_model, "LLAMA_ARG_CTX_SIZE": "2k"}
    assert keel.json("plan", "--json", env=env)["n_ctx"] == 2048
    error = keel.refuses("plan", env=env | {"LLAMA_ARG_THREADS": "many"})
    assert error.startswith('error while handling environment variable "LLAMA_ARG_THREADS": ')
    assert "Jinja" in keel.refuses("plan", env=env | {"LLAMA_ARG_JINJA": "0"})
    assert "usage:" in keel("plan", "--help", env={"LLAMA_ARG_THREADS": "many"}).stdout


def test_a_variable_for_a_flag_that_does_nothing_is_named(keel, tiny_model):
    env = {"LLAMA_ARG_SPEC_DRAFT_P_SPLIT": 4, "LLAMA_ARG_VERSION": "b1", "LLAMA_ARG_UNHEARD_OF": 1}
    log = keel("plan", "-m", tiny_model, env=env).stderr
    assert "no effect in keel: LLAMA_ARG_SPEC_DRAFT_P_SPLIT\n" in log
    assert "no tools" in keel.refuses("plan", env={"LLAMA_ARG_MCP_SERVERS_JSON": "{}"})


def test_the_cpu_takes_no_share_beside_a_gpu(keel, tiny_model):
    log = keel("plan", "-m", tiny_model, "-dev", "CPU,CUDA1", "-ts", "3,1").stderr
    assert "of those in --device, that is CPU" in log


def test_main_gpu_picks_a_device(keel, tiny_model):
    log = keel("plan", "-m", tiny_model, "-dev", "Absent0,CPU", "-mg", 1).stderr
    assert "of those in --device, that is CPU" in log
    assert "ignoring --main-gpu 99" in keel("plan", "-m", tiny_model, "-mg", 99).stderr


def test_variables_and_flags_beat_config_ini(keel, tiny_model, tmp_path):
    (tmp_path / "llama.cpp").mkdir()
    config = tmp_path / "llama.cpp/config.ini"
    config.write_text(f"m = {tiny_model}\nunheard-of = 1\n[*]\nc = 512\n[other]\nc = 256\n")
    env = {"XDG_CONFIG_HOME": tmp_path}
    assert keel.json("plan", "--json", env=env)["n_ctx"] == 512
    assert str(config) in keel("plan", env=env).stderr
    env["LLAMA_ARG_CTX_SIZE"] = 768
    assert keel.json("plan", "--json", env=env)["n_ctx"] == 768
    assert keel.json("plan", "--json", "-c", "2k", env=env)["n_ctx"] == 2048
    config.write_text("\nc = much")
    assert f"{config}, line 2: expected a whole number" in keel.refuses("plan", env=env)
    assert "usage:" in keel("plan", "--help", env=env).stdout


def test_metadata_can_be_overridden(serve, tiny_model):
    server = serve(
        *("-m", tiny_model, "-t", 1, "--override-kv"),
        "llama.context_length=int:256,tokenizer.ggml.add_bos_token=bool:true",
        *("--override-kv", "tokenizer.chat_template=str:{{ 1 + 1 }}", "--override-kv"),
        "general.sampling.temp=float:0.25,llama.context_length=int:512",
    )
    props = server.get("/props").json()
    settings = props["default_generation_settings"]
    assert (settings["n_ctx"], settings["params"]["temperature"]) == (512, 0.25)
    assert props["chat_template"] == "{{ 1 + 1 }}"
    tokens = server.post("/tokenize", {"content": "x", "add_special": True}).json()["tokens"]
    assert tokens == [TOKEN_IDS["<|endoftext|>"], ord("x")]


@pytest.fixture(scope="module")
def bad_files(tiny_model, tmp_path_factory):
    """Each file, and the words that must name what is wrong with it."""
    folder = tmp_path_factory.mktemp("bad")
    whole = tiny_model.read_bytes()
    contents = {"header": whole[:1000], "data": whole[:-100], "foreign": b"PK\3\4" + bytes(999)}
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    write_tiny_model(folder / "mamba", {"general.architecture": "mamba"})
    return {
        folder / "header": "truncated|cut short",
        folder / "data": "truncated|cut short",
        folder / "foreign": "not GGUF",
        folder / "mamba": "unknown model architecture: 'mamba'",
        folder / "absent": "No such file",
        folder: "folder|directory",
    }


@pytest.mark.parametrize("command", ["serve", "run", "plan", "bench", "perplexity"])
def test_a_bad_model_gets_one_line(keel, bad_files, command):
    extra = ["-f", __file__] if command == "perplexity" else []
    for path, words in bad_files.items():
        error = keel.refuses(command, "-m", path, "-fa", "1", *extra)
        assert re.search(words, error), error
        assert ";" in error, f"no remedy in: {error}"
    if command != "serve":  # which becomes a router
        assert "pass -m" in keel.refuses(command, *extra)


@pytest.mark.parametrize("command", ["serve", "run", "plan"])
def test_mistakes_that_need_the_model_get_one_line(keel, tiny_model, command):
    def error(*flags):
        return keel.refuses(command, "-m", tiny_model, "--jinja", "--log-disable", *flags)

    assert "no device named 'TPU0'" in error("-dev", "TPU0")
    assert "token 9999" in error("-l", "9999+1")
    assert "--chat-template-file" in error("--chat-template", "{% for %}")
    assert "--chat-template-file" in error("--chat-template", "llama3")


def test_help_has_the_form_that_launchers_parse(build_dir):
    text = Command(build_dir / "llama-server")("--help").stdout
    heads = [line.split("  ")[0] for line in text.splitlines() if line.startswith("-")]
    assert all(re.fullmatch(r"(-[\w-]+, )*-[\w-]+( \S+)?", head) for head in heads), heads
    flags = {word.rstrip(",") for head in heads for word in head.split()}
    assert {"--jinja", "--kv-unified", "--ctx-size", "--fit", "--load-mode"} <= flags
    assert not {"--lora", "--mmproj", "--json"} & flags
    assert "-fa, --flash-attn [on|off|auto]" in heads
    assert any(head.startswith("--spec-type ") and "draft-mtp" in head for head in heads)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_a_manual(keel, command):
    assert f"\n  {command} " in keel("--help").stdout
    text = keel(command, "--help").stdout
    assert text.startswith(f"usage: keel {command} ")
    assert keel("help", command).stdout == text
    assert max(len(line) for line in text.splitlines()) <= 100
    assert f"## {command}\n" in (Path(__file__).parents[2] / "docs/commands.md").read_text()


def test_version_and_devices(keel):
    assert re.match(r"version: \d+ \(\w+\)\n", keel("--version").stdout)
    title, *devices = keel("--list-devices").stdout.splitlines()
    assert title == "Available devices:"
    assert devices
    for line in devices:
        assert re.fullmatch(r"  (\(none\)|\w+\d: .* \(\d+ MiB, \d+ MiB free\))", line)


def test_output_that_cannot_be_written_is_an_error(keel, tiny_model):
    with open("/dev/full", "w") as full:
        argv = keel.argv("plan", "-m", tiny_model, "--json")
        done = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1
    assert "cannot write to stdout" in done.stderr


def test_the_log_can_go_to_a_file(keel, tiny_model, tmp_path):
    done = keel("run", "-m", tiny_model, "-t", 1, "-p", "", "-n", 1, "--log-file", tmp_path / "log")
    assert "offloaded" in done.stderr
    assert (tmp_path / "log").read_text() == done.stderr
