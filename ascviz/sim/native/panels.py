"""The size of a register tile, and what the methods measure in packed blocks."""

from typing import Literal, NamedTuple

from .compiler import DOUBLES, VECTOR_BYTES, VECTOR_REGISTERS
from .vectors import F64, FLOATS, I8, I16, Tensor, Value, bit_width, folded, loop

TILE_ROWS = 6
TILE_VECTORS = VECTOR_REGISTERS // 8
TILE_BYTES = TILE_VECTORS * VECTOR_BYTES


class PanelLayout(NamedTuple):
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


def extremes(vectors: list[Value]) -> tuple[Value, Value]:
    """Each lane's largest finite size, and a bound below the lowest set bit of any nonzero."""
    element = vectors[0].element
    peak, quantum = vectors[0].like(0), vectors[0].like(2.0**400 if element == F64 else 2.0**127)
    quantum = (quantum.bits - 1).view(element)
    for vector in vectors:
        size = abs(vector)
        size = size.like(0).where(size.is_finite(), size)
        lowest_bit = size - (size.bits & (size.bits - 1)).view(element)
        # The number before 0 is a NaN, which is never less.
        peak, quantum = peak.at_least(size), quantum.at_most((lowest_bit.bits - 1).view(element))
    return peak, (quantum.bits + 1).view(element)


def measure_rows(block: Tensor, tiles: Value, ranges: Tensor) -> None:
    """Fill ranges[tile, 0 or 1, k] with the extremes of each tile's rows of A."""
    with loop(tiles) as tile, loop(block.shape[1], step=DOUBLES) as k:
        rows = [block.load(tile * TILE_ROWS + r, k, 0, lanes=DOUBLES) for r in range(TILE_ROWS)]
        for which, value in enumerate(extremes(rows)):
            ranges.store(value, tile, which, k)


def measure_columns(block: Tensor, panels: Value, ranges: Tensor) -> None:
    """Fill ranges[panel, 0 or 1, k] with the extremes of each panel's columns of B."""
    cols = range(0, TILE_VECTORS * DOUBLES, DOUBLES)
    with loop(panels) as panel, loop(block.shape[1], step=DOUBLES) as k:
        rows = ([block.load(panel, k + r, c, lanes=DOUBLES) for c in cols] for r in range(DOUBLES))
        peaks, quanta = zip(*map(extremes, rows), strict=True)
        ranges.store(folded(peaks, Value.at_least), panel, 0, k)
        ranges.store(folded(quanta, Value.at_most), panel, 1, k)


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
