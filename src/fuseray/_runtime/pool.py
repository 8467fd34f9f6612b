"""The memory pool that every device uses.

Work on one queue runs in order, so a block may be handed out again as soon as it is given back,
even while a kernel that reads it is still queued. Between queues, `Ordering` adds the waits.
"""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from . import forks, locks
from .allocators import ALIGNMENT, DRIVER, Allocator, Pool
from .queues import Ordering
from .recorder import Recorder

Block: TypeAlias = tuple[int, Any, Allocator | None]
"""An address, the memory as its allocator gave it, and that allocator unless it is borrowed."""

_SLACK = 64 << 20


class MemoryOwner(Protocol):
    """What a pool needs of its device."""

    is_gpu: bool
    order: Ordering | None
    recorder: Recorder | None

    def address_of(self, memory: Any, nbytes: int) -> int: ...
    def free_bytes(self) -> int: ...
    def is_forked(self) -> bool: ...
    def synchronize(self) -> None: ...


class MemoryStats(NamedTuple):
    """Bytes that arrays use, bytes kept for reuse, and the most that arrays have used at once."""

    in_use: int
    cached: int
    peak: int


class Storage:
    """A block of device memory, which returns to its pool when the last reference goes."""

    __slots__ = (
        "address", "block", "bounds", "lease", "nbytes", "pool", "readers", "readers_limit",
        "shares",
    )  # fmt: skip

    def __init__(self, pool: BlockPool, nbytes: int, block: Block) -> None:
        self.pool, self.nbytes, self.block, self.address = pool, nbytes, block, block[0]
        self.readers: dict[Hashable, Any] = {}
        """Weak references to the graph's nodes that read it, which a write has to serve."""
        self.readers_limit = 64
        self.bounds: tuple[Any, int, int] | None = None
        """A dtype, and what the contents as such integers lie within, until it is written to."""
        self.lease: Any = None
        """A weak reference to what all hold who work on the memory directly."""
        self.shares = 0
        """How many holds other libraries have on it."""

    def __del__(self) -> None:
        self.pool.give_back(self.nbytes, self.block)


class Borrowed(Storage):
    """Memory that another library allocated. It counts as in use, but is not kept for reuse."""

    __slots__ = ()

    def __del__(self) -> None:
        self.pool.give_back(self.nbytes, None)


def host_address(memory: Any, nbytes: int) -> int:
    """Return where an allocator's host memory is."""
    is_bytes = isinstance(memory, np.ndarray) and memory.dtype == np.uint8 and memory.ndim == 1
    if not (
        is_bytes and memory.size >= nbytes and memory.flags.c_contiguous and memory.flags.writeable
    ):
        raise TypeError(f"an allocator of host memory must return a vector of {nbytes} uint8")
    return int(memory.ctypes.data)


@lru_cache(1024)
def _size_class(nbytes: int, step: int) -> int:
    """Round up by at most a sixteenth, so that similar sizes share blocks."""
    unit = max(1 << max(nbytes.bit_length() - 5, 0), step)
    return max(-(-nbytes // unit), 1) * unit


class BlockPool:
    """A device's memory, or with `pinned` its page-locked host memory."""

    def __init__(self, device: MemoryOwner, cache_limit: int, pinned: bool = False) -> None:
        self._device, self._pinned, self._usual_limit = device, pinned, cache_limit
        self.source, self._step, self.cache_limit = DRIVER, Pool().step, cache_limit
        self._spare: dict[int, list[Block]] = {}
        self._returned: deque[tuple[int, Block | None]] = deque()
        self._lock = locks.Lock()
        self.in_use = self._cached = self._peak = 0
        forks.in_child(lambda: setattr(self, "_lock", locks.Lock()))

    def configure(self, pool: Pool) -> None:
        with self._lock:
            self._settle()
            self._trim(0)
            self.source, self._step = pool.source, int(pool.step)
            self.cache_limit = self._usual_limit if pool.cache_limit is None else pool.cache_limit

    def take(self, nbytes: int) -> Storage:
        """Return memory for the current queue to write. Hold the device's lock."""
        size = _size_class(nbytes, self._step)
        order = None if self._pinned else self._device.order
        with self._lock:
            if self._returned:
                self._settle()
            spare = self._spare.get(size)
            if order is None:
                block = spare.pop() if spare else None
            else:
                order.activate()
                block = order.reusable(spare) if spare else None
            if block is None:
                if not spare:
                    # Never hold much more than the program has itself needed at once.
                    self._trim(max(self._peak - self.in_use - size, 0) + _SLACK)
                block = self._fresh(size)
            else:
                self._cached -= size
            self.in_use += size
            if self.in_use > self._peak:
                self._peak = self.in_use
        storage = Storage(self, size, block)
        if order is not None:
            order.use(storage, writes=True)
        if recorder := self._device.recorder:
            recorder.note_allocation(storage, nbytes)
        return storage

    def borrow(self, nbytes: int, address: int, holder: object) -> Storage:
        with self._lock:
            self.in_use += nbytes
            self._peak = max(self._peak, self.in_use)
        return Borrowed(self, nbytes, (address, holder, None))

    def _fresh(self, size: int) -> Block:
        try:
            return self._allocated(size)
        except MemoryError:
            gc.collect()
            self._empty()
        try:
            return self._allocated(size)
        except MemoryError as error:
            if self._pinned:
                raise MemoryError(f"cannot pin {size:,} bytes of host memory: {error}") from None
            raise MemoryError(
                f"cannot allocate {size:,} bytes on {self._device}, which has "
                f"{self._device.free_bytes():,} free while arrays use {self.in_use:,}: {error}"
            ) from None

    def _allocated(self, size: int) -> Block:
        source, device = self.source, self._device
        memory = (source.allocate_pinned if self._pinned else source.allocate)(device, size)
        address = host_address(memory, size) if self._pinned else device.address_of(memory, size)
        if address % ALIGNMENT and not self._pinned:
            source.free(device, memory)
            raise ValueError(f"the allocator's memory is not aligned to {ALIGNMENT} bytes")
        return address, memory, source

    def _free(self, block: Block) -> None:
        device, (_, memory, source) = self._device, block
        if source is None or (device.is_gpu and device.is_forked()):
            return
        # The driver frees in the order of one queue, and other allocators know of none.
        if device.is_gpu and not self._pinned and (device.order or source is not DRIVER):
            device.synchronize()
            if device.order:
                device.order.forget(block)
        (source.free_pinned if self._pinned else source.free)(device, memory)

    def give_back(self, size: int, block: Block | None) -> None:
        self._returned.append((size, block))
        # The garbage collector can get here from inside `take`, so the lock is not waited for.
        if not self._lock.locked():
            with self._lock:
                self._settle()

    def _settle(self) -> None:
        while self._returned:
            size, block = self._returned.popleft()
            self.in_use -= size
            if block is not None and block[2] is self.source:
                self._cached += size
                self._spare.setdefault(size, []).append(block)
            elif block is not None:
                self._free(block)
        if self._cached > self.cache_limit:
            self._trim(self.cache_limit)

    def _trim(self, keep: int) -> None:
        for size, spare in list(self._spare.items()):
            while spare and self._cached > keep:
                self._cached -= size
                self._free(spare.pop())
            if not spare:
                del self._spare[size]

    def _empty(self) -> None:
        self._settle()
        self._trim(0)
        self.source.release(self._device)

    def release(self) -> None:
        with self._lock:
            self._empty()

    def stats(self) -> MemoryStats:
        # An allocator may ask from inside `take`, so the lock is not waited for.
        self.give_back(0, None)
        return MemoryStats(self.in_use, self._cached, self._peak)
