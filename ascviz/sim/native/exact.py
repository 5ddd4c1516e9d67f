"""Methods for adders that sum each group exactly, from the fastest to the most general.

Products of the inputs are exact in float64, but their sums need not be. Each method settles the
tiles that it can prove right, and leaves the others to the next.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce

from ..arithmetic import MAX_GROUP
from .compiler import DOUBLES, VECTOR_BYTES
from .panels import TILE_ROWS, TILE_VECTORS, extremes
from .rounding import RoundingCode, to_odd, two_sum
from .tiles import RegisterTile
from .vectors import F64, I8, Tensor, Value, Variable, bit_width, either, loop, when


def one_double(tile: RegisterTile) -> Value:
    """Plain float64 sums: exact while every bit of every term lies within 53 places."""
    peak, quantum = _span(tile)
    provable = peak < quantum * 2.0**53
    with when(provable):
        tile.whole_or_strips(lambda part: _add_plainly(part, peak))
    return provable


def _add_plainly(tile: RegisterTile, peak: Value) -> None:
    totals = [Variable(value) for value in tile.load()]
    with tile.groups() as first:
        _add_group(tile, first, totals)
        _round_all(tile.round, totals, peak)
    tile.store([total.get() for total in totals])


def _add_group(tile: RegisterTile, first: Value, totals: list[Variable]) -> None:
    with tile.steps(first) as k:
        for total, (x, y) in zip(totals, tile.factors(k), strict=True):
            total.set(x.call("fmuladd", y, total.get()))


def _round_all(rounding: RoundingCode, totals: list[Variable], peak: Value) -> None:
    def apply(way: Callable[[Value], Value]) -> None:
        for total in totals:
            total.set(way(total.get()))

    if rounding.mode.is_native:
        apply(rounding)
        return
    with either(peak < rounding.highest) as (safe, may_overflow):
        with safe:
            apply(rounding.in_range)
        with may_overflow:
            apply(rounding)


def two_doubles(tile: RegisterTile) -> Value:
    """A high and a low float64 for each sum: exact within about 100 places.

    The high part rides on an offset above every term, so that what each add loses is exact and
    costs only two more operations (Dekker).
    """
    peak, quantum = _span(tile)
    offset = peak * 4
    low_peak = offset * (tile.round.group + 1).to(F64) * 2.0**-52
    # The offset would hide the sign of a zero, so no sum may be -0 or underflow to it.
    least = tile.round.min_normal * (1 if tile.round.mode.flush else tile.round.epsilon)
    minus_zero = _any([value.bits.equals(-(2**63)) for value in tile.load()])
    provable = (low_peak < quantum * 2.0**53) & (quantum > least) & ~minus_zero
    with when(provable), tile.strips(2) as strip:
        _add_with_offset(strip, offset)
    return provable


def _add_with_offset(tile: RegisterTile, offset: Value) -> None:
    highs = [Variable(value) for value in tile.load()]
    lows = [Variable(high.get()) for high in highs]
    with tile.groups() as first:
        for high, low in zip(highs, lows, strict=True):
            start = high.get()
            high.set(start + offset)
            low.set(start - (high.get() - offset))
        with tile.steps(first) as k:
            for high, low, (x, y) in zip(highs, lows, tile.factors(k), strict=True):
                raised = x.call("fmuladd", y, high.get())
                low.set(low.get() + x.call("fmuladd", y, high.get() - raised))
                high.set(raised)
        for high, low in zip(highs, lows, strict=True):
            coarse = high.get() - offset
            near = coarse + low.get()
            exact = coarse.where(coarse.is_finite(), to_odd(near, low.get() - (near - coarse)))
            high.set(tile.round(exact))
    tile.store([high.get() for high in highs])


def loosely_bracketed(tile: RegisterTile) -> Value:
    """Inexact float64 sums with an error bound: right if both ends always round alike.

    The bound comes from the tile's largest factors, so it costs nothing for each product.
    """
    # No running sum of a group is further from the last than all its products together.
    slack = (tile.round.group + 2).to(F64) * 2.0**-53
    floors = Tensor.scratch(tile.top, F64, MAX_GROUP)
    with tile.groups() as first:
        growth = Variable(slack.like(0))
        with tile.steps(first) as k:
            peak = tile.a_notes.load(tile.i, 0, k) * tile.b_notes.load(tile.j, 0, k)
            growth.set(growth.get() + peak)
        floors.store(growth.get() * slack, first)

    doubts = Variable(slack.like(0).to(tile.sums.element).spread(DOUBLES).bits)
    with _drafting(tile, doubts) as keep, tile.strips(TILE_ROWS // 2) as strip:
        totals = [Variable(value) for value in strip.load()]
        with strip.groups() as first:
            _add_group(strip, first, totals)
            for total in totals:
                near = total.get()
                error = abs(near).call("fmuladd", slack, floors.load(first))
                below, above = (
                    tile.round(end).to(tile.sums.element) for end in (near - error, near + error)
                )
                total.set(below.to(F64))
                doubts.set(doubts.get() | (below.bits ^ above.bits))
        keep(strip, totals)
    return _none(doubts)


def bracketed(tile: RegisterTile) -> Value:
    """The same with each sum's own bound, which suits values of any range, inf and NaN."""
    slack = (tile.round.group + 2).to(F64) * 2.0**-52
    doubts = Variable(slack.spread(DOUBLES) < 0)
    with _drafting(tile, doubts) as keep, tile.strips(2) as strip:
        totals = [Variable(value) for value in strip.load()]
        with strip.groups() as first, when(_none(doubts)):
            sizes = [Variable(abs(total.get())) for total in totals]
            with strip.steps(first) as k:
                for total, size, (x, y) in zip(totals, sizes, strip.factors(k), strict=True):
                    total.set(x.call("fmuladd", y, total.get()))
                    size.set(abs(x).call("fmuladd", abs(y), size.get()))
            for total, size in zip(totals, sizes, strict=True):
                near = total.get()
                error = near.like(0).where(near.is_finite(), size.get() * slack)
                # Written so that a zero with no error keeps its sign at both ends.
                below, above = tile.round(near - error), -tile.round(-near - error)
                total.set(below)
                doubts.set(doubts.get() | _differ(below, above))
        keep(strip, totals)
    return _none(doubts)


