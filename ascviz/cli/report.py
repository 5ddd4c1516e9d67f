"""What a command found, and its four forms: text, JSON, PNG and HTML."""

import base64
import html
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

from ..errors import AscvizError
from .arguments import Input
from .terminal import printable, show, show_json

_OUTPUTS = ("png", "html", "save")
_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
<style>
body {{ max-width: 900px; margin: 2em auto; padding: 0 1em; font-family: sans-serif }}
pre {{ white-space: pre-wrap; overflow-wrap: anywhere; background: #f4f5f7; padding: 1em }}
img {{ width: 100% }}
</style>
<h1>{title}</h1>
<p>{inputs}</p>
{images}
<pre>{text}</pre>
</html>
"""


class Exit(IntEnum):
    """Exit codes."""

    PASS = 0
    FAIL = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    BUG = 70
    INTERRUPTED = 130


@dataclass(frozen=True)
class Report:
    """A command's result.

    Attributes:
        lines: The text.
        data: Makes the JSON data.
        pictures: Results to draw, each with `av.figure`'s options. A PNG has the first.
        caveat: Goes before each picture's heading.
    """

    status: Exit
    lines: Sequence[str]
    data: Callable[[], Mapping[str, Any]]
    pictures: Sequence[tuple[object, Mapping[str, Any]]] = ()
    caveat: str = ""

    def doubted(self, reason: str) -> "Report":
        """This report as inconclusive, whatever it found."""
        doubt = f"Inconclusive: {reason}"

        def data() -> Mapping[str, Any]:
            found = self.data()
            changed = {"passed": False, "verdict": "inconclusive", "outcome": "inconclusive"}
            changed["summary"] = f"{doubt} {found['summary']}"
            return {name: changed.get(name, value) for name, value in found.items()}

        return Report(Exit.INCONCLUSIVE, [doubt, *self.lines], data, self.pictures, doubt)


def check_outputs(args: Namespace) -> None:
    """Raise, before any work, if a file to write is an input, is data, or has no folder."""
    for option in _OUTPUTS:
        path: Path | None = getattr(args, option, None)
        if path is None:
            continue
        if not path.parent.is_dir():
            raise AscvizError(f"--{option}: there is no folder {path.parent}. Make it first.")
        if path.exists() and any(source.covers(path) for source in _inputs(args)):
            raise AscvizError(f"--{option} would overwrite the input {path}. Choose another name.")
        # A picture or a page can be made again. An array may be the only copy of a golden.
        if option == "save" and os.path.lexists(path) and not args.force:
            raise AscvizError(f"{path} exists. Choose another name, or replace it with --force.")


def publish(report: Report, warnings: Sequence[str], args: Namespace) -> None:
    """Write the files that were asked for, then print."""
    doubts = [f"warning: {warning}" for warning in warnings]
    if args.png or args.html:
        images = _images(report, None if args.html else 1)
        if args.png:
            args.png.write_bytes(images[0])
        if args.html:
            args.html.write_text(_page(report, doubts, images, args), encoding="utf-8")
    for doubt in doubts:
        show(f"ascviz: {doubt}", sys.stderr)
    if args.json:
        show_json(report.status.name.lower(), {**report.data(), "warnings": warnings})
    else:
        show("\n".join(report.lines))


def _inputs(args: Namespace) -> list[Input]:
    return [value for value in vars(args).values() if isinstance(value, Input)]


def _images(report: Report, most: int | None) -> list[bytes]:
    from ..plots import Picture, figure, has_picture, picture

    drawn = []
    for result, options in report.pictures[:most]:
        if has_picture(result):
            each = picture(result, **options)
            heading = f"{report.caveat} {each.heading or getattr(result, 'summary', '')}"
            drawn.append(replace(each, heading=printable(heading.strip())))
    words = Picture([], heading=printable(report.lines[0]))
    return [figure(each).to_bytes("png") for each in drawn or [words]]


def _page(report: Report, doubts: list[str], images: list[bytes], args: Namespace) -> str:
    def safe(text: str) -> str:
        return html.escape(printable(text))

    tag = '<img alt="The result below, as a picture" src="data:image/png;base64,{}">'
    return _PAGE.format(
        title=f"ascviz {args.command}: {report.status.name.lower()}",
        inputs=safe(", ".join(map(str, _inputs(args)))),
        images="\n".join(tag.format(base64.b64encode(image).decode()) for image in images),
        text=safe("\n".join([*report.lines, *doubts])),
    )
