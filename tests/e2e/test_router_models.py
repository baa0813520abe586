"""Which models a router offers, and with what settings."""

import pytest
from api import ok, refusal
from routing import answers, ask, listing, loaded, state, wait_for

SMALL = ("-t", 1, "--request-memory", 8)
COMMIT = "a" * 40


@pytest.fixture
def place(tiny_model, tmp_path):
    def place(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).symlink_to(tiny_model)

    return place


@pytest.fixture
def env(tmp_path):
    return {"LLAMA_CACHE": tmp_path / "cache", "HF_HUB_OFFLINE": 1}


@pytest.fixture
def presets(tmp_path):
    def write(text):
        (tmp_path / "presets.ini").write_bytes(text.encode())
        return "--models-preset", tmp_path / "presets.ini"

    return write


def cached(repo, file):
    return f"cache/models--{repo.replace('/', '--')}/snapshots/{COMMIT}/{file}"


def test_names_in_a_folder(serve, place, env, tmp_path):
    place(
        *("m/one.gguf", "m/-odd name.v1-imatrix.gguf", "m/mmproj-one.gguf", "m/mtp-one.gguf"),
        *(
            "m/.hidden.gguf",
            "m/notes.txt",
            "m/big-00001-of-00002.gguf",
            "m/big-00002-of-00002.gguf",
        ),
        *("m/sub/mmproj.gguf", "m/sub/x-00002-of-00002.gguf", "m/sub/x-00001-of-00002.gguf"),
        "m/deep/er/y.gguf",
    )
    (tmp_path / "m/broken.gguf").symlink_to("nowhere")
    router = serve("--models-dir", tmp_path / "m", *SMALL, env=env)
    models = listing(router)
    assert list(models) == ["-odd name.v1-imatrix", "big", "one", "sub"]
    assert models["sub"]["status"]["args"][:2] == [
        "--model",
        f"{tmp_path}/m/sub/x-00001-of-00002.gguf",
    ]
    assert answers(router, "-odd name.v1-imatrix")


def test_names_in_the_cache(serve, keel, place, env, presets):
    files = ["r-UD-Q4_K_XL.gguf", "Q8/r-q8_0.gguf", "mmproj-F16.gguf", "r-F32-00001-of-00002.gguf"]
    place(*(cached("u/r-GGUF", file) for file in files), cached("u/other", "o-F16.gguf"))
    assert keel("--cache-list", env=env).stdout.startswith("number of models in cache: 3\n   1. u/")
    flags = presets(
        "[u/r-GGUF:UD-Q4_K_XL]\nc = 256\n[short]\nhf-repo = u/other\ndedup-cache-models = true"
    )
    router = serve(*flags, *SMALL, env=env)
    sources = {name: model["source"] for name, model in listing(router).items()}
    assert sources == {"short": "preset", "u/r-GGUF:Q4_K_XL": "preset", "u/r-GGUF:Q8_0": "cache"}
    assert answers(router, "u/r-GGUF:UD-Q4_K_XL")
    assert listing(router)["u/r-GGUF:Q4_K_XL"]["meta"]["n_ctx"] == 256
    assert answers(router, "u/other:F16")


def test_a_router_without_models_says_how_to_name_one(serve, env):
    router = serve(*SMALL, env=env)
    assert listing(router) == {}
    assert "pass -m" in router.log


@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_presets(serve, tiny_model, env, presets, mark, line_end):
    text = f"""version = 1
        [*] ; for all
        c = 512
        top-k = 1
        top_p = 0.5  # a comment
        ignore-eos = true
        port = 1

        [my model]
        m = {tiny_model}
        LLAMA_ARG_TOP_K = 2
        temp = 0.25
        seed = -1
        ignore-eos = false
        no-mmap = true
        LLAMA_ARG_JINJA = 1
        alias = mine, other
        tags = small
        load-on-startup = true
        stop-timeout = 5
        """
    flags = presets(mark + text.replace("\n", line_end))
    router = serve(*flags, *SMALL, "--temp", 0.75, env=env | {"LLAMA_ARG_TOP_P": 0.1})
    wait_for(lambda: state(router, "my model") == "loaded")
    (model,) = listing(router).values()
    assert (model["aliases"], model["tags"]) == (["mine", "other"], ["small"])
    settings = ok(router.get("/props?model=mine"))["default_generation_settings"]
    got = [settings["params"][key] for key in ("top_k", "top_p", "temperature", "ignore_eos")]
    assert (settings["n_ctx"], got) == (512, [2, 0.5, 0.75, False])
    assert "line 7: a preset cannot set --port" in router.log


def test_a_mistake_in_a_section_stops_only_its_model(serve, tiny_model, env, presets):
    causes = {
        "ctx-szie = 5": "line 5: ctx-szie: no such key; did you mean --ctx-size?",
        "c = much": "c: expected a whole number",
        "embeddings = true": "only generates text",
        "load-on-startup = soon": "on or off",
    }
    sections = {"good": "", **{f"bad{i}": line for i, line in enumerate(causes)}}
    text = "".join(f"[{name}]\nm = {tiny_model}\n{line}\n" for name, line in sections.items())
    router = serve(*presets(text.replace("\n\n", "\n") + "[../empty]"), *SMALL, env=env)
    for i, words in enumerate(causes.values()):
        assert words in ask(router, f"bad{i}").json()["error"]["message"]
        assert words in router.log
    assert "names no model" in listing(router)["../empty"]["status"]["error"]
    assert answers(router, "good")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[a\n", "line 1: cannot read the line"),
        ("[a]\n\njinja\n", "line 3: cannot read the line"),
        ("[ ]", "has no name"),
        ("[*]\nngl = most", "line 2: ngl: expected a number of layers"),
        (f"[{'a' * 300}]", "over 255 bytes"),
        ("[a]\nm = x\nalias = b\n[b]\nm = y", "'b' names both 'a' and 'b'"),
        ("".join(f"[{i}]\n" for i in range(1025)), "over 1024 models"),
        ("[\0a\0]\0", "save it as UTF-8"),
    ],
    ids=range(8),
)
def test_a_bad_file_gets_one_line(keel, env, presets, text, words):
    assert words in keel.refuses("serve", "--port", 0, *presets(text), env=env)


def test_a_missing_folder_or_file_gets_one_line(keel, env):
    for flag in ("--models-dir", "--models-preset"):
        assert "/none/such" in keel.refuses("serve", "--port", 0, flag, "/none/such", env=env)


def test_a_reload_unloads_only_what_changed(serve, tiny_model, env, presets):
    common = f"[*]\nm = {tiny_model}\n"
    router = serve(*presets(common + "[same]\n[changed]\n[removed]"), *SMALL, env=env)
    assert all(answers(router, name) for name in ("same", "changed", "removed"))
    presets(common + "[same]\n[changed]\nc = 256\n[added]")
    assert set(listing(router, "?reload=1")) == {"same", "changed", "added"}
    wait_for(lambda: loaded(router) == {"same"})
    assert ok(router.get("/props?model=changed"))["default_generation_settings"]["n_ctx"] == 256
    refusal(ask(router, "removed"), 400)

    presets("[broken")
    assert "line 1" in refusal(router.get("/models?reload=1"), 400)
    assert answers(router, "same")
