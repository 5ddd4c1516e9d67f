"""Reading text at thousands of offsets at once."""

import re
from collections.abc import Iterator

import numpy as np

from ...hardware import Array
from ..table import UNKNOWN, groups
from .numbers import BLOCK

_MAX_FORMS, _BATCH = 64, 2048
_MANY_SPANS, _LONG_SPAN = 256, 512
_DIGITS = np.array(
    [int(c, 16) if c in "0123456789abcdef" else 16 for c in map(chr, range(256))], np.uint8
)


def mentions(data: bytes, word: bytes) -> bool:
    """`word in data`. Ruling out a single character is many times as fast, so that comes first."""
    return all(char in data for char in word) and word in data


def _strings(chars: Array, width: int) -> Array:
    """A view of the `width` characters that start at each offset."""
    return np.ndarray(len(chars) - width + 1, f"S{width}", chars, strides=(1,))


class Text:
    """Bytes that can be read at many offsets at once. Offsets past the ends are safe."""

    def __init__(self, data: bytes) -> None:
        self.data, self.chars = data, np.frombuffer(data or b" ", np.uint8)

    def find(self, char: bytes, start: int = 0, end: int | None = None) -> Array:
        """The offsets of one character."""
        end, step = len(self.data) if end is None else end, 2 * BLOCK
        found = [
            np.flatnonzero(self.chars[first : min(first + step, end)] == ord(char)) + first
            for first in range(start, end, step)
        ]
        return np.concatenate([np.zeros(0, np.intp), *found])

    def char(self, at: Array) -> Array:
        return self.chars.take(at, mode="clip")

    def has(self, at: Array, literal: bytes) -> Array:
        """Whether `literal` stands at each offset."""
        inside = (at >= 0) & (at <= len(self.data) - len(literal))
        if len(literal) < 4:
            for offset, char in enumerate(literal):
                inside &= self.char(at + offset) == char
        elif inside.any():
            found = _strings(self.chars, len(literal))[at * inside]
            # Mostly all of them match, which one comparison of bytes shows far sooner.
            if found.tobytes() != literal * len(at):
                inside &= found == literal
        return np.asarray(inside)

    def number(self, at: Array, base: int = 10) -> tuple[Array, Array]:
        """The uint32 at each offset, or UNKNOWN, and the offset after it."""
        value, end = np.zeros(len(at), np.int64), at.copy()
        for _ in range(11):
            digit = _DIGITS.take(self.char(end))
            if not (more := digit < base).any():
                break
            value = np.where(more, value * base + digit, value)
            end += more
        return np.where((end > at) & (end - at < 11) & (value < 2**32), value, UNKNOWN), end

    def skip(self, at: Array, chars: bytes, step: int = 1) -> Array:
        """Step over each of `chars` in turn, where it stands."""
        for char in chars:
            at = at + step * (self.char(at) == char)
        return at

    def join(self, firsts: Array, lasts: Array, separator: bytes = b"") -> bytes:
        """The spans from `firsts` up to `lasts`, with at most one character between them."""
        lengths = lasts - firsts
        if len(lengths) < _MANY_SPANS or lengths.mean() > _LONG_SPAN or lengths.max() >> 30:
            view, spans = memoryview(self.data), zip(firsts.tolist(), lasts.tolist(), strict=True)
            return separator.join([view[first:last] for first, last in spans])
        places = np.cumsum(lengths + len(separator)) - lengths - len(separator)
        joined = np.full(places[-1] + lengths[-1], ord(separator or b" "), np.uint8)
        # Two copies of one width, which may overlap, cover any span of up to twice that width.
        for power in range(int(lengths.max()).bit_length()):
            width, which = 1 << power, np.flatnonzero(lengths >> power == 1)
            if not len(which):
                continue
            source, target = _strings(self.chars, width), _strings(joined, width)
            for shift in (0, lengths[which] - width):
                target[places[which] + shift] = source[firsts[which] + shift]
        return joined.tobytes()

    def first_alike(self, firsts: Array, lasts: Array) -> Array:
        """For each short span, the index of the first one that holds the same text."""
        same, lengths = np.arange(len(firsts)), lasts - firsts
        for which in groups(lengths):
            strings, seen = _strings(self.chars, lengths[which[0]]), dict[bytes, int]()
            for batch in np.array_split(which, len(which) // _BATCH + 1):
                texts = strings[firsts[batch]].tolist()
                same[batch] = np.fromiter(map(seen.setdefault, texts, batch.tolist()), np.intp)
        return same

    def alike(
        self, at: Array, pending: Array, pattern: re.Pattern[bytes]
    ) -> Iterator[tuple[re.Match[bytes], Array]]:
        """Sort the indices `pending` by the text that `pattern` matches at their offsets.

        Only the first few different texts are looked for, so that the time stays linear.
        """
        for _ in range(_MAX_FORMS):
            if not len(pending):
                return
            if found := pattern.match(self.data, at[pending[0]]):
                same = self.has(at[pending], found[0])
                yield found, pending[same]
                pending = pending[~same]
            else:
                pending = pending[1:]
