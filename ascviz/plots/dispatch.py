"""Finding the picture of a result by its type."""

import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import singledispatch
from typing import TYPE_CHECKING, Any

from ..errors import AscvizError
from ..render.model import Picture

if TYPE_CHECKING:
    from ..render.static import StaticFigure


def import_all(package: str) -> None:
    """Import every module of a package, so that each registers what it draws."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")


@singledispatch
def picture(result: object, **options: Any) -> Picture:
    """Describe a result's picture. A module of this package adds one with `@picture.register`."""
    if not has_picture(result):
        raise AscvizError(
            f"There is no picture of a {type(result).__name__}. Pass a result of ascviz, such as "
            "av.plan(...) or av.variance(...), a Schedule or an array."
        )
    return picture(result, **options)


@picture.register
def _(result: Picture) -> Picture:
    return result


def has_picture(result: object) -> bool:
    """Whether `picture` can describe this."""
    if picture.dispatch(type(result)) is picture.dispatch(object):
        import_all("ascviz.plots")
    return picture.dispatch(type(result)) is not picture.dispatch(object)


def figure(result: object, **options: Any) -> "StaticFigure":
    """Draw a result as a matplotlib Figure: the picture that its view shows, with no kernel.

    Args:
        result: Any result of ascviz, a Schedule or an array.
        **options: What that kind of picture offers, such as `at=(i, j)` for a variance.

    Example:
        >>> import ascviz as av
        >>> av.figure(av.plan(1000, 1000, 4096)).to_bytes("png")[1:4]
        b'PNG'
    """
    from ..render.static import render

    with known_options(result):
        described = picture(result, **options)
    return render(described)


@contextmanager
def known_options(result: object) -> Iterator[None]:
    """Report a misspelt keyword as the user's error, however far down it was passed."""
    try:
        yield
    except TypeError as error:
        option = str(error).partition("unexpected keyword argument ")[2]
        if not option:
            raise
        raise AscvizError(
            f"A {type(result).__name__} has no option {option}. Leave it out."
        ) from error
