"""The operators that stay on the host, run so that a value's bits do not depend on its batch.

PyTorch's CPU kernels treat the end of an array, or of a thread's share, with other code than the
rest. That is harmless where both round the one exact result. Other functions are computed in
float64 and rounded, and a convolution takes one sample at a time.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..activations import ACTIVATIONS
from ..hardware import as_array, to_tensor
from .products import FLOATS

# These compute nothing, and are left out of the report.
MOVES = frozenset(
    """
    __getitem__ __setitem__ _local_scalar_dense _to_copy _unsafe_view arange bfloat16 cat chunk
    clone contiguous copy_ detach dropout embedding empty empty_like expand expand_as fill_ flatten
    float full full_like gather half index index_put_ index_select item lift_fresh narrow new_empty
    new_full new_ones new_zeros numpy ones ones_like permute repeat repeat_interleave reshape
    scalar_tensor split squeeze stack t tensor to tolist transpose type_as unbind unsqueeze view
    zero_ zeros zeros_like
    """.split()  # noqa: SIM905
)
# These round once, whichever code runs them, unless a keyword such as alpha adds a step.
EXACT = frozenset(("add", "sub", "mul", "div", "neg", "relu", "where", "masked_fill"))
# The type of these follows both of their first arguments.
_PROMOTING = ("pow", "atan2", "hypot", "logaddexp", "logaddexp2", "xlogy", "addcmul", "addcdiv")
_INEXACT = """
    acos acosh asin asinh atan atanh celu cos cosh digamma elu erf erfc erfinv exp exp2 expm1 glu
    hardsigmoid hardswish lerp lgamma log log10 log1p log2 log_sigmoid logit mish reciprocal rsqrt
    selu sin sinc sinh softplus tan
    cumprod cumsum logcumsumexp logsumexp log_softmax _log_softmax nansum prod std std_mean var
    var_mean norm linalg_vector_norm cdist bilinear batch_norm group_norm instance_norm
    avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d grid_sampler
    """.split()  # noqa: SIM905


def widened(name: str, *args: Any, **kwargs: Any) -> Any:
    """An operator in float64, with its results rounded to the type that it would have given."""
    if name in _PROMOTING or "alpha" in kwargs:
        dtype = torch.result_type(args[0], args[1])
    else:
        dtype = kwargs.get("dtype") or args[0].dtype
    if dtype not in FLOATS:
        return None
    kwargs.pop("dtype", None)
    wide = getattr(torch.ops.aten, name)(*map(_wide, args), **kwargs)
    return tuple(x.to(dtype) for x in wide) if isinstance(wide, tuple) else wide.to(dtype)


def _wide(value: Any) -> Any:
    return value.double() if isinstance(value, Tensor) and value.dtype in FLOATS else value


def laid_out_like(given: Tensor, out: Tensor) -> Tensor:
    """Models take views that rely on an output's having the layout of its input."""
    if given.is_contiguous() or given.shape != out.shape:
        return out
    return torch.empty_like(given).copy_(out)


def _activation(name: str, input: Tensor, inplace: bool = False) -> Tensor | None:
    if input.dtype not in FLOATS:
        return None
    out = to_tensor(ACTIVATIONS[name](as_array(input, "The input")))
    return input.copy_(out) if inplace else laid_out_like(input, out)


def _gelu(input: Tensor, approximate: str = "none") -> Tensor | None:
    name = {"none": "gelu", "tanh": "gelu_tanh"}.get(approximate)
    return _activation(name, input) if name else None


def _pow(input: Tensor | float, exponent: Tensor | float) -> Tensor | None:
    is_float = isinstance(input, Tensor) and input.dtype in FLOATS
    if is_float and isinstance(exponent, int | float) and exponent == 2:
        return input * input
    return widened("pow", input, exponent)


def _scaled_sum(name: str, *args: Any, alpha: float = 1) -> Tensor | None:
    return None if alpha == 1 else widened(name, *args, alpha=alpha)


def _convolution(input: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor | None:
    if input.dtype not in FLOATS or input.dtype != weight.dtype or not len(input):
        return None
    weight, bias = weight.float(), None if bias is None else bias.float()
    # A new copy of each sample has one layout and alignment, wherever it was in the batch.
    samples = (torch.empty(x.shape, dtype=torch.float32).copy_(x) for x in input.split(1))
    out = torch.cat([torch.convolution(x, weight, bias, *rest) for x in samples]).to(input.dtype)
    is_channels_last = input.ndim == 4 and input.stride(1) < input.stride(3)
    return out.contiguous(memory_format=torch.channels_last) if is_channels_last else out


# Each takes the arguments of the operator of its name, and gives None to leave it to PyTorch.
STEADY: dict[str, Callable[..., Any]] = {
    **{name: partial(widened, name) for name in (*_INEXACT, *_PROMOTING)},
    **{name: partial(_activation, name) for name in ("silu", "sigmoid", "tanh")},
    **{name: partial(_scaled_sum, name) for name in ("add", "sub")},
    "gelu": _gelu,
    "pow": _pow,
    "convolution": _convolution,
}
