"""Putting per-core tiles back into one matrix, and finding a tile in a golden matrix."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..errors import AscvizError, check_int
from ..hardware import FRACTAL, Array, align, as_array, cast, ceil_div, to_float64
from ..schedule import Block, Partial, Schedule, build_schedule
from ..tiling import Tiling
from ..wording import counted
from .model import Dump
from .record import Record, absent_cells, with_absent

MAX_CELLS = 2**28

Visit = tuple[Block, Partial]


@dataclass(frozen=True)
class Tile:
    """The part of the matrix that one record filled."""

    rows: range
    cols: range
    record: Record


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stitched(Record):
    """C, put together from per-core tiles. As a Record, it has `.matrix()` and can be compared.

    Attributes:
        tiles: Where each record went.
        notes: What had to be assumed.
    """

    tiles: tuple[Tile, ...]
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"stitched {super().name}"

    @property
    def summary(self) -> str:
        cores = counted(len({tile.record.core for tile in self.tiles}), "core")
        rows, cols = self.shape or (0, 0)
        text = f"{rows:,} x {cols:,} matrix from {counted(len(self.tiles), 'tile')} of {cores}."
        absent = int(self.absent.sum())
        return " ".join([text, *[f"{absent:,} cells are absent."] * bool(absent), *self.notes])


def stitch(
    records: Iterable[Record],
    tiling: Tiling | Schedule,
    *,
    layout: str | None = None,
    per_tile: int | None = None,
) -> Stitched:
    """Put the tiles of C that the cores dumped into one matrix.

    A core's records go to its tiles in the order in which it visits them. Under split-K, the
    partial sums are added. Cells that no record gives in full are absent.

    Args:
        records: Records of one desc and memory. Of a dump that has more, the L0C records.
        tiling: A Tiling, run as the Matmul API does, or the Schedule of another kernel.
        layout: The records' layout, if not their memory's usual one.
        per_tile: How many records a core wrote for each tile. The last of them is used. By
            default one, or one for each step of baseK if the count says so.
    """
    if not isinstance(tiling, Tiling | Schedule):
        raise AscvizError(
            f"tiling must be a Tiling or a Schedule, not {type(tiling).__name__}. "
            "Get one from av.plan or av.read_tiling."
        )
    schedule = tiling if isinstance(tiling, Schedule) else build_schedule(tiling)
    if schedule.m * schedule.n > MAX_CELLS:
        raise AscvizError(f"C has over {MAX_CELLS:,} elements. Look at its tiles one by one.")
    base_k = tiling.base_k if isinstance(tiling, Tiling) else None
    per_tile = None if per_tile is None else check_int("per_tile", per_tile)
    by_core: dict[int, list[Record]] = defaultdict(list)
    for record in _one_kind(records):
        if record.core is None and len(schedule.cores) > 1:
            raise AscvizError(
                "These records name no core, so their tiles are unknown. Stitch a binary dump, "
                "or a log of CANN 9 or with DumpHead lines."
            )
        by_core[record.core or 0].append(record)
    overflowed = (
        {b.core for b in records.budgets if b.overflowed} if isinstance(records, Dump) else set()
    )
    tile_visits, block_visits = _visits(schedule.tiles()), _visits(schedule.blocks)
    tiles, short = [], 0
    for core, own in by_core.items():
        visits = tile_visits.get(core, [])
        if len(own) == len(block_visits.get(core, ())) and len(own[0].values) > _largest(schedule):
            visits = block_visits[core]
        last = _last_of_each(own, visits, per_tile, base_k, core in overflowed)
        short += len(last) < len(visits)
        tiles += [Tile(v.rows, v.cols, r) for (v, _), r in zip(visits, last, strict=False)]
    if not tiles:
        raise AscvizError("No record is known to hold a finished tile. Dump after the last K step.")
    notes = [f"On {counted(short, 'core')}, too few records were taken as the first tiles."] * bool(
        short
    )
    return _assemble(tiles, schedule, layout, notes)


def _one_kind(records: Iterable[Record]) -> list[Record]:
    listed = list(records) if isinstance(records, Iterable) else []
    if not listed or not all(isinstance(record, Record) for record in listed):
        raise AscvizError("There are no records to stitch. Pass a Dump, or a selection of one.")
    chosen = [record for record in listed if record.position == "L0C"] or listed
    kinds = {(r.source, r.core_type, r.position, r.desc, r.format): r for r in chosen}
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise AscvizError(
            f"The records are of different kinds, such as {first.name} and {second.name}. "
            "Choose the tiles of C with .select(desc=..., source=...)."
        )
    if chosen[0].position in ("L1", "L0A", "L0B"):
        raise AscvizError(
            f"{chosen[0].position} holds operands, not tiles of C. Choose L0C records."
        )
    return chosen


def _visits(blocks: Iterable[Block]) -> dict[int, list[Visit]]:
    visits = defaultdict(list)
    for block in blocks:
        for partial in block.sum.partials:
            visits[partial.core].append((block, partial))
    return visits


def _largest(schedule: Schedule) -> int:
    """The elements of a full base tile in whole fractals."""
    height, width = schedule.tile or (schedule.m, schedule.n)
    return align(height, FRACTAL) * align(width, FRACTAL)


def _last_of_each(
    records: list[Record],
    visits: list[Visit],
    per_tile: int | None,
    base_k: int | None,
    overflowed: bool,
) -> list[Record]:
    """For each of a core's leading visits, the record that it ended with."""
    steps = [sum(ceil_div(len(run), base_k or len(run)) for run in p.runs) for _, p in visits]
    name = records[0].name
    if overflowed and per_tile is None and len(records) not in (len(visits), sum(steps)):
        raise AscvizError(
            f"The dump buffer overflowed, so it is unknown which tiles {name} and the later "
            "records hold. Say how many the kernel wrote for each tile, as in per_tile=1."
        )
    if overflowed and len(records) not in (len(visits) * (per_tile or 1), sum(steps)):
        # Once one is dropped only smaller ones fit, so a smaller one may be from any later tile.
        sizes = [len(record.values) for record in records]
        records = records[: next((i for i, size in enumerate(sizes) if size < sizes[0]), None)]
    if per_tile or len(records) <= len(visits):
        steps = [per_tile or 1] * len(visits)
    if len(records) > sum(steps) or (not per_tile and len(visits) < len(records) < sum(steps)):
        raise AscvizError(
            f"The core of {name} wrote {counted(len(records), 'record')}, but the tiling gives it "
            f"{counted(len(visits), 'tile')}. Check the tiling, select one launch with "
            ".select(occurrence=range(...)), or pass per_tile=."
        )
    return [records[end - 1] for end in np.cumsum(steps) if end <= len(records)]


