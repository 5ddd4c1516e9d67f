"""One pass over an output, a block at a time, that feeds every standard."""

from dataclasses import dataclass, field

import numpy as np

from ...hardware import FORMATS, Array, Format
from ...progress import track
from .blocks import Part, Sides, blocks
from .metrics import Errors, Metrics, count
from .observed import Stored
from .standards import ROW_SCALED, Check, StandardsTally
from .tolerance import ROW_MARGIN, DefaultStandard, Shares, column_factors

LISTED = 10


@dataclass
class Leaders:
    """The flat places of the largest positive values so far: the largest, then earliest, first."""

    places: Array = field(default_factory=lambda: np.empty(0, int))
    values: Array = field(default_factory=lambda: np.empty(0))

    def add(self, start: int, values: Array) -> None:
        new = np.flatnonzero(values > (self.values[-1] if len(self.values) == LISTED else 0))
        if len(new) > LISTED:
            new = new[values[new] >= np.partition(values[new], -LISTED)[-LISTED]]
        places = np.concatenate([self.places, start + new])
        values = np.concatenate([self.values, values[new]])
        order = np.argsort(-values, kind="stable")[:LISTED]
        self.places, self.values = places[order], values[order]


@dataclass
class Excess:
    """How an output stands against a `DefaultStandard`."""

    tolerance: DefaultStandard
    beyond: int = 0
    drifting: int = 0
    blurred: int = 0
    unscaled: int = 0
    has_numbers: bool = False
    furthest: Leaders = field(default_factory=Leaders)

    def add(self, start: int, shares: Shares) -> None:
        self.beyond += count(shares.values > 1)
        self.drifting += shares.drifting
        self.blurred += shares.blurred
        self.unscaled += shares.unscaled
        self.has_numbers |= shares.has_numbers
        self.furthest.add(start, shares.values)

    @property
    def doubt(self) -> str:
        """Why being within the tolerance proves too little. Empty if it is enough."""
        if not self.has_numbers:
            return "both sides are all NaN"
        if self.blurred:
            return f"printing lost more of {self.blurred:,} values than their tolerance"
        if self.unscaled:
            return (
                f"{self.unscaled:,} small values stand where the golden is all zeros, which gives "
                "no scale to judge them by. A benchmark would"
            )
        return ""

    @property
    def suspects(self) -> Array:
        """The flat places that are furthest off. If any is past the tolerance, only such."""
        return self.furthest.places[: self.beyond or None]

    def check(self, compared: int) -> Check:
        most = self.furthest.values.max(initial=0)
        detail = f"the errors reach {100 * most:.3g}% of the tolerance"
        if not most:
            detail = "every element is the golden, rounded"
        if self.beyond:
            detail = f"{self.beyond:,} of {compared:,} elements are past the tolerance"
            detail += f", by up to {most:,.3g} times" if np.isfinite(most) else ""
        if self.drifting:
            rows = "1 row is" if self.drifting == 1 else f"{self.drifting:,} rows are"
            detail += f"; {rows} off as a whole, and so held to 1/{ROW_MARGIN} of it"
        return Check(ROW_SCALED, not self.beyond, detail)


@dataclass
class PassTotals:
    """What one pass gathers. `slack` is the most that printing can hide in one element."""

    tally: StandardsTally
    excess: Excess | None
    worst: Leaders = field(default_factory=Leaders)
    slack: float | None = None

    def checks(self) -> dict[str, Check]:
        own = {ROW_SCALED: self.excess.check(self.tally.output.compared)} if self.excess else {}
        return own | self.tally.checks()


def survey(
    sides: Sides, format: Format, k: int | None, tolerance: DefaultStandard | None
) -> PassTotals:
    """Judge by the vendor's standards for `format`, and by `tolerance`."""
    found = PassTotals(StandardsTally(format, k), Excess(tolerance) if tolerance else None)
    for block in track(list(blocks(sides.shape)), "Comparing"):
        part = sides.part(block)
        errors = Errors.between(part.actual, part.golden, format)
        theirs = part.benchmark and Errors.between(part.benchmark, part.golden, format)
        found.tally.add(errors.only(part.present), theirs.only(part.present) if theirs else None)
        found.worst.add(block.start, np.where(part.present, errors.absolute, 0))
        if found.excess:
            found.excess.add(block.start, found.excess.tolerance.shares(part, errors))
        if slacks := _slacks(part):
            found.slack = max(found.slack or 0.0, sum(slacks))
    return found


def judged_unrounded(
    actual: Array, golden: Array, format: Format, k: int
) -> tuple[Metrics, dict[str, Check]]:
    """Hold float64 values to a type's precision, with no room for its range or subnormals."""
    sides = Sides(golden.shape, Stored(actual).flat(), Stored(golden).flat())
    found = survey(
        sides, format, k, DefaultStandard(format, FORMATS["float64"], column_factors(sides))
    )
    checks = found.checks()
    if found.excess and found.excess.doubt:
        checks[ROW_SCALED] = Check(ROW_SCALED, False, found.excess.doubt)
    return found.tally.output.metrics, checks


def excess_over(sides: Sides, tolerance: DefaultStandard) -> Excess:
    """Judge by `tolerance` alone."""
    excess = Excess(tolerance)
    for block in track(list(blocks(sides.shape)), f"Comparing as {tolerance.format}"):
        part = sides.part(block)
        errors = Errors.between(part.actual, part.golden, tolerance.grain)
        excess.add(block.start, tolerance.shares(part, errors))
    return excess


def _slacks(part: Part) -> list[float]:
    sides = part.actual, part.golden, part.benchmark
    return [float(side.slack.max()) for side in sides if side and side.slack is not None]
