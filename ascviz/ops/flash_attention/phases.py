"""Why prefill, decode and training disagree on the same token."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...errors import AscvizError, check_int
from ...hardware import Array
from ..operation import Context, Operation, Recipe
from ..studies import OperatorConsistency, across_settings
from .operation import Attention, attention


@dataclass(frozen=True, eq=False)
class OneQuery(Operation):
    """A whole attention call, of whose output only one query's is kept: [request, head, dim]."""

    name = "attention"
    row_name = "token"

    whole: Attention
    query: int

    def run(self, context: Context) -> Array:
        return self.whole.run(context)[:, :, self.query]

    def exact(self) -> Array:
        return self.whole.exact()[:, :, self.query]

    @property
    def rows(self) -> int:
        return self.whole.rows

    def take(self, rows: Array) -> Self:
        return replace(self, whole=self.whole.take(rows))

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        shape = self.whole.out_shape[1:]
        head, dim = divmod(col, shape[2])
        place = np.ravel_multi_index((head, self.query, dim), shape)
        return self.whole.recipe(context, row, int(place))


def attention_phases(
    q: object,
    k: object,
    v: object,
    token: int | None = None,
    scale: float | None = None,
    *,
    row: int = 0,
    kernel: object = None,
    determinism: int | None = None,
) -> OperatorConsistency:
    """Compare one token's causal attention in prefill, in decode and in training.

    Prefill and training take all of q at once. Decode takes that token's query alone, with the
    keys up to its own. The weights are rounded relative to the running maximum, so other blocks
    or cuts of the keys give other bits.

    Args:
        q, k, v, scale: As for `attention`.
        token: Which of the queries to compare. By default the last.
        row: Which request of the batch.
    """
    prefill = deepcopy(attention.bind(q, k, v, causal=True, scale=scale))
    assert isinstance(prefill, Attention)
    if not prefill.q.size:
        raise AscvizError(f"q has shape {prefill.q.shape}, so it has no token to compare.")
    last = prefill.queries - 1
    query = last if token is None else check_int("token", token, 0, last)
    lengths = tuple(length - (last - query) for length in prefill.kv_lengths)
    decode = replace(prefill, q=prefill.q[:, :, query : query + 1], kv_lengths=lengths)
    calls = {
        "prefill": OneQuery(prefill, query),
        "decode": OneQuery(decode, 0),
        "training": OneQuery(replace(prefill, recipe_name="training"), query),
    }
    return across_settings("phase", calls, Context.of(kernel, determinism, 0), row)
