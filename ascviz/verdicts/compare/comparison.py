"""The result of `av.compare`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import Argument, AscvizError, check_choice
from ...hardware import Array, Format
from ...json_data import DICT_VERSION, json_data_of
from ...origin import recorded
from ...result import Outcome, Verdict
from ...schedule import Schedule
from .blocks import Part, Sides, blocks
from .metrics import Errors, Metrics
from .precision import Coarser
from .standards import ROW_SCALED, STANDARDS, Check, element_rules
from .tolerance import DefaultStandard

_OPENINGS = {"pass": "Passes", "fail": "Fails", "inconclusive": "Inconclusive under"}


@dataclass(frozen=True)
class Element:
    """One element: `error` is |actual - golden|, and `cores` computed it, if a tiling says."""

    index: tuple[int, ...]
    actual: float
    golden: float
    error: float
    ulp: float
    cores: tuple[int, ...] = ()


@dataclass(frozen=True)
class Basis:
    """What a comparison keeps in order to explain and draw itself.

    Attributes:
        coarser: The type that the default standard fell back on, having failed at the output's own.
        doubt: Why meeting the default standard proves too little. Empty if it is enough.
    """

    sides: Sides
    tolerance: DefaultStandard | None
    k: int | None
    coarser: Coarser | None
    doubt: str


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Verdict):
    """How an output stands against a golden. It is true only if `outcome` is "pass".

    The arrays, from `actual` to `share`, are made when first used, at 8 bytes for each element.

    Attributes:
        standard: The name of the standard that decides `outcome`.
        checks: The verdict of each standard that applies, by name, on the cells that are present.
        metrics: MERE, MARE, RMSE, ULP, cosine and the counts.
        benchmark: The same figures for the benchmark, if one was given.
        worst: The ten largest errors, the largest first.
        furthest: Up to ten that use most of the default standard's tolerance: misses, if any.
        dtype: The output type whose limits were used.
        schedule: The tiles and cores, if a tiling was given.
        partial: Whether a pass may leave out absent cells.
        notes: What limits the comparison, such as absent cells or lost digits.
    """

    standard: str
    checks: Mapping[str, Check]
    metrics: Metrics
    benchmark: Metrics | None
    worst: tuple[Element, ...]
    furthest: tuple[Element, ...]
    dtype: Format
    schedule: Schedule | None
    partial: bool
    notes: tuple[str, ...]
    _basis: Basis = field(repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._basis.sides.shape

    @property
    def outcome(self) -> Outcome:
        if not self.checks[self.standard].passed:
            return "fail"
        return "inconclusive" if self._doubt else "pass"

    @property
    def judged_as(self) -> Format:
        """`dtype`, or the coarser type that the default standard took one side to have had."""
        coarser = self._basis.coarser
        return coarser.format if coarser and self.standard == ROW_SCALED else self.dtype

    @property
    def suspects(self) -> tuple[Element, ...]:
        """The elements to look at first under `standard`: `furthest` or `worst`."""
        return self.furthest if self.standard == ROW_SCALED else self.worst

    @property
    def _doubt(self) -> str:
        """Why meeting the standard is not yet a pass. Empty if it is."""
        basis, size = self._basis, math.prod(self.shape)
        if self.metrics.compared < size and not self.partial:
            return (
                f"only {self.metrics.compared:,} of {size:,} cells are present. "
                "Ask for a partial comparison to judge those alone"
            )
        if self.standard != (ROW_SCALED if basis.tolerance else "exact"):
            return ""
        if basis.coarser and basis.coarser.doubt:
            return f"{basis.coarser.doubt}. State the output's type with dtype= or --limits"
        return basis.doubt

    @recorded(".under")
    def under(self, standard: str) -> "Comparison":
        """The same comparison, with another standard deciding `outcome`."""
        if check_choice("standard", standard, STANDARDS) not in self.checks:
            raise AscvizError(
                f"The standard {standard!r} does not apply to this {self.dtype} output: ",
                *("the ratios need ", Argument("benchmark", ...)),
                *(", catlass needs ", Argument("k", ...)),
                f", and some cover only certain types. Choose from {', '.join(self.checks)}.",
            )
        return replace(self, standard=standard)

    @property
    def summary(self) -> str:
        outcome, coarser = self.outcome, self._basis.coarser
        verdict = f"{_OPENINGS[outcome]} {self.standard} for {self.judged_as}"
        if coarser and self.standard == ROW_SCALED:
            verdict += f" (not {self.dtype}: {coarser.reason})"
        elif coarser and outcome == "fail":
            verdict += f" (but {coarser.format} may be the type to judge by: {coarser.reason})"
        why = self._doubt if outcome == "inconclusive" else self.checks[self.standard].detail
        found = "" if self.metrics.differing else "No element differs."
        if self.metrics.differing and self.suspects:
            worst = self.suspects[0]
            found = (
                f"{self.metrics.differing:,} of {self.metrics.compared:,} elements differ; the "
                f"worst is {list(worst.index)}, {worst.actual:.9g} for {worst.golden:.9g}."
            )
        return " ".join(filter(None, (f"{verdict}: {why}.", found, *self.notes)))

    @property
    def table(self) -> list[list[str]]:
        """`suspects` as rows of text, under a header. Empty if there are none."""
        rows = [["worst elements", "actual", "golden", "error", "ULP", "cores"]]
        for x in self.suspects:
            figures = f"{x.actual:.9g}", f"{x.golden:.9g}", f"{x.error:.3g}", f"{x.ulp:.3g}"
            rows.append([str(list(x.index)), *figures, ", ".join(map(str, x.cores))])
        return [row[: None if self.schedule else -1] for row in rows] if self.suspects else []

    @property
    def report(self) -> str:
        """The summary, the main figures, each standard's verdict and the five worst elements."""
        found = self.metrics
        lines = [
            self.summary,
            f"Largest error {found.max_abs:.3g} ({found.max_ulp:.3g} ULP at most), RMSE "
            f"{found.rmse:.3g}, MERE {found.mere:.3g}, MARE {found.mare:.3g}, "
            f"cosine {found.cosine:.8g}.",
        ]
        for verdict, passed in (("Passes", True), ("Fails", False)):
            if names := [name for name, check in self.checks.items() if check.passed == passed]:
                lines.append(f"{verdict}: {', '.join(names)}.")
        rows = self.table[:6] if found.differing else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the arrays, as valid JSON data. inf and NaN become "inf" and "nan"."""
        names = "passed outcome standard summary checks metrics benchmark worst furthest notes"
        head = {"version": DICT_VERSION, "dtype": self.dtype.name, "shape": list(self.shape)}
        head["judged_as"] = self.judged_as.name
        return head | {name: json_data_of(getattr(self, name)) for name in names.split()}

    def element(self, index: tuple[int, ...]) -> Element:
        """One element's values and error. The error is NaN if it is absent."""
        place = np.ravel_multi_index(index, self.shape)
        return elements_at(self._basis.sides, np.array([place]), self.dtype, self.schedule)[0]

    @cached_property
    def actual(self) -> Array:
        """The output as float64."""
        return self._basis.sides.actual[...].values.reshape(self.shape)

    @cached_property
    def golden(self) -> Array:
        """The golden as float64."""
        return self._basis.sides.golden[...].values.reshape(self.shape)

    @cached_property
    def error(self) -> Array:
        """|actual - golden| beyond what printing can explain.

        NaN where a cell is absent, and inf where an inf or NaN is not matched.
        """
        return self._gathered(lambda _, errors: errors.absolute, np.float64)

    @cached_property
    def ulp(self) -> Array:
        """`error` in ULP of the golden, in `dtype`."""
        return self._gathered(lambda _, errors: errors.ulps, np.float64)

    @cached_property
    def share(self) -> Array:
        """`error` over what `standard` allows each element, as float32. Above 1 is a miss.

        Where `standard` sets no limit for one element, this is the default standard's.
        """
        tolerance = self._basis.tolerance
        rule = element_rules(self.dtype, self._basis.k).get(self.standard)

        def shares(part: Part, errors: Errors) -> Array:
            if rule:
                found = errors.absolute / rule.allowed(errors)
            elif tolerance and self.standard not in ("exact", "one_code"):
                found = tolerance.shares(part, errors).values
            elif self.standard == "one_code":
                found = errors.ulps / 1.5
            else:
                found = np.where(errors.actual == errors.rounded, 0, 1 + errors.ulps)
            return np.where(np.isinf(errors.absolute), np.inf, np.minimum(found, 1e38))

        return self._gathered(shares, np.float32)

    def _gathered(self, measure: Callable[[Part, Errors], Array], dtype: type) -> Array:
        whole: Array = np.empty(math.prod(self.shape), dtype)
        with np.errstate(all="ignore"):
            for block in blocks(self.shape):
                part = self._basis.sides.part(block)
                errors = Errors.between(part.actual, part.golden, self.dtype)
                whole[block.span] = np.where(part.present, measure(part, errors), np.nan)
        return whole.reshape(self.shape)


