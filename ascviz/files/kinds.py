"""What a file is. Its content decides, and its name only where the content cannot."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

from ..dump import TREE_FILE, Reading, is_legacy, is_ring, read_text
from ..errors import FileFormatError, Function
from ..tiling import holds_struct, mentions_tiling
from .msprobe import is_msprobe
from .printed import holds_printed_tensor
from .source import Source
from .tables import is_table

Content = Literal["tensor", "dump", "tiling", "probe", "finding", "msprobe"]

READERS: dict[Content, str] = {
    "tensor": "load_tensor",
    "dump": "read_dump",
    "tiling": "read_tiling",
    "probe": "read_probe",
    "finding": "load",
    "msprobe": "torch.diagnose",
}
TENSOR_SUFFIXES = (".npy", ".npz", ".safetensors", ".pt", ".pth")

#: The first member of a saved finding.
FINDING_MEMBER = "ascviz-finding"

_PROBE_MEMBERS = (b"topics.npy", b"about.npy")
_ZIP_INDEX_BYTES = 1024


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of file.

    Attributes:
        description: What a message calls it, with its article.
        test: Whether a source is of this kind, given that it is of no earlier one.
        holds: What it gives, or None if ascviz cannot use it.
        advice: What to do with one that ascviz cannot use.
    """

    description: str
    test: Callable[[Source], object]
    holds: Content | None = None
    advice: str = ""

    def refusal(self, source: Source, wanted: str) -> FileFormatError:
        """The error for a file of this kind that was given as something else."""
        advice = ("Open it with ", Function(READERS[self.holds]), ".") if self.holds else ()
        seems = f"{source.name} seems to be {self.description}, not {wanted}. {self.advice}"
        return FileFormatError(seems, *advice)


def _begins(pattern: bytes) -> Callable[[Source], object]:
    return lambda source: re.match(pattern, source.head[:1024], re.DOTALL)


def _says(pattern: bytes) -> Callable[[Source], object]:
    return lambda source: source.is_text and re.search(pattern, source.text[:65536], re.MULTILINE)


def _is_npz(source: Source) -> object:
    member = rb"" if source.suffix == ".npz" else rb".{26}[\w./ -]{1,200}\.npy"
    return _begins(rb"PK\x03\x04" + member)(source)


def _is_probe(source: Source) -> bool:
    if not _is_npz(source):
        return False
    with source.open() as file:
        file.seek(max(source.size - _ZIP_INDEX_BYTES, 0))
        index = file.read()
    return all(name in index for name in _PROBE_MEMBERS)


def _is_torch(source: Source) -> object:
    if source.suffix in (".pt", ".pth") and source.head.startswith(b"PK\x03\x04"):
        return True
    before_zip = rb"\x80[\x02-\x05](?:\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46"
    return _begins(rb"PK\x03\x04.{26}[^/]*/data\.pkl|" + before_zip)(source)


def _has_device_output(source: Source) -> bool:
    """Whether there are records or a device's messages. A log may have binary noise in it."""
    if not source.is_text:
        return source.searchable.find(b"DumpTensor: ") >= 0
    if b"DumpTensor: desc=" in source.text:
        return True
    reading = Reading()
    read_text(source.text, reading)
    return bool(reading.items)


def _is_tiling(source: Source) -> bool:
    return source.is_text and mentions_tiling(source.text.decode(errors="replace"))


def _unusable(description: str, signature: bytes, advice: str) -> Kind:
    return Kind(description, _begins(signature), advice=advice)


_UNPACK = "Unpack it first."
_AS_TEXT = "Save it as plain text."

