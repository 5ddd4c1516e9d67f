"""The default standard: a tolerance that follows the size of each row of the golden.

An element may be off by one ULP plus rtol x (|golden| + scale). The scale is there because a sum
that cancels keeps the rounding errors of its terms, and its neighbours show how large those are.
It comes from the golden alone, so a wrong output never widens it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...hardware import Array, Format, ulp
from .blocks import Part, RowBlock, Sides, blocks, has_rows
from .metrics import Errors, count

# Four ULP of 1.0 in the 16-bit types, which leaves room for rounded intermediates and atomic adds.
# float32's admits a long sequential sum but not HF32. 8-bit outputs are computed in 16 or more.
RTOL = {
    "float16": 2**-8,
    "bfloat16": 2**-5,
    "float32": 2**-12,
    "float64": 2**-40,
    "hf32": 2**-8,
    "float8_e4m3fn": 2**-5,
    "float8_e5m2": 2**-5,
    "hifloat8": 2**-5,
}
# Rounding reaches the tolerance only in its tail, so a row's RMS must stay this many times lower.
ROW_MARGIN = 4
# An output may be this many times as far off as the benchmark, but a bad benchmark excuses no
# more than this rtol.
_BENCHMARK_MARGIN, _WIDEST_RTOL = 2, 0.25
# Fewer values than this may all be small by chance. Less likely than `_CHANCE` is not by chance.
_ENOUGH, _CHANCE = 16, 1e-9
_LEAST_BY_CHANCE = np.append(_CHANCE ** (1 / np.arange(1, _ENOUGH)), 1.0)
# Attention masks fill scores with -10,000 or less. Such a fill says nothing of its neighbours.
_MASK_FILL = -9000.0
_SAMPLED_ROWS = 31
_MEDIAN_OF_NORMAL = 0.675
# A column's scale is at most this many times its largest value.
_COLUMN_MARGIN = 2


class Shares(NamedTuple):
    """A block's errors over their tolerance, where above 1 fails.

    Attributes:
        values: Flat. 0 for absent cells.
        drifting: How many rows are off as a whole. Their tolerance is `ROW_MARGIN` times less.
        blurred: How many values lost more than their tolerance in printing.
        unscaled: How many differ where the golden is all zeros, so that a scale of 1 was guessed.
        has_numbers: Whether the golden holds anything but NaN.
    """

    values: Array
    drifting: int
    blurred: int
    unscaled: int
    has_numbers: bool


@dataclass(frozen=True, eq=False)
class DefaultStandard:
    """The default standard for one golden.

    Attributes:
        format: The type whose precision is asked for.
        grain: The type whose ULP is allowed on top.
        columns: A factor on the scale for each column.
    """

    format: Format
    grain: Format
    columns: Array | float

    @property
    def rtol(self) -> float:
        return RTOL[self.format.name]

    def shares(self, part: Part, errors: Errors) -> Shares:
        """`errors` are those of the part's output, in any type."""
        block = part.block
        sizes = _magnitudes(block, part.golden.values)
        scales, typical = row_scales(sizes)
        # A row of zeros has no scale of its own. It may hold what float32 leaves on cancelling.
        scales[scales == 0] = (typical or 1.0) * min(1.0, RTOL["float32"] / self.rtol)
        if block.width >= _ENOUGH:
            scales *= _spread(np.copysign(sizes, block.folded(part.golden.values)))
        if errors.format != self.grain:
            errors = Errors.between(part.actual, part.golden, self.grain)
        allowed = block.folded(errors.magnitude) + scales[:, None] * self.columns
        allowed *= self.rtol
        allowed += block.folded(np.where(errors.golden == 0, ulp(0.0, self.grain), errors.step))
        excused = 0.0
        if part.benchmark is not None:
            theirs = Errors.between(part.benchmark, part.golden, self.grain)
            allowed *= self._widening(_over(allowed, theirs, part.present))[:, None]
            excused = _BENCHMARK_MARGIN * theirs.finite().absolute.max(initial=0)
        shares = _over(allowed, errors, part.present)
        within = np.where(shares > 1, 0.0, shares)
        drifting = _drift(within) > 1
        if block.width < _ENOUGH:  # Short rows say little each, so they are also taken together.
            drifting |= _drift(within.reshape(1, -1)) > 1
        shares[drifting] *= ROW_MARGIN
        unscaled = 0 if typical else count(part.present & (errors.absolute > excused))
        has_numbers = bool(typical) or not np.isnan(part.golden.values).all()
        return Shares(
            shares.ravel(), count(drifting), _blurred(part, allowed), unscaled, has_numbers
        )

    def _widening(self, theirs: Array) -> Array:
        """For each row, a factor from the benchmark's shares. It may be lucky in a few rows."""
        theirs[np.isinf(theirs)] = 0
        need = np.maximum(theirs.max(1), _drift(theirs))
        need = np.maximum(need, np.quantile(need, 0.99, method="lower"))
        return np.asarray(np.clip(_BENCHMARK_MARGIN * need, 1, _WIDEST_RTOL / self.rtol))


