"""The types, shapes and transposes that a folder's sizes allow, and how well each fits its values.

A, B and C have MK, KN and MN values, so once their types are known, K is the root of MK * KN / MN.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product as combinations
from typing import Any

import numpy as np

from ....errors import AscvizError
from ....hardware import FORMATS, Array, Format, to_float64, ulp
from ....sampling import scattered
from ...evidence import Product, crossing
from ..stating import epilogue_of
from .roles import TensorFile

_INPUTS = [FORMATS[name] for name in ("float16", "bfloat16", "float32", "int8")]
_SIDE = 48
# Within this share of the results' deviation, 3% of unrelated values agree by chance.
_NEAR = 0.05


@dataclass(frozen=True)
class GivenLayout:
    """What the user has said. None is to be worked out.

    Attributes:
        experts: With `groups` Bs, the B of each row, up to the last row that has one.
        epilogue: The scales and the activation, as `av.diagnose` takes them.
    """

    dtype: Format | None = None
    out_dtype: Format | None = None
    bias_dtype: Format | None = None
    shape: tuple[int, ...] | None = None
    trans_a: bool | None = None
    trans_b: bool | None = None
    groups: int = 1
    experts: Array | None = None
    epilogue: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class OperandReading:
    """One way to read the operands. `product` has them as they are multiplied."""

    product: Product
    trans_a: bool
    trans_b: bool
    bias: Array | None

    @property
    def shape(self) -> tuple[int, int, int]:
        return (*self.product.shape, self.product.k)

    def __str__(self) -> str:
        words = [f"{self.product.dtype} inputs", "M, N, K = {}, {}, {}".format(*self.shape)]
        if self.trans_a:
            words.append("A stored as K x M")
        if self.trans_b:
            words.append("B stored as N x K")
        return ", ".join(words)

    def sampled(self) -> tuple[Array, Array, Array]:
        """Some rows and columns, and the exact result where they cross."""
        product = self.product
        rows = scattered(np.flatnonzero(product.b_of_row >= 0), _SIDE)
        cols = scattered(np.arange(product.shape[1]), _SIDE**2 // len(rows))
        return rows, cols, product.exact(rows, cols)

    def best_type(self, file: TensorFile, stated: Format | None) -> tuple[float, Array] | None:
        """How well a result's file fits, and its values, in the likeliest type of its size."""
        rows, cols, exact = self.sampled()
        formats = file.formats([stated] if stated else _outputs(self.product.dtype))
        found = ((format, file.values(format, self.product.shape)) for format in formats)
        fits = [
            (_fit(to_float64(crossing(values, rows, cols)), exact, format), values)
            for format, values in found
            if values is not None
        ]
        # A type that is listed later must fit clearly better.
        best = max((fit for fit, _ in fits), default=0)
        return next((each for each in fits if each[0] >= best - 2 * _NEAR), None)


def readings(files: dict[str, TensorFile], given: GivenLayout) -> Iterator[OperandReading]:
    """Those that the sizes allow, the most usual first."""
    a, b = files["a"], files["b"]
    usual = [given.dtype] if given.dtype else _INPUTS
    a_turns, b_turns = ([False, True] if x is None else [x] for x in (given.trans_a, given.trans_b))
    for dtype in a.formats(usual):
        if dtype.dtype not in [format.dtype for format in b.formats(usual)]:
            continue
        shapes = _shapes(files, given, dtype)
        for (m, n, k), trans_b, trans_a in combinations(shapes, b_turns, a_turns):
            left = a.values(dtype, (k, m) if trans_a else (m, k))
            stored = (n, k) if trans_b else (k, n)
            right = b.values(dtype, (given.groups, *stored) if given.groups > 1 else stored)
            if left is None or right is None:
                continue
            left, right = left.T if trans_a else left, right.reshape(-1, *stored)
            product = Product(
                left, right.swapaxes(1, 2) if trans_b else right, np.zeros(m, int), dtype
            )
            if reading := _completed(OperandReading(product, trans_a, trans_b, None), files, given):
                yield reading


def _shapes(
    files: dict[str, TensorFile], given: GivenLayout, dtype: Format
) -> list[tuple[int, ...]]:
    if given.shape:
        return [given.shape]
    mk, kn = files["a"].count(dtype), files["b"].count(dtype) // given.groups
    shapes = []
    for file in (files[role] for role in ("output", "golden") if role in files):
        for format in file.formats([given.out_dtype or dtype, *_outputs(dtype)]):
            mn = file.count(format)
            k = math.isqrt(mk * kn // mn) if mn else 0
            if k and mk % k == kn % k == 0 and mk * kn == mn * k * k:
                shapes.append((mk // k, kn // k, k))
    return list(dict.fromkeys(shapes))


def _completed(
    reading: OperandReading, files: dict[str, TensorFile], given: GivenLayout
) -> OperandReading | None:
    """With its bias, scales and experts. None if one of those does not fit its shape."""
    product, bias = reading.product, None
    (m, n), dtype, owners = product.shape, product.dtype, product.b_of_row
    if file := files.get("bias"):
        formats = file.formats([given.bias_dtype] if given.bias_dtype else _outputs(dtype))
        fitting = (file.values(format, (given.groups * n,)) for format in formats)
        if (bias := next((x for x in fitting if x is not None), None)) is None:
            return None
        bias = bias.reshape(given.groups, n)
    if given.experts is not None:
        if len(given.experts) > m:
            return None
        owners = np.pad(given.experts, (0, m - len(given.experts)), constant_values=-1)
    try:
        epilogue = epilogue_of((given.groups, m, n), dtype, bias=bias, **given.epilogue)
    except AscvizError:
        return None
    return replace(reading, product=replace(product, epilogue=epilogue, b_of_row=owners), bias=bias)


def _outputs(dtype: Format) -> list[Format]:
    """The types of a result or a bias, the likeliest of each width first."""
    names = ["float32", "float16", "bfloat16", "float64"]
    if dtype.is_integer:
        names = ["int32", *names, "int8"]
    elif dtype.name == "bfloat16":
        names.insert(0, dtype.name)
    return [FORMATS[name] for name in dict.fromkeys(names)]


def _fit(values: Array, exact: Array, format: Format) -> float:
    """From 0 to 1: the share that agree, or the share of their variance that the product explains.

    The first sees through a fault in some tiles, and the second through one in all of them.
    """
    known = np.isfinite(values) & np.isfinite(exact) & (values != 0)
    if not known.any():
        return 0.0
    errors, deviation = (values - exact)[known], exact[known].std()
    near = np.abs(errors) <= _NEAR * deviation + ulp(exact[known], format)
    near &= np.abs(errors) <= np.abs(exact[known]) / 2
    explained = 1 - errors.var() / deviation**2 if deviation else 0.0
    return float(max(near.sum() / np.count_nonzero(values), explained * known.mean(), 0))
