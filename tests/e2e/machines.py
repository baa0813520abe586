"""Writes the kernel's files for made-up machines, for keel to read under $KEEL_HOST_ROOT.

No tree was captured from hardware. Each has the chip and memory of a machine on which owners met
trouble, in the formats of the kernel's source; addresses, ids and idle use are invented.

    root = machines.write(tmp_path, machines.STRIX_HALO)
    keel("doctor", env={"KEEL_HOST_ROOT": root})
"""

import mmap
from dataclasses import dataclass
from pathlib import Path

MIB, GIB = 1 << 20, 1 << 30


@dataclass(frozen=True)
class Card:
    chip: str  # empty if ROCm has no node for it
    product: int
    compute_units: int
    vram: int
    bus: int = 0x03
    gtt: int | None = None  # by default, the ttm limit
    vram_used: int = 256 * MIB
    gtt_used: int = 32 * MIB
    vendor: int = 0x1002
    driver: str = "amdgpu"

    @property
    def address(self):
        return f"0000:{self.bus:02x}:00.0"

    @property
    def kfd_id(self):
        return 40000 + self.bus


@dataclass(frozen=True)
class Machine:
    cards: tuple[Card, ...]
    ram: int
    available: int | None = None  # by default, all but 3 GiB
    ttm_limit: int | None = None  # by default, half of RAM
    ttm_module: str = "ttm"
    gttsize_mib: int = -1
    system: str = "Ubuntu 24.04.3 LTS"


RADEON_8060S = Card("gfx1151", 0x1586, 40, 2 * GIB, bus=0xC5)

RADEON_680M = Machine(
    (Card("gfx1035", 0x1681, 12, 2 * GIB, bus=0x64),), 30 * GIB, system="NixOS 25.11 (Xantusia)"
)
# 128 GB with a 2 GB carve-out: with the GTT limit raised, and as installed.
STRIX_HALO = Machine((RADEON_8060S,), 124 * GIB, ttm_limit=120 * GIB)
STRIX_HALO_STOCK = Machine((RADEON_8060S,), 124 * GIB)
RX_9060_XT = Machine((Card("gfx1200", 0x7590, 32, 16304 * MIB),), 31 * GIB)
RX_7800_XT = Machine((Card("gfx1101", 0x747E, 60, 16368 * MIB),), 62 * GIB)
RX_7900_XTX = Machine((Card("gfx1100", 0x744C, 96, 24560 * MIB),), 62 * GIB)
RX_6900_XT = Machine((Card("gfx1030", 0x73BF, 80, 16368 * MIB),), 31 * GIB)
MI50 = Machine((Card("gfx906", 0x66A1, 60, 32752 * MIB),), 62 * GIB)


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def properties(**values):
    return "\n".join(f"{key} {value}" for key, value in values.items())


def write_kfd_node(node, card, render_minor):
    major, minor, step = int(card.chip[3:-2]), int(card.chip[-2], 16), int(card.chip[-1], 16)
    simds = 4 if major == 9 else 2
    put(node / "gpu_id", card.kfd_id)
    text = properties(
        cpu_cores_count=0,
        simd_count=card.compute_units * simds,
        wave_front_size=64 if major == 9 else 32,
        simd_per_cu=simds,
        gfx_target_version=major * 10000 + minor * 100 + step,
        vendor_id=card.vendor,
        device_id=card.product,
        location_id=card.bus << 8,
        domain=0,
        drm_render_minor=render_minor,
    )
    put(node / "properties", text)


def write_card(root, card, index, ttm_limit):
    device = root / "sys/bus/pci/devices" / card.address
    put(device / "class", "0x030000")
    put(device / "vendor", f"{card.vendor:#06x}")
    put(device / "device", f"{card.product:#06x}")
    put(device / "revision", "0xc1")
    bound = f"DRIVER={card.driver}\n" if card.driver else ""
    put(device / "uevent", f"{bound}PCI_CLASS=30000\nPCI_SLOT_NAME={card.address}")
    if card.driver in {"", "vfio-pci"}:
        return
    for node in (f"card{index}", f"renderD{128 + index}"):
        (device / "drm" / node).mkdir(parents=True, exist_ok=True)
        put(root / "dev/dri" / node)
    if card.driver != "amdgpu":
        return
    put(device / "mem_info_vram_total", card.vram)
    put(device / "mem_info_vram_used", card.vram_used)
    put(device / "mem_info_gtt_total", card.gtt or ttm_limit)
    put(device / "mem_info_gtt_used", card.gtt_used)
    put(device / "gpu_busy_percent", 0)
    if card.chip:
        nodes = root / "sys/devices/virtual/kfd/kfd/topology/nodes"
        put(nodes / "0/properties", properties(cpu_cores_count=16, simd_count=0, location_id=0))
        write_kfd_node(nodes / str(index + 1), card, 128 + index)
        put(root / "dev/kfd")


def write(folder, machine):
    """Writes the machine's sys, proc, dev and etc into `folder`, and returns that."""
    root = Path(folder)
    available = machine.ram - 3 * GIB if machine.available is None else machine.available
    ttm_limit = machine.ttm_limit or machine.ram // 2
    meminfo = f"MemTotal: {machine.ram >> 10:14} kB\nMemAvailable: {available >> 10:10} kB"
    put(root / "proc/meminfo", meminfo)
    put(root / "proc/sys/kernel/osrelease", "6.17.0")
    put(root / "etc/os-release", f'PRETTY_NAME="{machine.system}"')
    put(root / "sys/bus/pci/devices/0000:00:00.0/class", "0x060000")  # a bridge
    modules = root / "sys/module"
    put(modules / machine.ttm_module / "parameters/pages_limit", ttm_limit // mmap.PAGESIZE)
    put(modules / "amdgpu/parameters/gttsize", machine.gttsize_mib)
    for index, card in enumerate(machine.cards):
        write_card(root, card, index, ttm_limit)
    return root


def add_process(root, pid, name, rss=0):
    put(root / f"proc/{pid}/comm", name)
    put(root / f"proc/{pid}/status", f"Name:\t{name}\nVmRSS:\t{rss >> 10:8} kB")
    put(root / f"proc/{pid}/fdinfo/0", "pos:\t0\nflags:\t02")
    (root / f"proc/{pid}/fd").mkdir()
    (root / f"proc/{pid}/fd/0").symlink_to("/dev/null")


def add_descriptor(root, pid, fd, card, client, vram=0, gtt=0, key="memory"):
    """An open render node. Newer kernels also have the key `resident`."""
    lines = [
        "pos:\t0",
        "drm-driver:\tamdgpu",
        f"drm-client-id:\t{client}",
        f"drm-pdev:\t{card.address}",
        f"drm-{key}-vram:\t{vram >> 10} KiB",
        f"drm-{key}-gtt: \t{gtt >> 10} KiB",
    ]
    put(root / f"proc/{pid}/fdinfo/{fd}", "\n".join(lines))
    (root / f"proc/{pid}/fd/{fd}").symlink_to("/dev/dri/renderD128")


def add_rocm_use(root, pid, card, size):
    put(root / f"sys/class/kfd/kfd/proc/{pid}/vram_{card.kfd_id}", size)
