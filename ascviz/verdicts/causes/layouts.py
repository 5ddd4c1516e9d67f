"""Memory read otherwise than it was written: transposed, in fractals, or as another type."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product as pairs
from typing import TypeAlias

import numpy as np

from ...hardware import FORMATS, FRACTAL, Array, Format, Layout, cast, to_float64
from ..evidence import Product, Window
from .account import Account, Claims, says
from .patch import Patch
from .region import SuspectRegion

# The row and column that each place of a misread matrix takes its value from. Outside is padding.
Sources: TypeAlias = tuple[Array, Array]
Misreading: TypeAlias = Callable[[Array, Array, Array | int, Array | int], Sources]
Edges: TypeAlias = tuple[list[int], ...]

_TILE_SIDES = 16, 32, 64, 128, 256
_BITS = 7
_LOOKALIKES = (
    ("float16", "bfloat16"),
    ("int8", "uint8"),
    ("float8_e4m3fn", "float8_e5m2"),
    ("float32", "int32"),
)


def misread_layouts(region: SuspectRegion, patch: Patch) -> Iterator[Account]:
    """Of A, B, C, or the tiles of C."""
    return _promising(patch, (*_of_operands(patch, in_tiles=False), *_of_output(region, patch)))


def misread_tile_layouts(patch: Patch) -> Iterator[Account]:
    """Of each tile of A or B, as when a load is told to transpose or not to."""
    return _promising(patch, _of_operands(patch, in_tiles=True))


def misread_types(patch: Patch) -> Iterator[Account]:
    """The right bits, taken as another type of their width."""
    product, out = patch.product, patch.search.evidence.format

    def claiming(names: str, held: Format, taken: Format) -> Claims:
        return says("layout", f"{names} held {held} bits that were taken as {taken}")

    for taken in _lookalikes(product.dtype) if product.a.dtype == product.b.dtype else ():

        def read(stored: Array, taken: Format = taken) -> Array:
            return to_float64(stored.view(taken.dtype))

        for names, other in (
            ("A", replace(product, read_a=read)),
            ("B", replace(product, read_b=read)),
            ("A and B", replace(product, read_a=read, read_b=read)),
        ):
            yield Account(claiming(names, product.dtype, taken), partial(_exact, other), _BITS)
    for held in _lookalikes(out):

        def written(window: Window, held: Format = held) -> Array:
            return to_float64(cast(window.exact, held).view(out.dtype))

        yield Account(claiming("C", held, out), written, _BITS, roundings=2)


def _exact(product: Product, window: Window) -> Array:
    return product.exact(window.rows, window.cols)


def _lookalikes(format: Format) -> list[Format]:
    names = next((x for x in _LOOKALIKES if format.name in x), ())
    return [FORMATS[name] for name in names if name != format.name]


def _promising(patch: Patch, accounts: Iterable[Account]) -> Iterator[Account]:
    """Those that give a few of the patch's suspects. Each is cheap, but there are hundreds."""
    rows, cols = np.nonzero(patch.open)
    picks = [0, len(rows) // 2, -1]
    glance = patch.search.evidence.window(patch.rows[rows[picks]], patch.cols[cols[picks]])
    errors = np.abs(glance.actual - glance.exact).diagonal()
    for account in accounts:
        if account.predict and patch.search.affords(8 * patch.product.k):
            left = np.abs(glance.actual - account.predict(glance)).diagonal()
            if np.count_nonzero(left < errors / 2) >= 2:
                yield account


def _of_operands(patch: Patch, in_tiles: bool) -> Iterator[Account]:
    product, ks = patch.product, np.arange(patch.product.k)
    own = patch.search.rows_with(patch.rows[0]) if product.group_word == "batch" else None
    a, b = product.a[own.start : own.stop] if own else product.a, product.b[patch.index_of_b]
    is_flipped = b.strides[0] < b.strides[1]

    def multiplied(left: Array, right: Array, window: Window) -> Array:
        at = window.rows, window.cols
        return product.finish(left @ right + product.bias_at(*at), *at)

    def misread(names: str, way: Misreading, sides: tuple[int, int] | None, x: Window) -> Array:
        def read(name: str, matrix: Array, rows: Array, cols: Array) -> Array:
            pieces = zip(matrix.shape, sides or matrix.shape, strict=True)
            edges = tuple([*range(0, size, side), size] for size, side in pieces)
            return _gathered(matrix, way if name in names else None, edges, rows, cols)

        rows = np.clip(np.asarray(x.rows) - (own.start if own else 0), 0, len(a) - 1)
        cols = np.asarray(x.cols)
        right = read("B", b.T, cols, ks).T if is_flipped else read("B", b, ks, cols)
        return multiplied(read("A", a, rows, ks), right, x)

    if in_tiles:
        for sides, name in pairs(_tile_shapes(), "AB"):
            ways = list(_ways(product.dtype.c0, padded=False))[: 2 if FRACTAL in sides else None]
            if sides[0] == sides[1]:
                ways[:2] = [("transposed", "transposed", lambda r, c, *_: (c, r))]
            for cause, words, way in ways:
                claims = says(cause, f"{name}'s tiles of {sides[0]} x {sides[1]} were each {words}")
                yield Account(claims, partial(misread, name, way, sides), _BITS + 2)
        return
    for cause, words, way in _ways(product.dtype.c0, operand=True):
        for names in ("A was", "B was", "A and B were"):
            yield Account(
                says(cause, f"{names} {words}"), partial(misread, names, way, None), _BITS
            )
    if a.shape == b.shape and len(product.b) == 1:
        yield Account(
            says("transposed", "A and B were swapped"),
            lambda x: multiplied(to_float64(b[x.rows]), to_float64(a[:, x.cols]), x),
            _BITS,
        )


def _tile_shapes() -> list[tuple[int, int]]:
    return [(x, y) for x, y in pairs(_TILE_SIDES, repeat=2) if max(x, y) <= 2 * min(x, y)]


def _of_output(region: SuspectRegion, patch: Patch) -> Iterator[Account]:
    search = patch.search

    def moved(way: Misreading, edges: Edges, window: Window) -> Array:
        return _gathered(
            search.expected, way, edges, np.asarray(window.rows), np.asarray(window.cols)
        )

    for number, (name, edges) in enumerate(_pieces_of_c(region)):
        c0 = FRACTAL if number else search.evidence.format.c0
        for cause, words, way in _ways(c0, padded=not number):
            claims = says(cause, f"{name} {words}", moves_outputs=True)
            yield Account(claims, partial(moved, way, edges), _BITS + 2 * bool(number))


def _pieces_of_c(region: SuspectRegion) -> Iterator[tuple[str, Edges]]:
    """The ways in which C may have been cut into pieces that were written one by one."""
    search = region.search
    (m, n), schedule = search.open.shape, search.evidence.schedule
    own = search.rows_with(region.seed[0]) if search.product.group_word == "batch" else range(m)
    whole = sorted({0, own.start, own.stop, m}), [0, n]
    yield "C was", whole
    box = (
        sorted({0, region.rows.start, region.rows.stop, m}),
        sorted({0, region.cols.start, region.cols.stop, n}),
    )
    if box != whole:
        yield "the tile was", box
    if schedule:
        for name, blocks in (
            ("tiles", list(schedule.tiles())),
            ("the cores' blocks", schedule.blocks),
        ):
            tops = {x.rows.start + top for x in blocks for top in range(0, m, schedule.m)}
            yield (
                f"{name} were each",
                (sorted({*tops, m}), sorted({n, *(x.cols.start for x in blocks)})),
            )
    for height, width in _tile_shapes()[: 1 if schedule else None]:
        if height < len(own) or width < n:
            edges = (
                sorted({*range(own.start, own.stop, height), *whole[0]}),
                [*range(0, n, width), n],
            )
            yield f"tiles of {height} x {width} were each", edges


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
    col, row = _divided(r * width + c, height)
    return row, col


def _as_columns(r: Array, c: Array, height: Array | int, width: Array | int) -> Sources:
    return _divided(c * height + r, width)


def _from_fractals(
    layout: Layout, keep_padding: bool, r: Array, c: Array, height: Array | int, width: Array | int
) -> Sources:
    down, across = layout.fractal_rows, layout.fractal_cols
    rows, cols = -(-height // down), -(-width // across)
    fractal, inside = _divided(r * (cols * across if keep_padding else width) + c, down * across)
    j, i = _divided(fractal, rows) if layout.name == "NZ" else _divided(fractal, cols)[::-1]
    y, x = _divided(inside, down)[::-1] if layout.name == "ZN" else _divided(inside, across)
    return i * down + y, j * across + x


def _as_fractals(
    layout: Layout, keep_padding: bool, r: Array, c: Array, height: Array | int, width: Array | int
) -> Sources:
    down, across = layout.fractal_rows, layout.fractal_cols
    rows, cols = -(-height // down), -(-width // across)
    (i, y), (j, x) = _divided(r, down), _divided(c, across)
    # The part of the offset that the row gives, and the part that the column gives.
    i_step, j_step = (1, rows) if layout.name == "NZ" else (cols, 1)
    y_step, x_step = (1, down) if layout.name == "ZN" else (across, 1)
    by_row = i * i_step * down * across + y * y_step
    by_col = j * j_step * down * across + x * x_step
    return _divided(by_row + by_col, cols * across if keep_padding else width)


def _gathered(
    matrix: Array, way: Misreading | None, edges: Edges, rows: Array, cols: Array
) -> Array:
    """Part of a matrix whose pieces, between `edges`, were each misread."""
    if way is None:
        return to_float64(
            matrix[rows][:, cols] if len(rows) < len(cols) else matrix.take(cols, 1)[rows]
        )
    (r, top, height), (c, left, width) = map(_pieces, edges, (rows[:, None], cols))
    y, x = way(r, c, height, width)
    inside = (y < height) & (x < width)
    return np.where(inside, to_float64(matrix[(top + y) * inside, (left + x) * inside]), 0.0)


def _pieces(edges: list[int], lines: Array) -> tuple[Array, Array | int, Array | int]:
    """For each line: its place in its piece, and the piece's start and extent."""
    if len(edges) == 2:
        return lines, 0, edges[1]
    cuts = np.array(edges)
    piece = np.searchsorted(cuts, lines, "right") - 1
    return lines - cuts[piece], cuts[piece], cuts[piece + 1] - cuts[piece]


def _divided(numbers: Array, by: Array | int) -> tuple[Array, Array]:
    """Like `np.divmod`, which is several times slower."""
    quotients = numbers // by
    return quotients, numbers - quotients * by
