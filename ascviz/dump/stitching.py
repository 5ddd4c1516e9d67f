"""Putting per-core tiles back into one matrix."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, takewhile

import numpy as np

from ..errors import Argument, AscvizError, Function, check_int
from ..hardware import FRACTAL, Array, align, cast, to_float64
from ..origin import recorded
from ..schedule import Block, Partial, Schedule, build_schedule
from ..tiling import Tiling
from ..wording import counted, first_few
from .model import Dump
from .record import Record, absent_cells, with_absent

MAX_CELLS = 2**28

Visit = tuple[Block, Partial]


@dataclass(frozen=True)
class PlacedTile:
    """The part of the matrix that one record filled."""

    rows: range
    cols: range
    record: Record


@dataclass(frozen=True)
class Gap:
    """A tile that a core owes, and that no record shows finished. Its cells are absent.

    Attributes:
        summed: How many K indices its last record had summed. 0 if it has none.
        due: How many this core should sum for the tile.
        record: That last record.
    """

    core: int
    rows: range
    cols: range
    summed: int
    due: int
    record: Record | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stitched(Record):
    """C, put together from per-core tiles. As a Record, it has `.matrix()` and can be compared.

    Attributes:
        tiles: Where each record went.
        gaps: The tiles that no record gives.
        notes: What had to be assumed.
    """

    tiles: tuple[PlacedTile, ...]
    gaps: tuple[Gap, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def missing_cores(self) -> tuple[int, ...]:
        """The cores that have tiles, but no record."""
        return tuple(sorted({gap.core for gap in self.gaps} - self._seen_cores))

    @property
    def short_cores(self) -> tuple[int, ...]:
        """The cores whose records stop before their last tile is finished."""
        return tuple(sorted({gap.core for gap in self.gaps} & self._seen_cores))

    @property
    def _seen_cores(self) -> set[int]:
        begun = {gap.core for gap in self.gaps if gap.record}
        return begun | {tile.record.core or 0 for tile in self.tiles}

    @property
    def name(self) -> str:
        return f"stitched {super().name}"

    @property
    def summary(self) -> str:
        cores = counted(len({tile.record.core for tile in self.tiles}), "core")
        rows, cols = self.shape or (0, 0)
        said = [f"{rows:,} x {cols:,} matrix from {counted(len(self.tiles), 'tile')} of {cores}."]
        if absent := int(self.absent.sum()):
            said.append(f"{absent:,} cells are absent.")
        if self.missing_cores:
            said.append(f"There is no record of core {first_few(self.missing_cores)}.")
        if self.short_cores:
            said.append(
                f"The records of core {first_few(self.short_cores)} stop short, and were taken "
                "as its first."
            )
        return " ".join([*said, *self.notes])


@recorded("stitch", unkept=["records"])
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
            f"tiling must be a Tiling or a Schedule, not {type(tiling).__name__}. Get one from ",
            Function("plan"),
            " or ",
            Function("read_tiling"),
            ".",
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
    visits, block_visits = _visits(schedule.tiles()), _visits(schedule.blocks)
    for core, own in by_core.items():
        if len(own) == len(block_visits[core]) and len(own[0].values) > _largest(schedule):
            visits[core] = block_visits[core]
    # All cores run one kernel, so one that dumps at every K step shows that all do.
    stepwise = per_tile is None and any(
        len(visits[core]) < len(own) == sum(len(_steps(p, base_k)) for _, p in visits[core])
        for core, own in by_core.items()
    )
    tiles, gaps = [], []
    for core in dict.fromkeys([*by_core, *sorted(visits)]):
        progress = [
            _steps(partial, base_k) if stepwise else [0] * ((per_tile or 1) - 1) + [_due(partial)]
            for _, partial in visits[core]
        ]
        own = _in_sequence(by_core[core], progress, core in overflowed, stepwise or bool(per_tile))
        start = 0
        for (block, partial), summed in zip(visits[core], progress, strict=True):
            written, start = own[start : start + len(summed)], start + len(summed)
            if len(written) == len(summed):
                tiles.append(PlacedTile(block.rows, block.cols, written[-1]))
            else:
                done, last = (summed[len(written) - 1], written[-1]) if written else (0, None)
                gaps.append(Gap(core, block.rows, block.cols, done, _due(partial), last))
    if not tiles:
        raise AscvizError("No record is known to hold a finished tile. Dump after the last K step.")
    return _assemble(tiles, gaps, schedule, layout)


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
            "Choose the tiles of C with ",
            Argument("select", python=".select(desc=..., source=...)"),
            ".",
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


def _due(partial: Partial) -> int:
    return sum(len(run) for run in partial.runs)


def _steps(partial: Partial, base_k: int | None) -> list[int]:
    """How many K indices have been summed after each step."""
    sizes = (
        len(run[start : start + (base_k or len(run))])
        for run in partial.runs
        for start in range(0, len(run), base_k or len(run))
    )
    return list(accumulate(sizes))


def _in_sequence(
    records: list[Record], progress: list[list[int]], overflowed: bool, counts_known: bool
) -> list[Record]:
    """A core's leading records, between which none is lost. `progress` lists those due."""
    due = sum(map(len, progress))
    if not records or len(records) == due:
        return records
    if overflowed and not counts_known:
        raise AscvizError(
            f"The dump buffer overflowed, so it is unknown which tiles {records[0].name} and the "
            "later records hold. Say how many the kernel wrote for each tile, as in ",
            Argument("per_tile", 1),
            ".",
        )
    if len(records) > due:
        raise AscvizError(
            f"The core of {records[0].name} wrote {counted(len(records), 'record')}, but the "
            f"tiling gives it {counted(len(progress), 'tile')}. Check the tiling, choose one "
            "launch with ",
            Argument("select", python=".select(occurrence=range(...))"),
            ", or pass ",
            Argument("per_tile", ...),
            ".",
        )
    if not overflowed:
        return records
    # Once one is dropped only smaller ones fit, so a smaller one may be from any later tile.
    return list(takewhile(lambda record: len(record.values) >= len(records[0].values), records))


def _assemble(
    tiles: list[PlacedTile], gaps: list[Gap], schedule: Schedule, layout: str | None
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
    notes = []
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
        gaps=tuple(gaps),
        notes=tuple(notes),
    )


def _window(part: Block | PlacedTile) -> tuple[slice, slice]:
    return np.s_[part.rows.start : part.rows.stop, part.cols.start : part.cols.stop]


def _unpacked(tile: PlacedTile, schedule: Schedule, layout: str | None) -> Array:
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
    part = record.matrix(*stored, layout, leading=True)
    return with_absent(np.asarray(part)[:rows, :cols], absent_cells(part)[:rows, :cols])
