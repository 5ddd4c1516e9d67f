"""What parts of a matmul cost, and how to cut them so that they fit the cache."""

from collections.abc import Sequence
from functools import lru_cache

from ..hardware import align, ceil_div
from ..schedule import Block, cut
from .arithmetic import MAX_GROUP
from .native.panels import TILE_BYTES, TILE_ROWS

# Elements of C in one piece. More would spill the accumulators out of the CPU's cache.
_PIECE_ELEMENTS = 2**20
# Elements of partial sums that one task may hold, and products between two chances to interrupt.
HELD_ELEMENTS = 2**21
_TASK_PRODUCTS = 2**34
# Unpacking an operand's element, and adding a partial sum, take as long as this many products.
_PACKING_PRODUCTS = 8
_ADDING_PRODUCTS = 4


def cost_of(regions: Sequence[Block], k: int, runs: int = 1) -> int:
    """The work in these regions of one batch, counted in products."""
    return sum(work_in(len(r.rows), len(r.cols), k, _element_cost(r, k, runs)) for r in regions)


def cut_into_tasks(regions: Sequence[Block], k: int, threads: int, runs: int = 1) -> list[Block]:
    each, tasks = ceil_div(threads, len(regions)), []
    for region in regions:
        shape, most = (len(region.rows), len(region.cols)), HELD_ELEMENTS // region.sum.held
        height, width = piece_shape(*shape, _element_cost(region, k, runs), each, most)
        for rows in cut(region.rows, height):
            tasks += [Block(rows, cols, region.sum) for cols in cut(region.cols, width)]
    return tasks


def work_in(m: int, n: int, k: int, element_cost: int) -> int:
    return m * n * element_cost + (m + n) * k * _PACKING_PRODUCTS


@lru_cache(maxsize=64)
def piece_shape(
    m: int, n: int, element_cost: int, multiple: int, most: int = _PIECE_ELEMENTS
) -> tuple[int, int]:
    """The rows and columns of pieces of C, if their number is to be a `multiple`."""
    limit = max(min(most, _PIECE_ELEMENTS, _TASK_PRODUCTS // element_cost), 1024)
    # A thin piece still holds a whole register tile, and a block of K for each of its rows.
    area = max(m, TILE_ROWS) * max(n, MAX_GROUP if m > n else 1)
    count = align(ceil_div(area, limit), multiple)
    if count == 1:
        return m, n
    # The squarer a piece, the less it unpacks for each product.
    grids = [(down, ceil_div(count, down)) for down in range(1, count + 1)]
    even = [(down, across) for down, across in grids if down * across % multiple == 0]
    down, across = min(even, key=lambda grid: grid[0] * n + grid[1] * m)
    return align(ceil_div(m, down), TILE_ROWS), align(ceil_div(n, across), TILE_BYTES // 4)


def _element_cost(region: Block, k: int, runs: int) -> int:
    return k + runs * region.sum.held * _ADDING_PRODUCTS
