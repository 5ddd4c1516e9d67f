"""The view of an msprobe dump: click a call to open it in its operator's own view."""

import os
from typing import Any

import numpy as np

from ..errors import Argument, AscvizError
from ..files import Source, is_msprobe
from ..hardware import get_chip
from ..plots import Banner, Picture, Points
from ..plots.msprobe import tip
from ..sim import Kernel
from ..torch.msprobe import CallVerdict, MsprobeVerdict, diagnose
from .base import (
    Call,
    Expression,
    FileBox,
    Given,
    MissingInputError,
    ResultView,
    Role,
    Spot,
    View,
    controls,
    view_of,
)

Folder = str | os.PathLike[str] | None

_MAX_LISTED = 200


class MsprobeView(View):
    """Shows `result`, or diagnoses `folder`. The keywords are those of `av.torch.diagnose`."""

    title = "msprobe dump"
    hint = "Click a call to open its own diagnosis."

    def __init__(
        self,
        result: MsprobeVerdict | None = None,
        *,
        folder: Folder = None,
        other: Folder = None,
        eps: float | list[float] | None = None,
        chip: str | None = None,
        partial: bool = False,
    ) -> None:
        self._given = None if result is None else Given("diagnosis", result)
        self._calls: dict[tuple[int, int], CallVerdict] = {}
        self._listed: MsprobeVerdict | None = None
        self._opened: CallVerdict | None = None
        self.process = controls.choice("Step and rank", [], None)
        self.flagged = controls.choice("Open a call", [], None, "The faulty and the inconclusive")
        self.eps = controls.Blank("Norms' eps", eps, "the usual", 84)
        chips = {"unknown": None} | controls.chips()
        self.chip = controls.choice("Chip", chips, chip and get_chip(chip).name)
        self.partial = controls.toggle("Partial", partial, "Let a pass leave out unjudged calls")
        own, files = [self.process, self.flagged], None
        if result is None:
            own += [self.eps, self.chip, self.partial]
            roles = (
                Role("folder", "Dump", (), claims=self._is_first_dump),
                Role("other", "Second dump", (), optional=True, claims=is_msprobe),
            )
            files = FileBox(roles, "Type the path of a second dump, to find where the two part")
            files.put("folder", folder)
            files.put("other", other)
        super().__init__(None, own, files=files)
        self.flagged.observe(lambda change: self.open(change.new or None), "value")

    def _is_first_dump(self, source: Source) -> bool:
        return "folder" not in self.files and is_msprobe(source)

    def call(self) -> Expression:
        if self._given:
            return self._given
        if "folder" not in self.files:
            raise MissingInputError("Type the path of an msprobe dump.")
        folders = [self.files[role].origin for role in ("folder", "other") if role in self.files]
        kernel = Call(Kernel, chip=self.chip.value) if self.chip.value else None
        partial = self.partial.value or None
        return Call(diagnose, *folders, eps=self._eps(), kernel=kernel, partial=partial)

    def _eps(self) -> list[float] | None:
        try:
            return [float(word) for word in self.eps.value.replace(",", " ").split()] or None
        except ValueError:
            raise AscvizError(Argument("eps"), " takes numbers, such as 1e-5.") from None

    def options(self) -> dict[str, Any]:
        if self.result is not self._listed:
            self._list(self.result)
        opened, process = self._opened, self.process.value
        if opened and opened.process == process:
            return {"process": process, "at": opened.position}
        return {"process": process}

    def _list(self, result: MsprobeVerdict) -> None:
        self._listed, self._opened = result, None
        self._calls = {(call.process, call.position): call for call in result.calls}
        names = {call.process: call.where for call in result.calls}
        if len(set(names.values())) < len(names):  # Processes that have no rank.
            names = {number: f"{name}, folder {number + 1}" for number, name in names.items()}
        processes = {names[number]: number for number in sorted(names)}
        start = result.find(result.first).process if result.calls else None
        controls.refill(self.process, processes, start)
        doubtful = [call for call in result.calls if call.verdict == "inconclusive"]
        flagged = {call.name: call for call in [*result.faults, *doubtful][:_MAX_LISTED]}
        controls.refill(self.flagged, {"choose": ""} | flagged, "")

    def hides(self) -> list[controls.Control]:
        return [x for x in (self.process, self.flagged) if len(x.options) < 2]

    def hover(self, spot: Spot) -> str:
        return tip(call) if (call := self._call_at(spot)) else ""

    def click(self, spot: Spot) -> None:
        self.open(self._call_at(spot))

    def open(self, call: CallVerdict | None) -> None:
        """Ring one of `result.calls`, and show its own diagnosis below."""
        if call is None:
            return
        with self.hold():
            self._opened, self.process.value = call, call.process
        with self.reporting():
            try:
                self.open_detail(view_of(self.result.open(call)))
            except AscvizError as error:
                self.open_detail(ResultView(Picture([], banner=Banner("note", "", str(error)))))

    def _call_at(self, spot: Spot) -> CallVerdict | None:
        if isinstance(spot.layer, Points) and isinstance(spot.index, int):
            position = int(np.asarray(spot.layer.x)[spot.index])
            return self._calls.get((self.process.value, position))
        return self._calls.get((spot.row, spot.col)) if spot.panel.key == "verdicts" else None

    def close(self) -> None:
        super().close()
        self._given = self._listed = None
        self._calls = {}


view_of.register(MsprobeVerdict, MsprobeView)
