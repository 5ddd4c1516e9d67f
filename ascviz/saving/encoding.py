"""Values as JSON, with their arrays set aside. `decoding` reads them back."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..dump import absent_cells
from ..errors import AscvizError
from ..hardware import CHIPS, Array, Chip, Format, as_array, get_format
from ..origin import Absent, described, memory_order
from ..schedule import Determinism
from .vocabulary import CHIP_FIELDS, RECORDS, SPANS, record_name

#: The member that holds the small arrays end to end. A dump may have 100,000.
POOL = "small-arrays"
_POOLED_BYTES = 1 << 16
_ALIGNMENT = 8
_MAX_LISTED_RANGE = 1 << 16


class Encoder:
    """Encodes values for one file.

    Args:
        originals: By the id of an array that has changed, what to store in its place.

    Attributes:
        absent: What could not be stored.
    """

    def __init__(self, originals: Mapping[int, Array | Absent] | None = None) -> None:
        self.absent: list[Absent] = []
        self._originals = originals or {}
        self._members: dict[str, Array] = {}
        self._pool = bytearray()

    @property
    def members(self) -> dict[str, Array]:
        """The arrays of the .npz."""
        return self._members | ({POOL: np.frombuffer(self._pool, np.uint8)} if self._pool else {})

    def encode(self, value: Any, name: str = "", spans: bool = False) -> Any:
        """An array that has a `name` is stored under it. Without `spans`, a range is listed."""
        if value is None or type(value) in (bool, int, str):
            return value
        try:
            return self._encoded(self._originals.get(id(value), value), name, spans)
        except AscvizError:
            return self._encoded(described(value), name, spans)

    def _encoded(self, value: Any, name: str, spans: bool) -> Any:
        if isinstance(value, Absent):
            self.absent.append(value)
            return {"type": "absent", "text": value.text}
        if isinstance(value, np.ndarray):
            return self._array(value, name)
        if isinstance(value, bytes):
            return self._array(np.frombuffer(value, np.uint8), name) | {"type": "bytes"}
        if isinstance(value, Format | Enum) and not isinstance(value, Determinism):
            return {"type": "Format", "name": get_format(value).name}  # type: ignore[arg-type]
        if isinstance(value, Chip):
            return _chip(value)
        if record := record_name(value):
            fields = {x: self.encode(getattr(value, x), spans=x in SPANS) for x in RECORDS[record]}
            return {"type": record, **fields}
        if isinstance(value, range) and spans:
            return {"type": "range", "start": value.start, "stop": value.stop, "step": value.step}
        if isinstance(value, range) and value[_MAX_LISTED_RANGE:]:
            return self._encoded(Absent(repr(value)), name, spans)
        if isinstance(value, SimpleNamespace):
            fields = {key: self.encode(item, spans=spans) for key, item in vars(value).items()}
            return {"type": "object", "fields": fields}
        if isinstance(value, Mapping):
            items = [[self.encode(key), self.encode(x, spans=spans)] for key, x in value.items()]
            return {"type": "dict", "items": items}
        if isinstance(value, Sequence) and not isinstance(value, str):
            return [self.encode(item, spans=spans) for item in value]
        return self._scalar(value)

    def _scalar(self, value: Any) -> Any:
        if isinstance(value, str):
            return str(value)
        if isinstance(value, np.generic) and not isinstance(value, float):
            return self._array(np.asarray(value), "") | {"type": "scalar"}
        if isinstance(value, Integral):
            return int(value)
        if not isinstance(value, Real):
            raise AscvizError("This cannot be stored.")
        number = float(value)
        return number if math.isfinite(number) else {"type": "float", "text": str(number)}

    def _array(self, array: Array, name: str) -> dict[str, Any]:
        data = as_array(np.asarray(array))
        node = {"type": "array", "dtype": get_format(data.dtype).name, "shape": list(data.shape)}
        if name or data.nbytes > _POOLED_BYTES or not data.size:
            member = re.sub(r"\W", "_", name or "array", flags=re.ASCII)[:40]
            if member in self._members:
                member += f"-{len(self._members)}"
            # As NumPy saves ml_dtypes' types, which it cannot name: bytes without a type.
            is_foreign = data.dtype.isbuiltin == 2
            self._members[member] = data.view(f"V{data.itemsize}") if is_foreign else data
            place: dict[str, Any] = {"member": member}
        else:
            place = {"member": POOL, "offset": len(self._pool)}
            self._pool += data.tobytes() + bytes(-data.nbytes % _ALIGNMENT)
        # A diagnosis asks how an operand lies in memory.
        if not data.flags.c_contiguous:
            place["axes"] = list(memory_order(data))
        if isinstance(array, np.ma.MaskedArray):
            place["mask"] = self._array(absent_cells(array), name and f"{name}_mask")
        return node | place


def _chip(chip: Chip) -> dict[str, Any]:
    """A known chip by name, with any figures that the user replaced."""
    for known in sorted(CHIPS.values(), key=lambda each: each.name != chip.name):
        changed = {
            x: getattr(chip, x) for x in CHIP_FIELDS if getattr(chip, x) != getattr(known, x)
        }
        if replace(known, **changed) == chip:
            return {"type": "Chip", "name": known.name, "changed": Encoder().encode(changed)}
    raise AscvizError("This chip has an architecture of its own.")
