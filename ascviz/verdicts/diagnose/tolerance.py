"""An rtol and atol for a user's own test."""

from dataclasses import dataclass

import numpy as np

from ...hardware import Array, ulp
from ...wording import counted, first_few
from .scan import SuspectScan

# A row that needs this many times the median row's atol would blind a test to all the others.
_OUTLIER = 16


@dataclass(frozen=True)
class Tolerance:
    """For `np.allclose(actual, golden, rtol, atol)`, with a golden that may be rounded too.

    Attributes:
        outlier_rows: Rows far larger than the rest, which need `outlier_atol` in place of `atol`.
    """

    rtol: float
    atol: float
    outlier_rows: tuple[int, ...] = ()
    outlier_atol: float | None = None

    def __str__(self) -> str:
        said = f"rtol={self.rtol:g}, atol={self.atol:g}"
        if rows := self.outlier_rows:
            said += f", but atol={self.outlier_atol:g} for {counted(len(rows), 'far larger row')}"
            said += f" ({first_few(rows)})"
        return said


def row_atols(scan: SuspectScan) -> Array:
    """Twice the bound, since the golden is often summed and stored in the same precision."""
    format, margins = scan.evidence.format, scan.row_margins
    if format.is_integer:
        return np.asarray(np.ceil(2 * (margins + scan.rate * format.max)))
    return np.asarray(2 * (margins + ulp(0.0, format)) + (scan.slack or 0))


def tolerance_of(scan: SuspectScan) -> Tolerance:
    evidence, atols = scan.evidence, row_atols(scan)
    if evidence.format.is_integer:
        return Tolerance(0, float(atols.max()))
    conversions = 4 if evidence.rounding.truncates else 2
    rtol = _round_up(2 * scan.rate + conversions * evidence.format.unit_roundoff)
    live = atols[scan.row_margins > 0]
    # The lower median, so that one large row of two is an outlier.
    is_outlier = atols > _OUTLIER * (np.sort(live)[(len(live) - 1) // 2] if len(live) else np.inf)
    atol = _round_up(atols[~is_outlier].max())
    if not is_outlier.any():
        return Tolerance(rtol, atol)
    return Tolerance(rtol, atol, tuple(np.flatnonzero(is_outlier).tolist()), _round_up(atols.max()))


def _round_up(value: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (np.floor(np.log10(value)) - 1)
    return float(f"{np.ceil(value / unit) * unit:.2g}") if unit else float(value)
