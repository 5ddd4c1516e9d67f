"""`ascviz tiling`."""

import warnings
from argparse import Namespace
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ..errors import AscvizError, AscvizWarning, TilingError
from ..files import read_tiling, read_tilings
from ..planner import Estimate, RangeTiling, estimate, plan
from ..tiling import Tiling, Violation
from .report import Exit, Report
from .terminal import as_typed, table

LISTED = 20
_PLANNING = ("cores", "base_m", "base_n", "base_k", "split_k", "bias")
_BAR = 20
# The worst comes first.
_STATUS = {"illegal": Exit.FAIL, "inconclusive": Exit.INCONCLUSIVE, "legal": Exit.PASS}


@dataclass(frozen=True)
class _Checked:
    """A tiling under the rules of a template, or of none."""

    tiling: Tiling
    template: str | None

    @cached_property
    def violations(self) -> tuple[Violation, ...]:
        return self.tiling.violations(self.template)

    @property
    def valid(self) -> bool:
        return not any(violation.is_error for violation in self.violations)

    @cached_property
    def verdict(self) -> str:
        return self.tiling.verdict(self.template)

    @property
    def estimate(self) -> Estimate | None:
        return estimate(self.tiling, self.template or "MDL") if self.valid else None

    @property
    def headline(self) -> str:
        return f"{self.verdict.capitalize()}: {repr(self.tiling)[8:-1]}"

    def lines(self) -> list[str]:
        t, cost, doubt = self.tiling, self.estimate, self.tiling.doubt(self.template)
        bars = [
            [name, f"[{'#' * round(_BAR * min(max(use.fraction, 0), 1)):<{_BAR}}]", str(use)]
            for name, use in t.occupancy().items()
        ]
        return [
            self.headline,
            *([doubt.worded(lambda x: as_typed(x, ("chip", "dtype")))] if doubt else []),
            *table([[name, bar, use.partition(": ")[2]] for name, bar, use in bars]),
            *map(str, self.violations),
            *([t.summary] if isinstance(t, RangeTiling) else []),
            *([cost.summary] if cost else []),
            *([f"Assumed: {t.assumptions}."] if t.assumed else []),
        ]

    def data(self) -> dict[str, Any]:
        t, cost = self.tiling, self.estimate
        figures = ("total_us", "cycles", "bottleneck", "pipe_cycles", "prices")
        return {
            "valid": self.valid,
            "verdict": self.verdict,
            **{name: str(getattr(t, name)) for name in ("chip", "dtype", "out_dtype")},
            "split_k": t.split_k,
            "fields": t.to_dict(),
            "assumed": t.assumed,
            "violations": list(map(asdict, self.violations)),
            "occupancy": {
                name: {"used": use.used, "capacity": use.capacity}
                for name, use in t.occupancy().items()
            },
            "estimate": cost and {name: getattr(cost, name) for name in figures},
        }


def run(args: Namespace) -> Report:
    try:
        with warnings.catch_warnings(record=True) as caught:
            tilings = _tilings(args)
        checked = [_Checked(tiling, args.template) for tiling in tilings]
    except TilingError as error:
        refusal = error.worded(lambda mention: as_typed(mention, vars(args)))
        return Report(
            Exit.FAIL, [f"Illegal: {refusal}"], lambda: {"tilings": [], "refusal": refusal}
        )
    for doubt in caught:
        warnings.warn(doubt.message, stacklevel=1)
    # The reader warns of tilings that it had to leave out. A cut-off log must not turn CI green.
    is_partial = args.index is None and any(each.category is AscvizWarning for each in caught)
    order = sorted(enumerate(checked), key=lambda pair: list(_STATUS).index(pair[1].verdict))
    number, shown = order[0]
    lines = shown.lines()
    if len(checked) > 1:
        illegal = sum(each.verdict == "illegal" for each in checked)
        lines = [
            f"{len(checked):,} different tilings, {illegal:,} of them illegal.",
            *table([[index, each.headline] for index, each in order[:LISTED]]),
            f"Number {number} in full (--index shows another):",
            *lines,
        ]
    code = {}
    if args.cpp:
        if len(checked) > 1:
            raise AscvizError(f"There are {len(checked):,} tilings. Choose one with --index.")
        code["cpp"] = shown.tiling.to_cpp()
        lines = [f"// {shown.verdict.capitalize()}.", *code["cpp"].splitlines()]
    status = _STATUS[shown.verdict]
    views = [{}, {"view": "occupancy"}] if shown.tiling.valid else [{}]
    return Report(
        Exit.INCONCLUSIVE if is_partial and status == Exit.PASS else status,
        lines,
        lambda: {"tilings": [each.data() for each in checked], **code},
        shown.tiling,
        views,
    )


def _tilings(args: Namespace) -> list[Tiling]:
    if (args.file is None) == (args.plan is None):
        raise AscvizError("Give either a file to check, or --plan M,N,K.")
    context = {name: getattr(args, name) for name in ("chip", "dtype", "out_dtype")}
    context |= {name: True for name in ("trans_a", "trans_b") if getattr(args, name)}
    wishes = {name: getattr(args, name) for name in _PLANNING if getattr(args, name) is not None}
    if args.plan:
        m, n, k = args.plan
        return [plan(m, n, k, **{name: x for name, x in context.items() if x}, **wishes)]
    if wishes:
        option = next(iter(wishes)).replace("_", "-")
        raise AscvizError(f"--{option} goes with --plan. A file states its own.")
    if args.index is None:
        return read_tilings(args.file.path, **context)
    return [read_tiling(args.file.path, index=args.index, **context)]
