"""`one_double` for a few rows of A, straight from the codes of B.

With so few rows, packing B would take longer than multiplying by it. So B is measured as it
passes, and the sums are kept only for the tiles that then prove exact.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from ...hardware import FORMATS
from ..arithmetic import MAX_GROUP
from .compiler import DOUBLES
from .exact import span_of_sums
from .packing import decoded
from .panels import TILE_ROWS, TILE_VECTORS, PanelLayout
from .rounding import Mode, RoundingCode
from .routines import read
from .vectors import F32, F64, I8, I16, I32, I64, Tensor, Value, Variable, concatenated, loop, when

# The steps of K that are read together. A group is one or two such runs.
_RUN = 16
GROUPS = (_RUN, 2 * _RUN)
HEIGHTS = (1, 2, 4, TILE_ROWS)
# The columns of one call: many if B is stored by rows, and a few whole ones if by columns.
MOST_COLS = 1024
STRIP_LINES = 64
_CODES_IN_CACHE_LINE = 32
# The columns that are summed together: one vector of 32-bit words, each a pair of codes.
_CELL = 2 * DOUBLES
_CELLS_IN_PANEL = TILE_VECTORS // 2
_MOST_UNROLLED_ROWS = 2


class Streaming(NamedTuple):
    """The arguments of `stream`. `b` is the address of its first column at K index 0.

    Each group of `ks` counts up by one. Of A's `tiles` rows of tiles, `tile` is the one to sum.
    """

    limits: Value
    ks: Value
    depth: Value
    a: Value
    a_notes: Value
    b: Value
    b_pitch: Value
    panels: Value
    sums: Value
    pitch: Value
    pending: Value
    tiles: Value
    tile: Value


class _Codes:
    """B as 16-bit codes in `encoding`. FP8 is widened to bfloat16 as it is read."""

    def __init__(self, address: Value, pitch: Value, stored_as: str) -> None:
        self._stored_as, self._widens = stored_as, FORMATS[stored_as].bits == 8
        self._tensor = Tensor.at(address, I8 if self._widens else I16, pitch)
        self.encoding = "bfloat16" if self._widens else stored_as
        self.prefetch = self._tensor.prefetch

    def load(self, *index: Value, lanes: int) -> Value:
        codes = self._tensor.load(*index, lanes=lanes)
        return (decoded(codes, self._stored_as).bits >> 16).to(I16) if self._widens else codes


def stream(
    mode: Mode, group: int, stored_as: str, k_is_inner: bool, height: int, words: Value
) -> None:
    """Add a block of K to the first rows of each tile in a row of them, where that is exact."""
    at = read(Streaming, words)
    rounding = RoundingCode(mode, Tensor.at(at.limits, F64))
    a, a_notes = PanelLayout("float64", "ranges").tensors(at.a, at.a_notes, at.depth, 1)
    b, ks = _Codes(at.b, at.b_pitch, stored_as), Tensor.at(at.ks, I64)
    sums, pending = Tensor.at(at.sums, F32, at.pitch), Tensor.at(at.pending, I8, at.tiles)
    top, cells = at.tile * TILE_ROWS, at.panels * _CELLS_IN_PANEL
    drafts = Tensor.scratch(words, F32, MOST_COLS // _CELL, height, _CELL)
    gauge = _Gauge(b.encoding, a_notes, at.tile, at.depth)

    with loop(cells) as cell:
        gauge.clear(cell)
        with loop(words.like(height)) as r:
            drafts.store(sums.load(top + r, cell * _CELL, lanes=_CELL), cell, r, 0)

    with _in_memory_order(cells, at.depth, group, k_is_inner) as (cell, first):
        read_pairs = _pairs_along if k_is_inner else _pairs_down
        runs = (ks.load(first) + offset for offset in range(0, group, _RUN))
        pairs = [pair for k in runs for pair in read_pairs(b, cell * _CELL, k)]
        gauge.take(cell, first, pairs)
        # The sums are exact in any order, so the accumulator may come last.
        factors = a.shifted(top * a.shape[1] + first)
        for row, products in enumerate(_sums_of_products(factors, pairs, b.encoding, height)):
            total = products + drafts.load(cell, row, 0, lanes=_CELL).to(F64)
            drafts.store(rounding(total).to(F32), cell, row, 0)

    with loop(at.panels) as panel:
        inside = [panel * _CELLS_IN_PANEL + c for c in range(_CELLS_IN_PANEL)]
        starts = [sums.load(top + r, c * _CELL, lanes=_CELL) for r in range(height) for c in inside]
        peak, quantum = span_of_sums(rounding, starts, *gauge.span(inside))
        with when(peak < quantum * 2.0**53):
            pending.store(panel.like(0).to(I8), panel, at.tile)
            with loop(words.like(height)) as r:
                for cell in inside:
                    sums.store(drafts.load(cell, r, 0, lanes=_CELL), top + r, cell * _CELL)


def _sums_of_products(a: Tensor, pairs: list[Value], encoding: str, height: int) -> list[Value]:
    """One group's products, for each row. Its even and odd steps are the halves of `pairs`."""
    index = a.shape[1]
    # With few rows, each needs two chains of adds to hide their latency.
    chains = 2 if height <= _MOST_UNROLLED_ROWS else 1
    nothing = -index.like(0).to(F64).spread(_CELL)
    totals = [[Variable(nothing) for _ in range(chains)] for _ in range(height)]

    def add(step: Value, pair: Value) -> None:
        for half in (0, 1):
            column = decoded((pair >> 16 * half).to(I16), encoding).to(F64)
            for row, own in enumerate(totals):
                total = own[half % chains]
                total.set(column.call("fmuladd", a.load(row, step + half, 0), total.get()))

    if height <= _MOST_UNROLLED_ROWS:
        for number, pair in enumerate(pairs):
            add(index.like(2 * number), pair)
    else:
        kept = Tensor.scratch(index, I32, len(pairs), _CELL)
        for number, pair in enumerate(pairs):
            kept.store(pair, number, 0)
        with loop(index.like(len(pairs))) as turn:
            add(turn * 2, kept.load(turn, 0, lanes=_CELL))
    return [reduce(Value.__add__, (total.get() for total in own)) for own in totals]


