"""Which block of which matrix an L1 or L0C record holds. No dump says, so the values decide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...dump import Record
from ...hardware import FRACTAL, Array, align, to_float64
from ...schedule import Block, IndexRun, Partial, cut, run_indices
from ..evidence import Product
from .setup import Setup

# Places in memory, thinning out so that short and long records both have enough.
_PROBES = np.unique(np.geomspace(1, 2**17, 200).astype(int) - 1)


@dataclass(frozen=True)
class BufferContent:
    """What a buffer can hold while a core works on one tile.

    Attributes:
        what: "A", "B" or "C".
        rows, cols: The part of C that it is for.
        ks: The K indices that it holds or, for C, that it has summed so far.
        transposed: Whether an operand is stored transposed.
        has_bias: Whether the sum started at the bias.
        height: The rows that the buffer is laid out for, if more than the block has.
    """

    what: str
    rows: range
    cols: range
    ks: tuple[IndexRun, ...]
    transposed: bool = False
    has_bias: bool = False
    height: int = 0

    @property
    def depth(self) -> int:
        return sum(map(len, self.ks))

    @property
    def indices(self) -> Array:
        return np.concatenate([run_indices(run) for run in self.ks])

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.rows.start, self.rows.stop), slice(self.cols.start, self.cols.stop)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns as stored."""
        m, n, k = len(self.rows), len(self.cols), self.depth
        down, across = {"A": (m, k), "B": (k, n), "C": (m, n)}[self.what]
        return (across, down) if self.transposed else (down, across)

    def __str__(self) -> str:
        rows, cols = (f"{x.start}:{x.stop}" for x in (self.rows, self.cols))
        ks = f"{self.ks[0][0]}:{self.ks[-1][-1] + 1}"
        if self.what == "C":
            return f"C[{rows}, {cols}] after {self.depth:,} K indices from {self.ks[0][0]}"
        name = f"A[{rows}, {ks}]" if self.what == "A" else f"B[{ks}, {cols}]"
        return f"{name}, transposed" if self.transposed else name


# For each tile that a core visits, one site for each K step.
Walk = list[list[BufferContent]]


class Finder:
    """The sites of one core's L1 or L0C, with what each would hold at the probes."""

    def __init__(
        self, product: Product, setup: Setup, position: str, core: int | None, width: int
    ) -> None:
        self.product, self.width = product, width
        self.walks = list(_walks(setup, position, core))
        # Among sites that fit equally, a base block comes first, and a sum's last K step.
        listed = (site for walk in self.walks for steps in walk for site in reversed(steps))
        self.sites = list(dict.fromkeys(listed))
        self._prefixes: dict[tuple[object, ...], Array] = {}
        self.probed = np.array([self._at_probes(site) for site in self.sites])

    def place(self, series: Sequence[Record]) -> list[BufferContent]:
        """The site of each record that one dump call wrote."""
        scores = np.array([self._scores(record) for record in series])
        found = [self.sites[best] for best in scores.argmax(axis=1)]
        number = {site: index for index, site in enumerate(self.sites)}
        # A call made once a tile or once a step fixes the order. That exposes a block that was
        # loaded twice, and places one that is all wrong.
        orders = [order for walk in self.walks for order in _orders(walk, len(series))]
        if not orders:
            return found
        fits = [scores[np.arange(len(series)), [number[site] for site in x]] for x in orders]
        best = int(np.argmax([fit.clip(min=0).sum() for fit in fits]))
        strays = [
            found[i]
            for i, score in enumerate(scores.max(axis=1))
            if score > max(fits[best][i], 0) and found[i] not in orders[best]
        ]
        return found if strays else orders[best]

    def _scores(self, record: Record) -> Array:
        """High where many probes agree closely, and below 0 where they do not."""
        reached = _PROBES[: np.searchsorted(_PROBES, len(record.values))]
        seen = to_float64(np.asarray(record.values)[reached])
        seen = np.where(record.absent[reached], np.nan, seen)
        probed = self.probed[:, : len(reached)]
        gaps = np.maximum(np.abs(probed - seen) - record.print_error, 0)
        gaps /= np.abs(probed) + np.abs(seen)
        return np.asarray(np.nansum(-np.log(gaps + 1e-4) - 4, axis=1))

    def _at_probes(self, site: BufferContent) -> Array:
        """NaN where a probe falls on padding or past the end."""
        height, width = site.shape
        strip, inside = np.divmod(_PROBES, align(height, FRACTAL) * self.width)
        y, x = inside // self.width, strip * self.width + inside % self.width
        real = (y < height) & (x < width)
        y, x = (x[real], y[real]) if site.transposed else (y[real], x[real])
        product, values = self.product, np.full(len(_PROBES), np.nan)
        if site.what == "A":
            values[real] = product.read_a(product.a[site.rows.start + y, site.indices[x]])
        elif site.what == "B":
            values[real] = product.read_b(product.b[0, site.indices[y], site.cols.start + x])
        else:
            rows, cols, key = site.rows.start + y, site.cols.start + x, (site.rows, site.cols)
            if key not in self._prefixes:
                sums = np.cumsum(product.a_rows(rows) * product.b_cols(cols).T, axis=1)
                self._prefixes = {key: np.pad(sums, ((0, 0), (1, 0)))}
            prefixes = self._prefixes[key]
            values[real] = sum(_run_sum(prefixes, run) for run in site.ks)
            if site.has_bias and product.epilogue.bias is not None:
                values[real] += product.epilogue.bias[0, cols]
        return values


