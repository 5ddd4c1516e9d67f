"""Which rounding to judge by: what the kernel states, and no more than the output shows.

What the kernel leaves open is allowed for only if its marks are all over the sound outputs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...hardware import Format, cast, to_float64
from ..compare import HALVES, Stored, holds
from ..evidence import Evidence, Output, Product
from .narrow import allowed_sum, never_rounds, with_narrow_sum
from .orders import truncating_adder
from .sample import VARIED, Sample
from .scan import SuspectScan, scan
from .setup import NarrowSum, Setup, drift_of
from .slight import followed, narrowings
from .widening import widened, widening_needs

# Values that all fit a 16-bit type prove it, if this many differ from results that do not.
_TELLTALE_VALUES = 3
# Truncation must clear this share of the suspects, and spoil no more than the rest.
_CLEARED = 0.95
# The size of the errors gives the count of roundings only to within this factor.
_MISCOUNT = 2.5
_EVERYWHERE = 0.1
_LOOKS = 3


@dataclass(frozen=True, eq=False)
class RoundingAccount:
    """The suspects under some rounding.

    Attributes:
        basis: The evidence, with no suspects marked yet.
        ways: The narrow sums that the rounding stands for.
        assumed: What it allows for that the kernel does not state, in words.
    """

    setup: Setup
    basis: Evidence
    ways: list[NarrowSum]
    assumed: tuple[str, ...] = ()

    @cached_property
    def scan(self) -> SuspectScan:
        return scan(self.basis)

    @property
    def evidence(self) -> Evidence:
        return self.scan.evidence

    @cached_property
    def sample(self) -> Sample:
        """It holds suspects if C has any. Where they are everywhere, that takes no scan."""
        blind = Sample.of(self.basis)
        if blind.window.suspect.mean() > _EVERYWHERE or not self.scan.suspects:
            return blind
        return Sample.of(self.evidence)

    @property
    def has_suspects(self) -> bool:
        return bool(self.sample.window.suspect.any() or self.scan.suspects)

    def under(
        self, assumed: str = "", ways: list[NarrowSum] | None = None, **changes: Any
    ) -> "RoundingAccount":
        """The account with changes to its basis."""
        words = (*self.assumed, assumed) if assumed else self.assumed
        ways = self.ways if ways is None else ways
        return RoundingAccount(self.setup, replace(self.basis, **changes), ways, words)

    def with_sum(self, way: NarrowSum) -> "RoundingAccount":
        k = self.basis.product.k
        words = f"sums rounded to {way.format} about {way.steps(k):,} times"
        words += ", by atomic adds" if way.atomic else ", in the accumulator"
        is_stated = self.setup.stated(self.basis.format).narrow is not None
        allowed = self.setup.narrow_sums(self.basis.format)
        ways = [way, *(x for x in allowed if way.length > x.length >= way.length / _MISCOUNT)]
        rounding = with_narrow_sum(self.basis.rounding, ways[-1], k)
        return _alike_errors(self.under("" if is_stated else words, ways, rounding=rounding))


def stated_account(product: Product, cells: Stored, setup: Setup) -> RoundingAccount:
    """By what the kernel states, and the type that the output had on the device."""
    format, stated = cells.format, setup.out_dtype or setup.launch.out_dtype
    is_meant = format.bits == 64 or (format.bits == 32 and setup.out_dtype is not None)
    if is_meant and stated.bits < format.bits and cells.fits(stated):
        format = stated
    output = Output(cells, format, setup.launch.adder.saturate)
    clear = np.broadcast_to(False, product.shape)
    tiling = setup.launch.kernel.tiling
    evidence = Evidence(product, output, setup.stated(format), clear, setup.schedule, tiling)
    ways = setup.narrow_sums(format) if evidence.rounding.narrow else []
    if (
        ways
        and has_cells(product, cells)
        and product.quantum
        and never_rounds(Sample.of(evidence), ways)
    ):
        evidence, ways = replace(evidence, rounding=replace(evidence.rounding, narrow=None)), []
    return RoundingAccount(setup, evidence, ways)


def has_cells(product: Product, cells: Stored) -> bool:
    due = product.b_of_row >= 0
    return bool(due.any() and (cells.absent is None or not cells.absent[due].all()))


def fitted(account: RoundingAccount) -> RoundingAccount:
    """The account with each allowance that the suspects call for and the output bears out."""
    allowances = _alike_errors, _truncation, _narrow_sum, _truncating_adder
    for allowance in allowances:
        if account.has_suspects:
            account = allowance(account)
    return account


def as_meant(account: RoundingAccount) -> RoundingAccount:
    """The stated account, in the output's true type and the chip's own kind of HF32."""
    account = _unwidened(account)
    return _hf32_mode(account) if account.has_suspects else account


def _unwidened(account: RoundingAccount) -> RoundingAccount:
    """Users often widen an output before they look at it."""
    evidence, setup = account.basis, account.setup
    if not account.has_suspects or not (half := _widened_from(account.sample)):
        return account
    ways = setup.narrow_sums(half) if setup.stated(half).narrow else []
    output = replace(evidence.output, format=half)
    return account.under(ways=ways, output=output, rounding=setup.stated(half))


def _widened_from(sample: Sample) -> Format | None:
    """The 16-bit type that the output had before its user widened it, if its values show one."""
    evidence = sample.evidence
    if evidence.format.bits < 32 or evidence.format.is_integer:
        return None
    seen, due = sample.window.actual[sample.usable], sample.window.exact[sample.usable]
    for half in reversed(HALVES):
        rounded = to_float64(cast(due, half))
        # Where the exact result fits the type anyway, it proves nothing.
        telling = len(np.unique(seen[rounded != due]))
        is_shown = telling >= _TELLTALE_VALUES or (telling and np.array_equal(seen, rounded))
        if is_shown and holds(half, seen) and evidence.output.cells.fits(half):
            return half
    return None


def _hf32_mode(account: RoundingAccount) -> RoundingAccount:
    """A kernel that asks for HF32 may get another chip's, or none."""
    product = account.basis.product
    modes = (variant for variant in narrowings(product, account.setup) if variant.allowed)
    if account.setup.launch.narrowing and (mode := followed(account.sample, modes, account.ways)):
        return account.under(f"that {mode.detail}", product=mode.of(product))
    return account


