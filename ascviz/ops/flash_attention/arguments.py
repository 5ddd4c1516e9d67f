"""Attention's arguments: their checks, and what they mean with nothing rounded."""

from dataclasses import dataclass

import numpy as np

from ...errors import Argument, AscvizError, as_list, check_int
from ...hardware import Array, to_float64
from ...progress import track
from ...schedule import cut
from ..rowwise import as_floats, check_same_type

MAX_LENGTH = 2**24
# The scores that the exact value holds at once.
_EXACT_SCORES = 2**21


@dataclass(frozen=True, eq=False)
class AttentionArguments:
    """Checked arguments.

    Attributes:
        q: [request, head, query, dim].
        k: [request, KV head, key, dim]. Query head h uses KV head h // `group`.
        v: [request, KV head, key, value dim].
        mask: None, or [request, head, query, key], whose first three axes may have one entry.
            It is True where a key is seen, or holds floats to add to the scaled scores.
        causal: Whether a request's last query sees all its keys, and each earlier one a key less.
        kv_lengths: How many keys each request has. The rest of k and v is never read.
    """

    q: Array
    k: Array
    v: Array
    mask: Array | None
    causal: bool
    scale: float
    kv_lengths: tuple[int, ...]

    @property
    def group(self) -> int:
        """The query heads that share a KV head."""
        return int(self.q.shape[1] // self.k.shape[1])

    @property
    def queries(self) -> int:
        return int(self.q.shape[2])

    @property
    def out_shape(self) -> tuple[int, ...]:
        return (*self.q.shape[:3], self.v.shape[3])

    def diagonal(self, request: int) -> int:
        """Query i sees no key past i + diagonal."""
        return self.kv_lengths[request] - (self.queries if self.causal else 0)

    def bias(self, request: int, head: int, queries: range) -> Array:
        """What the masks add to the scaled scores: [query, key] in float64, -inf where hidden."""
        length, rows = self.kv_lengths[request], np.arange(queries.start, queries.stop)
        bias = np.where(np.arange(length) > rows[:, None] + self.diagonal(request), -np.inf, 0.0)
        if self.mask is None:
            return bias
        whole = np.broadcast_to(self.mask, (*self.q.shape[:3], self.k.shape[2]))
        given = whole[request, head, queries.start : queries.stop, :length]
        if given.dtype == np.bool_:
            return np.where(given, bias, -np.inf)
        return np.where(bias == 0, to_float64(given), bias)

    def exact(self) -> Array:
        """A query that sees no key gives zeros."""
        out = np.zeros(self.out_shape)
        for request, head in track(list(np.ndindex(self.q.shape[:2])), "Exact attention"):
            length = self.kv_lengths[request]
            k, v = (to_float64(x[request, head // self.group, :length]) for x in (self.k, self.v))
            for queries in cut(range(self.queries), max(_EXACT_SCORES // length, 1)):
                place = request, head, slice(queries.start, queries.stop)
                bias = self.bias(request, head, queries)
                with np.errstate(invalid="ignore"):
                    scores = to_float64(self.q[place]) @ k.T * self.scale + bias
                    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
                    means = weights @ v / weights.sum(axis=1, keepdims=True)
                out[place] = np.where(np.isneginf(bias).all(axis=1, keepdims=True), 0.0, means)
        return out


def check_heads(q: object, k: object, v: object) -> tuple[Array, Array, Array]:
    """Return q, k and v as arrays that fit each other."""
    queries, keys, values = _as_heads(q, "q"), _as_heads(k, "k"), _as_heads(v, "v")
    check_same_type("k", keys, "q", queries)
    check_same_type("v", values, "q", queries)
    if keys.shape[:3] != values.shape[:3]:
        fault = "k and v must have the same batch, heads and length"
    elif queries.shape[0] != keys.shape[0] or queries.shape[3] != keys.shape[3]:
        fault = "q and k must have the same batch and dim"
    elif 0 in keys.shape[1:] or not values.shape[3]:
        fault = "k and v need at least one head, key and dim"
    elif queries.shape[1] % keys.shape[1]:
        fault = "q's heads must be a multiple of k's"
    elif max(queries.shape[2], keys.shape[2]) > MAX_LENGTH:
        fault = f"Lengths go up to {MAX_LENGTH:,}"
    else:
        return queries, keys, values
    raise AscvizError(
        f"{fault}. As [batch, heads, length, dim], q is {queries.shape}, k is {keys.shape} and "
        f"v is {values.shape}."
    )


def _as_heads(value: object, name: str) -> Array:
    array = as_floats(value, name)
    if array.ndim != 4:
        raise AscvizError(
            Argument(name), f" has shape {array.shape}, but must be [batch, heads, length, dim]."
        )
    return array


def check_mask(mask: object, shape: tuple[int, ...]) -> Array:
    """Return a mask with four axes, which repeats only along those of one entry."""
    array = _as_mask(mask)
    try:
        whole = np.broadcast_to(array, shape)
    except ValueError:
        raise AscvizError(
            Argument("mask"),
            f" has shape {array.shape}, which does not broadcast to [batch, heads, queries, keys] "
            f"= {shape}.",
        ) from None
    return whole[tuple(slice(None if stride else 1) for stride in whole.strides[:3])]


def _as_mask(mask: object) -> Array:
    if str(getattr(mask, "dtype", None)).endswith("bool"):
        return np.asarray(mask)
    try:
        return as_floats(mask, "mask")
    except AscvizError:
        raise AscvizError(
            Argument("mask"),
            " must be a bool array, True where a key is seen, or a float32, float16 or bfloat16 "
            f"one to add to the scores. It is {getattr(mask, 'dtype', type(mask).__name__)}.",
        ) from None


def check_lengths(kv_lengths: object, requests: int, keys: int) -> tuple[int, ...]:
    """Return each request's number of keys."""
    if kv_lengths is None:
        return (keys,) * requests
    listed = as_list(kv_lengths.tolist() if hasattr(kv_lengths, "tolist") else kv_lengths, requests)
    if len(listed) != requests:
        raise AscvizError(
            Argument("kv_lengths"), f" must list a length for each of the {requests} requests."
        )
    return tuple(check_int("Each of kv_lengths", length, 1, keys) for length in listed)
