"""What the user has said about the kernel, and what that leaves open."""

from dataclasses import dataclass, replace

from ...errors import TilingError
from ...hardware import CHIPS, Format
from ...schedule import Atomic, Determinism, Schedule, build_schedule, check_level
from ...sim import Kernel, Launch, check_kernel

# More K slices than any chip has cores.
_MOST_SLICES = 64


@dataclass(frozen=True)
class Setup:
    """A kernel as far as it is known.

    Attributes:
        launch: The kernel with everything inherited, and its atomic adds put in order.
        schedule: The tiles and cores, if the user gave them. Our planner's would name wrong cores.
        slices: The most atomic adds that an output gets, or None if the split was left open.
        accumulator_known: False if neither a chip nor an accumulator was named.
        output_known: Whether the output type was named.
    """

    launch: Launch
    schedule: Schedule | None
    slices: int | None
    accumulator_known: bool
    output_known: bool
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        kernel: object,
        shape: tuple[int, int, int],
        dtype: Format,
        output: Format | None,
        determinism: int | None,
    ) -> "Setup":
        given, level = check_kernel(kernel), check_level(determinism)
        tiling = given.tiling
        try:
            launch = _resolve(given, shape, dtype, output, level)
        except TilingError as error:
            if tiling is None:
                raise
            # The device ran something, so the numbers can still be judged.
            bare = Kernel(given.chip or tiling.chip, given.out_dtype, hf32=given.hf32)
            judged = cls.of(replace(bare, overflow=given.overflow), shape, dtype, output, level)
            return replace(judged, schedule=build_schedule(tiling), notes=(str(error),))

        is_drawn = tiling is not None or given.kind == "custom"
        slices = None
        if is_drawn or isinstance(given.split_k, int) or not launch.chip.arch.atomics or level:
            sums = (region.sum for region in replace(launch, level=level).regions)
            slices = max(len(x.terms) if isinstance(x, Atomic) else 1 for x in sums)
        return cls(
            launch,
            launch.schedule if is_drawn else None,
            slices,
            accumulator_known=bool(given.chip or given.arithmetic or _states(given, "chip")),
            output_known=bool(given.out_dtype or _states(given, "out_dtype")),
        )

    def roundings_allowed(self, format: Format) -> int:
        """How often this kernel may round a sum to a 16-bit format."""
        launch = self.launch
        half_l0c = not self.accumulator_known or "float16" in launch.chip.arch.float_l0c
        if format == launch.adder.accumulator:
            return launch.k
        # A bias or a residual may be added after the conversion.
        adds = max(2, self.slices or _MOST_SLICES)
        if half_l0c and format.name == launch.dtype.name == "float16":
            return adds + launch.k // launch.adder.group
        return adds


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
