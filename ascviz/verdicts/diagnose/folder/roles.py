"""Which file of a folder is which, by the names that test scripts give them."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ....errors import AscvizError
from ....files import Source, load_tensor, states_type
from ....hardware import Array, Format, get_format

Folder = str | os.PathLike[str] | Mapping[str, bytes]

_NAMES = {
    "a": r"(input_?|mat(rix)?_?)?(x1|a|x)(_?gm)?",
    "b": r"(input_?|mat(rix)?_?)?(x2|b|w|weight)(_?gm)?|input_y",
    "bias": r"(input_)?bias(_?gm)?",
    "output": r"(npu_)?(output|out|actual|result)(_[cyz])?(_?gm)?|(mat(rix)?_?)?[cy](_?gm)?",
    "golden": r"(\w+_)?(golden|expect(ed)?|ref(erence)?)(_([cyz]|out(put)?|data|result|gm))?",
}
_USUAL = {"a": "input/x1_gm.bin", "b": "input/x2_gm.bin", "output": "output/output.bin"}
_PLACES = ".", "input", "inputs", "output", "outputs", "data"


@dataclass(frozen=True, eq=False)
class TensorFile:
    """A file that may not state its type. `name` is its path within the folder."""

    name: str
    source: Source

    @cached_property
    def typed(self) -> Array | None:
        """Its values, if it states their type."""
        return load_tensor(self.source) if states_type(self.source) else None

    def formats(self, usual: list[Format]) -> list[Format]:
        """The types that it could have."""
        if self.typed is not None:
            return [get_format(self.typed.dtype)]
        return [format for format in usual if self.source.size % format.dtype.itemsize == 0]

    def count(self, format: Format) -> int:
        return self.typed.size if self.typed is not None else 8 * self.source.size // format.bits

    def values(self, format: Format, shape: tuple[int, ...]) -> Array | None:
        """Its values in this type and shape. None if it cannot be that."""
        if self.count(format) != np.prod(shape):
            return None
        if self.typed is not None:
            fits = self.typed.ndim < 2 or self.typed.shape == shape or len(shape) == 1
            return self.typed.reshape(shape) if fits else None
        if format.bits < 8:
            return load_tensor(self.source, format, shape)
        return self._bytes.view(format.dtype).reshape(shape)

    @cached_property
    def _bytes(self) -> Array:
        return np.frombuffer(self.source.data, np.uint8)


def holds_matmul(folder: str | os.PathLike[str]) -> bool:
    """Whether a folder has files that are named as a matmul's two operands."""
    names = _by_role(_tensor_names(Path(folder)))
    return bool(names["a"] and names["b"])


def read_folder(folder: Folder) -> Mapping[str, bytes]:
    """The bytes of each file that has a role, by its path within the folder."""
    if isinstance(folder, Mapping):
        return folder
    if not (path := Path(folder)).is_dir():
        raise AscvizError(f"{folder} is not a folder. Give a folder, or A, B and the output.")
    contents = {}
    for name in _chosen_names(_tensor_names(path), str(folder)).values():
        source = Source.at(path / name)
        source.check_whole()
        contents[name] = source.data
    return contents


def files_of(folder: Folder) -> dict[str, TensorFile]:
    """The files by role: a, b and output, and any bias and golden."""
    contents, files = read_folder(folder), {}
    for role, name in _chosen_names(list(contents), "The folder").items():
        if not contents[name]:
            raise AscvizError(f"{name} is empty. Check that the program that writes it ran.")
        files[role] = TensorFile(name, Source.of(contents[name], name))
    return files


def _chosen_names(tensors: list[str], folder: str) -> dict[str, str]:
    chosen = {}
    for role, names in _by_role(tensors).items():
        what = role.upper() if len(role) == 1 else f"the {role}"
        if len(names) > 1:
            raise AscvizError(
                f"Both {' and '.join(names)} could be {what}. Move one away, or name A, B and the "
                "output in place of the folder."
            )
        if not names and role in _USUAL:
            raise AscvizError(
                f"{folder} has no file for {what}, such as {_USUAL[role]}. If it has another "
                "name, name A, B and the output in place of the folder."
            )
        if names:
            chosen[role] = names[0]
    return chosen


def _tensor_names(folder: Path) -> list[str]:
    return [
        path.relative_to(folder).as_posix()
        for place in _PLACES
        for path in sorted((folder / place).glob("*.*"))
        if path.suffix in (".bin", ".npy") and path.is_file()
    ]


def _by_role(tensors: list[str]) -> dict[str, list[str]]:
    return {
        role: [name for name in tensors if re.fullmatch(names, Path(name).stem.lower())]
        for role, names in _NAMES.items()
    }
