"""What a tiling puts in each on-chip buffer."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..hardware import FRACTAL, MX_BLOCK, Chip, align
from .fields import TilingFields


@dataclass(frozen=True)
class Occupancy:
    """One buffer of one core.

    Attributes:
        name: "L0A", "L0B", "L0C", "L1" or "BT", the bias table.
        capacity: Its size in bytes.
        parts: What it holds, as (label, bytes).
        formula: How the bytes follow from the tiling's fields.
    """

    name: str
    capacity: int
    parts: tuple[tuple[str, int], ...]
    formula: str

    @property
    def used(self) -> int:
        """Bytes taken, second buffers and padding to whole fractals included."""
        return sum(size for _, size in self.parts)

    @property
    def fraction(self) -> float:
        return self.used / max(self.capacity, 1)

    @property
    def fits(self) -> bool:
        return self.used <= self.capacity

    def __str__(self) -> str:
        return f"{self.name}: {self.used:,} of {self.capacity:,} bytes ({self.fraction:.0%})"


class BlockBytes(NamedTuple):
    """Bytes of one base block in each place. Each is an int, or an array over many blocks."""

    l0a: Any
    l0b: Any
    l0c: Any
    a1: Any
    b1: Any
    bias_l1: Any
    bias_table: Any


def block_bytes(t: TilingFields, base_m: Any, base_n: Any, base_k: Any) -> BlockBytes:
    """The footprint of a base block under `t`'s types. The sizes may be integer arrays."""
    dtype, l0c = t.dtype, t.l0c_dtype
    rows, cols = align(base_m, FRACTAL), align(base_n, FRACTAL)
    depth = align(base_k, dtype.c0)
    # In L1 the axis that is contiguous in memory is cut into pieces of C0.
    a1 = align(rows, dtype.c0) * align(base_k, FRACTAL) if t.trans_a else rows * depth
    b1 = cols * depth if t.trans_b else align(cols, dtype.c0) * align(base_k, FRACTAL)
    # An MX operand brings one byte of scale for each block of elements.
    scale_bits = 8 if dtype.element else 0
    a1, b1 = (count * (dtype.bits * MX_BLOCK + scale_bits) // (8 * MX_BLOCK) for count in (a1, b1))
    # Without a bias table the bias goes through UB.
    biases = cols * bool(t.is_bias and t.chip.bias_table)
    return BlockBytes(
        l0a=dtype.nbytes(rows * depth),
        l0b=dtype.nbytes(cols * depth),
        l0c=l0c.nbytes(rows * cols),
        a1=a1,
        b1=b1,
        bias_l1=(t.bias_dtype or l0c).nbytes(biases),
        bias_table=l0c.nbytes(biases),
    )


def capacities(chip: Chip) -> dict[str, int]:
    """Bytes in each buffer that the chip has."""
    sizes = {"L0A": chip.l0a, "L0B": chip.l0b, "L0C": chip.l0c, "L1": chip.l1}
    return sizes | ({"BT": chip.bias_table} if chip.bias_table else {})


def occupancy(t: TilingFields) -> dict[str, Occupancy]:
    one = block_bytes(t, max(t.base_m, 0), max(t.base_n, 0), max(t.base_k, 0))
    size, l0c_size = f"{t.dtype.bits / 8:g} B", f"{t.l0c_dtype.bits // 8} B"

    def buffered(label: str, nbytes: int, count: int) -> list[tuple[str, int]]:
        return [(label, nbytes), ("second buffer", nbytes * (count - 1))]

    bias = " + bias" if one.bias_l1 else ""
    contents = {
        "L0A": (buffered("A", one.l0a, t.db_l0a), f"baseM x baseK x {size} x dbL0A"),
        "L0B": (buffered("B", one.l0b, t.db_l0b), f"baseN x baseK x {size} x dbL0B"),
        "L0C": (buffered("C", one.l0c, t.db_l0c), f"baseM x baseN x {l0c_size} x dbL0C"),
        "L1": (
            [("A", one.a1 * t.depth_a1), ("B", one.b1 * t.depth_b1), ("bias", one.bias_l1)],
            f"(baseM x depthA1 + baseN x depthB1) x baseK x {size}{bias}",
        ),
        "BT": ([("bias", one.bias_table)], f"baseN x {l0c_size}"),
    }
    return {
        name: Occupancy(
            name, capacity, tuple(p for p in contents[name][0] if p[1] > 0), contents[name][1]
        )
        for name, capacity in capacities(t.chip).items()
    }
