"""`ascviz diagnose`."""

import math
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from ..dump import Dump, Record
from ..errors import Argument, AscvizError
from ..files import is_msprobe
from ..hardware import Array, get_format
from ..ops import experts_of_rows
from ..sim import Kernel
from ..verdicts.diagnose import Diagnosis, diagnose, diagnose_folder, diagnose_product, holds_matmul
from .arguments import Input
from .inputs import check_width, given_tiling, only_record, read_values, shaped
from .report import Exit, Report

_MOST_ROWS = 2**24


def run(args: Namespace) -> Report:
    if is_msprobe(args.a.path) and not holds_matmul(args.a.path):
        from . import msprobe

        return msprobe.run(args)
    if args.eps:
        raise AscvizError(Argument("eps"), " is for an msprobe dump. Leave it out.")
    transposes = {name: True for name in ("trans_a", "trans_b") if getattr(args, name)}
    tiling = given_tiling(args, dtype=args.dtype, out_dtype=args.out_dtype, **transposes)
    kernel = Kernel(
        *(args.chip, args.out_dtype, tiling, args.split_k, args.k_shift, args.schedule),
        overflow=args.overflow,
        hf32=args.hf32 or (args.dtype and get_format(args.dtype).name == "hf32") or None,
    )
    result = _of_folder(args, kernel) if args.b is None else _of_files(args, kernel)
    status = Exit[result.outcome.upper()]
    return Report(status, result.report.splitlines(), result.to_dict, result)


def _of_folder(args: Namespace, kernel: Kernel) -> Diagnosis:
    if args.bias:
        raise AscvizError("A folder's bias is its bias.bin. Leave ", Argument("bias"), " out.")
    names = "dtype", "out_dtype", "bias_dtype", "shape", "trans_a", "trans_b", "determinism"
    return diagnose_folder(
        args.a.path,
        kernel,
        experts=_experts(args, None, None),
        **_epilogue(args),
        **{name: getattr(args, name) for name in names},
    )


def _of_files(args: Namespace, kernel: Kernel) -> Diagnosis:
    if args.actual is None:
        raise AscvizError("The output is missing. Give A, B and the output, or just their folder.")
    tiling = kernel.tiling
    m, n, k = args.shape or ((tiling.m, tiling.n, tiling.k) if tiling else (0, 0, 0))
    a = _operand(args, args.a, (m, k), args.trans_a, is_stack=False)
    b = _operand(args, args.b, (k, n), args.trans_b, is_stack=args.group_list is not None)
    epilogue = _epilogue(args) | {"determinism": args.determinism, "partial": args.partial}
    if args.group_list is None:
        actual = _output(
            args, (*max(a.shape[:-2], b.shape[:-2], key=len), a.shape[-2], b.shape[-1])
        )
        return diagnose(a, b, actual, kernel, _bias(args, b.shape[-1:]), **epilogue)
    b = b.reshape(-1, *b.shape[-2:])
    experts = _experts(args, len(b), math.prod(a.shape[:-1]))
    assert experts is not None
    epilogue["row_scale"] = epilogue.pop("pertoken_scale")
    actual, bias = _output(args, (*a.shape[:-1], b.shape[-1])), _bias(args, b.shape[::2])
    return diagnose_product(a, b, actual, kernel, b_of_row=experts[1], bias=bias, **epilogue)


def _epilogue(args: Namespace) -> dict[str, Any]:
    scales = {
        name: _whole(value, "float32", "--scale", raw_only=True)
        if isinstance(value, Input)
        else value
        for name, value in (("scale", args.scale), ("pertoken_scale", args.pertoken_scale))
    }
    return scales | {"activation": args.activation and _activation(args.activation)}


def _activation(word: str) -> str | Callable[[Array], Array]:
    name, _, given = word.partition(":")
    if name != "leaky_relu" or not given:
        return word
    try:
        slope = float(given)
    except ValueError:
        example = Argument("activation", "leaky_relu:0.001")
        raise AscvizError(f"{given!r} is no slope. Give one as in ", example, ".") from None
    return lambda values: np.where(values < 0, slope * values, values)


def _experts(args: Namespace, groups: int | None, rows: int | None) -> tuple[int, Array] | None:
    """How many Bs there are, and each row's. What is not known is taken from the group list."""
    listed, kind = args.group_list, args.group_list_type
    if listed is None:
        return None
    if isinstance(listed, Input):
        listed = _whole(listed, "int64", "--group-list", raw_only=True)
    listed = np.asarray(listed)
    if kind == 2 and listed.size % 2 == 0:
        listed = listed.reshape(-1, 2)
    groups = groups or len(listed)
    counts = listed[..., -1] if kind == 2 else listed
    rows = rows or min(int(counts.sum() if kind else counts.max(initial=0)), _MOST_ROWS)
    return groups, experts_of_rows(listed, kind, groups, rows)


def _bias(args: Namespace, shape: tuple[int, ...]) -> Array | None:
    if args.bias is None:
        return None
    bias = _whole(args.bias, args.bias_dtype, "--bias-dtype")
    check_width(bias, math.prod(shape), args.bias, "bias_dtype")
    return bias.reshape(shape) if bias.size == math.prod(shape) and bias.ndim == 1 else bias


def _whole(source: Input, dtype: str | None, option: str, raw_only: bool = False) -> Array:
    return np.asarray(only_record(read_values(source, dtype, option, raw_only=raw_only), source))


def _operand(
    args: Namespace, source: Input, shape: tuple[int, int], transposed: bool, is_stack: bool
) -> Array:
    """An operand as it is multiplied. `shape` has zeros if it is not known."""
    stored = shape[::-1] if transposed else shape
    known = stored if all(stored) else None
    found = only_record(read_values(source, args.dtype, "--dtype", shape=known), source)
    if isinstance(found, Record):
        found = found.matrix(*(known or ()), chip=args.chip)
    elif known and is_stack and found.ndim == 1 and found.size % math.prod(known) == 0:
        found = found.reshape(-1, *known)
    elif known and found.ndim < 3:
        check_width(found, math.prod(known), source, "dtype")
        found = shaped(found, known, source)
    if found.ndim < 2:
        raise AscvizError(f"{source} is not a matrix. Give --shape M,N,K, or a --tiling.")
    return found.swapaxes(-1, -2) if transposed else found


def _output(args: Namespace, shape: tuple[int, ...]) -> Array | Record | Dump:
    # A saved output has often been widened, so a file that states a type may differ.
    found = read_values(args.actual, args.out_dtype, "--out-dtype", raw_only=True, shape=shape)
    if isinstance(found, Dump):
        is_staged = len(found) != 1 or found[0].position in ("L1", "L0C")
        return found if is_staged else found[0]
    if found.ndim > 1:
        return found
    check_width(found, math.prod(shape), args.actual, "out_dtype")
    return shaped(found, shape, args.actual)
