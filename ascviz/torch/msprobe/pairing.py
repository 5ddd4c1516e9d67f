"""Finding each process and call of one dump in another."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from ...files import MsprobeDump, Process
from .calls import DumpedCall


def paired_processes(dump: MsprobeDump, other: MsprobeDump) -> dict[Process, Process]:
    """By step and rank. Two dumps of one process each are paired whatever those are."""
    if len(dump.processes) == len(other.processes) == 1:
        return {dump.processes[0]: other.processes[0]}
    first, second = (
        dict(zip(_numbered((x.step, x.rank or 0) for x in each), each, strict=True))
        for each in (dump.processes, other.processes)
    )
    return {process: second[label] for label, process in first.items() if label in second}


def paired_calls(calls: list[DumpedCall], others: list[DumpedCall]) -> dict[str, DumpedCall]:
    """The other dump's call for each key that has one.

    Modules go by their path, since an NPU's class may replace a GPU's. msprobe numbers functions
    through the whole step, so one more call would shift all later ones: they are counted for each
    line of code instead.
    """
    lines = [{(x.name, x.code) for x in each} for each in (calls, others)]
    shared = lines[0] & lines[1]

    def labels(own: list[DumpedCall]) -> Iterator[Hashable]:
        forward = [x for x in own if x.direction != "backward"]
        sites = ((x.name, x.code if (x.name, x.code) in shared else "") for x in forward)
        numbered = zip(forward, _numbered(sites), strict=True)
        label_of = {(x.family, x.name, x.number): label for x, label in numbered}
        for x in own:
            if x.is_module:
                yield x.module or x.name, x.number, x.direction
            else:
                yield label_of.get((x.family, x.name, x.number), x.key), x.direction

    found = dict(zip(labels(others), others, strict=True))
    return {x.key: found[y] for x, y in zip(calls, labels(calls), strict=True) if y in found}


def _numbered(labels: Iterable[Hashable]) -> Iterator[tuple[Hashable, int]]:
    counts: Counter[Hashable] = Counter()
    for label in labels:
        counts[label] += 1
        yield label, counts[label]
