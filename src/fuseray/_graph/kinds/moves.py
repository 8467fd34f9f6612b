"""Nodes that put their operands' elements in other places.

In a kernel they cost only index arithmetic. Most see an operand as having three axes, (outer,
length, inner), and work along the middle one.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._codegen.ir import DType
from ..._codegen.maths.conversion import select
from ..index_arithmetic import Sum, ravel
from ..layout import Shape, coalesce, reach
from ..node import Element, KernelBody, Kind, Lowered, Node, lock, make
from .loads import ALIGNMENT, Layout, Load, load, load_kind, strided
from .sources import Fill


@dataclass(eq=False)
class View(Kind):
    """Takes evenly spaced elements of a pending node. Those of a stored one are a `Load`."""

    shape: Shape
    strides: Shape
    offset: int

    is_move = True

    @property
    def slots(self) -> int:
        return 3

    def result(self, *operands: Node) -> tuple[DType, int]:
        return operands[0].dtype, prod(self.shape)

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        at = kernel.indices.strided(index, self.shape, self.strides, self.offset)
        return (yield Element(node.args[0], at, guards))

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        offset = self.offset * node.dtype.itemsize
        return strided(operands[0], node.dtype, self.shape, self.strides, offset)

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        (source,), offset = operands, self.offset * node.dtype.itemsize
        shape, strides = (count, *self.shape), (source.size // count, *self.strides)
        return view(source, load_kind(node.dtype, shape, strides, not offset % ALIGNMENT), offset)

    def is_in_bounds(self, node: Node) -> bool:
        low, high = reach(self.shape, self.strides)
        return not node.size or (self.offset + low >= 0 and self.offset + high <= node.args[0].size)


@dataclass(eq=False)
class Reinterpret(Kind):
    """The bytes of its operand as another dtype, for which that has to be in memory."""

    dtype: DType

    fuses = False

    def result(self, *operands: Node) -> tuple[DType, int]:
        return self.dtype, operands[0].nbytes // self.dtype.itemsize

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        if operands[0].nbytes // count % self.dtype.itemsize:
            raise ValueError(f"vmap: the bytes of each item do not make whole {self.dtype}s")
        return make(self, *operands)


def view(source: Node, chosen: Load, offset: int) -> Node:
    """Return the elements that would lie like this if the source were dense in memory."""
    dtype = chosen.dtype
    if chosen.size == source.size and chosen.is_dense and not offset and dtype == source.dtype:
        return source
    if source.pointer:
        # Another thread may be moving the source out of the way of a write.
        with lock:
            layout: Any = source.kind
            if layout.is_dense and layout.aligned:
                storage, start = source.pointer
                return load(chosen, (storage, start + offset), source.device)
    if dtype != source.dtype:
        source = make(Reinterpret(dtype), source)
    elif type(source.kind) is Fill:
        return make(Fill(dtype, chosen.size), constants=source.constants, device=source.device)
    return make(View(chosen.shape, chosen.strides, offset // dtype.itemsize), source)


def different_elements(node: Node) -> int:
    """Return the size of a node, without the repeats of a broadcast."""
    if isinstance(kind := node.kind, Layout | View):
        return prod(n for n, stride in zip(kind.shape, kind.strides, strict=True) if stride)
    return node.size


def repeated(node: Node, count: int) -> Node:
    """Return all of a node's elements, `count` times over."""
    with lock:
        if node.pointer and isinstance(kind := node.kind, Load):
            layout = coalesce((count, *kind.shape), (0, *kind.strides))
            return load(Load(node.dtype, *layout, kind.aligned), node.pointer, node.device)
    return view(node, load_kind(node.dtype, (count, node.size), (0, 1)), 0)


