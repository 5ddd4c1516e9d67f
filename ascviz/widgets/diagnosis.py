"""The diagnosis view: from the user's files, or a simulated example, to a verdict."""

from collections.abc import Callable
from dataclasses import replace
from types import FunctionType
from typing import Any

from ..activations import ACTIVATIONS
from ..dump import Dump
from ..errors import Argument, AscvizError
from ..hardware import cast, get_chip, get_format
from ..ops import attention_phases
from ..sim import Kernel, Trace, trace
from ..verdicts.compare import compare
from ..verdicts.diagnose import Diagnosis, diagnose, diagnose_folder, holds_matmul
from .base import (
    Call,
    Expression,
    FileBox,
    Given,
    Hover,
    MissingInputError,
    Role,
    Spot,
    View,
    controls,
    open_view,
    roles,
    view_of,
)
from .compare import CompareView, FilePath, owners
from .consistency import ConsistencyView
from .diagnosis_examples import EXAMPLES, example
from .trace import TracingView

_FOLDER = Role("folder", "Test folder", (), claims=lambda x: x.is_folder and holds_matmul(x.name))
_ROLES = (
    Role("a", "A", hint=r"^(input_?)?(a|x1?|lhs)(_gm)?$"),
    Role("b", "B", hint=r"^(input_?)?(bt?|x2|w|weight|rhs)(_gm)?$"),
    roles.OUTPUT,
    Role("bias", "Bias", hint="bias", optional=True),
    Role("scale", "Scale", hint="scale", optional=True),
    Role("pertoken_scale", "Per-token scale", hint="token", optional=True),
    roles.TILING,
    _FOLDER,
)


class DiagnosisView(TracingView):
    """Shows `result`, or an example, until files are added. The keywords fill in the controls."""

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
        folder: FilePath = None,
        chip: str | None = None,
        pool: str = "largest",
    ) -> None:
        self._given = None if result is None else Given("diagnosis", result)
        self.pool = controls.Pooling(pool)
        self.example = controls.choice("Simulated fault", EXAMPLES, EXAMPLES[0])
        chips = {"unknown": None} | controls.chips()
        self.chip = controls.choice("Chip", chips, chip and get_chip(chip).name)
        self.split_k = controls.Blank("K slices", None, "unknown", 76)
        self.trans_a, self.trans_b = (
            controls.choice(label, {"as usual": None, usual: False, usual[::-1]: True}, None)
            for label, usual in (("A is stored", "M x K"), ("B is stored", "K x N"))
        )
        self.select = controls.choice("Run or rank", [], None)
        self.partial = controls.partial()
        self.activation = controls.choice(
            "Activation", controls.with_blank("none", ACTIVATIONS), None
        )
        types = controls.with_blank("work it out", roles.RAW_TYPES)
        self.dtype, self.out_dtype, self.bias_dtype = (
            controls.choice(f"{name} type", types, None) for name in ("Input", "Output", "Bias")
        )
        self.shape = controls.Blank("M, N, K", None, "work it out", 130)
        self._of_folder = [self.dtype, self.out_dtype, self.bias_dtype, self.shape]
        self._of_files = [self.chip, self.split_k, self.trans_a, self.trans_b, self.partial]
        files = FileBox(
            _ROLES, "Drop A, B and the output, type a file's or folder's path, or paste"
        )
        paths = {"a": a, "b": b, "actual": actual, "bias": bias, "tiling": tiling, "folder": folder}
        for role, path in paths.items():
            files.put(role, path)
        super().__init__(
            None,
            [self.example, *self._of_files, self.select],
            more=[*self._of_folder, self.activation, self.pool],
            files=files,
        )

    def call(self) -> Expression:
        if not self.files.rows:
            made = Call(example, self.example.value).named("case")
            return self._given or Call(diagnose, *(made.item(index) for index in range(4)))
        files = self.files
        epilogue = {name: files.get(name) for name in ("scale", "pertoken_scale")}
        epilogue["activation"] = self.activation.value
        if "folder" in files:
            names = "dtype", "out_dtype", "bias_dtype", "trans_a", "trans_b"
            known = {name: getattr(self, name).value for name in names} | epilogue
            kernel = self._kernel(self.dtype.value)
            folder = files["folder"].origin
            return Call(diagnose_folder, folder, kernel, shape=self.shape.numbers, **known)
        a, b, actual = files.need("a", "b", "actual")
        a, b = self._matrix("a", a, self.trans_a.value), self._matrix("b", b, self.trans_b.value)
        kernel = self._kernel(get_format(self.evaluator.run(a).dtype))
        settings = {"bias": files.get("bias"), "partial": self.partial.value or None}
        return Call(diagnose, a, b, self._one_run(actual), kernel, **settings, **epilogue)

    def _kernel(self, dtype: object) -> Expression:
        tiling = self.files.get("tiling", chip=self.chip.value, dtype=dtype)
        kernel = Call(Kernel, chip=self.chip.value, tiling=tiling, split_k=self.split_k.number)
        return kernel.named("kernel")

    def _matrix(self, role: str, stored: Expression, is_transposed: bool) -> Expression:
        if self.evaluator.run(stored).ndim < 2:
            self.files.ask(role, "shape")
            said = f"{self.files[role].name} is flat. Enter its rows and columns as stored, in "
            raise MissingInputError(said, Argument("shape"), ".")
        return stored.method("swapaxes", -1, -2) if is_transposed else stored

    def _one_run(self, actual: Expression) -> Expression:
        """Of a dump that holds several runs or ranks, the chosen one."""
        dump = self.evaluator.run(actual)
        sources = sorted({record.source for record in dump}) if isinstance(dump, Dump) else []
        chosen = self.select.value if self.select.value in sources else next(iter(sources), None)
        controls.refill(self.select, {source: source for source in sources}, chosen)
        return actual.method("select", source=chosen) if len(sources) > 1 else actual

    def options(self) -> dict[str, Any]:
        return {"pool": self.pool.value}

    def findings(self) -> dict[str, str]:
        is_example = not (self._given or self.files.rows)
        return {"simulated": "Add your own files to replace this example."} if is_example else {}

    def hides(self) -> list[controls.Control]:
        if not self.files.rows:
            hidden = [*self._of_files, *self._of_folder, self.select, self.activation]
            return [*hidden, self.example] if self._given else hidden
        if "folder" in self.files:
            return [self.example, self.select, self.partial]
        has_runs = len(self.select.options) > 1
        return [self.example, *self._of_folder, *([] if has_runs else [self.select])]

    def hover(self, spot: Spot) -> Hover | str:
        result: Diagnosis = self.result
        if spot.panel.link != "C" or spot.index is None:
            return spot.text
        at = [spot.row, spot.col]
        cell = result.evidence.window(*(slice(index, index + 1) for index in at))
        if not cell.present.item():
            return f"{at} is absent"
        found = "suspect" if result.evidence.suspect[spot.row, spot.col] else "within rounding"
        return (
            f"{at}{owners(result.schedule, spot)}: {found}\n"
            f"output {cell.actual.item():.9g}\nexact {cell.exact.item():.9g}\n"
            f"rounding can move it by {cell.bound.item():.3g}"
        )

    def traces(self, spot: Spot) -> dict[str, Expression]:
        if spot.panel.link != "C" or spot.index is None:
            return {}
        return {"as simulated": Call(trace_of, self.call(), spot.row, spot.col)}

    def close(self) -> None:
        super().close()
        self._given = None


