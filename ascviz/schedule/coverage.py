"""Checks that blocks compute a whole matmul: each output once, and each K index once."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..errors import AscvizError
from .sums import Block, IndexRun, run_indices


def check_outputs(blocks: Sequence[Block], m: int, n: int) -> None:
    """Raise unless the blocks cover an m x n matrix exactly once."""
    # Count on the grid of block edges, which is far smaller than C.
    row_edges = sorted({0, m, *(e for b in blocks for e in (b.rows.start, b.rows.stop))})
    col_edges = sorted({0, n, *(e for b in blocks for e in (b.cols.start, b.cols.stop))})
    if (row_edges[0], col_edges[0], row_edges[-1], col_edges[-1]) != (0, 0, m, n):
        raise AscvizError(f"A block lies outside C, which is {m} x {n}.")
    row_at, col_at = ({edge: i for i, edge in enumerate(edges)} for edges in (row_edges, col_edges))
    counts = np.zeros((len(row_edges) - 1, len(col_edges) - 1), np.int32)
    for block in blocks:
        rows, cols = block.rows, block.cols
        counts[row_at[rows.start] : row_at[rows.stop], col_at[cols.start] : col_at[cols.stop]] += 1
    for i, j in np.argwhere(counts != 1)[:1]:
        raise AscvizError(
            f"C[{row_edges[i]}, {col_edges[j]}] is in {counts[i, j]} blocks. "
            "Each output must be in exactly one."
        )


def check_sums(blocks: Sequence[Block], k: int) -> None:
    """Raise unless each block sums each of k indices exactly once."""
    for runs in {tuple(run for p in block.sum.partials for run in p.runs) for block in blocks}:
        if not _lie_end_to_end(runs, k):
            _count_indices(runs, k)


def _lie_end_to_end(runs: Sequence[IndexRun], k: int) -> bool:
    """The usual case, which needs no memory for each K index."""
    ends = sorted((r.start, r.stop) for r in runs if isinstance(r, range) and r.step == 1)
    seams = pairwise([(0, 0), *ends, (k, k)])
    return len(ends) == len(runs) and all(one[1] == other[0] for one, other in seams)


def _count_indices(runs: Sequence[IndexRun], k: int) -> None:
    for run in runs:
        ends = (run[0], run[-1]) if isinstance(run, range) else run
        if min(ends) < 0 or max(ends) >= k:
            raise AscvizError(f"A partial sum has a K index outside 0 to {k - 1}.")
    counts = np.bincount(np.concatenate([run_indices(run) for run in runs]), minlength=k)
    for index in np.flatnonzero(counts != 1)[:1]:
        raise AscvizError(
            f"A block sums K index {index} {counts[index]} times. Each must be summed once."
        )
