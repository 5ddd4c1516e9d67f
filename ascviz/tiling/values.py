"""Reading one field's value as people write it, or refusing it."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import FileFormatError
from .fields import INT32_MAX, VENDOR_NAMES

_FLAGS = {"true": 1, "false": 0}
# A flag in another field is ambiguous: dbL0C = true is 1 to C++, and "double" to a person.
_FLAG_FIELDS = ("is_bias", "trans_a", "trans_b")
_OPERATORS: dict[type, Callable[[int, int], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.LShift: lambda number, places: number << min(places, 32),
}
# Words after a number, such as "(fixed)" or "done". A unit such as K or KB would change it.
_REMARK = re.compile(r"\s+(?!\(?(?i:[kmg]i?b?|x|times)\b)\(?[^\W\d千万][^\d*+/<^]*$|[.。]$")
_C_SUFFIX = re.compile(r"(?<=\d)[uUlL]{1,3}\b")


def field_value(name: str, value: Any) -> Any:
    """A value as the Tiling takes it: true as 1, 0x40 or 16 * 4 as 64, DT_FLOAT as a type."""
    if name not in VENDOR_NAMES and name not in _FLAG_FIELDS:
        if not isinstance(value, str):
            return value
        word = _REMARK.sub("", value).rpartition("::")[2]
        return word.upper() if name.endswith("format") else word
    number = value
    if isinstance(value, str):
        text = _REMARK.sub("", value.strip())
        number = _FLAGS.get(text.lower()) if name in _FLAG_FIELDS else None
        number = _evaluated(text) if number is None else number
    if isinstance(number, float) and number.is_integer():
        return int(number)
    is_flag = isinstance(number, bool | np.bool_)
    if (name in _FLAG_FIELDS) if is_flag else isinstance(number, int | np.integer):
        return int(number)
    raise FileFormatError(
        f"{VENDOR_NAMES.get(name, name)} is {value!r:.40}. It must be a plain integer, or "
        "arithmetic on integers, such as 64 * 4."
    )


def _evaluated(text: str) -> int | None:
    try:
        return _integer(ast.parse(_C_SUFFIX.sub("", text).replace("\u00d7", "*"), mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError):
        return None


def _integer(node: ast.expr) -> int:
    """The value of an expression whose every step is a whole number of an int32's size."""
    value: object = None
    if isinstance(node, ast.Constant):
        value = node.value
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        value = _integer(node.operand) * (-1 if isinstance(node.op, ast.USub) else 1)
    elif isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        value = _OPERATORS[type(node.op)](_integer(node.left), _integer(node.right))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError("not a number")
    if not abs(value) <= 2 * INT32_MAX + 1 or value % 1:
        raise ValueError("not an int32")
    return int(value)
