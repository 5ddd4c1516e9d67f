"""`ascviz compare`."""

import math
from argparse import Namespace
from dataclasses import replace

from ..dump import Dump, Record, stitch
from ..hardware import Array
from ..verdicts.compare import compare
from .arguments import Input
from .inputs import check_width, given_tiling, only_record, read_values, shaped
from .report import Exit, Report


def run(args: Namespace) -> Report:
    tiling = given_tiling(args)

    def read(source: Input, dtype: str | None, option: str, raw_only: bool) -> Array | Record:
        found = read_values(source, dtype, option, raw_only=raw_only)
        if isinstance(found, Dump) and len(found) > 1 and tiling is not None:
            return stitch(found, tiling)
        return only_record(found, source)

    def in_shape(values: Array | Record, source: Input) -> Array | Record:
        if args.shape is None:
            return values
        if isinstance(values, Record):
            return replace(values, shape=args.shape)
        return shaped(values, args.shape, source)

    actual = read(args.actual, args.dtype, "--dtype", False)
    own_type = args.golden_dtype
    golden = read(args.golden, own_type or args.dtype, "--golden-dtype", own_type is None)
    benchmark = args.benchmark and read(args.benchmark, args.dtype, "--dtype", True)
    shape = args.shape or (tiling and (tiling.m, tiling.n))
    for values, other, source, argument in (
        (golden, actual, args.golden, "golden_dtype"),
        (actual, golden, args.actual, "dtype"),
    ):
        if not isinstance(values, Record) and (shape or not isinstance(other, Record)):
            check_width(values, math.prod(shape or other.shape or ()), source, argument)
    result = compare(
        in_shape(actual, args.actual),
        in_shape(golden, args.golden),
        None if benchmark is None else in_shape(benchmark, args.benchmark),
        standard=args.standard,
        tiling=tiling,
        dtype=args.limits,
        k=args.k,
        partial=args.partial,
    )
    status = Exit[result.outcome.upper()]
    return Report(status, result.report.splitlines(), result.to_dict, result)
