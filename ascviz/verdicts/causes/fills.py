"""Outputs that do not follow the product: never written, or held at a limit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...hardware import FORMATS, FRACTAL, Array
from ..compare import HALVES
from ..evidence import Window
from .account import Account, finite, says
from .patch import Patch

# So many equal values are no accident.
_MANY = 4
# A running sum seldom passes this many times the root of its squared terms.
_REACH = 4


def unwritten(patch: Patch) -> Iterator[Account]:
    """One value throughout, or the bias alone."""
    product, held = patch.product, patch.window.actual[patch.open]
    value = float(held[0]) + 0.0
    if value in (0, -1) or np.isnan(value) or len(held) >= _MANY:
        yield _filled(patch, value)
    if product.epilogue.bias is not None or product.epilogue.late_bias is not None:

        def bias_alone(window: Window) -> Array:
            sums = np.zeros(window.sums.shape) + product.bias_at(window.rows, window.cols)
            return product.finish(sums, window.rows, window.cols)

        yield Account(says("tile-missing", "the outputs hold only the bias"), bias_alone)


def _filled(patch: Patch, value: float) -> Account:
    words = f"the outputs hold {value:g}, as if never written"
    if np.isnan(value) and (k := patch.product.k) % FRACTAL:
        words += f"; a NaN in the padding past K = {k:,} does the same"
    bits = 0 if value == 0 or np.isnan(value) else 8
    return Account(
        says("tile-missing", words),
        lambda window: np.full(window.sums.shape, value),
        bits,
        is_scattered=True,
        is_exact=True,
    )


def saturated(patch: Patch) -> Iterator[Account]:
    """The other overflow mode, or outputs cut off at a limit, as by a narrower type on the way."""
    evidence, window = patch.search.evidence, patch.window
    product, top = patch.product, evidence.format.max
    if evidence.saturate and not evidence.format.is_integer:
        yield Account(
            says("saturation", "overflow gave inf, as if saturation mode were off"),
            lambda x: np.where(np.abs(x.exact) > top, x.exact * np.inf, x.exact),
            is_scattered=True,
        )
    elif not evidence.format.is_integer:
        words = f"overflow gave {top:g} instead of inf, and NaN gave 0, as in saturation mode"
        yield Account(
            says("saturation", words),
            lambda x: np.clip(np.nan_to_num(x.exact), -top, top),
            is_scattered=True,
        )
        if evidence.format in HALVES and _REACH * np.sqrt(window.squares.max()) > top:
            stopped = f"partial sums stopped at {top:g}, as in saturation mode"
            yield Account(says("saturation", stopped), partial(_saturating, top))
        if not np.isfinite(window.sums).all():
            most = product.dtype.max
            clean = replace(
                product,
                read_a=lambda x: np.nan_to_num(product.read_a(x), posinf=most, neginf=-most),
                read_b=lambda x: np.nan_to_num(product.read_b(x), posinf=most, neginf=-most),
            )
            yield Account(
                says("saturation", words),
                lambda x: np.clip(clean.exact(x.rows, x.cols), -top, top),
            )

    held = finite(window.actual)[patch.open]
    limit = float(np.median(np.abs(held)))
    is_a_types = limit > 9 and any(limit in (x.max, -x.min) for x in FORMATS.values())
    has_less = len(held) >= _MANY and (np.abs(window.actual) < limit).any()
    if limit and (is_a_types or has_less):
        low = held.min() if held.min() <= 1 - limit else -limit
        high = held.max() if held.max() >= limit - 1 else limit
        yield Account(
            says("saturation", f"the outputs were clipped at {limit:g}"),
            lambda x: np.clip(x.exact, low, high),
            0 if is_a_types else 8,
            is_scattered=True,
        )


def _saturating(top: float, window: Window) -> Array:
    """An accumulator that is clipped after each fractal of K."""
    product, at = window.product, (window.rows, window.cols)
    sums, a = np.zeros(window.sums.shape) + product.bias_at(*at), product.a_rows(window.rows)
    for index, own in product.groups(window.rows):
        b = product.b_cols(window.cols, index)
        for k in range(0, product.k, FRACTAL):
            sums[own] = np.clip(sums[own] + a[own, k : k + FRACTAL] @ b[k : k + FRACTAL], -top, top)
    return product.finish(sums, *at)
