"""`av.torch.diagnose`."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import overload

from ...errors import Argument, AscvizError, FileFormatError, as_list, check_flag
from ...files import MsprobeDump, Process, read_msprobe
from ...origin import recorded
from ...progress import track
from ...sim import check_kernel
from ...wording import counted
from .calls import DumpedCall, DumpedProcess, NotJudged, read_calls
from .findings import CallVerdict
from .judging import Judge, makes_nan, summarised
from .pairing import paired_calls, paired_processes
from .parting import Trail
from .results import MsprobeComparison, MsprobeDiagnosis, MsprobeVerdict
from .rules import StatedSettings

Folder = str | os.PathLike[str]
Eps = float | Iterable[float] | None

_MAX_EPS = 16
_ALONE = NotJudged("it is in only one of the two dumps")


@overload
def diagnose(
    folder: Folder, *, eps: Eps = None, kernel: object = None, partial: bool = False
) -> MsprobeDiagnosis: ...
@overload
def diagnose(
    folder: Folder,
    other: Folder | None,
    *,
    eps: Eps = None,
    kernel: object = None,
    partial: bool = False,
) -> MsprobeVerdict: ...
@recorded("torch.diagnose", unkept=("folder", "other"))
def diagnose(
    folder: Folder,
    other: Folder | None = None,
    *,
    eps: Eps = None,
    kernel: object = None,
    partial: bool = False,
) -> MsprobeVerdict:
    """Name the first faulty call in an msprobe dump, or find where two dumps first part.

    Each call is judged against its own recorded inputs, so one dump of task "tensor" is enough,
    at level L0, L1 or mix. Only one call's tensors are held at a time. It needs no torch.

    Args:
        folder: msprobe's dump_path, or the folder of one step or rank in it.
        other: A second dump, of tensors or statistics, such as one from a GPU.
        eps: The eps of the model's norms, or a list of them. Level L0 does not record it. Without
            it the usual values are tried, and a norm that fits only another is inconclusive.
        kernel: An `av.Kernel` with the device's `chip`, `hf32` and `overflow`.
        partial: Whether a pass may leave out the calls that cannot be judged.

    Returns:
        A result that is true only if it passes, with `.verdict`, `.first` (a key, or None),
        `.cause`, `.source`, `.calls`, `.unjudged`, `.report` and `.open(key)`.
    """
    settings = StatedSettings(check_kernel(kernel), _checked_eps(eps))
    partial, judge = check_flag("partial", partial), Judge(read_msprobe(folder), settings)
    if other is None:
        calls, notes = _judged_alone(judge)
        return MsprobeDiagnosis(_in_order(calls), tuple(notes), partial, (judge.dump,), settings)
    second = Judge(read_msprobe(other), settings)
    dumps = judge.dump, second.dump
    return MsprobeComparison(_in_order(_compared(judge, second)), (), partial, dumps, settings)


def _checked_eps(eps: object) -> tuple[float, ...]:
    listed = [eps] if isinstance(eps, Real) else as_list(eps, _MAX_EPS)
    are_numbers = all(isinstance(x, Real) and 0 <= float(x) < math.inf for x in listed)
    if eps is not None and not (listed and are_numbers):
        raise AscvizError(
            Argument("eps"), f" must be a number of at least 0, or a few of them, not {eps!r:.60}."
        )
    return tuple(map(float, listed))


def _in_order(calls: Iterable[CallVerdict]) -> tuple[CallVerdict, ...]:
    """Ranks run side by side, so within a step the earlier call comes first on any rank."""
    return tuple(sorted(calls, key=lambda x: (x.step or 0, x.position, x.process)))


def _read(dump: MsprobeDump, process: Process) -> DumpedProcess:
    """One rank that was cut off, as by a crash, should not hide what the others show."""
    try:
        return read_calls(process.folder)
    except FileFormatError as error:
        if len(dump.processes) == 1:
            raise
        raise NotJudged("a rank's dump.json cannot be read", error) from None


def _whole_process(process: Process, number: int, why: NotJudged) -> CallVerdict:
    blank = CallVerdict("dump.json", process.step, process.rank, number, 0)
    return replace(blank, verdict="inconclusive", detail=str(why))


def _tracked(
    dump: MsprobeDump, number: int, calls: list[DumpedCall]
) -> Iterator[tuple[DumpedCall, CallVerdict]]:
    process, count = dump.processes[number], len(dump.processes)
    label = f"Calls of folder {number + 1} of {count}" if count > 1 else "Calls"
    for position, call in enumerate(track(calls, label)):
        yield call, CallVerdict.of(call, process, number, position)


def _judged_alone(judge: Judge) -> tuple[list[CallVerdict], list[str]]:
    found: list[CallVerdict] = []
    spoilt: list[CallVerdict] = []
    guesses: defaultdict[str, dict[int, tuple[float, ...]]] = defaultdict(dict)
    for number, process in enumerate(judge.dump.processes):
        try:
            recording = _read(judge.dump, process)
        except NotJudged as why:
            found.append(_whole_process(process, number, why))
            continue
        for call, blank in _tracked(judge.dump, number, recording.calls):
            verdict, fitting_eps = _verdict(judge, process, recording, call, blank)
            if fitting_eps:
                guesses[call.name][len(found)] = fitting_eps
            found.append(verdict)
            if makes_nan(call):
                spoilt.append(verdict)
    notes = [_settle_eps(name, fits, found) for name, fits in guesses.items()]
    for first in _in_order(spoilt)[:1]:
        notes.insert(0, f"NaN or inf first appears in the output of {first.name}.")
    return found, notes


def _verdict(
    judge: Judge, process: Process, recording: DumpedProcess, call: DumpedCall, blank: CallVerdict
) -> tuple[CallVerdict, tuple[float, ...]]:
    """A function of its own, so that a call's tensors are freed before the next call's load."""
    try:
        diagnosis, fitting_eps = judge(process, recording, call)
    except NotJudged as why:
        return blank.unjudged(why), ()
    return summarised(blank, diagnosis), fitting_eps


def _settle_eps(name: str, fits: dict[int, tuple[float, ...]], found: list[CallVerdict]) -> str:
    """Norms of one class nearly always share eps, so doubt those that fit only another."""
    counts = Counter(eps for each in fits.values() for eps in each)
    usual = [eps for eps, count in counts.items() if count == max(counts.values())]
    for index, own in fits.items():
        if usual[0] not in own:
            said = f"it fits eps={own[0]:g} and not {usual[0]:g}, as other {name} calls do"
            detail = f"{said}; eps is not recorded: state it with eps="
            found[index] = replace(found[index], verdict="inconclusive", detail=detail)
    values, calls = " or ".join(f"{x:g}" for x in usual), counted(counts[usual[0]], f"{name} call")
    return f"eps is not recorded: {calls} fit {values}. To check the model's own, give eps=."


def _compared(*judges: Judge) -> Iterator[CallVerdict]:
    dump, other = (judge.dump for judge in judges)
    partners, trails = paired_processes(dump, other), defaultdict[int | None, Trail](Trail)
    if not partners:
        raise AscvizError(
            "The dumps have no step and rank in common. Name a rank's folder in each."
        )
    for number, process in enumerate(dump.processes):
        try:
            if process not in partners:
                raise NotJudged("this step and rank are not in the second dump")
            pair = process, partners[process]
            recordings = _read(dump, pair[0]), _read(other, pair[1])
        except NotJudged as why:
            yield _whole_process(process, number, why)
            continue
        others, trail = paired_calls(*(x.calls for x in recordings)), trails[process.rank]
        for call, blank in _tracked(dump, number, recordings[0].calls):
            if call.key in others:
                calls = call, others[call.key]
                each = zip(judges, pair, recordings, calls, strict=True)
                sides = [partial(judge, own, read, x) for judge, own, read, x in each]
                yield trail.follow(blank, *calls, sides)
            else:
                yield blank.unjudged(_ALONE)
        trail.next_step()
        matched = {x.key for x in others.values()}
        left = (x for x in recordings[1].calls if x.key not in matched)
        for position, call in enumerate(left, len(recordings[0].calls)):
            yield CallVerdict.of(call, process, number, position).unjudged(_ALONE)
    left_over = (x for x in other.processes if x not in partners.values())
    for number, process in enumerate(left_over, len(dump.processes)):
        yield _whole_process(
            process, number, NotJudged("this step and rank are not in the first dump")
        )
