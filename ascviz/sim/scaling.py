"""Multiplies out the scales of an MX operand."""

import numpy as np

from ..hardware import MX_BLOCK, Array, MXArray, bits_of, to_float64
from .native import jit


def scaled_values(matrix: MXArray, table: Array) -> Array:
    """The values, given those of the elements' codes: as float32 if that holds them all."""
    codes, scales, axis = bits_of(matrix.elements), to_float64(matrix.scales), matrix.axis
    is_turned = not codes.flags.c_contiguous and codes.flags.f_contiguous
    if is_turned:
        codes, scales, axis = codes.T, scales.T, 1 - axis
    codes, scales = np.ascontiguousarray(codes), np.ascontiguousarray(scales)
    for dtype in (np.float32, np.float64):
        values = np.empty(codes.shape, dtype)
        if _scale(codes, table, scales, axis, MX_BLOCK, values):
            break
    return values.T if is_turned else values


@jit
def _scale(codes: Array, table: Array, scales: Array, axis: int, block: int, out: Array) -> bool:
    """Fill `out`, and return whether it lost nothing."""
    is_exact, factors = True, np.empty(codes.shape[1])
    for row in range(len(codes)):
        if axis == 1:
            for number, scale in enumerate(scales[row]):
                factors[number * block : (number + 1) * block] = scale
        else:
            factors = scales[row // block]
        line, own = out[row], codes[row]
        for col in range(len(line)):
            line[col] = table[own[col]]
        # In a loop of its own, so that it is vectorised.
        for col in range(len(line)):
            value = line[col] * factors[col]
            line[col] = value
            is_exact &= (line[col] == value) | np.isnan(value)
    return is_exact
