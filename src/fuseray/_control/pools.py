"""Look at, empty and replace the pools from which arrays get their memory."""

from __future__ import annotations

from numbers import Integral, Real

from .._runtime import libraries
from .._runtime.allocators import ALIGNMENT, Allocator, Pool
from .._runtime.base import Device
from .._runtime.pool import MemoryStats
from .._runtime.recordings import forget_recordings
from .._runtime.registry import get_device, opened


def stats(device: Device | str | None = None) -> MemoryStats:
    """Return the bytes in use, cached for reuse, and in use at the peak, on a device."""
    return get_device(device).pool.stats()


def release(device: Device | str | None = None) -> None:
    """Free cached memory and the libraries' handles and plans, on one device or on all.

    All recorded launches are dropped too.
    """
    forget_recordings()
    for each in list(opened.values()) if device is None else [get_device(device)]:
        if device is None and each.is_gpu and each.is_forked():
            continue
        with each.lock:
            libraries.release(each)
            each.pool.release()
            each.synchronize()
            for queue in each.queues():
                queue.drop_finished()
            each.pinned_pool.release()


def set_allocator(allocator: Allocator | Pool | None, device: Device | str | None = None) -> None:
    """Choose where a device's new arrays and pinned arrays get memory. None restores the default.

    `allocator` is an `Allocator`, which is called for every array, or a `Pool`, which keeps its
    blocks for reuse. Existing arrays give their memory back to where it came from.
    """
    pool = Pool(allocator, cache_limit=0) if isinstance(allocator, Allocator) else allocator
    pool = Pool() if pool is None else pool
    if not isinstance(pool, Pool) or not isinstance(pool.source, Allocator):
        raise TypeError(f"set_allocator takes an Allocator or a Pool of one, not {allocator!r}")
    step: object = pool.step
    limit: object = pool.cache_limit
    if not (isinstance(step, Integral) and isinstance(limit, Real | None)):
        raise TypeError(
            "a pool needs an integer as its step and a number or None as its cache_limit, "
            f"not {step!r} and {limit!r}"
        )
    if pool.step <= 0 or pool.step % ALIGNMENT or not (pool.cache_limit or 0) >= 0:
        raise ValueError(
            f"a pool needs a step that is a positive multiple of {ALIGNMENT} and a cache_limit "
            f"that is not negative, not {pool.step} and {pool.cache_limit}"
        )
    with get_device(device).lock:
        get_device(device).pool.configure(pool)
        get_device(device).pinned_pool.configure(pool)
