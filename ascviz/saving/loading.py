"""`av.load`."""

import os
import warnings
import zipfile
import zlib

from ..errors import Argument, AscvizError, AscvizWarning, FileFormatError, check_flag
from ..files import FINDING, Source, identify
from ..origin import set_call
from ..plots import picture_with_banner
from ..result import Result, Verdict
from ..wording import printable
from .archive import Archive
from .contents import Contents, contents_of
from .provenance import this_version
from .repeating import repeat
from .saved import SavedResult
from .workload import is_long

# What an archive or a header raises where its structure is not what it claims.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
)
_AS_SAVED = "as saved"


def load(path: str | os.PathLike[str] | Source, *, rerun: bool | None = None) -> Result:
    """Open a finding that `result.save` or a command's `--save` wrote. No file can run code.

    The result is computed again from the saved inputs and settings, so it has all its methods
    and its view. If it now says something else, there is a warning, and `.as_saved` has what it
    said. One that took a model or a function of yours comes back as it was saved: its text, its
    picture and its attributes.

    Args:
        rerun: By default, what would take long is not computed again, with a warning.
            True computes it anyway, and False never does.

    Raises:
        FileFormatError: If the file is damaged, is no finding, or needs a newer ascviz.
    """
    rerun = None if rerun is None else check_flag("rerun", rerun)
    source = Source.at(path)
    contents = _read(source)
    made = contents.provenance
    remarks = {"warning": " ".join(made.warnings)} if made.warnings else {}
    doubts = list(made.warnings)

    saved = f"Saved by ascviz {made.version} on {made.time[:10]}"
    live, obstacle = _reopened(contents, rerun)
    as_saved = SavedResult.of(contents, remarks | {_AS_SAVED: f"{saved}. {obstacle}".strip()})
    if live is None:
        doubts += [f"It is shown as it was saved. {obstacle}"] if obstacle else []
    else:
        if difference := _difference(live, as_saved):
            doubts.append(f"{saved}, it said: {contents.summary} {difference}")
            remarks["changed since saved"] = doubts[-1]
        vars(live).update(_as_saved=as_saved, _remarks=remarks)
    for doubt in doubts:
        warnings.warn(printable(f"{source.name}: {doubt}"), AscvizWarning, stacklevel=2)
    return as_saved if live is None else live


def _read(source: Source) -> Contents:
    if (kind := identify(source)) is not FINDING:
        raise kind.refusal(source, "a saved finding")
    source.check_whole()
    with source.open() as file:
        try:
            return contents_of(Archive(file, source))
        except AscvizError:
            raise
        except _DAMAGE as error:
            why = printable(f"{type(error).__name__}: {error}"[:200])
            raise FileFormatError(
                f"{source.name} is cut off or damaged ({why}). Copy it again."
            ) from error


def _reopened(contents: Contents, rerun: bool | None) -> tuple[Result | None, str]:
    """The live result, or else what stands in its way, if one was to be expected."""
    if contents.reopening == "data" or (rerun is False and contents.reopening == "call"):
        return None, ""
    if contents.absent:
        return None, f"This ascviz cannot rebuild {contents.absent[0]}."
    insist = f"{Argument('rerun', True)} in av.load computes it again."
    if contents.provenance.doubt and not rerun:
        return None, f"The command's verdict stands: {insist}"
    try:
        if isinstance(contents.value, Result):
            live = contents.value
            set_call(live, contents.call)
            picture_with_banner(live)  # A field of the wrong type fails here, and not later.
        elif contents.call is None or (not rerun and is_long(contents.call)):
            return None, f"It may take long, or much memory: {insist}"
        else:
            live = repeat(contents.call)
        _ = live.summary
    except Exception as error:  # Whatever has become of the call, the finding still opens.
        return None, f"ascviz {this_version()} cannot make it again: {str(error)[:500]}"
    return live, ""


def _difference(live: Result, saved: SavedResult) -> str:
    """How today's result differs. Empty if it does not."""
    now = f"Computed again by ascviz {this_version()}"
    if isinstance(live, Verdict) and live.outcome != saved.contents.outcome:
        return f"{now}, its outcome is {live.outcome}."
    return f"{now}, it says: {live.summary}" if live.summary != saved.summary else ""
