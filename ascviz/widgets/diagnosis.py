"""The diagnosis view: from the user's files, or a simulated example, to a verdict."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ..errors import AscvizError, check_choice
from ..hardware import CHIPS, get_chip, get_format
from ..render.model import POOLS
from ..sim import Kernel, trace
from ..verdicts.compare import compare
from ..verdicts.diagnose import Diagnosis, diagnose
from . import controls
from .calls import Call, Expression, Given
from .compare import CompareView, FilePath, owners
from .compare_files import FileInput, tiling_call
from .diagnosis_examples import EXAMPLES, example
from .explorer import view_of
from .spots import Hover, Spot
from .upload import RAW_TYPES
from .view import View

_FILES, _RESULT = "(your files)", "(your result)"


class DiagnosisView(View):
    """Shows `result`, or an example, until files are named. The keywords fill in the controls."""

    title = "Bug or rounding"

    def __init__(
        self,
        result: Diagnosis | None = None,
        *,
        a: FilePath = None,
        b: FilePath = None,
        actual: FilePath = None,
        bias: FilePath = None,
        tiling: FilePath = None,
        chip: str | None = None,
        pool: str = "largest",
    ) -> None:
        self._given = None if result is None else Given("diagnosis", result)
        sources = [*[_RESULT] * (result is not None), _FILES, *EXAMPLES]
        first = _RESULT if result else _FILES if a or b or actual else EXAMPLES[0]
        self.source = controls.choice("Your files, or a simulated fault", sources, first)
        self.a, self.b = FileInput("A", ".npy, .bin, .pt", a), FileInput("B", ".npy, .bin, .pt", b)
        self.actual = FileInput("Output", "tensor or dump", actual)
        self.bias, self.tiling = (
            FileInput("Bias", "optional", bias),
            FileInput("Tiling", "optional", tiling),
        )
        self.dtype = controls.choice("Input type", RAW_TYPES, None, "A raw .bin needs it")
        self.out_dtype = controls.choice("Output type", RAW_TYPES, None, "A raw .bin needs it")
        self.bias_dtype = controls.choice("Bias type", RAW_TYPES, None, "A raw .bin needs it")
        self.k = controls.number("K", 0, "Raw .bin operands need it")
        self.trans_a = controls.toggle("A is K x M", False)
        self.trans_b = controls.toggle("B is N x K", False)
        chips = {"unknown": None} | {name: name for name in CHIPS}
        self.chip = controls.choice("Chip", chips, chip and get_chip(chip).name)
        self.split_k = controls.number("K slices", 0, "0 if unknown")
        self.pool = controls.pooling()
        self.pool.value = check_choice("pool", pool, POOLS)

        files = self.a, self.b, self.actual, self.bias, self.tiling
        own = controls.lines(
            [
                self.source,
                self.pool,
                controls.button("Reload", self.reload, "Read the files again"),
            ],
            [file.control for file in files],
            [
                self.dtype,
                self.out_dtype,
                self.bias_dtype,
                self.k,
                self.trans_a,
                self.trans_b,
                self.chip,
                self.split_k,
            ],
        )
        self._file_lines = own[1:]
        super().__init__(None, own)

    def call(self) -> Expression:
        for line in self._file_lines:
            line.layout.display = None if self.source.value == _FILES else "none"
        if self._given and self.source.value == _RESULT:
            return self._given
        if self.source.value != _FILES:
            made = Call(example, self.source.value).named("case")
            return Call(diagnose, *(made.item(index) for index in range(4)))
        a = self._operand(self.a, self.trans_a.value, k_axis=1).named("a")
        b = self._operand(self.b, self.trans_b.value, k_axis=0).named("b")
        actual = self.actual.output(self.out_dtype.value).named("actual")
        dtype = get_format(self._evaluator.run(a).dtype)
        tiling = tiling_call(self.tiling, chip=self.chip.value, dtype=dtype)
        kernel = Call(
            Kernel, chip=self.chip.value, tiling=tiling, split_k=self.split_k.value or None
        )
        bias = self.bias.tensor(self.bias_dtype.value) if self.bias.name else None
        return Call(diagnose, a, b, actual, kernel.named("kernel"), bias=bias)

    def _operand(self, file: FileInput, transposed: bool, k_axis: int) -> Expression:
        k = self.k.value
        shape = (-1, k) if k_axis != transposed else (k, -1)
        stored = file.tensor(self.dtype.value, shape if k else None)
        if self._evaluator.run(stored).ndim == 1:
            raise AscvizError(
                f"{file.label} is flat. Save it as a matrix or, for a raw file, enter K."
            )
        return stored.attribute("T") if transposed else stored

    def options(self) -> dict[str, Any]:
        return {"pool": self.pool.value}

    def hover(self, spot: Spot) -> Hover | str:
        result: Diagnosis = self.result
        if not isinstance(at := spot.index, tuple):
            return spot.text
        if np.isnan(result.score[at]):
            return f"{list(at)} is absent"
        return (
            f"{list(at)}{owners(result.schedule, spot)}: "
            f"{'suspect' if result.suspect[at] else 'within rounding'}\n"
            f"output {result.actual[at]:.9g}\nexact {result.expected[at]:.9g}\n"
            f"rounding can move it by {result.bound[at]:.3g}"
        )

    def traces(self, spot: Spot) -> dict[str, Expression]:
        call = self._shown[0] if self._shown else None
        if not isinstance(spot.index, tuple) or not isinstance(call, Call):
            return {}
        a, b, _, kernel = call.args
        return {"as simulated": Call(trace, a, b, kernel, at=spot.index, seed=0, **call.kwargs)}

    def close(self) -> None:
        super().close()
        self._given = None


@view_of.register
def _(result: Diagnosis, **options: Any) -> View:
    return DiagnosisView(result, **options)


@view_of.register
def _(study: FunctionType, **options: Any) -> View:
    """`av.explore(av.diagnose)` and `av.explore(av.compare)` open with no result yet."""
    views: dict[object, Callable[..., View]] = {diagnose: DiagnosisView, compare: CompareView}
    if study not in views:
        raise AscvizError(f"Call {study.__name__} first, and pass its result to av.explore.")
    return views[study](**options)
