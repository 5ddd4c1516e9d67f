"""One row of a sweep's table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ...sim import Kernel

SETTINGS = ("dtype", "accumulator", "out_dtype", "arithmetic", "chip", "split_k", "determinism")
SOURCES = ("input", "accumulation", "output")
NAN = float("nan")


@dataclass(frozen=True)
class Point:
    """One configuration and what it gave. Figures that it does not have are NaN.

    The four errors are root-mean-square, over the root-mean-square of the exact result.
    Roughly, the squares of the three sources add up to the square of `error`.

    Attributes:
        dtype, accumulator, out_dtype, arithmetic, chip, split_k, determinism, k: The settings,
            with inherited ones filled in.
        status: "done"; "refused" if the chip or kernel cannot do this; "failed" if the run
            raised; or "pending" if the sweep was interrupted first.
        reason: Why it was refused or failed.
        error: The output against the exact product of your operands. inf after an overflow.
        input_error: What converting the operands costs, even with exact sums.
        accumulation_error: What the kernel's roundings add, atomic adds included.
        output_error: What one rounding of the exact sums to the output type costs.
        max_abs, mere, mare, cosine: As in `av.compare`, over the finite elements.
        non_finite: How many outputs are inf or NaN.
        time_us: `av.estimate`'s time. NaN for a chip without published timings.
        cycles: Its cycles, which compare points on one chip.
        what_if: The chip does not have this accumulator or arithmetic.
        digest: The start of the SHA-256 of the kernel's output. Equal bits give equal digests.
        passes: The verdict of each precision standard, by name.
        kernel: The `av.Kernel` that ran.
        row_error: `error` in the worst row, against that row's own size. A numeric standard
            limits this, so that a few large rows cannot hide the damage to the others.
    """

    dtype: str
    accumulator: str | None
    out_dtype: str | None
    arithmetic: str
    chip: str
    split_k: int | str
    determinism: int
    k: int
    status: str = "pending"
    reason: str = ""
    error: float = NAN
    input_error: float = NAN
    accumulation_error: float = NAN
    output_error: float = NAN
    max_abs: float = NAN
    mere: float = NAN
    mare: float = NAN
    cosine: float = NAN
    non_finite: int = 0
    time_us: float = NAN
    cycles: float = NAN
    what_if: bool = False
    digest: str = ""
    passes: Mapping[str, bool] = field(default_factory=dict, repr=False, hash=False)
    kernel: Kernel | None = field(default=None, repr=False)
    row_error: float = NAN

    @property
    def dominant(self) -> str:
        """The largest source of error: "input", "accumulation" or "output". Empty if none."""
        sizes = {name: getattr(self, f"{name}_error") for name in SOURCES}
        return max((name for name in sizes if sizes[name] > 0), key=sizes.__getitem__, default="")

    def row(self, standards: tuple[str, ...]) -> dict[str, Any]:
        """The columns of the table, with one for each of these standards."""
        own = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        verdicts = {f"passes_{name}": self.passes.get(name, False) for name in standards}
        return own | {"dominant": self.dominant} | verdicts

    def label(self, settings: tuple[str, ...] = SETTINGS) -> str:
        """Some of the settings in words, such as "int8, Ascend910B1, 4 K slices"."""
        words = {
            "accumulator": f"{self.accumulator} sums",
            "out_dtype": f"{self.out_dtype} out",
            "split_k": "no split" if self.split_k == 1 else f"{self.split_k} K slices",
            "determinism": f"level {self.determinism}",
        }
        return ", ".join(words.get(name) or getattr(self, name) for name in settings)
