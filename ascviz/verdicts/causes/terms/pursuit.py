"""Change the terms of a patch, the clearest change first, until they give its outputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ....hardware import FRACTAL, Array
from ..account import Account
from ..memory import Addressing
from ..patch import Patch
from . import addresses
from .accounts import account_of
from .fit import Change, Fit
from .stretches import runs_of, stretches
from .summed import Summed, Terms
from .wording import claims

_MOST_CHANGES, _MOST_SEARCHES = 12, 12
_WIDEST_REACH = 2**17
# Gains in nats. A reading beyond doubt is no accident, even if part of the error remains.
_BEYOND_DOUBT, _DOUBTFUL = 60, 12
_MOST_OF_THE_ERROR, _ALL_OF_THE_ERROR = 0.6, 0.95
# A plainer reading is kept unless another gains this many times as much.
_BETTER = 1.04
# Fewer misread values than these are matched somewhere in memory by luck: exactly, and roughly.
_FEWEST_VALUES, _LEAST_VALUES = 4, 64
# How far from once the outputs may hold terms that are only part of the error.
_ONCE = 0.15


class Pursuit:
    """Of one patch. `sides` are the operands that may be misread: 0 for A, and 1 for B."""

    def __init__(self, patch: Patch, sides: tuple[int, ...] = ()) -> None:
        self.patch, self.sides = patch, sides
        self.is_sure = False

    @cached_property
    def fit(self) -> Fit:
        fit = Fit(self.patch)
        _recount(fit)
        return fit

    def counted(self) -> Iterator[Account]:
        """The right terms, some of them lost or repeated."""
        if self.patch.usable.sum() >= FRACTAL // 2 and (self.fit.times != 1).any():
            yield self._account()

    def misread(self, far: bool) -> Iterator[Account]:
        """Terms whose factors came from elsewhere in memory: nearby, or anywhere if `far`.

        If the terms found leave part of the error, the sure ones are given as a measurement.
        """
        patch = self.patch
        if patch.usable.sum() < FRACTAL or patch.search.work <= 0:
            return
        for _ in range(_MOST_SEARCHES):
            if not self._find_a_reading(far):
                break
            # Once the outputs are reproduced, further changes would only fit their rounding.
            if not (trial := patch.trial(self._account())):
                _recount(self.fit)
                trial = patch.trial(self._account())
            if trial:
                if sum(map(self._values_in, Summed.of(self.fit).strays)) >= _FEWEST_VALUES:
                    yield trial.account
                return
        summed = Summed.of(self.fit)
        if sure := tuple(filter(None, map(self._sure_part, summed.strays))):
            summed = replace(summed, strays=sure, bias_times=1)
            yield Account(partial(claims, summed, patch, is_whole=False), None, is_partial=True)

    def _account(self) -> Account:
        fit, summed = self.fit, Summed.of(self.fit)
        edges = np.count_nonzero(np.diff(fit.times + 8 * fit.source, prepend=1, append=1))
        bits = min(edges * np.log2(fit.k) / 2, fit.k) + 20 * len(summed.strays)
        return account_of(self.patch, summed, bits)

    def _sure_part(self, terms: Terms) -> Terms | None:
        """Its longest stretch, if the outputs hold that once, whatever else they hold."""
        terms = replace(terms, ks=max(runs_of(terms.ks), key=len))
        if self._values_in(terms) < _LEAST_VALUES or len(terms.ks) < FRACTAL:
            return None
        along, norms = (x[terms.ks].sum() for x in self.fit.weights(terms.pair))
        is_sure = norms > _BEYOND_DOUBT * self.fit.noise and abs(along) < _ONCE * norms
        return terms if is_sure else None

    def _values_in(self, terms: Terms) -> int:
        """How many different values these terms take from the wrong place."""
        count = 0
        for side, reading in zip(self.fit.sides, terms.pair, strict=True):
            if reading != side.memory.right:
                places = np.unique(reading.addresses(side.lines, terms.ks))
                count += int(np.count_nonzero((places >= 0) & (places < len(side.memory.flat))))
        return count

    def _find_a_reading(self, far: bool) -> bool:
        """Make the best change on offer. A plain one that takes most of the error is enough."""
        fit, offers = self.fit, []
        for offer in self._offers(far):
            offers.append(offer)
            is_plain = len(runs_of(offer.ks)) <= 1 + len(offer.ks) // 8
            if is_plain and offer.gain > _MOST_OF_THE_ERROR * fit.usable.sum() / 2:
                break
        if not offers or (best := _best(offers)).gain < _DOUBTFUL:
            return False
        if best.gain > _BEYOND_DOUBT:
            self.is_sure = True
            self.patch.search.reward()
        return fit.make(best)

    def _offers(self, far: bool) -> Iterator[Change]:
        fit = self.fit
        is_first = len(fit.pairs) == 1 and not fit.extras
        if is_first and not far:
            yield fit.weigh(addresses.spilled(self.patch.memories))
        for side in self.sides:
            windows = _windows(fit, side)
            searches = [addresses.starts(fit, side, windows, far or self.is_sure)]
            if not (far and is_first):
                searches.insert(0, addresses.pitches(fit, side, windows))
                if not self.is_sure:
                    searches.append(addresses.buffers(fit, side, windows))
            for search in searches:
                for readings in filter(None, search):
                    yield (offer := _offer(fit, side, readings))
                    if offer.gain > _BEYOND_DOUBT:
                        break
        if max(fit.residual.shape) <= FRACTAL:
            yield from (fit.weigh(x, may_add=True) for x in addresses.other_tiles(fit))


def _recount(fit: Fit) -> None:
    """Change how often terms count, and reuse the readings found so far, while that helps."""
    for _ in range(_MOST_CHANGES):
        along, norms = (
            np.add.reduceat(x, range(0, fit.k, FRACTAL)) for x in fit.weights(fit.right)
        )
        clearest = np.argmax(along / np.sqrt(norms + 1e-300))
        most = fit.times[FRACTAL * clearest] + round(along[clearest] / (norms[clearest] + 1e-300))
        changes = [fit.weigh(fit.right, x) for x in {0, 1, 2, int(np.clip(most, 0, fit.k))}]
        changes += [fit.weigh(pair) for pair in fit.pairs[1:][-2:]]
        if not (fit.make(_best(changes)) | fit.refit_bias()):
            return


def _offer(fit: Fit, side: int, readings: list[Addressing]) -> Change:
    """The best of these readings, as it is, or as a loop over K or a buffer would give it."""

    def weigh(reading: Addressing) -> Change:
        return fit.weigh((fit.right[0], reading) if side else (reading, fit.right[1]), may_add=True)

    best = _best([weigh(x) for x in dict.fromkeys(readings)])
    if not _DOUBTFUL < best.gain < _ALL_OF_THE_ERROR * fit.usable.sum() / 2:
        return best
    memory, reading = fit.sides[side].memory, best.pair[side]
    is_inside = fit.weights(best.pair)[1][best.ks] > 0
    first = runs_of(best.ks[is_inside | ~is_inside.any()])[0]
    last = fit.pairs[fit.source[max(first[0] - FRACTAL // 2, 0)]][side]
    for others in (
        addresses.repeated_along_k(memory, reading, first, last),
        addresses.wrapped(memory, reading),
    ):
        if better := [x for x in map(weigh, others) if x.gain > _BETTER * best.gain + _DOUBTFUL]:
            return _best(better)
    return best


def _windows(fit: Fit, side: int) -> list[Array]:
    """K indices to look up in memory: few, more and all, from the first that are amiss."""
    amiss = np.flatnonzero(fit.times == 0)
    if not len(amiss):
        # One-signed values from the wrong place still hold three quarters of the right term.
        along, norms = fit.weights(fit.right)
        amiss = stretches((-along / 2 - norms / 16) / fit.noise)[0]
    if not len(amiss):
        amiss = np.arange(fit.k)
    runs = runs_of(amiss)
    longest = max(map(len, runs))
    run = next(x for x in runs if 4 * len(x) >= longest)
    first = int(run[0]) // FRACTAL * FRACTAL if len(run) > FRACTAL // 2 else int(run[0])
    memory = fit.sides[side].memory
    reach = fit.k if memory.lines_are_runs else max(_WIDEST_REACH // memory.pitch, 4 * FRACTAL)
    stops = {min(first + min(x, reach), int(run[-1]) + 1) for x in (2 * FRACTAL, 8 * FRACTAL)}
    windows = [np.arange(first, stop) for stop in sorted(stops)]
    every = amiss[(amiss >= first) & (amiss < first + reach)]
    return [*windows, every] if len(every) > len(windows[-1]) else windows


def _best(changes: list[Change]) -> Change:
    """Of those that gain about as much, the one in the fewest pieces."""
    return max(changes, key=lambda change: change.gain - len(runs_of(change.ks)) / 8)
