"""Where to cut a sequence of nodes, so that little is stored and a loop's pieces come out alike."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from .._graph.node import Node

TRIVIAL_DEPTH = 2
"""A node that is no deeper is computed again on the other side of a cut."""
_SIGNATURE_LENGTH = 32


class CutPoints:
    """The values that cross each place among pending nodes, which come in the program's order."""

    def __init__(self, nodes: list[Node]) -> None:
        last_use = {arg: at for at, node in enumerate(nodes) for arg in node.args}
        self._spans = [
            (at, last_use[node], node)
            for at, node in enumerate(nodes)
            if node.depth > TRIVIAL_DEPTH and node in last_use
        ]
        changes = [0] * len(nodes)
        for start, stop, node in self._spans:
            nbytes = node.size * node.dtype.itemsize
            changes[start] += nbytes
            changes[stop] -= nbytes
        self._widths = list(itertools.accumulate(changes))
        self._kinds = [node.kind.name for node in nodes]

    def best(self, places: Iterable[int]) -> int:
        """Return the place after which the fewest bytes cross.

        Among equals the operations before it decide, so a loop is cut at one point of its body.
        """
        places, widths, kinds = list(places), self._widths, self._kinds
        least = min(map(widths.__getitem__, places))
        return min(
            (at for at in places if widths[at] == least),
            key=lambda at: (kinds[max(at - _SIGNATURE_LENGTH, 0) : at + 1][::-1], -at),
        )

    def live_after(self, place: int) -> list[Node]:
        return [node for start, stop, node in self._spans if start <= place < stop]
