"""asc_dump and DumpTensor on simulated memories. Source: asc-devkit's pages of those names."""

from ..dump import Record
from ..errors import AscvizError, check_int
from .machine import device_of
from .memory import Pointer, check_pointer, check_shape
from .printer import owner

UINT32_MAX = 2**32 - 1
_ARCHS_WITH_ASC_DUMP = (2201, 3510)
_CALLS = {"GM": "gm", "UB": "ubuf", "L1": "l1buf", "L0C": "cbuf"}


def asc_dump_gm(input: Pointer, desc: int, dump_size: int) -> None:
    """Print `dump_size` elements of global memory, in memory order.

    It does nothing until `device.define("ASCENDC_DUMP", 1)`. Each record is padded to 32 bytes,
    and one that would take its core past 1 MB is dropped whole. Read the output in `device.dump`.

    Args:
        input: Where to start. Its type is the template argument.
        desc: Any uint32 that tells this dump from others, such as the line number.
        dump_size: The number of elements. 0 prints nothing.
    """
    _asc_dump("GM", input, desc, dump_size)


def asc_dump_ubuf(input: Pointer, desc: int, dump_size: int) -> None:
    """Like `asc_dump_gm`, for UB. A vector core prints it."""
    _asc_dump("UB", input, desc, dump_size)


def asc_dump_l1buf(input: Pointer, desc: int, dump_size: int) -> None:
    """Like `asc_dump_gm`, for L1. The 950 prints nothing, unless `av.acl.use_cann9` is set."""
    _asc_dump("L1", input, desc, dump_size)


def asc_dump_cbuf(input: Pointer, desc: int, dump_size: int) -> None:
    """Like `asc_dump_gm`, for L0C. (Not for L1, although L1's pointers are `__cbuf__`.)"""
    _asc_dump("L0C", input, desc, dump_size)


def DumpTensor(
    tensor: Pointer, desc: int, dump_size: int, shape: tuple[int, ...] | None = None
) -> None:
    """The older call, which takes GM, UB, L1 or L0C and also exists on Kirin and the 310s.

    `shape` groups the printed values into rows. It never reorders them.
    """
    position = check_pointer("tensor", tensor).memory.position
    if position not in _CALLS:
        raise AscvizError(f"{position} cannot be dumped. Dump the operand in L1 or GM.")
    emit(tensor, desc, dump_size, None if shape is None else check_shape(shape))


def _asc_dump(position: str, pointer: Pointer, desc: int, dump_size: int) -> None:
    memory = check_pointer("input", pointer).memory
    if memory.position != position:
        right = _CALLS.get(memory.position)
        remedy = f"Use asc_dump_{right}." if right else "Dump the operand in L1 or GM."
        raise AscvizError(
            f"asc_dump_{_CALLS[position]} prints {position}, but this pointer is into "
            f"{memory.position}. {remedy}"
        )
    if (chip := device_of(pointer).chip).arch.npu_arch not in _ARCHS_WITH_ASC_DUMP:
        raise AscvizError(
            f"asc_dump exists on the 910B, 910C and 950, not on {chip}. "
            "Use DumpTensor, which takes the same arguments."
        )
    emit(pointer, desc, dump_size, None)


def emit(pointer: Pointer, desc: int, dump_size: int, shape: tuple[int, ...] | None) -> bool:
    """Make one dump call on the current core, and say if it left a record."""
    device, position = device_of(pointer), pointer.memory.position
    if not device.printer.is_on(device.ascendc_dump):
        return False
    desc = check_int("desc, a uint32,", desc, 0, UINT32_MAX)
    dump_size = check_int("dump_size", dump_size, 0, UINT32_MAX)
    if not dump_size:
        return False
    record = Record(
        pointer.read(dump_size),
        desc=desc,
        position=position,
        core=device.core.index,
        core_type=owner(position, device.core.type),
        addr=pointer.address & UINT32_MAX,
        shape=shape,
    )
    return device.printer.add(record, device.ascendc_dump)
