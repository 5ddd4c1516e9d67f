"""A sweep's result: the table, the best trade-offs and the cheapest point that is good enough."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

from ...errors import AscvizError, check_choice
from ...hardware import Format, get_chip, get_format
from ...origin import recorded
from ...result import Outcome, Verdict
from .grid import listed
from .measuring import STANDARDS
from .points import SETTINGS, Point

if TYPE_CHECKING:
    import pandas

Standard: TypeAlias = str | float


def check_standard(standard: object) -> Standard:
    """A standard's name, or a largest allowed `row_error`."""
    if isinstance(standard, Real) and not isinstance(standard, bool) and float(standard) >= 0:
        return float(standard)
    if isinstance(standard, str) and standard in STANDARDS:
        return standard
    raise AscvizError(
        f"standard={standard!r} is not one that a sweep can judge. Give the largest relative error "
        f"that you accept, such as 0.01, or one of {', '.join(STANDARDS)}."
    )


def meets(point: Point, standard: Standard) -> bool:
    if isinstance(standard, str):
        return point.passes.get(standard, False)
    return point.row_error <= standard


def cost_of(point: Point) -> float:
    """The time in microseconds, or in cycles on a chip without published timings."""
    return point.cycles if math.isnan(point.time_us) else point.time_us


def cost_text(point: Point) -> str:
    cost, unit = cost_of(point), "cycles" if math.isnan(point.time_us) else "µs"
    return f"{cost:,.{0 if cost >= 100 else 1}f} {unit}"


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Verdict):
    """A tidy table with one `Point` for each configuration. Iterate over it, or index it.

    It passes, and is true, if every point that can run has run and one of them meets `standard`.

    Attributes:
        standard: What `cheapest` asks for by default.
        limits: The type whose tolerances every point is held to.
        scaling: How narrow formats were scaled.
        notes: What a reader of the figures should know.
        fingerprint: Identifies the operands and shared settings, for `resume=`.
        is_selection: Whether `select` left some points out.
    """

    points: tuple[Point, ...]
    standard: Standard
    limits: Format
    scaling: str
    notes: tuple[str, ...]
    fingerprint: str
    is_selection: bool = False

    def __len__(self) -> int:
        return len(self.points)

    def __iter__(self) -> Iterator[Point]:
        return iter(self.points)

    def __getitem__(self, index: int) -> Point:
        return self.points[index]

    @property
    def interrupted(self) -> bool:
        """Whether some points were never run."""
        return any(point.status == "pending" for point in self)

    @property
    def outcome(self) -> Outcome:
        if not self.rivals() or any(point.status in ("pending", "failed") for point in self):
            return "inconclusive"
        return "fail" if self.cheapest() is None else "pass"

    def rows(self) -> list[dict[str, Any]]:
        """The table as plain dicts, ready for `csv.DictWriter` or any data frame."""
        return [point.row(STANDARDS) for point in self]

    def to_pandas(self) -> "pandas.DataFrame":
        """The table as a DataFrame, with a `passes_...` column for each standard."""
        try:
            import pandas
        except ImportError as error:
            raise AscvizError("pandas is not installed. Install it, or use .rows().") from error
        return pandas.DataFrame(self.rows())

    @recorded(".select")
    def select(self, **wanted: Any) -> "Sweep":
        """The points with these settings or this status. Each takes a value or a list."""
        points = self.points
        for name, given in wanted.items():
            check_choice("A setting", name, (*SETTINGS, "k", "status"))
            values = listed(name, given)
            if name in ("chip", "dtype", "out_dtype", "accumulator"):
                values = [(get_chip if name == "chip" else get_format)(x).name for x in values]
            points = tuple(point for point in points if getattr(point, name) in values)
        return replace(
            self, points=points, is_selection=self.is_selection or len(points) < len(self)
        )

    def rivals(self) -> dict[str, list[Point]]:
        """The finished points at the largest K, in groups whose costs can be compared.

        Chips with published timings come first, under "". Each other chip is under its name.
        """
        depth = max((point.k for point in self), default=0)
        groups: dict[str, list[Point]] = {"": []}
        for point in self:
            if point.status == "done" and point.k == depth:
                groups.setdefault(point.chip if math.isnan(point.time_us) else "", []).append(point)
        return {name: points for name, points in groups.items() if points}

    def front(self) -> list[Point]:
        """The best trade-offs, cheapest first: each has at least 1% less `row_error` than the last.

        Like `cheapest`, this looks at the first group of `rivals`, without what-if points.
        """
        return best_trade_offs(next(iter(self.rivals().values()), []))

    def cheapest(self, standard: Standard | None = None) -> Point | None:
        """The fastest configuration at the largest K that meets a standard, or None.

        `standard` is a name as in `av.compare`, or the largest `row_error` to accept. What-if
        points are left out. For a chip without published timings, call `select(chip=...)` first.
        """
        wanted = self.standard if standard is None else check_standard(standard)
        return cheapest_of(next(iter(self.rivals().values()), []), wanted)

    @property
    def varied(self) -> tuple[str, ...]:
        """The settings that it takes to tell the points apart. The dtype is always one."""
        points = [point for point in self if point.status != "refused"]

        def kinds(settings: list[str]) -> int:
            return len({point.label(tuple(settings)) for point in points})

        needed = list(SETTINGS)
        for name in ("out_dtype", "accumulator", "split_k", "determinism", "arithmetic", "chip"):
            fewer = [other for other in needed if other != name]
            needed = fewer if kinds(fewer) == kinds(needed) else needed
        return tuple(needed)

    def verdict(self, standard: Standard) -> str:
        """For each group of rivals, a sentence that names the cheapest to meet a standard."""
        goal = f"a limit of {standard:g} in every row" if isinstance(standard, float) else standard
        if standard in ("row_scaled", "mixed_tolerance", "mere_mare", "close", "catlass", "ulp"):
            goal = f"{standard} for {self.limits}"
        sentences = []
        for chip, points in self.rivals().items():
            where = f"At K = {points[0].k:,}" + (f" on a simulated {chip}" if chip else "")
            best = cheapest_of(points, standard)
            lead = f"the cheapest that meets {goal} is"
            if best is None:
                best = min(points, key=lambda point: (point.what_if, point.row_error))
                lead = f"none of the {self._scope} points meets {goal}; the nearest is"
                if any(meets(point, standard) for point in points):
                    lead = f"only what-if points meet {goal}; the nearest is"
            source = f", mostly from {best.dominant} rounding" if best.dominant else ""
            error = f"error {best.error:.2g} ({best.row_error:.2g} in the worst row){source}"
            if math.isinf(best.error):
                error = "it overflows"
            sentences.append(
                f"{where}, {lead} {best.label(self.varied)}: about {cost_text(best)}, and {error}."
            )
        return " ".join(sentences) or "No point at the largest K has a result."

    @property
    def _scope(self) -> str:
        if self.is_selection:
            return "selected"
        return "finished" if self.outcome == "inconclusive" else "swept"

    @property
    def gaps(self) -> str:
        """Sentences on the points that have no figures, if there are any."""
        counts, sentences = Counter(point.status for point in self), []
        for status, verb in (("refused", "cannot run"), ("failed", "failed")):
            if counts[status]:
                first = self.select(status=status)[0]
                reason = first.reason.partition(". ")[0].rstrip(".")
                sentences.append(
                    f"{counts[status]} of {len(self)} points {verb} "
                    f"(the first, {first.dtype} at K = {first.k:,}: {reason})."
                )
        if counts["pending"]:
            sentences.append(
                f"Interrupted with {counts['pending']} of {len(self)} points to go: "
                "pass this as resume= to finish."
            )
        return " ".join(sentences)

    @property
    def summary(self) -> str:
        sentences = [self.verdict(self.standard), self.gaps, *self.notes]
        if self.outcome == "inconclusive":
            sentences.insert(0, "Inconclusive: some points have no result.")
        return " ".join(filter(None, sentences))


def _by_cost(points: Sequence[Point]) -> list[Point]:
    real = (point for point in points if not point.what_if)
    return sorted(real, key=lambda point: (cost_of(point), point.row_error, -point.determinism))


def cheapest_of(points: Sequence[Point], standard: Standard) -> Point | None:
    return next((point for point in _by_cost(points) if meets(point, standard)), None)


def best_trade_offs(points: Sequence[Point]) -> list[Point]:
    front: list[Point] = []
    for point in _by_cost(points):
        if point.row_error < (0.99 * front[-1].row_error if front else math.inf):
            front.append(point)
    return front
