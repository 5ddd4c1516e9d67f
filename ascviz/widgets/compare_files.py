"""Controls that take a user's tensors and tiling from a typed path or an upload."""

from collections.abc import Callable
from typing import Any

from ..errors import AscvizError
from ..files import read_matrix, read_output, read_tiling, uploaded
from . import controls
from .calls import Call, Expression, Given
from .upload import Upload, path_box, typed_path


class FileInput:
    """A path box with an upload button. Whichever was used last counts."""

    def __init__(self, label: str, hint: str, path: object = None) -> None:
        self.label = label
        self.path = path_box(label, hint, 110)
        self.path.value = str(path or "")
        self.upload = Upload("Upload", several=False)
        self.control = controls.row([self.path, self.upload]).add_class("ascviz-file")
        self._data: Given | None = None
        self._uploaded_as = ""
        self.upload.observe(self._arrived, "value")

    @property
    def name(self) -> str:
        """The file's path, or an upload's name. Empty if there is neither."""
        return typed_path(self.path).removeprefix("upload: ")

    def call(self, read: Callable[..., Any], **kwargs: object) -> Call:
        """A reader's call on the path or the upload."""
        if not self.name:
            raise AscvizError(f"Type a path under {self.label} and press Enter, or upload it.")
        if self._data and self.path.value == self._uploaded_as:
            return Call(read, Call(uploaded, self._data, self.name), **kwargs)
        return Call(read, self.name, **kwargs)

    def tensor(self, dtype: str | None, shape: tuple[int, int] | None = None) -> Expression:
        """The file as a tensor. Only one that states no shape takes `shape`."""
        return self.call(read_matrix, dtype=dtype, shape=shape)

    def output(self, dtype: str | None, shape: tuple[int, int] | None = None) -> Expression:
        """The file as a tensor or a dump, whichever it is."""
        return self.call(read_output, dtype=dtype, shape=shape)

    def _arrived(self, change: Any) -> None:
        for name, data in change["new"].items():
            self._data = Given("data", data, f"the bytes of {name!r}")
            self._uploaded_as = f"upload: {name}"
            self.path.value = self._uploaded_as


def tiling_call(file: FileInput, **context: object) -> Expression | None:
    """The tiling in a file, if one is named."""
    return file.call(read_tiling, **context).named("tiling") if file.name else None
