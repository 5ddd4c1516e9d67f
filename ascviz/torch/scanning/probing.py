"""Backward passes that carry a probe of the output to every layer. See `estimates` for why."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ...hardware import Array, to_tensor
from .effects import Reference
from .subject import Subject, floats_of


class Probed(NamedTuple):
    """What some probes found.

    Attributes:
        samples: Each layer's, for `estimated_loss`, as [probe, kind, 2, format]. They are NaN where
            no gradient arrives: the model may detach, or have no backward pass.
        steering: The layers that run before a choice, such as a router's. Their errors can tip it,
            which no gradient shows.
    """

    samples: dict[str, Array]
    steering: set[str]


def probe_layers(
    subject: Subject,
    reference: Reference,
    changes: Mapping[str, Sequence[Array]],
    probes: Sequence[int],
) -> Probed:
    """`changes` has the errors of each layer's calls, as [format, row, out]."""
    shape = len(probes), len(reference.kinds), 2
    samples = {name: np.full((*shape, len(own[0])), np.nan) for name, own in changes.items()}
    steering: set[str] = set()
    # Autograd raises RuntimeError for a model that it cannot follow.
    with torch.inference_mode(False), torch.enable_grad(), suppress(RuntimeError):
        taps = _Taps(changes)
        with _Choices(lambda: steering.update(taps.calls)):
            output = subject.chosen(subject.run(taps.layer))
        for place, kind in np.ndindex(shape[:2]):
            random = np.random.default_rng([subject.settings.seed, probes[place], kind])
            probe = to_tensor(reference.probe(reference.kinds[kind], random))
            for name, moves in taps.moves(output, probe).items():
                samples[name][place, kind] = moves.sum(1) ** 2, (moves**2).sum(1)
    return Probed(samples, steering)


class _Taps:
    """Multiplies the gradient at each layer's output by the errors there, and keeps no gradient."""

    def __init__(self, changes: Mapping[str, Sequence[Array]]) -> None:
        self.calls: Counter[str] = Counter()
        self._changes, self._moves = changes, dict[str, list[Array]]()
        self._origin = torch.zeros((), requires_grad=True)

    def layer(self, name: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        y = functional.linear(x, weight, bias)
        if name in self._changes:
            # A hook on a view would be lost if the model changed it in place.
            y = y.clone() if y.requires_grad else y + self._origin
            if y.requires_grad:
                y.register_hook(partial(self._project, name, self.calls[name]))
            self.calls[name] += 1
        return y

    def moves(self, output: Tensor, probe: Tensor) -> dict[str, Array]:
        """For each layer, how far the error in each [format, row] moves the output along this."""
        self._moves.clear()
        torch.autograd.grad(output, self._origin, probe, retain_graph=True)
        reached = (x for x, parts in self._moves.items() if len(parts) == self.calls[x])
        return {name: np.concatenate(self._moves[name], 1, dtype=np.float64) for name in reached}

    def _project(self, name: str, call: int, gradient: Tensor | None) -> None:
        if gradient is not None:
            change = self._changes[name][call]
            rows = floats_of(gradient).reshape(change.shape[1:])
            self._moves.setdefault(name, []).append(np.einsum("fro,ro->fr", change, rows))


class _Choices(TorchFunctionMode):  # type: ignore[misc]
    """Tells when indices are made from a layer's output, as by topk or argmax."""

    def __init__(self, on_choice: Callable[[], None]) -> None:
        self._on_choice = on_choice

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if args and isinstance(args[0], Tensor) and args[0].requires_grad:
            parts = result if isinstance(result, tuple) else (result,)
            if any(isinstance(x, Tensor) and x.dtype == torch.int64 for x in parts):
                self._on_choice()
        return result
