"""Calls that can be both run and printed, so that "Copy as Python" is what the view really ran."""

import sys
from collections.abc import Callable
from enum import Enum
from pathlib import PurePath
from typing import Any, Self

from ...hardware import Chip, Format

Memo = dict[object, Any]


class Expression:
    """Something that has both a value and Python source."""

    name = ""

    def named(self, name: str) -> Self:
        """Give this its own line and variable in the source."""
        self.name = name
        return self

    def method(self, name: str, /, *args: object, **kwargs: object) -> "Call":
        """A call of one of this value's methods."""
        return Call(self.attribute(name), *args, **kwargs)

    def attribute(self, name: str) -> "Call":
        return Call(getattr, self, name)

    def item(self, index: object) -> "Call":
        return Call(_item, self, index)


class Given(Expression):
    """A value that the user brought. The source refers to it by name and says what it is."""

    def __init__(self, name: str, value: Any, about: str = "") -> None:
        self.name, self.value = name, value
        self.about = about or f"your {type(value).__name__}"


class Call(Expression):
    """`function(*args, **kwargs)`, not yet run.

    Arguments are expressions, plain values whose repr is their source, or lists, tuples and
    dicts of those. Keywords that are None are left out.
    """

    def __init__(
        self, function: Callable[..., Any] | Expression, /, *args: object, **kwargs: object
    ) -> None:
        self.function, self.args = function, args
        self.kwargs = {key: value for key, value in kwargs.items() if value is not None}


def _item(value: Any, index: Any) -> Any:
    return value[index]


class Evaluator:
    """Runs expressions, and reuses what it has worked out until a `sweep` finds it unused."""

    def __init__(self) -> None:
        self._memo: Memo = {}
        self._used: set[object] = set()

    def run(self, expression: object) -> Any:
        _key(expression, self._used)
        return self._value(expression)

    def sweep(self) -> None:
        """Forget the calls that no run has needed since the last sweep."""
        self._memo = {key: value for key, value in self._memo.items() if key in self._used}
        self._used = set()

    def fork(self, also: "Evaluator | None" = None) -> "Evaluator":
        """Another evaluator that starts with what this one knows, and what `also` does."""
        other = Evaluator()
        other._memo = (also._memo if also else {}) | self._memo
        return other

    def _value(self, node: Any) -> Any:
        if isinstance(node, Given):
            return node.value
        if not isinstance(node, Call):
            return _map(node, self._value)
        key = _key(node, set())
        if key not in self._memo:
            function, args, kwargs = self._value((node.function, node.args, node.kwargs))
            self._memo[key] = function(*args, **kwargs)
        return self._memo[key]


def _map(node: Any, change: Callable[[Any], Any]) -> Any:
    if type(node) is dict:
        return {key: change(value) for key, value in node.items()}
    return type(node)(map(change, node)) if type(node) in (list, tuple) else node


class _Identity:
    """Compares by identity, and keeps its value alive so that the id is not reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _key(node: Any, calls: set[object]) -> object:
    if isinstance(node, Given):
        return _Identity(node.value)
    if isinstance(node, Call):
        key = _key((node.function, node.args, node.kwargs), calls)
        calls.add(key)
        return key
    if type(node) in (list, tuple, dict):
        parts = node.items() if type(node) is dict else node
        return (type(node), *(_key(part, calls) for part in parts))
    return node if callable(node) else repr(node)


def source(*expressions: Expression) -> str:
    """A script that works out the expressions. The last one ends it, as in a notebook cell."""
    script = _Script()
    texts = [script.text(expression) for expression in expressions]
    imports = sorted(script.imports, key=lambda line: (line.startswith("from"), line))
    return "\n".join([*imports, "", *script.lines.values(), texts[-1]]) + "\n"


class _Script:
    def __init__(self) -> None:
        self.imports = {"import ascviz as av"}
        self.lines: dict[object, str] = {}
        self.names: dict[object, str] = {}

    def text(self, node: Any) -> str:
        if isinstance(node, Given | Call):
            return self.variable(node) if node.name or isinstance(node, Given) else self.call(node)
        if isinstance(node, Enum):
            return repr(node.value)
        if isinstance(node, Chip | Format | PurePath):
            return repr(str(node))
        if isinstance(node, slice):
            return ":".join("" if end is None else str(end) for end in (node.start, node.stop))
        if callable(node):
            return self.function(node)
        return repr(_map(node, lambda part: _Source(self.text(part))))

    def variable(self, node: Given | Call) -> str:
        key = _key(node, set())
        if key not in self.names:
            line = f" is {node.about}" if isinstance(node, Given) else f" = {self.call(node)}"
            name = node.name
            while name in self.names.values():
                name += "_"
            self.names[key] = name
            text = name + " ".join(line.splitlines())
            self.lines[key] = f"# {text}" if isinstance(node, Given) else text
        return self.names[key]

    def call(self, node: Call) -> str:
        if node.function is getattr:
            return f"{self.text(node.args[0])}.{node.args[1]}"
        if node.function is _item:
            return f"{self.text(node.args[0])}[{self.text(node.args[1])}]"
        keywords = [f"{key}={self.text(value)}" for key, value in node.kwargs.items()]
        return f"{self.text(node.function)}({', '.join([*map(self.text, node.args), *keywords])})"

    def function(self, function: Any) -> str:
        name, module = function.__qualname__, function.__module__
        top = name.partition(".")[0]
        # A name alone may mean something else elsewhere: av.plan is not av.aocl.plan.
        own = getattr(sys.modules[module], top, None)
        if module.startswith("ascviz") and getattr(sys.modules["ascviz"], top, False) is own:
            return f"av.{name}"
        # The shortest path that offers it: ascviz.schedule, not ascviz.schedule.builders.
        parts = module.split(".")
        paths = (".".join(parts[:length]) for length in range(2, len(parts)))
        module = next((p for p in paths if vars(sys.modules[p]).get(top, False) is own), module)
        if module != "builtins":
            self.imports.add(f"from {module} import {top}")
        return str(name)


class _Source(str):
    def __repr__(self) -> str:
        return str(self)
