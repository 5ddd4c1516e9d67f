import math

import numpy as np
import pytest

import ascviz as av
from ascviz.activations import ACTIVATIONS
from ascviz.sim.native import compiled
from ascviz.vector import Float, elementary, floats
from ascviz.vector.spans import spans
from tests.ops import layer_reference as reference
from tests.ops.layer_reference import BF16, F16, F32, same_bits


def elementwise(function, x, y):
    for span in spans(x.shape[0]):
        span.store(function(span.load(x)), y)


def run(function, x, dtype=F32):
    y = np.empty(x.shape, dtype)
    compiled(elementwise, function)(x, y)
    return y


def between(low, high, step):
    """Every step-th positive float32."""
    return np.arange(*np.array([low, high], F32).view(np.int32), step, np.int32).view(F32)


def test_exp_is_correctly_rounded():
    sizes = between(2.0**-27, 120, 1009)
    nearest_ties = [float.fromhex(x) for x in ("-0x1.d2259ap+3", "0x1p-24", "-0x1p-25")]
    x = np.concatenate([sizes, -sizes, [0, np.inf, -np.inf, -3e38, *nearest_ties]], dtype=F32)
    same_bits(run(elementary.exp, x), reference.exp(x))


def test_exp_stays_correctly_rounded_in_float16():
    x = np.arange(0x8000, 0xFC01, dtype=np.uint16).view(F16).astype(F32)
    same_bits(run(elementary.exp, x).astype(F16), np.exp(x.astype(float)).astype(F16))


def test_ln_is_correctly_rounded():
    nearest_ties = [float.fromhex(x) for x in ("0x1.2f1fd6p+3", "0x1.bacb4ap+25", "0x1.827a74p-7")]
    x = np.concatenate([between(2.0**-30, 2.0**30, 1009), [1, *nearest_ties]], dtype=F32)
    same_bits(run(elementary.ln, x), reference.ln(x))


def around_ties(dtype):
    """Each finite 16-bit value, each tie between two, and the float32 on each side of those."""
    codes = np.arange(np.array(np.inf, dtype).view(np.int16), dtype=np.int16)
    values = codes.view(dtype).astype(float)
    ties = values + np.diff(values, append=2 * values[-1] - values[-2]) / 2
    bits = np.concatenate([values, ties]).astype(F32).view(np.int32)[1:]
    sizes = np.concatenate([bits - 1, bits, bits + 1]).view(F32)
    return np.concatenate([sizes, -sizes, [0, np.inf, -np.inf]], dtype=F32)


def half_away(value):
    return Float("float16", ties_away=True).round(value)


def bfloat_away(value):
    return Float("bfloat16", ties_away=True).round(value)


def bfloat_even(value):
    return Float("bfloat16").round(value)


@pytest.mark.parametrize(
    ("rounding", "dtype", "away"),
    [(half_away, F16, True), (bfloat_away, BF16, True), (bfloat_even, BF16, False)],
)
def test_casts_at_every_tie(rounding, dtype, away):
    x = around_ties(dtype)
    same_bits(run(rounding, x), reference.cast(x, dtype, away))


def test_float16_on_hosts_that_have_no_instruction_for_it():
    x = np.append(around_ties(F16), F32([np.nan, 1e30]))
    with np.errstate(over="ignore"):
        halves = x.astype(F16)
    same_bits(run(floats._to_half, x, np.int16).view(F16), halves)
    same_bits(run(floats._from_half, halves.view(np.int16)), halves.astype(F32))


def sigmoid(x):
    return 1 / (1 + math.exp(-x)) if x > -700 else 0.0


PLAIN = {
    "relu": lambda x: max(x, 0),
    "relu6": lambda x: min(max(x, 0), 6),
    "leaky_relu": lambda x: max(x, 0.01 * x),
    "gelu": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "quick_gelu": lambda x: x * sigmoid(1.702 * x),
    "silu": lambda x: x * sigmoid(x),
    "sigmoid": sigmoid,
    "tanh": math.tanh,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_in_float64(name):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 300), np.linspace(0, 45, 700)])
    x = np.stack([sizes, -sizes]).T
    expected = np.vectorize(PLAIN[name], otypes=[float])(x)
    np.testing.assert_allclose(ACTIVATIONS[name](x), expected, rtol=1e-12, atol=1e-290)
    assert np.isnan(ACTIVATIONS[name](np.array(np.nan)))


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
def test_activations_round_once_to_a_narrow_type(dtype):
    with np.errstate(over="ignore"):
        x = np.unique(around_ties(F16)[:-2].astype(dtype))[1:-1]
    same_bits(ACTIVATIONS["silu"](x), av.cast(ACTIVATIONS["silu"](x.astype(float)), dtype))
