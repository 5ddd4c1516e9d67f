"""One run of a study: a forward pass, or a greedy generation with one pass for each token."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from typing import Any, NamedTuple

import torch

from ...errors import Argument, AscvizError, check_int
from ...hardware import Array
from ..inputs import Inputs, main_output
from ..interception import intercepted
from ..modules import Observer
from ..report import SimulatedCall
from ..settings import ModelSettings
from ..simulator import Simulator

USUAL_RUNS = 8
USUAL_TOKENS = 16
MAX_TOKENS = 2**16


class Enough(BaseException):
    """Ends a run from inside. A model's own `except Exception` must not catch it."""


class ModelTrial(NamedTuple):
    """What sets a run apart. `size` is its batch size, if that is not the inputs' own."""

    label: str
    seed: int
    size: int | None = None


class RunPlan(NamedTuple):
    """All that it takes to make a study's runs again.

    Attributes:
        tokens: How many to generate. With 0, a run is one forward pass.
    """

    model: torch.nn.Module
    inputs: Inputs
    settings: ModelSettings
    trials: tuple[ModelTrial, ...]
    tokens: int
    batch_axis: int


class Runner:
    """Makes a plan's runs.

    Attributes:
        step: How many forward passes of the present run have ended.
    """

    def __init__(self, plan: RunPlan, simulator: Simulator | None = None) -> None:
        self.plan, self.step = plan, 0
        self.simulator = simulator or Simulator(plan.model, plan.settings)

    def changed(self, **settings: Any) -> "Runner":
        """The same runs with other switches."""
        plan = self.plan._replace(settings=replace(self.plan.settings, **settings))
        return Runner(plan, self.simulator)

    def run(
        self,
        trial: ModelTrial,
        on_output: Observer | None = None,
        on_call: Callable[[SimulatedCall, Array], None] | None = None,
    ) -> Array | None:
        """Gives any generated tokens, as [request, step]. An observer may raise `Enough`."""
        plan, self.step = self.plan, 0

        def counting(name: str, output: Any) -> None:
            if on_output:
                on_output(name, output)
            self.step += not name

        inputs = plan.inputs
        if trial.size is not None:
            inputs = inputs.batch_of(trial.size, plan.batch_axis)
        args, kwargs = inputs.fresh()
        self.simulator.start(replace(plan.settings, seed=trial.seed), on_call)
        with suppress(Enough), intercepted(self.simulator, counting):
            if not plan.tokens:
                plan.model(*args, **kwargs)
                return None
            generate = _by_own_method if _can_generate(plan.model) else _by_forward_passes
            tokens: Array = generate(plan.model, args, kwargs, plan.tokens)[:, -self.step :].numpy()
            return tokens if trial.size is None else tokens[:1]
        return None


def tokens_to_generate(model: torch.nn.Module, inputs: Inputs, tokens: int | None) -> int:
    """By default some, if the model generates and its inputs are a plain prompt."""
    if tokens is not None:
        return check_int("tokens", tokens, 0, MAX_TOKENS)
    is_prompt = "labels" not in inputs.kwargs and "past_key_values" not in inputs.kwargs
    if not (is_prompt and _can_generate(model)):
        return 0
    if not isinstance(limit := getattr(model.config, "max_position_embeddings", None), int):
        return USUAL_TOKENS
    return int(max(min(USUAL_TOKENS, limit - inputs.tensors[0].shape[-1]), 0))


def _can_generate(model: torch.nn.Module) -> bool:
    """Whether it is one of Hugging Face's generative models."""
    return hasattr(model, "can_generate") and bool(model.can_generate())


def _by_own_method(model: Any, args: Any, kwargs: dict[str, Any], tokens: int) -> Any:
    named = dict(zip(signature(model.forward).parameters, args, strict=False)) | kwargs
    if "input_ids" in named:
        # As in a forward pass. Otherwise it would guess, and complain at every run.
        named.setdefault("attention_mask", torch.ones_like(named["input_ids"]))
    greedy = {"do_sample": False, "num_beams": 1, "return_dict_in_generate": False}
    return model.generate(**named, **greedy, max_new_tokens=tokens)


def _by_forward_passes(model: Any, args: Any, kwargs: dict[str, Any], tokens: int) -> Any:
    ids = args[0] if args else None
    for _ in range(tokens):
        is_prompt = isinstance(ids, torch.Tensor) and ids.ndim == 2 and not ids.is_floating_point()
        logits = main_output(model(ids, *args[1:], **kwargs)) if is_prompt else None
        if logits is None or logits.ndim != 3:
            raise AscvizError(
                "To generate, a model must turn [request, token] ids into [request, token, word] "
                "logits. Leave ",
                Argument("tokens"),
                " out.",
            )
        ids = torch.cat([ids, logits[:, -1:].argmax(-1)], 1)
    return ids
