"""The loops around the tile methods: pieces of C, blocks of K, and strips of columns.

One generated function runs a partial sum over a whole batch. All that depends on types or on the
adder is in the routines that it calls.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from .packing import Packing
from .panels import TILE_ROWS
from .routines import call, read
from .storing import Copying
from .streaming import HEIGHTS, Streaming
from .team import Seat
from .tiles import Blocks
from .vectors import I8, I64, Tensor, Value, Variable, loop, repeat, when


class Slot(IntEnum):
    """Places in the table of routines. 0 in one means that it has not been compiled yet."""

    BEGIN = 0
    FINISH = 1
    PACK_A = 2
    PACK_B = 3
    STREAMS = 4
    METHODS = STREAMS + len(HEIGHTS)


class DriverPlan(NamedTuple):
    """What the types, the shape and the partial sum decide. Its fields are ints or Values."""

    routines: Any
    methods: Any
    limits: Any
    out_limits: Any  # 0 if the sums are formed in the output itself
    a_least_exponent: Any
    b_least_exponent: Any
    holder_size: Any
    tile_cols: Any
    # K: its indices in order, and where each block of them starts.
    ks: Any
    edges: Any
    blocks: Any
    streamed_blocks: Any
    # The steps of the loops.
    m: Any
    n: Any
    piece_rows: Any
    piece_cols: Any
    held_blocks: Any
    strip_cols: Any
    packed_cols: Any
    # Offsets in a thread's scratch memory. Blocks of A come first, each followed by its notes.
    a_notes: Any
    a_step: Any
    b_block: Any
    b_notes: Any
    pending: Any
    unsettled: Any
    sums: Any


class DriverArguments(NamedTuple):
    """The driver's arguments. Each batch axis follows, last first: its size and three strides."""

    next_piece: Any  # which threads claim in turn
    lacking: Any  # set to the slot of a routine for want of which a piece was left undone
    stop_piece: Any
    plan: Any
    scratch: Any
    scratch_step: Any  # from one thread's to the next
    top: Any  # where the plan's m x n rectangle starts in C
    left: Any
    first_batch: Any
    axes: Any
    # Each array's address, its pitch in elements, and the bytes between lines or batches.
    a: Any
    a_pitch: Any
    a_stride: Any
    a_table: Any
    b: Any
    b_pitch: Any
    b_stride: Any
    b_table: Any
    start: Any  # or 0
    start_pitch: Any
    out: Any
    out_pitch: Any
    out_size: Any
    out_stride: Any


def drive(words: Value) -> None:
    """Claim pieces and sum them, as one thread of a team."""
    seat = read(Seat, words)
    run, shared = read(DriverArguments, seat.arguments), Tensor.at(seat.arguments, I64)
    run = run._replace(scratch=run.scratch + seat.number * run.scratch_step)
    plan, axes = read(DriverPlan, run.plan), Tensor.at(seat.arguments + 8 * len(run), I64, 4)
    with repeat(words.builder) as proceed_if:

        def routine_at(slot: Value) -> Value:
            address = Tensor.at(plan.routines, I64).load(slot)
            with when(address.equals(0)):
                shared.atomic("xchg", slot, DriverArguments._fields.index("lacking"))
                shared.atomic("xchg", run.stop_piece, DriverArguments._fields.index("next_piece"))
            proceed_if(~address.equals(0))
            return address

        index = shared.atomic("add", 1, DriverArguments._fields.index("next_piece"))
        proceed_if(index < run.stop_piece)
        _Piece(run, plan, axes, index, routine_at).sum()


