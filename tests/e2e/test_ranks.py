"""One model on several ranks under mpirun: over loopback, and across network namespaces."""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from accuracy import keel_logits
from api import NATIVE, only
from families import family, recording
from gguf import GGUFReader
from harness import Command, environment
from small_models import LEAN
from spreading import ONE_OF_VERSION_1, check_snapshots_and_tier, check_version_1_slot
from test_gpu import continuation
from test_spilling import emulator  # noqa: F401
from tiny import write_tiny_model

# ruff: noqa: F811 (fixtures are imported, and then named as arguments)

pytestmark = pytest.mark.slow  # Open MPI leaks, so the sanitizers would fail every one.

MPIRUN = shutil.which("mpirun.openmpi") or shutil.which("mpirun")
OVER_TCP = ["--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl"]
OVER_TCP += ["tcp,self"]
LOOPBACK = ["--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo"]
TOKENS = recording("qwen3moe")["tokens"][:36]
STEPS = {"batch": 32, "chunk": 32, "threads": 1}  # one that can stream, and one that cannot


@pytest.fixture(autouse=True, scope="module")
def has_mpi(keel):
    if not MPIRUN or b"libmpi.so" not in keel.path.read_bytes():
        pytest.skip("needs mpirun, and a build with Open MPI")


@pytest.fixture
def mpirun(tmp_path):
    """mpirun(n, {rank: flags}) is the start of a command line. Each rank notes its process id."""

    def command(ranks=2, own_flags=None, network=LOOPBACK):
        for rank in range(ranks):
            flags = shlex.join(map(str, (own_flags or {}).get(rank, [])))
            script = f'echo $$ > {shlex.quote(str(tmp_path))}/pid{rank}; exec "$@" {flags}'
            (tmp_path / f"rank{rank}").write_text(script)
        pick = ["sh", "-c", 'exec sh "$0/rank$OMPI_COMM_WORLD_RANK" "$@"', str(tmp_path)]
        return [MPIRUN, *OVER_TCP, *network, "-np", str(ranks), *pick]

    return command


def pid_of(tmp_path, rank):
    return int((tmp_path / f"pid{rank}").read_text())


def run(command, *args, **options):
    return Command(command[0])(*command[1:], *args, **options)


def errors_in(log):
    return [line for line in log.splitlines() if line.startswith("error")]


@pytest.fixture
def start(serve, keel, mpirun, tmp_path):
    """start(model, *flags) gives a server. Rank 0 ends it: to mpirun, any signal is a failure."""
    servers = []

    def start(model, *flags, ranks=2):
        servers.append(serve("-m", model, *flags, command=[*mpirun(ranks), keel.path, "serve"]))
        assert f"rank{ranks - 1}/CPU" in servers[-1].log
        return servers[-1]

    yield start
    for server in servers:
        if not server.stopped:
            os.kill(pid_of(tmp_path, 0), signal.SIGTERM)
            assert await_end(server) == 0, server.log
            assert errors_in(server.log) == []


def await_end(server):
    server.stopped = True
    try:
        return server.process.wait(timeout=60)
    finally:
        server.process.terminate()


@pytest.fixture(scope="module")
def deep_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("ranks") / "deep.gguf", layers=6)


# The same answers


@pytest.mark.parametrize(
    ("name", "ranks"),
    [("qwen35", 3)]
    + [
        pytest.param(name, 2, marks=pytest.mark.full)
        for name in ["qwen3moe", "gpt-oss", "step35", "deepseek2", "nemotron_h", "nemotron_h_moe"]
    ],
)
def test_ranks_give_exactly_the_logits_of_one_process(build_dir, mpirun, tmp_path, name, ranks):
    path = family(name).write(tmp_path / "m.gguf")
    logits = functools.partial(keel_logits, build_dir, path, TOKENS, "CPU", **STEPS)
    assert np.array_equal(logits(), logits(launcher=mpirun(ranks)))


def test_a_rank_hands_over_from_its_gpu(build_dir, mpirun, emulator, tiny_model):
    logits = functools.partial(
        keel_logits, build_dir, tiny_model, TOKENS[:3], "CUDA0", env=emulator
    )
    assert np.array_equal(logits(chunk=2), logits(chunk=2, launcher=mpirun()))


@pytest.mark.full
def test_each_rank_spills_and_splits_for_itself(build_dir, mpirun, emulator, tmp_path):
    """Of four layers, rank 1 has two: one on each card, and the first one's experts on its CPU."""
    path = family("qwen3next").write(tmp_path / "m.gguf")
    env = emulator | {"KEEL_EMULATOR_MIB": "4096,4096"}
    logits = functools.partial(keel_logits, build_dir, path, TOKENS, env=env, **STEPS)
    ranks = mpirun(2, {0: ["--rank-split", "3,2"], 1: ["--n-cpu-moe", 1]})
    spread = logits("CUDA0,CUDA1", flags=["-ts", "1,1"], launcher=ranks)
    assert np.array_equal(spread, logits("CUDA0", flags=["--n-cpu-moe", 1]))


