"""The terms that a patch of C sums, changed a stretch at a time until they give its values."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from ....hardware import FRACTAL, Array
from ..memory import Memory, Reading
from ..patch import Patch

# Log-likelihoods, in nats, that a change must gain. Picking an address has more ways to be lucky.
_COST_OF_A_COUNT, _COST_OF_AN_ADDRESS = 6.0, 16.0
# Whitening boosts a weak direction by at most this much over a typical one.
_MOST_BOOST = 10
_MOST_CUT = 1e4

Pair = tuple[Reading, Reading]


@dataclass(frozen=True)
class Side:
    """The patch's rows of A or its columns of B, and the metric in which they are white.

    Real operands are correlated, one-signed or ruled by a few channels. Whitened, the products of
    different K indices are nearly orthogonal, so that each can be measured on its own.
    """

    memory: Memory
    lines: Array
    root: Array

    @cached_property
    def metric(self) -> Array:
        return np.asarray(self.root @ self.root.T)

    @classmethod
    def of(cls, memory: Memory, lines: Array, excess: Array) -> "Side":
        """`excess` is how many times too large each line's outputs are."""
        ks = np.arange(memory.shape[1])
        values = _finite(memory.read(memory.right.addresses(lines, ks)))
        gram = values @ values.T
        sizes = np.sqrt(np.diag(gram))
        sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
        strengths, directions = np.linalg.eigh(gram / np.outer(sizes, sizes))
        ridge = max(np.median(strengths[-len(ks) :]) / _MOST_BOOST, 1e-6)
        directions /= (sizes * np.maximum(excess, 1))[:, None]
        return cls(memory, lines, directions / np.sqrt(np.maximum(strengths, 0) + ridge))

    def factors(self, reading: Reading) -> "Factors":
        ks = np.arange(self.memory.shape[1])
        values = _finite(self.memory.read(reading.addresses(self.lines, ks)))
        white = self.metric @ values
        return Factors(values, white, _dots(values, white))


@dataclass(frozen=True)
class Factors:
    """One operand's factor in each term, as lines x K; times the metric; and its squared norm."""

    values: Array
    white: Array
    norms: Array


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
            Side.of(memory, lines, _excess(sums, due, axis))
            for memory, lines, axis in zip(patch.memories, patch.at, (1, 0), strict=True)
        )
        a, b = patch.memories
        self.right: Pair = a.right, b.right
        self.k = a.shape[1]
        self.pairs, self.extras = [self.right], list[Change]()
        self.source, self.times = np.zeros(self.k, int), np.ones(self.k, int)
        self.bias_times = 1
        self.own = [side.factors(side.memory.right) for side in self.sides]
        self.held = [Factors(x.values.copy(), x.white.copy(), x.norms.copy()) for x in self.own]
        self._move_to(sums - due)
        self.first_energy = self.energy

    @property
    def noise(self) -> float:
        """Twice the variance of what is still unexplained: one nat of gain."""
        return 2 * self.energy / max(int(self.usable.sum()), 1)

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
        a, b = self._factors(pair)
        return _dots(a.values, self.white @ b.values), a.norms * b.norms * self.usable.mean()

    def _factors(self, pair: Pair) -> list[Factors]:
        return [
            own if reading == side.memory.right else side.factors(reading)
            for side, own, reading in zip(self.sides, self.own, pair, strict=True)
        ]

    def weigh(self, pair: Pair, times: int = 1, may_add: bool = False) -> Change:
        """The stretches of K at which these terms fit better than the present ones."""
        self.patch.search.affords(self.k * sum(self.residual.shape) // 2)
        a, b = self._factors(pair)
        (held_a, held_b), share = self.held, self.usable.mean()
        along = times * _dots(a.values, self.white @ b.values)
        norms = times**2 * a.norms * b.norms
        overlap = times * self.times * _dots(a.values, held_a.white) * _dots(b.values, held_b.white)
        distances = norms - 2 * overlap + self.times**2 * held_a.norms * held_b.norms
        gains = {False: 2 * (along - self._along_held) - share * distances}
        if may_add:
            gains[True] = np.where(self.times, 2 * along, 0) - share * norms
        changes = []
        for is_extra, gain in gains.items():
            # Those gains take the terms as orthogonal, so the stretches are then tried as a whole.
            ks, edges = stretches(gain / (self.noise or 1))
            moved = times * a.values[:, ks] @ b.values[:, ks].T
            if not is_extra:
                moved -= held_a.values[:, ks] * self.times[ks] @ held_b.values[:, ks].T
            moved *= self.usable
            energy = np.vdot(moved, 2 * self.white - self._whitened(moved))
            changes.append(
                Change(pair, times, ks, is_extra, moved, energy / (self.noise or 1) - edges)
            )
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
        for held, factors in zip(self.held, self._factors(change.pair), strict=True):
            held.values[:, ks], held.white[:, ks] = factors.values[:, ks], factors.white[:, ks]
            held.norms[ks] = factors.norms[ks]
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
        a, b = self.held
        self._along_held = self.times * _dots(a.values, self.white @ b.values)


def stretches(gains: Array) -> tuple[Array, float]:
    """The indices whose gains sum highest when each end of a stretch has a cost, and that cost."""
    # It is the log of the number of places for an end. Kernels mostly work in whole fractals.
    costs = np.full(len(gains) + 1, np.log(len(gains)) + 1)
    costs[::FRACTAL] = np.log(len(gains) / FRACTAL + 1)
    costs[0] = costs[-1] = 1
    sums = np.concatenate([[0], np.cumsum(gains)])
    if not np.max(sums - costs - np.minimum.accumulate(sums + costs)) > 0:
        return np.zeros(0, int), 0.0

    # Viterbi with two states. A lead is how much better it is to be inside a stretch than outside.
    def onward(lead: float, step: tuple[float, float]) -> float:
        cost, gain = step
        return gain + (cost if lead > cost else -cost if lead < -cost else lead)

    steps = zip(costs.tolist(), gains.tolist(), strict=False)
    leads = np.array(list(accumulate(steps, onward, initial=-np.inf))[1:])
    decided = np.flatnonzero(np.abs(leads) > costs[1:])
    verdicts = np.append(leads[decided] > 0, False)
    inside = verdicts[np.searchsorted(decided, np.arange(len(gains)))]
    edges = np.diff(inside, prepend=False, append=False)
    return np.flatnonzero(inside), float(costs[edges].sum())


def _dots(x: Array, y: Array) -> Array:
    return np.asarray(np.einsum("lk,lk->k", x, y))


def _finite(values: Array) -> Array:
    return values if np.isfinite(values.sum()) else np.nan_to_num(values, posinf=0, neginf=0)


def _excess(sums: Array, due: Array, axis: int) -> Array:
    """Each line's size over its right size, relative to a typical line's."""
    ratios = np.linalg.norm(sums, axis=axis) / (np.linalg.norm(due, axis=axis) + 1e-300)
    return np.asarray(np.minimum(ratios / (2 * max(np.median(ratios), 1)), 1e6))
