"""Generated functions that call each other by address, so that each compiles only when needed.

A routine takes the address of some 64-bit words, and returns one. A NamedTuple names the words.
"""

import ctypes
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numba
from llvmlite import ir

from .compiler import generated, named, register
from .vectors import I64, Tensor, Value

Record = TypeVar("Record")

_SIGNATURE = "int64(int64)"
_POINTER = ir.FunctionType(I64, [I64]).as_pointer()


@cache
def _compiled(generator: Callable[..., Value | None], *variant: Any) -> Any:
    key = register(generator, variant)

    def entry(words: int) -> Any:
        return generated(key, (words,))

    try:
        return numba.cfunc(_SIGNATURE, cache=True)(named(entry, key))
    except RuntimeError:  # No folder can be written.
        return numba.cfunc(_SIGNATURE)(named(entry, key))


def routine(generator: Callable[..., Value | None], *variant: Any) -> int:
    """The address of the function that `generator(*variant, words)` emits."""
    return int(_compiled(generator, *variant).address)


@cache
def from_python(generator: Callable[[Value], None]) -> Callable[[int], None]:
    """A routine as a function that releases the GIL."""
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(routine(generator))


def address_of(words: "array[int]") -> int:
    return words.buffer_info()[0]


def read(record: type[Record], address: Value) -> Record:
    """The words at an address, under the names of a NamedTuple."""
    words = Tensor.at(address, I64)
    return record(*map(words.load, range(len(record.__annotations__))))


def call(address: Value, arguments: Sequence[Value]) -> Value:
    """Emit a call of a routine."""
    builder, words = address.builder, Tensor.scratch(address, I64, len(arguments))
    for index, argument in enumerate(arguments):
        words.store(argument, index)
    function = builder.inttoptr(address.raw, _POINTER)
    return Value(builder, builder.call(function, [builder.ptrtoint(words.data, I64)]))
