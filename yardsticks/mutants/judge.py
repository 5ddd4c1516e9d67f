"""Which causes are true of an output, going only by what the mutant read and wrote.

Several can be: a tile that read another tile's rows of A holds that tile's values.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .machine import FOREIGN, ZERO

Terms = tuple[np.ndarray, np.ndarray, int]
Trace = Callable[[int, int], Terms]


def true_causes(terms: Terms, i: int, j: int, n: int, k: int, has_bias: bool) -> set[str]:
    """For C[i, j], given the addresses in A and B of its terms, and that of its bias."""
    a, b, start = terms
    if not len(a):
        return {"tile-missing"} | ({"bias"} if has_bias and start not in (j, ZERO) else set())
    causes = {"bias"} if has_bias and start != j else set()
    real = (a != FOREIGN) & (b != FOREIGN)
    (rows, k_of_a), (k_of_b, cols) = np.divmod(a, k), np.divmod(b, n)
    in_lines, paired = real & (rows == i) & (cols == j), real & (k_of_a == k_of_b)
    own = in_lines & paired
    times = np.bincount(k_of_a[own], minlength=k)
    lost = np.flatnonzero(times == 0)

    if not own.all():
        causes.add("stride")
    if np.any(real & ~in_lines & ((rows - i) % 16 == 0) & ((cols - j) % 16 == 0)):
        causes.add("wrong-operand")
    # Where values from elsewhere took the place of most terms, that is more than a lost stretch.
    if (
        np.any(in_lines & ~paired)
        or times.max() > 1
        or (len(lost) and (len(a) < k or 2 * len(lost) <= k))
    ):
        causes.add("k-chunk")
    if len(lost) and lost[-1] == k - 1 and (len(a) < k or own.all()):
        causes.add("k-tail")
    if not len(lost) and len(a) > k and (len(a) % 16 == 0 or len(a) < k + 16):
        causes.add("k-padding")

    outputs, counts = np.unique((rows * n + cols)[paired], return_counts=True)
    whole = outputs[counts >= k]
    if not own.any() and len(whole) == 1 and paired.all():
        causes.add("tile-copy")
    if times.min() > 1 or (not len(lost) and len(whole) > 1):
        causes.add("stale-output")
    return causes


def numbers_hold(detail: str, trace: Trace, rows: range, cols: range, n: int, k: int) -> bool:
    """Whether the numbers that a report opens with are those of some output in its place.

    `trace` gives the addresses in A and B of an output's terms.
    """
    words = re.sub(r"(?<=\d),(?=\d{3})| \([MNK]\)", "", detail.split(";")[0])
    places = [(i, j) for i in (*rows[:3], rows[-1]) for j in (*cols[:3], cols[-1])]
    for pattern, holds in _STATEMENTS.items():
        if found := re.search(pattern, words):
            parts = [int(x) if x.lstrip("-").isdigit() else x for x in found.groups("")]
            return any(holds(Output(trace, i, j, n, k), *parts) for i, j in places)
    return True


@dataclass(frozen=True)
class Output:
    """C[i, j]. Each method checks one kind of statement against its terms."""

    trace: Trace
    i: int
    j: int
    n: int
    k: int

    @cached_property
    def pairs(self) -> Counter[tuple[int, int]]:
        a, b, _ = self.trace(self.i, self.j)
        return Counter(zip(a.tolist(), b.tolist(), strict=True))

    def times(self, index: int) -> int:
        return self.pairs[self.i * self.k + index, index * self.n + self.j]

    def dropped(self, count: int) -> bool:
        return not self.times(self.k - 1) and not self.times(self.k - count)

    def counted(self, index: int, what: str) -> bool:
        return self.times(index) == {"left out": 0, "summed twice": 2}[what]

    def met(self, index: int, name: str, other: int) -> bool:
        of_a, of_b = (index, other) if name == "A" else (other, index)
        return any((a % self.k, b // self.n) == (of_a, of_b) for a, b in self.pairs)

    def shifted(self, index: int | str, name: str, count: int, way: str) -> bool:
        """Whether a K index of the other operand, at or just after this one, met that value."""
        shift, index = -count if way == "early" else count, int(index or 0)
        for at in range(index, index + 4):
            a, b = self.i * self.k + at, at * self.n + self.j
            if self.pairs[(a + shift, b) if name == "A" else (a, b + shift)]:
                return True
        return False

    def pitch(self, name: str, pitch: int) -> bool:
        a, b, _ = self.trace(self.i, self.j)
        if name == "B":
            return bool(np.count_nonzero(np.diff(b) == pitch) >= 4)
        above = self.trace(max(self.i - 1, 0), self.j)[0]
        return bool(np.isin(a - pitch, above).sum() >= 4)

    def holds(self, row: int, col: int) -> bool:
        return self.pairs[row * self.k, col] > 0


_STATEMENTS: dict[str, Callable[..., bool]] = {
    r"the last (\d+) of": Output.dropped,
    r"K (\d+)[\d:, ]*(?:and \d+ more )?(?:was|were) (left out|summed twice)": Output.counted,
    r"K (\d+)[\d:]* of ([AB]) met K (\d+)": Output.met,
    r"(?:K (\d+)[\d:]* of )?([AB]) was read (\d+) too (far|early)": Output.shifted,
    r"([AB])'s rows were read (\d+) apart": Output.pitch,
    r"^C\[[^]]*\] holds what belongs at C\[(\d+)[\d:]*, (\d+)": Output.holds,
}
