"""Correct outputs of the matmul operators, as PyTorch and NumPy compute them in their orders."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import ascviz as av

ACTIVATIONS = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
FLOATS = torch.float16, torch.bfloat16, torch.float32
Layers = list[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Output:
    """`diagnose(actual=...)` judges an output of this call."""

    label: str
    actual: torch.Tensor
    diagnose: Callable


def pick(rng, options):
    return options[rng.integers(len(options))]


def operands(rng, layers: Layers):
    """The kind of data, x as [rows, K] and a weight as [N, K], in float32."""
    kinds = ["normal", "tiny", "large", "constant", "ones", "whole", "outliers", "positive"]
    kind = pick(rng, kinds + ["real"] * 5 if layers else kinds)
    m, n = pick(rng, [1, 2, 6, 16, 36, 64, 130]), pick(rng, [1, 8, 48, 100, 192])
    k = pick(rng, [8, 64, 200, 576, 1000, 2048, 4096])
    x, weight = rng.normal(size=(m, k)), rng.normal(size=(n, k)) / k**0.5
    if kind == "real":
        x, weight = pick(rng, layers)
        x, weight = x[:m], weight[:n]
    elif kind in ("tiny", "large"):
        x *= 1e-4 if kind == "tiny" else 3000
    elif kind in ("constant", "ones"):
        x[:], weight[:] = rng.uniform(0.01, 1, 2) if kind == "constant" else (1, 1)
    elif kind == "whole":
        x, weight = rng.integers(1, 10, x.shape) / 4, rng.integers(1, 10, weight.shape) / 4
    elif kind == "outliers":
        x[0] *= 500
        x[:, rng.integers(k, size=3)] *= 20
    elif kind == "positive":
        x, weight = np.abs(x), np.abs(weight)
    return kind, *(torch.tensor(values, dtype=torch.float32) for values in (x, weight))


def wide_product(rng, x, b):
    """x @ b summed in float32, in one of several orders."""
    x, b, way = x.float(), b.float(), rng.integers(5)
    if way == 0:
        return x @ b
    if way == 1:
        return torch.from_numpy(x.numpy() @ b.numpy())
    if way == 2:
        return torch.from_numpy(np.einsum("mk,kn->mn", x.numpy(), b.numpy()))
    if way == 3:
        return x.flip(1) @ b.flip(0)
    step = pick(rng, [16, 64, 250])
    return sum(left @ right for left, right in zip(x.split(step, 1), b.split(step), strict=True))


def layer(rng, x, b, bias, activation):
    """Fused in float32, fused by PyTorch in the inputs' type, or a step at a time in that type."""
    function, way = ACTIVATIONS[activation], rng.integers(3)
    if way == 0:
        return function(wide_product(rng, x, b) + (0 if bias is None else bias)).to(x.dtype)
    if way == 1:
        return function(functional.linear(x, b.T, bias))
    return function(x @ b if bias is None else x @ b + bias)


def some_bias(rng, x, weight, *lead):
    size = x.float().abs().median() * weight.float().abs().mean() * x.shape[1] ** 0.5
    bias = torch.tensor(rng.normal(size=(*lead, len(weight)))) * size
    return bias.to(x.dtype) if rng.random() < 0.5 else None


def matmul(rng, x, weight, _):
    b = weight.T
    actual = layer(rng, x, b, None, None)
    if len(x) % 2 == 0 and rng.random() < 0.5:
        x, b = x.reshape(2, len(x) // 2, -1), torch.stack([b, b.flip(1)])
        actual = x @ b
    return actual.float() if rng.random() < 0.3 else actual, partial(av.diagnose, x, b)


def linear(rng, x, weight, activation):
    bias = some_bias(rng, x, weight)
    actual = layer(rng, x, weight.T, bias, activation)
    return actual, partial(av.ops.linear.diagnose, x, weight, bias, activation)


def grouped_matmul(rng, x, weight, activation):
    experts = torch.stack([weight.T.roll(shift, 1) * (1 + shift / 4) for shift in range(4)])
    ends, bias = np.sort(rng.integers(len(x) + 1, size=4)), some_bias(rng, x, weight, 4)
    ends[-1] = max(ends[-1], 1)
    actual = torch.full((len(x), len(weight)), torch.nan, dtype=x.dtype)
    for index, rows in enumerate(map(slice, [0, *ends], ends)):
        own = None if bias is None else bias[index]
        actual[rows] = layer(rng, x[rows], experts[index], own, activation)
    call = partial(av.ops.grouped_matmul.diagnose, bias=bias, activation=activation)
    return actual, partial(call, x, experts, ends)


def quantized(values):
    scale = values.float().abs().amax(1).clamp(min=1e-12) / 127
    return (values.float() / scale[:, None]).round().to(torch.int8), scale


def quant_matmul(rng, x, weight, activation):
    out = torch.bfloat16 if x.dtype == torch.float32 else x.dtype
    bias = some_bias(rng, x.float(), weight)
    (x, tokens), (weight, scale) = quantized(x), quantized(weight)
    sums = (x.double() @ weight.T.double()).float()
    values = pick(rng, [sums * scale * tokens[:, None], sums * (scale * tokens[:, None])])
    actual = ACTIVATIONS[activation](values if bias is None else values + bias).to(out)
    call = partial(av.ops.quant_matmul.diagnose, activation=activation)
    return actual, partial(call, x, weight.T, scale, tokens, bias, out)


def weight_quant_matmul(rng, x, weight, _):
    x = x.bfloat16() if x.dtype == torch.float32 else x
    weight, scale = quantized(weight)
    scale = scale.to(x.dtype)
    if rng.random() < 0.5:
        actual = layer(rng, x, weight.T.to(x.dtype) * scale, None, None)
    else:
        actual = (wide_product(rng, x, weight.T) * scale).to(x.dtype)
    return actual, partial(av.ops.weight_quant_matmul.diagnose, x, weight.T, scale)


OPERATORS = matmul, linear, grouped_matmul, quant_matmul, weight_quant_matmul


def correct_output(seed: int, layers: Layers) -> Output:
    """`layers` has real inputs and [out, in] weights. It may be empty."""
    rng, operator = np.random.default_rng([3, seed]), OPERATORS[seed % len(OPERATORS)]
    kind, x, weight = operands(rng, layers)
    dtype, activation = pick(rng, FLOATS), pick(rng, [None, None, *ACTIVATIONS])
    actual, diagnose = operator(rng, x.clamp(-6e4, 6e4).to(dtype), weight.to(dtype), activation)
    shape = f"{len(x)} x {len(weight)} x {x.shape[1]}"
    return Output(f"{operator.__name__}, {kind}, {dtype}, {shape}, {activation}", actual, diagnose)
