"""Tell Dask how large fuseray's arrays are. It finds `register_sizes` through an entry point."""

from __future__ import annotations

import functools
from typing import Any

from ._array import Array, cells
from ._array.interop.dask_chunks import register_chunks
from ._runtime.registry import get_device

_WORKER_CACHE = 32 << 20


def _size(array: Array) -> int:
    """A task's result is computed here, or it would keep the task's inputs alive unseen."""
    _prepare_worker()
    cells.compute_now([array])
    return array.nbytes if all(array.strides) else min(array.nbytes, array._base_or_self().nbytes)


def register_sizes(sizeof: Any) -> None:
    sizeof.register(Array, _size)


@functools.cache
def _prepare_worker() -> None:
    # A worker watches its process's memory, and pauses if what it has spilled is not given back.
    get_device("cpu").pool.cache_limit = _WORKER_CACHE
    register_chunks()
