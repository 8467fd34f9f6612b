"""Keep the steps of a loop from being in memory all at once.

    for _ in range(50):
        u = step(u)
        frames.append(u[::4, ::4] * 2)

The planner computes each value as late as it can, so all fifty `u` would wait for the frames. Such
a graph is run a few steps at a time, each with what the program computed up to there.
"""

from __future__ import annotations

from .._graph.node import Node, by_serial
from .._graph.walk import Walk
from .._schedule.cut_points import CutPoints

LEAST_BYTES = 64 << 20
"""Steps that take less than this together may as well wait."""
_STEPS_AT_A_TIME = 4
_SHRINKAGE = 4
"""A history of results that are not this much smaller takes about as much memory as the steps."""


def first_steps(graph: Walk) -> list[int]:
    """Return the places of the nodes that are better computed before the rest, if there are any."""
    is_short = len(graph.nodes) <= 4 * _STEPS_AT_A_TIME
    if is_short or sum(node.nbytes for node in graph.nodes) < LEAST_BYTES:
        return []
    nodes = graph.copied()
    program = sorted((node for node in nodes if node.pointer is None), key=by_serial)
    steps = _summarised_steps(program)
    if len(steps) <= 2 * _STEPS_AT_A_TIME or sum(step.nbytes for step in steps) < LEAST_BYTES:
        return []
    first, last = (program.index(step) for step in steps[_STEPS_AT_A_TIME - 1 :][:2])
    points = CutPoints(program)
    cut = points.best(range(first, last))
    due = set(nodes[: graph.target_count]).intersection(program[: cut + 1])
    due.update(points.live_after(cut))
    return [at for at, node in enumerate(nodes) if node in due]


def _summarised_steps(program: list[Node]) -> list[Node]:
    """Return the nodes that lead to a small result and, by another way, to later such nodes."""
    summarised, leading_on = set[Node](), set[Node]()
    for node in reversed(program):
        for arg in node.args:
            if node in leading_on or node in summarised:
                leading_on.add(arg)
            elif arg.size >= _SHRINKAGE * node.size:
                summarised.add(arg)
    return [node for node in program if node in summarised and node in leading_on]
