"""The order in which atomic adds arrive.

No source gives its distribution, so every order is taken as equally likely. It is a hash of the
seed and of where it is drawn, which makes it the same on any machine, thread count and NumPy.
"""

import secrets
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import check_int
from ..hardware import Array, FormatLike
from .sums import Atomic, Ordered, Sum

MAX_RUNS = 100_000

Seeds = NDArray[np.uint64]


class Key(NamedTuple):
    """A run's seed, and where in the run an order is drawn. Other keys give unrelated orders.

    Attributes:
        seed: From `choose_seed`.
        call: Which operator call of a model this is.
        batch: Which matrix of a batch.
        rank: Which device.
    """

    seed: int
    call: int = 0
    batch: int = 0
    rank: int = 0

    @property
    def seeds(self) -> Seeds:
        """The whole key as a list of one seed. At call, batch and rank 0, that is `seed`."""
        return self.batch_seeds(range(1))

    def batch_seeds(self, matrices: range) -> Seeds:
        """The seed of each of these matrices of a batch, which count from `batch`."""
        batches = np.array(matrices, np.uint64) + np.uint64(self.batch)
        plain = mixed = np.full(len(batches), self.seed, np.uint64)
        if not (self.call or self.rank or batches.any()):
            return plain
        for place in (np.uint64(self.call), batches, np.uint64(self.rank)):
            mixed = _mix(_mix(mixed) + place)
        return mixed if self.call or self.rank else np.where(batches == 0, plain, mixed)


def choose_seed(seed: int | None) -> int:
    """Return `seed` once checked, or a new one for None."""
    return secrets.randbits(48) if seed is None else check_int("seed", seed, 0, 2**64 - 1)


def run_seeds(seed: int, runs: int) -> Seeds:
    """A seed for each of several runs. Different seeds give unrelated lists."""
    mixed = _mix(_mix(np.array([seed], np.uint64)) + np.arange(runs, dtype=np.uint64))
    return np.asarray(mixed >> 16, np.uint64)


def arrival_orders(
    seeds: Seeds, corner: tuple[int, int] | tuple[Array, Array], terms: int, node: int = 0
) -> NDArray[np.int64]:
    """For each seed, a permutation of the terms of the tile whose first element is `corner`.

    `node` tells the `Atomic` sums of one tree apart. They count from 0 as they are written.
    The corner may hold arrays, which broadcast against the seeds.
    """
    tile = _mix(_mix(seeds) ^ np.asarray(corner[0] << 32 | corner[1], np.uint64))
    keys = _mix(tile[..., None] + np.arange(node << 32, (node << 32) + terms, dtype=np.uint64))
    return np.argsort(keys, axis=-1).astype(np.int64, copy=False)


def as_drawn(total: Sum, key: Key, output: FormatLike, corner: tuple[int, int] = (0, 0)) -> Sum:
    """One run of a sum, for showing: each `Atomic` becomes an `Ordered` in order of arrival.

    `output` is the type of an `Atomic` that names none.
    """
    seeds, nodes = key.seeds, count()

    def drawn(part: Sum) -> Sum:
        if isinstance(part, Atomic):
            [order] = arrival_orders(seeds, corner, len(part.terms), next(nodes))
            terms = [drawn(term) for term in part.terms]
            return Ordered((terms[index] for index in order), part.dtype or output)
        if isinstance(part, Ordered) and part.has_atomics:
            return Ordered(map(drawn, part.terms), part.dtype)
        return part

    return drawn(total)


def _mix(state: Array) -> Array:
    """One step of SplitMix64 (Steele, Lea and Flood, 2014)."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(state ^ (state >> 31))
