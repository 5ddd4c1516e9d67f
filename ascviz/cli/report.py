"""What a command found, and its forms: text, JSON, a picture, a page and a saved finding."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, cast

from ..errors import AscvizError
from ..result import Outcome, Result, Verdict
from ..wording import printable
from .arguments import Input
from .terminal import show, show_json

# --png and --html may replace an earlier report, which has one of these near its start.
_SIGNATURES = {"png": b"Software\0ascviz", "html": b"<title>ascviz "}
_HEAD_BYTES = 512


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
        result: What to draw and to save.
        pictures: `av.figure`'s options for each of its pictures. A PNG has the first.
        caveat: Why the status is inconclusive, whatever the result says.
    """

    status: Exit
    lines: Sequence[str]
    data: Callable[[], Mapping[str, Any]]
    result: Result | None = None
    pictures: Sequence[Mapping[str, Any]] = ({},)
    caveat: str = ""

    @property
    def outcome(self) -> Outcome:
        return cast(Outcome, self.status.name.lower())

    def doubted(self, reason: str) -> "Report":
        """This report as inconclusive, whatever it found."""
        doubt = f"Inconclusive: {reason}"

        def data() -> Mapping[str, Any]:
            found = self.data()
            changed = {"passed": False, "verdict": "inconclusive", "outcome": "inconclusive"}
            changed["summary"] = f"{doubt} {found['summary']}"
            return {name: changed.get(name, value) for name, value in found.items()}

        return replace(
            self, status=Exit.INCONCLUSIVE, lines=[doubt, *self.lines], data=data, caveat=doubt
        )


def check_outputs(args: Namespace) -> None:
    """Raise, before any work, if a file to write is an input, exists, or has no folder."""
    for option in ("png", "html", "report", "save"):
        path: Path | None = getattr(args, option, None)
        if path is None:
            continue
        if not path.parent.is_dir():
            raise AscvizError(f"--{option}: there is no folder {path.parent}. Make it first.")
        if path.exists() and any(source.covers(path) for source in _inputs(args)):
            raise AscvizError(f"--{option} would overwrite the input {path}. Choose another name.")
        if os.path.lexists(path) and not _may_replace(args, option):
            raise AscvizError(f"{path} exists. Choose another name, or replace it with --force.")


def _may_replace(args: Namespace, option: str) -> bool:
    path = getattr(args, option)
    if args.force or option not in _SIGNATURES or not path.is_file():
        return bool(args.force)
    with path.open("rb") as file:
        return _SIGNATURES[option] in file.read(_HEAD_BYTES)


def saves_finding(args: Namespace) -> bool:
    return args.save is not None and args.save.name.lower().endswith(".npz")


def publish(report: Report, warnings: Sequence[str], args: Namespace) -> None:
    """Write the files that were asked for, then print."""
    if args.png or args.html or args.report or saves_finding(args):
        _write_files(report, warnings, args)
    for warning in warnings:
        show(f"ascviz: warning: {warning}", sys.stderr)
    if args.json:
        show_json(report.outcome, {**report.data(), "warnings": warnings})
    else:
        show("\n".join(report.lines))


def _inputs(args: Namespace) -> list[Input]:
    return [value for value in vars(args).values() if isinstance(value, Input)]


def _write_files(report: Report, warnings: Sequence[str], args: Namespace) -> None:
    from ..files import open_atomically
    from ..plots import figure, picture_with_banner
    from ..saving import Command, page, save

    result = report.result
    if result is None:
        result = _Printed(report)
    first, *more = report.pictures
    text = "\n".join(report.lines)
    command = Command(args.line, text, report.outcome, warnings, report.caveat, first)
    if saves_finding(args):
        save(result, args.save, args.force, command)
    for option in ("report", "html"):
        if path := getattr(args, option):
            html = page(f"ascviz {args.command}: {report.outcome}", result, command, more)
            with open_atomically(path, _may_replace(args, option)) as file:
                file.write(html.encode())
    if args.png:
        drawn = picture_with_banner(result, **first)
        heading = printable(f"{report.caveat} {drawn.heading}".strip())
        with open_atomically(args.png, _may_replace(args, "png")) as file:
            file.write(figure(replace(drawn, heading=heading)).to_bytes("png"))


@dataclass(frozen=True, repr=False)
class _Printed(Verdict):
    """What a command found where there is no result, as when no tiling can be planned."""

    _report: Report

    @property
    def summary(self) -> str:
        return self._report.lines[0]

    @property
    def outcome(self) -> Outcome:
        return self._report.outcome
