"""A dump's records of operands and of running sums, each checked against what it should hold."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...dump import Dump, Record
from ...hardware import Array, get_format, to_float64
from ...progress import track
from ...sim import Fixpipe
from ..compare import Stored, stored
from ..evidence import Epilogue, Product
from .account import as_meant, fitted, has_cells, stated_account
from .diagnosis import Stage
from .setup import Setup
from .sites import BufferContent, Finder
from .verdict import judge


@dataclass(frozen=True)
class Checked:
    """A stage, what went wrong in it, and the outputs of its site that this reaches."""

    stage: Stage
    site: BufferContent
    cells: Stored
    suspect: Array | bool = False
    cause: str = "unknown"

    @property
    def is_recognised(self) -> bool:
        return 2 * self.stage.wrong < int(np.count_nonzero(self.cells[...].values))


def in_l0c(product: Product, setup: Setup) -> tuple[Product, Setup]:
    """The same problem, stopped before Fixpipe."""
    accumulator = setup.launch.adder.accumulator
    launch = replace(setup.launch, out_dtype=accumulator, fixpipe=Fixpipe())
    bare = replace(product, epilogue=Epilogue(product.epilogue.bias))
    return bare, replace(setup, launch=launch, slices=1, out_dtype=accumulator)


def operands_in_gm(product: Product, dump: Dump) -> Iterator[Checked]:
    (m, n), whole = product.shape, (range(product.k),)
    sites = [
        BufferContent(what, range(m), range(n), whole, turned)
        for what in "AB"
        for turned in (False, True)
    ]
    for index, record in enumerate(dump):
        if record.position == "GM" and record.format == get_format(product.a.dtype):
            fitting = (s for s in sites if len(record.values) < np.prod(s.shape) + record.format.c0)
            checks = [_check_operand(product, record, index, site) for site in fitting]
            yield from [check for check in checks if check.is_recognised][:1]


def on_chip(product: Product, setup: Setup, dump: Dump, position: str) -> Iterator[Checked]:
    formats = {get_format(x.dtype) for x in (product.a, product.b)}
    if position == "L0C":
        formats = {setup.launch.adder.accumulator}
    series: dict[int | None, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, record in enumerate(dump):
        if record.position == position and record.format in formats and len(record.values):
            series[record.core][record.source, record.desc].append(index)
    for core, calls in track(series.items(), f"Checking {position}"):
        width = dump[next(iter(calls.values()))[0]].memory_layout("NZ").fractal_cols
        finder = Finder(product, setup, position, core, width)
        for indices in calls.values() if finder.sites else ():
            for index, site in zip(indices, finder.place([dump[i] for i in indices]), strict=True):
                check = _check(product, setup, dump[index], index, site)
                is_open = check.stage.wrong and check.cause == "unknown"
                if is_open and any(_is_repeat(dump[index], dump[i]) for i in indices if i != index):
                    check = replace(check, cause="tile-copy")
                # Without the tiling, a block that fits nowhere may only be cut differently.
                if setup.schedule or check.is_recognised:
                    yield check


def cause_of(product: Product, setup: Setup, check: Checked) -> str:
    """What went wrong in a stage. For a running sum, that takes a diagnosis of its own."""
    if check.site.what == "C" and check.cause == "unknown":
        tile, own = _tile(product, setup, check.site)
        return next((found.cause for found in judge(tile, check.cells, own).causes), "unknown")
    return check.cause


def _check(
    product: Product, setup: Setup, record: Record, index: int, site: BufferContent
) -> Checked:
    """A short last block may be packed, or keep the strides of a full one."""

    def test(site: BufferContent) -> Checked:
        if site.what == "C":
            return _check_sums(product, setup, record, index, site)
        return _check_operand(product, record, index, site)

    tiling, best = setup.launch.tiling, test(site)
    for height in {tiling.base_m, tiling.base_n, tiling.base_k}:
        if best.stage.wrong and height > site.shape[0]:
            other = test(replace(site, height=height))
            if other.stage.checked == best.stage.checked and other.stage.wrong < best.stage.wrong:
                best = other
    return best


def _is_repeat(record: Record, other: Record) -> bool:
    return np.asarray(record.values).tobytes() == np.asarray(other.values).tobytes()


def _folded(record: Record, site: BufferContent) -> Stored:
    """The site's block. The buffer may go on past it."""
    rows, cols = site.shape
    shape = max(rows, site.height), cols
    room = int(np.prod(record.memory_layout().padded_shape(*shape)))
    cells = stored(replace(record, values=record.values[:room], shape=None), record.name, shape)
    absent, slack = (x if x is None else x[:rows] for x in (cells.absent, cells.slack))
    return replace(cells, array=cells.array[:rows], absent=absent, slack=slack)


def _stage(record: Record, index: int, site: BufferContent, wrong: int, checked: int) -> Stage:
    return Stage(record.position or "GM", record.name, index, str(site), int(wrong), int(checked))


def _operand_blocks(product: Product, site: BufferContent) -> tuple[Array, Array]:
    (rows, cols), ks = site.window, site.indices
    return product.a[rows][:, ks], product.b[0, :, cols][ks]


def _check_operand(product: Product, record: Record, index: int, site: BufferContent) -> Checked:
    cells = _folded(record, site)
    seen, block = cells[...], to_float64(_operand_blocks(product, site)[site.what == "B"])
    block = block.T if site.transposed else block
    wrong = (
        seen.present & (seen.nearest(block) != block) & ~(np.isnan(block) & np.isnan(seen.values))
    )
    stage = _stage(record, index, site, wrong.sum(), seen.present.sum())
    if not stage.wrong:
        return Checked(stage, site, cells)
    # As [line of C, K index].
    by_line = wrong.T if (site.what == "B") != site.transposed else wrong
    lines = by_line.any(axis=1)
    cause = "unknown"
    if not seen.values[wrong].any():
        is_tail = by_line[:, -1].any() and not by_line[:, 0].any()
        cause = "k-tail" if is_tail else "tile-missing"
    elif np.array_equal(np.sort(seen.values, axis=None), np.sort(block, axis=None)):
        cause = "layout"
    return Checked(stage, site, cells, lines[:, None] if site.what == "A" else lines, cause)


def _tile(product: Product, setup: Setup, site: BufferContent) -> tuple[Product, Setup]:
    """The running sum of a site, as a problem of its own."""
    product, setup = in_l0c(product, setup)
    tile, (a, b) = product.part(*site.window), _operand_blocks(product, site)
    tile = replace(tile, a=a, b=b[None], epilogue=tile.epilogue if site.has_bias else Epilogue())
    kernel = replace(setup.launch.kernel, tiling=None, schedule=None, chunk=None)
    launch = replace(setup.launch, kernel=kernel, m=len(a), n=b.shape[1], k=site.depth)
    return tile, replace(setup, launch=launch, schedule=None)


def _check_sums(
    product: Product, setup: Setup, record: Record, index: int, site: BufferContent
) -> Checked:
    cells, (tile, own) = _folded(record, site), _tile(product, setup, site)
    account = stated_account(tile, cells, own)
    scan = (fitted(as_meant(account)) if has_cells(tile, cells) else account).scan
    stage = _stage(record, index, site, scan.suspects, scan.present)
    return Checked(stage, site, cells, scan.evidence.suspect)
