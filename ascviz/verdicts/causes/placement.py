"""Right values in the wrong places: blocks that moved, and rows that lie the wrong way apart."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from ...hardware import FRACTAL, Array
from ...sampling import scattered
from ...wording import counted
from ..evidence import Window
from .account import Account, Claim, Place, says, span
from .lookup import RUN, shifts, source_of, written_at
from .memory import TILE_SIDES, Buffer, tile_starts
from .patch import Patch
from .region import SuspectRegion
from .search import Search

_PROBES = 24
_TRACED_SHARE = 0.75


def moved_block(patch: Patch) -> Iterator[Account]:
    """The whole patch belongs elsewhere, or holds another block's values on top of its own."""
    search, window, n = patch.search, patch.window, patch.search.shape[1]
    chosen = np.zeros(patch.open.shape, bool)
    chosen.flat[scattered(np.flatnonzero(window.present), _PROBES)] = True
    for is_added in (False, True):
        found = shifts(search, window, chosen, window.exact if is_added else 0.0)
        found = found[found != 0]
        down, across = np.divmod(found + patch.cols[0], n)
        is_aligned = (down % FRACTAL == 0) & ((across - patch.cols[0]) % FRACTAL == 0)
        for shift in (*found[is_aligned][:8].tolist(), *found[~is_aligned][:1].tolist()):
            bits = float(np.log2(search.open.size)) - 8 * (shift in found[is_aligned])
            if is_added:
                yield _added_block(search, shift, bits)
            else:
                claims = partial(_block_claims, search, shift)
                yield Account(claims, partial(_shifted, search, shift), bits)


def _added_block(search: Search, shift: int, bits: float) -> Account:
    def claims(place: Place) -> list[Claim]:
        row, col = divmod(place.rows[0] * place.shape[1] + place.cols[0] + shift, place.shape[1])
        words = (
            f"the sums were added to those of the tile at C[{row}, {col}], which were not cleared"
        )
        return [Claim("stale-output", place.saying(words))]

    return Account(claims, lambda x: x.exact + _shifted(search, shift, x), bits, roundings=1)


def _shifted(search: Search, shift: int, window: Window) -> Array:
    places = np.asarray(window.rows)[:, None] * search.open.shape[1] + window.cols + shift
    values = search.expected.ravel().take(places, mode="clip").astype(np.float64)
    return np.where((places >= 0) & (places < search.open.size), values, np.nan)


def refolded(patch: Patch) -> Iterator[Account]:
    """Tiles written to L0C with one pitch and read with another. One row's source gives both."""
    search, n = patch.search, patch.product.shape[1]
    found = {}
    for row in patch.rows[:3].tolist():
        col = int(patch.cols[0])
        if (source := source_of(search, row, col, len(patch.cols))) is None:
            continue
        for origin, width in product(tile_starts(row, patch.first_row), (n, *TILE_SIDES)):
            down, across = row - origin, col % width
            from_down, from_across = source // n - origin, source % n - (col - across)
            if down and from_down >= 0 and 0 <= from_across < width:
                read, rest = divmod(from_down * width + from_across - across, down)
                found[Buffer(width, read, width, n, origin)] = not rest and read % width != 0
                written, rest = divmod(down * width + across - from_across, max(from_down, 1))
                found[Buffer(written, width, width, n, origin)] = not rest and 0 < written != width
    yield from (_refolding(search, buffer) for buffer, fits in found.items() if fits)


def _refolding(search: Search, buffer: Buffer) -> Account:
    def predict(window: Window) -> Array:
        rows, cols, is_written = buffer.sources(
            np.asarray(window.rows)[:, None], np.asarray(window.cols)
        )
        is_written &= rows < len(search.open)
        return np.where(is_written, search.expected[rows * is_written, cols * is_written], 0.0)

    def rivals() -> list[Account]:
        return [_refolding(search, x) for x in buffer.repeated()]

    words = (
        f"the sums lay in their buffer with rows {buffer.written} apart, and were stored as if "
        f"they were {buffer.read} apart"
    )
    if buffer.read == buffer.extent:
        words = f"C's rows were written {search.named(buffer.written)} apart, not {buffer.read:,}"
    return Account(says("stride", words, moves_outputs=True), predict, 16, rivals=rivals)


def _block_claims(search: Search, shift: int, place: Place) -> list[Claim]:
    n, (top, left) = place.shape[1], (place.rows[0], place.cols[0])
    pitch = _block_pitch(search, top, left)
    if not pitch and len(place.rows) == 1:
        pitch = _row_pitch(search, top, left)
    if pitch:
        return [Claim("stride", pitch, moves_outputs=True)]
    row, col = divmod(top * n + left + shift, n)
    rows, cols = range(row, row + len(place.rows)), range(col, col + len(place.cols))
    words = f"{place} holds what belongs at {Place(rows, cols, place.shape)}"
    if not place.is_full or cols.stop > n:
        words = place.saying(f"the values from C[{top}, {left}] on belong at C[{row}, {col}]")
    if _is_between_tiles(search, (top, left), (row, col)):
        return [Claim("tile-copy", words)]
    words += f": C was written {abs(shift):,} {'before' if shift > 0 else 'after'} its place"
    if row == top or col == left:
        name, line, moved = ("A", "row", row - top) if col == left else ("B", "column", col - left)
        words += (
            f", or {name} was read {counted(abs(moved), line)} {'late' if moved > 0 else 'early'}"
        )
    return [Claim("stride", words, moves_outputs=True)]


