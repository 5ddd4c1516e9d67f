"""How often `.diagnose` is right about norms, softmax, sums, attention and custom functions."""

import random
from collections import Counter

import torch
from torch.nn import functional

from ascviz import ops
from benchmarks.harness import Row
from yardsticks import layer_kernels as kernels

SEED = 2027
# A slip counts as a fault where it moves an output by this many times the worst error that the
# same kernel makes without it, in that row.
BEYOND_ROUNDING = 4


def _rows(rng, dtype):
    """Rows of activations with gains: real, or random at some scale."""
    if rng.random() < 0.4:
        x, gamma = rng.choice(kernels.real_activations()[0])
        x = x[: rng.choice([1, 24, 60])]
        # Real outliers overflow float16's squares, in any kernel that keeps them in that type.
        return (x / 256 if dtype == torch.float16 else x).to(dtype), gamma.to(dtype)
    shape = rng.choice([1, 7, 40]), rng.choice([50, 200, 777, 1024, 3000, 4100])
    x = rng.choice([torch.randn, torch.randn, torch.rand, torch.ones])(shape)
    return (x * rng.choice([0.01, 0.3, 1, 9])).to(dtype), (1 + torch.randn(shape[1]) / 4).to(dtype)


def _norm(rng, dtype, inner, block):
    (x, gamma), eps = _rows(rng, dtype), rng.choice([1e-6, 1e-5])
    kind, beta = rng.choice([ops.rms_norm, ops.add_rms_norm, ops.layer_norm]), None
    args, stock = (x, gamma, eps), lambda: functional.rms_norm(x, gamma.shape, gamma, eps)
    if kind is ops.layer_norm:
        beta = torch.randn_like(gamma) / 4
        args = x, gamma, beta, eps
        stock = lambda: functional.layer_norm(x, gamma.shape, gamma, beta, eps)  # noqa: E731
    elif kind is ops.add_rms_norm:
        args = x, x.roll(1, 1), gamma, eps
        x = args[0] + args[1]

    def own(slip):
        return kernels.norm(x, gamma, beta, eps, inner, block, slip)

    return kind, args, stock, own, kernels.NORM_SLIPS


def _softmax(rng, dtype, inner, block):
    x = _rows(rng, dtype)[0]

    def own(slip):
        return kernels.softmax(x, inner, block, slip)

    return ops.softmax, (x,), lambda: x.softmax(-1), own, kernels.SOFTMAX_SLIPS


def _attention(rng, dtype, inner, block):
    if rng.random() < 0.4:
        q, k, v = rng.choice(kernels.real_activations()[1])
    else:
        keys, dim = rng.choice([33, 150, 300, 700]), rng.choice([32, 64, 80])
        q, k, v = (torch.randn(2, heads, keys, dim) for heads in (4, 2, 2))
        q, v = q * rng.choice([0.1, 1, 3]), v * rng.choice([1e-3, 1]) + rng.choice([0, 0, 1e-3])
    q = q[:, :, -rng.choice([1, 20, 150]) :]
    (q, k, v), causal = (x.to(dtype) for x in (q, k, v)), rng.random() < 0.6

    def stock():
        if inner == dtype:
            return kernels.eager_attention(q, k, v, causal)
        seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool)
        mask = seen.tril(k.shape[2] - q.shape[2]) if causal else None
        return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    def own(slip):
        return kernels.attention(q, k, v, causal, inner, block, slip)

    return ops.attention, (q, k, v, None, causal), stock, own, kernels.ATTENTION_SLIPS


def _all_reduce(rng, dtype, inner, block):
    x, count = _rows(rng, dtype)[0], rng.choice([2, 3, 8, 16])
    tensors = [x.roll(7 * rank, 1) / 2 for rank in range(count)]
    order = rng.sample(range(count), count)

    def own(slip):
        return kernels.all_reduce(tensors, order, slip)

    return ops.all_reduce, (tensors,), lambda: torch.stack(tensors).sum(0), own, kernels.RANK_SLIPS


