"""`av.torch.variance` and `av.torch.batch_consistency`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ...errors import Argument, AscvizError, check_counts, check_int
from ...hardware import Array
from ...ops import determinism_switch, hccl_switch
from ...origin import recorded
from ...progress import track
from ...schedule import Determinism, run_seeds
from ..inputs import Inputs
from ..modules import check_model
from ..settings import ModelSettings
from .comparing import Baseline, RunDifference
from .locating import DriftOrigin, find_origin
from .opening import Opener
from .result import ModelConsistency, ModelVariance
from .running import USUAL_RUNS, ModelTrial, Runner, RunPlan, tokens_to_generate

MAX_CASES = 1024
MAX_BATCH = 2**16

_ON_THE_HOST = (
    "No simulated operator is to blame. Look in that code for random numbers, kept state, or work "
    "that mixes the requests of a batch."
)


@recorded("torch.variance")
def variance(
    model: torch.nn.Module,
    *inputs: Any,
    runs: int = USUAL_RUNS,
    tokens: int | None = None,
    tokenizer: Any = None,
    batch_axis: int = 0,
    **keywords: Any,
) -> ModelVariance:
    """Run a model several times on equal inputs, and find where and why its bits first differ.

    Args:
        inputs: The model's own arguments, or a tokenizer's output.
        tokens: How many to generate greedily in each run. By default 16 for a Hugging Face model
            that generates. With 0, a run is one forward pass.
        tokenizer: Anything with `.decode(ids)`, to show the generations as text.
        batch_axis: The axis of the inputs that counts requests.
        keywords: Those of `simulate`, with a seed of 0 by default, and the model's own.
    """
    plan = _plan(model, inputs, tokens, batch_axis, keywords)
    seeds = run_seeds(plan.settings.seed, check_int("runs", runs, 2, MAX_CASES)).tolist()
    trials = tuple(ModelTrial(f"run {run}", seed) for run, seed in enumerate(seeds))
    return ModelVariance(**_findings(plan._replace(trials=trials), tokenizer), seeds=tuple(seeds))


@recorded("torch.batch_consistency")
def batch_consistency(
    model: torch.nn.Module,
    *inputs: Any,
    sizes: Iterable[int] = (1, 8, 64),
    tokens: int | None = None,
    tokenizer: Any = None,
    batch_axis: int = 0,
    **keywords: Any,
) -> ModelConsistency:
    """Put one request first in batches of several sizes, and find where and why its bits differ.

    The request is the first of `inputs`. The others, or else copies of it, fill each batch in
    turn. The other arguments are those of `variance`.
    """
    plan = _plan(model, inputs, tokens, batch_axis, keywords)
    listed = tuple(sorted(set(check_counts("sizes", sizes, MAX_CASES))))
    check_int("The largest of sizes", listed[-1], 1, MAX_BATCH)
    if len(listed) < 2:
        raise AscvizError(Argument("sizes"), " needs two batch sizes or more, such as [1, 8].")
    trials = tuple(ModelTrial(f"a batch of {size:,}", plan.settings.seed, size) for size in listed)
    return ModelConsistency(**_findings(plan._replace(trials=trials), tokenizer), sizes=listed)


def _plan(
    model: torch.nn.Module,
    args: tuple[Any, ...],
    tokens: int | None,
    batch_axis: int,
    keywords: dict[str, Any],
) -> RunPlan:
    check_model(model)
    settings, rest = ModelSettings.split(keywords)
    inputs = Inputs.of(model, args, rest)
    axis = check_int("batch_axis", batch_axis, 0, min(inputs.tensors[0].ndim - 1, 1))
    return RunPlan(model, inputs, settings, (), tokens_to_generate(model, inputs, tokens), axis)


def _findings(plan: RunPlan, tokenizer: Any) -> dict[str, Any]:
    """The fields of a `ModelStudy`."""
    if tokenizer is not None and not hasattr(tokenizer, "decode"):
        raise AscvizError(Argument("tokenizer"), " must have a method decode(ids).")
    runner = Runner(plan)
    base = Baseline(runner)
    runner.simulator.warn_if_unused()
    others, notes = [], dict.fromkeys(base.report.notes)
    for trial in track(plan.trials[1:], "Comparing"):
        others.append(base.against(trial))
        notes |= dict.fromkeys(runner.simulator.report.notes)
    errors, change = (np.stack([getattr(x, name) for x in others]) for name in ("errors", "change"))
    classes = {Baseline.SAME: 0}
    tokens = [base.tokens, *(each.tokens for each in others)]
    generated = tuple(x for x in tokens if x is not None)
    fields = {
        "model": base.report.model,
        "settings": plan.settings,
        "notes": tuple(notes),
        "labels": tuple(trial.label for trial in plan.trials),
        "classes": np.array([0, *(classes.setdefault(x.digest, len(classes)) for x in others)]),
        "layers": base.layers,
        "errors": _with_case_0(errors),
        "output_change": _with_case_0(change),
        "prompt": base.prompt,
        "has_tokens": base.has_tokens,
        "generated": generated,
        "texts": tuple(tokenizer.decode(x[0].tolist()) for x in generated if tokenizer is not None),
        "partings": tuple(map(base.parting, tokens)),
    }
    blame, origin = _blame(runner, base, others)
    opener = Opener(plan, base.layers, base.last_calls(), base.prompt, origin)
    del base
    cure, switch = (plan.settings.level, "") if blame["first"] is None else _cure(runner, origin)
    return fields | blame | {"cure": cure, "switch": switch, "_open": opener}


def _with_case_0(others: Array) -> Array:
    """Case 0 is 0 from itself, wherever another could be compared with it."""
    is_compared = ~np.isnan(others).all(axis=0, keepdims=True)
    return np.concatenate([np.where(is_compared, 0, np.nan).astype(others.dtype), others])


def _blame(
    runner: Runner, base: Baseline, others: Sequence[RunDifference]
) -> tuple[dict[str, Any], DriftOrigin | None]:
    order = {place: number for number, place in enumerate(base.calls_made)}
    differing = [(order[x.first], case, x.first) for case, x in enumerate(others, 1) if x.first]
    if not differing:
        return {"first": None, "first_token": None, "operator": None, "mechanism": ""}, None
    _, case, place = min(differing)
    origin = find_origin(runner, runner.plan.trials[case], base.calls_made[place], place.step)
    columns = np.flatnonzero(others[case - 1].errors[base.layers.index(place.layer)] > 0)
    return {
        "first": origin.layer if origin else place.layer,
        "first_token": int(columns[0]) if columns.size else None,
        "operator": origin and origin.operator,
        "mechanism": origin.mechanism if origin else _ON_THE_HOST,
    }, origin


def _cure(runner: Runner, origin: DriftOrigin | None) -> tuple[Determinism | None, str]:
    """The lowest level that makes all cases agree, and the least that must be set for that."""
    settings = runner.plan.settings
    higher = [level for level in Determinism if level > settings.level]
    cure = next((x for x in higher if _all_agree(runner.changed(level=x), f"level {x:d}")), None)
    if cure is None:
        return None, ""
    switch = determinism_switch(cure)
    if settings.ranks == 1:
        return cure, switch
    exchange = replace(settings.exchange, setting=min(cure, Determinism.STRONG_CONSISTENCY))
    is_collective = origin is not None and origin.operator == "all_reduce"
    if is_collective and _all_agree(runner.changed(exchange=exchange), "HCCL's switch"):
        return cure, f"{hccl_switch(cure)}, which determinism={cure:d} includes"
    return cure, f"{switch} and {hccl_switch(cure)}"


def _all_agree(runner: Runner, switch: str) -> bool:
    base = Baseline(runner)
    return all(map(base.agrees_with, track(runner.plan.trials[1:], f"Trying {switch}")))
