"""A small part of C in which the kernel probably did one thing, and the trial of accounts on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...hardware import FRACTAL, Array, ulp
from ...sampling import scattered
from ..evidence import Product, Window, crossing
from .account import Account, finite
from .memory import OperandMemory
from .search import Search

# The share of a patch that an account may miss, since it moves the rounding errors too.
STRAYS = 0.03
_SAMPLE = 48
_MOST_SHARED = 3
# An account picked with more bits than this can come close by luck.
_MANY_CHOICES = 9
# What an account must explain beyond the cost of picking it, and in each output to end the search.
_SPARE_BITS, _CONVINCING_BITS = 6, 3


@dataclass(frozen=True)
class AccountTrial:
    """An account that reproduces a patch, and by how many bits that is more than chance."""

    account: Account
    patch: "Patch"
    bits: float
    loosely: bool = False

    @property
    def is_convincing(self) -> bool:
        outputs = int(self.patch.window.suspect.sum())
        return not self.loosely and outputs >= FRACTAL and self.bits > _CONVINCING_BITS * outputs

    def beats(self, earlier: "AccountTrial") -> bool:
        """Measurements come in the order of how plain their accounts are. Ties go to the first."""
        same = self if self.patch is earlier.patch else earlier.patch.trial(self.account)
        if same is None:
            return False
        lead = same.bits - earlier.bits
        if not (self.account.fitted or earlier.account.fitted):
            lead += _CONVINCING_BITS * (self.others - earlier.others)
        return lead > _SPARE_BITS / 2

    @cached_property
    def others(self) -> int:
        """How many it reproduces of a sample of all the open suspects."""
        search = self.patch.search
        rows, cols = (scattered(np.flatnonzero(search.open.any(axis)), _SAMPLE) for axis in (1, 0))
        return int(np.count_nonzero(self.fits(rows, cols) & crossing(search.open, rows, cols)))

    def fits(self, rows: Array, cols: Array) -> Array:
        """Where it reproduces the output. One that was not simulated is taken at its word."""
        if self.account.predict is None:
            return np.ones((len(rows), len(cols)), bool)
        account, window = self.account, self.patch.search.evidence.window(rows, cols)
        fits = ~account.misses(window, self.account.predict(window), self.loosely)
        if account.overruns and not account.overruns(*self.patch.at).any():
            fits |= account.overruns(rows, cols)
        return fits


@dataclass(frozen=True, eq=False)
class Patch:
    """Where some rows that meet one B cross some columns."""

    search: Search
    rows: Array
    cols: Array

    @property
    def product(self) -> Product:
        return self.search.product

    @property
    def at(self) -> tuple[Array, Array]:
        return self.rows, self.cols

    @cached_property
    def window(self) -> Window:
        window = self.search.evidence.window(*self.at)
        # Many patches live at once, and only these two need their operands as float64.
        _ = window.squares, window.terms
        window.factors.clear()
        return window

    @property
    def open(self) -> Array:
        return np.asarray(crossing(self.search.open, *self.at))

    @property
    def index_of_b(self) -> int:
        return int(self.product.b_of_row[self.rows[0]])

    @cached_property
    def first_row(self) -> int:
        """Where this batch's or expert's rows start."""
        return self.search.rows_with(self.rows[0]).start

    @property
    def memories(self) -> tuple[OperandMemory, OperandMemory]:
        return self.search.memory_of_a, self.search.memory_of_b(self.index_of_b)

    @property
    def bias(self) -> Array:
        return np.broadcast_to(self.product.bias_at(*self.at), self.window.sums.shape)

    @cached_property
    def scaled(self) -> Array:
        """What the stated activation was given, going by the output. NaN where that is lost."""
        return scaled_from(self.window, self.product)

    @cached_property
    def sums(self) -> Array:
        """The accumulators, likewise."""
        product = self.product
        start = product.scaled(np.zeros(self.scaled.shape), *self.at)
        sums = (self.scaled - start) / product.gain_at(*self.at)
        return np.where(sums > 0, sums, np.nan) if product.epilogue.relu else np.asarray(sums)

    @cached_property
    def usable(self) -> Array:
        return np.asarray(np.isfinite(self.sums - self.window.sums))

    @cached_property
    def variety(self) -> float:
        """The share of the outputs that are not repeats. Equal ones are one piece of evidence."""
        pairs = finite(self.window.exact) + 1j * finite(self.window.actual)
        return len(np.unique(pairs)) / pairs.size

    def trial(self, account: Account) -> AccountTrial | None:
        """None unless the account reproduces the patch, and by more than luck."""
        window = self.window
        if account.predict is None:
            return AccountTrial(account, self, 0)
        predicted, count = account.predict(window), int(window.present.sum())
        gained = self._first_misfit - self._misfit(predicted)
        if gained <= 0:
            return None
        bits = gained * self.variety * (1 - account.fitted / count) - account.bits - account.fitted
        # Hundreds of accounts are tried, and one of them will fit a lone output.
        spare = _SPARE_BITS * (2 if window.suspect.sum() < 4 else 1)
        if bits < spare * bool(account.bits or account.fitted):
            return None
        for loosely in (False, True):
            misses = account.misses(window, predicted, loosely)
            is_close = not loosely or self._removes_most(predicted, account)
            keeps_suspects = (misses & window.suspect).sum() <= 3 * STRAYS * window.suspect.sum()
            if misses.sum() <= STRAYS * count and keeps_suspects and is_close:
                return AccountTrial(account, self, bits, loosely)
        return None

    def _removes_most(self, predicted: Array, account: Account) -> bool:
        """Whether the errors shrink to what is clearly another, smaller matter."""
        window = self.window
        before, after = (finite(window.actual - x) for x in (window.exact, predicted))
        factor, outputs = 2, 8
        if account.fitted or account.bits > _MANY_CHOICES:
            # Among many choices, one will take away what all the errors share.
            before, factor, outputs = before - np.median(before), 8, 64
        sizes = [np.mean(np.abs(finite(x / window.size))) for x in (before, after)]
        is_smaller = sizes[1] < sizes[0] / factor and before.size >= outputs
        return bool(is_smaller and _is_like_rounding(finite(after / window.size)))

    @cached_property
    def _first_misfit(self) -> float:
        return self._misfit(self.window.exact)

    @cached_property
    def _unit(self) -> Array:
        """A typical rounding error, where the output is small as well as where it is right."""
        window, actual = self.window, finite(self.window.actual)
        margin = np.minimum(finite(window.margin), np.abs(actual).max() / 16)
        return np.asarray(margin / 4 + ulp(actual, window.output.format) / 2)

    def _misfit(self, predicted: Array) -> float:
        """Bits to code the errors: by their squares if small, and by their logarithms if gross."""
        window = self.window
        excess = window.output.excess(window.seen, predicted, window.rounding.truncates)
        return float(np.log2(1 + np.fmin(excess / self._unit, 2.0**24) ** 2).sum() / 2)


def _is_like_rounding(errors: Array) -> bool:
    """Whether rows and columns share no more of these errors than they would of random ones."""
    errors = errors - errors.mean()
    shared = (np.mean(errors.mean(axis) ** 2) * errors.shape[axis] for axis in (0, 1))
    return all(x <= _MOST_SHARED * np.mean(errors**2) for x in shared)


def scaled_from(window: Window, product: Product) -> Array:
    """What `product`'s activation must be given to yield the output. NaN if many values would."""
    actual, format, epilogue = window.actual, window.output.format, product.epilogue
    actual = np.where((format.min < actual) & (actual < format.max), actual, np.nan)
    if epilogue.offset is not None:
        actual = actual - product.per_column(epilogue.offset, window.rows, window.cols)
    if epilogue.activation is None:
        return actual
    return _inverse(epilogue.activation, actual, ulp(finite(actual), format))


def _inverse(rising: Callable[[Array], Array], values: Array, step: Array) -> Array:
    """By bisection, where the values lie clear of the function's level ends and of any dip."""
    reach = 40.0
    low, high = rising(np.sinh(np.array([-reach, reach])))
    found = np.zeros(values.shape)
    for _ in range(36):
        reach /= 2
        found += np.where(rising(np.sinh(found)) < values, reach, -reach)
    return np.where((low + 4 * step < values) & (values < high - 4 * step), np.sinh(found), np.nan)