def _reduce_sum(rng, dtype, inner, block):
    x = _rows(rng, dtype)[0]

    def own(slip):
        return kernels.reduce_sum(x, block, slip)

    return ops.reduce_sum, (x,), lambda: x.sum(-1), own, kernels.SUM_SLIPS


FAMILIES = (_norm, _norm, _attention, _attention, _attention, _softmax, _all_reduce, _reduce_sum)
REFERENCES = {
    ops.rms_norm: lambda x, gamma, eps: functional.rms_norm(x, gamma.shape, gamma, eps),
    ops.layer_norm: lambda x, *rest: functional.layer_norm(x, x.shape[-1:], *rest),
    ops.softmax: lambda x: x.softmax(-1),
}


def cases(seed, count, faulty):
    """Each case's description, operator, arguments, output and true cause."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    while count:
        dtype = rng.choice([torch.float16, torch.bfloat16, torch.bfloat16, torch.float32])
        inner, block = rng.choice([torch.float32, torch.float32, dtype]), rng.choice([32, 64, 128])
        operator, args, stock, own, slips = rng.choice(FAMILIES)(rng, dtype, inner, block)
        slip = rng.choice(list(slips)) if faulty else None
        output = own(slip) if faulty or rng.random() < 0.5 else stock()
        if faulty and not _is_beyond_rounding(output, own(None), operator.exact(*args)):
            continue
        count -= 1
        shape = tuple(output.shape)
        said = f"{operator!r} {shape} {dtype}, inner {inner}, block {block}, slip {slip}"
        yield said, operator, args, output, slips.get(slip)


def _is_beyond_rounding(faulty, correct, exact):
    exact = exact[0] if isinstance(exact, tuple) else exact
    rounding = torch.maximum(
        (correct - exact).abs(), exact.abs() * torch.finfo(faulty.dtype).eps / 2
    )
    moved = (faulty.double() - correct.double()).abs().nan_to_num(torch.inf)
    return bool((moved > BEYOND_ROUNDING * rounding.amax(-1, keepdim=True)).any())


def score(seed=SEED, count=500, report=lambda *_: None):
    tally = Counter()
    for faulty in (False, True):
        for said, operator, args, output, cause in cases(seed + faulty, count, faulty):
            found = operator.diagnose(*args, actual=output, partial=True)
            tally[faulty, found.verdict] += 1
            tally["named"] += faulty and found.cause == cause
            tally["misnamed"] += faulty and found.cause not in (cause, "unknown", None)
            if found.cause != cause or found.verdict == "inconclusive":
                report(said, found)
            if operator in REFERENCES:
                found = ops.custom(REFERENCES[operator]).diagnose(*args, actual=output)
                tally["custom", faulty] += 1
                tally["custom", faulty, found.verdict] += 1
                if found.verdict != ("fault" if faulty else "rounding"):
                    report(f"custom {said}", found)
    return tally


def run():
    count = 500
    tally = score(count=count)
    yield Row(
        f"Layer operators: of {count} correct outputs, called a fault",
        tally[False, "fault"],
        "",
        at_most=0,
    )
    yield Row("... called inconclusive", tally[False, "inconclusive"], "")
    yield Row(f"... of {count} faults, found", 100 * tally[True, "fault"] / count, "%", at_least=98)
    yield Row("... named", 100 * tally["named"] / count, "%", at_least=85)
    yield Row("... given another cause", 100 * tally["misnamed"] / count, "%")
    correct, faults = tally["custom", False], tally["custom", True]
    yield Row(
        f"custom: of {correct} correct outputs, called a fault",
        tally["custom", False, "fault"],
        "",
        at_most=0,
    )
    yield Row(f"... of {faults} faults, found", 100 * tally["custom", True, "fault"] / faults, "%")