def spoiled_copy(model, path, tensor):
    shutil.copy(model, path)
    found = next(t for t in GGUFReader(path, "r+").tensors if t.name == tensor)
    found.data[0] = np.nan
    return path


@pytest.mark.full
def test_each_rank_reads_its_layers_from_its_own_file(keel, mpirun, deep_model, tmp_path):
    others = {0: "blk.0.attn_q.weight", 1: "blk.5.attn_q.weight"}
    files = {r: ["-m", spoiled_copy(deep_model, tmp_path / f"{r}.gguf", others[r])] for r in others}
    asked = ["run", "-p", "Hello", "-n", 12, "--temp", 0, "--ignore-eos", "-t", 1]
    expected = keel(*asked, "-m", deep_model).stdout
    assert run(mpirun(2, files), keel.path, *asked).stdout == expected
    assert keel(*asked, *files[0], check=False).stdout != expected


@pytest.mark.parametrize(("kind", "keys", "values"), ONE_OF_VERSION_1)
def test_a_slot_of_version_1_opens_on_ranks(start, tmp_path, kind, keys, values):
    check_version_1_slot(start, tmp_path, kind, keys, values)


@pytest.mark.parametrize(
    "kind", ["dense", *(pytest.param(k, marks=pytest.mark.full) for k in ["hybrid", "windowed"])]
)
def test_prompts_come_back_from_rank_0s_memory(start, tmp_path, kind):
    check_snapshots_and_tier(start, tmp_path, kind)


@pytest.mark.full
def test_drafts_change_no_answer(serve, start, deep_model, tiny_model):
    expected = continuation(serve("-m", deep_model, *LEAN), "abcabcabc", 24)
    server = start(deep_model, *LEAN, "-md", tiny_model, "--spec-default")
    assert "from the draft model" in server.log
    assert continuation(server, "abcabcabc", 24) == expected


# Plans and refusals


def test_layers_and_context_follow_each_ranks_memory(keel, mpirun, tmp_path):
    model = write_tiny_model(tmp_path / "m.gguf", context=1 << 24, layers=12)
    hosts = {0: ["--host-memory", "4G"], 1: ["--host-memory", "2G"]}
    plan = json.loads(run(mpirun(2, hosts), keel.path, "plan", "-m", model, "--json").stdout)
    small, large = plan["devices"]
    assert (small["name"], large["name"]) == ("rank1/CPU", "CPU")
    assert (small["layers"], large["layers"], plan["n_layers"]) == (4, 9, 13)
    assert all(host["total_bytes"] <= host["free_bytes"] for host in plan["devices"])
    assert plan["n_ctx"] > keel.json("plan", "-m", model, "--json", *hosts[0])["n_ctx"]


REFUSALS = {
    "other weights": (["-m", "OTHER"], r"rank 1 on \S+ has another model than rank 0"),
    "no file": (["-m", "absent.gguf"], r"rank 1 on \S+: .*absent\.gguf"),
    "other rope": (["--rope-freq-base", 5], r"rank 1 on \S+ has other RoPE flags"),
    "no room": (["--host-memory", "16M"], r"rank 1 on \S+: the model does not fit"),
}


@pytest.mark.parametrize(
    "case",
    ["other weights", *(pytest.param(c, marks=pytest.mark.full) for c in list(REFUSALS)[1:])],
)
def test_a_rank_that_cannot_take_part_is_named_once(keel, mpirun, tiny_model, tmp_path, case):
    flags, words = REFUSALS[case]
    other = write_tiny_model(tmp_path / "other.gguf", seed=2)
    ranks = mpirun(2, {1: [other if flag == "OTHER" else flag for flag in flags]})
    done = run(ranks, keel.path, "plan", "-m", tiny_model, check=False)
    [error] = errors_in(done.stderr)
    assert re.search(words, error)
    assert done.returncode == 1


@pytest.mark.full
@pytest.mark.parametrize(
    ("ranks", "flags", "words"),
    [
        (3, ["-m", "MODEL"], "3 ranks cannot share 2 layers"),
        (2, ["-m", "MODEL", "--rank-split", "1"], "1 shares for 2 ranks"),
        (2, [], "name it with -m"),
    ],
)
def test_a_job_that_makes_no_sense_is_refused(keel, mpirun, tiny_model, ranks, flags, words):
    flags = [tiny_model if flag == "MODEL" else flag for flag in flags]
    done = run(mpirun(ranks), keel.path, "serve", *flags, check=False)
    [error] = errors_in(done.stderr)
    assert words in error
    assert done.returncode == 1


