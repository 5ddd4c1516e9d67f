"""Copies blocks of the operands into the order in which the register tiles read them.

A block is [panel, k, line]. A line is a row of A or a column of B. A's panels are one line wide,
and B's are as wide as a register tile.
"""

from typing import NamedTuple

from .compiler import DOUBLES, HAS_HALF
from .panels import TILE_ROWS, PanelLayout, measure_columns, measure_exponents, measure_rows
from .routines import read
from .vectors import F16, F32, F64, I8, I16, I32, I64, Tensor, Value, either, joined, loop, when

# How elements are stored. Types without a rule of their own are looked up in a table.
_STORED = {
    "float64": F64,
    "float32": F32,
    "float16": I16,
    "bfloat16": I16,
    "int8": I8,
    "float8_e4m3fn": I8,
    "float8_e5m2": I8,
    "table8": I8,
    "table16": I16,
}
DECODABLE = {"bfloat16", "int8", *(["float16", "float8_e4m3fn", "float8_e5m2"] if HAS_HALF else [])}


class Packing(NamedTuple):
    """The arguments of `pack`. The source's rows are `pitch` elements apart.

    `ks` holds `depth` indices, and more to fill a vector. -1 stands for padding.
    """

    source: Value
    pitch: Value
    lines: Value
    table: Value
    least_exponent: Value
    ks: Value
    depth: Value
    block: Value
    notes: Value


def pack(encoding: str, k_is_inner: bool, is_a: bool, layout: PanelLayout, words: Value) -> None:
    """Fill a block and its notes. Lines past the end repeat the last one."""
    at = read(Packing, words)
    width, tile_lines = (1, TILE_ROWS) if is_a else (layout.tile_cols,) * 2
    block, notes = layout.tensors(at.block, at.notes, at.depth, width)
    tiles = at.lines.ceil_div(tile_lines)
    panels = tiles * (tile_lines // width)
    _copy_squares(at, encoding, k_is_inner, is_a, block, tiles * tile_lines, width)

    # Padding multiplies to -0, which changes no sum and no sign.
    ks, zero = Tensor.at(at.ks, I64), Value(words.builder, block.element(-0.0 if is_a else 0.0))
    with (
        loop(at.depth, step=DOUBLES) as first,
        when((ks.load(first, lanes=DOUBLES) < 0).reduce("or")),
        loop(first + DOUBLES, start=first) as k,
        when(ks.load(k) < 0),
        loop(panels) as panel,
    ):
        block.store(zero.spread(width), panel, k, 0)

    if layout.notes == "exponents":
        measure_exponents(block, panels, at.least_exponent, notes)
    elif layout.notes == "ranges":
        (measure_rows if is_a else measure_columns)(block, tiles, notes)


def _copy_squares(
    at: Packing,
    encoding: str,
    k_is_inner: bool,
    is_a: bool,
    block: Tensor,
    lines: Value,
    width: int,
) -> None:
    """Work in squares of one vector a side, each transposed if the block runs the other way."""
    source, side = Tensor.at(at.source, _STORED[encoding], at.pitch), range(DOUBLES)
    square = Tensor.scratch(lines, source.element, DOUBLES, DOUBLES)
    table, ks = Tensor.at(at.table, F32), Tensor.at(at.ks, I64)
    counting = joined([lines.like(c) for c in side])

    def line_indices(first: Value) -> Value:
        return (counting + first).at_most(at.lines - 1)

    def k_indices(first: Value) -> Value:
        return ks.load(first, lanes=DOUBLES).at_least(0)

    axes = (lines, line_indices), (at.depth, k_indices)
    (outer, rows_at), (inner, cols_at) = axes if k_is_inner else axes[::-1]
    with loop(outer, step=DOUBLES) as o:
        rows, coming = rows_at(o), rows_at((o + 2 * DOUBLES).at_most(outer - 1))
        with loop(inner, step=DOUBLES) as i:
            cols = cols_at(i)
            first = cols.lane(0)
            with either((cols - first).equals(counting).reduce("and")) as (contiguous, scattered):
                with contiguous:
                    for r in side:
                        square.store(source.load(rows.lane(r), first, lanes=DOUBLES), r, 0)
                        source.prefetch(coming.lane(r), first)
                with scattered:
                    for r in side:
                        picked = [source.load(rows.lane(r), cols.lane(c)) for c in side]
                        square.store(joined(picked), r, 0)
            codes = square.load(0, 0, lanes=DOUBLES**2)
            line, k = (o, i) if k_is_inner else (i, o)
            along = k_is_inner == is_a
            for v in side:
                vector = codes.pick([v * DOUBLES + c if along else c * DOUBLES + v for c in side])
                values = decoded(vector, encoding, table).to(block.element)
                if is_a:
                    block.store(values, line + v, k, 0)
                else:
                    panel, lane = divmod(line, width)
                    block.store(values, panel, k + v, lane)


def decoded(codes: Value, encoding: str, table: Tensor | None = None) -> Value:
    if table is not None and encoding.startswith("table"):
        indices = codes.to(I64) & (2**codes.element.width - 1)
        return joined([table.load(indices.lane(c)) for c in range(codes.lanes)])
    if encoding == "float16":
        return codes.view(F16).to(F32)
    if encoding == "float8_e5m2":
        return decoded(codes.to(I16) << 8, "float16")
    if encoding == "float8_e4m3fn":
        # As a float16 with a 0 above its exponent, it is 256 times too small.
        moved = codes.to(I16) << 7
        # Only NaN, which is all ones, carries into that bit.
        carry = ((moved & 0x3F80) + 0x80) & 0x4000
        return decoded(moved & ~0x4000 | carry, "float16") * 256
    if encoding == "bfloat16":
        return (codes.to(I32) << 16).view(F32)
    return codes
