"""Writing a Dump as the vendor's printer and runtime would."""

import math
import os
import struct
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..errors import AscvizError, check_choice
from ..hardware import align, bits_of, to_float64
from . import codes
from .budget import BUFFERS, OVERHEAD, PADDING, buffer_size, printf_cost, record_cost
from .codes import LINE_VALUES, Entry
from .model import Dump
from .notices import Budget, Printf
from .record import MAX_ABSENT, Record

DIALECTS = (*BUFFERS, "ring-8.5")


Item: TypeAlias = Record | Printf


def dump_text(dump: Dump, dialect: str | None = None) -> str:
    """Return a dump as the vendor's printer shows it. Floats get six decimals, so bits are lost.

    Args:
        dump: What to print.
        dialect: "legacy" (a DumpHead line for each core), "ring" (CANN 9: the core before each
            header) or "ring-8.5" (no core, and float16 inf and NaN misprinted). By default that
            of the dump's own buffer, else "ring".
    """
    dialect = check_choice("dialect", dialect or _kind(dump), DIALECTS)
    if dialect != "legacy":
        return "".join(_text(item, dialect) for item in _in_order(dump))
    cores, lines = _by_core(dump, "legacy"), []
    blocks, mixed = _launch(cores)
    for budget, items in cores.items():
        warning = f"{codes.OVERFLOW_LINE}\n" if budget.overflowed else ""
        lines.append(
            f"opType=ascviz, {warning}DumpHead: {budget.core_type}-{budget.core}, "
            f"CoreType={'MIX' if mixed else budget.core_type}, block dim={blocks}, "
            f"total_block_num={len(cores)}, block_remain_len={budget.size - budget.used}, "
            f"block_initial_space={budget.size}, rsv={_flag(budget)}, "
            f"magic={codes.LEGACY_MAGIC:x}\n"
        )
        lines += (_text(item, dialect) for item in items)
    return "".join(lines)


def legacy_bytes(dump: Dump) -> bytes:
    """Return a dump as a legacy workspace, with one slot for each core that wrote anything."""
    cores = _by_core(dump, "legacy")
    slots: list[bytes] = []
    blocks, mixed = _launch(cores)
    wide = any(
        (b.core or 0) >= (codes.SLOTS - codes.CUBE_SLOT if _is_cube(b) else codes.CUBE_SLOT)
        for b in cores
    )
    for budget, items in cores.items():
        body = _entry(Entry.META, codes.META.pack(blocks, 1 if _is_cube(budget) else 2, mixed))
        body += b"".join(_legacy_entry(item) for item in items)
        free = budget.size - codes.LEGACY_HEADER.size - len(body)
        if free < 0:
            raise AscvizError(
                f"The records of {budget.name} exceed its {budget.size:,} B legacy slot. "
                "Write the ring format, or select fewer records."
            )
        first = (codes.CUBE_SLOT_950 if wide else codes.CUBE_SLOT) if _is_cube(budget) else 0
        slot = first + (budget.core or 0)
        header = budget.size, slot, len(cores), free, codes.LEGACY_MAGIC, _flag(budget), 0
        slots += codes.LEGACY_HEADER.pack(*header), body, bytes(free)
    return b"".join(slots)


def ring_files(dump: Dump) -> dict[str, bytes]:
    """Return a dump as the runtime's files of CANN 9, one for each core, by file name."""
    kinds = {name: code for code, name in codes.RING_CORE_TYPES.items()}
    files = {}
    for budget, items in _by_core(dump, "ring").items():
        size, (core_type, core) = budget.size, _core(budget)
        capacity = size - codes.RING_OVERHEAD
        header = size, core, codes.SLOTS, capacity, codes.RING_MAGIC, kinds[core_type]
        name = f"asc_kernel_data_{core_type.lower()}_{core}.bin"
        files[name] = b"".join([codes.RING_HEADER.pack(*header), *map(_ring_entry, items)])
    return files


def write_dump(dump: Dump, path: str | os.PathLike[str], form: str = "text") -> None:
    """Save a dump so that `read_dump` opens it again.

    Args:
        dump: What to save. A simulated dump saved as text says so on its first line.
        path: The file, or for "ring" a folder that holds no dump yet.
        form: "text", "legacy" (one binary file) or "ring" (a binary file for each core).
    """
    check_choice("form", form, ("text", *BUFFERS))
    target = Path(path)
    try:
        if form == "text":
            label = f"{codes.SIMULATED_LINE}\n" if dump.simulated else ""
            target.write_text(label + dump_text(dump), encoding="utf-8")
        elif form == "legacy":
            target.write_bytes(legacy_bytes(dump))
        else:
            if any(target.glob("asc_kernel_data_*.bin")):
                raise AscvizError(f"{target} already holds a dump. Choose another folder.")
            files = ring_files(dump)
            target.mkdir(parents=True, exist_ok=True)
            for name, data in files.items():
                (target / name).write_bytes(data)
    except OSError as error:
        raise AscvizError(f"Cannot write {target}: {error.strerror}. Check the path.") from error


def _kind(dump: Dump) -> str:
    return dump.budgets[0].kind if dump.budgets else "ring"


def _core(owner: Item | Budget) -> tuple[str, int]:
    """The type and number of a core. An unknown one becomes AIC 0."""
    return owner.core_type or "AIC", owner.core or 0


def _flag(budget: Budget) -> int:
    return codes.OVERFLOW_FLAG if budget.overflowed else 0


def _writable_shape(record: Record) -> tuple[int, ...]:
    """The record's shape, or () if a dump call could not pass it."""
    return record.shape if record.shape and len(record.shape) <= codes.MAX_RANK else ()


def _is_cube(budget: Budget) -> bool:
    return budget.core_type == "AIC"


