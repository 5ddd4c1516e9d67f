"""Slow, obvious models of the vector unit's operators. They share no code with the product."""

import math
from decimal import Context, Decimal

import ml_dtypes
import numpy as np

F16, BF16, F32 = np.float16, ml_dtypes.bfloat16, np.float32
ONE = F32(1)


def cast(values, dtype, ties_away=False):
    """Round float32 values to a type, and give them back as float32."""
    values = np.asarray(values, F32)
    if ties_away and dtype != F32:
        info, wide = ml_dtypes.finfo(dtype), values.astype(float)
        step = 2.0 ** (np.maximum(np.frexp(wide)[1] - 1, info.minexp) - info.nmant)
        values = np.copysign(np.floor(np.abs(wide) / step + 0.5) * step, wide)
    with np.errstate(over="ignore"):
        return values.astype(dtype).astype(F32)


def _correctly_rounded(quick, slow, values):
    """The host's float64 function, and 50 digits wherever that lies near a float32 tie."""
    values = np.asarray(values, F32)
    with np.errstate(over="ignore"):
        near = quick(values.astype(float))
        low, high = (np.array(near * (1 + side * 2.0**-48), F32) for side in (-1, 1))
    for place in map(tuple, np.argwhere((low != high) & ~np.isnan(low))):
        tie = Decimal((float(low[place]) + float(high[place])) / 2)
        if abs(slow(Decimal(float(values[place])))) > abs(tie):
            low[place] = high[place]
    return low


def exp(values):
    return _correctly_rounded(np.exp, Context(50).exp, values)


def ln(values):
    return _correctly_rounded(np.log, Context(50).ln, values)


# Orders take a list of terms. A term may be an array: one value for each row.
def sequential(terms):
    return sum(terms[1:], terms[0])


def tree(terms):
    while len(terms) > 1:
        terms = [sequential(terms[i : i + 2]) for i in range(0, len(terms), 2)]
    return terms[0]


def trees(terms, width=64):
    return [tree(terms[i : i + width]) for i in range(0, len(terms), width)]


