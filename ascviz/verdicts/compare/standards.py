"""The precision standards, by name.

Sources: opbase `ops_precision_standard` (MERE, MARE, mixed tolerance), ops-test-kit
`Precision_Comparison.md` (ratios, close, 8-bit outputs), mindstudio-probe 26.2.0 (ULP, dual
rules), and the matmul samples of asc-devkit and CATLASS. The mixed tolerance's rtol, atol and cap
were read from a fork of ops-test-kit, and another fork differs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...hardware import Array, cast, ulp_distance
from .metrics import Errors, mean, root_mean_square, share


@dataclass(frozen=True)
class Check:
    """One standard's verdict. `detail` gives each measured figure beside its limit."""

    name: str
    passed: bool
    detail: str


class Limits(NamedTuple):
    """What the standards allow one output type."""

    mere: float
    small_value: float
    small_error: float
    rtol: float
    atol: float
    cap: float


LIMITS = {
    "float16": Limits(2**-10, 2**-11, 2**-16, 2**-9, 2**-9, 0.1),
    "bfloat16": Limits(2**-7, 2**-8, 2**-16, 2**-6, 2**-6, 1),
    "float32": Limits(2**-13, 2**-14, 2**-30, 2**-10, 2**-16, 0.01),
    "hf32": Limits(2**-11, 2**-12, 2**-28, 2**-9, 2**-10, 0.1),
    "float8_e4m3fn": Limits(2**-3, 2**-4, 2**-6, 2**-2, 2**-4, 1),
    "float8_e5m2": Limits(2**-2, 2**-3, 2**-5, 2**-1, 2**-3, 0.1),
}


@dataclass(frozen=True)
class Evidence:
    """What a standard may look at."""

    errors: Errors
    benchmark: Errors | None
    k: int | None

    @property
    def limits(self) -> Limits | None:
        return LIMITS.get(self.errors.format.name)

    @cached_property
    def ratios(self) -> tuple[float, ...] | None:
        """MARE, MERE, RMSE and bad small values, each over the benchmark's."""
        if self.benchmark is None or self.limits is None:
            return None
        *ours, our_count = _ratio_terms(self.errors, self.limits)
        *theirs, their_count = _ratio_terms(self.benchmark, self.limits)
        ratios = [x / y if y else np.inf if x else 0.0 for x, y in zip(ours, theirs, strict=True)]
        return (*ratios, our_count / max(their_count, 1))


# A verdict and its detail, or None where the standard does not apply.
Outcome = tuple[bool, str] | None


def _at_most(failing: Array, limit: float, what: str) -> tuple[bool, str]:
    found = share(failing)
    return found <= limit, f"{100 * found:.3g}% of elements {what} (limit {100 * limit:g}%)"


def _exact(evidence: Evidence) -> Outcome:
    metrics = evidence.errors.metrics
    return not metrics.differing, f"{metrics.differing:,} of {metrics.compared:,} elements differ"


def _dual(limit: float, evidence: Evidence) -> Outcome:
    return _at_most(evidence.errors.relative > limit, limit, f"are off by over {100 * limit:g}%")


def _mere_mare(evidence: Evidence) -> Outcome:
    if evidence.limits is None:
        return None
    found, limit = evidence.errors.metrics, evidence.limits.mere
    mare = np.inf if found.non_finite else found.mare
    return found.mere < limit and mare < 10 * limit, (
        f"MERE {found.mere:.3g} (limit {limit:.3g}), MARE {mare:.3g} (limit {10 * limit:.3g})"
    )


def _is_close(rtol: float, atol: float, limit: float, evidence: Evidence) -> tuple[bool, str]:
    failing = evidence.errors.absolute > atol + rtol * evidence.errors.magnitude
    return _at_most(failing, limit, f"miss rtol {rtol:.3g}, atol {atol:.3g}")


def _mixed_tolerance(evidence: Evidence) -> Outcome:
    errors, limits = evidence.errors, evidence.limits
    if limits is None:
        return None
    passed, detail = _is_close(limits.rtol, limits.atol, 0.01, evidence)
    large = errors.absolute > limits.cap
    beyond = np.count_nonzero(large & ((errors.ulps > 32) | (errors.golden == 0)))
    return passed and not beyond, f"{detail}; {beyond:,} are past both {limits.cap:g} and 32 ULP"


def _close(evidence: Evidence) -> Outcome:
    limit = {"float16": 1e-3, "bfloat16": 1e-3, "float32": 1e-4}.get(evidence.errors.format.name)
    return None if limit is None else _is_close(limit, 1e-8, limit, evidence)


