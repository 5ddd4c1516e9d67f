"""MatmulApiTiling and MultiCoreMatmulTiling: the vendor's names in front of `av.plan`'s search.

Source: asc-devkit, the pages of the Matmul tiling classes.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from ..errors import AscvizError, AscvizWarning, TilingError, check_flag, check_int
from ..hardware import FRACTAL, ChipLike, Format, FormatLike, get_chip, get_format
from ..tiling import INT32_MAX, Tiling, block_bytes, launchable_cores
from .choices import explain_refusal
from .planning import solve
from .search import MAX_BASE, Request
from .vendor_types import (
    CubeFormat,
    DataType,
    MatrixTraverse,
    PlatformAscendC,
    TCubeTiling,
    TPosition,
)

P = ParamSpec("P")
E = TypeVar("E", bound=IntEnum)
Api = TypeVar("Api", bound="MatmulApiTiling")


def _return_code(method: Callable[Concatenate[Api, P], None]) -> Callable[Concatenate[Api, P], int]:
    """Return 0, or keep an error's message in `reason` and return -1."""

    @wraps(method)
    def coded(self: Api, /, *args: P.args, **kwargs: P.kwargs) -> int:
        try:
            method(self, *args, **kwargs)
        except AscvizError as error:
            self.reason = f"{method.__name__}: {error}"
            return -1
        return 0

    return coded


def _member(kind: type[E], value: Any) -> E:
    try:
        return kind[value] if isinstance(value, str) else kind(value)
    except (KeyError, ValueError):
        names = ", ".join(kind.__members__)
        raise AscvizError(f"{value!r} is not a {kind.__name__}. Choose from {names}.") from None


def _size(name: str, value: int, low: int = 1, high: int = INT32_MAX) -> int | None:
    """A size, or None for the vendor's -1."""
    if check_int(name, value, -1, high) == -1:
        return None
    return check_int(f"{name}, unless it is -1,", value, low, high)


@dataclass(frozen=True)
class _Operand:
    dtype: Format
    layout: str = "ND"
    transposed: bool = False

    @classmethod
    def of(cls, pos: Any, layout: Any, dtype: Any, transposed: object = False) -> "_Operand":
        _member(TPosition, pos)
        return cls(
            get_format(_member(DataType, dtype).name if isinstance(dtype, int) else dtype),
            "NZ" if _member(CubeFormat, layout) == CubeFormat.NZ else "ND",
            check_flag("isTrans", transposed),
        )


