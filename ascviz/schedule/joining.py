"""The usual ways to join some terms into one sum. A lone term stays as it is."""

from collections.abc import Sequence

from ..hardware import FormatLike
from .sums import Ordered, Sum


def in_sequence(terms: Sequence[Sum], dtype: FormatLike | None = None) -> Sum:
    """From the first to the last."""
    return Ordered(terms, dtype) if len(terms) > 1 else terms[0]


def paired(terms: Sequence[Sum], dtype: FormatLike | None = None) -> list[Sum]:
    """The sums of neighbours: one level of `by_neighbours`."""
    return [in_sequence(terms[first : first + 2], dtype) for first in range(0, len(terms), 2)]


def by_neighbours(terms: Sequence[Sum], dtype: FormatLike | None = None) -> Sum:
    """Neighbours, then neighbouring results, and so on."""
    while len(terms) > 1:
        terms = paired(terms, dtype)
    return terms[0]
