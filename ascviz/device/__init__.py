"""Simulated memories with the bounds check and asc_dump, and a matmul that runs on them."""

from .bounds import Access, MemoryMap, OutOfBoundsError, Region
from .copies import DataCopy, DataCopyPad
from .dumps import DumpTensor, asc_dump_cbuf, asc_dump_gm, asc_dump_l1buf, asc_dump_ubuf
from .machine import CompiledKernel, Core, Device, Run
from .matmul import MatmulRun, run, show_tail_bug
from .memory import Pointer
from .walk import Site

__all__ = [
    "Access",
    "CompiledKernel",
    "Core",
    "DataCopy",
    "DataCopyPad",
    "Device",
    "DumpTensor",
    "MatmulRun",
    "MemoryMap",
    "OutOfBoundsError",
    "Pointer",
    "Region",
    "Run",
    "Site",
    "asc_dump_cbuf",
    "asc_dump_gm",
    "asc_dump_l1buf",
    "asc_dump_ubuf",
    "run",
    "show_tail_bug",
]
