"""What every benchmark shares: a row of the table, and a timer."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One measured figure, beside its target if it has one."""

    case: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        target, met = "", True
        if self.at_least is not None:
            target, met = f"≥ {self.at_least:g}", self.value >= self.at_least
        if self.at_most is not None:
            target, met = f"≤ {self.at_most:g}", self.value <= self.at_most
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"| {self.case} | {value} {self.unit} | {target}{'' if met else ' **missed**'} |"


def best_time(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest wall time of `work` in seconds, after one call to warm it up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def speedup(
    ours: Callable[[], object], theirs: Callable[[], object], repeats: int, pause: float = 0.0
) -> float:
    """Their best time over ours, in two rounds that alternate so that drift hits both alike.

    `pause` is the time in seconds that their threads need to stop spinning.
    """
    mine, other = [], []
    for _ in range(2):
        other.append(best_time(theirs, repeats))
        time.sleep(pause)
        mine.append(best_time(ours, repeats))
    return min(other) / min(mine)
