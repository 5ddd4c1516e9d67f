"""Which base blocks are legal for a problem, and the legal tiling nearest to an illegal one."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import TilingError
from ..hardware import FRACTAL, align
from ..tiling import Tiling, Violation, block_bytes, capacities, check_tiling
from .cost import cycles
from .search import Request, core_blocks, fill_buffers, k_unit, search

SIZES = np.arange(FRACTAL, 512 + 1, FRACTAL)


@dataclass(frozen=True, eq=False)
class BaseChoices:
    """Each baseM (rows) by baseN (columns) that `av.plan` could be asked for.

    Attributes:
        sizes: The values along both axes: 16 to 512.
        rule: The first rule that each choice breaks, or "" if it is legal.
        cost: The estimated time of each legal choice over the best one's. NaN if illegal.
    """

    sizes: NDArray[np.int64]
    rule: NDArray[np.str_]
    cost: NDArray[np.float64]

    def nearest(self, base_m: int, base_n: int) -> tuple[int, int] | None:
        """The legal choice that is fewest elements away, and the fastest of those."""
        distance = abs(self.sizes[:, None] - base_m) + abs(self.sizes - base_n)
        rank = distance - 1 / self.cost
        if np.isnan(rank).all():
            return None
        i, j = np.unravel_index(np.nanargmin(rank), rank.shape)
        return int(self.sizes[i]), int(self.sizes[j])


def refusals(t: Tiling) -> tuple[Violation, ...]:
    """Why a planner would refuse `t`: its errors, and a base block beyond the core's block."""
    return tuple(v for v in t.violations() if v.is_error or v.rule == "extent")


def explain_refusal(t: Tiling, refused: tuple[Violation, ...]) -> str:
    """The reasons to refuse `t`, and a base block that would work."""
    reasons = " ".join(violation.message for violation in refused)
    try:
        near = nearest_legal(t)
    except TilingError:
        return reasons
    block = f"{near.base_m} x {near.base_n} x {near.base_k}"
    single = ", with dbL0C = 1" if near.db_l0c < t.db_l0c else ""
    return f"{reasons} The nearest legal base block is {block}{single}."


def base_choices(
    t: Tiling, *, cores: int | None = None, base_k: int | None = None, db_l0c: int | None = None
) -> BaseChoices:
    """Map the base blocks of `t`'s problem, with its K split. The keywords are `av.plan`'s."""
    request = Request.checked(check_tiling(t).chip, cores, base_k=base_k, db_l0c=db_l0c)
    return _base_choices(t.uncut(), replace(request, single_core_k=_slice(t)))


@lru_cache(maxsize=64)
def _base_choices(t: Tiling, request: Request) -> BaseChoices:
    base_m, base_n = (axis.reshape(-1, 1) for axis in np.meshgrid(SIZES, SIZES, indexing="ij"))
    rule = _broken_rules(t, request, base_m, base_n).ravel()
    legal, cost = rule == "", np.full(rule.shape, np.nan)
    if legal.any():
        m, n, k = core_blocks(t, request)
        # Price only the core blocks that more cores could not shrink.
        wide = ~((m < m.T) & (n <= n.T) | (m <= m.T) & (n < n.T)).any(axis=1)
        base_m, base_n = base_m[legal], base_n[legal]
        m = np.minimum(np.maximum(m[:, wide], base_m), t.m)
        n = np.minimum(np.maximum(n[:, wide], base_n), t.n)
        cuts, _ = fill_buffers(t, request, (m, n, k[:, wide]), base_m, base_n)
        best = cycles(t, cuts).total.min(axis=1)
        cost[legal] = best / best.min()
    shape = len(SIZES), len(SIZES)
    return BaseChoices(SIZES, rule.reshape(shape), cost.reshape(shape))


def _broken_rules(t: Tiling, request: Request, base_m: Any, base_n: Any) -> NDArray[np.str_]:
    cuts, _ = fill_buffers(t, request, (t.m, t.n, request.single_core_k), base_m, base_n)
    one, room = block_bytes(t, base_m, base_n, cuts.base_k), capacities(t.chip)
    broken = {
        "extent": (base_m > align(t.m, FRACTAL)) | (base_n > align(t.n, FRACTAL)),
        "L0C": one.l0c * cuts.db_l0c > room["L0C"],
        "BT": one.bias_table > room.get("BT", 0),
        "L0A": one.l0a > room["L0A"],
        "L0B": one.l0b > room["L0B"],
        "L1": one.a1 + one.b1 + one.bias_l1 > room["L1"],
    }
    # A rule that the smallest block breaks too, such as baseK's alignment, rules out the rest.
    others = refusals(search(t, replace(request, base_m=FRACTAL, base_n=FRACTAL)))
    return np.select(list(broken.values()), list(broken), others[0].rule if others else "")


def nearest_legal(t: Tiling) -> Tiling:
    """Repair a tiling with as little change as possible. A legal one comes back as it is.

    It takes the nearest legal baseM x baseN, and keeps baseK and the per-core block if it can.
    The L1 steps and the double buffers are chosen afresh.

    Raises:
        TilingError: If the fault is in the problem, such as an output type that the chip lacks.
    """
    refused = refusals(check_tiling(t))
    if not refused:
        return t
    base = base_choices(t).nearest(t.base_m, t.base_n)
    if base:
        free = Request(t.chip.cores, base_m=base[0], base_n=base[1], single_core_k=_slice(t))
        same_block = replace(
            free, single_core_m=max(t.single_core_m, 0), single_core_n=max(t.single_core_n, 0)
        )
        depths = max(t.base_k, 0), align(max(t.base_k, 0), k_unit(t)), None
        for kept, base_k in product((same_block, free), depths):
            repaired = search(t.uncut(), replace(kept, base_k=base_k))
            if not refusals(repaired):
                return repaired
    raise TilingError(f"No base block makes this tiling legal. {refused[0].message}")


def with_base(t: Tiling, base_m: int, base_n: int) -> Tiling:
    """Plan `t`'s problem again with this base block and the same K split. It may be illegal."""
    request = Request.checked(check_tiling(t).chip, base_m=base_m, base_n=base_n)
    return search(t.uncut(), replace(request, single_core_k=_slice(t)))


def _slice(t: Tiling) -> int:
    return t.single_core_k if t.split_k > 1 else t.k
