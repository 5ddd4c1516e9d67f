"""Where some rows cross some columns: the output, the exact result and the bound between them."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ...hardware import Array, ulp
from ..compare import HALVES, Observed
from .output import Output
from .product import Index, Product, crossing
from .rounding import FLOAT32, RESULT_WEIGHT, Rounding

T = TypeVar("T")

# Below this share of nonzero values, the terms are counted: adding a zero rounds nothing.
_SPARSE = 0.6
# Sums of squares are taken in float32, unless they come this near to its underflow.
_SHORT_LEAST = 2.0**-100
# A running sum seldom passes this many times its typical size.
_REACH = 4
# Fixpipe keeps 10 fraction bits of a scale, and torch_npu hands it float32 scales.
_SCALE_TRUNCATION = 2.0**-10
# An activation takes a few roundings in the output type. In float32, each of its exp, erf and
# divide may be a ULP off, and the error of exp grows with its argument.
_ACTIVATION_ROUNDINGS = 4
_ACTIVATION_ERROR = 2.0**-20
# Gates such as 1 + erf(x) cancel, so x times one errs in proportion to x, until it levels off.
_LEVELS_OFF = 6.0
# A fault moves its rounding errors too, by at most this share of what it changes.
_MOVED_ROUNDING = 1e-3


class _cached(cached_property[T]):
    """Without Python 3.11's lock, which would let only one thread at a time work on any window."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


@dataclass(frozen=True, eq=False)
class Factor:
    """Rows of A or columns of B, as float64."""

    values: Array

    @_cached
    def short_squares(self) -> Array:
        return np.square(self.values, dtype=np.float32)

    @_cached
    def is_sparse(self) -> bool:
        some = self.values[::7, ::5]
        return bool(np.count_nonzero(some) < _SPARSE * some.size)

    @_cached
    def nonzero(self) -> Array:
        return np.asarray(self.values != 0, np.float32)


