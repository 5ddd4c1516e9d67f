"""A model's own arguments and outputs, as the studies handle them."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from ..errors import AscvizError


@dataclass(frozen=True, eq=False)
class Inputs:
    """A copy of the arguments of one call of a model."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(
        cls, model: torch.nn.Module, args: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> "Inputs":
        """A tokenizer's output may stand alone, for its keywords."""
        known = signature(model.forward).parameters
        if len(args) == 1 and isinstance(args[0], Mapping) and not known.keys().isdisjoint(args[0]):
            return cls.of(model, (), {**args[0], **keywords})
        takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in known.values())
        for name, value in keywords.items():
            # Many models swallow any keyword, so a misspelt setting would go unnoticed.
            if name not in known and not (takes_any and isinstance(value, Tensor)):
                raise AscvizError(
                    f"{name} is neither a setting of av.torch.simulate nor an argument of "
                    f"{type(model).__name__}.forward."
                )
        inputs = cls(*_copied((args, dict(keywords))))
        if not inputs.tensors or not inputs.tensors[0].numel():
            raise AscvizError(
                "Give the model's inputs as tensors, after the model. For text, pass "
                "tokenizer(text, return_tensors='pt')."
            )
        return inputs

    @property
    def tensors(self) -> list[Tensor]:
        """Those that have an axis."""
        leaves = tree_leaves((self.args, self.kwargs))
        return [x for x in leaves if isinstance(x, Tensor) and x.ndim]

    def fresh(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Arguments that the model may change, as it does a KV cache."""
        return _copied(self.args), _copied(self.kwargs)

    def batch_of(self, size: int, axis: int) -> "Inputs":
        """The first request, and the others in turn behind it until there are so many."""
        count = self.tensors[0].shape[axis]
        rows = torch.arange(size) % count

        def taken(x: Any) -> Any:
            is_batched = isinstance(x, Tensor) and x.shape[axis : axis + 1] == (count,)
            return x.index_select(axis, rows) if is_batched else x

        return Inputs(*tree_map(taken, (self.args, self.kwargs)))


def main_output(output: Any) -> Tensor | None:
    """The logits if there are any, else the first tensor of floats that has an axis."""
    if isinstance(output, Tensor):
        return output if output.ndim and output.is_floating_point() else None
    if isinstance(output, Mapping):
        output = [output.get("logits"), *output.values()]
    elif not isinstance(output, tuple | list):
        output = [
            value for value in getattr(output, "__dict__", {}).values() if torch.is_tensor(value)
        ]
    return next((x for x in map(main_output, output) if x is not None), None)


def _copied(values: Any) -> Any:
    return tree_map(lambda x: x.detach().clone() if isinstance(x, Tensor) else deepcopy(x), values)
