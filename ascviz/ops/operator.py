"""The face that every operator shows to users."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import update_wrapper
from inspect import signature
from typing import Any

from ..errors import AscvizError, as_list, check_choice, check_flag
from ..hardware import has_tensor, to_tensor
from ..origin import Parameters, recorded
from ..result import Verdict
from ..schedule import choose_seed
from .judging import judge
from .operation import Context, Operation, Outputs
from .studies import (
    OperatorConsistency,
    OperatorStudy,
    OperatorVariance,
    across_batches,
    across_positions,
    across_runs,
    across_settings,
)

MAX_VALUES = 64


def _seed_of(study: OperatorStudy) -> dict[str, object]:
    return {"seed": study.context.seed}


class Operator:
    """Decorates a function that checks an operator's arguments and returns its `Operation`.

    Attributes:
        bind: That function, and `parameters` its own.
        path: How a user reaches the operator from `av`.
    """

    def __init__(self, bind: Callable[..., Operation], path: str = "") -> None:
        self.bind, self.parameters = bind, Parameters.of(bind)
        self.path = path or f"ops.{bind.__name__}"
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

    @recorded(".diagnose")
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

    @recorded(".variance", settled=_seed_of)
    def variance(self, *args: Any, runs: int = 20, **options: Any) -> OperatorVariance:
        """Run the operator many times, and measure how far each output moves."""
        context = _study_context(options)
        return across_runs(self._kept(args, options), context, runs)

    @recorded(".row_consistency", settled=_seed_of)
    def row_consistency(
        self, *args: Any, row: int = 0, m: int | None = None, **options: Any
    ) -> OperatorConsistency:
        """Put one row at each of m positions, by default as many as there are rows."""
        context = _study_context(options)
        return across_positions(self._kept(args, options), context, row, m)

    @recorded(".batch_consistency", settled=_seed_of)
    def batch_consistency(
        self, *args: Any, row: int = 0, sizes: Iterable[int] | None = None, **options: Any
    ) -> OperatorConsistency:
        """Make one row the first of batches of several sizes. The other rows fill them."""
        context = _study_context(options)
        return across_batches(self._kept(args, options), context, row, sizes)

    @recorded(".across", settled=_seed_of)
    def across(
        self, keyword: str, values: Iterable[object], *args: Any, row: int = 0, **options: Any
    ) -> OperatorConsistency:
        """Compare one row's bits over several values of a keyword, such as "ranks"."""
        context = _study_context(options)
        check_choice("keyword", keyword, signature(self.bind).parameters)
        if not (listed := as_list(values, MAX_VALUES)):
            raise AscvizError(f"values must list 1 to {MAX_VALUES} values of {keyword}.")
        calls = {f"{x!r:.40}": self.bind(*args, **options | {keyword: x}) for x in listed}
        if len(calls) < len(listed):
            raise AscvizError(f"Give different values of {keyword}, such as names or counts.")
        return across_settings(keyword, deepcopy(calls), context, row)

    def _kept(self, args: tuple[Any, ...], options: dict[str, Any]) -> Operation:
        """A call with its own arrays, which a result can keep while the user changes theirs."""
        return deepcopy(self.bind(*args, **options))

    def __repr__(self) -> str:
        return f"<av.ops.{self.bind.__name__}>"


def _study_context(options: dict[str, Any]) -> Context:
    """Take the three common settings out of a study's keywords. Studies are seeded by default."""
    take = options.pop
    return Context.of(take("kernel", None), take("determinism", None), choose_seed(take("seed", 0)))


def _like_arguments(outputs: Outputs, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not has_tensor((*args, *options.values())):
        return outputs
    return tuple(map(to_tensor, outputs)) if isinstance(outputs, tuple) else to_tensor(outputs)
