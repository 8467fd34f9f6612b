"""Evaluate early where waiting would let a graph, or the memory that it keeps alive, grow."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from operator import attrgetter

from .._graph.node import Cell, Node, ancestry
from .._runtime.base import Device
from .._runtime.pool import Storage
from .._runtime.registry import lock
from .._schedule.cut_points import TRIVIAL_DEPTH, Crossings
from .evaluate import evaluate

DEPTH_LIMIT = 192
_SERIAL = attrgetter("serial")
_MOST_RECENT = 4096
_LEAST_GROWTH = 128 << 20


class _Setting(threading.local):
    enabled = True


automatic = _Setting()


def shorten(root: Node) -> None:
    """Evaluate the older part of a graph that may have passed `DEPTH_LIMIT`."""
    if not automatic.enabled:
        return
    with lock:
        nodes = [node for node in ancestry([root]) if node.storage is None]
        _measure(nodes)
        if root.depth <= DEPTH_LIMIT:
            return
        own = set(nodes)
        nodes = _with_followers(nodes)
        crossings = Crossings(nodes)
        # A follower's depth may come from another chain, and leap over every place for a cut.
        depths = itertools.accumulate((node.depth if node in own else 0 for node in nodes), max)
        # The newest nodes are spared: other arrays of the loop may still be computed from them.
        cut = crossings.best(at for at, n in enumerate(depths) if 0.4 <= n / DEPTH_LIMIT <= 0.9)
        # A loop's record of figures is cheap to store, and would else repeat the loop at its end.
        largest = max(node.size for node in nodes)
        figures = [node for node in nodes[: cut + 1] if 4 * node.size < largest and node.is_held()]
        evaluate(crossings.after(cut) + figures)
        _measure([node for node in nodes[cut:] if node.storage is None])


def _with_followers(nodes: list[Node]) -> list[Node]:
    """Add the pending work of other arrays that follows from these nodes, such as a running total.

    If that were cut at other times, it would repeat their work, in ever different kernels.
    """
    known = set(nodes)
    sources = {node for node in nodes if node.depth > TRIVIAL_DEPTH}
    unvisited = [node for node in waiting.since(nodes[0].serial) if node not in known]
    known.update(unvisited)
    for node in unvisited:
        for arg in node.args:
            if arg.__class__ is Node and arg.storage is None and arg not in known:
                known.add(arg)
                unvisited.append(arg)
    followers = []
    left_by_vmap: set[Node] = set()
    for node in sorted(unvisited, key=_SERIAL):
        if node.tag.kind == "item" or (left_by_vmap and not left_by_vmap.isdisjoint(node.args)):
            left_by_vmap.add(node)
        elif not sources.isdisjoint(node.args):
            sources.add(node)
            followers.append(node)
    _measure(followers)
    return sorted(nodes + followers, key=_SERIAL)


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
            pending = self._tidied(0, len(self.cells))
            self.limit = 2 * len(pending) + 4096
            return pending

    def since(self, serial: int) -> list[Node]:
        """Like `nodes`, for the latest arrays alone. Hold the lock."""
        count = len(self.cells)
        start = max(count - _MOST_RECENT, 0)
        pending = self._tidied(start, count)
        return [node for node in pending if node.serial > serial]

    def _tidied(self, start: int, stop: int) -> list[Node]:
        # Other threads append without the lock, so only the part seen here is replaced.
        cells = [cell for link in self.cells[start:stop] if (cell := link()) is not None]
        pending = {node: None for cell in cells if (node := cell._node) and node.storage is None}
        self.cells[start:stop] = [node.owner for node in pending]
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
