"""Filling in what a tiling's source leaves out, and finding whether that decides its legality."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..errors import Argument, Wording
from ..hardware import CHIPS, DEFAULT_CHIP, Chip, Format, get_chip, get_format
from .buffers import capacities, occupancy
from .fields import CONTEXT, FIELDS, TilingFields
from .rules import is_legal, launchable_cores, violations

T = TypeVar("T", bound=TilingFields)

_BY_ELEMENT_BITS = {16: "float16", 32: "float32", 8: "int8", 4: "int4"}


@dataclass(frozen=True)
class Doubt:
    """The assumptions that decide whether a tiling is legal.

    Attributes:
        is_legal: What it is under them.
        others: ("chip" or "dtype", a value under which it is the opposite), for each that decides.
        together: Whether it takes both other values at once.
    """

    is_legal: bool
    others: tuple[tuple[str, str], ...]
    together: bool = False

    def worded(self, wording: Wording = str) -> str:
        """Two sentences: what is undecided, and which arguments settle it."""
        so, otherwise = ("legal", "illegal") if self.is_legal else ("illegal", "legal")
        cases = (f"{'on' if name == 'chip' else 'as'} {value}" for name, value in self.others)
        wanted = " and ".join(wording(Argument(name, ...)) for name, _ in self.others)
        listed = (" " if self.together else " or ").join(cases)
        return f"It is {so} as assumed, but {otherwise} {listed}. Give {wanted} to settle it."


def complete(record: type[T], stated: Mapping[str, Any]) -> T:
    """A tiling with these fields. The rest are assumed, and listed in its `guesses`."""
    fields = dict(stated)
    assumed = []

    def assume(name: str, value: object) -> Any:
        if name not in fields:
            fields[name] = value
            assumed.append(name)
        return fields[name]

    fields.setdefault("kb", fields["ka"])
    assume("single_core_m", fields["m"])
    assume("single_core_n", fields["n"])
    assume("single_core_k", min(fields["ka"], fields["kb"]))
    for step, step_k, depth in (
        ("step_m", "step_ka", "depth_a1"),
        ("step_n", "step_kb", "depth_b1"),
    ):
        along_k = max(fields.get(depth, 1) // max(assume(step, 1), 1), 1)
        assume(step_k, along_k if along_k % 2 else along_k // 2)
        assume(depth, fields[step] * fields[step_k])
    assume("is_bias", 0)
    assume("iterate_order", 0)
    assume("chip", DEFAULT_CHIP)
    assume("dtype", _shown_dtype(fields) or "float16")

    # The rest follow from the tiling so far.
    t = record(**{"used_core_num": 1, "out_dtype": None, **fields})
    buffers, (blocks_m, blocks_n, slices) = occupancy(t), t.grid
    assume("out_dtype", t.l0c_dtype)
    assume("used_core_num", min(blocks_m * blocks_n * slices, t.chip.cores))
    # As the vendor's planner sets them.
    assume("db_l0a", 2 if buffers["L0A"].fraction <= 0.5 else 1)
    assume("db_l0b", 2 if buffers["L0B"].fraction <= 0.5 else 1)
    assume("db_l0c", 1)
    t = replace(t, **fields)
    return replace(t, guesses=tuple((name, getattr(t, name)) for name in assumed))


def retarget(t: T, chip: Chip, dtype: Format) -> T:
    """`t` on another chip or input type. What was assumed from the old ones is assumed again."""
    if (chip, dtype) == (t.chip, t.dtype):
        return t
    stale = set(t.assumed) & {"out_dtype", "used_core_num", "db_l0a", "db_l0b"}
    kept = {name: getattr(t, name) for name in (*FIELDS.values(), *CONTEXT) if name not in stale}
    return complete(type(t), kept | {"chip": chip, "dtype": dtype})


def _shown_dtype(fields: Mapping[str, Any]) -> str | None:
    """The usual type of the width at which A and B fill shareL1Size, with or without a bias."""
    rows = fields["depth_a1"] * fields["base_m"] + fields["depth_b1"] * fields["base_n"]
    for bits, name in _BY_ELEMENT_BITS.items():
        spare = fields.get("share_l1_size", 0) - rows * fields["base_k"] * bits // 8
        fits = 0 <= spare <= 4 * fields["base_n"] * fields["is_bias"]
        if fits and name in get_chip(fields["chip"]).arch.k_depth:
            return name
    return None


def doubt(t: TilingFields, template: str | None = None) -> Doubt | None:
    """What else the source could have meant, under which the verdict would be the opposite."""
    assumed, legal = t.assumed, is_legal(t, template)
    chips = list(_other_chips(t)) if "chip" in assumed else []
    dtypes = list(_other_dtypes(t)) if "dtype" in assumed else []

    def reverses(chip: Chip, dtype: Format) -> bool:
        # Nobody makes a tiling for types that the chip lacks.
        if dtype.name not in chip.arch.k_depth:
            return False
        errors = {x.rule for x in violations(retarget(t, chip, dtype), template) if x.is_error}
        return "types" not in errors and legal == bool(errors)

    chip = next((chip for chip in chips if reverses(chip, t.dtype)), None)
    dtype = next((dtype for dtype in dtypes if reverses(t.chip, dtype)), None)
    if others := tuple((name, x.name) for name, x in (("chip", chip), ("dtype", dtype)) if x):
        return Doubt(legal, others)
    pairs = ((chip, dtype) for chip in chips for dtype in dtypes if reverses(chip, dtype))
    both = (Doubt(legal, (("chip", c.name), ("dtype", d.name)), True) for c, d in pairs)
    return next(both, None)


def _other_chips(t: TilingFields) -> Iterator[Chip]:
    """One of each design. A tiling was not made for a chip that has too few cores to launch it."""
    seen = {(t.chip.arch, *capacities(t.chip).values(), launchable_cores(t.chip))}
    for chip in CHIPS.values():
        design = chip.arch, *capacities(chip).values(), launchable_cores(chip)
        if design not in seen and launchable_cores(chip) >= t.used_core_num:
            seen.add(design)
            yield chip


def _other_dtypes(t: TilingFields) -> Iterator[Format]:
    """One of each width, unless shareL1Size shows the width."""
    if _shown_dtype(vars(t)) != t.dtype.name:
        yield from (get_format(x) for x in _BY_ELEMENT_BITS.values() if x != t.dtype.name)
