"""The notebooks' exercises. Each checker simulates the answer that it is given."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np

from .. import acl
from ..device import Device, OutOfBoundsError, run
from ..errors import AscvizError, TilingError, check_int
from ..hardware import FRACTAL, Array, as_array, cast, get_chip
from ..planner import estimate, plan
from ..result import Outcome, Verdict
from ..sim import Kernel, check_kernel, matmul
from .consistency import batch_consistency, row_consistency
from .operands import random_operand
from .variance import variance

P = ParamSpec("P")
Judgement = tuple[bool, str]


@dataclass(frozen=True)
class Feedback(Verdict):
    """How an answer did. `correct` is None while there is no answer."""

    correct: bool | None
    message: str

    @property
    def outcome(self) -> Outcome:
        if self.correct is None:
            return "inconclusive"
        return "pass" if self.correct else "fail"

    @property
    def summary(self) -> str:
        opening = {True: "Right.", False: "Not yet.", None: "Your turn."}[self.correct]
        return f"{opening} {self.message}"


def _exercise(judge: Callable[P, Judgement]) -> Callable[P, Feedback]:
    """Let an answer be left as `...`, and give ascviz's refusal of one as the hint."""

    @wraps(judge)
    def check(*args: P.args, **kwargs: P.kwargs) -> Feedback:
        if any(answer is ... for answer in (*args, *kwargs.values())):
            return Feedback(None, "Put your answer in place of ... and run the cell again.")
        try:
            # Options that the reader left on must not change the question.
            with acl.options(deterministic=0, strong_consistency=False, cann9=False):
                return Feedback(*judge(*args, **kwargs))
        except AscvizError as error:
            return Feedback(False, str(error))

    return check


def _operands(m: int, n: int, k: int, dtype: Any = "float16") -> tuple[Array, Array]:
    return random_operand(m, k, dtype), random_operand(k, n, dtype, side="b")


def _ragged(name: str, size: int) -> str:
    """Why a base size that is no multiple of 16 will not do. Empty if it is one."""
    below = check_int(name, size) // FRACTAL * FRACTAL
    if below == size:
        return ""
    return (
        f"The Cube works on whole 16 x 16 fractals, so {name} must be a multiple of 16. "
        f"{size} lies between {below} and {below + FRACTAL}."
    )


def _is_legal(m: int, n: int, k: int, **settings: Any) -> bool:
    try:
        plan(m, n, k, **settings)
    except TilingError:
        return False
    return True


@_exercise
def tallest_block(base_m: int) -> Judgement:
    """The largest baseM for M = 40 and N = K = 1024, on one core."""
    if hint := _ragged("baseM", base_m):
        return False, hint
    is_legal, is_next_legal = (
        _is_legal(40, 1024, 1024, cores=1, base_m=size) for size in (base_m, base_m + FRACTAL)
    )
    rule = "A block may hang over the edge of M, but by less than one fractal of 16 rows."
    if not is_legal:
        return False, f"{base_m} rows are {base_m - 40} more than M has. {rule}"
    if is_next_legal:
        return False, f"{base_m} is legal, but so is {base_m + FRACTAL}. {rule}"
    return True, f"{base_m} is legal, and {base_m + FRACTAL} is not. {rule}"


@_exercise
def widest_double_block(base_n: int) -> Judgement:
    """The largest baseN beside baseM = 96 on a 910B, with L0C double-buffered."""
    if hint := _ragged("baseN", base_n):
        return False, hint
    is_legal, is_next_legal = (
        _is_legal(4096, 4096, 4096, base_m=96, base_n=size, db_l0c=2)
        for size in (base_n, base_n + FRACTAL)
    )
    used = (
        f"Two buffers of 96 x {base_n} sums, at 4 bytes each, take {2 * 96 * base_n * 4:,} of "
        f"L0C's {get_chip('910B').l0c:,} bytes."
    )
    if not is_legal:
        return False, f"{used} The sums are float32 whatever C is, and both buffers must fit."
    if is_next_legal:
        return False, f"{base_n} is legal, but so is {base_n + FRACTAL}. {used}"
    return True, f"{used} Another 16 columns would not fit."


