"""-hf against a mock hub: names, the cache, bad networks and conversion."""

import json
import os
import pty
import random
import resource
import shutil
import signal
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import gguf
import numpy as np
import pytest
from huggingface_hub import scan_cache_dir
from mock_hub import REPO, MockHub
from safetensors.numpy import save
from tokenizers import Tokenizer, models, pre_tokenizers

MODEL = "model-Q4_K_M.gguf"
DATA = random.Random(1).randbytes(300_000)


@pytest.fixture
def hub():
    server = MockHub()
    server.files = {"README.md": b"hello", MODEL: DATA}
    yield server
    server.close()


class User:
    """Someone with an empty home folder, who knows no hub but the mock."""

    def __init__(self, driver, hub, home):
        self.driver = driver
        self.home = home
        self.cache = home / ".cache" / "huggingface" / "hub"
        self.folder = self.cache / "models--user--model"
        self.env = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" in name}
        self.env |= {"HOME": str(home), "HF_ENDPOINT": hub.url}

    def start(self, name=REPO, *args, env=None, stderr=subprocess.PIPE, **options):
        settings = self.env | {key: str(value) for key, value in (env or {}).items()}
        command = [self.driver, name, *args]
        return subprocess.Popen(
            command, env=settings, stdout=subprocess.PIPE, stderr=stderr, text=True, **options
        )

    def finish(self, process, status=0):
        try:
            output, self.log = process.communicate(timeout=60)
        finally:
            process.kill()
        assert process.returncode == status, self.log
        return Path(output.strip())

    def gets(self, *args, **options):
        return self.finish(self.start(*args, **options))

    def is_refused(self, *args, **options):
        self.finish(self.start(*args, **options), status=1)
        return self.log.splitlines()[-1]

    def gets_with_python(self, file):
        code = f"import huggingface_hub as h; print(h.hf_hub_download({REPO!r}, {file!r}))"
        env = self.env | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
        return Path(subprocess.check_output([sys.executable, "-c", code], env=env, text=True)[:-1])

    def blobs(self):
        return {path.name: path.read_bytes() for path in self.folder.glob("blobs/*")}


@pytest.fixture
def user(build_dir, hub, tmp_path):
    return User(build_dir / "tests" / "resolve", hub, tmp_path / "home")


def named_files(*paths):
    return {path: path.encode() for path in paths}


def cut_after(count):
    return lambda request, data: request.serve(data, send=count)


