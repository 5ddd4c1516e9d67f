"""`av.sweep`."""

import math
import warnings
from contextlib import closing
from dataclasses import replace
from typing import Any

from ...acl import determinism_notes
from ...errors import AscvizError, AscvizWarning, check_choice
from ...executors import check_executor, run_each
from ...hardware import FormatLike, get_chip, get_format
from ...origin import recorded
from ...planner import SMALL_US
from ...progress import track
from ...schedule import choose_seed
from ...sim import Kernel, check_kernel
from .grid import Trial, TrialLaunch, prepare, read_axes, settings
from .measuring import Figures, SweepProblem
from .points import Point
from .quantizing import SCALINGS, check_matrices
from .table import Standard, Sweep, check_standard

_LIMITS = ("float16", "bfloat16", "float32")


@recorded("sweep", unkept=["executor", "resume"])
def sweep(
    a: object,
    b: object,
    kernel: object = None,
    *,
    dtype: Any = None,
    accumulator: Any = None,
    chip: Any = None,
    split_k: Any = None,
    k: Any = None,
    determinism: Any = None,
    out_dtype: Any = None,
    arithmetic: Any = None,
    standard: Standard = "row_scaled",
    limits: FormatLike = "float16",
    scaling: str = "channel",
    seed: int = 0,
    executor: Any = None,
    resume: Sweep | None = None,
) -> Sweep:
    """Simulate a @ b for every combination of settings, and tabulate error against time.

    Each axis, from `dtype` to `arithmetic`, takes one value or a list. A combination that the chip
    lacks becomes a refused row. After an interrupt or a failed point, the rest are still returned.

    Args:
        a, b: Your own M x K and K x N operands, in any type, float64 included. Errors are against
            their product in float64.
        kernel: An `av.Kernel` with the settings that no axis gives.
        dtype: Input formats to convert the operands to. Default: all that each chip takes.
        accumulator: "float32", "float16" or "bfloat16". Integers always add in int32.
        chip: Chip names.
        split_k: Counts of K slices, or "auto".
        k: Use only the first k values along K. "auto" is about K/64, K/16, K/4 and K.
        determinism: Levels 0 to 3. Default: the runtime options.
        out_dtype: "float32", "float16" or "bfloat16". Default: the accumulator's type.
        arithmetic: `av.Arithmetic` models or preset names, such as "cube" and "hopper".
        standard: What the cheapest point must meet: a name as in `av.compare`, or the largest
            relative error to accept in any row. All are judged, so you can choose again later.
        limits: The type whose tolerances the standards use, the same for every point.
        scaling: For FP8, HiFloat8 and integers: "channel" scales each row of A and column of B
            to the format's range, "tensor" each whole operand, and "none" nothing.
        seed: Fixes the order of atomic adds. Every executor gives the same bits.
        executor: A `dask.distributed.Client`, or any `concurrent.futures` executor.
        resume: An earlier sweep of the same operands, whose finished points are not run again.

    Example:
        >>> import numpy as np
        >>> a, b = np.random.default_rng(0).standard_normal((2, 256, 256))
        >>> sweep(a, b, dtype=["float16", "int8", "int4"]).cheapest(0.02).dtype
        'int8'
    """
    base = check_kernel(kernel)
    check_executor(executor)
    standard, held_to = check_standard(standard), get_format(limits)
    check_choice("limits", held_to.name, _LIMITS)
    check_choice("scaling", scaling, SCALINGS)
    problem = SweepProblem(*check_matrices(a, b), scaling, held_to, choose_seed(seed))
    (m, depth), n, fingerprint = problem.a.shape, problem.b.shape[1], problem.fingerprint
    finished = _finished(resume, fingerprint)
    formats = {"dtype": dtype, "accumulator": accumulator, "out_dtype": out_dtype}
    kernels = {"chip": chip, "split_k": split_k, "arithmetic": arithmetic}
    axes = read_axes(base, depth, **formats, **kernels, k=k, determinism=determinism)

    prepared = [prepare(base, m, n, each) for each in track(list(settings(axes)), "Planning")]
    if not any(run for _, run in prepared):
        raise AscvizError(f"No point of this sweep can run. {prepared[0][0].reason}")
    plans = {_key(point): (point, run) for point, run in prepared}
    runs = {run.trial: run for key, (_, run) in plans.items() if run and key not in finished}
    ordered = sorted(runs.values(), key=lambda run: (-run.trial.k, run.trial.dtype.name))
    figures: dict[Trial, Figures] = {}
    try:
        with closing(run_each(SweepProblem.measure, problem, ordered, executor)) as outcomes:
            for run, found in track(outcomes, "Sweeping", len(ordered)):
                figures[run.trial] = _with_status(found)
    except KeyboardInterrupt:
        pass

    def filled(point: Point, run: TrialLaunch | None) -> Point:
        found = figures.get(run.trial, {}) if run else {}
        return finished.get(_key(point)) or replace(point, **found)

    points = tuple(filled(*plan) for plan in plans.values())
    notes = (*_notes(base, points), *determinism_notes(determinism))
    result = Sweep(points, standard, held_to, scaling, notes, fingerprint)
    if any(point.status in ("pending", "failed") for point in points):
        warnings.warn(f"The sweep is incomplete. {result.gaps}", AscvizWarning, stacklevel=3)
    return result


def _with_status(found: Figures | Exception) -> Figures:
    if isinstance(found, Exception):
        return {"status": "failed", "reason": f"{type(found).__name__}: {found}"}
    return {"status": "done"} | found


def _key(point: Point) -> tuple[object, ...]:
    return point.kernel, point.label(), point.k


def _finished(earlier: object, fingerprint: str) -> dict[tuple[object, ...], Point]:
    if earlier is None:
        return {}
    if not isinstance(earlier, Sweep) or earlier.fingerprint != fingerprint:
        raise AscvizError(
            "resume must be a sweep with the same operands, scaling, limits and seed. "
            "Leave it out to start afresh."
        )
    return {_key(point): point for point in earlier if point.status == "done"}


def _notes(base: Kernel, points: tuple[Point, ...]) -> list[str]:
    notes, planned = [], [point for point in points if point.status != "refused"]
    depth = max(point.k for point in planned)
    if untimed := dict.fromkeys(point.chip for point in planned if math.isnan(point.time_us)):
        notes.append(f"No timings are published for {', '.join(untimed)}, so costs are relative.")
    if any(point.time_us < SMALL_US for point in planned if point.k == depth):
        notes.append("Times this short are rough, and a device may take several times as long.")
    if any(get_chip(point.chip).is_kirin for point in planned):
        notes.append("No device figures exist for Kirin: its errors are those of a model.")
    if not base.builder.as_tiled:
        notes.append(f"Times are the Matmul API's, not the {base.kind} schedule's.")
    return notes
