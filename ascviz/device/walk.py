"""Walks a schedule through simulated memory: tile by tile, and K step by K step."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..hardware import Array, Format, align, cast, memory_layout, to_float64
from ..progress import track
from ..schedule import Block, Partial, run_indices
from ..sim import Job, Summation, accumulate, check_bias, partial_sums
from .dumps import emit
from .machine import Core, device_of
from .memory import Pointer

DESCS = {"A": 1, "B": 2, "L0C": 3, "C": 4}

# A, B, the bias and C.
Tensors: TypeAlias = tuple[Pointer, Pointer, Pointer | None, Pointer]


@dataclass(frozen=True)
class Site:
    """What one dump record of a simulated matmul holds.

    Attributes:
        what: "A" or "B" in L1, "L0C", or "C" in GM. Their descs are 1, 2, 3 and 4.
        rows, cols: The tile of C that the core was working on.
        ks: The K indices that this step loads. None for C.
        step: Which K step of its partial sum this is, from 0. None for C.
        shape: The rows and cols to give `Record.matrix`.
    """

    what: str
    rows: range
    cols: range
    ks: Sequence[int] | None
    step: int | None
    shape: tuple[int, int]


@dataclass(frozen=True)
class DumpCalls:
    """The dump calls in the kernel. None stands for every step, every core or whole buffers."""

    memories: Collection[str]
    k_steps: Collection[int] | None
    cores: Collection[int] | None
    size: int | None
    shapes: bool

    def wants(self, memory: str, core: int) -> bool:
        return memory in self.memories and (self.cores is None or core in self.cores)

    def at(self, step: int, steps: int) -> bool:
        return self.k_steps is None or step in self.k_steps or step - steps in self.k_steps


class KernelWalk:
    """One run of the built-in kernel. `forgets` names the axes whose last tile it takes as full."""

    def __init__(
        self,
        job: Job,
        tensors: Tensors,
        seed: int,
        forgets: str,
        calls: DumpCalls,
    ) -> None:
        self.job, self.launch, self.forgets, self.calls = job, job.launch, forgets, calls
        self.a, self.b, self.bias, self.c = tensors
        self.device, self.seeds = device_of(self.c), np.array([seed], np.uint64)
        # A step holds whole groups of products, so that stopping after one changes no bits.
        self.base_k = align(self.launch.tiling.base_k, self.launch.adder.group)
        self.sites: list[Site] = []
        self.met_a_tail = self.met_a_step = False
        self._cores: dict[int, Core] = {}
        self._buffers: dict[tuple[int, str], Pointer] = {}

    def __call__(self, first_core: Core) -> None:
        launch, tiles = self.launch, list(self.launch.schedule.tiles())
        if launch.has_atomics:
            self.c.write(np.zeros(launch.m * launch.n, self.c.format.dtype))
        for tile in track(tiles, "Tiles"):
            self._tile(self._as_the_kernel_sees(tile))
        if "GM" in self.calls.memories:
            self._switch_to(min(self.calls.cores or [0]))
            shape = launch.m, launch.n
            site = Site("C", range(launch.m), range(launch.n), None, None, shape)
            self._dump(self.c, site, shape, labelled=True)

    def _as_the_kernel_sees(self, tile: Block) -> Block:
        height, width = self.launch.schedule.tile or (len(tile.rows), len(tile.cols))
        rows = self._stretched(tile.rows, "m", height)
        return Block(rows, self._stretched(tile.cols, "n", width), tile.sum)

    def _stretched(self, span: range, axis: str, full: int) -> range:
        if axis in self.forgets and span.stop == getattr(self.launch, axis) and len(span) < full:
            self.met_a_tail = True
            return range(span.start, span.start + full)
        return span

    def _with_k_tail(self, total: Partial) -> Partial:
        if "k" not in self.forgets:
            return total
        runs = (
            self._stretched(run, "k", align(len(run), self.base_k))
            if isinstance(run, range) and run.step == 1
            else run
            for run in total.runs
        )
        return Partial(*runs, core=total.core)

    def _tile(self, tile: Block) -> None:
        launch, height, width = self.launch, len(tile.rows), len(tile.cols)
        a = np.zeros((height, launch.k + self.base_k), self.a.format.dtype)
        b = np.zeros((launch.k + self.base_k, width), self.b.format.dtype)
        self._switch_to(tile.cores[0])
        start = None
        if self.bias is not None:
            bias = self.bias[tile.cols.start].read(width)
            start = check_bias(bias, width, launch.chip, launch.dtype, launch.adder)
        partials = [self._with_k_tail(partial) for partial in tile.sum.partials]
        for number, partial in enumerate(partials):
            self._k_loop(tile, partial, a, b, None if number else start)
        leaves = partial_sums(a, b, partials, launch, start)
        summation = Summation(tile.sum, leaves, launch.sum_types(tile.cols))
        self._switch_to(tile.cores[0])
        corner = tile.rows.start, tile.cols.start
        memory = self.c[corner[0] * launch.n + corner[1]].reach("write", height, width, launch.n)
        [values] = summation.runs(self.seeds, corner, memory=to_float64(memory))
        memory[:] = self.job.stored(values)

    def _k_loop(self, tile: Block, partial: Partial, a: Array, b: Array, l0c: Array | None) -> None:
        """Load one partial sum's operands from GM into `a` and `b`, and make its dump calls."""
        self._switch_to(partial.core)
        launch, calls, size = self.launch, self.calls, self.base_k
        trans_a, trans_b = launch.tiling.trans_a, launch.tiling.trans_b
        steps = [run[i : i + size] for run in partial.runs for i in range(0, len(run), size)]
        summed = 0
        for step, ks in enumerate(steps):
            ends = (ks[0], ks[-1]) if isinstance(ks, range) else ks
            span = range(min(ends), max(ends) + 1)
            a[:, span.start : span.stop] = _load(self.a, tile.rows, span, trans_a)
            b[span.start : span.stop] = _load(self.b, span, tile.cols, trans_b)
            if not calls.memories or not calls.at(step, len(steps)):
                continue
            self.met_a_step, held = True, {}
            if calls.wants("L1", partial.core):
                left, right = a[:, run_indices(ks)], b[run_indices(ks)]
                held = {"A": left.T if trans_a else left, "B": right.T if trans_b else right}
            if calls.wants("L0C", partial.core):
                l0c = accumulate(a, b, Partial(*steps[summed : step + 1]), launch, l0c)
                held["L0C"], summed = cast(l0c, launch.adder.accumulator), step + 1
            for what, matrix in held.items():
                self._stage(matrix, Site(what, tile.rows, tile.cols, ks, step, matrix.shape))

    def _stage(self, matrix: Array, site: Site) -> None:
        """Put a matrix in its on-chip buffer, in that memory's layout, and dump it."""
        buffer = self._buffer(site.what)
        layout = memory_layout(buffer.memory.position, buffer.format)
        buffer.write(layout.unfold(matrix))
        self._dump(buffer, site, layout.padded_shape(*site.shape), self.calls.shapes)

    def _buffer(self, what: str) -> Pointer:
        launch, core = self.launch, self.device.core
        if (core.index, what) not in self._buffers:
            blocks, depth = launch.schedule.blocks, self.base_k
            height, width = launch.schedule.tile or (
                max(len(block.rows) for block in blocks),
                max(len(block.cols) for block in blocks),
            )
            sizes: dict[str, tuple[str, Format, int, int, bool]] = {
                "A": ("L1", self.a.format, height, depth, launch.tiling.trans_a),
                "B": ("L1", self.b.format, depth, width, launch.tiling.trans_b),
                "L0C": ("L0C", launch.adder.accumulator, height, width, False),
            }
            position, format, rows, cols, transposed = sizes[what]
            stored = (cols, rows) if transposed else (rows, cols)
            shape = memory_layout(position, format).padded_shape(*stored)
            self._buffers[core.index, what] = core.alloc(position, shape, format, what)
        return self._buffers[core.index, what]

    def _dump(self, pointer: Pointer, site: Site, shape: tuple[int, int], labelled: bool) -> None:
        count = shape[0] * shape[1]
        size = min(count, self.calls.size or count)
        if emit(pointer, DESCS[site.what], size, shape if labelled and size == count else None):
            self.sites.append(site)

    def _switch_to(self, index: int) -> None:
        if index not in self._cores:
            self._cores[index] = Core(self.device, index, len(self.launch.schedule.cores), "AIC")
        self.device.core = self._cores[index]


def _load(matrix: Pointer, rows: range, cols: range, transposed: bool) -> Array:
    """A block of a logical matrix, fetched from GM in one strided copy."""
    if transposed:
        return _load(matrix, cols, rows, False).T
    stride = matrix.shape[1]
    return matrix[rows.start * stride + cols.start].reach("read", len(rows), len(cols), stride)
