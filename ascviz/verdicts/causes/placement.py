"""Where does this value belong in C? Runs of the output, looked up in the exact result."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from ...hardware import FRACTAL, Array, ulp
from ..evidence import Window, spread
from .account import Account, Claim, Place, finite, says, span
from .memory import TILE_SIDES, Buffer, tile_starts
from .patch import Patch
from .region import Region
from .search import Search

_RUN = 8
_PROBES = 24
_BAND = 2**18
# A run must be this unlikely to turn up by chance, in bits, before a match counts.
_SPARE_BITS = 6
_TRACED_SHARE = 0.75


def matches(flat: Array, offsets: Array, values: Array, radii: Array) -> Array:
    """The places from which `flat` holds these values, give or take, at these offsets."""
    low, high = np.nextafter(
        np.float32([values - radii, values + radii]), [[-np.inf], [np.inf]], dtype=np.float32
    )
    first, stop = max(0, -int(offsets.min())), len(flat) - int(offsets.max())
    # The value furthest from the middle has the fewest lookalikes.
    lead, *others = np.argsort(-np.abs(values - np.median(values)))
    found = [np.zeros(0, int)]
    for start in range(first, stop, _BAND):
        band = flat[start + offsets[lead] : min(start + _BAND, stop) + offsets[lead]]
        places = start + np.flatnonzero((band >= low[lead]) & (band <= high[lead]))
        for i in others:
            if len(places):
                there = flat[places + offsets[i]]
                places = places[(there >= low[i]) & (there <= high[i])]
        found.append(places)
    return np.concatenate(found)


def shifts(search: Search, window: Window, chosen: Array) -> Array:
    """How far on in flat C the chosen outputs of a window belong, nearest first."""
    rows, cols = np.asarray(window.rows), np.asarray(window.cols)
    places = (rows[:, None] * search.open.shape[1] + cols)[chosen]
    values = window.actual[chosen]
    if not len(places) or not np.isfinite(values).all():
        return np.zeros(0, int)
    # The rounding errors are those of the source, which is not known yet.
    radii = np.median(window.margin) * 2 + (
        window.seen.slack[chosen] if window.seen.slack is not None else 0
    )
    format = window.output.format
    if not format.is_integer or window.margin.any():
        radii = radii + ulp(values, format) + 2.0**-16 * np.abs(values)
    search.affords(search.open.size // 8)
    found = matches(search.expected.ravel(), places - places[0], values, radii + 0 * values)
    found -= places[0]
    return found[np.argsort(np.abs(found), kind="stable")]


def source_of(search: Search, row: int, col: int, length: int = _RUN) -> int | None:
    """The flat place in C where the run that starts at this output belongs, if that is clear."""
    m, n = search.open.shape
    if not (0 <= row < m and 0 <= col < n):
        return None
    window = search.evidence.window(np.array([row]), np.arange(col, min(col + length, n)))
    if not window.suspect.any():
        return row * n + col
    values = finite(window.actual)
    steps = np.abs(values - np.median(values)).mean() / (
        finite(window.bound).mean() + ulp(values, window.output.format).mean()
    )
    if values.size * np.log2(1 + steps) < np.log2(m * n) + _SPARE_BITS:
        return None
    found = shifts(search, window, window.present)
    return row * n + col + int(found[0]) if len(found) else None


def moved_block(patch: Patch) -> Iterator[Account]:
    """The whole patch belongs elsewhere."""
    search, n = patch.search, patch.product.shape[1]
    chosen = np.zeros(patch.open.shape, bool)
    chosen.flat[spread(np.flatnonzero(patch.window.present), _PROBES)] = True
    found = shifts(search, patch.window, chosen)
    found = found[found != 0]
    down, across = np.divmod(found + patch.cols[0], n)
    is_aligned = (down % FRACTAL == 0) & ((across - patch.cols[0]) % FRACTAL == 0)
    for shift in (*found[is_aligned][:8], *found[~is_aligned][:1]):
        yield Account(
            partial(_block_claims, search, int(shift)),
            partial(_shifted, search, int(shift)),
            np.log2(search.open.size) - 8 * (shift in found[is_aligned]),
        )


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
        if (source := source_of(search, row, col, min(len(patch.cols), _RUN))) is None:
            continue
        for origin, width in product(tile_starts(row, patch.first_row), TILE_SIDES):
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
    return Account(says("stride", words, moves_outputs=True), predict, 16, rivals=rivals)


def _block_claims(search: Search, shift: int, place: Place) -> list[Claim]:
    n, (top, left) = place.shape[1], (place.rows[0], place.cols[0])
    row, col = divmod(top * n + left + shift, n)
    rows, cols = range(row, row + len(place.rows)), range(col, col + len(place.cols))
    words = f"{place} holds what belongs at {Place(rows, cols, place.shape)}"
    if not place.is_full or cols.stop > n:
        words = place.saying(
            f"C[{top}, {left}] and its neighbours hold what belongs at C[{row}, {col}]"
        )
    if pitch := _block_pitch(search, top, left) or (
        len(place.rows) == 1 and _row_pitch(search, top, left)
    ):
        return [Claim("stride", pitch, moves_outputs=True)]
    if _is_between_tiles(search, (top, left), (row, col)):
        return [Claim("tile-copy", words)]
    away = f"{abs(shift):,} {'before' if shift > 0 else 'after'}"
    return [
        Claim(
            "stride",
            f"{words}: C was written {away} its place{_or_read(search, row - top, col - left)}",
            True,
        )
    ]


def _or_read(search: Search, down: int, across: int) -> str:
    """The misread operand that gives the same output as a misplaced one."""
    if down and across:
        return ""
    name, line, moved = ("A", "row", down) if down else ("B", "column", across)
    return f", or {name} was read {abs(moved):,} {line}{'s' if abs(moved) > 1 else ''} {'late' if moved > 0 else 'early'}"


def _is_between_tiles(search: Search, place: tuple[int, int], source: tuple[int, int]) -> bool:
    def inside(row: int, col: int) -> tuple[int, int]:
        top, left = search.rows_with(row).start, 0
        if schedule := search.evidence.schedule:
            tile = schedule.tile_at(row % schedule.m, col)
            top, left = row - row % schedule.m + tile.rows.start, tile.cols.start
        return (row - top) % FRACTAL, (col - left) % FRACTAL

    return inside(*place) == inside(*source) or not np.any(np.subtract(place, source) % FRACTAL)


def _even_step(sources: list[int | None]) -> int | None:
    """The step between the first three neighbours that are evenly spaced."""
    for first, second, third in zip(sources, sources[1:], sources[2:], strict=False):
        if first is not None and second is not None and third == 2 * second - first:
            return second - first
    return None


def _block_pitch(search: Search, row: int, col: int) -> str | None:
    """Fractal columns that come from evenly spaced ones, as when L0C is read with another height."""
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
    places = [row * n + col, *(_written_at(search, sources[1] + x * n) for x in (1, 2))]
    written = _even_step(places)
    if written is not None and written != n:
        words = f"C's rows were written {search.named(written)} apart, not {n:,}"
        if step is not None and abs(step - n) < FRACTAL:
            words += f", or read from L0C with a pitch that is off by {step - n}"
        return words
    if step is not None and step != n:
        return f"each row of C holds what belongs {step:,} after the last row's, not {n:,}"
    return None


def _written_at(search: Search, place: int) -> int | None:
    """Where in the output the run that belongs at this flat place is."""
    (m, n), evidence = search.open.shape, search.evidence
    row, col = divmod(place, n)
    if row >= m:
        return None
    window = evidence.window(np.array([row]), np.arange(col, min(col + _RUN, n)))
    values, band = window.exact[0], max(_BAND // n, 1)
    for top in sorted(range(0, m, band), key=lambda x: abs(x + band / 2 - row))[:2]:
        flat = evidence.actual(slice(top, top + band), slice(None)).ravel()
        if len(found := matches(flat, np.arange(len(values)), values, window.bound[0])):
            return top * n + int(found[0])
    return None


def moved_runs(region: Region) -> Account | None:
    """The region's values are right, and short runs of them lie in the wrong places."""
    search, patch = region.search, region.sample(64)
    actual, n = patch.window.actual, search.open.shape[1]
    values, counts = np.unique(actual[patch.open], return_counts=True)
    fills = values[(counts > max(len(values) / 4, _RUN)) | (values == 0)]
    candidates = np.argwhere(patch.open & np.isfinite(actual) & ~np.isin(actual, fills))
    probes = [(int(patch.rows[i]), int(patch.cols[j])) for i, j in spread(candidates, _PROBES)]
    traced: list[tuple[int, int, int]] = []
    for tried, (row, col) in enumerate(probes):
        if tried - len(traced) > (1 - _TRACED_SHARE) * min(len(probes), 4 + 2 * tried):
            return None
        starts = (min(col // _RUN * _RUN, n - _RUN), col, col - _RUN + 1)
        sources = ((x, source_of(search, row, x)) for x in dict.fromkeys(starts))
        traced += [
            (row, x, s)
            for x, s in [
                next(((x, s) for x, s in sources if s not in (None, row * n + x)), (0, None))
            ]
            if s is not None
        ]
    if len(traced) < max(_TRACED_SHARE * len(probes), 1):
        return None

    def claims(place: Place) -> list[Claim]:
        first = (
            place.rows[0],
            int(search.evidence.suspect[place.rows[0], place.cols[0] :].argmax()) + place.cols[0],
        )
        pitches = (_row_pitch(search, *x[:2]) for x in (first, *traced[:4]))
        examples = (
            f"C[{row}, {span(range(col, col + _RUN))}] holds what belongs at C{list(divmod(source, n))}"
            for row, col, source in traced[:2]
        )
        words = next(
            filter(None, pitches), "the values are right but misplaced: " + ", and ".join(examples)
        )
        return [Claim("stride", place.saying(words), moves_outputs=True)]

    return Account(claims, None)
