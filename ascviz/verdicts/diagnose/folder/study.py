"""`av.diagnose_folder`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ....activations import get_activation
from ....errors import Argument, AscvizError
from ....hardware import Array, Format, FormatLike, get_format
from ....origin import recorded
from ....sim import check_kernel
from ...compare import compare
from ..diagnosis import Diagnosis
from ..study import diagnosed
from .readings import GivenLayout, OperandReading, readings
from .roles import Folder, TensorFile, files_of, read_folder

# A reading must fit this well, and any that comes this near to it is a rival.
_LEAST_FIT, _RIVAL = 0.2, 0.1
_LISTED = 4


@recorded("diagnose_folder", read=read_folder)
def diagnose_folder(
    folder: Folder,
    kernel: object = None,
    *,
    dtype: FormatLike | None = None,
    out_dtype: FormatLike | None = None,
    bias_dtype: FormatLike | None = None,
    shape: tuple[int, ...] | None = None,
    trans_a: bool | None = None,
    trans_b: bool | None = None,
    scale: object = None,
    pertoken_scale: object = None,
    activation: str | Callable[[Any], Any] | None = None,
    experts: tuple[int, Array] | None = None,
    determinism: int | None = None,
) -> Diagnosis:
    """`av.diagnose` on a test folder: input/x1_gm.bin, x2_gm.bin, output/output.bin and golden.bin.

    The sizes give M, N and K. The types and transposes are those under which the operands' product
    is the golden or, without one, the output. The summary says what was taken.

    Args:
        folder: It may also hold a bias.bin. Files may be .npy, and be named a, b and c.
            A dict of the files' bytes by their paths also serves.
        kernel: As for `av.diagnose`. A tiling gives the shape.
        dtype, out_dtype, bias_dtype, shape, trans_a, trans_b: What need not be worked out.
            `shape` is M, N, K.
        scale, pertoken_scale, activation, determinism: As for `av.diagnose`.
        experts: For a grouped matmul, how many Bs there are, and which one each row meets.

    Raises:
        AscvizError: Where no reading fits, or two do. It names the arguments that would decide.
    """
    files, checked = files_of(folder), check_kernel(kernel)
    if tiling := checked.tiling:
        shape = shape or (tiling.m, tiling.n, tiling.k)
    if activation is not None:
        get_activation(activation)
    given = GivenLayout(
        dtype=_format(dtype),
        out_dtype=_format(out_dtype),
        bias_dtype=_format(bias_dtype),
        shape=shape,
        trans_a=trans_a,
        trans_b=trans_b,
        groups=experts[0] if experts else 1,
        experts=experts[1] if experts else None,
        epilogue={"scale": scale, "row_scale": pertoken_scale, "activation": activation},
    )
    with np.errstate(all="ignore"):
        reading, by_golden = _chosen(files, given)
        output = reading.best_type(files["output"], given.out_dtype)
        golden = reading.best_type(files["golden"], None) if "golden" in files else None
    # No device writes float64, so raw bytes that fit it by their count alone are too many.
    if output is None or (output[0] < _LEAST_FIT and _is_raw_float64(files["output"], output[1])):
        raise AscvizError(
            f"{files['output'].name} has {files['output'].source.size:,} bytes, which is no whole "
            f"output for {reading}. Check that the kernel's host code writes all of it."
        )

    def judged(values: Array) -> Diagnosis:
        product = replace(reading.product, group_word="expert" if experts else "")
        return diagnosed(product, values, product.shape, checked, determinism)

    result = replace(judged(output[1]), taken=_taken(files, reading, output[1]))
    if result and not by_golden and (turned := _guessed_transposes(reading, given)):
        detail = (
            f"the output is right if {turned} is meant to be stored transposed, and no golden says "
            "so; if it is, state that with trans_a or trans_b"
        )
        return replace(result, verdict="inconclusive", detail=detail)
    is_like_golden = golden and result.verdict == "fault" and compare(output[1], golden[1])
    if golden and is_like_golden and judged(golden[1]).verdict == "fault":
        detail = (
            f"the output agrees with the golden, but neither is the plain product: {result.detail}"
        )
        return replace(result, verdict="inconclusive", cause=None, detail=detail)
    if result and (doubt := _doubt(files, given, result, output[1], golden[1] if golden else None)):
        return replace(result, verdict="inconclusive", detail=doubt)
    if golden and output[0] < _LEAST_FIT and output[1].itemsize != golden[1].itemsize:
        note = f"{files['output'].name} and the golden differ in size. Check that it is whole."
        result = replace(result, notes=(note, *result.notes))
    if "golden" in files and not by_golden:
        note = f"{files['golden'].name} is not this product. Check the script that writes it."
        return replace(result, notes=(note, *result.notes))
    return result


def _doubt(
    files: dict[str, TensorFile],
    given: GivenLayout,
    result: Diagnosis,
    output: Array,
    golden: Array | None,
) -> str:
    """Why an output that is the product may still not be what the folder's test asks for."""
    written, dtype = get_format(output.dtype), result.evidence.product.dtype
    is_raw = files["output"].typed is None
    if is_raw and result.dtype != written:
        return f"the {written} output is right only to the precision of {result.dtype}"
    if "golden" not in files:
        return ""
    name = files["golden"].name
    if golden is None:
        return f"the output is the product, but {name} has another size"
    due = get_format(golden.dtype)
    if is_raw and given.out_dtype is None and written != due and written.bits == due.bits:
        return f"the output is right as {written}, but {name} is {due}; if so meant, give out_dtype"
    # A golden is often made from the inputs before they were rounded.
    precision = None if dtype.is_integer else min(dtype, written, key=lambda x: x.fraction_bits)
    if all(compare(output, golden, dtype=x).outcome == "fail" for x in (None, precision)):
        return (
            f"the output is the product, but {name} is not. Either the kernel leaves out a step, "
            "such as a bias, scale or activation, or the golden is wrong"
        )
    return ""


