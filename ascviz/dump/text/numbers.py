"""Comma-separated numbers to arrays.

The printer's own form (integers, or six decimals) is decoded eight digits at a time in 64-bit
words. Plain NumPy does it, so that a first call has nothing to compile or load.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from ...hardware import Array, Format, bits_of, cast

# Text is decoded in blocks whose temporaries stay in the CPU's cache.
BLOCK = 1 << 18
SIX_DECIMALS = rb"-?(?:\d++\.\d{6}|nan|inf)"

_PRINTED_LIST = re.compile(rb"\s*+%s(?:\s*+,\s*+%s)*+\s*+" % (SIX_DECIMALS, SIX_DECIMALS))
# The largest float32 prints as 46 characters.
_LONGEST = 48
_MARGIN = b" " * _LONGEST
_ZEROS = np.uint64(0x3030303030303030)
_POWERS_OF_TEN = 10.0 ** np.arange(8)
_SPECIALS = {b"nan": np.nan, b"inf": np.inf}
_BLANKS = np.isin(np.arange(256), list(b" \r\n"))
_BLANKS_AND_BRACKET = np.isin(np.arange(256), list(b" \r\n["))
# Below this many bytes, NumPy's overhead per call outweighs its speed per value.
_SMALL = 4096


def _words_of(data: bytes) -> Array:
    """The 64-bit word that starts at each byte."""
    return np.ndarray(max(0, len(data) - 7), "<u8", data, strides=(1,))


def pieces(data: bytes, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """data[start:end], cut at commas into blocks."""
    while (comma := data.find(b",", start + BLOCK, end)) >= 0:
        yield data[start:comma]
        start = comma + 1
    yield data[start:end]


def decode(
    text: bytes, format: Format, rank: int = 1, printed: bool = True
) -> tuple[Array, Array, Array]:
    """Decode the numbers within the outer brackets of a body of `rank`.

    With `printed`, floats must have the printer's six decimals.

    Returns:
        The values, the indices of tokens in any other form, and where each token ends.
    """
    padded = b"".join((_MARGIN, text, b","))
    chars = np.frombuffer(padded, np.uint8)
    commas = _commas(chars)
    starts = np.empty_like(commas)
    starts[0], starts[1:] = len(_MARGIN), commas[:-1] + 1
    starts += chars.take(starts) == ord(" ")
    first = chars.take(starts)
    # After one space, only the few tokens that begin a line have more to skip.
    skippable = _BLANKS_AND_BRACKET if rank > 1 else _BLANKS
    rest = np.flatnonzero((first <= ord(" ")) | (first == ord("[")))
    for _ in range(4 + rank):
        if not len(rest := rest[skippable[first[rest]]]):
            break
        starts[rest] += 1
        first[rest] = chars[starts[rest]]
    ends = commas
    for _ in range(1, rank):
        ends = ends - (chars.take(ends - 1) == ord("]"))
    negative = first == ord("-")
    lengths = ends - starts
    lengths -= negative
    read = _integers if format.is_integer else _six_decimals if printed else _any_decimals
    words = _words_of(padded)
    wide, bad = read(words, ends, lengths, negative)
    if format.is_integer:
        bad |= (wide < format.min) | (wide > format.max)
        wide = wide.astype(format.dtype, copy=False)
    odd = np.flatnonzero(bad)
    any_long = len(odd) and lengths[odd].max() > 16
    if any_long and read is _six_decimals and format.bits <= 32:
        sizes, sure = _long_decimals(words, ends[odd], lengths[odd], format)
        wide[odd] = np.copysign(sizes, wide[odd])
        odd = odd[~sure]
    elif any_long and format.is_integer and format.bits == 64:
        wide[odd], sure = _long_integers(words, ends[odd], lengths[odd], negative[odd], format)
        odd = odd[~sure]
    if len(odd):
        spans = zip(starts[odd].tolist(), ends[odd].tolist(), strict=True)
        wide[odd], bad = _one_by_one([padded[a:b] for a, b in spans], format, printed)
        odd = odd[bad]
    return narrow(wide, format), odd, commas - len(_MARGIN)


def _commas(chars: Array) -> Array:
    # NumPy's nonzero is three times as fast once over a tenth of the flags are set.
    extra = len(chars) // 32
    flags = np.ones(len(chars) + extra, bool)
    np.equal(chars, ord(","), out=flags[: len(chars)])
    found = np.flatnonzero(flags)
    return found[: len(found) - extra]


def _eight_digits(digits: Array) -> tuple[Array, Array]:
    """The value of words that hold a digit in each byte, and which hold anything else."""
    bad = digits + np.uint64(0x7676767676767676)
    bad |= digits
    bad &= np.uint64(0x8080808080808080)
    digits *= np.uint64(10 << 8 | 1)
    digits >>= np.uint64(8)
    digits &= np.uint64(0x00FF00FF00FF00FF)
    digits *= np.uint64(100 << 16 | 1)
    digits >>= np.uint64(16)
    digits &= np.uint64(0x0000FFFF0000FFFF)
    digits *= np.uint64(10000 << 32 | 1)
    digits >>= np.uint64(32)
    return digits.view(np.int64), bad != 0


def _last_digits(words: Array, counts: Array) -> tuple[Array, Array]:
    """The value of each word's last `counts` characters, from 0 to 8 of them."""
    unused = ((8 - counts) << 3).view(np.uint64)
    words ^= _ZEROS
    words >>= unused
    words <<= unused
    return _eight_digits(words)