def _blurred(part: Part, allowed: Array) -> int:
    slacks = [side.slack for side in (part.actual, part.golden) if side.slack is not None]
    if not slacks:
        return 0
    return count((sum(slacks) > allowed.ravel()) & part.present & (part.golden.values != 0))


def _over(allowed: Array, errors: Errors, present: Array) -> Array:
    counted = present & ((errors.actual != errors.rounded) | np.isinf(errors.absolute))
    return np.asarray(np.where(counted, errors.absolute, 0.0).reshape(allowed.shape) / allowed)


def _drift(shares: Array) -> Array:
    """Each row's RMS share over its limit. The 1 keeps one element from deciding it."""
    limit = 1 + shares.shape[1] / ROW_MARGIN**2
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", shares, shares) / limit))


def _magnitudes(block: RowBlock, golden: Array) -> Array:
    """|golden| in rows, with 0 for what says nothing of size: inf, NaN and a mask's fill."""
    values = block.folded(golden)
    if not _MASK_FILL < values.min() <= values.max() < math.inf:
        values = np.where(np.isfinite(values), values, 0.0)
        fill = values <= np.minimum(0.99 * values.min(1, keepdims=True), _MASK_FILL)
        # A fill repeats, and dwarfs the rest.
        rest = np.abs(np.where(fill, 0.0, values)).max(1, keepdims=True)
        values[fill & (values < -100 * rest) & (rest > 0)] = 0
    return np.abs(values)


def row_scales(magnitudes: Array) -> tuple[Array, float]:
    """The usual size of each row's non-zero values, and the median of those.

    It is their RMS, unless a few outliers make up most of that: a mean of square roots is little
    moved by them.
    """
    counts = np.maximum(_row_sums(np.sign(magnitudes)), 1)
    rms = np.sqrt(np.einsum("ij,ij->i", magnitudes, magnitudes) / counts)
    scales = np.minimum(rms, 2 * (_row_sums(np.sqrt(magnitudes)) / counts) ** 2)
    return lifted(scales, counts)


def _spread(values: Array) -> Array:
    """From 1 down to 0 for rows that keep close to one value, where nothing has cancelled."""
    squares = np.einsum("ij,ij->i", values, values) * values.shape[1]
    variance = np.maximum(1 - _row_sums(values) ** 2 / squares, 0)
    return np.asarray(np.fmin(2 * np.sqrt(variance), 1))


def _row_sums(values: Array) -> Array:
    return np.asarray(np.einsum("ij->i", values))  # Many times faster than sum on short rows.


def lifted(scales: Array, counts: Array | int) -> tuple[Array, float]:
    """Raise to the median the scales that rest on so few values that chance may explain them."""
    positive = np.sort(scales[scales > 0])
    typical = float(positive[(len(positive) - 1) // 2]) if len(positive) else 0.0
    by_chance = scales >= typical * _LEAST_BY_CHANCE[np.minimum(counts, _ENOUGH).astype(int) - 1]
    return np.where(by_chance, np.maximum(scales, typical), scales), typical


def worst_row_error(actual: Array, golden: Array) -> float:
    """The largest, over the rows of a matrix, of the RMS error over the RMS of the golden."""
    errors, sizes = (np.sqrt(np.einsum("ij,ij->i", x, x)) for x in (actual - golden, golden))
    sizes, typical = lifted(sizes, golden.shape[1])
    worst = float((errors / np.where(sizes > 0, sizes, typical or 1.0)).max())
    return worst if math.isfinite(worst) else math.inf


def column_factors(sides: Sides) -> Array | float:
    """How each column's size stands to that of its rows, from a sample of rows.

    An outlier channel gets more room, and a channel that is small throughout gets less.
    """
    width, rows = sides.shape[-1], math.prod(sides.shape[:-1])
    if not has_rows(sides.shape) or rows < 3 or width < 2:
        return 1.0
    picked = np.linspace(0, rows - 1, min(rows, _SAMPLED_ROWS)).astype(int)
    sample = np.empty((len(picked), width), np.float32)
    for top, height, _ in blocks(sample.shape):
        chosen = np.s_[top // width : top // width + height]
        golden = sides.golden[(picked[chosen, None] * width + np.arange(width)).ravel()].values
        sizes = _magnitudes(RowBlock(0, height, width), golden)
        scales = row_scales(sizes)[0][:, None]
        relative = np.divide(sizes, scales, np.zeros_like(sizes), where=scales > 0)
        sample[chosen] = np.copysign(relative, golden.reshape(sizes.shape))
    above, below = sample.max(0), -sample.min(0)
    # A column of one sign, or with zeros, may be small only because an activation squashed it.
    is_plain = (above > 0) & (below > 0) & sample.all(0) & (len(picked) >= _ENOUGH)
    # Among columns that each keep their sign, a small one is an offset that has cancelled.
    is_plain &= 2 * count(is_plain) > width
    np.abs(sample, out=sample).sort(0)
    factors = np.maximum(sample[(len(picked) - 1) // 2] / _MEDIAN_OF_NORMAL / 2, 1)
    ceilings = np.where(is_plain, _COLUMN_MARGIN * np.maximum(above, below), np.inf)
    return np.asarray(np.minimum(factors, ceilings))
