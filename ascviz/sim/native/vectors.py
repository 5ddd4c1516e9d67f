"""A small language for writing LLVM vector code with Python's operators.

Every operation is plain IEEE 754 with no fast-math flags, so all hosts give the same bits.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils

F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
FLOATS = {"float32": F32, "float64": F64}

Operand: TypeAlias = "Value | float"


def bit_width(element: Any) -> int:
    return int({F16: 16, F32: 32, F64: 64}.get(element) or element.width)


@dataclass(frozen=True, eq=False)
class Value:
    """A number or a vector of numbers in generated code. Numbers spread to meet vectors."""

    builder: Any
    raw: Any

    @property
    def lanes(self) -> int:
        """The vector's length, or 0 for a single number."""
        return int(getattr(self.raw.type, "count", 0))

    @property
    def element(self) -> Any:
        return getattr(self.raw.type, "element", self.raw.type)

    @property
    def is_float(self) -> bool:
        return self.element in (F16, F32, F64)

    def spread(self, lanes: int) -> "Value":
        if self.lanes == lanes:
            return self
        empty = ir.Constant(ir.VectorType(self.element, lanes), ir.Undefined)
        first = Value(self.builder, self.builder.insert_element(empty, self.raw, I32(0)))
        return first.pick([0] * lanes)

    def pick(self, lanes: list[int], more: "Value | None" = None) -> "Value":
        """Some lanes of this vector, whose numbers go on into those of `more`."""
        mask = ir.Constant(ir.VectorType(I32, len(lanes)), lanes)
        return self._emit("shuffle_vector", self.raw, (more or self).raw, mask)

    def lane(self, index: int) -> "Value":
        return self._emit("extract_element", self.raw, I32(index))

    def like(self, other: Operand) -> "Value":
        """`other` as a value of this type."""
        if not isinstance(other, Value):
            other = Value(self.builder, self.element(float(other) if self.is_float else other))
        return other.spread(self.lanes)

    def to(self, element: Any) -> "Value":
        """Convert by value. Floats are truncated to integers, and true becomes 1."""
        if element == self.element:
            return self
        widens = bit_width(element) > bit_width(self.element)
        if element in (F16, F32, F64):
            name = ("fpext" if widens else "fptrunc") if self.is_float else "sitofp"
        elif self.is_float:
            name = "fptosi"
        else:
            name = ("zext" if self.element.width == 1 else "sext") if widens else "trunc"
        return self._emit(name, self.raw, self._shaped(element))

    def to_float32_toward_zero(self, has_avx2: bool) -> "Value":
        """Convert int32. Only AVX-512 has 16 lanes of them, and it has an instruction for this."""
        if self.lanes == 16:
            name, toward_zero = "x86.avx512.sitofp.round.v16f32.v16i32", I32(11)
            return self._intrinsic(name, self._shaped(F32), [self.raw, toward_zero])
        # With the first bit that a float32 lacks cleared, the nearest is the one toward zero.
        size = abs(self)
        size &= ~(size >> 24)
        if self.lanes == 8 and has_avx2:
            return size._intrinsic("x86.avx2.psign.d", self.raw.type, [size.raw, self.raw]).to(F32)
        return (size.to(F32).bits | (self & -(2**31))).view(F32)

    def view(self, element: Any) -> "Value":
        """Reinterpret the bits. A vector's lanes may be split or joined."""
        lanes = self.lanes * bit_width(self.element) // bit_width(element)
        return self._emit("bitcast", self.raw, ir.VectorType(element, lanes) if lanes else element)

    @property
    def bits(self) -> "Value":
        return self.view(ir.IntType(bit_width(self.element)))

    def call(self, intrinsic: str, *others: Operand) -> "Value":
        """Apply an LLVM intrinsic whose operands all have this type, such as "trunc"."""
        operands = [self.raw, *(self.like(other).raw for other in others)]
        return self._intrinsic(intrinsic, self.raw.type, operands)

    def reduce(self, operation: str) -> "Value":
        """Combine the lanes with "smax", "umin", "or" and the like."""
        return self._intrinsic(f"vector.reduce.{operation}", self.element, [self.raw])

    def across(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """The lanes, combined by halves."""
        if self.lanes == 1:
            return self.lane(0)
        lanes, half = list(range(self.lanes)), self.lanes // 2
        return combine(self.pick(lanes[:half]), self.pick(lanes[half:])).across(combine)

    def total(self) -> "Value":
        return self.across(Value.__add__)

    def where(self, condition: "Value", other: Operand) -> "Value":
        """`other` where the condition holds, and this value elsewhere."""
        return self._emit("select", condition.raw, self.like(other).raw, self.raw)

    def at_least(self, other: Operand) -> "Value":
        return self.where(self < other, other)

    def at_most(self, other: Operand) -> "Value":
        return self.where(self > other, other)

    def equals(self, other: Operand) -> "Value":
        return self._compare("==", other)

    def is_finite(self) -> "Value":
        return abs(self) < float("inf")

    def ceil_div(self, other: Operand) -> "Value":
        return (self + other - 1) // other

    def __add__(self, other: Operand) -> "Value":
        return self._binary("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self._binary("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self._binary("fmul" if self.is_float else "mul", other)

    def __floordiv__(self, other: Operand) -> "Value":
        return self._binary("udiv", other)

    def __divmod__(self, other: Operand) -> tuple["Value", "Value"]:
        return self // other, self._binary("urem", other)

    def __and__(self, other: Operand) -> "Value":
        return self._binary("and_", other)

    def __or__(self, other: Operand) -> "Value":
        return self._binary("or_", other)

    def __xor__(self, other: Operand) -> "Value":
        return self._binary("xor", other)

    def __lshift__(self, other: Operand) -> "Value":
        return self._binary("shl", other)

    def __rshift__(self, other: Operand) -> "Value":
        return self._binary("lshr", other)

    def __lt__(self, other: Operand) -> "Value":
        return self._compare("<", other)

    def __gt__(self, other: Operand) -> "Value":
        return self._compare(">", other)

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        return self._emit("fneg", self.raw)

    def __abs__(self) -> "Value":
        return self.call("fabs") if self.is_float else self.at_least(self.like(0) - self)

    def _shaped(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes) if self.lanes else element

    def _emit(self, instruction: str, *operands: Any) -> "Value":
        return Value(self.builder, getattr(self.builder, instruction)(*operands))

    def _binary(self, instruction: str, other: Operand) -> "Value":
        return self._emit(instruction, self.raw, self.like(other).raw)

    def _compare(self, relation: str, other: Operand) -> "Value":
        instruction = "fcmp_ordered" if self.is_float else "icmp_signed"
        return self._emit(instruction, relation, self.raw, self.like(other).raw)

    def _intrinsic(self, name: str, returns: Any, operands: list[Any]) -> "Value":
        shape = f"v{self.lanes}" if self.lanes else ""
        suffix = f"{shape}{'f' if self.is_float else 'i'}{bit_width(self.element)}"
        signature = ir.FunctionType(returns, [operand.type for operand in operands])
        module = self.builder.module
        name = f"llvm.{name}" if name.startswith("x86") else f"llvm.{name}.{suffix}"
        function = cgutils.get_or_insert_function(module, signature, name)
        return self._emit("call", function, operands)


def joined(values: list[Value]) -> Value:
    """Numbers as one vector."""
    builder = values[0].builder
    vector = ir.Constant(ir.VectorType(values[0].element, len(values)), ir.Undefined)
    for index, value in enumerate(values):
        vector = builder.insert_element(vector, value.raw, I32(index))
    return Value(builder, vector)


def concatenated(vectors: list[Value]) -> Value:
    """Equal vectors, a power of two of them, as one."""
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    low, high = concatenated(vectors[:half]), concatenated(vectors[half:])
    return low.pick(list(range(2 * low.lanes)), high)


def folded(vectors: Sequence[Value], combine: Callable[[Value, Value], Value]) -> Value:
    """A lane for each of so many vectors as they have lanes: all of that vector's, combined."""
    if len(vectors) == 1:
        return vectors[0]
    half, lanes = len(vectors) // 2, vectors[0].lanes
    low, high = folded(vectors[:half], combine), folded(vectors[half:], combine)
    kept = [i if i & half == 0 else lanes + i for i in range(lanes)]
    swapped = [i + half if i & half == 0 else lanes + i - half for i in range(lanes)]
    return combine(low.pick(kept, high), low.pick(swapped, high))


class Variable:
    """A value that changes from one turn of a loop to the next. LLVM keeps it in a register."""

    def __init__(self, first: Value) -> None:
        self._builder = first.builder
        self._slot = cgutils.alloca_once(first.builder, first.raw.type)
        self.set(first)

    def get(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    def set(self, value: Value) -> None:
        self._builder.store(value.raw, self._slot)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A C-contiguous array in generated code. Indices are not checked."""

    data: Any
    element: Any
    shape: tuple[Value, ...]

    @classmethod
    def at(cls, address: Value, element: Any, *inner: Operand) -> "Tensor":
        """An array at an address. `inner` is its shape without the first axis, which has no end."""
        data = address.builder.inttoptr(address.raw, element.as_pointer())
        return cls(data, element, tuple(map(address.like, (0, *inner))))

    @classmethod
    def scratch(cls, index: Value, element: Any, *shape: int) -> "Tensor":
        """An uninitialised array on the stack. `index` is any value of its indices' type."""
        # Numba's own helper would zero it, which is slow to compile and to run.
        with index.builder.goto_entry_block():
            data = index.builder.alloca(ir.ArrayType(element, math.prod(shape)))
        data.align = 64
        start = index.builder.bitcast(data, element.as_pointer())
        return cls(start, element, tuple(map(index.like, shape)))

    def load(self, *index: Operand, lanes: int = 0) -> Value:
        """The element at `index`, or the vector that starts there."""
        builder = self.shape[0].builder
        return Value(builder, builder.load(self._address(index, lanes), align=1))

    def store(self, value: Value, *index: Operand) -> None:
        value.builder.store(value.raw, self._address(index, value.lanes), align=1)

    def prefetch(self, *index: Operand, cache: int = 1) -> None:
        """Ask for an element to be in that level of cache. It may lie outside the array."""
        builder = self.shape[0].builder
        address = builder.bitcast(self._address(index, 0), I8.as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, I32(0), I32(4 - cache), I32(1)])

    def atomic(self, operation: str, operand: Operand, *index: Operand) -> Value:
        """Apply "add", "xchg" or the like to an int64 that threads share. Returns what it was."""
        value, address = self.shape[0].like(operand), self._address(index, 0)
        return value._emit("atomic_rmw", operation, address, value.raw, "seq_cst")

    def load_shared(self, *index: Operand) -> Value:
        """An int64 that other threads change."""
        return self.shape[0]._emit("load_atomic", self._address(index, 0), "seq_cst", 8)

    def shifted(self, elements: Value) -> "Tensor":
        """The same strides, starting later in memory."""
        return replace(self, data=elements.builder.gep(self.data, [elements.raw]))

    def _address(self, index: tuple[Operand, ...], lanes: int) -> Any:
        offset = self.shape[0].like(0)
        for extent, position in zip(self.shape, index, strict=True):
            offset = offset * extent + position
        address = offset.builder.gep(self.data, [offset.raw])
        shaped = ir.VectorType(self.element, lanes) if lanes else self.element
        return offset.builder.bitcast(address, shaped.as_pointer())


@contextmanager
def loop(stop: Value, start: Operand = 0, step: Operand = 1) -> Iterator[Value]:
    """Repeat the code emitted inside for each index of range(start, stop, step)."""
    bounds = stop.like(start).raw, stop.raw, stop.like(step).raw
    with cgutils.for_range_slice(stop.builder, *bounds) as (index, _):
        yield Value(stop.builder, index)


@contextmanager
def repeat(builder: Any) -> Iterator[Callable[[Value], None]]:
    """Repeat the code emitted inside. It gives a function that leaves unless a condition holds."""
    top, end = builder.append_basic_block("repeat"), builder.append_basic_block("repeated")

    def proceed_if(condition: Value) -> None:
        with when(~condition):
            builder.branch(end)

    builder.branch(top)
    builder.position_at_end(top)
    yield proceed_if
    builder.branch(top)
    builder.position_at_end(end)


def either(condition: Value) -> Any:
    """Gives two contexts: for the code to run if the condition holds, and if it does not."""
    return condition.builder.if_else(condition.raw)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """Run the code emitted inside only if the condition holds."""
    with condition.builder.if_then(condition.raw):
        yield
