"""What a view can take a file for."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ...files import Source

RAW_TYPES = (
    *("float16", "bfloat16", "float32", "float64", "int8", "uint8", "int32", "int4"),
    *("float8_e4m3fn", "float8_e5m2", "hifloat8"),
)


@dataclass(frozen=True)
class Role:
    """One use of a file.

    Attributes:
        name: The view's key for it, and the Python argument that it stands for.
        label: What the user reads.
        takes: Of "tensor", "dump" and "tiling".
        hint: A pattern that is looked for in a file's name, or in a tensor's key.
        optional: A file gets this role only by its name, or where it fits no other.
        claims: For a role that takes none of those: whether a file or folder is for it. The view
            then reads the row's `origin` itself.
    """

    name: str
    label: str
    takes: tuple[str, ...] = ("tensor",)
    hint: str = ""
    optional: bool = False
    claims: Callable[[Source], object] | None = None

    def is_hinted_by(self, name: str) -> bool:
        return bool(self.hint and re.search(self.hint, name, re.IGNORECASE))


_GOLDEN = "golden|expect|ref"
OUTPUT = Role("actual", "Output", ("tensor", "dump"), f"^(?!.*({_GOLDEN})).*(out|actual|npu)|^c$")
GOLDEN = Role("golden", "Golden", ("tensor", "dump"), _GOLDEN)
BENCHMARK = Role("benchmark", "Benchmark", ("tensor",), "bench|gpu", optional=True)
TILING = Role("tiling", "Tiling", ("tiling",), optional=True)
