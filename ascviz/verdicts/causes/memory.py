"""A and B as flat memory, and the ways in which a kernel can walk through it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...hardware import Array, to_float64

# The sides that tiles and chunks of K are guessed to have.
TILE_SIDES = 16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 256, 512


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
            return np.asarray((indices - self.origin) * self.step)
        tiles, inside = np.divmod(indices - self.origin, self.period)
        return np.asarray(tiles * self.jump + inside * self.step)


@dataclass(frozen=True)
class Buffer:
    """A tile that was copied into a buffer with one pitch, and read back with another.

    Attributes:
        origin: The row of memory at which a tile starts. Others start each `height`, unless 0.
        width: That of a tile. The last is cut short by `extent`, the length of a row.
        offset: How much further on it was read than written.
    """

    written: int
    read: int
    width: int
    extent: int
    origin: int
    height: int = 0
    offset: int = 0

    def sources(self, y: Array, x: Array) -> tuple[Array, Array, Array]:
        """The row and the column that each place gets its value from, and if it gets one."""
        down = (y - self.origin) % self.height if self.height else y - self.origin
        across = x % self.width
        place = down * self.read + across + self.offset
        row = place // self.written
        if self.height:
            row = np.minimum(row, self.height - 1)
        col = place - row * self.written
        is_written = col < np.minimum(self.width, self.extent - x + across)
        return y - down + row, x - across + col, is_written

    def repeated(self) -> list["Buffer"]:
        """The same in every tile, for each height that tiles may have."""
        if self.offset:
            return []
        return [replace(self, height=x) for x in TILE_SIDES if self.origin % x == 0]


@dataclass(frozen=True)
class Addressing:
    """Where a kernel found each value of an operand. A line is a row of A or a column of B."""

    start: int
    lines: Walk
    ks: Walk
    buffer: Buffer | None = None

    def addresses(self, lines: Array, ks: Array) -> Array:
        """Lines x K. Negative where it found none of the operand."""
        lines = lines[:, None]
        if self.buffer is None:
            return np.asarray(self.start + self.lines(lines) + self.ks(ks))
        if self.ks.step <= self.lines.step:
            lines, ks, is_written = self.buffer.sources(lines, ks)
        else:
            ks, lines, is_written = self.buffer.sources(ks, lines)
        return np.where(is_written, self.start + self.lines(lines) + self.ks(ks), -1)


@dataclass(frozen=True, eq=False)
class OperandMemory:
    """An operand as it lies in memory, with any other batches or experts around it.

    Attributes:
        right: The reading that a correct kernel makes.
        shape: The lines and the K indices of one matrix.
        matrix_step: How far apart the matrices start. 0 if there is only one.
    """

    name: str
    flat: Array
    right: Addressing
    shape: tuple[int, int]
    matrix_step: int

    @classmethod
    def of(cls, name: str, stack: Array, index: int) -> "OperandMemory":
        """Matrix `index` of matrices x lines x K. A view keeps its order and its pitch."""
        if min(stack.strides) < 0 or stack.itemsize not in stack.strides[1:]:
            stack = np.ascontiguousarray(stack)
        steps = [stride // stack.itemsize for stride in stack.strides]
        size = 1 + int(np.dot(np.subtract(stack.shape, 1), steps))
        raw = as_strided(stack.view(f"u{stack.itemsize}"), (size,), (stack.itemsize,))
        right = Addressing(index * steps[0], Walk(steps[1]), Walk(steps[2]))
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
    def extent(self) -> int:
        """The length of a contiguous run."""
        return self.shape[self.lines_are_runs]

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


def tile_starts(index: int, first: int = 0) -> list[int]:
    """Where the tile that holds an index may start, if tiles are counted from `first`."""
    return sorted({index - (index - first) % side for side in (16, 32, 64, 128, 256)})
