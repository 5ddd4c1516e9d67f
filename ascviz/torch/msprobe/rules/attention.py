"""Attention: torch's, and torch_npu's fused calls.

Source for torch_npu's arguments: docs/context in github.com/Ascend/op-plugin.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .... import ops
from ....hardware import Array, cast, ceil_div
from ..calls import NotJudged
from .registry import function
from .returned import Diagnosed, Returned, gravest, labelled

Lengths = Sequence[int] | None
# One request's queries, keys, values and outputs, each as [heads, length, dim].
Request = tuple[Array, Array, Array, Array]

_NO_LIMIT = 2**31 - 1
_GIVEN, _WHOLE, _FROM_FIRST, _FROM_LAST, _BAND = range(5)


@function("scaled_dot_product_attention")
def attention(
    got: Returned,
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Diagnosed:
    if dropout_p:
        raise NotJudged("it draws random numbers")
    got.check_shape((*query.shape[:-1], value.shape[-1]))
    q, k, v, out = (
        cast(x, got.out.dtype)[(None,) * (4 - x.ndim)] for x in (query, key, value, got.out)
    )
    if is_causal and attn_mask is not None:
        raise NotJudged("an argument is not modelled", "is_causal with a mask")
    if is_causal and q.shape[2] != k.shape[2]:
        # torch lines the first query up with the first key.
        attn_mask, is_causal = np.tri(q.shape[2], k.shape[2], dtype=bool), False
    return got.only(out).by(ops.attention, q, k, v, attn_mask, is_causal, scale)


@dataclass(frozen=True)
class _Masking:
    """torch_npu's atten_mask, which is true where a key is hidden, and its sparse_mode."""

    hidden: Array | None
    mode: int
    before: int
    after: int

    def of(self, request: int, queries: int, keys: int) -> tuple[Array | None, bool]:
        """The mask and the causal switch of `av.ops.attention`."""
        if self.hidden is None:
            return None, False
        if self.mode == _FROM_LAST or (self.mode == _FROM_FIRST and queries == keys):
            return None, True
        ahead = np.arange(keys) - np.arange(queries)[:, None]
        if self.mode == _FROM_FIRST:
            return ahead <= 0, False
        if self.mode == _BAND:
            return self._in_band(ahead - (keys - queries)), False
        if self.mode not in (_GIVEN, _WHOLE):
            raise NotJudged("an argument is not modelled", f"sparse_mode={self.mode}")
        own = self.hidden if self.hidden.ndim < 3 else self.hidden[request % len(self.hidden)]
        seen = own[..., :queries, :keys] == 0
        if self.mode == _GIVEN and (seen & ~self._in_band(ahead)).any():
            raise NotJudged("its mask shows keys outside pre_tokens and next_tokens")
        return seen, False

    def _in_band(self, ahead: Array) -> Array:
        return np.asarray((ahead >= -self.before) & (ahead <= self.after))


def _heads_first(x: Array, layout: str, heads: int) -> Array:
    """A tensor as [batch, heads, length, dim]. Packed requests are a batch of one."""
    if "H" in layout:
        x, layout = x.reshape(*x.shape[:-1], heads, -1), layout.replace("H", "ND")
    if "T" in layout:
        x, layout = x[None], "B" + layout.replace("T", "S")
    return x.transpose([layout.index(axis) for axis in "BNSD"])


def _requests(x: Array, layout: str, lengths: Lengths) -> list[Array]:
    """Each request's part of such a tensor. Packed requests' lengths are cumulative."""
    if lengths is None:
        return list(x)
    if "T" in layout:
        return [x[0, :, start:end] for start, end in pairwise([0, *lengths])]
    return [each[:, : lengths[number % len(lengths)]] for number, each in enumerate(x)]


def _from_pages(cache: Array, heads: int, table: Array, lengths: Any) -> Iterator[Array]:
    """Each request's keys or values. A page is [tokens, heads * dim] or [heads, tokens, dim]."""
    pages = _heads_first(cache, "BSH" if cache.ndim == 3 else "BNSD", heads)
    if pages.shape[1] != heads:
        raise NotJudged("an argument is not modelled", "this layout of a paged cache")
    for number, row in enumerate(table):
        length = lengths[number % len(lengths)]
        own = pages[row[: ceil_div(length, pages.shape[2])]]
        yield own.swapaxes(0, 1).reshape(heads, -1, pages.shape[3])[:, :length]


