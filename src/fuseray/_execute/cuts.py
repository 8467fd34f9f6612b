"""Evaluate early where waiting would let a graph, or the memory that it keeps alive, grow.

| What grows | What is evaluated |
|---|---|
| a chain of work | its older part, by `shorten` |
| a list of small results that each keep a large array alive | those, by `note_small_result` |
| the number of pending arrays | the small ones, by `PendingArrays.prune` |
| memory that only pending work still refers to | that work, by `PendingArrays.limit_memory` |
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Hashable
from weakref import ref

from .._graph.node import PER_BATCH, Cell, Node, ancestry, by_serial, lock
from .._runtime.base import Device
from .._runtime.pool import Storage
from .._schedule.cut_points import TRIVIAL_DEPTH, CutPoints
from .evaluate import evaluate, to_host

DEPTH_LIMIT = 192
_MOST_RECENT = 4096
_LEAST_GROWTH = 32 << 20
_MOST_PENDING = 2048
_FEW_ELEMENTS = 64
_MOST_ALIKE = 3
_MOST_SMALL_RESULTS = 16


class _Setting(threading.local):
    enabled = True


automatic = _Setting()


def shorten(root: Node) -> None:
    """Evaluate the older part of a graph that may have passed `DEPTH_LIMIT`."""
    if not automatic.enabled:
        return
    with lock:
        nodes = [node for node in ancestry([root]) if node.pointer is None]
        _update_depths(nodes)
        if root.depth <= DEPTH_LIMIT:
            return
        own = set(nodes)
        nodes = _with_dependents(nodes)
        points = CutPoints(nodes)
        # A dependent's depth may come from another chain, and leap over every place for a cut.
        depths = itertools.accumulate((node.depth if node in own else 0 for node in nodes), max)
        # The newest nodes are spared: other arrays of the loop may still be computed from them.
        places = [at for at, depth in enumerate(depths) if 0.4 <= depth / DEPTH_LIMIT <= 0.9]
        cut = points.best(places or [nodes.index(root) - 1])
        # A loop's small results are cheap to store, and would else repeat the loop at its end.
        largest = max(node.size for node in nodes)
        small = [node for node in nodes[: cut + 1] if 4 * node.size < largest and node.is_held()]
        targets, later = points.live_after(cut) + small, nodes[cut + 1 :]
    del nodes, own, points
    evaluate(targets, is_cut=True)
    with lock:
        _update_depths([node for node in later if node.pointer is None])


def _with_dependents(nodes: list[Node]) -> list[Node]:
    """Add the pending work of other arrays that follows from these nodes, such as a running total.

    If that were cut at other times, it would repeat their work, in ever different kernels.
    """
    known = set(nodes)
    sources = {node for node in nodes if node.depth > TRIVIAL_DEPTH}
    unvisited = [node for node in pending_arrays.since(nodes[0].serial) if node not in known]
    known.update(unvisited)
    for node in unvisited:
        for arg in node.args:
            if arg.pointer is None and arg not in known:
                known.add(arg)
                unvisited.append(arg)
    dependents = []
    for node in sorted(unvisited, key=by_serial):
        if not sources.isdisjoint(node.args):
            sources.add(node)
            dependents.append(node)
    _update_depths(dependents)
    return sorted(nodes + dependents, key=by_serial)


def _update_depths(nodes: list[Node]) -> None:
    for node in nodes:
        deepest = 0
        for arg in node.args:
            if arg.depth > deepest:
                deepest = arg.depth
        node.depth = deepest + node.kind.depth


_small_results: list[tuple[Hashable, Callable[[], Node | None]]] = []


def note_small_result(node: Node, similarity_key: Hashable) -> None:
    """Note a node that is far smaller than what it reads. A few alike may wait, to share a pass."""
    if node.pointer or node.depth >= PER_BATCH or not automatic.enabled:
        return
    pending = [each for each in _small_results if (found := each[1]()) and found.pointer is None]
    _small_results[:] = *pending[-_MOST_SMALL_RESULTS:], (similarity_key, ref(node))
    if len(pending) >= _MOST_ALIKE:
        alike = [found for key, link in pending if key == similarity_key and (found := link())]
        if len(alike) < _MOST_ALIKE:
            return
        if _follows_from(node, alike):
            # The steps of a solver are one chain, which `shorten` cuts at better places.
            _small_results[:] = [each for each in _small_results if each[1]() not in alike]
        else:
            _evaluate_early([*alike, node])


def _follows_from(node: Node, earlier: list[Node]) -> bool:
    """Tell whether a node depends on all of some others, which come oldest first."""
    unvisited, known, oldest = [node], {node}, earlier[0].serial
    for each in unvisited:
        for arg in each.args:
            if arg.serial >= oldest and arg not in known:
                known.add(arg)
                unvisited.append(arg)
    return known.issuperset(earlier)


def evaluate_small_results() -> None:
    """Evaluate them all, before a write would have to keep a copy of what they read."""
    if _small_results:
        nodes = [node for _, link in _small_results if (node := link())]
        _small_results.clear()
        _evaluate_early(nodes)


def _evaluate_early(nodes: list[Node]) -> None:
    evaluate(nodes)
    for node in nodes:
        if (cell := node.owner()) is not None:
            move_scalar_to_host(cell)


def move_scalar_to_host(cell: Cell) -> None:
    """Let a scalar on the CPU have NumPy's, which is quicker and a tenth of the size of a node."""
    if cell._scalar and (node := cell._node) and node.device.eager_below > 1:
        cell._host = to_host(node)[0]
        cell._node = None


