"""An output with its suspects marked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...hardware import Array, Format
from ...schedule import Schedule
from ...tiling import Tiling
from ..compare import Observed
from .output import Output
from .product import Index, Product, crossing
from .rounding import Rounding
from .tiles import Tile, marked_tiles
from .window import Window


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each method computes its answer afresh, where `rows` cross `cols`. See `Window`.

    Attributes:
        suspect: M x N, true where `rounding` does not explain the output.
        schedule, tiling: Those of one batch, if the user gave them.
    """

    product: Product
    output: Output
    rounding: Rounding
    suspect: Array
    schedule: Schedule | None = None
    tiling: Tiling | None = None

    @property
    def format(self) -> Format:
        return self.output.format

    @property
    def saturate(self) -> bool:
        return self.output.saturate

    @cached_property
    def tiles(self) -> tuple[Tile, ...]:
        """The tiles that hold suspects, those with the most first."""
        return marked_tiles(self.suspect, self.schedule)

    def window(self, rows: Index, cols: Index) -> Window:
        return Window.of(self.product, self.output, self.rounding, rows, cols)

    def actual(self, rows: Index, cols: Index) -> Array:
        """The output. NaN where it is absent."""
        seen: Observed = crossing(self.output.cells, rows, cols)
        return np.where(self.present(rows, cols), seen.values, np.nan)

    def present(self, rows: Index, cols: Index) -> Array:
        absent = self.output.cells.absent
        if absent is None:
            absent = np.broadcast_to(False, self.suspect.shape)
        return np.asarray(~crossing(absent, rows, cols) & (self.product.b_of_row[rows, None] >= 0))

    def exact(self, rows: Index, cols: Index) -> Array:
        return self.product.exact(rows, cols)

    def size(self, rows: Index, cols: Index) -> Array:
        return self.window(rows, cols).size

    def bound(self, rows: Index, cols: Index) -> Array:
        return self.window(rows, cols).bound

    def misses(self, predicted: Array, rows: Index, cols: Index) -> Array:
        return self.window(rows, cols).misses(predicted)
