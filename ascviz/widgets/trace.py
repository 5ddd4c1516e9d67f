"""The trace view, which steps through an output's roundings, and the views that open it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..plots import Rules, Style
from ..plots.trace import check_other, step_cells
from ..sim import Trace
from .base import Evaluator, Expression, Given, Hover, Spot, View, controls, view_of

_STEP_PANELS = ("k", "sum", "error")
_STOPS = ("Overflow", "First difference", "Largest error", "Output")


class TraceView(View):
    """One or two traces, by label. The slider, or a click, chooses the step whose bits show."""

    title = "Trace"
    hint = "Click a step for its bits."

    def __init__(
        self, traces: Mapping[str, Expression], evaluator: Evaluator | None = None
    ) -> None:
        self._calls = dict(traces)
        self._traces: list[Trace] = []
        self._stops: dict[str, int] = {}
        self.step = controls.dress(controls.slider("Step", 0, 0, 1), 260)
        self.buttons = {stop: controls.button(stop, partial(self.go_to, stop)) for stop in _STOPS}
        super().__init__(None, [self.step, *self.buttons.values()], evaluator)

    def retrace(self, traces: Mapping[str, Expression], evaluator: Evaluator) -> None:
        """Show other traces in the same view. Those that have not changed keep their step."""
        self._calls, self.evaluator = dict(traces), evaluator.fork(self.evaluator)
        self.refresh()

    def go_to(self, stop: str) -> None:
        self.step.value = self._stops[stop]

    def call(self) -> Expression:
        traces = self.evaluator.run(list(self._calls.values()))
        if traces != self._traces:
            self._traces, self._stops = traces, _stops(traces)
            self.step.max = self._stops["Output"]
            self.go_to("Overflow" if "Overflow" in self._stops else "Output")
        return next(iter(self._calls.values()))

    def options(self) -> dict[str, Any]:
        _, *others = self._calls.values()
        pair = {"other": others[0], "labels": tuple(self._calls)} if others else {}
        return pair | {"step": self.step.value}

    def hides(self) -> list[controls.Control]:
        return [button for stop, button in self.buttons.items() if stop not in self._stops]

    def hover(self, spot: Spot) -> Hover | str:
        if spot.panel.key not in _STEP_PANELS:
            return spot.text
        step, lines = self._step_at(spot), []
        for label, trace in zip(self._calls, self._traces, strict=True):
            _, kind, core, k, _, value, error = step_cells(trace, step)
            what = f"{kind} of K {k}" if k else kind
            lines.append(f"{label}: {what}, core {core}\n  sum {value}, error {error}")
        rule = [Rules(x=[step], style=Style(width=1, alpha=0.5))]
        return Hover("\n".join([f"step {step}", *lines]), dict.fromkeys(_STEP_PANELS, rule))

    def click(self, spot: Spot) -> None:
        if spot.panel.key in _STEP_PANELS:
            self.step.value = self._step_at(spot)

    def _step_at(self, spot: Spot) -> int:
        return int(min(max(round(spot.x), 0), self.step.max))

    def close(self) -> None:
        super().close()
        self._calls, self._traces = {}, []


def _stops(traces: list[Trace]) -> dict[str, int]:
    """The steps that are worth a button."""
    first, *others = traces
    stops = {
        "Largest error": int(np.nan_to_num(abs(first.errors)).argmax()),
        "Output": max(len(trace.steps) for trace in traces) - 1,
    }
    if others and (parting := first.first_difference(others[0])) is not None:
        stops["First difference"] = parting
    if lost := [int(np.isfinite(x.running_sum).argmin()) for x in traces if x.overflow]:
        stops["Overflow"] = min(lost)
    return stops


class TracingView(View):
    """A view in which a click on an output opens its trace, which then follows the controls."""

    hint = "Click an output element for its trace."
    _traced: tuple[str, float, float]

    def traces(self, spot: Spot) -> Mapping[str, Expression]:
        """If the spot is an output element: one `av.trace` call, or two to compare, by label."""
        raise NotImplementedError

    def click(self, spot: Spot) -> None:
        if traces := self.traces(spot):
            self._traced = spot.panel.key, spot.x, spot.y
            if isinstance(self.detail, TraceView):
                self.detail.retrace(traces, self.evaluator)
            else:
                self.open_detail(TraceView(traces, self.evaluator.fork()))

    def update_detail(self, is_new_result: bool) -> None:
        spot = self.canvas.spot(*self._traced, exact=True)
        if spot and (traces := self.traces(spot)) and isinstance(self.detail, TraceView):
            self.detail.retrace(traces, self.evaluator)
        else:
            self.open_detail(None)


@view_of.register
def _(trace: Trace, other: Trace | None = None) -> View:
    if other is None:
        return TraceView({"trace": Given("trace", trace)})
    return TraceView(
        {"first": Given("first", trace), "second": Given("second", check_other(other))}
    )
