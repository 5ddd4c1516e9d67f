"""`av.matmul`: any shapes that NumPy's matmul takes."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..errors import AscvizError
from ..hardware import Array, as_stacks
from ..schedule import Key, check_level, choose_seed
from .inputs import check_bias, check_shape, input_format
from .job import engine_for, fill
from .kernel import Kernel, check_kernel


def matmul(
    a: object,
    b: object,
    kernel: object = None,
    bias: object = None,
    determinism: int | None = None,
    seed: int | None = None,
) -> Array:
    """Simulate a @ b rounding by rounding. The result is exact for the model in `av.Arithmetic`.

    Shapes follow `np.matmul`: leading axes are batches that broadcast, either operand may be a
    vector, and an axis may be empty. The kernel runs on each M x K by K x N of a batch on its
    own, and each draws its own order of atomic adds. With K = 0, C is the bias, or 0.

    Args:
        a: [..., M, K], as a NumPy array, a CPU torch tensor or an `av.MXArray`. Its dtype is the
            simulated input type. float64 is refused rather than narrowed.
        b: [..., K, N], of the same type.
        kernel: An `av.Kernel`. The default is Ascend910B1 with one K slice.
        bias: N values at which the accumulators start. A bfloat16 one is widened to float32.
        determinism: 0 off, 1 deterministic, 2 strong consistency or 3 batch consistency.
            None reads the runtime options in `av.acl`, which start at 0.
        seed: Fixes the order of atomic adds, on any machine and thread count.
            Without one, each call is a new run.

    Returns:
        C, [..., M, N], in the kernel's output type. Every NaN in it is the plain quiet NaN.

    Example:
        >>> a = np.ones((2, 4096), np.float16)
        >>> matmul(a, a.T)[0]
        array([4096., 4096.], dtype=float32)
    """
    key = None if seed is None else Key(choose_seed(seed))
    return multiply(a, b, check_kernel(kernel), bias, check_level(determinism), key)


def multiply(
    a: object,
    b: object,
    kernel: Kernel,
    bias: object = None,
    level: int = 0,
    key: Key | None = None,
    *,
    trans_b: bool = False,
) -> Array:
    """`av.matmul` for operators, which have checked their settings. No key makes a new run.

    The matrices of a batch draw with `key.batch`, `key.batch + 1` and so on. `trans_b` says that
    the device would be handed B transposed, as a linear layer's weight is. `b` is still K x N.
    """
    if trans_b and not kernel.trans_b:
        kernel = _with_transposed_b(kernel)
    left, right, batch, shape = as_stacks(a, b)
    dtype, (m, k), n = input_format(left, right), left.shape[-2:], right.shape[-1]
    count = math.prod(batch)
    if batch or not k:
        check_shape(m, n, k, count)
    is_empty = not (count and m and n and k)
    if is_empty:
        kernel = _without_schedule(kernel)
    launch = kernel.resolve(m or 1, n or 1, k or 1, dtype, level, bias is not None)
    start = None if bias is None else check_bias(bias, n, launch.chip, launch.dtype, launch.adder)
    out = np.empty((*batch, m, n), launch.out_dtype.dtype)
    if not is_empty:
        fill(out, engine_for(left, right, launch, start), launch, key)
    elif out.size:
        out[...] = launch.convert(np.zeros((1, n)) if start is None else start[None], range(n))
    # As in NumPy, two vectors give a scalar.
    return out if out.shape == shape else out.reshape(shape)[()]


@lru_cache(maxsize=64)
def _with_transposed_b(kernel: Kernel) -> Kernel:
    return replace(kernel, trans_b=True) if kernel.builder.chooses else kernel


def _without_schedule(kernel: Kernel) -> Kernel:
    """The same types and Fixpipe, for a problem with nothing to sum."""
    if kernel.tiling is not None or kernel.is_custom:
        raise AscvizError(
            "A tiling or a Schedule is for one shape, and this one has an empty axis."
        )
    return replace(kernel, split_k=None, k_shift=False, schedule=None, chunk=None, trans_b=False)
