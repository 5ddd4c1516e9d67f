"""From an output and its account to a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import Argument, AscvizError
from ...hardware import Array, Format, ceil_div, ulp
from ...progress import track
from ...result import VerdictWord
from ...sampling import row_bands
from ...verdicts.compare import Observed, Stored, stored
from ...wording import counted
from ..operation import Context, Operation
from .account import Expectation, Hypothesis, OutputAccount
from .result import OperatorDiagnosis

_HELD_VALUES = 2**17
_SAMPLED_ROWS = 16
_LISTED_ROWS = 3
# A cause must reproduce this share of the suspects, and shrink their errors this many times.
_REPRODUCED = 0.98
_CLEARLY_BETTER = 4
# Faults that leave errors within this share of the bound of each other fit equally well.
_EQUAL_FIT = 0.01
# One of many faults will fit fewer outputs than this by chance.
_FEW_SUSPECTS = 4
# A row's outputs share roundings, such as that of its sum, so a fault that hides under the bound
# is believed only if this many different rows show it.
_WITNESS_ROWS = 4
# Any nudge would cure an error that is only just too large, so a witness is this many times over.
_WITNESS_MARGIN = 2
# Roundings go both ways. Over many rows, errors lean one way by less than this share of the bound.
_LEAN = 0.2
# An output that is further off than this share of its row's size is no evidence of anything.
_BLIND = 0.1
_SHORT_ROW = 8
# A few outputs this little past the bound may be its tail.
_MARGINAL = 1.25

# A verdict, its cause and its detail.
Found = tuple[VerdictWord, str | None, str]
_UNWRITTEN = "the suspects are all 0, as if they were never written"
_ROUNDING: Found = "rounding", None, "every output is within what rounding explains"


@dataclass(frozen=True)
class _Rows:
    """Some rows of an output, against what was expected of them."""

    seen: Observed
    expected: Expectation
    format: Format
    saturate: bool

    def excess(self, values: Array) -> Array:
        """How far the outputs are from these values, beyond what the last cast explains."""
        actual = self.seen.nearest(values)
        gap = ulp(np.minimum(np.abs(actual), 2 * np.abs(values)), self.format) / 2
        # Near the largest finite value, a kernel within the bound may overflow or saturate.
        top = self.format.max
        is_topped = np.isinf(actual) | (self.saturate & (np.abs(actual) == top))
        excess = np.where(is_topped, top - np.sign(actual) * values, np.abs(actual - values) - gap)
        # Arithmetic on inf and NaN depends on the order, so any such value stands for another.
        is_lost = ~np.isfinite(values) & (~np.isfinite(actual) | self.saturate)
        return np.where(
            is_lost | ~self.seen.present,
            0,
            np.maximum(np.nan_to_num(excess, nan=np.inf, posinf=np.inf), 0),
        )

    def score(self, values: Array) -> Array:
        """Those distances over the bound. A fault moves its rounding errors along with it."""
        exact, _, loose = self.expected
        relative = np.median(np.nan_to_num(loose / np.abs(exact), posinf=0), axis=1, keepdims=True)
        sizes = [np.nan_to_num(np.abs(x), posinf=0) for x in (values, exact)]
        shrunk = np.fmin(sizes[0].sum(1, keepdims=True) / sizes[1].sum(1, keepdims=True), 1)
        grown = np.maximum(sizes[0] - shrunk * sizes[1], 0) * np.minimum(relative, _BLIND)
        last_cast = np.where(values == exact, 0, ulp(sizes[0], self.format))
        bound = np.where(np.isinf(loose), loose, shrunk * loose + grown + last_cast)
        return _ratio(self.excess(values), bound)

    def beyond_fine(self, values: Array, margin: float = 1) -> Array:
        """What float32 arithmetic leaves unexplained, over the bound."""
        left = np.maximum(self.excess(values) - margin * np.nan_to_num(self.expected.fine), 0)
        return _ratio(left, self.expected.loose)


def _ratio(errors: Array, bound: Array) -> Array:
    ratio = errors / np.nan_to_num(bound, nan=0, posinf=np.inf)
    return np.where((errors == 0) | np.isinf(bound), 0, ratio)


def examine(
    operation: Operation,
    accounts: Sequence[OutputAccount],
    actual: object,
    context: Context,
    partial: bool,
) -> OperatorDiagnosis:
    """Diagnose each of a call's outputs, and return the one that says most."""
    outputs = [actual]
    if len(accounts) > 1 and isinstance(actual, tuple | list):
        outputs = list(actual)
    if not 0 < len(outputs) <= len(accounts):
        raise AscvizError(Argument("actual"), f" must hold {len(accounts)} outputs.")
    saturate = (context.kernel.overflow or context.chip.arch.overflow_modes[0]) == "saturate"
    with np.errstate(all="ignore"):
        found = [
            _examine(operation.name, account, output, saturate, partial)
            for account, output in zip(accounts, outputs, strict=False)
        ]
    # A later output is an earlier step, such as the sum that is then normalised.
    for verdict in ("fault", "inconclusive"):
        if flagged := [each for each in found if each.verdict == verdict]:
            return flagged[-1]
    if len(outputs) < len(accounts) and not partial:
        detail = f"this output is right, but {accounts[len(outputs)].label} was not given"
        return replace(found[0], verdict="inconclusive", detail=detail)
    return found[0]


