"""The lines after a header: one at a time, or whole runs of those that hold only numbers."""

import re
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from .numbers import BLOCK, SIX_DECIMALS
from .offsets import Text

PRINTED = re.compile(rb"[\[ ]*+%s *+(?:[,\]]|$)" % SIX_DECIMALS)

_LINE = re.compile(
    rb"[ \t]*+((?:[-+\d.,\[\] \t]++|\xe2\x80\xa6|(?<=\d)[eE](?=[-+\d])"
    rb"|(?i:nan|inf)(?![a-zA-Z]))*+)([^\n]*+)\n?"
)
# In less text than this, NumPy's overhead outweighs its speed.
_WORTH_A_SURVEY = 4096


class _Survey(NamedTuple):
    """Some whole lines, their offsets, and which are not plain. The end is an edge and a stop."""

    lines: list[bytes]
    edges: list[int]
    commas: list[int]
    stops: list[int]


class Lines:
    """Yields each line of data[start:limit] as its leading numbers and brackets, and the rest."""

    def __init__(self, data: bytes, start: int, limit: int) -> None:
        self._data, self._at, self._limit = data, start, limit
        self._surveys: dict[tuple[bool, bool], _Survey] = {}

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> re.Match[bytes]:
        line = _LINE.match(self._data, self._at, self._limit)
        if not line or line.end() <= self._at:
            raise StopIteration
        self._at = line.end()
        return line

    def take_plain(self, rows: bool, printed: bool) -> tuple[list[bytes], list[int], int]:
        """Pass the coming lines of finite numbers that end in a comma, or are `rows` in brackets.

        Returns:
            The lines, how many commas each has, and the offset of the last comma.
        """
        survey = self._surveys.get((rows, printed))
        if survey is None or self._at >= survey.edges[-1]:
            if self._limit - self._at < _WORTH_A_SURVEY:
                return [], [], 0
            block = self._data[self._at : min(self._limit, self._at + BLOCK)]
            survey = self._surveys[rows, printed] = _survey(block, self._at, rows, printed)
        first = bisect_left(survey.edges, self._at)
        stop = survey.stops[bisect_left(survey.stops, first)]
        if first == stop:
            return [], [], 0
        lines, self._at = survey.lines[first:stop], survey.edges[stop]
        return lines, survey.commas[first:stop], survey.edges[stop - 1] + len(lines[-1]) - 1


def _survey(data: bytes, offset: int, rows: bool, printed: bool) -> _Survey:
    text = Text(data)
    chars = text.chars
    is_odd = (chars - ord(",") > ord("9") - ord(",")) & (chars != ord(" ")) | (chars == ord("/"))
    is_point = chars == ord(".")
    is_odd[1:] |= is_point[1:] & is_point[:-1]
    odd = np.flatnonzero(is_odd)
    edges = np.append(0, odd[chars[odd] == ord("\n")] + 1)
    firsts, lasts = edges[:-1], text.skip(edges[1:] - 2, b"\r ", -1)
    plain = odd.searchsorted(lasts) - odd.searchsorted(firsts) == 2 * rows
    plain &= text.has(lasts - rows, b"]," if rows else b",") & (lasts > firsts)
    plain &= text.char(lasts - rows - 1) - ord("0") < 10
    plain &= text.has(firsts, b"[") if rows else ~text.has(firsts, b" ")
    lines = [data[a:b] for a, b in zip(firsts.tolist(), (lasts + 1).tolist(), strict=True)]
    if printed:
        plain &= np.fromiter(map(PRINTED.match, lines), bool, len(lines))
    commas = np.add.reduceat(chars[: edges[-1]] == ord(","), firsts, dtype=np.int32)
    stops = [*np.flatnonzero(~plain).tolist(), len(plain)]
    return _Survey(lines, (edges + offset).tolist(), commas.tolist(), stops)
