"""What the pictures of one study at two determinism levels share."""

from typing import Protocol, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ..hardware import Array
from ..render import Banner, Boxes, Heatmap, Points, Scale, Style, box, style
from ..schedule import Schedule
from ..sim import Kernel, Launch

LEVEL_NAMES = ("Determinism off", "Determinism on", "Strong consistency", "Batch consistency")
EQUAL = Style(style.FAINT, "same bits")


class _Study(Protocol):
    @property
    def launch(self) -> Launch: ...

    def at_level(self, determinism: int) -> Self: ...


Study = TypeVar("Study", bound=_Study)

# A view draws one result many times, and the other level costs a whole simulation.
_COUNTERPARTS: WeakKeyDictionary[_Study, _Study] = WeakKeyDictionary()


def off_and_on(study: Study, switch: int) -> tuple[Study, Study]:
    """The study below level `switch`, and from that level. It is itself one of the two."""
    is_on = study.launch.level >= switch
    if study not in _COUNTERPARTS:
        _COUNTERPARTS[study] = study.at_level(switch - 1 if is_on else switch)
    other = _COUNTERPARTS[study]
    assert isinstance(other, type(study))
    return (other, study) if is_on else (study, other)


def level_title(launch: Launch, distinct: int) -> str:
    counted = f"{distinct:,} different results" if distinct > 1 else "one result"
    return f"{LEVEL_NAMES[launch.level]} (level {launch.level:d}): {counted}"


def arithmetic_findings(kernel: Kernel) -> dict[str, str]:
    """A banner's finding for an arithmetic other than the chip's own, such as a fitted one."""
    return {} if kernel.arithmetic is None else {"your arithmetic": repr(kernel.arithmetic)}


def study_banner(
    cases: str, distinct: int, cure: int | None, kernel: Kernel, detail: str
) -> Banner:
    """Whether `cases`, such as "20 runs", gave the same bits, and the level that makes them."""
    findings = {}
    if distinct > 1:
        findings[
            "no level stops it" if cure is None else f"determinism level {cure:d} stops it"
        ] = detail
    findings |= arithmetic_findings(kernel)
    if distinct == 1:
        return Banner("pass", "Same bits:", f"{cases} gave one result.", findings, detail)
    sentence = f"{cases} gave {distinct:,} different results."
    return Banner("caution", "Bits differ:", sentence, findings, detail)


def ulp_map(ulp: Array, label: str, pool: str) -> Heatmap:
    """Distances in ULP, on the scale that both levels share."""
    if pool == "share":
        return Heatmap(
            ulp, Scale("share of cells that differ", "heat", 0, 1, zero=EQUAL), pool=pool
        )
    return Heatmap(ulp, Scale(label, "heat", low=1, log=True, zero=EQUAL), pool=pool)


def core_outlines(schedule: Schedule) -> Boxes:
    outlines = [box(block.rows, block.cols) for block in schedule.blocks]
    return Boxes(outlines, Style(style.INK, "core boundary", alpha=0.8, width=1), fill=False)


def picked(rows: list[int], col: int) -> list[Points]:
    """Rings around elements, light inside dark so that they show on any colour."""
    x, y = np.full(len(rows), col + 0.5), np.add(rows, 0.5)
    looks = Style("#ffffff", width=4.5), Style(style.BLUE, "picked", width=2.5)
    return [Points(x, y, look, size=11, fill=False) for look in looks]
