"""When K slices cannot be added atomically."""

import numpy as np

from ..errors import AscvizError
from ..hardware import Chip, Format
from .fixpipe import Fixpipe


class AtomicsError(AscvizError):
    """The kernel needs atomic adds that cannot be had. Its first piece is the reason."""

    @property
    def reason(self) -> str:
        return str(self.args[0])


def atomics_refusal(chip: Chip, output: Format, fixpipe: Fixpipe, has_bias: bool) -> str | None:
    """Why this output cannot take atomic adds, or None if it can."""
    if output.name not in chip.arch.atomics:
        return f"{chip} has no atomic add in {output}"
    if has_bias:
        return "Split-K with atomic adds takes no bias"
    if fixpipe.relu or np.any(fixpipe.offset):
        return "With atomic adds, Fixpipe's ReLU and offset would apply to each K slice"
    return None
