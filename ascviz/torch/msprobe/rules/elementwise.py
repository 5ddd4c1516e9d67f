"""Arithmetic, comparisons and activation functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ....activations import ACTIVATIONS
from ....hardware import Array, cast, to_float64
from ..calls import NotJudged
from .registry import function
from .returned import Diagnosed, Returned, converted, doubted, is_float

Reference = Callable[..., Any]

_ONE_ROUNDING: dict[str, Reference] = {
    "mul multiply __mul__ __rmul__ __imul__": np.multiply,
    "neg negative": np.negative,
    "abs absolute": np.abs,
    "square": np.square,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc fix": np.trunc,
    "sign sgn": np.sign,
    "eq __eq__": np.equal,
    "ne not_equal __ne__": np.not_equal,
    "lt less __lt__": np.less,
    "le less_equal __le__": np.less_equal,
    "gt greater __gt__": np.greater,
    "ge greater_equal __ge__": np.greater_equal,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "isneginf": np.isneginf,
    "isposinf": np.isposinf,
    "isin": np.isin,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "logical_not": np.logical_not,
    "bitwise_and __and__ __iand__": np.bitwise_and,
    "bitwise_or __or__ __ror__ __ior__": np.bitwise_or,
    "bitwise_xor __xor__ __rxor__ __ixor__": np.bitwise_xor,
    "__lshift__ __ilshift__": np.left_shift,
    "__rshift__ __irshift__": np.right_shift,
}
_RELATIVE_ERROR: dict[str, Reference] = {
    "__truediv__ __div__ __idiv__ true_divide": np.divide,
    "__rpow__": lambda input, other: other**input,
    "reciprocal": lambda input: 1 / input,
    "sqrt": np.sqrt,
    "rsqrt": lambda input: 1 / np.sqrt(input),
    "exp": np.exp,
    "exp2": np.exp2,
    "sigmoid": ACTIVATIONS["sigmoid"],
}
# Kernels build these from values near 1, so the error of a small result is absolute.
_ABSOLUTE_ERROR: dict[str, Reference] = {
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "expm1": np.expm1,
    "logsigmoid": lambda input: -np.logaddexp(0, -input),
}
_WHOLE_NUMBERS: dict[str, Reference] = {
    "floor_divide __floordiv__ __ifloordiv__": np.floor_divide,
    "remainder __mod__ __imod__": np.mod,
    "fmod": np.fmod,
}
_GELUS = {"none": "gelu", "tanh": "gelu_tanh"}


def _register(names: str, reference: Reference, **how: Any) -> None:
    @function(names)
    def rule(got: Returned, input: Any, other: Any = None) -> Diagnosed:
        return got.formula(reference, *([input] if other is None else [input, other]), **how)


def _register_whole(names: str, reference: Reference) -> None:
    function(names)(lambda got, input, other: _whole_quotient(got, reference, input, other))


for _names, _reference in _ONE_ROUNDING.items():
    _register(_names, _reference, rounds_once=True)
for _names, _reference in _RELATIVE_ERROR.items():
    _register(_names, _reference)
for _names, _reference in _ABSOLUTE_ERROR.items():
    _register(_names, _reference, through=1)
for _names, _reference in _WHOLE_NUMBERS.items():
    _register_whole(_names, _reference)


def _whole_quotient(got: Returned, reference: Reference, input: Any, other: Any) -> Diagnosed:
    if is_float(input) or is_float(other):
        raise NotJudged("a rounding can tip a whole quotient of floats")
    return got.formula(reference, input, other)


@function("add __add__ __radd__ __iadd__")
def add(got: Returned, input: Any, other: Any, *, alpha: float = 1) -> Diagnosed:
    if abs(alpha) == 1:
        return got.formula(np.add if alpha > 0 else np.subtract, input, other, rounds_once=True)
    return got.formula(lambda x, y, a: x + a * y, input, other, alpha, in_steps=True)


@function("sub subtract __sub__ __isub__")
def subtract(got: Returned, input: Any, other: Any, *, alpha: float = 1) -> Diagnosed:
    return add(got, input, other, alpha=-alpha)


@function("rsub __rsub__")
def subtract_from(got: Returned, input: Any, other: Any, *, alpha: float = 1) -> Diagnosed:
    return add(got, other, input, alpha=-alpha)


@function("div divide")
def divide(got: Returned, input: Any, other: Any, *, rounding_mode: str = "") -> Diagnosed:
    if not rounding_mode:
        return got.formula(np.divide, input, other)
    if rounding_mode == "floor":
        return _whole_quotient(got, np.floor_divide, input, other)
    return _whole_quotient(got, lambda x, y: (x - np.fmod(x, y)) // y, input, other)


@function("__rdiv__")
def divide_into(got: Returned, input: Array, other: Any) -> Diagnosed:
    """torch multiplies by a rounded reciprocal, which can overflow where the quotient does not."""
    reciprocal = cast(1 / to_float64(input), got.out.dtype)
    return got.formula(np.divide, other, input) or got.formula(np.multiply, reciprocal, other)


@function("pow __pow__ __ipow__")
def power(got: Returned, input: Any, exponent: Any) -> Diagnosed:
    if isinstance(exponent, np.ndarray):
        return got.formula(np.power, input, exponent)
    return got.formula(lambda x: x**exponent, input)


@function("addcmul")
def add_product(got: Returned, input: Any, a: Any, b: Any, *, value: float = 1) -> Diagnosed:
    return got.formula(lambda x, y, z: x + value * y * z, input, a, b, in_steps=True)


@function("addcdiv")
def add_quotient(got: Returned, input: Any, a: Any, b: Any, *, value: float = 1) -> Diagnosed:
    return got.formula(lambda x, y, z: x + value * y / z, input, a, b, in_steps=True)


@function("outer ger")
def outer(got: Returned, input: Array, vec2: Array) -> Diagnosed:
    return got.formula(np.outer, input, vec2, rounds_once=True)


@function("clamp clip clamp_min")
def clamp(got: Returned, input: Array, min: Any = None, max: Any = None) -> Diagnosed:
    if max is None:
        return got.formula(np.maximum, input, min, rounds_once=True)
    return got.formula(np.clip, input, input if min is None else min, max, rounds_once=True)


@function("clamp_max")
def clamp_max(got: Returned, input: Array, max: Any) -> Diagnosed:
    return clamp(got, input, None, max)


@function("bitwise_not")
def invert(got: Returned, input: Array) -> Diagnosed:
    return got.equal(~input)


@function("round")
def round_to_whole(got: Returned, input: Array) -> Diagnosed:
    return got.equal(np.rint(to_float64(input)))


@function("to type_as float half bfloat16 double int long short char byte bool npu_dtype_cast")
def convert(got: Returned, input: Array, *_: Any, **__: Any) -> Diagnosed:
    """msprobe does not record a dtype that is given by position, so the output's stands for it."""
    if is_float(got.out):
        return got.rounded(to_float64(input))
    return got.equal(converted(input, got.out.dtype))


