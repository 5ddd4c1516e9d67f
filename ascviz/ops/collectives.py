"""All-reduce. Sources: the HCCL user guide and its algorithms (gitcode.com/cann/hccl, e1a8dc9b)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..errors import Argument, AscvizError, as_list, check_choice
from ..hardware import Array, Format, as_array, ceil_div, get_format, to_float64
from ..schedule import Determinism, Leaf, Ordered, Sum, arrival_orders, by_neighbours, cut, paired
from ..sim import sum_arrays
from .arguments import FLOATS, check_type
from .operation import Context, Operation, Recipe
from .operator import Operator

MAX_RANKS = 4096
ALGORITHMS = ("ring", "mesh", "rhd", "nhr", "strict", "one_shot", "two_shot")
# The values of HCCL_DETERMINISTIC, by the determinism level that we take each to meet.
SETTINGS = ("false", "true", "strict")

_BY_SLICE = "the order follows the slice of the buffer that an element is in"


@dataclass(frozen=True)
class Exchange:
    """How ranks add their buffers.

    Attributes:
        setting: HCCL_DETERMINISTIC, as an index into `SETTINGS`.
    """

    algorithm: str = "ring"
    setting: int = 0

    @classmethod
    def of(cls, algorithm: str, hccl_deterministic: bool | str) -> "Exchange":
        setting = check_choice("hccl_deterministic", str(hccl_deterministic).lower(), SETTINGS)
        return cls(check_choice("algorithm", algorithm, ALGORITHMS), SETTINGS.index(setting))

    def add(self, tensors: Sequence[Array], context: Context) -> Array:
        """What rank 0 holds afterwards."""
        first, ranks = tensors[0], len(tensors)
        buffers, total = [x.ravel() for x in tensors], np.empty(first.size, first.dtype)
        format, saturate = get_format(first.dtype), context.kernel.overflow == "saturate"
        for owner, span in enumerate(cut(range(first.size), ceil_div(first.size, ranks) or 1)):
            tree = self._tree(context, [Leaf(rank) for rank in range(ranks)], owner, format)
            parts = [buffer[span.start : span.stop] for buffer in buffers]
            total[span.start : span.stop] = sum_arrays(tree, parts, saturate=saturate)
        return total.reshape(first.shape)

    def recipe(
        self, context: Context, terms: Sequence[Sum], format: Format, place: int, size: int
    ) -> Recipe:
        """How element `place` of `size` is summed, given what each rank brings to it."""
        ranks = len(terms)
        owner = place // ceil_div(size, ranks)
        text, because = {
            "ring": (f"round a ring from rank {(owner + 1) % ranks}", _BY_SLICE),
            "nhr": (f"in a tree from rank {owner}", _BY_SLICE),
            "mesh": (
                f"atomically into rank {owner}",
                "the other ranks' values arrive in any order",
            ),
            "rhd": ("by recursive halving", ""),
            "strict": ("in one fold for every element", ""),
            "one_shot": ("in sequence from rank 0", ""),
            "two_shot": ("in sequence from rank 0", ""),
        }[self._chosen(context)]
        tree = self._tree(context, terms, owner, format)
        return Recipe(f"adds {ranks} ranks {text}, in {format}", tree, "rank", because)

    def _chosen(self, context: Context) -> str:
        setting = max(self.setting, context.level)
        if setting >= Determinism.STRONG_CONSISTENCY:
            return "strict"
        # HCCL documents that A3 and the 950 never vary.
        is_steady = context.chip.is_950 or context.chip.name.startswith("Ascend910_93")
        return "two_shot" if self.algorithm == "mesh" and (setting or is_steady) else self.algorithm

    def _tree(self, context: Context, terms: Sequence[Sum], owner: int, format: Format) -> Sum:
        """The sum of the slice that rank `owner` ends up with."""
        ranks, from_owner = len(terms), [*terms[owner:], *terms[:owner]]
        match self._chosen(context):
            case "ring":
                return Ordered([*from_owner[1:], from_owner[0]], format)
            case "mesh":
                [order] = arrival_orders(context.key().seeds, (0, owner), ranks - 1)
                return Ordered([from_owner[0], *(from_owner[1 + peer] for peer in order)], format)
            case "nhr":
                return by_neighbours(from_owner, format)
            case "rhd":
                extra = 2 * (ranks - 2 ** (ranks.bit_length() - 1))
                return _folded([*paired(terms[:extra], format), *terms[extra:]], format)
            case "strict":
                return _folded(terms, format)
            case _:
                return Ordered(terms, format)


def _folded(terms: Sequence[Sum], format: Format) -> Sum:
    left = list(terms)
    while len(left) > 1:
        half = 2 ** ((len(left) - 1).bit_length() - 1)
        added = [Ordered(pair, format) for pair in zip(left, left[half:], strict=False)]
        left = [*added, *left[len(added) : half]]
    return left[0]


def hccl_switch(level: Determinism) -> str:
    """The HCCL setting that goes with a determinism level."""
    return f"HCCL_DETERMINISTIC={SETTINGS[min(level, len(SETTINGS) - 1)]}"


@dataclass(frozen=True, eq=False)
class AllReduce(Operation):
    name = "all_reduce"

    tensors: tuple[Array, ...]
    exchange: Exchange

    def run(self, context: Context) -> Array:
        return self.exchange.add(self.tensors, context)

    def exact(self) -> Array:
        total = np.zeros(self.tensors[0].shape)
        with np.errstate(invalid="ignore"):
            for tensor in self.tensors:
                total += to_float64(tensor)
        return total

    @property
    def rows(self) -> int:
        return math.prod(self.tensors[0].shape[:-1])

    def take(self, rows: Array) -> Self:
        return replace(self, tensors=tuple(self.by_row(x)[rows] for x in self.tensors))

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        first, terms = self.tensors[0], [Leaf(rank) for rank in range(len(self.tensors))]
        place = row * (first.size // self.rows) + col
        return self.exchange.recipe(context, terms, get_format(first.dtype), place, first.size)

    def switch(self, level: Determinism) -> str:
        return f"{hccl_switch(level)} (determinism={level:d})"


@Operator
def all_reduce(
    tensors: object, algorithm: str = "ring", *, hccl_deterministic: bool | str = False
) -> AllReduce:
    """Sum one tensor from each rank, rounding to their type at every add. Gives what rank 0 holds.

    Args:
        tensors: A list with one tensor for each rank, or an array with ranks on its first axis.
        algorithm: "ring", "mesh" (atomic adds), "rhd", "nhr", "one_shot", "two_shot" or "strict".
        hccl_deterministic: HCCL_DETERMINISTIC. True makes runs equal, and "strict" also gives
            every element one order. Determinism levels 1 and 2 do the same.

    Example:
        >>> ranks = np.float16([[2048, 2048, 2048], [1, 1, 1], [1, 1, 1]])
        >>> all_reduce(ranks).tolist()
        [2050.0, 2048.0, 2048.0]
    """
    arrays = tuple(as_array(x, "Each of tensors") for x in as_list(tensors, MAX_RANKS))
    if not arrays:
        raise AscvizError(Argument("tensors"), f" must list 1 to {MAX_RANKS:,} ranks' tensors.")
    first = arrays[0]
    check_type("tensors", first, (*FLOATS, "int32"))
    for rank, array in enumerate(arrays):
        if (array.shape, array.dtype) != (first.shape, first.dtype):
            raise AscvizError(
                f"Every rank must bring one shape and type, but rank 0 has {first.shape} in "
                f"{first.dtype} and rank {rank} has {array.shape} in {array.dtype}."
            )
    return AllReduce(arrays, Exchange.of(algorithm, hccl_deterministic))
