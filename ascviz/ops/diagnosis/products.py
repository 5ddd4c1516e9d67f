"""The matmul operators, stated in the terms of `av.diagnose`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...hardware import FORMATS, Array, Format, Matrix, cast
from ...verdicts.causes import ADVICE, Cause
from ...verdicts.diagnose import Diagnosis, diagnose, diagnose_product
from ..cube import output_format
from ..grouped import GroupedMatmul
from ..judging import judge
from ..matmuls import BatchMatmul, Linear
from ..operation import Context
from ..quantized import QuantMatmul, WeightQuantMatmul
from .scale_groups import groups_used, in_words

# The share of the outputs that two atomic adds move, and so the least that allowing them excuses.
_EXCUSED = 0.25


def _settings(output: Format, context: Context, partial: bool) -> dict[str, Any]:
    kernel = replace(context.kernel, out_dtype=output_format(context.kernel, output))
    return {"kernel": kernel, "determinism": context.level, "partial": partial}


def _unfolded(x: Matrix, lead: tuple[int, ...]) -> Matrix:
    return x.reshape(*lead, x.shape[-1]) if isinstance(x, np.ndarray) else x


def _kindest(readings: Iterable[Diagnosis]) -> Diagnosis:
    """Of the verdicts under each legitimate recipe, the one whose recipe fits best."""
    others = []
    for diagnosis in readings:
        if diagnosis and not diagnosis.assumed:
            return diagnosis
        others.append(diagnosis)

    def misfit(diagnosis: Diagnosis) -> tuple[bool, float]:
        # Under the wrong recipe, the other one's roundings look like atomic adds.
        excused = _EXCUSED * diagnosis.due if diagnosis.assumed else 0
        count = int(np.count_nonzero(diagnosis.suspect)) + excused
        return count > _EXCUSED * diagnosis.due and diagnosis.cause == "unknown", count

    return min(others, key=misfit)


@judge.register
def _(call: Linear, actual: object, context: Context, partial: bool) -> Diagnosis:
    x, settings = _unfolded(call.x, call.lead), _settings(call.output, context, partial)
    return diagnose_product(
        x, call.b, actual, bias=call.bias, activation=call.activation, ranks=call.ranks, **settings
    )


@judge.register
def _(call: BatchMatmul, actual: object, context: Context, partial: bool) -> Diagnosis:
    return diagnose(call.a, call.b, actual, **_settings(call.output, context, partial))


@judge.register
def _(call: GroupedMatmul, actual: object, context: Context, partial: bool) -> Diagnosis:
    return diagnose_product(
        _unfolded(call.x, call.lead),
        call.weight,
        actual,
        b_of_row=call.experts,
        bias=call.bias,
        activation=call.activation,
        **_settings(call.output, context, partial),
    )


@judge.register
def _(call: QuantMatmul, actual: object, context: Context, partial: bool) -> Diagnosis:
    cut = call.fixpipe_scale(output_format(context.kernel, call.output))
    return _kindest(
        diagnose_product(
            _unfolded(call.x, call.lead),
            call.weight,
            actual,
            bias=call.sum_bias,
            scale=scale,
            row_scale=call.pertoken_scale,
            late_bias=call.late_bias,
            activation=call.activation,
            **_settings(call.output, context, partial),
        )
        for scale in ([call.scale] if cut is None else [call.scale, cut])
    )


@judge.register
def _(call: WeightQuantMatmul, actual: object, context: Context, partial: bool) -> Diagnosis:
    found = _dequantizing(call, actual, context, partial)
    if found.verdict != "fault" or len(call.scale) == 1 or call.activation is not None:
        return found
    for moves_offset in (False,) if call.offset is None else (True, False):
        used = groups_used(call, found.evidence, moves_offset)
        if (used == np.arange(len(used))).all():
            continue
        offset = call.offset[used] if moves_offset and call.offset is not None else call.offset
        slipped = replace(call, scale=call.scale[used], offset=offset)
        if _dequantizing(slipped, actual, context, partial):
            name, words, (m, n) = "scale-index", in_words(call, used), found.evidence.suspect.shape
            cause = Cause(name, words, 1.0, ADVICE[name], range(m), range(n))
            return replace(found, cause=name, detail=words, explanations=(cause,), notes=())
    return found


def _dequantizing(
    call: WeightQuantMatmul, actual: object, context: Context, partial: bool
) -> Diagnosis:
    return _kindest(
        diagnose_product(
            _unfolded(x, call.lead),
            weight,
            actual,
            bias=call.bias,
            activation=call.activation,
            **_settings(call.output, context, partial),
        )
        for x, weight in _dequantized_operands(call, context)
    )


def _dequantized_operands(
    call: WeightQuantMatmul, context: Context
) -> Iterator[tuple[Array, Array]]:
    """The weight rounded as the vendor does, rounded once, and never rounded."""
    yield call.x, call.rounded_weight
    unrounded = call.dequantized(FORMATS["float32"])
    if call.x.dtype == np.float16:
        yield call.x, cast(unrounded, call.x.dtype)
    if "float32" in context.chip.arch.k_depth:
        yield cast(call.x, "float32"), unrounded
        if call.is_expanded(context):
            yield call.expanded_rows(), unrounded
