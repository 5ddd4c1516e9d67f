"""The views of a whole model. A click opens one call in its operator's own view."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ops import OperatorStudy
from ..plots.models import calls_table, errors_of
from ..torch import ModelStudy, Simulation
from ..wording import counted
from .base import Expression, Given, Spot, View, controls, view_of


class _ModelView(View):
    _given: Given
    _picked: str | None = None

    def call(self) -> Expression:
        return self._given

    def open_call(self, layer: str, study: OperatorStudy) -> None:
        self._picked = layer if layer in self.layers else None
        self.refresh()
        self.open_detail(view_of(study))

    @property
    def layers(self) -> Sequence[str]:
        """The module in each row."""
        raise NotImplementedError


class ModelStudyView(_ModelView):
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

    @property
    def layers(self) -> Sequence[str]:
        return tuple(self.result.layers)

    def options(self) -> dict[str, Any]:
        return {"case": self.case.value, "layer": self._picked}

    def open_origin(self) -> None:
        """Open the first call that turned equal inputs into different bits."""
        with self.reporting():
            self.status("Running the model")
            self.open_call(self.result.first, self.result.study())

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
            layer = self.layers[spot.row]
            self.open_call(layer, self.result.study(layer, spot.col))


class SimulationView(_ModelView):
    """Modules against operators. Opening a call makes the first forward pass again."""

    title = "Simulation"
    hint = "Click a mark to open that call."

    def __init__(self, run: Simulation) -> None:
        self._given = Given("run", run)
        super().__init__()

    @property
    def layers(self) -> Sequence[str]:
        return self._table[0]

    def options(self) -> dict[str, Any]:
        # The block may still be running, so the table is kept as it is drawn.
        self._table = calls_table(self.result)
        return {"layer": self._picked}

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
            layer = layers[spot.row]
            self.open_call(layer, self.result.study(layer, operators[spot.col]))


view_of.register(ModelStudy, ModelStudyView)
view_of.register(Simulation, SimulationView)
