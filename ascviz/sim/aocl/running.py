"""`av.aocl.gemm`: a plan's schedule on the engine, then alpha, beta and the post-ops."""

import os
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from numbers import Real

import numpy as np

from ...errors import AscvizError, check_int
from ...hardware import FORMATS, Array, Format, FormatLike, as_array, cast, get_format, to_float64
from ...schedule import Block, Leaf, Ordered
from ..arithmetic import Adder
from ..engine import Engine
from ..inputs import check_operands
from ..operands import Operand
from ..summation import Summation, SumTypes
from ..threads import run_all
from .library import get_family
from .planning import GemmPlan, plan
from .post_ops import PostOp, Step, check_post_ops
from .reordering import Reordered
from .threading import ThreadsLike

LOGGER_VARIABLE = "AOCL_ENABLE_LPGEMM_LOGGER"
_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal


def gemm(
    a: object,
    b: object,
    out_dtype: FormatLike | None = None,
    trans_b: bool = False,
    *,
    alpha: float = 1,
    beta: float = 0,
    c: object = None,
    post_ops: Sequence[PostOp] | PostOp = (),
    isa: str = "avx512",
    threads: ThreadsLike = None,
    kc: int | None = None,
) -> Array:
    """Simulate AOCL-DLP's row-major post_ops(alpha * a @ b + beta * c), rounding by rounding.

    The bits do not depend on the host. `av.aocl.plan` shows the order of summation.

    Args:
        a: M x K, in float32, bfloat16, uint8 or int8.
        b: The logical K x N, of a's type (int8 for either integer), or `av.aocl.reorder(b)`.
        out_dtype: Default: the accumulator's type, float32 or int32. bfloat16 inputs may also
            give bfloat16, and integers int8, uint8, float32, bfloat16 or float16.
        trans_b: Whether the library would be handed B stored transposed.
        alpha, beta: Rounded to float32, or whole numbers for integer inputs.
        c: M x N in the output type, needed if beta is not 0. It is not changed.
        post_ops: Up to 8 of `Bias`, `Scale`, `Relu` and `Clip`, applied in the order given.
        isa: The CPU's instruction set: "avx2", "avx512f", "avx512_vnni" or "avx512_bf16".
            "avx512" is the last of these, as on Zen 4 and later.
        threads: A count, (ways along M, ways along N), a dict of environment variables or
            `av.aocl.threads(...)`. It divides the work and changes no bit.
        kc: K indices in a block. Default: 512 for float32, 4096 for bfloat16. On Zen 5,
            releases after 5.2 use 1024 for float32.

    Returns:
        C, M x N. Integer sums wrap modulo 2^32, and narrower integer outputs saturate.

    Example:
        >>> ones = np.ones((2, 64), np.float32)
        >>> gemm(ones, ones.T, alpha=0.5)[0]
        array([32., 32.], dtype=float32)
    """
    reordered = isinstance(b, Reordered)
    a, b = check_inputs(a, b)
    (m, k), n = a.shape, b.shape[1]
    call = plan(
        m, n, k, a.dtype, out_dtype, trans_b, reordered=reordered, isa=isa, threads=threads, kc=kc
    )
    alpha, beta = (_factor(*each, call.family.a) for each in (("alpha", alpha), ("beta", beta)))
    steps = check_post_ops(post_ops, n)
    engine, old = _engine(a, b, call), _check_c(c, beta, call)
    if os.environ.get(LOGGER_VARIABLE) == "1":
        print(f"{call} alpha={alpha:g} beta={beta:g} post_ops={len(steps)}", file=sys.stderr)
    out = np.empty((m, n), call.out_dtype.dtype)
    total_of = _integers if call.path == "integer" else _floats

    def fill(task: Block) -> None:
        area = task.window()
        with np.errstate(all="ignore"):
            spans = _spans(engine, task, call)
            total = total_of(spans, alpha, beta, None if old is None else old[area], call)
            out[area] = _finished(total, steps, area[1], call)

    # Each thread's block is summed on its own, so that equal bits are found, not assumed.
    blocks = call.schedule.blocks
    for _ in run_all(fill, engine.tasks(blocks), engine.cost(blocks), "Simulating"):
        pass
    return out


def check_inputs(a: object, b: object) -> tuple[Array, Array]:
    """A and B as arrays of types that the library multiplies."""
    left, right = as_array(a, "a"), b.matrix() if isinstance(b, Reordered) else as_array(b, "b")
    family = get_family(left.dtype)
    if right.dtype != family.b.dtype:
        raise AscvizError(
            f"AOCL-DLP multiplies {family.a} by {family.b}, but b is {get_format(right.dtype)}. "
            "Convert it with av.cast."
        )
    check_operands(left, right)
    return left, right


