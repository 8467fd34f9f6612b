"""The memory pool that every device uses.

A device runs its work in order on one stream, so a block may be handed out again as soon as it is
given back, even while a kernel that reads it is still queued.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

Block: TypeAlias = tuple[int, Any]
"""An address, and whatever object keeps the memory alive."""

_SLACK = 64 << 20


class MemoryStats(NamedTuple):
    """Bytes that arrays use, bytes kept for reuse, and the most that arrays have used at once."""

    in_use: int
    cached: int
    peak: int


class Storage:
    """A block of device memory, which returns to its pool when the last reference goes."""

    __slots__ = (
        "address", "block", "bounds", "mirror", "nbytes", "pool", "readers", "readers_limit",
        "shares",
    )  # fmt: skip

    def __init__(self, pool: Pool, nbytes: int, block: Block) -> None:
        self.pool, self.nbytes, self.block, self.address = pool, nbytes, block, block[0]
        self.readers: dict[Hashable, Any] = {}
        """Weak references to the graph's nodes that read it, which a write has to serve."""
        self.readers_limit = 64
        self.bounds: tuple[int, int] | None = None
        """What its int64 contents are known to lie within, until it is written to."""
        self.mirror: tuple[Any, Any] | None = None
        """On the CPU, a flat NumPy array of the contents, and a view of that in their shape."""
        self.shares = 0
        """How many holds other libraries have on it."""

    def __del__(self) -> None:
        self.pool.give_back(self.nbytes, self.block)


class Borrowed(Storage):
    """Memory that another library allocated. It counts as in use, but is not kept for reuse."""

    __slots__ = ()

    def __del__(self) -> None:
        self.pool.give_back(self.nbytes, None)


@lru_cache(1024)
def _size_class(nbytes: int) -> int:
    """Round up by at most a sixteenth, so that similar sizes share blocks."""
    unit = 1 << max(nbytes.bit_length() - 5, 9)
    return max(-(-nbytes // unit), 1) * unit


class Pool:
    def __init__(
        self, allocate: Callable[[int], Block], free: Callable[[Block], None], cache_limit: int
    ) -> None:
        self._allocate, self._free, self.cache_limit = allocate, free, cache_limit
        self._spare: dict[int, list[Block]] = {}
        self._returned: deque[tuple[int, Block | None]] = deque()
        self._lock = threading.Lock()
        self.in_use = self._cached = self._peak = 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    def take(self, nbytes: int) -> Storage:
        size = _size_class(nbytes)
        with self._lock:
            if self._returned:
                self._settle()
            if spare := self._spare.get(size):
                self._cached -= size
                block = spare.pop()
            else:
                block = self._fresh(size)
            self.in_use += size
            if self.in_use > self._peak:
                self._peak = self.in_use
        return Storage(self, size, block)

    def borrow(self, nbytes: int, block: Block) -> Storage:
        with self._lock:
            self.in_use += nbytes
            self._peak = max(self._peak, self.in_use)
        return Borrowed(self, nbytes, block)

    def _fresh(self, size: int) -> Block:
        # Never hold much more than the program has itself needed at once.
        self._trim(max(self._peak - self.in_use - size, 0) + _SLACK)
        try:
            return self._allocate(size)
        except MemoryError:
            self._trim(0)
            return self._allocate(size)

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
            if block is not None:
                self._spare.setdefault(size, []).append(block)
                self._cached += size
        if self._cached > self.cache_limit:
            self._trim(self.cache_limit)

    def _trim(self, keep: int) -> None:
        for size, spare in list(self._spare.items()):
            while spare and self._cached > keep:
                self._cached -= size
                self._free(spare.pop())
            if not spare:
                del self._spare[size]

    def release(self) -> None:
        with self._lock:
            self._settle()
            self._trim(0)

    def stats(self) -> MemoryStats:
        with self._lock:
            self._settle()
            return MemoryStats(self.in_use, self._cached, self._peak)
