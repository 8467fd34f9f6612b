"""Read shifted slices of one stored array as shifted parts of the box around them.

    a[2:, 1:-1], a[:-2, 1:-1], a[1:-1, 2:]   ->   a[:, 1:], from (2, 0), (0, 0) and (1, 1) on

Each slice is a load of its own, and nothing in the graph says that they overlap. Given the box, a
stencil kernel loads each element once and hands it to the neighbours that need it.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from .._codegen.loop_nest import STENCIL_REACH
from .._graph.kinds.loads import Load
from .._graph.layout import Shape, reach
from .._graph.node import Node


class Box(NamedTuple):
    """Addresses count elements from the start of the slice whose pointer all of them use."""

    base: Node
    shape: Shape
    strides: Shape
    start: int
    """The address of its first corner."""
    lowest: int
    span: int
    """The addresses that the slices reach. A corner of the box may lie outside the array."""


class Slice(NamedTuple):
    box: Box
    shape: Shape
    corner: Shape
    """Where it starts in the box."""


def slices_in_boxes(shifted: dict[Node, tuple[Node, int]], rank: int) -> dict[Node, Slice]:
    """Return the loads of that rank that share a box, given their distances from each other."""
    by_base: dict[Node, dict[Node, int]] = defaultdict(dict)
    for node, (base, distance) in shifted.items():
        by_base[base] |= {base: 0, node: distance}
    found: dict[Node, Slice] = {}
    for base, distances in by_base.items():
        assert isinstance(base.kind, Load)
        shape, strides = base.kind.shape, base.kind.strides
        if len(shape) != rank or min(strides) <= 0:
            continue
        places = {node: at for node, far in distances.items() if (at := _near(far, strides))}
        low = [min(each) for each in zip(*places.values(), strict=True)]
        corners = {
            node: tuple(at - first for at, first in zip(place, low, strict=True))
            for node, place in places.items()
        }
        grown = tuple(n + max(each) for n, *each in zip(shape, *corners.values(), strict=True))
        start = sum(at * stride for at, stride in zip(low, strides, strict=True))
        lowest = min(distances.values())
        span = max(distances.values()) + reach(shape, strides)[1] - lowest
        box = Box(base, grown, strides, start, lowest, span)
        found |= {node: Slice(box, shape, corner) for node, corner in corners.items()}
    return found


def _near(distance: int, strides: Shape) -> Shape | None:
    """Return the few steps along each axis that go that far in memory, if there are such."""
    steps = []
    for stride in strides:
        steps.append((distance + stride // 2) // stride)
        distance -= steps[-1] * stride
    return None if distance or max(map(abs, steps)) > STENCIL_REACH else tuple(steps)