def _alike_errors(account: RoundingAccount) -> RoundingAccount:
    """Each look takes only a few suspects, and the next takes those that it left."""
    for _ in range(_LOOKS):
        if not account.has_suspects or not (needs := widening_needs(account.sample, account.ways)):
            break
        account = account.under(rounding=widened(account.evidence, needs))
    return account


def _truncation(account: RoundingAccount) -> RoundingAccount:
    """A Cast on the vector unit can round toward zero."""
    evidence, sample = account.basis, account.sample
    if evidence.format.bits >= 32:
        return account
    rounding = replace(evidence.rounding, truncates=True)
    before, after = sample.window.suspect, sample.under(rounding).suspect
    if sample.variety(before) < VARIED or after.sum() > (1 - _CLEARED) * before.sum():
        return account
    return account.under(f"a conversion to {evidence.format} that truncates", rounding=rounding)


def _narrow_sum(account: RoundingAccount) -> RoundingAccount:
    if account.ways:
        return account
    way = allowed_sum(account.sample, account.setup.narrow_sums(account.basis.format))
    return account.with_sum(way) if way else account


def _truncating_adder(account: RoundingAccount) -> RoundingAccount:
    """No public source gives the Cube's adder, and GPUs' truncate."""
    evidence = account.basis
    if account.ways or not (adder := truncating_adder(account.sample, account.setup)):
        return account
    rounding = replace(evidence.rounding, drift=drift_of(adder, evidence.product.k))
    return account.under("an accumulator that truncates", rounding=rounding)
