"""Which token each row of a layer's input belongs to, also after a router has dealt them out."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

import numpy as np

from ...hardware import Array

UNKNOWN = -1
# An expert's rows are copies from the input of its router, which is at most this many calls back.
_RECENT = 8


def usual_shape(inputs: Sequence[Array]) -> tuple[int, ...]:
    """The tokens' axes, such as (batch, length): those of most of these layers' inputs."""
    ((count, _),) = Counter(math.prod(x.shape[:-1]) for x in inputs).most_common(1)
    return max((x.shape[:-1] for x in inputs if math.prod(x.shape[:-1]) == count), key=len)


def tokens_of(inputs: Sequence[Array], count: int) -> Iterator[Array]:
    """For the input of each call in turn, each row's index among `count` tokens, or `UNKNOWN`."""
    recent: deque[Array] = deque(maxlen=_RECENT)
    # The rows of experts whose first product has run, and whose last has not.
    waiting: list[Array] = []
    is_finishing = False
    for x in inputs:
        rows = x.reshape(-1, x.shape[-1])
        if x.ndim < 3 or len(rows) != count:
            if (copied := _copied_from(rows, recent)) is not None:
                waiting, is_finishing = [*([] if is_finishing else waiting), copied], False
                yield copied
                continue
            if len(rows) in (sizes := list(map(len, waiting))):
                is_finishing = True
                yield waiting.pop(sizes.index(len(rows)))
                continue
        if len(rows) == count:
            recent.appendleft(rows)
            waiting = []
        yield np.arange(count) if len(rows) == count else np.full(len(rows), UNKNOWN)


def _copied_from(rows: Array, sources: Sequence[Array]) -> Array | None:
    for source in sources:
        if source.shape[1] != rows.shape[1] or not (source == rows[0]).all(1).any():
            continue
        # Equal rows go to the same experts, so they are matched in turn.
        places = defaultdict[bytes, deque[int]](deque)
        for place, row in enumerate(source):
            places[row.tobytes()].append(place)
        found = []
        for row in rows:
            if not (equal := places[row.tobytes()]):
                break
            found.append(equal[0])
            equal.rotate(-1)
        else:
            return np.array(found)
    return None
