"""The calls that one process recorded. Tensors stay in their files until they are asked for.

Source: the dump.json, construct.json and stack.json that mindstudio-probe 26.2.0 writes.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import AscvizError, FileFormatError
from ...files import Source, file_within, load_tensor
from ...hardware import Array, Format, get_format

MAX_NESTING = 32
STATISTICS = "Max", "Min", "Mean", "Norm"

_MODULE_KEY = re.compile(
    r"(?P<family>Module|Cell)\.(?:(?P<path>.*)\.)?(?P<name>[^.]+)"
    r"\.(?P<direction>forward|backward|parameters_grad)(?:\.(?P<number>[0-9]+))?"
)
_FUNCTION_KEY = re.compile(
    r"(?P<family>[^.]+)\.(?P<name>.+)\.(?P<number>[0-9]+)\.(?P<direction>forward|backward)"
)
_FRAME = re.compile(r"File (.*), line ([0-9]+), in (.*), \n (.*)")
_LIBRARY = re.compile(r"[/\\](?:\w+-packages[/\\](?:torch|torch_npu|msprobe)|torch[/\\]nn)[/\\]")


class NotJudged(Exception):
    """A call that cannot be judged. Calls are counted by `reason`, so specifics go in `detail`."""

    def __init__(self, reason: str, detail: object = "") -> None:
        super().__init__(f"{reason}: {str(detail).rstrip('.')}" if detail else reason)
        self.reason = reason


class Group(NamedTuple):
    """The ranks that take part in a collective."""

    ranks: tuple[Any, ...]


@dataclass(frozen=True)
class DumpedTensor:
    """What dump.json says of a tensor.

    Attributes:
        statistics: The values of `STATISTICS`, each None if it was not recorded.
        file: Its name in `folder`'s dump_tensor_data, if the tensor was saved.
    """

    dtype: str
    shape: tuple[int, ...]
    statistics: tuple[float | None, ...]
    checksum: str | None
    file: str | None
    folder: Path

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def format(self) -> Format:
        try:
            return get_format(self.dtype.rpartition(".")[2].lower())
        except AscvizError:
            raise NotJudged("a tensor's type is not supported", self.dtype) from None

    def path(self) -> Path:
        if self.file is None:
            raise NotJudged("only statistics were recorded; dump with task 'tensor'")
        # The dump's own dump_data_dir is not followed: it is stale after a move.
        if not (path := file_within(self.folder, "dump_tensor_data", self.file)):
            raise NotJudged(
                "a tensor's file is not in the folder (msprobe saves none in NZ layout)"
            )
        return path

    def load(self) -> Array:
        dtype = self.format.dtype
        if not self.size:
            return np.empty(self.shape, dtype)
        try:
            array = load_tensor(self.path())
        except AscvizError as error:
            raise NotJudged("a tensor's file cannot be read", error) from None
        if (array.shape, array.dtype) != (self.shape, dtype):
            raise NotJudged("a tensor's file is not the one that dump.json describes", self.file)
        return array


@dataclass(frozen=True, eq=False)
class DumpedCall:
    """One entry of dump.json. Values are as Python passed them, but tensors are `DumpedTensor`s.

    Attributes:
        family: "Module", or where a function lives: "Torch", "Tensor", "Functional", "NPU", ...
        name: The function's, or the module's class.
        module: The path of this module, or of the one that made the call if the dump says.
        number: How many calls of this module or function came before.
        has_modules: Whether it called other modules.
        place, code: The innermost line outside torch that led to the call, and its text.
    """

    key: str
    family: str
    name: str
    direction: str
    module: str
    number: str
    args: list[Any]
    kwargs: dict[str, Any]
    parameters: dict[str, Any]
    outputs: list[Any]
    has_modules: bool
    place: str
    code: str

    @property
    def is_module(self) -> bool:
        return self.family in ("Module", "Cell")

    @property
    def inputs(self) -> dict[str, Any]:
        return {"input": self.args, "argument": self.kwargs, "parameter": self.parameters}


class DumpedProcess(NamedTuple):
    """A process's calls, in the order in which they ended."""

    framework: str
    calls: list[DumpedCall]


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """What nested lists and dicts hold, each with a path such as "input 0"."""
    if isinstance(value, list | dict):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path} {name}".lstrip())
    else:
        yield path, value


def tensors_in(value: Any) -> list[DumpedTensor]:
    return [item for _, item in leaves(value) if isinstance(item, DumpedTensor)]


def common_tensors(first: Any, second: Any) -> dict[str, tuple[DumpedTensor, DumpedTensor]]:
    """The tensors that two nestings have at the same path."""
    others = dict(leaves(second))
    return {
        path: (tensor, others[path])
        for path, tensor in leaves(first)
        if isinstance(tensor, DumpedTensor) and isinstance(others.get(path), DumpedTensor)
    }


