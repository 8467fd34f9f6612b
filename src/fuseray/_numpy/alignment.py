"""Give a library on a GPU the layout that its widest accesses need."""

from __future__ import annotations

from .._array import Array
from .._graph.layout import is_dense


def aligned(a: Array) -> Array:
    """Return the array, or else a copy, that is dense and starts at a multiple of 16 bytes."""
    if a._base is None:
        return a
    _, strides, offset, _ = a._window()
    return a if offset % 16 == 0 and is_dense(a._shape, strides) else a.copy()
