"""How many threads the library starts, and which setting decides that."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, TypeAlias

import psutil

from ...errors import AscvizError, check_flag, check_int
from ...origin import recorded
from ...result import Result
from .advice import VARIABLES, Advice, meant_by, on_load, on_names, on_openmp

MAX_THREADS = 4096
_LOCAL = "the thread-local API"
_GOVERNOR = Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")

#: A number of threads, or (ways along M, ways along N).
Request: TypeAlias = int | tuple[int, int]


@dataclass(frozen=True)
class Setting:
    """One place where a number of threads is asked for."""

    name: str
    request: Request

    @property
    def count(self) -> int:
        return self.request if isinstance(self.request, int) else prod(self.request)

    def __str__(self) -> str:
        ways = "" if isinstance(self.request, int) else "{} x {} = ".format(*self.request)
        return f"{ways}{self.count} {'threads' if self.count > 1 else 'thread'}"


@dataclass(frozen=True, repr=False)
class Threads(Result):
    """What `av.aocl.threads` returns.

    Attributes:
        settings: Those that are set, from the highest priority down. The first wins.
        cores: Physical cores, if known.
        advice: What to change, and why.
        arguments: What was asked for, as keywords of `av.aocl.threads`.
    """

    settings: tuple[Setting, ...]
    cores: int | None = None
    advice: tuple[Advice, ...] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @property
    def winner(self) -> Setting:
        return self.settings[0]

    @property
    def count(self) -> int:
        """The threads that a call starts."""
        return self.winner.count

    @property
    def headline(self) -> str:
        """The summary without the advice."""
        return f"AOCL-DLP runs {self.winner}, as set by {self.winner.name}."

    @property
    def summary(self) -> str:
        return " ".join([self.headline, *map(str, self.advice)])

    def __repr__(self) -> str:
        return f"<Threads: {self.count} by {self.winner.name}>"


ThreadsLike: TypeAlias = Threads | Mapping[str, object] | Request | None


@recorded("aocl.threads", settled=lambda result: result.arguments)
def threads(
    env: Mapping[str, object] | None = None,
    *,
    cores: int | None = None,
    cpus: int | None = None,
    governor: str | None = None,
    openmp: bool = True,
    library: Request | None = None,
    local: Request | None = None,
) -> Threads:
    """Work out which thread setting AOCL-DLP obeys, and check them all against AMD's advice.

    From the highest priority down: the thread-local API, the library-wide API, DLP_IC_NT and
    DLP_JC_NT (an unset one counts as 1), DLP_NUM_THREADS, OMP_NUM_THREADS, and every CPU.

    Args:
        env: Environment variables. Default: this process's.
        cores: Physical cores. Without it, `cores`, `cpus` and `governor` are this machine's.
        cpus: Logical CPUs. Default: `cores`.
        governor: The CPU frequency governor, such as "powersave".
        openmp: Whether the library was built with OpenMP.
        library: What the library-wide API set: a count, or (ways along M, ways along N).
        local: What the thread-local API set, likewise.

    Example:
        >>> threads({"DLP_NUM_THREADS": 8, "DLP_IC_NT": 2}, cores=8).count
        2
    """
    if not isinstance(env, Mapping | None):
        raise AscvizError(
            f"env must be a dict such as {{'DLP_NUM_THREADS': 8}}, not a {type(env).__name__}."
        )
    given = os.environ if env is None else env
    texts = {
        str(name): str(value)
        for name, value in given.items()
        if (name in VARIABLES or meant_by(str(name))) and value not in (None, "")
    }
    if cores is None:
        cores, cpus = psutil.cpu_count(logical=False) or 1, cpus or psutil.cpu_count()
        governor = governor or (_GOVERNOR.read_text().strip() if _GOVERNOR.exists() else None)
    cores = check_int("cores", cores, 1, MAX_THREADS)
    cpus = cores if cpus is None else check_int("cpus", cpus, cores, MAX_THREADS)

    counts, unreadable = _counts(texts)
    ways = counts.get("DLP_IC_NT", 1), counts.get("DLP_JC_NT", 1)
    ways_name = " and ".join(name for name in ("DLP_IC_NT", "DLP_JC_NT") if name in counts)
    requests = [
        ("a build without OpenMP", None if check_flag("openmp", openmp) else 1),
        (_LOCAL, local),
        ("the library-wide API", library),
        (ways_name, ways if ways_name else None),
        *((name, counts.get(name)) for name in ("DLP_NUM_THREADS", "OMP_NUM_THREADS")),
        ("the number of CPUs", cpus),
    ]
    settings = tuple(_setting(name, request) for name, request in requests if request is not None)
    count = settings[0].count
    advice = [*unreadable, *_overruled(settings, openmp), *on_load(count, cores, governor)]
    if local is None and library is None:
        advice += on_names(texts)
    if count > 1:
        advice += on_openmp(texts)
    host = {"cores": cores, "cpus": cpus, "governor": governor, "openmp": openmp}
    arguments = {"env": texts, **host, "library": library, "local": local}
    return Threads(settings, cores, tuple(advice), arguments)


def as_threads(value: ThreadsLike) -> Threads:
    """The `threads` argument of a call, in any of its forms."""
    if isinstance(value, Threads):
        return value
    if isinstance(value, Mapping):
        return threads(value)
    setting = _setting(_LOCAL, 1 if value is None else value)
    return Threads((setting,), arguments={"local": setting.request})


def _setting(name: str, request: object) -> Setting:
    label = f"The number of threads for {name}"
    if isinstance(request, tuple | list) and len(request) == 2:
        down, across = (check_int(label, ways) for ways in request)
        check_int(label, down * across, 1, MAX_THREADS)
        return Setting(name, (down, across))
    return Setting(name, check_int(label, request, 1, MAX_THREADS))


def _counts(env: Mapping[str, str]) -> tuple[dict[str, int], list[Advice]]:
    counts, unreadable = {}, []
    for name in ("DLP_IC_NT", "DLP_JC_NT", "DLP_NUM_THREADS", "OMP_NUM_THREADS"):
        # OpenMP takes a list, with the outermost level first.
        if found := re.fullmatch(r"\s*\+?0*([1-9]\d{0,8})\s*(,.*)?", env.get(name, "")):
            counts[name] = int(found[1])
        elif name in env:
            problem = f"{name}={env[name][:20]!r} is not a count, so it is taken as unset."
            unreadable.append(Advice("unreadable", problem, "Give a whole number from 1."))
    return counts, unreadable


def _overruled(settings: tuple[Setting, ...], openmp: bool) -> Iterator[Advice]:
    # The last setting is only a fallback.
    winner, losers = settings[0], settings[1:-1]
    if not openmp:
        problem = "Without OpenMP the library ignores every thread setting."
        yield Advice("openmp", problem, "Build it with OpenMP.")
        return
    for loser in losers:
        if loser.request not in (winner.request, winner.count):
            problem = f"{loser.name} asks for {loser}, but gives way to {winner.name}."
            yield Advice("conflict", problem[0].upper() + problem[1:], "Keep only one of them.")
