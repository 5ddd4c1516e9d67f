"""The terms that a patch of C sums, changed a stretch at a time until they give its values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....hardware import Array
from ..account import finite
from ..memory import Addressing, OperandMemory
from ..patch import Patch
from .stretches import stretches

# Log-likelihoods, in nats, that a change must gain. Picking an address has more ways to be lucky.
_COST_OF_A_COUNT, _COST_OF_AN_ADDRESS = 6.0, 16.0
# Whitening boosts a weak direction by at most this much over a typical one.
_MOST_BOOST = 10
_MOST_CUT = 1e4
# What weighing a change costs for each K index, in the units of `Search.work`.
_WORK_AN_INDEX = 48

Pair = tuple[Addressing, Addressing]


@dataclass(frozen=True)
class WhitenedSide:
    """The patch's rows of A or its columns of B, and the metric in which they are white.

    Real operands are correlated, one-signed or ruled by a few channels. Whitened, the products of
    different K indices are nearly orthogonal, so that each can be measured on its own.
    """

    memory: OperandMemory
    lines: Array
    root: Array

    @cached_property
    def metric(self) -> Array:
        return np.asarray(self.root @ self.root.T)

    @classmethod
    def of(cls, memory: OperandMemory, lines: Array, excess: Array) -> "WhitenedSide":
        """`excess` is how many times too large each line's outputs are."""
        ks = np.arange(memory.shape[1])
        values = finite(memory.read(memory.right.addresses(lines, ks)))
        gram = values @ values.T
        sizes = np.sqrt(np.diag(gram))
        sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
        strengths, directions = np.linalg.eigh(gram / np.outer(sizes, sizes))
        ridge = max(np.median(strengths[-len(ks) :]) / _MOST_BOOST, 1e-6)
        directions /= (sizes * np.maximum(excess, 1))[:, None]
        return cls(memory, lines, directions / np.sqrt(np.maximum(strengths, 0) + ridge))

    def factors(self, reading: Addressing) -> "Factors":
        ks = np.arange(self.memory.shape[1])
        values = finite(self.memory.read(reading.addresses(self.lines, ks)))
        white = self.metric @ values
        return Factors(values, white, _dots(values, white))


@dataclass(frozen=True)
class Factors:
    """One operand's factor in each term, as lines x K; times the metric; and its squared norm."""

    values: Array
    white: Array
    norms: Array

    def patched(self, other: "Factors", ks: Array) -> "Factors":
        """With the other's at these K indices."""
        if other is self:
            return self
        taken = np.zeros(len(self.norms), bool)
        taken[ks] = True
        pairs = zip(vars(other).values(), vars(self).values(), strict=True)
        return Factors(*(np.where(taken, new, old) for new, old in pairs))


@dataclass(frozen=True)
class Change:
    """At the K indices `ks`, the terms become `times` the products of `pair`, or gain them.

    Attributes:
        moved: What that adds to the sums.
        gain: The error that it takes away, in nats.
    """

    pair: Pair
    times: int
    ks: Array
    is_extra: bool
    moved: Array
    gain: float