@contextmanager
def _drafting(
    tile: RegisterTile, doubts: Variable
) -> Iterator[Callable[[RegisterTile, list[Variable]], None]]:
    """Gives a function that keeps a strip's sums, to be stored if no doubt is left at the end."""
    drafts = Tensor.scratch(tile.top, F64, TILE_ROWS, TILE_VECTORS * DOUBLES)

    def keep(strip: RegisterTile, totals: list[Variable]) -> None:
        for index, total in enumerate(totals):
            drafts.store(total.get(), strip.top - tile.top, index * DOUBLES)

    yield keep
    with when(_none(doubts)), tile.strips(1) as strip:
        row = strip.top - tile.top
        strip.store([drafts.load(row, v * DOUBLES, lanes=DOUBLES) for v in range(TILE_VECTORS)])


def _none(doubts: Variable) -> Value:
    return doubts.get().reduce("or").equals(0)


def compensated(tile: RegisterTile) -> Value:
    """Float64 sums that also sum what each add loses, and bracket only that.

    Even a tie that a tiny term breaks comes out right. An element whose losses cancel to leave
    it in doubt keeps its old value, and is marked for `one_by_one`.
    """
    group = tile.round.group
    slack = (group * (group + 2)).to(F64) * 2.0**-52
    settled = Variable(slack > 0)
    with tile.strips(1) as strip:
        olds = strip.load()
        zero = olds[0].like(0)
        totals, marks = [Variable(old) for old in olds], [Variable(zero > 0) for _ in olds]
        with strip.groups() as first:
            losses = [(Variable(zero), Variable(zero.bits)) for _ in totals]
            with strip.steps(first) as k:
                for total, (lost, most), (x, y) in zip(
                    totals, losses, strip.factors(k), strict=True
                ):
                    # two_sum, with the product fused in.
                    raised = x.call("fmuladd", y, total.get())
                    rise = raised - total.get()
                    loss = (total.get() - (raised - rise)) + x.call("fmuladd", y, -rise)
                    total.set(raised)
                    lost.set(lost.get() + loss)
                    most.set(most.get().at_least(abs(loss).bits))
            for total, mark, (lost, most) in zip(totals, marks, losses, strict=True):
                near, error = total.get(), most.get().view(F64) * slack
                below, above = (
                    tile.round(near.where(error > 0, to_odd(*two_sum(near, end))))
                    for end in (lost.get() - error, lost.get() + error)
                )
                total.set(below)
                mark.set(mark.get() | _differ(below, above))
        doubts = [mark.get() for mark in marks]
        strip.store([t.get().where(d, old) for t, d, old in zip(totals, doubts, olds, strict=True)])
        for doubt, place in zip(doubts, strip.places, strict=True):
            tile.unsettled.store(doubt.to(I8), *place)
        settled.set(settled.get() & ~_any(doubts))
    return settled.get()


