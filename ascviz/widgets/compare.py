"""The comparison view: an output against a golden, from a result or from the user's files."""

from os import PathLike
from typing import Any

import numpy as np

from ..dump import Dump
from ..errors import check_choice
from ..plots.compare import MEASURES
from ..plots.dump import stitched_with
from ..schedule import Schedule
from ..verdicts.compare import Comparison, compare
from ..verdicts.evidence import name_cores
from .base import Call, Expression, FileBox, Given, Hover, Spot, View, controls, roles, view_of

FilePath = str | PathLike[str] | None


class CompareView(View):
    """Shows `result` until files are added. The keywords fill in the controls."""

    title = "Compare"

    def __init__(
        self,
        result: Comparison | None = None,
        *,
        actual: FilePath = None,
        golden: FilePath = None,
        benchmark: FilePath = None,
        tiling: FilePath = None,
        measure: str = "tolerance",
        pool: str = "largest",
    ) -> None:
        self._given = None if result is None else Given("comparison", result)
        self._has_tiles = False
        measures = {label: name for name, label in MEASURES.items()}
        self.measure = controls.choice("Show", measures, check_choice("measure", measure, MEASURES))
        self.pool = controls.Pooling(pool)
        self.standard = controls.choice("Standard", {"the usual one": None}, None)
        self.partial = controls.partial()
        self.stitch = controls.stitch(False)
        self.k = controls.Blank("K", None, "unknown", 76)
        self.k.tooltip = "The matmul's K, for the catlass standard"
        listed = roles.OUTPUT, roles.GOLDEN, roles.BENCHMARK, roles.TILING
        files = FileBox(listed, "Drop the output and the golden, type a path, or paste")
        for role, path in zip(listed, (actual, golden, benchmark, tiling), strict=True):
            files.put(role.name, path)
        own = [self.standard, self.measure, self.partial, self.stitch]
        super().__init__(None, own, more=[self.k, self.pool], files=files)

    def call(self) -> Expression:
        usual = self._given if self._given and not self.files.rows else self._from_files()
        # Only the standards that apply to these types and files are offered.
        names, chosen = self.evaluator.run(usual).checks, self.standard.value
        chosen = chosen if chosen in names else None
        controls.refill(self.standard, controls.with_blank("the usual one", names), chosen)
        return usual.method("under", chosen) if chosen else usual

    def _from_files(self) -> Expression:
        self._has_tiles = False
        self.files.need("actual", "golden")
        actual, golden, benchmark = map(self._values, ("actual", "golden", "benchmark"))
        settings = {"k": self.k.number, "partial": self.partial.value or None}
        return Call(compare, actual, golden, benchmark, tiling=self.files.get("tiling"), **settings)

    def _values(self, role: str) -> Expression | None:
        """A file's tensor, or the chosen record of its dump."""
        call = self.files.get(role)
        if call is None or not isinstance(dump := self.evaluator.run(call), Dump):
            return call
        self._has_tiles = True
        record = call.item(self.files.record(role, dump))
        if not self.stitch.value:
            return record
        return Call(stitched_with, call, record, *self.files.need("tiling"))

    def options(self) -> dict[str, Any]:
        return {"measure": self.measure.value, "pool": self.pool.value}

    def hides(self) -> list[controls.Control]:
        if not self.files.rows:
            waiting = [] if self._given else [self.standard, self.measure, self.pool]
            return [self.partial, self.stitch, self.k, *waiting]
        return [] if self._has_tiles else [self.stitch]

    def hover(self, spot: Spot) -> Hover | str:
        result: Comparison = self.result
        if spot.panel.key != "error" or not isinstance(spot.index, tuple):
            return spot.text
        shape = result.shape
        at = tuple(map(int, np.unravel_index(spot.row * shape[-1] + spot.col, shape)))
        found = result.element(at)
        if np.isnan(found.error):
            return f"{list(at)} is absent"
        return (
            f"{list(at)}{owners(result.schedule, spot)}\nactual {found.actual:.9g}\n"
            f"golden {found.golden:.9g}\nerror {found.error:.3g}, {found.ulp:.3g} ULP\n"
            f"{result.share[at]:.3g} times the tolerance"
        )

    def close(self) -> None:
        super().close()
        self._given = None


def owners(schedule: Schedule | None, spot: Spot) -> str:
    """The cores that computed the hovered element, to follow its index. Batches are stacked."""
    cores = schedule.block_at(spot.row % schedule.m, spot.col).cores if schedule else ()
    return f" on {name_cores(cores)}" if cores else ""


view_of.register(Comparison, CompareView)
