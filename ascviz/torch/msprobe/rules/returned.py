"""What a call returned, and the ways in which a rule can judge it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from ....hardware import Array, cast, get_format, to_float64, ulp
from ....ops import Operator, OperatorDiagnosis, custom
from ....sim import Kernel
from ....verdicts.diagnose import Diagnosis
from ..calls import Group, NotJudged

Diagnosed: TypeAlias = Diagnosis | OperatorDiagnosis

# A formula is evaluated in float64, with several copies of its output alive at once.
MAX_FORMULA_SIZE = 2**27
# A 16-bit result is rounded to float32 first, and float32 steps are promised only to 1 ULP.
_FLOAT32_SLACK = 2.0**-22
# The vector unit may flush these to zero.
_LEAST_NORMAL = get_format("float32").least_normal
_GRAVITY = {"rounding": 0, "inconclusive": 1, "fault": 2}


@dataclass(frozen=True)
class StatedSettings:
    """What a user states, since the dump does not record it."""

    kernel: Kernel
    eps: tuple[float, ...] = ()


def kindest(readings: Iterable[Diagnosed]) -> Diagnosed:
    """Of the verdicts under each legitimate reading of a call, the first pass or else the first."""
    tried = []
    for diagnosis in readings:
        if diagnosis:
            return diagnosis
        tried.append(diagnosis)
    return min(tried, key=lambda each: _GRAVITY[each.verdict])


def gravest(parts: Iterable[Diagnosed]) -> Diagnosed:
    """Of the verdicts on the parts of an output, the first of the worst."""
    return max(parts, key=lambda each: _GRAVITY[each.verdict])


def labelled(diagnosis: Diagnosed, part: str) -> Diagnosed:
    """A verdict on one part of an output, which says so unless it passes."""
    return diagnosis or replace(diagnosis, detail=f"in {part}, {diagnosis.detail}")


def doubted(diagnosis: Diagnosed, detail: str) -> Diagnosed:
    """A verdict that rests on something which the dump does not record."""
    return replace(diagnosis, verdict="inconclusive", cause=None, detail=detail)


def is_float(value: Any) -> bool:
    return not get_format(np.asarray(value).dtype).is_integer


def converted(value: Any, dtype: Any) -> Array:
    """A value as torch converts it: floats are rounded, and integers are truncated."""
    array = np.asarray(value)
    return array.astype(dtype) if get_format(dtype).is_integer else cast(array, dtype)


@dataclass
class Returned:
    """A call's outputs.

    Attributes:
        name: The function's, or the module's class.
        peers: The input and output of this same collective on each rank of its group.
        fitting_eps: A norm that had to guess eps leaves here the values that fit.
    """

    name: str
    outputs: Sequence[Any]
    settings: StatedSettings
    peers: Callable[[Group | None], list[tuple[Array, Array]]]
    fitting_eps: list[float] = field(default_factory=list)

    @property
    def out(self) -> Array:
        """The first output, which a rule judges unless it picks another."""
        if not isinstance(self.outputs[0], np.ndarray):
            raise NotJudged("it returned no tensor")
        return self.outputs[0]

    def only(self, output: Any) -> "Returned":
        """The same call with one of its outputs, or a part or a view of one."""
        return replace(self, outputs=[np.asarray(output)])

    def check_shape(self, shape: Sequence[int]) -> None:
        if tuple(shape) != self.out.shape:
            found = f"{list(self.out.shape)} is recorded, and its inputs give {list(shape)}"
            raise NotJudged("its output has another shape than its inputs give", found)

    def by(self, operator: Operator, *args: Any, **options: Any) -> Diagnosed:
        """The operator's own diagnosis."""
        options.setdefault("actual", self.out)
        # The dump is of another process, so this one's options say nothing of it.
        found = operator.diagnose(*args, kernel=self.settings.kernel, determinism=0, **options)
        assert isinstance(found, Diagnosed)
        return found

    def equal(self, expected: Any) -> OperatorDiagnosis:
        """For a call that rounds nothing: every value must be the same."""
        wanted, actual = np.asarray(expected), self.out
        self.check_shape(wanted.shape)
        wanted = converted(wanted, actual.dtype)
        is_same = (wanted == actual) | ((wanted != wanted) & (actual != actual))
        details = "every output is exact", "it should round nothing, but values have changed"
        return self._scored(to_float64(wanted), np.where(is_same, 0, np.inf), *details)

    def rounded(self, exact: Array) -> OperatorDiagnosis:
        """For a call that rounds once, with ties going either way."""
        self.check_shape(exact.shape)
        actual, top = to_float64(self.out), get_format(self.out.dtype).max
        bound = ulp(exact, self.out.dtype) / 2 + _FLOAT32_SLACK * np.abs(exact) + _LEAST_NORMAL
        # Overflow gives infinity or the largest value, by the chip's mode.
        is_over = (np.abs(exact) >= top) & (np.sign(exact) * actual >= top)
        is_same = is_over | (actual == exact) | (np.isnan(actual) & np.isnan(exact))
        score = np.nan_to_num(np.abs(actual - exact) / bound, nan=np.inf, posinf=np.inf)
        details = "every output is correctly rounded", "outputs are off by more than one rounding"
        return self._scored(exact, np.where(is_same, 0, score), *details)

    def formula(
        self,
        reference: Callable[..., Any],
        *operands: Any,
        rounds_once: bool = False,
        in_steps: bool = False,
        through: Array | float = 0,
    ) -> Diagnosed:
        """Judge by a NumPy function of the operands, which may be tensors or numbers.

        Args:
            rounds_once: The call is a single operation that every chip rounds correctly.
            in_steps: Its steps may each round to the output's type, and not only to float32.
            through: The size of intermediates that cancel, as 1 does in 1 + tanh(x).
        """
        if self.out.size > MAX_FORMULA_SIZE:
            raise NotJudged(f"an elementwise output has over {MAX_FORMULA_SIZE:,} values")
        if not is_float(self.out):
            return kindest(self.equal(reference(*each)) for each in self._readings(operands))
        return kindest(
            self._by_formula(reference, each, rounds_once, in_steps, through)
            for each in self._readings(operands)
        )

    def _readings(self, operands: Sequence[Any]) -> Iterator[list[Array]]:
        """Kernels widen numbers and tensors of mixed types, or first round them to one type."""
        arrays = [np.asarray(x) for x in operands]
        if not any(map(is_float, [self.out, *arrays])):
            yield [x.astype(np.int64) for x in arrays]
            return
        tensors = [x for x in (self.out, *operands) if isinstance(x, np.ndarray) and is_float(x)]
        own = max(tensors, key=lambda x: x.ndim > 0).dtype if tensors else np.dtype(np.float32)
        wide = np.float64 if own == np.float64 else np.float32
        yield [cast(x, wide) for x in arrays]
        if own != wide and any(x.dtype != own for x in arrays):
            yield [cast(cast(x, own), wide) for x in arrays]

    def _by_formula(
        self,
        reference: Callable[..., Any],
        operands: list[Array],
        rounds_once: bool,
        in_steps: bool,
        through: Array | float,
    ) -> Diagnosed:
        exact = to_float64(reference(*map(to_float64, operands)))
        if once := self.rounded(exact):
            return once
        # The bound follows what a rounding of each operand, in its own type, does.
        dtype = self.out.dtype if in_steps else operands[0].dtype
        level = cast(np.broadcast_to(np.nan_to_num(through, posinf=0), exact.shape), dtype)
        is_flushed = (self.out == 0) & (np.abs(exact) < _LEAST_NORMAL)
        found = self.by(
            custom(lambda cancelled, *xs: reference(*xs) + (cancelled - level)),
            level,
            *(cast(x, dtype) for x in operands),
            actual=np.where(is_flushed, cast(exact, self.out.dtype), self.out),
        )
        assert isinstance(found, OperatorDiagnosis)
        return once if rounds_once and not found.cause else replace(found, operator=self.name)

    def _scored(self, exact: Array, score: Array, right: str, wrong: str) -> OperatorDiagnosis:
        arrays = self.out, exact, score.astype(np.float32), get_format(self.out.dtype)
        if not (is_suspect := score > 1).any():
            return OperatorDiagnosis(self.name, "rounding", None, right, *arrays)
        cause = "unknown"
        if not to_float64(self.out[is_suspect]).any():
            cause, wrong = "unwritten", "the suspects are all 0, as if they were never written"
        worst = [int(index) for index in np.unravel_index(score.argmax(), score.shape)]
        return OperatorDiagnosis(self.name, "fault", cause, wrong, *arrays, (str(worst),))
