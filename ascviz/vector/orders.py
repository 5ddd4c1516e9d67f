"""The vector unit's orders of summation, as steps on a row of terms.

The compiled loops run these steps, and `RowOrder.tree` turns the same steps into a tree of adds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..hardware import Array, ceil_div
from ..schedule import Leaf, Sum, by_neighbours, cut, in_sequence

# The float32 values in one repeat of a vector instruction, which is 256 bytes.
REPEAT = 64


class StepKind(IntEnum):
    """What a step does. It leaves its results at the start of its terms."""

    LANES = 0  # Term i joins accumulator i mod width, in ascending order.
    TREES = 1  # In each repeat, neighbours are added, then neighbouring results, and so on.
    CHAIN = 2  # Every width-th term is added, in sequence.


class OrderStep(NamedTuple):
    kind: StepKind
    start: int
    terms: int
    width: int


@dataclass(frozen=True)
class RowOrder:
    """Steps that leave the sum of `length` terms in the place of the first."""

    length: int
    repeat: int
    steps: tuple[OrderStep, ...]

    @cached_property
    def table(self) -> Array:
        """The steps as the compiled loops read them."""
        return np.array(self.steps, np.int64).reshape(-1, len(OrderStep._fields))

    def tree(self, dtype: str = "float32", first: int = 0) -> Sum:
        """The tree of adds that round to `dtype`, with the terms numbered from `first`."""
        row: list[Sum] = [Leaf(first + i) for i in range(self.length)]
        for kind, start, count, width in self.steps:
            terms = row[start : start + count]
            if kind == StepKind.TREES:
                sums = [by_neighbours(terms[i : i + width], dtype) for i in range(0, count, width)]
            else:
                lanes = width if kind == StepKind.LANES else 1
                sums = [in_sequence(terms[lane::width], dtype) for lane in range(lanes)]
            row[start : start + len(sums)] = sums
        return row[0]


class _Builder:
    """Lists the steps for one chunk, and counts the terms that they leave."""

    def __init__(self, chunk: range, repeat: int) -> None:
        self.start, self.left, self.repeat = chunk.start, len(chunk), repeat
        self.steps: list[OrderStep] = []

    def _step(self, kind: StepKind, width: int, left: int) -> "_Builder":
        if left < self.left:
            self.steps.append(OrderStep(kind, self.start, self.left, width))
            self.left = left
        return self

    def lanes(self, width: int) -> "_Builder":
        return self._step(StepKind.LANES, width, width)

    def chain(self) -> "_Builder":
        return self._step(StepKind.CHAIN, 1, 1)

    def repeats(self) -> "_Builder":
        return self._step(StepKind.TREES, self.repeat, ceil_div(self.left, self.repeat))

    def tree(self) -> "_Builder":
        while self.left > 1:
            self.repeats()
        return self

    def fold_once(self) -> "_Builder":
        """Lay the terms past the largest power of two below their number over the first ones."""
        return self.lanes(1 << max((self.left - 1).bit_length() - 1, 0))

    def fold_to(self, left: int) -> "_Builder":
        while self.left > left:
            self.fold_once()
        return self


class _Named(NamedTuple):
    build: Callable[[_Builder], _Builder]
    words: str


ORDERS = {
    "tree": _Named(lambda row: row.tree(), "a tree of neighbours"),
    "repeats": _Named(
        lambda row: row.repeats().chain(), "a tree in each repeat, then the repeats in sequence"
    ),
    "lanes": _Named(lambda row: row.lanes(REPEAT).tree(), "64 lanes, then a tree"),
    "fold": _Named(lambda row: row.fold_to(1), "folds of the upper half onto the lower"),
    "fold64": _Named(lambda row: row.fold_to(REPEAT).tree(), "folds down to 64, then a tree"),
    "fold1": _Named(
        lambda row: row.fold_once().repeats().fold_to(REPEAT).tree(), "one fold, then trees"
    ),
    "sequential": _Named(lambda row: row.chain(), "sequence"),
}


@lru_cache(maxsize=2048)
def get_order(name: str, length: int, chunk: int | None = None, repeat: int = REPEAT) -> RowOrder:
    """An order in `ORDERS`. It applies to each `chunk` of terms, and the chunks add in sequence."""
    chunks = cut(range(length), chunk or length)
    steps = [step for each in chunks for step in ORDERS[name].build(_Builder(each, repeat)).steps]
    if chunk and chunk < length:
        steps.append(OrderStep(StepKind.CHAIN, 0, length, chunk))
    return RowOrder(length, repeat, tuple(steps))