@_exercise
def fast_block(base_m: int, base_n: int) -> Judgement:
    """A block for 4096 x 4096 x 4096 on a 950PR, within 2% of the planner's estimated time."""
    if hint := _ragged("baseM", base_m) or _ragged("baseN", base_n):
        return False, hint
    chip, advice = get_chip("950PR"), "A large, square block loads the least for each product."
    share = base_m * base_n * 4 / chip.l0c
    room = f"One {base_m} x {base_n} block of 4-byte sums takes {share:.0%} of L0C"
    if share > 1:
        return False, f"{room}, so even a single buffer does not fit."
    if not _is_legal(4096, 4096, 4096, chip=chip, base_m=base_m, base_n=base_n):
        return False, f"{room}, but its long side is too long for the inputs' buffers. {advice}"
    tiling = plan(4096, 4096, 4096, chip=chip, base_m=base_m, base_n=base_n)
    ratio = estimate(tiling).cycles / estimate(plan(4096, 4096, 4096, chip=chip)).cycles
    if tiling.db_l0c == 2:
        room += ", which leaves room for double buffering"
    said = f"{room}. It takes an estimated {ratio:.2f} times as long as the planner's choice."
    if ratio <= 1.02:
        return True, said
    return False, f"{said} {advice}"


@_exercise
def order_matters(x: float, y: float, z: float) -> Judgement:
    """Three float16 partial sums whose total depends on the order of their atomic adds."""
    a = np.zeros((1, 3 * FRACTAL), np.float16)
    for start, value in zip(range(0, a.size, FRACTAL), (x, y, z), strict=True):
        term = cast(as_array(value, "A partial sum"), "float16")
        if term.ndim or not np.isfinite(term):
            return False, "Each must be one finite float16, so at most 65504 in magnitude."
        a[0, start] = term
    study = variance(a, np.ones_like(a.T), Kernel(split_k=3, out_dtype="float16"))
    low, high = float(study.low[0, 0]), float(study.high[0, 0])
    if study.distinct > 1:
        return True, f"{study.runs} runs gave totals from {low} to {high}."
    return False, (
        f"Every run gave {low}. float16 has 11 significant bits: find two terms that are lost "
        "against the third one at a time, but not together."
    )


@_exercise
def steady_type(dtype: str) -> Judgement:
    """An input type for which 8 atomic K slices give the same bits in every run."""
    study = variance(*_operands(32, 32, 2048, dtype), Kernel(split_k=8))
    if study.distinct == 1:
        return True, study.summary
    return False, (
        f"{study.runs} runs gave {study.distinct} results. More bits only make the roundings "
        "smaller. Which additions do not round at all?"
    )


@_exercise
def fast_and_repeatable(split_k: int, determinism: int) -> Judgement:
    """Settings for 64 x 64 x 16384 that repeat, in an estimated 10 µs or less."""
    tiling = plan(64, 64, 16384, split_k=split_k)
    study = variance(*_operands(64, 64, 16384), tiling, determinism=determinism)
    time = estimate(tiling, determinism=determinism).total_us
    assert time is not None
    if study.distinct > 1:
        return False, study.summary
    said = f"{study.runs} runs gave one result, in an estimated {time:.1f} µs."
    if time <= 10:
        return True, said
    return False, f"{said} C is small, so only more K slices can give more of the 24 cores work."


@_exercise
def twin_row(row: int) -> Judgement:
    """A row of 768 x 256 x 4096 with K shift that has row 0's bits, on another core."""
    a, b = _operands(1, 256, 4096)
    study = row_consistency(a, b, Kernel(k_shift=True), m=768)
    row = check_int("row", row, 0, 767)
    first, other = (study.launch.schedule.block_at(at, 0).sum.partials[0] for at in (0, row))
    said = f"Row {row} is on core {other.core}, which starts at k = {other.runs[0][0]}"
    if other.core == first.core:
        return False, f"Row {row} is on core {first.core}, as row 0 is. Look further down."
    if study.classes[row] == study.classes[0]:
        return True, f"{said}, as core {first.core} does."
    return False, f"{said}. Core c starts at chunk c, and the count wraps after the last chunk."


def _distinct(kernel: Kernel, level: int, across: str) -> int:
    """How many results one row gives across "runs", "rows" or "batches"."""
    a, b = _operands(1, 256, 4096)
    if across == "runs":
        return variance(a, b, kernel, determinism=level).distinct
    if across == "rows":
        return row_consistency(a, b, kernel, m=768, determinism=level).distinct
    return batch_consistency(a, b, kernel, [1, 256, 4096], determinism=level).distinct


@_exercise
def lowest_levels(runs: int, rows: int, batches: int) -> Judgement:
    """The lowest levels at which each of these agree, for a kernel with K shift and no K split."""
    kernel = Kernel(k_shift=True)
    for across, answer in {"runs": runs, "rows": rows, "batches": batches}.items():
        level = check_int(across, answer, 0, 3)
        if (count := _distinct(kernel, level, across)) > 1:
            return False, f"At level {level}, {across} give {count} results: K shift is still on."
        if level and _distinct(kernel, level - 1, across) == 1:
            return False, f"The {across} agree at level {level - 1} already. K is not split here."
    return True, "K shift is this kernel's only cause, and it is the same in every run."


