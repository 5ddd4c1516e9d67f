"""Linear layers and batched matmuls. Source: ops-nn (MatMulV3, BatchMatMulV3)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..activations import get_activation
from ..errors import Argument, AscvizError, check_int
from ..hardware import (
    FORMATS,
    Array,
    Format,
    FormatLike,
    Matrix,
    MXArray,
    as_array,
    cast,
    format_of,
    has_tensor,
    to_float64,
    to_tensor,
)
from ..schedule import Determinism, Ordered, Partial, Sum, share
from ..sim import Trace
from .arguments import FLOATS, as_rows, check_output, check_weight, per_line, take_rows
from .collectives import MAX_RANKS, Exchange, hccl_switch
from .cube import CubeProduct, output_format
from .operation import Context, Operation, Recipe
from .operator import Operator

ActivationLike = str | Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Linear(Operation):
    """`x` is [row, K], and `lead` the axes that its rows came from. `weight` is [N, K]."""

    name = "linear"

    x: Matrix
    lead: tuple[int, ...]
    weight: Matrix
    bias: Array | None
    activation: ActivationLike | None
    output: Format
    ranks: int
    exchange: Exchange
    trans_b: bool = True

    @property
    def b(self) -> Matrix:
        """The weight as [K, N]."""
        weight = self.weight
        if isinstance(weight, MXArray):
            return MXArray(weight.elements.T, weight.scales.T, 1 - weight.axis)
        return weight.T

    def run(self, context: Context) -> Array:
        output = output_format(context.kernel, self.output)
        if self.ranks == 1:
            sums = self._whole(output).run(context)
        else:
            shards = enumerate(self._shards(output))
            parts = [shard.run(context._replace(rank=rank)) for rank, (shard, _) in shards]
            sums = self.exchange.add(parts, context)
        return activated(sums, self.activation, output).reshape(*self.lead, self.weight.shape[0])

    def exact(self) -> Array:
        values = exact_product(self.x, self.b, self.bias, self.activation)
        return values.reshape(*self.lead, self.weight.shape[0])

    @property
    def rows(self) -> int:
        return self.x.shape[0]

    def take(self, rows: Array) -> Self:
        return self.on(take_rows(self.x, rows), self.bias)

    def on(self, x: Matrix, bias: Array | None) -> Self:
        """The same layer on other rows and another bias. Their types and shapes must suit it."""
        rest = self.activation, self.output, self.ranks, self.exchange, self.trans_b
        return type(self)(x, x.shape[:1], self.weight, bias, *rest)

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        output, n = output_format(context.kernel, self.output), self.weight.shape[0]
        if self.ranks == 1:
            return self._whole(output).recipe(context, row, col)
        terms = []
        for rank, (shard, start) in enumerate(self._shards(output)):
            own = shard.recipe(context._replace(rank=rank), row, col)
            terms.append(_moved(own.tree, start))
        joint = self.exchange.recipe(context, terms, output, row * n + col, self.rows * n)
        text = joint.text
        if own.tree != Partial(range(len(own.tree.partials[0]))):
            text = f"{own.text} on each rank, then {text}"
        return Recipe(text, joint.tree, own.index, own.because or joint.because)

    def trace(self, context: Context, row: int, col: int) -> Trace | None:
        whole = self._whole(output_format(context.kernel, self.output))
        return whole.trace(context, row, col) if self.ranks == 1 else None

    def switch(self, level: Determinism) -> str:
        said = super().switch(level)
        return f"{said}, and {hccl_switch(level)}" if self.ranks > 1 else said

    def _whole(self, output: Format) -> CubeProduct:
        written = None if self.activation else output
        return CubeProduct(self.x, self.b, self.bias, written, 0, self.trans_b)

    def _shards(self, output: Format) -> Iterator[tuple[CubeProduct, int]]:
        """Each rank's product, and its first K index. Rank 0 has the bias."""
        x, b = np.asarray(self.x), np.asarray(self.b)
        for span in share(len(b), 1, self.ranks):
            part = slice(span.start, span.stop)
            bias = None if span.start else self.bias
            yield CubeProduct(x[:, part], b[part], bias, output, 0, self.trans_b), span.start


def _moved(total: Sum, start: int) -> Sum:
    """A rank's sum, with its K indices counted in the whole layer."""
    if isinstance(total, Partial):
        return Partial(*(range(run[0] + start, run[-1] + start + 1) for run in total.runs))
    assert isinstance(total, Ordered)
    return Ordered((_moved(term, start) for term in total.terms), total.dtype)


@dataclass(frozen=True, eq=False)
class BatchMatmul(Operation):
    """`a` is [..., M, K] and `b` is [..., K, N], with the same leading axes."""

    name = "batch_matmul"
    row_name = "matrix"

    a: Array
    b: Array
    shape: tuple[int, ...]
    output: Format

    def run(self, context: Context) -> Array:
        output = output_format(context.kernel, self.output)
        return CubeProduct(self.a, self.b, None, output).run(context).reshape(self.shape)

    def exact(self) -> Array:
        return exact_product(self.a, self.b, None, None).reshape(self.shape)

    @property
    def rows(self) -> int:
        return math.prod(self.a.shape[:-2])

    def take(self, rows: Array) -> Self:
        at = np.unravel_index(rows, self.a.shape[:-2])
        shape = len(rows), self.a.shape[-2], self.b.shape[-1]
        return replace(self, a=self.a[at], b=self.b[at], shape=shape)

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        return self._product_of(context, row).recipe(context, *divmod(col, self.b.shape[-1]))

    def trace(self, context: Context, row: int, col: int) -> Trace:
        return self._product_of(context, row).trace(context, *divmod(col, self.b.shape[-1]))

    def _product_of(self, context: Context, row: int) -> CubeProduct:
        at = np.unravel_index(row, self.a.shape[:-2])
        return CubeProduct(
            self.a[at], self.b[at], None, output_format(context.kernel, self.output), row
        )


