"""What was asked of the device, in float64."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ...hardware import Array, Matrix, as_bias, to_float64
from ...progress import track
from ...sim import Launch
from ...sim.operands import Operand
from .setup import Setup

Index: TypeAlias = slice | Array

ALL = slice(None)
# The weight of the result's square, beside the products' squares, in a running sum's mean square.
_RESULT_WEIGHT = 0.4
_BAND_PRODUCTS = 2**34


@dataclass(frozen=True, eq=False)
class Problem:
    """The operands as the Cube sees them, and their product without rounding.

    Attributes:
        operands: A and B as the user gave them.
        a, b: Their values after any HF32 rounding, flushing and saturation that the kernel states.
        bias: One value for each column, or None.
    """

    setup: Setup
    operands: tuple[Matrix, Matrix]
    a: Array
    b: Array
    bias: Array | None

    @classmethod
    def of(cls, a: Matrix, b: Matrix, bias: object, setup: Setup) -> "Problem":
        adder, narrowing = setup.launch.adder, setup.launch.narrowing
        if narrowing or adder.saturate or adder.flush_inputs:
            seen = [Operand.of(x, 1, adder, narrowing).values() for x in (a, b)]
        else:
            seen = [to_float64(x) for x in (a, b)]
        start = None if bias is None else to_float64(as_bias(bias, b.shape[1]))
        return cls(setup, (a, b), seen[0], seen[1], start)

    @property
    def launch(self) -> Launch:
        return self.setup.launch

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.a), self.b.shape[1]

    @property
    def k(self) -> int:
        return len(self.b)

    def sums(self, a: Array, b: Array, cols: Index) -> Array:
        """a @ b, started at the bias of `cols`."""
        product = _product(a, b)
        if self.bias is not None:
            product += self.bias[cols]
        return product

    @cached_property
    def exact(self) -> Array:
        """The accumulators, had nothing been rounded."""
        return self.sums(self.a, self.b, ALL)

    @cached_property
    def expected(self) -> Array:
        """The output, had nothing been rounded."""
        return self.finish(self.exact, ALL)

    @cached_property
    def gain(self) -> Array:
        """Fixpipe's scale for each column."""
        scale = self.launch.fixpipe.scale
        return np.broadcast_to(np.array(1.0 if scale is None else scale), self.shape[1])

    def finish(self, sums: Array, cols: Index) -> Array:
        """Accumulators through Fixpipe's ReLU, scale and offset, without its rounding."""
        fixpipe = self.launch.fixpipe
        if fixpipe.relu:
            sums = np.maximum(sums, 0)
        if fixpipe.scale is not None:
            sums = sums * self.gain[cols]
        if np.any(fixpipe.offset):
            offset = np.broadcast_to(fixpipe.offset, self.shape[1])[cols]
            sums = np.clip(sums, -256, 255) + offset
        return sums

    def scaled(self, amounts: Array) -> Array:
        """Sizes in the accumulator, as sizes in the output."""
        return amounts if self.launch.fixpipe.scale is None else amounts * np.abs(self.gain)

    @cached_property
    def squares(self) -> Array:
        """Each output's sum of squared finite terms."""
        total = _product(_finite_squares(self.a), _finite_squares(self.b))
        return total if self.bias is None else total + _finite_squares(self.bias)

    @cached_property
    def size(self) -> Array:
        """The size that each output's running sum typically has, whatever the order."""
        size = _finite_squares(self.exact)
        size *= _RESULT_WEIGHT
        size += self.squares
        return np.sqrt(size, out=size)

    @cached_property
    def terms(self) -> Array | int:
        """How many terms of each output are not zero. Adding a zero rounds nothing."""
        extra = int(self.bias is not None)
        if min(np.mean(self.a[:, ::7] != 0), np.mean(self.b[::7] != 0)) > 0.6:
            return self.k + extra
        counts: Array = (self.a != 0).astype(np.float32) @ (self.b != 0).astype(np.float32)
        return counts + extra

    def products(self, rows: Array, cols: Array) -> Array:
        """The terms of the elements (rows[i], cols[i]), with the bias added to the first."""
        columns, places = np.unique(cols, return_inverse=True)
        terms: Array = self.a[rows]
        terms *= np.ascontiguousarray(self.b[:, columns].T)[places]
        if self.bias is not None:
            terms[:, 0] += self.bias[cols]
        return terms


def part(matrix: Array, rows: Index, cols: Index) -> Array:
    """Where some rows cross some columns."""
    if isinstance(rows, slice) or isinstance(cols, slice):
        return matrix[rows, cols]
    return np.asarray(matrix[rows[:, None], cols])


def spread(places: Array, count: int) -> Array:
    """Up to `count` of `places`, from all over and the same each time."""
    if len(places) <= count:
        return places
    return places[np.sort(np.random.default_rng(0).choice(len(places), count, replace=False))]


def _product(a: Array, b: Array) -> Array:
    """a @ b. A long one goes in bands, to show progress and to heed an interrupt."""
    band = max(256, _BAND_PRODUCTS // b.size)
    if len(a) <= band:
        return np.asarray(a @ b)
    product = np.empty((len(a), b.shape[1]))
    for top in track(range(0, len(a), band), "Diagnosing"):
        np.matmul(a[top : top + band], b, out=product[top : top + band])
    return product


def _finite_squares(values: Array) -> Array:
    squares: Array = np.square(values)
    if not np.isfinite(squares.max()):
        squares[~np.isfinite(squares)] = 0
    return squares
