"""`ascviz diagnose`."""

from argparse import Namespace

import numpy as np

from ..dump import Dump, Record
from ..dump.record import absent_cells
from ..errors import AscvizError
from ..hardware import Array, get_format
from ..sim import Kernel
from ..verdicts.diagnose import diagnose
from .arguments import Input
from .inputs import given_tiling, only_record, read_values, shaped
from .report import Exit, Report

_STATUS = {"rounding": Exit.PASS, "fault": Exit.FAIL, "inconclusive": Exit.INCONCLUSIVE}


def run(args: Namespace) -> Report:
    transposes = {name: True for name in ("trans_a", "trans_b") if getattr(args, name)}
    tiling = given_tiling(args, dtype=args.dtype, out_dtype=args.out_dtype, **transposes)
    m, n, k = args.shape or ((tiling.m, tiling.n, tiling.k) if tiling else (0, 0, 0))
    a = _operand(args.a, args.dtype, (m, k), args.trans_a)
    b = _operand(args.b, args.dtype, (k, n), args.trans_b)
    bias = args.bias and _whole(args.bias, args.bias_dtype, "--bias-dtype")
    kernel = Kernel(
        *(args.chip, args.out_dtype, tiling, args.split_k, args.k_shift, args.schedule),
        overflow=args.overflow,
        hf32=args.hf32 or (args.dtype and get_format(args.dtype).name == "hf32") or None,
    )
    shape = len(a), b.shape[1]
    actual = _output(args, shape)
    result = diagnose(a, b, actual, kernel, bias, determinism=args.determinism)
    report = Report(
        _STATUS[result.verdict], result.report.splitlines(), result.to_dict, [(result, {})]
    )
    # A dump of stages is partial by design, but it must not have been cut short.
    if isinstance(actual, Dump):
        return report.unless_partial(bool(actual.damage) or any(x.absent.any() for x in actual))
    return report.unless_partial(isinstance(actual, Record) and _lacks_cells(actual, shape))


def _lacks_cells(record: Record, shape: tuple[int, int]) -> bool:
    return bool(absent_cells(record.matrix(*shape)).any())


def _whole(source: Input, dtype: str | None, option: str) -> Array:
    return np.asarray(only_record(read_values(source, dtype, option), source))


def _operand(source: Input, dtype: str | None, shape: tuple[int, int], transposed: bool) -> Array:
    """An operand as it is multiplied. `shape` has zeros if it is not known."""
    found = only_record(read_values(source, dtype, "--dtype"), source)
    stored = shape[::-1] if transposed else shape
    if isinstance(found, Record):
        found = found.matrix(*stored) if all(stored) else found.matrix()
    elif all(stored):
        found = shaped(found, stored, source)
    if found.ndim != 2:
        raise AscvizError(f"{source} is not a matrix. Give --shape M,N,K, or a --tiling.")
    return found.T if transposed else found


def _output(args: Namespace, shape: tuple[int, int]) -> Array | Record | Dump:
    # A saved output has often been widened, so a file that states a type may differ.
    found = read_values(args.actual, args.out_dtype, "--out-dtype", raw_only=True)
    if not isinstance(found, Dump):
        return shaped(found, shape, args.actual) if found.ndim < 2 else found
    is_staged = len(found) != 1 or found[0].position in ("L1", "L0C")
    return found if is_staged else found[0]
