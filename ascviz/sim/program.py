"""What the compiled driver needs for one kind of product, and for one shape of it."""

from array import array
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..hardware import FORMATS, Array, align, ceil_div
from ..schedule import Partial, run_indices
from .arithmetic import MAX_GROUP, Adder
from .native import packing, storing, streaming
from .native.compiler import DOUBLES
from .native.driver import DriverPlan, Slot
from .native.panels import TILE_ROWS
from .native.rounding import describe
from .native.routines import address_of, routine
from .native.tiles import each_tile
from .strategy import EXACT, Strategy

# A block of B, 256 deep and this wide, stays in the CPU's L2 cache while A streams past.
_B_BLOCK_ROW_BYTES = 2048
# Up to this many rows, reading B once for each row of tiles is quicker than packing it.
_THIN_ROWS = 24
# Then a few lines of B are read from end to end, if this much memory holds all of A.
_HELD_BYTES = 2**20
_MOST_KEPT_STEPS = 2**14


class OperandStorage(NamedTuple):
    """How an operand is stored."""

    format: str
    least_exponent: int
    encoding: str
    k_is_inner: bool


class Program:
    """The routines for a strategy, an adder, two sources and an output type.

    With no output type, the sums are formed in the output itself, which has whole tiles.
    """

    def __init__(
        self,
        strategy: Strategy,
        adder: Adder,
        a: OperandStorage,
        b: OperandStorage,
        output: str | None,
    ) -> None:
        self.strategy, self.adder, self.a, self.b = strategy, adder, a, b
        mode, self.limits = describe(adder)
        holder, layout = adder.holder.__name__, strategy.layout
        self.out_limits, out_mode = None, None
        if output is not None:
            out_mode, self.out_limits = describe(Adder(FORMATS[output], saturate=adder.saturate))
            # As in Fixpipe, only 16-bit outputs are rounded.
            out_mode = out_mode if FORMATS[output].bits == 16 else None
        self.can_stream = (
            strategy is EXACT
            and adder.group in streaming.GROUPS
            and b.format in packing.DECODABLE - {"int8"}
            and not adder.flush_inputs
        )
        stream = streaming.stream, mode, adder.group, b.format, b.k_is_inner
        self._variants: list[tuple[Any, ...]] = [
            (storing.begin, holder),
            (storing.finish, holder, output, out_mode),
            (packing.pack, a.encoding, a.k_is_inner, True, layout),
            (packing.pack, b.encoding, b.k_is_inner, False, layout),
            *((*stream, height) for height in streaming.HEIGHTS),
            *((each_tile, method, mode, layout, holder) for method in strategy.methods),
        ]
        assert len(self._variants) == Slot.METHODS + len(strategy.methods)
        self.routines = array("q", [0] * len(self._variants))
        if output is not None:
            # Its lack would show only once a whole piece had been summed.
            self.compile(Slot.FINISH)

    def compile(self, slot: int) -> None:
        self.routines[slot] = routine(*self._variants[slot])


program_for = cache(Program)


class Loops:
    """A program's loops for one shape, one size of piece and one partial sum."""

    def __init__(
        self, program: Program, shape: tuple[int, int], piece: tuple[int, int], partial: Partial
    ) -> None:
        self.program, layout = program, program.strategy.layout
        (m, n), group, out_limits = shape, program.adder.group, program.out_limits
        rows, cols = align(piece[0], TILE_ROWS), align(piece[1], layout.tile_cols)
        self.pieces = ceil_div(m, rows) * ceil_div(n, cols)

        # Blocks of K are as few and as even as can be, and none is streamed only in part.
        is_thin = m <= _THIN_ROWS
        self._ks = _padded_indices(partial, group)
        steps = len(self._ks) - DOUBLES
        streamed = _whole_groups(partial, group) if is_thin and program.can_stream else 0
        depth = align(ceil_div(steps, ceil_div(steps, MAX_GROUP // group * group)), group)
        self._edges = array(
            "q", [*range(0, streamed, depth), *range(streamed, steps, depth), steps]
        )
        blocks = len(self._edges) - 1

        line_bytes = align(depth, DOUBLES) * layout.itemsize
        a_bytes = align(align(rows, DOUBLES) * line_bytes, 64)
        held, strip = 1, _B_BLOCK_ROW_BYTES // layout.itemsize
        if is_thin and program.b.k_is_inner:
            held, strip = min(blocks, _HELD_BYTES // a_bytes), streaming.STRIP_LINES
        packed = min(strip, cols)
        if streamed and not program.b.k_is_inner:
            strip = streaming.MOST_COLS

        # A block's notes are never larger than it is.
        holder_size, b_bytes = np.dtype(program.adder.holder).itemsize, packed * line_bytes
        sums_bytes = 0 if out_limits is None else rows * cols * holder_size
        sizes = 2 * a_bytes * held, b_bytes, b_bytes, rows * strip, rows * packed, sums_bytes
        ends = accumulate(align(size, 64) for size in sizes)
        b_block, b_notes, pending, unsettled, sums, self.scratch_bytes = ends

        plan = DriverPlan(
            routines=address_of(program.routines),
            methods=len(program.strategy.methods),
            limits=program.limits.ctypes.data,
            out_limits=0 if out_limits is None else out_limits.ctypes.data,
            a_least_exponent=program.a.least_exponent,
            b_least_exponent=program.b.least_exponent,
            holder_size=holder_size,
            tile_cols=layout.tile_cols,
            ks=self._ks.ctypes.data,
            edges=address_of(self._edges),
            blocks=blocks,
            streamed_blocks=ceil_div(streamed, depth),
            m=m,
            n=n,
            piece_rows=rows,
            piece_cols=cols,
            held_blocks=held,
            strip_cols=strip,
            packed_cols=packed,
            a_notes=a_bytes,
            a_step=2 * a_bytes,
            b_block=b_block,
            b_notes=b_notes,
            pending=pending,
            unsettled=unsettled,
            sums=sums,
        )
        self._plan = array("q", plan)
        self.address = address_of(self._plan)


# A model's layers, and the tasks of one job, repeat a few shapes and partial sums.
_kept_loops = lru_cache(maxsize=256)(Loops)


def loops_for(
    program: Program, shape: tuple[int, int], piece: tuple[int, int], partial: Partial
) -> Loops:
    make = _kept_loops if len(partial) <= _MOST_KEPT_STEPS else Loops
    return make(program, shape, piece, partial)


def _padded_indices(partial: Partial, group: int) -> Array:
    """The K indices in the order visited. -1 fills each run's last group, and one more vector."""
    ks = np.full(sum(align(len(run), group) for run in partial.runs) + DOUBLES, -1, np.int64)
    start = 0
    for run in partial.runs:
        ks[start : start + len(run)] = run_indices(run)
        start += align(len(run), group)
    return ks


def _whole_groups(partial: Partial, group: int) -> int:
    """The steps before the first group that is not so many K indices in a row."""
    steps = 0
    for run in partial.runs:
        if not isinstance(run, range) or run.step != 1:
            break
        steps += len(run) // group * group
        if len(run) % group:
            break
    return steps
