"""Memory read in another order than it was written in."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import TypeAlias

import numpy as np

from ....hardware import FRACTAL, Array, Layout
from ....sim import format_of
from ..grid import subdivided
from ..problem import ALL, Index, Problem, part
from .base import Evidence, Hypothesis

# The row and column that each place of a misread matrix takes its value from. Outside is padding.
Sources: TypeAlias = tuple[Array, Array]
Misreading: TypeAlias = Callable[[Array, Array, Array | int, Array | int], Sources]

_TILE_SIDES = 16, 32, 64, 128, 256


def misreadings(evidence: Evidence) -> Iterator[Hypothesis]:
    """C, each tile of C, or an operand, transposed or in the wrong fractal layout."""
    problem = evidence.problem
    (m, n), k = problem.shape, problem.k
    whole = [0, m], [0, n]
    for cause, words, misread in _ways(evidence.output.format.c0):
        yield Hypothesis(cause, f"C was {words}", partial(_moved, problem, misread, whole))
    c0 = format_of(problem.operands[0]).c0
    for cause, words, misread in _ways(c0, operand=True):
        for name, ways in (("A was", (misread, None)), ("B was", (None, misread))):
            yield Hypothesis(cause, f"{name} {words}", partial(_product, problem, *ways))
        yield Hypothesis(
            cause, f"A and B were {words}", partial(_product, problem, misread, misread)
        )
    if m == n == k:
        yield Hypothesis("transposed", "A and B were swapped", partial(_swapped, problem))
    for name, edges in _tilings(evidence):
        for cause, words, misread in _ways(FRACTAL, padded=False):
            yield Hypothesis(cause, f"{name} {words}", partial(_moved, problem, misread, edges))


def _tilings(evidence: Evidence) -> Iterator[tuple[str, tuple[list[int], ...]]]:
    """The ways in which C may have been cut into pieces that were written one by one."""
    grid, shape = evidence.grid, evidence.problem.shape
    box = tuple(
        sorted({0, x.start, x.stop, size}) for x, size in zip(evidence.box, shape, strict=True)
    )
    if max(map(len, box)) > 2:
        yield "the suspect tile was", box
    if grid.schedule:
        yield "tiles were each", grid.tile_edges
        yield "the cores' blocks were each", grid.block_edges
    for sides in product(_TILE_SIDES, repeat=2):
        guessed = not grid.schedule and max(sides) <= 2 * min(sides)
        if (guessed or max(sides) == FRACTAL) and max(np.subtract(shape, sides)) > 0:
            edges = tuple(map(subdivided, grid.block_edges, sides))
            yield f"tiles of {sides[0]} x {sides[1]} were each", edges


def _ways(
    c0: int, operand: bool = False, padded: bool = True
) -> Iterator[tuple[str, str, Misreading]]:
    yield "transposed", "stored column-major but read row-major", _from_columns
    yield "transposed", "stored row-major but read column-major", _as_columns
    layouts = [Layout("NZ", FRACTAL, width) for width in dict.fromkeys((FRACTAL, c0))]
    if operand:
        layouts += [Layout("ZZ", FRACTAL, c0), Layout("ZN", c0, FRACTAL)]
    for layout in layouts:
        for keep_padding in (False, True) if padded and layout.name == "NZ" else (False,):
            yield (
                "layout",
                f"stored as {layout.name} but read as ND",
                partial(_from_fractals, layout, keep_padding),
            )
            yield (
                "layout",
                f"stored as ND but read as {layout.name}",
                partial(_as_fractals, layout, keep_padding),
            )


def _from_columns(r: Array, c: Array, height: Array | int, width: Array | int) -> Sources:
    col, row = np.divmod(r * width + c, height)
    return row, col


def _as_columns(r: Array, c: Array, height: Array | int, width: Array | int) -> Sources:
    return np.divmod(c * height + r, width)


def _from_fractals(
    layout: Layout, keep_padding: bool, r: Array, c: Array, height: Array | int, width: Array | int
) -> Sources:
    down, across = layout.fractal_rows, layout.fractal_cols
    rows, cols = -(-height // down), -(-width // across)
    fractal, inside = np.divmod(r * (cols * across if keep_padding else width) + c, down * across)
    j, i = np.divmod(fractal, rows) if layout.name == "NZ" else np.divmod(fractal, cols)[::-1]
    y, x = np.divmod(inside, down)[::-1] if layout.name == "ZN" else np.divmod(inside, across)
    return i * down + y, j * across + x


def _as_fractals(
    layout: Layout, keep_padding: bool, r: Array, c: Array, height: Array | int, width: Array | int
) -> Sources:
    down, across = layout.fractal_rows, layout.fractal_cols
    rows, cols = -(-height // down), -(-width // across)
    (i, y), (j, x) = np.divmod(r, down), np.divmod(c, across)
    # The part of the offset that the row gives, and the part that the column gives.
    by_row = i * (1 if layout.name == "NZ" else cols) * down * across + y * (
        1 if layout.name == "ZN" else across
    )
    by_col = j * (rows if layout.name == "NZ" else 1) * down * across + x * (
        down if layout.name == "ZN" else 1
    )
    return np.divmod(by_row + by_col, cols * across if keep_padding else width)


def _gathered(
    matrix: Array, misread: Misreading, edges: tuple[list[int], ...], rows: Index, cols: Index
) -> Array:
    """Part of a matrix whose pieces, between `edges`, were each misread."""
    (r, top, height), (c, left, width) = (
        _pieces(cuts, index) for cuts, index in zip(edges, (rows, cols), strict=True)
    )
    top, height = top[:, None], height[:, None]
    y, x = misread(r[:, None], c, height, width)
    inside = (y < height) & (x < width)
    places = (top + y) * matrix.shape[1] + (left + x)
    return np.where(inside, matrix.ravel().take(places, mode="clip"), 0.0)


def _pieces(edges: list[int], index: Index) -> tuple[Array, Array, Array]:
    """For each line: its place in its piece, and the piece's start and extent."""
    lines, cuts = np.arange(edges[-1])[index], np.array(edges)
    piece = np.searchsorted(cuts, lines, "right") - 1
    return lines - cuts[piece], cuts[piece], np.diff(cuts)[piece]


def _moved(
    problem: Problem, misread: Misreading, edges: tuple[list[int], ...], rows: Index, cols: Index
) -> Array:
    return _gathered(problem.expected, misread, edges, rows, cols)


def _product(
    problem: Problem, of_a: Misreading | None, of_b: Misreading | None, rows: Index, cols: Index
) -> Array:
    def read(matrix: Array, misread: Misreading | None, rows: Index, cols: Index) -> Array:
        if misread is None:
            return part(matrix, rows, cols)
        return _gathered(matrix, misread, tuple([0, size] for size in matrix.shape), rows, cols)

    a, b = read(problem.a, of_a, rows, ALL), read(problem.b, of_b, ALL, cols)
    return problem.finish(problem.sums(a, b, cols), cols)


def _swapped(problem: Problem, rows: Index, cols: Index) -> Array:
    return problem.finish(problem.sums(problem.b[rows], problem.a[:, cols], cols), cols)
