"""Giving torch tensors back to callers who passed them. This never imports torch."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..hardware import Array


def has_tensor(arguments: Iterable[object]) -> bool:
    """Whether any argument is a torch tensor, or a list that starts with one."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    firsts = (x[0] if isinstance(x, list | tuple) and x else x for x in arguments)
    return tensor is not None and any(isinstance(x, tensor) for x in firsts)


def to_tensor(array: Array) -> Any:
    """A torch tensor of the same type, on the same memory."""
    torch = sys.modules["torch"]
    bits = np.require(array, requirements="W").view(f"i{array.itemsize}")
    return torch.from_numpy(bits).view(getattr(torch, array.dtype.name))


def on_arrays(function: Callable[[Any], Any], like: object) -> Callable[[Array], Any]:
    """A user's function, given tensors if it is torch's own or `like` is a tensor."""
    home = getattr(function, "__module__", None) or ""
    if has_tensor([like]) or home.partition(".")[0] == "torch":
        return lambda values: function(to_tensor(values))
    return function
