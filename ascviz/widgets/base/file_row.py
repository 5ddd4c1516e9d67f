"""One of the user's files in a view: what it is taken for, and how it is read."""

from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import ipywidgets as ipw

from ...dump import Dump
from ...errors import Argument, AscvizError
from ...files import (
    Source,
    holds_dump,
    load_tensor,
    read_dump,
    read_tiling,
    read_tilings,
    states_type,
    tensor_names,
)
from ...hardware import get_format
from ...tiling import Tiling
from ...wording import counted
from . import controls
from .calls import Call, Evaluator, Expression
from .roles import RAW_TYPES, Role
from .wording import MissingInputError

_MAX_OPTIONS = 500


class FileRow:
    """A file's name and role, and the choices that reading it has called for.

    Args:
        name: What to call it.
        origin: A path, or an expression that gives a `Source` or the contents themselves.
        roles: What it can be taken for.
        settings: Where `dtype`, `shape`, `key` and `index` start.
    """

    def __init__(
        self, name: str, origin: str | Expression, roles: Sequence[Role], **settings: Any
    ) -> None:
        self.name, self.origin = name, origin
        listed = {role.label: role for role in roles} | {"not used": None}
        self.role = controls.choice("", listed, None, "What this file is taken for")
        dtype = settings.get("dtype") and get_format(settings["dtype"]).name
        types = controls.with_blank("as saved", dict.fromkeys(filter(None, (*RAW_TYPES, dtype))))
        self.dtype = controls.choice("Type", types, dtype)
        self.shape = controls.Blank("Shape", settings.get("shape"), "rows, columns", 104)
        self.key, self.index = (
            controls.choice(label, controls.with_blank("choose", [] if x is None else [x]), x)
            for label, x in (("Key", settings.get("key")), ("Which", settings.get("index")))
        )
        self.choices = {x: getattr(self, x) for x in ("dtype", "shape", "key", "index")}
        self._offered = {name for name in self.choices if settings.get(name) is not None}
        self._about = ipw.HTML().add_class("ascviz-about")
        self.remove = controls.dress(ipw.Button(description="✕", tooltip=f"Remove {name}"))
        self.widget = ipw.Box().add_class("ascviz-file")
        self._found = ""
        self._show()

    def read(self, role: Role, evaluator: Evaluator, **context: Any) -> Expression:
        """The call that reads the file, which has now run. `context` is for a tiling."""
        self._found = ""
        try:
            call = self._call(role, evaluator, context)
            self._found = _described(evaluator.run(call))
        except AscvizError as error:
            self._offered |= set(error.arguments) & set(self.choices)
            raise
        finally:
            self._show()
        return call

    def record(self, dump: Dump) -> int:
        """The index of the record that is meant, in a dump that this file holds."""
        names = {f"{n}: {record.name}": n for n, record in enumerate(dump[:_MAX_OPTIONS])}
        try:
            return self._chosen("index", names, counted(len(dump), "record")) or 0
        finally:
            self._show()

    def offer(self, name: str) -> None:
        """Show the control for "dtype", "shape", "key" or "index"."""
        self._offered.add(name)
        self._show()

    def on_change(self, listener: Callable[[Any], None]) -> None:
        for control in self.choices.values():
            control.observe(listener, "value")

    def close(self) -> None:
        for widget in (self.widget, *self.choices.values()):
            controls.close_all(widget)

    def _call(self, role: Role, evaluator: Evaluator, context: dict[str, Any]) -> Expression:
        origin = self.origin
        if isinstance(origin, Expression) and not isinstance(evaluator.run(origin), Source):
            return origin
        source = Call(Source.at, origin)
        if "tiling" in role.takes:
            tilings = evaluator.run(Call(read_tilings, origin, **context))
            names = {f"{n}: {t.m} x {t.n} x {t.k}": n for n, t in enumerate(tilings[:_MAX_OPTIONS])}
            index = self._chosen("index", names, counted(len(tilings), "tiling"))
            return Call(read_tiling, origin, **context, index=index).named(role.name)
        dtype = self.dtype.value
        if "dump" in role.takes and (
            "tensor" not in role.takes or evaluator.run(Call(holds_dump, source, dtype))
        ):
            return Call(read_dump, origin).named(role.name)
        keys = evaluator.run(Call(tensor_names, source))
        names = {key: key for key in keys[:_MAX_OPTIONS]}
        key = self._chosen("key", names, counted(len(keys), "tensor"))
        if not evaluator.run(Call(states_type, source)):
            self._offered |= {"dtype", "shape"}
            if dtype is None:
                said = f"{self.name} is raw bytes, and states no type. Choose its "
                raise MissingInputError(said, Argument("dtype"), ".")
        shape = self.shape.numbers
        shape = (-1, *shape) if shape and len(shape) == 1 else shape
        return Call(load_tensor, origin, dtype=dtype, shape=shape, key=key).named(role.name)

    def _chosen(self, name: str, options: dict[str, Any], held: str) -> Any:
        """Which of several things in the file is meant. None if there is only one."""
        control = self.choices[name]
        if len(options) < 2:
            return None
        self._offered.add(name)
        # A key that was given may lie beyond those that are listed.
        if control.value is not None and control.value not in options.values():
            options = options | {str(control.value): control.value}
        controls.refill(control, {"choose": None} | options, control.value)
        if control.value is None:
            raise MissingInputError(
                f"{self.name} holds {held}. Choose one in ", Argument(name), "."
            )
        return control.value

    def _show(self) -> None:
        name = escape(self.name)
        self._about.value = f'<b title="{name}">{name}</b> {escape(self._found)}'
        offered = (control for name, control in self.choices.items() if name in self._offered)
        self.widget.children = [self.role, self._about, *offered, self.remove]


def _described(contents: Any) -> str:
    if isinstance(contents, Dump):
        return f"a dump of {counted(len(contents), 'record')}"
    if isinstance(contents, Tiling):
        return f"a tiling of {contents.m} x {contents.n} x {contents.k}"
    if hasattr(contents, "dtype") and hasattr(contents, "shape"):
        return f"{contents.dtype}, {' x '.join(map(str, contents.shape))}"
    return ""