def _launch(cores: Iterable[Budget]) -> tuple[int, bool]:
    """The block dim, and whether cube and vector cores both take part."""
    cube = [budget for budget in cores if _is_cube(budget)]
    blocks = 1 + max((budget.core or 0 for budget in cube or cores), default=0)
    return blocks, len({budget.core_type for budget in cores}) > 1


def _in_order(dump: Dump) -> Iterator[Item]:
    done = 0
    for printf in dump.prints:
        yield from dump.records[done : printf.after]
        yield printf
        done = max(done, printf.after)
    yield from dump.records[done:]


def _by_core(dump: Dump, kind: str) -> dict[Budget, list[Item]]:
    """Each core's budget and output, vector cores first."""
    known = {_core(b): b for b in dump.budgets if b.kind == kind}
    items: dict[tuple[str, int], list[Item]] = {key: [] for key in known}
    for item in _in_order(dump):
        items.setdefault(_core(item), []).append(item)
    cores = {}
    for core_type, core in sorted(items, key=lambda key: (key[0] == "AIC", key)):
        listed, budget = items[core_type, core], known.get((core_type, core))
        costs = [
            printf_cost(item.text, kind) if isinstance(item, Printf) else record_cost(item, kind)
            for item in listed
        ]
        size = budget.size if budget else buffer_size(kind)
        used = OVERHEAD[kind] + (max(costs, default=0) if kind == "ring" else sum(costs))
        if kind == "ring":
            size = max(size, used)
        overflowed = bool(budget and budget.overflowed)
        cores[Budget(core, core_type, kind, size, min(used, size), overflowed)] = listed
    return cores


def _dumped(record: Record) -> Record:
    """The record without the placeholders that fill its shape."""
    if record.dump_size is None or record.dump_size >= len(record.values):
        return record
    return Record(record.values[: record.dump_size])


def _text(item: Item, dialect: str) -> str:
    if isinstance(item, Printf):
        return item.text
    cells = _printed(_dumped(item), misprint=dialect == "ring-8.5")
    named = dialect == "ring" and item.core is not None
    header = (
        (f"[{item.core_type or 'AIC'} Block {item.core}] " if named else "")
        + f"DumpTensor: desc={item.desc or 0}, "
        + f"addr={item.addr or 0:{'x' if dialect == 'legacy' else '#x'}}, "
        + f"data_type={item.format}, position={item.position or 'GM'}, dump_size={len(cells)}\n"
    )
    shape = _writable_shape(item)
    if shape and 0 < math.prod(shape) <= len(cells) + MAX_ABSENT:
        return header + _nested(cells, shape)
    edges = [0, *range(LINE_VALUES + 1, len(cells), LINE_VALUES), len(cells)]
    lines = (", ".join(cells[first:last]) for first, last in pairwise(edges))
    return header + "[" + ", \n".join(lines) + "]\n"


def _printed(record: Record, misprint: bool) -> list[str]:
    data, format = np.asarray(record.values), record.format
    if format.is_integer:
        cells = [str(int(value)) for value in data.tolist()]
    else:
        wide = to_float64(data)
        if misprint and format.name == "float16":
            # CANN 8.5 takes the all-ones exponent for an ordinary one.
            wide = np.where(
                np.isfinite(wide), wide, np.copysign(65536 + 64.0 * (bits_of(data) & 0x3FF), wide)
            )
        cells = [f"{value:f}" for value in wide.tolist()]
        if format.name in ("float16", "float32"):
            for index in np.flatnonzero(np.isnan(wide) & np.signbit(wide)):
                cells[index] = "-nan"
    for index in np.flatnonzero(record.absent):
        cells[index] = "-"
    return cells


def _nested(cells: list[str], shape: tuple[int, ...]) -> str:
    total, notice = math.prod(shape), ""
    if total != len(cells):
        verdict = (
            "data is not enough" if total > len(cells) else "dumpSize is greater than shapeSize"
        )
        notice = f"shape is {list(shape)}, dumpSize is {len(cells)}, {verdict}.\n"
    parts, separator = cells[:total] + ["-"] * (total - len(cells)), ","
    for extent in reversed(shape):
        groups = (parts[i : i + extent] for i in range(0, len(parts), extent))
        parts, separator = [f"[{separator.join(group)}]" for group in groups], ",\n"
    return f"{notice}{parts[0]}\n"


def _entry(kind: Entry, body: bytes) -> bytes:
    return codes.ENTRY.pack(kind, len(body)) + body


def _printf_body(text: str) -> bytes:
    format = text.replace("%", "%%").encode() + b"\0"
    return struct.pack("<Q", 8) + _padded(format, 8)


def _tensor_fields(record: Record) -> tuple[list[int], list[int], bytes]:
    """(addr, dtype, desc, position), (rank, extents) and the values, as a binary holds them."""
    position, shape, dumped = record.position or "GM", _writable_shape(record), _dumped(record)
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
        return _entry(Entry.PRINTF, _printf_body(item.text))
    fields, extents, data = _tensor_fields(item)
    shape = _entry(Entry.SHAPE, codes.SHAPE.pack(*extents)) if extents[0] else b""
    head = codes.LEGACY_TENSOR.pack(*fields, len(data) // item.values.itemsize)
    return shape + _entry(Entry.TENSOR, head + _padded(data))


def _ring_entry(item: Item) -> bytes:
    if isinstance(item, Printf):
        return _entry(Entry.PRINTF, struct.pack("<I4x", item.core or 0) + _printf_body(item.text))
    fields, extents, data = _tensor_fields(item)
    head = codes.RING_TENSOR.pack(*fields, item.core or 0, *extents, len(data))
    return _entry(Entry.TENSOR, head + _padded(data))
