"""Writing a Dump as the vendor's runtime would."""

import struct

import numpy as np

from ...errors import AscvizError, check_choice
from ...hardware import align
from .. import codes
from ..budget import PADDING
from ..codes import RecordType
from ..model import Dump
from ..notices import Printf
from ..output import (
    Item,
    by_core,
    core_of,
    is_cube,
    launch_of,
    overflow_flag,
    without_placeholders,
    writable_shape,
)
from ..record import Record


def legacy_bytes(dump: Dump) -> bytes:
    """Return a dump as a legacy workspace, with one slot for each core that wrote anything."""
    cores = by_core(dump, "legacy")
    slots: list[bytes] = []
    blocks, mixed = launch_of(cores)
    wide = any(
        (b.core or 0) >= (codes.SLOTS - codes.CUBE_SLOT if is_cube(b) else codes.CUBE_SLOT)
        for b in cores
    )
    for budget, items in cores.items():
        body = _entry(RecordType.META, codes.META.pack(blocks, 1 if is_cube(budget) else 2, mixed))
        body += b"".join(_legacy_entry(item) for item in items)
        free = budget.size - codes.LEGACY_HEADER.size - len(body)
        if free < 0:
            raise AscvizError(
                f"The records of {budget.name} exceed its {budget.size:,} B legacy slot. "
                "Write the ring format, or select fewer records."
            )
        first = (codes.CUBE_SLOT_950 if wide else codes.CUBE_SLOT) if is_cube(budget) else 0
        slot = first + (budget.core or 0)
        header = budget.size, slot, len(cores), free, codes.LEGACY_MAGIC, overflow_flag(budget), 0
        slots += codes.LEGACY_HEADER.pack(*header), body, bytes(free)
    return b"".join(slots)


def ring_files(dump: Dump) -> dict[str, bytes]:
    """Return a dump as the runtime's files of CANN 9, one for each core, by file name."""
    kinds = {name: code for code, name in codes.RING_CORE_TYPES.items()}
    files = {}
    for budget, items in by_core(dump, "ring").items():
        size, (core_type, core) = budget.size, core_of(budget)
        capacity = size - codes.RING_OVERHEAD
        header = size, core, codes.SLOTS, capacity, codes.RING_MAGIC, kinds[core_type]
        name = f"asc_kernel_data_{core_type.lower()}_{core}.bin"
        files[name] = b"".join([codes.RING_HEADER.pack(*header), *map(_ring_entry, items)])
    return files


def _entry(kind: RecordType, body: bytes) -> bytes:
    return codes.ENTRY.pack(kind, len(body)) + body


def _printf_body(text: str) -> bytes:
    format = text.replace("%", "%%").encode() + b"\0"
    return struct.pack("<Q", 8) + _padded(format, 8)


def _tensor_fields(record: Record) -> tuple[list[int], list[int], bytes]:
    """(addr, dtype, desc, position), (rank, extents) and the values, as a binary holds them."""
    position, shape, dumped = (
        record.position or "GM",
        writable_shape(record),
        without_placeholders(record),
    )
    if dumped.absent.any():
        raise AscvizError(f"{record.name} has absent cells, which a binary cannot hold. Use text.")
    name = check_choice("The dumped dtype", record.format.name, codes.DTYPE_CODES)
    place = codes.POSITIONS.index(check_choice("position", position, codes.POSITIONS))
    fields = [
        (record.addr or 0) % 2**32,
        codes.DTYPE_CODES[name],
        (record.desc or 0) % 2**32,
        place,
    ]
    extents = [0] * (1 + codes.MAX_RANK)
    if shape:
        extents = [len(shape), *shape] + [1] * (codes.MAX_RANK - len(shape))
    return fields, extents, np.asarray(dumped.values).tobytes()


def _padded(data: bytes, unit: int = PADDING) -> bytes:
    return data.ljust(align(len(data), unit), b"\0")


def _legacy_entry(item: Item) -> bytes:
    if isinstance(item, Printf):
        return _entry(RecordType.PRINTF, _printf_body(item.text))
    fields, extents, data = _tensor_fields(item)
    shape = _entry(RecordType.SHAPE, codes.SHAPE.pack(*extents)) if extents[0] else b""
    head = codes.LEGACY_TENSOR.pack(*fields, len(data) // item.values.itemsize)
    return shape + _entry(RecordType.TENSOR, head + _padded(data))


def _ring_entry(item: Item) -> bytes:
    if isinstance(item, Printf):
        return _entry(
            RecordType.PRINTF, struct.pack("<I4x", item.core or 0) + _printf_body(item.text)
        )
    fields, extents, data = _tensor_fields(item)
    head = codes.RING_TENSOR.pack(*fields, item.core or 0, *extents, len(data))
    return _entry(RecordType.TENSOR, head + _padded(data))
