"""Change the terms of a patch, the clearest change first, until they give its outputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ....hardware import FRACTAL, Array
from ...evidence import spread
from ..account import Account, finite, says
from ..memory import Reading
from ..patch import Patch
from . import addresses
from .fit import Change, Fit, Pair, stretches
from .summed import Summed, Terms
from .wording import claims, paddings, runs_of

_MOST_CHANGES, _MOST_SEARCHES = 16, 12
_MOST_PRODUCTS = 2**19
_WIDEST_REACH = 2**18
# A reading that gains this many nats is no accident, even if part of the error remains.
_BEYOND_DOUBT, _DOUBTFUL = 60, 12
_MOST_OF_THE_ERROR, _ALL_OF_THE_ERROR = 0.6, 0.95
# Fewer misread values than these are matched somewhere in memory by luck: exactly, and roughly.
_FEWEST_VALUES, _LEAST_VALUES = 4, 256


def short_or_long(patch: Patch) -> Iterator[Account]:
    """The kernel stopped short of K, or ran past K or N. A few outputs are enough to show it."""
    product, window, k = patch.product, patch.window, patch.product.k
    places = spread(np.flatnonzero(patch.usable), max(_MOST_PRODUCTS // k, 8))
    rows, cols = np.unravel_index(places, patch.usable.shape)
    if k > 1 and len(places):
        a, b = product.a_rows(patch.rows), product.b_cols(patch.cols, patch.index_of_b).T
        tails = np.cumsum(finite(a[rows, :0:-1] * b[cols, :0:-1]), axis=1)
        tails += (patch.sums - window.sums).flat[places][:, None]
        sizes = np.sqrt(window.squares.flat[places])[:, None] + 1e-300
        misfits = np.abs(tails / sizes).sum(axis=0)[::-1]
        # Terms that are zero leave a choice, and so does rounding. Kernels drop whole fractals.
        whole = (
            FRACTAL * (1 + int(misfits[FRACTAL - 1 :: FRACTAL].argmin())) if k > FRACTAL else k - 1
        )
        for stop in dict.fromkeys((whole, k - 1 - int(misfits[::-1].argmin()))):
            times = (np.arange(k) < stop).astype(int)
            bits = np.log2(k / (1 if stop % FRACTAL else FRACTAL)) * (
                stop != whole or k - stop > FRACTAL
            )
            yield _account(patch, Summed(patch.search, patch.index_of_b, times), float(bits))
    a_memory, b_memory = patch.memories
    above = Terms(addresses.spilled(patch.memories), np.arange(k), 1, is_extra=False)
    yield _account(patch, Summed(patch.search, patch.index_of_b, np.zeros(k, int), (above,)), 2)
    for extra in paddings(k):
        past = Terms((a_memory.right, b_memory.right), np.arange(k, k + extra), 1, is_extra=True)
        summed = Summed(patch.search, patch.index_of_b, np.ones(k, int), (past,))
        words = f"K = {k:,} was summed as {k + extra:,}, with what follows each line of A and B"
        yield Account(says("k-padding", words), summed.predict, 2)


def counted_terms(patch: Patch) -> Iterator[Account]:
    """The right terms, some of them lost or repeated."""
    if patch.usable.sum() >= 8:
        fit = Fit(patch)
        if _recount(fit):
            yield _fitted_account(fit)


def lost_terms(patch: Patch) -> Array:
    """The K indices whose right terms the patch clearly lacks."""
    fit = Fit(patch)
    _recount(fit)
    return np.flatnonzero(fit.times == 0)


def misread_terms(patch: Patch, sides: tuple[int, ...]) -> Iterator[Account]:
    """Terms whose factor from A (side 0) or B (side 1) came from elsewhere in memory.

    If the last account leaves part of the error, it is also given as a bare measurement.
    """
    if patch.usable.sum() < FRACTAL or patch.search.work <= 0:
        return
    fit = Fit(patch)
    _recount(fit)
    for _ in range(_MOST_SEARCHES):
        if not _find_a_reading(fit, sides):
            break
        _recount(fit)
        account = _fitted_account(fit)
        if patch.trial(account):
            if sum(_values_in(fit, x) for x in Summed.of(fit).strays) >= _FEWEST_VALUES:
                yield account
            return
    summed = Summed.of(fit)
    if sure := tuple(filter(None, (_sure_part(fit, x) for x in summed.strays))):
        summed = replace(summed, strays=sure, bias_times=1)
        yield Account(partial(claims, summed, patch, is_whole=False), None, is_partial=True)


def _sure_part(fit: Fit, terms: Terms) -> Terms | None:
    """Its longest stretch, if the outputs hold that once, beyond doubt, whatever else they hold."""
    ks = max(runs_of(terms.ks), key=len)
    if _values_in(fit, replace(terms, ks=ks)) < _LEAST_VALUES or len(ks) < FRACTAL // 2:
        return None
    along, norms = (x[ks].sum() for x in fit.weights(terms.pair))
    is_sure = norms > _BEYOND_DOUBT * fit.noise and abs(along) < 0.15 * norms
    return replace(terms, ks=ks) if is_sure else None


def _values_in(fit: Fit, terms: Terms) -> int:
    """How many values these terms take from the wrong place."""
    sides = zip(fit.sides, terms.pair, strict=True)
    return len(terms.ks) * sum(len(x.lines) for x, reading in sides if reading != x.memory.right)


def _recount(fit: Fit) -> bool:
    """Change how often terms count, and reuse the readings found so far. True if that helped."""
    for made in range(_MOST_CHANGES):
        counts = {0, 1, 2, int(fit.times.max()) + 1}
        changes = [fit.weigh(fit.right, times) for times in counts]
        changes += [fit.weigh(pair) for pair in fit.pairs[1:][-2:]]
        if not (fit.make(_best(changes)) | fit.refit_bias()):
            return made > 0
    return True


def _find_a_reading(fit: Fit, sides: tuple[int, ...]) -> bool:
    """Make the best change that the searches offer. One that takes most of the error ends them."""
    offers = []
    for offer in _offers(fit, sides):
        offers.append(offer)
        is_plain = 8 * len(runs_of(offer.ks)) <= len(offer.ks) + 8
        if is_plain and offer.gain > _MOST_OF_THE_ERROR * fit.usable.sum() / 2:
            break
    if not offers or (best := _best(offers)).gain < _DOUBTFUL:
        return False
    if best.gain > _BEYOND_DOUBT:
        fit.patch.search.reward()
    return fit.make(best)


def _offers(fit: Fit, sides: tuple[int, ...]) -> Iterator[Change]:
    is_first = len(fit.pairs) == 1 and not fit.extras
    if is_first:
        yield fit.weigh(addresses.spilled(fit.patch.memories))
    for search in (addresses.pitches, addresses.starts, addresses.buffers)[
        : None if is_first else 2
    ]:
        for side in sides:
            for readings in filter(None, search(fit, side, _windows(fit, side))):
                yield (offer := _offer(fit, side, readings))
                if offer.gain > _BEYOND_DOUBT:
                    break
    if max(fit.residual.shape) <= FRACTAL:
        yield from (fit.weigh(x, may_add=True) for x in addresses.other_tiles(fit))


def _offer(fit: Fit, side: int, readings: list[Reading]) -> Change:
    """The best of these readings, or the loop over K that would repeat it."""

    def weigh(reading: Reading) -> Change:
        pair: Pair = (fit.right[0], reading) if side else (reading, fit.right[1])
        return fit.weigh(pair, may_add=True)

    best = _best([weigh(x) for x in dict.fromkeys(readings)])
    if not _DOUBTFUL < best.gain < _ALL_OF_THE_ERROR * fit.usable.sum() / 2:
        return best
    first = runs_of(best.ks)[0]
    last = fit.pairs[fit.source[max(first[0] - FRACTAL // 2, 0)]][side]
    loops = addresses.repeated_along_k(fit.sides[side].memory, best.pair[side], first, last)
    longer = [x for x in map(weigh, loops) if x.gain > 1.2 * best.gain]
    if not longer:
        wrapped = addresses.wrapped(fit.sides[side].memory, best.pair[side])
        longer = [x for x in map(weigh, wrapped) if x.gain > 1.04 * best.gain]
    return _best(longer or [best])


def _windows(fit: Fit, side: int) -> list[Array]:
    """Stretches of K to look up in memory: short and long ones, from the first that is amiss."""
    amiss = np.flatnonzero(fit.times == 0)
    if not len(amiss):
        # One-signed values from the wrong place still hold three quarters of the right term.
        along, norms = fit.weights(fit.right)
        amiss = stretches((-along / 2 - norms / 16) / (fit.noise or 1))[0]
    if not len(amiss):
        amiss = np.arange(fit.k)
    runs = runs_of(amiss)
    run = next(x for x in runs if 4 * len(x) >= max(map(len, runs)))
    first = int(run[0]) // FRACTAL * FRACTAL if len(run) > FRACTAL // 2 else int(run[0])
    memory = fit.sides[side].memory
    longest = fit.k if memory.lines_are_runs else max(_WIDEST_REACH // memory.pitch, 4 * FRACTAL)
    stops = {
        min(first + x, int(run[-1]) + 1)
        for x in (2 * FRACTAL, 8 * FRACTAL, longest)
        if x <= longest
    }
    return [np.arange(first, stop) for stop in sorted(stops)]


def _best(changes: list[Change]) -> Change:
    return max(changes, key=lambda change: change.gain)


def _fitted_account(fit: Fit) -> Account:
    summed = Summed.of(fit)
    edges = np.count_nonzero(np.diff(fit.times + 8 * fit.source, prepend=1, append=1))
    return _account(fit.patch, summed, edges * np.log2(fit.k) / 2 + 20 * len(summed.strays))


def _account(patch: Patch, summed: Summed, bits: float) -> Account:
    def rivals() -> list[Account]:
        return [_account(patch, x, bits) for x in _tiled(patch, summed)]

    return Account(
        partial(claims, summed, patch),
        summed.predict,
        bits,
        overruns=summed.overruns,
        rivals=rivals,
    )


def _tiled(patch: Patch, summed: Summed) -> Iterator[Summed]:
    """The same misreading, as a loop over tiles would repeat it."""
    for side, memory in enumerate(patch.memories):
        if summed.strays and all(
            x.pair[1 - side] == patch.memories[1 - side].right for x in summed.strays
        ):
            first = int(patch.at[side][0])
            choices = [
                addresses.repeated_along_lines(memory, x.pair[side], first) for x in summed.strays
            ]
            for readings in zip(*choices, strict=False):
                strays = (
                    replace(x, pair=(x.pair[0], new) if side else (new, x.pair[1]))
                    for x, new in zip(summed.strays, readings, strict=True)
                )
                yield replace(summed, strays=tuple(strays))
