"""The determinism levels."""

from enum import IntEnum

from .. import acl

# At level 3, a K split that would follow M is the one for this many rows.
REFERENCE_BATCH = 128


class Determinism(IntEnum):
    """The levels of ACL_OPT_DETERMINISTIC. Each includes those before it."""

    OFF = 0
    DETERMINISTIC = 1
    STRONG_CONSISTENCY = 2
    BATCH_CONSISTENCY = 3


_LEVELS = tuple(Determinism)


def check_level(determinism: int | None) -> Determinism:
    """A determinism level. None reads the runtime options."""
    if type(determinism) is Determinism:
        return determinism
    return _LEVELS[acl.determinism_level(determinism)]
