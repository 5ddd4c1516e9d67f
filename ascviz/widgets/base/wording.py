"""Messages in a view name its controls, where Python's name its arguments."""

from collections.abc import Mapping

from ...errors import Argument, AscvizError, Mention
from .controls import Control


class MissingInputError(AscvizError):
    """The view is waiting for a file or a choice. It shows as a request, and not as an error."""


class ControlWording:
    """Words an argument as its control's label, for `AscvizError.worded`.

    Attributes:
        named: The controls that it has named so far.
    """

    def __init__(self, controls: Mapping[str, Control]) -> None:
        self._controls = controls
        self.named: list[Control] = []

    def __call__(self, mention: Mention) -> str:
        if mention.name not in self._controls:
            return str(mention)
        control = self._controls[mention.name]
        self.named.append(control)
        label = f"“{control.description}”"
        value = mention.value if isinstance(mention, Argument) else None
        if value is None or value is ... or isinstance(value, bool):
            return label
        return f"{label} = {value}"
