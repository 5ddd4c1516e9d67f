"""The measurements as data to draw. They work on a healthy output too."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from ...hardware import FRACTAL, Array, ceil_div
from ...sampling import evenly
from ..evidence import Evidence
from .account import finite
from .patch import Patch
from .search import Search
from .terms import Fit, address_of, k_map

_SIDE, _LINES, _MOST_BLOCKS = 128, 192, 128
# Lines that match no other line are looked up in memory, which takes an FFT each.
_LOOKUPS = 24
# Two lines match if their cosine is this high, and this many standard errors above chance.
_ALIKE, _SIGMAS = 0.5, 5
# Among all the addresses in memory, chance gives higher ones.
_SAME = 0.8


class Origin(IntEnum):
    """Where a row or a column of the output came from."""

    RIGHT = 0
    ALTERED = 1
    MOVED = 2
    UNTRACED = 3


@dataclass(frozen=True)
class Origins:
    """For some lines of C, the line of A or B that each was made from.

    A source has a fraction where the read began inside a line, and is NaN where none was found.
    """

    lines: Array
    sources: Array
    kinds: Array


@dataclass(frozen=True, eq=False)
class Maps:
    """Measured on `patch`: lines from all over one part of C."""

    patch: Patch

    @classmethod
    def of(cls, evidence: Evidence, rows: range, cols: range) -> "Maps | None":
        """None if nothing there can be measured."""
        search, owners = Search(evidence), evidence.product.b_of_row[rows.start : rows.stop]
        if not (owners >= 0).any():
            return None
        own = np.flatnonzero(owners == owners[owners >= 0][0]) + rows.start
        patch = Patch(search, evenly(own, _SIDE), evenly(np.array(cols), _SIDE))
        with np.errstate(all="ignore"):
            return cls(patch) if patch.usable.any() else None

    @cached_property
    def block(self) -> int:
        """How many K indices a cell of `meetings` spans."""
        return FRACTAL << (ceil_div(self.patch.product.k, FRACTAL * _MOST_BLOCKS) - 1).bit_length()

    @cached_property
    def meetings(self) -> Array:
        """How often each block of A's K indices met each block of B's. Healthy is the identity."""
        with np.errstate(all="ignore"):
            return k_map(self._fit, self.block)

    def origins(self, axis: int) -> Origins:
        """Of the rows (axis 0) or the columns, where they cross the patch."""
        with np.errstate(all="ignore"):
            return self._origins(axis)

    @cached_property
    def _fit(self) -> Fit:
        return Fit(self.patch)

    def _origins(self, axis: int) -> Origins:
        patch, search = self.patch, self.patch.search
        every = np.arange(search.shape[axis])
        due = every[search.product.b_of_row >= 0] if axis == 0 else every
        lines = np.union1d(evenly(due, _LINES), evenly(patch.at[axis], _LINES // 4))
        strip = self._strip(axis, lines)
        is_wrong = strip.window.suspect.any(axis=1 - axis)
        sources, kinds = lines.astype(float), np.full(len(lines), Origin.RIGHT)
        if not is_wrong.any():
            return Origins(lines, sources, kinds)

        whole, metric = self._strip(axis, every), self._fit.sides[1 - axis].metric
        seen = finite(np.moveaxis(strip.sums - strip.bias, axis, 0))
        right = finite(np.moveaxis(whole.window.sums - whole.bias, axis, 0))
        # What all lines have in common says nothing of which line this is.
        common = np.median(right, axis=0) if len(right) >= FRACTAL else 0
        alike = np.clip(_SIGMAS / np.sqrt(seen.shape[1]), _ALIKE, 0.99)
        cosines = _cosines(seen - common, right - common, metric)
        own, best = cosines[np.arange(len(lines)), lines], cosines.max(axis=1)
        is_moved = is_wrong & (best > alike) & (best > own + 0.01)
        sources[is_moved] = cosines.argmax(axis=1)[is_moved]
        kinds[is_wrong], kinds[is_moved] = Origin.ALTERED, Origin.MOVED

        lost = np.flatnonzero(is_wrong & ~is_moved & (own < _ALIKE))
        sources[lost], kinds[lost] = np.nan, Origin.UNTRACED
        looked_up = evenly(lost[seen[lost].any(axis=1)], _LOOKUPS)
        for i in looked_up:
            for source, sums in address_of(self._strip(axis, lines[i : i + 1]), axis):
                cosine = _cosines(seen[i : i + 1] - common, sums - common, metric)
                if -1 < source < len(every) and cosine > max(alike, _SAME):
                    sources[i], kinds[i] = source, Origin.MOVED
                    break
        # Those that were passed over are left out, unless nothing was found for the others either.
        shown = kinds != Origin.UNTRACED
        shown[looked_up if (kinds[looked_up] == Origin.MOVED).any() else lost] = True
        return Origins(lines[shown], sources[shown], kinds[shown])

    def _strip(self, axis: int, lines: Array) -> Patch:
        """These lines, where they cross the patch."""
        rows, cols = (self.patch.rows, lines) if axis else (lines, self.patch.cols)
        return Patch(self.patch.search, rows, cols)


def _cosines(x: Array, y: Array, metric: Array) -> Array:
    norms = [np.sqrt(np.sum(z @ metric * z, axis=1)) for z in (x, y)]
    return finite(x @ metric @ y.T / np.outer(*norms))
