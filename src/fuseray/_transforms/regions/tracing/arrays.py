"""Element-wise operations on arrays. They stay pending, so that one loop does many of them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ...._codegen.ir import F64, I64, DType
from ...._codegen.maths.complexes import Number
from ...._codegen.maths.conversion import convert, part_dtype
from . import launches, memory, nests, scalars, shortcuts
from .elements import Elements
from .machine import Machine, refuse
from .sizes import Index
from .values import (
    Array,
    Cell,
    Data,
    Lane,
    NewList,
    Scalar,
    Selection,
    Shape,
    data_of,
    describe,
    is_number,
    pending_cost,
    reached,
    whole,
)

WORTH_KEEPING = 16
"""Pending data that costs more than this is not computed twice."""
_ARRAY_GAIN = 10
_MISMATCH = "the shapes of its arrays do not match"


def new_data(m: Machine, dtype: DType, shape: Shape, order: Any = None, **fields: Any) -> Data:
    order, number = tuple(range(len(shape)) if order is None else order), next(m.clock)
    return Data(dtype, shape, order, m.here, born=number, number=number, **fields)


def empty(m: Machine, dtype: DType, shape: Shape, order: Any = None) -> Array:
    data = new_data(m, dtype, shape, order)
    data.memory = memory.allocate(m, data)
    return whole(data)


def full(m: Machine, number: Number, dtype: DType, shape: Shape, order: Any = None) -> Array:
    return whole(new_data(m, dtype, shape, order, compute=lambda: number))


def by_index(
    m: Machine,
    dtype: DType,
    shape: Shape,
    compute: Callable[..., Number],
    *operands: Any,
    **more: Any,
) -> Array:
    """Make pending data whose `compute` reads its operands at indices of its own choice."""
    frozen = [each.frozen() for each in operands]
    more = {"cost": 1} | more
    data = new_data(m, dtype, shape, compute=compute, operands=frozen, is_elementwise=False, **more)
    return whole(data)


def common_shape(m: Machine, shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    result = []
    for lengths in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        others = sorted((n for n in lengths if n != 1), key=lambda n: not isinstance(n, int))
        for other in others[1:]:
            m.require_equal(others[0], other, _MISMATCH)
        result.append(others[0] if others else 1)
    return tuple(result)


def broadcast(m: Machine, array: Array, shape: Shape) -> Array:
    """Return the array as it is now, with another shape."""
    if array.shape == shape:
        return array.frozen()
    extra = len(shape) - array.ndim
    for length in array.shape[: max(-extra, 0)]:
        m.require_equal(length, 1, _MISMATCH)
    axes: list[tuple[int | None, int]] = [(None, 0)] * len(shape)
    for at in range(max(extra, 0), len(shape)):
        if array.shape[at - extra] != 1:
            m.require_equal(array.shape[at - extra], shape[at], _MISMATCH)
            axes[at] = array.axes[at - extra]
    spread = array.view(shape, axes).frozen()
    if memory.is_broadcast(spread):
        nests.compute_if_costly(m, array, 2)
    return spread


def mapped(
    m: Machine,
    function: Callable[..., Number],
    dtype: DType,
    operands: Sequence[Any],
    cost: int = 1,
    meaning: Hashable = None,
) -> Array:
    """Apply a function of the IR to arrays and numbers of the IR."""
    shape = common_shape(m, [each.shape for each in operands if type(each) is Array])
    spread = [broadcast(m, each, shape) if type(each) is Array else each for each in operands]
    order = memory.common_order([each for each in spread if type(each) is Array], len(shape))
    m.add_gain(_ARRAY_GAIN)
    fields = {"compute": function, "operands": spread, "cost": cost, "meaning": meaning}
    return whole(new_data(m, dtype, shape, order, **fields))


def cast(m: Machine, array: Array, dtype: DType, order: Any = None) -> Array:
    """Return a copy, in the order of the array's own axes unless another is given."""
    if array.dtype.kind == "c" and dtype.kind not in "cb":
        refuse("it casts complex numbers to real ones")
    if array.data.is_from_list and dtype.kind in "iu" and not np.can_cast(array.dtype, dtype):
        refuse("it makes narrow integers of a long list")
    function: Any = (
        (lambda x: x) if dtype == array.dtype else functools.partial(convert, dtype=dtype)
    )
    if (array.dtype, dtype) == (F64, I64):
        function = shortcuts.truncated
    result = mapped(m, function, dtype, [array], int(dtype != array.dtype), dtype)
    result.data.order = result.data.order if order is None else tuple(order)
    return result