def _assemble(
    tiles: list[Tile], schedule: Schedule, layout: str | None, notes: list[str]
) -> Stitched:
    first, shape = tiles[0].record, (schedule.m, schedule.n)
    owed = np.zeros(shape, np.int32)
    for block in schedule.blocks:
        owed[_window(block)] = len(block.sum.partials)
    terms = int(owed.max())
    if terms > 1 and first.position == "GM":
        raise AscvizError(
            "Under split-K, cores add into GM while others dump it. Stitch L0C records."
        )
    values = np.zeros(shape, first.values.dtype)
    started: Counter[tuple[range, range]] = Counter()
    for tile in tiles:
        part, window = _unpacked(tile, schedule, layout), _window(tile)
        owed[window] -= ~absent_cells(part)
        part = np.asarray(part)
        if started[tile.rows, tile.cols]:
            with np.errstate(invalid="ignore"):
                part = cast(to_float64(values[window]) + to_float64(part), first.format)
        values[window] = part
        started[tile.rows, tile.cols] += 1
    if terms > 1:
        notes.append(
            f"Up to {terms} partial sums were added here, so last bits may differ from GM."
        )
    # Each partial sum brings its own print error.
    lost = math.ceil(math.log10(terms))
    return Stitched(
        with_absent(values.ravel(), owed.ravel() != 0),
        desc=first.desc,
        position=first.position,
        shape=shape,
        layout="ND",
        source=first.source,
        decimals=None if first.decimals is None else first.decimals - lost,
        digits=None if first.digits is None else first.digits - lost,
        tiles=tuple(tiles),
        notes=tuple(notes),
    )


def _window(part: Block | Tile) -> tuple[slice, slice]:
    return np.s_[part.rows.start : part.rows.stop, part.cols.start : part.cols.stop]


def _unpacked(tile: Tile, schedule: Schedule, layout: str | None) -> Array:
    """A tile's values. We infer that a tail tile is packed to its own height in any buffer."""
    record, rows, cols = tile.record, len(tile.rows), len(tile.cols)
    order = record.memory_layout(layout)
    full = schedule.tile or (rows, cols)
    stored = rows, cols
    if (
        record.shape
        and len(record.shape) == 2
        and record.shape[0] >= rows
        and record.shape[1] >= cols
    ):
        stored = record.shape[0], record.shape[1]
    elif order.name != "NZ" and len(record.values) == math.prod(full) > rows * cols:
        stored = full
    if len(record.values) > max(_largest(schedule), math.prod(order.padded_shape(*stored))):
        raise AscvizError(
            f"{record.name} has {len(record.values):,} values, more than its {rows} x {cols} tile. "
            "Check that the tiling is this kernel's, and that the records are tiles of C."
        )
    part = record.matrix(*stored, layout)
    return with_absent(np.asarray(part)[:rows, :cols], absent_cells(part)[:rows, :cols])


def locate(tile: Array, golden: object) -> tuple[int, int]:
    """The (row, column) at which a tile fits a larger golden matrix best, in steps of 16.

    It goes by the tile's first fractal, so give the place yourself if all of that is wrong.
    """
    whole = as_array(golden, "golden")
    if whole.ndim != 2 or not whole.size or np.ndim(tile) != 2:
        raise AscvizError(
            f"The tile and the golden must be matrices, but the golden is {whole.shape}."
        )
    height, width = (min(FRACTAL, *sizes) for sizes in zip(tile.shape, whole.shape, strict=True))
    corner = to_float64(np.asarray(tile)[:height, :width])
    known = np.isfinite(corner) & ~absent_cells(tile)[:height, :width]
    # A tile may overhang the golden by its padding.
    rows, cols = (
        max(0, ceil_div(total, FRACTAL) - ceil_div(own, FRACTAL)) * FRACTAL + 1
        for total, own in zip(whole.shape, tile.shape, strict=True)
    )
    errors = np.zeros((ceil_div(rows, FRACTAL), ceil_div(cols, FRACTAL)))
    for row, col in np.argwhere(known):
        there = to_float64(whole[row : row + rows : FRACTAL, col : col + cols : FRACTAL])
        with np.errstate(all="ignore"):
            # Capped, so that a few wrong values do not outweigh many right ones.
            gaps = np.abs(there - corner[row, col]) / (np.abs(there) + abs(corner[row, col]) + 1e-6)
        errors[: gaps.shape[0], : gaps.shape[1]] += np.fmin(gaps, 1)
        errors[gaps.shape[0] :] += bool(corner[row, col])
        errors[: gaps.shape[0], gaps.shape[1] :] += bool(corner[row, col])
    row, col = np.unravel_index(errors.argmin(), errors.shape)
    return int(row) * FRACTAL, int(col) * FRACTAL
