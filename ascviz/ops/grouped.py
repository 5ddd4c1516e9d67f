"""Grouped matmuls, as in a mixture of experts. Source: ops-transformer (aclnnGroupedMatmulV5)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ..errors import Argument, AscvizError, check_choice
from ..hardware import (
    Array,
    Format,
    FormatLike,
    as_array,
)
from ..sim import Trace
from .arguments import as_rows, check_weight
from .cube import CubeProduct, output_format
from .matmuls import ActivationLike, activated, check_activation, exact_product, float_output
from .operation import Context, Operation, Recipe
from .operator import Operator


@dataclass(frozen=True, eq=False)
class GroupedMatmul(Operation):
    """`experts` has each row's index into `weight`, or -1 for a row past the last group."""

    name = "grouped_matmul"

    x: Array
    lead: tuple[int, ...]
    weight: Array
    experts: Array
    bias: Array | None
    activation: ActivationLike | None
    output: Format

    def run(self, context: Context) -> Array:
        output = output_format(context.kernel, self.output)
        values = np.zeros((self.rows, self.weight.shape[2]), output.dtype)
        for rows, product in self._groups(output):
            values[rows] = activated(product.run(context), self.activation, output)
        return values.reshape(*self.lead, self.weight.shape[2])

    def exact(self) -> Array:
        values = np.zeros((self.rows, self.weight.shape[2]))
        for rows, product in self._groups(self.output):
            values[rows] = exact_product(product.a, product.b, product.bias, self.activation)
        return values.reshape(*self.lead, self.weight.shape[2])

    @property
    def rows(self) -> int:
        return len(self.x)

    def take(self, rows: Array) -> Self:
        return replace(self, x=self.x[rows], lead=(len(rows),), experts=self.experts[rows])

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        product, own_row = self._product_of(context, row)
        return product.recipe(context, own_row, col)

    def trace(self, context: Context, row: int, col: int) -> Trace:
        product, own_row = self._product_of(context, row)
        return product.trace(context, own_row, col)

    def _product_of(self, context: Context, row: int) -> tuple[CubeProduct, int]:
        for rows, product in self._groups(output_format(context.kernel, self.output)):
            if rows.start <= row < rows.stop:
                return product, row - rows.start
        raise AscvizError(f"Row {row} is past the last group, so nothing computes it.")

    def _groups(self, output: Format) -> Iterator[tuple[slice, CubeProduct]]:
        starts = np.flatnonzero(np.diff(self.experts, prepend=-2)).tolist()
        for number, (start, stop) in enumerate(pairwise([*starts, self.rows])):
            if (expert := self.experts[start]) >= 0:
                bias = None if self.bias is None else self.bias[expert]
                written, rows = None if self.activation else output, slice(start, stop)
                yield rows, CubeProduct(self.x[rows], self.weight[expert], bias, written, number)


@Operator
def grouped_matmul(
    x: object,
    weight: object,
    group_list: object,
    group_list_type: int = 0,
    *,
    bias: object = None,
    activation: ActivationLike | None = None,
    out_dtype: FormatLike | None = None,
) -> GroupedMatmul:
    """Multiply each group of x's rows by its own expert's weight. Groups may be empty.

    Args:
        x: [..., K], with the groups' rows one after another. A device does not write the outputs
            of rows past the last group: here they are 0, and `.diagnose` does not judge them.
        weight: [groups, K, N].
        group_list: By `group_list_type`: 0, where each group ends; 1, each group's rows;
            2, pairs of an expert and its rows.
        bias: [groups, N].
        activation, out_dtype: As for `linear`.
    """
    (rows, lead), experts = as_rows(as_array(x, "x")), as_array(weight, "weight")
    check_weight(rows, experts.shape, ("groups", "K", "N"))
    starts = None if bias is None else as_array(bias, "bias")
    if starts is not None and starts.shape != experts.shape[::2]:
        wanted = f"[groups, N] = {experts.shape[::2]}"
        raise AscvizError(Argument("bias"), f" must be {wanted}, but it is {starts.shape}.")
    chosen = experts_of_rows(group_list, group_list_type, len(experts), rows.shape[0])
    output, function = float_output(rows, experts, out_dtype), check_activation(activation, x)
    return GroupedMatmul(np.asarray(rows), lead, experts, chosen, starts, function, output)


def experts_of_rows(group_list: object, kind: int, groups: int, rows: int) -> Array:
    """Each row's expert by a group list, or -1 for the rows past the last group."""
    listed, name = as_array(group_list, "group_list"), Argument("group_list")
    check_choice("group_list_type", kind, (0, 1, 2))
    fits = listed.shape[1:] == (2,) if kind == 2 else listed.shape == (groups,)
    if not fits or (listed.size and listed.dtype.kind not in "iu"):
        wanted = "pairs of (expert, rows)" if kind == 2 else f"one for each of {groups} groups"
        raise AscvizError(
            name, f" must be whole numbers, {wanted}, not {listed.shape} of {listed.dtype}."
        )
    listed = listed.astype(np.int64)
    experts, counts = listed.T if kind == 2 else (np.arange(groups), listed)
    if kind == 0:
        counts = np.diff(listed, prepend=0)
        if (counts < 0).any():
            remedy = Argument("group_list_type", 1)
            raise AscvizError(name, " holds ends, so cannot fall. For counts, give ", remedy, ".")
    if (counts < 0).any() or ((experts < 0) | (experts >= groups)).any():
        raise AscvizError(name, f" needs counts from 0, and experts from 0 to {groups - 1}.")
    if (total := sum(counts.tolist())) > rows:
        raise AscvizError(
            name,
            f" covers {total:,} rows, but x has {rows:,}. Check ",
            Argument("group_list_type"),
            ".",
        )
    return np.concatenate([np.repeat(experts, counts), np.full(rows - total, -1)])