@_exercise
def invariant_kernel(kernel: Kernel) -> Judgement:
    """A kernel that splits K, and at level 0 agrees across runs, rows and batch sizes."""
    kernel = check_kernel(kernel)
    hints = {
        "runs": "Add the slices in a fixed order, or have so few that order cannot matter.",
        "rows": "Every core must visit K in the same order.",
        "batches": "The K order must not follow M.",
    }
    counts = {across: _distinct(kernel, 0, across) for across in hints}
    for across, count in counts.items():
        if count > 1:
            return False, f"The {across} give {count} results. {hints[across]}"
    slices = len(kernel.resolve(1, 256, 4096, "float16").schedule.block_at(0, 0).sum.partials)
    if slices == 1:
        return False, "Everything agrees, but K is not split. Give split_k."
    return True, f"With {slices} partial sums, runs, rows and batches each give one result."


@_exercise
def nz_index(index: int) -> Judgement:
    """Where row 18, column 20 lies in the L0C dump of a 32 x 48 tile."""
    a, b = np.zeros((32, FRACTAL), np.float16), np.zeros((FRACTAL, 48), np.float16)
    # C[row, col] = 48 * row + col, so each dumped value says where it came from.
    a[:, 0], a[:, 1], b[0], b[1] = np.arange(32), 1, 48, np.arange(48)
    values = run(a, b, plan(32, 48, FRACTAL, cores=1, base_m=32, base_n=48), dump="L0C").dump[0]
    row, col = divmod(int(values.values[check_int("index", index, 0, 32 * 48 - 1)]), 48)
    said = f"Value {index} is row {row}, column {col}."
    if (row, col) == (18, 20):
        return True, said
    return False, f"{said} NZ lists all 32 rows of columns 0 to 15, then of columns 16 to 31."


@_exercise
def fractals_that_fit(fractals: int) -> Judgement:
    """The most whole fractals of each of 16 L0C tiles that one core can dump, losing no record."""
    fractals = check_int("fractals", fractals)
    tiling = plan(512, 1024, 64, cores=1, base_m=128, base_n=256)

    def lost(count: int) -> int:
        size = count * FRACTAL**2
        return len(run(*_operands(512, 1024, 64), tiling, dump="L0C", dump_size=size).dump.dropped)

    if dropped := lost(fractals):
        return False, f"That loses {dropped} of the 16 records. Headers count toward the 1 MB too."
    if not lost(fractals + 1):
        return False, "All 16 records print, and there is room for more. A fractal is 1,024 bytes."
    return True, "All 16 records print, and with one more fractal in each they would not."


@_exercise
def safe_copy(kernel: Callable[..., object]) -> Judgement:
    """A kernel (core, x, y) for 4 blocks that copies 100 halves and stays inside both tensors."""
    device, values = Device(), np.arange(1, 101, dtype=np.float16)
    x, y = device.tensor("x", values), device.zeros("y", len(values), "half")
    try:
        with acl.options(oom=True, debug_kernel=True):
            result = device.launch(kernel, x, y, blocks=4)
    except OutOfBoundsError as error:
        return False, f"EZ9999: {error.memory_map.worst}. The last tile is not a full one."
    if strays := result.memory_map.accesses:
        return False, f"The check passes, but {strays[0]}. Copy the exact count."
    if missing := np.count_nonzero(y.numpy() != values):
        return False, (
            f"It stays in bounds, but y differs from x at {missing} of 100 places. DataCopy "
            "rounds down to whole 32-byte blocks, and DataCopyPad does not."
        )
    return True, "y equals x, and no access leaves its tensor."


def two_builds() -> Path:
    """Notebook 7's case, in a temporary folder: operands, a tiling, and two builds' outputs."""
    folder = Path(tempfile.mkdtemp(prefix="ascviz-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=shape).astype(np.float16) for shape in [(96, 4104), (4104, 128)])
    sound, faulty = matmul(a, b, Kernel(split_k=8), determinism=0, seed=0), matmul(a, b)
    faulty[48:, 64:] = matmul(a[48:, :4096], b[:4096, 64:])
    for name, array in {"x1": a, "x2": b, "build1": sound, "build2": faulty}.items():
        array.tofile(folder / f"{name}.bin")
    tiling = plan(96, 128, 4104, cores=4, base_m=48, base_n=64)
    (folder / "tiling.bin").write_bytes(tiling.to_bytes())
    return folder
