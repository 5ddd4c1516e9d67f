"""What a kernel summed, in a form that can be simulated anywhere in C."""

from dataclasses import dataclass

import numpy as np

from ....hardware import Array
from ...evidence import Window
from ..search import Search
from .fit import Fit, Pair


@dataclass(frozen=True, eq=False)
class Terms:
    """The products of two readings at some K indices, in place of the right ones or on top."""

    pair: Pair
    ks: Array
    times: int
    is_extra: bool


@dataclass(frozen=True, eq=False)
class Summed:
    """Each right term `times` over, the strays, and the bias.

    Attributes:
        index_of_b: The B that the strays' addresses were found for.
    """

    search: Search
    index_of_b: int
    times: Array
    strays: tuple[Terms, ...] = ()
    bias_times: int = 1

    @classmethod
    def of(cls, fit: Fit) -> "Summed":
        strays = [
            Terms(pair, ks, 1, is_extra=False)
            for number, pair in enumerate(fit.pairs)
            if number and len(ks := np.flatnonzero(fit.source == number))
        ]
        strays += [Terms(x.pair, x.ks, x.times, is_extra=True) for x in fit.extras]
        strays.sort(key=lambda x: int(x.ks[0]))
        times = fit.times * (fit.source == 0)
        return cls(fit.patch.search, fit.patch.index_of_b, times, tuple(strays), fit.bias_times)

    def predict(self, window: Window) -> Array:
        search, product = self.search, self.search.product
        rows, cols = np.asarray(window.rows), np.asarray(window.cols)
        bias, changed = product.bias_at(rows, cols), np.flatnonzero(self.times != 1)
        sums = window.sums + (self.bias_times - 1) * bias
        if not self.times.any():
            sums[...], changed = self.bias_times * bias, changed[:0]
        a, first_b = search.memory_of_a, search.memory_of_b(self.index_of_b)
        for index, own in product.groups(rows):
            if len(changed):
                ks = slice(changed[0], changed[-1] + 1)
                left = product.read_a(product.a[rows[own], ks]) * (self.times[ks] - 1)
                sums[own] += left @ product.read_b(product.b[index][ks].take(cols, axis=1))
            b = search.memory_of_b(index)
            for terms in self.strays:
                of_a = terms.pair[0].addresses(rows[own], terms.ks)
                of_b = terms.pair[1].addresses(cols, terms.ks) + b.right.start - first_b.right.start
                sums[own] += terms.times * a.read(of_a) @ b.read(of_b).T
        return product.finish(sums, rows, cols)

    def overruns(self, rows: Array, cols: Array) -> Array:
        """Where it reads past the end of A or B, and so sums values that are not known."""
        memories = self.search.memory_of_a, self.search.memory_of_b(self.index_of_b)
        past = [np.zeros(len(rows), bool), np.zeros(len(cols), bool)]
        for terms in self.strays:
            for side, lines in enumerate((rows, cols)):
                addresses = terms.pair[side].addresses(lines, terms.ks[-1:])[:, 0]
                past[side] |= addresses >= len(memories[side].flat)
        return np.asarray(past[0][:, None] | past[1])
