"""How a result was made, in words."""

import importlib.metadata
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from ..hardware import BY_DTYPE, Chip, Format, MXArray
from ..origin import RecordedCall, call_of
from ..result import Result
from ..schedule import Schedule
from ..sim import Kernel
from ..wording import counted

_MAX_SHOWN = 400
_MAX_ITEMS = 16


@dataclass(frozen=True)
class Provenance:
    """Text only, so it reads the same in any release. What is not known is empty.

    Attributes:
        version: That of ascviz.
        time: When the result was saved or reported, in ISO 8601.
        call: As Python, with a name for each of `inputs`.
        inputs: A line on each, such as "a: float16, 64 x 200".
        options: The runtime options that were set.
        command: The command line, with its `warnings`.
        doubt: Why the command's verdict was inconclusive, whatever the result's.
    """

    version: str
    time: str
    call: str = ""
    inputs: tuple[str, ...] = ()
    options: str = ""
    command: str = ""
    warnings: tuple[str, ...] = ()
    doubt: str = ""


@cache
def this_version() -> str:
    return importlib.metadata.version("ascviz")


def provenance_of(result: object) -> Provenance:
    now = Provenance(this_version(), datetime.now().astimezone().isoformat(timespec="seconds"))
    if isinstance(result, Result) and result.as_saved is not None:
        earlier = result.as_saved.provenance
        if result.as_saved is result:
            return earlier
        return replace(earlier, version=now.version, time=now.time, doubt="")
    if (call := call_of(result)) is None:
        return now
    inputs: list[str] = []
    text = "av." + "".join(_call_text(each, inputs) for each in call.chain)
    return replace(now, call=text, inputs=tuple(inputs), options=_options_text(call.chain[0]))


def _call_text(call: RecordedCall, inputs: list[str]) -> str:
    words = []
    for place, (name, value) in enumerate(call.arguments.items()):
        is_keyword = place >= len(call.args)
        if is_keyword and value is call.parameters.defaults.get(name, ...):
            continue
        if about := _about(value):
            inputs.append(f"{name}: {about}")
        word = name if about else _literal(value)
        words.append(f"{name}={word}" if is_keyword else word)
    return f"{call.name}({', '.join(words)})"


def _about(value: Any) -> str:
    """What an argument is, if it cannot be written out. Otherwise empty."""
    if isinstance(value, np.ndarray | MXArray):
        format = value.format if isinstance(value, MXArray) else BY_DTYPE.get(value.dtype)
        shape = " x ".join(map(str, value.shape)) or "one value"
        masked = ", masked" if isinstance(value, np.ma.MaskedArray) else ""
        return f"{format or 'numbers'}, {shape}{masked}"
    if isinstance(value, tuple) and (len(value) > _MAX_ITEMS or any(map(_about, value))):
        return f"{counted(len(value), 'item')}, the first {_about(value[0]) or _literal(value[0])}"
    if isinstance(value, dict) and any(isinstance(x, bytes) or _about(x) for x in value.values()):
        return ", ".join(map(str, value))
    if isinstance(value, Result | Schedule):
        return repr(value).strip("<>")
    return ""


def _literal(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, Chip | Format):
        value = value.name
    elif isinstance(value, Enum):
        value = value.value
    elif isinstance(value, np.generic):
        value = value.item()
    text = f"av.{value!r}" if isinstance(value, Kernel) else repr(value)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."


def _options_text(call: RecordedCall) -> str:
    def listed(place: str) -> str:
        return ", ".join(f"{name}={x}" for name, x in call.options.get(place, {}).items())

    if listed("process") == listed("context"):
        return listed("process")
    return "; ".join(f"{listed(place)} in the {place}" for place in call.options if listed(place))
