"""Matmuls: torch's, and torch_npu's quantised and grouped ones.

Source for torch_npu's arguments: docs/context in github.com/Ascend/op-plugin.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .... import ops
from ....hardware import Array, cast, to_float64, ulp
from ..calls import NotJudged
from .registry import function
from .returned import Diagnosed, Returned, gravest, is_float, kindest, labelled

Tensors = list[Array] | None

# Fixpipe's word has the scale in these bits of a float32, and an offset above them.
_SCALE_BITS, _OFFSET_BITS = 0xFFFFE000, 0x1FF << 37
_GROUPED_ACTIVATIONS = {0: None, 1: "relu", 2: "gelu_tanh", 5: "silu"}


def _autocast(got: Returned, *operands: Any) -> list[Any]:
    """msprobe records the inputs before autocast narrows them."""
    dtype = got.out.dtype
    if all(x.dtype == dtype or x.itemsize < dtype.itemsize for x in operands[:2]):
        return list(operands)
    return [x if x is None else cast(x, dtype) for x in operands]


@function("matmul mm bmm mv dot __matmul__")
def matmul(
    got: Returned, input: Array, other: Any = None, *, mat2: Any = None, out_dtype: object = None
) -> Diagnosed:
    right = mat2 if other is None else other
    if not is_float(got.out):
        return got.formula(np.matmul, input, right)
    a, b = _autocast(got, input, right)
    if a.ndim > 1 and b.ndim == 2:
        return linear(got, a, b.T)
    return got.by(ops.batch_matmul, a, b, out_dtype=got.out.dtype)


@function("linear npu_linear")
def linear(got: Returned, input: Array, weight: Array, bias: Array | None = None) -> Diagnosed:
    got.check_shape((*input.shape[:-1], len(weight)))
    x, matrix, start = _autocast(got, input, weight, bias)

    def readings() -> Iterator[Diagnosed]:
        yield got.by(ops.linear, x, matrix, start, out_dtype=got.out.dtype)
        if start is not None:
            yield _product_first(got, x, matrix.T, to_float64(start), 1)

    return kindest(readings())


@function("addmm baddbmm")
def add_matmul(
    got: Returned, input: Array, mat1: Array, mat2: Array, *, beta: float = 1, alpha: float = 1
) -> Diagnosed:
    if alpha == beta == 1 and mat2.ndim == 2 and input.shape in ((n := mat2.shape[1],), (1, n)):
        return linear(got, mat1, mat2.T, input.ravel())
    if not alpha:
        raise NotJudged("an argument is not modelled", "alpha=0")
    a, b, addend = _autocast(got, mat1, mat2, input)
    # With beta=0 the addend is not read, and is often uninitialised.
    added = beta * to_float64(addend) if beta else np.zeros(())
    return _product_first(got, a, b, added, alpha, is_scaled=alpha != 1 or beta not in (0, 1))


def _product_first(
    got: Returned, a: Array, b: Array, added: Array, alpha: float, is_scaled: bool = False
) -> Diagnosed:
    """Judge alpha * (a @ b) + added, where the product may be rounded before the rest is done.

    What is judged is the product: the one nearest to the exact value that gives this output.
    """
    dtype, actual = got.out.dtype, to_float64(got.out)
    exact = ops.batch_matmul.exact(a, b)
    got.check_shape(exact.shape)
    slack = ulp(actual, dtype) / 2
    if is_scaled:
        slack += ulp(alpha * exact, dtype) + ulp(added, dtype)
    middle, reach = (actual - added) / alpha, slack / abs(alpha)
    product = got.only(cast(np.clip(exact, middle - reach, middle + reach), dtype))
    return matmul(product, a, b)


@function("einsum")
def einsum(got: Returned, equation: str, *operands: Any) -> Diagnosed:
    tensors = operands[0] if isinstance(operands[0], list) else operands
    if len(tensors) != 2:
        raise NotJudged("an argument is not modelled", "other than two operands")

    def reference(a: Array, b: Array) -> Array:
        return np.asarray(np.einsum(equation, a, b, optimize=True))

    pair = _autocast(got, *tensors) if is_float(got.out) else tensors
    return got.formula(reference, *pair, through=np.abs(reference(*map(to_float64, pair))))


def _scale(given: Array) -> Array:
    """A scale as floats, unpacked if npu_trans_quant_param made words of it."""
    if is_float(given):
        return cast(given, "float32")
    if (given & _OFFSET_BITS).any():
        raise NotJudged("an argument is not modelled", "an offset in the scale's word")
    return np.asarray((given & _SCALE_BITS).astype(np.uint32).view(np.float32))


@function("npu_quant_matmul")
def quant_matmul(
    got: Returned,
    x1: Array,
    x2: Array,
    scale: Array,
    *,
    pertoken_scale: Array | None = None,
    bias: Array | None = None,
    output_dtype: object = None,
) -> Diagnosed:
    got.check_shape((*x1.shape[:-1], x2.shape[-1]))
    return got.by(ops.quant_matmul, x1, x2, _scale(scale), pertoken_scale, bias, got.out.dtype)


@function("npu_weight_quant_batchmatmul")
def weight_quant_matmul(
    got: Returned,
    x: Array,
    weight: Array,
    antiquant_scale: Array,
    antiquant_offset: Array | None = None,
    quant_scale: Array | None = None,
    quant_offset: Array | None = None,
    bias: Array | None = None,
    antiquant_group_size: int = 0,
    inner_precise: int = 0,
) -> Diagnosed:
    if quant_scale is not None or inner_precise:
        raise NotJudged("an argument is not modelled", "quant_scale or inner_precise")
    operands = x, weight, antiquant_scale, antiquant_offset, antiquant_group_size or None
    return got.by(ops.weight_quant_matmul, *operands, bias=bias if bias is None else bias.ravel())


@function("npu_grouped_matmul")
def grouped_matmul(
    got: Returned,
    x: list[Array],
    weight: list[Array],
    *,
    bias: Tensors = None,
    scale: Tensors = None,
    antiquant_scale: Tensors = None,
    antiquant_offset: Tensors = None,
    per_token_scale: Tensors = None,
    group_list: Any = None,
    split_item: int = 0,
    group_type: int = 0,
    group_list_type: int = 0,
    act_type: int = 0,
    output_dtype: object = None,
    tuning_config: object = None,
) -> Diagnosed:
    if group_type not in (-1, 0) or act_type not in _GROUPED_ACTIVATIONS:
        raise NotJudged("an argument is not modelled", f"{group_type=}, {act_type=}")
    dtype, activation = got.out.dtype, _GROUPED_ACTIVATIONS[act_type]
    is_stacked = weight[0].ndim == 3
    if is_stacked and is_float(weight[0]) and len(x) == len(got.outputs) == 1 and not scale:
        options = {"bias": bias[0] if bias else None, "activation": activation, "out_dtype": dtype}
        return got.by(ops.grouped_matmul, x[0], weight[0], group_list, group_list_type, **options)

    def judged(turn: int, expert: int, rows: slice) -> Diagnosed:
        def of_rows(given: Any) -> Any:
            return given[turn] if given[1:] else given[0][rows]

        def of_expert(given: Tensors) -> Any:
            return (given[0] if is_stacked else given)[expert] if given else None

        part, operands = got.only(of_rows(got.outputs)), (of_rows(x), of_expert(weight))
        options = {"bias": of_expert(bias), "activation": activation}
        if scale:
            scales = _scale(of_expert(scale)), of_rows(per_token_scale) if per_token_scale else None
            return part.by(ops.quant_matmul, *operands, *scales, out_dtype=dtype, **options)
        if antiquant_scale:
            scales = of_expert(antiquant_scale), of_expert(antiquant_offset)
            return part.by(ops.weight_quant_matmul, *operands, *scales, **options)
        return part.by(ops.linear, operands[0], operands[1].T, out_dtype=dtype, **options)

    groups = _groups([len(each) for each in x], group_list, group_list_type)
    return gravest(
        labelled(judged(turn, expert, rows), f"expert {expert}")
        for turn, (expert, rows) in enumerate(groups)
        if rows.stop > rows.start
    )


def _groups(lengths: list[int], group_list: Any, form: int) -> list[tuple[int, slice]]:
    """Each group's expert, and its rows among those of all groups."""
    listed, form = (np.array(lengths), 1) if group_list is None else (np.array(group_list), form)
    experts = listed[:, 0] if form == 2 else np.arange(len(listed))
    ends = listed if form == 0 else np.cumsum(listed[:, 1] if form == 2 else listed)
    return list(zip(experts.tolist(), map(slice, [0, *ends], ends), strict=True))
