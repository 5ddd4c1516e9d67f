"""Saving a Dump in any of its forms."""

import os
from pathlib import Path

from ..errors import AscvizError, check_choice
from . import codes
from .binary import legacy_bytes, ring_files
from .budget import BUFFERS
from .model import Dump
from .text import dump_text


def write_dump(dump: Dump, path: str | os.PathLike[str], form: str = "text") -> None:
    """Save a dump so that `read_dump` opens it again.

    Args:
        dump: What to save. A simulated dump saved as text says so on its first line.
        path: The file, or for "ring" a folder that holds no dump yet.
        form: "text", "legacy" (one binary file) or "ring" (a binary file for each core).
    """
    check_choice("form", form, ("text", *BUFFERS))
    target = Path(path)
    try:
        if form == "text":
            label = f"{codes.SIMULATED_LINE}\n" if dump.simulated else ""
            target.write_text(label + dump_text(dump), encoding="utf-8")
        elif form == "legacy":
            target.write_bytes(legacy_bytes(dump))
        else:
            if any(target.glob("asc_kernel_data_*.bin")):
                raise AscvizError(f"{target} already holds a dump. Choose another folder.")
            files = ring_files(dump)
            target.mkdir(parents=True, exist_ok=True)
            for name, data in files.items():
                (target / name).write_bytes(data)
    except OSError as error:
        raise AscvizError(f"Cannot write {target}: {error.strerror}. Check the path.") from error
