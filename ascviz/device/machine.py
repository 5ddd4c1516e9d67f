"""A simulated device: global memory, cores, and kernels written as Python functions."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .. import acl
from ..dump import Dump, buffer_size
from ..errors import AscvizError, check_choice, check_flag, check_int
from ..hardware import ChipLike, FormatLike, as_array, get_chip
from ..progress import track
from ..result import Result
from .bounds import MAX_REGISTERED, Access, MemoryMap, OutOfBoundsError, find_blind_spot
from .memory import MAX_GM_BYTES, Memory, Pointer, check_shape
from .printer import Printer

CORE_TYPES = ("MIX", "AIC", "AIV")
ON_CHIP = ("UB", "L1", "L0A", "L0B", "L0C")
MAX_BLOCKS = 65535
MAX_ACCESSES = 1000
MAX_NOTES = 5
AI_CORE_EXCEPTION, VECTOR_CORE_EXCEPTION = 507015, 507035


@dataclass(frozen=True)
class CompiledKernel:
    """A kernel with the switches that were set when it was compiled. See `Device.compile`."""

    kernel: Callable[..., object]
    oom: bool
    ascendc_dump: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Run(Result):
    """What one launch did.

    Attributes:
        memory_map: The tensors, and every access that left one without stopping the kernel.
        dump: What the dump calls printed, and what they dropped.
        notes: What else a developer should know, such as where CANN 9 would differ.
    """

    memory_map: MemoryMap
    dump: Dump
    notes: tuple[str, ...]

    @property
    def summary(self) -> str:
        printed = [f"Dumps: {self.dump.summary}"] if len(self.dump) or self.dump.dropped else []
        return " ".join([self.memory_map.summary, *printed, *self.notes])

    def __repr__(self) -> str:
        return f"<Run: {self.memory_map.count} stray accesses, {len(self.dump)} dump records>"


@dataclass(eq=False)
class Core:
    """One block of a launch, with its own on-chip memories.

    Attributes:
        index: What GetBlockIdx() returns.
        count: What GetBlockNum() returns.
        type: "AIC" (cube), "AIV" (vector), or "MIX" for one of each.
    """

    device: "Device"
    index: int = 0
    count: int = 1
    type: str = "MIX"
    _memories: dict[str, Memory] = field(default_factory=dict, repr=False)

    def alloc(
        self, position: str, shape: int | tuple[int, ...], dtype: FormatLike, name: str = ""
    ) -> Pointer:
        """Take a zeroed buffer in "UB", "L1", "L0A", "L0B" or "L0C", as InitBuffer does."""
        if check_choice("position", position, ON_CHIP) not in self._memories:
            capacity = getattr(self.device.chip, position.lower())
            label = f"{position} of core {self.index}"
            self._memories[position] = Memory(self.device, position, label, capacity)
        memory = self._memories[position]
        return memory.allocate(name or f"buffer {len(memory.regions)}", check_shape(shape), dtype)


@dataclass
class _Log:
    """What has happened since the latest launch began."""

    printer: Printer
    accesses: list[Access] = field(default_factory=list)
    count: int = 0
    missing: tuple[str, ...] = ()
    overrun: dict[str, Memory] = field(default_factory=dict)
    check_notes: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)


class Device:
    """A simulated chip with its global memory.

    Copies and dumps work at once, as block 0 of a kernel compiled at that moment. `launch` runs
    a function on several blocks. A Device is for one thread at a time.

    Args:
        chip: Its name. None is Ascend910B1.
        ring_size: Send dumps through CANN 9's ring buffer, of this many bytes a core
            (simd_printf_fifo_size_per_core). `av.acl.use_cann9` alone gives a ring of 32 KiB.

    Example:
        >>> device = Device("910B")
        >>> x, y = device.zeros("x", 100, "half"), device.zeros("y", 100, "half")
        >>> x[96].write(y.read(32))
        >>> device.memory_map.worst.neighbours
        ('y',)
    """

    def __init__(self, chip: ChipLike | None = None, *, ring_size: int | None = None) -> None:
        self.chip = get_chip(chip)
        self.ring_size = None if ring_size is None else buffer_size("ring", ring_size)
        self._ascendc_dump: int | None = None
        self._running: CompiledKernel | None = None
        self.reset()

    def reset(self) -> None:
        """Free every tensor, and forget the accesses and dumps so far."""
        self.core = Core(self)
        self._gm = Memory(self, "GM", "GM", MAX_GM_BYTES)
        self._tensors: dict[str, Pointer] = {}
        self._log = self._new_log()

    def tensor(self, name: str, values: object, *, register: bool = True) -> Pointer:
        """Copy an array into GM, after the last tensor, and return a pointer to it.

        With `register=False` it is memory that the operator was not given, so the bounds check
        traps any access to it.
        """
        array = as_array(values, "values")
        pointer = self.zeros(name, array.shape, array.dtype, register=register)
        self._gm.window(pointer.address, array.dtype, 1, array.size, 0)[0] = array.ravel()
        return pointer

    def zeros(
        self, name: str, shape: int | tuple[int, ...], dtype: FormatLike, *, register: bool = True
    ) -> Pointer:
        """Like `tensor`, for an output or a workspace that starts as zeros."""
        if not isinstance(name, str) or name in self._tensors:
            raise AscvizError(
                f"The tensor's name must be a string not yet in use, not {name!r}. "
                "device.reset() frees all tensors."
            )
        register = check_flag("register", register)
        if register and sum(region.registered for region in self._gm.regions) == MAX_REGISTERED:
            raise AscvizError(
                f"An operator registers at most {MAX_REGISTERED} tensors. "
                "Make a new Device, or pass register=False."
            )
        self._tensors[name] = self._gm.allocate(name, check_shape(shape), dtype, register)
        return self._tensors[name]

    @property
    def tensors(self) -> dict[str, Pointer]:
        """The GM tensors by name, in address order."""
        return dict(self._tensors)

    def define(self, macro: str, value: int = 1) -> None:
        """`define("ASCENDC_DUMP", 1)` is `#define ASCENDC_DUMP 1`, for kernels compiled later."""
        check_choice("macro", macro, ("ASCENDC_DUMP",))
        if self._running:
            raise AscvizError(f"Define {macro} outside the kernel function, before the launch.")
        self._ascendc_dump = int(check_flag(macro, value))

    def compile(self, kernel: Callable[..., object]) -> CompiledKernel:
        """Fix a kernel's `oom` and ASCENDC_DUMP. Setting them later does not change it."""
        if not callable(kernel):
            raise AscvizError(f"kernel must be a function of (core, *args), not {kernel!r}.")
        return CompiledKernel(kernel, acl.compiles_oom(), self._ascendc_dump)

    def launch(
        self,
        kernel: Callable[..., object] | CompiledKernel,
        *args: object,
        blocks: int = 1,
        core_type: str = "MIX",
    ) -> Run:
        """Call `kernel(core, *args)` for each block in turn, with fresh on-chip memories.

        Args:
            kernel: A function, which is compiled now, or what `compile` returned.
            *args: Passed on to it.
            blocks: The block dim.
            core_type: "AIC" or "AIV" for a kernel of one kind. Dumps of the other kind's
                memories then print nothing.

        Raises:
            OutOfBoundsError: EZ9999. `dump` and the tensors keep what was written until then.
        """
        operator = kernel if isinstance(kernel, CompiledKernel) else self.compile(kernel)
        blocks = check_int("blocks", blocks, 1, MAX_BLOCKS)
        check_choice("core_type", core_type, CORE_TYPES)
        if self._running:
            raise AscvizError("A kernel cannot launch another. Call the function directly.")
        outside, self._running, self._log = self.core, operator, self._new_log()
        try:
            for index in track(range(blocks), "Blocks") if blocks > 1 else [0]:
                self.core = Core(self, index, blocks, core_type)
                operator.kernel(self.core, *args)
        finally:
            self.core, self._running = outside, None
        return self.result

    @property
    def result(self) -> Run:
        """What has happened since the latest launch began, or since the device was made."""
        return Run(self.memory_map, self.dump, (*self._log.notes, *self.printer.notes()))

    @property
    def memory_map(self) -> MemoryMap:
        """The tensors, and the stray accesses since the latest launch began."""
        log = self._log
        regions = (r for memory in (self._gm, *log.overrun.values()) for r in memory.regions)
        return MemoryMap(
            tuple(regions), tuple(log.accesses), log.count, log.missing, log.check_notes
        )

    @property
    def dump(self) -> Dump:
        """The dump records since the latest launch began."""
        return self.printer.dump()

    @property
    def printer(self) -> Printer:
        """Where the dump calls send their records."""
        return self._log.printer

    @property
    def ascendc_dump(self) -> int | None:
        """The value of ASCENDC_DUMP that the running code sees. None if it is not defined."""
        return self._running.ascendc_dump if self._running else self._ascendc_dump

    def note(self, message: str) -> None:
        """Add a sentence to the result's notes, unless it or many others are there."""
        if len(self._log.notes) < MAX_NOTES and message not in self._log.notes:
            self._log.notes.append(message)

    def judge(self, pointer: Pointer, kind: str, stop: int, scalar: bool) -> None:
        """Log an access that is not inside a registered tensor of its own. Raise if it traps."""
        memory, own, start, log = pointer.memory, pointer.region, pointer.address, self._log
        if memory.position != "GM":
            blind_spot: str | None = "on-chip"
        else:
            blind_spot = "scalar" if scalar else find_blind_spot(memory.regions, own, start, stop)
        oom = self._running.oom if self._running else acl.compiles_oom()
        if not blind_spot and oom and acl.debug_kernel():
            outcome = "trapped"
        elif not memory.is_mapped(start, stop):
            outcome = "faulted"
        elif own.start <= start and stop <= own.stop:
            return
        else:
            outcome = "silent"
        if not blind_spot:
            log.missing, log.check_notes = _missing_switches(oom), _cann9_notes(oom)
        log.count += 1
        if outcome == "silent" and len(log.accesses) >= MAX_ACCESSES:
            return
        if memory.position != "GM":
            log.overrun.setdefault(memory.name, memory)
        others = (r for r in memory.regions if r is not own and r.start < stop and start < r.stop)
        span, names = (start - own.start, stop - own.start), tuple(r.name for r in others)
        log.accesses.append(Access(kind, self.core.index, own, span, names, outcome, blind_spot))
        if outcome != "silent":
            code = VECTOR_CORE_EXCEPTION if self.core.type == "AIV" else AI_CORE_EXCEPTION
            raise OutOfBoundsError(self.memory_map, log.accesses[-1], code)

    def _new_log(self) -> _Log:
        return _Log(Printer(self.chip, self.ring_size))

    def __repr__(self) -> str:
        return f"<Device {self.chip}: {', '.join(self._tensors) or 'no tensors'}>"


def device_of(pointer: Pointer) -> Device:
    assert isinstance(pointer.memory.guard, Device)
    return pointer.memory.guard


def _missing_switches(oom: bool) -> tuple[str, ...]:
    steps = {
        'compile with ACL_OP_DEBUG_OPTION set to "oom"': oom,
        "set ACL_OPT_ENABLE_DEBUG_KERNEL to 1 in the context": acl.debug_kernel(),
    }
    return tuple(step for step, done in steps.items() if not done)


def _cann9_notes(oom: bool) -> tuple[str, ...]:
    if not oom or acl.debug_kernel(cann9=False) == acl.debug_kernel(cann9=True):
        return ()
    return (
        "By the manual, the process's ACL_OPT_ENABLE_DEBUG_KERNEL turns the check on, but CANN 9 "
        "reads only the context's. aclrtCtxSetSysParamOpt suits both.",
    )
