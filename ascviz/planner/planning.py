"""`av.plan`: from a shape and a few wishes to a legal tiling, or to the rule in the way."""

from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

from ..errors import AscvizError, TilingError, check_flag, check_int
from ..hardware import ChipLike, FormatLike, get_chip, get_format
from ..origin import recorded
from ..tiling import Tiling, Violation, slice_length
from .choices import explain_refusal, refusals
from .ranges import search_range
from .search import Request, search


@recorded("plan")
def plan(
    m: int | range | tuple[int, int],
    n: int,
    k: int,
    chip: ChipLike | None = None,
    dtype: FormatLike = "float16",
    out_dtype: FormatLike | None = None,
    cores: int | None = None,
    base_m: int | None = None,
    base_n: int | None = None,
    split_k: int | Literal["auto"] | None = 1,
    *,
    base_k: int | None = None,
    db_l0c: int | None = None,
    bias: bool = False,
    trans_a: bool = False,
    trans_b: bool = False,
    a_format: str = "ND",
    b_format: str = "ND",
    check: bool = True,
) -> Tiling:
    """Choose a legal tiling of an m x k by k x n matmul, by `av.estimate`'s cost model.

    This is not the vendor's planner. To study a device's own tiling, use `av.read_tiling`.

    Args:
        m, n, k: The shape, each up to 2**31 - 1. `m` may be a `range`, or (least, most), for a
            `RangeTiling`: one that serves each of those M with the least worst slowdown.
        chip: A name such as "910B" or "Kirin9030". The default is Ascend910B1.
        dtype: The type of A and B.
        out_dtype: The type of C. The default is the L0C type.
        cores: The most Cube cores to use. The default is all.
        base_m, base_n, base_k: Fix the base block. `base_m` and `base_n` are multiples of 16,
            no larger than m and n rounded up to 16.
        db_l0c: Fix L0C as a single (1) or double (2) buffer.
        split_k: The number of K slices, each on its own core. "auto" splits when C has too few
            tiles to fill the cores and atomic adds are possible, so the split follows m. It
            must gain 5%, or 5% for each doubling where the output is narrower than L0C.
        bias: Whether to leave room for a bias.
        trans_a, trans_b: Whether the operand is stored transposed.
        a_format, b_format: "ND" or "NZ", the operand's layout in global memory.
        check: False returns the tiling that an illegal base block leads to, to be looked at.

    Raises:
        TilingError: If no legal tiling meets the request. It names the rule.

    Example:
        >>> t = plan(4096, 4096, 4096)
        >>> t.base_m, t.base_n, t.base_k
        (128, 256, 64)
    """
    chip, dtype = get_chip(chip), get_format(dtype)
    least_m, most_m = _extremes(m)
    problem = Tiling.whole(
        most_m,
        n,
        k,
        chip=chip,
        dtype=dtype,
        out_dtype=chip.output_format(dtype, out_dtype),
        is_bias=check_flag("bias", bias),
        trans_a=trans_a,
        trans_b=trans_b,
        a_format=a_format,
        b_format=b_format,
    )
    request = Request.checked(
        chip, cores, base_m=base_m, base_n=base_n, base_k=base_k, db_l0c=db_l0c
    )
    request = replace(request, split_k=_slices(problem, split_k, request.cores))
    if least_m is None:
        tiling, refused = solve(problem, request)
    else:
        tiling = search_range(problem, request, least_m)
        refused = refusals(tiling)
    if check_flag("check", check) and refused:
        raise TilingError(explain_refusal(tiling, refused))
    # Each call notes itself on its own result, and `solve` shares one.
    return copy(tiling)


@lru_cache(maxsize=1024)
def solve(problem: Tiling, request: Request) -> tuple[Tiling, tuple[Violation, ...]]:
    """The best tiling, and the reasons to refuse it."""
    tiling = search(problem, request)
    return tiling, refusals(tiling)


def _extremes(m: Any) -> tuple[int | None, int]:
    """The least M, if there are several, and the largest."""
    if not isinstance(m, range | tuple | list):
        return None, m
    if not m or (not isinstance(m, range) and len(m) != 2):
        raise AscvizError(f"m must be a number, a range or (least, most), not {m!r:.60}.")
    least = check_int("The least m", m[0])
    return least, check_int("The largest m", m[-1], least)


def _slices(problem: Tiling, split_k: object, cores: int) -> int | None:
    if isinstance(split_k, str):
        if split_k != "auto":
            raise AscvizError(f'split_k={split_k!r} is not known. Give a number or "auto".')
        return None
    wanted: Any = 1 if split_k is None else split_k
    slice_length(problem.k, wanted, problem.dtype)
    if wanted > cores:
        raise TilingError(
            f"split_k={wanted} needs a core for each slice, and there "
            f"{'is 1' if cores == 1 else f'are {cores}'} on {problem.chip}. Use at most {cores}."
        )
    return int(wanted)