def refusal(status, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda request, data=None: request.answer(status, b"<html>no</html>", headers)


def hang_up(request):
    request.close_connection = True


def chunked(body, end=b"0\r\n\r\n"):
    """A 200 that states no length, whatever the range."""
    headers = {"Content-Length": None, "Transfer-Encoding": "chunked"}
    sent = b"%x\r\n%s\r\n%s" % (len(body), body, end)
    return lambda request, _: request.answer(200, sent, headers, send=len(sent))


def leave_partial(hub, user, data):
    partial = user.folder / "blobs" / f"{hub.blob_name(MODEL)}.incomplete"
    partial.parent.mkdir(parents=True)
    partial.write_bytes(data)
    return partial


def keep_silent(request):
    request.server.hub.closing.wait(120)


# Names

QUANTS = [
    *(f"{kind}-Q4_K_M.gguf" for kind in ("mmproj", "imatrix", "mtp", "eagle3", "dflash", "dspark")),
    "m-BF16.gguf",
    "m-F16.gguf",
    "m-Q4_0_4_4.gguf",
    "m.q4_0.gguf",
    "m-UD-Q4_K_XL.gguf",
    "m-Q8_0.gguf",
    "x-Q4_K_M.gguf",
    "odd name #1?/é 100%-Q2_K.gguf",
]


@pytest.mark.parametrize(
    ("tag", "absent", "expected"),
    [
        ("", [], "x-Q4_K_M.gguf"),
        (":latest", [], "x-Q4_K_M.gguf"),
        ("", ["x-Q4_K_M.gguf"], "m-Q8_0.gguf"),
        ("", ["x-Q4_K_M.gguf", "m-Q8_0.gguf"], "m-BF16.gguf"),
        (":q4_k_xl", [], "m-UD-Q4_K_XL.gguf"),
        (":UD-Q4_K_XL", [], "m-UD-Q4_K_XL.gguf"),
        (":F16", [], "m-F16.gguf"),
        (":Q4_0", [], "m.q4_0.gguf"),
        (":Q2_K", [], "odd name #1?/é 100%-Q2_K.gguf"),
    ],
)
def test_tag_chooses_the_file(hub, user, tag, absent, expected):
    hub.files = named_files(*(path for path in QUANTS if path not in absent))
    assert user.gets(REPO + tag).read_text() == expected
    assert len(hub.downloads()) == 1
    assert user.gets(REPO + tag, "--offline").read_text() == expected


def test_the_last_word_of_a_name_counts_most(hub, user):
    floats, quant = "g-qat-Q4_0-BF16.gguf", "g-qat-Q4_0-Q4_0.gguf"
    hub.files = named_files(floats, quant)
    assert user.gets(f"{REPO}:q4_0").read_text() == quant
    hub.commit = "2" * 40  # The newest snapshot then holds only the other file.
    assert user.gets(f"{REPO}:BF16").read_text() == floats
    assert user.gets(f"{REPO}:Q4_0", "--offline").read_text() == quant  # as a router asks
    assert user.gets(f"{REPO}:qat", "--offline").read_text() == floats


def test_missing_quant_lists_the_others(hub, user):
    hub.files = named_files("m-Q8_0.gguf", "m-IQ2_M-00001-of-00001.gguf", "mmproj-F16.gguf")
    assert user.is_refused(f"{REPO}:Q3_K").endswith("no quant Q3_K; choose one of IQ2_M, Q8_0")
    assert "m-Q8_0.gguf" in user.is_refused(REPO, "--file", "other.gguf")
    hub.files = named_files(*(f"m-QUANT_{i}.gguf" for i in range(60)))
    assert user.is_refused(f"{REPO}:Q3_K").endswith(", ...")
    hub.files = named_files("pytorch_model.bin")
    assert "no model in GGUF or safetensors" in user.is_refused()
    assert not user.home.exists()


def test_shards_come_together(hub, user):
    shards = [f"Q6_K/m-Q6_K-0000{i}-of-00003.gguf" for i in (1, 2, 3)]
    hub.files |= named_files(*shards)
    first = user.gets(REPO, "--file", shards[1])
    assert [path.read_text() for path in sorted(first.parent.iterdir())] == shards
    assert user.gets(f"{REPO}:Q6_K", "--offline") == first
    assert first.read_text() == shards[0]
    sorted(first.parent.iterdir())[2].unlink()
    assert "not in the cache" in user.is_refused(f"{REPO}:Q6_K", "--offline")
    del hub.files[shards[2]]
    assert f"lacks the part {shards[2]}" in user.is_refused(f"{REPO}:Q6_K")


@pytest.mark.parametrize(
    "name", ["", "model", "a/b/c", "../b", "a/..", "a/b:", "a/b?x", "a--b/c", "a/" + "b" * 200]
)
def test_bad_name(hub, user, name):
    assert "write user/repo" in user.is_refused(name)
    assert hub.seen == []


def test_names_from_the_hub_stay_in_the_cache(hub, user, tmp_path):
    paths = ["../../../../../out.gguf", f"{tmp_path}/out.gguf", "a/../../out.gguf", "a\0/b.gguf"]
    hub.files = named_files(*paths)
    assert "no model" in user.is_refused()
    assert "no GGUF file" in user.is_refused(REPO, "--file", paths[0])
    hub.files = {MODEL: DATA}
    hub.edit_entry = lambda entry: entry | {"lfs": {"oid": "../" * 20 + "blob", "size": 1}}
    assert "does not answer like" in user.is_refused()
    hub.commit = "../" * 12 + "root"
    assert "does not answer like" in user.is_refused()
    assert list(tmp_path.iterdir()) == []


# The cache


def test_huggingface_hub_reuses_our_download(hub, user):
    path = user.gets()
    assert path == user.folder / "snapshots" / hub.commit / MODEL
    assert os.readlink(path) == f"../../blobs/{hub.blob_name(MODEL)}"
    assert path.read_bytes() == DATA
    scan = scan_cache_dir(user.cache)
    assert scan.warnings == []
    assert [set(repo.refs) for repo in scan.repos] == [{"main"}]
    assert user.gets_with_python(MODEL) == path
    assert len(hub.downloads()) == 1


def test_we_reuse_the_download_of_huggingface_hub(hub, user):
    path = user.gets_with_python(MODEL)
    assert user.gets(REPO, "--offline") == user.gets() == path
    assert len(hub.downloads()) == 1


def test_new_commit_fetches_only_what_changed(hub, user):
    user.gets()
    hub.commit = "2" * 40
    assert user.gets().parent.name == hub.commit
    assert len(hub.downloads()) == 1
    hub.commit, hub.files[MODEL] = "0" * 40, b"newer"
    assert user.gets().read_bytes() == user.gets(REPO, "--offline").read_bytes() == b"newer"


def test_damaged_blob_is_fetched_again(user):
    user.gets().write_bytes(DATA[:10])
    assert user.gets().read_bytes() == DATA
    user.gets().resolve().unlink()
    assert user.gets().read_bytes() == DATA


def test_first_cache_variable_wins(user):
    below = {
        "LLAMA_CACHE": "",
        "HF_HUB_CACHE": "",
        "HUGGINGFACE_HUB_CACHE": "",
        "HF_HOME": "hub",
        "XDG_CACHE_HOME": "huggingface/hub",
    }
    env = {variable: f"~/{variable}" for variable in below}
    for variable, folder in below.items():
        assert user.gets(env=env).parents[3] == user.home / variable / folder
        env[variable] = ""


def test_flat_cache_is_read(hub, user):
    hub.files = {f"Q4/{MODEL}": DATA}
    flat = user.home / ".cache" / "llama.cpp" / f"user_model_Q4_{MODEL}"
    flat.parent.mkdir(parents=True)
    flat.with_name(f"user_model_2-GGUF_{MODEL}").write_bytes(b"of another repository")
    flat.write_bytes(DATA)
    assert user.gets() == user.gets(REPO, "--offline") == flat
    assert user.gets(REPO, "--offline", "--file", f"Q4/{MODEL}") == flat
    assert hub.downloads() == []
    flat.write_bytes(b"an older version")
    assert user.gets().read_bytes() == DATA


def test_offline_asks_nobody(hub, user):
    assert "not in the cache" in user.is_refused(REPO, "--offline")
    assert "not in the cache" in user.is_refused(env={"HF_HUB_OFFLINE": 1})
    assert hub.seen == []


@pytest.mark.parametrize(
    "outage",
    [refusal(503), refusal(404), refusal(200), hang_up, keep_silent],
)
def test_cached_model_outlives_the_hub(hub, user, outage):
    path = user.gets()
    hub.outage = outage
    assert user.gets() == path
    assert f"using the cached {MODEL}" in user.log


def test_two_processes_download_once(hub, user):
    started, go_on = threading.Event(), threading.Event()

    def held(request, data):
        started.set()
        go_on.wait(30)
        request.serve(data)

    hub.faults.append(held)
    first = user.start()
    assert started.wait(30)
    second = user.start()
    assert "waiting for another process" in second.stderr.readline()
    go_on.set()
    assert user.finish(first).read_bytes() == user.finish(second).read_bytes() == DATA
    assert len(hub.downloads()) == 1


def test_no_space_is_seen_in_advance(hub, user):
    hub.files = {MODEL: DATA}
    hub.edit_entry = lambda entry: entry | {"lfs": entry["lfs"] | {"size": 1 << 60}}
    assert f"needs {1 << 40} MiB more, but only" in user.is_refused()
    assert hub.downloads() == []


def test_failed_write_loses_nothing(hub, user):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (70_000, 70_000))

    assert "cannot write" in user.is_refused(preexec_fn=limit_files)
    assert user.blobs() == {f"{hub.blob_name(MODEL)}.incomplete": DATA[:70_000]}
    assert user.gets().read_bytes() == DATA
    assert hub.downloads()[-1].range == "bytes=70000-"


