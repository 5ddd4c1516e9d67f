"""A report as one page, which needs no script, font or other file."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from ..files import open_atomically
from ..plots import Picture
from ..render import picture_html
from ..result import Result
from ..wording import printable
from .capturing import Capture, Command
from .provenance import Provenance
from .saved import SavedResult

_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ max-width: 860px; margin: 1.5em auto; padding: 0 1em; font: 14px/1.45 system-ui, sans-serif;
 overflow-wrap: anywhere }}
h1 {{ font-size: 18px }}
h2 {{ font-size: 15px; margin: 1.6em 0 0.5em }}
pre {{ white-space: pre-wrap; margin: 0; padding: 0.8em; border-radius: 4px; font-size: 12.5px;
 background: rgba(128, 136, 144, 0.13) }}
section {{ margin: 1em 0 }}
img {{ display: block; margin: 8px 0 }}
table {{ overflow-wrap: normal }}
dl {{ display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: 0.4em 1.2em }}
dt {{ opacity: 0.7 }}
dd {{ margin: 0; white-space: pre-wrap }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def report_of(result: Result, path: object = None, overwrite: bool = False) -> str:
    """See `Result.to_html`."""
    kind = result.contents.kind if isinstance(result, SavedResult) else type(result).__name__
    text = page(f"ascviz: {kind}", result)
    if path is not None:
        with open_atomically(path, overwrite) as file:
            file.write(text.encode())
    return text


def page(
    title: str,
    result: Result,
    command: Command | None = None,
    more: Sequence[Mapping[str, Any]] = (),
) -> str:
    """A result's picture, its text and how it was made. `more` has options for more pictures."""
    capture = Capture(result, command)
    first = capture.picture(**(command.options if command else {}))
    others = [_unheaded(capture.picture(**options)) for options in more]
    parts = [f"<section>{picture_html(drawn)}</section>" for drawn in (first, *others)]
    # A chip beside the verdict explains itself only on hovering, which paper cannot do.
    parts += [
        f"<p><b>{escape(label.capitalize())}.</b> {escape(text)}</p>"
        for label, text in result.saved_remarks.items()
        if label != "warning"
    ]
    if command or capture.report != first.heading:
        parts.append(f"<h2>In full</h2><pre>{escape(capture.report)}</pre>")
    parts.append(f"<h2>How it was made</h2>{_made(capture.provenance)}")
    return printable(_PAGE.format(title=escape(title), body="\n".join(parts)))


def _unheaded(drawn: Picture) -> Picture:
    return Picture(drawn.rows, drawn.caption, table=drawn.table, wrap=drawn.wrap)


def _made(made: Provenance) -> str:
    rows = {
        "Command": made.command,
        "Warnings": "\n".join(made.warnings),
        "Call": made.call,
        "Inputs": "\n".join(made.inputs),
        "av.acl options": made.options,
        "Version": f"ascviz {made.version}",
        "Time": made.time.replace("T", " "),
    }
    items = []
    for name, text in rows.items():
        shown = f"<code>{escape(text)}</code>" if name in ("Command", "Call") else escape(text)
        items += [f"<dt>{name}</dt><dd>{shown}</dd>"] if text else []
    return f"<dl>{''.join(items)}</dl>"
