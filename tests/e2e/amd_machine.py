"""Runs the machine code of AMD code objects under tinygrad's emulator.

It lives inside the test libamdhip64 (see tests/emulator/amd_machine.h), and acts as the GPU's
dispatcher. What each instruction does is tinygrad's, which takes it from the pseudocode in AMD's
manuals, but for the faults that amd_errata.py works around.
"""

import ctypes
import functools
import itertools
import mmap
import os
import pickle
from ctypes import addressof, c_uint32, c_uint64, c_void_p
from pathlib import Path

import amd_errata
from code_object import CodeObject, file_size
from test.mockgpu.amd import emu

GFX12_MACHINES = {0x48, 0x4E, 0x59}
SHARED_BYTES = 1 << 33  # tinygrad follows any address, even in a lane that is switched off
MAP_NORESERVE = 0x4000
MAX_WAVES = 32
STEP = ctypes.CFUNCTYPE(None, *[c_void_p] * 6)


class Instruction(ctypes.Structure):
    _fields_ = (("run", c_void_p), ("takes", ctypes.c_uint8 * 8))


class Wave:
    def __init__(self, shared):
        self.scalars = (c_uint32 * emu.SGPR_COUNT)()
        self.vectors = (c_uint32 * (256 * 64))()
        ctypes.memset(self.vectors, 0xFF, ctypes.sizeof(self.vectors))
        self.counter = c_uint64.from_buffer(self.scalars, 4 * emu.PC_LO_IDX)
        # In tinygrad's order. Global memory starts at address 0; there is no scratch.
        vectors = addressof(self.vectors)
        self.memories = (c_void_p * 6)(addressof(self.scalars), vectors, 0, shared, 0, vectors)


class Forms:
    """tinygrad compiles one function for all instructions that differ only in their operands.

    That takes most of a run's time, so runs share the functions through $KEEL_EMULATOR_FORMS.
    """

    def __init__(self, arch):
        self.arch = arch
        self.folder = Path(os.environ["KEEL_EMULATOR_FORMS"]) / arch
        self.folder.mkdir(parents=True, exist_ok=True)
        self.by_mask = {}
        self.loaded = []
        self.decode = functools.cache(lambda code: emu.decode_inst(code, arch))
        for path in self.folder.glob("*.form"):
            self.add(*pickle.loads(path.read_bytes()))

    def add(self, kind, mask, fixed_bits, library, takes):
        self.loaded.append(emu.Device["CPU"].runtime(library))
        entry = Instruction(self.loaded[-1].addr, takes)
        self.by_mask.setdefault(kind, {}).setdefault(mask, {})[fixed_bits] = entry
        return entry

    def find(self, inst, code):
        kind, bits = (type(inst).__name__, len(code)), int.from_bytes(code, "little")
        for mask, entries in self.by_mask.get(kind, {}).items():
            if bits & mask in entries:
                return entries[bits & mask]
        with amd_errata.while_compiling(inst, self.arch):
            program, _ = emu._get_runner(code + bytes(4), self.arch)
        _, fixed_bits, mask, _, _ = emu._canonical_runner_cache[-1]
        form = kind, mask, fixed_bits, program.to_elf(), tuple(program.arg.globals)
        draft = self.folder / str(os.getpid())
        draft.write_bytes(pickle.dumps(form))
        draft.rename(self.folder / f"{kind[0]}-{fixed_bits:x}.form")
        return self.add(*form)


