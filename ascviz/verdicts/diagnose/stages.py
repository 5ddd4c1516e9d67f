"""A dump's L1, L0C and GM records, each checked against what it should hold."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...dump import Dump, Record
from ...dump.record import counted
from ...errors import AscvizError
from ...hardware import Array, to_float64
from ...progress import track
from ...sim import Fixpipe, format_of
from ..compare.observed import Observed, observe
from .diagnosis import Diagnosis, Stage
from .grid import Grid
from .problem import Problem
from .sites import Finder, Site
from .verdict import examine, judge_part
from .written import assembled, output_records


@dataclass(frozen=True)
class _Checked:
    """A stage, what went wrong in it, and the outputs that this reaches."""

    stage: Stage
    site: Site
    seen: Observed
    suspect: Array | bool = False
    cause: str = "unknown"


def examine_dump(problem: Problem, dump: Dump) -> Diagnosis:
    """Diagnose the output in a dump, and find the first stage that is wrong."""
    if len(sources := sorted({record.source for record in dump})) > 1:
        raise AscvizError(
            f"The dump holds {len(sources):,} ranks or runs, which may have had other operands. "
            f"Choose one, as in dump.select(source={sources[-1]!r})."
        )
    inputs = list(_operands_in_gm(problem, dump))
    outputs = output_records(problem, dump, {check.stage.index for check in inputs})
    checks = [*inputs, *_on_chip(problem, dump, "L1"), *_on_chip(problem, dump, "L0C")]
    if not checks and not outputs:
        raise AscvizError(
            "The dump has no L1, L0C or GM record of this matmul. Check the operands, pass the "
            "tiling if C is in UB tiles, or pass the one record that holds the output."
        )
    if outputs:
        result = examine(problem, assembled(problem, [dump[i] for i in outputs]))
        checks = [_cut_short(problem, result, check) for check in checks]
        last = dump[outputs[-1]]
        counts = int(result.suspect.sum()), int(np.sum(~np.isnan(result.score)))
        final = [Stage(last.position or "GM", last.name, outputs[-1], "C", *counts)]
    else:
        result, final = examine(_in_l0c(problem), _finished_tiles(problem, checks)), []
    stages = [*(check.stage for check in checks), *final]
    notes = list(result.notes)
    if left := len(dump) - len(checks) - len(outputs):
        remedy = "" if problem.setup.schedule else " A tiling would place more of them."
        notes.append(f"Not recognised, and not checked: {counted(left, 'record')}.{remedy}")
    result = replace(result, stages=tuple(stages), notes=tuple(notes))
    return _with_stages(problem, result, checks)


def _with_stages(problem: Problem, result: Diagnosis, checks: list[_Checked]) -> Diagnosis:
    wrong = [check for check in checks if check.stage.wrong]
    if not wrong:
        if np.isnan(result.score).all():
            detail = "every record is right as far as it goes, but none holds a finished output"
            return replace(result, detail=detail)
        return result
    first = wrong[0]
    if result.verdict == "fault" and result.cause != "unknown":
        return result
    reached = np.zeros(problem.shape, bool)
    for check in wrong:
        reached[_window(check.site)] |= check.suspect
    if result.verdict == "rounding" and not np.isnan(result.score[reached]).any():
        detail = f"the output is right, so this dump call may be misplaced: {first.stage}"
        return replace(result, verdict="inconclusive", detail=detail)
    suspect = result.suspect | (reached & np.isnan(result.score))
    tiles = Grid(problem.shape, problem.setup.schedule).tiles(suspect)
    return replace(
        result,
        verdict="fault",
        cause=first.cause,
        detail=str(first.stage),
        suspect=suspect,
        tiles=tiles,
        orders=(),
        order=None,
    )


def _operands_in_gm(problem: Problem, dump: Dump) -> Iterator[_Checked]:
    (m, n), whole = problem.shape, (range(problem.k),)
    sites = [
        Site(what, range(m), range(n), whole, turned) for what in "AB" for turned in (False, True)
    ]
    for index, record in enumerate(dump):
        if record.position == "GM" and record.format == format_of(problem.operands[0]):
            fitting = (s for s in sites if len(record.values) < np.prod(s.shape) + record.format.c0)
            checks = [_check_operand(problem, record, index, site) for site in fitting]
            yield from [check for check in checks if _is_recognised(check)][:1]


def _on_chip(problem: Problem, dump: Dump, position: str) -> Iterator[_Checked]:
    launch = problem.launch
    stored = (
        {format_of(x) for x in problem.operands} if position == "L1" else {launch.adder.accumulator}
    )
    series: dict[int | None, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, record in enumerate(dump):
        if record.position == position and record.format in stored and len(record.values):
            series[record.core][record.source, record.desc].append(index)
    for core, calls in track(series.items(), f"Checking {position}"):
        width = dump[next(iter(calls.values()))[0]].memory_layout("NZ").fractal_cols
        finder = Finder(problem, position, core, width)
        for indices in calls.values() if finder.sites else ():
            for index, site in zip(indices, finder.place([dump[i] for i in indices]), strict=True):
                check = _check(problem, dump[index], index, site)
                is_open = check.stage.wrong and check.cause == "unknown"
                if is_open and any(_is_repeat(dump[index], dump[i]) for i in indices if i != index):
                    check = replace(check, cause="tile-copy")
                # Without the tiling, a block that fits nowhere may only be cut differently.
                if problem.setup.schedule or _is_recognised(check):
                    yield check


def _check(problem: Problem, record: Record, index: int, site: Site) -> _Checked:
    """A short last block may be packed, or keep the strides of a full one."""
    tiling, test = problem.launch.tiling, _check_sums if site.what == "C" else _check_operand
    best = test(problem, record, index, site)
    for height in {tiling.base_m, tiling.base_n, tiling.base_k}:
        if best.stage.wrong and height > site.shape[0]:
            other = test(problem, record, index, replace(site, height=height))
            if other.stage.checked == best.stage.checked and other.stage.wrong < best.stage.wrong:
                best = other
    return best


def _cut_short(problem: Problem, result: Diagnosis, check: _Checked) -> _Checked:
    """A sum that is right so far is wrong after all, if it is what was written out."""
    if check.site.what != "C" or check.stage.wrong or check.site.depth == problem.k:
        return check
    at, seen = _window(check.site), check.seen
    suspect = result.suspect[at] & seen.present
    written = problem.finish(seen.values, at[1])[suspect]
    if not suspect.any() or not np.allclose(written, result.actual[at][suspect], 2**-8, 1e-5):
        return check
    holds = f"the finished {replace(check.site, ks=(range(problem.k),))}"
    return replace(check, stage=replace(check.stage, holds=holds, wrong=int(suspect.sum())))


def _is_recognised(check: _Checked) -> bool:
    return 2 * check.stage.wrong < int(np.count_nonzero(check.seen.values))


def _is_repeat(record: Record, other: Record) -> bool:
    return np.asarray(record.values).tobytes() == np.asarray(other.values).tobytes()


def _folded(record: Record, site: Site) -> Observed:
    """The site's block. The buffer may go on past it."""
    rows, cols = site.shape
    shape = max(rows, site.height), cols
    room = int(np.prod(record.memory_layout().padded_shape(*shape)))
    seen = observe(replace(record, values=record.values[:room], shape=None), record.name, shape)
    slack = None if seen.slack is None else seen.slack[:rows]
    return Observed(seen.values[:rows], seen.format, seen.present[:rows], slack)


