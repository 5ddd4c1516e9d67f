"""The vendor's precision standards, by name.

Sources: opbase `ops_precision_standard` (MERE, MARE, mixed tolerance), ops-test-kit (ratios, close,
8-bit outputs, the mixed tolerance's cap), mindstudio-probe 26.2.0 (ULP, dual rules), and the
matmul samples of asc-devkit and CATLASS. Where their code and prose differ, the code wins.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...hardware import Array, Format, cast, ulp_distance
from .metrics import RELATIVE_EPSILON, Errors, Totals, count, dot

ROW_SCALED = "row_scaled"
STANDARDS = (
    *(ROW_SCALED, "exact", "mixed_tolerance", "mere_mare"),
    *("dual_hundredth", "dual_thousandth", "dual_ten_thousandth"),
    *("verify_result", "verify_result_strict", "close", "catlass", "ulp", "cosine", "one_code"),
    *("ratio_l0", "ratio_l1", "ratio_l2"),
)
_DUAL = {"dual_hundredth": 1e-2, "dual_thousandth": 1e-3, "dual_ten_thousandth": 1e-4}
_CLOSE = {"float16": 1e-3, "bfloat16": 1e-3, "float32": 1e-4}
# For each type: a number of ULP, and the share of elements that may be further off.
_ULP = {"float16": (1, 0.001), "bfloat16": (1, 0.001), "float32": (32, 0.05)}
# The limits on MARE, and on MERE and RMSE.
_RATIOS = {"ratio_l0": (10, 2), "ratio_l1": (5, 1.5), "ratio_l2": (2, 1.2)}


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


class Rule(NamedTuple):
    """A standard that lets a share of the elements be past an allowed error."""

    allowed: Callable[[Errors], Array]
    share: float
    what: str


def element_rules(format: Format, k: int | None) -> dict[str, Rule]:
    """The standards that apply to this type and allow each element an error."""
    is_bfloat16 = format.name == "bfloat16"
    epsilon = 2**-8 if is_bfloat16 else RELATIVE_EPSILON
    rules = {
        name: Rule(partial(_linear, x, x * epsilon), x, f"are off by over {100 * x:g}%")
        for name, x in _DUAL.items()
    }
    rules["verify_result"] = _is_close(1e-3, 1e-3, 1e-3)
    rules["verify_result_strict"] = _is_close(1e-6, 1e-9, 1e-4)
    if limits := LIMITS.get(format.name):
        rules["mixed_tolerance"] = _is_close(limits.rtol, limits.atol, 0.01)
    if format.name in _CLOSE:
        rules["close"] = _is_close(_CLOSE[format.name], 1e-8, _CLOSE[format.name])
        steps, most = _ULP[format.name]
        rules["ulp"] = Rule(lambda errors: steps * errors.step, most, f"are over {steps} ULP")
    if k is not None and not format.is_integer:
        rtol, floor = (2**-7, 2**-8) if is_bfloat16 else (2**-8, 1)
        rtol *= 1 if k < 2048 else 2
        what = f"miss {rtol:.3g} x max({floor:.3g}, |golden|)"
        rules["catlass"] = Rule(lambda errors: rtol * np.maximum(floor, errors.magnitude), 0, what)
    return rules


def _is_close(rtol: float, atol: float, most: float) -> Rule:
    return Rule(partial(_linear, rtol, atol), most, f"miss rtol {rtol:.3g}, atol {atol:.3g}")


def _linear(rtol: float, atol: float, errors: Errors) -> Array:
    return atol + rtol * errors.magnitude


@dataclass
class RatioTerms:
    """What the ratio standards measure on the output, and again on the benchmark."""

    limits: Limits
    large: int = 0
    mare: float = 0.0
    relative: float = 0.0
    squares: float = 0.0
    bad_small: int = 0

    def add(self, errors: Errors) -> None:
        small = (errors.magnitude < self.limits.small_value) & np.isfinite(errors.absolute)
        relative, absolute = errors.relative[~small], errors.absolute[~small]
        self.large += absolute.size
        self.mare = float(relative.max(initial=self.mare))
        self.relative += float(relative.sum())
        self.squares += dot(absolute, absolute)
        self.bad_small += count(errors.absolute[small] > self.limits.small_error)

    def over(self, other: "RatioTerms") -> dict[str, float]:
        """The test kit never divides by less than the type's limit for small values."""
        ours, theirs, floor = self._figures(), other._figures(), self.limits.small_value
        ratios = {name: ours[name] / max(theirs[name], floor) for name in ours}
        return ratios | {"small values": self.bad_small / max(other.bad_small, 1)}

    def _figures(self) -> dict[str, float]:
        size = max(self.large, 1)
        return {
            "MARE": self.mare,
            "MERE": self.relative / size,
            "RMSE": math.sqrt(self.squares / size),
        }


