"""`av.compare` and its result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import AscvizError, check_choice, check_int
from ...hardware import Array, Format, FormatLike, get_format
from ...result import Result
from ...schedule import Schedule, build_schedule
from ...tiling import Tiling
from .metrics import Errors, Metrics
from .observed import Observed, check_same_order, observe, shape_of, widened_from
from .plain import VERSION, plain
from .standards import STANDARDS, Check, Evidence, judge, usual_standard

WORST_LISTED = 10


@dataclass(frozen=True)
class Element:
    """One element: `error` is |actual - golden|, and `cores` computed it, if a tiling says."""

    index: tuple[int, ...]
    actual: float
    golden: float
    error: float
    ulp: float
    cores: tuple[int, ...] = ()


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """How an output stands against a golden.

    Attributes:
        standard: The name of the standard that decides `passed`.
        checks: The verdict of each standard that applies, by name.
        metrics: MERE, MARE, RMSE, ULP, cosine and the counts.
        benchmark: The same figures for the benchmark, if one was given.
        worst: The ten largest errors, the largest first.
        actual, golden: The two sides as float64.
        error: |actual - golden| beyond what printing can explain. NaN where a cell is absent,
            and inf where an inf or NaN is not matched.
        ulp: `error` in ULP of the golden, in `dtype`.
        dtype: The output type whose limits were used.
        schedule: The tiles and cores, if a tiling was given.
        notes: What limits the comparison, such as absent cells or lost digits.
    """

    standard: str
    checks: Mapping[str, Check]
    metrics: Metrics
    benchmark: Metrics | None
    worst: tuple[Element, ...]
    actual: Array
    golden: Array
    error: Array
    ulp: Array
    dtype: Format
    schedule: Schedule | None
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether `standard` is met."""
        return self.checks[self.standard].passed

    def under(self, standard: str) -> "Comparison":
        """The same comparison, with another standard deciding `passed`."""
        if check_choice("standard", standard, STANDARDS) not in self.checks:
            raise AscvizError(
                f"The standard {standard!r} does not apply to this {self.dtype} output: the ratios "
                "need benchmark=, catlass needs k=, and some cover only certain types. "
                f"Choose from {', '.join(self.checks)}."
            )
        return replace(self, standard=standard)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def summary(self) -> str:
        verdict = f"{'Passes' if self.passed else 'Fails'} {self.standard} for {self.dtype}"
        found = "No element differs."
        if self.metrics.differing:
            worst = self.worst[0]
            found = (
                f"{self.metrics.differing:,} of {self.metrics.compared:,} elements differ; the "
                f"worst is {list(worst.index)}, {worst.actual:.9g} for {worst.golden:.9g}."
            )
        return " ".join((f"{verdict}: {self.checks[self.standard].detail}.", found, *self.notes))

    def to_dict(self) -> dict[str, Any]:
        """Everything but the arrays, as valid JSON data. inf and NaN become "inf" and "nan"."""
        names = "passed standard summary checks metrics benchmark worst notes"
        head = {"version": VERSION, "dtype": self.dtype.name, "shape": list(self.error.shape)}
        return head | {name: plain(getattr(self, name)) for name in names.split()}

    def __repr__(self) -> str:
        return f"<Comparison: {'passes' if self.passed else 'fails'} {self.standard}>"


