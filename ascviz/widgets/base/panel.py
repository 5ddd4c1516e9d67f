"""A view's controls: the few that matter in one row, and the rest folded under it."""

from collections.abc import Collection, Mapping, Sequence

import ipywidgets as ipw

from . import controls
from .controls import Control


class ControlPanel:
    """Lays controls out. The button that unfolds the rest says how many of those are set.

    Args:
        main: The controls that always show.
        groups: The folded ones, by the title of their line.
        usual: The value at which a folded control does not count as set.

    Attributes:
        wanted: The controls that the message on screen names.
    """

    def __init__(
        self,
        main: Sequence[Control],
        groups: Mapping[str, Sequence[Control]],
        usual: Mapping[Control, object],
    ) -> None:
        groups = {title: listed for title, listed in groups.items() if listed}
        self.more = controls.dress(ipw.ToggleButton(description="More", icon="caret-down"))
        self.more.add_class("ascviz-more").observe(self._toggled, "value")
        self._main = controls.row([]), list(main)
        self._groups = [(controls.row([]), list(listed)) for listed in groups.values()]
        self._titles = [ipw.Label(title).add_class("ascviz-group") for title in groups]
        self._folded = ipw.VBox(layout={"display": "none"}).add_class("ascviz-folded")
        self._usual = usual
        self.wanted: Collection[Control] = ()
        self.widget = ipw.VBox([self._main[0], self._folded]).add_class("ascviz-panel")

    def arrange(self, hidden: Collection[Control]) -> None:
        """Show every control but these."""

        def shown(listed: Sequence[Control]) -> tuple[Control, ...]:
            return tuple(control for control in listed if control not in hidden)

        lines, folded = [], list[Control]()
        for title, (row, listed) in zip(self._titles, self._groups, strict=True):
            if own := shown(listed):
                row.children = (title, *own) if len(self._groups) > 1 else own
                lines.append(row)
                folded += own
        self._folded.children = lines
        row, listed = self._main
        row.children = (*shown(listed), self.more) if folded else shown(listed)
        changed = [
            control.description
            for control in folded
            if control in self._usual and control.value != self._usual[control]
        ]
        with self.more.hold_sync():
            self.more.description = f"More ({len(changed)} set)" if changed else "More"
            self.more.tooltip = ", ".join(changed) or "The other settings"

    def point_at(self, wanted: Collection[Control]) -> None:
        """Mark the controls that a message names, and unfold them. Clears the earlier marks."""
        for control in self.wanted:
            if control not in wanted:
                control.remove_class("ascviz-wanted")
        self.wanted = wanted
        for control in wanted:
            control.add_class("ascviz-wanted")
        if any(control in wanted for _, listed in self._groups for control in listed):
            self.more.value = True

    def close(self, keep: Collection[Control]) -> None:
        """Free the controls, hidden ones too, but for those in `keep`."""
        for row, listed in (self._main, *self._groups):
            for widget in (row, *listed):
                controls.close_all(widget, keep)
        for widget in (self.more, *self._titles, self.widget):
            controls.close_all(widget, keep)

    def _toggled(self, _: object) -> None:
        self._folded.layout.display = None if self.more.value else "none"
        self.more.icon = "caret-up" if self.more.value else "caret-down"
