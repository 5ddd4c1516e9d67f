"""Judging one recorded call against its own inputs."""

from dataclasses import replace
from functools import partial
from inspect import Parameter, signature
from typing import Any, NamedTuple

import numpy as np

from ...errors import AscvizError
from ...files import MsprobeDump, Process
from ...hardware import Array, to_float64
from ...progress import progress_to
from ...wording import first_few
from .calls import (
    DumpedCall,
    DumpedProcess,
    DumpedTensor,
    Group,
    NotJudged,
    loaded,
    read_calls,
    tensors_in,
)
from .findings import CallVerdict
from .rules import Diagnosed, Returned, StatedSettings, rule_for

# What NumPy raises for arguments that are not those of the function that a rule has in mind.
_MISFITS = ValueError, TypeError, LookupError, AttributeError, ArithmeticError
# Where the result goes does not change it.
_DESTINATIONS = "out", "device"


class Judged(NamedTuple):
    """A call's diagnosis and, for a norm that had to guess eps, the values that fit."""

    diagnosis: Diagnosed
    fitting_eps: tuple[float, ...] = ()


class Judge:
    """Judges the calls of one dump, holding the tensors of one call at a time."""

    def __init__(self, dump: MsprobeDump, settings: StatedSettings) -> None:
        self.dump, self.settings = dump, settings
        self._reductions: dict[Process, list[DumpedCall]] = {}

    def __call__(self, process: Process, recording: DumpedProcess, call: DumpedCall) -> Judged:
        """Raises NotJudged, with the reason."""
        if not recording.framework.startswith("pytorch"):
            raise NotJudged("only PyTorch's calls are known", recording.framework)
        outputs = tensors_in(call.outputs)
        _check_saved(outputs)
        if not outputs:
            raise NotJudged("no tensor is recorded as its output")
        rule = rule_for(call)
        if not (call.args or call.kwargs):
            raise NotJudged("its inputs were not recorded")
        args, options = _arguments(rule, call)
        _check_saved(tensors_in([args, options]))
        try:
            # The calls are what shows progress, and not each operator's own steps.
            with np.errstate(all="ignore"), progress_to(lambda _: None):
                peers = partial(self._peers, process, call)
                got = Returned(call.name, loaded(call.outputs), self.settings, peers)
                if not any(x.size for x in outputs):
                    return Judged(got.equal(got.out))
                return Judged(rule(got, *loaded(args), **loaded(options)), tuple(got.fitting_eps))
        except AscvizError as error:
            raise NotJudged("its operator is not modelled for these tensors", error) from None
        except _MISFITS as error:
            raise NotJudged("its arguments are not in a known form", error) from None
        except MemoryError:
            raise NotJudged("its tensors do not fit in memory") from None

    def _peers(
        self, process: Process, call: DumpedCall, group: Group | None
    ) -> list[tuple[Array, Array]]:
        """Ranks count their calls differently, but meet in each group's n-th all-reduce."""
        ranks = {x.rank: x for x in self.dump.processes if x.step == process.step}
        members = group.ranks if group else tuple(ranks)
        if not set(members) <= set(ranks) or (group is None and len(ranks) < 2):
            raise NotJudged("the other ranks of its group are not in the dump")
        turn = [x.key for x in self._all_reduces(process, group)].index(call.key)
        lists = [self._all_reduces(ranks[rank], group) for rank in members]
        if len({len(each) for each in lists}) > 1:
            raise NotJudged("the ranks of its group recorded different numbers of all-reduces")
        pairs = [(tensors_in(x[turn].inputs)[0], tensors_in(x[turn].outputs)[0]) for x in lists]
        return [(given.load(), result.load()) for given, result in pairs]

    def _all_reduces(self, process: Process, group: Group | None) -> list[DumpedCall]:
        if process not in self._reductions:
            calls = read_calls(process.folder).calls
            wanted = "Distributed", "all_reduce", "forward"
            self._reductions[process] = [
                x for x in calls if (x.family, x.name, x.direction) == wanted
            ]
        return [x for x in self._reductions[process] if _group(x) == group]


def _check_saved(tensors: list[DumpedTensor]) -> None:
    """Before any is loaded. msprobe saves no empty tensor."""
    for tensor in tensors:
        if tensor.size:
            tensor.path()


def _group(call: DumpedCall) -> Group | None:
    return next((x for x in (*call.args, *call.kwargs.values()) if isinstance(x, Group)), None)


def _arguments(rule: Any, call: DumpedCall) -> tuple[list[Any], dict[str, Any]]:
    """The arguments for a rule. One that the rule does not know might change the result."""
    options = {k: x for k, x in call.kwargs.items() if x is not None and k not in _DESTINATIONS}
    args = list(call.args)
    known = signature(rule).parameters
    # Modules and torch_npu have names of their own for the first argument.
    if not args and options and not set(options) <= set(known):
        args.append(options.pop(next(iter(options))))
    options |= {name: x for name, x in call.parameters.items() if x is not None}
    takes_any = any(x.kind is Parameter.VAR_KEYWORD for x in known.values())
    if not takes_any and (unknown := [name for name in options if name not in known]):
        raise NotJudged("an argument is not modelled", first_few(unknown))
    return args, options


def summarised(blank: CallVerdict, diagnosis: Diagnosed) -> CallVerdict:
    """What is kept of a diagnosis."""
    detail = diagnosis.detail
    if diagnosis.verdict == "fault" and (count := np.count_nonzero(diagnosis.suspect)):
        detail += f" ({count:,} of {diagnosis.suspect.size:,} outputs are suspect)"
    verdict, error = diagnosis.verdict, _relative_error(diagnosis)
    return replace(blank, verdict=verdict, cause=diagnosis.cause, detail=detail, error=error)


def _relative_error(diagnosis: Diagnosed) -> float:
    """The norm of the errors over that of the exact values. An inf or NaN counts if it is wrong."""
    actual, exact = to_float64(diagnosis.actual), diagnosis.expected
    is_finite = np.isfinite(actual) & np.isfinite(exact)
    if (diagnosis.suspect & ~is_finite).any():
        return float("inf")
    with np.errstate(all="ignore"):
        error = np.linalg.norm((actual - exact)[is_finite])
        return float(error and error / np.linalg.norm(exact[is_finite]))


def makes_nan(call: DumpedCall) -> bool:
    """Whether the statistics show NaN or +inf first in the outputs. Masks hold -inf by design."""

    def is_spoilt(tensor: DumpedTensor) -> bool:
        largest = tensor.statistics[0]
        return largest is not None and not largest < np.inf

    is_spoilt_after = any(map(is_spoilt, tensors_in(call.outputs)))
    return is_spoilt_after and not any(map(is_spoilt, tensors_in(call.inputs)))