def compare(
    actual: object,
    golden: object,
    benchmark: object = None,
    *,
    standard: str | None = None,
    tiling: object = None,
    dtype: FormatLike | None = None,
    k: int | None = None,
) -> Comparison:
    """Measure an output against a golden, and judge it by the Ascend precision standards.

    Absent cells are left out. Where a dump's text lost bits, a value counts as the closest one
    that prints the same, so print rounding is never a mismatch. An inf or NaN agrees only with
    the same in the golden, or with a golden that overflows the output type.

    Args:
        actual: The device's output: an array, a masked array, a CPU torch tensor or a dump
            record. Flat data and records take the golden's shape, which L1 and L0C records need.
        golden: The reference, best in higher precision.
        benchmark: The same computation in the same precision on a CPU or GPU. It adds the
            standards "ratio_l0", "ratio_l1" and "ratio_l2".
        standard: The one that decides `passed`: "exact", "mixed_tolerance", "mere_mare",
            "dual_hundredth", "dual_thousandth", "dual_ten_thousandth", "verify_result",
            "verify_result_strict", "close", "catlass", "ulp", "cosine", "one_code" or a ratio.
            The default is "ratio_l1" with a benchmark, else "mixed_tolerance"; "one_code" for
            8-bit types that it does not cover, and "exact" for the rest.
        tiling: A Tiling or Schedule. It draws the tile grid and names each element's cores.
        dtype: The type whose limits apply, if not that of `actual`. "hf32" has its own.
        k: The matmul's K, which "catlass" needs. A tiling gives it too.

    Returns:
        A `Comparison`, true if it passed. `.checks` has the verdict of every standard.

    Example:
        >>> compare(np.float16([1, 2, 3]), np.array([1, 2, 3.5])).passed
        False
    """
    schedule = _schedule(tiling)
    shape = _common_shape(actual, golden, schedule)
    if len(shape) == 1:
        check_same_order(actual, golden, benchmark)
    got, wanted = observe(actual, "actual", shape), observe(golden, "golden", shape)
    other = None if benchmark is None else observe(benchmark, "benchmark", shape)
    sides = [side for side in (got, wanted, other) if side is not None]
    present = np.logical_and.reduce([side.present for side in sides])
    if not present.any():
        raise AscvizError("No element is present on every side, so there is nothing to compare.")
    format = got.format if dtype is None else get_format(dtype)
    if k is not None:
        k = check_int("k", k)
    elif schedule:
        k = schedule.k

    with np.errstate(all="ignore"):
        errors = Errors.between(got, wanted, present, format)
        others = Errors.between(other, wanted, present, format) if other else None
        # An infinite error in the benchmark would excuse any error in the output.
        checks = judge(Evidence(errors, others.finite() if others else None, k))
        metrics = errors.metrics, others.metrics if others else None
    error, ulps = _spread(errors.absolute, present), _spread(errors.ulps, present)
    worst = tuple(
        Element(
            at,
            float(got.values[at]),
            float(wanted.values[at]),
            float(error[at]),
            float(ulps[at]),
            schedule.block_at(*at).cores if schedule else (),
        )
        for at in largest(error, WORST_LISTED)
    )
    result = Comparison(
        usual_standard(checks),
        checks,
        *metrics,
        worst,
        got.values.copy(),
        wanted.values.copy(),
        error,
        ulps,
        format,
        schedule,
        (*limitations(present, *sides), *_widening(got, wanted, format)),
    )
    return result if standard is None else result.under(standard)


def largest(values: Array, count: int) -> list[tuple[int, ...]]:
    """Where the largest positive values are, the largest first."""
    flat = values.ravel()
    places = np.flatnonzero(flat > 0)
    if places.size > count:
        places = np.sort(places[np.argpartition(flat[places], -count)[-count:]])
    places = places[np.argsort(-flat[places], kind="stable")]
    return [tuple(map(int, np.unravel_index(place, values.shape))) for place in places]


def limitations(present: Array, *sides: Observed) -> tuple[str, ...]:
    """Sentences on absent cells and lost digits."""
    notes = []
    if absent := present.size - np.count_nonzero(present):
        notes.append(f"{absent:,} of {present.size:,} cells are absent and were left out.")
    slacks = [side.slack for side in sides if side.slack is not None]
    if slacks:
        notes.append(
            f"Printing lost bits, so equality cannot be proved: differences up to "
            f"{sum(slack.max() for slack in slacks):.1g} are not counted. "
            "A binary dump keeps every bit."
        )
    return tuple(notes)


def _widening(got: Observed, wanted: Observed, format: Format) -> tuple[str, ...]:
    """A hint, if a 16-bit output is being held to the limits of the type that it was widened to."""
    half = widened_from(got.values, wanted.values) if format.bits >= 32 else None
    if half is None or format.is_integer:
        return ()
    return (f'Every value fits {half}. If the device wrote that, pass dtype="{half}".',)


def _schedule(tiling: object) -> Schedule | None:
    if tiling is None or isinstance(tiling, Schedule):
        return tiling
    if isinstance(tiling, Tiling):
        return build_schedule(tiling)
    raise AscvizError(f"tiling must be a Tiling or a Schedule, not {type(tiling).__name__}.")


def _common_shape(actual: object, golden: object, schedule: Schedule | None) -> tuple[int, ...]:
    if schedule:
        return schedule.m, schedule.n
    return max(shape_of(golden, "golden"), shape_of(actual, "actual"), key=len) or (1,)


def _spread(values: Array, present: Array) -> Array:
    if values.size == present.size:
        return values.reshape(present.shape)
    full = np.full(present.shape, np.nan)
    full[present] = values
    return full