class StandardsTally:
    """Counts what the standards need, a block at a time, and then gives their verdicts."""

    def __init__(self, format: Format, k: int | None) -> None:
        self.output, self.benchmark = Totals(), Totals()
        self._format, self._limits = format, LIMITS.get(format.name)
        self._rules = element_rules(format, k)
        self._has_codes = format.bits <= 8 and format.name != "bool"
        self._misses: Counter[str] = Counter()
        self._terms = [RatioTerms(self._limits) for _ in range(2) if self._limits]

    def add(self, errors: Errors, benchmark: Errors | None) -> None:
        self.output.add(errors)
        for name, rule in self._rules.items():
            self._misses[name] += count(errors.absolute > rule.allowed(errors))
        if self._limits:
            self._misses["cap"] += count(errors.absolute > self._cap(self._limits))
        if self._has_codes:
            codes = (cast(side, self._format) for side in (errors.actual, errors.rounded))
            apart = (ulp_distance(*codes) > 1) | np.isinf(errors.absolute)
            self._misses["one_code"] += count(apart)
        if benchmark is None:
            return
        self.benchmark.add(benchmark)
        # An infinite error in the benchmark would excuse any error in the output.
        benchmark = benchmark.finite()
        for terms, side in zip(self._terms, (errors, benchmark), strict=False):
            terms.add(side)
        if rule_in_ulp := self._rules.get("ulp"):
            beyond = benchmark.absolute > rule_in_ulp.allowed(benchmark)
            self._misses["benchmark's ulp"] += count(beyond)

    def checks(self) -> dict[str, Check]:
        """The verdict of every standard that applies."""
        found, limits = self.output.metrics, self._limits
        verdicts = {name: self._at_most(name, x.share, x.what) for name, x in self._rules.items()}
        differ = f"{found.differing:,} of {found.compared:,} elements differ"
        verdicts["exact"] = not found.differing, differ
        cosine = math.nan if found.non_finite else found.cosine
        verdicts["cosine"] = cosine >= 0.99, f"cosine {cosine:.8g} (at least 0.99)"
        if self._format.is_integer:
            verdicts["catlass"] = verdicts["exact"]
        if self._has_codes:
            most = 0 if self._format.is_integer else 0.001
            verdicts["one_code"] = self._at_most("one_code", most, "are over one code away")
        if "ulp" in verdicts:
            verdicts["ulp"] = self._ulp(self._rules["ulp"])
        if limits:
            (passed, detail), capped = verdicts["mixed_tolerance"], self._misses["cap"]
            detail += f"; {capped:,} are off by over {self._cap(limits):g}"
            verdicts["mixed_tolerance"] = passed and not capped, detail
            verdicts["mere_mare"] = self._mere_mare(limits.mere)
        if limits and self.benchmark.compared:
            verdicts |= {name: self._ratio(*most) for name, most in _RATIOS.items()}
        return {name: Check(name, *verdicts[name]) for name in STANDARDS if name in verdicts}

    def _cap(self, limits: Limits) -> float:
        """The test kit takes its 32 ULP at 1.0, whatever the element's size."""
        return max(limits.cap, 32 * 2.0**-self._format.fraction_bits)

    def _at_most(self, name: str, limit: float, what: str) -> tuple[bool, str]:
        found = self._misses[name] / self.output.compared
        return found <= limit, f"{100 * found:.3g}% of elements {what} (limit {100 * limit:.3g}%)"

    def _ulp(self, rule: Rule) -> tuple[bool, str]:
        limit = max(rule.share, self._misses["benchmark's ulp"] / max(self.benchmark.finite, 1))
        passed = self._misses["ulp"] / self.output.compared < limit
        _, detail = self._at_most("ulp", limit, rule.what)
        if self._format.name != "float32":
            return passed, detail
        found = self.output.metrics
        mean = math.inf if found.non_finite else found.mean_ulp
        return passed or mean < 64, f"{detail}, or mean {mean:.3g} ULP (limit 64)"

    def _mere_mare(self, limit: float) -> tuple[bool, str]:
        found = self.output.metrics
        mare = math.inf if found.non_finite else found.mare
        return found.mere < limit and mare < 10 * limit, (
            f"MERE {found.mere:.3g} (limit {limit:.3g}), MARE {mare:.3g} (limit {10 * limit:.3g})"
        )

    def _ratio(self, mare_limit: float, mean_limit: float) -> tuple[bool, str]:
        ratios = self._terms[0].over(self._terms[1])
        limits = {"MARE": mare_limit, "MERE": mean_limit, "RMSE": mean_limit, "small values": 2}
        return all(ratios[name] <= most for name, most in limits.items()), ", ".join(
            f"{name} {ratios[name]:.3g}x (limit {most:g})" for name, most in limits.items()
        )
