"""The run-to-run variance view."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..hardware import bits_of
from ..ops import OperatorVariance
from ..plots.levels import off_and_on
from ..plots.variance import widest
from ..schedule import Determinism
from ..studies.variance import Variance, variance
from .base import Call, Expression, Problem, Spot, View, controls, view_of
from .operator_cases import RUNS, VARIANCE_CASES
from .study import MATMUL, StudyView, spread_text


class VarianceView(StudyView):
    """Determinism off and on. Click an element for its runs, and a run for its trace."""

    title = "Run-to-run variance"
    hint = "Click an element to see how it was summed."
    shares = ("chip", "split_k", "k")
    cases = VARIANCE_CASES

    def __init__(
        self,
        problem: Problem | None = None,
        result: Variance | OperatorVariance | None = None,
        operator: str = MATMUL,
    ) -> None:
        self._seed, self._cured = 0, False
        self.runs = controls.slider("Runs", 20, 2, 200)
        again = controls.button("Run again", self.run_again, "Draw new orders of arrival")
        super().__init__(problem, result, operator, own=[self.runs, again])

    def run_again(self) -> None:
        """Repeat the study on the same operands, with new orders of arrival."""
        self._seed += 1
        self.refresh()

    def call(self) -> Expression:
        if self.given:
            return self.given
        runs = {"runs": self.runs.value, "seed": self._seed}
        if self.case:
            return self.case_call(self.case, RUNS, **runs)
        operands = *self.problem.operands(), self.problem.kernel()
        return Call(variance, *operands, **runs, determinism=0).named("study")

    def options(self) -> dict[str, Any]:
        is_cured = self._cured and isinstance(self.result, Variance)
        return super().options() | ({"cured": True} if is_cured else {})

    def _study(self) -> Variance:
        study: Variance = off_and_on(self.result, Determinism.DETERMINISTIC)[self._cured]
        return study

    def hover(self, spot: Spot) -> str:
        if spot.panel.link != "C" or spot.index is None:
            return super().hover(spot)
        both = off_and_on(self.result, Determinism.DETERMINISTIC)
        return spread_text(both[spot.panel.key == "on"], "C", spot)

    def click(self, spot: Spot) -> None:
        if spot.panel.link == "C":
            self.at, self._cured = (spot.row, spot.col), spot.panel.key == "on"
            self.refresh()
        super().click(spot)

    def traces(self, spot: Spot) -> Mapping[str, Expression]:
        if not isinstance(self.result, Variance):
            return super().traces(spot)
        if spot.panel.key == "histogram":
            return {}
        at, study = self.at or widest(self.result), self._study()
        bits = bits_of(study.element(*at).values)
        unlike_first = int(np.argmax(bits != bits[0])) or min(1, study.runs - 1)
        other = spot.row if spot.panel.key == "arrivals" and spot.row else unlike_first
        call = self.call()
        if study is not self.result:
            call = call.method("at_level", study.launch.level)
        return {f"run {run}": call.method("trace", *at, run=run) for run in (0, other)}


@view_of.register
def _(result: Variance | OperatorVariance) -> View:
    return VarianceView(result=result)
