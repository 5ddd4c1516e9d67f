"""Making a call again."""

from typing import Any

from .. import acl
from ..errors import AscvizError
from ..origin import Parameters, RecordedCall, set_call
from ..result import Result
from .vocabulary import FUNCTIONS, METHODS, function


def is_listed(call: RecordedCall) -> bool:
    first, *others = call.chain
    return first.name in FUNCTIONS and all(each.name in METHODS for each in others)


def repeat(call: RecordedCall) -> Result:
    """Make a listed call, under the runtime options and the defaults that it had."""
    result: Any = None
    for each in call.chain:
        target = function(each.name) if result is None else getattr(result, each.name[1:])
        known = Parameters.of(target).defaults
        if bind := getattr(getattr(target, "__self__", None), "bind", None):
            known |= Parameters.of(bind).defaults
        defaults = {name: value for name, value in each.defaults.items() if name in known}
        with acl.exactly(each.options):
            result = target(**defaults | each.arguments)
    if not isinstance(result, Result):
        raise AscvizError("The call gives no result.")
    set_call(result, call)
    return result
