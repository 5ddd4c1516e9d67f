"""A call's arguments as they were, while the caller goes on to change its own."""

import os
from collections.abc import Callable, Iterable, KeysView, Mapping, Set, ValuesView
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from numbers import Number
from typing import Any

import numpy as np

from ..errors import AscvizError
from ..hardware import as_array, get_format, has_tensor
from .watching import Watch

# A call copies its arrays up to this many bytes in all. Larger ones get a checksum.
_COPIED_BYTES = 1 << 18
_PLAIN = {type(None), bool, int, float, str, bytes, range}
_MAX_PATH = 500

#: For a mutable class of ours, what stands for one as it is now.
kept_as: dict[type, Callable[[Any], object]] = {}


@dataclass(frozen=True)
class Absent:
    """Stands for an argument that is not kept, such as a function or a model."""

    text: str

    def __repr__(self) -> str:
        return self.text


def described(value: object) -> Absent:
    """Name a path or a function, and give only the type of anything else."""
    text = str(value) if isinstance(value, str | os.PathLike) else ""
    if 0 < len(text) <= _MAX_PATH and "\n" not in text:
        return Absent(repr(text))
    name = str(getattr(value, "__name__", type(value).__name__))
    return Absent(f"<{name.strip('<>')}>")


class Keeper:
    """Copies containers, and watches the arrays in them."""

    def __init__(self) -> None:
        self.watches: list[Watch] = []
        self._room = _COPIED_BYTES
        self._seen: set[int] = set()

    def kept(self, value: Any) -> object:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if isinstance(value, np.ndarray):
            return self._watched(value)
        if is_dataclass(kind) and kind.__module__.startswith("ascviz."):
            self._watch_fields(value)
            return value
        if isinstance(value, list | tuple | Set | KeysView | ValuesView):
            return tuple(value if _PLAIN.issuperset(map(type, value)) else map(self.kept, value))
        if isinstance(value, Mapping):
            return {key: self.kept(item) for key, item in value.items()}
        if kind in kept_as:
            return kept_as[kind](value)
        if isinstance(value, str | Number | np.generic | Enum):
            return value
        try:
            if has_tensor([value]) or (hasattr(kind, "__array__") and not callable(value)):
                return self._watched(as_array(value))
            is_dtype = isinstance(value, type | np.dtype) or kind.__name__ == "dtype"
            return get_format(value) if is_dtype else described(value)
        except AscvizError:
            return described(value)

    def _watched(self, array: Any) -> object:
        if array.dtype.hasobject:
            return described(array)
        if id(array) in self._seen:
            return array
        self._seen.add(id(array))
        if is_small := array.nbytes <= self._room:
            self._room -= array.nbytes
        self.watches.append(Watch(array, is_small))
        return array

    def _watch_fields(self, value: Any) -> None:
        # A dataclass that compares by value, such as a Kernel, holds no arrays.
        if value.__dataclass_params__.eq:
            return
        for each in fields(value):
            part = getattr(value, each.name)
            if isinstance(part, np.ndarray):
                self._watched(part)
            elif isinstance(part, Iterable) and not isinstance(part, str):
                for item in filter(is_dataclass, part):
                    self._watch_fields(item)