def _catlass(evidence: Evidence) -> Outcome:
    errors = evidence.errors
    if errors.format.is_integer:
        return _exact(evidence)
    if evidence.k is None:
        return None
    rtol, floor = (2**-7, 2**-8) if errors.format.name == "bfloat16" else (2**-8, 1)
    rtol *= 1 if evidence.k < 2048 else 2
    failing = errors.absolute > rtol * np.maximum(floor, errors.magnitude)
    return _at_most(failing, 0, f"miss {rtol:.3g} x max({floor:.3g}, |golden|)")


def _ulp(evidence: Evidence) -> Outcome:
    errors, name = evidence.errors, evidence.errors.format.name
    if name not in ("float16", "bfloat16", "float32"):
        return None
    steps, limit = (32, 0.05) if name == "float32" else (1, 0.001)
    if evidence.benchmark is not None:
        limit = max(limit, share(evidence.benchmark.ulps > steps))
    found, average = share(errors.ulps > steps), mean(errors.ulps)
    detail = f"{100 * found:.3g}% of elements are over {steps} ULP (limit {100 * limit:.3g}%)"
    if name == "float32":
        return found < limit or average < 64, f"{detail}, or mean {average:.3g} ULP (limit 64)"
    return found < limit, detail


def _cosine(evidence: Evidence) -> Outcome:
    found = evidence.errors.metrics
    cosine = np.nan if found.non_finite else found.cosine
    return cosine >= 0.99, f"cosine {cosine:.8g} (at least 0.99)"


def _one_code(evidence: Evidence) -> Outcome:
    errors, format = evidence.errors, evidence.errors.format
    if format.bits > 8 or format.name == "bool":
        return None
    codes = ulp_distance(cast(errors.actual, format), cast(errors.rounded, format))
    failing = (codes > 1) | np.isinf(errors.absolute)
    return _at_most(failing, 0 if format.is_integer else 0.001, "are over one code away")


def _ratio_terms(errors: Errors, limits: Limits) -> tuple[float, float, float, float]:
    small = (errors.magnitude < limits.small_value) & np.isfinite(errors.absolute)
    relative, absolute = errors.relative[~small], errors.absolute[~small]
    bad = np.count_nonzero(errors.absolute[small] > limits.small_error)
    return float(relative.max(initial=0)), mean(relative), root_mean_square(absolute), float(bad)


def _ratio(mare_limit: float, mean_limit: float, evidence: Evidence) -> Outcome:
    if evidence.ratios is None:
        return None
    names, limits = ("MARE", "MERE", "RMSE", "small values"), (mare_limit, *[mean_limit] * 2, 2)
    rows = list(zip(names, evidence.ratios, limits, strict=True))
    return all(ratio <= limit for _, ratio, limit in rows), ", ".join(
        f"{name} {ratio:.3g}x (limit {limit:g})" for name, ratio, limit in rows
    )


_RULES: dict[str, Callable[[Evidence], Outcome]] = {
    "exact": _exact,
    "mixed_tolerance": _mixed_tolerance,
    "mere_mare": _mere_mare,
    "dual_hundredth": partial(_dual, 1e-2),
    "dual_thousandth": partial(_dual, 1e-3),
    "dual_ten_thousandth": partial(_dual, 1e-4),
    "verify_result": partial(_is_close, 1e-3, 1e-3, 1e-3),
    "verify_result_strict": partial(_is_close, 1e-6, 1e-9, 1e-4),
    "close": _close,
    "catlass": _catlass,
    "ulp": _ulp,
    "cosine": _cosine,
    "one_code": _one_code,
    "ratio_l0": partial(_ratio, 10, 2),
    "ratio_l1": partial(_ratio, 5, 1.5),
    "ratio_l2": partial(_ratio, 2, 1.2),
}
STANDARDS = tuple(_RULES)


def judge(evidence: Evidence) -> dict[str, Check]:
    """The verdict of every standard that applies."""
    outcomes = {name: rule(evidence) for name, rule in _RULES.items()}
    return {name: Check(name, bool(x[0]), x[1]) for name, x in outcomes.items() if x is not None}


def usual_standard(checks: dict[str, Check]) -> str:
    """The standard that the vendor's test kit would pick among those that apply."""
    return next(x for x in ("ratio_l1", "mixed_tolerance", "one_code", "exact") if x in checks)
