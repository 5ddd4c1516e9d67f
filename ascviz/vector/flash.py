"""The compiled loops of attention: what the vector unit does between the Cube's two products."""

from ..sim.native import F32, Tensor, Value, Variable, loop
from .elementary import divide, exp, ln
from .floats import Float
from .row_loops import Peak
from .spans import EXP_LANES, LANES, Span, lanes_below, spans
from .summing import RowSum, scratch_row

# What a row carries from block to block, and the factor for the output that it has so far.
PEAK, TOTAL, RESCALE = range(3)


def weigh(
    work: Float,
    weight_kind: Float,
    mask_kind: Float | None,
    steps: Tensor,
    scratch: Tensor,
    scores: Tensor,
    weights: Tensor,
    state: Tensor,
    mask: Tensor,
    scale: Value,
    masked: Value,
    request_heads: Value,
    first_head: Value,
    first_query: Value,
    queries: Value,
    first_key: Value,
    diagonal: Value,
) -> None:
    """One block of the online softmax: scores[row, key] become weights, and `state` moves on.

    The rows are `queries` for each head in turn, and heads are numbered on through the requests.
    Query i sees no key past i + diagonal. An axis of `mask` that has one entry is repeated.
    """
    row_sum, held = RowSum(steps, scratch_row(scratch, 0), work), scratch_row(scratch, 1)
    scale, masked, keys = work.round(scale.to(F32)), masked.to(F32), scores.shape[1]
    hidden, mask = masked.spread(LANES), mask.shifted(first_key)

    def given_bias(span: Span, mask_row: list[Value]) -> Value:
        if mask_kind is None:
            return hidden.like(0)
        entries = span.load(mask, *mask_row)
        if mask_kind.name == "bool":
            return hidden.like(0).where(entries.equals(0), hidden)
        return work.round(mask_kind.decode(entries).at_least(hidden))

    with loop(scores.shape[0]) as row:
        head, query = _divmod(row, queries)
        place = (*_divmod(first_head + head, request_heads), first_query + query)
        mask_row = [i.at_most(size - 1) for i, size in zip(place, mask.shape, strict=False)]
        seen = first_query + query + diagonal + 1 - first_key
        peak = Peak(row)
        for span in spans(keys):
            score = work.round(work.round(span.load(scores, row)) * scale)
            bias = hidden.where(lanes_below(seen - span.col, LANES), given_bias(span, mask_row))
            score = work.round(score + bias)
            held.store(score, span.col)
            peak.see(span, score)
        old = state.load(PEAK, row)
        new = old.at_least(peak.largest())
        for span in spans(keys, EXP_LANES):
            power = work.round(exp(work.round(held.load(span.col, lanes=EXP_LANES) - new)))
            row_sum.put(span, power)
            span.store(weight_kind.encode(power), weights, row)
        rescale = work.round(exp(work.round(old - new)))
        total = work.round(work.round(rescale * state.load(TOTAL, row)) + row_sum.total())
        for field, value in ((PEAK, new), (TOTAL, total), (RESCALE, rescale)):
            state.store(value, field, row)


def accumulate(work: Float, state: Tensor, products: Tensor, sums: Tensor) -> None:
    """sums = sums * rescale + products, unfused."""
    with loop(sums.shape[0]) as row:
        rescale = state.load(RESCALE, row)
        for span in spans(sums.shape[1]):
            kept = work.round(span.load(sums, row) * rescale)
            span.store(work.round(kept + work.round(span.load(products, row))), sums, row)


def normalise(kind: Float, state: Tensor, sums: Tensor, out: Tensor) -> None:
    with loop(sums.shape[0]) as row:
        total = state.load(TOTAL, row)
        for span in spans(sums.shape[1]):
            span.store(kind.encode(divide(span.load(sums, row), total)), out, row)


def merge(kind: Float, states: Tensor, sums: Tensor, out: Tensor) -> None:
    """Flash decoding: join some rows' pieces by their log-sum-exps. This uses up `sums`."""
    pieces, rows, width = sums.shape

    def log_sum(piece: Value | int, row: Value) -> Value:
        return states.load(piece, PEAK, row) + ln(states.load(piece, TOTAL, row))

    with loop(rows) as row:
        peak = Variable(log_sum(0, row))
        with loop(pieces) as piece:
            peak.set(peak.get().at_least(log_sum(piece, row)))
        total = Variable(peak.get().like(0))
        with loop(pieces) as piece:
            total.set(total.get() + exp(log_sum(piece, row) - peak.get()))
        whole = peak.get() + ln(total.get())
        with loop(pieces) as piece:
            share, own_total = exp(log_sum(piece, row) - whole), states.load(piece, TOTAL, row)
            for span in spans(width):
                term = divide(span.load(sums, piece, row), own_total) * share
                joined = (span.load(sums, 0, row) + term).where(piece.equals(0), term)
                span.store(joined, sums, 0, row)
        for span in spans(width):
            span.store(kind.encode(span.load(sums, 0, row)), out, row)


def _divmod(x: Value, y: Value) -> tuple[Value, Value]:
    return x // y, x - (x // y) * y