class PendingArrays:
    """The arrays whose values are pending, oldest first."""

    def __init__(self) -> None:
        self.cells: list[Callable[[], Cell | None]] = []
        self.limit = _MOST_PENDING
        """The length of `cells` at which `prune` is due."""
        self._low_water: dict[str, int] = {}

    def nodes(self) -> list[Node]:
        """Return their nodes, and forget the arrays that have gone or been evaluated."""
        with lock:
            return self._pending(0, len(self.cells))

    def since(self, serial: int) -> list[Node]:
        """Like `nodes`, for the latest arrays alone. Hold the lock."""
        count = len(self.cells)
        start = max(count - _MOST_RECENT, 0)
        return [node for node in self._pending(start, count) if node.serial > serial]

    def _pending(self, start: int, stop: int) -> list[Node]:
        # Other threads append without the lock, so only the part seen here is replaced.
        cells = [cell for link in self.cells[start:stop] if (cell := link()) is not None]
        pending = {node: None for cell in cells if (node := cell._node) and node.pointer is None}
        self.cells[start:stop] = [node.owner for node in pending]
        return [node for node in pending if node.depth < PER_BATCH]

    def prune(self) -> None:
        """Forget what has gone, and evaluate results that are smaller than their nodes."""
        nodes = self.nodes()
        self.limit = 2 * len(self.cells) + _MOST_PENDING
        if len(nodes) > _MOST_PENDING // 2 and automatic.enabled:
            for node in nodes[:-_MOST_SMALL_RESULTS]:
                if node.size <= _FEW_ELEMENTS:
                    _evaluate_early([node])
            self.limit = 2 * len(self.nodes()) + _MOST_PENDING

    def limit_memory(self, device: Device) -> None:
        """If memory use has grown, evaluate the arrays that keep much dropped data alive."""
        in_use = device.pool.in_use
        low = self._low_water.get(device.name, 0)
        if in_use <= low:
            self._low_water[device.name] = in_use
            return
        has_grown = in_use - low >= max(_LEAST_GROWTH, low // 4)
        if (has_grown or device.pool.source.is_under_pressure(device)) and automatic.enabled:
            for node in self.nodes():
                if node.device is device and _dropped_bytes(node) > 1.5 * node.nbytes:
                    _evaluate_early([node])
            self._low_water[device.name] = device.pool.in_use


def _dropped_bytes(root: Node) -> int:
    """Return how much memory that no array has any more is read by a node."""
    with lock:
        memory = {node.pointer[0] for node in ancestry([root]) if node.pointer and node is not root}
        return sum(storage.nbytes for storage in memory if not _is_in_use(storage))


def _is_in_use(storage: Storage) -> bool:
    if storage.lease and storage.lease():
        return True
    readers = [link() for link in list(storage.readers.values())]
    return any(each and each.pointer == (storage, 0) and each.is_held() for each in readers)


pending_arrays = PendingArrays()
