"""An operation of the table in `ops.py`, applied to each element."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from numpy.typing import NDArray

from ..._codegen.ir import DType
from ..constants import slot_count, unpack
from ..host_ufuncs import host_function
from ..index_arithmetic import Sum
from ..node import Element, KernelBody, Kind, Lowered, Node, make
from ..ops import OPS
from ..typed_ops import Loop, resolve

_MOST_DEPTH = 24


@dataclass(eq=False)
class Elementwise(Kind):
    """Its operands are nodes of one size, or constants where `is_constant` says so."""

    op: Loop
    is_constant: tuple[bool, ...]

    is_elementwise = True

    def __post_init__(self) -> None:
        self.dtype, self.depth = self.op.dtype, min(self.op.cost, _MOST_DEPTH)

    @property
    def name(self) -> str:
        return self.op.op.name

    @property
    def cost(self) -> int:
        return self.op.cost

    def result(self, *operands: Node) -> tuple[DType, int]:
        return self.dtype, operands[0].size

    def operands(self, nodes: Sequence[Any]) -> Iterator[tuple[Any, int, DType]]:
        """Yield each operand's node or None, a constant's slot, and the dtype it is used in."""
        remaining, slot = iter(nodes), 0
        for is_constant, dtype in zip(self.is_constant, self.op.inputs, strict=True):
            yield None if is_constant else next(remaining), slot, dtype
            slot += is_constant * slot_count(dtype)

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        steps = []
        for arg, slot, dtype in self.operands(node.args):
            if arg is None:
                steps.append(kernel.constant(node, slot, dtype))
            else:
                steps.append((yield Element(arg, index, guards)))
        return kernel.apply(self.op, *steps)

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        given = [
            unpack(node.constants, slot, dtype) if values is None else values
            for values, slot, dtype in self.operands(operands)
        ]
        return host_function(_with_converted_constants(self.op, self.is_constant))(*given)

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        return make(self, *operands, constants=node.constants)

    def operand_types(self, node: Node) -> list[tuple[DType, int]]:
        pairs = zip(self.op.given, self.is_constant, strict=True)
        return [(dtype, node.size) for dtype, is_constant in pairs if not is_constant]

    def format_operands(self, node: Node, names: list[str]) -> list[str]:
        return [
            name or str(unpack(node.constants, slot, dtype))
            for name, slot, dtype in self.operands(names)
        ]


@cache
def _with_converted_constants(op: Loop, is_constant: tuple[bool, ...]) -> Loop:
    """A node keeps its constants in the dtypes in which they are used, not as they were given."""
    triples = zip(op.given, op.inputs, is_constant, strict=True)
    given = tuple(used if flag else own for own, used, flag in triples)
    return Loop(op.op, given, (*op.inputs, op.dtype)) if True in is_constant else op


def apply(op: Loop, *operands: Node | bytes) -> Node:
    """Return an element-wise node. At least one operand is a node, and the rest are constants."""
    nodes, constants, is_constant = [], b"", []
    for operand in operands:
        if isinstance(operand, bytes):
            constants += operand
        else:
            nodes.append(operand)
        is_constant.append(type(operand) is bytes)
    return make(Elementwise(op, tuple(is_constant)), *nodes, constants=constants)


def copy(node: Node, dtype: DType | None = None) -> Node:
    """Return a new node with the same values, converted to `dtype` if one is given."""
    return make(copying(node.dtype) if dtype is None else copying(node.dtype, dtype), node)


@cache
def copying(source: DType, *target: DType) -> Elementwise:
    return Elementwise(resolve(OPS["copy"], (source,), *target), (False,))


def cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype == dtype else copy(node, dtype)
