"""Files as people really have them. Each works, or gets one line with the cause and the remedy."""

import os
import shutil

import pytest
from api import CHAT, HELLO, ok
from checkpoint import Checkpoint
from routing import listing
from small_models import LEAN

PAGE = b"<!DOCTYPE html>\n<html><script>{{ x }}</script></html>\n"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"

# The files in the folder, from the whole model's bytes. The first is the one that is named.
MISHAPS = {
    "page": (lambda whole: {"m.gguf": PAGE}, "web page (HTML), not the file itself; download"),
    "pointer": (lambda whole: {"m.gguf": POINTER}, "LFS pointer, not the file itself; run `git"),
    "redirect": (lambda whole: {"m.gguf": b"Found. Redirecting to x"}, "curl needs -L"),
    "empty": (lambda whole: {"m.gguf": b""}, "is empty; download it again"),
    "cut": (lambda whole: {"m.gguf": whole[:-7]}, "truncated: 7 of its"),
    "zeros": (lambda whole: {"m.gguf": bytes(len(whole))}, "begins with zeros"),
    "aria2": (lambda whole: {"m.gguf": whole, "m.gguf.aria2": b"x"}, "let aria2c finish"),
    "Firefox": (lambda whole: {"m.gguf": b"", "m.gguf.part": whole[:99]}, "the .part file"),
    "Chrome": (lambda whole: {"m.gguf": None, "m.gguf.crdownload": b"x"}, "; let it finish"),
    "first piece": (lambda whole: {"m.gguf.part1of2": whole[:99999]}, "in order with `cat`"),
    "later piece": (lambda whole: {"m.gguf-split-b": whole[99999:]}, "in order with `cat`"),
    "tilde": (lambda whole: {"~/m.gguf": None}, "without ~ or quotes"),
    "quotes": (lambda whole: {'"m.gguf"': None}, "without ~ or quotes"),
}


@pytest.mark.parametrize("kind", MISHAPS)
def test_what_lies_in_the_place_of_a_model_is_named(keel, tiny_model, tmp_path, kind):
    make, words = MISHAPS[kind]
    files = make(tiny_model.read_bytes())
    for name, content in files.items():
        if content is not None:
            (tmp_path / name).write_bytes(content)
    named = next(iter(files))
    error = keel.refuses("plan", "-m", named, cwd=tmp_path)
    assert named in error and words in error


def test_a_broken_link_is_named(keel, tmp_path):
    (tmp_path / "m.gguf").symlink_to("unmounted/m.gguf")
    assert "link to a file that is gone" in keel.refuses("plan", "-m", tmp_path / "m.gguf")


@pytest.mark.parametrize(
    "flag",
    ["--api-key-file", "--chat-template-file", "--grammar-file", "-jf", "--models-preset"],
)
def test_a_page_is_not_taken_for_a_setting(keel, tiny_model, tmp_path, flag):
    (tmp_path / "saved").write_bytes(PAGE)
    model = [] if flag == "--models-preset" else ["-m", tiny_model]
    error = keel.refuses("serve", "--port", 0, *model, flag, tmp_path / "saved")
    assert "saved is a web page" in error


def test_a_page_may_be_a_prompt(keel, tiny_model, tmp_path):
    (tmp_path / "saved").write_bytes(PAGE)
    flags = ["-m", tiny_model, "-t", 1, "-n", 3, "--temp", 0]
    given = keel("run", *flags, "-sys", PAGE.decode(), "-p", PAGE.decode())
    read = keel("run", *flags, "-sysf", tmp_path / "saved", "-f", tmp_path / "saved")
    assert read.stdout == given.stdout


def test_an_empty_setting_is_named(keel, tiny_model, tmp_path):
    (tmp_path / "none").touch()
    plan = ("plan", "-m", tiny_model)
    assert "none is empty;" in keel.refuses(*plan, "--chat-template-file", tmp_path / "none")
    assert "follow no grammar" in keel(*plan, "--grammar-file", tmp_path / "none").stderr


SAVED_AS = {
    "Notepad": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "PowerShell": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
}


@pytest.fixture(params=SAVED_AS)
def save(request, tmp_path):
    """save(name, text) gives the path, in a folder with a space and an accent."""
    (tmp_path / "Mes modèles").mkdir()

    def write(name, text):
        path = tmp_path / "Mes modèles" / name
        path.write_bytes(SAVED_AS[request.param](text))
        return path

    return write


