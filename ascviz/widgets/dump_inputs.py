"""The dump view's inputs: where the dump, the golden and the tiling come from."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import ipywidgets as ipw

from ..dump import Dump
from ..files import load_tensor, parse_dump, parse_tensor, read_dump
from . import controls
from .calls import Call, Expression, Given
from .dump_examples import EXAMPLES, example_dump
from .upload import RAW_TYPES, Upload, path_box, typed_path


def read_uploads(files: dict[str, bytes]) -> Dump:
    """Read uploaded files, by name, as one dump."""
    if len(files) == 1:
        [(name, data)] = files.items()
        return parse_dump(data, name)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "uploads")
        folder.mkdir()
        for name, data in files.items():
            (folder / name).write_bytes(data)
        return read_dump(folder)


class Source:
    """Four ways to a dump. The one last used counts, and the others are cleared."""

    def __init__(self, given: Expression | None) -> None:
        options: dict[str, str] = {"(your dump)": ""} | {name: name for name in EXAMPLES}
        self.example = controls.choice("Simulated example", options, "" if given else EXAMPLES[0])
        self.path = path_box("Open a file or folder", "path, then Enter")
        self.paste = controls.dress(
            ipw.Textarea(description="Paste a log", rows=1, placeholder="DumpTensor: desc=..."), 220
        )
        self.upload = controls.dress(Upload("Upload files", several=True))
        self.controls = [self.example, self.path, self.upload, self.paste]
        self._yours = given
        self.path.observe(self._path_typed, "value")
        self.paste.observe(self._pasted, "value")
        self.upload.observe(self._uploaded, "value")

    def call(self) -> Expression:
        if self.example.value or self._yours is None:
            return Call(example_dump, self.example.value or EXAMPLES[0]).named("dump")
        return self._yours

    @property
    def is_example(self) -> bool:
        return bool(self.example.value) or self._yours is None

    def _use(self, dump: Expression, cleared: Sequence[controls.Control]) -> None:
        self._yours = dump.named("dump")
        self.example.value = ""
        for control in cleared:
            control.value = ""

    def _path_typed(self, _: object) -> None:
        if path := typed_path(self.path):
            self._use(Call(read_dump, path), [self.paste])

    def _pasted(self, _: object) -> None:
        if self.paste.value.strip():
            text = Given("text", self.paste.value, "the text that you pasted")
            self._use(Call(parse_dump, text), [self.path])

    def _uploaded(self, _: object) -> None:
        if not (files := self.upload.value):
            return
        about = f"a dict of the bytes of {', '.join(map(repr, files))}, by name"
        self._use(Call(read_uploads, Given("files", files, about)), [self.path, self.paste])


class Golden:
    """A tensor to compare with: one that was passed in, a path, or an upload."""

    def __init__(self, given: object) -> None:
        self._given = None if given is None else Given("golden", given, "your golden tensor")
        self._upload: tuple[Given, str] | None = None
        self.shown = controls.toggle("Compare with golden", given is not None)
        self.path = path_box("Golden file", ".npy, .bin, .pt, ...", 150)
        self.upload = controls.dress(Upload("Upload golden", several=False))
        self.dtype = controls.choice("Golden type", RAW_TYPES, None, "A raw .bin needs it")
        self.cols = controls.number("Golden cols", 0, "For a raw .bin that is larger than the tile")
        self.details = [self.path, self.upload, self.dtype, self.cols]
        self.upload.observe(self._uploaded, "value")
        self.path.observe(self._path_typed, "value")

    def call(self) -> Expression | None:
        shape = (-1, self.cols.value) if self.cols.value else None
        if self._upload:
            return Call(parse_tensor, *self._upload, dtype=self.dtype.value, shape=shape).named(
                "golden"
            )
        if path := typed_path(self.path):
            return Call(load_tensor, path, dtype=self.dtype.value, shape=shape).named("golden")
        return self._given

    def _path_typed(self, _: object) -> None:
        if typed_path(self.path):
            self._upload = None

    def _uploaded(self, _: object) -> None:
        for name, data in self.upload.value.items():
            self._upload = Given("data", data, f"the bytes of {name!r}"), name
            self.path.value = ""
