"""Which file of a folder is which, by the names that test scripts give them."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ....errors import AscvizError
from ....files import Source, load_tensor, states_type
from ....hardware import Array, Format, get_format

_NAMES = {
    "a": r"(input_?|mat(rix)?_?)?(x1|a|x)(_?gm)?",
    "b": r"(input_?|mat(rix)?_?)?(x2|b|w|weight)(_?gm)?|input_y",
    "bias": r"(input_)?bias(_?gm)?",
    "output": r"(npu_)?(output|out|actual|result)(_[cyz])?(_?gm)?|(mat(rix)?_?)?[cy](_?gm)?",
    "golden": r"(golden|expected)(_[cyz]|_output)?",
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
        return load_tensor(self.source, "uint8", self.source.size)


def holds_matmul(folder: str | os.PathLike[str]) -> bool:
    """Whether a folder has files that are named as a matmul's two operands."""
    paths = _paths(Path(folder))
    return bool(paths["a"] and paths["b"])


def files_of(folder: Path) -> dict[str, TensorFile]:
    """The files by role: a, b and output, and any bias and golden."""
    if not folder.is_dir():
        raise AscvizError(f"{folder} is not a folder. Give a folder, or A, B and the output.")
    files = {}
    for role, paths in _paths(folder).items():
        names = [path.relative_to(folder).as_posix() for path in paths]
        what = role.upper() if len(role) == 1 else f"the {role}"
        if len(paths) > 1:
            raise AscvizError(
                f"Both {' and '.join(names)} could be {what}. Move one away, or name A, B and the "
                "output in place of the folder."
            )
        if not paths and role in _USUAL:
            raise AscvizError(
                f"{folder} has no file for {what}, such as {_USUAL[role]}. If it has another "
                "name, name A, B and the output in place of the folder."
            )
        if paths:
            files[role] = TensorFile(names[0], Source.at(paths[0]))
            if not files[role].source.size:
                raise AscvizError(
                    f"{names[0]} is empty. Check that the program that writes it ran."
                )
    return files


def _paths(folder: Path) -> dict[str, list[Path]]:
    tensors = [
        path
        for place in _PLACES
        for path in sorted((folder / place).glob("*.*"))
        if path.suffix in (".bin", ".npy") and path.is_file()
    ]
    return {
        role: [path for path in tensors if re.fullmatch(names, path.stem.lower())]
        for role, names in _NAMES.items()
    }
