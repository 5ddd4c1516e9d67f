"""Errors that cannot be simulated, since they come from outside the operands. They have a shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...hardware import FRACTAL, Array, align
from .account import Account, finite, says
from .patch import Patch
from .terms import lost_terms, stretches_of_k
from .terms.wording import paddings

# Standard errors within which a measured share counts as 0 or as 1.
_SIGMAS = 4
# Errors below this share of the outputs are more likely lost precision than old contents.
_FAINT = 0.02
_LEAST_OUTPUTS = 16
_LEAST_FOR_A_CURVE = 64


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
        return rank if has_gap else None

    @cached_property
    def share(self) -> tuple[float, float]:
        """How much of the product the outputs hold, and the standard error of that."""
        usable, window = self.patch.usable, self.patch.window
        sizes = np.sqrt(window.squares[usable]) + 1e-300
        x, y = window.sums[usable] / sizes, self.errors[usable] / sizes
        fits = []
        # Where the outputs hardly differ, only their mean can show whether the product is there.
        for u, v in ((x - x.mean(), y - y.mean()), (x, y)):
            slope = float(v @ u / (u @ u))
            fits.append((1 + slope, float(np.linalg.norm((v - slope * u) * u) / (u @ u))))
        return next((fit for fit in fits if fit[1] < 1 / _SIGMAS), fits[0])

    @cached_property
    def lost(self) -> Array:
        return lost_terms(self.patch)

    def holds(self, share: int) -> bool:
        measured, error = self.share
        return abs(measured - share) <= min(_SIGMAS * error, 0.5)

    def account(self) -> Account | None:
        """The cause that the measurements single out, if they do."""
        if curve := self._curve():
            return Account(says("epilogue", curve), None)
        k, shape = self.patch.product.k, self.errors.shape
        if not self.is_dense or len(self.lost):
            return None
        if self.rank in paddings(k):
            words = f"K = {k:,} was summed as {k + self.rank:,}: the error has rank {self.rank}"
            return Account(says("k-padding", f"{words}, one for each index of padding"), None)
        size = np.median(np.abs(self.errors)) / np.median(np.abs(self.patch.window.sums))
        may_be_padding = min(shape) <= align(k, FRACTAL) - k and size < 0.5
        if self.rank is None and self.holds(1) and size > _FAINT and not may_be_padding:
            words = "the product is there with unrelated values added, as if C was not zeroed"
            if shape[0] == 1:
                words += "; in a single row, a bias that was not passed as bias= looks the same"
            return Account(says("stale-output", words), None)
        return None

    def _curve(self) -> str | None:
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
        return (
            f"the outputs are one function of the exact value ({points}); state it with activation="
        )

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
        if self.holds(0):
            facts = ["the outputs hold none of the product, and were not traced to other places"]
        elif 0 < len(self.lost) < patch.product.k:
            facts = [f"{stretches_of_k(self.lost)} is missing, with untraced values in its place"]
        else:
            facts = [
                f"the outputs hold {self.share[0]:.2f} ± {2 * self.share[1]:.2f} times the product"
            ]
        if self.rank:
            facts.append(f"the error has rank {self.rank}")
        return ", and ".join(facts)
