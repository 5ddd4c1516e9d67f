"""An account of what the kernel did, which can be simulated and put into words."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...hardware import Array, ulp
from ..compare import HALVES
from ..evidence import Product, Rounding, Window

# A fault moves its rounding errors too, by at most this share of what it changes.
_MOVED_ROUNDING = 1e-3


@dataclass(frozen=True)
class Place:
    """The smallest part of C that holds the suspects which an account reproduces."""

    rows: range
    cols: range
    shape: tuple[int, int]
    is_full: bool = True

    def __str__(self) -> str:
        rows, cols = self.rows, self.cols
        if len(rows) == 1 < self.shape[0] and len(cols) == self.shape[1]:
            return f"row {rows.start}"
        if len(cols) == 1 < self.shape[1] and len(rows) == self.shape[0]:
            return f"column {cols.start}"
        return f"C[{span(rows)}, {span(cols)}]"

    def saying(self, words: str) -> str:
        """The words, after where they hold unless that is everywhere."""
        is_all = (len(self.rows), len(self.cols)) == self.shape
        if not self.is_full:
            return f"in parts of {'C' if is_all else self}, {words}"
        return words if is_all else f"in {self}, {words}"


class Claim(NamedTuple):
    """A cause and its numbers. `moves_outputs` if it leaves other outputs unwritten."""

    cause: str
    detail: str
    moves_outputs: bool = False


Claims = Callable[[Place], list[Claim]]


@dataclass(frozen=True)
class Account:
    """What the kernel may have done.

    Attributes:
        claims: The words, once it is known where it holds.
        predict: Its outputs before the last conversion. None if it was measured, not simulated.
        bits: How much chance was used up in picking it. It must explain more than that.
        fitted: How many real numbers were fitted to the patch.
        roundings: How many more roundings to the output's type it may bring.
        is_scattered: Whether it holds output by output, and not in whole rows and columns.
        is_exact: Whether it gives the very values, with no rounding.
        is_partial: Whether it is only part of what happened to the patch.
        restated: The product with this account stated, if it is an epilogue.
        overruns: For some rows and columns, where it reads memory that is not known.
        rivals: Accounts that agree with it on the patch, and may reach further.
    """

    claims: Claims
    predict: Callable[[Window], Array] | None
    bits: float = 0
    fitted: int = 0
    roundings: int = 0
    is_scattered: bool = False
    is_exact: bool = False
    is_partial: bool = False
    restated: Callable[[], Product] | None = None
    overruns: Callable[[Array, Array], Array] | None = None
    rivals: Callable[[], list["Account"]] = list

    def misses(self, window: Window, predicted: Array, loosely: bool) -> Array:
        """Where the prediction cannot give the output.

        `loosely` allows for sums carried in a 16-bit output's type. A fault all over C leaves no
        sound outputs to show whether they were.
        """
        format = window.output.format
        excess = window.output.excess(window.seen, predicted, window.rounding.truncates)
        if self.is_exact:
            return np.asarray(excess > 0)
        exact, sizes = finite(window.exact), np.abs(finite(predicted))
        # The rounding of the right result says nothing of one that was scaled far down.
        shrink = min(1.0, 4 * float(sizes.mean() / (np.abs(exact).mean() + 1e-300)))
        allowed = window.margin * shrink
        if window.margin.any() or not format.is_integer:
            allowed += _MOVED_ROUNDING * shrink * np.abs(finite(predicted) - exact)
        if self.roundings:
            allowed += self.roundings / 2 * ulp(np.maximum(sizes, shrink * np.abs(exact)), format)
        if loosely and format in HALVES:
            k = window.product.k
            rate = Rounding(format, max(k // 16, 2)).narrow_rate(k)
            allowed += rate * (shrink * window.size + sizes / 2)
        return np.asarray(excess > allowed)


def says(cause: str, words: str, moves_outputs: bool = False) -> Claims:
    return lambda place: [Claim(cause, place.saying(words), moves_outputs)]


def span(indices: range | Array) -> str:
    """As in a slice: "64:128", or "69" for one."""
    first, last = int(indices[0]), int(indices[-1])
    return f"{first}" if first == last else f"{first}:{last + 1}"


def finite(values: Array) -> Array:
    """With 0 for inf and NaN."""
    return values if np.isfinite(values.sum()) else np.where(np.isfinite(values), values, 0)
