"""Comma-separated numbers to arrays. NumPy reads them, and a token that is no number is absent."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...hardware import Array, Format, bits_of, cast
from ..record import with_absent

# Text is read in blocks whose temporaries stay in the CPU's cache.
BLOCK = 1 << 17
SIX_DECIMALS = rb"-?(?:\d++\.\d{6}|nan|inf)"

_SIX_DECIMALS = re.compile(SIX_DECIMALS)
_BLANKED = bytes.maketrans(b"[]\r\n\t", b"     ")
# Numbers that are longer than this on average are too large to be read as millionths.
_LONGEST_SMALL = 18
_INT64 = np.iinfo(np.int64)


def read_numbers(text: bytes, format: Format, six_decimals: bool = False) -> Array:
    """One value for each token between commas. Brackets count as blanks.

    With `six_decimals`, a float in any other style has been damaged, and is absent.
    """
    parts = [_read_block(block, format, six_decimals) for block in _blocks(text)]
    values, bad = zip(*parts, strict=True)
    return with_absent(np.concatenate(values), np.concatenate(bad))


def _blocks(text: bytes) -> Iterator[bytes]:
    start = 0
    while (comma := text.find(b",", start + BLOCK)) >= 0:
        yield text[start:comma]
        start = comma + 1
    yield text[start:]


def _read_block(text: bytes, format: Format, six_decimals: bool) -> tuple[Array, Array]:
    with suppress(ValueError):
        if format.is_integer:
            wide = _integers(text, format)
        else:
            wide = _six_decimals(text) if six_decimals else _load(text, np.float64)
        return _narrowed(wide, format), np.zeros(len(wide), bool)
    tokens = text.translate(_BLANKED).split(b",")
    found = [_number(token.strip(), format, six_decimals) for token in tokens]
    dtype = format.dtype if format.is_integer else np.float64
    wide = np.array([0 if value is None else value for value in found], dtype)
    return _narrowed(wide, format), np.array([value is None for value in found])


def _load(text: bytes, dtype: type) -> Array:
    for blank in (b"[", b"]", b"\r", b"\n"):  # They are rare, so this is faster than translate.
        text = text.replace(blank, b" ")
    line = text.decode("ascii")
    if not line or line.isspace():
        raise ValueError("no number")
    return np.loadtxt([line], dtype, comments=None, delimiter=",", ndmin=1)


def _integers(text: bytes, format: Format) -> Array:
    # Older NumPy reads a float where an integer fails, and an overflow ends at int64's limits.
    if any(char in text for char in b".eEnN"):
        raise ValueError("not integers")
    values = _load(text, np.int64)
    least, most = max(int(format.min), _INT64.min + 1), min(int(format.max), _INT64.max - 1)
    if int(values.min()) < least or int(values.max()) > most:
        raise ValueError("out of range")
    return values


def _six_decimals(text: bytes) -> Array:
    chars = np.frombuffer(text + b" " * 7, np.uint8)
    is_digit = chars - np.uint8(ord("0")) < 10
    is_point = chars[:-7] == ord(".")
    well_formed = is_point & ~is_digit[7:]
    for place in range(1, 7):
        well_formed &= is_digit[place : place - 7]
    count = int(np.count_nonzero(well_formed))
    if count != np.count_nonzero(is_point) or b"e" in text or b"E" in text:
        raise ValueError("not six decimals")
    is_small = b"n" not in text and b"N" not in text and len(text) < _LONGEST_SMALL * count
    values = _from_millionths(text, count) if is_small else None
    if values is None:
        values = _load(text, np.float64)
    if count != np.count_nonzero(np.isfinite(values)):
        raise ValueError("not six decimals")
    return values


def _from_millionths(text: bytes, count: int) -> Array | None:
    """NumPy reads integers over twice as fast as floats. None if they would not be exact."""
    try:
        # Older NumPy stops at a bad token, which the added last one then shows.
        values = np.fromstring(text.translate(_BLANKED, b".") + b",0", np.int64, sep=",")[:-1] / 1e6
    except (ValueError, DeprecationWarning):
        return None
    # Below 2**53 both operands are exact, so the quotient is the text's correctly rounded value.
    chars = np.frombuffer(text, np.uint8)
    tokens = np.count_nonzero(chars == ord(",")) + 1
    if not len(values) == tokens == count or np.abs(values).max() >= 2**53 / 1e6:
        return None
    if len(zeros := np.flatnonzero(values == 0)):
        signs = chars[np.flatnonzero(chars == ord("."))[zeros] - 2]
        values[zeros] = np.where(signs == ord("-"), -0.0, 0.0)
    return values


def _number(token: bytes, format: Format, six_decimals: bool) -> float | None:
    with suppress(ValueError):
        if format.is_integer:
            return value if format.min <= (value := int(token)) <= format.max else None
        if not six_decimals or _SIX_DECIMALS.fullmatch(token):
            return float(token)
    return None


def _narrowed(wide: Array, format: Format) -> Array:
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
