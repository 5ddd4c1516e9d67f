"""Activation functions in generated code: float64, good to a few ULP, and alike on every host."""

import math
from collections.abc import Callable

from ..sim.native import F32, F64, I32, Tensor, Value
from .elementary import divide, exp_parts, polynomial
from .floats import Float
from .spans import EXP_LANES, spans

# Below this, exp is less than any normal float64, and counts as 0.
_EXP_FLOOR = -708
# The normal distribution's tail past z is exp(-z^2 / 2) p((z - 5) / (z + 5)) / (z + 5). These are
# p's coefficients, from a Chebyshev fit for z up to 40.
_TAIL_CENTRE, _TAIL_END = 5, 40
_TAIL_FIT = (
    0.769193049750063, -0.6653825028900567, 0.49530561596997386, -0.31353315667129955,
    0.16502036617051113, -0.06911863870640436, 0.020795066797416595, -0.0029933767701593532,
    -0.0007978693739469138, 0.0005448990707733159, -5.937586780212169e-05, -4.976288868029808e-05,
    1.6681694446690882e-05, 3.981274923141603e-06, -2.770264894685992e-06, -3.376318795644607e-07,
    4.343124300104718e-07, 4.385236079192329e-08, -6.65400740125251e-08, -1.0623937439932971e-08,
    7.573702456952603e-09, 2.2061860857956886e-09,
)  # fmt: skip


def _decay(x: Value) -> Value:
    """exp(x) for x <= 0."""
    power, rest = exp_parts(x.at_least(_EXP_FLOOR))
    return power.call("fma", rest, power).where(x < _EXP_FLOOR, 0)


def sigmoid(x: Value) -> Value:
    small = _decay(-abs(x))
    return divide(x.like(1).where(x < 0, small), small + 1)


def silu(x: Value) -> Value:
    return x * sigmoid(x)


def tanh(x: Value) -> Value:
    power, rest = exp_parts((abs(x) * -2).at_least(_EXP_FLOOR))
    less_one = power.call("fma", rest, power - 1)
    return divide(less_one, less_one + 2).call("copysign", x)


def gelu(x: Value) -> Value:
    z = abs(x).at_most(_TAIL_END)
    inverse = divide(z.like(1), z + _TAIL_CENTRE)
    tail = _decay(z * z * -0.5) * polynomial((z - _TAIL_CENTRE) * inverse, _TAIL_FIT) * inverse
    return x * tail.where(x > 0, -tail + 1)


def gelu_tanh(x: Value) -> Value:
    return x * sigmoid((x + x * x * x * 0.044715) * math.sqrt(8 / math.pi))


def quick_gelu(x: Value) -> Value:
    return x * sigmoid(x * 1.702)


def relu(x: Value) -> Value:
    return x.where((x < 0) | x.equals(0), 0)


def relu6(x: Value) -> Value:
    return x.at_least(0).at_most(6)


def leaky_relu(x: Value) -> Value:
    return x.where(x < 0, x * 0.01)


FUNCTIONS = {
    function.__name__: function
    for function in (relu, relu6, leaky_relu, gelu, gelu_tanh, quick_gelu, silu, sigmoid, tanh)
}


def apply(function: Callable[[Value], Value], kind: Float, x: Tensor, y: Tensor) -> None:
    """y = function(x), rounded once to their type, which may be float64 too. Both are flat."""
    for span in spans(x.shape[0], EXP_LANES):
        values = function(kind.decode(span.load(x)).to(F64))
        values = values.to(x.element) if x.element in (F32, F64) else _narrowed_to_odd(values)
        span.store(kind.encode(values), y)


def _narrowed_to_odd(wide: Value) -> Value:
    """As float32, in such a way that a later rounding to 16 bits is that of the float64."""
    near = wide.to(F32)
    toward_zero = near.bits - (abs(near.to(F64)) > abs(wide)).to(I32)
    return (toward_zero | 1).view(F32).where(near.to(F64).equals(wide), near)
