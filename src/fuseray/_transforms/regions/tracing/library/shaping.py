"""The same elements in another shape, or at other places."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....._codegen.ir import BOOL, where
from ....._codegen.maths.complexes import Number
from .. import (
    arrays,
    calls,
    gathers,
    indexing,
    masks,
    memory,
    nests,
    scalars,
    stores,
)
from ..elements import Elements
from ..machine import Machine
from ..sizes import Size
from ..values import Array, Lane, NewList, Scalar, Shape, is_number
from .table import (
    FUNCTIONS,
    METHODS,
    NO_RESULT,
    axes_of,
    axis_of,
    does,
    items_of,
    only_arrays,
    shape_of,
)

_MOST_SECTIONS = 16


def with_axis(m: Machine, a: Any, axis: Any) -> Any:
    a = arrays.as_array(m, a)
    return indexing.view(m, a, (*[slice(None)] * axis_of(m, axis, a.ndim + 1), None))


does("expand_dims")(with_axis)


@does("transpose")
@only_arrays
def transpose(m: Machine, a: Array, axes: Any = None) -> Any:
    order = range(a.ndim)[::-1] if axes is None else axes_of(m, axes, a.ndim)
    return arrays.transposed(a, order) if len(order) == a.ndim else None


@does("swapaxes", method="swapaxes")
@only_arrays
def _swapaxes(m: Machine, a: Array, axis1: Any, axis2: Any) -> Array:
    i, j = (axis_of(m, each, a.ndim) for each in (axis1, axis2))
    return arrays.transposed(a, [{i: j, j: i}.get(at, at) for at in range(a.ndim)])


@does("moveaxis")
@only_arrays
def _moveaxis(m: Machine, a: Array, source: Any, destination: Any) -> Any:
    if not (scalars.is_integer(source) and scalars.is_integer(destination)):
        return None
    order = list(range(a.ndim))
    order.insert(axis_of(m, destination, a.ndim), order.pop(axis_of(m, source, a.ndim)))
    return arrays.transposed(a, order)


@does("squeeze", method="squeeze")
@only_arrays
def _squeeze(m: Machine, a: Array, axis: Any = None) -> Any:
    ones = [at for at in axes_of(m, axis, a.ndim) if axis is not None or a.shape[at] == 1]
    kept = [at for at in range(a.ndim) if at not in ones]
    lengths = [a.shape[at] for at in kept if axis is None and isinstance(a.shape[at], Size)]
    if not all(m.assume(n - 2, "no other axis has one element") for n in lengths):
        return None
    for at in ones:
        m.require_equal(a.shape[at], 1, "it squeezes a long axis")
    return arrays.transposed(a, kept) if ones else a


@does("flip")
@only_arrays
def _flip(m: Machine, a: Array, /, axis: Any = None) -> Array:
    axes = axes_of(m, axis, a.ndim)
    return indexing.view(
        m, a, tuple(slice(None, None, -1 if at in axes else 1) for at in range(a.ndim))
    )


does("flipud")(lambda m, a, /: _flip(m, a, 0))
does("fliplr")(lambda m, a, /: _flip(m, a, 1))


@does("reshape")
@only_arrays
def _reshape(m: Machine, a: Array, shape: Any, /) -> Any:
    lengths = [scalars.to_length(m, each) for each in items_of(shape)]
    if lengths.count(-1) == 1:
        others = m.times(*(n for n in lengths if n != -1))
        if not m.assume(others - 1, "it reshapes some elements"):
            return None
        rest = list(a.shape)
        for length in (n for n in lengths if n != -1):
            if length in rest:
                rest.remove(length)
            else:
                rest = [indexing.steps_in(m, m.times(*rest), m.larger(length, 1))]
        lengths[lengths.index(-1)] = m.times(*rest)
    new_shape = shape_of(m, tuple(lengths))
    if len(new_shape) == 1 and _is_jumbled(m, a):
        m.require_equal(new_shape[0], m.times(*a.shape), "it reshapes to another size")
        return arrays.reshaped(
            m, _ravel(m, a) or calls.call_library(m, np.ravel, [a], {}), new_shape
        )
    return arrays.reshaped(m, a, new_shape)


def _is_jumbled(m: Machine, a: Array) -> bool:
    """Tell whether an array has no gaps, but its axes in another order than C's."""
    if memory.is_in_c_order(a):
        return False
    nests.compute(m, [a.data])
    return memory.is_dense(m, a, memory.common_order([a], a.ndim))


