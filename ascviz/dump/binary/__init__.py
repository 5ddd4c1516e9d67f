"""Binary dumps: the legacy workspace and the ring buffer's files."""

from .buffers import is_legacy, is_ring, read_legacy, read_ring

__all__ = ["is_legacy", "is_ring", "read_legacy", "read_ring"]
