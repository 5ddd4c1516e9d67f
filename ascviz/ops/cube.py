"""The Cube's part of an operator: one product, and the words for how it is summed."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ..hardware import Array, Format, Matrix, format_of, get_format
from ..schedule import Partial, Sum, as_drawn
from ..sim import Job, Kernel, Launch, Trace, multiply, trace_job
from .operation import Context, Recipe


class CubeProduct(NamedTuple):
    """a @ b + bias.

    Attributes:
        output: The type that the Cube writes. None leaves the sums in the accumulator's type,
            for the vector unit to go on with.
        batch: Which of an operator's products this is, to key its drawn orders.
        trans_b: Whether the device is handed b transposed, which the built-in matmul heeds.
    """

    a: Matrix
    b: Matrix
    bias: Array | None
    output: Format | None
    batch: int = 0
    trans_b: bool = False

    def run(self, context: Context) -> Array:
        kernel = writing(context.kernel, self.output)
        key = context.key(self.batch)
        return multiply(self.a, self.b, kernel, self.bias, context.level, key, trans_b=self.trans_b)

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        (m, k), n = self.a.shape[-2:], self.b.shape[-1]
        kernel, has_bias = self._kernel(context), self.bias is not None
        launch = kernel.resolve(m, n, k, format_of(self.a), context.level, has_bias)
        tile = launch.schedule.tile_at(row, col)
        corner = tile.rows.start, tile.cols.start
        tree = as_drawn(tile.sum, context.key(self.batch), launch.out_dtype, corner)
        text, because = _described(tile.sum, launch)
        return Recipe(text, tree.order, "K index", because)

    def trace(self, context: Context, row: int, col: int) -> Trace:
        job = Job.of(self.a, self.b, self._kernel(context), self.bias, context.level)
        return trace_job(job, (row, col), int(context.key(self.batch).seeds[0]))

    def _kernel(self, context: Context) -> Kernel:
        kernel = writing(context.kernel, self.output)
        return replace(kernel, trans_b=True) if self.trans_b and kernel.builder.chooses else kernel


def output_format(kernel: Kernel, default: Format) -> Format:
    """The type that an operator writes: its own choice, unless the kernel states one."""
    tiling = kernel.tiling
    if kernel.out_dtype is None and tiling is not None and "out_dtype" not in tiling.assumed:
        return tiling.out_dtype
    return get_format(kernel.out_dtype or default)


def writing(kernel: Kernel, output: Format | None) -> Kernel:
    """The kernel with the Cube writing this type, or else its accumulators as they are."""
    tiling = kernel.tiling
    if tiling is None:
        return kernel if kernel.out_dtype is output else _untiled_writing(kernel, output)
    written = output or tiling.chip.l0c_format(tiling.dtype)
    return replace(kernel, out_dtype=output, tiling=replace(tiling, out_dtype=written))


@lru_cache(maxsize=64)
def _untiled_writing(kernel: Kernel, output: Format | None) -> Kernel:
    return replace(kernel, out_dtype=output)


def _described(total: Sum, launch: Launch) -> tuple[str, str]:
    slices = len(total.partials)
    if total.has_atomics:
        because = "each tile's slices arrive in an order of their own" if total.can_vary else ""
        return f"adds {slices} K slices atomically in {launch.out_dtype}", because
    if not isinstance(total, Partial):
        because = "the planner splits K by the shape" if launch.kernel.split_k == "auto" else ""
        if launch.kernel.builder.chooses and launch.rule:
            because = f"the built-in matmul takes {launch.rule.name} when {launch.rule.because}"
        return f"adds {slices} K slices in a fixed order", because
    if start := total.runs[0][0]:
        return f"starts its K loop at {start:,}", "K shift starts each core at its own place"
    return "sums K from 0 upwards in one accumulator", ""