def _spans(engine: Engine, task: Block, call: GemmPlan) -> Iterator[Array]:
    """The sum over each span of K, which the library scales by alpha before it adds them."""
    assert isinstance(task.sum, Ordered)
    leaves, format = (
        engine.partials(task.rows, task.cols, task.sum.partials),
        engine.adder.accumulator,
    )
    for term in task.sum.terms:
        span = Summation(term, leaves, SumTypes(format, format)).value
        if len(term.partials) < call.order.width:
            # An accumulator that took no product holds +0, which clears a zero's sign.
            span += 0
        yield span


def _integers(
    spans: Iterator[Array], alpha: float, beta: float, old: Array | None, call: GemmPlan
) -> Array:
    total = _in_order(spans, call, "int64").astype(np.int64) * int(alpha)
    if old is not None:
        total += cast(old, "int32").astype(np.int64) * int(beta)
    return total.astype(np.int32)


def _floats(
    spans: Iterator[Array], alpha: float, beta: float, old: Array | None, call: GemmPlan
) -> Array:
    scaled = (span if alpha == 1 else span * np.float32(alpha) for span in spans)
    first = next(scaled)
    if old is not None and call.order.pairs and call.order.path == "lanes":
        first += np.float32(beta) * old.astype(np.float32)
    elif old is not None:
        first = _add_once(beta * to_float64(old), first)
    return _in_order(chain([first], scaled), call, "float32")


def _in_order(spans: Iterator[Array], call: GemmPlan, dtype: str) -> Array:
    total = Ordered(map(Leaf, range(len(call.order.spans))))
    return Summation(total, spans, SumTypes(FORMATS[dtype], FORMATS[dtype])).value


def _finished(total: Array, steps: list[Step], cols: slice, call: GemmPlan) -> Array:
    """Sums after the post-ops, in the output type."""
    output = call.out_dtype
    if steps or not output.is_integer:
        total = total.astype(np.float32, copy=False)
    for step in steps:
        total = step(total, cols)
    if call.order.pairs and output.name == "bfloat16":
        total = np.where(np.abs(total) < _SMALLEST_NORMAL, total * 0, total)
    return cast(total, output)


def _engine(a: Array, b: Array, call: GemmPlan) -> Engine:
    order = call.order
    if order.depth > call.k:
        a = np.hstack([a, np.zeros_like(a[:, -1:]) if order.path == "lanes" else a[:, -1:]])
        b = np.vstack([b, np.zeros_like(b[-1:])])
    adder = Adder(FORMATS["float32"], subnormals="flush" if order.pairs else "keep")
    if call.path == "integer":
        adder = Adder(FORMATS["int64"])
    return Engine(Operand.of(a, 1, adder, None), Operand.of(b, 0, adder, None), adder)


def _add_once(product: Array, addend: Array) -> Array:
    """An exact float64 product plus a float32, with one rounding, as an FMA has."""
    total = product + addend
    taken = total - product
    lost = (product - (total - taken)) + (addend - taken)
    # Rounding the float64 sum to odd keeps the step down to float32 from rounding twice.
    move = (np.abs(lost) > 0) & (total.view(np.int64) & 1 == 0)
    total[move] = np.nextafter(total[move], lost[move] * np.inf)
    return np.asarray(total.astype(np.float32))


def _factor(name: str, value: float, dtype: Format) -> float:
    if not isinstance(value, Real) or (isinstance(value, int) and value.bit_length() > 128):
        raise AscvizError(f"{name} must be a number that fits float32, not {value!r:.40}.")
    if dtype.is_integer:
        whole = int(value) if float(value).is_integer() else value
        return check_int(f"With {dtype} inputs, {name}", whole, -(2**31), 2**31 - 1)
    return float(cast(float(value), "float32"))


def _check_c(c: object, beta: float, call: GemmPlan) -> Array | None:
    """The C that is read. With beta = 0 there is none, so a NaN in it does no harm."""
    if not beta:
        return None
    old = None if c is None else as_array(c, "c")
    if old is None or old.shape != (call.m, call.n) or old.dtype != call.out_dtype.dtype:
        found = "missing" if old is None else f"{old.shape} in {old.dtype}"
        raise AscvizError(
            f"beta={beta:g} scales the earlier C, but c is {found}. "
            f"Pass a {call.m} x {call.n} array in {call.out_dtype}."
        )
    return old
