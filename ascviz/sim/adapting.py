"""The nearest kernel that can run a problem, for callers that use one kernel on many."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ..hardware import Format, FormatLike, ceil_div, get_format
from ..schedule import Determinism, Schedule, check_level
from ..tiling import slice_unit
from .atomics import AtomicsError
from .kernel import Kernel

_Change = tuple[dict[str, Any], str]


def nearest_kernel(
    kernel: Kernel,
    m: int,
    n: int,
    k: int,
    dtype: FormatLike = "float16",
    determinism: int | None = None,
    bias: bool = False,
) -> tuple[Kernel, tuple[str, ...]]:
    """The kernel with whatever this problem rules out taken away, and a sentence on each change.

    The arguments are `Kernel.resolve`'s. A kernel that suits comes back as it is. The chip and the
    types are never changed, so one that the chip lacks still raises.

    Example:
        >>> nearest_kernel(Kernel(split_k=8), 16, 16, 64)
        (Kernel(split_k=4), ('K is too short for 8 slices, so it has 4.',))
    """
    shape = m or 1, n or 1, k or 1
    return _nearest(kernel, shape, get_format(dtype), check_level(determinism), bool(bias))


@lru_cache(maxsize=512)
def _nearest(
    kernel: Kernel, shape: tuple[int, int, int], dtype: Format, level: Determinism, bias: bool
) -> tuple[Kernel, tuple[str, ...]]:
    changes = []
    while change := next(_misfits(kernel, shape, dtype), None):
        kernel = replace(kernel, **change[0])
        changes.append(change[1])
    try:
        kernel.resolve(*shape, dtype, level, bias)
    except AtomicsError as error:
        own = None if kernel.is_custom else kernel.schedule
        kernel = replace(replace(kernel, **_unplanned(kernel)), split_k=None, schedule=own)
        changes.append(f"{error.reason}, so K is not split.")
    return kernel, tuple(changes)


def _misfits(kernel: Kernel, shape: tuple[int, int, int], dtype: Format) -> Iterator[_Change]:
    chip, tiling, schedule = kernel.target, kernel.tiling, kernel.schedule
    if tiling is not None:
        other_type = "dtype" not in tiling.assumed and tiling.dtype.dtype != dtype.dtype
        if other_type or not kernel.suits(*shape):
            yield _unplanned(kernel), "The tiling is for another problem, so one is planned."
    if isinstance(schedule, Schedule) and not kernel.suits(*shape):
        yield {"schedule": None}, "The Schedule is for another shape, so the default is used."
    if kernel.builder.needs_950 and not chip.is_950:
        yield {"schedule": None}, f"{chip} has no {kernel.kind}, so the default is used."
    if kernel.hf32 and dtype.dtype != "float32":
        yield {"hf32": None}, f"HF32 does not apply to {dtype}."
    if kernel.cores and kernel.cores > chip.cores:
        yield {"cores": None}, f"{chip} has fewer than {kernel.cores} cores, so all are used."
    if isinstance(slices := kernel.split_k, int) and tiling is None:
        limits = {
            "K is too short": ceil_div(shape[2], slice_unit(dtype)),
            "There are too few cores": kernel.cores or chip.cores,
        }
        for reason, most in limits.items():
            if slices > most:
                yield {"split_k": most}, f"{reason} for {slices} slices, so it has {most}."


def _unplanned(kernel: Kernel) -> dict[str, Any]:
    """The settings that drop a tiling and keep what it said about the chip and the K split."""
    if (tiling := kernel.tiling) is None:
        return {}
    output = None if "out_dtype" in tiling.assumed else tiling.out_dtype
    return {
        "tiling": None,
        "chip": kernel.target,
        "out_dtype": kernel.out_dtype or output,
        "split_k": "auto" if tiling.auto_split and kernel.builder.splits else tiling.split_k,
        "hf32": kernel.hf32 or tiling.dtype.name == "hf32" or None,
    }
