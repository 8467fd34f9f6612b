"""Add up the gradients that reach each node from its readers.

A reader of a part, such as `u[1:]`, gives a gradient for that part alone.

| The part | Its gradient |
|---|---|
| is broadcast, reversed or transposed | is first summed, reversed or transposed back |
| is a large box | is padded with zeros and stays pending, so a stencil's terms share a kernel |
| is anything else | is added in place, so a loop over rows takes no longer backwards |

Constant factors wait beside their array. So the terms of a stencil are collected, and all read the
one gradient that is in memory:

    v = 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])    ->    0.2 * (pad(g) + pad(g)) - 0.4 * pad(g)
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
_LARGEST_FACTOR = 1024
"""A larger or smaller one does not wait, lest its array overflow where the gradient does not."""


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


def written_box(node: Node) -> BoxUpdate | None:
    """Return a node as a `large_box`, if it is a plain write to one."""
    kind = node.kind
    if type(kind) is not Update or kind.dtype != node.dtype or len(node.args) != 2:
        return None
    return large_box(node, kind.shape, kind.strides, kind.offset // kind.dtype.itemsize)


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


class _Terms(NamedTuple):
    """Multiples of one array, each in a box of a node or, for None, in all of it."""

    array: Array
    factors: dict[BoxUpdate | None, float]


def scaled(array: Array, factor: float) -> Array:
    return array if factor == 1 else -array if factor == -1 else array * factor


def may_wait(factor: float) -> bool:
    return 1 / _LARGEST_FACTOR <= abs(factor) <= _LARGEST_FACTOR


def _plus(total: Array | None, array: Array, factor: float) -> Array:
    if total is None:
        return scaled(array, factor)
    return total - array if factor == -1 else total + scaled(array, factor)


def _padded(array: Array, box: BoxUpdate | None, whole: Node) -> Array:
    if box is None:
        return array
    zeros = fill(0, whole.dtype, whole.size, whole.device)
    return cells.wrap(make(box, zeros, cells.read(array)), (whole.size,))


class Cotangents:
    """The gradient so far of each node, as a flat array. Strides and offsets count elements."""

    def __init__(self) -> None:
        self._totals: dict[Node, Array] = {}
        self._own: set[Node] = set()
        """The nodes whose totals nothing else refers to, and so may be written to."""
        self._terms: dict[Node, _Terms] = {}
        """What has yet to be added to the totals."""
        self._in_boxes: list[Node] = []
        self.gates: dict[Node, Array] = {}
        """See `gaps`. A gate holds until more is added to its node's total."""

    def __contains__(self, node: Node) -> bool:
        return node in self._totals or node in self._terms

    def pop(self, node: Node) -> Array:
        self._collect(node)
        self._own.discard(node)
        self.gates.pop(node, None)
        return self._totals.pop(node)

    def pop_scaled(self, node: Node) -> tuple[Array, float]:
        """Return an array, and the factor that makes it the gradient."""
        if node in self._totals or self._terms[node].factors.keys() != {None}:
            return self.pop(node), 1
        self.gates.pop(node, None)
        array, factors = self._terms.pop(node)
        return array, factors[None]

    def get(self, node: Node) -> Array:
        self._collect(node)
        return self._totals[node]

    def _collect(self, node: Node) -> None:
        if (terms := self._terms.pop(node, None)) is None:
            return
        sums: dict[float, Array] = {}
        for box, factor in terms.factors.items():
            padded = _padded(terms.array, box, node)
            sums[abs(factor)] = _plus(sums.get(abs(factor)), padded, -1 if factor < 0 else 1)
        for factor, each in sums.items():
            self._totals[node] = _plus(self._totals.get(node), each, factor)
        if self._totals[node] is not terms.array:
            self._own.add(node)

    def collect_boxes(self) -> None:
        """Add up the boxes so far. In a loop, they would keep their array until the next turn."""
        while self._in_boxes:
            self._collect(self._in_boxes.pop())

    def move(self, source: Node, target: Node) -> None:
        self._collect(source)
        is_own = source in self._own
        self.add(target, self.pop(source), is_own)

    def final(self, node: Node) -> Array:
        """Like `pop`, for a node that no gradient may have reached."""
        if node in self:
            return self.pop(node)
        return full(node.size, 0, node.dtype, device=node.device)

    def to_change(self, node: Node) -> Array:
        """Return the total as a base that may be written to."""
        self._collect(node)
        self.gates.pop(node, None)
        if node not in self._own:
            self._totals[node] = self.pop(node).copy() if node in self else self.final(node)
            self._own.add(node)
        return self._totals[node]

    def add(self, node: Node, gradient: Array, is_own: bool = False, factor: float = 1) -> None:
        """Add a gradient for all of a node's elements. If it `is_own`, it is handed over."""
        if gradient._dtype != node.dtype:
            gradient, factor = scaled(gradient, factor), 1
            gradient = gradient if node.dtype.kind == "c" else gradient.real
            gradient, is_own = gradient.astype(node.dtype), False
        if gradient._shape != (node.size,):
            gradient = gradient.reshape(node.size)
        terms = self._terms.get(node)
        if terms.array is gradient if terms else not (is_own or node in self._totals):
            self._add_term(node, gradient, None, factor)
            return
        self._collect(node)
        self.gates.pop(node, None)
        self._totals[node] = total = _plus(self._totals.get(node), gradient, factor)
        if (is_own or total is not gradient) and total._base is None:
            self._own.add(node)

    def _add_term(self, node: Node, array: Array, box: BoxUpdate | None, factor: float) -> None:
        self.gates.pop(node, None)
        if node in self._terms and self._terms[node].array is not array:
            self._collect(node)
        factors = self._terms.setdefault(node, _Terms(array, {})).factors
        factors[box] = factors.get(box, 0) + factor
        if box:
            self._in_boxes.append(node)

    def add_to_part(
        self, node: Node, given: Array, shape: Shape, strides: Shape, offset: int, factor: float = 1
    ) -> None:
        if not given.size:
            return
        shape, strides = coalesce(shape, strides)
        how, gradient = _arrangement(shape, strides), given.reshape(shape)
        if how.summed:
            gradient = gradient.sum(how.summed)
        if how.flips:
            gradient = gradient[how.flips]
        if how.order:
            gradient = gradient.transpose(how.order)
        shape, strides, offset = how.shape, how.strides, offset + how.skip
        if how.overlapping is not None:
            self._add_to_windows(node, scaled(gradient, factor), how, offset)
        elif gradient.size == node.size:
            self.add(node, gradient, factor=factor)
        elif box := large_box(node, shape, strides, offset):
            is_as_given = not (how.summed or how.flips or how.order)
            self._add_term(node, given if is_as_given else gradient, box, factor)
        else:
            part = part_of(self.to_change(node), shape or (1,), strides or (1,), offset)
            part += scaled(gradient, factor).reshape(part._shape)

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
