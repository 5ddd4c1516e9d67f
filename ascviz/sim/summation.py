"""The one evaluator of trees of adds. Its leaves are arrays, from any source."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

import numpy as np

from ..errors import AscvizError
from ..hardware import FORMATS, Array, Format, FormatLike, as_array, get_format, to_float64
from ..schedule import (
    SUM_TYPES,
    Atomic,
    Key,
    Leaf,
    Ordered,
    Seeds,
    Sum,
    arrival_orders,
    choose_seed,
)
from .adding import Window, add, added_in_orders, round_over, rounded, staggered, stored
from .arithmetic import Adder

# Hears of each rounding: its kind, the term concerned, the old value, any addend, the new value.
Watcher: TypeAlias = Callable[[str, Sum, Array, Array | None, Array], None]

_WHOLE = np.s_[:, :]
_EXACT_INTEGERS = Adder(FORMATS["int64"])


@dataclass(frozen=True)
class SumTypes:
    """The types that a tree leaves open.

    Attributes:
        accumulator: That of the leaves, and of an `Ordered` that names none.
        output: That of the result, and of an `Atomic` that names none.
        saturate: Whether overflow gives the largest finite value.
        write: Takes values to the output type, where that is more than a rounding (Fixpipe).
            It gets the result or, if that is added atomically in the output, each of its terms.
    """

    accumulator: Format
    output: Format
    saturate: bool = False
    write: Callable[[Array], Array] | None = None


@dataclass(eq=False)
class _Waiting:
    """Adds that wait for an order of arrival: their own, if `node` numbers one, or a term's."""

    sums: Sequence[Sum]
    terms: "list[Array | _Waiting]"
    format: Format
    node: int | None
    # What happens to the total on its way up the tree.
    afterwards: list[Callable[[Array], Array]] = field(default_factory=list)
    is_staggered: bool = False

    def converted(self, total: Array) -> Array:
        for step in self.afterwards:
            total = step(total)
        return total


