"""Finding the steps and ranks of an msprobe dump. `av.torch.diagnose` reads what is in them.

Source: the folders that mindstudio-probe 26.2.0 writes, <dump_path>/step<n>/rank<r>/dump.json.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import FileFormatError
from ..wording import first_few
from .source import Source

INDEX = "dump.json"

# A user may name a rank's folder, a step's, the dump_path, or the folder that it was unpacked in.
_MAX_DEPTH = 3
_HEADER = re.compile(rb'"(?:task|level)"\s*:\s*"')
_LEVELS = re.compile(r"step[0-9]{1,18}|(?:rank|proc)[0-9]{0,18}")


@dataclass(frozen=True)
class Process:
    """What one process recorded in one step.

    Attributes:
        folder: Where its dump.json is, with links resolved.
        step, rank: None where the folders' names do not say.
    """

    folder: Path
    step: int | None
    rank: int | None


@dataclass(frozen=True)
class MsprobeDump:
    """A folder that msprobe wrote, by step and then by rank."""

    folder: Path
    processes: tuple[Process, ...]


def is_msprobe(path: Path | Source) -> bool:
    """Whether this is such a folder, or a dump.json. A pipe is left unread."""
    return bool(_indexes(path.path if isinstance(path, Source) else path))


def read_msprobe(path: str | os.PathLike[str] | Source) -> MsprobeDump:
    """List a dump's steps and ranks. `path` is the dump_path, a folder in it, or a dump.json."""
    source = Source.at(path)
    folders = [index.parent for index in _indexes(source.path)]
    if not folders:
        raise FileFormatError(
            f"{source.name} is not an msprobe dump: it has no step0/rank0/{INDEX} or the like. "
            "Pass the dump_path of msprobe's config, unpacked."
        )
    if len(roots := sorted({_dump_path(folder) for folder in folders})) > 1:
        names = first_few([root.name for root in roots])
        raise FileFormatError(f"{source.name} holds several msprobe dumps: {names}. Name one.")
    processes = [Process(x, _number("step", x.parent), _number("rank", x)) for x in folders]
    processes.sort(key=lambda x: (x.step or 0, x.rank or 0, _number("proc", x.folder) or 0))
    return MsprobeDump(Path(os.path.commonpath(folders)), tuple(processes))


def file_within(folder: Path, *names: str) -> Path | None:
    """A regular file under a resolved folder, unless its name or a link leads out of it."""
    try:
        path = folder.joinpath(*names).resolve()
        return path if path.is_relative_to(folder) and path.is_file() else None
    except (OSError, ValueError, RuntimeError):
        return None


def _indexes(given: Path | None) -> list[Path]:
    if given is None or not (given.is_dir() or given.name == INDEX):
        return []
    root = (given if given.is_dir() else given.parent).resolve()
    for depth in range(_MAX_DEPTH + 1):
        named = sorted(root.glob("*/" * depth + INDEX))
        found = [path for path in named if file_within(root, str(path)) == path]
        if any(_HEADER.search(Source.at(path).head) for path in found):
            return found
    return []


def _dump_path(folder: Path) -> Path:
    for _ in ("rank", "step"):
        folder = folder.parent if _LEVELS.fullmatch(folder.name) else folder
    return folder


def _number(level: str, folder: Path) -> int | None:
    match = re.fullmatch(level + r"([0-9]{1,18})", folder.name)
    return int(match[1]) if match else None
