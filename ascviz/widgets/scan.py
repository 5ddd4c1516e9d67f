"""The views of a scan and of its plan. A click opens a layer's call, and then a trace."""

from typing import Any

import numpy as np

from ..plots.scan import USUAL_BUDGETS, Grid, effect_maps
from ..torch.scanning import LOSS_NAMES, LayerCall, Plan, Scan
from .base import Expression, Given, ResultView, Spot, View, controls, view_of
from .trace import TracingView

_BUDGETS = (1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3)


class ScanView(View):
    """Layers against formats and tokens. Opening a call runs the model again."""

    title = "Scan"
    hint = "Click a cell to open that layer's call."

    def __init__(
        self,
        scan: Scan,
        format: object = None,
        budget: float | None = None,
        kind: str | None = None,
    ) -> None:
        self._given, self._maps = Given("scan", scan), effect_maps(scan)
        kind = kind or scan.kinds[0]
        start = USUAL_BUDGETS.get(kind, 0) if budget is None else budget
        budgets = {f"{x:g}" if x else "none": x for x in sorted({0, *_BUDGETS, start})}
        shown = scan.formats[0 if format is None else scan.column(format)]
        self.kind = controls.choice("Effect", {LOSS_NAMES[x]: x for x in scan.kinds}, kind)
        self.budget = controls.choice("Budget", budgets, start, "For all changed layers together")
        self.format = controls.choice("Tokens in", scan.formats, shown)
        plan = controls.button("Plan", self.open_plan, "Find the cheapest mix, and simulate it")
        super().__init__(own=[self.kind, self.budget, self.format, plan])

    def call(self) -> Expression:
        return self._given

    def options(self) -> dict[str, Any]:
        return {"format": self.format.value, "budget": self.budget.value, "kind": self.kind.value}

    def open_plan(self) -> None:
        """Plan for the chosen budget."""
        budget = self.budget.value
        limit = {"kl": budget} if self.kind.value == "logits" else {"cosine": 1 - budget}
        with self.reporting():
            self.status("Running the model")
            self.open_detail(view_of(self.result.plan(**limit)))

    def hover(self, spot: Spot) -> str:
        if (place := self._place(spot)) is None:
            return "" if spot.panel.key in self._maps else spot.text
        row, col, token = place
        cell = self.result.cell(row, col)
        if token is None:
            return str(cell).replace(": ", "\n", 1).replace(". ", ".\n")
        error = self.result.token_errors[place]
        said = "not seen" if np.isnan(error) else f"relative error {error:.3g}"
        return f"{cell.layer} in {cell.format}\ntoken {token}: {said}"

    def click(self, spot: Spot) -> None:
        if (place := self._place(spot)) is None:
            return
        row, col, token = place
        scan: Scan = self.result
        if token is not None and np.isnan(scan.token_errors[row, col, token]):
            return
        self.format.value = scan.formats[col]
        self.open_detail(LayerCallView(scan.call(scan.layers[row], scan.formats[col], token)))

    def close(self) -> None:
        super().close()
        self._given.value = None

    def _place(self, spot: Spot) -> tuple[int, int, int | None] | None:
        """The indices of the layer, the format and any token."""
        if spot.index is None:
            return None
        if spot.panel.key == "tokens":
            return spot.row, self.result.column(self.format.value), spot.col
        if spot.panel.key in self._maps:
            grid, formats = self._maps[spot.panel.key]
            if (row := grid.layers[spot.row, spot.col]) >= 0:
                return int(row), int(formats[spot.row, spot.col]), None
        return None


class LayerCallView(TracingView):
    """One call's input and errors, and how its operator sums the picked output."""

    title = "Layer"

    def __init__(self, call: LayerCall) -> None:
        self._given, self.at = Given("call", call), call.at
        runs = controls.button("Compare runs", self.open_runs, "The operator's own variance study")
        super().__init__(own=[runs])

    def call(self) -> Expression:
        return self._given

    def options(self) -> dict[str, Any]:
        return {"at": self.at}

    def open_runs(self) -> None:
        with self.reporting():
            self.open_detail(view_of(self.result.variance()))

    def hover(self, spot: Spot) -> str:
        if spot.panel.key != "output" or spot.index is None:
            return spot.text
        call, at = self.result, (spot.row, spot.col)
        return f"{list(at)}: {call.output[at]:.6g}\nin float32 {call.expected[at]:.6g}"

    def click(self, spot: Spot) -> None:
        if spot.panel.key == "output" and spot.index is not None:
            self.at = spot.row, spot.col
            self.open_detail(None)
            self.refresh()
            super().click(spot)

    def traces(self, spot: Spot) -> dict[str, Expression]:
        trace = self._given.method("trace", *self.at)
        return {"trace": trace} if self.evaluator.run(trace) else {}


class PlanView(ResultView):
    """Hover over a layer for its name and format."""

    def hover(self, spot: Spot) -> str:
        if spot.panel.key != "plan" or spot.index is None:
            return spot.text
        plan: Plan = self.result
        row = Grid.of(plan.layers).layers[spot.row, spot.col]
        return "" if row < 0 else f"{plan.layers[row]}: {plan.get(plan.layers[row]) or 'unchanged'}"


view_of.register(Scan, ScanView)
view_of.register(LayerCall, LayerCallView)
view_of.register(Plan, PlanView)
