"""Where in memory the terms came from. Each search yields readings for the fit to weigh."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....hardware import FRACTAL, Array, align
from ..memory import Memory, Reading, Walk
from .fit import Fit, Pair

# Values are clipped at this many times the median size, or outliers would make every peak.
_CLIP = 5
_PEAKS = 24
_FFT_BLOCK = 2**17
# A pitch is looked for in this many runs of memory, of at most this length.
_PITCH_RUNS, _PITCH_RUN_LENGTH = 32, 128
_TILE_SIDES = 16, 32, 48, 64, 96, 128, 192, 256, 512


def starts(fit: Fit, side: int, windows: list[Array]) -> Iterator[list[Reading]]:
    """The right pitch from another address: flat memory correlated with each window of K, by FFT.

    Memory is taken in blocks, those nearest to the right address first.
    """
    memory, lines, pull = fit.sides[side].memory, fit.sides[side].lines, fit.pull(side)
    limit = _limit(fit.own[side].values)
    places = [memory.right.addresses(lines, ks) for ks in windows]
    reach = max(int(np.ptp(x)) for x in places) + 1
    size = 1 << (min(max(2 * reach, _FFT_BLOCK), len(memory.flat) + 2 * reach) - 1).bit_length()
    spectra = []
    for ks, addresses in zip(windows, places, strict=True):
        template = np.zeros(size, np.float32)
        template[addresses - addresses.min()] = _scaled(pull[:, ks], _limit(pull[:, ks]))
        spectra.append(np.fft.rfft(template).conj())
    step, here = size - reach, int(places[0].min())
    for first in sorted(
        range(-reach, len(memory.flat), step), key=lambda x: abs(x + step / 2 - here)
    ):
        if not fit.patch.search.affords(size * (1 + len(windows))):
            return
        spectrum = np.fft.rfft(_scaled(memory.span(first, first + size), limit))
        found = []
        for ks, addresses, other in zip(windows, places, spectra, strict=True):
            peaks = _highest(np.fft.irfft(spectrum * other, size)[:step])
            shifts = first + peaks - addresses.min()
            moved = [replace(memory.right, start=memory.right.start + int(x)) for x in shifts if x]
            found += _best(fit, side, pull, ks, moved)
        yield found


def pitches(fit: Fit, side: int, windows: list[Array]) -> Iterator[list[Reading]]:
    """The right address for the first run of a tile, and any pitch from there on."""
    memory, lines, pull = fit.sides[side].memory, fit.sides[side].lines, fit.pull(side)
    limit, ks = _limit(fit.own[side].values), windows[0]
    runs, along, template = (lines, ks, pull[:, ks])
    if not memory.lines_are_runs:
        runs, along, template = ks, lines, template.T
    runs, near = runs[:_PITCH_RUNS], along < along[0] + _PITCH_RUN_LENGTH
    rows = np.zeros((len(runs), np.ptp(along[near]) + 1), np.float32)
    rows[:, along[near] - along[0]] = _scaled(template[: len(runs), near], _limit(template))
    count = 2 * max(memory.pitch, fit.k, fit.patch.product.shape[1], _TILE_SIDES[-2]) + 1
    origins = {int(runs[0]) // x * x for x in _TILE_SIDES[:6]}
    if memory.name == "A" and runs[0] - fit.patch.first_row < _TILE_SIDES[-2]:
        origins.add(fit.patch.first_row if memory.lines_are_runs else 0)
    found = []
    for origin in sorted(origins):
        distances = runs - origin
        if distances[-1] <= 0 or not fit.patch.search.affords(count * rows.size // 8):
            continue
        start = memory.right.start + origin * memory.pitch
        first = start + int(along[0])
        values = memory.span(first, first + int(distances[-1]) * count + rows.shape[1])
        candidates = sliding_window_view(_scaled(values, limit), rows.shape[1])
        scores = sum(
            np.einsum("px,x->p", candidates[::distance][:count], row)
            for distance, row in zip(distances, rows, strict=True)
            if distance > 0
        )
        walks = [Walk(int(x), origin) for x in _highest(np.asarray(scores)) if x != memory.pitch]
        readings = [_along_runs(memory, start, walk) for walk in walks]
        found += _best(
            fit, side, pull, ks[: None if memory.lines_are_runs else len(runs)], readings
        )
    yield found


def repeated_along_k(memory: Memory, reading: Reading, ks: Array, last: Reading) -> list[Reading]:
    """A reading that was found at `ks`, as a loop over chunks of K would repeat it.

    `last` is the reading of the K indices just before.
    """
    step, own_step = reading.ks.step, memory.right.ks.step
    first = reading.ks.origin if step != own_step else round(int(ks[0]) / FRACTAL) * FRACTAL
    lengths = {align(int(ks[-1]) - first - FRACTAL // 2, FRACTAL), *_TILE_SIDES}
    start = reading.start + int(reading.ks(np.array(first)))
    found = []
    for length in (x for x in lengths if 0 < x < memory.shape[1] and first % x == 0):
        jumps = {length * own_step} if step != own_step else {0}
        if step == own_step and first and reading.lines == last.lines:
            jumps.add(start - last.start - int(last.ks(np.array(first - length))))
            jumps.add((start - memory.right.start) * length // first)
        walks = (Walk(step, first, length, jump) for jump in jumps if jump != length * step)
        found += [Reading(start, reading.lines, walk) for walk in walks]
    return found


def repeated_along_lines(memory: Memory, reading: Reading, first: int) -> list[Reading]:
    """A reading that was found from line `first` on, as a loop over tiles would repeat it."""
    step, own_step = reading.lines.step, memory.right.lines.step
    if reading.lines.period:
        return []
    if step != own_step:
        origin = reading.lines.origin
        walks = [Walk(step, origin, x, x * own_step) for x in _TILE_SIDES if origin % x == 0]
        return [replace(reading, lines=walk) for walk in walks]
    # A shift that grows by as much with each tile, from none in the first.
    origin = np.array(reading.ks.origin)
    shift = reading.start - memory.right.start - int(memory.right.ks(origin))
    return [
        replace(reading, start=reading.start - shift, lines=Walk(step, 0, x, x * step + more))
        for x in {*_TILE_SIDES, first // FRACTAL * FRACTAL}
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


def _moved(memory: Memory, lines: int) -> Reading:
    return replace(memory.right, start=memory.right.start + lines * memory.right.lines.step)


def _along_runs(memory: Memory, start: int, walk: Walk) -> Reading:
    if memory.lines_are_runs:
        return Reading(start, walk, memory.right.ks)
    return Reading(start, memory.right.lines, walk)


def _best(fit: Fit, side: int, pull: Array, ks: Array, readings: list[Reading]) -> list[Reading]:
    """The reading that fits a window best, now without clipping. It may fit only part of it."""
    if not readings:
        return []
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
    return np.asarray(np.fmin(np.fmax(values / limit, -1), 1), np.float32)


def _highest(scores: Array) -> Array:
    """Where the highest few scores are."""
    # A sample gives a floor under them, which spares sorting all the others.
    floor = np.sort(scores[:: 1 + len(scores) // 2048])[-_PEAKS:][0]
    high = np.flatnonzero(scores >= floor)
    return high[np.argsort(-scores[high], kind="stable")[:_PEAKS]]
