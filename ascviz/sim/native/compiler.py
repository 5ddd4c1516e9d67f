"""Turns code generators into cached Numba functions, and says what the host's vectors hold."""

import inspect
import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from ...hardware import Array
from .vectors import I64, Tensor, Value

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
_HAS = set(_FEATURES.split(","))
IS_X86 = _TRIPLE.startswith("x86")
VECTOR_BYTES = 64 if "+avx512f" in _HAS else 32 if "+avx" in _HAS else 16
VECTOR_REGISTERS = 32 if "+avx512f" in _HAS or not IS_X86 else 16
DOUBLES = VECTOR_BYTES // 8
HAS_AVX2 = "+avx2" in _HAS
HAS_HALF = {"+f16c", "+avx"} <= _HAS or _TRIPLE.startswith(("aarch64", "arm64"))

_GENERATORS: dict[str, Callable[..., Value | None]] = {}


def _typing(_context: Any, key: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        def wrap(kind: Any, raw: Any) -> Tensor | Value:
            if not isinstance(kind, types.Array):
                return Value(builder, raw)
            if kind.layout != "C":
                raise TypeError(f"{key.literal_value} takes only C-contiguous arrays")
            array = context.make_array(kind)(context, builder, raw)
            shape = (Value(builder, size) for size in cgutils.unpack_tuple(builder, array.shape))
            return Tensor(array.data, context.get_data_type(kind.dtype), tuple(shape))

        wrapped = map(wrap, arguments, cgutils.unpack_tuple(builder, values[1]))
        returned = _GENERATORS[key.literal_value](*wrapped)
        return I64(0) if returned is None else returned.raw

    return types.int64(key, arguments), generate


generated = intrinsic(prefer_literal=True)(_typing)


@cache
def source_checksum(folder: Path) -> int:
    """Of a package of generators. Numba dates its cache by one file, and a generator uses several.

    Each such package calls this as it loads. Read later, upgraded files would lend their key to
    the old code that is still running, and every later process would load that from the cache.
    """
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))


_OWN_CHECKSUM = source_checksum(Path(__file__).parent)


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`numba.njit` without the GIL or fast-math, cached on disk if any folder can be written.

    Dividing by zero gives inf or NaN. Numba renews the cache only when the function's own file
    changes, so keep what it calls in that file.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Callable[..., Any], dispatcher)


@cache
def compiled(generator: Callable[..., Value | None], *variant: Any) -> Callable[..., int]:
    """The function that `generator(*variant, *arguments)` emits. It compiles on its first call.

    It takes C-contiguous arrays and numbers, which the generator sees as Tensors and Values.
    """
    key = register(generator, variant)

    def entry(*arguments: Any) -> Any:
        return generated(key, arguments)

    return jit(named(entry, key))


def register(generator: Callable[..., Value | None], variant: tuple[Any, ...]) -> str:
    """The key under which `generated` emits this variant of a generator."""
    name = "_".join([generator.__name__, *(str(getattr(v, "__name__", v)) for v in variant)])
    key = f"{name}_{_OWN_CHECKSUM}_{source_checksum(Path(inspect.getfile(generator)).parent)}"
    _GENERATORS[key] = lambda *arguments: generator(*variant, *arguments)
    return key


def named(entry: Callable[..., Any], key: str) -> Callable[..., Any]:
    """One cache index for each variant, so that processes cannot mix up each other's entries."""
    entry.__name__ = entry.__qualname__ = f"{key}_{zlib.crc32(_FEATURES.encode())}"
    return entry


def aligned_empty(shape: tuple[int, ...], dtype: type[np.generic] = np.float64) -> Array:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)
