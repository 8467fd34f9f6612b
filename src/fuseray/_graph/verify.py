"""Check the rules that every graph obeys. With `FUSERAY_VERIFY` set, each plan's graph is."""

from __future__ import annotations

from collections.abc import Iterable

from .._codegen.verify import VerificationError
from .kinds.loads import Load
from .node import Node, ancestry
from .printing import format_graph


def verify_graph(targets: Iterable[Node]) -> None:
    """Raise an error that shows the graph, if fuseray has recorded what makes no sense."""
    nodes = ancestry(targets)
    for number, node in enumerate(nodes):
        if fault := _fault(node):
            raise VerificationError(
                f"fuseray made a bad graph: %{number} {fault}\n{format_graph(nodes)}"
            )


def _fault(node: Node) -> str | None:
    kind, args = node.kind, node.args
    if isinstance(kind, Load) != (node.pointer is not None):
        return "is a load with no pointer, or the other way round"
    if any(arg.serial >= node.serial or arg.device is not node.device for arg in args):
        return "has an operand that is newer, or on another device"
    if kind.result(*args) != (node.dtype, node.size):
        return "breaks its shape rule"
    if not kind.is_in_bounds(node):
        return "reads outside its operand or its memory"
    wanted = kind.operand_types(node)
    if wanted is not None and wanted != [(arg.dtype, arg.size) for arg in args]:
        return f"needs the operands {', '.join(f'{dtype}[{size}]' for dtype, size in wanted)}"
    return None