@function("relu relu6 silu npu_silu")
def activate(got: Returned, input: Array, inplace: bool = False) -> Diagnosed:
    name = got.name.removeprefix("npu_").removesuffix("_")
    return got.formula(ACTIVATIONS[name], input, rounds_once=name != "silu")


@function("leaky_relu")
def leaky_relu(
    got: Returned, input: Array, negative_slope: float = 0.01, inplace: bool = False
) -> Diagnosed:
    return got.formula(lambda x, slope: np.where(x > 0, x, slope * x), input, negative_slope)


@function("softplus")
def softplus(got: Returned, input: Array, beta: float = 1, threshold: float = 20) -> Diagnosed:
    def reference(x: Array) -> Array:
        return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)

    return got.formula(reference, input, through=1)


def gelu_form(got: Returned, input: Array, approximate: str, in_steps: bool = False) -> Diagnosed:
    half = np.abs(to_float64(input)) / 2
    return got.formula(ACTIVATIONS[_GELUS[approximate]], input, in_steps=in_steps, through=half)


@function("gelu npu_gelu")
def gelu(got: Returned, input: Array, approximate: str = "none") -> Diagnosed:
    found = gelu_form(got, input, approximate)
    other = "tanh" if approximate == "none" else "none"
    # op-plugin's GeluOutKernelNpuOpApi.cpp does not pass `approximate` on by default.
    if found or got.name == "npu_gelu" or not gelu_form(got, input, other):
        return found
    return doubted(found, f"it is GELU with approximate={other!r}; torch_npu ignores that argument")


@function("npu_swiglu")
def swiglu(got: Returned, input: Array, dim: int = -1, in_steps: bool = False) -> Diagnosed:
    gate, up = np.split(input, 2, dim)
    return got.formula(lambda x, y: ACTIVATIONS["silu"](x) * y, gate, up, in_steps=in_steps)


@function("npu_rotary_mul")
def rotary(
    got: Returned, input: Array, r1: Array, r2: Array, rotary_mode: str = "half"
) -> Diagnosed:
    if rotary_mode == "half":
        first, second = np.split(input, 2, -1)
        turned = np.concatenate([-second, first], -1)
    elif rotary_mode == "interleave":
        turned = np.stack([-input[..., 1::2], input[..., ::2]], -1).reshape(input.shape)
    else:
        raise NotJudged("an argument is not modelled", f"rotary_mode={rotary_mode!r}")
    return got.formula(lambda x, c, y, s: x * c + y * s, input, r1, turned, r2, in_steps=True)


@function("npu_dynamic_quant")
def dynamic_quant(
    got: Returned, x: Array, *, smooth_scales: Array | None = None, dst_type: object = None
) -> Diagnosed:
    codes, scale = got.outputs
    if codes.dtype != np.int8:
        raise NotJudged("an argument is not modelled", f"codes of {codes.dtype}")
    values = to_float64(x) * (1 if smooth_scales is None else to_float64(smooth_scales))
    largest = np.abs(values).max(axis=-1)
    if not (found := got.only(scale).formula(lambda top: top / 127, largest)):
        return found
    # A quotient that is within float32's error of a tie may go to either code.
    quotient = np.nan_to_num(values / largest[..., None] * 127)
    is_near = np.abs(codes - quotient) <= 0.5 + 127 * 2.0**-21
    return got.equal(np.where(is_near, codes, cast(quotient, "int8")))
