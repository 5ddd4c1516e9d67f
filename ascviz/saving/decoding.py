"""Reading back what `encoding` wrote. The file may be hostile."""

import math
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..dump import with_absent
from ..hardware import FORMATS, Array, get_chip, get_format
from ..origin import Absent
from .archive import Archive
from .vocabulary import CHIP_FIELDS, RECORDS, SPANS, make_record

_MAX_INDEX = 2**32


class Decoder:
    """Decodes the values of one file. Sequences become tuples, and arrays are read-only.

    Attributes:
        absent: What was not stored, or is a record that this release does not accept.
    """

    def __init__(self, archive: Archive) -> None:
        self.absent: list[Absent] = []
        self._archive = archive

    def decode(self, node: Any, spans: bool = False) -> Any:
        if isinstance(node, list):
            return tuple([self.decode(item, spans) for item in node])
        if not isinstance(node, dict):
            return node
        match node["type"]:
            case "array":
                return self._array(node)
            case "scalar":
                return self._array(node)[()]
            case "bytes":
                return self._array(node).tobytes()
            case "float":
                return float(node["text"])
            case "dict":
                return dict(self.decode(node["items"], spans))
            case "object":
                fields = {key: self.decode(item, spans) for key, item in node["fields"].items()}
                return SimpleNamespace(**fields)
            case "range":
                span = range(node["start"], node["stop"], node["step"])
                if not spans or max(abs(span.start), abs(span.stop)) > _MAX_INDEX:
                    raise ValueError("a range is too long, or out of place")
                return span
            case "absent":
                return self._missing(str(node["text"]))
            case "Format" | "Chip":
                return self._built(node, ("name", "changed"))
            case name if name in RECORDS:
                return self._built(node, RECORDS[name])
            case name:
                raise self._archive.unknown(name)

    def _built(self, node: dict[str, Any], keys: tuple[str, ...]) -> object:
        name, before = node["type"], len(self.absent)
        fields = {key: self.decode(node[key], key in SPANS) for key in keys if key in node}
        if len(self.absent) > before:
            return Absent(f"<{name}>")
        try:
            if name == "Format":
                return get_format(fields["name"])
            if name == "Chip":
                changed = {x: fields["changed"][x] for x in CHIP_FIELDS if x in fields["changed"]}
                return replace(get_chip(fields["name"]), **changed)
            return make_record(name, fields)
        except Exception as error:  # The rest of the file is still worth having.
            return self._missing(f"<{name}: {str(error)[:200]}>")

    def _missing(self, text: str) -> Absent:
        self.absent.append(Absent(text))
        return self.absent[-1]

    def _array(self, node: dict[str, Any]) -> Array:
        if node["dtype"] not in FORMATS:
            raise self._archive.unknown(node["dtype"])
        dtype, shape = FORMATS[node["dtype"]].dtype, node["shape"]
        if len(shape) > 32 or not all(type(x) is int and 0 <= x <= _MAX_INDEX for x in shape):
            raise ValueError("an array's shape is not whole numbers")
        size = math.prod(shape) * dtype.itemsize
        array = self._archive.part(node["member"], node.get("offset"), size)
        array = array.view(dtype).reshape(shape)
        if "axes" in node:
            array = np.ascontiguousarray(array.transpose(node["axes"]))
            array = array.transpose(np.argsort(node["axes"]))
        array.flags.writeable = False
        if "mask" in node:
            return with_absent(array, self._array(node["mask"]).view(bool).reshape(shape))
        return array
