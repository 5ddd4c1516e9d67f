"""The loop over register tiles that all accumulation methods share."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from .compiler import VECTOR_BYTES
from .panels import TILE_ROWS, TILE_VECTORS, PanelLayout
from .rounding import Mode, RoundingCode
from .routines import read
from .vectors import (
    F64,
    FLOATS,
    I8,
    I64,
    Operand,
    Tensor,
    Value,
    Variable,
    bit_width,
    either,
    loop,
    when,
)


@dataclass(frozen=True)
class RegisterTile:
    """Some rows of one register tile. Its accumulators are listed row by row, as vectors.

    `a_notes` and `b_notes` hold what the method measured in the blocks: ranges or exponents.
    Rows from `real_rows` on only fill the last tile.
    """

    round: RoundingCode
    a: Tensor
    b: Tensor
    a_notes: Tensor
    b_notes: Tensor
    sums: Tensor
    unsettled: Tensor
    depth: Value
    real_rows: Value
    i: Value
    j: Value
    top: Value
    height: int = TILE_ROWS

    @property
    def lanes(self) -> int:
        return 8 * VECTOR_BYTES // bit_width(self.a.element)

    @property
    def rows(self) -> list[Value]:
        return [self.top + r for r in range(self.height)]

    @property
    def places(self) -> list[tuple[Value, Value]]:
        """The row and column at which each accumulator starts."""
        cols = [(self.j * TILE_VECTORS + v) * self.lanes for v in range(TILE_VECTORS)]
        return [(row, col) for row in self.rows for col in cols]

    @contextmanager
    def strips(self, height: int) -> Iterator["RegisterTile"]:
        """Loop over parts of the tile, for methods that need several registers for each sum."""
        stop = (self.top + self.height).at_most(self.real_rows)
        with loop(stop, start=self.top, step=height) as top:
            yield replace(self, top=top, height=height)

    def whole_or_strips(self, add: Callable[["RegisterTile"], None]) -> None:
        """Emit code for the whole tile, and for a last one that is mostly filling."""
        with either(self.real_rows - self.top > TILE_ROWS - 2) as (whole, partial):
            with whole:
                add(self)
            with partial, self.strips(2) as strip:
                add(strip)

    def load(self) -> list[Value]:
        return [self.sums.load(*place, lanes=self.lanes).to(F64) for place in self.places]

    def store(self, values: list[Value]) -> None:
        for value, place in zip(values, self.places, strict=True):
            self.sums.store(value.to(self.sums.element), *place)

    def prefetch_below(self) -> None:
        """Fetch the sums of the tile below, which will be needed one row of tiles later."""
        for row, col in self.places:
            for offset in range(0, self.lanes, 512 // bit_width(self.sums.element)):
                self.sums.prefetch(row + TILE_ROWS, col + offset)

    def factors(self, k: Value) -> Iterator[tuple[Value, Value]]:
        """For each accumulator, the two vectors whose product it takes at step k."""
        lanes = self.lanes
        columns = [self.b.load(self.j, k, v * lanes, lanes=lanes) for v in range(TILE_VECTORS)]
        for row in self.rows:
            factor = self.a.load(row, k, 0).spread(lanes)
            yield from ((factor, column) for column in columns)

    @contextmanager
    def every(self, step: Operand) -> Iterator[Value]:
        """Loop over the steps, or every so many of them."""
        with loop(self.depth, step=step) as k:
            yield k

    def groups(self) -> AbstractContextManager[Value]:
        """Loop over the first step of each group."""
        return self.every(self.round.group)

    @contextmanager
    def steps(self, first: Value) -> Iterator[Value]:
        """Loop over the steps of one group."""
        with loop(first + self.round.group, start=first) as k:
            yield k


# A method adds a block of K to a tile. It returns whether that settled the tile, if it may not.
Method = Callable[[RegisterTile], Value | None]


class Blocks(NamedTuple):
    """The arguments of `each_tile`: addresses, apart from the counts and the pitch."""

    limits: Value
    depth: Value
    rows: Value
    panels: Value
    a: Value
    a_notes: Value
    b: Value
    b_notes: Value
    sums: Value
    pitch: Value
    pending: Value
    unsettled: Value


def each_tile(method: Method, mode: Mode, layout: PanelLayout, holder: str, words: Value) -> Value:
    """Apply a method to each pending tile of a block, and return how many are still pending."""
    at = read(Blocks, words)
    rounding, left = RoundingCode(mode, Tensor.at(at.limits, F64)), Variable(words.like(0))
    a, a_notes = layout.tensors(at.a, at.a_notes, at.depth, 1)
    b, b_notes = layout.tensors(at.b, at.b_notes, at.depth, layout.tile_cols)
    sums = Tensor.at(at.sums, FLOATS[holder], at.pitch)
    unsettled = Tensor.at(at.unsettled, I8, at.panels * layout.tile_cols)
    tiles = at.rows.ceil_div(TILE_ROWS)
    pending = Tensor.at(at.pending, I8, tiles)
    with loop(tiles) as i, loop(at.panels) as j, when(pending.load(j, i) > 0):
        arrays = a, b, a_notes, b_notes, sums, unsettled
        tile = RegisterTile(rounding, *arrays, at.depth, at.rows, i, j, i * TILE_ROWS)
        tile.prefetch_below()
        settled = method(tile)
        if settled is not None:
            pending.store((~settled).to(I8), j, i)
            left.set(left.get() + (~settled).to(I64))
    return left.get()
