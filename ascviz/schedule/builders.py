"""The schedules of the kernels that people really run.

Core mappings and K orders are from asc-devkit (Matmul API), CATLASS and ops-nn (MatMulV3).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ..errors import AscvizError, check_choice, check_int
from ..hardware import ceil_div
from ..tiling import Tiling, slice_length
from .builtin import STREAM_K_TILE, V3_TILE, MatmulCall, builtin_rule, stream_k_tiles
from .joining import by_neighbours, in_sequence
from .levels import Determinism
from .model import Schedule
from .spans import cut, share
from .sums import Atomic, Block, Ordered, Partial, Sum

MAX_PARTIALS = 2**20
_CATLASS_BAND = 3


@dataclass(frozen=True)
class _Request:
    kind: str
    tiling: Tiling
    cores: int
    k_shift: bool
    level: int
    chunk: int

    def limit(self, partials: int) -> None:
        if partials > MAX_PARTIALS:
            raise AscvizError(
                f"This {self.kind} schedule has {partials:,} partial sums, and the limit is "
                f"{MAX_PARTIALS:,}. Use larger blocks or chunks, or a part of the problem."
            )

    def visit(self, span: range, core: int) -> Partial:
        """One core's K loop. With K shift it starts at the core's own L1 chunk, and wraps."""
        t = self.tiling
        chunk = max(1, t.base_k * max(t.step_ka, t.step_kb))
        start = core % ceil_div(len(span), chunk) * chunk if self.k_shift else 0
        return Partial(span[start:], span[:start], core=core)


@dataclass(frozen=True)
class Builder:
    """One kind of kernel: which settings it takes, and how it behaves.

    Attributes:
        shifts, splits: Whether it takes a K shift, and a number of K slices.
        atomic: Whether it adds those slices atomically, at determinism level 0.
        chunk: The default length of its chunks of K, if that can be set.
        one_pass: Whether, with no K split or shift, one accumulator takes all of K in order.
        deals_tiles: Whether it deals the tiling's base blocks out to the tiling's cores.
        chooses: Whether it picks another kind by the problem's shape.
        needs_950: Whether only the 950 has it.
        as_tiled: Whether the tiling says all: one block for each core, and one sum for each slice.
    """

    shifts: bool = False
    splits: bool = False
    atomic: bool = False
    chunk: int | None = None
    one_pass: bool = False
    deals_tiles: bool = False
    chooses: bool = False
    needs_950: bool = False
    as_tiled: bool = False


def build_schedule(
    tiling: Tiling,
    kind: str = "matmul_api",
    k_shift: bool = False,
    level: int = 0,
    *,
    cores: int | None = None,
    chunk: int | None = None,
) -> Schedule:
    """Return how one kind of kernel runs a tiling at a determinism level.

    Args:
        tiling: The problem and its block sizes. It need not be legal.
        kind: One of `SCHEDULES`; `Kernel` describes them, and its `Builder` says what it takes.
        k_shift: Start each core's K loop at its own place, if this kind can.
        level: From 1 there are no atomic adds. From 2 there is no K shift and no Stream-K.
        cores: The cores that "catlass", "matmul_v3" and "stream_k" may use. Default: all.
        chunk: K indices in each separately rounded piece of "chunked" and "tree".
    """
    builder = BUILDERS[check_choice("schedule", kind, SCHEDULES)]
    for name in ("m", "n", "k", "single_core_m", "single_core_n", "single_core_k"):
        check_int(f"The tiling's {name}", getattr(tiling, name))
    if builder.needs_950 and not tiling.chip.is_950:
        raise AscvizError(f"{tiling.chip} has no Stream-K. Use a 950 chip, or another schedule.")
    shifts = k_shift and builder.shifts and level < Determinism.STRONG_CONSISTENCY
    chunk = chunk or builder.chunk or tiling.k
    schedule = _LAYOUTS[kind](
        _Request(kind, tiling, cores or tiling.chip.cores, shifts, level, chunk)
    )
    return schedule.without_atomics() if level else schedule


def _per_core_blocks(request: _Request, sum_slice: Callable[[range, int], Sum]) -> Schedule:
    """The Matmul API's mapping: core numbers run along M first, then N, then K."""
    t = request.tiling
    block_count = ceil_div(t.m, t.single_core_m) * ceil_div(t.n, t.single_core_n)
    request.limit(block_count * max(t.split_k, t.k // request.chunk))
    slices, cores = cut(range(t.k), t.single_core_k), max(1, t.used_core_num)
    blocks: list[Block] = []
    for cols in cut(range(t.n), t.single_core_n):
        for rows in cut(range(t.m), t.single_core_m):
            terms = [
                sum_slice(span, (len(blocks) + index * block_count) % cores)
                for index, span in enumerate(slices)
            ]
            blocks.append(Block(rows, cols, Atomic(terms) if len(terms) > 1 else terms[0]))
    step, order = (max(1, t.step_m), max(1, t.step_n)), int(t.iterate_order == 1)
    return Schedule(t.m, t.n, t.k, blocks, (t.base_m, t.base_n), step, order, request.kind)


def _matmul_api(request: _Request) -> Schedule:
    return _per_core_blocks(request, request.visit)


def _chunked(request: _Request) -> Schedule:
    return _per_core_blocks(request, lambda span, core: _chain(cut(span, request.chunk), core))


def _tree(request: _Request) -> Schedule:
    def pair_up(span: range, core: int) -> Sum:
        return by_neighbours([Partial(leaf, core=core) for leaf in cut(span, request.chunk)])

    return _per_core_blocks(request, pair_up)


def _catlass(request: _Request) -> Schedule:
    t = request.tiling
    tile = check_int("baseM", t.base_m), check_int("baseN", t.base_n)
    request.limit(ceil_div(t.m, tile[0]) * ceil_div(t.n, tile[1]) * t.split_k)
    rows, cols = cut(range(t.m), tile[0]), cut(range(t.n), tile[1])
    # Slices hold whole K tiles. Their size ignores M, so that rows do not depend on the batch.
    slices = [span for span in share(t.k, 16 * t.dtype.c0, t.split_k) if span]
    blocks = []
    for task, (i, j) in enumerate(_serpentine(cut(range(len(rows)), _CATLASS_BAND), len(cols))):
        terms = [
            request.visit(span, (task + index * len(rows) * len(cols)) % request.cores)
            for index, span in enumerate(slices)
        ]
        blocks.append(Block(rows[i], cols[j], in_sequence(terms)))
    return Schedule(t.m, t.n, t.k, blocks, tile, name=request.kind)


def _matmul_v3(request: _Request) -> Schedule:
    t = request.tiling
    chunk = 3 * 256 * 8 // t.dtype.bits
    request.limit(t.k // chunk)
    shares = enumerate(filter(None, share(t.k, chunk, request.cores)))
    total = in_sequence([_chain(cut(span, chunk), core) for core, span in shares])
    block = Block(range(t.m), range(t.n), total)
    return Schedule(t.m, t.n, t.k, [block], (V3_TILE, V3_TILE), name=request.kind)


def _stream_k(request: _Request) -> Schedule:
    t, cores, size = request.tiling, request.cores, STREAM_K_TILE
    rows, cols = cut(range(t.m), size), cut(range(t.n), size)
    tile_count = len(rows) * len(cols)
    request.limit(tile_count)
    height = min(len(rows), max(d for d in range(1, math.isqrt(cores) + 1) if cores % d == 0))
    bands = cut(range(len(rows)), height)[: len(rows) // height]
    bands[-1] = range(bands[-1].start, len(rows))

    may_split = request.level < Determinism.STRONG_CONSISTENCY
    split_count = stream_k_tiles(t.m, t.n, t.k, t.dtype, cores) if may_split else 0
    slices = cut(range(t.k), slice_length(t.k, cores // (split_count or cores), t.dtype))
    blocks = []
    for task, (i, j) in enumerate(_serpentine(bands, len(cols))):
        late = task - (tile_count - split_count)
        total: Sum = Partial(range(t.k), core=task % cores)
        if late >= 0:
            first = late * len(slices)
            total = Ordered(Partial(span, core=first + s) for s, span in enumerate(slices))
        blocks.append(Block(rows[i], cols[j], total))
    return Schedule(t.m, t.n, t.k, blocks, (size, size), name=request.kind)


def _builtin(request: _Request) -> Schedule:
    t = request.tiling
    problem = t.m, t.n, t.k, t.chip, t.dtype, request.cores
    rule = builtin_rule(MatmulCall(*problem, bool(t.is_bias), t.trans_a, t.trans_b), request.level)
    build = _LAYOUTS[rule.schedule]
    # The rule alone decides how K is split.
    return build(replace(request, tiling=replace(t, single_core_k=t.k), chunk=rule.chunk or t.k))


def _serpentine(bands: list[range], width: int) -> Iterator[tuple[int, int]]:
    """Tiles down each band of rows and then across, turning back on every other band."""
    for number, band in enumerate(bands):
        for j in reversed(range(width)) if number % 2 else range(width):
            yield from ((i, j) for i in band)


def _chain(chunks: list[range], core: int) -> Sum:
    return in_sequence([Partial(chunk, core=core) for chunk in chunks])


_KINDS = {
    "matmul_api": (
        _matmul_api,
        Builder(shifts=True, splits=True, atomic=True, one_pass=True, as_tiled=True),
    ),
    "catlass": (_catlass, Builder(shifts=True, splits=True, one_pass=True, deals_tiles=True)),
    "matmul_v3": (_matmul_v3, Builder()),
    "stream_k": (_stream_k, Builder(needs_950=True)),
    "chunked": (_chunked, Builder(splits=True, atomic=True, chunk=1024)),
    "tree": (_tree, Builder(splits=True, atomic=True, chunk=32)),
    "builtin": (_builtin, Builder(chooses=True)),
}
_LAYOUTS = {name: lay_out for name, (lay_out, _) in _KINDS.items()}
BUILDERS = {name: builder for name, (_, builder) in _KINDS.items()}
SCHEDULES = tuple(BUILDERS)