def elements_at(
    sides: Sides, places: Array, format: Format, schedule: Schedule | None
) -> tuple[Element, ...]:
    """The elements at these flat places."""
    actual, golden = sides.actual[places], sides.golden[places]
    with np.errstate(all="ignore"):
        errors = Errors.between(actual, golden, format)
        absent = np.where(actual.present & golden.present, 0, np.nan)
        figures = actual.values, golden.values, errors.absolute + absent, errors.ulps + absent
    found = []
    for place, (got, wanted, error, ulps) in zip(
        places, np.transpose(figures).tolist(), strict=True
    ):
        at = tuple(map(int, np.unravel_index(place, sides.shape)))
        cores = schedule.block_at(*at).cores if schedule else ()
        found.append(Element(at, got, wanted, error, ulps, cores))
    return tuple(found)


def limit_notes(present: int, size: int, slack: float | None) -> tuple[str, ...]:
    """The same sentences from counts. `slack` is the most that printing can hide."""
    notes = []
    if present < size:
        notes.append(f"{size - present:,} of {size:,} cells are absent and were left out.")
    if slack is not None:
        notes.append(
            f"Printing lost bits, so equality cannot be proved: differences up to {slack:.1g} "
            "are not counted. A binary dump keeps every bit."
        )
    return tuple(notes)
