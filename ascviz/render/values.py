"""One number as text: its value and its bits."""

import numpy as np

from ..hardware import Array, bits_of, cast, get_format, to_float64


def value_text(value: Array | np.generic) -> str:
    """The shortest decimal that identifies a value in its own format."""
    cell = np.asarray(value).reshape(1)
    if get_format(cell.dtype).is_integer:
        return str(int(cell[0]))
    wide = float(to_float64(cell)[0])
    if not np.isfinite(wide):
        return str(wide).replace("nan", "NaN")
    rounded = [float(f"{wide:.{digits}g}") for digits in range(3, 18)]
    return repr(rounded[np.argmax(to_float64(cast(rounded, cell.dtype)) == wide)])


def bit_fields(value: Array | np.generic) -> dict[str, str]:
    """A value's bits, most significant first, by field. Integers and HiFloat8 have one field."""
    cell = np.asarray(value).reshape(1)
    format = get_format(cell.dtype)
    digits = f"{int(bits_of(cell)[0]):064b}"[-format.bits :]
    if format.is_integer or format.name == "hifloat8" or not format.fraction_bits:
        return {"bits": digits}
    cut = format.bits - format.fraction_bits
    return {"sign": digits[0], "exponent": digits[1:cut], "fraction": digits[cut:]}


def hex_text(value: Array | np.generic) -> str:
    """A value's bit pattern in hexadecimal."""
    digits = "".join(bit_fields(value).values())
    return f"0x{int(digits, 2):0{len(digits) // 4}x}"


def describe(value: Array | np.generic) -> str:
    """Two lines: the value with its format, then its bits."""
    fields = " ".join(bit_fields(value).values())
    return f"{value_text(value)} ({get_format(value.dtype)})\n{hex_text(value)} = {fields}"


def short(number: float) -> str:
    """A number for a tick or a legend."""
    if abs(number) < 1e7 and number == round(number):
        return str(round(number))
    return f"{number:.3g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
