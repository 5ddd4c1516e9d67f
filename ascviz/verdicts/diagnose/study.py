"""`av.diagnose`, and the form of it that the matmul operators call."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...dump import Dump, Record
from ...errors import AscvizError, check_flag
from ...hardware import Array, MXArray, as_array, as_stacks, get_format
from ...origin import recorded
from ...sim import check_kernel, check_shape, input_format
from ..compare import Stored, stored
from ..evidence import Product
from .blas import one_blas_thread
from .diagnosis import Diagnosis
from .examine import examine
from .setup import Setup
from .stages import examine_dump
from .stating import as_values, epilogue_of, on_the_chip


@recorded("diagnose")
def diagnose(
    a: object,
    b: object,
    actual: object,
    kernel: object = None,
    bias: object = None,
    *,
    scale: object = None,
    pertoken_scale: object = None,
    activation: str | Callable[[Any], Any] | None = None,
    determinism: int | None = None,
    partial: bool = False,
) -> Diagnosis:
    """Tell whether a device's a @ b is wrong, or only rounded in another order.

    Each output gets a bound on what legitimate summation orders do to it. Those beyond it are
    suspect, and are measured to find what the kernel did instead. Faults that hide under the
    bound, such as HF32 at a large K, are found by the pattern that they leave.

    Args:
        a, b: The operands, in the type that the device was given, with the shapes of `np.matmul`.
        actual: The device's output: an array, a masked array, a CPU torch tensor or a dump record.
            A whole dump has its L1, L0C and GM records checked, and `.stage` names the first
            that is wrong.
        kernel: An `av.Kernel` or a Tiling. A tiling names the tiles and cores. What it leaves
            open is allowed for, if the output shows it: a half accumulator if no chip is named,
            and atomic adds if no split is. Saturation and HF32 must be stated.
        bias: N values at which the accumulators start. With integer operands, a float bias is
            added after the scales.
        scale, pertoken_scale: Factors of the sums: one for each column, and one for each row.
        activation: What is applied last: "relu", "gelu", "silu" or another name in
            `ascviz.activations.ACTIVATIONS`, or a function.
        determinism: The level that the kernel ran at. From 1 there are no atomic adds.
            None reads the runtime options in `av.acl`.
        partial: Whether a pass may leave out absent cells.

    Returns:
        A `Diagnosis`, true only if it passes, with `.verdict`, `.cause`, `.suspect` and `.report`.

    Example:
        >>> a = np.random.default_rng(0).normal(size=(64, 200)).astype(np.float16)
        >>> diagnose(a, a.T, np.float32(a[:, :192]) @ np.float32(a.T[:192])).cause
        'k-tail'
    """
    left, right, batch, shape = as_stacks(a, b)
    dtype, (m, k), n = input_format(left, right), left.shape[-2:], right.shape[-1]
    _check_size(math.prod(batch) * m, n, k)
    rows = np.broadcast_to(as_values(left), (*batch, m, k)).reshape(-1, k)
    stack = as_values(right).reshape(-1, k, n)
    owners = np.broadcast_to(np.arange(len(stack)).reshape(right.shape[:-2]), batch).repeat(m)
    epilogue = epilogue_of(
        (len(stack), len(rows), n),
        dtype,
        bias=bias,
        scale=scale,
        row_scale=pertoken_scale,
        activation=activation,
    )
    product = Product(rows, stack, owners, dtype, epilogue, "batch" if len(stack) > 1 else "")
    return diagnosed(product, actual, shape, kernel, determinism, partial, m)


@recorded("verdicts.diagnose.diagnose_product")
def diagnose_product(
    a: object,
    b: object,
    actual: object,
    kernel: object = None,
    *,
    b_of_row: Array | None = None,
    group_word: str = "expert",
    bias: object = None,
    scale: object = None,
    row_scale: object = None,
    late_bias: object = None,
    activation: str | Callable[[Any], Any] | None = None,
    ranks: int = 1,
    determinism: int | None = None,
    partial: bool = False,
) -> Diagnosis:
    """Diagnose activation((a @ b + bias) * scale * row_scale + late_bias), with a B for each row.

    Args:
        a: [..., K]. Its leading axes are the M rows.
        b: [K, N] or [G, K, N].
        actual: [..., N].
        b_of_row: M indices into b. A row with -1 is not written, and not judged.
        group_word: What one of the Bs is called.
        bias, scale, late_bias: One value, [N] or [G, N].
        row_scale: One value, or M.
        ranks: How many shares of K are rounded to the output type, and added in it.
    """
    left, right = (x if isinstance(x, MXArray) else as_array(x, "An operand") for x in (a, b))
    stack = as_values(right) if len(right.shape) == 3 else as_values(right)[None]
    as_stacks(left, stack[0])
    dtype, lead, (k, n) = input_format(left, right), left.shape[:-1], stack.shape[1:]
    _check_size(math.prod(lead), n, k)
    rows = as_values(left).reshape(-1, k)
    owners = np.zeros(len(rows), int) if b_of_row is None else np.asarray(b_of_row).ravel()
    if len(owners) != len(rows) or owners.max() >= len(stack):
        raise AscvizError(
            f"b_of_row must name one of {len(stack)} Bs for each of {len(rows)} rows."
        )
    epilogue = epilogue_of(
        (len(stack), len(rows), n),
        dtype,
        bias=bias,
        scale=scale,
        row_scale=row_scale,
        late_bias=late_bias,
        activation=activation,
    )
    product = Product(rows, stack, owners, dtype, epilogue, group_word if len(stack) > 1 else "")
    each = lead[-1] if lead else 1
    return diagnosed(product, actual, (*lead, n), kernel, determinism, partial, each, ranks)


def diagnosed(
    product: Product,
    actual: object,
    shape: tuple[int, ...],
    kernel: object,
    determinism: int | None,
    partial: bool = False,
    batch_rows: int = 0,
    ranks: int = 1,
) -> Diagnosis:
    """`shape` is the output's own, and `batch_rows` the rows of each batch in it."""
    partial, given, (m, n) = check_flag("partial", partial), check_kernel(kernel), product.shape
    if isinstance(actual, Dump):
        cells, written = (
            None,
            next((r.format for r in reversed(actual) if r.position == "GM"), None),
        )
    else:
        cells = _copied(actual, shape, product.shape)
        written = cells.format
    # The vector unit can write types that Fixpipe cannot.
    stated, epilogue = given.out_dtype, product.epilogue
    vector_work = epilogue.scale, epilogue.row_scale, epilogue.late_bias, epilogue.activation
    if given.fixpipe is None and any(x is not None for x in vector_work):
        given = replace(given, out_dtype=None)
    # A tiling may be for one batch, or for all of them at once.
    drawn = given.tiling or given.schedule
    m = batch_rows if getattr(drawn, "m", None) == batch_rows else m
    setup = Setup.of(given, (m, n, product.k), product.dtype, written, determinism)
    setup = replace(setup, out_dtype=get_format(stated) if stated else setup.out_dtype)
    if ranks > 1:
        setup = replace(setup, slices=ranks * (setup.slices or 1))
    product = on_the_chip(product, setup.launch)
    with np.errstate(all="ignore"), one_blas_thread():
        if cells is not None:
            return examine(product, cells, setup, shape, partial)
        assert isinstance(actual, Dump)
        return examine_dump(product, actual, setup, shape, partial)


def _copied(actual: object, shape: tuple[int, ...], matrix: tuple[int, int]) -> Stored:
    """The output as M x N. A test may go on to reuse its buffer."""
    cells = stored(actual, "actual", matrix if isinstance(actual, Record) else shape)
    array, absent, slack = (
        x if x is None else np.array(x, order="C").reshape(matrix)
        for x in (cells.array, cells.absent, cells.slack)
    )
    assert array is not None
    return replace(cells, array=array, absent=absent, slack=slack)


def _check_size(m: int, n: int, k: int) -> None:
    if not m * n * k:
        raise AscvizError(f"M, N, K = {m}, {n}, {k}, so there is no product to diagnose.")
    check_shape(m, n, k)
