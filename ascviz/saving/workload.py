"""Whether repeating a call is asking too much. A small file can ask for any amount of work."""

import math
from typing import Any

import numpy as np

from ..origin import RecordedCall
from ..sim import check_kernel

# Some seconds of simulation, and a few GB of memory.
MAX_PRODUCTS = 2**38
MAX_OUTPUTS = 2**26

# What a rounded step on one value costs, in products: an atomic add, or a value of a norm.
_STEP = 64
# No consistency study takes more rows than this unless it is told to.
_USUAL_ROWS = 768
_LEFT = ("a", "row", "x", "x1", "q", "tensors")
_RIGHT = ("b", "weight", "k")


def is_long(call: RecordedCall) -> bool:
    """By an estimate from the shapes and counts, which errs on the long side."""
    first = call.chain[0]
    name, given = first.name, first.defaults | first.arguments
    if name == "diagnose_folder":
        # The sizes of A, B and C multiply to the square of M x N x K, at two bytes a value.
        sizes = sorted(len(data) // 2 for data in given["folder"].values())
        return math.isqrt(math.prod(sizes[-3:])) > MAX_PRODUCTS
    left, right = _operand(given, _LEFT), _operand(given, _RIGHT)
    if not left or name == "trace":
        return False
    depth, values = max(left[-1], 1), math.prod(left)
    if "consistency" in name:
        is_stack = name.startswith(("ops.attention", "ops.batch_matmul", "ops.all_reduce"))
        values = max(values, _rows(name, given) * (math.prod(left[1:]) if is_stack else depth))

    outputs, products = values, values * _STEP
    if right:
        products = values * max(math.prod(right[-2:]) // depth, 1)
        if "b" in given and "b_of_row" not in given:
            batches = math.prod(np.broadcast_shapes(left[:-2], right[:-2]))
            products *= batches // max(math.prod(left[:-2]), 1)
        # Attention never holds all of its scores.
        outputs = values if "q" in given else max(products // depth, values // _STEP)

    runs = int(given.get("runs") or 1)
    # The runs of av.variance share their partial sums.
    products = products + runs * outputs * _STEP if name == "variance" else products * runs
    for cases in (given.get("values"), given.get("threads")):
        products *= len(cases) if isinstance(cases, tuple | np.ndarray) else 1
    products *= sum(each.name != ".trace" for each in call.chain)
    return outputs > MAX_OUTPUTS or products > MAX_PRODUCTS


def _rows(name: str, given: dict[str, Any]) -> int:
    if (sizes := given.get("sizes")) is not None:
        # av.batch_consistency works out only the first row of each batch.
        return len(sizes) if name == "batch_consistency" else sum(map(int, sizes))
    kernel = check_kernel(given.get("kernel"))
    return int(given.get("m") or getattr(kernel.tiling or kernel.schedule, "m", _USUAL_ROWS))


def _operand(given: dict[str, Any], names: tuple[str, ...]) -> tuple[int, ...]:
    return next(filter(None, (_shape(given.get(name)) for name in names)), ())


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, tuple):
        return (len(value), *_shape(value[0])) if value else (0,)
    return tuple(map(int, getattr(value, "shape", None) or ()))