def one_by_one(tile: RegisterTile) -> None:
    """Exact for any values: each marked element's sum grows as a list of floats (Shewchuk)."""
    zero, width = tile.top.like(0), tile.b.shape[2]
    parts = Tensor.scratch(zero, F64, MAX_GROUP + 2)
    with tile.strips(1) as strip, loop(width) as lane:
        row, col = strip.top, tile.j * width + lane
        with when(tile.unsettled.load(row, col) > 0):
            total = Variable(tile.sums.load(row, col).to(F64))
            with tile.groups() as first:
                parts.store(total.get(), 0)
                count = Variable(zero + 1)
                with tile.steps(first) as k:
                    product = tile.a.load(row, k, 0) * tile.b.load(tile.j, k, lane)
                    total.set(total.get() + product)
                    _grow(parts, count, product)
                # The plain sum is right for inf and NaN, and for the sign of a zero.
                plain, exact = total.get(), _collapse(parts, count.get())
                special = ~plain.is_finite() | (exact.equals(0) & plain.equals(0))
                total.set(tile.round(exact.where(special, plain)))
            tile.sums.store(total.get().to(tile.sums.element), row, col)


def _grow(parts: Tensor, count: Variable, term: Value) -> None:
    """Add a term to a sum that is held as non-overlapping floats, smallest first."""
    carry, kept = Variable(term), Variable(count.get().like(0))
    with loop(count.get()) as index:
        total, lost = two_sum(carry.get(), parts.load(index))
        carry.set(total)
        parts.store(lost, kept.get())
        kept.set(kept.get() + (abs(lost) > 0).to(index.element))
    parts.store(carry.get(), kept.get())
    count.set(kept.get() + 1)


def _collapse(parts: Tensor, count: Value) -> Value:
    """Such a sum rounded to odd. The first add that loses anything decides."""
    total, lost = Variable(parts.load(0).like(0)), Variable(parts.load(0).like(0))
    with loop(count) as index, when(lost.get().equals(0)):
        high, low = two_sum(total.get(), parts.load(count - 1 - index))
        total.set(high)
        lost.set(low)
    return to_odd(total.get(), lost.get())


def _span(tile: RegisterTile) -> tuple[Value, Value]:
    """A bound on every running sum in this block of K, and a number that divides every term."""
    zero = tile.round.epsilon.like(0).spread(DOUBLES)
    growth, quanta = Variable(zero), Variable(zero + float("inf"))
    # Whole vectors may take in the next block's steps, which only loosens the bounds.
    with tile.every(DOUBLES) as k:
        peak, quantum = (
            tile.a_notes.load(tile.i, which, k, lanes=DOUBLES)
            * tile.b_notes.load(tile.j, which, k, lanes=DOUBLES)
            for which in (0, 1)
        )
        growth.set(growth.get() + peak)
        quanta.set(quanta.get().at_most(quantum))
    lanes, left = 8 * VECTOR_BYTES // bit_width(tile.sums.element), tile.places[0][1]
    cols = [left + col for col in range(0, TILE_VECTORS * DOUBLES, lanes)]
    starts = [tile.sums.load(row, col, lanes=lanes) for row in tile.rows for col in cols]
    quantum = quanta.get().across(Value.at_most)
    return span_of_sums(tile.round, starts, growth.get().total(), quantum)


def span_of_sums(
    rounding: RoundingCode, starts: list[Value], growth: Value, quantum: Value
) -> tuple[Value, Value]:
    """The same two numbers, from the starting values and those of the products."""
    peaks, quanta = extremes(starts)
    start_peak = peaks.across(Value.at_least).to(F64)
    start_quantum = quanta.across(Value.at_most).to(F64)
    # Each of up to 256 roundings can raise a sum by half a step; (1 + e/2)^256 <= 1 + 256 e.
    raised = rounding.epsilon * 256 + 1 + 2.0**-30
    # A sum that saturates lands on the format's largest value, which brings its own lowest bit.
    quantum = quantum.at_most(start_quantum).at_most(rounding.top_step)
    return (start_peak + growth) * raised, quantum


def _differ(x: Value, y: Value) -> Value:
    """Where two roundings disagree, if only in the sign of a zero. NaN agrees with itself."""
    return ~x.bits.equals(y.bits) & x.equals(x)


def _any(masks: list[Value]) -> Value:
    return reduce(Value.__or__, masks).reduce("or")