class MatmulApiTiling:
    """The vendor's single-core tiling class. Calls return 0, or -1 with the cause in `reason`.

    The rules and return codes follow the vendor's, but for the cases in docs/tiling.md. The sizes
    that it leaves free are chosen by `av.plan`'s search, so they can differ from a device's.

    Attributes:
        reason: Why the latest failed call returned -1.

    Example:
        >>> tiling, data = MatmulApiTiling(PlatformAscendC("910B")), TCubeTiling()
        >>> tiling.SetShape(12, 256, 256), tiling.SetFixSplit(32, 16), tiling.GetTiling(data)
        (0, 0, -1)
        >>> tiling.reason[:51]
        'GetTiling: baseM is 32, above singleCoreM (12) roun'
    """

    def __init__(self, ascendcPlatform: PlatformAscendC | ChipLike | None = None) -> None:
        platform = ascendcPlatform
        self._chip = chip = get_chip(
            platform.chip if isinstance(platform, PlatformAscendC) else platform
        )
        # The chip as the planner may use it. SetBufferSpace shrinks it.
        self._space = replace(
            chip, l1=chip.l1 - chip.arch.l1_reserved, arch=replace(chip.arch, l1_reserved=0)
        )
        self._a = self._b = self._c = self._bias = _Operand(get_format("float32"))
        self._has_bias = False
        self._shape: tuple[int | None, ...] = (None, None, None)
        self._stored: tuple[int, ...] | None = None
        self._request = Request(cores=1)
        self._fixed_k: int | None = None
        self._result: Tiling | None = None
        self.reason = ""

    @_return_code
    def SetAType(
        self, pos: TPosition, type: CubeFormat, dataType: FormatLike | int, isTrans: bool = False
    ) -> None:
        """Describe A. The default is GM, ND and float. GetTiling checks the type."""
        self._a = _Operand.of(pos, type, dataType, isTrans)

    @_return_code
    def SetBType(
        self, pos: TPosition, type: CubeFormat, dataType: FormatLike | int, isTrans: bool = False
    ) -> None:
        """Describe B, as SetAType does A."""
        self._b = _Operand.of(pos, type, dataType, isTrans)

    @_return_code
    def SetCType(self, pos: TPosition, type: CubeFormat, dataType: FormatLike | int) -> None:
        """Describe C. Its type does not change what fits in L0C."""
        self._c = _Operand.of(pos, type, dataType)

    @_return_code
    def SetBiasType(self, pos: TPosition, type: CubeFormat, dataType: FormatLike | int) -> None:
        """Describe the bias. SetBias turns it on."""
        self._bias = _Operand.of(pos, type, dataType)

    @_return_code
    def SetShape(self, m: int, n: int, k: int) -> None:
        """The shape to compute. -1 takes SetOrgShape's. A 0 makes GetTiling fail."""
        self._shape = (_size("m", m, 0), _size("n", n, 0), _size("k", k, 0))

    @_return_code
    def SetOrgShape(self, orgM: int, orgN: int, orgKa: int, orgKb: int | None = None) -> None:
        """The shape of the stored matrices: (M, N, K) or (M, N, Ka, Kb)."""
        sizes = {"M": orgM, "N": orgN, "Ka": orgKa, "Kb": orgKa if orgKb is None else orgKb}
        self._stored = tuple(check_int(name, size, 0, INT32_MAX) for name, size in sizes.items())

    @_return_code
    def SetBias(self, isBiasIn: bool = False) -> None:
        """Turn the bias on or off."""
        self._has_bias = check_flag("isBiasIn", isBiasIn)

    EnableBias = SetBias

    @_return_code
    def SetFixSplit(self, baseM: int = -1, baseN: int = -1, baseK: int = -1) -> None:
        """Fix baseM and baseN, in elements. -1 leaves one to GetTiling.

        Each must be a multiple of 16; those before a bad one stay set. GetTiling fails if
        baseM x baseN overflows L0C, or either is above the core's block rounded up to 16.
        baseK is checked and then not honoured, as the vendor does. `av.plan` honours it.
        """
        given = {"baseM": baseM, "baseN": baseN, "baseK": baseK}
        sizes = {name: _size(name, size, high=MAX_BASE) for name, size in given.items()}

        def aligned(name: str, unit: int) -> int | None:
            if (sizes[name] or 0) % unit:
                raise TilingError(f"{name} is {sizes[name]}, and must be a multiple of {unit}.")
            return sizes[name]

        self._request = replace(self._request, base_m=aligned("baseM", FRACTAL))
        self._request = replace(self._request, base_n=aligned("baseN", FRACTAL))
        self._fixed_k = aligned("baseK", self._a.dtype.c0)
        if self._fixed_k:
            warnings.warn(
                f"SetFixSplit accepts baseK={baseK} but does not honour it, like the vendor's "
                "planner. Pass -1, or use av.plan(base_k=...).",
                AscvizWarning,
                stacklevel=3,
            )

    @_return_code
    def SetBufferSpace(
        self, l1Size: int = -1, l0CSize: int = -1, ubSize: int = -1, btSize: int = -1
    ) -> None:
        """Plan within fewer bytes. -1 keeps a size, and none can grow."""
        sizes: dict[str, Any] = {}
        for name, field, size, unit in (
            ("l1Size", "l1", l1Size, 32),
            ("l0CSize", "l0c", l0CSize, 32),
            ("ubSize", "ub", ubSize, 32),
            ("btSize", "bias_table", btSize, 1),
        ):
            if _size(name, size, 0, getattr(self._space, field)) is not None:
                # A size of 0 would mean a chip without that buffer, so it gets one useless byte.
                sizes[field] = min(max(size // unit * unit, 1), getattr(self._space, field))
        self._space = replace(self._space, **sizes)

    @_return_code
    def SetTraverse(self, traverse: MatrixTraverse) -> None:
        """Fix iterateOrder: FIRSTM gives 0 and FIRSTN gives 1."""
        chosen = _member(MatrixTraverse, traverse)
        self._request = replace(self._request, iterate_order=chosen - 1 if chosen else None)

    @_return_code
    def GetTiling(self, tiling: TCubeTiling) -> None:
        """Plan, and fill `tiling`. It never returns 0 with an illegal plan."""
        if not isinstance(tiling, TCubeTiling):
            raise AscvizError(f"Pass an av.TCubeTiling() to fill, not {type(tiling).__name__}.")
        problem, (m, n, ka, kb) = self._problem()
        self._check_fixed_k(problem)
        planned, refused = solve(problem, self._request)
        if refused:
            raise TilingError(explain_refusal(planned, refused))
        for violation in planned.violations():
            if violation.rule in ("types", "vendor-L0C"):
                warnings.warn(violation.message, AscvizWarning, stacklevel=3)
        if self._request.single_core_m or self._request.single_core_n:
            planned = replace(planned, used_core_num=self._request.cores)
        self._result = replace(planned, m=m, n=n, ka=ka, kb=kb, chip=self._chip)
        tiling.fill(self._result)

    def GetBaseM(self) -> int:
        """The planned baseM, or -1 before GetTiling has succeeded."""
        return self._result.base_m if self._result else -1

    def GetBaseN(self) -> int:
        """The planned baseN, or -1 before GetTiling has succeeded."""
        return self._result.base_n if self._result else -1

    def GetBaseK(self) -> int:
        """The planned baseK, or -1 before GetTiling has succeeded."""
        return self._result.base_k if self._result else -1

    def _problem(self) -> tuple[Tiling, tuple[int, ...]]:
        """What to compute, and the stored (M, N, Ka, Kb)."""
        m, n, k = self._shape
        stored: Any = self._stored or (m, n, k, k)
        if None in stored:
            raise AscvizError("The shape is not set. Call SetShape or SetOrgShape first.")
        whole = (stored[0], stored[1], min(stored[2:]))
        m, n, k = (
            full if part is None else part for part, full in zip((m, n, k), whole, strict=True)
        )
        if m > whole[0] or n > whole[1] or k > whole[2]:
            raise AscvizError(f"SetShape's {(m, n, k)} does not fit in SetOrgShape's {whole}.")
        a, b = self._a, self._b
        for operand in (a, b):
            self._chip.k_depth(operand.dtype)
        if a.dtype != b.dtype and not (
            a.dtype.bits == b.dtype.bits == 8 and a.dtype.is_integer == b.dtype.is_integer
        ):
            raise AscvizError(f"A is {a.dtype} and B is {b.dtype}. Give them the same type.")
        problem = Tiling.whole(
            m,
            n,
            k,
            chip=self._space,
            dtype=a.dtype,
            out_dtype=self._chip.output_format(a.dtype, self._c.dtype),
            bias_dtype=self._bias.dtype if self._has_bias else None,
            is_bias=self._has_bias,
            trans_a=a.transposed,
            trans_b=b.transposed,
            a_format=a.layout,
            b_format=b.layout,
        )
        return problem, stored

    def _check_fixed_k(self, problem: Tiling) -> None:
        request, chip = self._request, self._chip
        one = block_bytes(problem, request.base_m or 0, request.base_n or 0, self._fixed_k or 0)
        for axis, name, used, room in (
            ("M", "L0A", one.l0a, chip.l0a),
            ("N", "L0B", one.l0b, chip.l0b),
        ):
            if used > room:
                raise TilingError(
                    f"{name} overflows: the fixed base{axis} x baseK takes {used:,} bytes, and it "
                    f"holds {room:,}. Pass -1 for baseK."
                )


class MultiCoreMatmulTiling(MatmulApiTiling):
    """The vendor's multi-core tiling class: `MatmulApiTiling`, and the split between cores."""

    @_return_code
    def SetDim(self, dim: int) -> None:
        """The most cores to use. The default is 1. MIX kernels count vector cores."""
        cores = check_int(f"dim on {self._chip}", dim, 1, launchable_cores(self._chip))
        self._request = replace(self._request, cores=cores)

    @_return_code
    def SetSingleShape(self, singleMIn: int = -1, singleNIn: int = -1, singleKIn: int = -1) -> None:
        """Fix the block that a core takes. usedCoreNum is then SetDim's, whatever the blocks."""
        self._request = replace(
            self._request,
            single_core_m=_size("singleMIn", singleMIn),
            single_core_n=_size("singleNIn", singleNIn),
            single_core_k=_size("singleKIn", singleKIn),
        )

    def EnableMultiCoreSplitK(self, flag: bool) -> None:
        """Let GetTiling split K between cores, as `split_k="auto"` does. It returns nothing."""
        self._request = replace(self._request, split_k=None if check_flag("flag", flag) else 1)

    SetSplitK = EnableMultiCoreSplitK

    def GetSingleShape(self) -> tuple[int, int, int]:
        """The planned (singleCoreM, singleCoreN, singleCoreK), or -1s before GetTiling."""
        t = self._result
        return (t.single_core_m, t.single_core_n, t.single_core_k) if t else (-1, -1, -1)

    def GetCoreNum(self) -> tuple[int, int, int]:
        """The planned (dim, mDim, nDim), or -1s before GetTiling."""
        t = self._result
        return (t.used_core_num, *t.grid[:2]) if t else (-1, -1, -1)
