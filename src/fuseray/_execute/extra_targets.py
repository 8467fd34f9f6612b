"""Find the arrays that are better computed along with those that were asked for."""

from __future__ import annotations

from weakref import WeakSet

from .._graph.kinds.loads import Layout
from .._graph.kinds.reductions import ShortReduce
from .._graph.node import AT_ONCE, Node, ancestry, by_serial, lock
from .._graph.walk import Walk

_CHEAP_DEPTH = 8
_SUMMARY_SHRINKAGE = 32
stencil_fields: WeakSet[Node] = WeakSet()
"""The updates that were left pending as steps of a stencil. The lock guards it."""


def pending_stencil_steps(graph: Walk) -> list[Node]:
    """Return the arrays' pending stencil steps, which are all due when one is needed.

    Fields feed each other, so one that stayed behind would repeat the steps of the others.
    """
    with lock:
        held = [node for node in stencil_fields if node.pointer is None and node.is_held()]
    targets = graph.nodes[: graph.target_count]
    device = targets[0].device
    due = (node for node in held if node.device is device and node.depth < AT_ONCE)
    return sorted(set(due).difference(targets), key=by_serial)


def summaries(graph: Walk, largest: int) -> list[int]:
    """Return the places of fused reductions that cost next to nothing to store.

    One that an array holds is stored, since its next reader would repeat all the work behind it.
    """
    return [
        at
        for at, node in enumerate(graph.nodes[graph.target_count :], graph.target_count)
        if isinstance(node.kind, ShortReduce) and node.size * _SUMMARY_SHRINKAGE <= largest
    ]


def recomputed_arrays(graph: Walk) -> list[Node]:
    """Return the values of arrays that are better stored along with the targets.

    Those repeat work which an earlier kernel did not store. The first time an array is left
    unstored, as most are temporaries of a function that is still running.
    """
    seen, graph.seen = set(graph.seen), []
    kept, repeating = [], set[Node]()
    for node in sorted(graph.nodes[graph.target_count :], key=by_serial):
        if node in seen or not repeating.isdisjoint(node.args):
            if not node.is_held():
                repeating.add(node)
            elif node.depth > _CHEAP_DEPTH or node.size <= _largest_input(node):
                kept.append(node)
    return kept


def arrays_behind(mask: Node) -> list[Node]:
    """Return the pending values of arrays that a mask follows from, element by element.

    What a mask was made of is what it selects from next, which would repeat the work.
    """
    found, kept = [mask], list[Node]()
    with lock:
        for node in found:
            for arg in node.args if node.kind.is_elementwise else ():
                if arg.pointer is None and arg not in found and arg not in kept:
                    (kept if arg.is_held() else found).append(arg)
    return kept


def _largest_input(root: Node) -> int:
    """Return about how many different elements the largest load behind a node has."""
    layouts = (node.kind for node in ancestry([root]) if isinstance(node.kind, Layout))
    return max((x.size if all(x.strides) else max(x.shape, default=1) for x in layouts), default=0)
