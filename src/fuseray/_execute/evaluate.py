"""Run the pending work behind some nodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from .._graph.node import Node, ancestry, batches
from .._graph.typed_ops import copy
from .._graph.walk import Walk, walk
from .._runtime.base import Pointer
from .._runtime.registry import lock
from .._runtime.tracing import note
from .._schedule.shifted_loads import arrangement
from .numpy_executor import interpret, is_small
from .plan_cache import Launches, Plan, look_up

_CHEAP_DEPTH = 8
_MOST_VARIANTS = 4


def evaluate(nodes: Iterable[Node]) -> None:
    """Start computing the nodes. Each is a load afterwards."""
    with lock:
        targets: list[Node] = []
        elsewhere = []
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
            elif targets and node.device is not targets[0].device:
                elsewhere.append(node)
            else:
                targets.append(node)
        if targets:
            run(list(dict.fromkeys(targets)) if len(targets) > 1 else targets)
        if elsewhere:
            evaluate(elsewhere)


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


def _launches(targets: list[Node], nodes: list[Node], plan: Plan, joins_steps: bool) -> Launches:
    variant = arrangement(nodes, plan.families) if plan.families else (), joins_steps
    if found := plan.variants.get(variant):
        return found
    if len(plan.variants) >= _MOST_VARIANTS:
        variant = (), joins_steps
    if variant not in plan.variants:
        # The planner and the compiler are imported only once they are needed.
        from .._schedule.passes import prepare

        if any(map(varies, targets)):
            raise ValueError(
                "an array that was made under vmap is used after it; return it instead"
            )
        plan.variants[variant] = prepare(walk(targets), *variant)
    return plan.variants[variant]


def run(targets: list[Node], destination: Pointer | None = None) -> None:
    """Launch the kernels for pending nodes of one device. A write node goes to `destination`."""
    nodes, scalars, is_seen, plan = look_up(targets)
    if is_seen and (extra := _worth_keeping(targets)):
        targets = targets + extra
        nodes, scalars, _, plan = look_up(targets)
    calls, passing = _launches(targets, nodes, plan, True)
    if passing and (held := tuple([at for at in passing if nodes[at].is_held()])):
        if joins_steps := held in plan.patterns or len(plan.patterns) < _MOST_VARIANTS:
            plan.patterns.add(held)
            targets = targets + [nodes[at] for at in held]
            nodes, scalars, _, plan = look_up(targets)
        calls, _ = _launches(targets, nodes, plan, joins_steps)
    device = targets[0].device
    take = device.pool.take
    for call in calls:
        pointers: list[Pointer | None] = []
        results = []
        for position in call.pointers:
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
        pointers.append((take(call.scratch_bytes), 0) if call.scratch_bytes else None)
        constants = b"".join(map(scalars.__getitem__, call.scalars))
        for width, integers in call.launches:
            note("launches", call.name)
            device.launch(call.function, width, pointers, constants + integers)
        for node, storage in results:
            node.become_load(storage)
        # Letting go here frees each intermediate as soon as its last reader has run.
        for position in call.finished:
            node = nodes[position]
            node.seen = node.storage is None
            nodes[position] = None
