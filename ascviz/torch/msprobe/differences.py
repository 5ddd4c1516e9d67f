"""How far two records of one tensor are apart, by their values or else by their statistics."""

import math
from typing import NamedTuple

import numpy as np

from ...hardware import Array, to_float64
from ...sampling import row_bands
from .calls import STATISTICS, DumpedTensor, NotJudged

# float32 sums in two orders differ by about this much.
_FLOAT32_UNIT = 2.0**-20
# A mask hides with the lowest number of its type, which is float16's or lower.
HIDDEN = -6e4
_BLOCK = 2**20


class TensorDifference(NamedTuple):
    """Two tensors' relative difference.

    Attributes:
        size: 0 if nothing tells them apart, and inf if the shapes or an inf or NaN differ.
        unit: What one rounding of the coarser tensor, or of its statistics, can give.
        is_certain: Whether values or checksums were compared, and not only statistics.
    """

    size: float
    unit: float
    is_certain: bool


def difference(first: DumpedTensor, second: DumpedTensor) -> TensorDifference:
    try:
        units = [x.format.unit_roundoff for x in (first, second) if not x.format.is_integer]
    except NotJudged:
        units = []
    unit = max(*units, _FLOAT32_UNIT) if units else 0.0
    if first.shape != second.shape:
        return TensorDifference(math.inf, unit, True)
    try:
        with np.errstate(all="ignore"):
            return TensorDifference(_of_values(first.load(), second.load()), unit, True)
    except NotJudged:
        size = _of_statistics(first, second)
    if first.checksum and second.checksum and first.dtype == second.dtype:
        if first.checksum == second.checksum:
            return TensorDifference(0, unit, True)
        # The least that it can be: one value, by one rounding.
        size = max(size, (unit or 1) / math.sqrt(first.size or 1))
    # A statistic is itself a long float32 sum.
    return TensorDifference(size, unit and max(unit, math.sqrt(first.size) * 2.0**-24), False)


def _of_values(first: Array, second: Array) -> float:
    """The worst row's, so that a fault in one token is not lost among the others."""
    if not first.size or (first.dtype == second.dtype and np.array_equal(first, second)):
        return 0.0
    width = first.shape[-1] if first.ndim else 1
    a, b = first.reshape(-1, width), second.reshape(-1, width)
    gaps, sizes = np.zeros((2, len(a)))
    for rows in row_bands(len(a), width, _BLOCK):
        x, y = to_float64(a[rows]), to_float64(b[rows])
        is_alike = (np.isnan(x) & np.isnan(y)) | (np.isinf(x) & (x == y))
        is_alike |= (x < HIDDEN) & (y < HIDDEN)
        x, y = np.where(is_alike, 0, x), np.where(is_alike, 0, y)
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            return math.inf
        gaps[rows] = np.linalg.norm(x - y, axis=1)
        sizes[rows] = np.maximum(np.linalg.norm(x, axis=1), np.linalg.norm(y, axis=1))
    # A row that is small by cancellation carries the errors of the usual one.
    return float(np.nan_to_num(gaps / np.maximum(sizes, np.median(sizes))).max())


def _of_statistics(first: DumpedTensor, second: DumpedTensor) -> float:
    pairs = list(zip(first.statistics, second.statistics, strict=True))
    if all(low is not None and low < HIDDEN for low in pairs[1]):
        pairs = pairs[:1]  # A mask, whose other statistics overflow or follow the type.
    sizes = [max((abs(x) for x in pair if x and math.isfinite(x)), default=0) for pair in pairs]
    extent = max(sizes[:2])
    # The mean is often near 0, so it is measured against the values' usual size.
    scales = [extent, extent, sizes[-1] / math.sqrt(first.size or 1) or extent, sizes[-1]]
    gaps = [0.0]
    for name, (x, y), scale in zip(STATISTICS, pairs, scales, strict=False):
        if x is None or y is None or x == y or (math.isnan(x) and math.isnan(y)):
            continue
        if math.isfinite(x - y):
            gaps.append(abs(x - y) / max(scale, abs(x), abs(y)))
        elif name in ("Max", "Min"):  # The others can overflow where no value does.
            return math.inf
    return max(gaps)
