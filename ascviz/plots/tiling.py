"""A Tiling's picture: its layout under some kind of kernel, or its occupancy."""

from dataclasses import replace
from functools import lru_cache
from math import prod

from ..errors import AscvizError, check_choice, check_flag, check_int
from ..hardware import ceil_div
from ..planner import TCubeTiling, estimate
from ..render import Picture
from ..schedule import BUILDERS, SCHEDULES, build_schedule
from ..tiling import Tiling
from .dispatch import picture
from .occupancy import occupancy_picture
from .tiling_banner import tiling_banner
from .tiling_estimate import estimate_table
from .tiling_layout import check_drawable, describe, layout
from .tiling_walk import Itinerary

VIEWS = ("layout", "occupancy")


@picture.register
def tiling_picture(
    result: Tiling,
    view: str | None = None,
    *,
    schedule: str = "matmul_api",
    k_shift: bool = False,
    step: int = 0,
    cores: int | None = None,
    base_k: int | None = None,
    db_l0c: int | None = None,
) -> Picture:
    """Draw a tiling.

    Args:
        view: "layout" or "occupancy". The default is the layout, unless the tiling is illegal or
            too large to lay out.
        schedule, k_shift: The kernel whose layout is drawn.
        step: From 1, where each core is at that step. 0 is the whole layout.
        cores: The cores that the kernel, or a choice on the map, may use.
        base_k, db_l0c: What every choice on the occupancy map keeps, as in `av.plan`.
    """
    builder = BUILDERS[check_choice("schedule", schedule, SCHEDULES)]
    shifts, banner = check_flag("k_shift", k_shift) and builder.shifts, tiling_banner(result)
    if not builder.splits:
        said = "This kernel chooses its own blocks. The verdict is on the Matmul API's tiling."
        banner = replace(banner, findings={**banner.findings, f"{schedule} tiles by itself": said})
    if check_choice("view", view or default_view(result), VIEWS) == "occupancy":
        return occupancy_picture(result, shifts, banner, cores=cores, base_k=base_k, db_l0c=db_l0c)
    walk = walk_tiling(result, schedule, bool(k_shift), cores)
    drawn = layout(walk, step, result.chip.cores, result.dtype.c0)
    heading = describe(walk.schedule) if result.valid and not builder.as_tiled else ""
    caption = drawn.caption
    if k_shift and not shifts:
        caption += f" The {schedule} kernel has no K shift."
    return replace(
        drawn,
        caption=caption,
        table=estimate_table(estimate(result, k_shift=shifts)) if result.valid else (),
        heading=heading,
        banner=replace(banner, detail=heading or banner.detail),
    )


@picture.register
def _(result: TCubeTiling, **options: object) -> Picture:
    return picture(result.tiling, **options)


def default_view(t: Tiling) -> str:
    try:
        check_drawable(t.m, t.n, t.k, prod(t.grid))
    except AscvizError:
        return "occupancy"
    return "layout" if t.valid else "occupancy"


@lru_cache(maxsize=4)
def walk_tiling(t: Tiling, kind: str, k_shift: bool, cores: int | None) -> Itinerary:
    """The schedule of a tiling, in steps of one L1 load."""
    base_m, base_n = check_int("baseM", t.base_m), check_int("baseN", t.base_n)
    # Some kernels make every tile a block of its own.
    tiles = ceil_div(t.m, base_m) * ceil_div(t.n, base_n) * t.split_k
    check_drawable(t.m, t.n, t.k, prod(t.grid) if BUILDERS[kind].as_tiled else tiles)
    schedule = build_schedule(t, kind, k_shift, cores=cores)
    return Itinerary(schedule, max(1, t.base_k * max(t.step_ka, t.step_kb)))
