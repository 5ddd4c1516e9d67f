"""Reading a pickle as a description. Nothing that it names is imported, called or hashed."""

import pickletools
from dataclasses import dataclass, field
from typing import IO, Any

# A checkpoint takes about 40 for each tensor.
MAX_OPCODES = 5_000_000

_LITERALS = {
    *("BININT", "BININT1", "BININT2", "INT", "LONG", "LONG1", "LONG4", "BINFLOAT", "FLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "UNICODE", "BINSTRING", "SHORT_BINSTRING"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8", "NONE"),
}
_CONSTANTS = {"NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_EMPTY = {"EMPTY_LIST": "list", "EMPTY_DICT": "dict", "EMPTY_SET": "set"}


@dataclass(eq=False, repr=False)
class Node:
    """An object that the pickle describes.

    Attributes:
        name: The class or function, such as "torch.HalfStorage". "persistent" for data that lie
            outside the pickle.
        args: What it would be called with, or None where it is only named.
        items: (key, value) for a mapping, and (index, value) for a list.
        state: What would be set on it afterwards.
    """

    name: str
    args: tuple[Any, ...] | None = None
    items: list[tuple[Any, Any]] = field(default_factory=list)
    state: Any = None


def describe(file: IO[bytes]) -> Any:
    """The next pickle in a stream, as numbers, strings, tuples and Nodes.

    Raises:
        ValueError: If it is damaged, or uses an opcode that torch.save does not.
    """
    machine = _Machine()
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
            if count > MAX_OPCODES:
                raise ValueError(f"its pickle has over {MAX_OPCODES:,} steps")
            machine.step(opcode.name, argument)
        return machine.stack.pop()
    except (LookupError, AttributeError, TypeError, OverflowError, MemoryError) as error:
        raise ValueError("its pickle is malformed") from error


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def step(self, opcode: str, argument: Any) -> None:
        if opcode in ("PROTO", "FRAME", "STOP"):
            return
        if opcode == "MARK":
            self._marks.append(len(self.stack))
        elif opcode in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = self.stack[-1]
        elif opcode in ("APPEND", "APPENDS", "ADDITEMS"):
            values = self._take(1 if opcode == "APPEND" else None)
            self.stack[-1].items += enumerate(values, len(self.stack[-1].items))
        elif opcode in ("SETITEM", "SETITEMS"):
            values = self._take(2 if opcode == "SETITEM" else None)
            self.stack[-1].items += zip(values[::2], values[1::2], strict=True)
        elif opcode == "BUILD":
            state = self.stack.pop()
            self.stack[-1].state = state
        else:
            self.stack.append(self._value(opcode, argument))

    def _value(self, opcode: str, argument: Any) -> Any:
        if opcode in _LITERALS:
            return argument
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]
        if opcode in _EMPTY:
            return Node(_EMPTY[opcode], ())
        if opcode in (*_TUPLES, "TUPLE", "FROZENSET"):
            return self._take(_TUPLES.get(opcode))
        if opcode in ("BINGET", "LONG_BINGET"):
            return self._memo[argument]
        if opcode == "GLOBAL":
            return Node(argument.replace(" ", "."))
        if opcode == "STACK_GLOBAL":
            return Node(".".join(self._take(2)))
        if opcode in ("REDUCE", "NEWOBJ"):
            function, args = self._take(2)
            return Node(function.name, tuple(args))
        if opcode == "BINPERSID":
            return Node("persistent", tuple(self.stack.pop()))
        raise ValueError(f"its pickle uses {opcode}")

    def _take(self, count: int | None) -> tuple[Any, ...]:
        """The top of the stack: `count` values, or all since the last mark."""
        count = len(self.stack) - self._marks.pop() if count is None else count
        return tuple(reversed([self.stack.pop() for _ in range(count)]))