class _Survey:
    """One pass over an output, a few rows at a time.

    Attributes:
        expected, score: For each output, as [row, column].
        unexplained: For each row, its errors beyond float32 arithmetic.
        lean: For each row, its mean error away from zero, over the bound.
        errors, sizes: For each row, the squares of its errors and of its exact values.
    """

    def __init__(self, account: OutputAccount, output: Stored, saturate: bool) -> None:
        self.account, self.output, self.saturate = account, output, saturate
        shape = account.rows, account.cols
        self.expected, self.score = np.empty(shape), np.empty(shape, np.float32)
        self.unexplained, self.lean, self.errors, self.sizes = np.zeros((4, account.rows))
        bands = row_bands(account.rows if account.cols else 0, account.row_cost, _HELD_VALUES)
        for band in track(bands, "Diagnosing"):
            self._measure(np.arange(band.start, band.stop))

    def rows_at(self, rows: Array) -> _Rows:
        account = self.account
        return _Rows(self.output[rows], account.expect(rows), account.format, self.saturate)

    def _measure(self, rows: Array) -> None:
        part = self.rows_at(rows)
        seen, (exact, _, loose) = part.seen, part.expected
        excess = part.excess(exact)
        score = _ratio(excess, loose)
        self.expected[rows], self.score[rows] = exact, np.where(seen.present, score, np.nan)
        self.unexplained[rows] = part.beyond_fine(exact, _WITNESS_MARGIN).mean(axis=1)
        signs = np.nan_to_num(np.sign(exact * (seen.values - exact)))
        self.lean[rows] = (signs * np.minimum(score, 1)).mean(axis=1)
        is_judged = seen.present & np.isfinite(exact) & ~self.account.undefined(rows)
        self.errors[rows] = np.sum(excess**2, axis=1, where=is_judged)
        self.sizes[rows] = np.sum(exact**2, axis=1, where=is_judged)


def _examine(
    operator: str, account: OutputAccount, actual: object, saturate: bool, partial: bool
) -> OperatorDiagnosis:
    given, shape = stored(actual, "actual", account.shape or (1,)), (account.rows, account.cols)
    absent, slack = (x if x is None else x.reshape(shape) for x in (given.absent, given.slack))
    output = Stored(given.array.reshape(shape).copy(), absent, slack, given.printed)
    survey = _Survey(account, output, saturate)

    worst, found = np.fmax.reduce(survey.score, axis=1, initial=0), None
    if len(rows := _sample(worst > 1)):
        found = _explained(account, rows, survey.rows_at(rows), survey.score)
    if not (found and found[0] == "fault") and len(rows := _sample(survey.unexplained > 0)):
        found = _hidden_fault(account, rows, survey.rows_at(rows)) or found
    verdict, cause, detail = found or _leaning(survey) or _doubt(survey, partial) or _ROUNDING

    ranked = np.argsort(-worst, kind="stable")[: min(_LISTED_ROWS, np.count_nonzero(worst > 1))]
    retyped = f"actual is {given.format}, but is judged as the operator's {account.format}."
    return OperatorDiagnosis(
        f"{operator}'s {account.label}" if account.label else operator,
        verdict,
        cause,
        detail,
        output.array.reshape(account.shape),
        survey.expected.reshape(account.shape),
        survey.score.reshape(account.shape),
        account.format,
        tuple(map(account.place, ranked.tolist())),
        () if given.format == account.format else (retyped,),
    )


def _sample(is_wanted: Array) -> Array:
    rows = np.flatnonzero(is_wanted)
    return rows[:: ceil_div(len(rows), _SAMPLED_ROWS) or 1]


def _different_rows(expected: Array) -> int:
    return max(len(np.unique(np.abs(expected[:, :16]).sum(axis=1))), 1)


