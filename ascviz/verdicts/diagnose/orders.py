"""Which split, K shift and accumulator reproduce the most bits of a correct output."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...hardware import FORMATS, FRACTAL, Array, align, cast, ceil_div, to_float64
from ...sampling import scattered
from ...schedule import Atomic, Ordered, Partial, Sum, cut
from ...sim import PRESETS, Adder, Summation, SumTypes, partial_sums
from ...wording import counted
from ..compare import HALVES
from ..evidence import ALL, FLOAT32, Evidence
from .sample import Sample
from .scan import gathered
from .setup import Setup

_SPLITS = 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32
_GROUPS = 1, 4, 8, 16, 32
_SHIFT_UNIT = 64
_MOST_SHIFTS = 32
_SIDE = 12
_LISTED = 5
# Outputs that are not just the exact result, rounded, below which a match could be chance.
_TELLING = 8
# Standard deviations by which the errors toward zero must outnumber the others.
_INWARD = 3
# No known matrix unit that truncates takes in fewer products at once.
_SMALLEST_GROUP = 4


@dataclass(frozen=True)
class Order:
    """A way of summing, and the share of `sampled` outputs whose bits it reproduces."""

    matched: float
    sampled: int
    split_k: int
    atomic: bool
    k_shift: bool
    accumulator: str
    group: int
    rounding: str
    align_bits: int | None

    def __str__(self) -> str:
        split = "no split" if self.split_k == 1 else f"{self.split_k} K slices"
        if self.atomic:
            split += " added atomically"
        adder = f"a {self.accumulator} accumulator, {counted(self.group, 'product')} a rounding"
        if self.align_bits:
            adder += f", truncated {self.align_bits} bits down"
        return f"{split}, {'K shift' if self.k_shift else 'no K shift'} and {adder}"


@dataclass(frozen=True)
class _Candidate:
    """A summation order. `total` None follows the kernel's schedule with this K shift."""

    adder: Adder
    total: Sum | None
    split_k: int = 1
    k_shift: bool = False


