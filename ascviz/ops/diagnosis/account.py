"""What a diagnosis must know of one output: its exact value, its rounding, and its usual faults."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...hardware import Array, Format, FormatLike, align, get_format

# The most that rounding to float32 moves a value, relative to it.
UNIT32 = 2.0**-24
# A float32 step may be an Exp, Div or Sqrt, which are promised only to 1 ULP, and then a rounding.
STEP32 = 3 * UNIT32
# Standard deviations of independent roundings that no honest output exceeds.
SIGMAS = 6
BLOCK_SIZES = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
_GOLDEN = (math.sqrt(5) - 1) / 2


class Expectation(NamedTuple):
    """Some rows' exact values, and how far a correct kernel can be off before its last cast.

    Attributes:
        fine: For a kernel that works in float32, and sums in blocks.
        loose: For one that sums in any order, and casts every intermediate to the output's type.
            Infinite where the operator's value is undefined.
    """

    exact: Array
    fine: Array
    loose: Array


class Hypothesis(NamedTuple):
    """What some rows would hold if the kernel had this fault. NaN stands for any value."""

    cause: str
    detail: str
    values: Array


class OutputAccount(ABC):
    """One output of one call, as [row, column]."""

    def __init__(self, shape: tuple[int, ...], dtype: FormatLike, label: str = "") -> None:
        self.shape, self.label = shape, label
        self.format: Format = get_format(dtype)
        # The most that a cast to the output's type moves a value, relative to it.
        self.unit = self.format.unit_roundoff
        self.cols = shape[-1] if shape else 1
        self.rows = math.prod(shape[:-1])

    @property
    def row_cost(self) -> int:
        """The values that are held for each row in `expect`."""
        return self.cols

    @abstractmethod
    def expect(self, rows: Array) -> Expectation: ...

    def faults(self, rows: Array, seen: Array) -> Iterator[Hypothesis]:
        """Faults to try on a few wrong rows, the likelier first. `seen` lets them be fitted."""
        return iter(())

    def undefined(self, rows: Array) -> Array:
        """True, in a column, for the rows to which kernels may give any value."""
        return np.zeros((len(rows), 1), bool)

    def place(self, row: int) -> str:
        """A row as its user would index it."""
        index = np.unravel_index(row, self.shape[:-1]) if len(self.shape) > 1 else ()
        return f"[{', '.join([*map(str, index), ':'])}]"


def sum_error(count: int | Array, magnitude: Array, total: Array) -> Array:
    """How far a float32 sum can be off in any order, given the sum of its terms' magnitudes.

    Independent roundings grow with the root of the count. Those of equal terms add up.
    """
    return np.asarray(UNIT32 * ((np.sqrt(count) + 3) * magnitude + count / 2 * np.abs(total)))


def blocked_sum_error(count: int, magnitude: Array) -> Array:
    """The same for a sum in a tree or in many lanes, as most kernels make it."""
    return UNIT32 * (math.log2(count) + 1) * magnitude


def padded_lengths(length: int) -> list[int]:
    """What a length becomes when it is rounded up to a block."""
    lengths = {align(length, block) for block in BLOCK_SIZES} | {1 << (length - 1).bit_length()}
    return sorted(lengths - {length})


def cut_lengths(length: int) -> list[int]:
    """What is left of a length without its last block, or its last element."""
    return sorted(
        {(length - 1) // block * block for block in (1, *BLOCK_SIZES)} - {0}, reverse=True
    )


def best_fit(model: Callable[[float], Array], seen: Array, low: float, high: float) -> float:
    """The positive parameter at which a model is nearest to what was seen."""

    def misfit(log: float) -> float:
        return float(np.nansum(np.abs(model(math.exp(log)) - seen)))

    grid = np.linspace(math.log(low), math.log(high), 25)
    middle, step = float(min(grid, key=misfit)), float(grid[1] - grid[0])
    left, right = middle - step, middle + step
    for _ in range(36):
        inner = right - _GOLDEN * (right - left), left + _GOLDEN * (right - left)
        left, right = (left, inner[1]) if misfit(inner[0]) < misfit(inner[1]) else (inner[0], right)
    return math.exp((left + right) / 2)