@pytest.mark.full
def test_ranks_of_different_builds_are_refused(keel, build_dir, tiny_model):
    other = ["-np", 1, build_dir / "tests/logits", tiny_model, "CPU", "f16", 1, 1, 1]
    own = [MPIRUN, *OVER_TCP, *LOOPBACK, "-np", 1, keel.path, "plan", "-m", tiny_model]
    done = run(own, ":", *other, check=False)
    [error] = errors_in(done.stderr)
    assert re.search(r"rank 1 on \S+ runs keel logits, and rank 0 runs \d", error)


def test_a_build_without_mpi_says_so(build_dir, mpirun, tiny_model):
    program = build_dir / "tests/logits_without_mpi"
    done = run(mpirun(), program, tiny_model, "CPU", "f16", 1, 1, 1, check=False)
    assert "built without Open MPI" in errors_in(done.stderr)[0]
    assert done.returncode == 1


def test_an_ordinary_run_loads_no_mpi(serve, tiny_model):
    server = serve("-m", tiny_model, *LEAN)
    assert "libmpi" not in Path(f"/proc/{server.process.pid}/maps").read_text()


# Running and ending


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return dict(line.split(":\t", 1) for line in lines)


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_ranks_keep_to_their_plans_and_sleep_when_idle(start, deep_model, tmp_path):
    server = start(deep_model, *LEAN, "--metrics")
    assert len(continuation(server, "Hello " * 100, 20)) == 20
    metrics = server.get("/metrics").text
    pids = {"CPU": pid_of(tmp_path, 0), "rank1/CPU": pid_of(tmp_path, 1)}
    for name, pid in pids.items():
        status = process_status(pid)
        planned = sum(
            map(float, re.findall(rf'planned_bytes{{device="{name}",.*}} (\S+)', metrics))
        )
        used = float(re.search(rf'used_bytes{{device="{name}"}} (\S+)', metrics)[1])
        assert 0 < used <= planned
        assert int(status["VmHWM"].split()[0]) * 1024 <= planned
        assert status["Cpus_allowed"] == process_status("self")["Cpus_allowed"]
    before = sum(map(cpu_seconds, pids.values()))
    time.sleep(2)
    assert sum(map(cpu_seconds, pids.values())) - before < 0.1


def is_alive(pid):
    return Path(f"/proc/{pid}").exists() and process_status(pid)["State"][0] != "Z"


ENDINGS = {
    "a rank is killed": (1, signal.SIGKILL, r"rank 1 on \S+ is lost"),
    "mpirun is stopped": (None, signal.SIGTERM, None),
    "a rank is stopped": (1, signal.SIGTERM, r"rank 1 on \S+: a signal told it to stop"),
    "a rank freezes": (1, signal.SIGSTOP, r"rank 1 on \S+ is lost"),
    "rank 0 is killed": (0, signal.SIGKILL, r"rank 1: rank 0 on \S+ is lost"),
}


@pytest.mark.parametrize(
    "case",
    [*list(ENDINGS)[:2], *(pytest.param(c, marks=pytest.mark.full) for c in list(ENDINGS)[2:])],
)
def test_the_job_ends_cleanly_in_the_middle_of_an_answer(start, tiny_model, tmp_path, case):
    rank, how, words = ENDINGS[case]
    server = start(tiny_model, *LEAN, "-c", 65536, "-np", 1, "--stall-timeout", 5)
    connection = server.connect()
    body = only(ord("x")) | {"prompt": "hello", "stream": True}
    connection.request("POST", NATIVE.path, json.dumps(body))
    response = connection.getresponse()
    assert any(b'"x"' in line for line in response)
    os.kill(server.process.pid if rank is None else pid_of(tmp_path, rank), how)
    if rank != 0:
        assert b'"error"' in response.read().strip().splitlines()[-1]
    connection.close()
    assert await_end(server) != 0
    errors = errors_in(server.log)
    if how == signal.SIGSTOP:  # mpirun thaws it, and it then misses rank 0.
        errors = errors[:1]
    assert len(errors) == (1 if words else 0)
    assert all(re.search(words, error) for error in errors)
    assert not any(is_alive(pid_of(tmp_path, rank)) for rank in (0, 1))


