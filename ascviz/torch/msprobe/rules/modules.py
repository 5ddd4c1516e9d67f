"""Modules, known by their class's name. Level L0 records parameters, but not settings."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .... import ops
from ....activations import ACTIVATIONS
from ....hardware import Array, cast, to_float64
from ..calls import NotJudged
from . import elementwise, products, reductions
from .norms import default_eps, gains, joined
from .registry import function, module
from .returned import Diagnosed, Returned, doubted, kindest

USUAL_EPS = 1e-5, 1e-6, 1e-12

# These multiply by 1 + weight.
_OFFSET_NORMS = re.compile(
    r"(Gemma[23]?|RecurrentGemma|T5Gemma2?|VaultGemma|Qwen3Next|Qwen3_5(Moe)?)RMSNorm"
    r"|NemotronLayerNorm1P"
)
# These are known to be the plain norm that their name says, or for T5 an RmsNorm.
_PLAIN_NORMS = re.compile(
    r"(Llama|Mistral|Mixtral|Qwen[23](Moe)?|Deepseek[Vv][23]|Glm4?(Moe)?|Phi3|SmolLM3)RMSNorm"
    r"|(T5|MT5|Fused)?LayerNorm"
)
_ROOT_ONLY = re.compile(r".*(RMS|Rms)Norm|.*T5LayerNorm")
_PLAIN_LINEARS = re.compile(r"(Replicated|(Merged)?ColumnParallel|QKVParallel)?Linear")
# The causes that a class could have by design, unlike a lost tile or a wrong stride.
_OF_A_FORMULA = "formula", "epilogue", "bias", "transposed", "narrowed-inputs", "unknown"
# eps shows most in the smallest rows, so those tell which values fit.
_EPS_ROWS = 16


@module(r"(?!.*(RowParallel|Norm)).*Linear.*")
def linear(got: Returned, input: Array, *, weight: Array, bias: Array | None = None) -> Diagnosed:
    """A row-parallel one is left out, since it adds the other ranks' shares."""
    # Megatron and vLLM can hand the bias back, for a later kernel to add.
    is_deferred = any(isinstance(x, np.ndarray) for x in got.outputs[1:])
    found = products.linear(got, input, weight, None if is_deferred else bias)
    return found if _PLAIN_LINEARS.fullmatch(got.name) else _unless_meant(got, found)


def _unless_meant(got: Returned, found: Diagnosed) -> Diagnosed:
    """An unfamiliar class may have a formula of its own. That would show in every row."""
    is_everywhere = np.atleast_1d(found.suspect).any(axis=-1).all()
    if found.cause in _OF_A_FORMULA and is_everywhere:
        return doubted(found, f"{found.detail}; that may be what {got.name} is meant to do")
    return found


@module("Conv1D")
def transposed_linear(got: Returned, x: Array, *, weight: Array, bias: Array) -> Diagnosed:
    """GPT-2's, whose weight is [in, out]."""
    return products.linear(got, x, weight.T, bias)


@function("Module.Linear.backward Module.Conv1D.backward")
def linear_gradient(got: Returned, grad: Array, *, weight: Array, bias: object = None) -> Diagnosed:
    if got.out.itemsize > grad.itemsize:
        # Under autocast the product is narrow, and is widened to the input's type afterwards.
        got = got.only(cast(got.out, grad.dtype))
    return products.linear(got, grad, weight.T if got.name == "Linear" else weight)


@module("Embedding")
def embedding(got: Returned, input: Array, *, weight: Array) -> Diagnosed:
    return got.equal(weight[input])


@module("Identity")
def identity(got: Returned, input: Array) -> Diagnosed:
    return got.equal(input)


@module("Dropout")
def dropout(got: Returned, input: Array) -> Diagnosed:
    if not (found := got.equal(input)):
        raise NotJudged("it draws random numbers")
    return found


@module("ReLU6?|SiLU(Activation)?|Sigmoid|Tanh")
def activation(got: Returned, input: Array) -> Diagnosed:
    name = got.name.removesuffix("Activation").lower()
    return got.formula(ACTIVATIONS[name], input, through=float(name == "tanh"))


