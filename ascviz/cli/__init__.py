"""The `ascviz` command. Each subcommand is a module, imported only when it is run."""

import importlib
import sys
import traceback
import warnings
from argparse import Namespace
from collections.abc import Sequence

from ..errors import AscvizError, AscvizWarning, RoundedTextWarning
from .arguments import parse
from .report import Exit, Report, check_outputs, publish
from .terminal import as_typed, show, show_error, show_json


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    args = Namespace()
    try:
        args = parse(words)
        if args.command != "lab":
            return _report(args)
        from .lab import run

        run(args)
        return Exit.PASS
    except AscvizError as error:
        message = show_error(error.worded(lambda mention: as_typed(mention, vars(args))))
        status = Exit.BAD_INPUT
    except (OSError, MemoryError) as error:
        message = show_error(str(error) or "There is not enough memory. Try a part of the data.")
        status = Exit.BAD_INPUT
    except KeyboardInterrupt:
        message, status = show_error("Interrupted."), Exit.INTERRUPTED
    except Exception:
        # Python's own code for this is 1, which CI would take for a verdict on the kernel.
        show(traceback.format_exc(), sys.stderr)
        message, status = show_error("This is a bug in ascviz."), Exit.BUG
    if "--json" in words:
        show_json(status.name.lower(), {"error": message})
    return status


def _report(args: Namespace) -> Exit:
    check_outputs(args)
    command = importlib.import_module(f"{__name__}.{args.command}")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", AscvizWarning)
        report: Report = command.run(args)
        doubts = [str(each.message) for each in caught if issubclass(each.category, AscvizWarning)]
        if any(each.category is RoundedTextWarning for each in caught):
            report = report.doubted("an input was rounded when it was written as text.")
        # Still inside, since matplotlib warns of a missing glyph by printing that character.
        publish(report, list(dict.fromkeys(doubts)), args)
    return report.status
