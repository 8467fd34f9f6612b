"""Run the pending work behind some nodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from .._devices.base import Pointer
from .._devices.registry import lock
from .._devices.tracing import note
from .interpret import interpret, is_small
from .loops import copy
from .node import Node, ancestry, batches
from .walk import Walk, plans, walk

_CHEAP_DEPTH = 8


def evaluate(nodes: Iterable[Node]) -> None:
    """Start computing the nodes. Each is a load afterwards."""
    with lock:
        by_device: dict[str, dict[Node, None]] = {}
        for node in nodes:
            if node.storage is not None or (batches and node.size and varies(node)):
                continue
            if not node.size:
                node.become_load(node.device.pool.take(0))
            elif (
                node.size < node.device.eager_below
                and is_small(node)
                and (values := interpret(node)) is not None
            ):
                node.become_load(node.device.upload(values))
            else:
                by_device.setdefault(node.device.name, {})[node] = None
        for targets in by_device.values():
            run(list(targets))


def varies(root: Node) -> bool:
    """Tell whether a node stands for each item of a batch."""
    return any(node.tag.kind == "item" for node in ancestry([root]))


def require_stored(node: Node) -> None:
    if node.storage is None:
        raise ValueError(
            "this needs the values of an array that differs from item to item under vmap; "
            "use `where` in place of `if` or a mask"
        )


def dense_pointer(node: Node) -> Pointer:
    """Return where the node's values lie side by side. Hold the lock."""
    evaluate([node])
    require_stored(node)
    if node.tag.strides not in ((), (1,)):
        node = copy(node)
        evaluate([node])
    assert node.storage is not None
    return node.storage, node.offset


def to_host(node: Node) -> NDArray[Any]:
    """Return the node's values as a new flat NumPy array."""
    with lock:
        return node.device.download(dense_pointer(node), node.size, node.dtype)


def small_values(node: Node) -> NDArray[Any]:
    """Like `to_host`, for a node that `is_small` and that no array holds."""
    values = interpret(node)
    return to_host(node) if values is None else values


def prepared_walk(targets: list[Node]) -> Walk:
    """Walk the graph, with the arrays that would otherwise be recomputed as further targets."""
    graph = walk(targets)
    if graph.is_seen and (extra := _worth_keeping(targets)):
        return walk(targets + extra)
    return graph


def _worth_keeping(targets: list[Node]) -> list[Node]:
    """Return the user's arrays that repeat work which an earlier kernel did not store.

    The first time, an array is left unstored, because most are temporaries of a function that has
    not returned yet.
    """
    kept, repeating, asked = [], set(), set(targets)
    inputs: dict[Node, int] = {}
    for node in ancestry(targets):
        operands = node.operands()
        if node.storage is not None:
            shape, strides = node.tag.shape, node.tag.strides
            inputs[node] = node.size if all(strides) else max(shape, default=1)
            continue
        inputs[node] = max((inputs[each] for each in operands), default=0)
        if not (node.seen or any(each in repeating for each in operands)):
            continue
        if not node.is_held():
            repeating.add(node)
        elif node not in asked and (node.size <= inputs[node] or node.depth > _CHEAP_DEPTH):
            kept.append(node)
    return kept


def run(targets: list[Node], destination: Pointer | None = None) -> None:
    """Launch the kernels for pending nodes of one device. A write node goes to `destination`."""
    device = targets[0].device
    graph = prepared_walk(targets)
    nodes, scalars, take = graph.nodes, graph.scalars, device.pool.take
    stages = plans.get(graph.key)
    if stages is None:
        # The planner and the compiler are imported only once they are needed.
        from .plan import prepare

        if any(map(varies, targets)):
            raise ValueError(
                "an array that was made under vmap is used after it; return it instead"
            )
        stages = plans.put(graph.key, prepare(graph))
    for stage in stages:
        pointers: list[Pointer | None] = []
        results = []
        for position in stage.pointers:
            node = nodes[position]
            if node.storage is not None:
                pointers.append((node.storage, node.offset))
            elif node.tag.kind == "write":
                pointers.append(destination)
            else:
                storage = take(node.size * node.dtype.itemsize)
                results.append((node, storage))
                pointers.append((storage, 0))
        if device.order:
            for pointer in filter(None, pointers):
                device.order.use(pointer[0], writes=pointer is destination)
        pointers.append((take(stage.scratch_bytes), 0) if stage.scratch_bytes else None)
        constants = b"".join(map(scalars.__getitem__, stage.scalars))
        for width, integers in stage.launches:
            note("launches", stage.name)
            device.launch(stage.function, width, pointers, constants + integers)
        for node, storage in results:
            node.become_load(storage)
        # Letting go here frees each intermediate as soon as its last reader has run.
        for position in stage.finished:
            node = nodes[position]
            node.seen = node.storage is None
            nodes[position] = None
