"""Where in memory the terms came from. Each search yields readings for the fit to weigh."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....hardware import FRACTAL, Array, align, ceil_div
from ..memory import TILE_SIDES, Addressing, Buffer, OperandMemory, Walk, tile_starts
from .fit import Fit, Pair

# Values are clipped at this many times the median size, or outliers would make every peak.
_CLIP = 5
# So many peaks are scored again, on so many values each.
_PEAKS, _RESCORED = 24, 4096
_FFT_BLOCK, _NEAR = 2**17, 64
# A pitch is looked for in this many runs of memory, of at most this length.
_PITCH_RUNS, _PITCH_RUN_LENGTH = 32, 128
_BUFFER_VALUES, _BUFFER_RUN_LENGTH, _WIDEST_BUFFER = 256, 32, 256


def starts(fit: Fit, side: int, windows: list[Array], far: bool) -> Iterator[list[Addressing]]:
    """The right pitch from another address: flat memory correlated with each window of K, by FFT.

    Memory is taken in blocks, the nearest first. If `far`, it goes on to the others, for one
    window and only for a peak that stands out.
    """
    memory, lines, pull = fit.sides[side].memory, fit.sides[side].lines, fit.pull(side)
    limit, total = _limit(fit.own[side].values), len(memory.flat)
    places = [memory.right.addresses(lines, ks) for ks in windows]
    reach = max(int(np.ptp(x)) for x in places) + 1
    size = 1 << (min(max(2 * reach, _FFT_BLOCK), total + 2 * reach) - 1).bit_length()
    if not fit.patch.search.affords(size * len(windows)):
        return
    templates = []
    for ks, addresses in zip(windows, places, strict=True):
        templates.append((ks, int(addresses.min()), _spectrum(addresses, pull[:, ks], size)))
    step, here = size - reach, int(places[0].min())
    middle = -reach if total + reach <= step else here - step // 2
    firsts = range(middle - ceil_div(middle + reach, step) * step, total, step)
    for first in sorted(firsts, key=lambda x: abs(x - middle))[: None if far else 1]:
        sought = templates if first == middle else templates[:2][-1:]
        if not fit.patch.search.affords(size * (1 + len(sought))):
            return
        spectrum = np.fft.rfft(_scaled(memory.span(first, first + size), limit))
        found = []
        for ks, address, other in sought:
            scores = np.fft.irfft(spectrum * other, size)[:step]
            if first == middle or _stands_out(scores[max(-first, 0) : total - first], total):
                # The metric whitens only these lines, so other lines' peaks can drown theirs.
                near = max(address - first - _NEAR, 0)
                nearby = scores[near : max(address - first + _NEAR, 0)]
                peaks = [*_highest(scores), *(near + np.argsort(-nearby)[:4])]
                shifts = first + np.array(peaks) - address
                moved = [
                    replace(memory.right, start=memory.right.start + int(x)) for x in shifts if x
                ]
                found += _best(fit, side, pull, ks, moved)
        yield found


def _spectrum(addresses: Array, values: Array, size: int) -> Array:
    template = np.zeros(size, np.float32)
    template[addresses - addresses.min()] = _scaled(values, _limit(values))
    return np.fft.rfft(template).conj()


def pitches(fit: Fit, side: int, windows: list[Array]) -> Iterator[list[Addressing]]:
    """The right address for the first run of a tile, and any pitch from there on."""
    memory, pull = fit.sides[side].memory, fit.pull(side)
    runs, first, template = _template(fit, side, pull, windows[0], _PITCH_RUNS, _PITCH_RUN_LENGTH)
    count = 2 * max(memory.pitch, fit.k, fit.patch.product.shape[1], _WIDEST_BUFFER) + 1
    limit, found = _limit(fit.own[side].values), []
    for origin in _origins(fit, side, runs):
        distances = runs - origin
        if not fit.patch.search.affords(count * (template.size // 8 + int(distances[-1]))):
            break
        start = memory.right.start + origin * memory.pitch
        stop = start + first + int(distances[-1]) * count + template.shape[1]
        values = _scaled(memory.span(start + first, stop), limit)
        candidates = sliding_window_view(values, template.shape[1])
        scores = np.zeros(count)
        for distance, run in zip(distances[distances > 0], template[distances > 0], strict=True):
            scores += np.einsum("px,x->p", candidates[::distance][:count], run)
        walks = [Walk(int(x), origin) for x in _highest(scores) if x != memory.pitch]
        readings = [_along_runs(memory, start, walk) for walk in walks]
        found += _best(fit, side, pull, windows[0], readings)
        # A pitch of 0 makes all runs alike, and whitening hides just that.
        found.append(_along_runs(memory, start, Walk(0, origin)))
    yield found


def buffers(fit: Fit, side: int, windows: list[Array]) -> Iterator[list[Addressing]]:
    """The right tile, written to its buffer or read from it with another pitch than its width."""
    memory, pull = fit.sides[side].memory, fit.pull(side)
    length = min(_BUFFER_RUN_LENGTH, len(windows[0] if memory.lines_are_runs else pull))
    runs, first, template = _template(fit, side, pull, windows[0], _BUFFER_VALUES // length, length)
    limit, others = _limit(fit.own[side].values), np.arange(1, _WIDEST_BUFFER + 1)
    scored: list[tuple[float, Buffer]] = []
    widths = [x for x in TILE_SIDES if x <= min(_WIDEST_BUFFER, 2 * memory.extent)]
    for origin, width in product(_origins(fit, side, runs)[-2:], widths):
        if not fit.patch.search.affords(len(others) * template.size):
            break
        left, across = first - first % width, first % width + np.arange(template.shape[1])
        part, across = template[:, across < width].ravel(), across[across < width]
        # The tile, with a row and a column of zeros for whatever lies beyond it.
        tile = np.zeros((_WIDEST_BUFFER + 1, width + 1), np.float32)
        starts = memory.right.start + (origin + np.arange(_WIDEST_BUFFER)) * memory.pitch + left
        inside = np.arange(min(width, memory.extent - left))
        tile[:-1, inside] = _scaled(memory.read(starts[:, None] + inside), limit)
        down, pitch = (runs - origin)[:, None], others[:, None, None]
        for is_written, places in ((True, down * width + across), (False, down * pitch + across)):
            rows, cols = np.divmod(places, pitch if is_written else width)
            values = tile[np.minimum(rows, _WIDEST_BUFFER), np.minimum(cols, width)]
            values = values.reshape(len(others), -1)
            scores = values @ part / np.sqrt(np.einsum("px,px->p", values, values) + 1)
            scores[width - 1] = -np.inf
            other = int(others[scores.argmax()])
            written, read = (other, width) if is_written else (width, other)
            scored.append((scores.max(), Buffer(written, read, width, memory.extent, origin)))
    scored.sort(key=lambda x: -x[0])
    yield [replace(memory.right, buffer=buffer) for _, buffer in scored[:4]]


def _template(
    fit: Fit, side: int, pull: Array, ks: Array, height: int, length: int
) -> tuple[Array, int, Array]:
    """The start of a window as it lies in memory: its runs, where they begin, and their values."""
    runs, along, values = fit.sides[side].lines, ks, pull[:, ks]
    if not fit.sides[side].memory.lines_are_runs:
        runs, along, values = along, runs, values.T
    runs, near = runs[:height], along < along[0] + length
    template = np.zeros((len(runs), np.ptp(along[near]) + 1), np.float32)
    template[:, along[near] - along[0]] = _scaled(values[:height, near], _limit(values))
    return runs, int(along[0]), template


def _origins(fit: Fit, side: int, runs: Array) -> list[int]:
    """The runs at which the tile that holds these may start."""
    by_rows = side == 0 and fit.sides[side].memory.lines_are_runs
    starts = tile_starts(int(runs[0]), fit.patch.first_row if by_rows else 0)
    return [x for x in starts if x < runs[-1]]


def wrapped(memory: OperandMemory, reading: Addressing) -> list[Addressing]:
    """A shift along the runs that happened in a buffer, where a row's end joins the next row."""
    shift = reading.start - memory.right.start
    if replace(reading, start=memory.right.start) != memory.right or not memory.pitch:
        return []
    offsets = {shift % memory.pitch, shift % memory.pitch - memory.pitch}
    return [
        replace(
            reading,
            start=reading.start - offset,
            buffer=Buffer(width, width, width, memory.extent, origin=0, offset=offset),
        )
        for offset, width in product(offsets, TILE_SIDES[:8])
        if 0 < abs(offset) < width < memory.extent + FRACTAL
    ]


