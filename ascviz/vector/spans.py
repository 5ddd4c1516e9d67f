"""Walking along a row in generated code, one vector at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ..sim.native import I32, VECTOR_BYTES, Tensor, Value, loop, when

LANES = VECTOR_BYTES // 4
# Exp is one long chain of dependent steps, so two vectors go through it side by side.
EXP_LANES = 2 * LANES


@dataclass(frozen=True)
class Span:
    """One vector's place in a row. `live` marks the lanes inside the row, if some may not be."""

    col: Value
    lanes: int
    live: Value | None = None

    def load(self, tensor: Tensor, *row: Value | float) -> Value:
        """The vector here. Lanes past the end are 0, and their memory is not touched."""
        if self.live is None:
            return tensor.load(*row, self.col, lanes=self.lanes)
        zeros = ir.Constant(ir.VectorType(tensor.element, self.lanes), None)
        address = tensor._address((*row, self.col), self.lanes)
        return self._masked("load", zeros.type, tensor, [address, I32(1), self.live.raw, zeros])

    def store(self, value: Value, tensor: Tensor, *row: Value | float) -> None:
        if self.live is None:
            tensor.store(value, *row, self.col)
        else:
            address = tensor._address((*row, self.col), self.lanes)
            operands = [value.raw, address, I32(1), self.live.raw]
            self._masked("store", ir.VoidType(), tensor, operands)

    def padded(self, value: Value, padding: float) -> Value:
        """`value`, with `padding` in the lanes past the end."""
        return value if self.live is None else value.like(padding).where(self.live, value)

    def _masked(self, access: str, returns: Any, tensor: Tensor, operands: list[Any]) -> Value:
        builder = self.col.builder
        name = f"llvm.masked.{access}.v{self.lanes}{tensor.element.intrinsic_name}.p0"
        signature = ir.FunctionType(returns, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return Value(builder, builder.call(function, operands))


def spans(length: Value, lanes: int = LANES) -> Iterator[Span]:
    """Emits the body of a `for` twice: in a loop over whole vectors, and for what is left."""
    whole = length & -lanes
    with loop(whole, step=lanes) as col:
        yield Span(col, lanes)
    with when(whole < length):
        yield Span(whole, lanes, lanes_below(length - whole, lanes))


def lanes_below(count: Value, lanes: int) -> Value:
    """A mask of the first `count` lanes. `count` may be anything that an int32 holds."""
    numbers = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
    return Value(count.builder, numbers) < count.to(I32)
