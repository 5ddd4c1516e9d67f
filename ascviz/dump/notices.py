"""What a dump says besides its records."""

from dataclasses import dataclass

from .record import core_name


@dataclass(frozen=True)
class Budget:
    """How full one core's dump buffer got.

    Attributes:
        kind: "legacy", where all of a launch must fit, or "ring", where each record must.
        size: The buffer's bytes.
        used: Bytes taken, headers included. For a ring, by the largest record that fitted.
        overflowed: Whether anything was dropped for lack of space.
    """

    core: int | None
    core_type: str | None
    kind: str
    size: int
    used: int
    overflowed: bool = False

    @property
    def name(self) -> str:
        return core_name(self.core_type, self.core)


@dataclass(frozen=True)
class Dropped:
    """A dump call that left no record. Only a simulation knows these; a device does not say."""

    desc: int | None
    position: str | None
    core: int | None
    core_type: str | None
    nbytes: int
    reason: str

    def __str__(self) -> str:
        core = core_name(self.core_type, self.core)
        return f"desc {self.desc} ({self.position}) on {core}: {self.reason}"


@dataclass(frozen=True)
class Printf:
    """Text from a kernel's printf or assert, written after `after` records of the dump."""

    text: str
    core: int | None = 0
    core_type: str | None = "AIC"
    after: int = 0


@dataclass(frozen=True)
class Damage:
    """Something that could not be read: where ("line 12", "byte 4096") and what was lost."""

    where: str
    what: str

    def __str__(self) -> str:
        return f"{self.where}: {self.what}"


@dataclass(frozen=True)
class Fault:
    """A failure that the log reports, usually under the tag EZ9999.

    Attributes:
        kind: "aicore" or "aivec" for an AI Core exception, or None if the log does not say which.
            "tiling" if the host could not tile, and "unknown" if the log does not say where.
        code: The hardware's error code.
        core: The physical core.
        block: The logical block, and `sub_block` the vector core within it.
        text: The runtime's description of the cause.
        operator: The operator whose tiling failed.
    """

    kind: str | None = None
    code: int | None = None
    core: int | None = None
    block: int | None = None
    sub_block: int | None = None
    text: str = ""
    operator: str = ""
