"""The run-to-run variance view."""

from typing import Any

import numpy as np

from ..hardware import bits_of
from ..plots.levels import off_and_on
from ..plots.variance import widest
from ..render.values import describe, value_text
from ..schedule import Determinism
from ..studies.variance import Variance, variance
from . import controls
from .calls import Call, Expression, Given
from .explorer import view_of
from .problem import DEFAULTS, Problem
from .spots import Spot
from .view import View


class VarianceView(View):
    """Determinism off and on. Click an element for its runs, and a run for its trace."""

    title = "Run-to-run variance"
    hint = "Click an element for its runs and their traces."
    shares = tuple(DEFAULTS)

    def __init__(self, problem: Problem | None = None, result: Variance | None = None) -> None:
        self.at: tuple[int, int] | None = None
        self._given = result and Given("study", result)
        self._seed = 0
        own = [self._pool] = [controls.pooling()]
        if result:
            self.shares = ()
        else:
            self.runs = controls.slider("Runs", 20, 2, 200)
            again = controls.button("Run again", self.run_again, "Draw new orders of arrival")
            own = [self.runs, again, *own]
        super().__init__(problem, own)

    def run_again(self) -> None:
        """Repeat the study on the same operands, with new orders of arrival."""
        self._seed += 1
        self.refresh()

    def call(self) -> Expression:
        if self._given:
            return self._given
        operands = *self.problem.operands(), self.problem.kernel()
        return Call(
            variance, *operands, runs=self.runs.value, seed=self._seed, determinism=0
        ).named("study")

    def options(self) -> dict[str, Any]:
        if self.at and np.greater_equal(self.at, self.result.spread_ulp.shape).any():
            self.at = None
        return {"at": self.at, "pool": self._pool.value}

    def _study(self, key: str) -> Variance:
        study: Variance = off_and_on(self.result, Determinism.DETERMINISTIC)[key == "on"]
        return study

    def hover(self, spot: Spot) -> str:
        if spot.panel.link != "C" or spot.index is None:
            return spot.text
        study, at = self._study(spot.panel.key), (spot.row, spot.col)
        if not study.spread_ulp[at]:
            return f"C{list(at)} in every run\n{describe(study.low[at])}"
        low, high = value_text(study.low[at]), value_text(study.high[at])
        return f"C{list(at)} spreads over {study.spread_ulp[at]:,.0f} ULP\nfrom {low} to {high}"

    def click(self, spot: Spot) -> None:
        if spot.panel.link == "C":
            self.at = spot.row, spot.col
            self.refresh()
        super().click(spot)

    def traces(self, spot: Spot) -> dict[str, Expression]:
        if spot.panel.key == "histogram":
            return {}
        at, study = self.at or widest(self.result), self._study(spot.panel.key)
        bits = bits_of(study.element(*at).values)
        unlike_first = int(np.argmax(bits != bits[0])) or min(1, study.runs - 1)
        other = spot.row if spot.panel.key == "arrivals" and spot.row else unlike_first
        call = self.call()
        if study is not self.result:
            call = call.method("at_level", study.launch.level)
        return {f"run {run}": call.method("trace", *at, run=run) for run in (0, other)}


@view_of.register
def _(result: Variance) -> View:
    return VarianceView(result=result)
