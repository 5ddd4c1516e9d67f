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
        sums = window.sums + (self.bias_times - 1) * product.bias_at(rows, cols)
        a, first_b = search.memory_of_a, search.memory_of_b(self.index_of_b)
        changed = np.flatnonzero(self.times != 1)
        for index, own in product.groups(rows):
            b = search.memory_of_b(index)
            if len(changed):
                left, right = product.a_rows(rows[own]), product.b_cols(cols, index)
                sums[own] += left[:, changed] * (self.times[changed] - 1) @ right[changed]
            for terms in self.strays:
                of_a, of_b = (
                    x.addresses(y, terms.ks)
                    for x, y in zip(terms.pair, (rows[own], cols), strict=True)
                )
                of_b += b.right.start - first_b.right.start
                sums[own] += terms.times * a.read(of_a) @ b.read(of_b).T
        return product.finish(sums, rows, cols)
