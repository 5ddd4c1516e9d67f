"""Another batch's or expert's operand, and scales or a bias taken from the wrong place."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...hardware import FRACTAL, Array
from ..evidence import Product, Window
from .account import Account, Claim, Place, finite, span
from .epilogues import changed
from .patch import Patch

_TABLES = {
    "scale": ("scale-index", "scale"),
    "row_scale": ("scale-index", "pertoken_scale"),
    "bias": ("bias", "bias"),
    "late_bias": ("bias", "bias"),
}
# How far an index may move for each line: 0 for a broadcast, 2 for a misjudged type.
_STEPS = 1, 0, 2


def other_groups(patch: Patch) -> Iterator[Account]:
    """The B that fits a few outputs best, with its own scales and bias or with the right ones."""
    product, own = patch.product, patch.index_of_b
    if len(product.b) == 1:
        return
    a, cols = product.a_rows(patch.rows[:2]), patch.cols[:8]
    seen = (patch.sums - patch.bias)[:2, :8]
    misfits = [
        np.nansum(np.abs(a @ product.b_cols(cols, index) - seen)) for index in range(len(product.b))
    ]
    for index in sorted({int(np.argmin(misfits)), own - 1, own + 1} & {*range(len(product.b))}):
        if index != own:
            other = replace(product, b_of_row=np.full(len(product.b_of_row), index))
            yield _using(product, other, other, index)
            yield _using(product, other, product, index)


def _using(product: Product, of_b: Product, of_tables: Product, index: int) -> Account:
    def predict(window: Window) -> Array:
        at = window.rows, window.cols
        sums = of_b.sums(*at) - of_b.bias_at(*at) + of_tables.bias_at(*at)
        return of_tables.finish(sums, *at)

    def claims(place: Place) -> list[Claim]:
        where = str(place)
        if len(place.cols) == place.shape[1] and len(place.rows) > 1:
            where = f"rows {span(place.rows)}"
        first, last = product.b_of_row[[place.rows[0], place.rows[-1]]]
        right = f"{first}" if first == last else "their own"
        what = "the B of batch" if product.group_word == "batch" else product.group_word
        return [Claim("wrong-operand", f"{where} used {what} {index}, not {right}")]

    return Account(claims, predict, float(np.log2(len(product.b))))


@dataclass(frozen=True, eq=False)
class Lookup:
    """The step `name` took element start + step * line of `source`, for each line along `axis`."""

    product: Product
    name: str
    source: str
    axis: int
    start: int
    step: int

    def predict(self, window: Window) -> Array:
        at, flat = (window.rows, window.cols), getattr(self.product.epilogue, self.source).ravel()
        places = np.expand_dims(self.start + self.step * np.asarray(at[self.axis]), 1 - self.axis)
        offset, gain = _response(self.product, self.name, window)
        predicted = self.product.activate(offset + gain * flat.take(places, mode="clip"), *at)
        # What lies just outside the table is not known.
        is_outside = (places == -1) | (places == len(flat))
        return np.where(is_outside & (np.ptp(places) > 1), window.actual, predicted)

    def claims(self, place: Place) -> list[Claim]:
        (cause, name), source = _TABLES[self.name], _TABLES[self.source][1]
        lines, word = (place.rows, place.cols)[self.axis], ("row", "column")[self.axis]
        table = getattr(self.product.epilogue, self.source)
        first, group = self.start + self.step * lines[0], ""
        if table.ndim == 2 and len(table) > 1:
            group, first = f"{first // table.shape[1]}, ", first % table.shape[1]
        used = span(range(first, first + self.step * (len(lines) - 1) + 1))
        used += f":{self.step}" if self.step > 1 else ""
        words = f"{word}{'s' if len(lines) > 1 else ''} {span(lines)} took {source}[{group}{used}]"
        if self.step and self.axis != (self.name != "row_scale"):
            words += f", so {name} ran along the wrong axis"
        elif source != name:
            words += f" in place of {name}"
        spans_the_rest = len((place.cols, place.rows)[self.axis]) == place.shape[1 - self.axis]
        return [Claim(cause, words if spans_the_rest and place.is_full else place.saying(words))]


def misindexed(patch: Patch) -> Iterator[Account]:
    """Measure the value that each row or column used, and look that run up in the stated tables."""
    product, epilogue = patch.product, patch.product.epilogue
    stated = [name for name in _TABLES if getattr(epilogue, name) is not None]
    for name in stated:
        offset, gain = _response(product, name, patch.window)
        weights = finite(np.isfinite(patch.scaled) / patch.window.size**2)
        for axis, lines in enumerate(patch.at):
            norms = (weights * gain * gain).sum(1 - axis)
            used = finite((weights * gain * finite(patch.scaled - offset)).sum(1 - axis) / norms)
            for source in (x for x in stated if _TABLES[x][0] == _TABLES[name][0]):
                flat = getattr(epilogue, source).ravel()
                for step in _STEPS:
                    start = _start(flat, used[:FRACTAL], step * lines[:FRACTAL])
                    lookup = Lookup(product, name, source, axis, start, step)
                    yield Account(lookup.claims, lookup.predict, np.log2(len(flat)) + 4 + step % 2)


def _start(flat: Array, values: Array, offsets: Array) -> int:
    """Where in a table most of these values lie, at these offsets."""
    starts = np.arange(-1 if np.ptp(offsets) else 0, len(flat)) - offsets[0]
    gaps = np.abs(flat.take(starts[:, None] + offsets, mode="clip") - values)
    return int(starts[np.sqrt(gaps).sum(axis=1).argmin()])


def _response(product: Product, name: str, window: Window) -> tuple[Array, Array]:
    """What the activation is given, as offset + gain * the value that step `name` uses."""
    at, table = (window.rows, window.cols), getattr(product.epilogue, name)
    bare = window.sums - product.bias_at(*at)
    with_0, with_1 = (
        other.scaled(bare + other.bias_at(*at), *at)
        for other in (changed(product, **{name: np.full(table.shape, x)}) for x in (0.0, 1.0))
    )
    return with_0, with_1 - with_0
