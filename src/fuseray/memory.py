"""The pools from which arrays get their memory, and transfers to and from the host."""

from ._array.interop.exchange import native
from ._control.pools import release, set_allocator, stats
from ._control.transfers import download, pinned_empty, upload
from ._runtime.allocators import Allocator, Pool
from ._runtime.pool import MemoryStats

__all__ = [
    "Allocator", "MemoryStats", "Pool", "download", "native", "pinned_empty", "release",
    "set_allocator", "stats", "upload",
]  # fmt: skip
