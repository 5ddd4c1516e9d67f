"""The engine: forms partial sums of the products of two operands, or of two batches of them."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..hardware import Array, align, cast, ceil_div, get_format
from ..progress import track
from ..schedule import Block, Partial, cut
from .arithmetic import Adder
from .calling import DriverCall
from .native.compiler import aligned_empty
from .native.panels import TILE_ROWS
from .native.storing import ENCODABLE
from .operands import Operand
from .program import OperandStorage, Program, loops_for, program_for
from .strategy import Strategy, choose_strategy
from .tasks import HELD_ELEMENTS, cost_of, cut_into_tasks, piece_shape, work_in
from .threads import thread_count

_MOST_ALLOCATED_TOGETHER = 32
# A thread that is watching for compiled jobs joins one at once, so little work is worth it.
_WORTH_A_THREAD = 2**20
# A long job returns to Python after about so many products on each thread, or one piece.
_ROUND_PRODUCTS = 2**33

_STORABLE = {get_format(name).dtype: name for name in (*ENCODABLE, "int32")}


class Engine:
    """Operands and an adder. `start` is the bias, or any starting values that broadcast to C.

    The operands' batch axes broadcast against each other, to `batch_shape`.
    """

    def __init__(self, a: Operand, b: Operand, adder: Adder, start: Array | None = None) -> None:
        self.a, self.b, self.adder, self.start = a, b, adder, start
        left, right = a.lines.shape[:-2], b.lines.shape[:-2]
        self.batch_shape = left if left == right else np.broadcast_shapes(left, right)
        self._strategy: Strategy | None = None

    @property
    def strategy(self) -> Strategy:
        if self._strategy is None:
            self._strategy = choose_strategy(self.a, self.b, self.start, self.adder)
        return self._strategy

    def fill(self, out: Array, partial: Partial) -> None:
        """Write one partial sum for all of C and every batch, on as many threads as that is worth.

        `out` is C-contiguous. If its type has 16 bits, the sums are rounded to nearest even.
        """
        output = _STORABLE.get(out.dtype)
        if output is None:
            # float16, on a CPU that cannot convert to it.
            wide = np.empty(out.shape, np.float32)
            self.fill(wide, partial)
            out[...] = cast(wide, out.dtype, self.adder.saturate)
            return
        (m, n), k, batches = out.shape[-2:], self.a.depth, math.prod(self.batch_shape)
        products = batches * work_in(m, n, k, k)
        threads = thread_count(products, _WORTH_A_THREAD)
        piece = piece_shape(m, n, k, ceil_div(threads, batches))
        loops = loops_for(self._program(output), (m, n), piece, partial)
        call = DriverCall(self.a, self.b, self._starts(), self.batch_shape, 0)
        pieces = range(loops.pieces * batches)
        if products < _ROUND_PRODUCTS * threads:
            call.run(loops, out, pieces, threads)
            return
        step = align(ceil_div(len(pieces) * _ROUND_PRODUCTS * threads, products), threads)
        for some in track(cut(pieces, step), "Simulating"):
            call.run(loops, out, some, threads)

    def filler(self, out: Array) -> Callable[[Partial, Block, range], None] | None:
        """`fill` for a block of some batches, on the calling thread, if `out`'s type suits."""
        if out.dtype not in _STORABLE:
            return None
        call = DriverCall(self.a, self.b, self._starts(), self.batch_shape, 0)
        program, k = self._program(_STORABLE[out.dtype]), self.a.depth

        def fill(partial: Partial, block: Block, batches: range) -> None:
            shape = len(block.rows), len(block.cols)
            loops = loops_for(program, shape, piece_shape(*shape, k, 1), partial)
            pieces = range(loops.pieces * batches.start, loops.pieces * batches.stop)
            call.run(loops, out, pieces, corner=(block.rows.start, block.cols.start))

        return fill

    def partials(
        self, rows: range, cols: range, partials: Sequence[Partial], batches: range | None = None
    ) -> Iterator[Array]:
        """A rectangle's accumulators after each partial sum, in the adder's `holder`.

        Only the first begins at `start`. They are [*batch_shape, row, column], or have one batch
        axis if `batches` gives some flat indices. The work is done on the calling thread.
        """
        leading = self.batch_shape if batches is None else (len(batches),)
        batches = range(math.prod(leading)) if batches is None else batches
        a, b, start = self.a.take(rows), self.b.take(cols), self._starts()
        if start is not None:
            top = rows.start if start.shape[-2] > 1 else 0
            start = start[..., top : top + len(rows), cols.start : cols.stop]
        m, n = shape = len(rows), len(cols)
        padded = align(m, TILE_ROWS), align(n, self.strategy.layout.tile_cols)
        piece = piece_shape(m, n, a.depth, 1)
        call, program = (
            DriverCall(a, b, start, self.batch_shape, batches.start),
            self._program(None),
        )
        outs = _fresh_arrays(len(partials), (*leading, *padded), self.adder.holder)
        for partial, out in zip(partials, outs, strict=True):
            loops = loops_for(program, shape, piece, partial)
            call.run(loops, out, range(loops.pieces * len(batches)))
            call.start_at_zero()
            yield out[..., :m, :n]

    def cost(self, regions: Sequence[Block], runs: int = 1) -> int:
        """The work in these regions of one batch, counted in products."""
        return cost_of(regions, self.a.depth, runs)

    def tasks(self, regions: Sequence[Block], runs: int = 1) -> list[Block]:
        """The regions in pieces that fit the cache and share out evenly among the threads."""
        return cut_into_tasks(regions, self.a.depth, thread_count(self.cost(regions, runs)), runs)

    def _program(self, output: str | None) -> Program:
        return program_for(self.strategy, self.adder, _source(self.a), _source(self.b), output)

    def _starts(self) -> Array | None:
        """The starting values as whole rows in the adder's `holder`: one row, or one for each."""
        start, n = self.start, self.b.lines.shape[-2]
        if start is None:
            return None
        if start.shape[-1:] != (n,):
            start = np.broadcast_to(start, (*start.shape[:-1], n))
        return np.array(start, self.adder.holder, order="C", ndmin=2)


def _fresh_arrays(count: int, shape: tuple[int, ...], dtype: type[np.generic]) -> Iterator[Array]:
    """Several come from each allocation: the system maps the pages of large ones far faster."""
    together = min(max(HELD_ELEMENTS // math.prod(shape), 1), _MOST_ALLOCATED_TOGETHER)
    for some in cut(range(count), together):
        yield from aligned_empty((len(some), *shape), dtype)


def _source(operand: Operand) -> OperandStorage:
    format, lines = operand.format, operand.lines
    k_is_inner = lines.strides[-1] == lines.itemsize
    return OperandStorage(format.name, format.min_exponent, operand.encoding, k_is_inner)