def _spread(handler: Callable[..., Any]) -> Callable[..., Any]:
    """A method takes `(2, 3)` also as two arguments."""
    return lambda m, a, *given: handler(m, a, given[0] if len(given) == 1 else given or None)


METHODS.update(transpose=_spread(transpose), reshape=_spread(_reshape))


@does("ravel", method="ravel")
@only_arrays
def _ravel(m: Machine, a: Array) -> Any:
    nests.compute(m, [a.data])
    order = range(a.ndim)
    if memory.is_dense(m, a, order):
        return arrays.reshaped(m, a, (m.times(*a.shape),))
    dense = memory.dense_strides(m, a.shape, order)
    for length, stride, wanted in zip(a.shape, memory.strides_of(a), dense, strict=True):
        if m.knows(length - 2) and (m.knows(stride - wanted - 1) or m.knows(wanted - stride - 1)):
            return flattened(m, a)
    return None


def copied_as(m: Machine, a: Array, shape: Shape) -> Array:
    """Return a new array that has the elements in C's order, and another shape of that size."""
    if [n for n in shape if n != 1] == [n for n in a.shape if n != 1]:
        return arrays.cast(m, arrays.reshaped(m, a, shape) or a, a.dtype, range(len(shape)))
    result, order = arrays.empty(m, a.dtype, shape), range(a.ndim)
    strides = memory.dense_strides(m, a.shape, order)
    nests.copy(m, [arrays.restrided(m, result, a.shape, strides, order)], [a])
    m.add_gain(10)
    return result


@does(method="flatten")
def flattened(m: Machine, a: Any) -> Any:
    return copied_as(m, a, (m.times(*a.shape),)) if type(a) is Array else None


@does(method="item")
def _item(m: Machine, a: Any) -> Any:
    if type(a) is Array:
        for length in a.shape:
            m.require_equal(length, 1, "it takes the one item of several")
        a = arrays.element(m, a)
    dtype = np.dtype(kind := type(scalars.dtype_of(a).type().item()))
    return scalars.to_index(m, a) if kind is int else Scalar(kind, scalars.number_as(m, a, dtype))


does("shape")(only_arrays(lambda m, a: a.shape))
does("ndim")(only_arrays(lambda m, a: a.ndim))
does("size")(only_arrays(lambda m, a: m.times(*a.shape)))


@does("roll")
@only_arrays
def _roll(m: Machine, a: Array, shift: Any, axis: Any = None) -> Any:
    shifts, axes = items_of(shift), items_of(0 if axis is None and a.ndim == 1 else axis)
    count = max(len(shifts), len(axes))
    if not all(map(scalars.is_integer, (*shifts, *axes))) or {len(shifts), len(axes)} - {1, count}:
        return None
    if not count or memory.is_broadcast(a):
        return None
    for at in range(count):
        by, along = shifts[at % len(shifts)], axis_of(m, axes[at % len(axes)], a.ndim)
        a = arrays.cast(m, a, a.dtype) if by == 0 else _rolled(m, a, by, along)
    return a


def _rolled(m: Machine, a: Array, shift: Any, along: int) -> Array:
    length = a.shape[along]
    m.require(length - 1, "it rolls an empty array")
    back = scalars.operate(m, "remainder", -scalars.to_length(m, shift), length)
    nests.compute_if_costly(m, a, arrays.WORTH_KEEPING)

    def wrapped(at: Any) -> Any:
        return where(at < m.integer(length), at, at - m.integer(length))

    def compute(elements: Elements, operands: list[Array], index: Sequence[Lane]) -> Number:
        lane = index[along]
        if type(shift) is int and lane.each is None:
            ends = [lane.first - shift + lane.step * at for at in (0, elements.lanes - 1)]
            if all(m.knows(end) and m.knows(length - 1 - end) for end in ends):
                moved = lane._replace(first=ends[0])
                return elements.read(operands[0], [*index[:along], moved, *index[along + 1 :]])
        first = m.atom(wrapped(m.integer(lane.first + back)))
        if elements.lanes == 1 or (lane.step == 0 and lane.each is None):
            moved = Lane(first)
        else:
            last = m.integer(first + lane.step * (elements.lanes - 1))
            is_even = (last < m.integer(length)) & (last >= 0)
            if lane.each is not None:
                is_even = None if lane.is_even is None else is_even & lane.is_even  # type: ignore[assignment]
            moved = Lane(
                first, lane.step, wrapped(elements.numbers(lane) + m.integer(back)), is_even
            )
        return elements.read(operands[0], [*index[:along], moved, *index[along + 1 :]])

    m.add_gain(30)
    ahead = (along, -shift) if type(shift) is int else None
    order = memory.common_order([a], a.ndim)
    return arrays.by_index(m, a.dtype, a.shape, compute, a, order=order, cost=2, shift=ahead)


