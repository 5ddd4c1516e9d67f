"""The order in which each of the library's paths sums one output."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ...schedule import Ordered, Partial, cut

PATHS = {
    "sequential": "one accumulator takes each block of K in order",
    "chains": "K is dealt to a few accumulators, which are added in turn",
    "lanes": "K is dealt to the lanes of a vector, which are added as a tree",
    "blocked_lanes": "each block of K is dealt to the lanes of a vector, which are added as a tree",
    "integer": "integers add exactly, modulo 2^32, so the order is of no account",
}

Term = Partial | Ordered


def choose_path(m: int, n: int, k: int, dtype: str, transposed: bool) -> str:
    """The path for float inputs. `transposed` means that B is so stored, and not reordered."""
    if n == 1 or (m == 1 and transposed and (dtype == "float32" or k >= 256)):
        return "lanes"
    if m == 1:
        return "chains"
    is_narrow = (
        k >= 8 * m
        or (n <= 8 and k >= 32)
        or (1 <= n % 16 <= 8 and n <= 72 and k >= 64 and (n <= 48 or m <= 32))
        or (m <= 6 and n <= 72)
    )
    if dtype == "float32" and transposed and k > 1 and is_narrow:
        return "blocked_lanes"
    return "sequential"


@dataclass(frozen=True)
class SumPath:
    """One path on one K.

    Attributes:
        wide: Whether vectors have 512 bits.
        pairs: Whether a step takes two bfloat16 products, the odd one first.
    """

    path: str
    k: int
    kc: int
    wide: bool
    pairs: bool

    @property
    def depth(self) -> int:
        """K, with the product that completes an odd last pair."""
        return self.k + self.k % 2 * self.pairs

    @property
    def width(self) -> int:
        """Accumulators for each output."""
        return {"chains": 2, "lanes": 8, "blocked_lanes": 8}.get(self.path, 0) << self.wide or 1

    @cached_property
    def spans(self) -> list[range]:
        """The ranges of K that are summed apart, and each scaled by alpha."""
        whole = range(self.depth)
        return [whole] if self.path in ("chains", "lanes") else cut(whole, self.kc)

    @cached_property
    def dealt(self) -> list[list[Sequence[int]]]:
        """For each span, the K indices that each accumulator takes. Some may get none."""
        return [self._deal(span) for span in self.spans]

    def sum(self, thread: int = 0) -> Ordered:
        """The whole sum, with one term for each span."""
        return Ordered(self._combine(lanes, thread) for lanes in self.dealt)

    def _deal(self, span: range) -> list[Sequence[int]]:
        step = 2 if self.pairs else 1
        starts, shared = span[::step], len(span)
        if self.path == "chains" or (self.path == "blocked_lanes" and not self.wide):
            # What is left after the last whole round goes to the first accumulator.
            shared = min(len(span), self.k) // (self.width * step) * self.width
        lanes: list[Sequence[int]] = [starts[i : shared : self.width] for i in range(self.width)]
        if starts[shared:]:
            lanes[0] = [*lanes[0], *starts[shared:]]
        if self.pairs:
            return [[k + odd for k in lane for odd in (1, 0)] for lane in lanes]
        return lanes

    def _combine(self, lanes: list[Sequence[int]], thread: int) -> Term:
        terms: list[Term | None] = [Partial(ks, core=thread) if ks else None for ks in lanes]
        if len(terms) == 16:
            terms = [_add(terms[i::8]) for i in range(8)]
        while len(terms) > 1 and self.path != "chains":
            terms = [_add(terms[i : i + 2]) for i in range(0, len(terms), 2)]
        total = _add(terms)
        assert total is not None
        return total


def _add(terms: Sequence[Term | None]) -> Term | None:
    present = [term for term in terms if term is not None]
    return Ordered(present) if len(present) > 1 else next(iter(present), None)
