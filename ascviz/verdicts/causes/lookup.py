"""Where does this value belong in C? Runs of outputs, looked up in the exact result and back."""

import numpy as np

from ...hardware import FRACTAL, Array, ulp
from ..evidence import Window
from .account import finite
from .search import Search

RUN = 8
_BAND = 2**17
# A run must be this unlikely to turn up by chance, in bits, before a match counts.
_SPARE_BITS = 6
# The exact result is kept in float32.
_STORAGE_ERROR = 2.0**-16


def shifts(search: Search, window: Window, chosen: Array, less: Array | float = 0.0) -> Array:
    """How far on in flat C the chosen outputs belong, `less` something. The nearest come first."""
    places = (np.asarray(window.rows)[:, None] * search.shape[1] + window.cols)[chosen]
    values, format = (window.actual - less)[chosen], window.output.format
    if not len(places) or not np.isfinite(values).all():
        return np.zeros(0, int)
    # The rounding errors are those of the source, which is not known yet.
    radii = np.full(len(values), 2 * np.median(window.margin))
    if window.seen.slack is not None:
        radii += window.seen.slack[chosen]
    if not format.is_integer or window.margin.any():
        radii += ulp(window.actual[chosen], format) + _STORAGE_ERROR * np.abs(values)
    search.affords(search.open.size // 8)
    found = _matches(search.expected.ravel(), places - places[0], values, radii) - places[0]
    return np.asarray(found[np.argsort(np.abs(found), kind="stable")])


def source_of(search: Search, row: int, col: int, longest: int = FRACTAL) -> int | None:
    """The flat place in C where the run that starts at this output belongs, if that is clear."""
    m, n = search.shape
    if not (0 <= row < m and 0 <= col < n):
        return None
    window = search.evidence.window(np.array([row]), np.arange(col, min(col + longest, n)))
    if not window.suspect[0, :RUN].any():
        return row * n + col
    # Outputs that hardly differ take a longer run to identify.
    values = finite(window.actual)
    step = finite(window.bound).mean() + ulp(values, window.output.format).mean()
    bits = np.log2(1 + 2 * np.abs(values - np.median(values)).mean() / step)
    length = (np.log2(m * n) + _SPARE_BITS) / bits
    if length > values.size:
        return None
    found = shifts(search, window, window.present & (np.arange(values.size) < max(length, RUN)))
    return row * n + col + int(found[0]) if len(found) else None


def written_at(search: Search, place: int) -> int | None:
    """Where in the output the run that belongs at this flat place is."""
    (m, n), evidence = search.open.shape, search.evidence
    row, col = divmod(place, n)
    if row >= m:
        return None
    window = evidence.window(np.array([row]), np.arange(col, min(col + RUN, n)))
    values, band = window.exact[0], max(_BAND // n, 1)
    for top in sorted(range(0, m, band), key=lambda x: abs(x + band / 2 - row))[:2]:
        flat = evidence.actual(slice(top, top + band), slice(None)).ravel()
        if len(found := _matches(flat, np.arange(len(values)), values, window.bound[0])):
            return int(top * n + found[0])
    return None


def _matches(flat: Array, offsets: Array, values: Array, radii: Array) -> Array:
    """The places from which `flat` holds these values, give or take, at these offsets."""
    # In the type of `flat`, so that it is not widened for each comparison.
    low, high = (x.astype(flat.dtype) for x in (values - radii, values + radii))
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