class Summation:
    """A tree of adds on its leaves' values. What no drawn order can change is added at once.

    Args:
        total: The tree.
        leaves: An array for each of `total.leaves`, taken one by one, and ours to overwrite.
            They share a shape [..., row, column], and hold values of the accumulator's type:
            as float32, or as float64 if that is an integer type. So do the results.
        types: What the tree leaves open.
        watch: Hears of every rounding, for a trace.
        is_batch: Whether the leaves' first axis is already that of `runs`, so that each matrix
            of a batch is added in its own order.
    """

    def __init__(
        self,
        total: Sum,
        leaves: Iterable[Array],
        types: SumTypes,
        watch: Watcher | None = None,
        *,
        is_batch: bool = False,
    ) -> None:
        self._is_batch = is_batch
        self._leaves, self._types, self._watch, self._nodes = iter(leaves), types, watch, count()
        if isinstance(total, Atomic) and total.dtype in (None, types.output):
            node = next(self._nodes)
            terms = [self._written(term) for term in total.terms]
            self._root: Array | _Waiting = _Waiting(total.terms, terms, types.output, node)
        else:
            self._root = self._written(total)

    @property
    def value(self) -> Array:
        """The result of a tree with no atomic adds."""
        assert not isinstance(self._root, _Waiting)
        return self._root

    @property
    def addends(self) -> list[Array]:
        """What is added atomically, if the outermost sum is the only `Atomic`. Else nothing."""
        terms = self._root.terms if isinstance(self._root, _Waiting) else []
        ready = [term for term in terms if not isinstance(term, _Waiting)]
        return ready if len(ready) == len(terms) else []

    def runs(
        self,
        seeds: Seeds | None,
        corner: tuple[int, int] = (0, 0),
        window: Window = _WHOLE,
        memory: Array | None = None,
    ) -> Array:
        """The result in one run for each seed, as [run, ..., row, column].

        Args:
            seeds: `key.seeds`, or one for each of many runs. None is one run in which terms
                arrive as they are listed.
            corner: The first element of the tile, which also keys the orders.
            window: The rows and columns of the leaves that are wanted.
            memory: What atomic adds to the output find there, if that was not zeroed.
        """
        return self._finished(self._root, seeds, corner, window, memory)

    def tiled(self, seeds: Seeds | None, tiles: Sequence[tuple[Window, tuple[int, int]]]) -> Array:
        """`runs` for all of the leaves, given the window and the corner of each tile in them."""
        root = self._root
        if seeds is not None and isinstance(root, _Waiting) and (ready := self._compilable(root)):
            windows, corners = zip(*tiles, strict=True)
            tops, lefts = np.array(corners, np.int64).T[..., None]
            orders = arrival_orders(seeds, (tops, lefts), len(ready), root.node or 0)
            return root.converted(added_in_orders(ready, self._adder(root.format), orders, windows))
        parts = [self.runs(seeds, corner, window) for window, corner in tiles]
        if len(parts) == 1:
            return parts[0]
        shape = (max(window[axis].stop for window, _ in tiles) for axis in (0, 1))
        whole = np.empty((*parts[0].shape[:-2], *shape), parts[0].dtype)
        for (window, _), part in zip(tiles, parts, strict=True):
            whole[..., *window] = part
        return whole

    def _summed(self, total: Sum) -> tuple[Array | _Waiting, Format]:
        if not isinstance(total, Ordered | Atomic):
            return next(self._leaves), self._types.accumulator
        node = next(self._nodes) if isinstance(total, Atomic) else None
        format = total.dtype or (self._types.accumulator if node is None else self._types.output)
        terms = (self._converted(term, format) for term in total.terms)
        if total.has_atomics:
            return _Waiting(total.terms, list(terms), format, node), format
        value, adder = next(terms), self._adder(format)
        for term, addend in zip(total.terms[1:], terms, strict=True):
            assert not isinstance(value, _Waiting)
            assert not isinstance(addend, _Waiting)
            value = self._add("add", term, value, addend, adder)
        return value, format

    def _converted(self, total: Sum, format: Format) -> Array | _Waiting:
        value, own = self._summed(total)
        return value if own == format else self._then(value, total, self._rounding(own, format))

    def _written(self, total: Sum) -> Array | _Waiting:
        value, own = self._summed(total)
        write = self._types.write or self._rounding(own, self._types.output)
        return self._then(value, total, write)

    def _rounding(self, own: Format, format: Format) -> Callable[[Array], Array]:
        adder = self._adder(format)
        return lambda values: values if own == format else round_over(values, adder)

    def _then(
        self, value: Array | _Waiting, total: Sum, convert: Callable[[Array], Array]
    ) -> Array | _Waiting:
        def step(old: Array) -> Array:
            new = convert(old.copy() if self._watch else old)
            if self._watch:
                self._watch("convert", total, old, None, new)
            return new

        if not isinstance(value, _Waiting):
            return step(value)
        value.afterwards.append(step)
        return value

    def _finished(
        self,
        value: Array | _Waiting,
        seeds: Seeds | None,
        corner: tuple[int, int],
        window: Window,
        memory: Array | None = None,
    ) -> Array:
        runs = 1 if seeds is None else len(seeds)
        if not isinstance(value, _Waiting):
            part = value[..., *window]
            return part if self._is_batch else np.broadcast_to(part, (runs, *part.shape))
        orders = np.arange(len(value.terms))[None]
        if value.node is not None and seeds is not None:
            orders = arrival_orders(seeds, corner, len(value.terms), value.node)
        if len(orders) > 1 and memory is None and (ready := self._compilable(value)):
            if not (value.is_staggered or self._is_batch):
                ready = staggered(ready)
                value.terms, value.is_staggered = list(ready), True
            parts = [term[..., *window] for term in ready]
            total = added_in_orders(parts, self._adder(value.format), orders[None], [_WHOLE])
        else:
            terms = [self._finished(term, seeds, corner, window) for term in value.terms]
            total = self._in_turn(value, terms, orders, memory)
        return value.converted(total)

    def _compilable(self, value: _Waiting) -> list[Array]:
        """The terms, if the compiled loop over orders can take them all."""
        if value.node is None or value.format.is_integer or self._watch:
            return []
        ready = [
            term
            for term in value.terms
            if not isinstance(term, _Waiting)
            and term.ndim == 2 + self._is_batch
            and term.dtype == np.float32
            and term.strides[-1] == term.itemsize
        ]
        return ready if len(ready) == len(value.terms) else []

    def _in_turn(
        self, value: _Waiting, terms: list[Array], orders: Array, memory: Array | None
    ) -> Array:
        adder = self._adder(value.format)
        if value.node is None:
            total = terms[0].copy()
            for term, addend in zip(value.sums[1:], terms[1:], strict=True):
                total = self._add("add", term, total, addend, adder)
            return total
        # Integer atomics add exactly, and saturate once at the end.
        each = _EXACT_INTEGERS if value.format.is_integer else adder
        total = np.zeros(terms[0].shape, adder.holder)
        if memory is not None and not value.afterwards:
            total[...] = memory
        for turn in orders.T.tolist():
            addend = terms[turn[0]]
            if len(turn) > 1:
                addend = np.array([terms[index][run] for run, index in enumerate(turn)])
            total = self._add("atomic", value.sums[turn[0]], total, addend, each)
        return total if each is adder else rounded(total, adder)

    def _add(self, kind: str, term: Sum, total: Array, addend: Array, adder: Adder) -> Array:
        if not self._watch:
            return add(total, addend, adder)
        new = add(total.copy(), addend, adder)
        self._watch(kind, term, total, addend, new)
        return new

    def _adder(self, format: Format) -> Adder:
        return Adder(format, saturate=self._types.saturate)


