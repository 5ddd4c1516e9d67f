"""One tiling for a range of M, as a kernel with a dynamic batch size needs."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ..errors import check_int
from ..hardware import ceil_div
from ..origin import recorded
from ..tiling import Tiling
from .cost import Cuts, cycles
from .search import Request, search

# Values of M at which candidates are priced, spread evenly in ratio.
_SAMPLES = 9


@dataclass(frozen=True, kw_only=True, repr=False)
class RangeTiling(Tiling):
    """A tiling for `m` rows that also serves every M down to `least_m`.

    Attributes:
        least_m: The smallest M.
        slowdown: The most that it is estimated to take at a sampled M, over that M's own plan.
    """

    least_m: int
    slowdown: float

    @recorded(".at")
    def at(self, m: int) -> Tiling:
        """The same blocks and K slices for one M. Cores that get no rows are not launched."""
        m = check_int("m", m, self.least_m, self.m)
        single = Tiling(**_fields(self))
        rows = min(self.single_core_m, m)
        blocks = ceil_div(m, rows) * ceil_div(self.n, self.single_core_n) * self.split_k
        return replace(
            single, m=m, single_core_m=rows, used_core_num=min(blocks, self.used_core_num)
        )

    @property
    def summary(self) -> str:
        return (
            f"{super().summary} It serves M from {self.least_m:,} to {self.m:,}, at up to "
            f"{self.slowdown:.2f} times the estimated time of a tiling planned for each M."
        )


def search_range(problem: Tiling, request: Request, least_m: int) -> RangeTiling:
    """Of the plans for sampled M, widened to `problem.m`, the one whose worst slowdown is least."""
    sizes = np.unique(np.geomspace(least_m, problem.m, _SAMPLES).round().astype(int)).tolist()
    own = [search(replace(problem, m=m, single_core_m=m), request) for m in sizes]
    candidates = [own[-1], *(_widened(t, problem, request) for t in own[:-1])]

    def slowdown(t: Tiling) -> float:
        return max(_cycles(best, t) / _cycles(best, best) for best in own)

    chosen = min(candidates, key=lambda t: (not t.valid, slowdown(t)))
    settled = _fields(replace(chosen, auto_split=False))
    return RangeTiling(**settled, least_m=least_m, slowdown=max(slowdown(chosen), 1.0))


def _widened(t: Tiling, problem: Tiling, request: Request) -> Tiling:
    """A plan for fewer rows, with its columns and K slices kept, for all of `problem`'s."""
    kept = replace(request, single_core_n=t.single_core_n, single_core_k=t.single_core_k)
    return search(problem, kept)


def _cycles(problem: Tiling, cut_as: Tiling) -> float:
    return float(cycles(problem, Cuts.of(cut_as)).total)


def _fields(t: Tiling) -> dict[str, Any]:
    return {each.name: getattr(t, each.name) for each in fields(Tiling)}