MSPROBE = Kind("an msprobe dump", is_msprobe, "msprobe")
FOLDER = Kind("a folder", lambda source: source.is_folder, "dump")
TREE = Kind(
    "a file of show_kernel_debug_data",
    lambda source: source.path and TREE_FILE.fullmatch(source.path.name),
    "dump",
)
NPY = Kind("a NumPy .npy file", _begins(rb"\x93NUMPY"), "tensor")
TORCH = Kind("a PyTorch .pt file", _is_torch, "tensor")
FINDING = Kind("a saved finding", _begins(rb"PK\x03\x04.{26}" + FINDING_MEMBER.encode()), "finding")
PROBE = Kind("a probe's .npz file", _is_probe, "probe")
NPZ = Kind("a NumPy .npz file", _is_npz, "tensor")
SAFETENSORS = Kind("a safetensors file", _begins(rb'.{4}\0{4}\{\s*"'), "tensor")
RING = Kind("a binary dump", lambda source: is_ring(source.head), "dump")
LEGACY = Kind("a binary dump", lambda x: not x.is_text and is_legacy(x.searchable), "dump")
TABLE = Kind("a table of numbers", lambda x: x.is_text and is_table(x.text), "tensor")
LOG = Kind("a log with a kernel's output", _has_device_output, "dump")
TILING_TEXT = Kind("tiling data", _is_tiling, "tiling")
PRINTED = Kind("a printed tensor", lambda x: x.is_text and holds_printed_tensor(x.text), "tensor")
TEXT = Kind("text", lambda source: source.is_text, "dump")
TILING_BLOB = Kind("a tiling blob", lambda source: holds_struct(source.searchable), "tiling")
RAW = Kind("a raw tensor", lambda _: True, "tensor")

# The first that fits is taken. To add a kind, list it here and give door.py its reader.
_SIGNED = (
    *(MSPROBE, FOLDER, TREE, NPY, FINDING, TORCH, PROBE, NPZ, SAFETENSORS),
    _unusable("an Office document", rb"PK\x03\x04.{26}(?:\[Content_Ty|_rels|docProps)", _AS_TEXT),
    _unusable("a zip archive", rb"PK\x03\x04", _UNPACK),
    _unusable("a Python pickle", rb"\x80[\x02-\x05][\x8a\x95c}\]]", "Save tensors as .npy."),
    _unusable(
        "a compressed archive",
        rb"BZh\d1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a",
        _UNPACK,
    ),
    _unusable("a tar archive", rb".{257}ustar", _UNPACK),
    _unusable("a compiled program or kernel", rb"\x7fELF", "Pass what it printed or wrote."),
    _unusable("a picture", rb"\x89PNG|\xff\xd8\xff[\xe0\xe1\xdb]|GIF8[79]a", _AS_TEXT),
    _unusable("a PDF document", rb"%PDF-", _AS_TEXT),
    _unusable("an RTF document", rb"\{\\rtf", _AS_TEXT),
    _unusable("an HDF5 file", rb"\x89HDF", "Save the tensor as .npy."),
    _unusable("a Git LFS pointer", rb"version https://git-lfs", "Run git lfs pull to get it."),
    _unusable(
        "a Jupyter notebook", rb'\s*\{\s*"(?:cells|metadata|nbformat)"', "Copy the cell's output."
    ),
    _unusable("a web page", rb"\s*(?i:<!doctype html|<html)", _AS_TEXT),
    *(RING, LEGACY),
)
_UNSIGNED = (
    *(TABLE, LOG, TILING_TEXT),
    Kind("an acl.json", _says(rb'"dump_kernel_data"'), advice="Pass the folder of its dump_path."),
    Kind(
        "source code",
        _says(rb"^#include|__aicore__ inline|^import |^def "),
        advice="Pass what it printed or wrote.",
    ),
    *(PRINTED, TEXT, TILING_BLOB, RAW),
)
_identified: WeakKeyDictionary[Source, Kind] = WeakKeyDictionary()


def by_signature(source: Source) -> Kind | None:
    """The kind of a file that says what it is. Text and raw values do not, and need a parse."""
    return next((kind for kind in _SIGNED if kind.test(source)), None)


def identify(source: Source) -> Kind:
    """What a file, folder, upload or paste is."""
    if source not in _identified:
        found = by_signature(source) or next(kind for kind in _UNSIGNED if kind.test(source))
        _identified[source] = found
    return _identified[source]
