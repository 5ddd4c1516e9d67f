"""What `av.diagnose` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...hardware import Array, Format
from ...json_data import DICT_VERSION, json_data_of
from ...result import OUTCOME_OF, Outcome, Verdict, VerdictWord
from ...schedule import Schedule
from ...wording import counted, first_lines
from .. import causes
from ..evidence import ALL, Evidence, Tile, Window, name_cores
from .orders import Order, best_orders
from .scan import gathered
from .setup import Setup
from .tolerance import Tolerance

CAUSES = ("narrow-accumulator", "narrowed-inputs", *causes.CAUSES)
_LISTED = 5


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
class Diagnosis(Verdict):
    """Whether an output differs from the exact product by a fault or by rounding.

    It is true only for "rounding". Arrays have the output's shape, while tiles and sentences count
    rows through all batches. `expected`, `bound`, `score` and `orders` are computed when first
    read, from the caller's operands.

    Attributes:
        verdict: "rounding", "fault", or "inconclusive" where the data cannot tell.
        cause: For a fault, one of `CAUSES`. Otherwise None.
        detail: What happened, or why the data cannot tell, in words.
        explanations: Each confirmed cause, with its numbers and what usually lies behind it.
        tolerance: An rtol and atol for these operands, from the bound on rounding.
        row_atol: An atol for each row, which broadcasts against the output.
        present, due: How many outputs were there to judge, and how many should be.
        stages: For a dump, the records checked, from L1 to GM.
        assumed: The rounding that was allowed for, though the kernel does not state it.
        notes: What else the reader should know.
        taken: For a folder, how its files were read.
        evidence: The operands, the output and the suspects, with batches stacked in rows.
    """

    verdict: VerdictWord
    cause: str | None
    detail: str
    explanations: tuple[causes.Cause, ...]
    tolerance: Tolerance
    row_atol: Array
    present: int
    due: int
    assumed: tuple[str, ...]
    notes: tuple[str, ...]
    evidence: Evidence
    setup: Setup
    shape: tuple[int, ...]
    stages: tuple[Stage, ...] = ()
    taken: str = ""

    @property
    def outcome(self) -> Outcome:
        return OUTCOME_OF[self.verdict]

    @property
    def suspect(self) -> Array:
        """True where rounding does not explain the output."""
        return self.evidence.suspect.reshape(self.shape)

    @property
    def tiles(self) -> tuple[Tile, ...]:
        """The tiles that hold suspects, those with the most first."""
        return self.evidence.tiles

    @property
    def cores(self) -> tuple[int, ...]:
        """The cores that worked on suspect tiles."""
        return tuple(sorted({core for tile in self.tiles for core in tile.cores}))

    @property
    def dtype(self) -> Format:
        """The output's type on the device."""
        return self.evidence.format

    @property
    def schedule(self) -> Schedule | None:
        """The tiles and cores, if the kernel gave them."""
        return self.evidence.schedule

    @cached_property
    def actual(self) -> Array:
        """The output as float64. NaN where absent."""
        return self.evidence.actual(ALL, ALL).reshape(self.shape)

    @cached_property
    def expected(self) -> Array:
        """The exact result, as float64."""
        return self._whole(lambda window: window.exact, 0.0)

    @cached_property
    def bound(self) -> Array:
        """How far legitimate rounding can move each output from `expected`."""
        return self._whole(lambda window: window.bound, 0.0)

    @cached_property
    def score(self) -> Array:
        """Each error over the bound, with the last conversion taken out of both. NaN if absent."""
        return self._whole(lambda window: window.score, np.nan)

    @property
    def orders(self) -> tuple[Order, ...]:
        """For rounding, the summation orders that reproduce the most bits."""
        return self._orders[0]

    @property
    def order(self) -> Order | None:
        """The first of those, if it stands out."""
        orders, stands_out = self._orders
        return orders[0] if stands_out else None

    @property
    def stage(self) -> str | None:
        """The first memory whose dump is wrong: "L1", "L0C", "GM" or None."""
        return next((stage.position for stage in self.stages if stage.wrong), None)

    @property
    def summary(self) -> str:
        label = self.verdict.capitalize() + (f" ({self.cause})" if self.cause else "")
        sentences = [f"{label}: {self.detail}."]
        sentences += [f"Also ({x.cause}): {x.detail}." for x in self._headlines[1:]]
        if self.tiles:
            count = np.count_nonzero(self.evidence.suspect)
            sentences.append(f"Suspect: {count:,} of {self.due:,} outputs, {self._where}.")
        if self.stage:
            sentences.append(f"The first wrong stage is {self.stage}.")
        if self.verdict == "rounding":
            if self.present < self.due:
                sentences.append(f"Only {self.present:,} of {self.due:,} outputs are present.")
            sentences.append(f"Test with {self.tolerance}.")
        return " ".join([*sentences, self.taken]).rstrip()

    @property
    def findings(self) -> dict[str, list[str]]:
        """What backs the summary: a few lines under each heading that has any."""
        stages = sorted(self.stages, key=lambda stage: not stage.wrong)
        sections = {
            "Suspect tiles": [f"{x}: {counted(x.suspects, 'suspect')}" for x in self.tiles],
            "Causes": [self._cause_line(x) for x in self.explanations],
            "Where to look": list(dict.fromkeys(f"{x.advice}." for x in self.explanations)),
            "Stages": list(map(str, stages)),
            "Summation order": self._order_lines(),
        }
        sections = {name: first_lines(lines, _LISTED) for name, lines in sections.items()}
        return {k: lines for k, lines in (sections | {"Notes": list(self.notes)}).items() if lines}

    @property
    def report(self) -> str:
        """The summary and the findings, for a terminal."""
        sections = ("\n  ".join([f"{k}:", *lines]) for k, lines in self.findings.items())
        return "\n".join([self.summary, *sections])

    def to_dict(self) -> dict[str, Any]:
        """Everything but the arrays, as valid JSON data. Ranges become [start, stop]."""
        head = {"version": DICT_VERSION, "dtype": self.dtype.name, "shape": list(self.shape)}
        head["suspects"] = int(np.count_nonzero(self.evidence.suspect))
        names = (
            *("verdict", "outcome", "cause", "detail", "summary", "tolerance", "present", "due"),
            *("cores", "tiles", "explanations", "order", "orders", "stage", "stages", "notes"),
            "assumed",
            "taken",
        )
        return head | {name: json_data_of(getattr(self, name)) for name in names}

    def _whole(self, read: Callable[[Window], Array], fill: float) -> Array:
        return gathered(self.evidence, read, fill).reshape(self.shape)

    @cached_property
    def _orders(self) -> tuple[tuple[Order, ...], bool]:
        if self.verdict != "rounding":
            return (), False
        with np.errstate(all="ignore"):
            return best_orders(self.evidence, self.setup)

    @property
    def _headlines(self) -> list[causes.Cause]:
        """The widest explanation under each cause."""
        firsts: dict[str, causes.Cause] = {}
        for found in self.explanations:
            firsts.setdefault(found.cause, found)
        return list(firsts.values())

    @property
    def _where(self) -> str:
        rows, cols = (np.flatnonzero(self.evidence.suspect.any(axis)) for axis in (1, 0))
        cores = f" on {name_cores(self.cores)}" if self.cores else ""
        if len(rows) == len(cols) == 1:
            return f"at C[{rows[0]}, {cols[0]}]{cores}"
        if len(rows) == 1 < len(self.evidence.suspect):
            return f"in row {rows[0]}{cores}"
        if len(cols) == 1 < self.evidence.suspect.shape[1]:
            return f"in column {cols[0]}{cores}"
        return f"in {len(self.tiles):,} tiles{cores}" if self.tiles[1:] else f"in {self.tiles[0]}"

    def _cause_line(self, found: causes.Cause) -> str:
        line = f"{found.cause} accounts for {found.reproduced:.0%} of the suspects"
        return line if found in self._headlines else f"{line}: {found.detail}"

    def _order_lines(self) -> list[str]:
        if self.order is None:
            return ["none of those tried stands out"] if self.orders else []
        best = self.order.matched, self.order.sampled
        equals = [x for x in self.orders[1:] if (x.matched, x.sampled) == best]
        first = f"{self.order}: {best[0]:.0%} of {best[1]} sampled outputs, bit for bit"
        return [first, *(f"equally: {order}" for order in equals)]
