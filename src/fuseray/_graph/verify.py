"""Check the rules that every graph obeys. With `FUSERAY_VERIFY` set, each plan's graph is."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import Any

from .._codegen.ir import BOOL
from .._codegen.verify import VerificationError
from .kinds.elementwise import Elementwise
from .kinds.loads import Load
from .kinds.moves import Concat, Extend, Take, View
from .kinds.reductions import Reduce
from .kinds.updates import BoxUpdate, Store
from .layout import reach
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
    if isinstance(kind, Load) and node.pointer and node.size:
        (storage, offset), (low, high) = node.pointer, kind.extent
        if offset + low < 0 or offset + high > storage.nbytes:
            return "reads outside its storage"
    if isinstance(kind, View):
        low, high = reach(kind.shape, kind.strides)
        if node.size and (kind.offset + low < 0 or kind.offset + high > args[0].size):
            return "reads outside its operand"
    wanted = _operands_wanted(node)
    if wanted is not None and wanted != [(arg.dtype, arg.size) for arg in args]:
        return f"needs operands of the dtypes and sizes {wanted}"
    return None


def _operands_wanted(node: Node) -> list[tuple[Any, int]] | None:
    match node.kind:
        case Elementwise(op, is_constant):
            pairs = zip(op.given, is_constant, strict=True)
            return [(dtype, node.size) for dtype, skipped in pairs if not skipped]
        case Extend(outer, length, inner):
            return [(node.dtype, outer * length * inner)]
        case Concat(outer, lengths, inner):
            return [(node.dtype, outer * length * inner) for length in lengths]
        case Take(items, outer, length, inner, picks):
            return [
                (node.dtype, items * outer * length * inner),
                (node.args[1].dtype, items * picks),
            ]
        case Reduce(reducer, lengths):
            return [(reducer.dtype, prod(lengths))]
        case BoxUpdate(lengths=lengths):
            return [(node.dtype, node.size), (node.dtype, prod(lengths))]
        case Store():
            return [(node.dtype, node.size), (BOOL, node.size)][: len(node.args)]
    return None
