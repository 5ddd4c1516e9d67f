"""Guessing where a tile belongs in a golden matrix."""

import numpy as np

from ..errors import AscvizError
from ..hardware import FRACTAL, Array, as_array, ceil_div, to_float64
from .record import absent_cells


def locate(tile: Array, golden: object) -> tuple[int, int]:
    """The (row, column) at which a tile fits a larger golden matrix best, in steps of 16.

    It is a guess from the first fractal. A kernel that computed the wrong tile fits somewhere too.
    """
    whole = as_array(golden, "golden")
    if whole.ndim != 2 or not whole.size or np.ndim(tile) != 2:
        raise AscvizError(
            f"The tile and the golden must be matrices, but the golden is {whole.shape}."
        )
    height, width = (min(FRACTAL, *sizes) for sizes in zip(tile.shape, whole.shape, strict=True))
    corner = to_float64(np.asarray(tile)[:height, :width])
    known = np.isfinite(corner) & ~absent_cells(tile)[:height, :width]
    # A tile may overhang the golden by its padding.
    rows, cols = (
        max(0, ceil_div(total, FRACTAL) - ceil_div(own, FRACTAL)) * FRACTAL + 1
        for total, own in zip(whole.shape, tile.shape, strict=True)
    )
    errors = np.zeros((ceil_div(rows, FRACTAL), ceil_div(cols, FRACTAL)))
    for row, col in np.argwhere(known):
        there = to_float64(whole[row : row + rows : FRACTAL, col : col + cols : FRACTAL])
        with np.errstate(all="ignore"):
            # Capped, so that a few wrong values do not outweigh many right ones.
            gaps = np.abs(there - corner[row, col]) / (np.abs(there) + abs(corner[row, col]) + 1e-6)
        errors[: gaps.shape[0], : gaps.shape[1]] += np.fmin(gaps, 1)
        errors[gaps.shape[0] :] += bool(corner[row, col])
        errors[: gaps.shape[0], gaps.shape[1] :] += bool(corner[row, col])
    row, col = np.unravel_index(errors.argmin(), errors.shape)
    return int(row) * FRACTAL, int(col) * FRACTAL
