"""Activation functions whose bits depend on neither the host nor an element's place in a batch."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .errors import AscvizError, check_choice
from .hardware import Array, to_float64, to_tensor
from .sim.native import compiled
from .vector import FLOATS, Float, pointwise, raw

Activation: TypeAlias = Callable[[Array], Array]


def _activate(name: str, x: Array) -> Array:
    if x.dtype not in FLOATS:
        x = to_float64(x)
    kind, y = FLOATS.get(x.dtype) or Float("float64"), np.empty(x.shape, x.dtype)
    compiled(pointwise.apply, pointwise.FUNCTIONS[name], kind)(raw(x).ravel(), raw(y).ravel())
    return y


# Each computes in float64. float32, float16 and bfloat16 arrays get that rounded to their type.
ACTIVATIONS: dict[str, Activation] = {
    name: partial(_activate, name) for name in pointwise.FUNCTIONS
}


def get_activation(activation: str | Callable[[Any], Any]) -> Activation:
    """The function of a name in `ACTIVATIONS`, or a user's elementwise function, checked."""
    if not callable(activation):
        return ACTIVATIONS[check_choice("activation", activation, ACTIVATIONS)]

    takes_tensors = (getattr(activation, "__module__", None) or "").partition(".")[0] == "torch"

    def checked(x: Array) -> Array:
        values = to_float64(activation(to_tensor(x.copy()) if takes_tensors else x.copy()))
        if values.shape != x.shape:
            raise AscvizError(
                f"activation turned shape {x.shape} into {values.shape}. It must be elementwise."
            )
        return values

    return checked
