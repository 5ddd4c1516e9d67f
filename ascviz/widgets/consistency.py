"""The consistency view: one row at every position, or in batches of several sizes."""

from collections.abc import Collection, Mapping
from typing import Any

from ..ops import OperatorConsistency, OperatorStudy
from ..plots.consistency import Consistency, both_levels, case_name, telling_pick
from ..render import describe
from ..studies.consistency import (
    BatchConsistency,
    RowConsistency,
    batch_consistency,
    row_consistency,
)
from .base import Call, Expression, Problem, Spot, View, controls, view_of
from .base.problem import GROUPS
from .operator_cases import CONSISTENCY_CASES, POSITIONS, SIZES
from .study import MATMUL, StudyView

BATCH_SIZES = (1, 16, 128, 256, 512, 1024)


class ConsistencyView(StudyView):
    """Strong or batch consistency, off and on. The last two rows clicked are compared."""

    title = "Row consistency"
    hint = "Click rows to see how they were summed."
    shares = ("chip", "k_shift", "m", "split_k")
    cases = CONSISTENCY_CASES

    def __init__(
        self,
        problem: Problem | None = None,
        result: Consistency | OperatorConsistency | None = None,
        operator: str = MATMUL,
    ) -> None:
        self.pick: tuple[tuple[int, int], int] | None = None
        self._cured = False
        tip = "Across batch sizes, the planner tiles the matmul for each"
        self.across = controls.choice("Same row across", [], None, tip)
        super().__init__(problem, result, operator, first=[self.across])

    def operator_changed(self, _change: object = None) -> None:
        self.at = self.pick = None
        names = list(self.case.studies) if self.case else [POSITIONS, SIZES]
        controls.refill(self.across, {name: name for name in names}, names[0])
        self.across.disabled = len(names) == 1

    def call(self) -> Expression:
        if self.given:
            return self.given
        if self.case:
            return self.case_call(self.case, self.across.value)
        problem = self.problem
        a, b = problem.operands(m=1)
        row = a.item(0).named("row") if problem.own.operands else a
        if self.across.value == POSITIONS:
            kernel = problem.kernel()
            return Call(row_consistency, row, b, kernel, m=problem.m, determinism=1).named("study")
        kernel = problem.kernel(split_k="auto", tiling=None)
        sizes = sorted({*BATCH_SIZES, problem.m})
        return Call(batch_consistency, row, b, kernel, sizes=sizes, determinism=2).named("study")

    def ignores(self) -> Collection[str]:
        # Each batch size gets its own tiling, and levels 2 and 3 have no K shift.
        return ("split_k", "k_shift", *GROUPS["Tiling"]) if self.across.value == SIZES else ()

    def options(self) -> dict[str, Any]:
        if isinstance(self.result, OperatorStudy):
            return super().options()
        cases, width = self.map_shape
        if self.pick and (max(self.pick[0]) >= cases or self.pick[1] >= width):
            self.pick = None
        rows, col = self.pick or (None, None)
        return {"rows": rows, "col": col, "pool": self.pool.value, "cured": self._cured}

    def hover(self, spot: Spot) -> str:
        if spot.panel.link != "C" or spot.index is None:
            return super().hover(spot)
        study = both_levels(self.result)[spot.panel.key == "on"]
        at = study.classes[spot.row], spot.col
        distance = f"{study.class_ulp[at]:,.0f} ULP from {case_name(study, 0)}"
        place = f"{case_name(study, spot.row)}, column {spot.col}"
        return f"{place}: {distance}\n{describe(study.outputs[at])}"

    def click(self, spot: Spot) -> None:
        if spot.panel.link == "C":
            older, newer = self.pick[0] if self.pick else telling_pick(self.result)[0][::-1]
            self.pick = (older if newer == spot.row else newer, spot.row), spot.col
            self._cured = spot.panel.key == "on"
            self.refresh()
        super().click(spot)

    def traces(self, spot: Spot) -> Mapping[str, Expression]:
        if spot.panel.link != "C" or self.pick is None:
            return super().traces(spot)
        (rows, col), study, call = self.pick, both_levels(self.result)[self._cured], self.call()
        if study is not self.result:
            call = call.method("at_level", study.launch.level)
        return {case_name(study, row): call.method("trace", row, col) for row in rows}


@view_of.register
def _(result: RowConsistency | BatchConsistency | OperatorConsistency) -> View:
    return ConsistencyView(result=result)
