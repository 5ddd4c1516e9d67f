"""The functions that kernels fuse after a matmul, on float64 arrays."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .errors import AscvizError, check_choice
from .hardware import Array, to_float64

Activation: TypeAlias = Callable[[Array], Array]

_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def _sigmoid(x: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-x)))


ACTIVATIONS: dict[str, Activation] = {
    "relu": lambda x: np.where(x <= 0, 0.0, x),
    "relu6": lambda x: np.clip(x, 0.0, 6.0),
    "leaky_relu": lambda x: np.where(x < 0, 0.01 * x, x),
    "gelu": lambda x: x * _erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)),
    "quick_gelu": lambda x: x * _sigmoid(1.702 * x),
    "silu": lambda x: x * _sigmoid(x),
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
}


def get_activation(activation: str | Callable[[Any], Any]) -> Activation:
    """The function of a name in `ACTIVATIONS`, or a user's elementwise function, checked."""
    if not callable(activation):
        return ACTIVATIONS[check_choice("activation", activation, ACTIVATIONS)]

    def checked(x: Array) -> Array:
        values = to_float64(activation(x.copy()))
        if values.shape != x.shape:
            raise AscvizError(
                f"activation turned shape {x.shape} into {values.shape}. It must be elementwise."
            )
        return values

    return checked