def signature(operand: Any) -> Hashable:
    """Return something that is equal for two arrays only if their elements are."""
    if type(operand) is not Array:
        return operand
    data = operand.data
    content: Hashable = data
    if data.is_pending and data.meaning is not None and pending_cost(data) <= WORTH_KEEPING:
        content = data.meaning, *map(signature, data.operands)
    return content, operand.shape, operand.origin, operand.axes


def is_same_mask(a: Array, b: Array) -> bool:
    return signature(a) == signature(b)


def apply(m: Machine, name: str, *operands: Any) -> Any:
    """Apply an operation of the op table, as the ufunc of that name does."""
    masks = [each.mask for each in operands if type(each) is Selection]
    if masks and Array not in map(type, operands) and all(is_same_mask(masks[0], e) for e in masks):
        dense = [each.dense if type(each) is Selection else each for each in operands]
        return Selection(apply(m, name, *dense), masks[0])
    operands = tuple(each if is_number(each) else as_array(m, each) for each in operands)
    if not any(type(each) is Array and each.ndim for each in operands):
        numbers = [element(m, each) if type(each) is Array else each for each in operands]
        return scalars.numpy_operation(m, name, *numbers)
    loop, given = scalars.typed_loop(name, operands)
    if loop.op.name == "power" and loop.dtype.kind == "i" and type(given[1]) is Array:
        refuse("it raises integers to an array of powers")
    ready = [
        each if type(each) is Array else scalars.loop_operand(m, loop, at, each)
        for at, each in enumerate(given)
    ]
    if short := shortcuts.find(loop, given, ready):
        meaning = loop, *(each for each in ready if type(each) is not Array)
        return mapped(m, short.function, loop.dtype, short.operands, short.cost, meaning)
    return mapped(m, loop, loop.dtype, ready, loop.cost, loop)


def element(m: Machine, array: Array) -> Scalar:
    """Read the first element of an array."""
    m.costs["elements"] += m.repeats
    if array.data.is_pending and launches.is_on_host(m) and array.data.operands:
        source, array = array.view((), ()), launches.in_arena(m, array.dtype)
        nests.copy(m, [array], [source])
    return Scalar(array.dtype.type, Elements(m).read(array, [Lane(0)] * array.ndim))


def as_array(m: Machine, value: Any) -> Array:
    if type(value) is Array:
        return value
    if type(value) is Selection:
        return m.gather_selection(value)
    return from_nested(m, value)


def from_nested(m: Machine, value: Any, dtype: DType | None = None) -> Array:
    """Make an array of a number, or of tuples and lists of numbers and arrays."""
    leaves: list[tuple[tuple[int, ...], Any]] = []

    def shape_of(item: Any, index: tuple[int, ...]) -> Shape:
        items = item.items if type(item) is NewList else item
        if type(item) not in (tuple, NewList):
            if not (is_number(item) or type(item) is Array):
                refuse(f"it makes an array of {describe(item)}")
            leaves.append((index, item))
            return getattr(item, "shape", ()) if type(item) is Array else ()
        first, *others = [shape_of(each, (*index, at)) for at, each in enumerate(items)] or [()]
        for other in others:
            m.require(-abs(len(first) - len(other)), _MISMATCH)
            for a, b in zip(first, other, strict=True):
                m.require_equal(a, b, _MISMATCH)
        return len(items), *first

    shape = shape_of(value, ())
    if dtype is None:
        dtype = np.result_type(*[scalars.dtype_of(leaf) for _, leaf in leaves] or [np.dtype(float)])
    result = empty(m, dtype, shape)
    for index, leaf in leaves:
        rest = slice(len(index), None)
        part = result.view(shape[rest], result.axes[rest], (*index, *result.origin[rest]))
        if type(leaf) is Array:
            nests.copy(m, [part], [broadcast(m, cast(m, leaf, dtype), part.shape)])
        else:
            Elements(m).write(part, [], scalars.stored_as(m, leaf, dtype))
    m.add_gain(_ARRAY_GAIN)
    return result


