"""A result's public attributes as plain data, which outlives its class."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from numbers import Number
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..hardware import BY_DTYPE, Chip, Format
from ..result import Result
from .vocabulary import record_name

# These have places of their own in a file, or are no part of the finding.
_ELSEWHERE = ("summary", "report", "as_saved", "saved_remarks")
_MAX_DEPTH = 8
_MAX_BRIEF_ITEMS = 256


class _NotDataError(Exception):
    """An attribute is machinery, such as a job or a model."""


def facts_of(result: object, brief: bool, depth: int = 0) -> dict[str, Any]:
    """Each field and property that is data.

    Args:
        brief: Leave out arrays, long lists and what is slow to work out, since the result itself
            can be made again.
    """
    kind: type = type(result)
    found = {}
    for name in _attributes(kind, brief):
        # Some are no data, and some properties refuse where they do not apply.
        with suppress(Exception):
            found[name] = _data(getattr(result, name), brief, depth + 1)
    return found


@cache
def _attributes(kind: type, brief: bool) -> list[str]:
    computed = property if brief else property | cached_property
    names = [each.name for each in fields(kind)] if is_dataclass(kind) else []
    names += getattr(kind, "_fields", ())
    names += [name for name in dir(kind) if isinstance(getattr(kind, name, None), computed)]
    return [name for name in names if not name.startswith("_") and name not in _ELSEWHERE]


def _data(value: Any, brief: bool, depth: int) -> object:
    if isinstance(value, str | Number | np.generic | range | Chip | Format | None):
        return value
    if depth > _MAX_DEPTH:
        raise _NotDataError
    if isinstance(value, np.ndarray) and value.dtype in BY_DTYPE and not brief:
        return value
    compares_by_value = is_dataclass(value) and type(value).__eq__ is not object.__eq__
    if record_name(value) and (compares_by_value or not brief):
        return value
    if isinstance(value, Result) and not brief:
        return SimpleNamespace(summary=value.summary, **facts_of(value, True, depth))
    if compares_by_value or hasattr(value, "_fields"):
        return SimpleNamespace(**facts_of(value, brief, depth))
    if not isinstance(value, Mapping | list | tuple) or (brief and len(value) > _MAX_BRIEF_ITEMS):
        raise _NotDataError
    if isinstance(value, Mapping):
        return {key: _data(item, brief, depth + 1) for key, item in value.items()}
    return tuple(_data(item, brief, depth + 1) for item in value)
