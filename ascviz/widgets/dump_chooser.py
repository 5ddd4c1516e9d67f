"""The controls that pick one record of a dump."""

from functools import partial
from typing import Any

import numpy as np

from ..dump import Dump, core_name
from ..errors import check_int
from ..plots.dump import first_shown
from .base import controls

_MAX_OPTIONS = 200
_FIELDS = ("Core", "desc", "Memory", "Occurrence")


class Chooser:
    """Lists of the cores, descs, memories and occurrences. Together they pick one record."""

    def __init__(self) -> None:
        self.lists = [controls.choice(label, [], None) for label in _FIELDS]
        self.number = controls.number("Record", 0, "Its index in the dump")
        self.dump = Dump()
        self._labels: list[list[str]] = []
        self._codes = np.zeros((0, len(_FIELDS)), int)
        self._filling = False
        for field, control in enumerate(self.lists):
            control.observe(partial(self._chosen, field), "value")

    def load(self, dump: Dump) -> None:
        keys = [
            (
                (r.source, r.core_type or "", _ranked(r.core)),
                _ranked(r.desc),
                r.position or "",
                r.occurrence,
            )
            for r in dump
        ]
        self.dump, self._codes, self._labels = dump, np.zeros((len(keys), len(_FIELDS)), int), []
        for field in range(len(_FIELDS)):
            values = sorted({key[field] for key in keys})
            codes = {value: code for code, value in enumerate(values)}
            self._codes[:, field] = [codes[key[field]] for key in keys]
            self._labels.append([_label(value) for value in values])
        self.number.value = first_shown(dump)

    def show(self) -> int | None:
        """Make the lists agree with the record's number, and return that."""
        index = check_int("record", self.number.value, 0, len(self.dump) - 1) if self.dump else None
        self._filling = True
        for field, control in enumerate(self.lists):
            options, own = {}, None
            if index is not None:
                own, labels = int(self._codes[index, field]), self._labels[field]
                # Occurrences count within a core and desc. The other lists offer everything.
                rivals = self._codes[:, field]
                if field == len(_FIELDS) - 1:
                    rivals = rivals[(self._codes[:, :2] == self._codes[index, :2]).all(axis=1)]
                codes = np.flatnonzero(np.bincount(rivals))
                start = max(0, int(np.searchsorted(codes, own)) - _MAX_OPTIONS // 2)
                listed = codes[start : start + _MAX_OPTIONS].tolist()
                options = {labels[code]: code for code in listed}
            with control.hold_sync():
                controls.refill(control, options, own)
                control.disabled = len(options) < 2
        self._filling = False
        return index

    def _chosen(self, field: int, change: Any) -> None:
        """Go to the record with the new value that is most like the one shown."""
        if self._filling or change["new"] is None:
            return
        current = self._codes[np.clip(self.number.value, 0, len(self.dump) - 1)]
        candidates = np.flatnonzero(self._codes[:, field] == change["new"])
        likeness = (self._codes[candidates] == current) @ [8, 4, 2, 1]
        self.number.value = int(candidates[likeness.argmax()])


def _ranked(number: int | None) -> int:
    return -1 if number is None else number


def _label(value: Any) -> str:
    if isinstance(value, tuple):
        source, core_type, core = value
        return f"{source} {'unknown' if core < 0 else core_name(core_type, core)}".strip()
    return "unknown" if value in (-1, "") else str(value)