@module("GELU|(New|Fast|Accurate|)GELUActivation|(Pytorch)?GELUTanh")
def gelu(got: Returned, input: Array) -> Diagnosed:
    """`approximate` is not recorded, and torch_npu ignores it."""
    in_steps = got.name.startswith(("New", "Fast", "Accurate"))
    forms = ["tanh"] if in_steps else ["none", "tanh"]
    return kindest(elementwise.gelu_form(got, input, form, in_steps) for form in forms)


@module("QuickGELUActivation")
def quick_gelu(got: Returned, input: Array) -> Diagnosed:
    return got.formula(ACTIVATIONS["quick_gelu"], input, in_steps=True)


@module("(Ascend)?SiluAndMul")
def swiglu(got: Returned, x: Array) -> Diagnosed:
    return elementwise.swiglu(got, x)


@module("Softmax")
def softmax(got: Returned, input: Array) -> Diagnosed:
    """`dim` is not recorded."""
    return kindest(reductions.softmax(got, input, dim) for dim in reversed(range(input.ndim)))


@module(r".*(RMSNorm|RmsNorm|LayerNorm|LayerNorm1P)")
def norm(
    got: Returned,
    input: Array,
    residual: Array | None = None,
    *,
    weight: Array | None = None,
    bias: Array | None = None,
) -> Diagnosed:
    got.check_shape(input.shape)
    axes = 1 if weight is None else weight.ndim
    x, y = joined(input, axes), joined(got.out, axes)
    gamma = gains(weight, x, 1) + np.float32(bool(_OFFSET_NORMS.fullmatch(got.name)))
    is_root_only = bool(_ROOT_ONLY.fullmatch(got.name))
    if y.itemsize < x.itemsize or (is_root_only and bias is not None):
        raise NotJudged("an argument is not modelled", "a narrower output, or an RmsNorm's bias")

    def judged(eps: float, rows: Any = ...) -> Diagnosed:
        if residual is not None:
            # vLLM's takes the residual, and returns the new one too.
            actual = y[rows], got.outputs[1][rows]
            return got.by(ops.add_rms_norm, x[rows], residual[rows], gamma, eps, actual=actual)
        if is_root_only:
            return got.by(ops.rms_norm, x[rows], gamma, eps, actual=y[rows])
        return got.by(ops.layer_norm, x[rows], gamma, gains(bias, x, 0), eps, actual=y[rows])

    if got.settings.eps:
        found = kindest(map(judged, got.settings.eps))
    else:
        choices = [*USUAL_EPS, *(default_eps(x) if got.name == "RMSNorm" else [])]
        found = _with_unknown_eps(got, judged, choices, x)
    is_known = _PLAIN_NORMS.fullmatch(got.name) or _OFFSET_NORMS.fullmatch(got.name)
    return found if is_known else _unless_meant(got, found)


def _with_unknown_eps(
    got: Returned, judged: Callable[..., Diagnosed], choices: list[float], x: Array
) -> Diagnosed:
    """A fault is one that no eps explains. An unusual eps may be meant, or may be the fault."""
    sizes = np.square(to_float64(x)).sum(axis=-1)
    smallest = np.argsort(np.where(sizes > 0, sizes, np.inf), axis=None)[:_EPS_ROWS]
    rows = np.unravel_index(smallest, sizes.shape) if sizes.ndim else ...
    trials = {eps: judged(eps, rows) for eps in choices}
    fitting = [eps for eps, found in trials.items() if found]

    def misfit(eps: float) -> tuple[bool, bool, int]:
        """Under a fault, the right eps is one with which a cause is named, or least is wrong."""
        trial = trials[eps]
        return not trial, trial.cause in ("unknown", "eps"), int(trial.suspect.sum())

    best = min(choices, key=misfit)
    if found := judged(best):
        got.fitting_eps += fitting
        return replace(found, detail=f"{found.detail}, with eps={best:g}, which is not recorded")
    if found.cause == "eps":
        return doubted(
            found, f"if eps is meant to be {best:g}, which is not recorded, {found.detail}"
        )
    return found
