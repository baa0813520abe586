"""Timing the kernels' variants at start-up, on an emulated Radeon with a clock of its own."""

import re

import pytest
from machines import RX_9060_XT
from rocm import Rocm, with_card

TIMED = "ROCm0: timed its kernel variants, and chose "
KEPT = "ROCm0: kernel variants as timed before: "
FEW_BLOCKS = "matvec_blocks=0 batch_blocks=0 attend_blocks=0 small_tiles=0 no_thin=1"
MANY_BLOCKS = "matvec_blocks=2 batch_blocks=2 attend_blocks=2 small_tiles=1 no_thin=0"
ASK = ["-p", "Hi", "-n", 3, "--temp", 0, "-t", 1, "-ub", 8, "--no-warmup", "-v"]
# A cache that makes the plan large enough to time in. The emulator only counts so much memory.
LARGE = ["-c", 1 << 19]


@pytest.fixture
def rocm(build_dir, tmp_path):
    return Rocm(build_dir, tmp_path)


@pytest.fixture
def start(keel, rocm, tiny_model):
    """Gives the finished run."""

    def start(*flags, machine=RX_9060_XT, env=None, check=True, **emulator):
        env = rocm.machine(machine, dry_mib=200, **emulator) | (env or {})
        return keel("run", "-m", tiny_model, "-dev", "ROCm0", *ASK, *flags, env=env, check=check)

    return start


def kept_files(rocm):
    return sorted(rocm.folder.glob("cache/keel/variants-*"))


@pytest.mark.parametrize(
    ("emulator", "best"), [({}, FEW_BLOCKS), ({"wide": 1}, MANY_BLOCKS)], ids=["narrow", "wide"]
)
def test_the_fastest_variants_are_chosen_once(start, rocm, emulator, best):
    assert TIMED + best in start(*LARGE, **emulator).stderr
    assert [path.read_text() for path in kept_files(rocm)] == [best + "\n"]
    again = start(*LARGE, **({} if emulator else {"wide": 1})).stderr
    assert KEPT + best in again
    assert TIMED not in again


def test_chosen_variants_give_the_same_answer(keel, start, tiny_model):
    """A small model runs for real, with what a large one chose."""
    start(*LARGE, wide=1)
    done = start("-c", 256)
    assert KEPT + MANY_BLOCKS in done.stderr
    assert done.stdout == keel("run", "-m", tiny_model, "-dev", "none", *ASK, "-c", 256).stdout


def test_a_plan_too_small_to_time_in_keeps_the_defaults(start, rocm):
    assert "variants" not in start("-c", 256).stderr
    assert kept_files(rocm) == []


def test_timing_takes_no_memory_of_its_own(start):
    """The runtime fails the allocation after the last one of a start that times nothing."""
    start(*LARGE)
    allowed = next(
        n
        for n in range(1, 9)
        if not start(*LARGE, fault=f"2 hipMalloc {n}", check=False).returncode
    )
    assert TIMED in start(*LARGE, rocm=70200000, fault=f"2 hipMalloc {allowed}").stderr


def test_another_driver_or_chip_is_timed_anew(start, rocm):
    start(*LARGE)
    assert TIMED in start(*LARGE, rocm=70200000).stderr
    assert TIMED in start(*LARGE, machine=with_card(RX_9060_XT, chip="gfx1151")).stderr
    assert len(kept_files(rocm)) == 3


def test_a_chip_without_matrix_units_never_gets_thin_tiles(start, rocm):
    machine = with_card(RX_9060_XT, chip="gfx1030")
    assert "no_thin=1" in start(*LARGE, machine=machine).stderr
    (path,) = kept_files(rocm)
    path.write_text(MANY_BLOCKS + "\n")
    assert "no_thin=1" in start(*LARGE, machine=machine).stderr


def test_a_damaged_choice_is_timed_anew(start, rocm):
    start(*LARGE)
    (path,) = kept_files(rocm)
    for damaged in ["", FEW_BLOCKS[:30], FEW_BLOCKS[:-1] + "2", re.sub("[a-z]", "x", FEW_BLOCKS)]:
        path.write_text(damaged + "\n")
        assert TIMED in start(*LARGE).stderr
        assert path.read_text() == FEW_BLOCKS + "\n"


def test_a_cache_folder_that_cannot_be_made_stops_nothing(start, tmp_path):
    (tmp_path / "file").touch()
    log = start(*LARGE, env={"XDG_CACHE_HOME": tmp_path / "file"}).stderr
    assert "the next start will time the kernels again" in log


def test_a_failure_while_timing_is_reported(start, rocm):
    done = start(*LARGE, fault="1 hipEventElapsedTime 5", check=False)
    assert done.returncode == 1
    assert "HIP could not time a kernel" in done.stderr
    assert kept_files(rocm) == []
