"""Find the loads that are shifted slices of one array, so that a kernel can share their elements.

Where a load starts is not part of a plan's key, so a plan has a variant for each arrangement.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

from .._graph.node import LARGE, Node

MANY_SLICES = 5
_MOST_ROWS = 8

Arrangement: TypeAlias = tuple[tuple[int, int, int], ...]
"""The place of a load in the walk, that of another nearby in its memory, and the bytes between."""


def families(nodes: Sequence[Node]) -> list[list[int]]:
    """Return the places of each set of many loads that have one layout."""
    alike: dict[Any, list[int]] = defaultdict(list)
    for position, node in enumerate(nodes):
        tag = node.tag
        if tag.kind == "load" and len(tag.shape) > 1 and node.size >= LARGE and all(tag.strides):
            alike[tag.dtype, tag.shape, tag.strides].append(position)
    return [places for places in alike.values() if len(places) >= MANY_SLICES]


def arrangement(nodes: Sequence[Node], found: list[list[int]]) -> Arrangement:
    shifts = []
    for places in found:
        firsts: dict[Any, int] = {}
        tag = nodes[places[0]].tag
        itemsize = tag.dtype.itemsize
        reach = _MOST_ROWS * abs(tag.strides[0]) * itemsize
        for place in places:
            first = firsts.setdefault(nodes[place].storage, place)
            distance = nodes[place].offset - nodes[first].offset
            if first != place and -reach <= distance <= reach and not distance % itemsize:
                shifts.append((place, first, distance))
    return tuple(shifts)
