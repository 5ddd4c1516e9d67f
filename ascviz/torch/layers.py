"""One weight in one format, and the operator that a chip runs for it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from .. import ops
from ..hardware import (
    FORMATS,
    Array,
    Format,
    Matrix,
    MXArray,
    align,
    cast,
    get_format,
    quantize_mx,
)
from ..sampling import row_bands
from ..schedule import Determinism
from ..sim import Kernel, nearest_kernel
from ..studies.sweep import quantize_side
from .formats import LayerFormat
from .settings import WHAT_IF

# Quantising works in float64, so a weight goes through it in pieces that stay in the cache.
_PIECE_ELEMENTS = 2**17
_FLOAT16 = FORMATS["float16"]


class Bound(NamedTuple):
    """An operation, the nearest kernel that can run it, and a sentence on each departure."""

    operation: ops.Operation
    kernel: Kernel
    notes: tuple[str, ...]


class Layer:
    """A weight, [out, in], which is converted once and multiplied many times.

    With no format the weight stays in its own type and memory. `trans_b` is `ops.linear`'s.
    """

    def __init__(
        self, weight: Array, format: LayerFormat | None, kernel: Kernel, trans_b: bool = True
    ) -> None:
        self.format, self._own, self._trans_b = format, get_format(weight.dtype), trans_b
        self._shape, self._notes = weight.shape, list[str]()
        self._kernel = self._kernel_for(kernel)
        self._input = self._input_format()
        self._bind: Callable[[Array, Array | None], ops.Operation] = self._linear
        self._output = self._own if self._input.bits <= 8 else get_format(self._input.dtype)
        self._written: Format | None = self._output
        self._fitted: dict[tuple[int, bool, int], tuple[Kernel, tuple[str, ...]]] = {}
        self._weight: Matrix
        if self._input.element:
            self._weight = _block_scaled(weight, self._input)
        elif format is None or format.weights.bits > 8:
            self._weight = cast(weight, self._input)
        else:
            self._quantize(weight, format)

    def bind(self, x: Array, bias: Array | None, level: Determinism) -> Bound:
        """The call for x, [token, in]. Its output may be of another float type than x."""
        key = len(x), bias is not None, level
        if (fitted := self._fitted.get(key)) is None:
            fitted = self._fitted[key] = self._fit(*key)
        return Bound(self._bind(x, bias), *fitted)

    def _kernel_for(self, kernel: Kernel) -> Kernel:
        if (format := self.format) is None:
            return kernel
        if (chip := format.chip_for(kernel.target)) != kernel.target:
            lacks = "half accumulator" if format.chip else f"{format} matmul"
            self._notes.append(f"{WHAT_IF}: {kernel.target} has no {lacks}, so {chip}'s is used.")
            kernel = replace(kernel, chip=chip, tiling=None)
        return replace(kernel, hf32=kernel.hf32 or True) if format.name == "hf32" else kernel

    def _input_format(self) -> Format:
        chip, format = self._kernel.target, self.format
        if format is not None and format.activations is not None:
            return format.activations
        # Beside a quantised weight, bfloat16 keeps a float32 input's range.
        wanted = FORMATS["bfloat16"] if format and self._own.bits > 16 else self._own
        if wanted.name in chip.arch.k_depth:
            return wanted
        self._notes.append(lacking_type_note(self._kernel, self._own))
        return _FLOAT16

    def _quantize(self, weight: Array, format: LayerFormat) -> None:
        codes, self._scales = _scaled(weight, format.weights, format.group)
        self._weight = codes
        if format.activations is not None:
            self._bind, self._written, self._trans_b = self._both_quantized, None, False
        elif format.group is None:
            self._bind, self._trans_b = self._weight_quantized, False
        else:
            # Grouped weights are rounded alike for any input, so that is done once.
            no_rows = np.empty((0, weight.shape[1]), self._input.dtype)
            call = ops.weight_quant_matmul.bind(
                no_rows, codes.T, self._scales.T, None, format.group
            )
            self._weight = call.rounded_weight.T  # type: ignore[attr-defined]

    def _fit(self, m: int, has_bias: bool, level: int) -> tuple[Kernel, tuple[str, ...]]:
        output = ops.output_format(self._kernel, self._output)
        written = output if self._written else None
        problem = m, *self._shape, self._input, level, has_bias and written is not None
        kernel, notes = fitted_kernel(self._kernel, written, self._trans_b, *problem)
        return ops.writing(kernel, output), (*self._notes, *notes)

    def _linear(self, x: Array, bias: Array | None) -> ops.Operation:
        format = self._input
        rows: Matrix = x
        if format.element:
            rows = quantize_mx(x, format, axis=1)
        elif x.dtype != format.dtype:
            rows, bias = cast(x, format), None if bias is None else cast(bias, format)
        return self._checked.on(rows, bias)

    @cached_property
    def _checked(self) -> ops.Linear:
        """The layer, with the weight standing in for its input."""
        call = ops.linear.bind(self._weight, self._weight, trans_b=self._trans_b)
        assert isinstance(call, ops.Linear)
        return call

    def _both_quantized(self, x: Array, bias: Array | None) -> ops.Operation:
        codes, per_token = _scaled(x, self._input)
        weight = np.asarray(self._weight).T
        return ops.quant_matmul.bind(codes, weight, self._scales.T, per_token, bias, self._output)

    def _weight_quantized(self, x: Array, bias: Array | None) -> ops.Operation:
        rows, weight = cast(x, self._input), np.asarray(self._weight).T
        bias = None if bias is None else cast(bias, self._input)
        return ops.weight_quant_matmul.bind(rows, weight, self._scales.T, bias=bias)


@lru_cache(maxsize=1024)
def fitted_kernel(
    kernel: Kernel,
    written: Format | None,
    trans_b: bool,
    m: int,
    n: int,
    k: int,
    dtype: Format,
    level: int,
    has_bias: bool,
) -> tuple[Kernel, tuple[str, ...]]:
    """`nearest_kernel` for a Cube that writes this type, with what a reader should know of it."""
    kernel = ops.writing(kernel, written)
    if kernel.builder.chooses:
        kernel = replace(kernel, trans_b=trans_b)
    kernel, changes = nearest_kernel(kernel, m, n, k, dtype, level, has_bias)
    launch = kernel.resolve(m, n, k, dtype, level, has_bias)
    is_plain = launch.rule is not None and not launch.rule.splits and not launch.chip.is_kirin
    return kernel, (*changes, *(() if is_plain else launch.notes))


def lacking_type_note(kernel: Kernel, own: Format) -> str:
    return f"{kernel.target} has no {own} matmul, so the operands are cast to float16."


def _scaled(matrix: Array, format: Format, group: int | None = None) -> tuple[Array, Array]:
    """Codes, and float32 scales as [row, group]."""
    (rows, k), size = matrix.shape, group or matrix.shape[1]
    width = align(k, size)
    codes, scales = np.empty((rows, k), format.dtype), np.empty((rows, width // size), np.float32)
    for part in row_bands(rows, k, _PIECE_ELEMENTS):
        values = matrix[part]
        if width > k:
            values = np.concatenate([values, np.zeros((len(values), width - k), values.dtype)], 1)
        with np.errstate(invalid="ignore"):
            side = quantize_side(values.reshape(-1, size), format, "channel", 1)
        codes[part] = np.reshape(side.codes, (-1, width))[:, :k]
        scales[part] = np.reshape(side.scale, (len(values), -1))
    return codes, scales


def _block_scaled(weight: Array, format: Format) -> MXArray:
    bands = row_bands(len(weight), weight.shape[1], _PIECE_ELEMENTS)
    pieces = [quantize_mx(weight[band], format, axis=1) for band in bands]
    elements, scales = zip(*((piece.elements, piece.scales) for piece in pieces), strict=True)
    return MXArray(np.concatenate(elements), np.concatenate(scales), 1)
