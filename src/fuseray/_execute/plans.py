"""A plan: what is known about one graph with one set of sizes, above all its launches.

Nodes are given by their place in the graph's walk.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from .._graph.kinds.loads import Load
from .._graph.kinds.reductions import Reduce
from .._graph.kinds.updates import BoxUpdate
from .._graph.node import Kind
from .._graph.walk import Walk
from .._schedule.shifted_loads import Arrangement, alike_loads
from .extra_targets import summaries
from .histories import first_steps


@dataclass(slots=True)
class Launch:
    """A compiled kernel, the nodes that it works on, and how it is started."""

    name: str
    function: Any
    pointers: list[int]
    constants: list[int]
    results: list[tuple[int, int, Load]]
    """The nodes that it stores in new memory, with their bytes and what they then become."""
    finished: list[int]
    """The nodes that only earlier kernels and this one need, unless this is the last."""
    scratch_bytes: int
    grids: list[tuple[int, bytes]]
    """For each time that the kernel starts, its width and its packed integers."""


class Launches(NamedTuple):
    launches: list[Launch]
    unstored_steps: list[int]
    """The steps of a stencil that are never stored."""


@cache
def _abilities(classes: frozenset[type[Kind]]) -> tuple[bool, bool]:
    """Tell whether NumPy can run all these kinds of node, and whether one is a reduction."""
    return all(x.has_numpy for x in classes), any(issubclass(x, Reduce) for x in classes)


class Plan:
    def __init__(self, graph: Walk) -> None:
        kinds = graph.kinds()
        self.largest = max([node.size for node in graph.nodes])
        classes = frozenset(map(type, kinds))
        self.has_numpy, self.has_reductions = _abilities(classes)
        self.has_updates = BoxUpdate in classes
        self.summaries = summaries(graph, self.largest) if self.has_reductions else []
        self.alike_loads = alike_loads(kinds) if graph.nodes[0].device.is_gpu else []
        """The loads that may be slices of one array."""
        self.first_steps = first_steps(graph)
        """The nodes to compute first, if the graph as a whole would take too much memory."""
        self.variants: dict[tuple[Arrangement, bool], Launches] = {}
        """For each way in which the slices lie, and with the steps of a stencil joined or not."""
        self.usual: Launches | None = None
        """The variant that joins steps, if it does not depend on slices and has been used twice."""
        self.held_steps: set[tuple[int, ...]] = set()
        """The choices of unstored steps that arrays held, and that got a plan of their own.

        For all others, every step is stored.
        """
        self.refund: Callable[[], None] | None = None
        """Gives the compile budget back what the plan cost, once the plan is used again."""
