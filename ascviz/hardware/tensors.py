"""Giving torch tensors back to callers who passed them. This never imports torch."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from .arrays import Array


def has_tensor(arguments: Iterable[object]) -> bool:
    """Whether any argument is a torch tensor, or a list that starts with one."""
    if torch := sys.modules.get("torch"):
        for value in arguments:
            first = value[0] if type(value) in (list, tuple) and value else value  # type: ignore[index]
            if isinstance(first, torch.Tensor):
                return True
    return False


def to_tensor(array: Array) -> Any:
    """A torch tensor of the same type, on the same memory."""
    torch, array = sys.modules["torch"], np.asarray(array)
    if not array.flags.writeable:
        array = array.copy()
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    # torch takes none of ml_dtypes' types, only their bits.
    bits = torch.from_numpy(array.view(np.int16 if array.itemsize == 2 else np.int8))
    return bits.view(getattr(torch, array.dtype.type.__name__))
