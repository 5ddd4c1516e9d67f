"""The Numba kernels. Most are generated as LLVM vector code, for the host's vector width."""

from .compiler import DOUBLES, HAS_HALF, VECTOR_BYTES, compiled, jit, source_checksum
from .rounding import bfloat16_carried, nearest_bfloat16, to_odd, two_sum
from .vectors import (
    F16,
    F32,
    F64,
    I16,
    I32,
    I64,
    Operand,
    Tensor,
    Value,
    Variable,
    bit_width,
    either,
    loop,
    when,
)

__all__ = [
    "DOUBLES",
    "F16",
    "F32",
    "F64",
    "HAS_HALF",
    "I16",
    "I32",
    "I64",
    "VECTOR_BYTES",
    "Operand",
    "Tensor",
    "Value",
    "Variable",
    "bfloat16_carried",
    "bit_width",
    "compiled",
    "either",
    "jit",
    "loop",
    "nearest_bfloat16",
    "source_checksum",
    "to_odd",
    "two_sum",
    "when",
]
