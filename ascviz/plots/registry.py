"""A function that a package's modules extend, each for its own type of result."""

import importlib
import pkgutil
from collections.abc import Callable, Collection
from functools import lru_cache, singledispatch
from inspect import Parameter, signature
from typing import Any, Generic, TypeVar

from ..errors import AscvizError

T = TypeVar("T")


class Registry(Generic[T]):
    """Like `functools.singledispatch`, but it finds its modules and checks the keywords.

    Args:
        package: Its modules are imported the first time that a type is not known.
        refusal: The message for an unknown type, with {} for its name.
    """

    def __init__(self, package: str, refusal: str) -> None:
        def refuse(result: object, **_: Any) -> T:
            raise AscvizError(refusal.format(type(result).__name__))

        self._package, self._refuse, self._functions = package, refuse, singledispatch(refuse)
        self.register = self._functions.register

    def knows(self, result: object) -> bool:
        """Whether a function is registered for this."""
        if self._functions.dispatch(type(result)) is self._refuse:
            for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
                importlib.import_module(f"{self._package}.{module.name}")
        return self._functions.dispatch(type(result)) is not self._refuse

    def __call__(self, result: object, /, **options: Any) -> T:
        function = self._functions.dispatch(type(result)) if self.knows(result) else self._refuse
        check_options(function, options, f"A {type(result).__name__}")
        return function(result, **options)


def check_options(function: Callable[..., object], options: Collection[str], owner: str) -> None:
    """Raise if `function` does not take one of these keywords after its first argument."""
    known = _keywords(function)
    if known is not None and (unknown := [name for name in options if name not in known]):
        advice = f"Choose from {', '.join(known)}." if known else "Leave it out."
        raise AscvizError(f"{owner} has no option {unknown[0]!r}. {advice}")


@lru_cache(maxsize=256)
def _keywords(function: Callable[..., object]) -> list[str] | None:
    """None for a function that takes any."""
    parameters = list(signature(function).parameters.values())
    if any(each.kind is Parameter.VAR_KEYWORD for each in parameters):
        return None
    return [
        each.name
        for place, each in enumerate(parameters)
        if place or each.kind is Parameter.KEYWORD_ONLY
    ]
