"""Have the C library keep the memory of freed arrays, which spares a loop many page faults."""

from __future__ import annotations

import functools

_LARGEST_KEPT = 31 << 20


@functools.cache
def keep_freed_memory() -> None:
    """Allocate a large block and free it untouched.

    glibc gives each large block back to the system, and fresh pages cost more than most arithmetic
    on them. But once it has seen a block freed, it serves all smaller ones from its heap, and trims
    that only when twice as much lies unused.
    """
    bytes(_LARGEST_KEPT)
