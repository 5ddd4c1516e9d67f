"""A hypothesis, and the evidence that it is proposed from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ....hardware import Array
from ..grid import Grid
from ..output import Output
from ..problem import Index, Problem, spread
from ..sample import Sample, affordable

Predict: TypeAlias = Callable[[Index, Index], Array]


@dataclass(frozen=True)
class Hypothesis:
    """A fault, and what it would output where some rows cross some columns.

    Attributes:
        allowed: True if the kernel asks for this, so that it is no fault.
        fitted: True if it has real numbers that were chosen to fit the output.
    """

    cause: str
    detail: str
    predict: Predict
    allowed: bool = False
    fitted: bool = False


@dataclass(frozen=True, eq=False)
class Evidence:
    """The outputs that rounding within `bound` does not explain."""

    problem: Problem
    output: Output
    grid: Grid
    bound: Array
    suspect: Array

    @cached_property
    def counts(self) -> Array:
        """The suspects in each cell."""
        return self.grid.counts(self.suspect)

    @cached_property
    def region(self) -> Array:
        """The present elements of the cells that hold suspects."""
        return np.asarray(self.grid.expand(self.counts > 0) & self.output.present)

    @cached_property
    def box(self) -> tuple[slice, slice]:
        """The smallest rectangle of cells around the suspects."""
        rows, cols = (np.flatnonzero(self.counts.any(axis)) for axis in (1, 0))
        return self.grid.span(range(rows[0], rows[-1] + 1), range(cols[0], cols[-1] + 1))

    @cached_property
    def places(self) -> Array:
        """Flat places of some suspects."""
        return spread(np.flatnonzero(self.suspect), 1024)

    @cached_property
    def picks(self) -> Sample:
        """Some suspects that are finite and should be, term by term."""
        places, problem = self.places, self.problem
        finite = np.isfinite(self.output.values.flat[places] - problem.expected.flat[places])
        return Sample.of_places(problem, spread(places[finite], affordable(problem.k) // 4))

    @cached_property
    def bystanders(self) -> Sample:
        """Some sound outputs among the suspects. A coarse type hides a small fault in most."""
        places = np.flatnonzero(self.region & ~self.suspect)
        return Sample.of_places(self.problem, spread(places, affordable(self.problem.k)))

    @cached_property
    def residuals(self) -> Array:
        """The errors of `picks`."""
        return self.picks.take(self.output.values) - self.picks.take(self.problem.expected)
