"""What `av.diagnose` returns."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...dump.record import counted
from ...hardware import Array, Format
from ...result import Result
from ...schedule import Schedule
from ..compare.plain import VERSION, plain

CAUSES = (
    *("k-tail", "tile-missing", "tile-copy", "layout", "transposed", "bias", "stale-output"),
    *("narrowed-inputs", "saturation", "unknown"),
)
_LISTED = 5


@dataclass(frozen=True)
class Tile:
    """A tile that holds suspects. Without a tiling it is a 16-aligned rectangle, with no cores."""

    rows: range
    cols: range
    cores: tuple[int, ...]
    suspects: int

    def __str__(self) -> str:
        place = f"C[{self.rows.start}:{self.rows.stop}, {self.cols.start}:{self.cols.stop}]"
        return f"{place} on {name_cores(self.cores)}" if self.cores else place


@dataclass(frozen=True)
class Explanation:
    """A simulated fault, and the share of the suspects that it reproduces."""

    cause: str
    detail: str
    reproduced: float


@dataclass(frozen=True)
class Tolerance:
    """For `np.allclose(actual, golden, rtol, atol)`, with a golden that may be rounded too."""

    rtol: float
    atol: float

    def __str__(self) -> str:
        return f"rtol={self.rtol:g}, atol={self.atol:g}"


@dataclass(frozen=True)
class Order:
    """A way of summing, and the share of `sampled` outputs whose bits it reproduces."""

    matched: float
    sampled: int
    split_k: int
    atomic: bool
    k_shift: bool
    accumulator: str
    group: int
    rounding: str
    align_bits: int | None

    def __str__(self) -> str:
        split = "no split" if self.split_k == 1 else f"{self.split_k} K slices"
        adder = f"a {self.accumulator} accumulator, {counted(self.group, 'product')} a rounding"
        adder += f", truncated {self.align_bits} bits down" if self.align_bits else ""
        shift = "K shift" if self.k_shift else "no K shift"
        return f"{split}{' added atomically' * self.atomic}, {shift} and {adder}"


@dataclass(frozen=True)
class Stage:
    """One dumped record, checked against the simulated intermediate.

    Attributes:
        position: "L1", "L0C" or "GM".
        record: The record's name, and `index` its place in the dump.
        holds: What it was taken to be, such as "A[0:128, 0:64]".
        wrong: Its values that are off by more than rounding, of `checked`.
    """

    position: str
    record: str
    index: int
    holds: str
    wrong: int
    checked: int

    def __str__(self) -> str:
        found = f"{self.wrong:,} of {self.checked:,} values wrong" if self.wrong else "right"
        return f"{self.record}, taken as {self.holds}: {found}"


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Result):
    """Whether an output differs from the exact product by a fault or by rounding.

    Attributes:
        verdict: "rounding", "fault", or "inconclusive" where the data cannot tell.
        cause: For a fault, one of `CAUSES`. Otherwise None.
        detail: What happened, or why the data cannot tell, in words.
        suspect: M x N, true where rounding does not explain the output.
        tiles: The tiles that hold suspects, those with the most first.
        explanations: The simulated faults that reproduce some suspects, the best first.
        actual, expected: The output and the exact result, as float64. NaN where absent.
        bound: How far legitimate rounding can move each output from `expected`.
        score: Each error over the most that rounding allows, with the last conversion taken out
            of both. Above 1 is suspect, and NaN is absent.
        tolerance: An rtol and atol for these operands, from the statistical bound on rounding.
        orders: For rounding, the summation orders that reproduce the most bits.
        order: The first of those, if it stands out.
        stages: For a dump, the records checked, from L1 to GM.
        dtype: The output's type on the device.
        schedule: The tiles and cores, if the kernel gave them.
        notes: What else the reader should know.
    """

    verdict: Literal["rounding", "fault", "inconclusive"]
    cause: str | None
    detail: str
    suspect: Array
    tiles: tuple[Tile, ...]
    explanations: tuple[Explanation, ...]
    actual: Array
    expected: Array
    bound: Array
    score: Array
    tolerance: Tolerance
    dtype: Format
    schedule: Schedule | None
    notes: tuple[str, ...]
    orders: tuple[Order, ...] = ()
    order: Order | None = None
    stages: tuple[Stage, ...] = ()

    @property
    def cores(self) -> tuple[int, ...]:
        """The cores that worked on suspect tiles."""
        return tuple(sorted({core for tile in self.tiles for core in tile.cores}))

    @property
    def stage(self) -> str | None:
        """The first memory whose dump is wrong: "L1", "L0C", "GM" or None."""
        return next((stage.position for stage in self.stages if stage.wrong), None)

    @property
    def summary(self) -> str:
        label = self.verdict.capitalize() + (f" ({self.cause})" if self.cause else "")
        sentences = [f"{label}: {self.detail}."]
        if self.tiles:
            where = f"in {self.tiles[0]}"
            if len(self.tiles) > 1:
                where = f"in {len(self.tiles):,} tiles"
                where += f" on {name_cores(self.cores)}" if self.cores else ""
            count = np.count_nonzero(self.suspect)
            sentences.append(f"Suspect: {count:,} of {self.suspect.size:,} outputs, {where}.")
        if self.stage:
            sentences.append(f"The first wrong stage is {self.stage}.")
        if self.verdict == "rounding":
            if 0 < (seen := np.count_nonzero(~np.isnan(self.score))) < self.score.size:
                sentences.append(f"Only {seen:,} of {self.score.size:,} outputs are present.")
            sentences.append(f"Test with {self.tolerance}.")
        return " ".join(sentences)

    @property
    def findings(self) -> dict[str, list[str]]:
        """What backs the summary: a few lines under each heading that has any."""
        stages = sorted(self.stages, key=lambda stage: not stage.wrong)
        sections = {
            "Suspect tiles": [f"{x}: {counted(x.suspects, 'suspect')}" for x in self.tiles],
            "Explanations tried": [
                f"{x.cause} reproduces {x.reproduced:.0%} of the suspects"
                + f": {x.detail}" * (x.detail != self.detail)
                for x in self.explanations
            ],
            "Stages": list(map(str, stages)),
            "Summation order": self._order_lines(),
        }
        shortened = {
            heading: lines[:_LISTED]
            + [f"and {len(lines) - _LISTED:,} more"] * (len(lines) > _LISTED)
            for heading, lines in sections.items()
        }
        return {k: lines for k, lines in (shortened | {"Notes": list(self.notes)}).items() if lines}

    def _order_lines(self) -> list[str]:
        if self.order is None:
            return ["none of those tried stands out"] * bool(self.orders)
        best = self.order.matched, self.order.sampled
        equals = [x for x in self.orders[1:] if (x.matched, x.sampled) == best]
        first = f"{self.order}: {best[0]:.0%} of {best[1]} sampled outputs, bit for bit"
        return [first, *(f"equally: {order}" for order in equals)]

    @property
    def report(self) -> str:
        """The summary and the findings, for a terminal."""
        sections = ("\n  ".join([f"{k}:", *lines]) for k, lines in self.findings.items())
        return "\n".join([self.summary, *sections])

    def to_dict(self) -> dict[str, Any]:
        """Everything but the arrays, as valid JSON data. Ranges become [start, stop]."""
        names = "verdict cause detail summary tolerance cores tiles explanations order orders"
        head = {"version": VERSION, "dtype": self.dtype.name, "shape": list(self.suspect.shape)}
        head["suspects"] = int(np.count_nonzero(self.suspect))
        return head | {x: plain(getattr(self, x)) for x in f"{names} stage stages notes".split()}

    def __repr__(self) -> str:
        return f"<Diagnosis: {self.verdict}{f', {self.cause}' if self.cause else ''}>"


def name_cores(cores: tuple[int, ...]) -> str:
    if len(cores) > 8:
        return f"{len(cores)} cores"
    return f"core{'s' * (len(cores) > 1)} {', '.join(map(str, cores))}"
