"""Numbers written as text: the values that they stand for, and whether their digits tell."""

import math
import re
import warnings
from collections.abc import Sequence

import numpy as np

from ..errors import Argument, FileFormatError, RoundedTextWarning
from ..hardware import FORMATS, Array, Format, cast, get_format, to_float64, ulp

NUMBER = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,4})?|(?i:nan|inf(?:inity)?))|True|False"
MAX_TEXT_BYTES = 256 << 20
MAX_DIGITS = 64

# NumPy prints the shortest digits that identify a value, but stops at this many decimals.
_NUMPY_DECIMALS = 8
# Text of this many significant digits was not rounded to be read.
_FULL_DIGITS = 15
_FIXED_ZERO = re.compile(r"-?0\.00+")


def check_length(text: bytes, name: str) -> None:
    if len(text) > MAX_TEXT_BYTES:
        raise FileFormatError(
            f"{name} is over {MAX_TEXT_BYTES >> 20} MiB, the limit for a tensor as text. Save it "
            "with np.save."
        )


class Written:
    """A tensor's numbers as they were written. Raises ValueError if one is no number.

    Args:
        stated: The type that the text names.
        usual_float: The type that fractions have where it names none.
        is_printout: Whether print wrote it, and not a function that saves.
    """

    def __init__(
        self,
        numbers: Sequence[str],
        shape: tuple[int, ...],
        stated: str | None = None,
        usual_float: str | None = None,
        is_printout: bool = False,
    ) -> None:
        self._numbers, self._is_printout = numbers, is_printout
        self._values = np.array(list(map(float, numbers)), np.float64).reshape(shape)
        self._is_integers = all(each.lstrip("+-").isdecimal() for each in numbers)
        self._stated = stated or (None if self._is_integers else usual_float)

    def array(self, format: Format | None, name: str) -> Array:
        """The values in `format`, or else in the stated type, or else as int64 or float64.

        Warns if the digits leave a value's bits open. Asking for float64 takes them as written.
        """
        values = self._values
        if format is None and self._stated:
            format = get_format(self._stated)
        elif format is FORMATS["float64"]:
            return values
        if format is None and self._is_integers:
            format = FORMATS["int64"]
        if format is not None and format.is_integer:
            return self._integers(format, name)
        # Without a type, digits that identify a float32 will do for any device's output.
        is_typed = format not in (None, FORMATS["float64"])
        judged = format if format and is_typed else FORMATS["float32"]
        rounded = cast(values, judged)
        # Rounded digits are seldom all exact values, unless they were all rounded to zero.
        is_blank = not values.any() and any(map(_FIXED_ZERO.fullmatch, self._numbers[:1]))
        if is_blank or not np.array_equal(to_float64(rounded), values, equal_nan=True):
            self._check_digits(rounded.ravel(), judged, is_typed, name)
        return rounded if is_typed else values

    def _integers(self, format: Format, name: str) -> Array:
        values = self._values.ravel()
        fits = (values == np.rint(values)) & (values >= format.min) & (values <= format.max)
        if not fits.all():
            raise self._misfit(int(np.argmin(fits)), format, name)
        if self._is_integers and format.bits == 64:  # float64 does not hold them all.
            exact = [int(each) for each in self._numbers]
            if max(exact, default=0) > format.max or min(exact, default=0) < format.min:
                raise self._misfit(int(np.argmax(abs(values))), format, name)
            return np.array(exact, format.dtype).reshape(self._values.shape)
        return self._values.astype(np.int64).astype(format.dtype)

    def _misfit(self, index: int, format: Format, name: str) -> FileFormatError:
        return FileFormatError(
            f"{name} has {self._numbers[index][:MAX_DIGITS]}, which is no {format} value. Leave ",
            Argument("dtype"),
            " out, or give the type that it was written from.",
        )

    def _check_digits(self, rounded: Array, format: Format, is_typed: bool, name: str) -> None:
        finite = np.flatnonzero(np.isfinite(self._values))
        values, rounded = self._values.ravel()[finite], rounded[finite]
        if not len(finite):
            raise self._misfit(0, format, name)
        decimals, places = np.array([_last_digit(self._numbers[i]) for i in finite.tolist()]).T
        leading = np.floor(np.log10(np.where(values == 0, 10.0**places, abs(values))))
        digits = int((leading - places).max()) + 1
        error = abs(to_float64(rounded) - values)
        fits = error <= 0.5 * 10.0**places + 1e-15 * abs(values)
        if is_typed and not fits.all():
            raise self._misfit(int(finite[np.argmin(fits)]), format, name)
        if digits >= _FULL_DIGITS:
            return

        if (decimals == decimals[0]).all():  # As %.4f or %.4e writes.
            step = 10.0**places
        elif digits >= _digits_needed(format) and _is_shortest(rounded, values):
            is_capped = self._is_printout and decimals.max() == _NUMPY_DECIMALS
            step = np.full(len(values), 10.0**-_NUMPY_DECIMALS if is_capped else 0)
        else:  # Trailing zeros were dropped, as %g does.
            step = 10.0 ** np.maximum(places.min(), leading - digits + 1)
        # Where small values keep their digits, a zero is a zero.
        if places.min() < places.max() or "e" in self._numbers[finite[0]].lower():
            step = np.where(values == 0, 0, step)
        # The nearer neighbour of a power of two is the one below it.
        to_neighbour = ulp(np.nextafter(to_float64(rounded), 0), format) - error
        if open_count := int(np.count_nonzero(to_neighbour < step / 2)):
            advice = "" if is_typed else " If they were of a narrower type, give that type."
            warnings.warn(
                f"{name} has too few digits to tell {open_count:,} of its {self._values.size:,} "
                f"values from their {format} neighbours, so they are rounded.{advice} For a "
                "verdict, save the tensor with np.save or torch.save.",
                RoundedTextWarning,
                stacklevel=2,
            )


def _last_digit(number: str) -> tuple[int, int]:
    """How many decimals a number has, and the power of ten of the last."""
    mantissa, _, exponent = number.lower().partition("e")
    decimals = len(mantissa.partition(".")[2])
    return decimals, min(max(int(exponent or 0) - decimals, -300), 300)


def _digits_needed(format: Format) -> int:
    """What the shortest digits of a format's values commonly reach."""
    return math.ceil((format.fraction_bits + 1) * math.log10(2))


def _is_shortest(rounded: Array, values: Array) -> bool:
    """Whether values are written as NumPy writes them, with just the digits that identify each."""
    if rounded.dtype not in (np.float16, np.float32):
        return False
    shortest = rounded.astype(str).astype(np.float64)
    return bool(((shortest == values) | (shortest.round(_NUMPY_DECIMALS) == values)).all())
