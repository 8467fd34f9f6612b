"""Nodes for a write to a part of an array, such as `u[1:-1] = v`.

An `Update` is the array's next value: the old one, with that part replaced. It can run in two ways.
In place, it becomes a `Store` of the part alone. If the part is a box, a `BoxUpdate` can instead
compute the whole of a new array, which leaves the old one as it is and fuses with what reads it.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._codegen.ir import BOOL, DType
from ..._codegen.maths.conversion import select
from ..._runtime.base import Pointer
from ..index_arithmetic import Sum, weighted
from ..layout import Shape, dense_strides
from ..node import Element, KernelBody, Kind, Lowered, Node, make
from .loads import Layout


@dataclass(eq=False)
class Update(Kind):
    """Its operands are the old array, the new elements, and perhaps a mask of those to write.

    The offset is in bytes. The dtype is that of the view that is written to.
    """

    dtype: DType
    shape: Shape
    strides: Shape
    offset: int

    fuses = False

    def result(self, *operands: Node) -> tuple[DType, int]:
        return operands[0].dtype, operands[0].size

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        shape, strides = (count, *self.shape), (node.nbytes // self.dtype.itemsize, *self.strides)
        return make(Update(self.dtype, shape, strides, self.offset), *operands)

    def as_box(self, size: int) -> BoxUpdate | None:
        """Return the same write as a box in a grid of `size` elements, if it is one."""
        axes = [each for each in zip(self.shape, self.strides, strict=True) if each[0] > 1]
        if not axes or axes[-1][1] != 1:
            return None
        grid, starts, rest = [], [], self.offset // self.dtype.itemsize
        for length, stride in axes:
            if stride <= 0 or size % stride:
                return None
            start, rest = divmod(rest, stride)
            if start + length > size // stride:
                return None
            grid.append(size // stride)
            starts.append(start)
            size = stride
        return BoxUpdate(tuple(grid), tuple(starts), tuple(length for length, _ in axes))

    def as_box_in(self, grid: Shape) -> BoxUpdate | None:
        """Like `as_box`, for a given grid, in which the box may be as thin as a row or a point."""
        pairs = [each for each in zip(self.strides, self.shape, strict=True) if each[1] > 1]
        steps = dense_strides(grid)
        if [step for step, _ in pairs] != [step for step in steps if step in dict(pairs)]:
            return None
        starts = tuple(map(int, np.unravel_index(self.offset // self.dtype.itemsize, grid)))
        lengths = tuple(dict(pairs).get(step, 1) for step in steps)
        fits = all(at + n <= most for at, n, most in zip(starts, lengths, grid, strict=True))
        return BoxUpdate(grid, starts, lengths) if fits else None


@dataclass(eq=False)
class Store(Layout):
    """Puts its operand into existing memory, where its second operand is true if it has one."""

    is_elementwise = True

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        return (yield Element(node.args[0], index, guards))

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        return operands[0]

    def operand_types(self, node: Node) -> list[tuple[DType, int]]:
        return [(node.dtype, node.size), (BOOL, node.size)][: len(node.args)]

    def write_with_numpy(self, pointer: Pointer, values: NDArray[Any], mask: Any = None) -> None:
        where = True if mask is None else mask.reshape(self.shape)
        np.copyto(self.in_numpy(pointer), values.reshape(self.shape), where=where)


@dataclass(eq=False)
class BoxUpdate(Kind):
    """The first operand, as a grid, with a box in it taken from the second."""

    grid: Shape
    starts: Shape
    lengths: Shape

    @property
    def name(self) -> str:
        return "update"

    @property
    def slots(self) -> int:
        return 3 * len(self.grid)

    def result(self, *operands: Node) -> tuple[DType, int]:
        return operands[0].dtype, prod(self.grid)

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        indices, (old, new) = kernel.indices, node.args
        within, tests = [], []
        for at, start, length in zip(
            indices.unravel(index, self.grid), self.starts, self.lengths, strict=True
        ):
            at = at.shifted(-start)
            low, high = indices.range_of(at)
            if high < 0 or low >= length:
                return (yield Element(old, index, guards))
            if low < 0 or high >= length:
                at, test = indices.window(at, length)
                tests.append(test)
            within.append(at)
        inside = yield Element(
            new, weighted(within, dense_strides(self.lengths)), (*guards, *tests)
        )
        if not tests:
            return inside
        is_outside = indices.outside(tests)
        outside = yield Element(old, index, (*guards, is_outside))
        return kernel.apply(select, is_outside, outside, inside)

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        updated = operands[0].reshape(self.grid).copy()
        box = (slice(at, at + n) for at, n in zip(self.starts, self.lengths, strict=True))
        updated[tuple(box)] = operands[1].reshape(self.lengths)
        return updated

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        kind = BoxUpdate((count, *self.grid), (0, *self.starts), (count, *self.lengths))
        return make(kind, *operands)

    def operand_types(self, node: Node) -> list[tuple[DType, int]]:
        return [(node.dtype, node.size), (node.dtype, prod(self.lengths))]
