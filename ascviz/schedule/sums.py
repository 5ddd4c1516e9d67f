"""A sum as a tree of adds: its leaves, the two ways to combine them, and a block that has one."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import AscvizError, check_choice, check_int
from ..hardware import Format, FormatLike, get_format

MAX_DEPTH = 64
SUM_TYPES = ("float32", "float16", "bfloat16", "int32", "int16", "int8", "uint8")

IndexRun: TypeAlias = range | tuple[int, ...]


class _Tree:
    """What can be asked of any sum. These are the answers for a leaf."""

    @property
    def depth(self) -> int:
        """The levels of adds from here to the farthest leaf."""
        return 0

    @property
    def most_atomics(self) -> int:
        """The most terms that any `Atomic` in this sum has, or 0 if there is none."""
        return 0

    @property
    def has_atomics(self) -> bool:
        return self.most_atomics > 0

    @property
    def can_vary(self) -> bool:
        """Whether the order of arrival can matter. It takes three terms, since two commute."""
        return self.most_atomics > 2

    @property
    def held(self) -> int:
        """How many values must be kept until the order of arrival is drawn."""
        return 1


@dataclass(frozen=True)
class Leaf(_Tree):
    """A ready value, such as one rank's tensor or one element of a row, known by its index."""

    index: int
    core: int = 0

    def __post_init__(self) -> None:
        for name in ("index", "core"):
            object.__setattr__(self, name, check_int(name, getattr(self, name), 0))

    @property
    def leaves(self) -> tuple["Leaf"]:
        return (self,)

    @property
    def partials(self) -> tuple["Partial", ...]:
        return ()

    @property
    def order(self) -> "Sum":
        """This sum without its core numbers. Equal orders give equal bits."""
        return Leaf(self.index)


@dataclass(frozen=True, init=False)
class Partial(_Tree):
    """One L0C accumulator, which visits K indices in the order given.

    `Partial(range(512, 1000), range(512), core=3)` is a shifted K loop. Each argument is a run:
    any sequence of K indices. Groups of products start afresh with each run, which is how we
    model a new Mmad call.
    """

    runs: tuple[IndexRun, ...]
    core: int

    def __init__(self, *runs: Iterable[int], core: int = 0) -> None:
        object.__setattr__(self, "runs", tuple(filter(None, map(_as_run, runs))))
        object.__setattr__(self, "core", check_int("core", core, 0))
        if not self.runs:
            raise AscvizError("A Partial needs at least one K index, as in Partial(range(64)).")

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    @property
    def partials(self) -> tuple["Partial", ...]:
        return (self,)

    leaves = partials

    @property
    def order(self) -> "Sum":
        """This sum without its core numbers. Equal orders give equal bits."""
        return Partial(*self.runs) if self.core else self


@dataclass(frozen=True, init=False)
class _Combination(_Tree):
    terms: tuple["Sum", ...]
    dtype: Format | None

    def __init__(self, terms: Iterable["Sum"], dtype: FormatLike | None = None) -> None:
        listed = tuple(terms) if isinstance(terms, Iterable) else ()
        if not listed or not all(isinstance(term, _Tree) for term in listed):
            raise AscvizError(
                f"{type(self).__name__} takes a list of Partial, Ordered and Atomic sums."
            )
        if dtype is not None:
            dtype = get_format(dtype)
            check_choice("dtype", dtype.name, SUM_TYPES)
        object.__setattr__(self, "terms", listed)
        object.__setattr__(self, "dtype", dtype)
        if self.depth > MAX_DEPTH:
            raise AscvizError(
                f"Sums nest at most {MAX_DEPTH} deep. Write a chain as one Ordered list."
            )

    @cached_property
    def depth(self) -> int:
        return 1 + max(term.depth for term in self.terms)

    @cached_property
    def most_atomics(self) -> int:
        own = len(self.terms) if isinstance(self, Atomic) else 0
        return max(own, *(term.most_atomics for term in self.terms))

    @property
    def held(self) -> int:
        return sum(term.held for term in self.terms) if self.has_atomics else 1

    @cached_property
    def leaves(self) -> tuple[Leaf | Partial, ...]:
        """Every leaf below this sum, from left to right."""
        return tuple(leaf for term in self.terms for leaf in term.leaves)

    @cached_property
    def partials(self) -> tuple[Partial, ...]:
        """The leaves that are partial sums of products. In a Schedule, all are."""
        return tuple(leaf for leaf in self.leaves if isinstance(leaf, Partial))


class Ordered(_Combination):
    """Terms added from left to right. Nest them to make any tree.

    Each term is rounded to `dtype`, and so is each add. The default is the accumulator's type.
    """

    @property
    def order(self) -> "Sum":
        """This sum without its core numbers. Equal orders give equal bits."""
        return Ordered((term.order for term in self.terms), self.dtype)


class Atomic(_Combination):
    """Terms added to zeroed memory as they arrive, in an order drawn for each tile and run.

    Each term is rounded to `dtype`, and so is each add. The default is the output's type.
    From determinism level 1 it runs as `Ordered` does.
    """

    @property
    def order(self) -> "Sum":
        """This sum without its core numbers."""
        return Atomic((term.order for term in self.terms), self.dtype)


Sum: TypeAlias = Leaf | Partial | Ordered | Atomic


def without_atomics(total: Sum) -> Sum:
    """The same terms, added in the order listed: what determinism level 1 does."""
    if isinstance(total, Ordered | Atomic) and total.has_atomics:
        return Ordered(map(without_atomics, total.terms), total.dtype)
    return total


@dataclass(frozen=True)
class Block:
    """A rectangle of C whose elements are all summed in the same way.

    A bias is the starting value of the sum's first partial.
    """

    rows: range
    cols: range
    sum: Sum

    def __post_init__(self) -> None:
        for name, span in (("rows", self.rows), ("cols", self.cols)):
            if not isinstance(span, range) or span.step != 1 or not span:
                raise AscvizError(f"A block's {name} must be a range(start, stop), not {span!r}.")
        if not isinstance(self.sum, _Tree) or len(self.sum.partials) < len(self.sum.leaves):
            raise AscvizError("A block's sum must be a Partial, or an Ordered or Atomic of them.")

    @property
    def cores(self) -> tuple[int, ...]:
        """The cores that work on this block, in the order of their first partial sum."""
        return tuple(dict.fromkeys(partial.core for partial in self.sum.partials))

    def window(self, within: "Block | None" = None) -> tuple[slice, slice]:
        """This block's index in C, or in an array that holds just the block `within`."""
        top, left = (within.rows.start, within.cols.start) if within else (0, 0)
        rows, cols = self.rows, self.cols
        return slice(rows.start - top, rows.stop - top), slice(cols.start - left, cols.stop - left)


def run_indices(run: IndexRun) -> NDArray[np.int64]:
    """A run's K indices as an array."""
    if isinstance(run, range):
        return np.arange(run.start, run.stop, run.step, dtype=np.int64)
    return np.array(run, dtype=np.int64)


def _as_run(indices: Iterable[int]) -> IndexRun:
    try:
        return indices if isinstance(indices, range) else tuple(map(operator.index, indices))
    except TypeError:
        raise AscvizError(
            "Each run of a Partial must be a range or a list of whole K indices."
        ) from None
