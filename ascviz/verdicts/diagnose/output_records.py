"""Which records of a dump hold the output, and where in C they lie."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ...dump import Dump, Record, Stitched, stitch, with_absent
from ...hardware import to_float64
from ..evidence import ALL, Product
from .setup import Setup

# A short record is placed by this many values, each within this share of the largest of them.
_HEAD, _NEAR = 16, 0.02


def output_records(product: Product, setup: Setup, dump: Dump, taken: Collection[int]) -> list[int]:
    """The indices of the last dump call that wrote C. `taken` are known to hold something else."""
    calls: dict[tuple[str | None, int | None], list[int]] = defaultdict(list)
    for index, record in enumerate(dump):
        if record.position in ("GM", "UB", None) and index not in taken:
            calls[record.position, record.desc].append(index)
    found = [indices for (position, _), indices in calls.items() if position == "GM"]
    # An address in UB says nothing of the place in C, so only a tiling can place a part.
    wants_parts = setup.schedule and all(record.position != "L0C" for record in dump)
    found = found or [
        indices
        for indices in calls.values()
        if wants_parts or len(dump[indices[-1]].values) >= math.prod(product.shape)
    ]
    longest = max((len(dump[indices[-1]].values) for indices in found), default=0)
    for indices in sorted(found, key=lambda indices: -indices[-1]):
        # A short record that fits nowhere is more likely a bias or the tiling data.
        last = dump[indices[-1]]
        if len(last.values) == longest or _offset_in_c(product, last) is not None:
            return indices
    return []


def assembled(product: Product, setup: Setup, records: list[Record]) -> Record:
    """C from the records of one dump call."""
    whole = records[-1]
    if len(whole.values) >= math.prod(product.shape):
        return whole
    if setup.schedule and whole.position != "GM":
        return stitched(setup, records)
    return _by_address(product, records)


def stitched(setup: Setup, records: list[Record]) -> Stitched:
    """C from the tiles that the cores dumped. Only a tiling tells of records for each K step."""
    kernel = setup.launch.kernel
    is_plain = kernel.tiling is not None and kernel.schedule is None
    drawn = kernel.tiling if is_plain else setup.schedule
    assert drawn is not None
    return stitch(records, drawn)


def _by_address(product: Product, records: list[Record]) -> Record:
    """A later record overwrites an earlier one."""
    last, size = records[-1], math.prod(product.shape)
    records = [record for record in records if record.values.dtype == last.values.dtype]
    lowest = min(reversed(records), key=lambda record: record.addr or 0)
    ends = (
        ((x.addr or 0) - (lowest.addr or 0)) // x.values.itemsize + len(x.values) for x in records
    )
    origin = 0 if max(ends) >= size else _offset_in_c(product, lowest) or 0
    values, absent = np.zeros(size, last.values.dtype), np.ones(size, bool)
    for record in records:
        start = origin + ((record.addr or 0) - (lowest.addr or 0)) // values.itemsize
        piece = slice(start, start + len(record.values))
        kept = len(values[piece])
        values[piece], absent[piece] = np.asarray(record.values)[:kept], record.absent[:kept]
    return replace(last, values=with_absent(values, absent), shape=None)


def _offset_in_c(product: Product, record: Record) -> int | None:
    """Where a short record's first values lie in C. None if they are nowhere."""
    head = to_float64(np.asarray(record.values)[:_HEAD])
    expected = product.exact(ALL, ALL).ravel()
    starts = np.arange(expected.size - len(head) + 1)
    gaps = np.zeros(len(starts))
    for index, value in enumerate(head):
        gap = np.abs(expected[starts + index] - value)
        near = gap <= _NEAR * np.abs(head).max()
        starts, gaps = starts[near], (gaps + gap)[near]
    return int(starts[gaps.argmin()]) if len(starts) else None
