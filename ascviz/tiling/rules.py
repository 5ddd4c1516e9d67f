"""The validity rules. Source: asc-devkit, the TCubeTiling and EnableMultiCoreSplitK pages.

An error is something that overflows a buffer or that the kernel cannot run. A warning is a
documented rule that the vendor's own planners break, or one that binds only some kernels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from ..errors import AscvizError, check_choice
from ..hardware import FRACTAL, MX_BLOCK, Chip, align, ceil_div
from .buffers import occupancy
from .fields import TilingFields

TEMPLATES = ("MDL", "Norm")
MX_BASE_K = 64
MAX_MMAD_EXTENT = 4095
MAX_ND_ROW = 65535
VENDOR_L0C_BYTES = 4

_REMEDIES = {
    "L0A": "Lower baseM or baseK",
    "L0B": "Lower baseN or baseK",
    "L0C": "Lower baseM or baseN",
    "L1": "Lower the steps and depths, or the base block",
    "BT": "Lower baseN",
}


@dataclass(frozen=True)
class Violation:
    """A broken rule: its short name, "error" or "warning", and the cause with its remedy."""

    rule: str
    severity: str
    message: str

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    def __str__(self) -> str:
        return f"{self.severity} [{self.rule}]: {self.message}"


def _error(rule: str, message: str) -> Violation:
    return Violation(rule, "error", message)


def _warning(rule: str, message: str) -> Violation:
    return Violation(rule, "warning", message)


def violations(t: TilingFields, template: str | None = None) -> tuple[Violation, ...]:
    if template is not None:
        check_choice("template", template, TEMPLATES)
    found = [*_types(t), *_capacity(t)]
    out_of_range = list(_ranges(t))
    found += out_of_range
    # The other rules divide by these fields.
    if not out_of_range:
        for check in (_cores, _depths, _base_block, _coverage, _layouts, _microscaling, _split_k):
            found += check(t)
        if template != "Norm":
            found += _mdl(t, "error" if template else "warning")
    return tuple(sorted(found, key=lambda violation: not violation.is_error))


def is_legal(t: TilingFields, template: str | None = None) -> bool:
    return not any(violation.is_error for violation in violations(t, template))


def launchable_cores(chip: Chip) -> int:
    """The most that usedCoreNum can be: MIX kernels count vector cores."""
    return max(chip.cores, chip.vector_cores)


def _types(t: TilingFields) -> Iterator[Violation]:
    try:
        t.chip.output_format(t.dtype, t.out_dtype)
    except AscvizError as error:
        yield _error("types", str(error))
    if t.is_bias and t.bias_dtype and (t.dtype.is_integer or t.bias_dtype.is_integer):
        yield _warning(
            "types", f"{t.dtype} inputs take no {t.bias_dtype} bias. Make it {t.l0c_dtype}."
        )
    if t.chip.name == "Kirin9030" and t.dtype.is_integer:
        yield _warning(
            "types", "The vendor's pages disagree on whether Kirin9030 has an int8 matmul."
        )


def _capacity(t: TilingFields) -> Iterator[Violation]:
    buffers = occupancy(t)
    for name, use in buffers.items():
        if not use.fits:
            single = use.parts[-1][0] == "second buffer" and use.parts[0][1] <= use.capacity
            yield _error(
                name,
                f"{'The bias table' if name == 'BT' else name} overflows: {use.formula} is "
                f"{use.used:,} bytes, and it holds {use.capacity:,}. "
                f"{_REMEDIES[name]}{f', or set db{name} to 1' if single else ''}.",
            )
    if buffers["L0C"].fits and t.base_m * t.base_n * VENDOR_L0C_BYTES > t.chip.l0c:
        yield _warning(
            "vendor-L0C",
            f"{t.base_m} x {t.base_n} fits L0C as {t.l0c_dtype}, but the vendor's GetTiling "
            f"counts {VENDOR_L0C_BYTES} bytes an element and would refuse it.",
        )


def _ranges(t: TilingFields) -> Iterator[Violation]:
    for name, value in t.to_dict().items():
        if name.startswith(("used", "singleCore", "base", "step", "depthA1", "depthB1")):
            if value < 1:
                yield _error("range", f"{name} is {value}, and must be at least 1.")
        elif name in ("isBias", "iterateOrder") and value not in (0, 1):
            yield _error("range", f"{name} is {value}, and must be 0 or 1.")
        elif name.startswith("db") and value not in (1, 2):
            yield _error("range", f"{name} is {value}, and must be 1 (single) or 2 (double).")


def _cores(t: TilingFields) -> Iterator[Violation]:
    stated = f"usedCoreNum is {t.used_core_num}, and {t.chip} has {t.chip.cores} Cube cores."
    if t.used_core_num > launchable_cores(t.chip):
        yield _error("cores", f"{stated} Use fewer, or name the chip that this was planned for.")
    elif t.used_core_num > t.chip.cores:
        yield _warning("cores", f"{stated} Only a MIX kernel, which counts vector cores, can.")


def _depths(t: TilingFields) -> Iterator[Violation]:
    for name, depth, steps, one in (
        ("depthA1", t.depth_a1, "stepM x stepKa", t.step_m * t.step_ka),
        ("depthB1", t.depth_b1, "stepN x stepKb", t.step_n * t.step_kb),
    ):
        if depth not in (one, 2 * one):
            yield _error(
                "depth",
                f"{name} is {depth}, and the vendor requires {steps} ({one}) or twice that "
                f"({2 * one}). Other values have given wrong results, though some kernels pass.",
            )


def _base_block(t: TilingFields) -> Iterator[Violation]:
    for axis, base, single in (("M", t.base_m, t.single_core_m), ("N", t.base_n, t.single_core_n)):
        if base % FRACTAL:
            yield _error("alignment", f"base{axis} is {base}, and must be a multiple of 16.")
        elif base > align(single, FRACTAL):
            yield _warning(
                "extent",
                f"base{axis} is {base}, above singleCore{axis} ({single}) rounded up to 16. "
                f"GetTiling refuses to fix it there: use {align(single, FRACTAL)} or less.",
            )
    unit = t.dtype.c0 if t.trans_b and not t.trans_a else FRACTAL
    if t.base_k % unit:
        # The vendor's planner emits float32 blocks that are whole only in C0.
        report = _error if t.base_k % t.dtype.c0 else _warning
        yield report("alignment", f"baseK is {t.base_k}, and must be a multiple of {unit}.")
    if max(t.base_m, t.base_n, t.base_k) > MAX_MMAD_EXTENT:
        yield _error("mmad", f"Mmad takes at most {MAX_MMAD_EXTENT} along each axis of its block.")


def _coverage(t: TilingFields) -> Iterator[Violation]:
    for axis, single, whole in (
        ("M", t.single_core_m, t.m),
        ("N", t.single_core_n, t.n),
        ("K", t.single_core_k, t.k),
    ):
        if single > whole:
            yield _warning(
                "single-core",
                f"singleCore{axis} is {single}, above {axis} ({whole}). "
                "The kernel must cut its block short, as SetTail does.",
            )
    blocks = prod(t.grid)
    if blocks != t.used_core_num:
        outcome = (
            "The kernel must loop over blocks, or part of C is never computed."
            if blocks > t.used_core_num
            else "The spare cores must return early, or they write outside C."
        )
        yield _warning(
            "coverage", f"There are {blocks} blocks for usedCoreNum = {t.used_core_num}. {outcome}"
        )


def _layouts(t: TilingFields) -> Iterator[Violation]:
    for name, layout, axis, outer, single, k, k_is_inner in (
        ("A", t.a_format, "M", t.m, t.single_core_m, t.ka, not t.trans_a),
        ("B", t.b_format, "N", t.n, t.single_core_n, t.kb, t.trans_b),
    ):
        inner = k if k_is_inner else outer
        if layout == "NZ":
            yield from _whole_fractals(name, axis, outer, single, FRACTAL)
            yield from _whole_fractals(name, "K", k, t.single_core_k, t.dtype.c0)
        elif inner > MAX_ND_ROW and not t.chip.is_950:
            yield _warning(
                "long-rows",
                f"{name}'s rows are {inner:,} long. Above {MAX_ND_ROW:,} the kernel must be "
                "built with intrinsicsCheck.",
            )
        if t.dtype.element and t.dtype.bits == 4 and inner % 2:
            yield _error("MX", f"{name}'s rows are {inner} long. FP4 rows must be even: pad them.")


def _whole_fractals(
    operand: str, axis: str, whole: int, single: int, unit: int
) -> Iterator[Violation]:
    if single < whole and single % unit:
        yield _error(
            "NZ", f"{operand} is NZ, so singleCore{axis} ({single}) must be a multiple of {unit}."
        )
    if whole % unit:
        yield _warning(
            "NZ", f"{operand} is NZ, so {axis} ({whole}) must be padded to a multiple of {unit}."
        )


def _microscaling(t: TilingFields) -> Iterator[Violation]:
    if not t.dtype.element:
        return
    if t.base_k % MX_BASE_K:
        yield _error("MX", f"baseK is {t.base_k}, and MX inputs need a multiple of {MX_BASE_K}.")
    if ceil_div(t.single_core_k, MX_BLOCK) % 2:
        yield _warning(
            "MX",
            f"singleCoreK ({t.single_core_k}) spans an odd number of scale blocks, "
            "which works only with A and B both in GM.",
        )


def _split_k(t: TilingFields) -> Iterator[Violation]:
    if t.split_k == 1:
        return
    remedy = "add them in order in a workspace (determinism level 1)"
    if t.can_add_atomically:
        remedy = f"zero C and add atomically, or {remedy}"
    elif t.is_bias:
        remedy += ": atomic split-K takes no bias"
    else:
        remedy += f": {t.chip} has no {t.out_dtype} atomic add"
    yield _warning("split-k", f"K is in {t.split_k} slices, so the kernel must {remedy}.")


def _mdl(t: TilingFields, severity: str) -> Iterator[Violation]:
    for axis, step, side, k, step_k in (
        ("M", t.step_m, "a", t.ka, t.step_ka),
        ("N", t.step_n, "b", t.kb, t.step_kb),
    ):
        if step > 1 and ceil_div(min(k, t.single_core_k), t.base_k) > step_k:
            yield Violation(
                "MDL-step",
                severity,
                f"step{axis} is {step}, but stepK{side} ({step_k}) does not hold all of K. "
                f"The MDL template then needs step{axis} = 1.",
            )
    few, many = sorted(ceil_div(t.single_core_k, t.base_k * s) for s in (t.step_ka, t.step_kb))
    if many % few:
        yield Violation(
            "MDL-loads",
            severity,
            f"A and B cross K in {few} and {many} loads, and the MDL template needs one count "
            "to divide the other. Make stepKa and stepKb equal.",
        )
