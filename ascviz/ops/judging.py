"""Finding the diagnosis of an operation by its type."""

from functools import singledispatch

from ..errors import AscvizError
from ..result import Verdict
from .operation import Context, Operation


@singledispatch
def judge(operation: Operation, actual: object, context: Context, partial: bool) -> Verdict:
    """Whether `actual` is this call's output, up to rounding. Add one with `@judge.register`."""
    raise AscvizError(f"There is no diagnosis for {operation.name}. Use av.compare.")
