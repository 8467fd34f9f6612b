"""`Array.resize`, which changes the number of elements in place."""

from __future__ import annotations

import gc
import sys
from math import prod
from typing import Any

from .._graph.node import lock
from . import cells, memory, views
from .concatenation import joined
from .core import Array, ShapeLike
from .creation import as_shape, full


def _references(value: Any) -> int:
    return sys.getrefcount(value)


def _has_views(base: Array, references: int) -> bool:
    if base._host is not None:
        # NumPy's views of the memory refer to it, like the field and this call's argument.
        if sys.getrefcount(base._host) > 2:
            return True
    else:
        with lock:
            if not memory.may_move(base):
                return True
    # No list of views is kept, so they are searched for, unless only one variable has the array.
    return references > _ALONE and any(type(each) is Array for each in gc.get_referrers(base))


def _count_for_one_variable() -> int:
    variable = object()
    return _references(variable)


_ALONE = _count_for_one_variable()


def resize(self: Array, *new_shape: ShapeLike | None, refcheck: bool = True) -> None:
    """Change the shape in place, cutting off elements or adding zeros.

    An array that has views keeps its size, whatever `refcheck` says.
    """
    references = sys.getrefcount(self)
    asked: Any = new_shape[0] if len(new_shape) == 1 else new_shape or None
    if asked is None:
        return
    shape, size = as_shape(asked), self.size
    if prod(shape) == size and self.flags.c_contiguous:
        views.set_shape(self, shape)
        return
    memory.check_writeable(self)
    if self._base is not None or self._scalar or _has_views(self, references):
        raise ValueError("resize: this array is a view or has views; use the function resize")
    kept = cells.snapshot(self, shape=(size,))[: prod(shape)]
    zeros = full(prod(shape) - kept.size, 0, self._dtype, device=self._device)
    resized = cells.snapshot(joined([kept, zeros], 0, self._dtype), shape=shape)
    node = None if resized._host is not None else memory.node_of(resized)
    with lock:
        self._shape, self._host = shape, resized._host
        self._node = self._lease = self._mirror = None
        if node is not None:
            cells.hold(self, node)
