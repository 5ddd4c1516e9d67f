"""A few rows and columns of C, few enough to sum again in other ways."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...hardware import Array, Format, cast, ceil_div, to_float64
from ...sampling import scattered
from ..evidence import ALL, FLOAT32, Evidence, Product, Rounding, Window
from .setup import NarrowSum

# Lines come in aligned runs, whose crossings are cells. A fault in a tile spoils whole cells.
RUN = 8
# Outputs that differ, below which a match or a statistic could be chance.
VARIED = 8
_MOST_OUTPUTS = 4096
_LEAST_OUTPUTS = 256
_MOST_PRODUCTS = 2**24
_MOST_OPERAND = 2**20
_ANCHORS = 3


@dataclass(frozen=True, eq=False)
class Sample:
    """Where `rows`, which all meet one B, cross `cols`."""

    evidence: Evidence
    rows: Array
    cols: Array

    @classmethod
    def of(cls, evidence: Evidence) -> "Sample":
        """Cells from all over C, and some that hold suspects."""
        product, absent = evidence.product, evidence.output.cells.absent
        anchor_rows, anchor_cols = _some_suspects(evidence, _ANCHORS)
        live = product.b_of_row >= 0
        if absent is not None:
            live &= ~absent.all(axis=1)
        owners = product.b_of_row[anchor_rows if len(anchor_rows) else live]
        rows = np.flatnonzero(live & (product.b_of_row == np.bincount(owners).argmax()))
        cols = np.arange(product.shape[1])
        if absent is not None:
            cols = cols[~absent[rows].all(axis=0)]
        count = int(np.clip(_MOST_PRODUCTS // product.k, _LEAST_OUTPUTS, _MOST_OUTPUTS))
        longest = max(4 * RUN, _MOST_OPERAND // product.k)
        height = min(max(math.isqrt(count), count // len(cols)), longest)
        rows = _runs(rows, height, anchor_rows)
        return cls(evidence, rows, _runs(cols, min(count // len(rows), longest), anchor_cols))

    @classmethod
    def of_suspects(cls, evidence: Evidence, count: int) -> "Sample":
        """The rows and columns of up to `count` suspects."""
        rows, cols = _some_suspects(evidence, count)
        return cls(evidence, rows, np.unique(cols))

    def around_suspects(self, count: int) -> "Sample":
        """The rows and columns of up to `count` of its suspects."""
        rows, cols = scattered(np.argwhere(self.window.suspect), count).T
        return Sample(self.evidence, np.unique(self.rows[rows]), np.unique(self.cols[cols]))

    @cached_property
    def product(self) -> Product:
        """The sample's own small product."""
        whole = self.evidence.product
        return whole.part(self.rows, self.cols, whole.b_of_row[self.rows[0]])

    @cached_property
    def window(self) -> Window:
        return self.evidence.window(self.rows, self.cols)

    def under(self, rounding: Rounding) -> Window:
        return replace(self.window, rounding=rounding)

    @cached_property
    def usable(self) -> Array:
        """The outputs that are there, have terms, and are finite as they should be."""
        window = self.window
        return np.asarray(np.isfinite(window.actual - window.exact) & (window.size > 0))

    def variety(self, marks: Array) -> int:
        """How many of the marked products differ. Equal ones are one piece of evidence."""
        bare = self.window.sums - self.product.bias_at(ALL, ALL)
        return len(np.unique(bare[marks].astype(FLOAT32.dtype)))

    def per_cell(self, values: Array) -> Array:
        """For each output, the sum of the values in its cell."""
        (_, tops, down), (_, lefts, across) = (
            np.unique(lines // RUN, return_index=True, return_inverse=True)
            for lines in (self.rows, self.cols)
        )
        sums = np.add.reduceat(np.add.reduceat(values, tops, 0, dtype=float), lefts, 1)
        return np.asarray(sums[down[:, None], across])

    def slices(self, length: int) -> Array:
        """The exact sum of each slice of K, times the scales, as [slice, row, column]."""
        a, b = self._factors
        count = ceil_div(len(b), length)
        if padding := count * length - len(b):
            a, b = np.pad(a, ((0, 0), (0, padding))), np.pad(b, ((0, padding), (0, 0)))
        left, right = a.reshape(-1, count, length).swapaxes(0, 1), b.reshape(count, length, -1)
        sums: Array = left * right if length == 1 else left @ right
        sums[0] += self.product.bias_at(ALL, ALL)
        sums *= self.product.gain_at(ALL, ALL)
        return sums

    def outputs(self, way: NarrowSum, orders: int = 1) -> list[Array]:
        """The outputs that a narrow sum gives: in K order and, if atomic, in drawn orders."""
        slices, rng = self.slices(way.length), np.random.default_rng(0)
        arrivals = [slices]
        if way.atomic and len(slices) > 2:
            arrivals += [rng.permutation(slices) for _ in range(orders - 1)]
        return [self._written(running_sums(x, way.format, way.atomic)[-1]) for x in arrivals]

    def _written(self, scaled_sums: Array) -> Array:
        gain = self.product.gain_at(ALL, ALL)
        sums = to_float64(scaled_sums) / np.where(gain == 0, 1, gain)
        return to_float64(cast(self.product.finish(sums, ALL, ALL), self.evidence.format))

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        a, b = self.product.a_rows(ALL), self.product.b_cols(ALL)
        return np.where(np.isfinite(a), a, 0), np.where(np.isfinite(b), b, 0)


def running_sums(slices: Array, format: Format, rounds_slices: bool) -> Array:
    """The totals along axis 0, each rounded to `format`."""
    if format.is_integer:
        return np.cumsum(np.rint(slices), axis=0)
    if rounds_slices:
        return np.cumsum(slices.astype(FLOAT32.dtype).astype(format.dtype), axis=0)
    totals, total = np.empty(slices.shape, format.dtype), np.zeros(slices.shape[1:])
    for index, each in enumerate(slices):
        totals[index] = total + each
        total[...] = totals[index]
    return totals


def _some_suspects(evidence: Evidence, count: int) -> tuple[Array, Array]:
    """One suspect in each of up to `count` rows that meet one B, or more in each of fewer."""
    suspect, owners = evidence.suspect, evidence.product.b_of_row
    rows = np.flatnonzero(suspect.any(axis=1))
    if not len(rows):
        return rows, rows
    rows = scattered(rows[owners[rows] == np.bincount(owners[rows]).argmax()], count)
    rng = np.random.default_rng(0)
    cols = [rng.choice(np.flatnonzero(suspect[row]), count // len(rows)) for row in rows]
    return rows, np.concatenate(cols)


def _runs(lines: Array, count: int, anchors: Array) -> Array:
    """About `count` of the lines, in runs that include the anchors'."""
    if len(lines) <= count:
        return lines
    runs = np.union1d(scattered(np.unique(lines // RUN), max(1, count // RUN - 1)), anchors // RUN)
    return lines[np.isin(lines // RUN, runs)]
