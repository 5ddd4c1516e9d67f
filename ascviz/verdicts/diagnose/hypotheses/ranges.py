"""Values that left the range of their type."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ....hardware import FORMATS, Array, cast, to_float64
from ....schedule import Partial
from ....sim import accumulate, format_of
from ...compare.observed import HALVES
from ..problem import ALL, Index, Problem, part
from .base import Evidence, Hypothesis


def overflow_modes(evidence: Evidence) -> Iterator[Hypothesis]:
    """The other overflow mode, in the output, the operands or the accumulator."""
    problem, out = evidence.problem, evidence.output.format
    launch, top = problem.launch, out.max
    if out.is_integer:
        return
    is_on = launch.adder.saturate
    detail = f"overflow gave {top:g} instead of inf, and NaN gave 0, as in saturation mode"
    for clean in (False, True):
        yield Hypothesis("saturation", detail, partial(_saturated, problem, clean, top), is_on)
    if is_on:
        detail = "overflow gave inf, as if saturation mode were off"
        yield Hypothesis("saturation", detail, partial(_overflowed, problem, top))
    elif launch.adder.accumulator in HALVES and format_of(problem.operands[0]) in HALVES:
        detail = f"partial sums stopped at {top:g}, as in saturation mode"
        yield Hypothesis("saturation", detail, partial(_saturated_throughout, problem))


def clipped(evidence: Evidence) -> Iterator[Hypothesis]:
    """The output cut off at a limit below its type's, as by a narrower type on the way."""
    problem, values = evidence.problem, evidence.output.values
    sizes = np.abs(values.flat[evidence.places])
    top = float(np.median(sizes))
    is_limit = any(
        top in (format.max, -format.min) for format in FORMATS.values() if format.max > 9
    )
    if 0 < top < np.inf and (is_limit or (len(sizes) >= 3 and np.nanmin(np.abs(values)) < top)):
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        limits = low if low <= 1 - top else -top, high if high >= top - 1 else top
        predict = partial(_clipped, problem, *limits)
        yield Hypothesis("saturation", f"the output was clipped at {top:g}", predict)
    if not sizes.any() and not (values[evidence.region] < 0).any():
        detail = "negative outputs are 0, as after a ReLU"
        yield Hypothesis("unknown", detail, partial(_clipped, problem, 0, np.inf))


def _clipped(problem: Problem, low: float, high: float, rows: Index, cols: Index) -> Array:
    return np.asarray(np.clip(part(problem.expected, rows, cols), low, high))


def _saturated(problem: Problem, clean: bool, top: float, rows: Index, cols: Index) -> Array:
    given = [np.asarray(x) for x in problem.operands]
    if clean or problem.launch.adder.saturate:
        a, b = to_float64(part(given[0], rows, ALL)), to_float64(part(given[1], ALL, cols))
        if clean:
            most = format_of(problem.operands[0]).max
            a, b = (np.nan_to_num(x, posinf=most, neginf=-most) for x in (a, b))
        values = problem.finish(problem.sums(a, b, cols), cols)
    else:
        values = part(problem.expected, rows, cols)
    return np.asarray(np.clip(np.nan_to_num(values), -top, top))


def _overflowed(problem: Problem, top: float, rows: Index, cols: Index) -> Array:
    values = part(problem.expected, rows, cols)
    return np.where(np.abs(values) > top, values * np.inf, values)


def _saturated_throughout(problem: Problem, rows: Index, cols: Index) -> Array:
    launch = replace(problem.launch, adder=replace(problem.launch.adder, saturate=True))
    a, b = map(np.asarray, problem.operands)
    start = None if problem.bias is None else cast(problem.bias[cols], launch.adder.accumulator)
    total = Partial(range(problem.k))
    return problem.finish(accumulate(a[rows], b[:, cols], total, launch, start), cols)