def test_disk_that_fills_up_loses_nothing(hub, user, tmp_path):
    """The cache is a disk of 1 MiB, on which another file takes the room once it is checked."""
    own_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m x "$0" && echo && cat']
    if not shutil.which("unshare"):
        pytest.skip("the unshare program is absent")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*own_disk, tmp_path], **pipes) as holder:
        disk = Path(f"/proc/{holder.pid}/root{tmp_path}")
        if not holder.stdout.readline() or not os.access(disk, os.W_OK):
            pytest.skip("this user may not mount a file system")

        def crowd_out(request, data):
            (disk / "other").write_bytes(bytes(900_000))
            request.serve(data)

        hub.faults.append(crowd_out)
        user.env["LLAMA_CACHE"], user.folder = str(disk), disk / user.folder.name
        assert "No space left on device; free some space" in user.is_refused()
        [(name, kept)] = user.blobs().items()
        assert name.endswith(".incomplete") and kept and DATA.startswith(kept)
        assert "MiB more, but only" in user.is_refused()
        (disk / "other").unlink()
        assert user.gets().read_bytes() == DATA
        assert hub.downloads()[-1].range == f"bytes={len(kept)}-"


# Hashes


def spoilt(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def test_large_file_with_the_wrong_hash_is_not_kept(hub, user):
    hub.faults += [cut_after(1000), lambda request, data: request.serve(spoilt(data))]
    assert f"{MODEL} does not have the hash that the hub lists" in user.is_refused()
    assert user.blobs() == {}
    assert "not in the cache" in user.is_refused(REPO, "--offline")
    assert user.gets().read_bytes() == DATA


def test_small_file_with_the_wrong_hash_is_not_kept(hub, user):
    hub.files, hub.edit_small_file = checkpoint(), spoilt
    assert "config.json does not have the hash" in user.is_refused()
    assert user.blobs() == {}


def test_wrong_update_leaves_the_cached_model_in_use(hub, user):
    path = user.gets()
    hub.commit, hub.files[MODEL] = "2" * 40, b"newer"
    hub.faults.append(lambda request, data: request.serve(spoilt(data)))
    assert user.gets() == user.gets(REPO, "--offline") == path
    assert path.read_bytes() == DATA


@pytest.mark.parametrize(
    ("left", "ranges"),
    [
        (DATA, []),
        (DATA[:200_000], ["bytes=200000-"]),
        (bytes(200_000), ["bytes=200000-", None]),
        (spoilt(DATA), [None]),
    ],
    ids=["whole", "sound", "zeros", "one bit"],
)
def test_what_an_earlier_run_left_is_checked_too(hub, user, left, ranges):
    leave_partial(hub, user, left)
    user.gets()
    assert user.blobs() == {hub.blob_name(MODEL): DATA}
    assert [seen.range for seen in hub.downloads()] == ranges


# The network


def test_cut_connections_resume(hub, user):
    hub.faults += [cut_after(1000), refusal(503), cut_after(5000)]
    assert user.gets().read_bytes() == DATA
    ranges = [seen.range for seen in hub.downloads()]
    assert ranges == [None, "bytes=1000-", "bytes=1000-", "bytes=6000-"]
    assert user.blobs() == {hub.blob_name(MODEL): DATA}


def stall(request, data):
    request.serve(data, send=1000)
    request.server.hub.closing.wait(60)


def test_stalled_connection_resumes(hub, user):
    hub.faults.append(stall)
    assert user.gets(env={"HF_HUB_DOWNLOAD_TIMEOUT": 1}).read_bytes() == DATA
    assert "stalled" in user.log


def test_killed_download_resumes(hub, user):
    hub.faults.append(stall)
    process = user.start()
    partial = {f"{hub.blob_name(MODEL)}.incomplete": DATA[:1000]}
    deadline = time.monotonic() + 30
    while user.blobs() != partial and time.monotonic() < deadline:
        time.sleep(0.01)
    process.kill()
    process.communicate()
    assert user.blobs() == partial
    assert "not in the cache" in user.is_refused(REPO, "--offline")
    assert user.gets().read_bytes() == DATA
    assert hub.downloads()[-1].range == "bytes=1000-"


@pytest.mark.parametrize("fault", [lambda request, data: request.answer(200, data), refusal(416)])
def test_server_without_ranges(hub, user, fault):
    hub.faults += [cut_after(1000), fault]
    assert user.gets().read_bytes() == DATA


@pytest.mark.parametrize(("first", "end"), [(500, len(DATA)), (1000, 2000)], ids=["more", "less"])
def test_server_with_ranges_of_its_own(hub, user, first, end):
    headers = {"Content-Range": f"bytes {first}-{end - 1}/{len(DATA)}"}
    hub.faults += [
        cut_after(1000),
        lambda request, _: request.answer(206, DATA[first:end], headers),
    ]
    assert user.gets().read_bytes() == DATA


@pytest.mark.parametrize("body", [b"<html>Log in</html>", DATA + b"more"], ids=["short", "long"])
@pytest.mark.parametrize("headers", [{}, {"Content-Length": None}], ids=["sized", "unsized"])
def test_wrong_size_is_not_kept(hub, user, body, headers):
    hub.faults.append(lambda request, data: request.answer(200, body, headers, send=len(body)))
    assert f"not the {len(DATA)} bytes" in user.is_refused()
    assert user.blobs() == {}


PAGE = b"<html>Log in</html>"


@pytest.mark.parametrize(
    "faults",
    [
        [chunked(PAGE)],
        [chunked(PAGE * 1000)],
        [chunked(PAGE * 20_000)],
        [chunked(PAGE * 1000, end=b""), refusal(403)],
        [refusal(416), refusal(403)],
        [lambda request, data: request.answer(200, data, send=100), refusal(403)],
    ],
    ids=["page", "past the part", "past the file", "cut page", "416", "cut restart"],
)
def test_no_answer_costs_what_has_arrived(hub, user, faults):
    partial = leave_partial(hub, user, DATA[:5000])
    hub.faults += faults
    user.is_refused()
    assert partial.read_bytes() == DATA[:5000]


@pytest.mark.parametrize("left", [DATA[:200_000], spoilt(DATA[:200_000])], ids=["sound", "spoilt"])
@pytest.mark.parametrize(
    "whole",
    [chunked(DATA), lambda request, data: request.answer(200, data)],
    ids=["unsized", "sized"],
)
def test_server_that_always_sends_the_whole_file_finishes(hub, user, left, whole):
    leave_partial(hub, user, left)
    hub.faults += [whole, whole, refusal(403)]
    assert user.gets().read_bytes() == DATA


def test_retries_end(hub, user):
    hub.faults += [refusal(500)] * 20
    assert "HTTP 500" in user.is_refused()
    assert len(hub.downloads()) == 4


@pytest.mark.parametrize(
    ("outage", "args", "words"),
    [
        (refusal(401), [], "does not exist or is private"),
        (refusal(401), ["--token", "expired"], "refused the token"),
        (refusal(401, X_Error_Code="GatedRepo"), [], "is gated; accept its terms"),
        (refusal(403, X_Error_Message="not for you"), [], "denied (HTTP 403: not for you)"),
        (refusal(404), [], "was not found"),
        (refusal(200), [], "does not answer like a Hugging Face hub"),
        (hang_up, [], "check the network"),
        (None, ["--token", "two\nlines"], "token is malformed"),
    ],
)
def test_refusal_is_one_clear_line(hub, user, outage, args, words):
    hub.outage = outage
    assert words in user.is_refused(REPO, *args)
    assert user.log.count("\n") == 1


def test_hidden_hashes_mean_a_gated_repository(hub, user):
    hub.edit_entry = lambda entry: entry | {"lfs": {"oid": "*" * 64, "size": 1}}
    assert "is gated" in user.is_refused()


def test_token_goes_to_the_hub_alone(hub, user):
    def tokens_sent(*args, **env):
        hub.seen.clear()
        shutil.rmtree(user.cache, ignore_errors=True)
        user.gets(REPO, *args, env=env)
        assert [seen.token for seen in hub.downloads()] == [None]
        return {seen.token for seen in hub.seen if not seen.on_cdn}

    assert tokens_sent() == {None}
    (user.cache.parent / "token").write_text("saved\n")
    assert tokens_sent() == {"Bearer saved"}
    assert tokens_sent(MODEL_ENDPOINT=hub.url) == {None}
    assert tokens_sent(HF_TOKEN="set") == {"Bearer set"}
    assert tokens_sent("--token", "given", HF_TOKEN="set") == {"Bearer given"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_token_as_windows_writes_it(hub, user, tmp_path, encoding):
    (tmp_path / "token").write_text("saved\r\n", encoding=encoding)
    user.gets(env={"HF_TOKEN_PATH": tmp_path / "token"})
    assert hub.seen[0].token == "Bearer saved"


def test_token_is_never_shown(hub, user):
    def in_a_header(request):
        request.answer(401, headers={"X-Error-Message": f"bad {request.headers['Authorization']}"})

    def in_the_body(request):
        request.answer(500, f"{'a' * 145} {request.headers['Authorization']}".encode())

    for hub.outage, token in [
        (in_a_header, "hf_key"),
        (in_the_body, "hf_long_key"),
        (None, "hf_ x"),
    ]:
        user.is_refused(REPO, "--token", token)
        assert "hf_" not in user.log


def test_endpoints(hub, user):
    env = {"MODEL_ENDPOINT": f"{hub.url}/", "HF_ENDPOINT": f"{hub.url}/wrong"}
    assert user.gets(env=env).read_bytes() == DATA
    assert "HF_ENDPOINT is not a web address" in user.is_refused(env={"HF_ENDPOINT": "mirror"})
    with_password = {"HF_ENDPOINT": hub.url.replace("//", "//me:secret@")}
    assert f"not found at {hub.url} " in user.is_refused("user/other", env=with_password)


def test_certificates_are_checked(hub, user, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("the openssl program is absent")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mock -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = MockHub(tls)
    try:
        secure.files = hub.files
        user.env["HF_ENDPOINT"] = secure.url
        assert "CURL_CA_BUNDLE" in user.is_refused()
        for variable in ("CURL_CA_BUNDLE", "SSL_CERT_FILE"):
            assert user.gets(env={variable: certificate}).read_bytes() == DATA
            shutil.rmtree(user.cache)
        secure.cdn_url = hub.cdn_url
        assert '"http"' in user.is_refused(env={"CURL_CA_BUNDLE": certificate})
        assert hub.seen == []
    finally:
        secure.close()


def test_progress_suits_terminal_and_log(hub, user):
    def slowly(request, data):
        request.serve(data, send=len(data) // 2)
        time.sleep(0.4)
        request.wfile.write(data[len(data) // 2 :])

    hub.files[MODEL] = DATA * 7
    hub.faults += [slowly, slowly]
    user.gets()
    assert user.log.startswith(f"downloading {MODEL} (2.0 MiB)\n")
    assert "iB/s" in user.log and "\x1b" not in user.log

    shutil.rmtree(user.cache)
    screen, terminal = pty.openpty()
    user.gets(stderr=terminal)
    shown = os.read(screen, 1 << 16).decode()
    os.close(terminal)
    os.close(screen)
    assert "\r[####" in shown and "% of 2.0 MiB, " in shown


# Safetensors


def checkpoint(architecture="Llama"):
    """A llama of one layer, in two shards."""
    width, rng = 64, np.random.default_rng(1)
    vocab = {token: i for i, token in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    tokenizer = Tokenizer(models.BPE(vocab | {"ab": 256}, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    config = {
        "architectures": [f"{architecture}ForCausalLM"],
        "model_type": architecture.lower(),
        "vocab_size": 257,
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": 64,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }
    outer = {"model.embed_tokens": (257, width), "model.norm": (width,)}
    layer = {f"self_attn.{part}_proj": (width, width) for part in "qkvo"}
    layer |= {f"mlp.{part}_proj": (width, width) for part in ("gate", "up", "down")}
    layer |= {f"{part}_layernorm": (width,) for part in ("input", "post_attention")}
    files, weight_map = {}, {}
    for number, shapes in enumerate([outer, {f"model.layers.0.{n}": s for n, s in layer.items()}]):
        path = f"model-0000{number + 1}-of-00002.safetensors"
        tensors = {f"{name}.weight": rng.random(s, np.float32) for name, s in shapes.items()}
        files[path] = save(tensors)
        weight_map |= dict.fromkeys(tensors, path)
    return files | {
        "config.json": json.dumps(config).encode(),
        "model.safetensors.index.json": json.dumps({"weight_map": weight_map}).encode(),
        "tokenizer.json": tokenizer.to_str().encode(),
        "chat_template.jinja": b"{{ messages }}",
        "consolidated.safetensors": b"a second copy",
    }


def matrix_type(path):
    tensors = gguf.GGUFReader(path).tensors
    return next(t.tensor_type.name for t in tensors if t.name == "blk.0.ffn_up.weight")


def test_safetensors_are_converted_once(hub, user):
    hub.files = checkpoint()
    path = user.gets()
    assert matrix_type(path) == "F16"
    assert gguf.GGUFReader(path).fields["tokenizer.chat_template"].contents() == "{{ messages }}"
    assert matrix_type(user.gets(f"{REPO}:q8_0", "--offline")) == "Q8_0"
    assert "converting" not in user.log
    assert matrix_type(user.gets(f"{REPO}:bf16")) == "BF16"

    hub.commit, hub.files["README.md"] = "2" * 40, b"changed"
    assert user.gets() == user.gets(f"{REPO}:F16", "--offline") == path
    assert matrix_type(user.gets(f"{REPO}:Q8_0")) == "Q8_0"
    assert user.log == ""
    assert len(hub.downloads()) == 2
    assert scan_cache_dir(user.cache).warnings == []

    hub.commit, hub.files["chat_template.jinja"] = "3" * 40, b"mended"
    assert gguf.GGUFReader(user.gets()).fields["tokenizer.chat_template"].contents() == "mended"
    assert len(hub.downloads()) == 2


def test_what_cannot_be_converted_is_not_downloaded(hub, user):
    hub.files = checkpoint("Novel")
    assert "Novel" in user.is_refused()
    assert "Q4_K_M" in user.is_refused(f"{REPO}:IQ1_S")
    del hub.files["tokenizer.json"]
    assert "no tokenizer.json" in user.is_refused()
    assert hub.downloads() == []


@pytest.mark.parametrize("name", ["../../../../out.safetensors", "/out.safetensors", "a\0b", ".."])
def test_an_index_from_the_hub_names_no_other_file(hub, user, name):
    hub.files = checkpoint()
    hub.files["model.safetensors.index.json"] = json.dumps({"weight_map": {"a": name}}).encode()
    assert "which is not a file of that folder" in user.is_refused()
