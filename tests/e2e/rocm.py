"""Made-up AMD machines, whose GPUs are behind the emulated libamdhip64."""

import shutil
from dataclasses import replace

import machines
import pytest
from machines import MIB

APUS = {"gfx1035", "gfx1036", "gfx1103", "gfx1150", "gfx1151"}
LIBRARIES = ["libamdhip64.so.7", "libhsa-runtime64.so.1", "libamd_comgr.so.2"]
CUDA_BUS = 0xE0  # where the emulated libcuda has its first card


def with_card(machine, **changes):
    return replace(machine, cards=(replace(machine.cards[0], **changes),))


def pool_mib(machine, card):
    """What a recent kernel lets ROCm have."""
    limit = machine.ttm_limit or machine.ram // 2
    in_gtt = card.chip in APUS and card.vram < (card.gtt or limit)
    return (limit if in_gtt else card.vram) // MIB


class Rocm:
    """Each test has one, with a folder of its own."""

    def __init__(self, build_dir, folder):
        self.build_dir, self.folder = build_dir, folder
        self.libraries = build_dir / "tests/emulator/rocm/lib"
        self.root = folder / "root"
        if not (self.libraries / LIBRARIES[0]).exists():
            pytest.skip("this build has no HIP back end")

    def need(self, *targets):
        for target in targets:
            if not (self.build_dir / "kernels" / f"{target}.co").exists():
                pytest.skip(f"this build has no code object for {target}")

    def install(self, folder, broken=False, only=LIBRARIES):
        """A copy of the runtime. If it is `broken`, what uses its parts cannot create a stream."""
        folder.mkdir(parents=True)
        for name in only:
            shutil.copy(self.libraries / name, folder)
        if broken:
            (folder / "broken").touch()
        return folder

    def machine(self, machine, installed=True, targets=None, **emulator):
        """The environment for keel on that machine. `emulator` sets KEEL_EMULATOR_ variables."""
        cards = machine.cards
        self.need(*([card.chip for card in cards] if targets is None else targets))
        machines.write(self.root, machine)
        if installed and not (self.root / "opt/rocm").exists():
            (self.root / "opt").mkdir(exist_ok=True)
            (self.root / "opt/rocm").symlink_to(self.libraries.parent)
        pools = [pool_mib(machine, card) for card in cards]
        lists = {
            "chip": [card.chip for card in cards],
            "bus": [card.bus for card in cards],
            "mib": pools,
            "apu_mib": [mib * (card.chip in APUS) for card, mib in zip(cards, pools, strict=True)],
        }
        settings = {name: ",".join(map(str, items)) for name, items in lists.items()} | emulator
        unset = [
            *("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
            *("ROCM_PATH", "HIP_PATH", "LD_LIBRARY_PATH", "HSA_OVERRIDE_GFX_VERSION"),
        ]
        return (
            dict.fromkeys(unset)
            | {"KEEL_HOST_ROOT": self.root, "XDG_CACHE_HOME": self.folder / "cache"}
            | {f"KEEL_EMULATOR_{name.upper()}": value for name, value in settings.items()}
        )

    def other_driver(self):
        """The emulated libcuda, as a second way to the card on CUDA_BUS, as Vulkan would be."""
        return {"LD_LIBRARY_PATH": self.build_dir / "tests/emulator"}
