"""A graph as text, one node a line: `%2: float64[100] = subtract(%0, %1)`."""

from __future__ import annotations

from collections.abc import Iterable

from .node import Node, ancestry


def format_graph(roots: Iterable[Node]) -> str:
    names = {node: f"%{number}" for number, node in enumerate(ancestry(roots))}
    lines = []
    for node, name in names.items():
        operands = node.kind.format_operands(node, [names[arg] for arg in node.args])
        lines.append(f"{name}: {node.dtype}[{node.size}] = {node.kind.name}({', '.join(operands)})")
    return "\n".join(lines)