def repeated_along_k(
    memory: OperandMemory, reading: Addressing, ks: Array, last: Addressing
) -> list[Addressing]:
    """A reading that was found at `ks`, as a loop over chunks of K would repeat it.

    `last` is the reading of the K indices just before.
    """
    if reading.buffer:
        repeats = [] if memory.lines_are_runs else reading.buffer.repeated()
        return [replace(reading, buffer=x) for x in repeats]
    step, own_step = reading.ks.step, memory.right.ks.step
    first = reading.ks.origin if step != own_step else round(int(ks[0]) / FRACTAL) * FRACTAL
    lengths = {align(int(ks[-1]) - first - FRACTAL // 2, FRACTAL), *TILE_SIDES}
    start = reading.start + int(reading.ks(np.array(first)))
    found = []
    for length in (x for x in lengths if 0 < x < memory.shape[1] and first % x == 0):
        jumps = {length * own_step} if step != own_step else {0}
        if step == own_step and first and reading.lines == last.lines and not last.buffer:
            jumps.add(start - last.start - int(last.ks(np.array(first - length))))
            jumps.add((start - memory.right.start) * length // first)
        walks = (Walk(step, first, length, jump) for jump in jumps if jump != length * step)
        found += [Addressing(start, reading.lines, walk) for walk in walks]
    return found


def repeated_along_lines(
    memory: OperandMemory, reading: Addressing, first: int
) -> list[Addressing]:
    """A reading that was found from line `first` on, as a loop over tiles would repeat it."""
    step, own_step = reading.lines.step, memory.right.lines.step
    if reading.buffer:
        repeats = reading.buffer.repeated() if memory.lines_are_runs else []
        return [replace(reading, buffer=x) for x in repeats]
    if reading.lines.period:
        return []
    if step != own_step:
        origin = reading.lines.origin
        walks = [Walk(step, origin, x, x * own_step) for x in TILE_SIDES if origin % x == 0]
        return [replace(reading, lines=walk) for walk in walks]
    # A shift that grows by as much with each tile, from none in the first.
    shift = reading.start - memory.right.start - reading.ks.origin * memory.right.ks.step
    return [
        replace(reading, start=reading.start - shift, lines=Walk(step, 0, x, x * step + more))
        for x in {*TILE_SIDES, first // FRACTAL * FRACTAL}
        if 0 < x <= first and (more := shift // (first // x)) * (first // x) == shift != 0
    ]


def other_tiles(fit: Fit) -> list[Pair]:
    """The cell of C whose terms, over some stretch of K, the residual holds most of."""
    a, b = (side.memory for side in fit.sides)
    if not fit.patch.search.affords(fit.k * (a.shape[0] + b.shape[0])):
        return []
    moves = [
        np.arange(
            -(side.lines[0] // FRACTAL), (side.memory.shape[0] - 1 - side.lines[0]) // FRACTAL + 1
        )
        * FRACTAL
        for side in fit.sides
    ]
    lines = [(x[:, None] + side.lines).ravel() for x, side in zip(moves, fit.sides, strict=True)]
    best = running = np.zeros([len(x) for x in moves])
    step = align(max(fit.k // 32, 1), FRACTAL)
    for first in range(0, fit.k, step):
        ks = np.arange(first, min(first + step, fit.k))
        x, y = (
            np.nan_to_num(side.memory.read(side.memory.right.addresses(at, ks))).reshape(
                -1, len(side.lines), len(ks)
            )
            for side, at in zip(fit.sides, lines, strict=True)
        )
        along = x.reshape(len(x), -1) @ (fit.white @ y).reshape(len(y), -1).T
        norms = [
            (z * (side.metric @ z)).sum(axis=1) for z, side in zip((x, y), fit.sides, strict=True)
        ]
        running = np.maximum(running + 2 * along - fit.usable.mean() * norms[0] @ norms[1].T, 0)
        best = np.maximum(best, running)
    down, across = np.unravel_index(best.argmax(), best.shape)
    pair = _moved(a, int(moves[0][down])), _moved(b, int(moves[1][across]))
    return [] if pair == fit.right else [pair]


def spilled(memories: tuple[OperandMemory, OperandMemory]) -> Pair:
    """The row above, at the columns past N. A tile that is too wide writes those into this row."""
    a, b = memories
    return _moved(a, -1), _moved(b, b.shape[0])


def _moved(memory: OperandMemory, lines: int) -> Addressing:
    return replace(memory.right, start=memory.right.start + lines * memory.right.lines.step)


def _along_runs(memory: OperandMemory, start: int, walk: Walk) -> Addressing:
    if memory.lines_are_runs:
        return Addressing(start, walk, memory.right.ks)
    return Addressing(start, memory.right.lines, walk)


def _best(
    fit: Fit, side: int, pull: Array, ks: Array, readings: list[Addressing]
) -> list[Addressing]:
    """The reading that fits a window best, now without clipping. It may fit only part of it."""
    if not readings:
        return []
    ks = ks[: _RESCORED // len(pull)]
    own = fit.sides[side]
    values = np.nan_to_num(
        own.memory.read(np.stack([x.addresses(own.lines, ks) for x in readings]))
    )
    along = np.einsum("nlk,lk->n", values, pull[:, ks])
    norms = np.einsum("nlk,nlk->nk", values, own.metric @ values) @ fit.own[1 - side].norms[ks]
    return [readings[int(np.argmax(along / np.sqrt(norms + 1e-300)))]]


def _limit(values: Array) -> float:
    sizes = np.abs(values[values != 0])
    return _CLIP * float(np.median(sizes[:: 1 + len(sizes) // 1024])) if len(sizes) else 1.0


def _scaled(values: Array, limit: float) -> Array:
    scaled = np.asarray(values / limit, np.float32)
    return np.asarray(np.fmin(np.fmax(scaled, -1, out=scaled), 1, out=scaled))


def _stands_out(scores: Array, tried: int) -> bool:
    """Whether the highest score is more than the highest of so many random ones would be."""
    return bool(len(scores) and scores.max() > np.sqrt(2 * np.log(tried)) * scores[::7].std())


def _highest(scores: Array) -> Array:
    """Where the highest few scores are."""
    # A sample gives a floor under them, which spares sorting all the others.
    floor = np.sort(scores[:: 1 + len(scores) // 2048])[-_PEAKS:][0]
    high = np.flatnonzero(scores >= floor)
    return high[np.argsort(-scores[high], kind="stable")[:_PEAKS]]
