"""Speculation as users see it. unit/test_drafts.c has the scheduler's side."""

import contextlib
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from accuracy import DEVICES, check, largest_error
from api import CHAT, NATIVE, ok, only
from families import family
from family_mtp import DEPTH, LIKE, MTP_RECORDING, only_mtp, prompt_of, reference_logits, with_mtp
from harness import environment
from mock_hub import REPO, MockHub
from prompts import tokens
from small_models import LEAN, dense, hybrid, write_small_model
from tiny import write_gguf

LOGIT_ERROR = 1e-2  # as for the families' own logits, which spread by about 1
MTP = ("--spec-type", "draft-mtp")
SMALL = (*LEAN, "-c", 1024)


def draft_logits(build_dir, name, depth, *flags, env=None):
    argv = [build_dir / "tests/draft_logits", depth, "-c", 256, "-t", 1, "-ub", 48, *flags]
    done = subprocess.run(
        [str(part) for part in argv],
        input=np.array(prompt_of(name), np.int32).tobytes(),
        env=environment(env),
        capture_output=True,
        timeout=1800,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return np.frombuffer(done.stdout, np.float32)


def check_mtp(name, depth, logits):
    expected = np.load(MTP_RECORDING)[name][depth - 1]
    check(f"{name}, token {depth}", largest_error(expected, logits), LOGIT_ERROR)


@pytest.mark.parametrize("device", [d for d in DEVICES if d != "Reference"])
@pytest.mark.parametrize("name", LIKE)
def test_mtp_logits_are_those_of_transformers(build_dir, tmp_path, name, device):
    flags = ("-m", with_mtp(name).write(tmp_path / "model.gguf"), "-dev", device, *MTP)
    for depth in (1, DEPTH):
        check_mtp(name, depth, draft_logits(build_dir, name, depth, *flags))


@pytest.mark.parametrize("flags", [MTP, ()])
def test_mtp_layers_may_have_a_file_of_their_own(build_dir, tmp_path, flags):
    name = "deepseek2"
    files = ("-m", family(name).write(tmp_path / "model.gguf"))
    files += ("-md", only_mtp(name).write(tmp_path / "mtp-model.gguf"))
    check_mtp(name, 2, draft_logits(build_dir, name, 2, *files, "-dev", "none", *flags))


# The last sends the host's experts through the GPU for the prompt.
@pytest.mark.full
@pytest.mark.parametrize("placement", [(), ("-ngl", 1), ("-cmoed",), ("-cmoe",)])
def test_mtp_on_the_emulated_gpu(build_dir, tmp_path, placement):
    emulator = build_dir / "tests/emulator"
    if not (emulator / "libcuda.so.1").exists():
        pytest.skip("the GPU emulator was not built")
    name, env = "glm4moe", {"LD_LIBRARY_PATH": emulator, "CUDA_VISIBLE_DEVICES": 0}
    flags = ("-m", with_mtp(name).write(tmp_path / "model.gguf"), "-dev", "CUDA0", *MTP, *placement)
    check_mtp(name, 2, draft_logits(build_dir, name, 2, *flags, env=env))


@pytest.mark.full
@pytest.mark.parametrize("name", LIKE)
def test_the_recording_is_what_transformers_gives(name):
    assert largest_error(np.load(MTP_RECORDING)[name], reference_logits(name)) < 1e-4


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_small_model("hybrid", tmp_path_factory.mktemp("model"))


def metric(server, name):
    return float(
        re.search(rf"^llamacpp:{re.escape(name)} (.*)", server.get("/metrics").text, re.M)[1]
    )


def test_drafts_are_reported_as_llama_server_does(serve, model):
    server = serve("-m", model, *SMALL, "--spec-default", "--metrics")
    assert "drafts: up to 8 tokens from n-grams" in server.log
    assert "no effect" not in server.log
    assert all(slot["speculative"] for slot in ok(server.get("/slots")))
    assert "draft_n" not in NATIVE.ask(server, n_predict=2)["timings"]

    steps = metric(server, "n_decode_total")
    events = CHAT.stream(server, max_tokens=100, **only(ord("x")))
    assert "".join(map(CHAT.text, events)) == "x" * 100
    timings = events[-1]["timings"]
    assert 70 < timings["draft_n_accepted"] == timings["draft_n"]
    assert metric(server, "n_decode_total") - steps <= 101 - timings["draft_n"]
    assert metric(server, "spec_decode_num_draft_tokens_total") == timings["draft_n"]
    assert metric(server, "spec_decode_num_accepted_tokens_total") == timings["draft_n"]
    first = metric(server, 'spec_decode_num_accepted_tokens_per_pos_total{position="0"}')
    assert 0 < first == metric(server, "spec_decode_num_drafts_total")


QUESTIONS = [
    {"temperature": 0},
    {"seed": 1, "top_k": 2, "repeat_penalty": 1.2, "dry_multiplier": 0.5},
    {"seed": 2, "mirostat": 2, "mirostat_tau": 1},
    {"seed": 3, "grammar": 'root ::= ("key: " [a-c] ", "){9}'},
    {"seed": 4, "grammar": 'root ::= ("abcd" [0-1])+', "stop": ["1abcd1abcd0ab"]},
]


def answers(server):
    def ask(fields):
        return NATIVE.ask(server, prompt=tokens(1, 30), n_predict=70, n_probs=2, **fields)

    with ThreadPoolExecutor(len(QUESTIONS)) as pool:
        return list(pool.map(ask, QUESTIONS))


def essence(answer):
    return answer["content"], answer["stop_type"], NATIVE.logprobs(answer)


# The reference gives the same bits however rows are batched.
@pytest.mark.parametrize("kind", ["dense", "hybrid", "windowed"])
def test_samplers_grammars_and_stops_give_the_same_answers(serve, tmp_path, kind):
    path = write_small_model(kind, tmp_path)
    flags = ("-m", path, *SMALL, "-dev", "Reference", "-np", 2)
    expected = list(map(essence, answers(serve(*flags))))
    for drafts in [("--spec-default",), ("-md", path, "--draft-p-min", 0.01)]:
        got = answers(serve(*flags, *drafts))
        assert list(map(essence, got)) == expected
        drafted, accepted = (
            sum(answer["timings"].get(key, 0) for answer in got)
            for key in ("draft_n", "draft_n_accepted")
        )
        assert 20 < accepted < drafted


def test_drafts_back_off_when_they_miss(serve, model, tmp_path):
    server = serve(
        "-m", model, *SMALL, "-md", write_small_model("dense", tmp_path), "--spec-default"
    )
    timings = NATIVE.ask(server, n_predict=600, seed=1, ignore_eos=True, top_k=0)["timings"]
    assert 0 < timings["draft_n"] < 20


def test_a_draft_model_that_is_unsure_drafts_nothing(serve, model):
    server = serve("-m", model, *SMALL, "-md", model, "--spec-draft-p-min", 0.99)
    assert "draft_n" not in NATIVE.ask(server, n_predict=20, temperature=0)["timings"]


def host_of(plan):
    return plan["devices"][-1]


def test_the_plan_counts_drafts(keel, tmp_path):
    path = with_mtp("glm4moe").write(tmp_path / "model.gguf")
    flags = ("plan", "-m", path, "-c", 1024, "-dev", "none")
    plain = keel.json(*flags, "--json")
    assert not any(plain["drafts"].values())
    for drafts, key in [(MTP, "n_mtp"), (("-md", path), "n_model")]:
        plan = keel.json(*flags, "--json", *drafts, "--spec-draft-n-max", 5, "-ctkd", "q8_0")
        assert plan["drafts"][key] == 5
        for line, own in [("weights_bytes", "weights_bytes"), ("kv_bytes", "cache_bytes")]:
            more = host_of(plan)[line] - host_of(plain)[line]
            assert more == pytest.approx(plan["drafts"][own], rel=0.01)
    assert plan["drafts"]["cache_bytes"] == 1024 * 2 * 256 * (2 + 34 / 32)
    text = keel(*flags, "--spec-type", "ngram-mod,draft-mtp", "--draft-max", 999).stdout
    assert "drafts   up to 64 tokens from n-grams\ndrafts   up to 64 tokens from MTP, with" in text


def test_the_draft_model_goes_where_it_is_told(keel, model):
    def gpu_weights(*flags):
        machine = ("--gpu-memory", "4G", "--host-memory", "8G")
        plan = keel.json("plan", "-m", model, "-c", 1024, "--json", *machine, *flags)
        return plan["devices"][0]["weights_bytes"]

    alone = gpu_weights()
    assert gpu_weights("-md", model) == 2 * alone
    assert alone < gpu_weights("-md", model, "-ngld", 2) < 2 * alone
    assert gpu_weights("-md", model, "-ngld", 0) == alone
    assert gpu_weights("-md", model, "-devd", "none") == alone


def test_drafts_that_cannot_be_had_are_named_and_left_out(keel, tmp_path):
    path = write_small_model("dense", tmp_path)
    metadata = dense().metadata()
    metadata["tokenizer.ggml.tokens"] = metadata["tokenizer.ggml.tokens"][::-1]
    foreign = write_gguf(tmp_path / "foreign.gguf", metadata, dense().tensors)
    for flags, words in [
        (MTP, "without MTP: .* has no MTP layers"),
        (("-md", tmp_path / "absent.gguf"), "without the draft model: .*absent.gguf"),
        (("-md", foreign), "foreign.gguf has another vocabulary"),
        (("-md", hybrid().write(tmp_path / "h.gguf")), "has recurrent layers of a kind that"),
        (("-md", only_mtp("glm4moe").write(tmp_path / "m.gguf"), *MTP), "is for another model"),
        (("-hfd", "nobody/nothing", "--offline"), "without the draft model: .*nobody/nothing"),
        (("--spec-type", "draft-eagle3"), "no drafts of the type draft-eagle3"),
    ]:
        done = keel("plan", "-m", path, "-c", 1024, *flags)
        assert re.search(words, done.stderr), done.stderr
        assert "\ndrafts " not in done.stdout


def test_a_draft_model_is_not_worth_a_refusal(keel, model):
    flags = ("plan", "-m", model, "-c", 1 << 20, "-cram", 0, "-ctxcp", 0, "--json")
    needed = host_of(keel.json(*flags, "--host-memory", "64G"))["total_bytes"] >> 20
    done = keel(*flags, "--host-memory", f"{needed + 16}M", "-md", model, "--spec-default")
    assert "going on without the draft model, for lack of memory" in done.stderr
    assert '"n_ngram": 8' in done.stdout


def test_a_draft_model_comes_from_the_hub(keel, serve, model, tmp_path):
    folders = dict.fromkeys(["HOME", "TMPDIR", "HF_HOME", "HF_HUB_CACHE", "LLAMA_CACHE"], tmp_path)
    with contextlib.closing(MockHub()) as hub:
        hub.files = {"small-Q4_K_M.gguf": model.read_bytes()}
        env = folders | {"MODEL_ENDPOINT": hub.url, "HF_HUB_OFFLINE": 0, "HF_TOKEN": ""}
        flags = ("-m", model, *SMALL, "-hfd", REPO)
        assert keel.json("plan", *flags, "--json", env=env)["drafts"]["n_model"] == 3
        timings = NATIVE.ask(serve(*flags, env=env), n_predict=20, temperature=0)["timings"]
    assert timings["draft_n_accepted"] >= 10


def test_keel_run_drafts_too(keel, model):
    flags = ("run", "-m", model, "-dev", "Reference", "-c", 256, "-p", "hi", "-n", 30, "--temp", 0)
    done = keel(*flags, "-md", model, "-v")
    assert "tokens from the draft model" in done.stderr
    assert done.stdout == keel(*flags).stdout
