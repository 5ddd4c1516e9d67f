"""`ascviz probe`: the two file steps of a calibration."""

import shlex
from argparse import Namespace
from typing import Any

from ..errors import AscvizError
from ..json_data import json_data_of
from ..studies.probe import read_probe, write_probe
from .report import Exit, Report
from .terminal import table


def run(args: Namespace) -> Report:
    settings = {
        name: getattr(args, name) for name in ("dtype", "k") if getattr(args, name) is not None
    }
    if (args.file is None) == (args.write is None) or (args.file and settings):
        raise AscvizError(
            "Give either --write FOLDER, with any --dtype and --k, or just the device's results."
        )
    return _read(args) if args.file else _write(args, settings)


def _write(args: Namespace, settings: dict[str, Any]) -> Report:
    path = write_probe(args.write, **settings)
    lines = [
        f"Wrote {path}. Copy its folder to the device's machine, and run there:",
        f"  python run_probe.py {shlex.quote(path.name)}",
        "Then give the file that this writes to `ascviz probe`.",
    ]
    return Report(Exit.PASS, lines, lambda: {"inputs": str(path)})


def _read(args: Namespace) -> Report:
    found = read_probe(args.file.path)
    counts = [[kind, f"{right:,} of {total:,}"] for kind, (right, total) in found.agreement.items()]
    lines = [found.summary, *table(counts)]
    if found.fits:
        lines.append(f"To simulate it: {found.kernel!r}")
    names = "fits", "arithmetic", "undecided", "agreement", "notes", "summary"
    return Report(
        Exit.PASS if found.fits else Exit.FAIL,
        lines,
        lambda: {name: json_data_of(getattr(found, name)) for name in names},
        found,
    )