def loaded(value: Any) -> Any:
    """The same nesting, with an array for each tensor."""
    if isinstance(value, list):
        return [loaded(item) for item in value]
    if isinstance(value, dict):
        return {name: loaded(item) for name, item in value.items()}
    return value.load() if isinstance(value, DumpedTensor) else value


def read_calls(folder: Path) -> DumpedProcess:
    index = _json(folder, "dump.json")
    if not isinstance(index.get("data"), dict):
        raise FileFormatError(f"{folder / 'dump.json'} has no calls under the key 'data'.")
    parents = {key: x for key, x in _optional(folder, "construct.json").items() if type(x) is str}
    callers = {parent for key, parent in parents.items() if _MODULE_KEY.fullmatch(key)}
    lines = dict(_source_lines(_optional(folder, "stack.json")))

    def call(key: str, fields: dict[str, Any]) -> DumpedCall:
        as_module = _MODULE_KEY.fullmatch(key)
        match = as_module or _FUNCTION_KEY.fullmatch(key)
        parts = match.groupdict("") if match else {}
        direction = parts.get("direction", "")
        owner = as_module or _MODULE_KEY.fullmatch(parents.get(key, ""))
        # A module's gradient is of the parameters and the children that its forward call had.
        forward = ".forward".join(key.rsplit(".backward", 1)) if direction == "backward" else key
        outputs = fields if direction == "parameters_grad" else fields.get("output")
        return DumpedCall(
            key,
            parts.get("family", ""),
            parts.get("name", key),
            direction,
            (owner and owner["path"]) or "",
            parts.get("number", ""),
            _list(_value(fields.get("input_args", fields.get("input")), folder)),
            _named(fields.get("input_kwargs"), folder),
            _named(_dict(index["data"].get(forward)).get("parameters"), folder),
            _list(_value(outputs, folder)),
            forward in callers,
            *lines.get(forward, ("", "")),
        )

    calls = [call(key, _dict(entry)) for key, entry in index["data"].items()]
    return DumpedProcess(str(index.get("framework", "pytorch")), calls)


def _json(folder: Path, name: str) -> dict[str, Any]:
    if not (path := file_within(folder, name)):
        raise FileFormatError(f"{folder} has no {name}.")
    try:
        return _dict(json.loads(Source.at(path).text))
    except (ValueError, RecursionError) as error:
        raise FileFormatError(
            f"{path} is cut off or is not JSON ({error}). Copy it again, or dump again."
        ) from None


def _optional(folder: Path, name: str) -> dict[str, Any]:
    """Source lines and parents are worth having, but a dump that lacks them is still judged."""
    try:
        return _json(folder, name)
    except FileFormatError:
        return {}


def _source_lines(stacks: dict[str, Any]) -> Iterator[tuple[str, tuple[str, str]]]:
    for name, stack in stacks.items():
        is_shared = [type(x) for x in _list(stack)] == [list, list]
        keys, frames = stack if is_shared else ([name], _list(stack))
        matches = [match for x in frames if (match := _FRAME.fullmatch(str(x)))]
        if own := [x for x in matches if not _LIBRARY.search(x[1])] or matches:
            line = f"{own[0][1]}:{own[0][2]}", own[0][4]
            yield from ((str(key), line) for key in keys)


def _dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _named(entries: Any, folder: Path) -> dict[str, Any]:
    return {name: _value(entry, folder) for name, entry in _dict(entries).items()}


def _value(entry: Any, folder: Path, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise FileFormatError(f"{folder / 'dump.json'} nests values over {MAX_NESTING} deep.")
    if isinstance(entry, list):
        return [_value(item, folder, depth + 1) for item in entry]
    if not isinstance(entry, dict):
        return entry
    kind, value, shape = entry.get("type"), entry.get("value"), entry.get("shape")
    if not isinstance(kind, str):
        return {name: _value(item, folder, depth + 1) for name, item in entry.items()}
    if isinstance(shape, list) and all(type(n) is int and 0 <= n < 2**40 for n in shape):
        statistics = tuple(_number(entry.get(name)) for name in STATISTICS)
        checksum, file = (str(x) if x else None for x in (entry.get("md5"), entry.get("data_name")))
        return DumpedTensor(
            str(entry.get("dtype")), tuple(shape), statistics, checksum, file, folder
        )
    if kind == "torch.ProcessGroup":
        return Group(tuple(x for x in _list(entry.get("group_ranks")) if type(x) is int))
    if kind == "slice":
        return slice(*_list(value)[:3] or [None])
    return ... if kind == "ellipsis" else _value(value, folder, depth + 1)


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
