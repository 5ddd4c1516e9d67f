"""Whole lines that a printf or another process put among the lines of a large record."""

import re

import numpy as np

from ...hardware import Array
from .body import ASIDE
from .offsets import Text

_RUN = re.compile(rb"(?:[\r\n]*+%s)++(?:\r?\n)*+" % ASIDE)
# Looking costs a regex call for each record, which smaller ones would feel.
MIN_RECORD_BYTES = 1024


def find_asides(text: Text, breaks: Array, header_ends: Array, limits: Array) -> Array:
    """The (start, end) of each run of such lines, after a header or a line that ends in a comma."""
    if not len(header_ends):
        return np.zeros((0, 2), np.intp)
    goes_on = text.char(text.skip(breaks - 1, b"\r ", -1)) == ord(",")
    before = np.union1d(breaks[:-1][goes_on[:-1] & ~goes_on[1:]], header_ends)
    before = before[before >= header_ends[0]]
    bounds = limits[np.searchsorted(header_ends, before, "right") - 1]
    spans = [(0, 0)]
    for start, bound in zip((before + 1).tolist(), bounds.tolist(), strict=True):
        if spans[-1][1] < start < bound and (run := _RUN.match(text.data, start, bound)):
            spans.append(run.span())
    return np.array(spans)[1:]


class Excerpt:
    """text[start:end] without some spans, and the way between its offsets and the text's."""

    def __init__(self, text: Text, start: int, end: int, left_out: Array) -> None:
        self._firsts, lasts = np.append(start, left_out[:, 1]), np.append(left_out[:, 0], end)
        self._shifts = lasts - np.cumsum(lasts - self._firsts)
        self.text = Text(text.join(self._firsts, lasts))

    def inner(self, offsets: Array) -> Array:
        return np.asarray(offsets - self._shifts[self._firsts[1:].searchsorted(offsets, "right")])

    def outer(self, offsets: Array) -> Array:
        firsts = self._firsts - self._shifts
        return np.asarray(offsets + self._shifts[firsts[1:].searchsorted(offsets, "right")])
