"""A verdict for any function that the user can write down."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...errors import Argument, AscvizError
from ...hardware import Array, Format, as_array, get_format, has_tensor, to_float64, to_tensor
from ...origin import described
from ...progress import track
from ..judging import judge
from ..operation import Context, Operation, Outputs, Recipe
from ..operator import Operator
from .account import SIGMAS, STEP32, UNIT32, Expectation, OutputAccount
from .examining import examine
from .result import OperatorDiagnosis

# Runs that measure how far each output follows a rounding of the inputs.
_TRIALS = 12
# A long float32 sum in another order is off by as much as this many roundings of its inputs.
_FLOAT32_ORDERS = 32
# Casts between a function's steps that a kernel may add to those of the benchmark.
_CASTS = 3
_NO_STUDIES = (
    "A custom operator has only .exact and .diagnose: its order of summation is not known."
)


@dataclass(frozen=True, eq=False)
class Custom(Operation):
    """A user's function and its arguments. Running it is running the function, on this host."""

    name = "custom"

    reference: Callable[..., Any]
    args: tuple[Any, ...]
    options: dict[str, Any]

    def called(self, change: Callable[[Array], Array]) -> tuple[Array, ...]:
        """The function's outputs, with each float array among its arguments changed first."""

        def changed(value: Any) -> Any:
            if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
                return type(value)(map(changed, value))
            if not (is_tensor := has_tensor([value])) and not isinstance(value, np.ndarray):
                return value
            array = as_array(value)
            # A copy, since the function may write to its arguments.
            array = (array if get_format(array.dtype).is_integer else change(array)).copy()
            return to_tensor(array) if is_tensor else array

        options = {name: changed(value) for name, value in self.options.items()}
        returned = self.reference(*changed(self.args), **options)
        outputs = returned if isinstance(returned, tuple | list) else (returned,)
        return tuple(as_array(output, "The reference's output") for output in outputs)

    def run(self, context: Context) -> Outputs:
        return _unwrapped(self.called(lambda array: array))

    def exact(self) -> Outputs:
        return _unwrapped(tuple(map(to_float64, self.called(to_float64))))

    @property
    def rows(self) -> int:
        raise AscvizError(_NO_STUDIES)

    def take(self, rows: Array) -> Self:
        raise AscvizError(_NO_STUDIES)

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        raise AscvizError(_NO_STUDIES)


def _unwrapped(outputs: tuple[Array, ...]) -> Outputs:
    return outputs[0] if len(outputs) == 1 else outputs


def custom(reference: Callable[..., Any]) -> Operator:
    """Give a NumPy or torch function `.exact` and `.diagnose`, with its own arguments.

    The function is run in float64 for the golden, and in the arguments' own types as a benchmark.
    A dozen more float64 runs measure how far a rounding of the inputs moves each output. So pass
    weights as arguments, and do not cast to a fixed type inside.

    Example:
        >>> swiglu = custom(lambda gate, up: gate / (1 + np.exp(-gate)) * up)
        >>> gate, up = np.random.default_rng(0).normal(size=(2, 8, 64)).astype(np.float16)
        >>> swiglu.diagnose(gate, up, actual=np.maximum(gate, 0) * up).verdict
        'fault'
    """
    if not callable(reference):
        raise AscvizError(Argument("reference"), f" must be a function, not {reference!r:.60}.")

    def custom(*args: Any, **options: Any) -> Custom:
        return Custom(reference, args, options)

    return Operator(custom, f"ops.custom({described(reference)})")


@judge.register
def _(operation: Custom, actual: object, context: Context, partial: bool) -> OperatorDiagnosis:
    with np.errstate(all="ignore"):
        accounts = list(_accounts(operation, actual))
    return examine(operation, accounts, actual, context, partial)


def _accounts(operation: Custom, actual: object) -> Iterator["_Measured"]:
    try:
        goldens = operation.called(to_float64)
    except (TypeError, RuntimeError) as error:
        raise AscvizError(
            f"The reference does not run in float64 ({error}). Pass its weights as arguments."
        ) from error
    benchmarks = operation.called(lambda array: array)
    rng = np.random.default_rng(0)

    def nudged(array: Array) -> Array:
        unit = max(get_format(array.dtype).unit_roundoff, _FLOAT32_ORDERS * UNIT32)
        return np.asarray(to_float64(array) * (1 + unit * rng.choice([-1.0, 1.0], array.shape)))

    squares = [np.zeros(golden.shape) for golden in goldens]
    for _ in track(range(_TRIALS), "Measuring"):
        for total, golden, output in zip(squares, goldens, operation.called(nudged), strict=True):
            total += (to_float64(output) - golden) ** 2
    given = list(actual) if len(goldens) > 1 and isinstance(actual, tuple | list) else [actual]
    for number, (golden, benchmark) in enumerate(zip(goldens, benchmarks, strict=True)):
        types = [benchmark.dtype]
        if number < len(given):
            types.append(getattr(given[number], "dtype", benchmark.dtype))
        # NumPy widens some results, and users widen outputs: the narrower type was the device's.
        format = min(map(get_format, types), key=lambda each: each.fraction_bits or np.inf)
        label = f"output {number}" if len(goldens) > 1 else ""
        spread = np.sqrt(squares[number] / _TRIALS)
        yield _Measured(to_float64(golden), to_float64(benchmark), spread, format, label)


class _Measured(OutputAccount):
    """`spread` is how far a rounding of the inputs typically moves each output."""

    def __init__(
        self, golden: Array, benchmark: Array, spread: Array, format: Format, label: str
    ) -> None:
        super().__init__(golden.shape, format, label)
        exact, benchmark, spread = (
            x.reshape(self.rows, self.cols) for x in (golden, benchmark, spread)
        )
        if self.format.is_integer:
            self._whole = Expectation(exact, SIGMAS * spread, SIGMAS * spread)
            return
        casts = _CASTS * (self.unit + STEP32) * np.abs(exact)
        own = SIGMAS * np.nan_to_num(spread, posinf=0) + casts
        # A benchmark that is itself far off, such as a long 16-bit sum, must not excuse as much.
        errors = np.nan_to_num(np.abs(benchmark - exact), posinf=0)
        typical = np.sqrt(np.nanmean(own**2, axis=1, keepdims=True))
        loose = own + np.minimum(2 * errors, typical)
        self._whole = Expectation(exact, loose, loose)

    def expect(self, rows: Array) -> Expectation:
        return Expectation(*(array[rows] for array in self._whole))
