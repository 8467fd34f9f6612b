"""Add up the gradients that reach each node from its readers.

A reader of a part, such as `u[1:]`, gives a gradient for that part alone.

| The part | Its gradient |
|---|---|
| is broadcast, reversed or transposed | is first summed, reversed or transposed back |
| is a large box | is padded with zeros and stays pending, so a stencil's terms share a kernel |
| is anything else | is added in place, so a loop over rows takes no longer backwards |
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from ..._array import Array, cells
from ..._array.creation import counting, full
from ..._graph.kinds.moves import View
from ..._graph.kinds.sources import fill
from ..._graph.kinds.updates import BoxUpdate, Update
from ..._graph.layout import Shape, coalesce
from ..._graph.node import Node, make
from ..._numpy.indexing.scatters import update

_LEAST_SHARE = 0.4
"""Of an array that a box has to cover, to be worth a pass over all of it."""
_MOST_SHIFTS = 128


class _Arrangement(NamedTuple):
    """How to bring a part's elements into the order in which they lie in memory."""

    summed: Shape
    flips: tuple[slice, ...] | None
    order: Shape | None
    shape: Shape
    strides: Shape
    skip: int
    overlapping: int | None
    """An axis along which the part visits elements again, as sliding windows do."""


@lru_cache(4096)
def _arrangement(shape: Shape, strides: Shape) -> _Arrangement:
    summed = tuple(axis for axis, stride in enumerate(strides) if not stride)
    kept = [(n, stride) for n, stride in zip(shape, strides, strict=True) if stride]
    flips = tuple(slice(None, None, -1 if stride < 0 else 1) for _, stride in kept)
    skip = sum((n - 1) * stride for n, stride in kept if stride < 0)
    order = sorted(range(len(kept)), key=lambda axis: -abs(kept[axis][1]))
    lengths, steps = tuple(kept[x][0] for x in order), tuple(abs(kept[x][1]) for x in order)
    span, overlapping = 1, None
    for axis in reversed(range(len(kept))):
        if steps[axis] < span:
            overlapping = min(range(axis, len(kept)), key=lengths.__getitem__)
            break
        span += (lengths[axis] - 1) * steps[axis]
    if overlapping is None:
        lengths, steps = coalesce(lengths, steps)
    turned = None if order == sorted(order) else tuple(order)
    return _Arrangement(summed, flips if skip else None, turned, lengths, steps, skip, overlapping)


def large_box(whole: Node, shape: Shape, strides: Shape, offset: int) -> BoxUpdate | None:
    """Return a part as a box, if it is better handled along with all the rest."""
    if whole.size < whole.device.eager_below or prod(shape) < _LEAST_SHARE * whole.size:
        return None
    return Update(whole.dtype, shape, strides, offset * whole.dtype.itemsize).as_box(whole.size)


def changes_its_part(node: Node) -> bool:
    """Tell whether a node is a write like `u[part] += v`, with any operation of two arrays."""
    (old, new, *masks), kind = node.args, node.kind
    if masks or type(kind) is not Update or not new.kind.is_elementwise or len(new.args) != 2:
        return False
    if type(read := new.args[0].kind) is not View or new.args[0].args[0] is not old:
        return False
    written = *coalesce(kind.shape, kind.strides), kind.offset // kind.dtype.itemsize
    is_plain = new.dtype == old.dtype == kind.dtype and not new.constants
    return is_plain and (read.shape, read.strides, read.offset) == written


class Cotangents:
    """The gradient so far of each node, as a flat array. Strides and offsets count elements."""

    def __init__(self) -> None:
        self._totals: dict[Node, Array] = {}
        self._own: set[Node] = set()
        """The nodes whose totals nothing else refers to, and so may be written to."""

    def __contains__(self, node: Node) -> bool:
        return node in self._totals

    def pop(self, node: Node) -> Array:
        self._own.discard(node)
        return self._totals.pop(node)

    def get(self, node: Node) -> Array:
        return self._totals[node]

    def move(self, source: Node, target: Node) -> None:
        is_own = source in self._own
        self.add(target, self.pop(source), is_own)

    def final(self, node: Node) -> Array:
        """Like `pop`, for a node that no gradient may have reached."""
        if node in self._totals:
            return self.pop(node)
        return full(node.size, 0, node.dtype, device=node.device)

    def to_change(self, node: Node) -> Array:
        """Return the total as a base that may be written to."""
        if node not in self._own:
            self._totals[node] = self.pop(node).copy() if node in self else self.final(node)
            self._own.add(node)
        return self._totals[node]

    def add(self, node: Node, gradient: Array, is_own: bool = False) -> None:
        """Add a gradient for all of a node's elements. If it `is_own`, it is handed over."""
        if gradient._dtype != node.dtype:
            gradient = gradient if node.dtype.kind == "c" else gradient.real
            gradient, is_own = gradient.astype(node.dtype), False
        if gradient._shape != (node.size,):
            gradient = gradient.reshape(node.size)
        if (total := self._totals.get(node)) is not None:
            gradient, is_own = total + gradient, True
        self._totals[node] = gradient
        if is_own and gradient._base is None:
            self._own.add(node)

    def add_to_part(
        self, node: Node, gradient: Array, shape: Shape, strides: Shape, offset: int
    ) -> None:
        if not gradient.size:
            return
        shape, strides = coalesce(shape, strides)
        how, gradient = _arrangement(shape, strides), gradient.reshape(shape)
        if how.summed:
            gradient = gradient.sum(how.summed)
        if how.flips:
            gradient = gradient[how.flips]
        if how.order:
            gradient = gradient.transpose(how.order)
        shape, strides, offset = how.shape, how.strides, offset + how.skip
        if how.overlapping is not None:
            self._add_to_windows(node, gradient, how, offset)
        elif gradient.size == node.size:
            self.add(node, gradient)
        elif box := large_box(node, shape, strides, offset):
            zeros = fill(0, node.dtype, node.size, node.device)
            padded = cells.wrap(make(box, zeros, cells.read(gradient)), (node.size,))
            self.add(node, padded, is_own=True)
        else:
            part = part_of(self.to_change(node), shape or (1,), strides or (1,), offset)
            part += gradient.reshape(part._shape)

    def _add_to_windows(self, node: Node, gradient: Array, how: _Arrangement, offset: int) -> None:
        axis, shape, strides = how.overlapping or 0, how.shape, how.strides
        if shape[axis] > _MOST_SHIFTS:
            self.add_at(node, gradient, offsets_of(gradient, strides) + offset)
            return
        rest = (*shape[:axis], *shape[axis + 1 :]), (*strides[:axis], *strides[axis + 1 :])
        cells.compute_now([gradient])
        for at in range(shape[axis]):
            part = gradient[(*[slice(None)] * axis, at, ...)]
            self.add_to_part(node, part, *rest, offset + at * strides[axis])

    def add_at(self, node: Node, gradient: Array, offsets: Array) -> None:
        """Add each element of a gradient at its offset, in an order that is the same every time."""
        if gradient.size:
            update(self.to_change(node), offsets.ravel(), gradient.ravel(), "add", node.dtype)


def part_of(whole: Array, shape: Shape, strides: Shape, offset: int) -> Array:
    window = whole, strides, offset * whole._dtype.itemsize, True
    return cells.view_of(window, shape, whole._dtype)


def offsets_of(like: Array, strides: Sequence[int]) -> Array:
    """Return where each element of an array of this shape would lie with these strides."""
    offsets = full((), 0, np.int64, device=like._device)
    for length, stride in zip(like._shape, strides, strict=True):
        offsets = offsets[..., None] + counting(length, like._device, 0, stride)
    return offsets
