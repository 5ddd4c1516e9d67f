"""Telling results apart by their bits."""

import numpy as np

from .arrays import Array


def classify_rows(rows: Array) -> tuple[Array, Array]:
    """The rows with different bits, in order of first appearance, and which one each row is."""
    numbers: dict[bytes, int] = {}
    classes = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
    return rows[np.unique(classes, return_index=True)[1]], classes


def by_up_to(steps: Array) -> str:
    """The largest of some distances in ULP, in words."""
    said = f"by up to {steps.max(initial=0, where=np.isfinite(steps)):,.0f} ULP"
    return f"{said} or between a number and NaN" if np.isinf(steps).any() else said
