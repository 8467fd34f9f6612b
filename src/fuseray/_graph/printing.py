"""A graph as text, one node a line."""

from __future__ import annotations

from collections.abc import Iterable

from .constants import unpack
from .kinds.elementwise import Elementwise
from .kinds.sources import Fill
from .node import Node, ancestry

_IN_THE_TYPE = ("dtype", "size")


def format_graph(roots: Iterable[Node]) -> str:
    names = {node: f"%{number}" for number, node in enumerate(ancestry(roots))}
    return "\n".join(
        f"{name}: {node.dtype}[{node.size}] = {node.kind.name}({', '.join(_operands(node, names))})"
        for node, name in names.items()
    )


def _operands(node: Node, names: dict[Node, str]) -> list[str]:
    kind = node.kind
    if isinstance(kind, Elementwise):
        return [
            str(unpack(node.constants, slot, dtype)) if arg is None else names[arg]
            for arg, slot, dtype in kind.operands(node.args)
        ]
    if isinstance(kind, Fill):
        return [str(unpack(node.constants, 0, node.dtype))]
    shown = [
        f"{key}={value}" for key, value in kind.parameters().items() if key not in _IN_THE_TYPE
    ]
    return [*map(names.__getitem__, node.args), *shown]