def _explained(account: OutputAccount, rows: Array, part: _Rows, score: Array) -> Found:
    """The fault that reproduces the suspects of a few rows, or else what can be measured."""
    exact, seen = part.expected.exact, part.seen.values
    own = part.score(exact)
    suspect, count, worst = own > 1, np.count_nonzero(score > 1), np.nanmax(score)
    if worst < _MARGINAL and count <= 2:
        return "inconclusive", None, f"an error is {worst:.2f} times the bound, too near to tell"

    def misfit(scores: Array) -> float:
        return float(np.mean(np.minimum(scores[suspect], 1e6)))

    is_blank = not seen[suspect].any()
    fitting = [(0.0, Hypothesis("unwritten", _UNWRITTEN, seen))] if is_blank else []
    for fault in account.faults(rows, seen) if suspect.sum() >= _FEW_SUSPECTS else ():
        scores = part.score(np.where(np.isnan(fault.values), seen, fault.values))
        is_stated = (~np.isnan(fault.values) | ~np.isfinite(seen))[suspect].mean() > 0.5
        # Any fault that makes the outputs small would be near enough to zeros.
        is_near_miss = is_blank and fault.values[suspect].any()
        if is_stated and not is_near_miss and np.mean(scores[suspect] <= 1) >= _REPRODUCED:
            fitting.append((misfit(scores), fault))
    least = min((left for left, _ in fitting), default=np.inf)
    if least * _CLEARLY_BETTER < misfit(own):
        best, *rivals = (fault for left, fault in fitting if left <= 2 * least + _EQUAL_FIT)
        detail = best.detail
        if rival := next((fault for fault in rivals if fault.cause != best.cause), None):
            detail += f"; on these inputs it looks the same if {rival.detail}"
        return "fault", best.cause, detail
    if not np.isfinite(seen[suspect]).any():
        return "fault", "unknown", "the suspects are inf or NaN, which the inputs do not explain"
    detail = f"errors reach {worst:,.3g} times the bound, and no simulated fault reproduces them"
    factors = np.nansum(seen * exact, axis=1) / np.nansum(exact * exact, axis=1)
    if account.cols >= _SHORT_ROW and (part.score(exact * factors[:, None]) <= 1).all():
        span = " to ".join(dict.fromkeys(f"{x:.4g}" for x in (factors.min(), factors.max())))
        detail = f"the wrong rows are the right ones times {span}"
    return "fault", "unknown", detail


def _hidden_fault(account: OutputAccount, rows: Array, part: _Rows) -> Found | None:
    """A fault that is smaller than the bound, but explains what float32 arithmetic does not."""
    own = part.beyond_fine(part.expected.exact)
    for fault in account.faults(rows, part.seen.values):
        left = part.beyond_fine(np.where(np.isnan(fault.values), part.expected.exact, fault.values))
        if left.sum() * _CLEARLY_BETTER**2 >= own.sum() or (own > 0).sum() < _FEW_SUSPECTS:
            continue
        if _different_rows(part.expected.exact) >= _WITNESS_ROWS:
            return "fault", fault.cause, fault.detail
        if (own > 0).sum() >= _FEW_SUSPECTS * _SHORT_ROW:
            few = counted(len(rows), "row")
            return "inconclusive", None, f"in {few}, rounding looks the same as if {fault.detail}"
    return None


def _leaning(survey: _Survey) -> Found | None:
    """Errors that are each within the bound, but fall on one side."""
    chance = 1 / np.sqrt(_different_rows(survey.expected))
    if abs(survey.lean.sum()) <= len(survey.lean) * (_LEAN + chance):
        return None
    side = "large" if survey.lean.sum() > 0 else "small"
    return "fault", "unknown", f"each output is within rounding, but nearly all are too {side}"


def _doubt(survey: _Survey, partial: bool) -> Found | None:
    """Why an output with no suspects still cannot be called correct."""
    score, errors, sizes = survey.score, survey.errors, survey.sizes
    present = np.count_nonzero(~np.isnan(score))
    if present < score.size and not (partial and present):
        said = f"only {present:,} of {score.size:,} outputs are present, and those are right"
        return "inconclusive", None, said
    if score.shape[1] < _SHORT_ROW:
        errors, sizes = errors.sum(keepdims=True), sizes.sum(keepdims=True)
    if ((errors > _BLIND**2 * sizes) & (sizes > 0)).any():
        said = "some rows are over 10% off, and on these inputs rounding could do that too"
        return "inconclusive", None, said
    return None
