"""One pass over all of C, a window at a time, so that memory stays a few bytes an output."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ...hardware import Array, ceil_div
from ...sim import run_all, thread_count
from ..evidence import Evidence, Factor, Index, Window
from .blas import one_blas_thread

R = TypeVar("R")

# Panels of B, bands of A and windows each take this share of the outputs' count, in elements,
# within limits: smaller ones starve the matrix product, and larger ones gain nothing.
_PANEL = 1 / 4, 2**17, 2**22
_BAND = 1 / 8, 2**17, 2**21
_WINDOW = 1 / 32, 2**14, 2**17
_BANDS_A_TASK = 16
# The work, counted in a matmul's products.
_PRODUCTS_A_TERM, _PRODUCTS_AN_OUTPUT = 2, 1000


@dataclass(frozen=True, eq=False)
class SuspectScan:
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


class _Seen(NamedTuple):
    """One window's part of a Scan. Its arrays have a value for each of `rows`."""

    rows: Index
    present: int
    worst: float
    rate: float
    margins: Array
    slack: float | None
    shown: Array | np.bool_ | bool
    hidden: Array | np.bool_ | bool
    overflows: int
    strays: int


def scan(evidence: Evidence) -> SuspectScan:
    """Mark the suspects afresh."""
    m, n = evidence.product.shape
    suspect, row_margins = np.zeros((m, n), bool), np.zeros(m)
    shown, hidden = np.zeros((2, m), bool)
    present = overflows = strays = 0
    worst, rate, slack = 0.0, 0.0, None
    for seen in _each_window(evidence, partial(_marked, suspect)):
        row_margins[seen.rows] = np.fmax(row_margins[seen.rows], seen.margins)
        shown[seen.rows] |= seen.shown
        hidden[seen.rows] |= seen.hidden
        present, worst, rate = present + seen.present, max(worst, seen.worst), seen.rate
        overflows, strays = overflows + seen.overflows, strays + seen.strays
        if seen.slack is not None:
            slack = max(slack or 0.0, seen.slack)
    return SuspectScan(
        replace(evidence, suspect=suspect),
        suspects=int(np.count_nonzero(suspect)),
        present=present,
        worst=worst,
        rate=rate,
        row_margins=row_margins,
        slack=slack,
        unprinted_rows=np.flatnonzero(hidden & ~shown),
        overflows=overflows,
        strays=strays,
    )


def gathered(evidence: Evidence, read: Callable[[Window], Array], fill: float | bool) -> Array:
    """Something of every window, as one M x N array. `fill` is for rows that nothing writes."""
    whole = np.full(evidence.product.shape, fill)

    def write(window: Window) -> None:
        whole[window.rows, window.cols] = read(window)

    for _ in _each_window(evidence, write):
        pass
    return whole


def _marked(suspect: Array, window: Window) -> _Seen:
    seen, sizes = window.seen, np.abs(window.exact)
    suspect[window.rows, window.cols] = marks = window.suspect
    worst = np.max(window.excess / window.margin, where=marks, initial=0) if marks.any() else 0
    lost, is_printed = ~np.isfinite(seen.values) & seen.present, seen.slack is not None
    return _Seen(
        window.rows,
        present=int(np.count_nonzero(seen.present)),
        worst=float(worst),
        rate=window.rate,
        margins=np.fmax.reduce(window.margin - window.rate * sizes, axis=1),
        slack=None if seen.slack is None else float(seen.slack.max()),
        shown=is_printed and (seen.present & (sizes > seen.slack)).any(axis=1),
        hidden=is_printed and (seen.present & (window.sums != 0) & (sizes > 0)).any(axis=1),
        overflows=int(np.count_nonzero(lost & ~marks)),
        strays=int(np.count_nonzero(lost & marks)),
    )


def _each_window(evidence: Evidence, read: Callable[[Window], R]) -> Iterator[R]:
    """Read windows that cover the rows that are due. A thread takes a panel of B at a time."""
    product = evidence.product
    (m, n), k = product.shape, product.k
    cost = m * n * (_PRODUCTS_A_TERM * k + _PRODUCTS_AN_OUTPUT)
    panel_size, band_size, window_size = (
        int(np.clip(m * n * share / thread_count(cost), least, most))
        for share, least, most in (_PANEL, _BAND, _WINDOW)
    )
    width = ceil_div(n, ceil_div(n, max(1, min(panel_size // k, window_size))))
    height = max(1, min(band_size // k, window_size // width))
    order = np.argsort(product.b_of_row, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(product.b_of_row[order])) + 1)
    tasks = [
        (rows[top : top + _BANDS_A_TASK * height], slice(left, left + width))
        for rows in groups
        if product.b_of_row[rows[0]] >= 0
        for left in range(0, n, width)
        for top in range(0, len(rows), _BANDS_A_TASK * height)
    ]

    def work(task: tuple[Array, slice]) -> list[R]:
        rows, cols = task
        output, rounding = evidence.output, evidence.rounding
        with np.errstate(all="ignore"):
            panel = Factor(product.b_cols(cols, product.b_of_row[rows[0]]))
            bands = (rows[top : top + height] for top in range(0, len(rows), height))
            return [read(Window.of(product, output, rounding, x, cols, panel)) for x in bands]

    with one_blas_thread():
        for results in run_all(work, tasks, cost, "Diagnosing"):
            yield from results