def activated(sums: Array, activation: ActivationLike | None, output: Format) -> Array:
    """The vector unit's part: a correctly rounded float32 function, then one cast."""
    if activation is not None:
        sums = cast(get_activation(activation)(to_float64(sums)), FORMATS["float32"])
    return sums if sums.dtype == output.dtype else cast(sums, output)


def exact_product(
    a: Matrix, b: Matrix, bias: Array | None, activation: ActivationLike | None
) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        values = to_float64(a) @ to_float64(b)
        if bias is not None:
            values += to_float64(bias)
        return values if activation is None else get_activation(activation)(values)


def check_activation(activation: ActivationLike | None, x: object) -> ActivationLike | None:
    """A name, or the user's function in a form that takes NumPy arrays."""
    if activation is not None:
        get_activation(activation)
    if callable(activation) and has_tensor([x]):
        return lambda values: activation(to_tensor(values))
    return activation


def float_output(x: Matrix, weight: Matrix, out_dtype: FormatLike | None) -> Format:
    own, other = format_of(x), format_of(weight)
    if own.is_integer or other.is_integer:
        raise AscvizError(
            f"The inputs are {own} and {other}. For integers, use av.ops.quant_matmul or "
            "av.ops.weight_quant_matmul."
        )
    if "float64" in (own.name, other.name) or (own != other and max(own.bits, other.bits) > 8):
        raise AscvizError(
            f"The inputs are {own} and {other}, but must share one of {', '.join(FLOATS)}, or be "
            "narrower floats. Convert them with av.cast to the type that the device gets."
        )
    return check_output(out_dtype or (own if own.name in FLOATS else "bfloat16"))


@Operator
def linear(
    x: object,
    weight: object,
    bias: object = None,
    activation: ActivationLike | None = None,
    *,
    out_dtype: FormatLike | None = None,
    ranks: int = 1,
    algorithm: str = "ring",
    hccl_deterministic: bool | str = False,
    trans_b: bool = True,
) -> Linear:
    """activation(x @ weight.T + bias), as `torch.nn.functional.linear` with a fused function.

    Args:
        x: [..., in].
        weight: [out, in], of the same type.
        bias: [out]. The accumulators start at it.
        activation: "relu", "gelu", "gelu_tanh", "silu" or another name in
            `ascviz.activations.ACTIVATIONS`, or a function. It sees the unrounded sums.
        out_dtype: By default x's type, or bfloat16 if x is narrower.
        ranks: Tensor parallelism. Each rank multiplies its share of `in` and rounds to the output
            type, and `av.ops.all_reduce` adds them with `algorithm` and `hccl_deterministic`.
        trans_b: False if the device stores the weight as [in, out], as GPT-2 does. The built-in
            matmul's choice of K order depends on it. `weight` is still [out, in].

    Example:
        >>> linear(np.float16([[1, -2]]), np.float16([[3, 1], [1, 1]]), activation="relu")
        array([[1., 0.]], dtype=float16)
    """
    rows, lead = as_rows(x)
    matrix = weight if isinstance(weight, MXArray) else as_array(weight, "weight")
    check_weight(rows, matrix.shape, ("out", "in"))
    n, k = matrix.shape
    starts = None if bias is None else per_line("bias", bias, n, "column", or_one=False)
    output, function = float_output(rows, matrix, out_dtype), check_activation(activation, x)
    ranks = check_int("ranks", ranks, 1, min(max(k, 1), MAX_RANKS))
    if ranks > 1 and isinstance(rows, MXArray):
        raise AscvizError("MX operands cannot be shared out. Leave ", Argument("ranks"), " out.")
    exchange = Exchange.of(algorithm, hccl_deterministic)
    return Linear(rows, lead, matrix, starts, function, output, ranks, exchange, bool(trans_b))


@Operator
def batch_matmul(a: object, b: object, *, out_dtype: FormatLike | None = None) -> BatchMatmul:
    """a @ b with the shapes of `torch.matmul`, and an output of a's type.

    The consistency studies move one matrix of the batch about.
    """
    left, right = as_array(a, "a"), as_array(b, "b")
    output = float_output(left, right, out_dtype)
    try:
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        matrix = np.atleast_2d(left), right[:, None] if right.ndim == 1 else right
        fits = bool(left.ndim) and matrix[0].shape[-1] == matrix[1].shape[-2]
    except (ValueError, IndexError):
        fits = False
    if not fits:
        raise AscvizError(
            f"a is {left.shape} and b is {right.shape}, but they must be [..., M, K] and "
            "[..., K, N], with leading axes that broadcast."
        )
    shape = batch + left.shape[-2:-1] + (right.shape[-1:] if right.ndim > 1 else ())
    left, right = (np.broadcast_to(x, (batch or (1,)) + x.shape[-2:]) for x in matrix)
    return BatchMatmul(left, right, shape, output)
