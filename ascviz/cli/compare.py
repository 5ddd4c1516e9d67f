"""`ascviz compare`."""

from argparse import Namespace
from dataclasses import replace

from ..dump import Dump, Record, stitch
from ..hardware import Array
from ..verdicts.compare import Comparison, compare
from .arguments import Input
from .inputs import given_tiling, only_record, read_values, shaped
from .report import Exit, Report
from .terminal import table

WORST = 5


def run(args: Namespace) -> Report:
    tiling = given_tiling(args)

    def side(source: Input, dtype: str | None, option: str, raw_only: bool) -> Array | Record:
        found = read_values(source, dtype, option, raw_only=raw_only)
        if isinstance(found, Dump) and len(found) > 1 and tiling is not None:
            return stitch(found, tiling)
        values = only_record(found, source)
        if args.shape is None:
            return values
        if isinstance(values, Record):
            return replace(values, shape=args.shape)
        return shaped(values, args.shape, source)

    actual = side(args.actual, args.dtype, "--dtype", False)
    own_type = args.golden_dtype
    golden = side(args.golden, own_type or args.dtype, "--golden-dtype", own_type is None)
    benchmark = args.benchmark and side(args.benchmark, args.dtype, "--dtype", True)
    result = compare(
        actual,
        golden,
        benchmark,
        standard=args.standard,
        tiling=tiling,
        dtype=args.limits,
        k=args.k,
    )
    status = Exit.PASS if result.passed else Exit.FAIL
    report = Report(status, _lines(result), result.to_dict, [(result, {})])
    return report.unless_partial(result.metrics.compared < result.error.size)


def _lines(result: Comparison) -> list[str]:
    m = result.metrics
    lines = [
        result.summary,
        f"Largest error {m.max_abs:.3g} ({m.max_ulp:.3g} ULP at most), RMSE {m.rmse:.3g}, "
        f"MERE {m.mere:.3g}, MARE {m.mare:.3g}, cosine {m.cosine:.8g}.",
    ]
    for verdict, passed in (("Passes", True), ("Fails", False)):
        if names := [name for name, check in result.checks.items() if check.passed == passed]:
            lines.append(f"{verdict}: {', '.join(names)}.")
    if m.differing:
        rows = [["element", "actual", "golden", "ULP", "cores" if result.schedule else ""]]
        for x in result.worst[:WORST]:
            figures = f"{x.actual:.9g}", f"{x.golden:.9g}", f"{x.ulp:.3g}"
            rows.append([str(list(x.index)), *figures, " ".join(map(str, x.cores))])
        lines += table(rows)
    return lines