@contextmanager
def _in_memory_order(
    cells: Value, depth: Value, group: int, k_is_inner: bool
) -> Iterator[tuple[Value, Value]]:
    """Loop over the cells and the first step of each group."""
    if k_is_inner:
        with loop(cells) as cell, loop(depth, step=group) as first:
            yield cell, first
    else:
        with loop(depth, step=group) as first, loop(cells) as cell:
            yield cell, first


def _pairs_down(b: _Codes, col: Value, k: Value) -> Iterator[Value]:
    """For each two steps of a run in B[k, column]: their codes as the halves of words."""
    # The cells that share a cache line take turns to fetch the next run's.
    sharing = _CODES_IN_CACHE_LINE // _CELL
    for step in range(0, _RUN, sharing):
        b.prefetch(k + _RUN + step + (col // _CELL & sharing - 1), col, cache=2)
    for step in range(0, _RUN, 2):
        even, odd = (b.load(k + step + half, col, lanes=_CELL) for half in (0, 1))
        yield (even.to(I32) & 0xFFFF) | (odd.to(I32) << 16)


def _pairs_along(b: _Codes, col: Value, k: Value) -> Iterator[Value]:
    """The same from B[column, k]. Every CPU can transpose 4 x 4 words within 128 bits."""

    def mixed(x: Value, y: Value, order: list[int]) -> Value:
        lanes = [base + i % 4 + i // 4 * _CELL for base in range(0, _CELL, 4) for i in order]
        return x.pick(lanes, y)

    # Memory is quickest in order, so the next strip is fetched as if its lines had no gaps.
    for offset in range(0, _CELL * _RUN, _CODES_IN_CACHE_LINE):
        b.prefetch(col + STRIP_LINES, k * _CELL + offset, cache=2)
    loaded = [b.load(col + line, k, lanes=_RUN).view(I32) for line in range(_CELL)]
    quarters = [concatenated(loaded[i::4]) for i in range(4)]
    for first in (0, 4):
        lanes = [first + line * _RUN // 2 + i for line in range(_CELL // 4) for i in range(4)]
        w, x, y, z = (quarter.pick(lanes) for quarter in quarters)
        for interleaving in ([0, 4, 1, 5], [2, 6, 3, 7]):
            near, far = mixed(w, x, interleaving), mixed(y, z, interleaving)
            for order in ([0, 1, 4, 5], [2, 3, 6, 7]):
                yield mixed(near, far, order)


class _Gauge:
    """Each cell's largest code of B, and the least exponent of a code times its step's quantum.

    A code is doubled to drop its sign. Less one, it is the largest number if it was zero.
    """

    def __init__(self, encoding: str, a_notes: Tensor, tile: Value, depth: Value) -> None:
        self._encoding, self._format = encoding, FORMATS[encoding]
        self._shift = self._format.fraction_bits + 1
        self._extremes = Tensor.scratch(tile, I16, MOST_COLS // _CELL, 2, 2 * _CELL)

        def a_exponents(k: Value) -> Value:
            return a_notes.load(tile, 1, k, lanes=DOUBLES).bits >> 52

        total, least = (
            Variable(tile.like(0).to(F64).spread(DOUBLES)),
            Variable(a_exponents(tile.like(0))),
        )
        with loop(depth, step=DOUBLES) as k:
            total.set(total.get() + a_notes.load(tile, 0, k, lanes=DOUBLES))
            least.set(least.get().at_most(a_exponents(k)))
        self._a_total, self._a_least = total.get().total(), least.get().reduce("smin")
        # How far each step's quantum in A is above the least, in the place of a code's exponent.
        self._rises = Tensor.scratch(tile, I16, MAX_GROUP)
        with loop(depth, step=DOUBLES) as k:
            rise = (a_exponents(k) - self._a_least).at_most(0xFFFF >> self._shift)
            self._rises.store((rise << self._shift).to(I16), k)

    def clear(self, cell: Value) -> None:
        for which, value in enumerate((0, -1)):
            self._extremes.store(cell.like(value).to(I16).spread(2 * _CELL), cell, which, 0)

    def take(self, cell: Value, first: Value, pairs: list[Value]) -> None:
        most, least = self._of(cell)
        for number, pair in enumerate(pairs):
            rises = self._rises.load(first + 2 * number, lanes=2).view(I32).lane(0)
            doubled = pair.view(I16) << 1
            raised = (doubled - 1).call("uadd.sat", rises.spread(_CELL).view(I16))
            most, least = most.call("umax", doubled), least.call("umin", raised)
        for which, value in enumerate((most, least)):
            self._extremes.store(value, cell, which, 0)

    def span(self, cells: list[Value]) -> tuple[Value, Value]:
        """A bound on the sum of the products' sizes, and a number that divides each product.

        An inf or NaN in B makes the bound one too, so nothing is proved.
        """
        most, least = (concatenated(list(each)) for each in zip(*map(self._of, cells), strict=True))
        largest = decoded(most.reduce("umax") >> 1, self._encoding).to(F64)
        exponent = (least.reduce("umin") >> self._shift).to(I64)
        last_bit = exponent + (self._format.min_exponent - 1 - self._format.fraction_bits)
        return largest * self._a_total, ((self._a_least + last_bit) << 52).view(F64)

    def _of(self, cell: Value) -> list[Value]:
        return [self._extremes.load(cell, which, 0, lanes=2 * _CELL) for which in (0, 1)]
