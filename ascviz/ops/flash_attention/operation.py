"""The attention operator."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...errors import Argument, AscvizError, check_choice, check_flag
from ...hardware import Array
from ..operation import Context, Operation, Recipe
from ..operator import Operator
from ..rowwise import check_number
from .arguments import AttentionArguments, check_heads, check_lengths, check_mask
from .plans import RECIPES, AttentionPlan, plan_attention, visited_keys
from .running import run_attention


@dataclass(frozen=True, eq=False)
class Attention(AttentionArguments, Operation):
    """One call. `recipe_name` and `paged` choose the kernel, and leave the exact value alone."""

    name = "attention"
    row_name = "request"
    usual_sizes = (1, 2, 4, 16)

    recipe_name: str = "inference"
    paged: bool = True

    def plan(self, context: Context) -> AttentionPlan:
        return plan_attention(self, self.recipe_name, self.paged, context)

    def run(self, context: Context) -> Array:
        return run_attention(self, self.plan(context), context)

    @property
    def rows(self) -> int:
        return len(self.q)

    def take(self, rows: Array) -> Self:
        mask = self.mask if self.mask is None or len(self.mask) == 1 else self.mask[rows]
        lengths = tuple(self.kv_lengths[row] for row in rows)
        q, k, v = self.q[rows], self.k[rows], self.v[rows]
        return replace(self, q=q, k=k, v=v, mask=mask, kv_lengths=lengths)

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        head, query, _ = map(int, np.unravel_index(col, self.out_shape[1:]))
        stream = row * self.k.shape[1] + head // self.group
        return self.plan(context).recipe(stream, visited_keys(self, row, query))


@Operator
def attention(
    q: object,
    k: object,
    v: object,
    mask: object = None,
    causal: bool = False,
    scale: float | None = None,
    *,
    kv_lengths: object = None,
    recipe: str = "inference",
    paged: bool = True,
) -> Attention:
    """softmax(q @ k.T * scale + mask) @ v, block by block as the fused kernels compute it.

    A query that sees no key gets the mean of the values that its tile visits, since the kernels
    add a finite number to hidden scores. `.exact` gives it zeros.

    Args:
        q: [batch, heads, queries, dim], in float32, float16 or bfloat16.
        k: [batch, KV heads, keys, dim]. Consecutive query heads share a KV head.
        v: [batch, KV heads, keys, any dim].
        mask: It broadcasts to [batch, heads, queries, keys]. Floats are added to the scaled
            scores. Bools are True where a key is seen, as in PyTorch: invert CANN's atten_mask.
        causal: The last query sees every key, and each earlier one a key less, as with a KV
            cache. With fewer queries than keys, PyTorch's is_causal aligns the first ones instead.
        scale: By default 1 / sqrt(dim).
        kv_lengths: How many of the keys each request has. By default all.
        recipe: "inference" has blocks of 512 keys and a float32 softmax. "high_performance"
            (innerPrecise=1, float16 only) keeps the softmax and the output in float16. "training"
            has blocks of 1,024 keys (128 on the 950), and casts with ties away from zero.
        paged: Whether the KV cache is paged, as in vLLM. Only then can "inference" use flash
            decoding, where a request's bits depend on the others' lengths below `determinism=3`.
    """
    queries, keys, values = check_heads(q, k, v)
    lengths = check_lengths(kv_lengths, len(keys), keys.shape[2])
    causal = check_flag("causal", causal)
    if causal and lengths and min(lengths) < queries.shape[2]:
        raise AscvizError(
            f"A causal request needs a key for each of its {queries.shape[2]} queries, but one has "
            f"{min(lengths)}. Pass fewer queries, or a mask."
        )
    if (
        check_choice("recipe", recipe, RECIPES) == "high_performance"
        and queries.dtype != np.float16
    ):
        raise AscvizError(Argument("recipe", recipe), f" is only for float16, not {queries.dtype}.")
    return Attention(
        queries,
        keys,
        values,
        mask=None if mask is None else check_mask(mask, (*queries.shape[:3], keys.shape[2])),
        causal=causal,
        scale=1 / math.sqrt(keys.shape[3]) if scale is None else check_number("scale", scale),
        kv_lengths=lengths,
        recipe_name=recipe,
        paged=check_flag("paged", paged),
    )
