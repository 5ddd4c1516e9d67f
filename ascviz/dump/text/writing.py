"""Printing a Dump as the vendor's printer would."""

import math
from itertools import pairwise

import numpy as np

from ...errors import check_choice
from ...hardware import bits_of, to_float64
from .. import codes
from ..budget import BUFFERS
from ..codes import LINE_VALUES
from ..model import Dump
from ..notices import Printf
from ..output import (
    Item,
    by_core,
    in_order,
    launch_of,
    overflow_flag,
    without_placeholders,
    writable_shape,
)
from ..record import MAX_ABSENT, Record

DIALECTS = (*BUFFERS, "ring-8.5")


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
        return "".join(_text(item, dialect) for item in in_order(dump))
    cores, lines = by_core(dump, "legacy"), []
    blocks, mixed = launch_of(cores)
    for budget, items in cores.items():
        warning = f"{codes.OVERFLOW_LINE}\n" if budget.overflowed else ""
        lines.append(
            f"opType=ascviz, {warning}DumpHead: {budget.core_type}-{budget.core}, "
            f"CoreType={'MIX' if mixed else budget.core_type}, block dim={blocks}, "
            f"total_block_num={len(cores)}, block_remain_len={budget.size - budget.used}, "
            f"block_initial_space={budget.size}, rsv={overflow_flag(budget)}, "
            f"magic={codes.LEGACY_MAGIC:x}\n"
        )
        lines += (_text(item, dialect) for item in items)
    return "".join(lines)


def _kind(dump: Dump) -> str:
    return dump.budgets[0].kind if dump.budgets else "ring"


def _text(item: Item, dialect: str) -> str:
    if isinstance(item, Printf):
        return item.text
    cells = _printed(without_placeholders(item), misprint=dialect == "ring-8.5")
    named = dialect == "ring" and item.core is not None
    header = (
        (f"[{item.core_type or 'AIC'} Block {item.core}] " if named else "")
        + f"DumpTensor: desc={item.desc or 0}, "
        + f"addr={item.addr or 0:{'x' if dialect == 'legacy' else '#x'}}, "
        + f"data_type={item.format}, position={item.position or 'GM'}, dump_size={len(cells)}\n"
    )
    shape = writable_shape(item)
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
