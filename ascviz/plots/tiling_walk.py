"""Walking through a Schedule: what each core is doing at each step."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..hardware import ceil_div
from ..schedule import Block, IndexRun, Partial, Schedule, run_indices

MAX_STEPPED_TILES = 20_000
# Scattered K indices are drawn no finer than this.
MAX_SPANS = 1024


@dataclass(frozen=True)
class Progress:
    """One core at one step: the tiles it has finished, and the tile and K indices it is at."""

    core: int
    done: list[Block]
    tile: Block | None = None
    k_spans: Sequence[range] = ()


class Itinerary:
    """A schedule in steps. In each step every core takes its next `chunk` indices of K."""

    def __init__(self, schedule: Schedule, chunk: int) -> None:
        self.schedule, self.chunk = schedule, chunk
        self._tiles: dict[tuple[range, range], list[Block]] = {}

    @cached_property
    def jobs(self) -> dict[int, list[tuple[Block, list[IndexRun], int]]]:
        """For each core: its blocks in order, each with its runs of K there and their length."""
        jobs = defaultdict(list)
        for block in self.schedule.blocks:
            for core, runs in runs_by_core(block.sum.partials).items():
                jobs[core].append((block, runs, sum(map(len, runs))))
        return dict(jobs)

    @cached_property
    def steps(self) -> int:
        """How many steps the busiest core takes. 0 if there are too many tiles to draw each."""
        if sum(map(self._tile_count, self.schedule.blocks)) > MAX_STEPPED_TILES:
            return 0
        return max(
            sum(self._tile_count(block) * ceil_div(length, self.chunk) for block, _, length in jobs)
            for jobs in self.jobs.values()
        )

    def work(self, core: int) -> int:
        """The multiply-adds of one core."""
        jobs = self.jobs.get(core, ())
        return sum(len(block.rows) * len(block.cols) * length for block, _, length in jobs)

    def at(self, step: int) -> Iterator[Progress]:
        """Every working core at a step, counted from 1."""
        for core, jobs in self.jobs.items():
            left, done = step - 1, list[Block]()
            for block, runs, length in jobs:
                per_tile = ceil_div(length, self.chunk)
                finished, turn = divmod(left, per_tile)
                if finished < self._tile_count(block):
                    *before, tile = self._tiles_of(block)[: finished + 1]
                    spans = k_spans(_window(runs, turn * self.chunk, self.chunk))
                    yield Progress(core, done + before, tile, spans)
                    break
                done.append(block)
                left -= self._tile_count(block) * per_tile
            else:
                yield Progress(core, done)

    def _tiles_of(self, block: Block) -> list[Block]:
        place = block.rows, block.cols
        if place not in self._tiles:
            self._tiles[place] = list(self.schedule.tiles(block))
        return self._tiles[place]

    def _tile_count(self, block: Block) -> int:
        height, width = self.schedule.tile or (self.schedule.m, self.schedule.n)
        return ceil_div(len(block.rows), height) * ceil_div(len(block.cols), width)


def runs_by_core(partials: Iterable[Partial]) -> dict[int, list[IndexRun]]:
    """The runs of K that each core takes, in its order."""
    runs: dict[int, list[IndexRun]] = defaultdict(list)
    for partial in partials:
        runs[partial.core] += partial.runs
    return runs


def _window(runs: Sequence[IndexRun], start: int, length: int) -> Iterator[IndexRun]:
    for run in runs:
        if piece := run[max(start, 0) : max(start + length, 0)]:
            yield piece
        start -= len(run)


def k_spans(runs: Iterable[IndexRun]) -> list[range]:
    """The unbroken spans of K that some runs cover, in ascending order."""
    merged: list[range] = []
    for span in sorted((s for run in runs for s in _unbroken(run)), key=lambda s: s.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged


def _unbroken(run: IndexRun) -> list[range]:
    if isinstance(run, range) and run.step == 1:
        return [run]
    indices = np.sort(run_indices(run))
    breaks = np.flatnonzero(np.diff(indices) > max(1, int(np.ptp(indices)) // MAX_SPANS))
    starts, ends = indices[np.r_[0, breaks + 1]], indices[np.r_[breaks, -1]]
    return [range(start, end + 1) for start, end in zip(starts, ends, strict=True)]