@dataclass(eq=False)
class Extend(Kind):
    """Shifts the middle axis, and continues it past its ends as `numpy.pad` does in `mode`."""

    outer: int
    length: int
    inner: int
    new_length: int
    shift: int
    mode: str

    is_move = True

    @property
    def slots(self) -> int:
        return 5

    def result(self, *operands: Node) -> tuple[DType, int]:
        return operands[0].dtype, self.outer * self.new_length * self.inner

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        outer, along, inner = kernel.indices.around(index, self.outer, self.new_length, self.inner)
        along = kernel.indices.fold(along.shifted(-self.shift), self.length, self.mode)
        at = ravel(outer, along, inner, self.length, self.inner)
        return (yield Element(node.args[0], at, guards))

    def picks(self) -> NDArray[Any]:
        """Return where each place of the new middle axis is in the old."""
        before, after = max(self.shift, 0), max(self.new_length - self.length - self.shift, 0)
        mode: Any = self.mode
        padded = np.pad(np.arange(self.length), (before, after), mode)
        return padded[before - self.shift :][: self.new_length]

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        return operands[0].reshape(self.outer, self.length, self.inner).take(self.picks(), axis=1)

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        rest = self.length, self.inner, self.new_length, self.shift, self.mode
        return make(Extend(count * self.outer, *rest), *operands)

    def operand_types(self, node: Node) -> list[tuple[DType, int]]:
        return [(node.dtype, self.outer * self.length * self.inner)]


@dataclass(eq=False)
class Concat(Kind):
    """Joins its operands along the middle axis."""

    outer: int
    lengths: tuple[int, ...]
    inner: int

    is_move = True

    @property
    def slots(self) -> int:
        return 3 * len(self.lengths)

    def result(self, *operands: Node) -> tuple[DType, int]:
        return operands[0].dtype, self.outer * sum(self.lengths) * self.inner

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        indices, result = kernel.indices, None
        outer, along, inner = indices.around(index, self.outer, sum(self.lengths), self.inner)
        for part, length in zip(node.args, self.lengths, strict=True):
            if not along.terms:
                if 0 <= along.constant < length:
                    at = ravel(outer, along, inner, length, self.inner)
                    return (yield Element(part, at, guards))
            elif (ends := indices.range_of(along))[0] < length and ends[1] >= 0:
                own, guard = indices.window(along, length)
                at = ravel(outer, own, inner, length, self.inner)
                value = yield Element(part, at, (*guards, guard))
                result = value if result is None else kernel.apply(select, guard, value, result)
            along = along.shifted(-length)
        assert result is not None
        return result

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([part.reshape(self.outer, -1) for part in operands], axis=1)

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        return make(Concat(count * self.outer, self.lengths, self.inner), *operands)

    def operand_types(self, node: Node) -> list[tuple[DType, int]]:
        return [(node.dtype, self.outer * length * self.inner) for length in self.lengths]


@dataclass(eq=False)
class Take(Kind):
    """Picks along the middle axis of its first operand, at the indices in its second.

    Both have a further leading axis of `items`. An index that is out of range is clipped.
    """

    items: int
    outer: int
    length: int
    inner: int
    picks: int

    def __post_init__(self) -> None:
        self.depth = 4

    @property
    def slots(self) -> int:
        return 2

    def result(self, *operands: Node) -> tuple[DType, int]:
        return operands[0].dtype, self.items * self.outer * self.picks * self.inner

    def lower(self, kernel: KernelBody, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        indices, (source, chosen) = kernel.indices, node.args
        outer, pick, inner = indices.around(index, self.items * self.outer, self.picks, self.inner)
        if self.items > 1:
            pick = ravel(indices.divmod(outer, self.outer)[0], pick, Sum(), self.picks, 1)
        along = indices.from_data((yield Element(chosen, pick, guards)), self.length, pick)
        return (yield Element(source, ravel(outer, along, inner, self.length, self.inner), guards))

    def with_numpy(self, node: Node, *operands: NDArray[Any]) -> NDArray[Any]:
        source = operands[0].reshape(self.items, self.outer, self.length, self.inner)
        if self.items == 1:
            return source.take(operands[1], axis=2, mode="clip")
        chosen = operands[1].reshape(self.items, 1, self.picks, 1).clip(0, self.length - 1)
        return np.take_along_axis(source, chosen, axis=2)

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        rest = self.outer, self.length, self.inner, self.picks
        return make(Take(count * self.items, *rest), *operands)

    def operand_types(self, node: Node) -> list[tuple[DType, int]]:
        source_size = self.items * self.outer * self.length * self.inner
        return [(node.dtype, source_size), (node.args[1].dtype, self.items * self.picks)]
