"""Something added to the product: a bias, or what the output held before."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ....hardware import Array
from ..problem import Index, Problem, part, spread
from .base import Evidence, Hypothesis

_MOST_REPEATS = 4096


def biases(problem: Problem) -> Iterator[Hypothesis]:
    """The bias missing, or added twice."""
    if problem.bias is not None:
        yield _bias_times(problem, problem.bias, 0)
        yield _bias_times(problem, problem.bias, 2)


def repeats(evidence: Evidence) -> Iterator[Hypothesis]:
    """The bias added by every K slice, or the product added to itself."""
    problem, picks = evidence.problem, evidence.picks
    if problem.bias is not None:
        bias = (problem.bias * problem.gain)[picks.cols]
        times = 1 + round(_slope(evidence.residuals, bias))
        if 2 < times <= _MOST_REPEATS:
            yield _bias_times(problem, problem.bias, times)
    factor = 1 + _slope(evidence.residuals, picks.take(problem.expected))
    if 2 <= (runs := round(factor)) <= _MOST_REPEATS:
        detail = f"C was not zeroed, and holds the sum of {runs} runs"
        yield Hypothesis("stale-output", detail, partial(_times, problem, runs))


def offsets(evidence: Evidence) -> Iterator[Hypothesis]:
    """The product scaled, or with one value added everywhere or to each column."""
    problem, output, picks = evidence.problem, evidence.output, evidence.picks
    if len(picks.rows) < 8:
        return
    factor = 1 + _slope(evidence.residuals, picks.take(problem.expected))
    yield Hypothesis(
        "unknown",
        f"the output is {factor:.7g} times the product",
        partial(_times, problem, factor),
        fitted=True,
    )

    rows = spread(np.flatnonzero(evidence.suspect.any(axis=1)), 32)
    expected, bound = problem.expected[rows], evidence.bound[rows]
    known = evidence.region[rows] & np.isfinite(output.values[rows] - expected)
    # Each output confines the added value to an interval. The middle of their overlap fits all.
    low = np.max(output.low[rows] - bound - expected, axis=0, where=known, initial=-np.inf)
    high = np.min(output.high[rows] + bound - expected, axis=0, where=known, initial=np.inf)
    offset = (low.max() + high.min()) / 2
    if np.isfinite(offset):
        predict = partial(_plus, problem, np.full(len(low), offset))
        yield Hypothesis(
            "stale-output", f"C was not zeroed, and held {offset:.6g}", predict, fitted=True
        )
    if len(rows) >= np.clip(problem.shape[0], 2, 4):
        detail = f"each column has a constant added: {stray_bias(problem)}"
        predict = partial(_plus, problem, np.nan_to_num((low + high) / 2, posinf=0, neginf=0))
        yield Hypothesis("bias", detail, predict, fitted=True)


def stray_bias(problem: Problem) -> str:
    """What to call values that are added to the columns but were not asked for."""
    return "a bias that was not passed as bias=" if problem.bias is None else "the wrong bias"


def _slope(y: Array, x: Array) -> float:
    """The factor that takes most of x to y."""
    if not x.any():
        return 0.0
    large = np.abs(x) >= np.median(np.abs(x[x != 0]))
    return float(np.nan_to_num(np.median(y[large] / x[large]), posinf=0, neginf=0))


def _bias_times(problem: Problem, bias: Array, times: int) -> Hypothesis:
    def predict(rows: Index, cols: Index) -> Array:
        return problem.finish(part(problem.exact, rows, cols) + (times - 1) * bias[cols], cols)

    return Hypothesis(
        "bias", f"the bias was added {times} times" if times else "the bias is missing", predict
    )


def _times(problem: Problem, factor: float, rows: Index, cols: Index) -> Array:
    return factor * part(problem.expected, rows, cols)


def _plus(problem: Problem, added: Array, rows: Index, cols: Index) -> Array:
    return np.asarray(part(problem.expected, rows, cols) + added[cols])