def keep_costly_parts(m: Machine, array: Array) -> None:
    """Before a loop reads an expression, compute its costly parts that will be read again."""
    inside = reached([array.data])
    live = data_of(m.live_values(later=True))
    costly = (each for each in live if each in inside and each.is_pending)
    nests.compute(m, [each for each in costly if pending_cost(each) > WORTH_KEEPING])


def part_of(m: Machine, array: Array, name: str) -> Array:
    """Return `array.real` or `array.imag`, which are views."""
    if array.dtype.kind != "c":
        return array if name == "real" else refuse("it reads `imag` of a real array")
    nests.compute(m, [array.data])
    data, dtype = array.data, part_dtype(array.dtype)
    other = _in_same_memory(m, data, dtype.itemsize * (name == "imag"))
    other.dtype, other.strides = dtype, tuple(stride * 2 for stride in data.strides)
    return dataclasses.replace(array, cell=Cell(other), is_view=True)


def _in_same_memory(m: Machine, data: Data, skipped_bytes: Index) -> Data:
    assert data.memory is not None
    start = m.builder.memory_at(m.builder.address_of(data.memory) + m.integer(skipped_bytes))
    return dataclasses.replace(
        data, base=data.root, handle=None, memory=start, address_example=None
    )


def transposed(array: Array, order: Sequence[int]) -> Array:
    return array.view((array.shape[at] for at in order), (array.axes[at] for at in order))


def along(array: Array, places: Sequence[int], rank: int) -> Array:
    """Return a view whose axes are at some places, among others of one element."""
    own = dict(zip(places, zip(array.shape, array.axes, strict=True), strict=True))
    return array.view(*zip(*(own.get(at, (1, (None, 0))) for at in range(rank)), strict=True))


def part_along(array: Array, at: int, first: Index, length: Index, step: int = 1) -> Array:
    """Return a slice of one axis that is known to be in bounds. A step of zero repeats."""
    shape, axes, origin = list(array.shape), list(array.axes), list(array.origin)
    axis, own_step = axes[at]
    if axis is not None:
        origin[axis] += first * own_step
    shape[at], axes[at] = length, (axis if step else None, own_step * step)
    return array.view(shape, axes, origin)


def diagonal(m: Machine, matrix: Array) -> Array:
    nests.compute(m, [matrix.data])
    return restrided(m, matrix, (m.smaller(*matrix.shape),), (sum(memory.strides_of(matrix)),), [0])


def reshaped(m: Machine, array: Array, shape: Shape) -> Array | None:
    """Return a view with another shape in C's order, or None if that may need a copy."""
    moving = [axis for axis, length in zip(array.axes, array.shape, strict=True) if length != 1]
    if [n for n in shape if n != 1] == [n for n in array.shape if n != 1]:
        return array.view(shape, [(None, 0) if n == 1 else moving.pop(0) for n in shape])
    nests.compute(m, [array.data])
    if not memory.is_dense(m, array, range(array.ndim)):
        return None
    m.require_equal(m.times(*shape), m.times(*array.shape), "it reshapes to another size")
    order = range(len(shape))
    return restrided(m, array, shape, memory.dense_strides(m, shape, order), order)


def restrided(
    m: Machine, array: Array, shape: Shape, strides: Shape, order: Sequence[int]
) -> Array:
    """Return a view with strides of its own, from the first element of an array in memory."""
    other = _in_same_memory(m, array.data, memory.offset(m, array) * array.dtype.itemsize)
    other.shape, other.strides, other.order = shape, strides, tuple(order)
    return dataclasses.replace(whole(other), is_view=True)
