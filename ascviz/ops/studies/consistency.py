"""Whether one row gives the same bits at any position, in any batch and under any setting."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ...errors import AscvizError, check_counts, check_int, check_pair
from ...hardware import (
    MAX_BATCH_SIZES,
    Array,
    DistinctRows,
    by_up_to,
    classify_rows,
)
from ...progress import track
from ...schedule import Determinism
from ...wording import counted
from ..operation import Context, Operation
from .cases import Case, OperatorStudy

MAX_ROWS = 2**20


@dataclass(frozen=True, eq=False)
class Batch:
    """A call on some rows of an operation, of which `watched` are compared, from `start` on."""

    label: str
    operation: Operation
    rows: Array
    watched: int = 1
    start: int = 0

    @property
    def call(self) -> Operation:
        return self.operation.take(self.rows)


@dataclass(frozen=True, eq=False, repr=False)
class OperatorConsistency(DistinctRows, OperatorStudy):
    """What an operator's `.row_consistency`, `.batch_consistency` and `.across` return.

    Attributes:
        varied: What the cases differ in: "position", "batch size" or a keyword's name.
        batches: The calls that were made.
        outputs: The different output rows, in order of first appearance.
        classes: For each case, which of `outputs` it gave.
    """

    varied: str
    batches: tuple[Batch, ...]
    outputs: Array
    classes: Array

    @property
    def sizes(self) -> tuple[int, ...]:
        """The rows in each call."""
        return tuple(len(batch.rows) for batch in self.batches)

    @property
    def widest(self) -> tuple[int, int]:
        place = int(np.where(self._differs, self.class_ulp, -1).argmax())
        kind, col = divmod(place, self.outputs.shape[1])
        return int(np.argmax(self.classes == kind)) or len(self.classes) - 1, col

    def pair(self, at: tuple[int, int]) -> tuple[Case, Case]:
        number, column = check_pair("at", at, (len(self.classes), self.outputs.shape[1]))
        return self._case(0, column), self._case(number, column)

    def _case(self, number: int, col: int) -> Case:
        which, position = divmod(number, self.batches[0].watched)
        batch = self.batches[which]
        label = f"a batch of {batch.label}" if self.varied == "batch size" else batch.label
        label = label or f"position {position}"
        return Case(label, batch.call, self.context, batch.start + position, col)

    def _repeated(self, level: Determinism) -> "OperatorConsistency":
        return _study(self.varied, self.batches, self.context._replace(level=level))

    @property
    def summary(self) -> str:
        operation, count = self.operation, len(self.classes)
        cases = {
            "position": f"at {counted(count, 'position')}",
            "batch size": f"in batches of {counted(count, 'size')}",
        }.get(self.varied, f"with {counted(count, 'value')} of {self.varied}")
        said = (
            f"One {operation.row_name} of {operation.name} {cases} on a simulated "
            f"{self.context.chip} gave"
        )
        if self.distinct == 1:
            return self._explained(f"{said} one result.")
        return self._explained(
            f"{said} {self.distinct:,} different results: {self._differs.any(0).mean():.1%} of its "
            f"outputs differ, {by_up_to(self.class_ulp)}."
        )


def across_positions(
    operation: Operation, context: Context, row: int, m: int | None
) -> OperatorConsistency:
    """Put one row at each of m positions of one call."""
    if m is None:
        m = operation.rows if operation.rows > 1 else operation.usual_sizes[-1]
    rows = np.full(check_int("m", m, 1, MAX_ROWS), _checked_row(operation, row))
    return _study("position", (Batch("", operation, rows, len(rows)),), context)


def across_batches(
    operation: Operation, context: Context, row: int, sizes: Iterable[int] | None
) -> OperatorConsistency:
    """Make one row the first of batches that the other rows fill, in turn."""
    listed = check_counts(
        "sizes", operation.usual_sizes if sizes is None else sizes, MAX_BATCH_SIZES
    )
    check_int("The largest of sizes", max(listed), 1, MAX_ROWS)
    batches = (Batch(f"{size:,}", operation, _rows_from(operation, row, size)) for size in listed)
    return _study("batch size", tuple(batches), context)


def across_calls(
    calls: Mapping[int, tuple[Operation, int]], context: Context
) -> OperatorConsistency:
    """Compare rows that hold the same values. Each batch size has its call, and its row there."""
    batches = (
        Batch(f"{size:,}", operation, np.arange(operation.rows), start=_checked_row(operation, row))
        for size, (operation, row) in calls.items()
    )
    return _study("batch size", tuple(batches), context)


def across_settings(
    keyword: str, operations: Mapping[str, Operation], context: Context, row: int
) -> OperatorConsistency:
    """Compare one row of calls that differ in a keyword. They are listed by its value."""
    batches = (
        Batch(f"{keyword}={value}", operation, _rows_from(operation, row, operation.rows))
        for value, operation in operations.items()
    )
    return _study(keyword, tuple(batches), context)


def _checked_row(operation: Operation, row: int) -> int:
    if not operation.rows:
        raise AscvizError(f"This {operation.name} has no {operation.row_name} to study.")
    return check_int("row", row, 0, operation.rows - 1)


def _rows_from(operation: Operation, row: int, count: int) -> Array:
    return (_checked_row(operation, row) + np.arange(count)) % operation.rows


def _study(varied: str, batches: tuple[Batch, ...], context: Context) -> OperatorConsistency:
    def watched(batch: Batch) -> Array:
        call = batch.call
        return call.by_row(call.run(context))[batch.start :][: batch.watched].copy()

    rows = [watched(batch) for batch in track(batches, "Cases")]
    if len({(x.shape, x.dtype) for x in rows}) > 1:
        raise AscvizError(f"{varied} changes the output's shape or type, not just its bits.")
    if not rows[0].size:
        raise AscvizError(f"This {batches[0].operation.name} has no outputs to study.")
    outputs, classes = classify_rows(np.concatenate(rows))
    return OperatorConsistency(batches[0].operation, context, varied, batches, outputs, classes)
