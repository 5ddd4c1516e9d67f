"""A model with its inputs and settings, and each kind of run that a scan makes of it."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...errors import Argument, AscvizError
from ...hardware import FORMATS, Array, Format, as_array, bits_of, get_format, to_tensor
from ..formats import LayerFormat, check_formats
from ..inputs import Inputs, main_output
from ..interception import LayerFunction, intercepted, layers_replaced
from ..modules import Modules
from ..report import Simulation
from ..settings import ModelSettings
from ..simulator import Simulator
from .effects import KINDS, Effect, Reference
from .frozen import Frozen, tensors_of
from .layer_errors import LayerProduct, Recorded
from .tokens import tokens_of, usual_shape

Chooser = Callable[[Any], Any]
_EMBEDDINGS = ("last_hidden_state", "sentence_embedding", "text_embeds", "image_embeds")


class Recording(NamedTuple):
    """One unchanged run: each layer's calls, and for each token whether it is not padding."""

    calls: dict[str, list[Recorded]]
    counted: Array
    reference: Reference


@dataclass(frozen=True, eq=False)
class Subject:
    """It can be pickled, and used on many threads at once.

    Attributes:
        types: The user's type of each module's weights, also once they are widened.
        parameters: The names of the model's arguments.
        chooser, kind: `scan`'s `output` and `kind`.
    """

    model: Frozen[nn.Module]
    inputs: Frozen[Inputs]
    types: Mapping[str, Format]
    parameters: tuple[str, ...]
    settings: ModelSettings
    chooser: Chooser | None
    kind: str | None

    @classmethod
    def of(
        cls,
        modules: Modules,
        inputs: Inputs,
        settings: ModelSettings,
        chooser: Chooser | None,
        kind: str | None,
    ) -> "Subject":
        types = {}
        for name, module in modules.by_name.items():
            floats = (x.dtype for x in module.parameters() if x.is_floating_point() and x.ndim > 1)
            types[name] = get_format(next(floats, torch.float32))
        names = tuple(signature(modules.model.forward).parameters)
        return cls(*_frozen(modules.model, inputs, False), types, names, settings, chooser, kind)

    def widened(self) -> "Subject":
        """In float32, so that the rounding of a 16-bit model does not drown a layer's effect."""
        model, inputs = _frozen(self.model.copy(), self.inputs.copy(), True)
        return replace(self, model=model, inputs=inputs)

    def on(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> "Subject":
        """The same, with other inputs."""
        inputs = Inputs.of(self.model.copy(), args, keywords)
        return replace(self, inputs=Frozen(inputs, inputs.tensors, False))

    def checksum(self) -> int:
        total = 0
        for array in (*self.model.arrays, *self.inputs.arrays):
            total = zlib.crc32(np.ascontiguousarray(bits_of(array)).data, total)
        return total

    def reference(self) -> Reference:
        """Of the model as it is, in plain PyTorch."""
        with torch.no_grad():
            return self._reference(self.run(on_host))

    def record(self, is_wanted: Callable[[str], bool]) -> Recording:
        seen: list[tuple[str, LayerProduct, Array | None]] = []

        def keep(name: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
            y = functional.linear(x, weight, bias)
            # The model may go on to change either in place.
            kept = floats_of(y.clone()).reshape(-1, len(weight)) if is_wanted(name) else None
            seen.append((name, self._product(name, x.clone(), weight, bias), kept))
            return y

        with torch.no_grad():
            output = self.run(keep)
        if not seen:
            raise AscvizError("The model multiplied by no weight, so it has no layer to scan.")
        shape = usual_shape(list({name: product.x for name, product, _ in seen}.values()))
        tokens = tokens_of([product.x for _, product, _ in seen], math.prod(shape))
        calls: dict[str, list[Recorded]] = {}
        for (name, product, y), own in zip(seen, tokens, strict=True):
            if y is not None:
                calls.setdefault(name, []).append(Recorded(product, y, own))
        return Recording(calls, self._unpadded(shape), self._reference(output))

    def direct(
        self,
        reference: Reference,
        outputs: Mapping[str, Sequence[Array]],
        layer: str,
        format: LayerFormat,
    ) -> Effect:
        """Simulate this one layer, and run all else in plain PyTorch.

        Until it first runs nothing has changed, so the recorded `outputs` of each call still hold.
        """
        unchanged = {name: iter(own) for name, own in outputs.items()}

        def run(name: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
            if name == layer:
                unchanged.clear()
                product = self._product(name, x, weight, bias)
                y = product.result_of(product.bound(name, format, self.settings)[0])
            elif name in unchanged:
                y = next(unchanged[name]).copy()
            else:
                return functional.linear(x, weight, bias)
            return to_tensor(y).reshape(*x.shape[:-1], -1).to(x.dtype)

        with torch.no_grad():
            return reference.effect(floats_of(self.chosen(self.run(run))))

    def simulated(self, reference: Reference, formats: object) -> tuple[Effect, Simulation]:
        """Run the whole model as `simulate(formats=formats)` does."""
        model, inputs = self.model.copy(), self.inputs.copy()
        simulator = Simulator(model, replace(self.settings, formats=check_formats(formats)))
        with intercepted(simulator):
            output = model(*inputs.args, **inputs.kwargs)
        return reference.effect(floats_of(self.chosen(output))), simulator.report

    def run(self, layer: LayerFunction) -> Any:
        """The model's output, with this function for each product with a weight."""
        model, inputs = self.model.copy(), self.inputs.copy()
        with layers_replaced(model, layer):
            return model(*inputs.args, **inputs.kwargs)

    def _product(self, name: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> LayerProduct:
        start = None if bias is None else floats_of(bias)
        own = self.types.get(name, FORMATS["float32"])
        return LayerProduct(floats_of(x), floats_of(weight), start, own)

    def chosen(self, output: Any) -> Tensor:
        """The logits or embeddings in it."""
        chosen = main_output(output if self.chooser is None else self.chooser(output))
        if chosen is None:
            raise AscvizError(
                "The output has no tensor of floats. Give ",
                Argument("output", ...),
                ", a function from the model's output to its logits or embeddings.",
            )
        return torch.atleast_2d(chosen)

    def _reference(self, output: Any) -> Reference:
        values, kinds = floats_of(self.chosen(output)), KINDS if self.kind is None else (self.kind,)
        if self.kind is None and self.chooser is None:
            named = output if isinstance(output, Mapping) else getattr(output, "__dict__", {})
            if named.get("logits") is not None:
                kinds = KINDS[:1]
            elif any(name in named for name in _EMBEDDINGS):
                kinds = KINDS[1:]
        counted = self._unpadded(values.shape[:-1], is_output=True)
        return Reference.of(values, counted.reshape(values.shape[:-1]), kinds)

    def _unpadded(self, shape: tuple[int, ...], is_output: bool = False) -> Array:
        """For each token of these axes, flat, whether the attention mask keeps it."""
        inputs = self.inputs.copy()
        given = dict(zip(self.parameters, inputs.args, strict=False)) | inputs.kwargs
        prefix = "decoder_" if is_output and given.get("decoder_input_ids") is not None else ""
        mask, count = given.get(f"{prefix}attention_mask"), math.prod(shape)
        if isinstance(mask, Tensor) and mask.ndim == 2 and (mask >= 0).all():
            # With a KV cache, the mask also covers the tokens before these.
            new = mask[:, -shape[1] :] if len(shape) == 2 else mask
            if shape in (new.shape, (new.numel(),)):
                return as_array(new != 0).ravel()
        return np.ones(count, bool)


def _frozen(
    model: nn.Module, inputs: Inputs, widen: bool
) -> tuple[Frozen[nn.Module], Frozen[Inputs]]:
    return Frozen(model, tensors_of(model), widen), Frozen(inputs, inputs.tensors, widen)


def on_host(name: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return functional.linear(x, weight, bias)


def floats_of(tensor: Tensor) -> Array:
    return as_array(tensor.detach().float())