def best_orders(evidence: Evidence, setup: Setup) -> tuple[tuple[Order, ...], bool]:
    """Orders by the share of sampled outputs that they reproduce, and if the first stands out."""
    if evidence.product.dtype.is_integer:
        return (), False
    wide = Sample.of(evidence)
    if np.count_nonzero(wide.window.excess) < _SIDE**2:
        # A coarse output shows the order in only a few places, which have to be sought.
        inexact = gathered(evidence, lambda window: window.excess > 0, False)
        if inexact.any():
            wide = Sample.of_suspects(replace(evidence, suspect=inexact), _SIDE**2 // 4)
    if not (sample := _telling(wide)):
        return (), False
    orders = _tried(sample, setup, _candidates(wide, setup))
    if orders[0].matched < 1:
        # Each core shifts K by its own amount, so shifts are sought in one fractal: the last.
        rows, cols = (
            np.arange(x[-1] // FRACTAL * FRACTAL, x[-1] + 1) for x in (wide.rows, wide.cols)
        )
        owners = evidence.product.b_of_row
        local = Sample(evidence, rows[owners[rows] == owners[rows[-1]]], cols)
        shifted = _tried(local, setup, _shifts(setup.launch.adder, evidence.product.k))
        if shifted and shifted[0].matched == 1 and _stands_out(local, shifted, 1):
            return (shifted[0], *orders[: _LISTED - 1]), True
    return tuple(orders[:_LISTED]), _stands_out(sample, orders, len(orders) // 2)


def most_drift(k: int) -> float:
    """The most that an adder loses by truncating, over a sum's size: a last place a rounding."""
    return 2 * FLOAT32.unit_roundoff * ceil_div(k, _SMALLEST_GROUP)


def leans_inward(sample: Sample) -> bool:
    """Whether the errors tend toward zero, and no larger than a truncating adder leaves them."""
    window = sample.window
    most = most_drift(sample.product.k) * window.size
    slight = sample.usable & (window.excess > 0) & (window.excess < most)
    if sample.product.dtype.is_integer or np.count_nonzero(slight) < _TELLING:
        return False
    # It is the running sum that is truncated, and an early outlier can give that another sign.
    product = sample.product
    running = (product.a_rows(ALL) * np.linspace(1, 0, product.k)) @ product.b_cols(ALL)
    running = (running + product.bias_at(ALL, ALL)) * product.gain_at(ALL, ALL)
    signs = np.sign((window.exact - window.actual) * running)[slight]
    return bool(signs.sum() > _INWARD * np.sqrt(len(signs)))


def truncating_adder(wide: Sample, setup: Setup) -> Adder | None:
    """A known adder that truncates, if it gives the very bits of the sample."""
    if not leans_inward(wide) or not (sample := _telling(wide)):
        return None
    whole = Partial(range(sample.product.k))
    for adder in _truncating_adders():
        if _order(sample, setup, _Candidate(adder, whole)).matched == 1:
            return adder
    return None


def _telling(wide: Sample) -> Sample | None:
    """Fewer lines, through outputs that are not just the exact result, rounded."""
    places = np.argwhere(wide.usable & (wide.window.excess > 0))
    if not len(places):
        return None
    rows, cols = (np.unique(x) for x in scattered(places, _SIDE).T)
    # A thin output needs more lines the other way.
    rows, cols = (
        np.union1d(lines[own], scattered(lines, _SIDE**2 // 2 // len(other)))
        for lines, own, other in ((wide.rows, rows, cols), (wide.cols, cols, rows))
    )
    return Sample(wide.evidence, rows, cols)


def _candidates(sample: Sample, setup: Setup) -> Iterator[_Candidate]:
    launch, out, narrow = setup.launch, sample.evidence.format, sample.evidence.rounding.narrow
    adder, kernel, k = launch.adder, launch.kernel, launch.k
    whole = Partial(range(k))
    if setup.schedule or kernel.k_shift or kernel.schedule:
        slices = len(getattr(launch.schedule.blocks[0].sum, "terms", [whole]))
        yield _Candidate(adder, None, slices, kernel.k_shift)
        if kernel.tiling and kernel.schedule is None:
            yield _Candidate(adder, None, slices, not kernel.k_shift)
    adders = [adder, *(replace(adder, group=group) for group in _GROUPS if group != adder.group)]
    if narrow in HALVES and narrow != adder.accumulator:
        adders.append(replace(adder, accumulator=narrow))
    if leans_inward(sample):
        adders += _truncating_adders()
    yield from (_Candidate(other, whole) for other in adders)

    unit = max(FRACTAL, launch.dtype.c0 if launch.dtype.bits == 8 else 0)
    asked = [kernel.split_k] if isinstance(kernel.split_k, int) else []
    lengths = [align(ceil_div(k, split), unit) for split in (*asked, *_SPLITS)]
    for length in dict.fromkeys(x for x in lengths if x < k):
        terms = [Partial(span) for span in cut(range(k), length)]
        atomic = narrow == out != adder.accumulator
        yield _Candidate(adder, Atomic(terms) if atomic else Ordered(terms), len(terms))


def _truncating_adders() -> list[Adder]:
    gpus = (x.for_inputs(FORMATS["float16"]) for x in PRESETS.values() if x.gpu)
    adders = [Adder(FLOAT32, x.group or 1, "toward_zero", x.align_bits) for x in gpus]
    return [
        *dict.fromkeys(adders),
        *(Adder(FLOAT32, group, "toward_zero") for group in _GROUPS[1:]),
    ]


def _shifts(adder: Adder, k: int) -> Iterator[_Candidate]:
    step = _SHIFT_UNIT
    while k > step * _MOST_SHIFTS:
        step *= 2
    for start in range(step, k, step):
        yield _Candidate(adder, Partial(range(start, k), range(start)), k_shift=True)


def _tried(sample: Sample, setup: Setup, candidates: Iterator[_Candidate]) -> list[Order]:
    """Each candidate's result, the best first, and the earlier among equals."""
    return sorted((_order(sample, setup, x) for x in candidates), key=lambda order: -order.matched)


def _stands_out(sample: Sample, orders: list[Order], typical: int) -> bool:
    """Whether the best order misses far fewer outputs than an ordinary one, beyond chance."""
    if len(orders) < 2:
        return bool(orders[0].matched == 1 and np.count_nonzero(sample.window.excess) >= _TELLING)
    best, usual = ((1 - orders[i].matched) * orders[i].sampled for i in (0, typical))
    return bool(usual - best > 2 * np.sqrt(usual + best) and best < 0.75 * usual)


def _order(sample: Sample, setup: Setup, candidate: _Candidate) -> Order:
    window, adder, total = sample.window, candidate.adder, candidate.total
    if total is None:
        outputs = _as_scheduled(sample, setup, candidate)
    else:
        outputs = _summed(sample, setup, adder, total)
    same = sample.evidence.output.excess(window.seen, outputs) == 0
    return Order(
        matched=float(same[window.present].mean()),
        sampled=int(window.present.sum()),
        split_k=candidate.split_k,
        atomic=total is not None and total.has_atomics,
        k_shift=candidate.k_shift,
        accumulator=adder.accumulator.name,
        group=adder.group,
        rounding=adder.rounding,
        align_bits=adder.align_bits,
    )


def _as_scheduled(sample: Sample, setup: Setup, candidate: _Candidate) -> Array:
    launch = setup.launch
    launch = replace(launch, kernel=replace(launch.kernel, k_shift=candidate.k_shift))
    values = np.empty((len(sample.rows), len(sample.cols)))
    for block in launch.regions:
        i, j = (
            np.flatnonzero((lines >= span.start) & (lines < span.stop))
            for lines, span in ((sample.rows % launch.m, block.rows), (sample.cols, block.cols))
        )
        if len(i) and len(j):
            part = Sample(sample.evidence, sample.rows[i], sample.cols[j])
            values[np.ix_(i, j)] = _summed(part, setup, candidate.adder, block.sum)
    return values


def _summed(sample: Sample, setup: Setup, adder: Adder, total: Sum) -> Array:
    product, out = sample.product, sample.evidence.format
    bias = product.epilogue.bias
    start = None if bias is None else to_float64(cast(bias, adder.accumulator))

    def write(sums: Array) -> Array:
        return to_float64(cast(product.finish(to_float64(sums), ALL, ALL), out))

    launch = replace(setup.launch, adder=adder)
    leaves = partial_sums(product.a, product.b[0], total.partials, launch, start)
    types = SumTypes(adder.accumulator, out, adder.saturate, write)
    return to_float64(Summation(total, leaves, types).runs(None)[0])
