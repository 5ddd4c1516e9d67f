"""All that a file can name. Users have stored these names: add to them, but never change one.

If a class or a function changes, keep its old name and fields working from here.
"""

from collections.abc import Callable
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any

from ..errors import AscvizError
from ..tiling import FIELDS

MAX_INDICES = 2**26

_TILING = " ".join(FIELDS.values()) + (
    " chip dtype out_dtype bias_dtype trans_a trans_b a_format b_format auto_split core_limit"
    " guesses"
)
_RECORD = (
    "values desc position core core_type occurrence addr shape dump_size layout source decimals"
    " digits"
)
_POINT = (
    "dtype accumulator out_dtype arithmetic chip split_k determinism k status reason error"
    " input_error accumulation_error output_error max_abs mere mare cosine non_finite time_us"
    " cycles what_if digest passes kernel row_error"
)

# By package: the public records, which are arguments or results that no call can repeat.
_RECORDS = {
    "hardware": {"MXArray": "elements scales axis"},
    "tiling": {"Tiling": _TILING},
    "planner": {"RangeTiling": f"{_TILING} least_m slowdown"},
    "schedule": {
        "Schedule": "m n k blocks tile step iterate_order name",
        "Block": "rows cols sum",
        "Partial": "runs core",
        "Ordered": "terms dtype",
        "Atomic": "terms dtype",
    },
    "sim": {
        "Kernel": "chip out_dtype tiling split_k k_shift schedule arithmetic overflow hf32 fixpipe"
        " cores chunk trans_b",
        "Arithmetic": "group accumulator rounding align_bits subnormals fraction_bits gpu",
        "Fixpipe": "scale offset relu",
    },
    "sim.aocl": {
        "Reordered": "panels shape",
        "Threads": "settings cores advice arguments",
        "Setting": "name request",
        "Advice": "topic problem remedy",
    },
    "dump": {
        "Record": _RECORD,
        "Stitched": f"{_RECORD} tiles gaps notes",
        "PlacedTile": "rows cols record",
        "Gap": "core rows cols summed due record",
        "Dump": "records budgets dropped damage faults prints skipped simulated name",
        "Budget": "core core_type kind size used overflowed",
        "Dropped": "desc position core core_type nbytes reason",
        "Damage": "where what",
        "Fault": "kind code core block sub_block text operator",
        "Printf": "text core core_type after",
    },
    "device": {
        "MemoryMap": "regions accesses count missing notes",
        "Region": "name memory start nbytes registered",
        "Access": "kind core region span neighbours outcome blind_spot",
        "Run": "memory_map dump notes",
        "MatmulRun": "memory_map dump notes c wrong sites",
        "Site": "what rows cols ks step shape",
    },
    "torch": {"LayerFormat": "name weights activations group chip"},
    "studies.sweep": {
        "Sweep": "points standard limits scaling notes fingerprint is_selection",
        "Point": _POINT,
    },
}
_HOMES = {name: package for package, records in _RECORDS.items() for name in records}

#: The fields of each record.
RECORDS = {name: tuple(_RECORDS[package][name].split()) for name, package in _HOMES.items()}
#: The fields that may hold ranges. As a tensor, a range could fill the memory from a few bytes.
SPANS = ("rows", "cols", "runs", "ks")
#: What a Chip may have in place of a known chip's figures.
CHIP_FIELDS = (
    *("name", "cores", "vector_cores", "mhz"),
    *("l0a", "l0b", "l0c", "l1", "ub", "bias_table", "l2"),
)

_OPERATORS = (
    *("linear", "batch_matmul", "grouped_matmul", "quant_matmul", "weight_quant_matmul"),
    *("attention", "all_reduce", "reduce_sum", "softmax", "reciprocal", "rsqrt"),
    *("rms_norm", "add_rms_norm", "layer_norm"),
)
_STUDIES = ("diagnose", "variance", "row_consistency", "batch_consistency")

#: The functions under `av` that opening a file may call.
FUNCTIONS = (
    *_STUDIES,
    *("compare", "trace", "compare_chips", "check_port", "estimate"),
    *("diagnose_folder", "verdicts.diagnose.diagnose_product"),
    *("aocl.plan", "aocl.consistency", "ops.attention_phases"),
    *(f"ops.{operator}.{study}" for operator in _OPERATORS for study in (*_STUDIES, "across")),
)
#: The methods that it may then call on the result.
METHODS = (".at_level", ".trace", ".under")


def function(name: str) -> Callable[..., Any]:
    """The function with this name, such as one of `FUNCTIONS`."""
    package, _, last = name.rpartition(".")
    path = f"ascviz.{package}:{last}" if name.startswith("verdicts") else f"ascviz:{name}"
    found: Callable[..., Any] = resolve_name(path)
    return found


def record_name(value: object) -> str | None:
    """The key in `RECORDS` of this very class. A user's subclass has none."""
    name = type(value).__name__
    return name if name in RECORDS and type(value) is _class(name) else None


def make_record(name: str, fields: dict[str, Any]) -> object:
    if name == "Partial":
        return _class(name)(*fields["runs"], core=fields["core"])
    if name == "Schedule":
        _check_schedule(fields["blocks"], fields["k"])
    if name == "Setting":  # This refuses a number of threads that could not be planned for.
        function("aocl.threads")({}, cores=1, local=fields["request"])
    return _class(name)(**fields)


def _class(name: str) -> Any:
    return resolve_name(f"ascviz.{_HOMES[name]}:{name}")


def _check_schedule(blocks: Any, k: int) -> None:
    """A Schedule checks itself on a grid of block edges, and counts irregular K indices."""
    rows, cols = (
        {end for span in map(attrgetter(side), blocks) for end in (span.start, span.stop)}
        for side in ("rows", "cols")
    )
    indices = 0
    for runs in {tuple(run for x in block.sum.partials for run in x.runs) for block in blocks}:
        if sum(map(len, runs)) != k:
            raise AscvizError("A block does not sum each K index once.")
        if any(getattr(run, "step", None) != 1 for run in runs):
            indices += k
    if max(len(rows) * len(cols), indices) > MAX_INDICES:
        raise AscvizError("The schedule is too large.")
