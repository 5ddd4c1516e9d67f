"""The out-of-bounds check that `oom` compiles in, its blind spots, and what it reports.

Sources: asc-devkit (kernel_utils_base.h, ascendc_compile_gen_code.py) for the check, and
hicann/runtime for the codes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import AscvizError
from ..hardware import align
from ..result import Result

BLOCK_BYTES = 32
MAX_REGISTERED = 128

BLIND_SPOTS = {
    "padding": "the check rounds each tensor's size up to 32 bytes",
    "neighbour": "it lies wholly inside another registered tensor, which passes the check",
    "scalar": "GetValue and SetValue are not checked",
    "on-chip": "only global memory is checked",
}


@dataclass(frozen=True)
class Region:
    """The bytes of one tensor.

    Attributes:
        name: The tensor's name.
        memory: "GM", or an on-chip memory and its core, such as "UB of core 3".
        start: Its address.
        nbytes: Its size, without padding.
        registered: False for memory that the operator was not given.
    """

    name: str
    memory: str
    start: int
    nbytes: int
    registered: bool = True

    @property
    def stop(self) -> int:
        return self.start + self.nbytes

    @property
    def padded_stop(self) -> int:
        return self.start + align(self.nbytes, BLOCK_BYTES)


@dataclass(frozen=True)
class Access:
    """A read or write that left its tensor.

    Attributes:
        kind: "read" or "write".
        core: The block that made it.
        region: The tensor whose pointer it used.
        span: (first, past the last) byte, counted from that tensor's start.
        neighbours: The names of the other tensors that the span covers.
        outcome: "trapped" by the check, "faulted" on unmapped memory, or "silent".
        blind_spot: A key of `BLIND_SPOTS` if the check cannot see it even when on.
    """

    kind: str
    core: int
    region: Region
    span: tuple[int, int]
    neighbours: tuple[str, ...]
    outcome: str
    blind_spot: str | None

    @property
    def tensor(self) -> str:
        return self.region.name

    @property
    def addresses(self) -> tuple[int, int]:
        """The span as addresses."""
        return self.region.start + self.span[0], self.region.start + self.span[1]

    def __str__(self) -> str:
        (first, last), size = self.span, self.region.nbytes
        if first < 0:
            where = f"starting {-first:,} bytes before it"
        elif last > size:
            where = f"ending {last - size:,} bytes past its {size:,}"
        else:
            where = "which is not registered"
        reach = f", over {', '.join(map(repr, self.neighbours))}" if self.neighbours else ""
        return (
            f"core {self.core} {self.kind}s bytes [{first:,}, {last:,}) of {self.tensor!r} "
            f"in {self.region.memory}, {where}{reach}"
        )


def find_blind_spot(regions: Sequence[Region], own: Region, start: int, stop: int) -> str | None:
    """Why the check passes a GM span that left `own`, or None if it traps.

    The check knows addresses and not pointers: it finds the registered range that holds the
    start, and asks only whether the span ends inside that range.
    """
    for region in regions:
        if region.registered and region.start <= start and stop <= region.padded_stop:
            return "padding" if region is own else "neighbour"
    return None


@dataclass(frozen=True, repr=False)
class MemoryMap(Result):
    """Where the tensors lie, and the accesses that left them, caught or not.

    Attributes:
        regions: The GM tensors, and those of each on-chip memory that an access overran.
        accesses: The stray accesses, in order. Past 1,000, only one that stops the kernel is kept.
        count: How many there were.
        missing: The switches that would have to be set for the check to run.
        notes: Where CANN 9 would behave differently.
    """

    regions: tuple[Region, ...]
    accesses: tuple[Access, ...]
    count: int
    missing: tuple[str, ...]
    notes: tuple[str, ...] = ()

    @property
    def worst(self) -> Access | None:
        """The access that stopped the kernel, else the first stray write, else the first read."""
        return min(
            self.accesses, key=lambda a: (a.outcome == "silent", a.kind == "read"), default=None
        )

    def explain(self, access: Access) -> str:
        """One access, and why it did or did not stop the kernel."""
        if access.outcome == "trapped":
            return f"EZ9999: {access}. The bounds check trapped it."
        if access.outcome == "faulted":
            return f"EZ9999: {access}. It left mapped memory, which faults even without the check."
        if access.blind_spot:
            return (
                f"Silently, {access}. No option catches this in our model of the check: "
                f"{BLIND_SPOTS[access.blind_spot]}."
            )
        remedy = f" To get EZ9999 here, {' and '.join(self.missing)}." if self.missing else ""
        return f"Silently, {access}.{remedy}"

    @property
    def summary(self) -> str:
        if self.worst is None:
            return "Every access stayed inside its tensor."
        total = [f"{self.count:,} accesses left their tensors."] if self.count > 1 else []
        return " ".join([self.explain(self.worst), *total, *self.notes])

    def __repr__(self) -> str:
        return f"<MemoryMap: {len(self.regions)} tensors, {self.count} stray accesses>"


class OutOfBoundsError(AscvizError):
    """A simulated kernel stopped with EZ9999. The access did not happen.

    Attributes:
        code: "EZ9999", the tag in the device's message.
        return_code: 507015, or 507035 on a vector core: what stream synchronisation returns after
            a core exception. That a trap of the bounds check returns the same is assumed.
        core, tensor, span: The block, the tensor's name, and the bytes counted from its start.
        access: All that is known of the access.
        memory_map: Display it to see the access among the tensors.
    """

    code = "EZ9999"

    def __init__(self, memory_map: MemoryMap, access: Access, return_code: int) -> None:
        advice = (
            f"This is an AI Core error (we assume code {return_code}). Check the offset and the "
            "length, above all of the last tile; this error's .memory_map draws them."
        )
        super().__init__(" ".join([memory_map.explain(access), advice, *memory_map.notes]))
        self.memory_map, self.access, self.return_code = memory_map, access, return_code
        self.core, self.tensor, self.span = access.core, access.tensor, access.span

    def __reduce__(self) -> tuple[type, tuple[MemoryMap, Access, int]]:
        return type(self), (self.memory_map, self.access, self.return_code)
