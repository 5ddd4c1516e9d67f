"""The numbers, names and structures of the dump formats.

Source: hicann/runtime (printf.cc, dump_printf.cpp) and asc-devkit (asc_debug_types.h).
"""

import struct
from enum import IntEnum

from ..errors import AscvizError
from ..hardware import FORMATS, Format, get_format

LEGACY_MAGIC = 0x5AA5BCCD
RING_MAGIC = 0xAE86
LEGACY_SIZE = 1 << 20
RING_SIZE = 1 << 15
OVERFLOW_FLAG = 7
MAX_RANK = 8
MAX_CORE = 2**31 - 1
# Values on a printed line. The first line has one more.
LINE_VALUES = 30
# The first cube slot of a legacy workspace, and its slot count: on A2 and A3, and on the 950.
CUBE_SLOT, SLOTS = 50, 75
CUBE_SLOT_950 = 72

OVERFLOW_LINE = "Remain block space is not enough, printing information may be incomplete!"
# Our own mark on simulated text, so that a saved copy is never taken for a device's.
SIMULATED_LINE = "Simulated by ascviz. This is not device output."


class RecordType(IntEnum):
    """The type field of a binary record."""

    PRINTF = 1
    TENSOR = 2
    SHAPE = 3
    ASSERT = 4
    META = 5
    TIMESTAMP = 6
    LEGACY_SIMT = 7
    WRITE_INFO = 8
    READ_INFO = 9
    SKIP = 10
    # 11 and 12 in the design note, 12 and 13 in a vendor test. The sizes tell which is which.
    LARGE_A = 11
    LARGE_B = 12
    LARGE_C = 13
    SIMT_ASSERT = 0xF0E00F0E
    SIMT_PRINTF = 0xF0F00F0F
    WAIT = 0xF0A55A0F


ENTRY = struct.Struct("<II")  # type, length of what follows
LEGACY_HEADER = struct.Struct("<6IQ")  # size, slot, blocks, free, magic, flag, write pointer
RING_HEADER = struct.Struct("<4I2H36x")  # size, physical core, cores, capacity, magic, kind
META = struct.Struct("<H2B4x")  # block dim, core type, mix
SHAPE = struct.Struct("<9I4x")  # rank, extents
LEGACY_TENSOR = struct.Struct("<3I4x2I")  # addr, dtype, desc, position, elements
RING_TENSOR = struct.Struct("<3I4x2H9I4xI")  # addr, dtype, desc, position, block, shape, bytes
RING_OVERHEAD = 104

LEGACY_CORE_TYPES = {1: "AIC", 2: "AIV"}
RING_CORE_TYPES = {0: "AIC", 1: "AIV", 2: "SIMT"}
POSITIONS = ("GM", "UB", "L1", "L0A", "L0B", "L0C", "BIAS", "FIXBUF", "REG")

_DTYPE_NAMES = {
    0: "float32",
    1: "float16",
    2: "int8",
    3: "int32",
    4: "uint8",
    6: "int16",
    7: "uint16",
    8: "uint32",
    9: "int64",
    10: "uint64",
    11: "float64",
    12: "bool",
    27: "bfloat16",
    34: "hifloat8",
    35: "float8_e5m2",
    36: "float8_e4m3fn",
    37: "float8_e8m0",
}
DTYPES: dict[int, Format] = {code: FORMATS[name] for code, name in _DTYPE_NAMES.items()}
DTYPE_CODES = {name: code for code, name in _DTYPE_NAMES.items()}

# Logical positions (TPosition) and PTO tile types, as edited pastes and wrappers name them.
_MEMORIES = {
    "UB": "VECIN VECOUT VECCALC VEC UBUF",
    "L1": "A1 B1 C1 MAT TSCM",
    "L0A": "A2 LEFT",
    "L0B": "B2 RIGHT",
    "L0C": "CO1 ACC",
    "BIAS": "C2",
}
_ALIASES = {alias: memory for memory, listed in _MEMORIES.items() for alias in listed.split()}


def known_format(name: str | None) -> Format | None:
    """The format that a printed type stands for, if any."""
    try:
        return get_format(name) if name else None
    except AscvizError:
        return None


def position_name(printed: str) -> str:
    """The memory that a printed position stands for."""
    return _ALIASES.get(printed.upper(), printed.upper())
