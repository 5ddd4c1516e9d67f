"""From the axes that a user gives to points, each checked, planned and timed before any runs."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

from ...errors import AscvizError, check_int
from ...hardware import CHIPS, Chip, Format, align, get_chip, get_format
from ...planner import estimate
from ...schedule import Atomic, check_level
from ...sim import PRESETS, Arithmetic, Kernel, Launch, get_arithmetic
from .points import NAN, Point
from .quantizing import is_scaled

MAX_POINTS = 10_000
INPUTS = tuple(dict.fromkeys(name for chip in CHIPS.values() for name in chip.arch.k_depth))


@dataclass(frozen=True)
class Trial:
    """What a worker needs to measure one point. Trials that must give equal bits are equal."""

    dtype: Format
    k: int
    out_dtype: Format
    recipe: Hashable


@dataclass(frozen=True)
class TrialLaunch:
    """A trial and one way to launch it."""

    trial: Trial
    kernel: Kernel
    determinism: int


def read_axes(kernel: Kernel, depth: int, **given: object) -> dict[str, list[Any]]:
    """Each axis as a list of checked values, with the kernel's own where none is given."""
    if kernel.fixpipe is not None:
        raise AscvizError("A sweep measures against a @ b, so it takes no fixpipe. Leave it out.")
    tiling = kernel.tiling
    if isinstance(given["k"], str) and given["k"] == "auto":
        given["k"] = [min(depth, align(depth >> shift or 1, 32)) for shift in (6, 4, 2, 0)]
    readers: dict[str, tuple[Callable[[Any], Any], object]] = {
        "chip": (get_chip, kernel.chip or (tiling and tiling.chip)),
        "dtype": (_input, tiling and tiling.dtype),
        "accumulator": (lambda x: Arithmetic(accumulator=x).accumulator, None),
        "out_dtype": (_output, kernel.out_dtype),
        "arithmetic": (get_arithmetic, kernel.arithmetic),
        "split_k": (lambda x: Kernel(split_k=x).split_k, kernel.split_k),
        # Read here, since a worker does not share this thread's runtime options.
        "determinism": (check_level, None),
        "k": (lambda x: check_int("k", depth if x is None else x, 1, depth), None),
    }
    axes = {}
    for name, (read, inherited) in readers.items():
        values = listed(name, inherited if given[name] is None else given[name])
        axes[name] = list(dict.fromkeys(map(read, values)))
    count = math.prod(map(len, axes.values()))
    if None in axes["dtype"]:
        count *= max(len(chip.arch.k_depth) for chip in axes["chip"])
    if count > MAX_POINTS:
        raise AscvizError(f"The grid has {count:,} points; the limit is {MAX_POINTS:,}. Split it.")
    return axes


def listed(name: str, given: object) -> list[Any]:
    """One value, or several, as a list."""
    if isinstance(given, str | type) or not isinstance(given, Iterable):
        return [given]
    values = list(islice(given, MAX_POINTS + 1))
    if not values:
        raise AscvizError(f"{name} is empty. Give one value or more, or leave it out.")
    return values


def _input(dtype: Any) -> Format | None:
    if dtype is not None and get_format(dtype).name not in INPUTS:
        raise AscvizError(f"No Cube takes {get_format(dtype)}. Choose from {', '.join(INPUTS)}.")
    return None if dtype is None else get_format(dtype)


def _output(dtype: Any) -> Format | None:
    format = None if dtype is None else get_format(dtype)
    if format and format.name not in ("float32", "float16", "bfloat16"):
        raise AscvizError(
            f"A sweep gives C in your operands' units, so out_dtype cannot be {format}. "
            "Choose float32, float16 or bfloat16, or leave it out."
        )
    return format


def settings(axes: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    """Every combination. With no dtype given, each chip has all the formats that it takes."""
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        for dtype in [chosen["dtype"]] if chosen["dtype"] else chosen["chip"].arch.k_depth:
            yield chosen | {"dtype": get_format(dtype)}


def prepare(
    base: Kernel, m: int, n: int, chosen: Mapping[str, Any]
) -> tuple[Point, TrialLaunch | None]:
    """A pending point and its run, or a refused point."""
    chip, dtype, out_dtype = chosen["chip"], chosen["dtype"], chosen["out_dtype"]
    model = chosen["arithmetic"]
    accumulator = "int32" if dtype.is_integer else chosen["accumulator"] or model.accumulator
    point = Point(
        dtype.name,
        accumulator,
        out_dtype and out_dtype.name,
        _name(model),
        chip.name,
        chosen["split_k"] or 1,
        int(chosen["determinism"]),
        chosen["k"],
    )
    try:
        kernel = replace(
            base,
            chip=chip,
            out_dtype=None if is_scaled(dtype) else out_dtype,
            split_k=chosen["split_k"],
            arithmetic=replace(model, accumulator=accumulator),
            hf32=(base.hf32 or True) if dtype.name == "hf32" else None,
        )
        launch = kernel.resolve(m, n, point.k, dtype, point.determinism)
        cost = estimate(launch.tiling, determinism=point.determinism, k_shift=kernel.k_shift)
    except AscvizError as error:
        return replace(point, status="refused", reason=str(error)), None
    out_dtype = out_dtype or launch.out_dtype
    point = replace(
        point,
        accumulator=launch.adder.accumulator.name,
        out_dtype=out_dtype.name,
        split_k=launch.tiling.split_k,
        time_us=cost.total_us or NAN,
        cycles=cost.cycles,
        what_if=bool(model.gpu) or not _has_accumulator(chip, launch),
        kernel=kernel,
    )
    # The order in which quant_matmul applies its scales follows the chip and the level.
    epilogue = (chip.arch.npu_arch, point.determinism) if is_scaled(dtype) else None
    trial = Trial(dtype, point.k, out_dtype, (_recipe(launch), epilogue))
    return point, TrialLaunch(trial, kernel, point.determinism)


def _name(model: Arithmetic) -> str:
    presets = (name for name, preset in PRESETS.items() if preset == model)
    parts = (f"{name}={value}" for name, value in vars(model).items() if value is not None)
    return next(presets, " ".join(parts))


def _has_accumulator(chip: Chip, launch: Launch) -> bool:
    return launch.adder.accumulator.name in ("int32", *chip.arch.float_l0c)


def _recipe(launch: Launch) -> Hashable:
    """All that decides the output's bits. Atomic adds arrive in an order drawn for each tile."""
    has_atomics = any(isinstance(region.sum, Atomic) for region in launch.regions)
    order = launch.schedule if has_atomics else launch.regions
    return launch.adder, launch.narrowing, launch.out_dtype, order
