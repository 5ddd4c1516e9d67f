"""The views of a whole model. A click opens one call in its operator's own view."""

from typing import Any

import numpy as np

from ..plots.models import calls_table, errors_of
from ..torch import ModelStudy, Simulation
from ..wording import counted
from .base import Expression, Given, Spot, View, controls, view_of


class ModelStudyView(View):
    """Modules against tokens. Opening a call runs the model again, up to that call."""

    title = "Model"
    hint = "Click a cell to open that module's call."

    def __init__(self, study: ModelStudy, case: int | None = None) -> None:
        errors_of(study, case)
        self._given = Given("study", study)
        cases = {"largest of all": None} | {x: n for n, x in enumerate(study.labels) if n}
        self.case = controls.choice("Show", cases, case or None, f"Against {study.labels[0]}")
        blame = controls.button("Open the call to blame", self.open_origin)
        super().__init__(own=[self.case, blame] if study.operator else [self.case])

    def call(self) -> Expression:
        return self._given

    def options(self) -> dict[str, Any]:
        return {"case": self.case.value}

    def open_origin(self) -> None:
        """Open the first call that turned equal inputs into different bits."""
        with self.reporting():
            self.status("Running the model")
            self.open_detail(view_of(self.result.study()))

    def hover(self, spot: Spot) -> str:
        if spot.panel.key != "modules" or spot.index is None:
            return spot.text
        study: ModelStudy = self.result
        error = errors_of(study, self.case.value)[spot.row, spot.col]
        said = f"relative difference {error:.2e}" if error else "same bits"
        place = f"{'token' if study.has_tokens else 'row'} {spot.col}"
        layer = study.layers[spot.row] or "the model's output"
        return f"{layer}\n{place}: {'not compared' if np.isnan(error) else said}"

    def click(self, spot: Spot) -> None:
        if spot.panel.key == "modules" and spot.index is not None:
            self.open_detail(view_of(self.result.study(self.result.layers[spot.row], spot.col)))


class SimulationView(View):
    """Modules against operators. Opening a call makes the first forward pass again."""

    title = "Simulation"
    hint = "Click a mark to open that call."

    def __init__(self, run: Simulation) -> None:
        self._given = Given("run", run)
        super().__init__()

    def call(self) -> Expression:
        return self._given

    def options(self) -> dict[str, Any]:
        # The block may still be running, so the table is kept as it is drawn.
        self._table = calls_table(self.result)
        return {}

    def hover(self, spot: Spot) -> str:
        if spot.panel.key != "modules" or spot.index is None:
            return spot.text
        layers, operators, counts = self._table
        layer, calls = layers[spot.row], counted(counts[spot.row, spot.col], "call")
        notes = [text for text, where in self.result.changes.items() if layer in where]
        said = layer or "the model itself", f"{calls} of {operators[spot.col]}"
        return "\n".join(filter(None, (*said, self.result.formats.get(layer), *notes)))

    def click(self, spot: Spot) -> None:
        layers, operators, counts = self._table
        if spot.panel.key == "modules" and spot.index is not None and counts[spot.row, spot.col]:
            self.open_detail(view_of(self.result.study(layers[spot.row], operators[spot.col])))


view_of.register(ModelStudy, ModelStudyView)
view_of.register(Simulation, SimulationView)