@does("take", method="take")
@only_arrays
def _take(m: Machine, a: Array, indices: Any, axis: Any = None) -> Any:
    if type(indices) is not Array or indices.dtype.kind != "i" or (axis is None and a.ndim > 1):
        return None
    before = [slice(None)] * axis_of(m, 0 if axis is None else axis, a.ndim)
    places = indexing.places(m, a, (*before, indices))
    return places and gathers.gathered(m, places, range(len(places.shape)))


@does("take_along_axis")
@only_arrays
def _take_along_axis(m: Machine, arr: Array, indices: Any, axis: Any = -1) -> Any:
    is_plain = type(indices) is Array and indices.dtype.kind in "iu" and axis is not None
    if not is_plain or indices.ndim != arr.ndim:
        return None
    key = [
        arrays.along(FUNCTIONS[np.arange](m, n), [at], arr.ndim) for at, n in enumerate(arr.shape)
    ]
    key[axis_of(m, axis, arr.ndim)] = indices
    return indexing.get(m, arr, tuple(key))


@does("unravel_index")
def _unravel_index(m: Machine, indices: Any, shape: Any) -> Any:
    if not scalars.is_integer(indices) or type(shape) is not tuple or not shape:
        return None
    rest, lengths, found = scalars.to_length(m, indices), shape_of(m, shape), []
    m.require(rest, "an index is negative")
    m.require(m.times(*lengths) - 1 - rest, "an index is out of bounds")
    for length in reversed(lengths):
        found.append(Scalar(np.int64, m.integer(scalars.operate(m, "remainder", rest, length))))
        rest = scalars.operate(m, "floor_divide", rest, length)
    return tuple(found[::-1])


@does("split")
@only_arrays
def _split(m: Machine, ary: Array, indices_or_sections: Any, axis: Any = 0) -> Any:
    at, cuts = axis_of(m, axis, ary.ndim), items_of(indices_or_sections)
    if type(indices_or_sections) is int and 0 < indices_or_sections <= _MOST_SECTIONS:
        size = m.divided(ary.shape[at], indices_or_sections)
        m.require_equal(size * indices_or_sections, ary.shape[at], "it cannot split evenly")
        cuts = [size * n for n in range(1, indices_or_sections)]
    elif type(indices_or_sections) not in (tuple, NewList):
        return None
    keys = ((*[slice(None)] * at, each) for each in map(slice, (0, *cuts), (*cuts, None)))
    pieces = [indexing.get(m, ary, each) for each in keys]
    return NewList(pieces, len(m.builder.blocks), next(m.clock))


@does("ix_")
def _ix(m: Machine, *args: Any) -> Any:
    if not all(type(each) in (Array, tuple, NewList) and items_of(each) for each in args):
        return None
    vectors = [arrays.as_array(m, each) for each in args]
    if not all(each.ndim == 1 and each.dtype.kind in "iu" for each in vectors):
        return None
    m.add_gain(30)
    return tuple(arrays.along(each, [at], len(args)) for at, each in enumerate(vectors))


@does("nonzero", method="nonzero")
@only_arrays
def nonzero(m: Machine, a: Array) -> tuple[Array, ...]:
    m.add_gain(20)
    return tuple(masks.nonzero(m, a if a.dtype == BOOL else arrays.cast(m, a, BOOL)))


@does("flatnonzero")
@only_arrays
def _flatnonzero(m: Machine, a: Array) -> Any:
    return nonzero(m, flattened(m, arrays.cast(m, a, BOOL)))[0]


@does("fill_diagonal")
@only_arrays
def _fill_diagonal(m: Machine, a: Array, val: Any) -> Any:
    if a.ndim != 2 or not is_number(val):
        return None
    stores.assign(m, arrays.diagonal(m, a), val)()
    return NO_RESULT


@does("copyto")
@only_arrays
def _copyto(m: Machine, dst: Array, src: Any) -> Any:
    if type(src) is not Array or not np.can_cast(src.dtype, dst.dtype, "same_kind"):
        return None
    stores.assign(m, dst, src)()
    return NO_RESULT
