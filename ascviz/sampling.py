"""Taking a part of something large: a few of its items, or all of them a band at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def evenly(items: NDArray[Any], count: int) -> NDArray[Any]:
    """Up to `count` items, evenly spaced from the first to the last."""
    return items.take(np.linspace(0, len(items) - 1, min(count, len(items))).astype(int), axis=0)


def scattered(items: NDArray[Any], count: int) -> NDArray[Any]:
    """Up to `count` items, in order and the same each time, with no period that data can share."""
    if len(items) <= count:
        return items
    return items[np.sort(np.random.default_rng(0).choice(len(items), count, replace=False))]


def row_bands(rows: int, width: int, most_values: int) -> list[slice]:
    """Consecutive bands of a matrix's rows, each of up to `most_values` values or else one row."""
    height = max(most_values // max(width, 1), 1)
    return [slice(top, min(top + height, rows)) for top in range(0, rows, height)]
