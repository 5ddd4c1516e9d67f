"""One pass over all of C, a window at a time, so that memory stays a few bytes an output."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...hardware import Array, ceil_div
from ...progress import track
from ..evidence import Evidence, Factor, Window

# A panel of B, a band of A and a window each take this share of the outputs' count, in elements,
# within limits: smaller ones starve the matrix product, and larger ones gain nothing.
_PANEL = 1 / 8, 2**17, 2**22
_BAND = 1 / 16, 2**16, 2**21
_WINDOW = 1 / 32, 2**15, 2**17


@dataclass(frozen=True, eq=False)
class Scan:
    """The suspects under one account of the rounding, and what else the pass saw.

    Attributes:
        present: How many of the outputs that are due are there.
        worst: The largest score among the suspects.
        rate, row_margins: Each row's margins are at most its value plus `rate` times the result.
        slack: The most that printing can hide, or None.
        unprinted_rows: The rows whose results are all smaller than that, though not all zero.
        overflows, strays: The infinities and NaNs that are explained, and those that are not.
    """

    evidence: Evidence
    suspects: int
    present: int
    worst: float
    rate: float
    row_margins: Array
    slack: float | None
    unprinted_rows: Array
    overflows: int
    strays: int

    @property
    def due(self) -> int:
        product = self.evidence.product
        return int(np.count_nonzero(product.b_of_row >= 0)) * product.shape[1]


def scan(evidence: Evidence) -> Scan:
    """Mark the suspects afresh."""
    m, n = evidence.product.shape
    suspect, row_margins = np.zeros((m, n), bool), np.zeros(m)
    shown, hidden = np.zeros((2, m), bool)
    present = overflows = strays = 0
    worst, rate, slack = 0.0, 0.0, None
    for window in windows(evidence):
        rows, seen, rate = window.rows, window.seen, window.rate
        suspect[rows, window.cols] = marks = window.suspect
        present += int(np.count_nonzero(seen.present))
        if marks.any():
            worst = max(worst, float(np.max(window.excess / window.margin, where=marks, initial=0)))
        sizes = np.abs(window.exact)
        margins = np.fmax.reduce(window.margin - rate * sizes, axis=1)
        row_margins[rows] = np.fmax(row_margins[rows], margins)
        if seen.slack is not None:
            slack = max(slack or 0.0, float(seen.slack.max()))
            shown[rows] |= (seen.present & (sizes > seen.slack)).any(axis=1)
            hidden[rows] |= (seen.present & (window.sums != 0) & (sizes > 0)).any(axis=1)
        if not np.isfinite(seen.values.sum()):
            lost = ~np.isfinite(seen.values) & seen.present
            strays += int(np.count_nonzero(lost & marks))
            overflows += int(np.count_nonzero(lost & ~marks))
    return Scan(
        replace(evidence, suspect=suspect),
        *(int(np.count_nonzero(suspect)), present, worst, rate, row_margins),
        *(slack, np.flatnonzero(hidden & ~shown), overflows, strays),
    )


def gathered(evidence: Evidence, read: Callable[[Window], Array], fill: float | bool) -> Array:
    """Something of every window, as one M x N array. `fill` is for rows that nothing writes."""
    whole = np.full(evidence.product.shape, fill)
    with np.errstate(all="ignore"):
        for window in windows(evidence):
            whole[window.rows, window.cols] = read(window)
    return whole


def windows(evidence: Evidence) -> Iterator[Window]:
    """Windows that cover the rows that are due. Each panel of B is widened only once."""
    product = evidence.product
    (m, n), k = product.shape, product.k
    panel_size, band_size, window_size = (
        int(np.clip(m * n * share, least, most)) for share, least, most in (_PANEL, _BAND, _WINDOW)
    )
    width = ceil_div(n, ceil_div(n, max(1, min(panel_size // k, window_size))))
    height = max(1, min(band_size // k, window_size // width))
    order = np.argsort(product.b_of_row, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(product.b_of_row[order])) + 1)
    jobs = [
        (rows[top : top + height], slice(left, left + width), top == 0)
        for rows in groups
        if product.b_of_row[rows[0]] >= 0
        for left in range(0, n, width)
        for top in range(0, len(rows), height)
    ]
    panel = None
    for rows, cols, is_new in track(jobs, "Diagnosing") if len(jobs) > 1 else jobs:
        if is_new:
            panel = Factor(product.b_cols(cols, product.b_of_row[rows[0]]))
        yield Window.of(product, evidence.output, evidence.rounding, rows, cols, panel)
