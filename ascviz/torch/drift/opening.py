"""Runs a model again up to one call, and makes the operator's own study of that call."""

from typing import NamedTuple

import numpy as np

from ...errors import AscvizError
from ...hardware import Array
from ...ops import OperatorStudy
from ...ops.studies import across_calls, across_runs
from ..inputs import Inputs
from ..modules import Modules
from ..report import SimulatedCall, layer_text
from ..settings import ModelSettings
from .locating import DriftOrigin, capture
from .running import USUAL_RUNS, ModelTrial, Runner, RunPlan


class Opener(NamedTuple):
    """`last_calls` is `Baseline`'s."""

    plan: RunPlan
    layers: tuple[str, ...]
    last_calls: Array
    prompt: int
    origin: DriftOrigin | None

    def __call__(self, layer: str | None, token: int) -> OperatorStudy:
        plan, origin, step = self.plan, self.origin, max(token - self.prompt + 1, 0)
        runner, first = Runner(plan), plan.trials[0]
        if origin and (layer is None or (layer, step) == (origin.layer, origin.step)):
            call = _captured(runner, first, origin.places[first][0])
            rows = {
                trial.size: (_captured(runner, trial, number).operation, row)
                for trial, (number, row) in origin.places.items()
                if trial.size
            }
        else:
            number = 0 if layer is None else int(self.last_calls[self.layers.index(layer), step])
            call = _captured(runner, first, number)
            # From here on each batch has other inputs, so copies of the first one's stand in.
            count, requests = call.operation.rows, first.size or 1
            row = token if not step and count == requests * self.prompt else 0
            rows = {
                size: (call.operation.take(np.arange(count * size // requests) % count), row)
                for _, _, size in plan.trials
                if size
            }
        if rows:
            return across_calls(rows, call.context)
        context = call.context._replace(seed=plan.settings.seed)
        return across_runs(call.operation, context, len(plan.trials))


def open_first_call(
    modules: Modules, settings: ModelSettings, layer: str, operator: str
) -> OperatorStudy:
    """Several runs of one operator of a simulated model's first forward pass."""
    if modules.first_arguments is None:
        raise AscvizError(
            "To open a call, the block must begin by calling the model itself, with no filled KV "
            "cache."
        )
    trial = ModelTrial("", settings.seed)
    runner = Runner(
        RunPlan(modules.model, Inputs(*modules.first_arguments), settings, (trial,), 0, 0)
    )
    call = capture(runner, trial, lambda x: (x.layer, x.operation.name) == (layer, operator))
    if call is None:
        raise AscvizError(f"The first forward pass has no {operator} in {layer_text(layer)}.")
    return across_runs(call.operation, call.context, USUAL_RUNS)


def _captured(runner: Runner, trial: ModelTrial, number: int) -> SimulatedCall:
    if number < 0 or (call := capture(runner, trial, lambda x: x.context.call == number)) is None:
        raise AscvizError("Nothing was simulated before this module's output. Pick a later one.")
    return call
