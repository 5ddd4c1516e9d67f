"""Reading the legacy workspace and the ring buffer's files."""

import struct

from .. import codes
from ..codes import MAX_CORE, RecordType
from ..notices import Budget
from ..reading import Reading
from .area import Area

_MAGIC_OFFSET = 16
_LEGACY_MARK = struct.pack("<I", codes.LEGACY_MAGIC)
_SMALLEST_SLOT, _LARGEST_SLOT = 1024, 64 << 20
_RING_MARK = struct.pack("<H", codes.RING_MAGIC)


def is_ring(data: bytes) -> bool:
    if not data.startswith(_RING_MARK, _MAGIC_OFFSET):
        return False
    return len(data) < 20 or int.from_bytes(data[18:20], "little") in codes.RING_CORE_TYPES


def is_legacy(data: bytes) -> bool:
    """Whether any slot is in use. In a cube-only kernel the first 50 or 72 are not."""
    return _next_slot(data, 0) is not None


def _next_slot(data: bytes, start: int) -> int | None:
    while (found := data.find(_LEGACY_MARK, start + _MAGIC_OFFSET)) >= 0:
        start = found - _MAGIC_OFFSET
        size, _, _, free = struct.unpack_from("<4I", data, start)
        if (
            size >= _SMALLEST_SLOT
            and size % 8 == 0
            and size <= _LARGEST_SLOT
            and (free <= size or not start % size)
        ):
            return start
        start += 1
    return None


def read_legacy(data: bytes, reading: Reading, source: str = "") -> None:
    """Add the records of every slot that is in use."""
    slots, start = [], _next_slot(data, 0)
    while start is not None:
        size, slot, _, free, _ = struct.unpack_from("<5I", data, start)
        slots.append((start, size, slot, free))
        start = _next_slot(data, start + size)
    metas = [_core_type(data, start + codes.LEGACY_HEADER.size) for start, *_ in slots]
    cubes = [slot[2] for slot, core_type in zip(slots, metas, strict=True) if core_type == "AIC"]
    first_cube = max(
        n for n in (0, codes.CUBE_SLOT, codes.CUBE_SLOT_950) if n <= min(cubes, default=0)
    )
    for (start, size, slot, free), core_type in zip(slots, metas, strict=True):
        core = min(slot - (first_cube if core_type == "AIC" else 0), MAX_CORE)
        used = size - free if free <= size else size
        flag = int.from_bytes(data[start + 20 : start + 24], "little")
        overflowed = flag == codes.OVERFLOW_FLAG
        reading.budgets.append(Budget(core, core_type, "legacy", size, used, overflowed))
        first = start + codes.LEGACY_HEADER.size
        Area(data, reading, False, core_type, core, source).read(first, start + used)
    start, size, *_ = slots[-1]
    if start + size - slots[-1][3] <= len(data) < start + size:
        reading.lose(f"byte {len(data):,}", "the file ends within a slot, so later cores are lost.")


def _core_type(data: bytes, at: int) -> str | None:
    meta = data[at : at + codes.ENTRY.size + codes.META.size]
    if len(meta) < codes.ENTRY.size + codes.META.size or meta[0] != RecordType.META:
        return None
    return codes.LEGACY_CORE_TYPES.get(codes.META.unpack_from(meta, codes.ENTRY.size)[1])


def read_ring(data: bytes, reading: Reading, source: str = "") -> None:
    """Add the records of one core's file."""
    if len(data) < codes.RING_HEADER.size:
        reading.lose(f"byte {len(data):,}", "the file is cut off within its header.")
        return
    size, physical, _, _, _, kind = codes.RING_HEADER.unpack_from(data)
    area = Area(data, reading, True, codes.RING_CORE_TYPES[kind], min(physical, MAX_CORE), source)
    area.read(codes.RING_HEADER.size, len(data))
    used = codes.RING_OVERHEAD + area.largest
    reading.budgets.append(Budget(area.core, area.core_type, "ring", size, min(used, size)))