class Program:
    """A loaded code object. Instructions are compiled when a wave first reaches them."""

    def __init__(self, image):
        self.object = CodeObject(ctypes.string_at(image, file_size(ctypes.string_at(image, 64))))
        self.lanes = next(iter(self.object.kernels.values())).wave_lanes
        self.arch = "rdna4" if self.object.machine in GFX12_MACHINES else "rdna3"
        if self.lanes == 64:
            self.arch = "cdna"
        self.forms = Forms(self.arch)
        self.memory = ctypes.create_string_buffer(bytes(self.object.memory))
        self.base = addressof(self.memory)
        self.code = (Instruction * (len(self.memory) // 4 + 1))()
        self.stops = {}  # by address: what Python has to do there

    def compile(self, address):
        inst = self.forms.decode(ctypes.string_at(address, 12))
        name = emu._op_name(inst)
        if name == "S_ENDPGM":
            self.stops[address] = lambda wave: "ended"
        elif name in ("S_BARRIER", "S_BARRIER_WAIT"):
            self.stops[address] = pass_barrier
        elif replacement := amd_errata.replace(inst, name, self.lanes):
            self.stops[address] = replacement
        else:
            repair = amd_errata.repair(inst, name, address, self.lanes)
            entry = self.forms.find(inst, ctypes.string_at(address, inst.size()))
            if repair:
                self.stops[address] = functools.partial(repair, functools.partial(step, entry))
            else:
                self.code[(address - self.base) // 4] = entry


def step(entry, wave):
    STEP(entry.run)(*(wave.memories[at] for at in entry.takes[:6]))


def pass_barrier(wave):
    wave.counter.value += 4
    return "waiting"


class Machine:
    def __init__(self, run_wave):
        self.run_wave = ctypes.CFUNCTYPE(c_uint64, c_void_p, c_void_p, c_void_p, c_uint64)(run_wave)
        self.program = functools.cache(Program)
        self.first_state = functools.cache(self._first_state)
        self.arguments = (c_uint64 * 512)()
        self.mapping = mmap.mmap(-1, SHARED_BYTES, mmap.MAP_PRIVATE | MAP_NORESERVE)
        self.shared = addressof(ctypes.c_char.from_buffer(self.mapping))
        self.waves = [Wave(self.shared) for _ in range(MAX_WAVES)]
        self.launched = set()

    def launch(self, image, name, grid, threads, arguments, argument_bytes):
        program = self.program(image)
        kernel = program.object.kernels[name]
        assert (kernel.threads, kernel.argument_bytes) == (threads, argument_bytes), name
        ctypes.memmove(self.arguments, arguments, argument_bytes)
        if name not in self.launched:
            self.launched.add(name)
            os.write(1, f"launched {name}\n".encode())
        for z, y, x in itertools.product(*map(range, reversed(grid))):
            self.run_block(program, kernel, (x, y, z), threads)

    def _first_state(self, program, kernel, block, first_thread, threads):
        """The scalar registers and v0, as the kernel's descriptor asks for them."""
        assert kernel.properties & 0x7E == 8, "it wants more than its arguments"
        pointer = addressof(self.arguments)
        user_data = [0] * 4 * (kernel.properties & 1) + [pointer % 2**32, pointer >> 32]
        state = emu._init_wave(
            *(program.base + kernel.entry, first_thread, threads, threads, 1, 1, pointer),
            *(kernel.rsrc2, 0, program.arch, *block, user_data, program.lanes),
        )
        return bytes(state._sgpr_mv), bytes(state._vgpr_mv[: program.lanes])

    def run_block(self, program, kernel, block, threads):
        ctypes.memset(self.shared, 0xFF, kernel.shared_bytes)
        waves = self.waves[: -(-threads // program.lanes)]
        for i, wave in enumerate(waves):
            scalars, ids = self.first_state(program, kernel, block, i * program.lanes, threads)
            ctypes.memmove(wave.scalars, scalars, len(scalars))
            ctypes.memmove(wave.vectors, ids, len(ids))
        while waves:
            waves = [wave for wave in waves if self.run_to_barrier(program, wave)]

    def run_to_barrier(self, program, wave):
        """False if the wave ended instead."""
        counter = addressof(wave.counter)
        while True:
            address = self.run_wave(wave.memories, counter, program.code, program.base)
            if address not in program.stops:
                program.compile(address)
            elif outcome := program.stops[address](wave):
                return outcome == "waiting"
