"""The plan cache: from the structure of a graph to a ready list of launches."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._graph.node import Node
from .._graph.walk import Shortcut, shortcut, walk
from .._runtime.kernel_cache import Memo
from .._schedule.shifted_loads import Arrangement, families

_USES_FOR_A_SHORTCUT = 8
_MOST_SHORTCUTS = 4


class Call(NamedTuple):
    """A kernel that is ready to launch. Nodes and scalars are given by their place in the walk."""

    name: str
    function: Any
    pointers: list[int]
    scalars: list[int]
    scratch_bytes: int
    launches: list[tuple[int, bytes]]
    finished: list[int]
    """The nodes that no later call needs."""


class Launches(NamedTuple):
    calls: list[Call]
    passing: list[int]
    """The steps of a stencil that are never stored."""


@dataclass(eq=False)
class Plan:
    families: list[list[int]]
    """The loads that may be slices of one array."""
    variants: dict[tuple[Arrangement, bool], Launches] = field(default_factory=dict)
    """For each way in which the slices lie, and with the steps of a stencil joined or not."""
    uses: int = 0
    follow: Shortcut | None = None
    patterns: set[tuple[int, ...]] = field(default_factory=set)
    """The choices of passing steps that arrays held, and that got a plan of their own.

    For all others, every step is stored.
    """


plans: Memo[Plan] = Memo(512)
_guesses: Memo[list[tuple[Shortcut, Plan]]] = Memo(128)


def look_up(targets: list[Node]) -> tuple[list[Any], list[bytes], bool, Plan]:
    """Return the nodes and scalars of a graph's walk, its `is_seen`, and its plan."""
    root = targets[0]
    hint = root.device.name, len(targets), root.tag.kind, root.depth, root.size
    guesses = _guesses.get(hint) or ()
    for follow, guess in guesses:
        if found := follow(targets):
            return *found, guess
    graph = walk(targets)
    plan = plans.get(graph.key)
    if plan is None:
        plan = plans.put(graph.key, Plan(families(graph.nodes) if root.device.is_gpu else []))
    else:
        plan.uses += 1
        if not plan.uses % _USES_FOR_A_SHORTCUT:
            plan.follow = plan.follow or shortcut(graph)
            _guesses.put(hint, [(plan.follow, plan), *guesses][:_MOST_SHORTCUTS])
    return graph.nodes, graph.scalars, graph.is_seen, plan
