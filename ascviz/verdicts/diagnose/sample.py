"""A few outputs, really summed in orders that round badly, to check the statistics against."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...hardware import Array, Format, ceil_div
from .problem import Problem, spread

_PRODUCTS = 2**19
_MOST_PRODUCTS = 2**23
_LANES = 2, 16


def affordable(k: int) -> int:
    """How many outputs a sample takes."""
    return min(max(256, _PRODUCTS // k), 1024, max(4, _MOST_PRODUCTS // k))


def crossing(problem: Problem, present: Array) -> tuple[Array, Array]:
    """Rows and columns from all over C, with few enough crossings for a sample."""
    useful = present & (problem.exact != 0)
    rows, cols = (np.flatnonzero(useful.any(axis)) for axis in (1, 0))
    count = affordable(problem.k)
    rows = spread(rows, max(math.isqrt(count), count // max(len(cols), 1)))
    return rows, spread(cols, count // max(len(rows), 1))


@dataclass(frozen=True, eq=False)
class Sample:
    """The outputs (rows[i], cols[i]), term by term."""

    problem: Problem
    rows: Array
    cols: Array

    @classmethod
    def of_cross(cls, problem: Problem, rows: Array, cols: Array) -> "Sample":
        return cls(problem, rows.repeat(len(cols)), np.tile(cols, len(rows)))

    @classmethod
    def of_places(cls, problem: Problem, flat: Array) -> "Sample":
        return cls(problem, *np.divmod(flat, problem.shape[1]))

    def take(self, matrix: Array) -> Array:
        """A matrix's values at the sample."""
        return np.asarray(matrix[self.rows, self.cols])

    @cached_property
    def terms(self) -> Array:
        terms = self.problem.products(self.rows, self.cols)
        terms[~np.isfinite(terms)] = 0
        return terms

    @cached_property
    def prefixes(self) -> Array:
        """Each output's exact running sum."""
        return np.cumsum(self.terms, axis=1)

    def errors(self, format: Format, steps: int) -> tuple[Array, Array]:
        """The last and the largest error of running sums that are rounded `steps` times.

        They are in the output's units, after Fixpipe's scale.
        """
        if not len(self.rows):
            return np.zeros(0), np.zeros(0)
        group = ceil_div(self.problem.k, steps)
        terms = self.terms
        if group > 1:
            terms = np.add.reduceat(terms, np.arange(0, self.problem.k, group), axis=1)
        if self.problem.launch.fixpipe.scale is not None:
            terms = terms * self.problem.gain[self.cols, None]
        forward = _drift(terms, format)
        largest = np.abs(forward).max(axis=1)
        # Lanes gather terms that cancel in K order, such as alternating signs.
        some = slice(None, None, ceil_div(len(terms), 128))
        for count in (count for count in _LANES if 2 * count <= terms.shape[1]):
            lanes = terms[some, : terms.shape[1] // count * count]
            drifts = np.abs(_drift(lanes.reshape(len(lanes), -1, count), format)).max(axis=1)
            largest[some] = np.maximum(largest[some], np.linalg.norm(drifts, axis=1))
        return forward[:, -1], largest


def _drift(terms: Array, format: Format) -> Array:
    """The error of a running sum along axis 1. An overflow is judged elsewhere, and counts as 0."""
    running = np.cumsum(terms.astype(np.float32).astype(format.dtype, copy=False), axis=1)
    drift: Array = np.cumsum(terms, axis=1)
    np.subtract(running.astype(np.float32, copy=False), drift, out=drift)
    if not np.isfinite(drift[:, -1]).all():
        drift[~np.isfinite(drift)] = 0
    return drift
