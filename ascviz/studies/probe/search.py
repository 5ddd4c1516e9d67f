"""Ruling models out. Every model is tried, so those that remain are all that fit."""

from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from ...hardware import Array
from ...sim import MAX_GROUP, Adder, hf32_rounding
from ...sim.reference import add_exact, add_group, round_exact
from .models import CHOICES, Surround, adders, same_values
from .suite import Suite

GROUPS = np.arange(1, MAX_GROUP + 1)

#: An experiment's terms by number, in the groups that take them.
Grouping = tuple[tuple[int, ...], ...]
Factors = tuple[tuple[float, float], ...]


class ModelSearch:
    """The experiments' answers, against the exact reference of the engine.

    An experiment has so few terms that the 256 group sizes cut it in only a few ways, so one
    prediction speaks for many sizes.
    """

    def __init__(self, suite: Suite, answers: Array, surround: Surround) -> None:
        self.surround, self._answers = surround, answers.tolist()
        self._groupings = [_groupings(ks, suite.depth) for ks, _ in suite.terms]
        self._factors = {
            flush: [
                tuple((self._read(x, flush), self._read(y, flush)) for x, y in pairs)
                for _, pairs in suite.terms
            ]
            for flush in (False, True)
        }
        self._order = list(reversed(range(len(answers))))

    def survivors(self) -> list[Adder]:
        """Every adder that gives all the answers."""
        return [
            replace(adder, group=int(group))
            for adder in adders(self.surround.saturate)
            for group in GROUPS[self._misses(adder, 1) == 0]
        ]

    def closest(self) -> Adder:
        """An adder that no change of one setting brings nearer to the answers."""
        best = adders(self.surround.saturate)[0]
        fewest, tried = len(self._answers) + 1, set()
        while True:
            start = best
            for name, values in CHOICES.items():
                for value in values:
                    adder = replace(best, group=1, **{name: value})
                    if adder not in tried:
                        tried.add(adder)
                        misses = self._misses(adder, fewest)
                        if misses.min() < fewest:
                            fewest = int(misses.min())
                            best = replace(adder, group=int(GROUPS[misses.argmin()]))
            if best == start:
                return best

    def hits(self, adder: Adder) -> int:
        """How many answers an adder gives in these surroundings."""
        values = self.predictions(replace(adder, saturate=self.surround.saturate))
        return int(same_values(values, np.array(self._answers)).sum())

    def predictions(self, adder: Adder) -> Array:
        """What an adder gives for each experiment."""
        return np.array(
            [
                self._predict(factors, grouping, adder)
                for factors, ways in zip(
                    self._factors[adder.flush_inputs], self._groupings, strict=True
                )
                for grouping, sizes in ways
                if sizes[adder.group - 1]
            ]
        )

    def _misses(self, adder: Adder, limit: int) -> Array:
        """For each group size, the answers that the adder misses, counted as far as `limit`."""
        misses, alive = np.zeros(len(GROUPS), int), np.ones(len(GROUPS), bool)
        known: dict[tuple[Factors, Grouping], float] = {}
        telling = []
        for number in self._order:
            factors, answer = self._factors[adder.flush_inputs][number], self._answers[number]
            missed = False
            for grouping, sizes in self._groupings[number]:
                if sizes @ alive:
                    if (value := known.get((factors, grouping))) is None:
                        value = known[factors, grouping] = self._predict(factors, grouping, adder)
                    if value != answer and (value == value or answer == answer):
                        misses, missed = misses + sizes, True
            if missed:
                telling.append(number)
                if not (alive := misses < limit).any():
                    break
        # What ruled out this adder will most likely rule out the next.
        if telling:
            self._order = list(dict.fromkeys([*reversed(telling), *self._order]))
        return misses

    def _predict(self, factors: Factors, grouping: Grouping, adder: Adder) -> float:
        total, least = 0.0, self.surround.dtype.min_exponent
        for group in grouping:
            total = add_group(total, [factors[term] for term in group], adder, (least, least))
        return _stored(total, self.surround)

    def _read(self, factor: float, flush: bool) -> float:
        surround = self.surround
        if flush and abs(factor) < 2.0**surround.dtype.min_exponent:
            return 0.0
        if surround.hf32 and factor:
            return round_exact(Fraction(factor), hf32_rounding(*surround.hf32, surround.saturate))
        return factor


@lru_cache(maxsize=4096)
def _stored(total: float, surround: Surround) -> float:
    return add_exact([total], Adder(surround.out_dtype, saturate=surround.saturate))


@lru_cache(maxsize=1024)
def _groupings(ks: tuple[int, ...], depth: int) -> list[tuple[Grouping, Array]]:
    """Each way in which groups can cut these K indices, with a mask of the sizes that do so."""
    # Groups of zeros in between count too, since they align the sum again. One does as many do.
    steps = np.minimum(np.diff(np.array([*ks, depth - 1]) // GROUPS[:, None]), 2)
    found = []
    for way in np.unique(steps, axis=0):
        groups: list[list[int]] = [[]]
        for term, step in enumerate(way):
            groups[-1].append(term)
            groups += [[] for _ in range(step)]
        found.append((tuple(map(tuple, groups)), (steps == way).all(axis=1)))
    return found
