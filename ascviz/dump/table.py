"""Records as rows of a table until someone asks for them. A binary may hold half a million."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import overload

import numpy as np

from ..hardware import Array
from .record import Record

CORE_TYPES = (None, "AIC", "AIV", "SIMT")
UNKNOWN = -1
# A row names a template Record, for what many share. Its values are `count` elements from byte
# `start` of the template's buffer, or, where `start` is UNKNOWN, the template's own.
ROW = np.dtype(
    [
        ("order", "i8"),
        ("start", "i8"),
        ("desc", "i8"),
        ("addr", "u4"),
        ("count", "u4"),
        ("template", "i4"),
        ("core", "i4"),
        ("core_type", "i1"),
    ]
)
_CHUNK = 4096


class Table(Sequence[Record]):
    """The records of a dump that was read. Each is built on first use."""

    def __init__(self, rows: Array, templates: list[tuple[Record, Array | bytes]]) -> None:
        self._rows, self._templates = rows, templates
        self._built: list[Record | None] = [None] * len(rows)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Record, ...]: ...
    def __getitem__(self, index: int | slice) -> Record | tuple[Record, ...]:
        if isinstance(index, slice):
            return tuple(self[each] for each in range(len(self))[index])
        return self._built[index] or self._build(
            index, self._rows[index].item(), int(self._occurrences[index])
        )

    def __iter__(self) -> Iterator[Record]:
        for first in range(0, len(self), _CHUNK):
            chunk = np.s_[first : first + _CHUNK]
            if all(built := self._built[chunk]):
                yield from filter(None, built)
                continue
            rows = zip(self._rows[chunk].tolist(), self._occurrences[chunk].tolist(), strict=True)
            for index, (row, occurrence) in enumerate(rows, first):
                yield self._built[index] or self._build(index, row, occurrence)

    def _build(self, index: int, row: tuple[int, ...], occurrence: int) -> Record:
        _, start, desc, addr, count, number, core, core_type = row
        template, buffer = self._templates[number]
        # Several times as fast as dataclasses.replace, which counts with 100,000 records.
        record = object.__new__(Record)
        fields = record.__dict__
        fields.update(template.__dict__)
        fields["occurrence"] = occurrence
        fields["core"] = None if core == UNKNOWN else core
        fields["core_type"] = CORE_TYPES[core_type]
        if start != UNKNOWN:
            values = np.frombuffer(buffer, template.values.dtype, count, start)
            fields["values"], fields["desc"], fields["addr"] = values, desc, addr
            fields["dump_size"] = count
        self._built[index] = record
        return record

    @cached_property
    def _occurrences(self) -> Array:
        names: dict[str, int] = {}
        sources = np.array([names.setdefault(t.source, len(names)) for t, _ in self._templates])
        rows = self._rows
        keys = rows["desc"], rows["core"], rows["core_type"], sources[rows["template"]]
        order = np.lexsort(keys)
        repeats = np.ones(len(rows) - 1, bool)
        for key in keys:
            repeats &= np.diff(key[order]) == 0
        places = np.arange(len(rows))
        firsts = np.maximum.accumulate(np.where(np.append(False, repeats), 0, places))
        occurrences = np.empty(len(rows), np.int32)
        occurrences[order] = places - firsts
        return occurrences


def joined(parts: list[Array]) -> Array:
    """Tables end to end. NumPy copies plain bytes far faster than it copies fields."""
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([part.view(np.uint8) for part in [np.zeros(0, ROW), *parts]]).view(ROW)


def merged(parts: list[Array]) -> Array:
    """Tables as one, sorted by their `order` column."""
    rows = joined(parts)
    if (np.diff(rows["order"]) >= 0).all():
        return rows
    return rows.take(np.argsort(rows["order"], kind="stable"))


def groups(*columns: Array) -> Iterator[Array]:
    """The indices, ascending, of each set of rows that agree in every column."""
    varying = [column for column in columns if (column != column[:1]).any()]
    if not varying:
        yield from [np.arange(len(columns[0]))] if len(columns[0]) else []
        return
    order = np.lexsort(varying)
    changes = np.any([np.diff(column[order]) != 0 for column in varying], axis=0)
    yield from np.split(order, np.flatnonzero(changes) + 1)
