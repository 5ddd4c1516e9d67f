"""The Tiling record. Source: asc-devkit, matmul_tilingdata.h and the TCubeTiling page."""

from typing import Any, Literal

from ..errors import AscvizError, TilingError, check_int
from ..hardware import FRACTAL, FormatLike, align, ceil_div, get_format
from ..result import Result
from ..wording import counted
from .assuming import Doubt, doubt
from .buffers import Occupancy, occupancy
from .fields import INT32_MAX, TilingFields
from .host_code import host_code
from .rules import Violation, is_legal, violations


class Tiling(TilingFields, Result):
    """How C = A @ B is cut up: the TCubeTiling fields in snake case, and what they apply to.

    Get one from `av.plan`, `av.parse_tiling` or `av.read_tiling`, and vary it with
    `dataclasses.replace`. It may be illegal: see `verdict` and `violations`. Sizes are elements.

    Attributes:
        used_core_num: Cores launched.
        m, n, ka, kb: A is m x ka and B is kb x n.
        single_core_m, single_core_n, single_core_k: The block that one core takes.
        base_m, base_n, base_k: The base block, which is one Mmad.
        step_m, step_ka, step_n, step_kb: Base blocks of A and of B in one L1 buffer.
        depth_a1, depth_b1: Base blocks of A and of B in all their L1 buffers.
        iterate_order: 0 visits tiles along M first, 1 along N first.
        db_l0a, db_l0b, db_l0c: 1 for a single buffer, 2 for a double buffer.
        chip, dtype, out_dtype, trans_a, trans_b: What the struct does not record.
        bias_dtype: The bias's type in memory. None is the L0C type.
        a_format, b_format: "ND" or "NZ", the layouts in global memory.
        auto_split: Whether the planner chose the K split, which then follows m.
        core_limit: The most cores that the planner could use, if it made this tiling.
        guesses: (attribute, value) for all that the source of a parsed tiling did not give.
    """

    @classmethod
    def whole(cls, m: int, n: int, k: int, **context: Any) -> "Tiling":
        """A problem as one block on one core, for a planner to cut."""
        m, n, k = (check_int(*pair, 1, INT32_MAX) for pair in (("m", m), ("n", n), ("k", k)))
        block: dict[str, Any] = {"single_core_m": m, "single_core_n": n, "single_core_k": k}
        base: dict[str, Any] = dict.fromkeys(("base_m", "base_n", "base_k"), FRACTAL)
        return cls(used_core_num=1, m=m, n=n, ka=k, kb=k, **(block | base | context))

    def uncut(self) -> "Tiling":
        """This tiling's problem, as one block on one core."""
        return Tiling.whole(self.m, self.n, self.k, is_bias=bool(self.is_bias), **self.context)

    @property
    def valid(self) -> bool:
        """Whether no rule is broken, taking any assumed chip and type as right. See `verdict`."""
        return is_legal(self)

    def verdict(self, template: str | None = None) -> Literal["legal", "illegal", "inconclusive"]:
        """Inconclusive where an assumed chip or type decides. `violations` has the argument."""
        if self.doubt(template):
            return "inconclusive"
        return "legal" if is_legal(self, template) else "illegal"

    def doubt(self, template: str | None = None) -> Doubt | None:
        """Which assumptions decide whether this is legal, if any do."""
        return doubt(self, template) if self.guesses else None

    def violations(self, template: str | None = None) -> tuple[Violation, ...]:
        """The rules that this tiling breaks, errors first and then warnings.

        Args:
            template: "MDL" or "Norm". The struct does not record it, so by default the rules
                that bind only MDL kernels are warnings.
        """
        return violations(self, template)

    def occupancy(self) -> dict[str, Occupancy]:
        """Bytes used of "L0A", "L0B", "L0C", "L1" and, if the chip has a bias table, "BT"."""
        return occupancy(self)

    @property
    def limiting_buffer(self) -> Occupancy:
        """The fullest buffer. L0C wins a tie, since it bounds baseM x baseN."""
        return max(self.occupancy().values(), key=lambda use: (use.fraction, use.name == "L0C"))

    def to_cpp(self) -> str:
        """Host code that makes this tiling, to paste into an operator's tiling function."""
        return host_code(self)

    @property
    def summary(self) -> str:
        errors = [violation for violation in self.violations() if violation.is_error]
        problem = f"{self.m} x {self.n} x {self.k} {self.dtype} on {self.chip}"
        assumed = f" Assumed: {self.assumptions}." if self.assumed else ""
        if undecided := self.doubt():
            broken = f" {errors[0].message}" if errors else ""
            return f"Inconclusive for {problem}. {undecided.worded()}{broken}{assumed}"
        if errors:
            more = f" It breaks {counted(len(errors) - 1, 'more rule')}." if errors[1:] else ""
            return f"Illegal for {problem}. {errors[0].message}{more}{assumed}"
        slices = f", with K in {self.split_k} slices" if self.split_k > 1 else ""
        fullest = self.limiting_buffer
        cores = "1 core takes" if self.used_core_num == 1 else f"{self.used_core_num} cores take"
        return (
            f"Legal for {problem}: {cores} blocks of {self.single_core_m} x {self.single_core_n} x "
            f"{self.single_core_k} in base blocks of {self.base_m} x {self.base_n} x {self.base_k}"
            f"{slices}. {fullest.name} is the fullest buffer, at {fullest.fraction:.0%}.{assumed}"
        )

    def __repr__(self) -> str:
        return (
            f"<Tiling {self.m}x{self.n}x{self.k} {self.dtype} on {self.used_core_num} of "
            f"{self.chip}: singleCore {self.single_core_m}x{self.single_core_n}x"
            f"{self.single_core_k}, base {self.base_m}x{self.base_n}x{self.base_k}>"
        )


def check_tiling(t: object) -> Tiling:
    """Return `t`, or raise unless it is a Tiling."""
    if not isinstance(t, Tiling):
        raise AscvizError(
            f"Expected an av.Tiling, not a {type(t).__name__}. Get one from av.plan, "
            "av.parse_tiling, av.read_tiling, or a TCubeTiling's .tiling."
        )
    return t


def slice_unit(dtype: FormatLike) -> int:
    """What the length of a K slice is a multiple of."""
    return max(FRACTAL, get_format(dtype).c0)


def slice_length(k: int, split_k: int, dtype: FormatLike) -> int:
    """The length of each K slice but the last, which takes what is left.

    It is ceil(k / split_k) rounded up to 16 (32 for 8-bit inputs, 64 for 4-bit ones). Rounding up
    can leave fewer slices than asked: 1024 in 24 gives 22 slices of 48.

    Raises:
        TilingError: If K is too short for that many slices.
    """
    k, unit = check_int("k", k), slice_unit(dtype)
    most = ceil_div(k, unit)
    try:
        split_k = check_int("split_k", split_k, 1, most)
    except AscvizError as error:
        raise TilingError(
            error, f" K is {k}, and slices of {get_format(dtype)} are multiples of {unit} long."
        ) from None
    return min(k, align(ceil_div(k, split_k), unit))
