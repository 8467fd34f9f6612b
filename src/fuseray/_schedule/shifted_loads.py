"""Find the loads that are shifted slices of one array, so that a kernel can share their elements.

Where a load starts is not part of a plan's key, so a plan has a variant for each arrangement.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from .._graph.kinds.loads import Load
from .._graph.node import LARGE, Kind
from .._runtime.base import Pointer

MANY_SLICES = 5
_MOST_ROWS = 8

Arrangement: TypeAlias = tuple[tuple[int, int, int], ...]
"""The place of a load in the walk, that of another nearby in its memory, and the bytes between."""


class AlikeLoads(NamedTuple):
    places: list[int]
    itemsize: int
    reach: int
    """The most bytes between loads that may share elements."""


def alike_loads(kinds: Sequence[Kind]) -> list[AlikeLoads]:
    """Return the places of each set of many loads that have one layout."""
    alike: dict[Any, list[int]] = defaultdict(list)
    for place, kind in enumerate(kinds):
        if type(kind) is Load and len(kind.shape) > 1 and kind.size >= LARGE and all(kind.strides):
            alike[kind.dtype, kind.shape, kind.strides].append(place)
    return [
        AlikeLoads(places, dtype.itemsize, _MOST_ROWS * abs(strides[0]) * dtype.itemsize)
        for (dtype, _, strides), places in alike.items()
        if len(places) >= MANY_SLICES
    ]


def arrangement(pointers: Sequence[Pointer], found: list[AlikeLoads]) -> Arrangement:
    shifts = []
    for places, itemsize, reach in found:
        firsts: dict[Any, int] = {}
        for place in places:
            storage, offset = pointers[place]
            first = firsts.setdefault(storage, place)
            distance = offset - pointers[first][1]
            if first != place and -reach <= distance <= reach and not distance % itemsize:
                shifts.append((place, first, distance))
    return tuple(shifts)
