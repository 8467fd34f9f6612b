"""The pools from which arrays get their memory."""

from __future__ import annotations

from ._devices import libraries
from ._devices.base import Device
from ._devices.pool import MemoryStats
from ._devices.registry import get_device, lock, opened

__all__ = ["release", "stats"]


def stats(device: Device | str | None = None) -> MemoryStats:
    """Return the bytes in use, cached for reuse, and in use at the peak, on a device."""
    return get_device(device).pool.stats()


def release(device: Device | str | None = None) -> None:
    """Free cached memory and the libraries' handles and plans, on one device or on all."""
    with lock:
        for each in list(opened.values()) if device is None else [get_device(device)]:
            libraries.release(each)
            each.pool.release()
            each.synchronize()
