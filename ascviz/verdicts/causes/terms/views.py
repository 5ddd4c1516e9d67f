"""Two of the measurements on their own, for pictures."""

from collections.abc import Iterator

import numpy as np

from ....hardware import Array, align
from ..patch import Patch
from . import addresses
from .fit import Fit


def k_map(fit: Fit, block: int) -> Array:
    """Aᵀ E Bᵀ, whitened and summed along the diagonal of each block, plus the identity."""
    a, b = fit.own

    def in_blocks(values: Array) -> Array:
        padded = np.pad(values.T, ((0, align(fit.k, block) - fit.k), (0, 0)))
        return padded.reshape(len(padded) // block, -1)

    along = in_blocks(fit.white.T @ a.values) @ in_blocks(b.values).T
    norms = in_blocks(a.norms[None]) @ in_blocks(b.norms[None]).T * fit.usable.mean()
    # A block with next to nothing in it, such as the end of K, would show mostly noise.
    shrunk = along / (norms + 2 * fit.noise)
    return np.asarray(np.eye(len(norms)) + np.nan_to_num(shrunk))


def address_of(line: Patch, side: int) -> Iterator[tuple[float, Array]]:
    """Where one row of A or column of B may have been read from, and the sums that would give.

    The place is counted in lines from the start of the operand.
    """
    fit = Fit(line)
    own, memory = fit.sides[side], fit.sides[side].memory
    for readings in filter(None, addresses.starts(fit, side, [np.arange(fit.k)], far=True)):
        shift = (readings[0].start - memory.right.start) / memory.right.lines.step
        sums = own.factors(readings[0]).values @ fit.own[1 - side].values.T
        yield float(own.lines[0] + shift), sums
