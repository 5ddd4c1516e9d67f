"""Which records of a dump hold the output, and where in C they lie."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ...dump import Dump, Record, stitch
from ...dump.record import with_absent
from ...hardware import to_float64
from ..compare.observed import Observed, observe
from .problem import Problem


def output_records(problem: Problem, dump: Dump, taken: Collection[int]) -> list[int]:
    """The indices of the last dump call that wrote C. `taken` are known to hold something else."""
    calls: dict[tuple[str | None, int | None], list[int]] = defaultdict(list)
    for index, record in enumerate(dump):
        if record.position in ("GM", "UB", None) and index not in taken:
            calls[record.position, record.desc].append(index)
    found = [indices for (position, _), indices in calls.items() if position == "GM"]
    # An address in UB says nothing of the place in C, so only a tiling can place a part.
    wants_parts = problem.setup.schedule and all(record.position != "L0C" for record in dump)
    found = found or [
        indices
        for indices in calls.values()
        if wants_parts or len(dump[indices[-1]].values) >= problem.exact.size
    ]
    longest = max((len(dump[indices[-1]].values) for indices in found), default=0)
    for indices in sorted(found, key=lambda indices: -indices[-1]):
        # A short record that fits nowhere is more likely a bias or the tiling data.
        last = dump[indices[-1]]
        if len(last.values) == longest or _offset_in_c(problem, last) is not None:
            return indices
    return []


def assembled(problem: Problem, records: list[Record]) -> Observed:
    """C from the records of one dump call."""
    whole = records[-1]
    if len(whole.values) < problem.exact.size:
        schedule = problem.setup.schedule
        if schedule and whole.position != "GM":
            whole = stitch(records, schedule)
        else:
            whole = _by_address(problem, records)
    return observe(whole, whole.name, problem.shape)


def _by_address(problem: Problem, records: list[Record]) -> Record:
    """A later record overwrites an earlier one."""
    last, size = records[-1], problem.exact.size
    records = [record for record in records if record.values.dtype == last.values.dtype]
    lowest = min(reversed(records), key=lambda record: record.addr or 0)
    origin = _offset_in_c(problem, lowest) or 0
    values, absent = np.zeros(size, last.values.dtype), np.ones(size, bool)
    for record in records:
        start = origin + ((record.addr or 0) - (lowest.addr or 0)) // values.itemsize
        piece = slice(start, start + len(record.values))
        kept = len(values[piece])
        values[piece], absent[piece] = np.asarray(record.values)[:kept], record.absent[:kept]
    return replace(last, values=with_absent(values, absent), shape=None)


def _offset_in_c(problem: Problem, record: Record) -> int | None:
    """Where a short record's first values lie in C. None if they are nowhere."""
    head = to_float64(np.asarray(record.values)[:16])
    expected = problem.expected.ravel()
    starts = np.arange(expected.size - len(head) + 1)
    gaps = np.zeros(len(starts))
    for index, value in enumerate(head):
        gap = np.abs(expected[starts + index] - value)
        near = gap <= 0.02 * np.abs(head).max()
        starts, gaps = starts[near], (gaps + gap)[near]
    return int(starts[gaps.argmin()]) if len(starts) else None
