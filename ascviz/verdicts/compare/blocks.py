"""An output cut into blocks of whole rows, so that no step needs a float64 copy of all of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...hardware import Array
from .observed import BLOCK, Observed, Stored

# Flat data hide their rows, so runs of this many values stand in for them.
RUN = 256
# Wider rows would not fit the memory allowed, and are cut into runs too.
_WIDEST = 2**18


class RowBlock(NamedTuple):
    """Rows of one width, from a flat index on."""

    start: int
    rows: int
    width: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.rows * self.width)

    def folded(self, values: Array) -> Array:
        return values.reshape(self.rows, self.width)


def has_rows(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and shape[-1] <= _WIDEST


def blocks(shape: tuple[int, ...]) -> Iterator[RowBlock]:
    size = math.prod(shape)
    if not size:
        return
    if has_rows(shape):
        yield from _rows(0, size // shape[-1], shape[-1])
        return
    # The last run takes the remainder, so that none is short.
    runs = max(shape[-1] // RUN - 1, 0)
    for start in range(0, size, shape[-1]):
        yield from _rows(start, runs, RUN)
        yield RowBlock(start + runs * RUN, 1, shape[-1] - runs * RUN)


def _rows(start: int, rows: int, width: int) -> Iterator[RowBlock]:
    """Blocks of about equal height."""
    count = min(rows, math.ceil(rows * width / BLOCK))
    for index in range(count):
        top, bottom = rows * index // count, rows * (index + 1) // count
        yield RowBlock(start + top * width, bottom - top, width)


class Part(NamedTuple):
    """One block of each side, flat. `present` says which cells all of them have."""

    block: RowBlock
    actual: Observed
    golden: Observed
    benchmark: Observed | None
    present: Array


@dataclass(frozen=True)
class Sides:
    """What is compared: flat, and each in its own type."""

    shape: tuple[int, ...]
    actual: Stored
    golden: Stored
    benchmark: Stored | None = None

    def part(self, block: RowBlock) -> Part:
        actual, golden = self.actual[block.span], self.golden[block.span]
        other = None if self.benchmark is None else self.benchmark[block.span]
        present = actual.present & golden.present
        return Part(block, actual, golden, other, present & other.present if other else present)
