"""Device outputs, correct and faulty, made with NumPy alone."""

from dataclasses import dataclass, field

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn

import ascviz as av

F16, F32, F64 = np.float16, np.float32, np.float64

TYPES = [
    *[(F16, F32), (F16, F16), (bfloat16, F32), (bfloat16, bfloat16), (F32, F32)] * 2,
    *[(np.int8, np.int32), (float8_e4m3fn, F32), (float8_e4m3fn, bfloat16), (F32, F16)],
]
DISTRIBUTIONS = {
    "normal": lambda r, s: r.normal(size=s),
    "small": lambda r, s: r.normal(0, 0.02, s),
    "uniform": lambda r, s: r.uniform(-1, 1, s),
    "positive": lambda r, s: r.uniform(0, 1, s),
    "offset": lambda r, s: r.uniform(1, 3, s),
    "relu": lambda r, s: np.maximum(r.normal(size=s), 0),
    "sparse": lambda r, s: r.normal(size=s) * (r.random(s) < 0.1),
    "heavy": lambda r, s: np.clip(r.standard_t(2.5, s), -60, 60),
    "lognormal": lambda r, s: np.minimum(r.lognormal(-2, 1.5, s), 60),
    "channels": lambda r, s: r.normal(size=s) * 2 ** r.uniform(-6, 2, (s[0], 1)),
    "integers": lambda r, s: r.integers(-4, 5, s).astype(F64),
}
# These defeat the statistics of rounding. They also make different faults give equal outputs.
DEGENERATE = {
    "constant": lambda r, s: np.full(s, r.uniform(0.05, 1)),
    "two values": lambda r, s: r.choice(r.uniform(0.05, 1, 2), s),
    "sorted": lambda r, s: np.sort(r.normal(size=s), axis=1),
    "alternating": lambda r, s: r.uniform(0, 1, s) * (-1) ** np.arange(s[1]),
}


@dataclass
class Case:
    """`kernel` holds what the user tells the diagnosis: the settings of an `av.Kernel`."""

    a: np.ndarray
    b: np.ndarray
    bias: np.ndarray | None
    out: type
    method: str
    slices: int
    seed: int
    label: str
    kernel: dict = field(default_factory=dict)
    actual: np.ndarray | None = None
    cause: str | None = None

    def multiply(self, a=None, b=None, method=None, bias=True):
        """a @ b as this case's device sums it, as float64."""
        a, b = self.a if a is None else a, self.b if b is None else b
        start = np.zeros(b.shape[1]) if self.bias is None or not bias else self.bias.astype(F64)
        if self.out is np.int32:
            return a.astype(F64) @ b.astype(F64) + start
        sums = METHODS[method or self.method](a.astype(F32), b.astype(F32), start.astype(F32), self)
        return sums.astype(self.out).astype(F64)


def blas(a, b, start, case):
    return a @ b + start


def sequential(a, b, start, case):
    total = np.tile(start, (len(a), 1))
    for k in range(len(b)):
        total += a[:, k, None] * b[k]
    return total


def pairwise(a, b, start, case):
    columns = np.ascontiguousarray(b.T)
    return np.stack([(row * columns).sum(axis=1) for row in a]) + start


