"""Telling results apart by their bits."""

from functools import cached_property

import numpy as np

from .arrays import Array, bits_of, ulp_distance

MAX_BATCH_SIZES = 1024


class DistinctRows:
    """What a consistency study tells from the two arrays that `classify_rows` gives."""

    outputs: Array
    classes: Array

    @property
    def distinct(self) -> int:
        """How many different output rows there are."""
        return len(self.outputs)

    @property
    def matrix(self) -> Array:
        """The output row of every case."""
        return np.asarray(self.outputs[self.classes])

    @cached_property
    def class_ulp(self) -> Array:
        """For each row of `outputs`, each element's distance from the first case's, in ULP."""
        return ulp_distance(self.outputs, self.outputs[:1])

    @property
    def ulp(self) -> Array:
        """For every case, each element's distance from the first case's, in ULP."""
        return np.asarray(self.class_ulp[self.classes])

    @cached_property
    def _differs(self) -> Array:
        return np.asarray(bits_of(self.outputs) != bits_of(self.outputs[:1]))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.distinct} distinct rows in {len(self.classes)}>"


def classify_rows(rows: Array) -> tuple[Array, Array]:
    """The rows with different bits, in order of first appearance, and which one each row is."""
    numbers: dict[bytes, int] = {}
    classes = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
    return rows[np.unique(classes, return_index=True)[1]], classes


def by_up_to(steps: Array) -> str:
    """The largest of some distances in ULP, in words."""
    said = f"by up to {steps.max(initial=0, where=np.isfinite(steps)):,.0f} ULP"
    return f"{said} or between a number and NaN" if np.isinf(steps).any() else said
