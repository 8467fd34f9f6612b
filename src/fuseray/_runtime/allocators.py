"""Where a device's memory comes from, and how much of it is kept for reuse."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

ALIGNMENT = 64

Device: TypeAlias = Any
"""A `fuseray.Device`. That class is built on this file, and subclasses may name it instead."""


class Allocator:
    """Memory straight from the driver. Override its methods to take memory from elsewhere.

    A piece of memory is an address on CUDA, a `pyopencl.Buffer` on OpenCL, and a NumPy vector of
    bytes on the CPU or when pinned. The methods must not create or use fuseray arrays.
    """

    def allocate(self, device: Device, nbytes: int) -> Any:
        """Return `nbytes` of memory that are aligned to 64 bytes, or raise MemoryError."""
        return device.allocate(nbytes)

    def free(self, device: Device, memory: Any) -> None:
        """Take `memory` back. A subclass is called once the device has finished with it."""
        device.free(memory)

    def allocate_pinned(self, device: Device, nbytes: int) -> Any:
        """Return `nbytes` of page-locked host memory, or raise MemoryError."""
        return device.allocate_pinned(nbytes)

    def free_pinned(self, device: Device, memory: Any) -> None:
        """Take page-locked `memory` back."""
        device.free_pinned(memory)

    def release(self, device: Device) -> None:
        """Give up any cache. This is called by `memory.release`, and when memory runs out."""

    def is_under_pressure(self, device: Device) -> bool:
        """Tell whether pending work that keeps dropped arrays alive should be evaluated now."""
        return False


DRIVER = Allocator()


class Pool(NamedTuple):
    """Keep the blocks of the allocator `source` for reuse.

    Sizes are rounded up to `step` bytes, or by at most a sixteenth where that is more. Up to
    `cache_limit` bytes are kept: by default a quarter of a GPU's memory, or 1 GiB of the host's.
    """

    source: Allocator = DRIVER
    step: int = 512
    cache_limit: int | None = None