def test_keys_templates_and_grammars_as_editors_save_them(serve, tiny_model, save):
    flags = ["--api-key-file", save("keys", "one\n# a note\ntwo\n")]
    flags += ["--chat-template-file", save("chat", "é🦀\n{{ messages[0].content }}\n")]
    flags += ["--grammar-file", save("grammar", '# a note\nroot ::= "é" b\nb ::= "b"\n')]
    server = serve("-m", tiny_model, *LEAN, *flags)
    keys = [{"Authorization": f"Bearer {key}"} for key in ("one", "two", "# a note")]
    assert [server.get("/props", headers=key).status for key in keys] == [200, 200, 401]
    prompt = ok(server.post("/apply-template", {"messages": HELLO}, headers=keys[0]))
    assert prompt["prompt"] == "é🦀\nhello"
    assert CHAT.text(ok(server.post(CHAT.path, CHAT.question, headers=keys[0]))) == "éb"


def test_a_schema_as_editors_save_it(keel, tiny_model, save):
    schema = save("schema", '{\n"const": "é"\n}\n')
    assert keel.json("run", "-m", tiny_model, "-t", 1, "-p", "x", "-jf", schema) == "é"


def test_presets_as_editors_save_them(serve, tiny_model, save, tmp_path):
    model = shutil.copy(tiny_model, tmp_path / "Mes modèles" / "été 1.gguf")
    presets = save("presets", f"[été]\nm = {model}\nalias = 夏\n")
    router = serve("--models-preset", presets, *LEAN, env={"LLAMA_CACHE": tmp_path / "none"})
    assert list(listing(router)) == ["été"]
    assert CHAT.ask(router, model="夏", max_tokens=1)["usage"]["completion_tokens"] == 1


def test_a_config_as_editors_save_it(keel, save, tmp_path):
    folder = Checkpoint().save(tmp_path / "Mes modèles")
    keel("convert", folder, "-o", tmp_path / "plain.gguf")
    save("config.json", (folder / "config.json").read_text().replace(", ", ",\n"))
    keel("convert", folder, "-o", tmp_path / "saved.gguf")
    assert (tmp_path / "saved.gguf").read_bytes() == (tmp_path / "plain.gguf").read_bytes()


def test_perplexity_of_utf16(keel, tiny_model, tmp_path):
    def scored(encoding):
        (tmp_path / "text").write_text("the café " * 20, encoding=encoding)
        return keel("perplexity", "-m", tiny_model, "-t", 1, "-c", 32, "-f", tmp_path / "text")

    assert scored("utf-16").stdout == scored("utf-8").stdout


@pytest.mark.parametrize("content", [b"\xff\xfea", b"\xff\xfe\x00\xd8a\0", "ab".encode("utf-32")])
def test_other_encodings_get_one_line(keel, tiny_model, tmp_path, content):
    (tmp_path / "keys").write_bytes(content)
    error = keel.refuses("plan", "-m", tiny_model, "--api-key-file", tmp_path / "keys")
    assert error.endswith("keys is not UTF-8 text; save it as UTF-8")


def test_a_mistyped_line_does_not_show_its_secret(keel, tmp_path):
    (tmp_path / "presets").write_text("[a]\nhf-token: hf_secret\n")
    error = keel.refuses("serve", "--port", 0, "--models-preset", tmp_path / "presets")
    assert "line 2" in error and "hf_secret" not in error


@pytest.mark.parametrize("name", [b"my mod\xc3\xa8le %s 'a'.gguf", b"latin \xe8.gguf"])
def test_any_name_of_a_model_is_served(keel, serve, tiny_model, tmp_path, name):
    path = shutil.copy(tiny_model, tmp_path / os.fsdecode(name))
    shown = name.decode(errors="replace")
    assert keel.json("plan", "-m", path, "--json")["fits"]
    server = serve("-m", path, *LEAN)
    assert ok(server.get("/v1/models"))["data"][0]["id"].endswith(shown)
    assert CHAT.ask(server, max_tokens=1)["model"].endswith(shown)
    assert ok(server.get("/props"))["model_path"].endswith(shown)
