"""Reads AMD code objects: LLVM's AMDGPUUsage describes the ELF file and its kernel descriptors."""

import re
import struct
from dataclasses import dataclass

LOADED_SEGMENT, SYMBOL_TABLE = 1, 2
# In the notes, which are MessagePack with sorted keys: a number, and then a short string.
THREADS_AND_NAME = rb"\.max_flat_workgroup_size(?:\xcd(..)|\xcc?(.))\xa5\.name.(\w+)"


@dataclass(frozen=True)
class Kernel:
    threads: int
    entry: int
    code_bytes: int
    shared_bytes: int
    scratch_bytes: int
    argument_bytes: int
    rsrc1: int
    rsrc2: int
    properties: int

    @property
    def wave_lanes(self):
        return 32 if self.properties >> 10 & 1 else 64

    @property
    def registers(self):
        """The vector registers that a lane is given."""
        return (self.rsrc1 % 64 + 1) * (8 if self.wave_lanes == 32 else 4)

    @property
    def uses_stack(self):
        return bool(self.rsrc2 & 1 or self.properties >> 11 & 1)


def file_size(header):
    """The section table is the last thing in the file."""
    (table,) = struct.unpack_from("<Q", header, 0x28)
    (count,) = struct.unpack_from("<H", header, 0x3C)
    return table + 64 * count


class CodeObject:
    def __init__(self, elf):
        self.elf = elf
        self.version = elf[8] + 2
        self.machine = elf[0x30]
        self.memory = self._load()
        symbols = self._symbols()
        self.kernels = {}
        for wide, narrow, name in re.findall(THREADS_AND_NAME, elf, re.DOTALL):
            threads = int.from_bytes(wide or narrow, "big")
            self.kernels[name.decode()] = self._kernel(name.decode(), threads, symbols)

    def words(self, kernel):
        return struct.unpack_from(f"<{kernel.code_bytes // 4}I", self.memory, kernel.entry)

    def _load(self):
        (table,) = struct.unpack_from("<Q", self.elf, 0x20)
        (count,) = struct.unpack_from("<H", self.elf, 0x38)
        memory = bytearray()
        for at in range(table, table + 56 * count, 56):
            kind, offset, address, size = struct.unpack_from("<I4xQQ8xQ", self.elf, at)
            if kind == LOADED_SEGMENT:
                memory += bytes(address - len(memory)) + self.elf[offset : offset + size]
        return memory

    def _symbols(self):
        (table,) = struct.unpack_from("<Q", self.elf, 0x28)
        sections = [
            struct.unpack_from("<4xI16xQQI", self.elf, at)
            for at in range(table, file_size(self.elf), 64)
        ]
        _, first, size, names = next(s for s in sections if s[0] == SYMBOL_TABLE)
        found = {}
        for at in range(first, first + size, 24):
            name_at, address, length = struct.unpack_from("<I4xQQ", self.elf, at)
            name_at += sections[names][1]
            found[self.elf[name_at : self.elf.index(0, name_at)].decode()] = address, length
        return found

    def _kernel(self, name, threads, symbols):
        (_, code_bytes), (at, _) = symbols[name], symbols[f"{name}.kd"]
        shared, scratch, arguments, entry = struct.unpack_from("<III4xq", self.memory, at)
        settings = struct.unpack_from("<IIH", self.memory, at + 48)
        return Kernel(threads, at + entry, code_bytes, shared, scratch, arguments, *settings)
