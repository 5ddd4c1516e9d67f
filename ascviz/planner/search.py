"""The search: build every candidate tiling as arrays, price them all, and take the best."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import check_int
from ..hardware import FRACTAL, Chip, align, ceil_div
from ..tiling import MX_BASE_K, VENDOR_L0C_BYTES, Tiling, block_bytes, slice_length, slice_unit
from .cost import Cuts, cycles

# (baseM, baseN) before they are cut down to the core's block and to the buffers.
SHAPES = np.array(
    [
        (256, 256), (128, 256), (256, 128), (128, 128), (64, 512), (512, 64),
        (64, 256), (256, 64), (64, 64), (16, 16),
    ]
)  # fmt: skip
# Costs this close are the same to the model, so the recommended base block wins.
TIE = 1.05
MAX_BASE = 65536
MAX_BASE_K_BYTES = 256
MAX_STEP = 8
# One L1 load aims at an eighth of K, so that loads overlap, but at no less than this.
MIN_LOAD_BYTES = 512


@dataclass(frozen=True)
class Request:
    """What the caller has fixed. None leaves it to the search."""

    cores: int
    split_k: int | None = 1
    base_m: int | None = None
    base_n: int | None = None
    base_k: int | None = None
    db_l0c: int | None = None
    single_core_m: int | None = None
    single_core_n: int | None = None
    single_core_k: int | None = None
    iterate_order: int | None = None
    template: str = "MDL"

    @classmethod
    def checked(cls, chip: Chip, cores: int | None = None, **sizes: int | None) -> "Request":
        """A request from a user's cores, base sizes and dbL0C."""
        fixed: dict[str, Any] = {
            name: check_int(name, size, 1, 2 if name == "db_l0c" else MAX_BASE)
            for name, size in sizes.items()
            if size is not None
        }
        cores = check_int(f"cores on {chip}", chip.cores if cores is None else cores, 1, chip.cores)
        return cls(cores, **fixed)


def search(problem: Tiling, request: Request) -> Tiling:
    """The cheapest way to cut `problem`. It is illegal only if what was fixed leaves no other."""
    m, n, k = core_blocks(problem, request)
    base_m, base_n = _base_blocks(problem, request, m, n)
    cuts, overflow = fill_buffers(problem, request, (m, n, k), base_m, base_n)
    price = cycles(problem, cuts, template=request.template)
    # Among equals, take the one that copies least, and then the squarest block.
    cost = price.total + 1e-3 * price.mte2 + 1e-6 * (m + n)
    cost = np.where(overflow <= max(overflow.min(), 1), cost, np.inf)
    cost = np.where(_earns_its_slices(problem, k, cost), cost, np.inf)
    usual_m, usual_n = recommended_base(problem.chip)
    cost = np.where((base_m == usual_m) & (base_n == usual_n), cost / TIE, cost)
    best = np.unravel_index(np.argmin(cost), cost.shape)
    chosen = {
        name: int(np.broadcast_to(values, cost.shape)[best])
        for name, values in cuts._asdict().items()
    }
    auto_split = not (request.split_k or request.single_core_k)
    return with_fields(problem, {**chosen, "auto_split": auto_split, "core_limit": request.cores})


def _earns_its_slices(t: Tiling, slice_lengths: Any, cost: Any) -> Any:
    """Which candidates have the K split that is worth its price in bits.

    Any split makes runs differ, so it must gain more than the model can resolve. Where the output
    is narrower than L0C every slice adds error too, so each doubling must gain that much again.
    """
    slices = np.ceil(t.k / slice_lengths)
    if t.out_dtype.bits >= t.l0c_dtype.bits:
        slices = np.minimum(slices, 2)
    best = np.argmin(cost.min(axis=0) * TIE ** np.log2(slices[0]))
    return slices == slices[0, best]


def recommended_base(chip: Chip) -> tuple[int, int]:
    """The vendor's advice for large problems: 128 x 256, or 256 x 256 where L0C holds it."""
    return (256 if chip.l0c >= 256 * 256 * VENDOR_L0C_BYTES else 128), 256


def with_fields(t: Tiling, fields: dict[str, Any]) -> Tiling:
    """`t` with other fields, and with the share sizes that follow from them."""
    t = replace(t, **fields)
    used = {name: min(use.used, use.capacity) for name, use in t.occupancy().items()}
    return replace(t, share_l1_size=used["L1"], share_l0c_size=used["L0C"])


def core_blocks(t: Tiling, request: Request) -> tuple[Any, Any, Any]:
    """Each (singleCoreM, singleCoreN, singleCoreK) that the cores can cover, along a row."""
    counts: Any = np.arange(1, request.cores + 1)

    def sizes(extent: int, fixed: int | None, unit: int, least: int | None) -> Any:
        if fixed:
            return np.array([fixed])
        even = np.maximum(align(ceil_div(extent, counts), unit), least or 1)
        return np.array(sorted(set(np.minimum(even, extent).tolist()), reverse=True))

    fixed_k = request.single_core_k
    if not fixed_k and (request.split_k or not _may_split(t, request.cores)):
        fixed_k = slice_length(t.k, request.split_k or 1, t.dtype)
    k, m, n = np.meshgrid(
        sizes(t.k, fixed_k, k_unit(t), max(request.base_k or 0, _least_load(t))),
        sizes(t.m, request.single_core_m, FRACTAL, request.base_m),
        sizes(t.n, request.single_core_n, FRACTAL, request.base_n),
        indexing="ij",
    )
    blocks = _count_blocks(t, m, n, k)
    keep = blocks <= max(request.cores, blocks.min())
    return m[keep][None], n[keep][None], k[keep][None]