def _is_between_tiles(search: Search, place: tuple[int, int], source: tuple[int, int]) -> bool:
    """Whether two outputs lie alike in their cells."""
    moved = np.subtract(place, source)
    corners = np.subtract(search.corner_of(*place), search.corner_of(*source))
    return not np.any(moved % FRACTAL) or not np.any((moved - corners) % FRACTAL)


def _even_step(sources: list[int | None]) -> int | None:
    """The step between the first three neighbours that are evenly spaced."""
    for first, second, third in zip(sources, sources[1:], sources[2:], strict=False):
        if first is not None and second is not None and third == 2 * second - first:
            return second - first
    return None


def _block_pitch(search: Search, row: int, col: int) -> str | None:
    """Fractal columns from evenly spaced ones, as when L0C is read with another height."""
    steps = [
        _even_step([source_of(search, row, col + FRACTAL * x) for x in near])
        for near in ((-1, 0, 1), (-2, -1, 0))
    ]
    step = next(
        (x for x in steps if x and x % FRACTAL == 0 and 0 < x < search.open.shape[1]), FRACTAL
    )
    if step == FRACTAL:
        return None
    times = step // FRACTAL
    return (
        f"column block j of a tile holds block {times}j, in blocks of {FRACTAL}: L0C was read with "
        f"{times} times the rows for each fractal column that Mmad wrote, so Fixpipe's srcStride "
        "does not match Mmad's m"
    )


def _row_pitch(search: Search, row: int, col: int) -> str | None:
    """Rows that come from evenly spaced places, or that went to evenly spaced ones."""
    n, pitch = search.open.shape[1], search.memory_of_a.right.lines.step
    sources = [source_of(search, row + x, col) for x in range(-1, 3)]
    step = _even_step(sources)
    if step is not None and step != n and step % n == 0:
        held = f"row {step // n}i" if step else f"row {(sources[1] or 0) // n}"
        return (
            f"A's rows were read {search.named(step // n * pitch)} apart, not {pitch:,}, so "
            f"{'row i' if step else 'every row'} of C holds {held}"
        )
    if sources[1] is None:
        return None
    # Follow the source's next rows to where they were written.
    places = [row * n + col, *(written_at(search, sources[1] + x * n) for x in (1, 2))]
    written = _even_step(places)
    if written is not None and written != n:
        words = f"C's rows were written {search.named(written)} apart, not {n:,}"
        if step is not None and abs(step - n) < FRACTAL:
            words += f", or read from L0C with a pitch that is off by {step - n}"
        return words
    if step is not None and step != n:
        return f"each row of C holds what belongs {step:,} after the last row's, not {n:,}"
    return None


def moved_runs(region: SuspectRegion) -> Account | None:
    """The region's values are right, and short runs of them lie in the wrong places."""
    search, patch = region.search, region.sample(64)
    actual, n = patch.window.actual, search.shape[1]
    values, counts = np.unique(actual[patch.open], return_counts=True)
    fills = values[(counts > max(len(values) / 4, RUN)) | (values == 0)]
    probes = scattered(
        np.argwhere(patch.open & np.isfinite(actual) & ~np.isin(actual, fills)), _PROBES
    )
    traced = []
    for tried, (i, j) in enumerate(probes, 1):
        traced += _traced(search, int(patch.rows[i]), int(patch.cols[j]))
        if tried - len(traced) > (1 - _TRACED_SHARE) * min(len(probes), 2 + 2 * tried):
            return None

    def claims(place: Place) -> list[Claim]:
        moves = {source - row * n - col for row, col, source in traced}
        if len(moves) == 1:
            return _block_claims(search, moves.pop(), place)
        top = place.rows[0]
        left = place.cols[0] + int(search.evidence.suspect[top, place.cols[0] :].argmax())
        pitches = (_row_pitch(search, *x[:2]) for x in ((top, left), *traced[:4]))
        examples = " and ".join(
            f"C[{row}, {span(range(col, col + RUN))}] belongs at C{list(divmod(source, n))}"
            for row, col, source in dict.fromkeys((traced[0], traced[-1]))
        )
        words = next(filter(None, pitches), f"the values are right but misplaced: {examples}")
        return [Claim("stride", place.saying(words), moves_outputs=True)]

    return Account(claims, None) if traced else None


def _traced(search: Search, row: int, col: int) -> list[tuple[int, int, int]]:
    """The row, first column and source of a run through this output, if one belongs elsewhere."""
    n = search.shape[1]
    for start in dict.fromkeys((min(col // RUN * RUN, n - RUN), col, col - RUN + 1)):
        source = source_of(search, row, start)
        if source is not None and source != row * n + start:
            return [(row, start, source)]
    return []
