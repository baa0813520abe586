"""Where tinygrad's emulator departs from AMD's manuals, and what amd_machine.py does about it.

`while_compiling` corrects how it compiles an instruction. `repair` may rewrite the loaded copy of
one, and gives a function to run around it. `replace` gives one to run instead.
"""

import contextlib
import ctypes
import itertools
from ctypes import addressof
from unittest import mock

from test.mockgpu.amd import emu

VECTOR_OPERAND, ZERO_OPERAND, LITERAL_OPERAND = 256, 128, 255
EXEC = 126


def set_field(inst, field, value, address):
    place = getattr(type(inst), field)
    word = int.from_bytes(ctypes.string_at(address, 8), "little")
    word = word & ~(place.mask << place.lo) | value << place.lo
    ctypes.memmove(address, word.to_bytes(8, "little"), 8)


def get_field(inst, field):
    place = getattr(type(inst), field)
    return int.from_bytes(inst.to_bytes(), "little") >> place.lo & place.mask


def keep_other_half(is_high):
    """It lets a load of half a register from shared memory fill the whole register."""
    write = emu._Ctx.wvgpr_dyn

    def write_half(context, register, lane, value, mask):
        old, half = context.rvgpr_dyn(register, lane), value & emu._c(0xFFFF)
        if is_high:
            return write(context, register, lane, old & emu._c(0xFFFF) | half << emu._c(16), mask)
        return write(context, register, lane, old & emu._c(0xFFFF0000) | half, mask)

    return mock.patch.object(emu._Ctx, "wvgpr_dyn", write_half)


def no_half_registers():
    """It takes v128 and up for upper halves, as RDNA 3 does. Move that limit out of reach."""
    constant = emu._c
    limits = (128, VECTOR_OPERAND + 128)
    return mock.patch.object(emu, "_c", lambda n, *kind: constant(n + 512 * (n in limits), *kind))


def signs_of_parts(inst, name):
    """It ignores negation and absolute value on part of a register (SDWA)."""
    select, operands = emu._sdwa_select, itertools.cycle(("src0", "src1"))
    bits = 16 if name.removesuffix("_E32").endswith("F16") else 32

    def select_with_sign(*arguments):
        operand = next(operands)
        signs = (getattr(inst, f"{operand}_{change}") for change in ("abs", "neg"))
        return emu._apply_src_mods(select(*arguments), 0, *signs, bits)

    return mock.patch.object(emu, "_sdwa_select", select_with_sign)


def while_compiling(inst, arch):
    name, kind = emu._op_name(inst), type(inst).__name__.removesuffix("_LIT")
    if arch == "cdna" and kind in ("VOP1", "VOP2", "VOPC") and "16" in name:
        return no_half_registers()
    if "SDWA" in kind:
        return signs_of_parts(inst, name)
    if name.startswith("DS_") and "_D16" in name:
        return keep_other_half(name.endswith("_HI"))
    return contextlib.nullcontext()


def move_in_place(inst, address, lanes):
    """It moves lane by lane, so late lanes would read what early ones wrote. Read from a copy."""
    size, source = 4 * lanes, get_field(inst, "vsrc0")
    spare = source ^ 1
    set_field(inst, "vsrc0", spare, address)

    def run(step, wave):
        at = addressof(wave.vectors)
        kept = ctypes.string_at(at + spare * size, size)
        ctypes.memmove(at + spare * size, at + source * size, size)
        step(wave)
        ctypes.memmove(at + spare * size, kept, size)

    return run


def product_from_zero(inst, address, lanes):
    """It takes the constant 0 for a register. Add to a cleared result instead."""
    size, result = 4 * lanes, get_field(inst, "vdst")
    set_field(inst, "src2", VECTOR_OPERAND + result, address)

    def run(step, wave):
        ctypes.memset(addressof(wave.vectors) + result * size, 0, 8 * size)
        step(wave)

    return run


def lanes_by_literal(address):
    """It takes a literal for a scalar register. Put the literal there."""
    literal = ctypes.c_uint32.from_address(address + 8).value

    def run(step, wave):
        wave.scalars[LITERAL_OPERAND] = literal
        step(wave)

    return run


def gather_lanes(inst):
    """On waves of 64 it ignores which lanes are switched off. This one is done here instead."""
    result, places, data = (64 * get_field(inst, field) for field in ("vdst", "addr", "data0"))
    offset = get_field(inst, "offset1") << 8 | get_field(inst, "offset0")

    def run(wave):
        mask = wave.scalars[EXEC] | wave.scalars[EXEC + 1] << 32
        active = [lane for lane in range(64) if mask >> lane & 1]
        values = wave.vectors[data : data + 64]
        for lane in active:
            source = (wave.vectors[places + lane] + offset) // 4 % 64
            wave.vectors[result + lane] = values[source] if mask >> source & 1 else 0
        wave.counter.value += 8

    return run


def repair(inst, name, address, lanes):
    if "DPP" in type(inst).__name__ and get_field(inst, "vdst") == get_field(inst, "vsrc0"):
        return move_in_place(inst, address, lanes)
    if "WMMA" in name and get_field(inst, "src2") == ZERO_OPERAND:
        return product_from_zero(inst, address, lanes)
    if "PERMLANE" in name and inst.size() > 8:
        return lanes_by_literal(address)
    return None


def read_counter(inst):
    """It lacks this instruction, and the next one."""
    pair = get_field(inst, "sdst")

    def run(wave):
        wave.counter.value += 4
        wave.scalars[pair + 1], wave.scalars[pair] = divmod(wave.counter.value, 1 << 32)

    return run


def write_counter(inst):
    pair = get_field(inst, "ssrc0")

    def run(wave):
        wave.counter.value = wave.scalars[pair + 1] << 32 | wave.scalars[pair]

    return run


def replace(inst, name, lanes):
    if name == "DS_BPERMUTE_B32" and lanes == 64:
        return gather_lanes(inst)
    if name == "S_GETPC_B64":
        return read_counter(inst)
    if name == "S_SETPC_B64":
        return write_counter(inst)
    return None
