"""A and B as flat memory, and the ways in which a kernel can walk through it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...hardware import Array, to_float64


@dataclass(frozen=True)
class Walk:
    """How far an index moves an address: `step` at a time from `origin`.

    With a `period`, each tile of that many indices starts `jump` after the one before.
    """

    step: int
    origin: int = 0
    period: int = 0
    jump: int = 0

    def __call__(self, indices: Array) -> Array:
        if not self.period:
            return (indices - self.origin) * self.step
        tiles, inside = np.divmod(indices - self.origin, self.period)
        return np.asarray(tiles * self.jump + inside * self.step)


@dataclass(frozen=True)
class Reading:
    """Where a kernel found each value of an operand. A line is a row of A or a column of B."""

    start: int
    lines: Walk
    ks: Walk

    def addresses(self, lines: Array, ks: Array) -> Array:
        return np.asarray(self.start + self.lines(lines)[:, None] + self.ks(ks))


@dataclass(frozen=True, eq=False)
class Memory:
    """An operand as it lies in memory, with any other batches or experts around it.

    Attributes:
        right: The reading that a correct kernel makes.
        shape: The lines and the K indices of one matrix.
        matrix_step: How far apart the matrices start. 0 if there is only one.
    """

    name: str
    flat: Array
    right: Reading
    shape: tuple[int, int]
    matrix_step: int

    @classmethod
    def of(cls, name: str, stack: Array, index: int) -> "Memory":
        """Matrix `index` of matrices x lines x K. A view keeps its order and its pitch."""
        if min(stack.strides) < 0 or stack.itemsize not in stack.strides[1:]:
            stack = np.ascontiguousarray(stack)
        steps = [stride // stack.itemsize for stride in stack.strides]
        size = 1 + int(np.dot(np.subtract(stack.shape, 1), steps))
        raw = as_strided(stack.view(f"u{stack.itemsize}"), (size,), (stack.itemsize,))
        right = Reading(index * steps[0], Walk(steps[1]), Walk(steps[2]))
        matrix_step = steps[0] if len(stack) > 1 else 0
        return cls(name, raw.view(stack.dtype), right, stack.shape[1:], matrix_step)

    @property
    def lines_are_runs(self) -> bool:
        """Whether each line is contiguous, so that the pitch lies between lines."""
        return self.right.ks.step <= self.right.lines.step

    @property
    def pitch(self) -> int:
        return max(self.right.lines.step, self.right.ks.step)

    @property
    def line_word(self) -> str:
        return "row" if self.name == "A" else "column"

    def read(self, addresses: Array) -> Array:
        """The values there. What lies outside the operand is unknown, and counts as 0."""
        values = to_float64(self.flat.take(addresses, mode="clip"))
        if addresses.size and not 0 <= addresses.min() <= addresses.max() < len(self.flat):
            values[(addresses < 0) | (addresses >= len(self.flat))] = 0
        return values

    def span(self, start: int, stop: int) -> Array:
        """Like `read`, for consecutive addresses and in float32."""
        values = np.zeros(stop - start, np.float32)
        inside = self.flat[max(start, 0) : max(stop, 0)]
        values[max(-start, 0) :][: len(inside)] = to_float64(inside)
        return values

    def place_of(self, address: int) -> tuple[int, int, int]:
        """The matrix, the line and the K index that an address belongs to."""
        matrix, inside = divmod(address, self.matrix_step) if self.matrix_step else (0, address)
        run, along = divmod(inside, max(self.pitch, 1))
        return (matrix, run, along) if self.lines_are_runs else (matrix, along, run)
