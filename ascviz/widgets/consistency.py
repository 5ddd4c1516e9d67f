"""The consistency view: one row at every position, or in batches of several sizes."""

from typing import Any

from ..plots.consistency import Consistency, both_levels, case_name, telling_pick
from ..render.values import describe
from ..studies.consistency import (
    BatchConsistency,
    RowConsistency,
    batch_consistency,
    row_consistency,
)
from . import controls
from .calls import Call, Expression, Given
from .explorer import view_of
from .problem import DEFAULTS, Problem
from .spots import Spot
from .view import View

BATCH_SIZES = (1, 16, 128, 256, 512, 1024)


class ConsistencyView(View):
    """Strong or batch consistency, off and on. The last two rows clicked are compared."""

    title = "Row consistency"
    hint = "Click two rows to compare them."
    shares = tuple(DEFAULTS)

    def __init__(self, problem: Problem | None = None, result: Consistency | None = None) -> None:
        self.pick: tuple[tuple[int, int], int] | None = None
        self._given = result and Given("study", result)
        own = [self._pool] = [controls.pooling()]
        if result:
            self.shares = ()
        else:
            self.across = controls.choice(
                "Same row across",
                ["positions", "batch sizes"],
                "positions",
                "Across batch sizes, the planner chooses the K slices for each M",
            )
            self.k_shift = controls.k_shift(not problem or problem.brought.k_shift is not False)
            own = [self.across, self.k_shift, *own]
        super().__init__(problem, own)

    def call(self) -> Expression:
        if self._given:
            return self._given
        problem = self.problem
        self.k_shift.disabled = not problem.shiftable
        k_shift = self.k_shift.value and not self.k_shift.disabled
        a, b = problem.operands(m=1)
        row = a.item(0).named("row") if problem.brought.operands else a
        if self.across.value == "positions":
            kernel = problem.kernel(k_shift=k_shift)
            return Call(row_consistency, row, b, kernel, m=problem.m, determinism=1).named("study")
        kernel = problem.kernel(k_shift=k_shift, split_k="auto", tiling=None)
        sizes = sorted({*BATCH_SIZES, problem.m})
        return Call(batch_consistency, row, b, kernel, sizes=sizes, determinism=2).named("study")

    def options(self) -> dict[str, Any]:
        cases, width = len(self.result.classes), self.result.outputs.shape[1]
        if self.pick and (max(self.pick[0]) >= cases or self.pick[1] >= width):
            self.pick = None
        rows, col = self.pick or (None, None)
        return {"rows": rows, "col": col, "pool": self._pool.value}

    def _study(self, spot: Spot) -> Consistency:
        return both_levels(self.result)[spot.panel.key == "on"]

    def hover(self, spot: Spot) -> str:
        if spot.panel.link != "C" or spot.index is None:
            return spot.text
        study = self._study(spot)
        at = study.classes[spot.row], spot.col
        distance = f"{study.class_ulp[at]:,.0f} ULP from {case_name(study, 0)}"
        place = f"{case_name(study, spot.row)}, column {spot.col}"
        return f"{place}: {distance}\n{describe(study.outputs[at])}"

    def click(self, spot: Spot) -> None:
        if spot.panel.link == "C":
            older, newer = self.pick[0] if self.pick else telling_pick(self.result)[0][::-1]
            self.pick = (older if newer == spot.row else newer, spot.row), spot.col
            self.refresh()
            super().click(spot)

    def traces(self, spot: Spot) -> dict[str, Expression]:
        rows, col = self.pick or telling_pick(self.result)
        study, call = self._study(spot), self.call()
        if study is not self.result:
            call = call.method("at_level", study.launch.level)
        return {case_name(study, row): call.method("trace", row, col) for row in rows}


@view_of.register
def _(result: RowConsistency | BatchConsistency) -> View:
    return ConsistencyView(result=result)