def _count_blocks(t: Tiling, m: Any, n: Any, k: Any) -> Any:
    return np.ceil(t.m / m) * np.ceil(t.n / n) * np.ceil(t.k / k)


def _may_split(t: Tiling, cores: int) -> bool:
    """Whether C has too few tiles to fill the cores, and atomic adds can take the slices."""
    tiles = ceil_div(t.m, 128) * ceil_div(t.n, 256)
    return tiles < cores and t.can_add_atomically


def _least_load(t: Tiling) -> int:
    return MIN_LOAD_BYTES * 8 // t.dtype.bits


def k_unit(t: Tiling) -> int:
    """A baseK that is a multiple of this suits every layout."""
    return MX_BASE_K if t.dtype.element else slice_unit(t.dtype)


def _base_blocks(t: Tiling, request: Request, m: Any, n: Any) -> tuple[Any, Any]:
    """baseM and baseN for each candidate shape (rows) and each core block (columns)."""
    # Free choices also pass the vendor's L0C check, which is stricter on Kirin.
    area = t.chip.l0c // max(VENDOR_L0C_BYTES, t.l0c_dtype.nbytes(request.db_l0c or 1))
    base_m = request.base_m or _fitted(SHAPES[:, :1], m)
    base_n = request.base_n or _fitted(SHAPES[:, 1:], n)
    if not request.base_m:
        base_m = _at_most(base_m, area // base_n, FRACTAL)
    if not request.base_n:
        base_n = _at_most(base_n, area // base_m, FRACTAL)
    return np.atleast_2d(base_m), np.atleast_2d(base_n)


def _fitted(sizes: Any, extent: Any) -> Any:
    """Each size within the extent, and then evened out so that the last tile is not thin."""
    even = align(ceil_div(extent, ceil_div(extent, sizes)), FRACTAL)
    return np.concatenate([np.minimum(sizes, align(extent, FRACTAL)), even])


def _at_most(size: Any, limit: Any, unit: int) -> Any:
    """`size`, lowered to a multiple of `unit` within `limit` but never below one unit."""
    return np.maximum(np.minimum(size, limit // unit * unit), unit)


def fill_buffers(
    t: Tiling, request: Request, core_block: tuple[Any, Any, Any], base_m: Any, base_n: Any
) -> tuple[Cuts, Any]:
    """Choose baseK, the L1 steps and the double buffers that suit each base block.

    Returns:
        The candidates, and how full the fullest buffer of each is. Above 1 it does not fit.
    """
    (m, n, k), chip, unit = core_block, t.chip, k_unit(t)
    l1 = chip.l1 - chip.arch.l1_reserved
    base_k: Any = request.base_k
    if not base_k:
        thin = block_bytes(t, base_m, base_n, unit)
        room = np.minimum(
            np.minimum(chip.l0a / thin.l0a, chip.l0b / thin.l0b),
            (l1 - thin.bias_l1) / (thin.a1 + thin.b1),
        )
        units = _power_of_two(np.minimum(room / 2, MAX_BASE_K_BYTES / t.dtype.nbytes(unit)))
        base_k = np.minimum(units * unit, align(k, unit))
    one = block_bytes(t, base_m, base_n, base_k)
    pairs = (l1 - one.bias_l1) / (one.a1 + one.b1)
    load = np.maximum(k / 8, _least_load(t))
    k_blocks = np.ceil(k / base_k)
    step = _power_of_two(np.minimum(np.minimum(pairs / 2, MAX_STEP), np.ceil(load / base_k)))
    step = np.minimum(step, k_blocks)
    tiles_m, tiles_n = np.ceil(m / base_m), np.ceil(n / base_n)
    depth = np.where((pairs >= 2 * step) & (tiles_m * tiles_n * k_blocks > step), 2 * step, step)
    # When all of K is in L1, keep there the operand that would cost more to read again.
    n_first = (step == k_blocks) & (m * (tiles_n - 1) > n * (tiles_m - 1))
    l0a, l0b, l0c = one.l0a / chip.l0a, one.l0b / chip.l0b, one.l0c / max(chip.l0c, 1)
    cuts = Cuts(
        np.minimum(_count_blocks(t, m, n, k), request.cores),
        *core_block,
        base_m,
        base_n,
        base_k,
        step_m=1,
        step_n=1,
        step_ka=step,
        step_kb=step,
        depth_a1=depth,
        depth_b1=depth,
        db_l0a=1 + (l0a <= 0.5),
        db_l0b=1 + (l0b <= 0.5),
        db_l0c=request.db_l0c or 1 + ((l0c <= 0.5) & (tiles_m * tiles_n > 1)),
        iterate_order=n_first if request.iterate_order is None else request.iterate_order,
    )
    fullest = np.maximum(np.maximum(l0a, l0b), l0c * cuts.db_l0c)
    fullest = np.maximum(fullest, (one.a1 + one.b1 + one.bias_l1) / max(l1, 1))
    return cuts, np.maximum(fullest, one.bias_table / max(chip.bias_table, 1))


def _power_of_two(limit: Any) -> Any:
    """The largest power of two within `limit`, and at least 1."""
    return np.exp2(np.floor(np.log2(np.maximum(limit, 1)))).astype(np.int64)
