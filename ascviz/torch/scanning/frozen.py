"""A model as a pattern to make private copies from, which share its weights' memory.

Each job works on a copy. So jobs can run on many threads, and the user's model is never called.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ...errors import AscvizError
from ...hardware import Array, as_array, to_tensor

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _Slot:
    """Stands for a tensor, and becomes one when it is copied.

    Pickling a tensor for a pool of processes would move the user's weights into shared memory.
    """

    array: Array
    is_parameter: bool

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        tensor = to_tensor(self.array)
        return nn.Parameter(tensor, requires_grad=False) if self.is_parameter else tensor.clone()


class Frozen(Generic[T]):
    """Any value, with these of its tensors held as arrays: in float32 if `widen`."""

    def __init__(self, value: T, tensors: list[Tensor], widen: bool) -> None:
        plain = [x for x in tensors if x.layout == torch.strided and not x.is_complex()]
        slots = {id(x): _Slot(_array(x, widen), isinstance(x, nn.Parameter)) for x in plain}
        self.arrays = [slot.array for slot in slots.values()]
        try:
            self._pattern = deepcopy(value, slots)
        except (TypeError, RuntimeError) as error:
            raise AscvizError(
                f"A scan works on copies of the model, but copy.deepcopy fails on it: {error}"
            ) from error

    def copy(self) -> T:
        return deepcopy(self._pattern)


def tensors_of(model: nn.Module) -> list[Tensor]:
    """Parameters, buffers, and tensors that are plain attributes."""
    leaves = tree_leaves([vars(module) for module in model.modules()])
    return [x for x in leaves if isinstance(x, Tensor)]


def _array(tensor: Tensor, widen: bool) -> Array:
    is_narrow = tensor.dtype in (torch.float16, torch.bfloat16)
    return as_array(tensor.detach().float() if widen and is_narrow else tensor)
