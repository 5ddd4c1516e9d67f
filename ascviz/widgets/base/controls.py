"""Controls in the look that all views share: a small label above each input."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as ipw
import traitlets

from ...errors import AscvizError, check_choice
from ...hardware import CHIPS
from ...render import POOLS

Control = Any

SIZES = (1, 2, 4, 8, 16, 32, *(n << shift for shift in range(9) for n in (48, 64)))
# Each family's name, and how its chips' names begin. The first that fits is taken.
_FAMILIES = {
    "A2": "Ascend910B",
    "A3": "Ascend910_93",
    "950": "Ascend950",
    "310P": "Ascend310P",
    "310B": "Ascend310B",
    "910A": "Ascend910",
    "Kirin": "Kirin",
}


def dress(widget: Control, width: int | None = None) -> Control:
    """Give any ipywidgets control the shared look, and a width in pixels."""
    widget.add_class("ascviz-control")
    widget.layout.width = f"{width}px" if width else "auto"
    return widget


class _Choice(ipw.Dropdown):  # type: ignore[misc]
    """None can be an option, such as "auto". A plain drop-down list would go blank on it."""

    @traitlets.observe("value")
    def _propagate_value(self, change: Any) -> None:
        values = self._options_values
        self.index = values.index(change.new) if change.new in values else None


def choice(
    label: str, options: Iterable[Any] | Mapping[str, Any], value: Any, tip: str = ""
) -> Control:
    """A drop-down list of values, or of values by label."""
    listed = list(options.items() if isinstance(options, Mapping) else options)
    dropdown = _Choice(description=label, options=listed, tooltip=tip or None)
    dropdown.value = value
    return dress(dropdown)


def with_blank(label: str, values: Iterable[Any]) -> dict[str, Any]:
    """Options for `choice`, led by one such as "auto" whose value is None."""
    return {label: None} | {str(value): value for value in values}


def refill(control: Control, options: Mapping[str, Any], value: Any) -> None:
    """Give a drop-down list other options. Its value may pass through the first of them."""
    with control.hold_sync():
        if list(control.options) != list(options.items()):
            control.options = list(options.items())
        control.value = value


def chips() -> dict[str, str]:
    """Options for `choice`: every chip's name, by family."""
    families = {
        name: next(family for family, start in _FAMILIES.items() if name.startswith(start))
        for name in sorted(CHIPS)
    }
    return {
        f"{family} · {name.removeprefix('Ascend').removeprefix('Kirin')}": name
        for family in _FAMILIES
        for name in families
        if families[name] == family
    }


class Pooling(_Choice):
    """What a pixel shows when it covers several cells. The view disables it while none does."""

    def __init__(self, value: str = "largest") -> None:
        options = [("largest", "largest"), ("mean", "mean"), ("share that differs", "share")]
        tip = "When a pixel covers several elements"
        check_choice("pool", value, POOLS)
        super().__init__(description="Pixel shows", options=options, value=value, tooltip=tip)
        dress(self)


class Blank(ipw.Text):  # type: ignore[misc]
    """Whole numbers to type, which may be left blank. `hint` says what that means."""

    def __init__(self, label: str, start: object = None, hint: str = "auto", width: int = 62):
        text = "" if start is None else str(start).strip("()[],")
        super().__init__(text, description=label, placeholder=hint, continuous_update=False)
        dress(self, width)

    @property
    def numbers(self) -> tuple[int, ...] | None:
        words = [word for word in re.split(r"[\s,x*()\[\]]+", self.value) if word]
        if not all(re.fullmatch(r"-?\d{1,18}", word) for word in words):
            raise AscvizError(f"“{self.description}” takes whole numbers, not {self.value!r}.")
        return tuple(map(int, words)) or None

    @property
    def number(self) -> int | None:
        numbers = self.numbers
        if numbers and len(numbers) > 1:
            raise AscvizError(f"“{self.description}” takes one number, not {self.value!r}.")
        return numbers[0] if numbers else None


def k_shift(value: bool) -> Control:
    return toggle("K shift", value, "Each core starts its K loop at its own place")


def partial() -> Control:
    return toggle("Partial", False, "Let a pass leave out absent cells")


def stitch(value: bool) -> Control:
    return toggle("Stitch tiles", value, "Join the tiles of this desc from all cores into C")


def slider(label: str, value: int, low: int, high: int, step: int = 1, tip: str = "") -> Control:
    widget = ipw.IntSlider(value, low, high, step, description=label, tooltip=tip or None)
    return dress(widget, 112)


def number(label: str, value: int, tip: str = "") -> Control:
    """A whole number to type. The view's own checks report one that is out of range."""
    return dress(ipw.IntText(value, description=label, tooltip=tip or None), 62)


def toggle(label: str, value: bool, tip: str = "") -> Control:
    return dress(ipw.Checkbox(value, description=label, indent=False, tooltip=tip or None))


def button(label: str, action: Callable[[], object], tip: str = "") -> Control:
    """A button. An action that can raise should run inside `view.reporting()`."""
    widget = ipw.Button(description=label, tooltip=tip or None)
    widget.on_click(lambda _: action())
    return dress(widget)


class Size(ipw.HBox, ipw.ValueWidget):  # type: ignore[misc]
    """A length to type exactly, or to drag over the usual sizes."""

    disabled = traitlets.Bool()

    def __init__(self, label: str, value: int, sizes: tuple[int, ...] = SIZES) -> None:
        self.description, self.sizes = label, sizes
        self.text = number(label, value)
        self.slider = ipw.IntSlider(
            max=len(sizes) - 1, readout=False, tooltip=f"Drag to set {label}"
        )
        super().__init__([self.text, dress(self.slider, 66)], value=value)
        self.add_class("ascviz-size")
        self._link = traitlets.link((self, "value"), (self.text, "value"))
        self.slider.value = self._nearest()
        self.slider.observe(self._dragged, "value")

    def _nearest(self) -> int:
        return min(range(len(self.sizes)), key=lambda at: abs(self.sizes[at] - self.value))

    def _dragged(self, _: object) -> None:
        if self.slider.value != self._nearest():
            self.value = self.sizes[self.slider.value]

    @traitlets.observe("disabled")
    def _switched(self, _: object) -> None:
        self.text.disabled = self.slider.disabled = self.disabled

    @traitlets.observe("value")
    def _typed(self, _: object) -> None:
        self.slider.value = self._nearest()


def row(controls: Iterable[Control]) -> Control:
    """Controls side by side, wrapping in a narrow window."""
    return ipw.Box(list(controls)).add_class("ascviz-controls")


def inputs_in(widget: Control) -> list[Control]:
    """The controls that hold a value: the widget itself, or those inside it."""
    if widget.has_trait("value"):
        return [] if isinstance(widget, ipw.HTML | ipw.Label) else [widget]
    return [found for child in getattr(widget, "children", ()) for found in inputs_in(child)]


def close_all(widget: Control, keep: Iterable[Control] = ()) -> None:
    """Close a widget with its children, layouts and styles, which ipywidgets leaves open."""
    keep = list(keep)
    if widget in keep or not isinstance(widget, ipw.Widget):
        return
    parts = getattr(widget, "layout", None), getattr(widget, "style", None)
    for part in (*getattr(widget, "children", ()), *parts):
        close_all(part, keep)
    widget.close()
    widget.unobserve_all()
