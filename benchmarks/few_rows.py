"""The products of a model that decodes, against NumPy's float32 matmul."""

from collections.abc import Iterator

from .core import FEW_ROW_CASES, rows_of
from .harness import Row


def run() -> Iterator[Row]:
    return rows_of(FEW_ROW_CASES)