def sum_arrays(
    total: Sum,
    arrays: Sequence[object],
    key: Key | None = None,
    *,
    accumulator: FormatLike | None = None,
    out_dtype: FormatLike | None = None,
    saturate: bool = False,
    corner: tuple[int, int] = (0, 0),
    watch: Watcher | None = None,
) -> Array:
    """Add ready arrays of one shape and type along a tree, in which `Leaf(i)` is `arrays[i]`.

    The accumulator and the output default to the arrays' type. `key` and `corner` fix the order
    of any `Atomic`; without a key each call is a new run. The arrays are not changed.

    Example:
        >>> parts = np.float16([2048, 1, 1])
        >>> float(sum_arrays(Ordered(map(Leaf, [0, 1, 2])), parts))
        2048.0
        >>> float(sum_arrays(Ordered(map(Leaf, [0, 1, 2]), "float32"), parts))
        2050.0
    """
    indices = [leaf.index for leaf in total.leaves if isinstance(leaf, Leaf)]
    if len(indices) < len(total.leaves) or max(indices) >= len(arrays):
        raise AscvizError(f"Each leaf must be a Leaf with an index below {len(arrays)}.")
    first = as_array(arrays[indices[0]])
    own = get_format(first.dtype)
    types = SumTypes(get_format(accumulator or own), get_format(out_dtype or own), saturate)
    for format in (types.accumulator, types.output):
        if format.name not in SUM_TYPES:
            raise AscvizError(f"Sums are made in {', '.join(SUM_TYPES)}, not in {format}.")
    adder = Adder(types.accumulator, saturate=saturate)

    def leaf(index: int) -> Array:
        array = as_array(arrays[index])
        if (array.shape, array.dtype) != (first.shape, first.dtype):
            raise AscvizError(
                f"The arrays must be alike, but one is {first.shape} in {own} and another is "
                f"{array.shape} in {get_format(array.dtype)}."
            )
        if own == types.accumulator:
            return array.astype(adder.holder, order="C").reshape(1, -1)
        return rounded(to_float64(array).reshape(1, -1), adder).astype(adder.holder)

    seeds = (key or Key(choose_seed(None))).seeds if total.has_atomics else None
    [values] = Summation(total, map(leaf, indices), types, watch).runs(seeds, corner)
    return stored(values, types.output).reshape(first.shape)
