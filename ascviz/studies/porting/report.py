"""`av.check_port`: what in a kernel breaks on Kirin, and what to use instead."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from ...errors import AscvizError, as_list, check_flag
from ...hardware import FORMATS, Chip, ChipLike, Format, FormatLike, get_chip, get_format
from ...hardware.support import (
    BIAS_COPY,
    KIRINS,
    L0C_DTYPE,
    STATUSES,
    api_name,
    depends_on_type,
    find_support,
)
from ...origin import recorded
from ...result import Result
from ...schedule import Atomic, Schedule
from ...sim import Kernel
from ...tiling import Tiling
from ...wording import first_few
from .pasted import ApiUse, uses_in

MAX_USES = 10_000
HALF = FORMATS["float16"]
METHODS = {
    1: "The operator's input or output type changes, so pass the types as template parameters "
    "(the vendor's method 1).",
    2: "Only an intermediate type changes, so choose it with `using` under #if on __NPU_ARCH__ "
    "(the vendor's method 2).",
}

Use: TypeAlias = tuple[str, FormatLike | None] | str


@dataclass(frozen=True)
class PortFinding:
    """What becomes of one thing that the kernel uses.

    Attributes:
        api: The API, or "L0C type", "Tiling" or "Cores".
        dtype: The name of its type, if it has one.
        status: "breaks", "unknown" (an API not in the table, or a call that shows no type),
            "caution" or "works".
        reason: What Kirin lacks or does differently.
        instead: What to use or check.
        chips: The chips on which this holds.
    """

    api: str
    dtype: str | None
    status: str
    reason: str
    instead: str = ""
    chips: tuple[str, ...] = ()

    @property
    def use(self) -> str:
        return f"{self.api} ({self.dtype})" if self.dtype else self.api

    def __str__(self) -> str:
        return f"{self.use} on {' and '.join(self.chips)}: {self.reason} {self.instead}".strip()


@dataclass(frozen=True, repr=False)
class PortReport(Result):
    """What `av.check_port` found.

    Attributes:
        subject: What was checked, in words.
        chips: The names of the chips checked.
        findings: One for each use, the worst first.
        method: The vendor's advice for sharing one source between chips, a key of `METHODS`.
            None if no type changes, or if only a list of APIs was given.
        uses: That list, with one "API dtype" for each use. Empty for a Kernel or a Tiling.
    """

    subject: str
    chips: tuple[str, ...]
    findings: tuple[PortFinding, ...]
    method: int | None = None
    uses: tuple[str, ...] = ()

    @property
    def breaks(self) -> tuple[PortFinding, ...]:
        """The findings that must be dealt with."""
        return tuple(finding for finding in self.findings if finding.status == "breaks")

    @property
    def ok(self) -> bool:
        """True if nothing breaks and the table knows every API. So is `bool(report)`."""
        return all(finding.status in ("caution", "works") for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def l0c_dtypes(self) -> dict[int, Format]:
        """The L0C type of float inputs for each value of `__NPU_ARCH__`."""
        return dict(L0C_DTYPE)

    @property
    def advice(self) -> str:
        """How to keep one source for all chips, and the L0C type of each."""
        archs: dict[Format, list[str]] = {}
        for arch, format in L0C_DTYPE.items():
            archs.setdefault(format, []).append(str(arch))
        types = ", and ".join(f"{f} for {', '.join(listed)}" for f, listed in archs.items())
        method = f"{METHODS[self.method]} " if self.method else ""
        return f"{method}By __NPU_ARCH__, L0C holds {types}."

    @property
    def summary(self) -> str:
        where = " and ".join(self.chips)
        doubts = [finding for finding in self.findings if finding.status != "works"]
        if not doubts:
            return f"The table shows nothing in {self.subject} that breaks on {where}."
        if not self.breaks:
            return f"Nothing in {self.subject} is known to break, but check {doubts[0]}"
        uses = list(dict.fromkeys(finding.use for finding in self.breaks))
        first = self.breaks[0]
        changes = f"To port {self.subject} to {where}, change {first_few(uses, most=5)}."
        return f"{changes} {first.reason} {first.instead}".strip()

    def __str__(self) -> str:
        return "\n".join([*(f"{f.status}: {f}" for f in self.findings), self.advice])

    def __repr__(self) -> str:
        return f"<PortReport: {len(self.breaks)} of {len(self.findings)} findings break>"


@recorded("check_port")
def check_port(
    kernel: Kernel | Tiling | Iterable[Use] | Mapping[str, FormatLike] | str,
    chip: ChipLike | None = None,
    *,
    dtype: FormatLike | None = None,
    bias: bool | None = None,
) -> PortReport:
    """Say what in a kernel breaks on Kirin X90 and Kirin 9030, and what to use instead.

    Args:
        kernel: An `av.Kernel` or `av.Tiling` of a matmul. Or, for any kernel, its (API, dtype)
            pairs, text with one "Mmad float" on each line, or its C++.
        chip: The Kirin chip to port to. The default is both.
        dtype: The input type of a Kernel that has no tiling. The default is float16.
        bias: Whether a Kernel that has no tiling adds a bias.

    Example:
        >>> check_port([("Mmad", "float"), ("DataCopy", "half")]).breaks[0].use
        'Mmad (float32)'
    """
    chips = KIRINS if chip is None else (get_chip(chip),)
    if not chips[0].is_kirin:
        raise AscvizError(f"chip is the Kirin chip to port to, X90 or 9030, not {chips[0]}.")
    uses: list[ApiUse] = []
    if isinstance(kernel, Kernel | Tiling):
        matmul = _describe(kernel, dtype, bias)
        found = {target: list(matmul.findings(target)) for target in chips}
        subject, method = f"this {matmul.dtype} matmul for {matmul.chip}", matmul.method
    elif dtype is not None or bias is not None:
        raise AscvizError("dtype and bias describe a Kernel. In a list, give each API its type.")
    else:
        uses = list(dict.fromkeys(_read_uses(kernel)))
        found = {target: [_judge(use, target) for use in uses] for target in chips}
        subject, method = "these calls", None
    merged: dict[PortFinding, list[str]] = {}
    for target, findings in found.items():
        for finding in dict.fromkeys(findings):
            merged.setdefault(finding, []).append(target.name)
    findings = [replace(finding, chips=tuple(names)) for finding, names in merged.items()]
    findings.sort(key=lambda finding: STATUSES.index(finding.status))
    lines = tuple(dict.fromkeys(map(str, uses)))
    return PortReport(subject, tuple(t.name for t in chips), tuple(findings), method, lines)


def _look_up(api: str, format: Format | None, chip: Chip) -> PortFinding:
    row = find_support(api, format, chip)
    return PortFinding(api, format.name if format else None, row.status, row.reason, row.instead)


def _judge(use: ApiUse, chip: Chip) -> PortFinding:
    if use.format is None and depends_on_type(use.api):
        reason = f"Whether Kirin has {use.api} depends on the type."
        if not use.is_call:
            raise AscvizError(f"{reason} Give ({use.api!r}, dtype).")
        instead = f"Paste the tensors' declarations too, or write {use.api}<half>(...)."
        return PortFinding(use.api, None, "unknown", reason, instead)
    return _look_up(use.api, use.format, chip)


def _read_uses(uses: object) -> list[ApiUse]:
    if isinstance(uses, Mapping):
        uses = uses.items()
    elif isinstance(uses, tuple) and len(uses) == 2 and isinstance(uses[0], str):
        uses = [uses]
    listed = [uses] if isinstance(uses, str) else as_list(uses, MAX_USES)
    found = list(uses_in("\n".join(use for use in listed if isinstance(use, str))))
    for use in (use for use in listed if not isinstance(use, str)):
        if not isinstance(use, tuple | list) or not use or not isinstance(use[0], str):
            raise AscvizError(f'{use!r} is not an (API, dtype) pair such as ("Mmad", "float").')
        formats = (None if dtype is None else get_format(dtype) for dtype in use[1:] or [None])
        found += (ApiUse(api_name(use[0]), format) for format in formats)
    if not found:
        raise AscvizError(
            f"Give an av.Kernel, an av.Tiling, C++ calls, or 1 to {MAX_USES:,} pairs such as "
            '[("Mmad", "float"), ("Cast", "bfloat16_t")].'
        )
    return found


@dataclass(frozen=True)
class _Matmul:
    """What a matmul kernel asks of its own chip."""

    kernel: Kernel
    chip: Chip
    dtype: Format
    out_dtype: Format
    bias_dtype: Format | None

    @property
    def ported_dtype(self) -> Format:
        return FORMATS["int8"] if self.dtype.is_integer else HALF

    @property
    def method(self) -> int | None:
        writable = KIRINS[0].writable(self.ported_dtype)
        if (
            self.dtype != self.ported_dtype
            or self.out_dtype.name not in writable
            or self.bias_dtype not in (None, HALF)
        ):
            return 1
        return 2 if self.chip.l0c_format(self.dtype).name == "float32" else None

    def findings(self, target: Chip) -> Iterator[PortFinding]:
        for api in ("Mmad", "LoadData", "DataCopy"):
            yield _look_up(api, self.dtype, target)
        if self.chip.l0c_format(self.dtype).name == "float32":
            yield PortFinding(
                "L0C type",
                "float32",
                "breaks",
                "Kirin accumulates in half.",
                "Declare L0cDtype as half for __NPU_ARCH__ 3003 and 3113, and size the L0C "
                "buffer with sizeof(L0cDtype). av.compare_chips shows the loss of precision.",
            )
        yield self._output(target)
        if self.kernel.hf32 or self.dtype.name == "hf32":
            yield _look_up("SetHF32Mode", None, target)
        if self.bias_dtype:
            yield _look_up(BIAS_COPY, self.bias_dtype, target)
        yield from self._cores(target)
        yield from self._buffers(target)

    def _output(self, target: Chip) -> PortFinding:
        finding = _look_up("Fixpipe", self.out_dtype, target)
        writable = target.writable(self.ported_dtype)
        if finding.status != "works" or self.out_dtype.name in writable:
            return finding
        reason = f"{target} cannot write this type from L0C."
        return replace(finding, status="breaks", reason=reason, instead=f"Use {writable[0]}.")

    def _cores(self, target: Chip) -> Iterator[PortFinding]:
        kernel, tiling, schedule = self.kernel, self.kernel.tiling, self.kernel.schedule
        if isinstance(schedule, Schedule):
            cores = len(schedule.cores)
            atomic = any(isinstance(block.sum, Atomic) for block in schedule.blocks)
        else:
            split_k = tiling.split_k if tiling else kernel.split_k or 1
            slices = 1 if split_k == "auto" else int(split_k)
            cores = tiling.used_core_num if tiling else kernel.cores or slices
            atomic = slices > 1 and kernel.builder.atomic
        if kernel.builder.needs_950:
            reason, instead = "Only the 950 has Stream-K.", "Use the default schedule."
            yield PortFinding("Cores", None, "breaks", reason, instead)
        if atomic:
            yield _look_up("SetAtomicAdd", self.out_dtype, target)
        if cores > target.cores:
            reason = f"The kernel uses {cores} cores, and Kirin has {target.cores}."
            yield PortFinding("Cores", None, "breaks", reason, "Plan again for the Kirin chip.")

    def _buffers(self, target: Chip) -> Iterator[PortFinding]:
        if self.kernel.tiling is None:
            return
        dtype = self.ported_dtype
        ported = replace(self.kernel.tiling, chip=target, dtype=dtype, bias_dtype=None)
        rules = (*ported.occupancy(), "vendor-L0C")
        broken = [each for each in ported.violations() if each.rule in rules]
        for each in broken:
            status = "breaks" if each.is_error else "caution"
            yield PortFinding("Tiling", dtype.name, status, each.message)
        if not broken:
            yield PortFinding("Tiling", dtype.name, "works", "Its blocks fit the buffers.")


def _describe(kernel: Kernel | Tiling, dtype: FormatLike | None, bias: bool | None) -> _Matmul:
    if isinstance(kernel, Tiling):
        kernel = Kernel(tiling=kernel)
    t = kernel.tiling
    if t is None:
        chip, format = get_chip(kernel.chip), HALF if dtype is None else get_format(dtype)
        out_dtype = chip.output_format(format, kernel.out_dtype)
        has_bias = bias is not None and check_flag("bias", bias)
        bias_dtype = chip.l0c_format(format) if has_bias else None
        return _Matmul(kernel, chip, format, out_dtype, bias_dtype)
    if (dtype is not None and get_format(dtype) != t.dtype) or bias not in (None, t.is_bias):
        raise AscvizError("dtype or bias disagrees with the tiling. Leave them out.")
    bias_dtype = (t.bias_dtype or t.l0c_dtype) if t.is_bias else None
    return _Matmul(kernel, t.chip, t.dtype, t.out_dtype, bias_dtype)