def _by_request(got: Returned, parts: Any, masking: _Masking, scale: float) -> Diagnosed:
    def judged(number: int, q: Array, k: Array, v: Array, out: Array) -> Diagnosed:
        mask, causal = masking.of(number, q.shape[1], k.shape[1])
        found = got.only(out[None]).by(
            ops.attention, q[None], k[None], v[None], mask, causal, scale
        )
        return labelled(found, f"request {number}")

    requests: list[Request] = list(zip(*parts, strict=True))
    return gravest(judged(number, *each) for number, each in enumerate(requests) if each[0].size)


@function("npu_fusion_attention")
def fusion_attention(
    got: Returned,
    query: Array,
    key: Array,
    value: Array,
    head_num: int,
    input_layout: str,
    pse: Array | None = None,
    padding_mask: Array | None = None,
    atten_mask: Array | None = None,
    scale: float = 1,
    keep_prob: float = 1,
    pre_tockens: int = _NO_LIMIT,
    next_tockens: int = _NO_LIMIT,
    inner_precise: int = 0,
    prefix: Lengths = None,
    actual_seq_qlen: Lengths = None,
    actual_seq_kvlen: Lengths = None,
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    softmax_layout: str = "",
) -> Diagnosed:
    if keep_prob != 1:
        raise NotJudged("it draws random numbers")
    if pse is not None:
        raise NotJudged("an argument is not modelled", "pse")
    layout = input_layout.upper()
    kv_heads = head_num * key.shape[-1] // query.shape[-1]
    of_queries, of_keys = (head_num, actual_seq_qlen), (kv_heads, actual_seq_kvlen)
    tensors = (query, *of_queries), (key, *of_keys), (value, *of_keys), (got.out, *of_queries)
    parts = [
        _requests(_heads_first(x, layout, heads), layout, lengths if "T" in layout else None)
        for x, heads, lengths in tensors
    ]
    masking = _Masking(atten_mask, sparse_mode, pre_tockens, next_tockens)
    return _by_request(got, parts, masking, scale)


@function("npu_fused_infer_attention_score")
def infer_attention(
    got: Returned,
    query: Array,
    key: Array,
    value: Array,
    *,
    atten_mask: Array | None = None,
    actual_seq_lengths: Lengths = None,
    actual_seq_lengths_kv: Lengths = None,
    block_table: Array | None = None,
    num_heads: int = 1,
    scale: float = 1,
    pre_tokens: int = _NO_LIMIT,
    next_tokens: int = _NO_LIMIT,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    inner_precise: int = 0,
    block_size: int = 0,
    antiquant_mode: int = 0,
    softmax_lse_flag: bool = False,
) -> Diagnosed:
    layout, _, out_layout = input_layout.upper().partition("_")
    q = _heads_first(query, layout, num_heads)
    out = _heads_first(got.out, out_layout or layout, num_heads)
    if "T" not in layout and q.shape[2] == 1:
        # A single query goes to the incremental kernel, which takes a row of the mask a request.
        if atten_mask is not None and sparse_mode > _WHOLE:
            raise NotJudged("an argument is not modelled", "a sparse_mode with a single query")
        if atten_mask is not None:
            atten_mask = atten_mask.reshape(len(atten_mask), -1, 1, atten_mask.shape[-1])
        sparse_mode, actual_seq_lengths = _WHOLE, None
    masking = _Masking(atten_mask, sparse_mode, pre_tokens, next_tokens)
    heads, lengths = num_key_value_heads or num_heads, actual_seq_lengths_kv
    keys, values = (
        _requests(_heads_first(x, layout, heads), layout, lengths)
        if block_table is None
        else _from_pages(x, heads, block_table, lengths)
        for x in (key, value)
    )
    queries, outputs = (_requests(x, layout, actual_seq_lengths) for x in (q, out))
    return _by_request(got, (queries, keys, values, outputs), masking, scale)


@function("npu_prompt_flash_attention")
def prompt_attention(
    got: Returned, *tensors: Array, scale_value: float = 1, next_tokens: int = 0, **options: Any
) -> Diagnosed:
    return infer_attention(got, *tensors, scale=scale_value, next_tokens=next_tokens, **options)


@function("npu_incre_flash_attention")
def incremental_attention(
    got: Returned, *tensors: Array, actual_seq_lengths: Lengths = None, **options: Any
) -> Diagnosed:
    return prompt_attention(got, *tensors, actual_seq_lengths_kv=actual_seq_lengths, **options)
