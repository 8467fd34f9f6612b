"""Run a graph with NumPy, node by node. For small work that is done before a kernel could start."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._graph.kinds.updates import Store
from .._graph.node import PER_BATCH, Node
from .._graph.walk import Walk
from .._runtime.base import Pointer
from .errstate import QUIET


def is_small(root: Node) -> bool:
    """Tell whether this node, and all that it depends on, is below the device's size for NumPy."""
    if root.depth >= PER_BATCH:
        return False
    limit = root.device.eager_below
    found, known = [root], {root}
    for node in found:
        if node.size >= limit:
            return False
        for arg in node.args:
            if arg not in known:
                known.add(arg)
                found.append(arg)
    return True


def compute(graph: Walk, destination: Pointer | None = None) -> list[NDArray[Any]]:
    """Return the flat values of the targets. They may be views of the graph's inputs."""
    return QUIET.copy().run(_compute, graph, destination)


def _compute(graph: Walk, destination: Any) -> list[NDArray[Any]]:
    entries = graph.in_order()
    last_use = {at: place for place, _, operands in entries for at in operands}
    values: dict[int, NDArray[Any]] = {}
    for place, kind, operands in entries:
        if pointer := graph.pointers[place]:
            values[place] = np.ravel(kind.in_numpy(pointer))  # type: ignore[attr-defined]
            continue
        given = [values[at] for at in operands]
        if isinstance(kind, Store):
            kind.write_with_numpy(destination, *given)
        values[place] = np.ravel(kind.with_numpy(graph.nodes[place], *given))
        for at in set(operands):
            if last_use[at] == place and at >= graph.target_count:
                del values[at]
    return [values[place] for place in range(graph.target_count)]
