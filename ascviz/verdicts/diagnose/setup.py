"""What the user has said about the kernel, and the rounding that this leaves possible."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ...errors import TilingError
from ...hardware import CHIPS, FRACTAL, Format, align, ceil_div
from ...schedule import Determinism, Schedule, Sum, build_schedule, check_level
from ...sim import Adder, Kernel, Launch
from ..compare import HALVES
from ..evidence import Rounding

# A truncating adder loses half a unit on average. The bound allows for three times that.
_TRUNCATION_MARGIN = 1.5


class NarrowSum(NamedTuple):
    """K in slices of `length`, whose running total is rounded to `format`.

    If it is `atomic`, each slice is rounded too, and they arrive in any order.
    """

    format: Format
    length: int
    atomic: bool

    def steps(self, k: int) -> int:
        return ceil_div(k, self.length)


@dataclass(frozen=True)
class Setup:
    """A kernel as far as it is known.

    Attributes:
        launch: The kernel with everything inherited, and its atomic adds put in order.
        schedule: The tiles and cores, if the user gave them. Our planner's would name wrong cores.
        slices: The most adds in the output type that an output gets. None if that was left open.
        chip_known: False if neither a chip nor an accumulator was named.
        out_dtype: The output type, if it was named.
    """

    launch: Launch
    schedule: Schedule | None
    slices: int | None
    chip_known: bool
    out_dtype: Format | None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        shape: tuple[int, int, int],
        dtype: Format,
        output: Format | None,
        determinism: int | None,
    ) -> "Setup":
        level, tiling = check_level(determinism), kernel.tiling
        try:
            launch = _resolve(kernel, shape, dtype, output, level)
        except TilingError as error:
            if tiling is None:
                raise
            # The device ran something, so the numbers can still be judged.
            bare = replace(kernel, chip=kernel.chip or tiling.chip, tiling=None)
            judged = cls.of(bare, shape, dtype, output, level)
            return replace(judged, schedule=build_schedule(tiling), notes=(str(error),))

        is_drawn = tiling is not None or kernel.is_custom
        slices = None
        if is_drawn or isinstance(kernel.split_k, int) or not launch.chip.arch.atomics or level:
            slices = max(_narrow_adds(x.sum) for x in replace(launch, level=level).regions)
        is_typed = kernel.out_dtype or _states(kernel, "out_dtype")
        return cls(
            launch,
            launch.schedule if is_drawn else None,
            slices,
            chip_known=bool(kernel.chip or kernel.arithmetic or _states(kernel, "chip")),
            out_dtype=launch.out_dtype if is_typed else None,
        )

    def stated(self, out: Format) -> Rounding:
        """The rounding that the kernel is said to have, in any order of summation."""
        launch, slices = self.launch, self.slices or 1
        tiling, adder = launch.kernel.tiling, launch.adder
        is_fused = launch.kernel.fixpipe is not None or (tiling is not None and tiling.is_bias)
        rounding = Rounding(drift=drift_of(adder, launch.k), stepwise=not is_fused)
        if adder.accumulator in HALVES:
            steps = ceil_div(launch.k, adder.group) + slices
            return replace(rounding, narrow=adder.accumulator, steps=steps)
        if slices > 1 and out.bits < 32:
            return replace(rounding, narrow=out, steps=slices)
        return rounding

    def narrow_sums(self, out: Format) -> list[NarrowSum]:
        """Every way in which this kernel can round its sums to a narrow type, the mildest first."""
        launch = self.launch
        adder, arch, k = launch.adder, launch.chip.arch, launch.k
        # An output that should be wide, and only fits a narrow type, was not summed in it.
        is_written = self.out_dtype in (None, out) and out in HALVES
        # Integer sums reach a float type before they are added only through Fixpipe.
        is_written &= not launch.dtype.is_integer or launch.kernel.fixpipe is not None
        most = self.slices if self.slices and out.bits < 32 else 1
        if self.slices is None and is_written and (out.name in arch.atomics or not self.chip_known):
            chips = [launch.chip] if self.chip_known else CHIPS.values()
            most = launch.kernel.cores or max(chip.cores for chip in chips)
        lengths = (align(ceil_div(k, count), FRACTAL) for count in range(2, most + 1))
        sums = [NarrowSum(out, length, True) for length in dict.fromkeys(lengths) if length < k]
        may_be_half = "float16" in arch.float_l0c or not self.chip_known
        if adder.accumulator in HALVES:
            sums.append(NarrowSum(adder.accumulator, adder.group, False))
        elif may_be_half and is_written and out.name == launch.dtype.name == "float16":
            sums.append(NarrowSum(out, adder.group, False))
        return sorted(sums, key=lambda each: -each.length)

    def allows(self, way: NarrowSum, out: Format) -> bool:
        """Whether this kernel can sum so, or in the same way with more roundings."""
        return any(
            (each.format, each.atomic) == (way.format, way.atomic) and each.length <= way.length
            for each in self.narrow_sums(out)
        )


def drift_of(adder: Adder, k: int) -> float:
    """What an adder can lose by truncating, as a share of a sum's size."""
    is_plain = adder.rounding != "toward_zero" and not (adder.align_bits or adder.fraction_bits)
    if adder.accumulator.is_integer or is_plain:
        return 0.0
    lost = 2.0**-adder.narrowed.accumulator.fraction_bits
    if adder.align_bits:
        lost += adder.group * 2.0**-adder.align_bits
    return _TRUNCATION_MARGIN * lost * ceil_div(k, adder.group)


def _narrow_adds(total: Sum) -> int:
    """How many terms a tree adds atomically, or in a 16-bit type that it names."""
    if total.has_atomics or getattr(total, "dtype", None) in HALVES:
        return len(total.leaves)
    return 1


def _states(kernel: Kernel, field: str) -> bool:
    return kernel.tiling is not None and field not in kernel.tiling.assumed


def _resolve(
    kernel: Kernel, shape: tuple[int, int, int], dtype: Format, output: Format | None, level: int
) -> Launch:
    if kernel.chip is None and kernel.tiling is None:
        takers = (chip for chip in CHIPS.values() if dtype.name in chip.arch.k_depth)
        kernel = replace(kernel, chip=next(takers, None))
    if kernel.fixpipe and kernel.out_dtype is None and not _states(kernel, "out_dtype"):
        kernel = replace(kernel, out_dtype=output)
    return kernel.resolve(*shape, dtype, max(level, Determinism.DETERMINISTIC))