def _add_leading(
    value: Array, bad: Array, words: Array, ends: Array, lengths: Array, scale: int
) -> None:
    """Add the characters before a token's last eight."""
    longer = lengths > 8
    if count := np.count_nonzero(longer):
        which = np.s_[:] if 4 * count > len(longer) else np.flatnonzero(longer)
        extra = np.maximum(lengths[which] - 8, 0)
        leading, wrong = _last_digits(words[ends[which] - 16], extra)
        value[which] += leading * scale
        bad[which] |= wrong | (extra > 8)


def _integers(words: Array, ends: Array, lengths: Array, negative: Array) -> tuple[Array, Array]:
    value, bad = _last_digits(words[ends - 8], np.minimum(lengths, 8))
    bad |= lengths < 1
    _add_leading(value, bad, words, ends, lengths, 10**8)
    value *= 1 - 2 * negative.view(np.int8)
    return value, bad


def _long_integers(
    words: Array, ends: Array, lengths: Array, negative: Array, format: Format
) -> tuple[Array, Array]:
    """64-bit integers of over 16 digits, and which are sure to be within the format's range."""
    low, bad = _integers(words, ends, np.full_like(lengths, 16), np.zeros_like(negative))
    high, wrong = _last_digits(words[ends - 24], (lengths - 16).clip(0, 8))
    limit = np.where(negative, -int(format.min) // 10**16, int(format.max) // 10**16)
    sure = ~(bad | wrong) & (lengths > 16) & (lengths <= 24) & (high < limit)
    values = (high * 10**16 + low) * (1 - 2 * negative.view(np.int8))  # uint64 wraps, and back.
    return values.view(format.dtype), sure


def _millionths(tail: Array) -> tuple[Array, Array]:
    """The value of words that read "d.dddddd", in millionths, and which read otherwise."""
    # This zeroes the point, and the digit before it moves into its place.
    digits = tail ^ np.uint64(0x3030303030302E30)
    pointless = (digits & np.uint64(0xFF00)) != 0
    digits += (digits & np.uint64(0xFF)) * np.uint64(0xFF)
    millionths, bad = _eight_digits(digits)
    return millionths, bad | pointless


def _six_decimals(
    words: Array, ends: Array, lengths: Array, negative: Array
) -> tuple[Array, Array]:
    tail = words[ends - 8]
    millionths, bad = _millionths(tail)
    _add_leading(millionths, bad, words, ends, lengths, 10**7)
    # Both are exact below 2**53, so the quotient is the correctly rounded value of the text.
    value = millionths / 1e6
    if bad.any():
        for word, special in _SPECIALS.items():
            found = (tail >> np.uint64(40) == int.from_bytes(word, "little")) & (lengths == 3)
            value[found], bad[found] = special, False
    signs = negative.astype(np.uint64)
    signs <<= np.uint64(63)
    signs |= bits_of(value)
    return signs.view(np.float64), bad


def _long_decimals(
    words: Array, ends: Array, lengths: Array, format: Format
) -> tuple[Array, Array]:
    """Magnitudes from 1e9 up, as memory that was never written is full of, and which are sure.

    They are a few float64 steps off. A sure one rounds to `format` as the exact value does.
    """
    millionths, bad = _millionths(words[ends - 8])
    sizes = millionths / 1e6
    for done in range(8, min(_LONGEST, lengths.max()), 8):
        digits, wrong = _last_digits(words[ends - done - 8], (lengths - done).clip(0, 8))
        sizes += digits * 10.0 ** (done - 7)
        bad |= wrong
    low, high = (bits_of(narrow(sizes * (1 + side * 2.0**-46), format)) for side in (-1, 1))
    return sizes, ~bad & (low == high) & (lengths > 16) & (lengths <= _LONGEST)


def _any_decimals(
    words: Array, ends: Array, lengths: Array, negative: Array
) -> tuple[Array, Array]:
    tail = words[ends - 8]
    # Of the characters in a number, only the point and the signs have this bit clear.
    _, top_bit = np.frexp(~tail & np.uint64(0x1010101010101010))
    places = 7 - (top_bit.astype(np.int64) - 1 >> 3)
    has_point = (places < np.minimum(lengths, 8)) & (words[ends - 8 - places] >> 56 == ord("."))
    places *= has_point
    fraction, bad = _last_digits(tail, places)
    skipped = places + has_point
    whole, wrong = _last_digits(words[ends - 8 - skipped], np.minimum(lengths - skipped, 8))
    bad |= wrong | (lengths <= skipped) | (lengths > skipped + 8)
    scale = _POWERS_OF_TEN.take(places)
    return (whole * scale + fraction) / scale * (1 - 2 * negative.view(np.int8)), bad


def _number(token: bytes, format: Format) -> float | None:
    try:
        value = int(token) if format.is_integer else float(token)
    except ValueError:
        return None
    return None if format.is_integer and not format.min <= value <= format.max else value


def narrow(wide: Array, format: Format) -> Array:
    """Printed values in their own format."""
    if format.is_integer:
        return wide.astype(format.dtype, copy=False)
    if format.name == "float8_e8m0":  # It has no zero, but its least codes print as one.
        wide = np.maximum(wide, format.min)
    values = cast(wide, format)
    if format.name == "float16" and (bits_of(values) & 0x7FFF == 0x7C00).any():
        # CANN 8.5 prints inf as 65536, and a NaN as 65536 plus 64 times its payload.
        sizes = np.abs(wide)
        nans = np.flatnonzero(np.isfinite(sizes) & (sizes > 65536))
        bits_of(values)[nans] |= np.clip((sizes[nans] - 65536) // 64, 1, 0x3FF).astype(np.uint16)
    return values


def read_any(text: bytes, format: Format) -> tuple[Array, Array]:
    """Comma-separated numbers in any style, and True for each token that is no number."""
    return read_pieces(pieces(text), format, printed=False)


def read_pieces(texts: Iterable[bytes], format: Format, printed: bool) -> tuple[Array, Array]:
    """`read_any` for text that is cut at commas. With `printed`, floats must have six decimals."""
    parts = [_read_piece(text, format, printed) for text in texts]
    if len(parts) == 1:
        return parts[0]
    values, bad = zip((np.zeros(0, format.dtype), np.zeros(0, bool)), *parts, strict=True)
    return np.concatenate(values), np.concatenate(bad)


def _read_piece(text: bytes, format: Format, printed: bool) -> tuple[Array, Array]:
    if len(text) > _SMALL:
        values, odd, _ = decode(text, format, printed=printed)
        bad = np.zeros(len(values), bool)
        bad[odd] = True
        return values, bad
    wide, bad = _one_by_one(text.split(b","), format, printed)
    return narrow(wide, format), bad


def _one_by_one(tokens: list[bytes], format: Format, printed: bool) -> tuple[Array, Array]:
    strict = printed and not format.is_integer
    if not format.is_integer and (not strict or _PRINTED_LIST.fullmatch(b",".join(tokens))):
        with suppress(ValueError):
            return np.fromiter(map(float, tokens), float, len(tokens)), np.zeros(len(tokens), bool)
    found = [
        None if strict and not _PRINTED_LIST.fullmatch(t) else _number(t, format) for t in tokens
    ]
    dtype = format.dtype if format.is_integer else np.float64
    wide = np.array([0 if value is None else value for value in found], dtype)
    return wide, np.array([value is None for value in found])
