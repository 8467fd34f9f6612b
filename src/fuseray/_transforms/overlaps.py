"""Arguments of `grad` and `vmap` that share memory.

Each gets a stand-in of its own, so a write to one would not show in the other. Whether two overlap
is worked out only when one is written to, so a function that only reads pays nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import ref

import numpy as np

from .._array import Array
from .._graph import batches
from .._numpy.inspection import footprints


def _is_array(value: Any) -> bool:
    return type(value) is Array or isinstance(value, np.ndarray)


def overlap(a: Any, b: Any, axes: Sequence[Any] = ()) -> bool:
    """Tell whether two arrays overlap, or with `axes`, two items at the same place along those."""
    pair = footprints(a, b) if _is_array(a) and _is_array(b) else None
    if pair is None or not np.shares_memory(*pair):
        return False
    if not axes:
        return True
    x, y = map(np.moveaxis, pair, axes, (0, 0))
    # Items with no axes are numbers, which are never written to.
    count = (1 if x.strides[0] == y.strides[0] else len(x)) * (x.ndim > 1 < y.ndim)
    return any(map(np.shares_memory, x[:count], y))


class Overlaps:
    """The arguments of one call, as the caller gave them, and their stand-ins."""

    def __init__(
        self, given: Sequence[Any], stand_ins: Sequence[Array], axes: Sequence[Any] = ()
    ) -> None:
        self._given, self._axes = given, axes
        self._links = list(map(ref, stand_ins))
        self._numbers = dict(zip(map(id, stand_ins), range(len(given)), strict=True))
        self._outer = [each.overlaps for each in batches.this_thread.levels if each.overlaps]
        self.asked: dict[int, list[int]] = {}
        """For the number of each argument that `of` was asked about, those that it overlaps."""

    def of(self, array: Any) -> list[Array]:
        """Given a stand-in or a view of one, return the others whose arguments overlap its own."""
        base = array._base_or_self() if type(array) is Array else None
        at = self._numbers.get(id(base))
        if at is None or self._links[at]() is not base:
            return []
        if at not in self.asked:
            self.asked[at] = [n for n in range(len(self._given)) if n != at and self._meet(at, n)]
        return [found for n in self.asked[at] if (found := self._links[n]()) is not None]

    def _meet(self, first: int, second: int) -> bool:
        a, b = self._given[first], self._given[second]
        if overlap(a, b, self._axes and (self._axes[first], self._axes[second])):
            return True
        # A transform around this one may have parted them already.
        base = b._base_or_self() if type(b) is Array else None
        return any(each is base for outer in self._outer for each in outer.of(a))