def pieces(a, b, count):
    length = -(-len(b) // (16 * count)) * 16
    return [a[:, k : k + length] @ b[k : k + length] for k in range(0, len(b), length)]


def split_k(a, b, start, case):
    return sum(pieces(a, b, case.slices), start)


def atomic(a, b, start, case):
    parts = pieces(a, b, case.slices)
    parts[0] += start
    total = np.zeros(parts[0].shape, case.out)
    for index in np.random.default_rng(case.seed).permutation(len(parts)):
        total += parts[index].astype(case.out)
    return total


def half_accumulator(a, b, start, case):
    total = np.tile(start, (len(a), 1)).astype(F16)
    for k in range(0, len(b), 16):
        total = (total + a[:, k : k + 16].astype(F64) @ b[k : k + 16].astype(F64)).astype(F16)
    return total


METHODS = {f.__name__: f for f in (blas, sequential, pairwise, split_k, atomic, half_accumulator)}


def draw(rng, seed, distributions, types=TYPES, square=False, least=1, bias=None):
    """A problem, and a correct way to compute it."""

    def pick(options):
        return options[rng.integers(len(options))]

    sides = [x for x in (1, 2, 7, 16, 17, 32, 33, 48, 64, 64, 80, 100, 128, 128, 200) if x >= least]
    m, n = pick(sides), pick([x for x in sides if x > 2])
    n = m if square else n
    k = int(2 ** rng.uniform(1, 15)) if rng.random() < 0.4 else int(2 ** rng.uniform(5, 12))
    k = min(k, 2**25 // (m * n))
    k = max(16, k // 16 * 16) if rng.random() < 0.5 else k
    dtype, out = pick(types)
    name = pick(list(distributions))
    a, b = distributions[name](rng, (m, k)), distributions[name](rng, (k, n))
    if name in ("sorted", "alternating"):
        b = rng.uniform(0, 1, (k, n))
    if dtype is np.int8:
        a, b = (np.clip(np.rint(x * 40), -127, 127) for x in (a, b))
    elif out is F16:
        a /= 2 ** max(0, np.ceil(np.log2((np.abs(a) @ np.abs(b)).max() / 16000 + 1e-9)))
    methods = ["blas", "sequential", "pairwise", "split_k"]
    methods += ["atomic"] * (out in (F16, bfloat16) and k >= 64)
    methods += ["half_accumulator"] * 2 * (dtype is out is F16)
    method = pick(methods)
    values = None
    if rng.random() < 0.25 if bias is None else bias:
        values = rng.normal(size=n) * np.abs(a).mean() * np.abs(b).mean() * 2 ** rng.uniform(-2, 4)
        kind = np.int32 if dtype is np.int8 else F16 if method == "half_accumulator" else F32
        values = values.astype(kind)
    label = f"{np.dtype(dtype)} to {np.dtype(out)}, {m} x {n} x {k}, {name}, {method}"
    slices = int(rng.integers(2, min(24, max(2, k // 32)) + 1))
    case = Case(a.astype(dtype), b.astype(dtype), values, out, method, slices, seed, label)
    if rng.random() < 0.6:
        chip = "950PR" if dtype is float8_e4m3fn else "910B"
        case.kernel = {"chip": "KirinX90" if method == "half_accumulator" else chip}
        if method in ("atomic", "split_k") and k >= 64:
            length = -(-k // (32 * slices)) * 32 if a.itemsize == 1 else -(-k // (16 * slices)) * 16
            case.kernel["split_k"] = -(-k // length)
    return case


def correct(seed):
    rng = np.random.default_rng([0, seed])
    case = draw(rng, seed, DISTRIBUTIONS | DEGENERATE)
    if case.out is not np.int32 and case.a.itemsize > 1 and rng.random() < 0.08:
        case.a.flat[rng.integers(case.a.size, size=2)] = rng.choice([np.inf, -np.inf, np.nan], 2)
    with np.errstate(all="ignore"):
        case.actual = case.multiply().astype(case.out)
    return case


def coarse(seed):
    """A correct output whose sums were rounded to 16 bits on the way, which the user never says."""
    rng = np.random.default_rng([2, seed])
    while True:
        case = draw(rng, seed, DISTRIBUTIONS | DEGENERATE, [(F16, F16), (bfloat16, bfloat16)])
        if case.method in ("atomic", "half_accumulator"):
            case.kernel, case.actual = {}, case.multiply().astype(case.out)
            return case


def some_tile(rng, shape):
    spans = []
    for size in shape:
        side = 16 * int(rng.choice([1, 1, 2, 4]))
        start = side * int(rng.integers(-(-size // side)))
        spans.append(slice(start, min(start + side, size)))
    return tuple(spans)


def somewhere(rng, good, bad):
    """A fault in the whole output, or in one tile."""
    if rng.random() < 0.6:
        return bad
    tile, mixed = some_tile(rng, good.shape), good.copy()
    mixed[tile] = bad[tile]
    return mixed


def k_tail(rng, case, good):
    k = len(case.b)
    stops = [(k - 1) // unit * unit for unit in (1, 16, 16, 64, 128)]
    stop = int(rng.choice([x for x in stops if x]))
    return somewhere(rng, good, case.multiply(case.a[:, :stop], case.b[:stop]))


def tile_missing(rng, case, good):
    bad = good.copy()
    fill = rng.choice([0, 0, 0, -1, 0 if case.out is np.int32 else np.nan])
    for _ in range(rng.integers(1, 3)):
        bad[some_tile(rng, good.shape)] = fill
    return bad


def tile_copy(rng, case, good):
    bad, (rows, cols) = good.copy(), some_tile(rng, good.shape)
    height, width = bad[rows, cols].shape
    top, left = (16 * rng.integers(x // 16 + 1) for x in np.subtract(good.shape, (height, width)))
    source = np.s_[top : top + height, left : left + width]
    bad[rows, cols] = good[source]
    if rng.random() < 0.25:
        bad[source] = good[rows, cols]
    return bad


def misfolded(matrix, width, as_nz):
    rows, cols = matrix.shape
    padded = np.zeros((-(-rows // 16) * 16, -(-cols // width) * width), matrix.dtype)
    if as_nz:
        padded[:rows, :cols] = matrix
        strips = [padded[:, j : j + width].ravel() for j in range(0, cols, width)]
        return np.concatenate(strips)[: matrix.size].reshape(rows, cols)
    padded.flat[: matrix.size] = matrix.ravel()
    return np.hstack(list(padded.reshape(-1, len(padded), width)))[:rows, :cols]


def layout(rng, case, good):
    as_nz, which = rng.random() < 0.5, rng.integers(5)
    if which == 0:
        return case.multiply(a=misfolded(case.a, 32 // case.a.itemsize, as_nz))
    if which == 1:
        return case.multiply(b=misfolded(case.b, 32 // case.b.itemsize, as_nz))
    tile, bad = some_tile(rng, good.shape) if which == 2 else np.s_[:, :], good.copy()
    bad[tile] = misfolded(good[tile], 16, as_nz)
    return bad


def transposed(rng, case, good):
    which = rng.integers(4)
    if which == 0:
        return case.multiply(a=case.a.T.reshape(case.a.shape))
    if which == 1:
        return case.multiply(b=case.b.reshape(case.b.shape[::-1]).T)
    tile, bad = some_tile(rng, good.shape) if which == 2 else np.s_[:, :], good.copy()
    bad[tile] = good[tile].T.reshape(good[tile].shape)
    return bad


def bias(rng, case, good):
    true, times = case.bias, rng.choice([0, 0, 2, case.slices])
    case.bias = (true.astype(F64) * times).astype(true.dtype)
    bad, case.bias = case.multiply(), true
    return somewhere(rng, good, bad)


def stale_output(rng, case, good):
    if case.kernel.get("split_k") is None:
        case.kernel.pop("chip", None)
    scale = np.sqrt(np.mean(good**2))
    olds = good, good * rng.integers(2, 5), np.ceil(scale), rng.normal(0, scale, good.shape)
    return somewhere(rng, good, good + olds[rng.integers(4)])


def narrowed_inputs(rng, case, good):
    dropped, away = rng.choice([12, 13, 0]), rng.random() < 0.5

    def narrow(x):
        if not dropped:
            return x.astype(F16).astype(F32)
        bits = x.view(np.uint32).astype(np.int64)
        nudge = (1 << dropped - 1) if away else (1 << dropped - 1) - 1 + (bits >> dropped & 1)
        return ((bits + nudge) >> dropped << dropped).astype(np.uint32).view(F32)

    return case.multiply(narrow(case.a), narrow(case.b))


def saturation(rng, case, good):
    gain = 2 ** np.ceil(
        np.log2(65504 / np.quantile(np.abs(good), rng.uniform(0.7, 0.999)) + 1e-9) / 2
    )
    case.a, case.b = ((x.astype(F64) * gain).astype(x.dtype) for x in (case.a, case.b))
    case.method, case.out = "blas", F32
    sums, case.out = case.multiply(), F16
    good[...] = sums.astype(F16)
    return np.clip(sums, -65504, 65504)


def unknown(rng, case, good):
    """A lost stretch of K, a factor, and faults with no name: in an element, a row or a tile."""
    bad, which = good.copy(), rng.integers(6)
    i, j = (rng.integers(size) for size in good.shape)
    scale, worst = np.sqrt(np.mean(good**2)), largest_rounding_error(case, good)
    if which == 0:
        bad[i, j] += max(worst * rng.uniform(4, 10), 1.0 * (case.out is np.int32))
    elif which == 1:
        bad[i, j] += scale * rng.choice([-1, 1]) * 2 ** rng.uniform(-3, 3)
    elif which == 2:
        a = case.a.copy()
        a[i] = rng.permutation(a[i])
        bad = case.multiply(a=a)
    elif which == 3:
        a, k = case.a.copy(), len(case.b)
        a[:, k // 64 * 16 : k // 32 * 16] = 0
        bad, case.cause = somewhere(rng, good, case.multiply(a=a)), "k-chunk"
    elif which == 4:
        bad, case.cause = somewhere(rng, good, good * rng.uniform(0.5, 0.95)), "epilogue"
    else:
        tile = some_tile(rng, good.shape)
        bad[tile] = rng.normal(0, scale, good[tile].shape)
    return bad


def largest_rounding_error(case, good):
    """The worst that this device, or a plain sequential sum, makes of the correct product."""
    exact = case.a.astype(F64) @ case.b.astype(F64) + (0 if case.bias is None else case.bias)
    errors = np.abs([good - exact, case.multiply(method="sequential") - exact])
    return errors[np.isfinite(errors)].max(initial=0)


FAULTS = {
    "k-tail": (k_tail, {}),
    "tile-missing": (tile_missing, {}),
    "tile-copy": (tile_copy, {"least": 32}),
    "layout": (layout, {"least": 17}),
    "transposed": (transposed, {"least": 7}),
    "bias": (bias, {"bias": True}),
    "stale-output": (stale_output, {"least": 7}),
    "narrowed-inputs": (narrowed_inputs, {"types": [(F32, F32)]}),
    "saturation": (saturation, {"types": [(F16, F16)], "least": 7, "bias": False}),
    "unknown": (unknown, {"least": 7}),
}


def faulty(seed):
    """A fault that moves some output by at least three times the largest rounding error."""
    cause = list(FAULTS)[seed % len(FAULTS)]
    inject, needs = FAULTS[cause]
    rng = np.random.default_rng([1, seed])
    while True:
        case = draw(rng, seed, DISTRIBUTIONS, square=rng.random() < 0.2, **needs)
        with np.errstate(all="ignore"):
            good = case.multiply()
            bad = inject(rng, case, good)
            case.actual, case.cause = bad.astype(case.out), case.cause or cause
            moved = ~(
                np.abs(case.actual.astype(F64) - good) <= 3 * largest_rounding_error(case, good)
            )
        if (
            moved.any()
            and np.isfinite(case.a.astype(F64)).all()
            and np.isfinite(case.b.astype(F64)).all()
        ):
            return case


def diagnose(case):
    """Diagnose a case as its user would: with no kernel, a chip, or a whole tiling."""
    kernel = av.Kernel(**case.kernel)
    if "chip" in case.kernel and case.seed % 3 == 0:
        (m, k), n = case.a.shape, case.b.shape[1]
        tiling = av.plan(m, n, k, dtype=case.a.dtype, out_dtype=case.out, **case.kernel)
        kernel = av.Kernel(tiling=tiling)
    return av.diagnose(case.a, case.b, case.actual, kernel, case.bias)
