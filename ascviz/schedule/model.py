"""The Schedule: which partial sums make up each output, and how they are combined."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from ..errors import AscvizError, as_list, check_choice, check_int
from .coverage import check_outputs, check_sums
from .spans import cut, join, overlap, pieces_meeting
from .sums import Block, Sum, without_atomics


@dataclass(frozen=True, repr=False)
class Schedule:
    """How a kernel sums each element of C = A @ B. The engine runs it and the views draw it.

    Attributes:
        m, n, k: The problem's shape.
        blocks: Rectangles that cover C exactly once. Each sums every K index exactly once.
            A core works through its blocks in this order.
        tile: (baseM, baseN). Each block is cut into tiles of this size from its own corner.
            None makes each block one tile.
        step: (stepM, stepN), the tiles that a core visits as a group.
        iterate_order: 0 visits groups along M first, 1 along N first.
        name: What views call it.

    Example:
        >>> from ascviz import Ordered, Partial
        >>> halves = Ordered([Partial(range(0, 64, 2)), Partial(range(1, 64, 2))])
        >>> Schedule(16, 16, 64, [Block(range(16), range(16), halves)]).can_vary
        False
    """

    m: int
    n: int
    k: int
    blocks: Sequence[Block]
    tile: tuple[int, int] | None = None
    step: tuple[int, int] = (1, 1)
    iterate_order: int = 0
    name: str = "custom"

    def __post_init__(self) -> None:
        state = vars(self)
        for name in ("m", "n", "k"):
            state[name] = check_int(name, state[name])
        for name in ("step",) if self.tile is None else ("tile", "step"):
            if len(pair := as_list(state[name], 2)) != 2:
                raise AscvizError(f"{name} must be a pair (along M, along N), not {state[name]!r}.")
            state[name] = tuple(check_int(name, size) for size in pair)
        check_choice("iterate_order", self.iterate_order, (0, 1))
        blocks = tuple(self.blocks) if isinstance(self.blocks, Iterable) else ()
        if not blocks or not all(isinstance(block, Block) for block in blocks):
            raise AscvizError("blocks must be a list of av.Block.")
        state["blocks"] = blocks
        check_outputs(blocks, self.m, self.n)
        check_sums(blocks, self.k)

    @property
    def cores(self) -> tuple[int, ...]:
        """The cores that have work."""
        return tuple(sorted({core for block in self.blocks for core in block.cores}))

    @property
    def can_vary(self) -> bool:
        """Whether any output gets three or more atomic adds. Two commute."""
        return any(block.sum.can_vary for block in self.blocks)

    @property
    def has_atomics(self) -> bool:
        return any(block.sum.has_atomics for block in self.blocks)

    def block_at(self, row: int, col: int) -> Block:
        """The block that holds C[row, col]."""
        row, col = (
            check_int("The row", row, 0, self.m - 1),
            check_int("The column", col, 0, self.n - 1),
        )
        return next(block for block in self.blocks if row in block.rows and col in block.cols)

    def tile_at(self, row: int, col: int) -> Block:
        """The tile that holds C[row, col]."""
        block = self.block_at(row, col)
        return next(self._tiles_meeting(block, range(row, row + 1), range(col, col + 1)))

    def tiles(self, block: Block | None = None) -> Iterator[Block]:
        """The tiles of one block, or of all, in the order in which a core visits them."""
        for each in self.blocks if block is None else [block]:
            rows, cols = map(cut, (each.rows, each.cols), self._tile_shape)
            row_groups, col_groups = map(cut, (range(len(rows)), range(len(cols))), self.step)
            if self.iterate_order == 0:
                places = (p for js in col_groups for is_ in row_groups for p in product(is_, js))
            else:
                places = (
                    (i, j) for is_ in row_groups for js in col_groups for j in js for i in is_
                )
            yield from (Block(rows[i], cols[j], each.sum) for i, j in places)

    def tiles_within(self, part: Block) -> Iterator[tuple[Block, tuple[int, int]]]:
        """Cut a part of a region along its tiles. Each piece comes with its tile's corner."""
        for block in self.blocks:
            rows, cols = overlap(block.rows, part.rows), overlap(block.cols, part.cols)
            if not (rows and cols):
                continue
            for tile in self._tiles_meeting(block, rows, cols):
                piece = Block(overlap(tile.rows, rows), overlap(tile.cols, cols), part.sum)
                yield piece, (tile.rows.start, tile.cols.start)

    def without_atomics(self) -> "Schedule":
        """The same partial sums, added in order: what determinism level 1 does."""
        if not self.has_atomics:
            return self
        blocks = [replace(block, sum=without_atomics(block.sum)) for block in self.blocks]
        return replace(self, blocks=blocks)

    def regions(self) -> tuple[Block, ...]:
        """The blocks without their cores, joined wherever neighbours sum in the same order.

        With atomic adds, each of the `tiles_within` a region still draws its own order.
        """
        by_order: dict[Sum, list[tuple[range, range]]] = {}
        for block in self.blocks:
            by_order.setdefault(block.sum.order, []).append((block.rows, block.cols))
        return tuple(
            Block(rows, cols, order)
            for order, spans in by_order.items()
            for rows, cols in join(join(spans))
        )

    @property
    def _tile_shape(self) -> tuple[int, int]:
        return self.tile or (self.m, self.n)

    def _tiles_meeting(self, block: Block, rows: range, cols: range) -> Iterator[Block]:
        pieces = map(pieces_meeting, (block.rows, block.cols), self._tile_shape, (rows, cols))
        return (Block(down, across, block.sum) for down, across in product(*pieces))

    def __repr__(self) -> str:
        return (
            f"<Schedule {self.name!r}: M, N, K = {self.m}, {self.n}, {self.k}; "
            f"{len(self.blocks)} blocks on {len(self.cores)} cores>"
        )
