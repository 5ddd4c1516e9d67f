"""Errors that cannot be simulated, since they come from outside the operands. They have a shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...hardware import FRACTAL, Array
from .account import Account, finite, says
from .patch import Patch
from .terms import Pursuit, paddings, stretches_of_k

# Standard errors within which a measured share counts as 0 or as 1.
_SIGMAS = 4
# Those by which it must also stand clear of the share that replaced terms would leave.
_RULED_OUT = 2.3
# Errors below this share of the outputs are more likely lost precision than old contents.
_FAINT = 0.02
_LEAST_OUTPUTS = 16
_NEARLY_FULL = 0.9
# A share is sharp if its standard error is below this.
_SHARP = 0.1
_LEAST_FOR_A_CURVE = 64


@dataclass(frozen=True)
class Share:
    """How much of the product some outputs hold, and the standard error of that.

    Attributes:
        if_replaced: What it would be, had errors of this size replaced terms and not joined them.
    """

    value: float
    error: float
    if_replaced: float
    is_centred: bool

    @classmethod
    def of(cls, product: Array, errors: Array, centred: bool) -> "Share":
        if centred:
            product, errors = product - product.mean(), errors - errors.mean()
        norm = product @ product
        slope = errors @ product / norm
        error = np.linalg.norm((errors - slope * product) * product) / norm
        return cls(1 + slope, error, max(1 - errors @ errors / norm / 2, 0), centred)

    def is_near(self, value: float) -> bool:
        return abs(self.value - value) <= min(_SIGMAS * self.error, 0.5)

    @property
    def is_whole(self) -> bool:
        return self.is_near(1) and self.value - self.if_replaced > _RULED_OUT * self.error


@dataclass(frozen=True, eq=False)
class Residue:
    """Measurements of a patch that no simulation reproduces."""

    patch: Patch

    @cached_property
    def errors(self) -> Array:
        return finite(self.patch.sums - self.patch.window.sums)

    @cached_property
    def is_dense(self) -> bool:
        """Whether nearly all outputs are wrong, and enough of them to measure."""
        usable = self.patch.usable
        return bool((self.patch.open & usable).sum() >= max(_LEAST_OUTPUTS, 0.6 * usable.sum()))

    @cached_property
    def rank(self) -> int | None:
        """That of the error, if it is clearly less than full: each foreign term adds one."""
        patch = self.patch
        if not patch.usable.all():
            return None
        window, gain = patch.window, np.abs(patch.product.gain_at(*patch.at))
        noise = (
            window.bound
            + np.abs(window.actual) * 2.0 ** -(window.output.format.fraction_bits or 60)
        ) / gain
        rows = 1 / (noise.mean(axis=1, keepdims=True) + 1e-300)
        cols = 1 / ((noise * rows).mean(axis=0) + 1e-300)
        strengths = np.linalg.svd(finite(self.errors * rows * cols), compute_uv=False)
        rank = int(np.count_nonzero(strengths > sum(np.sqrt(noise.shape))))
        has_gap = 0 < rank < len(strengths) and strengths[rank - 1] > _SIGMAS * strengths[rank]
        # A square matrix of random numbers is often nearly singular.
        return rank if has_gap and rank < _NEARLY_FULL * max(noise.shape) else None

    @cached_property
    def shares(self) -> list["Share"]:
        """How much of the product the outputs hold, in several measures, the sharpest first.

        Where the outputs hardly differ, only their mean can show whether the product is there.
        """
        usable, window = self.patch.usable, self.patch.window
        found = []
        for sizes in (np.sqrt(window.squares[usable]) + 1e-300, 1.0):
            x, y = window.sums[usable] / sizes, self.errors[usable] / sizes
            found += [Share.of(x, y, centred) for centred in (True, False)]
        return sorted(found, key=lambda x: np.nan_to_num(x.error, nan=np.inf))

    @property
    def may_be_padding(self) -> bool:
        """Whether there are too few lines to show the rank that padding would give."""
        return min(map(len, self.patch.at)) <= -self.patch.product.k % FRACTAL

    @cached_property
    def lost(self) -> Array:
        """The K indices whose right terms the patch clearly lacks."""
        return np.flatnonzero(Pursuit(self.patch).fit.times == 0)

    def account(self) -> Account | None:
        """The cause that the measurements single out, if they do."""
        k, shape = self.patch.product.k, self.errors.shape
        if not self.is_dense:
            return None
        if len(self.lost):
            return self._replaced_stretch()
        if self.rank in paddings(self.patch.product):
            words = f"K = {k:,} was summed as {k + self.rank:,}: the error has rank {self.rank}"
            return Account(says("k-padding", f"{words}, one for each index of padding"), None)
        size = np.median(np.abs(self.errors)) / np.median(np.abs(self.patch.window.sums))
        is_unclear = self.may_be_padding and size < 0.5
        shares = self.shares
        if min(shape) == 1 < min(self.patch.search.shape):
            # In one line of many, any misreading of one-signed values keeps the mean.
            shares = [x for x in shares if x.is_centred and x.error < _SHARP]
        is_whole = any(x.is_whole for x in shares) and shares[0].is_near(1)
        if self.rank is None and is_whole and size > _FAINT and not is_unclear:
            words = "the product is there with unrelated values added, as if C was not zeroed"
            if shape[0] == 1:
                words += "; in a single row, a bias that was not passed as bias= looks the same"
            return Account(says("stale-output", words), None)
        return None

    def _replaced_stretch(self) -> Account | None:
        """Whole fractals of K are missing, as when a buffer is read before it has been filled."""
        lost, k = self.lost, self.patch.product.k
        edges = np.flatnonzero(np.diff(np.isin(np.arange(k), lost), prepend=False))
        is_measured = self.errors.size >= FRACTAL**2 and self.shares[0].value > 0.4
        if not is_measured or 2 * len(lost) > k or len(edges) > 4 or np.any(edges % FRACTAL):
            return None
        words = f"{stretches_of_k(lost)} was left out, and untraced values took its place"
        return Account(says("k-chunk", words), None)

    def curve(self) -> Account | None:
        """Whether the outputs, in the order of their exact values, lie on one smooth curve."""
        window = self.patch.window
        known = np.isfinite(window.actual + window.exact)
        x, first = np.unique(window.exact[known], return_index=True)
        y = window.actual[known][first]
        if len(x) < _LEAST_FOR_A_CURVE or np.mean(window.suspect) < 0.25:
            return None
        between = np.abs(np.interp(x[1:-1:2], x[::2], y[::2]) - y[1:-1:2])
        errors = y - x
        spreads = [np.abs(z - np.median(z)).mean() for z in (y, errors)]
        if not np.quantile(between, 0.95) < 0.05 * min(spreads):
            return None
        picks = (np.array([0.02, 0.25, 0.5, 0.75, 0.98]) * len(x)).astype(int)
        points = ", ".join(f"{x[i]:.3g} gave {y[i]:.3g}" for i in picks)
        words = f"the outputs are one function of the exact value ({points})"
        return Account(says("epilogue", f"{words}; state it with activation="), None)

    def measured(self) -> str:
        """What can be said without naming a cause."""
        patch, window = self.patch, self.patch.window
        if patch.open.sum() == 1:
            actual, exact = window.actual[patch.open].item(), window.exact[patch.open].item()
            return f"the output is {actual:.6g}, not {exact:.6g}"
        if not self.is_dense:
            worst = np.max((np.abs(window.actual - window.exact) / window.bound)[patch.open])
            size = (
                f"up to {worst:,.3g} times the bound" if worst < np.inf else "beyond any rounding"
            )
            return f"the errors are {size}"
        share = next((x for x in self.shares if x.is_centred and x.error < _SHARP), self.shares[0])
        if share.is_near(0):
            facts = ["the outputs hold none of the product, and were not traced to other places"]
        elif 0 < len(self.lost) < patch.product.k:
            facts = [
                f"{stretches_of_k(self.lost)} seems to be missing, and that is not all of the error"
            ]
        else:
            facts = [
                f"the outputs hold {share.value:.2f} ± {2 * share.error:.2f} times the product"
            ]
        if self.may_be_padding and share.is_near(1) and not len(self.lost) and len(patch.cols) > 1:
            padding = -patch.product.k % FRACTAL
            facts.append(f"K's padding could do that, which {padding + 1} rows would show")
        if self.rank:
            facts.append(f"the error has rank {self.rank}")
        return ", and ".join(facts)