class _Piece:
    """A rectangle of one batch's C."""

    def __init__(
        self,
        run: DriverArguments,
        plan: DriverPlan,
        axes: Tensor,
        index: Value,
        routine_at: Callable[[Value], Value],
    ) -> None:
        self.run, self.plan, self._routine_at = run, plan, routine_at
        across = plan.n.ceil_div(plan.piece_cols)
        batch, place = divmod(index, plan.m.ceil_div(plan.piece_rows) * across)
        down, right = divmod(place, across)
        top, left = down * plan.piece_rows, right * plan.piece_cols
        self.rows = (plan.m - top).at_most(plan.piece_rows)
        self.cols = (plan.n - left).at_most(plan.piece_cols)
        self.tiles = self.rows.ceil_div(TILE_ROWS)
        top, left = run.top + top, run.left + left

        a, b, start = _batch_offsets(axes, run.axes, run.first_batch + batch)
        self.a, self.b = run.a + a + top * run.a_stride, run.b + b + left * run.b_stride
        start += run.start + (top * run.start_pitch + left) * plan.holder_size
        self.start = start.where(run.start.equals(0), 0)
        self.out = run.out + batch * run.out_stride + (top * run.out_pitch + left) * run.out_size
        self.in_place = plan.out_limits.equals(0)
        self.sums = (run.scratch + plan.sums).where(self.in_place, self.out)
        self.pitch = plan.piece_cols.where(self.in_place, run.out_pitch)

    def sum(self) -> None:
        run, plan, size = self.run, self.plan, (self.rows, self.cols)
        begin = Copying(self.start, run.start_pitch, self.sums, self.pitch, *size, plan.tile_cols)
        self._call(Slot.BEGIN, begin)
        with loop(plan.blocks, step=plan.held_blocks) as first:
            stop = (first + plan.held_blocks).at_most(plan.blocks)
            with loop(stop, start=first) as block:
                self._pack_a(block, run.scratch + (block - first) * plan.a_step)
            with loop(self.cols, step=plan.strip_cols) as left, loop(stop, start=first) as block:
                self._add_strip(block, run.scratch + (block - first) * plan.a_step, left)
        with when(~self.in_place):
            finish = Copying(self.sums, self.pitch, self.out, run.out_pitch, *size, plan.out_limits)
            self._call(Slot.FINISH, finish)

    def _steps(self, block: Value) -> tuple[Value, Value]:
        """The address of a block's K indices, and their number."""
        edges = Tensor.at(self.plan.edges, I64)
        first = edges.load(block)
        return self.plan.ks + first * 8, edges.load(block + 1) - first

    def _pack_a(self, block: Value, a_block: Value) -> None:
        plan = self.plan
        source = self.a, self.run.a_pitch, self.rows, self.run.a_table, plan.a_least_exponent
        target = a_block, a_block + plan.a_notes
        self._call(Slot.PACK_A, Packing(*source, *self._steps(block), *target))

    def _add_strip(self, block: Value, a_block: Value, left: Value) -> None:
        """Add a block of K to some columns. B is packed only where streaming it did not serve."""
        plan = self.plan
        cols = (self.cols - left).at_most(plan.strip_cols)
        # Whether each register tile still lacks this block, as [panel, tile].
        pending = self.run.scratch + plan.pending
        flags = Tensor.at(pending, I8)
        with loop(cols.ceil_div(plan.tile_cols) * self.tiles) as tile:
            flags.store(tile.like(1).to(I8), tile)
        streams = (block < plan.streamed_blocks) & ~(cols < plan.tile_cols)
        with when(streams):
            self._stream(block, a_block, left, cols // plan.tile_cols)

        step = plan.packed_cols.where(streams, plan.tile_cols)
        with loop(cols, step=step) as offset:
            first = offset // plan.tile_cols * self.tiles
            needed = Variable(~streams)
            with when(streams), loop(first + self.tiles, start=first) as tile:
                needed.set(needed.get() | (flags.load(tile) > 0))
            with when(needed.get()):
                width = (cols - offset).at_most(step)
                self._settle(block, a_block, left + offset, width, pending + first)

    def _stream(self, block: Value, a_block: Value, left: Value, panels: Value) -> None:
        run, plan = self.run, self.plan
        a = a_block, a_block + plan.a_notes
        b = self.b + left * run.b_stride, run.b_pitch, panels
        sums = self.sums + left * plan.holder_size, self.pitch
        with loop(self.tiles) as tile:
            rows, slot = self.rows - tile * TILE_ROWS, tile.like(Slot.STREAMS.value)
            for height in HEIGHTS[:-1]:
                slot += (rows > height).to(I64)
            place = run.scratch + plan.pending, self.tiles, tile
            self._call(slot, Streaming(plan.limits, *self._steps(block), *a, *b, *sums, *place))

    def _settle(
        self, block: Value, a_block: Value, left: Value, cols: Value, pending: Value
    ) -> None:
        """Pack columns of B, and try each method on the tiles that the earlier ones left."""
        run, plan, (ks, depth) = self.run, self.plan, self._steps(block)
        b = run.scratch + plan.b_block, run.scratch + plan.b_notes
        source = self.b + left * run.b_stride, run.b_pitch, cols
        self._call(Slot.PACK_B, Packing(*source, run.b_table, plan.b_least_exponent, ks, depth, *b))
        blocks = Blocks(
            *(plan.limits, depth, self.rows, cols.ceil_div(plan.tile_cols)),
            *(a_block, a_block + plan.a_notes, *b),
            *(self.sums + left * plan.holder_size, self.pitch),
            *(pending, run.scratch + plan.unsettled),
        )
        unsettled = Variable(cols)
        with loop(plan.methods) as method, when(unsettled.get() > 0):
            unsettled.set(self._call(method + Slot.METHODS.value, blocks))

    def _call(self, place: Slot | Value, arguments: Sequence[Value]) -> Value:
        slot = self.rows.like(place.value if isinstance(place, Slot) else place)
        return call(self._routine_at(slot), arguments)


def _batch_offsets(axes: Tensor, count: Value, batch: Value) -> list[Value]:
    """In bytes, from the first batch's A, B and starting values to this one's."""
    rest, offsets = Variable(batch), [Variable(batch.like(0)) for _ in range(3)]
    with loop(count) as axis:
        outer, position = divmod(rest.get(), axes.load(axis, 0))
        rest.set(outer)
        for which, offset in enumerate(offsets, 1):
            offset.set(offset.get() + position * axes.load(axis, which))
    return [offset.get() for offset in offsets]