def repeats(terms):
    return sequential(trees(terms, 256 // terms[0].itemsize))


def lanes(terms):
    return tree([sequential(terms[lane::64]) for lane in range(min(64, len(terms)))])


def fold_step(terms):
    half = 1
    while 2 * half < len(terms):
        half *= 2
    return [sequential(terms[i::half]) for i in range(half)]


def fold(terms, until=1):
    while len(terms) > until:
        terms = fold_step(terms)
    return tree(terms)


def fold64(terms):
    return fold(terms, 64)


def fold1(terms):
    return fold64(trees(fold_step(terms), 256 // terms[0].itemsize))


def total(order, matrix, chunk=None):
    """Each row's sum, as a column."""
    terms = list(matrix.T)
    chunk = chunk or len(terms)
    return sequential([order(terms[i : i + chunk]) for i in range(0, len(terms), chunk)])[:, None]


def _chunk(length, limit):
    return math.ceil(math.ceil(length / math.ceil(length / limit)) / 16) * 16


def softmax(x):
    wide = x.astype(F32)
    powers = exp(wide - wide.max(axis=1, keepdims=True))
    return (powers / total(fold1, powers)).astype(x.dtype)


def rms_norm(x, gamma, eps, chip, dtype=None):
    dtype, wide, length = dtype or x.dtype, x.astype(F32), x.shape[1]
    limit, r = 10240 if dtype == F32 else 12288, F32(1 / length)
    if chip == "950":
        rstd = 1 / np.sqrt((total(fold1, wide * wide) * r + F32(eps)).astype(float))
        return (wide * rstd.astype(F32) * gamma.astype(F32)).astype(dtype)
    chunk = _chunk(length, limit) if length > limit else None
    squares = total(lanes if length <= 2000 else fold64, wide * wide, chunk)
    unit = wide * (ONE / np.sqrt(squares * r + F32(eps)))
    return ((cast(unit, dtype) if chip == "910A" else unit) * gamma.astype(F32)).astype(dtype)


def add_rms_norm(x1, x2, gamma, eps, chip):
    dtype, (rows, length) = x1.dtype, x1.shape
    unrounded = x1.astype(F32) + x2.astype(F32)
    z = squared = normalised = cast(unrounded, dtype)
    if chip == "950":
        return rms_norm(unrounded, gamma, eps, chip, dtype), z.astype(dtype)
    chunk = None
    if length > (10240 if dtype == F32 else 12288):
        chunk = _chunk(length, 9696 if dtype == F32 else 12096)
        squared = unrounded if dtype == BF16 else z
    elif dtype == BF16 and length > 2000 and rows > 48:
        squared = normalised = unrounded
    rstd = ONE / np.sqrt(total(lanes, squared * squared * F32(1 / length), chunk) + F32(eps))
    return (cast(normalised * rstd, dtype) * gamma.astype(F32)).astype(dtype), z.astype(dtype)


def layer_norm(x, gamma, beta, eps, chip):
    wide, r, order = x.astype(F32), F32(1 / x.shape[1]), tree if chip == "950" else repeats
    d = wide - total(order, wide * r)
    y = d * (ONE / np.sqrt(total(order, d * d * r) + F32(eps))) * gamma.astype(F32)
    return cast(y + beta.astype(F32), x.dtype, x.dtype == BF16 and chip != "950").astype(x.dtype)


def cube(a, b, group):
    """Exact sums of groups of products, each added to a float32 accumulator with one rounding."""
    out = np.zeros((len(a), b.shape[1]), F32)
    for row, col in np.ndindex(out.shape):
        products = (a[row].astype(float) * b[:, col].astype(float)).tolist()
        for start in range(0, len(products), group):
            terms = [float(out[row, col]), *products[start : start + group]]
            near = math.fsum(terms)
            # Round to odd, so that the second rounding is harmless.
            if (lost := math.fsum([*terms, -near])) and not np.float64(near).view(np.int64) & 1:
                near = math.nextafter(near, math.copysign(math.inf, lost))
            out[row, col] = near
    return out


def attend(q, k, v, bias, scale, recipe="inference", cuts=()):
    """One tile of one head. `bias` is float32, and -inf where a key is hidden."""
    dtype, away = q.dtype, recipe == "training"
    work = F16 if recipe == "high_performance" else F32
    hidden = {"inference": -3e38, "high_performance": -6e4, "training": np.finfo(F32).min}[recipe]
    size, group = 1024 if away else 512, 4 if dtype == F32 else 16
    bias, pieces = np.maximum(bias, F32(hidden)).astype(work), []
    for first, last in zip((0, *cuts), (*cuts, len(k)), strict=True):
        for start in range(first, last, size):
            keys = slice(start, min(start + size, last))
            s = cube(q, k[keys].T, group).astype(work) * work(F32(scale)) + bias[:, keys]
            peak = s.max(axis=1, keepdims=True)
            if start == first:
                m, el, o = peak, work(0), work(0)
            new = np.maximum(m, peak)
            a, e, m = exp(m - new).astype(work), exp(s - new).astype(work), new
            whole = e.shape[1] in (256, 512)
            el = a * el + total(tree if whole else lambda terms: sequential(trees(terms)), e)
            o = o * a + cube(cast(e, dtype, away), v[keys], group).astype(work)
        pieces.append((o / el, m + ln(el)))
    out = pieces[0][0]
    if cuts:
        top = np.max([s for _, s in pieces], axis=0)
        z = top + ln(sequential([exp(s - top) for _, s in pieces]))
        out = sequential([exp(s - z) * o for o, s in pieces])
    return cast(out, dtype, away).astype(dtype)


def attention(q, k, v, mask=None, causal=False, kv_lengths=None, recipe="inference", cuts=None):
    """`cuts` maps (request, KV head) to the keys at which flash decoding starts a piece."""
    out = np.zeros((*q.shape[:3], v.shape[3]), q.dtype)
    bias = np.zeros((*q.shape[:3], k.shape[2]), F32)
    if mask is not None:
        bias += np.where(mask, 0, -np.inf).astype(F32) if mask.dtype == bool else mask.astype(F32)
    for b, h in np.ndindex(q.shape[:2]):
        length, shared = kv_lengths[b] if kv_lengths else k.shape[2], h * k.shape[1] // q.shape[1]
        past = length - q.shape[2]
        for i in range(q.shape[2] if causal else 0):
            bias[b, h, i, past + i + 1 :] = -np.inf
        for top in range(0, q.shape[2], 128):
            rows, stop = slice(top, top + 128), min(past + top + 128, length) if causal else length
            out[b, h, rows] = attend(
                *(q[b, h, rows], k[b, shared, :stop], v[b, shared, :stop], bias[b, h, rows, :stop]),
                *(1 / math.sqrt(q.shape[3]), recipe, (cuts or {}).get((b, shared), ())),
            )
    return out


def same_bits(actual, expected):
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(*(x.view(f"u{x.itemsize}") for x in (actual, expected)))


def normal(rng, dtype, *shape):
    return rng.standard_normal(shape).astype(dtype)
