"""Is the output a function of the right value? Stated steps left out, and others put in."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...activations import ACTIVATIONS
from ...hardware import Array
from ..evidence import Product, Window
from .account import Account, Claims, finite, says
from .patch import Patch

_STEPS = {
    "activation": "the activation",
    "relu": "Fixpipe's ReLU",
    "scale": "the scale",
    "row_scale": "the per-token scale",
    "offset": "Fixpipe's offset",
}
_MOST_REPEATS = 4096
# So many outputs that should be negative must be missing their sign.
_NEGATIVES = 16
# Just under the least value of each activation.
_FLOORS = (
    (0.0, ["relu", "sigmoid"]),
    (-0.172, ["gelu", "gelu_tanh", "silu"]),
    (-0.281, ["silu"]),
)
# An activation may be taken of a value that was already converted, and in several steps.
ACTIVATION_ROUNDINGS = 4


def changed(product: Product, **steps: Any) -> Product:
    """The product with these steps of its epilogue replaced."""
    return replace(product, epilogue=replace(product.epilogue, **steps))


def simulated(claims: Claims, product: Product, **more: Any) -> Account:
    """The account that the kernel finished the right sums as `product` does."""

    def predict(window: Window) -> Array:
        at = window.rows, window.cols
        sums = window.sums - window.product.bias_at(*at) + product.bias_at(*at)
        return product.finish(sums, *at)

    return Account(claims, predict, restated=lambda: product, **more)


def stated_steps(patch: Patch) -> Iterator[Account]:
    """A step that was stated and left out, repeated, or taken out of turn."""
    product, epilogue = patch.product, patch.product.epilogue
    stated = [
        x for x in _STEPS if getattr(epilogue, x) is not None and getattr(epilogue, x) is not False
    ]
    choices = [[name] for name in stated]
    choices += [x for x in (["scale", "row_scale"], stated) if len(x) > 1 and {*x} <= {*stated}]
    for names in choices:
        steps = " and ".join(_STEPS[x] for x in names)
        words = f"{steps} {'was' if len(names) == 1 else 'were'} left out"
        without = {name: False if name == "relu" else None for name in names}
        yield simulated(says("epilogue", words), changed(product, **without))
    for name in (x for x in stated if x.endswith("scale")):
        twice = changed(product, **{name: getattr(epilogue, name) ** 2})
        yield simulated(says("epilogue", f"{_STEPS[name]} was applied twice"), twice, roundings=2)

    scale, row_scale = epilogue.scale, epilogue.row_scale
    if scale is not None and row_scale is not None and scale.shape == (1, len(row_scale)):
        swapped = changed(product, scale=row_scale[None], row_scale=scale[0])
        yield simulated(says("scale-index", "scale and pertoken_scale were swapped"), swapped)

    window, gain = patch.window, product.gain_at(*patch.at)
    for name, other, order in (("bias", "late_bias", "after"), ("late_bias", "bias", "before")):
        if (bias := getattr(epilogue, name)) is None:
            continue
        errors = (patch.sums - window.sums) * (1 if name == "bias" else gain)
        measured = 1 + round(slope(errors, product.per_column(bias, *patch.at)))
        for times in {0, 2, min(max(measured, 0), _MOST_REPEATS)} - {1}:
            words = f"the bias was added {times} times" if times else "the bias is missing"
            other_bias = changed(product, **{name: times * bias})
            yield simulated(says("bias", words), other_bias, bits=np.log2(max(times - 1, 1)))
        if np.any(gain != 1) and getattr(epilogue, other) is None:
            moved = changed(product, **{name: None, other: bias})
            yield simulated(says("bias", f"the bias was added {order} the scale"), moved)
        if epilogue.activation is not None:
            yield _bias_last(product, name, bias)

    runs = round(slope(window.actual, window.exact))
    if 2 <= runs <= _MOST_REPEATS:
        words = f"the outputs are {runs} times the product, as if C was not zeroed between runs"
        yield Account(says("stale-output", words), lambda x: runs * x.exact, 4, roundings=runs)


def _bias_last(product: Product, name: str, bias: Array) -> Account:
    bare = changed(product, **{name: None})
    return Account(
        says("bias", "the bias was added after the activation"),
        lambda x: bare.exact(x.rows, x.cols) + product.per_column(bias, x.rows, x.cols),
        roundings=ACTIVATION_ROUNDINGS,
    )


def activations(patch: Patch) -> Iterator[Account]:
    """An activation that was not stated, or another than the one that was."""
    product, window = patch.product, patch.window
    given = product.scaled(window.sums, *patch.at)

    def applying(function: Callable[[Array], Array], words: str, **more: Any) -> Account:
        if product.epilogue.activation is not None:
            words += ", not the activation that was stated"
        other = changed(product, activation=function)
        return simulated(says("epilogue", words), other, roundings=ACTIVATION_ROUNDINGS, **more)

    # Where the outputs all have one sign, a ReLU is a fill and a LeakyReLU is a factor.
    if not (given > 0).any() or not (given < 0).any():
        names = ["gelu", "silu", "sigmoid", "tanh"]
    else:
        names = list(ACTIVATIONS)
        leak = slope(np.where(given < 0, window.actual, np.nan), given)
        words = (
            f"only negative outputs were scaled by {leak:.4g}, as by a LeakyReLU; state it with "
            f"activation=lambda x: np.where(x < 0, {leak:.4g} * x, x)"
        )
        yield applying(lambda x: np.where(x < 0, leak * x, x), words, bits=12, fitted=1)
    for name in names:
        yield applying(ACTIVATIONS[name], applied(name), bits=4)


def applied(name: str) -> str:
    return f'the kernel applied {name}; state it with activation="{name}"'


def slope(y: Array, x: Array) -> float:
    """The factor that takes most of x to y. 0 if nothing shows it."""
    y, x = np.broadcast_arrays(y, x)
    known = np.isfinite(y + x) & (x != 0)
    y, x = y[known], x[known]
    if not len(x):
        return 0.0
    large = np.abs(x) >= np.median(np.abs(x))
    return float(np.median(y[large] / x[large]))


def shown_activations(patch: Patch) -> list[str]:
    """The unstated activations that the outputs' floor points to, where they have lost a sign."""
    window = patch.window
    if patch.product.epilogue.activation is not None or np.sum(window.exact < 0) < _NEGATIVES:
        return []
    lowest = finite(window.actual).min()
    return next((names for floor, names in _FLOORS if lowest >= floor), [])
