"""Which group of scales each group of a quantised weight was given, going by the output."""

import numpy as np

from ...hardware import Array, to_float64
from ...sampling import scattered
from ...verdicts.evidence import Evidence
from ...wording import first_few
from ..quantized import WeightQuantMatmul

_ROWS, _COLS, _SWEEPS = 8, 256, 4
# Other groups are worth simulating if they leave less than this share of the squared error.
_MOST_LEFT = 0.1


def groups_used(call: WeightQuantMatmul, evidence: Evidence, moves_offset: bool) -> Array:
    """The groups that fit a sample of the output best. A guess, for simulating to confirm."""
    m, n = evidence.product.shape
    rows, cols = scattered(np.arange(m), _ROWS), scattered(np.arange(n), _COLS)
    x, weight, scale = map(to_float64, (call.x[rows], call.weight[:, cols], call.scale[:, cols]))
    offset = 0 * scale if call.offset is None else to_float64(call.offset[:, cols])
    used = np.arange(len(scale))
    spans = [slice(g * call.group_size, (g + 1) * call.group_size) for g in used]

    def share(group: int, others: Array | int) -> Array:
        """What a group adds to the outputs under the scales of each of `others`."""
        part, shift = x[:, spans[group]], offset[others if moves_offset else group, None]
        sums = part @ weight[spans[group]] + part.sum(axis=1, keepdims=True) * shift
        return np.asarray(sums * scale[others, None])

    left = evidence.actual(rows, cols) - np.sum([share(g, g) for g in range(len(used))], axis=0)
    if call.bias is not None:
        left -= to_float64(call.bias[cols])
    error = np.nansum(left**2)
    for _ in range(_SWEEPS):
        before = used.copy()
        for group in range(len(used)):
            options = left + share(group, used[group]) - share(group, np.arange(len(used)))
            misfits = np.nansum(options**2, axis=(1, 2))
            if misfits.min() < misfits[used[group]]:
                used[group] = misfits.argmin()
                left = options[used[group]]
        if (used == before).all():
            break
    return used if np.nansum(left**2) < _MOST_LEFT * error else np.arange(len(used))


def in_words(call: WeightQuantMatmul, used: Array) -> str:
    size, k = call.group_size, len(call.weight)
    return first_few(
        [
            f"K {group * size}:{min((group + 1) * size, k)} took the scales of group {other}"
            for group, other in enumerate(used)
            if other != group
        ]
    )
