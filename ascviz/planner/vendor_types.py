"""The types that the vendor's tiling API takes. Source: asc-devkit, matmul_tiling_base.h."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any

from ..errors import AscvizError
from ..hardware import ChipLike, get_chip
from ..origin import kept_as
from ..tiling import FIELDS, STRUCT_BYTES, Tiling, tilings_in


class TPosition(IntEnum):
    """Where an operand lives. Plans are made as for GM."""

    GM = 0
    A1 = 1
    A2 = 2
    B1 = 3
    B2 = 4
    C1 = 5
    C2 = 6
    CO1 = 7
    CO2 = 8
    VECIN = 9
    VECOUT = 10
    VECCALC = 11
    SPM = 12
    TSCM = 13


class CubeFormat(IntEnum):
    """An operand's layout. Plans tell NZ from the rest, which count as ND."""

    ND = 0
    NZ = 1
    ZN = 2
    ZZ = 3
    NN = 4
    ND_ALIGN = 5
    SCALAR = 6
    VECTOR = 7
    COLUMN_MAJOR = 8


class DataType(IntEnum):
    """An operand's type. These are accepted wherever a dtype is."""

    DT_FLOAT = 0
    DT_FLOAT16 = 1
    DT_INT8 = 2
    DT_INT32 = 3
    DT_UINT8 = 4
    DT_BF16 = 27
    DT_INT4 = 29
    DT_BFLOAT16 = 33
    DT_HIFLOAT8 = 34
    DT_FLOAT8_E4M3FN = 35
    DT_FLOAT8_E5M2 = 36


class MatrixTraverse(IntEnum):
    """The axis along which a core visits its tiles first."""

    NOSET = 0
    FIRSTM = 1
    FIRSTN = 2


class PlatformAscendC:
    """The platform to plan for. Give a chip's name in place of `context->GetPlatformInfo()`."""

    def __init__(self, chip: ChipLike | None = None) -> None:
        self.chip = get_chip(chip)

    def GetCoreNumAic(self) -> int:
        """The number of Cube cores."""
        return self.chip.cores

    def GetCoreNumAiv(self) -> int:
        """The number of vector cores."""
        return self.chip.vector_cores

    def __repr__(self) -> str:
        return f"PlatformAscendC({self.chip.name!r})"


class TCubeTiling:
    """The struct that `GetTiling` fills. It starts as zeros.

    Read and write its 50 fields as `data.baseM`, or as `data.get_baseM()` and
    `data.set_baseM(128)`. `data.tiling` is the `av.Tiling` that they now describe.
    """

    __slots__ = (*FIELDS, "_planned")

    def __init__(self) -> None:
        self._planned: Tiling | None = None
        for name in FIELDS:
            setattr(self, name, 0)

    def fill(self, t: Tiling) -> None:
        """Take every field, and the chip and types, from an `av.Tiling`."""
        self._planned = t
        for name, value in t.to_dict().items():
            setattr(self, name, value)

    @property
    def tiling(self) -> Tiling:
        """These fields as an `av.Tiling`, to check, draw, estimate or run."""
        if self._planned is None:
            raise AscvizError(
                "This TCubeTiling has not been filled. Call GetTiling, and if that returns -1, "
                "read the tiling object's `reason`."
            )
        return tilings_in(self._planned.context | {x: getattr(self, x) for x in FIELDS})[0]

    def GetDataSize(self) -> int:
        """The struct's size in bytes."""
        return STRUCT_BYTES

    def SaveToBuffer(self) -> bytes:
        """The struct as the kernel receives it."""
        return self.tiling.to_bytes()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        verb, _, field = name.partition("_")
        if verb in ("get", "set") and field in FIELDS:
            return partial(getattr if verb == "get" else setattr, self, field)
        raise AttributeError(f"TCubeTiling has no field or method {name!r}.")

    def __repr__(self) -> str:
        fields = (f"{name}={getattr(self, name)}" for name in FIELDS if getattr(self, name))
        return f"TCubeTiling({', '.join(fields)})"


kept_as[TCubeTiling] = lambda data: data.tiling
