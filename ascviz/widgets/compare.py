"""The comparison view: an output against a golden, from a result or from the user's files."""

from os import PathLike
from typing import Any

import numpy as np

from ..errors import check_choice
from ..plots.compare import MEASURES
from ..render.model import POOLS
from ..schedule import Schedule
from ..verdicts.compare import STANDARDS, Comparison, compare
from ..verdicts.evidence import name_cores
from . import controls
from .calls import Call, Expression, Given
from .compare_files import FileInput, tiling_call
from .explorer import view_of
from .spots import Hover, Spot
from .upload import RAW_TYPES
from .view import View

FilePath = str | PathLike[str] | None


class CompareView(View):
    """Shows `result` until files are named. The keywords fill in the controls."""

    title = "Compare"

    def __init__(
        self,
        result: Comparison | None = None,
        *,
        actual: FilePath = None,
        golden: FilePath = None,
        benchmark: FilePath = None,
        tiling: FilePath = None,
        measure: str = "tolerance",
        pool: str = "largest",
    ) -> None:
        self._given = None if result is None else Given("comparison", result)
        self.actual = FileInput("Output", "tensor or dump", actual)
        self.golden = FileInput("Golden", ".npy, .bin, .pt", golden)
        self.benchmark = FileInput("Benchmark", "optional", benchmark)
        self.tiling = FileInput("Tiling", "optional", tiling)
        self.out_dtype = controls.choice("Output type", RAW_TYPES, None, "A raw .bin needs it")
        self.golden_dtype = controls.choice("Golden type", RAW_TYPES, None, "A raw .bin needs it")
        self.cols = controls.number("Cols", 0, "For raw files")
        usual = {"the usual one": None} | {name: name for name in STANDARDS}
        self.standard = controls.choice("Standard", usual, None)
        self.partial = controls.toggle("Partial", False, "Let a pass leave out absent cells")
        measures = {label: name for name, label in MEASURES.items()}
        self.measure = controls.choice("Show", measures, check_choice("measure", measure, MEASURES))
        self.pool = controls.pooling()
        self.pool.value = check_choice("pool", pool, POOLS)
        files = self.actual, self.golden, self.benchmark, self.tiling
        reload = controls.button("Reload", self.reload, "Read the files again")
        settings = [self.out_dtype, self.golden_dtype, self.cols, self.standard, self.partial]
        own = controls.lines(
            [file.control for file in files], [*settings, self.measure, self.pool, reload]
        )
        super().__init__(None, own)

    def call(self) -> Expression:
        standard = self.standard.value
        self.partial.disabled = bool(self._given) and not (self.actual.name or self.golden.name)
        if self._given and self.partial.disabled:
            return self._given.method("under", standard) if standard else self._given
        shape, dtype = (-1, self.cols.value) if self.cols.value else None, self.out_dtype.value
        return Call(
            compare,
            self.actual.output(dtype, shape).named("actual"),
            self.golden.output(self.golden_dtype.value, shape).named("golden"),
            benchmark=self.benchmark.output(dtype, shape) if self.benchmark.name else None,
            standard=standard,
            tiling=tiling_call(self.tiling),
            partial=self.partial.value or None,
        )

    def options(self) -> dict[str, Any]:
        self.pool.disabled = self.measure.value == "tolerance"
        return {"measure": self.measure.value, "pool": self.pool.value}

    def hover(self, spot: Spot) -> Hover | str:
        result: Comparison = self.result
        if spot.panel.key != "error" or not isinstance(spot.index, tuple):
            return spot.text
        shape = result.shape
        at = tuple(map(int, np.unravel_index(spot.row * shape[-1] + spot.col, shape)))
        found = result.element(at)
        if np.isnan(found.error):
            return f"{list(at)} is absent"
        return (
            f"{list(at)}{owners(result.schedule, spot)}\nactual {found.actual:.9g}\n"
            f"golden {found.golden:.9g}\nerror {found.error:.3g}, {found.ulp:.3g} ULP\n"
            f"{result.share[at]:.3g} times the tolerance"
        )

    def close(self) -> None:
        super().close()
        self._given = None


def owners(schedule: Schedule | None, spot: Spot) -> str:
    """The cores that computed the hovered element, to follow its index."""
    cores = schedule.block_at(spot.row, spot.col).cores if schedule else ()
    return f" on {name_cores(cores)}" if cores else ""


@view_of.register
def _(result: Comparison, **options: Any) -> View:
    return CompareView(result, **options)
