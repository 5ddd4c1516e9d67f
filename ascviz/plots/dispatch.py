"""Finding the picture of a result by its type, and drawing it with no kernel."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..render import Banner, Picture
from ..result import Result, Verdict
from .registry import Registry

if TYPE_CHECKING:
    from ..render.static import StaticFigure

#: `picture(result, **options)` describes a result. A module here adds one with `@picture.register`.
picture: Registry[Picture] = Registry(
    "ascviz.plots",
    "There is no picture of a {}. Pass a result of ascviz, such as av.plan(...) or "
    "av.variance(...), a Schedule or an array.",
)


@picture.register
def _(result: Picture) -> Picture:
    return result


def has_picture(result: object) -> bool:
    """Whether `picture` can describe this."""
    return picture.knows(result)


def picture_with_banner(result: object, **options: Any) -> Picture:
    """A result's picture, led by its summary and outcome unless it has a banner of its own.

    A result that has no picture gives those words alone.
    """
    is_words = hasattr(result, "summary") and not has_picture(result) and not options
    drawn = Picture([]) if is_words else picture(result, **options)
    heading = drawn.heading or getattr(result, "summary", "")
    tone = result.outcome if isinstance(result, Verdict) else "note"
    banner = drawn.banner or (Banner.of(heading, tone) if heading else None)
    if banner and isinstance(result, Result) and result.saved_remarks:
        banner = replace(banner, findings={**banner.findings, **result.saved_remarks})
    return replace(drawn, heading=heading, banner=banner)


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

    return render(picture(result, **options))
