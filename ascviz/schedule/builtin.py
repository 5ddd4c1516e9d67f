"""How the built-in matmul chooses its order of summation from the shape.

The thresholds are those of MatMulV3's host code (hicann/ops-nn, matmul/mat_mul_v3). Its searches
for block sizes are not followed step by step, and a rule's `unknown` says where that matters.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ..hardware import FRACTAL, Chip, Format, align, ceil_div
from .levels import REFERENCE_BATCH, Determinism

STREAM_K_TILE = 256
V3_TILE = 128

_HALVES = ("float16", "bfloat16")
# From this K on, A2 always tries to split.
_LONG_K = 27392
# K is loaded in steps of this many bytes, and a chunk is three or four steps.
_STEP_BYTES = 256
# The part of L2 that a matmul's three matrices may fill, and the columns that suit 192 MiB of it.
_L2_SHARE = 100 / 192
_L2_COLUMNS = 3072
# While A stays in L1, B passes through two blocks of 256 x 64.
_B_BUFFER_BYTES = 2 * 256 * 64 * 2

_CLOSED = "On this chip a closed library may pick the older MatMulV2, whose order is unpublished."


class MatmulCall(NamedTuple):
    """All that the choice depends on."""

    m: int
    n: int
    k: int
    chip: Chip
    dtype: Format
    cores: int
    bias: bool = False
    trans_a: bool = False
    trans_b: bool = False


@dataclass(frozen=True)
class BuiltinRule:
    """What the built-in matmul does for one call, and why.

    Attributes:
        name: "one pass", "single-core split-K", "multi-core split-K" or "Stream-K".
        schedule: The schedule that sums in the same order.
        because: The condition that held.
        unknown: Where the published rule ends, as sentences.
        chunk: K indices in each chunk of single-core split-K.
    """

    name: str
    schedule: str
    because: str
    unknown: tuple[str, ...] = ()
    chunk: int | None = None

    @property
    def splits(self) -> bool:
        return self.schedule != "matmul_api"

    @property
    def sentences(self) -> tuple[str, ...]:
        chunks = f" in chunks of {self.chunk:,}" if self.chunk else ""
        return (
            f"The built-in matmul takes {self.name}{chunks}, because {self.because}.",
            *self.unknown,
        )

    def __str__(self) -> str:
        return " ".join(self.sentences)


def builtin_rule(call: MatmulCall, level: int) -> BuiltinRule:
    """The rule that applies to a call at a determinism level."""
    if call.dtype.name not in (*_HALVES, "float32", "hf32"):
        return _one_pass(f"no rule that splits K is modelled for {call.dtype}")
    if call.chip.is_950:
        if not stream_k_tiles(call.m, call.n, call.k, call.dtype, call.cores):
            return _one_pass("the shape does not suit Stream-K")
        if level >= Determinism.STRONG_CONSISTENCY:
            return _one_pass("strong consistency rules out Stream-K")
        return BuiltinRule(
            "Stream-K", "stream_k", "K is long and the last tiles would leave cores idle"
        )
    if not call.chip.is_a2:
        return _one_pass(f"no rule that splits K is modelled for {call.chip}")
    rule = _on_a2(call)
    if level >= Determinism.BATCH_CONSISTENCY:
        held = _on_a2(call._replace(m=REFERENCE_BATCH))
        if (held.schedule, held.chunk) != (rule.schedule, rule.chunk):
            return replace(
                held,
                because=f"batch consistency keeps the choice for {REFERENCE_BATCH} rows",
                unknown=("That is a what-if: the published code never reads the level.", _CLOSED),
            )
    return rule


def stream_k_tiles(m: int, n: int, k: int, dtype: Format, cores: int) -> int:
    """How many of the last tiles Stream-K splits along K."""
    tiles = ceil_div(m, STREAM_K_TILE) * ceil_div(n, STREAM_K_TILE)
    counted = ceil_div(m, 32) * ceil_div(n, 32) if dtype.name == "float32" else tiles
    if 2 * counted <= cores and dtype.nbytes(align(k, 256)) >= max(8192, 256 * cores):
        return tiles
    whole_tiles = m % STREAM_K_TILE == 0 and n % STREAM_K_TILE == 0
    short_last_wave = tiles >= cores and 2 * (tiles % cores) <= cores
    if whole_tiles and short_last_wave and dtype.nbytes(k) >= max(8192, 128 * cores):
        return tiles % cores
    return 0


def _one_pass(because: str, *unknown: str) -> BuiltinRule:
    return BuiltinRule("one pass", "matmul_api", because, unknown)


def _chunked(because: str, chunk: int) -> BuiltinRule:
    unknown = "The chunk's length is inferred.", _CLOSED
    return BuiltinRule("single-core split-K", "chunked", because, unknown, chunk)


def _on_a2(call: MatmulCall) -> BuiltinRule:
    if _keeps_a_in_l1(call):
        row_bytes = (call.chip.l1 - _B_BUFFER_BYTES) // align(call.m, FRACTAL)
        chunk = row_bytes // _STEP_BYTES * _STEP_BYTES // 2
        if chunk >= call.k:
            return _one_pass("all of A stays in L1", _CLOSED)
        return _chunked(
            "M is at most 256 and B is large, so A stays in L1 a chunk at a time", chunk
        )
    if (because := _why_one_core_splits(call)) and (length := _single_core_chunk(call)):
        return _chunked(because, length)
    if reason := _why_all_cores_split(call):
        return BuiltinRule("multi-core split-K", "matmul_v3", reason, (_CLOSED,))
    doubts = [_CLOSED]
    if _may_miss_l2(call):
        doubts.append("We assume that it finds blocks that fit L2. If not, one core splits K.")
    return _one_pass("the shape meets no rule for splitting K", *doubts)


def _keeps_a_in_l1(call: MatmulCall) -> bool:
    m, n, k = call[:3]
    large = (9216 <= k <= 20480 and 6144 <= n < 65536) or (6144 <= k < 65536 and 6144 <= n < 16384)
    is_usual = call.dtype.name in _HALVES and not call.trans_a
    return large and is_usual and m <= 256 and k % 128 == 0 and n % 128 == 0


def _why_one_core_splits(call: MatmulCall) -> str | None:
    m, n, k = call[:3]
    if k >= _LONG_K:
        return f"K is at least {_LONG_K:,}"
    is_linear = call.dtype.name in _HALVES and call.trans_b and not call.trans_a
    if is_linear and k % 16384 == 0 and min(m, n) >= 1280 and max(m, n) <= 8192:
        return "K is a multiple of 16,384 and B is transposed" if call.cores == 24 else None
    return None


def _single_core_chunk(call: MatmulCall) -> int | None:
    """The chunk's length, or None if C does not share out well among the cores."""
    m, n, cores, step = call.m, call.n, call.cores, _STEP_BYTES * 8 // call.dtype.bits
    strips = ceil_div(n, _L2_COLUMNS)
    # A core holds three base blocks of A by three steps of K, or fewer blocks by four steps.
    height = 3
    if not call.bias and min(m, n) < 3 * V3_TILE:
        height = 1
    elif not call.bias and ceil_div(m, 3 * V3_TILE) * strips < cores:
        height = 2
    least = min(cores, max(strips, cores // ceil_div(m, height * V3_TILE)))
    across = next(count for count in range(least, cores + 1) if cores % count == 0)
    rows = min(m, align(ceil_div(m, cores // across), FRACTAL))
    cols = min(n, align(ceil_div(n, across), step))
    used = m * n / (rows * cols * cores)
    better_shared = 896 <= n <= 2048 and n % step == 0 and (cols <= 640 or used < 0.85)
    if cols < 512 or used < 0.7 or better_shared:
        return None
    return 3 * step if height == 3 or 2 * V3_TILE < rows <= 3 * V3_TILE else 4 * step


def _why_all_cores_split(call: MatmulCall) -> str | None:
    m, n, k, _, dtype, cores = call[:6]
    down, across = ceil_div(m, V3_TILE), ceil_div(n, V3_TILE)
    is_linear = call.trans_b and not call.trans_a
    if k >= 384 * cores and down * across < cores // 2 and not is_linear:
        return "K is long and C has too few tiles for half of the cores"
    if dtype.name == "float32" and max(m, n) <= 64 and k >= 6144:
        return "a float32 C is at most 64 x 64 and K is at least 6,144"
    if call.trans_a and not call.trans_b and max(m, n) <= 256 and 1000 <= k <= 4608:
        return "A is transposed and C is at most 256 x 256"
    if k < _LONG_K:
        return None
    fills_cores = min(down, across) >= 4 and down * across > 0.8 * align(down * across, cores)
    if fills_cores and dtype.name in _HALVES and dtype.nbytes(n) % _STEP_BYTES:
        return None
    return f"K is at least {_LONG_K:,}"


def _may_miss_l2(call: MatmulCall) -> bool:
    m, n, k = call[:3]
    large = min(m, k) >= 384 and n >= 1024 and m * k >= 737280 and m * n >= 393216 * call.cores
    return large and call.dtype.nbytes(m * k + k * n + m * n) > _L2_SHARE * call.chip.l2
