"""Measuring one point. This is the part that runs on workers."""

import hashlib
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from ...hardware import (
    FORMATS,
    MX_BLOCK,
    Array,
    Format,
    Matrix,
    MXArray,
    bits_of,
    cast,
    ceil_div,
    to_float64,
)
from ...ops import quant_matmul
from ...sim import Job
from ...verdicts.compare import judged_unrounded, root_mean_square, worst_row_error
from .grid import TrialLaunch
from .quantizing import Quantized, quantize

T = TypeVar("T")
Figures = dict[str, Any]

# The others need a benchmark, or mean nothing across output types.
STANDARDS = (
    *("row_scaled", "mixed_tolerance", "mere_mare"),
    *("dual_hundredth", "dual_thousandth", "dual_ten_thousandth"),
    *("verify_result", "verify_result_strict", "close", "catlass", "ulp", "cosine"),
)


class _Latest:
    """The last value of each kind. Runs come sorted, so those that share one come together."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._values: dict[str, tuple[Hashable, Any]] = {}

    def get(self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if kind in self._values and self._values[kind][0] == key:
                kept: T = self._values[kind][1]
                return kept
            self._values.pop(kind, None)
        value = make()
        with self._lock:
            self._values[kind] = key, value
        return value

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Latest, ()


@dataclass(frozen=True, eq=False)
class SweepProblem:
    """The operands, and the settings that all points share."""

    a: Matrix
    b: Matrix
    scaling: str
    limits: Format
    seed: int
    _latest: _Latest = field(default_factory=_Latest)

    @property
    def fingerprint(self) -> str:
        """Equal for benches that give equal figures."""
        total = hashlib.sha256(repr((self.scaling, self.limits, self.seed)).encode())
        for matrix in (self.a, self.b):
            for part in (
                (matrix.elements, matrix.scales) if isinstance(matrix, MXArray) else [matrix]
            ):
                total.update(f"{part.dtype}{part.shape}{_digest(part)}".encode())
        return total.hexdigest()

    def measure(self, run: TrialLaunch) -> Figures:
        """Simulate one point, and return the fields of `Point` that this fills in."""
        trial, latest = run.trial, self._latest.get
        a, b = _first(self.a, trial.k, 1), _first(self.b, trial.k, 0)
        with np.errstate(all="ignore"):
            golden = latest("golden", trial.k, lambda: to_float64(a) @ to_float64(b))
            key = trial.k, trial.dtype
            inputs = latest("inputs", key, lambda: quantize(a, b, trial.dtype, self.scaling))
            if inputs.is_symmetric:
                seen: Hashable = key
                operands, output = inputs.for_quant_matmul(), _float_output(trial.out_dtype)
                ideal = latest("ideal", seen, lambda: quant_matmul.exact(*operands))
                settings: dict[str, Any] = {
                    "kernel": run.kernel,
                    "determinism": run.determinism,
                    "seed": self.seed,
                }
                written = quant_matmul(*operands, out_dtype=output, **settings)
                restore: Callable[[Array], Array] = to_float64
            else:
                job = Job.of(inputs.a, inputs.b, run.kernel, None, run.determinism)
                adder = job.launch.adder
                seen = key, job.launch.narrowing, adder.saturate, adder.flush_inputs
                ideal = latest("ideal", seen, lambda: _exact_sums(job, inputs))
                written, output, restore = job.run(self.seed), trial.out_dtype, inputs.restore
            digest = _digest(written)

            def figures() -> Figures:
                actual = _written(restore(written), output)
                errors = _errors(actual, golden, ideal, _written(ideal, output))
                return errors | self._judged(actual, golden, trial.k) | {"digest": digest}

            # Judging costs as much as simulating, and integers give the same bits in any order.
            return latest("figures", (seen, output, digest), figures)

    def _judged(self, actual: Array, golden: Array, k: int) -> Figures:
        metrics, checks = judged_unrounded(actual, golden, self.limits, k)
        lost = actual.size - int(np.count_nonzero(np.isfinite(actual)))
        passes = {name: checks[name].passed and not lost for name in STANDARDS}
        figures = {x: getattr(metrics, x) for x in ("max_abs", "mere", "mare", "cosine")}
        figures["row_error"] = worst_row_error(actual, golden)
        return figures | {"non_finite": lost, "passes": passes}


def _first(matrix: Matrix, k: int, k_axis: int) -> Matrix:
    """An operand cut to its first k values along K."""

    def cut(array: Array, length: int) -> Array:
        return array[:, :length] if k_axis else array[:length]

    if isinstance(matrix, MXArray) and matrix.axis == k_axis:
        return MXArray(cut(matrix.elements, k), cut(matrix.scales, ceil_div(k, MX_BLOCK)), k_axis)
    return cut(np.asarray(matrix), k)


def _exact_sums(job: Job, inputs: Quantized) -> Array:
    """The product of the operands as the Cube sees them: after HF32, saturation and flushing."""
    return inputs.restore(job.engine.a.values() @ job.engine.b.values().T)


def _float_output(output: Format) -> Format:
    """Integer sums are scaled in float32."""
    return FORMATS["float32"] if output.is_integer else output


def _written(values: Array, output: Format) -> Array:
    return values if output.is_integer else to_float64(cast(values, output))


def _errors(actual: Array, golden: Array, ideal: Array, best: Array) -> Figures:
    """`ideal` is the exact product of the converted operands, and `best` is that, rounded once."""
    size = root_mean_square(golden) or 1.0

    def between(x: Array, y: Array) -> float:
        error = root_mean_square(x - y) / size
        return error if math.isfinite(error) else math.inf

    errors = {"error": between(actual, golden), "input_error": between(ideal, golden)}
    if math.isinf(errors["input_error"]):
        return errors
    kernel, output = between(actual, ideal), between(best, ideal)
    # No output is nearer than the correctly rounded one, so the excess is the kernel's own.
    excess = math.sqrt(max(kernel * kernel - output * output, 0)) if output < math.inf else math.nan
    return errors | {"accumulation_error": excess, "output_error": output}


def _digest(array: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(bits_of(array)).data).hexdigest()[:16]
