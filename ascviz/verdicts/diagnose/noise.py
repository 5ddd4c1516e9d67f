"""How far legitimate summation orders move each output.

Each rounding adds an error of up to u times the running sum, so n of them add up to about
u * sqrt(n) * size, not the textbook n * u * sum |terms|. That assumes independent errors. Constant
data, absorbed terms and sorted signs break it, so a sample is summed for real and widens the bound.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...hardware import FORMATS, Array, Format, ceil_div
from ..compare.metrics import share
from ..compare.observed import HALVES
from .grid import Grid
from .output import Output
from .problem import Problem, spread
from .sample import Sample, affordable, crossing

# On random signs the error's tail is exp(-7.4 x) at x times u * sqrt(n) * size: 5e-11 here,
# or about ten times the root-mean-square error of a sequential sum.
SPREAD = 3.2
# How many times the largest simulated error the bound must be.
_MARGIN = 2
_FLOAT32 = FORMATS["float32"]


@dataclass(frozen=True, eq=False)
class Noise:
    """One account of the rounding.

    Attributes:
        bound: How far the sum may be from exact, before the last conversion.
        format, steps: The coarsest type that sums are rounded to, and how often.
        unexpected: What this account assumes that the kernel does not state.
        allowed: False if the kernel rules that out.
    """

    bound: Array
    format: Format
    steps: int
    unexpected: str = ""
    allowed: bool = True


@dataclass(frozen=True, eq=False)
class Rounding:
    """The accounts of rounding that one output could have."""

    problem: Problem
    output: Output
    grid: Grid

    @cached_property
    def excess(self) -> Array:
        """Each output's error, less what its conversion and printing explain."""
        return self.output.excess(self.problem.expected)

    @cached_property
    def cross(self) -> tuple[Array, Array]:
        return crossing(self.problem, self.output.present)

    @cached_property
    def sample(self) -> Sample:
        return Sample.of_cross(self.problem, *self.cross)

    @cached_property
    def stated(self) -> Noise:
        """The rounding that the kernel is said to have, in any order of summation."""
        launch, out = self.problem.launch, self.output.format
        if launch.adder.accumulator in HALVES:
            steps = ceil_div(launch.k, launch.adder.group) + (self.problem.setup.slices or 1)
            return self.narrow(launch.adder.accumulator, steps)
        slices = self.problem.setup.slices or 1
        if slices > 1 and (out in HALVES or launch.fixpipe.scale is not None):
            return self.narrow(out, slices)
        return self._wide

    @cached_property
    def loosest(self) -> Noise | None:
        """The most rounding that the kernel leaves possible, if that is more than it states."""
        out = self.output.format
        steps = min(self.problem.setup.roundings_allowed(out), self.problem.k)
        if out not in HALVES or (self.stated.format == out and steps <= self.stated.steps):
            return None
        return self.narrow(out, steps)

    @cached_property
    def is_within_loosest(self) -> bool:
        return self.loosest is not None and not self.suspects(self.loosest).any()

    @cached_property
    def inexact(self) -> Sample:
        """Some finite outputs that are not the exact result, rounded."""
        places = np.flatnonzero((self.excess > 0) & (self.excess < np.inf))
        return Sample.of_places(self.problem, spread(places, 256))

    @cached_property
    def variety(self) -> int:
        """How many of `inexact` differ. Equal outputs are one piece of evidence."""
        return len(np.unique(self.inexact.take(self.problem.expected)))

    @cached_property
    def inward_share(self) -> float:
        """The share of the inexact outputs that err toward zero."""
        seen, due = (
            np.abs(self.inexact.take(x)) for x in (self.output.values, self.problem.expected)
        )
        return share(seen < due)

    @property
    def leans_inward(self) -> bool:
        """Whether most errors are toward zero, as truncation leaves them."""
        return self.inward_share > 0.65

    def suspects(self, noise: Noise) -> Array:
        """The outputs that this rounding cannot give."""
        suspect: Array = self.excess > noise.bound
        if suspect.any() and (self.output.saturate or self.output.nan is not None):
            lost = self.output.saturate or ~np.isfinite(self.output.values)
            suspect &= ~(lost & self.may_overflow(noise))
        return suspect

    def may_overflow(self, noise: Noise) -> Array:
        """Where some order could take a partial sum out of range."""
        if noise.format.is_integer:
            return np.zeros(self.problem.shape, bool)
        problem, sample = self.problem, self.sample
        reached = _largest_ratio(np.abs(sample.prefixes).max(axis=1), sample.take(problem.size))
        reach = np.minimum(
            np.sqrt(problem.terms * problem.squares), max(4, 1.5 * reached) * problem.size
        )
        return np.asarray(self.problem.scaled(reach) + noise.bound > noise.format.max)

    @cached_property
    def _wide(self) -> Noise:
        problem, adder = self.problem, self.problem.launch.adder
        if adder.accumulator.is_integer:
            # Sums are exact, but a scale or a float output takes them through float32.
            exact = self.output.format.bits >= 32 and self.output.format.is_integer
            bound = np.zeros(problem.shape) if exact else self._through_float32
            return Noise(bound, adder.accumulator, 0)
        bound = self._statistical(_FLOAT32, problem.k)
        if adder.rounding != "nearest_even" or adder.align_bits:
            lost = 2.0**-adder.accumulator.fraction_bits
            lost += adder.group * 2.0**-adder.align_bits if adder.align_bits else 0
            bound += self.problem.scaled(
                1.5 * lost * ceil_div(problem.k, adder.group) * problem.size
            )
        if problem.launch.fixpipe.scale is not None:
            bound += self._through_float32
        return Noise(bound, _FLOAT32, problem.k)

    @property
    def _through_float32(self) -> Array:
        return self.problem.scaled(2.0**-22 * np.nan_to_num(np.abs(self.problem.exact), posinf=0))

    def narrow(self, format: Format, steps: int) -> Noise:
        """Sums that are rounded `steps` times to a coarse format."""
        if format.is_integer:
            return Noise(self._wide.bound + steps / 2, format, steps)
        bound = self._statistical(format, steps)
        return Noise(np.maximum(bound, self._wide.bound, out=bound), format, steps)

    def _statistical(self, format: Format, steps: int) -> Array:
        problem, u = self.problem, 2.0 ** -(format.fraction_bits + 1)
        roundings = np.sqrt(np.minimum(problem.terms, steps) + 2.0)
        bound = self.problem.scaled(problem.size * (SPREAD * u * roundings))
        if format in HALVES:
            bound += roundings * 2.0 ** (format.min_exponent - format.fraction_bits + 1)
        else:
            bound += steps * 2.0**format.min_exponent
        # Only what the worst case allows can be a rounding error that the statistics missed.
        outliers = np.flatnonzero(self.excess > bound)
        ratios = self.excess.ravel()[outliers] / bound.ravel()[outliers]
        outliers = outliers[ratios < problem.k / SPREAD]
        doubted = Sample.of_places(problem, spread(outliers, affordable(problem.k) // 4))
        widening = max(
            _largest_ratio(sample.errors(format, steps)[1], sample.take(bound))
            for sample in (self.sample, doubted)
        )
        if _MARGIN * widening > 1:
            bound *= _MARGIN * widening
        bound[self._exactly_summed(format)] = 0
        return bound

    def _exactly_summed(self, format: Format) -> Array | bool:
        """Where the terms are such short numbers that no order rounds, as with small integers."""
        problem = self.problem
        room = 2.0 ** (format.fraction_bits + 1)
        sizes = self.sample.take(problem.size)
        if problem.launch.fixpipe.scale is not None or not np.any(
            sizes[sizes > 0] <= room * _quantum(self.sample.terms[:4])
        ):
            return False
        quantum = _quantum(problem.a) * _quantum(problem.b)
        if problem.bias is not None:
            quantum = min(quantum, _quantum(problem.bias))
        if quantum < 2.0**format.min_exponent:
            return False
        return np.asarray(problem.terms * problem.squares <= (room * quantum) ** 2)


def _largest_ratio(amounts: Array, scales: Array) -> float:
    return float(np.max(amounts[scales > 0] / scales[scales > 0], initial=0))


def _quantum(values: Array) -> float:
    """The largest power of two that divides every finite value."""
    quantum = np.inf
    for chunk in np.array_split(values.ravel(), ceil_div(values.size, 2**15) or 1):
        sizes = np.abs(chunk)
        codes = sizes.view(np.uint64)
        # Clearing the lowest set bit of a fraction takes away just that bit's value.
        fraction = codes << np.uint64(12) != 0
        lowest = sizes - np.where(fraction, (codes & (codes - np.uint64(1))).view(np.float64), 0)
        quantum = min(quantum, float(np.min(lowest, initial=np.inf, where=lowest > 0)))
    return quantum
