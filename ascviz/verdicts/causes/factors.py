"""The right value times a factor, or plus an offset, for all outputs or for each row or column."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...activations import ACTIVATIONS
from ...hardware import Array
from ...sampling import evenly
from ..evidence import Product, Window
from .account import Account, Claim, Place, finite
from .epilogues import ACTIVATION_ROUNDINGS, changed, shown_activations
from .patch import Patch, scaled_from

_ALL, _ROW, _COLUMN = "all", "row", "column"
# Pairs of what has a factor of its own and what has an offset, the simplest first.
_FORMS = (
    ((_ALL,), None),
    ((), _ALL),
    ((), _COLUMN),
    ((_COLUMN,), None),
    ((_ROW,), None),
    ((), _ROW),
    ((_ALL,), _COLUMN),
    ((_ROW, _COLUMN), None),
    ((_COLUMN,), _COLUMN),
    ((_ROW, _COLUMN), _COLUMN),
)
_AXES = {_ALL: None, _ROW: 1, _COLUMN: 0}
_TURNS, _BAND = 24, 128
_FAR_BELOW = 100
# A factor that leaves this share of the outputs is a fill in disguise.
_NOTHING = 1e-4
# An activation hides many outputs of a column, so its numbers are fitted to this many rows.
_ACTIVATED_ROWS = 128


@dataclass(frozen=True)
class Numbers:
    """given * row_factor * column_factor + offset, as arrays that broadcast against a window."""

    row_factor: Array
    column_factor: Array
    offset: Array

    def applied(self, given: Array) -> Array:
        return np.asarray(given * self.row_factor * self.column_factor + self.offset)


@dataclass(frozen=True, eq=False)
class Form:
    """One of `_FORMS`, fitted to a patch. `product` has the activation that follows it."""

    patch: Patch
    product: Product
    seen: Array
    factors: tuple[str, ...]
    offset: str | None
    activation: str | None

    @property
    def count(self) -> int:
        """How many numbers the patch must fix."""
        sizes = {_ALL: 1, _ROW: len(self.patch.rows), _COLUMN: len(self.patch.cols), None: 0}
        return sum(sizes[x] for x in (*self.factors, self.offset))

    @property
    def is_distinct(self) -> bool:
        """Whether the patch can tell this form from faults that would look like it."""
        if self.factors:
            return self._needs_its_factors()
        if self.offset != _ALL:
            return True
        # On one-signed operands, a few terms lost or gained move all outputs by nearly as much.
        window, k = self.patch.window, self.product.k
        mean = np.mean(window.sums) / k
        terms = abs(self.near.offset.item() / np.mean(self.product.gain_at(*self.patch.at)) / mean)
        scatter = np.sqrt(terms * max(np.mean(window.squares) / k - mean**2, 0))
        return not (1 <= terms < k / 2 and scatter < np.mean(window.bound))

    def _needs_its_factors(self) -> bool:
        """Whether offsets for the same lines would do clearly worse, with or without the product.

        If they would not, the outputs hardly vary, and many faults look like factors.
        """
        given = self.product.scaled(self.patch.window.sums, *self.patch.at)
        known = np.isfinite(self.seen - given)
        left = np.sum((self.seen - self.near.applied(given))[known] ** 2)
        kept = np.abs(self.near.applied(given) - self.near.offset)
        if np.median(kept) < _NOTHING * np.abs(finite(self.seen)).mean():
            return False
        for rest in (self.seen - given, self.seen):
            rest = np.where(known, rest, 0)
            for kind in filter(None, (*self.factors, self.offset)):
                rest = (rest - _ratio(rest, 1, known, _AXES[kind])) * known
            if np.sum(rest**2) <= 2 * left + 1e-20 * np.sum(self.seen[known] ** 2):
                return False
        return True

    @cached_property
    def near(self) -> Numbers:
        one = np.ones((1, 1))
        return self._fitted(self.patch.window, self.seen, Numbers(one, one, 0 * one), {*_AXES})

    @cached_property
    def far(self) -> Numbers:
        """For all of C: each row from the patch's columns, and each column from its rows."""
        patch, (m, n) = self.patch, self.product.shape
        by_row = by_column = self.near
        if _ROW in (*self.factors, self.offset):
            by_row = self._refitted(np.arange(m), patch.cols, self.near, _ROW)
        if _COLUMN in (*self.factors, self.offset):
            rows, start = patch.rows, self.near
            if self.product.epilogue.activation is not None:
                own = np.array(patch.search.rows_with(rows[0]))
                rows = np.union1d(rows, evenly(own, _ACTIVATED_ROWS))
                start = replace(start, row_factor=np.broadcast_to(by_row.row_factor, (m, 1))[rows])
            by_column = self._refitted(rows, np.arange(n), start, _COLUMN)
        offset = (by_row if self.offset == _ROW else by_column).offset
        return Numbers(by_row.row_factor, by_column.column_factor, offset)

    def _refitted(self, rows: Array, cols: Array, start: Numbers, line: str) -> Numbers:
        """For each of the rows or of the columns, a band of them at a time."""
        axis, found = int(line == _COLUMN), []
        lines = (rows, cols)[axis]
        for band in np.split(lines, range(_BAND, len(lines), _BAND)):
            window = self.patch.search.evidence.window(*((rows, band) if axis else (band, cols)))
            numbers = self._fitted(window, scaled_from(window, self.product), start, {line})
            found.append([np.broadcast_to(x, window.sums.shape) for x in vars(numbers).values()])
        row_factor, column_factor, offset = (
            np.concatenate(x, axis) for x in zip(*found, strict=True)
        )
        return Numbers(row_factor[:, :1], column_factor[:1], offset[:1] if axis else offset[:, :1])

    def restated(self) -> Product:
        """The product with these numbers among its scales and its bias."""
        old, (m, n) = self.product.epilogue, self.product.shape
        rows = np.broadcast_to(self.far.row_factor, (m, 1))[:, 0]
        cols, offset = (
            np.broadcast_to(x, (1, n)) for x in (self.far.column_factor, self.far.offset)
        )
        return changed(
            self.product,
            scale=cols if old.scale is None else cols * old.scale,
            row_scale=rows if old.row_scale is None else rows * old.row_scale,
            late_bias=offset if old.late_bias is None else offset + cols * old.late_bias,
        )

    def predict(self, window: Window) -> Array:
        at = window.rows, window.cols
        numbers = self.near
        if window is not self.patch.window:
            whole = (np.broadcast_to(x, self.product.shape) for x in vars(self.far).values())
            numbers = Numbers(*(x[at[0]][:, at[1]] for x in whole))
        return self.product.activate(numbers.applied(self.product.scaled(window.sums, *at)), *at)

    def _fitted(self, window: Window, seen: Array, start: Numbers, free: set[str]) -> Numbers:
        """Weighted least squares, for the numbers of the `free` kinds in turn."""
        given = self.product.scaled(window.sums, window.rows, window.cols)
        known = np.isfinite(seen - given)
        given, seen = np.where(known, given, 0), np.where(known, seen, 0)
        weights = finite(known / (window.size + np.abs(given)) ** 2)
        rows, cols, offset = start.row_factor, start.column_factor, start.offset
        own = next((x for x in self.factors if x != _ROW), None)
        takes_turns = len(free) > 1 and len(self.factors) + bool(self.offset) > 1
        for _ in range(_TURNS if takes_turns else 1):
            if own in free and self.offset in free:
                # With its mean taken out, a column's factor does not depend on its offset.
                terms = given * rows
                cols = _ratio(seen, terms - _ratio(terms, 1, weights, 0), weights, _AXES[own])
            elif own in free:
                cols = _ratio(seen, given * rows, weights, _AXES[own])
            if self.offset in free:
                offset = _ratio(seen - given * rows * cols, 1, weights, _AXES[self.offset])
            if _ROW in self.factors and _ROW in free:
                rows = _ratio(seen - offset, given * cols, weights, 1)
        if self.offset == _COLUMN and _COLUMN in free:
            # A column that the activation hides wholly lies far below zero.
            offset = np.where(known.any(axis=0), offset, -_FAR_BELOW * np.abs(window.size).max())
        return Numbers(rows, cols, offset)

    def claims(self, place: Place) -> list[Claim]:
        epilogue, numbers = self.product.epilogue, self.near
        steps, arguments = [], []
        if self.factors == (_ALL,):
            steps.append(f"times {numbers.column_factor.item():.6g}")
            arguments.append(f"scale={numbers.column_factor.item():.6g}")
        elif self.factors:
            steps.append("times a factor for each " + " and one for each ".join(self.factors))
            arguments += ["pertoken_scale=" if x == _ROW else "scale=" for x in self.factors[::-1]]
        if self.offset == _ALL:
            steps.append(f"plus {numbers.offset.item():.6g}")
        elif self.offset:
            steps.append(f"plus a value for each {self.offset}")
            arguments += ["bias="] if self.offset == _COLUMN else []
        if self.activation:
            steps.append(f"then through {self.activation}")
            arguments.append(f'activation="{self.activation}"')
        words = f"the product is intact, {', '.join(steps)}"

        has_bias = epilogue.bias is not None or epilogue.late_bias is not None
        has_scale = epilogue.scale is not None or epilogue.row_scale is not None
        cause, rest = "epilogue", f"; state that with {' and '.join(arguments)}"
        if has_scale and self.factors:
            rest = ", beyond the scales that were stated"
        elif not self.factors and not self.activation:
            if self.offset == _ALL:
                cause, rest = "stale-output", ", as if C held that and was not zeroed"
            elif self.offset == _ROW:
                cause, rest = "bias", ", as from a bias along the wrong axis"
            else:
                cause, rest = "bias", ": the wrong bias" if has_bias else rest
        return [Claim(cause, place.saying(words + rest))]


def factors(patch: Patch) -> Iterator[Account]:
    """Each form that the patch has enough outputs to test, before any activation."""
    epilogue = patch.product.epilogue
    has_bias = epilogue.bias is not None or epilogue.late_bias is not None
    for name in (None, *shown_activations(patch)):
        product = changed(patch.product, activation=ACTIVATIONS[name]) if name else patch.product
        seen = scaled_from(patch.window, product) if name else patch.scaled
        for kinds, offset in _FORMS:
            if offset == _ROW and not has_bias:
                continue
            form = Form(patch, product, seen, kinds, offset, name)
            if np.isfinite(seen).sum() >= max(2 * form.count, 8) and form.is_distinct:
                roundings = 1 + len(kinds) + ACTIVATION_ROUNDINGS * bool(name)
                restated = None if offset == _ROW else form.restated
                yield Account(
                    form.claims, form.predict, 16, form.count, roundings, restated=restated
                )


def _ratio(y: Array, x: Array | float, weights: Array, axis: int | None) -> Array:
    """The factor that takes x nearest to y, along an axis."""
    along, norm = ((weights * x * z).sum(axis, keepdims=True) for z in (y, x))
    return finite(along / norm)