def _stage(record: Record, index: int, site: Site, wrong: Array, seen: Observed) -> Stage:
    counts = int(wrong.sum()), int(seen.present.sum())
    return Stage(record.position or "GM", record.name, index, str(site), *counts)


def _operand_block(problem: Problem, site: Site) -> tuple[Array, Array]:
    (rows, cols), ks = _window(site), site.indices
    a, b = map(np.asarray, problem.operands)
    return a[rows][:, ks], b[:, cols][ks]


def _check_operand(problem: Problem, record: Record, index: int, site: Site) -> _Checked:
    seen, block = _folded(record, site), to_float64(_operand_block(problem, site)[site.what == "B"])
    block = block.T if site.transposed else block
    wrong = (
        seen.present & (seen.nearest(block) != block) & ~(np.isnan(block) & np.isnan(seen.values))
    )
    stage = _stage(record, index, site, wrong, seen)
    if not stage.wrong:
        return _Checked(stage, site, seen)
    # As [line of C, K index].
    by_line = wrong.T if (site.what == "B") != site.transposed else wrong
    lines = by_line.any(axis=1)
    cause = "unknown"
    if not seen.values[wrong].any():
        is_tail = by_line[:, -1].any() and not by_line[:, 0].any()
        cause = "k-tail" if is_tail else "tile-missing"
    elif np.array_equal(np.sort(seen.values, axis=None), np.sort(block, axis=None)):
        cause = "layout"
    return _Checked(stage, site, seen, lines[:, None] if site.what == "A" else lines, cause)


def _check_sums(problem: Problem, record: Record, index: int, site: Site) -> _Checked:
    seen, (rows, cols), ks = _folded(record, site), _window(site), site.indices
    setup = _in_l0c(problem).setup
    launch = replace(setup.launch, m=len(site.rows), n=len(site.cols), k=site.depth)
    bias = problem.bias[cols] if site.has_bias and problem.bias is not None else None
    tile = Problem(
        replace(setup, launch=launch, schedule=None, slices=1),
        _operand_block(problem, site),
        problem.a[rows][:, ks],
        problem.b[:, cols][ks],
        bias,
    )
    finding = judge_part(tile, seen)
    wrong = finding.suspect & (finding.verdict == "fault")
    return _Checked(
        _stage(record, index, site, wrong, seen), site, seen, wrong, finding.cause or "unknown"
    )


def _in_l0c(problem: Problem) -> Problem:
    """The same problem, stopped before Fixpipe."""
    launch = replace(problem.launch, out_dtype=problem.launch.adder.accumulator, fixpipe=Fixpipe())
    return replace(problem, setup=replace(problem.setup, launch=launch, slices=1))


def _finished_tiles(problem: Problem, checks: list[_Checked]) -> Observed:
    values, slack = np.zeros(problem.shape), np.zeros(problem.shape)
    present = np.zeros(problem.shape, bool)
    for check in checks:
        if check.site.what == "C" and check.site.depth == problem.k:
            at, seen = _window(check.site), check.seen
            values[at], present[at] = seen.values, seen.present
            slack[at] = 0 if seen.slack is None else seen.slack
    return Observed(
        values, problem.launch.adder.accumulator, present, slack if slack.any() else None
    )


def _window(site: Site) -> tuple[slice, slice]:
    return slice(site.rows.start, site.rows.stop), slice(site.cols.start, site.cols.stop)
