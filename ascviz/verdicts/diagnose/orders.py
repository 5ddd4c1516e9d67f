"""Which split, K shift and accumulator reproduce the most bits of a correct output."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...hardware import FORMATS, FRACTAL, Array, Format, MXArray, cast, ceil_div, to_float64
from ...schedule import Atomic, Ordered, Partial, Sum, cut
from ...sim import PRESETS, accumulate
from ...sim.arithmetic import Adder
from ..compare.observed import HALVES
from .diagnosis import Order
from .noise import Noise, Rounding
from .problem import part, spread
from .sample import Sample

_SPLITS = 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32
_GROUPS = 1, 4, 8, 16, 32
_SHIFT_UNIT = 64
_MOST_SHIFTS = 32
_SIDE = 12


@dataclass(frozen=True)
class _Candidate:
    """A summation order. `total` None follows the kernel's schedule with this K shift."""

    adder: Adder
    total: Sum | None
    split_k: int = 1
    k_shift: bool = False


def best_orders(
    rounding: Rounding, noise: Noise, telling: Sample
) -> tuple[tuple[Order, ...], bool]:
    """Orders by the share of sampled outputs that they reproduce, and if the first stands out.

    The sample is taken around `telling`: outputs that are not just the exact result, rounded.
    """
    problem, output = rounding.problem, rounding.output
    if not noise.steps or not noise.bound.any() or not len(telling.rows):
        return (), False
    rows, cols = spread(telling.rows, _SIDE), spread(telling.cols, _SIDE)
    trial = _Trial(rounding, *_widened(rows, cols, output.present))
    orders = trial.run(_candidates(rounding, noise))
    if orders[0].matched < 1:
        # Each core shifts K by its own amount, so shifts are sought in one cell: the last.
        i, j = np.argwhere(rounding.grid.counts(rounding.excess > 0))[-1]
        rows, cols = (
            np.arange(x.start, x.stop) for x in rounding.grid.span(range(i, i + 1), range(j, j + 1))
        )
        local = _Trial(rounding, rows, cols)
        shifted = local.run(_shifts(problem.launch.adder, problem.k))
        if (
            shifted
            and shifted[0].matched == 1
            and local.telling.sum() >= 8
            and local.stands_out(shifted, 1)
        ):
            return (shifted[0], *orders[:4]), True
    return tuple(orders[:5]), trial.stands_out(orders, len(orders) // 2)


def _widened(rows: Array, cols: Array, present: Array) -> tuple[Array, Array]:
    """More lines for a thin output, so that the sample still has enough elements."""
    rows, cols = np.unique(rows), np.unique(cols)
    more_rows, more_cols = (
        spread(np.flatnonzero(present.any(axis)), 64 // len(other))
        for axis, other in ((1, cols), (0, rows))
    )
    return np.union1d(rows, more_rows), np.union1d(cols, more_cols)


def _candidates(rounding: Rounding, noise: Noise) -> Iterator[_Candidate]:
    problem, out = rounding.problem, rounding.output.format
    launch, k = problem.launch, problem.k
    adder, kernel, whole = launch.adder, launch.kernel, Partial(range(k))
    if problem.setup.schedule or kernel.k_shift or kernel.schedule:
        slices = len(getattr(launch.schedule.blocks[0].sum, "terms", [whole]))
        shifts = (
            [kernel.k_shift, not kernel.k_shift]
            if kernel.tiling and kernel.schedule is None
            else [kernel.k_shift]
        )
        yield from (_Candidate(adder, None, slices, shift) for shift in shifts)
    yield _Candidate(adder, whole)
    adders = [replace(adder, group=group) for group in _GROUPS if group != adder.group]
    if noise.format in HALVES and noise.format != adder.accumulator:
        adders += [replace(adder, accumulator=noise.format, group=g) for g in (adder.group, 1)]
    if rounding.leans_inward and adder.accumulator == noise.format == FORMATS["float32"]:
        gpus = (x.for_inputs(FORMATS["float16"]) for x in PRESETS.values() if x.gpu)
        adders += [
            Adder(FORMATS["float32"], x.group or 1, "toward_zero", x.align_bits) for x in gpus
        ]
    yield from (_Candidate(other, whole) for other in adders)

    unit = max(FRACTAL, launch.dtype.c0 if launch.dtype.bits == 8 else 0)
    asked = [kernel.split_k] if isinstance(kernel.split_k, int) else []
    lengths = [ceil_div(ceil_div(k, split), unit) * unit for split in (*asked, *_SPLITS)]
    for length in dict.fromkeys(x for x in lengths if x < k):
        terms = [Partial(span) for span in cut(range(k), length)]
        atomic = noise.format == out != adder.accumulator
        yield _Candidate(adder, Atomic(terms) if atomic else Ordered(terms), len(terms))


def _shifts(adder: Adder, k: int) -> Iterator[_Candidate]:
    step = _SHIFT_UNIT
    while k > step * _MOST_SHIFTS:
        step *= 2
    for start in range(step, k, step):
        yield _Candidate(adder, Partial(range(start, k), range(start)), k_shift=True)


class _Trial:
    """Where some rows cross some columns, simulated under each candidate."""

    def __init__(self, rounding: Rounding, rows: Array, cols: Array) -> None:
        self.problem, self.output, self.rows, self.cols = (
            rounding.problem,
            rounding.output,
            rows,
            cols,
        )
        self.present = part(self.output.present, rows, cols)
        self.telling = part(rounding.excess, rows, cols) > 0

    def run(self, candidates: Iterator[_Candidate]) -> list[Order]:
        """Each candidate's result, the best first, and the earlier among equals."""
        orders = []
        for candidate in candidates:
            same = self.output.excess(self._outputs(candidate), self.rows, self.cols) == 0
            adder = candidate.adder
            total = candidate.total
            order = Order(
                matched=float(same[self.present].mean()),
                sampled=int(self.present.sum()),
                split_k=candidate.split_k,
                atomic=isinstance(total, Atomic),
                k_shift=candidate.k_shift,
                accumulator=adder.accumulator.name,
                group=adder.group,
                rounding=adder.rounding,
                align_bits=adder.align_bits,
            )
            orders.append(order)
        return sorted(orders, key=lambda order: -order.matched)

    def stands_out(self, orders: list[Order], typical: int) -> bool:
        """Whether the best order misses far fewer outputs than an ordinary one, beyond chance."""
        if len(orders) < 2:
            return orders[0].matched == 1 and self.telling.sum() >= 8
        best, usual = ((1 - orders[i].matched) * orders[i].sampled for i in (0, typical))
        return bool(usual - best > 2 * np.sqrt(usual + best) and best < 0.75 * usual)

    def _outputs(self, candidate: _Candidate) -> Array:
        if candidate.total is not None:
            return self._summed(candidate.adder, candidate.total, self.rows, self.cols)
        launch = self.problem.launch
        launch = replace(launch, kernel=replace(launch.kernel, k_shift=candidate.k_shift))
        values = np.empty((len(self.rows), len(self.cols)))
        for block in launch.regions:
            i, j = (
                np.flatnonzero((lines >= span.start) & (lines < span.stop))
                for lines, span in ((self.rows, block.rows), (self.cols, block.cols))
            )
            if len(i) and len(j):
                values[np.ix_(i, j)] = self._summed(
                    candidate.adder, block.sum, self.rows[i], self.cols[j]
                )
        return values

    def _summed(self, adder: Adder, total: Sum, rows: Array, cols: Array) -> Array:
        problem, out = self.problem, self.output.format
        a, b = _lines(problem.operands[0], rows, 0), _lines(problem.operands[1], cols, 1)
        launch = replace(problem.launch, adder=adder)
        start = None if problem.bias is None else cast(problem.bias[cols], adder.accumulator)
        values = np.zeros((len(rows), len(cols)))
        for term in total.terms if isinstance(total, Atomic) else [total]:
            assert not isinstance(term, Atomic)
            sums = problem.finish(accumulate(a, b, term, launch, start), cols)
            values, start = _stored(values + _stored(sums, out), out), None
        return values


def _stored(values: Array, format: Format) -> Array:
    return to_float64(cast(values, format))


def _lines(matrix: Array | MXArray, lines: Array, axis: int) -> Array | MXArray:
    if isinstance(matrix, MXArray):
        return MXArray(
            matrix.elements.take(lines, axis), matrix.scales.take(lines, axis), matrix.axis
        )
    return matrix.take(lines, axis)
