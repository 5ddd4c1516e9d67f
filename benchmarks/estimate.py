"""How far `av.estimate` is from the vendor's published timings, and the fit of its rates.

The timings are read from $ASCVIZ_CORPUS/tiling/published_timings.jsonl. Without it there are no
rows.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from yardsticks.timings import held_out_error, load_runs

from .harness import Row


def run() -> Iterator[Row]:
    if not os.environ.get("ASCVIZ_CORPUS"):
        return
    runs = load_runs(Path(os.environ["ASCVIZ_CORPUS"]))
    multi_core = [each for each in runs if each.in_fit and each.tiling.used_core_num > 1]
    for label, errors, limits in (
        ("multi-core 8192³", [each.error() for each in multi_core], (15, 20)),
        ("the same, held out", [held_out_error(each, runs) for each in multi_core], (None, None)),
        ("case studies, never fitted", [r.error() for r in runs if not r.in_fit], (None, None)),
    ):
        percent = 100 * np.abs(errors)
        case = f"`av.estimate` error, {label} ({len(errors)} runs)"
        yield Row(f"{case}: median", float(np.median(percent)), "%", at_most=limits[0])
        yield Row(f"{case}: worst", float(percent.max()), "%", at_most=limits[1])
