"""Copies between simulated memories, under the vendor's names."""

from ..errors import AscvizError, check_int
from ..hardware.support import find_support
from .bounds import BLOCK_BYTES
from .machine import device_of
from .memory import Pointer, check_pointer


def DataCopy(dst: Pointer, src: Pointer, count: int) -> None:
    """Copy `count` elements. As on a device, the length is rounded down to whole 32-byte blocks.

    The result's notes say so when that leaves elements out. `DataCopyPad` copies them all.

    Raises:
        OutOfBoundsError: If the bounds check is on and sees the copy leave a GM tensor.
    """
    _check_pair(dst, src)
    left_out = check_int("count", count, 0) % (BLOCK_BYTES // src.format.nbytes(1))
    if left_out:
        device_of(src).note(
            f"DataCopy to {dst.region.name!r} moves whole 32-byte blocks, so it left out the last "
            f"{left_out} of {count} elements. DataCopyPad copies them all."
        )
    dst.write(src.read(count - left_out))


def DataCopyPad(
    dst: Pointer,
    src: Pointer,
    count: int,
    *,
    rows: int = 1,
    dst_stride: int | None = None,
    src_stride: int | None = None,
) -> None:
    """Copy exactly `count` elements, or `rows` runs of them.

    Strides are in elements, from the start of one run to the start of the next; None means
    back to back. The bounds check sees each side as one span, from its first byte to its last.

    Raises:
        OutOfBoundsError: If the bounds check is on and sees the copy leave a GM tensor.
    """
    _check_pair(dst, src)
    dst.write(src.read(count, rows, src_stride), dst_stride)


def _check_pair(dst: Pointer, src: Pointer) -> None:
    device = device_of(check_pointer("dst", dst))
    if device_of(check_pointer("src", src)) is not device:
        raise AscvizError("dst and src belong to different devices. Make both from one Device.")
    if dst.format is not src.format:
        raise AscvizError(
            f"dst is {dst.format} but src is {src.format}, and a copy does not convert. "
            "Use dst.write(av.cast(src.read(count), ...)), or ReinterpretCast."
        )
    if device.chip.is_kirin:
        support = find_support("DataCopy", src.format, device.chip)
        if support.status == "breaks":
            raise AscvizError(f"{support.reason} {support.instead}")
