"""Why prefill, decode and training disagree on the same token."""

from copy import deepcopy
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ...errors import AscvizError, check_int
from ...hardware import Array, bits_of
from ...origin import recorded
from ...schedule import Determinism
from ...wording import counted
from ..operation import Context, Operation, Recipe
from ..studies import OperatorConsistency, across_settings
from .operation import Attention, attention

PHASES = ("prefill", "decode", "training")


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


class AttentionPhases(OperatorConsistency):
    """One token's output in prefill, decode and training, which are the rows of `matrix`."""

    @property
    def mechanism(self) -> str:
        col, said = self.widest[1], []
        for number, phase in enumerate(PHASES):
            recipe = self.pair((number, col))[1].recipe
            share = np.mean(bits_of(self.matrix[number]) != bits_of(self.matrix[0]))
            differs = f" ({share:.1%} differ from prefill)" if number else ""
            said.append(f"In {phase}{differs} it {recipe.text}.")
        return " ".join(said)

    @property
    def summary(self) -> str:
        finding = (
            f"One token of attention in prefill, decode and training on a simulated "
            f"{self.context.chip} gave {counted(self.distinct, 'result')}. {self.mechanism}"
        )
        if self.classes[1] == self.classes[0]:
            return finding
        cure = self.operation.switch(Determinism.BATCH_CONSISTENCY)
        return f"{finding} To make decode equal prefill, set {cure}."


@recorded("ops.attention_phases")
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
) -> AttentionPhases:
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
    training = replace(prefill, recipe_name="training")
    calls = OneQuery(prefill, query), OneQuery(decode, 0), OneQuery(training, query)
    context = Context.of(kernel, determinism, 0)
    study = across_settings("phase", dict(zip(PHASES, calls, strict=True)), context, row)
    return AttentionPhases(*(getattr(study, field.name) for field in fields(study)))
