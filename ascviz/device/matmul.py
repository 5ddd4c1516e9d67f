"""`av.device.run`: the built-in matmul on simulated memories."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .. import acl
from ..errors import AscvizError, check_choice, check_flag, check_int
from ..hardware import Array, as_array, bits_of
from ..origin import recorded
from ..schedule import choose_seed
from ..sim import Job, Launch, check_kernel
from .bounds import MemoryMap, OutOfBoundsError
from .machine import Device, Run, device_of
from .memory import Pointer, check_format, check_pointer
from .walk import DumpCalls, KernelWalk, Site, Tensors

MEMORIES = ("L1", "L0C", "GM")
NEIGHBOUR = "next allocation"


@dataclass(frozen=True, eq=False, repr=False)
class MatmulRun(Run):
    """What `av.device.run` did. It has a `Run`'s memory_map, dump and notes too.

    Attributes:
        c: The output, as it lies in GM at the end.
        wrong: True where `c` differs from `av.matmul`'s result, because a tail was forgotten.
        sites: For each record of `dump`, the tile and K step that it holds.
    """

    c: Array
    wrong: Array
    sites: tuple[Site, ...]


@recorded("device.run")
def run(
    a: object,
    b: object,
    kernel: object = None,
    bias: object = None,
    determinism: int | None = None,
    seed: int | None = None,
    *,
    out: Pointer | None = None,
    forget_tail: bool | str = False,
    dump: bool | str | Iterable[str] = False,
    k_steps: int | Iterable[int] | Literal["all"] = -1,
    cores: int | Iterable[int] | Literal["all"] = "all",
    dump_size: int | None = None,
    shapes: bool = False,
    ring_size: int | None = None,
) -> MatmulRun:
    """Run a matmul through simulated memory. With nothing wrong, `.c` has `av.matmul`'s bits.

    Every load and store is a GM access under the bounds check.

    Args:
        a, b, bias: Arrays, as for `av.matmul`. Or all tensors of one `Device`, which then sets
            the chip, ASCENDC_DUMP and the ring's size; those are stored as the tiling says,
            transposed or not.
        kernel, determinism, seed: As for `av.matmul`.
        out: With tensors, the one that takes C. Nothing checks that it is large enough.
        forget_tail: Make the kernel treat its last, short tile as a full one, along "m", "n" or
            "k". True is all three.
        dump: What to dump: any of "L1" (a base block each of A and B, desc 1 and 2), "L0C"
            (desc 3) and "GM" (all of C at the end, desc 4). True is all three.
        k_steps: The steps of baseK after which L1 and L0C are dumped, in every tile. They count
            from 0 in the order visited, or back from -1, the last.
        cores: The cores that dump.
        dump_size: The most elements in a record. The default is the whole buffer.
        shapes: Give L1 and L0C records their padded shape, so that `.matrix()` needs no sizes.
        ring_size: Dump through a ring buffer of this many bytes. See `Device`.

    Raises:
        OutOfBoundsError: EZ9999, if the bounds check is on and an access leaves its tensor.

    Example:
        >>> a = np.ones((32, 48), np.float16)
        >>> [record.position for record in run(a, a.T, av.Kernel(cores=1), dump=True).dump]
        ['L1', 'L1', 'L0C', 'GM']
    """
    check_choice("forget_tail", forget_tail, (False, True, "m", "n", "k"))
    forgets = "mnk" if forget_tail is True else forget_tail or ""
    calls = DumpCalls(
        _memories(dump),
        _numbers("k_steps", k_steps, -(2**31)),
        _numbers("cores", cores, 0),
        None if dump_size is None else check_int("dump_size", dump_size),
        check_flag("shapes", shapes),
    )
    if not calls.memories and (dump_size or shapes):
        raise AscvizError("dump_size and shapes describe dumps. Pass dump=True too, or drop them.")
    notes = acl.determinism_notes(determinism)
    if any(isinstance(given, Pointer) for given in (a, b, bias)) or out is not None:
        if ring_size is not None:
            raise AscvizError("With tensors, give ring_size to their Device.")
        job, tensors = _from_tensors(a, b, bias, out, kernel, determinism)
        return _launch(job, tensors, choose_seed(seed), forgets, calls, notes)
    job = Job.of(a, b, kernel, bias, determinism)
    device = Device(job.launch.chip, ring_size=ring_size)
    if calls.memories:
        device.define("ASCENDC_DUMP", 1)
    try:
        return _launch(
            job, _to_tensors(job, bias, device), choose_seed(seed), forgets, calls, notes
        )
    finally:
        # A device and its memory refer to each other, so only a late collection would free them.
        device.reset()


@recorded("device.show_tail_bug")
def show_tail_bug(
    a: object,
    b: object,
    kernel: object = None,
    forget_tail: bool | str = True,
    *,
    oom: bool = False,
    debug_kernel: bool = False,
) -> MatmulRun | MemoryMap:
    """`run` a kernel that forgets its tail tile, under these two switches.

    If it stops with EZ9999, the result is the memory map at that moment.
    """
    try:
        with acl.options(oom=oom, debug_kernel=debug_kernel):
            return run(a, b, kernel, seed=0, forget_tail=forget_tail)
    except OutOfBoundsError as error:
        return error.memory_map


def _launch(
    job: Job, tensors: Tensors, seed: int, forgets: str, calls: DumpCalls, notes: tuple[str, ...]
) -> MatmulRun:
    launch, c = job.launch, tensors[-1]
    if "n" in forgets and np.ndim(launch.fixpipe.scale) + np.ndim(launch.fixpipe.offset):
        raise AscvizError('Per-column quantisation has no values past N. Forget only "m" or "k".')
    if calls.cores is not None and set(calls.cores).isdisjoint(launch.schedule.cores):
        raise AscvizError(
            f"No core in cores has work in this matmul. Choose from {launch.schedule.cores}."
        )
    device = device_of(c)
    if calls.memories and not device.printer.is_on(device.ascendc_dump):
        # The kernel keeps one call, so that the notes say why nothing was printed.
        calls = replace(calls, memories={"GM"})
    # The tensors may be overwritten, so the right answer comes first.
    right = job.run(seed) if forgets else None
    walk = KernelWalk(job, tensors, seed, forgets, calls)
    result = device.launch(walk)
    values = c.memory.window(c.address, c.format.dtype, launch.m, launch.n, launch.n).copy()
    wrong = np.zeros(values.shape, bool) if right is None else bits_of(values) != bits_of(right)
    notes = (
        *_tail_notes(walk, wrong),
        *_step_notes(walk),
        *result.notes,
        *_storage_notes(launch),
        *launch.notes,
        *notes,
    )
    return MatmulRun(result.memory_map, result.dump, notes, values, wrong, tuple(walk.sites))


def _memories(dump: object) -> set[str]:
    if isinstance(dump, bool):
        return set(MEMORIES * dump)
    listed = dump if isinstance(dump, Iterable) and not isinstance(dump, str) else [dump]
    return {str(check_choice("dump", memory, MEMORIES)) for memory in listed}


def _numbers(name: str, value: object, low: int) -> set[int] | None:
    if isinstance(value, str):
        check_choice(name, value, ["all"])
        return None
    return {check_int(name, x, low) for x in (value if isinstance(value, Iterable) else [value])}


def _to_tensors(job: Job, bias: object, device: Device) -> Tensors:
    launch, tiling = job.launch, job.launch.tiling
    check_format(launch.dtype)
    left, right = as_array(job.a), as_array(job.b)
    a = device.tensor("A", left.T if tiling.trans_a else left)
    b = device.tensor("B", right.T if tiling.trans_b else right)
    bias_tensor = None if bias is None else device.tensor("bias", bias)
    c = device.zeros("C", (launch.m, launch.n), launch.out_dtype)
    # Someone else's memory, enough to take any forgotten tail.
    tile = max([*(launch.schedule.tile or ()), tiling.base_k])
    room = tile * max(launch.m, launch.n, launch.k)
    device.zeros(NEIGHBOUR, room, launch.out_dtype, register=False)
    return a, b, bias_tensor, c


def _from_tensors(
    a: object, b: object, bias: object, out: object, kernel: object, determinism: int | None
) -> tuple[Job, Tensors]:
    left, right, c = check_pointer("a", a), check_pointer("b", b), check_pointer("out", out)
    added = None if bias is None else check_pointer("bias", bias)
    device = device_of(c)
    if c.memory.position != "GM" or any(
        p and p.memory is not c.memory for p in (left, right, added)
    ):
        raise AscvizError("a, b, bias and out must all be GM tensors of one Device.")
    given = check_kernel(kernel)
    if given.chip not in (None, device.chip):
        raise AscvizError(f"The kernel is for {given.chip}, but the device is {device.chip}.")
    tiling = given.tiling
    job = Job.of(
        left.numpy().T if tiling and tiling.trans_a else left.numpy(),
        right.numpy().T if tiling and tiling.trans_b else right.numpy(),
        replace(given, chip=device.chip),
        added and added.numpy(),
        determinism,
    )
    if c.format != job.launch.out_dtype:
        raise AscvizError(
            f"out holds {c.format}, but the kernel writes {job.launch.out_dtype}. "
            "Set the Kernel's out_dtype, or make out of that type."
        )
    return job, (left, right, added, c)


def _tail_notes(walk: KernelWalk, wrong: Array) -> list[str]:
    if not walk.forgets:
        return []
    if not walk.met_a_tail:
        return ["Whole tiles fill this shape, so there is no tail to forget, and the bug sleeps."]
    if wrong.any():
        return [f"{wrong.sum():,} of C's {wrong.size:,} elements are wrong."]
    return ["C itself is right, so a test of the output would pass."]


def _step_notes(walk: KernelWalk) -> list[str]:
    if walk.met_a_step or not set(walk.calls.memories) - {"GM"}:
        return []
    return [f"No K loop reaches k_steps, so no step was dumped. Each is {walk.base_k} of K."]


def _storage_notes(launch: Launch) -> list[str]:
    t = launch.tiling
    if "NZ" in (t.a_format, t.b_format) or t.ka != t.kb:
        return ["GM holds A and B as plain rows here, without the tiling's NZ format or padding."]
    return []
