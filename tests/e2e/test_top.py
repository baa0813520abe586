"""keel top, on made-up machines and beside a real server."""

import json
import os
import pty
import signal
import subprocess
from dataclasses import replace

import machines
import pytest
from harness import environment
from machines import GIB, MIB, RADEON_8060S, add_descriptor, add_process, add_rocm_use

RADEON = machines.RX_7800_XT.cards[0]


def sample(keel, root):
    return keel.json("top", "--json", env={"KEEL_HOST_ROOT": root})


def uses(process):
    return [(use["address"], use["vram_bytes"], use["gtt_bytes"]) for use in process["gpus"]]


def test_use_by_device_and_by_process(keel, tmp_path):
    cards = (replace(RADEON, vram_used=5 * GIB), RADEON_8060S)
    root = machines.write(tmp_path, replace(machines.STRIX_HALO, cards=cards))
    add_process(root, 10, "shell")
    add_process(root, 11, "desk\033[2Jtop", rss=GIB)
    add_descriptor(root, 11, 3, RADEON, client=1, vram=100 * MIB, gtt=MIB)
    add_descriptor(root, 11, 4, RADEON, client=1, vram=100 * MIB, gtt=MIB)  # from dup()
    add_descriptor(root, 11, 5, RADEON, client=2, vram=28 * MIB, key="resident")
    add_descriptor(root, 11, 6, RADEON_8060S, client=1, gtt=7 * MIB)
    add_process(root, 12, "counted twice")
    add_descriptor(root, 12, 3, RADEON, client=3, vram=4 * GIB)
    add_rocm_use(root, 12, RADEON, 4 * GIB)
    add_process(root, 13, "only in kfd")
    add_rocm_use(root, 13, RADEON_8060S, 60 * GIB)
    machines.put(root / "proc/14/status", "VmRSS: 4 kB")  # another user's

    report = sample(keel, root)
    assert [gpu["vram_used_bytes"] for gpu in report["gpus"]] == [5 * GIB, 256 * MIB]
    assert report["host"] == {"total_bytes": 124 * GIB, "used_bytes": 3 * GIB}
    assert [(process["pid"], uses(process)) for process in report["processes"]] == [
        (13, [(RADEON_8060S.address, 0, 60 * GIB)]),
        (12, [(RADEON.address, 4 * GIB, 0)]),
        (11, [(RADEON.address, 128 * MIB, MIB), (RADEON_8060S.address, 0, 7 * MIB)]),
    ]
    assert report["processes"][2]["host_bytes"] == GIB
    assert report["unreadable"] == 1
    text = keel("top", env={"KEEL_HOST_ROOT": root}).stdout
    assert "VRAM   5.00 of  15.98" in text
    assert "\033" not in text


def test_a_running_keel_shows_its_plan(keel, serve, tiny_model):
    flags = ["-m", tiny_model, "-c", 256, "-dev", "none"]
    server = serve(*flags)

    def entries():
        return [
            p for p in keel.json("top", "--json")["processes"] if p["pid"] == server.process.pid
        ]

    (process,) = entries()
    planned = keel.json("plan", "--json", *flags)["devices"][0]
    assert process["plan"]["devices"][0]["weights_bytes"] == planned["weights_bytes"]
    assert process["host_bytes"] > planned["weights_bytes"]
    assert "tiny.gguf: 0 of 3 layers on the GPU, context 256" in keel("top", "--once").stdout
    server.stop(signal.SIGKILL, expect=-signal.SIGKILL)
    assert entries() == []


@pytest.mark.parametrize(
    ("machine", "vram", "gtt", "cache_on", "verdicts"),
    [
        (machines.STRIX_HALO, 0, 11, "Vulkan0", ["it is in GTT"]),
        (machines.STRIX_HALO, 0, 10, "CPU", ["leave out --no-kv-offload", "it is in GTT"]),
        (machines.RX_7800_XT, 11, 3, "Vulkan0", []),
        (machines.RX_7800_XT, 7, 4, "Vulkan0", ["moved weights from VRAM to GTT"]),
    ],
)
def test_is_it_on_the_gpu(keel, tmp_path, machine, vram, gtt, cache_on, verdicts):
    devices = [{"name": name, "weights_bytes": 10 * GIB} for name in ("rank1/CPU", "Vulkan0")]
    devices.append({"name": "CPU"})
    devices = [entry | {"kv_bytes": GIB * (entry["name"] == cache_on)} for entry in devices]
    plan = {"model": "/m/big.gguf", "n_layers": 37, "n_gpu_layers": 37, "devices": devices}
    root = machines.write(tmp_path, machine)
    add_process(root, 7, "keel")
    add_descriptor(root, 7, 3, machine.cards[0], client=1, vram=vram * GIB, gtt=gtt * GIB)
    published = tmp_path / "memfd:keel-plan (deleted)"
    published.write_text(json.dumps(plan))
    (root / "proc/7/fd/4").symlink_to(published)
    text = keel("top", env={"KEEL_HOST_ROOT": root}).stdout
    assert "big.gguf: 37 of 37 layers on the GPU" in text
    lines = text.split("plan for CPU")[1].splitlines()[1:]
    assert len(lines) == len(verdicts)
    assert all(words in line for words, line in zip(verdicts, lines, strict=True))


def test_a_terminal_is_kept_up_to_date(keel, tmp_path):
    root = machines.write(tmp_path, machines.RX_7800_XT)
    ours, theirs = pty.openpty()
    env = environment({"KEEL_HOST_ROOT": root})
    with subprocess.Popen(keel.argv("top", "-d", 0.1), stdout=theirs, env=env) as top:
        os.close(theirs)
        try:
            for used in (3, 9):
                machines.put(
                    root / f"sys/bus/pci/devices/{RADEON.address}/mem_info_vram_used", used * GIB
                )
                seen = b""
                while f"VRAM   {used}.00".encode() not in seen:
                    seen += os.read(ours, 4096)
                    assert len(seen) < 100_000
        finally:
            top.terminate()  # SIGINT is ignored in a job that a script has put in the background
    os.close(ours)
    assert top.returncode == -signal.SIGTERM