@dataclass(frozen=True, eq=False)
class Window:
    """Some rows and columns of C. Every array is float64 or bool, and of their shape.

    Attributes:
        factors: For each B that the rows meet: which of them do, their values, and its columns.
        sums: The exact accumulators.
    """

    product: Product
    output: Output
    rounding: Rounding
    rows: Index
    cols: Index
    factors: list[tuple[Index, Factor, Factor]]
    sums: Array

    @classmethod
    def of(
        cls,
        product: Product,
        output: Output,
        rounding: Rounding,
        rows: Index,
        cols: Index,
        panel: Factor | None = None,
    ) -> "Window":
        """`panel` is B's columns, if all these rows meet one B and the caller has them."""
        a = product.a_rows(rows)
        factors = [
            (own, Factor(a[own]), panel or Factor(product.b_cols(cols, index)))
            for index, own in product.groups(rows)
        ]
        sums = np.zeros((len(a), len(product.b[0, 0, cols])))
        for own, left, right in factors:
            sums[own] = left.values @ right.values
        if product.epilogue.bias is not None:
            sums += product.bias_at(rows, cols)
        return cls(product, output, rounding, rows, cols, factors, sums)

    @_cached
    def squares(self) -> Array:
        """Each accumulator's sum of squared finite terms."""
        squares = np.zeros(self.sums.shape)
        for own, left, right in self.factors:
            with np.errstate(all="ignore"):
                short = left.short_squares @ right.short_squares
            if not _SHORT_LEAST < short.min(initial=1) <= short.max(initial=1) < np.inf:
                short = _finite_squares(left.values) @ _finite_squares(right.values)
            squares[own] = short
        if (bias := self.product.epilogue.bias) is not None:
            squares += _finite_squares(self.product.per_column(bias, self.rows, self.cols))
        return squares

    @_cached
    def terms(self) -> Array | int:
        """How many of each accumulator's terms are not zero."""
        if not any(left.is_sparse or right.is_sparse for _, left, right in self.factors):
            return self.product.k
        terms = np.zeros(self.sums.shape)
        for own, left, right in self.factors:
            terms[own] = left.nonzero @ right.nonzero
        return terms

    @_cached
    def seen(self) -> Observed:
        seen: Observed = crossing(self.output.cells, self.rows, self.cols)
        seen.present[self.product.b_of_row[self.rows] < 0] = False
        return seen

    @property
    def present(self) -> Array:
        return self.seen.present

    @_cached
    def actual(self) -> Array:
        """The output. NaN where it is absent."""
        return np.where(self.present, self.seen.values, np.nan)

    @_cached
    def exact(self) -> Array:
        return self.product.activate(self._scaled, self.rows, self.cols)

    @_cached
    def size(self) -> Array:
        """The size that each running sum typically has, whatever the order, times its scales."""
        size = _finite_squares(self.sums)
        size *= RESULT_WEIGHT
        size += self.squares
        np.sqrt(size, out=size)
        size *= self._gain
        return size

    @_cached
    def sum_margin(self) -> Array:
        """How far the order of summation can move each sum, times its scales."""
        product, rounding = self.product, self.rounding
        margin = np.zeros(self.sums.shape)
        if not product.dtype.is_integer:
            margin = self.size * rounding.wide_rate(self.terms)
            margin += product.k * 2.0**FLOAT32.min_exponent * self._gain
            if product.quantum and not rounding.drift:
                # Short numbers, such as small integers, sum exactly in every order.
                room = product.quantum / FLOAT32.unit_roundoff
                margin[(self.terms + 1) * self.squares <= room * room] = 0
        if rounding.narrow is not None:
            margin += self.size * rounding.narrow_rate(self.terms) + rounding.narrow_floor
        if rounding.widening is not None:
            margin *= rounding.widening[self.rows, None]
        return margin

    @_cached
    def margin(self) -> Array:
        """How far rounding can move each output before its last conversion."""
        margin = self.sum_margin + self._epilogue_margin()
        return margin if self.product.epilogue.activation is None else self._activated(margin)

    @_cached
    def bound(self) -> Array:
        """How far rounding can move each output, with its last conversion."""
        conversion = ulp(self.exact, self.output.format)
        return self.margin + (conversion if self.rounding.truncates else conversion / 2)

    @_cached
    def excess(self) -> Array:
        """Each output's error, less what its conversion and printing explain."""
        return self.output.excess(self.seen, self.exact, self.rounding.truncates)

    @_cached
    def suspect(self) -> Array:
        """The outputs that this rounding cannot give."""
        suspect: Array = self.excess > self.margin
        if suspect.any():
            lost = self.output.saturate | ~np.isfinite(self.seen.values)
            if lost.any():
                suspect &= ~(lost & self._may_overflow())
        return suspect

    @_cached
    def score(self) -> Array:
        """`excess` over `margin`. NaN where the output is absent."""
        with np.errstate(divide="ignore", invalid="ignore"):
            score = np.where(self.excess > 0, self.excess / self.margin, 0)
        return np.where(self.present, score, np.nan)

    @property
    def rate(self) -> float:
        """The part of `margin` that follows the result, as a share of it."""
        product, rounding, epilogue = self.product, self.rounding, self.product.epilogue
        rate = rounding.narrow_rate(product.k)
        if not product.dtype.is_integer:
            rate += rounding.wide_rate(product.k)
        steps = 0 if epilogue.bias is None else 1
        if epilogue.activation is not None:
            steps += _ACTIVATION_ROUNDINGS + 1
        return float(rate * RESULT_WEIGHT**0.5 + self._scaling_rate + steps * self._step)

    def misses(self, predicted: Array) -> Array:
        """Where an unrounded prediction of the output cannot give what was seen."""
        with np.errstate(all="ignore"):
            excess = self.output.excess(self.seen, predicted, self.rounding.truncates)
            if self.product.dtype.is_integer and not self.margin.any():
                return excess > 0
            moved = np.nan_to_num(np.abs(predicted - self._finite_exact), copy=False, posinf=0)
            moved *= _MOVED_ROUNDING + self.rounding.narrow_rate(self.product.k)
            return np.asarray(excess > moved + self.margin)

    @_cached
    def _finite_exact(self) -> Array:
        return _finite(self.exact)

    @_cached
    def _gain(self) -> Array | float:
        return np.abs(self.product.gain_at(self.rows, self.cols))

    @_cached
    def _scaled(self) -> Array:
        return self.product.scaled(self.sums, self.rows, self.cols)

    @property
    def _step(self) -> float:
        """The relative error of one step of the epilogue."""
        format = self.output.format
        return (format if self.rounding.stepwise and format in HALVES else FLOAT32).unit_roundoff

    @property
    def _scaling_rate(self) -> float:
        """The relative error of all that happens to a sum up to the late bias."""
        epilogue, format = self.product.epilogue, self.output.format
        scales = sum(x is not None for x in (epilogue.scale, epilogue.row_scale))
        # A scale may be rounded before its product is.
        rate = (2 * scales + (epilogue.late_bias is not None)) * self._step
        if epilogue.scale is not None and self.rounding.stepwise and format.bits < 32:
            rate += _SCALE_TRUNCATION
        if self.product.dtype.is_integer and (scales or not format.is_integer):
            rate += FLOAT32.unit_roundoff
        return rate

    def _epilogue_margin(self) -> Array | float:
        product, rate = self.product, self._scaling_rate
        margin = rate * np.abs(_finite(self.sums)) if rate else 0.0
        epilogue, format = product.epilogue, self.output.format
        if self._step == FLOAT32.unit_roundoff:
            return margin * self._gain
        is_biased = epilogue.bias is not None and not product.dtype.is_integer
        if is_biased:
            # The bias may be added to a product that has already been converted.
            bare = self.sums - product.bias_at(self.rows, self.cols)
            margin = margin + self._step * np.abs(_finite(bare))
        # A subnormal is rounded by up to half the least number, however small it is.
        later = sum(x is not None for x in (epilogue.scale, epilogue.row_scale, epilogue.late_bias))
        return margin * self._gain + (is_biased + later) * ulp(0.0, format) / 2

    def _activated(self, margin: Array) -> Array:
        """A margin on the activation's argument, as one on its value."""
        given, step = _finite(self._scaled), self._step
        sizes = np.abs(given)
        margin = margin + step * sizes
        if step > FLOAT32.unit_roundoff:
            margin += ulp(0.0, self.output.format) / 2
        moves = [
            np.abs(self.product.activate(given + shift, self.rows, self.cols) - self.exact)
            for shift in (-margin, margin)
        ]
        own = (_ACTIVATION_ROUNDINGS * step + _ACTIVATION_ERROR) * np.abs(self._finite_exact)
        own += _ACTIVATION_ERROR * np.minimum(sizes, _LEVELS_OFF)
        if self._is_gated():
            own += step * np.where((sizes < _LEVELS_OFF) & (self.exact != 0), sizes, 0)
        return _finite(np.fmax(*moves)) + own

    def _is_gated(self) -> bool:
        """Whether the activation is x times a gate, which may have been computed in 16 bits."""
        activation = self.product.epilogue.activation
        assert activation is not None
        return bool(activation(np.array([[_LEVELS_OFF]])).item() > _LEVELS_OFF / 2)

    def _may_overflow(self) -> Array:
        """Where some order could take a running sum out of range."""
        format = self.rounding.narrow or FLOAT32
        if format.is_integer or (self.product.dtype.is_integer and format == FLOAT32):
            return np.zeros(self.sums.shape, bool)
        reach = np.minimum(self._gain * np.sqrt(self.terms * self.squares), _REACH * self.size)
        return np.asarray(reach + self.sum_margin > format.max)


def _finite(values: Array) -> Array:
    """With 0 for inf and NaN."""
    return values if np.isfinite(values.sum()) else np.where(np.isfinite(values), values, 0)


def _finite_squares(values: Array) -> Array:
    return _finite(np.square(values))
