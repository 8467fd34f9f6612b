"""What `vmap` does while its function runs.

The function works on stand-ins of one item's shape, and records a graph as usual. Wherever values
are needed, the graph is recorded once more with the batch as a leading axis.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from .._graph import typed_ops
from .._graph.node import Item, Node, ancestry, batches, make, serials
from . import cells, reductions
from .core import Array
from .creation import counting
from .elementwise import clip
from .gathers import take_between
from .joining import concatenate, extend
from .upper import provides
from .views import broadcast_to, restrided

Function = TypeVar("Function", bound=Callable[..., Any])


class Batch:
    def __init__(self, length: int) -> None:
        self.length, self._first_serial = length, next(serials)
        self.blanks: set[int] = set()
        """The serial numbers of nodes whose memory has not been written yet."""
        self._rows: WeakKeyDictionary[Node, Array] = WeakKeyDictionary()
        """For each node that differs from item to item, a matrix with a row for each."""

    def stand_in(self, whole: Array) -> Array:
        """Return an array that stands for each item along the first axis. It takes `whole` over."""
        return cells.wrap(self._item(whole), whole.shape[1:])

    def _item(self, whole: Array) -> Node:
        node = make(Item(), (), whole.dtype, math.prod(whole.shape[1:]), whole.device)
        self._rows[node] = whole.reshape(self.length, node.size)
        return node

    def varies(self, array: Array) -> bool:
        node = array._window()[0]._node
        return node is not None and any(each in self._rows for each in ancestry([node]))

    def whole(self, array: Array) -> Array:
        """Return the array's values for all items, not to be written to."""
        root = cells.read(array)
        for node in ancestry([root]):
            if node not in self._rows and any(each in self._rows for each in node.operands()):
                self._rows[node] = self._recorded(node).reshape(self.length, node.size)
        return self._rows_of(root).reshape(self.length, *array.shape)

    def for_kernel(
        self, arrays: Sequence[Array], written: Sequence[bool]
    ) -> tuple[list[Array], Callable[[], None]]:
        """Return the arrays for all items, and what to call once those marked have been written."""
        copies: dict[int, tuple[Array, Array]] = {}
        views = [
            self._to_write(x, copies) if flag else self.whole(x)
            for x, flag in zip(arrays, written, strict=True)
        ]

        def finish() -> None:
            for base, whole in copies.values():
                cells.hold(base, self._item(whole))

        return views, finish

    def _to_write(self, array: Array, copies: dict[int, tuple[Array, Array]]) -> Array:
        cells.check_writeable(array)
        base, strides, offset, _ = array._window()
        if base._node is None or base._node.serial < self._first_serial:
            raise ValueError("a function under vmap cannot write to an array from outside it")
        if id(base) not in copies:
            copies[id(base)] = base, self._writable_whole(base)
        whole, _, start, _ = copies[id(base)][1]._window()
        window = (whole, (base.nbytes // array.itemsize, *strides), start + offset, True)
        return cells.view_of(window, (self.length, *array.shape), array.dtype)

    def _writable_whole(self, base: Array) -> Array:
        assert base._node is not None
        if base._node.serial in self.blanks:
            return cells.allocate((self.length, *base.shape), base.dtype, base.device)
        is_own = (
            base._node.tag.kind == "item" and base._node in self._rows and cells.is_unread(base)
        )
        if is_own and (rows := self._rows[base._node]).flags.c_contiguous and rows.flags.writeable:
            return rows.reshape(self.length, *base.shape)
        return self.whole(base).copy()

    def _rows_of(self, node: Node) -> Array:
        if node in self._rows:
            return self._rows[node]
        return broadcast_to(
            cells.wrap(typed_ops.copy(node), (node.size,)), (self.length, node.size)
        )

    def _recorded(self, node: Node) -> Array:
        tag, count = node.tag, self.length
        first, *others = map(self._rows_of, node.operands())
        match tag.kind:
            case "view":
                rows = first.copy().view(node.dtype)
                shape, strides = (count, *tag.shape), (rows.shape[1], *tag.strides)
                return restrided(rows, shape, strides, tag.offset)
            case "extend":
                return extend(
                    first.reshape(count, *tag[:3]), 2, tag.shift, tag.new_length, tag.mode
                )
            case "concat":
                pairs = zip((first, *others), tag.lengths, strict=True)
                return concatenate(
                    [x.reshape(count, tag.outer, n * tag.inner) for x, n in pairs], 2
                )
            case "take":
                source = first.reshape(count, *tag[:3]).swapaxes(0, 1)
                starts = counting(count, node.device)[:, None] * tag.length
                return take_between(
                    source, clip(others[0], 0, tag.length - 1) + starts, 1, 3
                ).swapaxes(0, 1)
            case "reduce" | "combine":
                axes = [at for at, (_, reduced) in enumerate(tag.axes, 1) if reduced]
                lines = first.reshape(count, *(length for length, _ in tag.axes))
                return reductions.reduce(lines, tag.reducer, axes, False)
        args = [cells.read(self._rows_of(x)) if isinstance(x, Node) else x for x in node.args]
        return cells.wrap(typed_ops.apply(tag, tuple(args)), (count, node.size))


def innermost(arrays: Sequence[Any]) -> Batch | None:
    """Return the innermost running batch in which one of the arrays differs from item to item."""
    for batch in reversed(batches):
        if any(isinstance(each, Array) and batch.varies(each) for each in arrays):
            return cast(Batch, batch)
    return None


@provides
def differs_in_batch(array: Array) -> bool:
    return innermost([array]) is not None


@provides
def in_all_items(array: Array) -> Array:
    """Return the array with the axes of any batches before its own, for a check of its values."""
    while batches and (batch := innermost([array])):
        array = batch.whole(array)
    return array


@provides
def assign_in_batch(target: Array, value: Node) -> bool:
    """Do an assignment if either side differs from item to item, and tell whether that is so."""
    item = cells.wrap(typed_ops.copy(value), target.shape)
    if not (batch := innermost([target, item])):
        return False
    (view, values), finish = batch.for_kernel([target, item], [True, False])
    view[...] = values
    finish()
    return True


def over_leading_axes(function: Function) -> Function:
    """Let `vmap` through a function whose arrays, given by position, share their leading axes."""

    @functools.wraps(function)
    def wrapped(*args: Any, **options: Any) -> Any:
        if not batches or not (batch := innermost(args)):
            return function(*args, **options)
        found = wrapped(*(batch.whole(x) if isinstance(x, Array) else x for x in args), **options)
        return (
            tuple(map(batch.stand_in, found)) if isinstance(found, tuple) else batch.stand_in(found)
        )

    return cast(Function, wrapped)