def trace_of(diagnosis: Diagnosis, row: int, col: int) -> Trace:
    """How a sound kernel would reach one output, down to its rounding to the output's type."""
    product, launch = diagnosis.evidence.product, diagnosis.setup.launch
    epilogue, kernel = product.epilogue, launch.kernel
    vector_work = epilogue.scale, epilogue.row_scale, epilogue.late_bias, epilogue.activation
    if kernel.fixpipe is None and any(step is not None for step in vector_work):
        raise AscvizError(
            "A trace follows the Cube alone, and cannot show scales or an activation."
        )
    tiling = kernel.tiling and replace(kernel.tiling, out_dtype=diagnosis.dtype)
    kernel = replace(kernel, out_dtype=diagnosis.dtype, tiling=tiling)
    first, owner = row - row % launch.m, max(int(product.b_of_row[row]), 0)
    bias = epilogue.bias
    if bias is not None:
        bias = cast(bias[owner % len(bias)], launch.adder.accumulator)
    a, b = product.a[first : first + launch.m], product.b[owner]
    return trace(a, b, kernel, at=(row - first, col), bias=bias, determinism=1)


view_of.register(Diagnosis, DiagnosisView)


@view_of.register
def _(study: FunctionType, **options: Any) -> View:
    """`av.explore(av.diagnose)` and `av.explore(av.compare)` open with no result yet."""
    if study is attention_phases:
        return ConsistencyView.of_operator(study, **options)
    views: dict[object, Callable[..., View]] = {diagnose: DiagnosisView, compare: CompareView}
    if study not in views:
        raise AscvizError(f"Call {study.__name__} first, and pass its result to av.explore.")
    return open_view(views[study], **options)
