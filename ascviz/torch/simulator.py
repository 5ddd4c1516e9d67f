"""Turns PyTorch's operators into calls of `av.ops`, and runs them.

A method that is named after an operator has its arguments, and gives None to leave it to the host.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..errors import AscvizWarning
from ..hardware import FORMATS, Array, as_array, cast, get_format, to_tensor
from ..schedule import share
from ..sim import Kernel
from ..wording import first_few
from .formats import Patterns
from .host import laid_out_like
from .layers import Layer, fitted_kernel, lacking_type_note
from .modules import Modules
from .products import FLOATS, PRODUCTS, Products
from .report import SimulatedCall, Simulation
from .settings import ModelSettings

SIMULATED = (
    *PRODUCTS,
    *("scaled_dot_product_attention", "softmax", "_softmax", "layer_norm", "rms_norm"),
    *("sum", "mean"),
)
# The layers that tensor parallelism cuts along K: the last of attention, and of the MLP.
_LAST_LAYERS = (
    *("o_proj", "out_proj", "c_proj", "attn.proj", "*attention.dense", "*attn.dense", "out_lin"),
    *("*Attention.o", "wo", "down_proj", "w2", "fc2", "fc_out", "linear2", "lin2"),
    *("output[._]dense", "dense_4h_to_h"),
)
_ROW_PARALLEL = (*_LAST_LAYERS, *(f"*.{name}" for name in _LAST_LAYERS))

Dims = int | Sequence[int] | None


class _Weight(NamedTuple):
    """A layer's name, and each rank's K indices and part of its weight."""

    name: str
    shards: list[tuple[slice, Layer]]
    number: int


class Simulator(Products):
    """One model's layers, which are prepared once for any number of runs."""

    def __init__(self, model: torch.nn.Module, settings: ModelSettings) -> None:
        self.modules, self._settings = Modules(model), settings
        names, containers = self.modules.by_name, self.modules.containers
        self._formats = Patterns(settings.formats, containers)
        self._formats.check("formats", names)
        self._sharded = Patterns(settings.row_parallel or _ROW_PARALLEL, ())
        if settings.row_parallel:
            self._sharded = Patterns(settings.row_parallel, containers)
            self._sharded.check("row_parallel", names)
        elif settings.ranks > 1 and not any(map(self._sharded.best, names)):
            self._sharded = Patterns(["*"], ())
        self._weights: dict[tuple[Any, ...], tuple[int, _Weight, Tensor]] = {}
        given = settings.kernel
        self._vector_kernel = Kernel(
            given.chip,
            arithmetic=given.arithmetic,
            overflow=given.overflow,
            cores=min(given.cores or settings.chip.cores, settings.chip.cores),
        )
        self._has_bfloat16 = "bfloat16" in settings.chip.arch.k_depth
        self.start(settings)

    def start(
        self, settings: ModelSettings, watch: Callable[[SimulatedCall, Array], None] | None = None
    ) -> None:
        """Begin a run, whose settings may have another level, exchange and seed."""
        self.report = Simulation(type(self.modules.model).__name__, settings)
        self._settings, self._watch, self.call_count = settings, watch, 0

    def warn_if_unused(self) -> None:
        """Say so if the run has simulated nothing, or has not used a format that was asked for."""
        met = {x for name in self.report.formats for x in self._formats.matching(name)}
        idle = [pattern for pattern in self._settings.formats if pattern not in met]
        if not self.report.calls:
            text = (
                "Nothing was simulated: the model ran no matmul, attention, norm, softmax or sum."
            )
        elif idle:
            text = f"formats= did nothing for {first_few(idle)}, where no weight was multiplied."
        else:
            return
        warnings.warn(text, AscvizWarning, stacklevel=4)

    def layer(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        name, shards, number = self._prepared(weight)
        array, start = as_array(x, "The input"), None if bias is None else as_array(bias, "bias")
        rows, level = array.reshape(-1, array.shape[-1]), self._settings.level
        parts = [
            self._run(
                *shard.bind(rows[:, span], None if rank else start, level), name, rank, number
            )
            for rank, (span, shard) in enumerate(shards)
        ]
        out, format = parts[0], shards[0][1].format
        if len(parts) > 1:
            total = ops.AllReduce(tuple(parts), self._settings.exchange)
            out = self._run(total, self._vector_kernel, (), name, 0, number)
        self.report.formats[name] = format.name if format else None
        return _like(array, out.reshape(*array.shape[:-1], -1))

    def other_product(self, a: Tensor, b: Tensor) -> Tensor | None:
        left, right = as_array(a, "The input"), as_array(b, "The input")
        given, kernel, own = left, self._settings.kernel, get_format(left.dtype)
        notes: tuple[str, ...] = ()
        if own.name not in kernel.target.arch.k_depth:
            # Rotary positions are such a product. It sums nothing, and float16 would ruin it.
            if left.shape[-1] == 1:
                return None
            left, right = cast(left, "float16"), cast(right, "float16")
            notes = (lacking_type_note(kernel, own),)
        operation, dtype = ops.batch_matmul.bind(left, right), get_format(left.dtype)
        m, n = left.shape[-2] if left.ndim > 1 else 1, right.shape[-1] if right.ndim > 1 else 1
        problem = m, n, left.shape[-1], dtype, self._settings.level, False
        kernel, changes = fitted_kernel(kernel, ops.output_format(kernel, dtype), False, *problem)
        return _like(given, self._run(operation, kernel, notes + changes))

    def scaled_dot_product_attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor | None:
        if dropout_p or not all(map(_is_floats, (query, key, value))) or query.ndim < 2:
            return None
        q, k, v = (as_array(x, "The input") for x in (query, key, value))
        mask = None if attn_mask is None else as_array(attn_mask, "The mask")
        given, (queries, keys) = q, (q.shape[-2], k.shape[-2])
        if is_causal and mask is None and queries <= keys:
            # PyTorch lines up the first query and key, so later keys are never seen.
            k, v = k[..., :queries, :], v[..., :queries, :]
        elif is_causal:
            seen, is_causal = np.tri(queries, keys, dtype=bool), False
            hidden = False if mask is None or mask.dtype == bool else mask.dtype.type(-np.inf)
            mask = seen if mask is None else np.where(seen, mask, hidden)
        q, k, v, mask, lead = _as_heads(q, k, v, mask)
        kernel, recipe, notes = self._vector_kernel, self._settings.attention, []
        if (own := get_format(q.dtype)).name not in kernel.target.arch.k_depth:
            q, k, v = (cast(x, "float16") for x in (q, k, v))
            notes.append(lacking_type_note(kernel, own))
        elif own.bits == 32 and self._settings.kernel.hf32:
            kernel = replace(kernel, hf32=self._settings.kernel.hf32)
        if recipe == "high_performance" and q.dtype != np.float16:
            recipe = "inference"
            notes.append("High-performance attention is only for float16, so it is not used.")
        operation = ops.attention.bind(q, k, v, mask, is_causal, scale, recipe=recipe)
        out = self._run(operation, kernel, notes).reshape(*lead, queries, -1)
        return laid_out_like(query, _like(given, out))

    def softmax(self, input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor | None:
        input = input if dtype is None else input.to(dtype)
        if not _is_floats(input):
            return None
        x = as_array(input.transpose(dim, -1), "The input")
        out = self._run(ops.softmax.bind(self._for_vector(x)), self._vector_kernel)
        return _like(x, out).transpose(dim, -1).contiguous()

    def _softmax(self, input: Tensor, dim: int, half_to_float: bool) -> Tensor | None:
        return self.softmax(input, dim, torch.float32 if half_to_float else None)

    def layer_norm(
        self,
        input: Tensor,
        normalized_shape: Sequence[int],
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        eps: float = 1e-5,
        cudnn_enable: bool = True,
    ) -> Tensor | None:
        return self._norm(ops.layer_norm, input, normalized_shape, (weight, bias), eps)

    def rms_norm(
        self,
        input: Tensor,
        normalized_shape: Sequence[int],
        weight: Tensor | None = None,
        eps: float | None = None,
    ) -> Tensor | None:
        eps = torch.finfo(torch.float32).eps if eps is None else eps
        return self._norm(ops.rms_norm, input, normalized_shape, (weight,), eps)

    def sum(
        self,
        input: Tensor,
        dim: Dims = None,
        keepdim: bool = False,
        *,
        dtype: torch.dtype | None = None,
    ) -> Tensor | None:
        return self._total(input, dim, keepdim, dtype, is_mean=False)

    def mean(
        self,
        input: Tensor,
        dim: Dims = None,
        keepdim: bool = False,
        *,
        dtype: torch.dtype | None = None,
    ) -> Tensor | None:
        return self._total(input, dim, keepdim, dtype, is_mean=True)

    def _total(
        self, input: Tensor, dim: Dims, keepdim: bool, dtype: torch.dtype | None, is_mean: bool
    ) -> Tensor | None:
        """PyTorch promises float32 sums of 16-bit floats."""
        input = input if dtype is None else input.to(dtype)
        if not _is_floats(input):
            return None
        x = as_array(input, "The input")
        listed = [dim] if isinstance(dim, int) else dim or range(x.ndim)
        axes = sorted(range(x.ndim)[axis] for axis in listed)
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        length = math.prod(x.shape[axis] for axis in axes)
        if length > ops.MAX_ROW_LENGTH:
            return None
        rows = x.transpose(*kept, *axes).astype(np.float32, copy=False).reshape(-1, length)
        out = self._run(ops.reduce_sum.bind(rows), self._vector_kernel)
        shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdim or a in kept]
        return _like(x, (out / np.float32(length) if is_mean else out).reshape(shape))

    def _norm(
        self,
        operator: ops.Operator,
        input: Tensor,
        shape: Sequence[int],
        gains: Sequence[Tensor | None],
        eps: float,
    ) -> Tensor | None:
        if not _is_floats(input) or input.shape[-len(shape) :] != tuple(shape):
            return None
        x, length = as_array(input, "The input"), math.prod(shape)
        vectors = (
            np.full(length, absent, np.float32)
            if given is None
            else as_array(given, "The weight").astype(np.float32, copy=False).ravel()
            for given, absent in zip(gains, (1, 0), strict=False)
        )
        operation = operator.bind(self._for_vector(x).reshape(-1, length), *vectors, eps)
        return _like(x, self._run(operation, self._vector_kernel).reshape(x.shape))

    def _for_vector(self, x: Array) -> Array:
        if self._has_bfloat16 or x.dtype != FORMATS["bfloat16"].dtype:
            return x
        note = f"{self._settings.chip} has no bfloat16, so norms and softmax take float32."
        self.report.note(note, self.modules.current)
        return x.astype(np.float32)

    def _prepared(self, weight: Tensor) -> _Weight:
        key = self.modules.current, weight.data_ptr(), weight.shape, weight.stride(), weight.dtype
        version = 0 if weight.is_inference() else weight._version
        if (known := self._weights.get(key)) and known[0] == version:
            return known[1]
        name, settings, array = self.modules.layer_of(weight), self._settings, as_array(weight)
        pattern, k = self._formats.best(name), array.shape[1]
        format = None if pattern is None else settings.formats[pattern]
        ranks = min(settings.ranks, k) if self._is_sharded(name, weight) else 1
        spans = [slice(span.start, span.stop) for span in share(k, 1, ranks)]
        trans_b = weight.stride(1) == 1
        shards = [(x, Layer(array[:, x], format, settings.kernel, trans_b)) for x in spans]
        # The memory of a weight that is made on the fly goes to something else afterwards.
        if not self.modules.owners(weight):
            return _Weight(name, shards, 0)
        # Holding the tensor keeps its address from going to another.
        self._weights[key] = version, _Weight(name, shards, len(self._weights) + 1), weight.data
        return self._weights[key][1]

    def _is_sharded(self, name: str, weight: Tensor) -> bool:
        if self._settings.ranks == 1:
            return False
        # Fused experts are parameters of one module, and bear the usual layers' names.
        address, module = weight.data_ptr(), self.modules.by_name[name]
        own = module.named_parameters(name, recurse=False)
        names = [key for key, x in own if x.ndim > 2 and 0 <= address - x.data_ptr() < x.nbytes]
        return any(self._sharded.best(each) is not None for each in (name, *names))

    def _run(
        self,
        operation: ops.Operation,
        kernel: Kernel,
        notes: Sequence[str] = (),
        layer: str | None = None,
        rank: int = 0,
        weight: int = 0,
    ) -> Array:
        settings, report = self._settings, self.report
        layer = self.modules.current if layer is None else layer
        context = ops.Context(kernel, settings.level, settings.seed, self.call_count, rank)
        self.call_count += 1
        out: Any = operation.run(context)
        report.calls[layer, operation.name] += 1
        for note in notes:
            report.note(note, layer)
        if self._watch is not None:
            self._watch(SimulatedCall(layer, operation, context, weight), out)
        return out  # type: ignore[no-any-return]


def _is_floats(x: Tensor) -> bool:
    return x.dtype in FLOATS and x.ndim > 0 and x.numel() > 0


def _like(given: Array, out: Array) -> Tensor:
    return to_tensor(out if out.dtype == given.dtype else cast(out, given.dtype))


def _as_heads(
    q: Array, k: Array, v: Array, mask: Array | None
) -> tuple[Array, Array, Array, Array | None, tuple[int, ...]]:
    """Attention's arguments as [batch, heads, length, dim], and the output's leading axes."""
    if q.ndim == k.ndim == v.ndim == 4 and len(q) == len(k) and q.shape[1] >= k.shape[1]:
        return q, k, v, mask, q.shape[:2]
    if q.ndim == k.ndim == 3 and not len(q) % len(k):
        return q[None], k[None], v[None], mask, q.shape[:1]
    lead = np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])

    def stacked(x: Array) -> Array:
        x = np.atleast_2d(x)
        return np.broadcast_to(x, lead + x.shape[-2:]).reshape(-1, 1, *x.shape[-2:])

    return stacked(q), stacked(k), stacked(v), None if mask is None else stacked(mask), lead
