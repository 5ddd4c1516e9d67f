"""Finding the view of a result by its type."""

from collections.abc import Callable
from typing import Any

from ...plots import Registry, check_options
from .view import View

#: `view_of(x, **options)` opens a view. A module of widgets/ adds one with `@view_of.register`.
view_of: Registry[View] = Registry(
    "ascviz.widgets",
    "There is no view of a {}. Pass a result of ascviz, a Schedule, an array or a file's path, "
    "or nothing at all.",
)


def open_view(kind: Callable[..., View], subject: object = None, /, **options: Any) -> View:
    """`kind(subject, **options)`, where the options are a user's and may be misspelt."""
    check_options(kind, options, "This view")
    return kind(subject, **options)
