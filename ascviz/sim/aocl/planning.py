"""What the library does with one call: its function, its path, and each thread's share."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

from ...errors import AscvizError, check_flag, check_int
from ...hardware import Format, FormatLike
from ...origin import recorded
from ...result import Result
from ...schedule import Block, Schedule, share
from ..inputs import check_shape
from .advice import Advice
from .library import MR, Family, get_family, includes
from .orders import PATHS, SumPath, choose_path
from .threading import Threads, ThreadsLike, as_threads


@dataclass(frozen=True, eq=False, repr=False)
class GemmPlan(Result):
    """What `av.aocl.plan` returns.

    Attributes:
        family: The input types, and the instruction set that they need.
        isa: The CPU's instruction set.
        trans_b, reordered: Whether B is stored transposed, and was reordered beforehand.
        order: How one output is summed.
        threads: The thread settings.
    """

    m: int
    n: int
    k: int
    family: Family
    out_dtype: Format
    isa: str
    trans_b: bool
    reordered: bool
    order: SumPath
    threads: Threads

    @property
    def function(self) -> str:
        """The library's name for this call, without its prefix aocl_gemm_."""
        return self.family.function(self.out_dtype)

    @property
    def path(self) -> str:
        """One of `av.aocl.PATHS`."""
        return self.order.path

    @property
    def tile(self) -> tuple[int, int]:
        """The register tile, MR x NR. Threads get whole tiles."""
        return MR, 64 if self.order.wide else 16

    @cached_property
    def ways(self) -> tuple[int, int]:
        """Threads along M (IC) and along N (JC).

        Given only a count, we take the grid with the least work for its busiest thread. The
        library has heuristics of its own and may take another, which changes no bit.
        """
        request = self.threads.winner.request
        if not isinstance(request, int):
            return request

        def load(grid: tuple[int, int]) -> tuple[int, int]:
            rows, cols = (len(shares[0]) for shares in self._shares(grid))
            return rows * cols, rows + cols

        return min(((d, request // d) for d in range(request, 0, -1) if request % d == 0), key=load)

    @cached_property
    def shares(self) -> dict[int, tuple[range, range]]:
        """The rows and columns of C of each thread that has work."""
        rows, cols = self._shares(self.ways)
        return {t: (r, c) for t, (c, r) in enumerate(product(cols, rows)) if r and c}

    @property
    def idle(self) -> int:
        """Threads that get no work."""
        return self.threads.count - len(self.shares)

    @cached_property
    def schedule(self) -> Schedule:
        """Who sums what, in which order. Its cores are the threads.

        Where bfloat16 goes in pairs, an odd K gains one index: the product that pads it.
        """
        blocks = [Block(*spans, self.order.sum(thread)) for thread, spans in self.shares.items()]
        return Schedule(self.m, self.n, self.order.depth, blocks, name=f"AOCL-DLP {self.path}")

    @property
    def advice(self) -> tuple[Advice, ...]:
        """The advice on the thread settings, then ways to speed up this call."""
        found, family = list(self.threads.advice), self.family
        if self.idle:
            problem = f"{self.idle} of {self.threads.count} threads get no work on this shape."
            found.append(Advice("idle", problem, "Use fewer, or divide the other side."))
        if not includes(self.isa, family.native):
            problem = f"Without {family.native}, {family.a} is widened to float32 first."
            found.append(Advice("precision", problem, "Expect float32's speed at best."))
        elif family.a.bits == 32 and includes(self.isa, "AVX512_BF16"):
            problem = "An instruction takes twice as many bfloat16 products, or 4 times int8."
            found.append(Advice("precision", problem, "Narrow the inputs if accuracy allows."))
        if not self.reordered and family.interleave > 1:
            problem = "B is packed again in every call."
            found.append(Advice("reorder", problem, "If you reuse it, reorder it once."))
        return tuple(found)

    @property
    def summary(self) -> str:
        down, across = self.ways
        return (
            f"aocl_gemm_{self.function} at M, N, K = {self.m}, {self.n}, {self.k} on {self.isa} "
            f"takes the {self.path.replace('_', ' ')} path: {PATHS[self.path]}. "
            f"Threads, set by {self.threads.winner.name}: {down} along M x {across} along N"
            + (f", {self.idle} of them idle." if self.idle else ".")
        )

    def _shares(self, grid: tuple[int, int]) -> tuple[list[range], list[range]]:
        return share(self.m, self.tile[0], grid[0]), share(self.n, self.tile[1], grid[1])

    def __repr__(self) -> str:
        return f"<GemmPlan {self.function}: {self.path}, {self.ways[0]} x {self.ways[1]} threads>"


@recorded("aocl.plan", settled=lambda result: {"threads": result.threads})
def plan(
    m: int,
    n: int,
    k: int,
    dtype: FormatLike = "float32",
    out_dtype: FormatLike | None = None,
    trans_b: bool = False,
    *,
    reordered: bool = False,
    isa: str = "avx512",
    threads: ThreadsLike = None,
    kc: int | None = None,
) -> GemmPlan:
    """Say how AOCL-DLP would run a GEMM of this shape. `av.aocl.gemm` runs this same plan.

    `dtype` is A's type, and `reordered` says that B comes from `av.aocl.reorder`. The other
    arguments are `av.aocl.gemm`'s.

    Example:
        >>> plan(1, 4096, 4096, "bfloat16", threads=8)
        <GemmPlan bf16bf16f32of32: chains, 1 x 8 threads>
    """
    m, n, k = check_int("m", m), check_int("n", n), check_int("k", k)
    check_shape(m, n, k)
    family = get_family(dtype)
    output, isa = family.check_output(out_dtype), family.check_isa(isa)
    trans_b, reordered = check_flag("trans_b", trans_b), check_flag("reordered", reordered)
    kc = family.kc if kc is None else check_int("kc", kc, 16)
    if kc % family.interleave:
        raise AscvizError(f"kc must be a multiple of {family.interleave} for {family.a}, not {kc}.")
    path = "integer"
    if not family.a.is_integer:
        path = choose_path(m, n, k, family.a.name, trans_b and not reordered)
    pairs = family.a.name == "bfloat16" and includes(isa, family.native)
    order = _order(path, k, kc, isa != "AVX2", pairs)
    return GemmPlan(m, n, k, family, output, isa, trans_b, reordered, order, as_threads(threads))


# A SumPath keeps its lists of indices, which take longer to make than a small GEMM.
_order = lru_cache(maxsize=16)(SumPath)
