"""The text of a binary printf record."""

import re
import struct

_CONVERSION = re.compile(rb"%(?:%|l{0,2}([diuxXfFps]))")
_SLOT = 8
_LONGEST_ARGUMENT = 1024


def format_printf(body: bytes) -> str:
    """Fill in a format string. `body` holds its offset, then eight bytes for each argument."""
    slots = iter(range(_SLOT, len(body) - _SLOT + 1, _SLOT))

    def string(slot: int, longest: int) -> bytes:
        start = slot + int.from_bytes(body[slot : slot + _SLOT], "little")
        return body[start : start + longest].partition(b"\0")[0]

    def fill(conversion: re.Match[bytes]) -> bytes:
        letter = conversion[1]
        slot = next(slots, None) if letter else None
        if slot is None:
            return conversion[0] if letter else b"%"
        if letter == b"s":
            return string(slot, _LONGEST_ARGUMENT)
        code = "<f" if letter in b"fF" else "<q" if letter in b"di" else "<Q"
        pattern = b"0x%x" if letter == b"p" else b"%" + letter
        return bytes(pattern % struct.unpack_from(code, body, slot))

    return _CONVERSION.sub(fill, string(0, len(body))).decode(errors="replace")
