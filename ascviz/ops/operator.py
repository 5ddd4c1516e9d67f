"""The face that every operator shows to users."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from ..errors import check_flag
from ..result import Verdict
from .judging import judge
from .operation import Context, Operation, Outputs
from .tensors import has_tensor, to_tensor


class Operator:
    """Decorates a function that checks an operator's arguments and returns its `Operation`.

    Attributes:
        bind: That function.
    """

    def __init__(self, bind: Callable[..., Operation]) -> None:
        self.bind = bind
        update_wrapper(self, bind)

    def __call__(
        self,
        *args: Any,
        kernel: object = None,
        determinism: int | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> Any:
        outputs = self.bind(*args, **options).run(Context.of(kernel, determinism, seed))
        return _like_arguments(outputs, args, options)

    def exact(self, *args: Any, **options: Any) -> Any:
        """The operator's value with nothing rounded on the way, in float64."""
        return _like_arguments(self.bind(*args, **options).exact(), args, options)

    def diagnose(
        self,
        *args: Any,
        actual: object,
        kernel: object = None,
        determinism: int | None = None,
        partial: bool = False,
        **options: Any,
    ) -> Verdict:
        """Tell whether a device's output `actual` is wrong, or only rounded in another way."""
        context = Context.of(kernel, determinism, 0)
        return judge(self.bind(*args, **options), actual, context, check_flag("partial", partial))

    def __repr__(self) -> str:
        return f"<av.ops.{self.bind.__name__}>"


def _like_arguments(outputs: Outputs, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not has_tensor((*args, *options.values())):
        return outputs
    return tuple(map(to_tensor, outputs)) if isinstance(outputs, tuple) else to_tensor(outputs)