@pytest.mark.full
def test_a_gpu_that_another_rank_loses_is_named(
    serve, keel, mpirun, emulator, tiny_model, tmp_path
):
    fault = {"KEEL_EMULATOR_FAULT": "700 cuGraphLaunch", "KEEL_EMULATOR_TRIGGER": tmp_path / "now"}
    command = [*mpirun(2, {0: ["-dev", "none"]}), keel.path, "serve"]
    server = serve("-m", tiny_model, *LEAN, "-ub", 2, command=command, env=emulator | fault)
    (tmp_path / "now").touch()
    reply = server.post(NATIVE.path, {"prompt": "hello"})
    assert reply.status >= 500
    assert await_end(server) == 1
    [error] = errors_in(server.log)
    assert re.search(r"rank 1 on \S+: CUDA lost the GPU", error)


# Across network namespaces

ADDRESSES = ["10.99.0.1", "10.99.0.2"]  # They exist only inside the two namespaces.


def ip(*args):
    return subprocess.run(["ip", *args], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def hosts(mpirun, tmp_path):
    """Two hosts with a cable between them. Gives the first's name, and mpirun on it."""
    names = [f"keel-{os.getpid()}-{i}" for i in range(2)]
    try:
        ip("netns", "add", names[0])
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs `ip netns`, and the right to use it")
    try:
        ip("netns", "add", names[1])
        ip(
            "-n",
            names[0],
            "link",
            "add",
            "cable",
            "type",
            "veth",
            "peer",
            "cable",
            "netns",
            names[1],
        )
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            for link in ("lo", "cable"):
                ip("-n", name, "link", "set", link, "up")
        in_place_of_ssh = tmp_path / "login"
        login = f'ip netns exec {names[1]} unshare --uts sh -c "hostname two; $*"'
        in_place_of_ssh.write_text(f"#!/bin/sh\nshift\nexec {login}\n")
        in_place_of_ssh.chmod(0o755)
        network = ["--mca", "plm_rsh_agent", in_place_of_ssh, "--host", ",".join(ADDRESSES)]
        yield names[0], ["ip", "netns", "exec", names[0], *mpirun(network=network)]
    finally:
        for name in names:
            left = subprocess.run(["ip", "netns", "pids", name], capture_output=True, check=False)
            for pid in left.stdout.split():
                subprocess.run(["kill", "-KILL", pid], capture_output=True, check=False)
            subprocess.run(["ip", "netns", "delete", name], check=False)


@pytest.mark.full
def test_hosts_give_exactly_the_logits_of_one_process(build_dir, hosts, tmp_path):
    path = family("qwen35moe").write(tmp_path / "m.gguf")
    logits = functools.partial(keel_logits, build_dir, path, TOKENS, "CPU", **STEPS)
    assert np.array_equal(logits(), logits(launcher=hosts[1]))


@pytest.mark.full
@pytest.mark.parametrize(("model", "width"), [("deep_model", 128), ("real_model", 576)])
def test_a_token_costs_one_hidden_state_on_the_cable(keel, hosts, request, model, width):
    """Run with -s to see the time. It is the best of many short runs, to bear a busy machine."""
    name, launcher = hosts
    count, runs = 4, 100
    asked = ["bench", "-m", request.getfixturevalue(model), "-t", 1, "-p", 0, "-n", count]
    asked += ["-r", runs, "-o", "json"]
    [alone], [spread] = keel.json(*asked), json.loads(run(launcher, keel.path, *asked).stdout)
    [link] = json.loads(ip("-n", name, "-json", "-s", "link", "show", "cable"))
    each = sum(link["stats64"][way]["bytes"] for way in ("rx", "tx")) / (runs * count)
    one, two = (min(result["samples_ns"]) / count / 1e6 for result in (alone, spread))
    print(f"a token takes {one:.2f} ms in one process and {two:.2f} ms on two, in {each:.0f} bytes")
    assert 4 * width < each < 4 * width + 2048


@pytest.mark.full
def test_a_pulled_cable_ends_both_hosts(keel, hosts, tiny_model, tmp_path):
    name, launcher = hosts
    argv = [*launcher, keel.path, "serve", "-m", tiny_model, *LEAN, "--stall-timeout", 5]
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(
            subprocess.Popen(list(map(str, argv)), env=environment(), **options)
        )
        stack.callback(job.kill)
        assert any(line.startswith("ready") for line in job.stderr)
        ip("-n", name, "link", "set", "cable", "down")
        assert "rank 1 on two is lost" in next(line for line in job.stderr if "error" in line)
        deadline = time.monotonic() + 60
        while any(is_alive(pid_of(tmp_path, rank)) for rank in (0, 1)):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        ip("-n", name, "link", "set", "cable", "up")  # mpirun waits to hear from its own daemon.
        assert job.wait(timeout=120) != 0
