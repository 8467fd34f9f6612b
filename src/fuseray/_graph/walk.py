"""The one walk over a graph that finds its launches in the plan cache."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._devices.kernel_cache import Memo
from .node import Node


class Walk(NamedTuple):
    """A graph laid out in an order that depends on its structure alone."""

    nodes: list[Any]
    scalars: list[bytes]
    key: tuple[Any, ...]
    target_count: int
    is_seen: bool
    """Whether an earlier kernel has computed one of the nodes without storing it."""


def walk(targets: list[Node]) -> Walk:
    nodes = list(targets)
    positions = {node: position for position, node in enumerate(nodes)}
    scalars = []
    key: list[Any] = [targets[0].device.name, len(targets)]
    is_seen = False
    for node in nodes:
        key.append(node.tag)
        if node.seen:
            is_seen = True
        for arg in node.args:
            if type(arg) is bytes:
                scalars.append(arg)
                key.append(None)
            elif arg in positions:
                key.append(positions[arg])
            else:
                positions[arg] = len(nodes)
                nodes.append(arg)
                key.append(-1)
    return Walk(nodes, scalars, tuple(key), len(targets), is_seen)


class Stage(NamedTuple):
    """A kernel that is ready to launch. Nodes and scalars are given by their place in the walk."""

    name: str
    function: Any
    pointers: list[int]
    scalars: list[int]
    scratch_bytes: int
    launches: list[tuple[int, bytes]]
    finished: list[int]
    """The nodes that no later stage needs."""


plans: Memo[list[Stage]] = Memo(512)
