"""Binary dumps: the legacy workspace and the ring buffer's files."""

from .buffers import is_legacy, is_ring, read_legacy, read_ring
from .writing import legacy_bytes, ring_files

__all__ = ["is_legacy", "is_ring", "legacy_bytes", "read_legacy", "read_ring", "ring_files"]
