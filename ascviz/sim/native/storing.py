"""Copies starting values into the accumulators, and finished sums into the output type."""

from collections.abc import Callable
from typing import NamedTuple

from .compiler import DOUBLES, HAS_HALF
from .panels import TILE_ROWS
from .rounding import Mode, RoundingCode
from .routines import read
from .vectors import F16, F32, F64, FLOATS, I16, I32, Tensor, Value, loop, when

ENCODABLE = {"float32", "bfloat16", *(["float16"] if HAS_HALF else [])}
_TARGETS = {**FLOATS, "int32": I32, "bfloat16": I16, "float16": I16}


class Copying(NamedTuple):
    """The arguments of `begin` and `finish`. Pitches are in elements."""

    source: Value
    source_pitch: Value
    target: Value
    pitch: Value
    rows: Value
    cols: Value
    setting: Value


def begin(holder: str, words: Value) -> None:
    """Zero whole tiles, `setting` columns wide, and copy the source over them if there is one."""
    at = read(Copying, words)
    target = Tensor.at(at.target, FLOATS[holder], at.pitch)
    zero = Value(words.builder, target.element(0.0)).spread(DOUBLES)
    rows, cols = at.rows.ceil_div(TILE_ROWS) * TILE_ROWS, at.cols.ceil_div(at.setting) * at.setting
    with loop(rows) as row, loop(cols, step=DOUBLES) as col:
        target.store(zero, row, col)
    with when(~at.source.equals(0)):
        _copy(at, holder, holder, lambda value: value)


def finish(holder: str, encoding: str, mode: Mode | None, words: Value) -> None:
    """Store sums, rounded if there is a mode. `setting` is the address of its limits."""
    at = read(Copying, words)
    rounding = mode and RoundingCode(mode, Tensor.at(at.setting, F64))

    def convert(value: Value) -> Value:
        return _encoded(rounding.keeping_type(value) if rounding else value, encoding)

    _copy(at, holder, encoding, convert)


def store(source_size: int, encoding: str, *matrices: Value) -> None:
    """Copy values that the output type holds exactly. The arguments are those of a `Copying`."""
    at = Copying._make([*matrices, matrices[0]])
    _copy(at, f"float{8 * source_size}", encoding, lambda value: _encoded(value, encoding))


def _encoded(value: Value, encoding: str) -> Value:
    """Every NaN becomes the same."""
    if encoding == "int32":
        return value.to(I32)
    value = value.to(F32)
    value = value.like(float("nan")).where(value.equals(value), value)
    if encoding == "float32":
        return value
    return value.to(F16).bits if encoding == "float16" else (value.bits >> 16).to(I16)


def _copy(at: Copying, holder: str, encoding: str, convert: Callable[[Value], Value]) -> None:
    source = Tensor.at(at.source, FLOATS[holder], at.source_pitch)
    target = Tensor.at(at.target, _TARGETS[encoding], at.pitch)
    whole = at.cols & -DOUBLES
    with loop(at.rows) as row:
        with loop(whole, step=DOUBLES) as col:
            target.store(convert(source.load(row, col, lanes=DOUBLES)), row, col)
        with loop(at.cols, start=whole) as col:
            target.store(convert(source.load(row, col)), row, col)
