"""Sums of terms as accounts, and those that can be tried without fitting."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ....hardware import FRACTAL
from ....sampling import scattered
from ..account import Account, finite, says
from ..patch import Patch
from . import addresses
from .summed import Summed, Terms
from .wording import claims, paddings

_MOST_PRODUCTS = 2**17


def account_of(patch: Patch, summed: Summed, bits: float) -> Account:
    def rivals() -> list[Account]:
        return [account_of(patch, x, bits) for x in _tiled(patch, summed)]

    words = partial(claims, summed, patch)
    return Account(words, summed.predict, bits, overruns=summed.overruns, rivals=rivals)


def tails(patch: Patch) -> Iterator[Account]:
    """The sum stopped short of K. Running sums show where, on however few outputs."""
    product, window, k = patch.product, patch.window, patch.product.k
    places = scattered(np.flatnonzero(patch.usable), max(_MOST_PRODUCTS // k, 2 * FRACTAL))
    if k == 1 or not len(places):
        return
    rows, cols = np.unravel_index(places, patch.usable.shape)
    a, b = product.a_rows(patch.rows), product.b_cols(patch.cols, patch.index_of_b).T
    left = np.cumsum(finite(a[rows, :0:-1] * b[cols, :0:-1]), axis=1)
    left += (patch.sums - window.sums).flat[places][:, None]
    misfits = finite(1 / np.sqrt(window.squares.flat[places])) @ np.abs(left)
    # Terms that are zero leave a choice, and so does rounding. Kernels drop whole fractals.
    stops = np.arange(k - 1, 0, -1)
    for unit in (FRACTAL, 1) if k > FRACTAL else (1,):
        rank = int(misfits[stops % unit == 0].argmin())
        times = (np.arange(k) < stops[stops % unit == 0][rank]).astype(int)
        bits = float(np.log2(k / unit)) if rank else 0.0
        yield account_of(patch, Summed(patch.search, patch.index_of_b, times), bits)


def overruns(patch: Patch) -> Iterator[Account]:
    """The kernel ran past N or K, into what follows in A and B."""
    k, (a, b) = patch.product.k, patch.memories
    summing = partial(Summed, patch.search, patch.index_of_b)
    above = Terms(addresses.spilled(patch.memories), np.arange(k), 1, is_extra=False)
    yield account_of(patch, summing(np.zeros(k, int), (above,)), 2)
    for extra in paddings(patch.product):
        past = Terms((a.right, b.right), np.arange(k, k + extra), 1, is_extra=True)
        words = f"K = {k:,} was summed as {k + extra:,}, with what follows each line of A and B"
        yield Account(says("k-padding", words), summing(np.ones(k, int), (past,)).predict, 2)


def _tiled(patch: Patch, summed: Summed) -> Iterator[Summed]:
    """The same misreading, as a loop over tiles would repeat it."""
    for side, memory in enumerate(patch.memories):
        if any(x.pair[1 - side] != patch.memories[1 - side].right for x in summed.strays):
            continue
        first = int(patch.at[side][0])
        ways = [addresses.repeated_along_lines(memory, x.pair[side], first) for x in summed.strays]
        for readings in zip(*ways, strict=False):
            strays = (
                replace(x, pair=(x.pair[0], new) if side else (new, x.pair[1]))
                for x, new in zip(summed.strays, readings, strict=True)
            )
            yield replace(summed, strays=tuple(strays))
