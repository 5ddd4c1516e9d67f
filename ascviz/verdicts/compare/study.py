"""`av.compare`."""

import math

import numpy as np

from ...errors import AscvizError, check_flag, check_int
from ...hardware import Format, FormatLike, get_format
from ...origin import recorded
from ...schedule import Schedule, build_schedule
from ...tiling import Tiling
from .blocks import Sides
from .comparison import Basis, Comparison, elements_at, limit_notes
from .judging import Excess, excess_over, survey
from .observed import check_same_order, shape_of, stored
from .precision import Coarser, coarser_type
from .standards import ROW_SCALED
from .tolerance import RTOL, DefaultStandard, column_factors

# A result copies its sides, since callers reuse their buffers, but only up to this many bytes for
# each element. A side that it shares can change the picture later, never the verdict.
_COPIED_BYTES = 12


@recorded("compare")
def compare(
    actual: object,
    golden: object,
    benchmark: object = None,
    *,
    standard: str | None = None,
    tiling: object = None,
    dtype: FormatLike | None = None,
    k: int | None = None,
    partial: bool = False,
) -> Comparison:
    """Measure an output against a golden, and say whether it passes.

    By default every element must be within a tolerance that follows the size of its row in the
    golden, so the verdict is the same at any scale. Where a dump's text lost bits, a value counts
    as the closest one that prints the same. An inf or NaN agrees only with the same in the golden,
    or with a golden that overflows the output type.

    Args:
        actual: The device's output: an array, a masked array, a CPU torch tensor or a dump
            record. Flat data and records take the golden's shape, which L1 and L0C records need.
        golden: The reference, best in higher precision.
        benchmark: The same computation in the same precision on a CPU or GPU. The output may
            then be twice as far off as it is. It also adds the three ratio standards.
        standard: The default is "row_scaled", or "exact" for integers and 4-bit types. The
            vendor's are "mixed_tolerance", "mere_mare", "dual_hundredth", "dual_thousandth",
            "dual_ten_thousandth", "verify_result", "verify_result_strict", "close", "catlass",
            "ulp", "cosine", "one_code", "ratio_l0", "ratio_l1" and "ratio_l2".
        tiling: A Tiling or Schedule. It draws the tile grid and names each element's cores.
        dtype: The type whose limits apply. "hf32" has its own. Without it, they are the output's,
            and "row_scaled" takes a coarser type that either side has or was widened from.
        k: The matmul's K, which "catlass" needs. A tiling gives it too.
        partial: Let a pass leave out absent cells. Otherwise they make it inconclusive.

    Returns:
        A `Comparison`, true if it passed. `.checks` has the verdict of every standard.

    Example:
        >>> compare(np.float16([1, 2, 3]), np.array([1, 2, 3.5])).outcome
        'fail'
    """
    schedule, partial = _schedule(tiling), check_flag("partial", partial)
    sides = _sides(actual, golden, benchmark, _common_shape(actual, golden, schedule))
    format = sides.actual.format if dtype is None else get_format(dtype)
    if k is not None:
        k = check_int("k", k)
    elif schedule:
        k = schedule.k

    with np.errstate(all="ignore"):
        found, coarser = survey(sides, format, k, _tolerance(sides, format)), None
        if not found.tally.output.compared:
            raise AscvizError(
                "No element is present on every side, so there is nothing to compare."
            )
        if found.excess and found.excess.beyond and dtype is None:
            found.excess, coarser = _at_coarser_type(sides, found.excess)
        doubt = (found.excess.doubt if found.excess else "") or _lost_in_rounding(sides, format)

    excess, tally = found.excess, found.tally
    tolerance = excess.tolerance if excess else None
    furthest = (
        elements_at(sides, excess.suspects, excess.tolerance.format, schedule) if excess else ()
    )
    result = Comparison(
        standard=ROW_SCALED if excess else "exact",
        checks=found.checks(),
        metrics=tally.output.metrics,
        benchmark=None if benchmark is None else tally.benchmark.metrics,
        worst=elements_at(sides, found.worst.places, format, schedule),
        furthest=furthest,
        dtype=format,
        schedule=schedule,
        partial=partial,
        notes=limit_notes(tally.output.compared, math.prod(sides.shape), found.slack)
        + _input_notes(excess, tally.output.compared),
        _basis=Basis(sides, tolerance, k, coarser, doubt),
    )
    return result if standard is None else result.under(standard)


def _tolerance(sides: Sides, format: Format) -> DefaultStandard | None:
    if format.name not in RTOL:
        return None
    # Only values that were rounded to a type get the room that its subnormals need.
    was_rounded = format == sides.actual.format or sides.actual.fits(format)
    return DefaultStandard(
        format, format if was_rounded else sides.actual.format, column_factors(sides)
    )


def _input_notes(excess: Excess | None, compared: int) -> tuple[str, ...]:
    """For a float32 output that misses nearly everywhere, by what 16-bit inputs lose."""
    if not excess or excess.tolerance.format.name != "float32" or 2 * excess.beyond < compared:
        return ()
    if excess.furthest.values.max() > RTOL["bfloat16"] / RTOL["float32"]:
        return ()
    return ("HF32, or a golden from inputs not yet rounded to 16 bits, gives errors of this size.",)


def _lost_in_rounding(sides: Sides, format: Format) -> str:
    """Why it says little that the output is the golden, rounded to its type."""
    actual, golden = sides.actual, sides.golden
    if not any(x.any() for x in actual.chunks()) and any(x.any() for x in golden.chunks()):
        return f"the golden is too small for {format}, so an unwritten output passes too"
    # No kernel rounds fractions to int64, but text with no decimals is read as that.
    if format.is_integer and format.bits == 64 and any((x % 1).any() for x in golden.chunks()):
        return "the output has whole numbers and the golden fractions, as if printing lost them"
    return ""


def _at_coarser_type(sides: Sides, failed: Excess) -> tuple[Excess, Coarser | None]:
    """Judge again, if a side is less precise than the output's type says."""
    if coarser := coarser_type(sides):
        tolerance = DefaultStandard(coarser.format, coarser.format, failed.tolerance.columns)
        again = excess_over(sides, tolerance)
        if coarser.is_proved or not again.beyond:
            return again, coarser
    return failed, None


def _sides(actual: object, golden: object, benchmark: object, shape: tuple[int, ...]) -> Sides:
    if len(shape) == 1:
        check_same_order(actual, golden, benchmark)
    given = {"actual": actual, "golden": golden}
    if benchmark is not None:
        given["benchmark"] = benchmark
    sides, held = [], 0
    for name, source in given.items():
        side = stored(source, name, shape)
        held += side.array.itemsize
        sides.append(side.flat(copy=held <= _COPIED_BYTES))
    return Sides(shape, *sides)


def _schedule(tiling: object) -> Schedule | None:
    if tiling is None or isinstance(tiling, Schedule):
        return tiling
    if isinstance(tiling, Tiling):
        return build_schedule(tiling)
    raise AscvizError(f"tiling must be a Tiling or a Schedule, not {type(tiling).__name__}.")


def _common_shape(actual: object, golden: object, schedule: Schedule | None) -> tuple[int, ...]:
    if schedule:
        return schedule.m, schedule.n
    return max(shape_of(golden, "golden"), shape_of(actual, "actual"), key=len) or (1,)
