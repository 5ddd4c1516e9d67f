"""Whether one row gives the same bits with any number of threads, and in any batch."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...errors import AscvizError, check_counts
from ...hardware import Array, FormatLike, as_array, bits_of, ulp_distance
from ...origin import recorded
from ...progress import track
from ...result import Result
from .planning import plan
from .reordering import Reordered
from .running import check_inputs, gemm

MAX_CASES = 32


@dataclass(frozen=True, eq=False, repr=False)
class Consistency(Result):
    """What `av.aocl.consistency` returns.

    Attributes:
        sizes, threads: The batch sizes and thread counts that were tried.
        paths: The library's path at each batch size.
        outputs: The row's result, indexed [batch size, thread count, column].
    """

    sizes: tuple[int, ...]
    threads: tuple[int, ...]
    paths: tuple[str, ...]
    outputs: Array

    @property
    def distinct(self) -> int:
        """How many different output rows there are."""
        return len({row.tobytes() for batch in self.outputs for row in batch})

    @property
    def changed_by_threads(self) -> float:
        """The share of columns in which some thread count changed a bit."""
        return self._changed(self.outputs[:, :1])

    @property
    def changed_by_batch(self) -> float:
        """The share of columns in which some batch size changed a bit."""
        return self._changed(self.outputs[-1:])

    @property
    def ulp(self) -> Array:
        """Each output's distance from that of the last batch size and first thread count."""
        return ulp_distance(self.outputs, self.outputs[-1:, :1])

    @property
    def summary(self) -> str:
        threads, batch = (
            f"{share:.1%} of the columns" if share else "no bit"
            for share in (self.changed_by_threads, self.changed_by_batch)
        )
        said = f"The thread count changed {threads}: threads divide M and N, never K. "
        said += f"The batch size changed {batch}"
        if not self.changed_by_batch:
            return f"{said}."
        paths = ", ".join(dict.fromkeys(self.paths)).replace("_", " ")
        return (
            f"{said}, by up to {self.ulp.max():,.0f} ULP, since the library picks its path by "
            f"shape ({paths}). To stop it, reorder B and pad a single row to two."
        )

    def _changed(self, reference: Array) -> float:
        return float((bits_of(self.outputs) != bits_of(reference)).any(axis=(0, 1)).mean())

    def __repr__(self) -> str:
        return f"<Consistency: {self.distinct} distinct rows>"


@recorded("aocl.consistency")
def consistency(
    row: object,
    b: object,
    out_dtype: FormatLike | None = None,
    trans_b: bool = False,
    *,
    sizes: Iterable[int] = (1, 2, 16, 128),
    threads: Iterable[int] = (1, 2, 3, 8),
    isa: str = "avx512",
) -> Consistency:
    """Multiply one row of A in batches of several sizes, each with several thread counts.

    The row is the last of each batch. The other arguments are `av.aocl.gemm`'s.
    """
    line, matrix = check_inputs(np.atleast_2d(as_array(row, "row")), b)
    if len(line) != 1:
        raise AscvizError(f"row must be one row of A, such as a[0], not of shape {line.shape}.")
    (k, n), reordered = matrix.shape, isinstance(b, Reordered)
    sizes = check_counts("sizes", sizes, MAX_CASES)
    threads = check_counts("threads", threads, MAX_CASES)
    plans = [
        plan(m, n, k, line.dtype, out_dtype, trans_b, reordered=reordered, isa=isa) for m in sizes
    ]
    rows = [
        gemm(line.repeat(m, axis=0), b, out_dtype, trans_b, isa=isa, threads=count)[-1].copy()
        for m, count in track(list(product(sizes, threads)), "Batches")
    ]
    outputs = np.reshape(rows, (len(sizes), len(threads), n))
    return Consistency(sizes, threads, tuple(each.path for each in plans), outputs)
