"""Gathering what the readers find into a Dump."""

from collections.abc import Sequence

import numpy as np

from ..hardware import Array
from .model import Dump
from .notices import Budget, Damage, Fault, Printf
from .record import MAX_ABSENT, Record, absent_cells, padded_to, with_absent
from .table import CORE_TYPES, ROW, UNKNOWN, Table, joined


class Reading:
    """What has been read so far, from one file or from a folder of them."""

    def __init__(self) -> None:
        self.budgets: list[Budget] = []
        self.damage: list[Damage] = []
        self.faults: list[Fault] = []
        self.prints: list[Printf] = []
        self.skipped: list[tuple[str, str]] = []
        self.simulated = False
        self.file = ""  # Set while a folder is read, so that damage names its file.
        self.count = 0
        self.templates: list[tuple[Record, Array | bytes]] = []
        self._rows: list[Array] = []
        self._absent_left = MAX_ABSENT

    @property
    def items(self) -> int:
        """How many records, faults, prints and budgets there are."""
        return self.count + len(self.faults) + len(self.prints) + len(self.budgets)

    def lose(self, where: str, what: str) -> None:
        self.damage.append(Damage(f"{self.file}, {where}" if self.file else where, what))

    def padded(self, values: Array, length: int, tail: Array | None = None) -> Array:
        """Add absent cells up to a stated length, which `tail` ends.

        Stated lengths share one allowance. Past it, a single absent cell marks the loss.
        """
        missing = length - len(values)
        if missing <= 0:
            return values
        if missing > self._absent_left + 4 * len(values):
            return padded_to(values, len(values) + 1)
        self._absent_left -= max(0, missing - 4 * len(values))
        whole = padded_to(values, length)
        if tail is None or not len(tail):
            return whole
        data, absent = np.asarray(whole), absent_cells(whole)
        data[-len(tail) :], absent[-len(tail) :] = np.asarray(tail), absent_cells(tail)
        return with_absent(data, absent)

    def rows(self, template: Record, buffer: Array | bytes, count: int) -> Array:
        """Blank rows for records that differ from `template` only in the columns of ROW."""
        rows = np.zeros(count, ROW)
        rows["template"], rows["core"] = len(self.templates), UNKNOWN
        self.templates.append((template, buffer))
        return rows

    def rows_of(self, records: dict[int, Record]) -> Array:
        """A row for each finished record, given by its place in the file."""
        rows = []
        for order, record in records.items():
            desc, core = (UNKNOWN if n is None else n for n in (record.desc, record.core))
            core_type = CORE_TYPES.index(record.core_type)
            rows.append((order, UNKNOWN, desc, 0, 0, len(self.templates), core, core_type))
            self.templates.append((record, b""))
        return np.array(rows, ROW)

    def add(self, rows: Array) -> None:
        """Append rows that are already in order."""
        self._rows.append(rows)
        self.count += len(rows)

    def add_records(self, records: Sequence[Record]) -> None:
        self.add(self.rows_of(dict(enumerate(records))))

    def dump(self, name: str) -> Dump:
        return Dump(
            Table(joined(self._rows), self.templates),
            budgets=tuple(self.budgets),
            damage=tuple(self.damage),
            faults=tuple(self.faults),
            prints=tuple(self.prints),
            skipped=tuple(self.skipped),
            simulated=self.simulated,
            name=name,
        )
