"""Writing a file so that a failure loses nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..errors import Argument, AscvizError, check_flag


def check_target(path: object, overwrite: bool) -> Path:
    """Return a path that may be written. Call this before any long work."""
    if not isinstance(path, str | os.PathLike) or not str(path) or "\0" in str(path):
        raise AscvizError(f"A path is needed, not {path!r:.60}.")
    target = Path(os.path.expanduser(path))
    if os.path.exists(target) and not os.path.isfile(target):
        raise AscvizError(f"{target} is a folder or a device. Name a file.")
    if not os.path.isdir(target.parent):
        raise AscvizError(f"There is no folder {target.parent}. Make it first.")
    if not check_flag("overwrite", overwrite) and os.path.lexists(target):
        advice = "Choose another name, or replace it with "
        raise AscvizError(f"{target} exists. {advice}", Argument("overwrite", True), ".")
    return target


@contextmanager
def open_atomically(path: object, overwrite: bool) -> Iterator[IO[bytes]]:
    """A file that appears at `path` only once it is whole."""
    target = check_target(path, overwrite).resolve()
    draft = target.with_name(f".ascviz-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        # Creating it fails if another program has taken the name meanwhile.
        target.open("ab" if overwrite else "xb").close()
        shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise AscvizError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)