def _is_raw_float64(file: TensorFile, values: Array) -> bool:
    return file.typed is None and values.dtype == np.float64


def _format(dtype: FormatLike | None) -> Format | None:
    return None if dtype is None else get_format(dtype)


def _chosen(files: dict[str, TensorFile], given: GivenLayout) -> tuple[OperandReading, bool]:
    """The one reading that fits, and whether it is the golden that says so."""
    possible = list(readings(files, given))
    if not possible:
        sizes = ", ".join(f"{file.name} {file.source.size:,}" for file in files.values())
        raise AscvizError(
            f"No types and shape fit these sizes in bytes: {sizes}. Check that each file is whole, "
            "and any scales' sizes, or give ",
            *(Argument("dtype"), ", ", Argument("out_dtype"), " and ", Argument("shape"), "."),
        )
    for role, stated in (("golden", None), ("output", given.out_dtype)):
        found = [x.best_type(files[role], stated) if role in files else None for x in possible]
        fits = [each[0] if each else 0 for each in found]
        if max(fits) >= _LEAST_FIT:
            near = [x for x, fit in zip(possible, fits, strict=True) if fit > max(fits) - _RIVAL]
            return _only(near, f"Several readings fit {files[role].name}"), role == "golden"
    plain = [x for x in possible if not _guessed_transposes(x, given)] or possible
    return _only(plain, "The output is the product under none of the readings that fit"), False


def _only(rivals: list[OperandReading], doubt: str) -> OperandReading:
    """The first, if the others give the same product, as a transposed vector does."""
    first, exact = rivals[0], rivals[0].sampled()[2]
    others = [
        x
        for x in rivals[1:]
        if (x.product.dtype, x.shape) != (first.product.dtype, first.shape)
        or not np.allclose(x.sampled()[2], exact, rtol=1e-9, atol=0, equal_nan=True)
    ]
    if not others:
        return first
    listed = "; ".join(map(str, [first, *others][:_LISTED]))
    differing = {
        "dtype": any(x.product.dtype != first.product.dtype for x in others),
        "shape": any(
            x.product.dtype == first.product.dtype and x.shape != first.shape for x in others
        ),
        "trans_a": any(x.trans_a != first.trans_a for x in others),
        "trans_b": any(x.trans_b != first.trans_b for x in others),
    }
    asked = [piece for name in differing if differing[name] for piece in (Argument(name), " or ")]
    raise AscvizError(f"{doubt}: {listed}. Say which, with ", *asked[:-1], ".")


def _guessed_transposes(reading: OperandReading, given: GivenLayout) -> str:
    turns = ("A", reading.trans_a, given.trans_a), ("B", reading.trans_b, given.trans_b)
    return " and ".join(name for name, taken, stated in turns if taken and stated is None)


def _taken(files: dict[str, TensorFile], reading: OperandReading, output: Array) -> str:
    said = f"Took {files['a'].name} times {files['b'].name} as {reading}"
    if reading.bias is not None:
        said += f", with {files['bias'].name} as {get_format(reading.bias.dtype)}"
    said += f", and {files['output'].name} as {get_format(output.dtype)}."
    return said if "golden" in files else f"There is no golden.bin. {said}"
