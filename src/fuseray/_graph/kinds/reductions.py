"""Nodes that combine the elements along some axes into one."""

from __future__ import annotations

import itertools
import operator
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._codegen.ir import DType
from ..._codegen.reducers import Extreme, ExtremePosition, Product, Reducer
from ..index_arithmetic import Sum, ravel
from ..layout import Shape
from ..node import LARGE, SHORT_AXIS, Element, KernelBody, Kind, Lowered, Node, make

Axes: TypeAlias = tuple[tuple[int, bool], ...]
"""The length of each axis, and whether it is reduced."""

_TINY_AXIS = 4


@dataclass(eq=False)
class Reduce(Kind):
    """Is computed by a kernel's loops, and stored."""

    reducer: Reducer
    lengths: Shape
    reduced: tuple[bool, ...]

    def __post_init__(self) -> None:
        self.depth = 1
        self.axes: Axes = tuple(zip(self.lengths, self.reduced, strict=True))
        self.size = prod(length for length, is_reduced in self.axes if not is_reduced)

    def result(self, *operands: Node) -> tuple[DType, int]:
        return self.reducer.result_dtype, self.size

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        lowered = kernel.reduce(node, index)
        assert lowered is not None
        return lowered

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        order = sorted(range(len(self.axes)), key=self.reduced.__getitem__)
        arranged, reducer = operands[0].reshape(self.lengths).transpose(order), self.reducer
        # In contiguous rows, NumPy adds pairwise.
        rows = np.ascontiguousarray(arranged.reshape(self.size, -1))
        if isinstance(reducer, ExtremePosition):
            return rows.argmax(-1) if reducer.largest else rows.argmin(-1)
        if isinstance(reducer, Extreme):
            return rows.max(-1) if reducer.largest else rows.min(-1)
        return (np.prod if isinstance(reducer, Product) else np.sum)(rows, -1, reducer.dtype)

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        return make(reduction(self.reducer, ((count, False), *self.axes)), *operands)

    def operand_types(self, node: Node) -> list[tuple[DType, int]]:
        return [(self.reducer.dtype, prod(self.lengths))]


@dataclass(eq=False)
class ShortReduce(Reduce):
    """Reduces one short axis. That is written out, so the node fuses as element-wise work does."""

    @property
    def name(self) -> str:
        return "combine"

    @property
    def length(self) -> int:
        return self.lengths[self.reduced.index(True)]

    @property
    def inner(self) -> int:
        return prod(self.lengths[self.reduced.index(True) + 1 :])

    @property
    def cost(self) -> int:
        return self.length

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        looped = kernel.reduce(node, index)
        return self._written_out(kernel, node, index, guards) if looped is None else looped

    def _written_out(
        self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]
    ) -> Lowered:
        length, elements = operator.index(self.length), []
        kernel.write_out(length)
        outer, within = kernel.indices.divmod(index, self.inner)
        for along in range(length):
            at = ravel(outer, Sum(along), within, length, self.inner)
            elements.append((yield Element(node.args[0], at, guards)))
        return kernel.apply(self.reducer, *elements)


def reduction(reducer: Reducer, axes: Axes) -> Reduce:
    """Return the kind with the fewest axes that does this.

    The kind decides how a sum is rounded, so it depends on the shape alone and not on what fuses.
    """
    runs = itertools.groupby((axis for axis in axes if axis[0] != 1), operator.itemgetter(1))
    merged = [(prod(length for length, _ in run), is_reduced) for is_reduced, run in runs]
    lengths, flags = tuple(each for each, _ in merged), tuple(flag for _, flag in merged)
    limit = SHORT_AXIS if prod(lengths) >= LARGE else _TINY_AXIS
    is_short = sum(flags) == 1 < len(flags) and lengths[flags.index(True)] <= limit
    return (ShortReduce if is_short else Reduce)(reducer, lengths, flags)