class Fit:
    """Starts as the correct sum. Each K index has a term of its own, and may gain extra ones.

    Attributes:
        pairs: Readings of A and B. The first is the right one.
        source: For each K index, which of `pairs` its term reads. `times` is how often it counts.
        extras: Terms summed on top of those.
        bias_times: How often the bias counts.
    """

    def __init__(self, patch: Patch) -> None:
        self.patch, self.usable = patch, patch.usable
        sums = np.where(self.usable, patch.sums, 0)
        due = np.where(self.usable, patch.window.sums, 0)
        self.sides = tuple(
            WhitenedSide.of(memory, lines, _excess(sums, due, axis))
            for memory, lines, axis in zip(patch.memories, patch.at, (1, 0), strict=True)
        )
        a, b = patch.memories
        self.right: Pair = a.right, b.right
        self.k = a.shape[1]
        self.pairs, self.extras = [self.right], list[Change]()
        self.source, self.times = np.zeros(self.k, int), np.ones(self.k, int)
        self.bias_times = 1
        self.own = [side.factors(side.memory.right) for side in self.sides]
        self.held, self._last = self.own, (self.right, self.own)
        self._move_to(sums - due)
        self.first_energy = self.energy

    @property
    def noise(self) -> float:
        """Twice the variance of what is still unexplained: one nat of gain."""
        return 2 * self.energy / max(int(self.usable.sum()), 1) or 1.0

    def pull(self, side: int) -> Array:
        """Lines x K. It correlates with what this side read, if the other side read rightly."""
        residual = self.residual.T if side else self.residual
        root = self.sides[side].root
        rows = root.T @ residual
        white = rows @ self.sides[1 - side].metric
        # One stray outlier can outweigh all the other terms, so the strongest directions are cut.
        strengths, directions = np.linalg.eigh(white @ rows.T)
        typical = np.median(strengths[-min(residual.shape) :])
        most = max(_MOST_BOOST * typical, strengths[-1] / _MOST_CUT, 1e-300)
        kept = np.sqrt(most / np.maximum(strengths, most))
        white = root @ (directions * kept) @ (directions.T @ white)
        own, other = self.own[side], self.own[1 - side]
        is_held = self.times * (self.source == 0) * other.norms * self.usable.mean()
        return np.asarray(white @ other.values + own.white * is_held)

    def weights(self, pair: Pair) -> tuple[Array, Array]:
        """For each K index, what the residual holds of this term, and the term's squared norm."""
        a, b = factors = self._factors(pair)
        is_held = a is self.held[0] and b is self.held[1]
        along = self._along if is_held else self._along_each(factors)
        return along, a.norms * b.norms * self.usable.mean()

    def _factors(self, pair: Pair) -> list[Factors]:
        if pair != self._last[0]:
            sides = zip(self.sides, self.own, pair, strict=True)
            self._last = (
                pair,
                [
                    own if reading == side.memory.right else side.factors(reading)
                    for side, own, reading in sides
                ],
            )
        return self._last[1]

    def weigh(self, pair: Pair, times: int = 1, may_add: bool = False) -> Change:
        """The stretches of K at which these terms fit better than the present ones."""
        self.patch.search.affords(self.k * _WORK_AN_INDEX)
        factors, (along, norms) = self._factors(pair), self.weights(pair)
        shared = [
            held.norms if new is held else _dots(new.values, held.white)
            for new, held in zip(factors, self.held, strict=True)
        ]
        held_norms = self.held[0].norms * self.held[1].norms
        overlap = self.times * (2 * times * shared[0] * shared[1] - self.times * held_norms)
        alone = 2 * times * along - times**2 * norms
        gains = {False: alone - 2 * self._along_held + self.usable.mean() * overlap}
        if may_add:
            gains[True] = np.where(self.times, alone, -norms)
        changes = []
        for is_extra, gain in gains.items():
            # Those gains take the terms as orthogonal, so the stretches are then tried as a whole.
            ks, cost = stretches(gain / self.noise)
            moved = _summed(factors, ks, times)
            if not is_extra:
                moved -= _summed(self.held, ks, self.times[ks])
            moved *= self.usable
            energy = np.vdot(moved, 2 * self.white - self._whitened(moved))
            changes.append(Change(pair, times, ks, is_extra, moved, energy / self.noise - cost))
        return max(changes, key=lambda change: change.gain)

    def make(self, change: Change) -> bool:
        """Make a change if it is worth its cost."""
        ks = change.ks
        if not len(ks):
            return False
        cost = _COST_OF_A_COUNT if change.pair == self.right else _COST_OF_AN_ADDRESS
        if not self._try(change.moved, cost):
            return False
        if change.is_extra:
            self.extras.append(change)
            return True
        if change.pair not in self.pairs:
            self.pairs.append(change.pair)
        self.source[ks], self.times[ks] = self.pairs.index(change.pair), change.times
        factors = zip(self.held, self._factors(change.pair), strict=True)
        self.held = [held.patched(new, ks) for held, new in factors]
        self._measure()
        return True

    def refit_bias(self) -> bool:
        """Change how often the bias counts, if that fits better."""
        bias = self.patch.bias * self.usable
        norm = np.vdot(bias, self._whitened(bias))
        more = round(float(np.vdot(bias, self.white) / norm)) if norm > 0 else 0
        if more and self.bias_times + more >= 0 and self._try(more * bias, _COST_OF_A_COUNT):
            self.bias_times += more
            return True
        return False

    def _try(self, moved: Array, cost: float) -> bool:
        """Add to the sums if that gains more than `cost`."""
        residual = self.residual - moved * self.usable
        energy = float(np.vdot(residual, self._whitened(residual)))
        ratio = self.energy / max(energy, 1e-30 * self.first_energy, 1e-300)
        gained = self.usable.sum() / 2 * np.log(max(ratio, 1))
        if gained <= cost:
            return False
        self._move_to(residual)
        return True

    def _whitened(self, matrix: Array) -> Array:
        return np.asarray(self.sides[0].metric @ matrix @ self.sides[1].metric)

    def _move_to(self, residual: Array) -> None:
        self.residual, self.white = residual, self._whitened(residual) * self.usable
        self.energy = float(np.vdot(residual, self.white))
        self._measure()

    def _measure(self) -> None:
        self._along = self._along_each(self.held)
        self._along_held = self.times * self._along

    def _along_each(self, factors: list[Factors]) -> Array:
        a, b = (x.values for x in factors)
        return _dots(a, self.white @ b) if len(a) <= len(b) else _dots(b, self.white.T @ a)


def _summed(factors: list[Factors], ks: Array, times: Array | int) -> Array:
    """The sum of the terms at these K indices."""
    a, b = (x.values[:, ks[0] : ks[-1] + 1] if len(ks) else x.values[:, :0] for x in factors)
    weights = np.zeros(a.shape[1])
    weights[ks - ks[:1].sum()] = times
    return np.asarray((a * weights) @ b.T if len(a) <= len(b) else a @ (b * weights).T)


def _dots(x: Array, y: Array) -> Array:
    return np.asarray(np.einsum("lk,lk->k", x, y))


def _excess(sums: Array, due: Array, axis: int) -> Array:
    """Each line's size over its right size, relative to a typical line's."""
    ratios = np.linalg.norm(sums, axis=axis) / (np.linalg.norm(due, axis=axis) + 1e-300)
    return np.asarray(np.minimum(ratios / (2 * max(np.median(ratios), 1)), 1e6))