def _run_sum(prefixes: Array, run: IndexRun) -> Array:
    if isinstance(run, range) and run.step == 1:
        return np.asarray(prefixes[:, run.stop] - prefixes[:, run.start])
    ks = run_indices(run)
    return np.asarray((prefixes[:, ks + 1] - prefixes[:, ks]).sum(axis=1))


def _orders(walk: Walk, count: int) -> Iterator[list[BufferContent]]:
    """The sites of `count` records written at every step, or at the same one of each tile."""
    if count == len(walk):
        for step in (-1, *range(min(map(len, walk)) - 1)):
            yield [steps[step] for steps in walk]
    elif count == sum(map(len, walk)):
        yield [site for steps in walk for site in steps]


def _walks(setup: Setup, position: str, core: int | None) -> Iterator[Walk]:
    """One walk for each thing that this memory may hold, and each way of storing it."""
    launch = setup.launch
    m, n, k = launch.m, launch.n, launch.k
    tiling, schedule = launch.tiling, launch.schedule
    plans = [(list(schedule.tiles()), max(tiling.base_k, 1))]
    if position == "L1":
        # L1 often holds several base blocks along K, or a core's whole share.
        depths = {plans[0][1] * max(steps, 1) for steps in (tiling.step_ka, tiling.step_kb)}
        plans += [(plans[0][0], depth) for depth in depths - {plans[0][1]}]
        plans.append((list(schedule.blocks), k))
    if setup.schedule is None:
        plans.append(([Block(range(m), range(n), Partial(range(k), core=core or 0))], k))
    for tiles, depth in plans:
        visits = [
            (tile, [step for run in partial.runs for step in _steps(run, depth)], number == 0)
            for tile in tiles
            for number, partial in enumerate(tile.sum.partials)
            if core in (None, partial.core)
        ]
        if visits and position == "L0C":
            yield [_sums(tile, steps, first) for tile, steps, first in visits]
        elif visits:
            for what in "AB":
                walk = [
                    [BufferContent(what, t.rows, t.cols, (ks,)) for ks in steps]
                    for t, steps, _ in visits
                ]
                yield walk
                yield [[replace(site, transposed=True) for site in steps] for steps in walk]


def _steps(run: IndexRun, depth: int) -> list[IndexRun]:
    return [run[span.start : span.stop] for span in cut(range(len(run)), depth)]


def _sums(tile: Block, steps: list[IndexRun], has_bias: bool) -> list[BufferContent]:
    sites, runs = [], list[IndexRun]()
    for step in steps:
        last = runs[-1] if runs else None
        if (
            isinstance(last, range)
            and isinstance(step, range)
            and last.stop == step.start
            and step.step == 1
        ):
            runs[-1] = range(last.start, step.stop)
        else:
            runs.append(step)
        sites.append(BufferContent("C", tile.rows, tile.cols, tuple(runs), has_bias=has_bias))
    return sites
