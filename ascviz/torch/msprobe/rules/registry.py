"""Finding a call's rule. A rule takes what was returned, then the call's own arguments."""

import re
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from ..calls import DumpedCall, NotJudged
from .returned import Diagnosed

Rule: TypeAlias = Callable[..., Diagnosed]
R = TypeVar("R", bound=Rule)

# Functions of one name take the same arguments in all of these, with a method's tensor first.
_TORCH_FAMILIES = "Functional", "Torch", "Tensor", "NPU"
_functions: dict[str, Rule] = {}
_modules: list[tuple[re.Pattern[str], Rule]] = []


def function(names: str) -> Callable[[R], R]:
    """Register a rule under some names. "Tensor.where" holds for that family alone.

    "Module.Linear.backward" is a module's gradient.
    """

    def register(rule: R) -> R:
        _functions.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def module(classes: str) -> Callable[[R], R]:
    """Register a rule for the classes that a pattern matches. It gets parameters as keywords."""

    def register(rule: R) -> R:
        _modules.append((re.compile(classes), rule))
        return rule

    return register


def rule_for(call: DumpedCall) -> Rule:
    if call.direction not in ("forward", ""):
        gradient = _functions.get(f"{call.family}.{call.name}.{call.direction}")
        if gradient is None or call.has_modules:
            raise NotJudged("of gradients, only those of a linear module's input are judged")
        return gradient
    if call.has_modules:
        raise NotJudged("a module of modules: the calls in it are judged, not what joins them")
    if call.is_module:
        found = next((rule for classes, rule in _modules if classes.fullmatch(call.name)), None)
    else:
        found = _functions.get(f"{call.family}.{call.name}")
        if call.family in _TORCH_FAMILIES:
            # msprobe saves the inputs first, so add_ is judged as add is.
            found = (
                found or _functions.get(call.name) or _functions.get(call.name.removesuffix("_"))
            )
    if found is None:
        raise NotJudged(f"there is no reference for {call.name}")
    return found
