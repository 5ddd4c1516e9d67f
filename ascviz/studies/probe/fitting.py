"""`av.probe`: from a device's outputs to the models that give them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from ...errors import AscvizError
from ...hardware import Array, Format, FormatLike, as_array, get_format, to_float64
from ...origin import recorded
from ...progress import track
from ...sim import Adder, arithmetic_of
from ...verdicts.compare import holds
from .experiments import ACCUMULATORS
from .models import Surround, adders, same_values, surrounds
from .result import Calibration
from .search import ModelSearch
from .suite import DEFAULT_DEPTH, FRESH, SIDE, Suite, build_suite

_HF32_OFF = "The inputs were not narrowed, so HF32 seems to be off."
_VARIES = "It gave two different results for the same inputs. Turn determinism on."
_FAR = "Its outputs are not even near a @ b. Check types, transposes and layouts."
_OUTSIDE = (
    "Either its adder does something that av.Arithmetic cannot describe, or its kernel splits or "
    "reorders K, which a smaller k may get past."
)


@recorded("probe")
def probe(
    black_box: Callable[[Array, Array], object],
    dtype: FormatLike = "float16",
    *,
    k: int = DEFAULT_DEPTH,
    seed: int | None = 0,
) -> Calibration:
    """Measure how a device adds: group size, accumulator, rounding, alignment and subnormals.

    Designed inputs rule out every `av.Arithmetic` that the device is not. The model that remains
    is then checked on fresh random inputs. If none passes, the result says so, and its
    `arithmetic` is None. For a device on another machine, use `av.write_probe`.

    Args:
        black_box: Returns a @ b as the device computes it, as an array or a CPU torch tensor in
            float32, float16 or bfloat16. It gets about 40 pairs of NumPy arrays, 32 x k and k x 32.
        dtype: The input type: float16, bfloat16, float32 (HF32 is detected), FP8 or HiFloat8.
        k: The K of every call. Groups of up to k - 2 products, and at most 256, can be told apart.
        seed: Draws the random inputs.

    Example:
        >>> hopper = av.Kernel(arithmetic="hopper")
        >>> probe(lambda a, b: av.matmul(a, b, hopper)).arithmetic.align_bits
        25
    """
    if not callable(black_box):
        raise AscvizError(
            f"black_box must be a function of (a, b), not a {type(black_box).__name__}. "
            "For a file of results from a device, use av.read_probe."
        )
    suite = build_suite(dtype, k, seed)
    outputs = []
    for a, b in track(zip(suite.a, suite.b, strict=True), "Probing", len(suite.a)):
        # Elements off the diagonal pair unrelated experiments, and may overflow.
        with np.errstate(over="ignore", invalid="ignore"):
            c = as_array(black_box(a.copy(), b.copy()), "What black_box returns")
        if c.shape != (SIDE, SIDE):
            raise AscvizError(
                f"black_box returned shape {c.shape} for {a.shape} times {b.shape}. "
                "It must return a @ b."
            )
        outputs.append(c.copy())
    return fit(suite, to_float64(np.stack(outputs)), get_format(outputs[0].dtype))


def fit(suite: Suite, outputs: Array, out_dtype: Format) -> Calibration:
    """Find the models that give a suite's outputs, which are float64 values of `out_dtype`."""
    answers, searches = suite.answers(outputs), []
    repeats = bool(same_values(outputs[-1], outputs[-2]).all())
    for surround in track(surrounds(suite.dtype, _output_types(outputs, out_dtype)), "Fitting"):
        searches.append(search := ModelSearch(suite, answers, surround))
        if repeats and (fitting := _checked(search.survivors(), suite, outputs, surround)):
            is_off = suite.dtype.name == "hf32" and not surround.hf32
            return _report(suite, outputs, search, fitting[0], fitting, _HF32_OFF if is_off else "")
    if not repeats or _is_far(suite, outputs):
        # The closest adder would mean nothing, so the default one stands in.
        default = replace(adders(saturate=False)[0], group=16)
        return _report(suite, outputs, searches[0], default, [], _FAR if repeats else _VARIES)
    # Finding the closest adder is slow, so the first one found picks the surroundings.
    adder = searches[0].closest()
    search = max(searches, key=lambda each: each.hits(adder))
    adder = adder if search is searches[0] else search.closest()
    return _report(suite, outputs, search, adder, [], _OUTSIDE)


def _output_types(outputs: Array, stated: Format) -> list[Format]:
    """The stated type, and any narrower one that the outputs may have been widened from."""
    if stated not in ACCUMULATORS and stated.name != "float64":
        raise AscvizError(
            f"The outputs are {stated}, which shows too little of a sum. "
            "Have the device return float32, float16 or bfloat16."
        )
    if stated.bits == 16:
        return [stated]
    single, *halves = ACCUMULATORS
    return [single, *(half for half in halves if holds(half, outputs))]


def _is_far(suite: Suite, outputs: Array) -> bool:
    call = suite.fresh[FRESH.index("normal")]
    exact = to_float64(suite.a[call]) @ to_float64(suite.b[call])
    return not np.abs(outputs[call] - exact).mean() < np.abs(exact).mean() / 2


def _checked(found: list[Adder], suite: Suite, outputs: Array, surround: Surround) -> list[Adder]:
    """The adders that also give every output of the random calls."""
    passes = cache(lambda adder: surround.agreement(adder, suite, outputs).all())
    # Groups that take the whole of K all do the same.
    return [each for each in found if passes(replace(each, group=min(each.group, suite.depth)))]


def _report(
    suite: Suite, outputs: Array, search: ModelSearch, adder: Adder, fitting: list[Adder], note: str
) -> Calibration:
    return Calibration(
        search.surround.kernel(adder),
        tuple(map(arithmetic_of, fitting)),
        suite.answers(outputs),
        search.predictions(adder),
        search.surround.agreement(adder, suite, outputs),
        search.surround,
        (note,) if note else (),
        suite,
    )
