"""Gather and scatter by a mask, 64 elements at a time.

Their flags become the bits of an integer. With all set, whole vectors are copied. Otherwise a loop
visits the bits that are, so a sparse mask costs little, and a random one few wrong predictions.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...._codegen.ir import I64, Value, Variable, lane_bits, where
from . import arrays, calls, nests
from .elements import Elements
from .machine import PARALLEL_WORK, Machine
from .nests import Nest
from .sizes import LONGEST, Index
from .values import Array, Lane, Selection

_WORD, _SHARED_LENGTH = 64, 200_000

Move = Callable[[Elements, list[Lane], Lane], None]
"""Copies elements between an index of the mask and a place among the selected ones."""


def _ones(bits: Value) -> Value:
    return bits.apply("ctpop").to(I64)


def _each_word(
    nest: Nest, action: Callable[[list[Lane], Value, int], None], part: Any = None
) -> None:
    """Emit `action(index of the first flag, bits, how many there are at most)` in C's order."""
    m, (mask, *_), axis = nest.m, nest.arrays, len(nest.shape) - 1
    is_plain = not mask.data.is_pending and nest.strided_share(axis) == 0
    lanes = nest.lanes(axis)
    if is_plain and nests.typical(nest.shape[axis]) >= _WORD:
        lanes = _WORD

    def word(elements: Elements, index: list[Lane]) -> None:
        flags = elements.read(mask, index)
        assert isinstance(flags, Value)
        flags = flags if elements.count is None else flags & elements.is_valid()
        action(index, lane_bits(flags.widen(elements.lanes)), elements.lanes)

    m.spend(nest.work())
    origin, bounds = [Lane(0)] * mask.ndim, {axis: part} if part else {}
    nest.loops(range(axis), origin, lambda at: nest.vectors(axis, lanes, at, word, bounds), {})


def _nest(m: Machine, mask: Array, *others: Array) -> Nest:
    nest = Nest(m, mask.shape, range(mask.ndim), [mask, *others])
    if mask.shape[-1] != 1:
        nest.flatten()
    return nest


def _counted(nest: Nest, part: Any = None) -> Variable:
    total = Variable(nest.m.integer(0))
    _each_word(nest, lambda _, bits, __: total.set(total.get() + _ones(bits)), part)
    return total


def count_selected(m: Machine, mask: Array) -> Index:
    key = mask.data, mask.shape, mask.origin, mask.axes, m.write_count, len(m.loops)
    known = m.counts.get(key)
    if known is None or not known.block.is_open:
        known = m.counts[key] = _counted(_nest(m, mask)).get()
    return m.atom(known, 0, LONGEST, nests.typical(m.times(*mask.shape)) // 2)


def each_selected(m: Machine, mask: Array, dense: Array | None, count: Index, move: Move) -> None:
    """`count` limits the moves, even if another thread changes the mask meanwhile.

    With a `dense` array, they may be given indices that hold only for it and the mask.
    """
    nest = _nest(m, mask, dense) if dense else Nest(m, mask.shape, range(mask.ndim), [mask])
    builder, axis = m.builder, mask.ndim - 1

    def word(index: list[Lane], bits: Value, width: int) -> None:
        first, place, lanes = index[axis].first, rank.get(), min(nest.lanes(axis), width)
        end = place + _ones(bits)
        with builder.when(bits.ne(0) & (end <= m.integer(count))):
            with (
                builder.when(bits.eq(2**width - 1)),
                builder.count(m.integer(0), width, lanes, unroll=0) as step,
            ):
                at, to = first + m.atom(step), m.atom(place + step)
                move(Elements(m, lanes), [*index[:axis], Lane(at, 1)], Lane(to, 1))
            with builder.otherwise():
                left = Variable(bits)
                with builder.count(place, end, unroll=0) as target:
                    rest = left.get()
                    lowest = m.atom(_ones(~rest & (rest - 1)))
                    move(Elements(m), [*index[:axis], Lane(first + lowest)], Lane(m.atom(target)))
                    left.set(rest & (rest - 1))
            rank.set(end)

    m.costs["selections"] += m.repeats
    if m.has_new_hints or m.is_void:
        return
    length = nest.shape[axis]
    if nest.axes != [axis] or nests.typical(length) < _SHARED_LENGTH or not nest.is_large():
        rank = Variable(m.integer(0))
        _each_word(nest, word)
        return
    # Counting is so quick that each core finds out by itself where its elements go.
    tasks = where(m.integer(count * 2) < PARALLEL_WORK, 1, nests.thread_count(m))
    with nests.tasks_of(m, tasks, length, _WORD) as (_, start, stop):
        rank = _counted(nest, (0, start))
        _each_word(nest, word, (start, stop))


def gather_selection(m: Machine, selection: Selection) -> Array:
    dense, mask = selection.dense, selection.mask
    if m.gpu:
        return calls.call_library(m, operator.getitem, [dense, mask], {}, depends_on_data=True)
    nests.compute(m, [mask.data])
    count = count_selected(m, mask)
    result = arrays.empty(m, dense.dtype, (count,))

    def move(elements: Elements, index: list[Lane], place: Lane) -> None:
        elements.write(result, [place], elements.read(dense, index))

    each_selected(m, mask, dense, count, move)
    return result


def nonzero(m: Machine, mask: Array) -> list[Array]:
    """Return the indices of the true elements. As in NumPy, they are the columns of one table."""
    if m.gpu:
        first, *others = calls.call_library(m, np.nonzero, [mask], {}, depends_on_data=True)
        for other in others:
            m.require_equal(first.shape[0], other.shape[0], "there are as many of each index")
        return [first, *(each.view(first.shape, each.axes) for each in others)]
    nests.compute(m, [mask.data])
    count = count_selected(m, mask)
    table = arrays.empty(m, I64, (count, mask.ndim))
    columns = [table.view([count], table.axes[:1], (0, axis)) for axis in range(mask.ndim)]

    def move(elements: Elements, index: list[Lane], place: Lane) -> None:
        for column, lane in zip(columns, index, strict=True):
            elements.write(column, [place], elements.numbers(lane))

    each_selected(m, mask, None, count, move)
    return columns
