"""How the attention kernels cut their work: tiles of queries, blocks of keys, and flash decoding.

Read from ops-transformer (gitcode.com/cann/ops-transformer at 3a280bcc3), under attention/:
FusedInferAttentionScore in its TND layout for inference, and FlashAttentionScore for training.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...hardware import ceil_div
from ...schedule import Determinism, Ordered, Sum, cut
from ...vector import FLOAT32, Float, RowOrder, get_order
from ..operation import Context, Recipe
from ..rowwise import float_kind
from .arguments import AttentionArguments

RECIPES = ("inference", "high_performance", "training")
QUERY_TILE = 128
_INFERENCE_BLOCK = 512
_ONE_TREE_BLOCKS = (256, 512)
# Flash decoding is for a few queries, when too few KV heads would leave cores idle.
_DECODING_QUERIES = 16
_DECODING_KEYS = 1024


@dataclass(frozen=True)
class AttentionPlan:
    """What a kernel decides before it reads any value.

    Attributes:
        block: The keys in a block.
        masked: What is added to a hidden key's score.
        work: The type of the scores, the softmax and the running output.
        cast: How the weights and the output are cast to the input's type.
        one_order: Whether blocks of every length add their weights in the same order.
        cuts: The keys at which flash decoding starts a new piece. They are listed by stream: a
            KV head, numbered on through the requests.
        because: Why flash decoding is on or off, where the call is one that could use it.
    """

    block: int
    masked: float
    work: Float
    cast: Float
    one_order: bool
    cuts: Mapping[int, tuple[int, ...]]
    because: str

    def order(self, keys: int) -> RowOrder:
        """How a block of so many keys adds up its weights."""
        return get_order("tree" if self.one_order or keys in _ONE_TREE_BLOCKS else "repeats", keys)

    def recipe(self, stream: int, keys: int) -> Recipe:
        """For a query whose tile visits so many keys. The tree is that of the softmax's sum."""
        cuts = self.cuts.get(stream, ())
        edges = zip((0, *cuts), (*cuts, keys), strict=True)
        tree = self._joined([self._piece(range(*edge)) for edge in edges])
        ties = "away from zero" if self.cast.ties_away else "to even"
        last = "" if self.one_order else f" up to key {keys - 1:,}"
        text = (
            f"rounds its weights to {self.cast.name} (ties {ties}) against a {self.work.name} "
            f"maximum that it renews every {self.block:,} keys{last}"
        )
        if cuts:
            places = f"key {cuts[0]:,}" + (f" and {len(cuts) - 1} more" if cuts[1:] else "")
            text += f", and starts afresh on another core at {places} (flash decoding)"
        return Recipe(text, tree, "key", self.because)

    def _piece(self, keys: range) -> Sum:
        blocks = cut(keys, self.block)
        return self._joined([self.order(len(b)).tree(self.work.name, b.start) for b in blocks])

    def _joined(self, terms: list[Sum]) -> Sum:
        return terms[0] if len(terms) == 1 else Ordered(terms, self.work.name)


def plan_attention(
    call: AttentionArguments, recipe: str, paged: bool, context: Context
) -> AttentionPlan:
    kind, invariant = float_kind(call.q, context), context.level >= Determinism.BATCH_CONSISTENCY
    if recipe == "training":
        block, lowest = 128 if context.chip.is_950 else 1024, float(np.finfo(np.float32).min)
        return AttentionPlan(
            block, lowest, FLOAT32, kind._replace(ties_away=True), invariant, {}, ""
        )
    if recipe == "high_performance":
        return AttentionPlan(_INFERENCE_BLOCK, -6e4, kind, kind, invariant, {}, "")
    cuts: dict[int, tuple[int, ...]] = {}
    because = ""
    if paged and not invariant and call.q.size and _is_long_decoding(call):
        cuts, because = _flash_decoding(call, context.kernel.cores or context.chip.cores)
    return AttentionPlan(_INFERENCE_BLOCK, -3e38, FLOAT32, kind, invariant, cuts, because)


def visited_keys(call: AttentionArguments, request: int, query: int) -> int:
    """The keys that a query's tile goes through. A causal tile stops at its last row's key."""
    tile_end = min(query - query % QUERY_TILE + QUERY_TILE, call.queries)
    return min(tile_end + call.diagonal(request), call.kv_lengths[request])


def _is_long_decoding(call: AttentionArguments) -> bool:
    return (
        call.mask is None
        and call.queries <= _DECODING_QUERIES
        and call.queries * call.group <= QUERY_TILE
        and max(call.kv_lengths) >= _DECODING_KEYS
    )


def _flash_decoding(call: AttentionArguments, cores: int) -> tuple[dict[int, tuple[int, ...]], str]:
    """Each core takes blocks, by request and then by head, until its equal budget is spent."""
    lengths = [length for length in call.kv_lengths for _ in range(call.k.shape[1])]
    tenths_busy = 8 if max(lengths) >= _INFERENCE_BLOCK * cores else 4
    if 10 * len(lengths) > tenths_busy * cores:
        return {}, f"the batch's {len(lengths)} KV heads keep enough of the {cores} cores busy"
    rows = call.group * call.queries
    left = budget = ceil_div(rows * sum(lengths), cores)
    cuts: dict[int, tuple[int, ...]] = {}
    for stream, length in enumerate(lengths):
        for block in cut(range(length), _INFERENCE_BLOCK):
            if left <= 0:
                left = budget
                if block.start:
                    cuts[stream] = (*cuts.get(stream, ()), block.start)
            left -= rows * len(block)
    each = ceil_div(budget, rows)
    return cuts, f"each of {cores} cores has a budget of {each:,} of the batch's keys"
