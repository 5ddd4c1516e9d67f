"""The size of a register tile, and what the methods measure in packed blocks."""

from functools import reduce
from typing import Literal, NamedTuple

from .compiler import DOUBLES, VECTOR_BYTES, VECTOR_REGISTERS
from .vectors import F64, FLOATS, I8, I16, Tensor, Value, bit_width, loop

TILE_ROWS = 6
TILE_VECTORS = VECTOR_REGISTERS // 8
TILE_BYTES = TILE_VECTORS * VECTOR_BYTES


class Layout(NamedTuple):
    """What packed blocks hold, and the notes on them that the methods need, if any."""

    element: str
    notes: Literal["ranges", "exponents"] | None = None

    @property
    def itemsize(self) -> int:
        return bit_width(FLOATS[self.element]) // 8

    @property
    def tile_cols(self) -> int:
        return TILE_BYTES // self.itemsize

    def tensors(
        self, block: Value, notes: Value, depth: Value, width: int
    ) -> tuple[Tensor, Tensor]:
        """A block as [panel, k, line] and its notes, from their addresses."""
        depth = depth.ceil_div(DOUBLES) * DOUBLES
        values = Tensor.at(block, FLOATS[self.element], depth, width)
        if self.notes == "exponents":
            return values, Tensor.at(notes, I8 if self.itemsize == 4 else I16, depth, width)
        return values, Tensor.at(notes, F64, 2, depth)

    def __str__(self) -> str:
        return f"{self.element}_{self.notes}"


def extremes(vectors: list[Value], across_lanes: bool) -> tuple[Value, Value]:
    """The largest finite magnitude, and a lower bound on the lowest set bit of any nonzero."""
    element, peaks, quanta = vectors[0].element, [], []
    for vector in vectors:
        size = abs(vector)
        size = size.like(0).where(size.is_finite(), size)
        # Clearing the lowest bit of 0 gives 0, and 0 - 1 is the largest unsigned number.
        lowest_bit = size - (size.bits & (size.bits - 1)).view(element)
        peaks.append(size.bits)
        quanta.append(lowest_bit.bits - 1)
    peak = reduce(lambda x, y: x.call("umax", y), peaks)
    quantum = reduce(lambda x, y: x.call("umin", y), quanta)
    if across_lanes:
        peak, quantum = peak.reduce("umax"), quantum.reduce("umin")
    all_zero = Value(peak.builder, element(2.0**400 if element == F64 else 2.0**127)).bits
    return peak.view(element), (quantum.call("umin", all_zero) + 1).view(element)


def measure_rows(block: Tensor, tiles: Value, ranges: Tensor) -> None:
    """Fill ranges[tile, 0 or 1, k] with the extremes of each tile's rows of A."""
    with loop(tiles) as tile, loop(block.shape[1], step=DOUBLES) as k:
        rows = [block.load(tile * TILE_ROWS + r, k, 0, lanes=DOUBLES) for r in range(TILE_ROWS)]
        for which, value in enumerate(extremes(rows, across_lanes=False)):
            ranges.store(value, tile, which, k)


def measure_columns(block: Tensor, panels: Value, ranges: Tensor) -> None:
    """Fill ranges[panel, 0 or 1, k] with the extremes of each panel's columns of B."""
    with loop(panels) as panel, loop(block.shape[1]) as k:
        row = [block.load(panel, k, v * DOUBLES, lanes=DOUBLES) for v in range(TILE_VECTORS)]
        for which, value in enumerate(extremes(row, across_lanes=True)):
            ranges.store(value, panel, which, k)


def measure_exponents(block: Tensor, panels: Value, least: Value, exponents: Tensor) -> None:
    """Fill `exponents` with floor(log2|value|), but at least `least`.

    Zero gets the least number that their integer type holds.
    """
    fraction_bits, bias = (52, 1023) if block.element == F64 else (23, 127)
    none = -1 << (bit_width(exponents.element) - 1)
    lanes = 8 * VECTOR_BYTES // bit_width(block.element)
    with loop(panels * block.shape[1] * block.shape[2], step=lanes) as i:
        vector = block.load(0, 0, i, lanes=lanes)
        exponent = (abs(vector).bits >> fraction_bits) - bias
        exponent = exponent.at_least(least.to(exponent.element)).to(exponents.element)
        exponents.store(exponent.where(vector.equals(0), none), 0, 0, i)
