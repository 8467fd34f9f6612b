"""Evaluate early where waiting would let a graph, or the memory that it keeps alive, grow."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable

from .._devices.base import Device
from .._devices.pool import Storage
from .._devices.registry import lock
from .evaluate import evaluate
from .node import Cell, Node, ancestry

DEPTH_LIMIT = 192
_TRIVIAL_DEPTH = 2
_SIGNATURE_LENGTH = 32
_LEAST_GROWTH = 128 << 20


class _Setting(threading.local):
    enabled = True


automatic = _Setting()


def shorten(root: Node) -> None:
    """Evaluate the older part of a graph that may have passed `DEPTH_LIMIT`.

    The cut goes where the fewest bytes cross it, and among such places the operations before it
    decide. So a loop is cut at the same point of its body each time, and needs no new kernel.
    """
    if not automatic.enabled:
        return
    with lock:
        nodes = [node for node in ancestry([root]) if node.storage is None]
        _measure(nodes)
        if root.depth <= DEPTH_LIMIT:
            return
        last_use = {arg: at for at, node in enumerate(nodes) for arg in node.operands()}
        changes = [0] * len(nodes)
        crossing = [(at, node) for at, node in enumerate(nodes[:-1]) if node.depth > _TRIVIAL_DEPTH]
        for at, node in crossing:
            changes[at] += node.nbytes
            changes[last_use[node]] -= node.nbytes
        widths = list(itertools.accumulate(changes))
        depths = list(itertools.accumulate((node.depth for node in nodes), max))
        kinds = [node.tag.kind for node in nodes]
        # The newest nodes are spared: other arrays of the loop may still be computed from them.
        cut = min(
            (at for at, depth in enumerate(depths) if 0.4 <= depth / DEPTH_LIMIT <= 0.9),
            key=lambda at: (widths[at], kinds[max(at - _SIGNATURE_LENGTH, 0) : at + 1][::-1], -at),
        )
        evaluate([node for at, node in crossing if at <= cut < last_use[node]])
        _measure([node for node in nodes[cut:] if node.storage is None])


def _measure(nodes: list[Node]) -> None:
    for node in nodes:
        deepest = 0
        for arg in node.args:
            if arg.__class__ is Node and arg.depth > deepest:
                deepest = arg.depth
        node.depth = deepest + getattr(node.tag, "depth", 1)


class Waiting:
    """The arrays whose values are pending, oldest first, for when memory use grows."""

    def __init__(self) -> None:
        self.cells: list[Callable[[], Cell | None]] = []
        self.limit = 4096
        self._low_water: dict[str, int] = {}

    def nodes(self) -> list[Node]:
        """Return their nodes, and forget the arrays that have gone or been evaluated."""
        with lock:
            # Other threads append without the lock, so only the part seen here is replaced.
            count = len(self.cells)
            cells = [cell for link in self.cells[:count] if (cell := link()) is not None]
            pending = {
                node: None for cell in cells if (node := cell._node) and node.storage is None
            }
            self.cells[:count] = [node.owner for node in pending]
            self.limit = 2 * len(pending) + 4096
            return list(pending)

    def relieve(self, device: Device) -> None:
        """If memory use has grown, evaluate the arrays that keep much dropped data alive."""
        in_use = device.pool.in_use
        low = self._low_water[device.name] = min(self._low_water.get(device.name, 0), in_use)
        has_grown = in_use - low >= max(_LEAST_GROWTH, low // 4)
        if not (has_grown or (in_use > low and device.pool.source.is_under_pressure(device))):
            return
        if not automatic.enabled:
            return
        with lock:
            for node in self.nodes():
                if node.device is device and _dropped_bytes(node) > 1.5 * node.nbytes:
                    evaluate([node])
            self._low_water[device.name] = device.pool.in_use


def _dropped_bytes(root: Node) -> int:
    """Return how much memory that no array has any more is read by a node."""
    nodes = ancestry([root])
    if any(node.tag.kind == "item" for node in nodes):
        return 0
    memory = {node.storage for node in nodes if node.storage and node is not root}
    return sum(storage.nbytes for storage in memory if not _is_in_use(storage))


def _is_in_use(storage: Storage) -> bool:
    readers = [link() for link in list(storage.readers.values())]
    return any(node and node.storage is storage and node.is_held() for node in readers)


waiting = Waiting()
