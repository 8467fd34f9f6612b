"""Writes to arrays.

NumPy reads all of the right side before it writes. One loop may do both only if no element is
written before it is read:

    b[1:] = a[1:] + a[:-1]      one loop, after a check that `a` and `b` do not overlap
    a[1:] = a[1:] * 2           one loop: each element is read just where it is written
    a[1:] = a[1:] + a[:-1]      `a[:-1]` is copied first
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...._codegen.ir import DType
from ...._codegen.maths.conversion import convert
from . import arrays, calls, gathers, indexing, launches, masks, memory, nests, scalars
from .dependences import interval
from .elements import Elements
from .gathers import Places
from .machine import Machine, refuse
from .sizes import highest
from .values import (
    Array,
    Data,
    Lane,
    NotOnGpuError,
    Scalar,
    Selection,
    Shape,
    data_of,
    is_number,
    may_share_memory,
    reached,
)

Store = Callable[[], None]
"""Does a write whose operands have been checked."""


def before_write(m: Machine, data: Data) -> None:
    """Compute what is pending and still needed, if it reads memory that is about to change."""
    if not data.is_writeable:
        refuse("it writes to an array that is read-only")
    nests.compute(m, [data])
    nests.compute(
        m,
        [
            each
            for each in data_of(m.live_values(later=m.is_last_write))
            if each.is_pending
            and any(not e.is_pending and may_share_memory(e, data) for e in reached([each]))
        ],
    )


def after_write(m: Machine, data: Data) -> None:
    m.write_count += 1
    m.written.add(data.root)
    m.note_effect(data.root.born if data.root.source == "new" else 0)


def _is_safe(m: Machine, read: nests.Read, target: Array) -> bool:
    """Tell whether a loop may read this while it writes the target, and check that if need be."""
    source = read.array
    if source.data.is_pending or not may_share_memory(source.data, target.data):
        return True
    if source.data is not target.data:
        if all(isinstance(n, int) for n in source.shape) and _moving_size(source) <= nests.SHORT:
            return False  # A copy in registers costs less than a check.
        (a, a_end), (b, b_end) = (memory.address_range(m, e.data) for e in (source, target))
        return m.assume_any([a - b_end, b - a_end], "arrays do not overlap")
    if read.is_aligned and (source.origin, source.axes) == (target.origin, target.axes):
        return True
    gaps = [-length for length in target.shape]
    for axis in range(len(source.origin)):
        (a, a_last), (b, b_last) = interval(source, axis), interval(target, axis)
        gaps += a - b_last - 1, b - a_last - 1
    return m.assume_any(gaps, "arrays do not overlap")


def _copied(m: Machine, array: Array) -> Array:
    """Copy an array that is in memory, without the axes that it is broadcast along."""
    lengths = [
        1 if axis is None else n for (axis, _), n in zip(array.axes, array.shape, strict=True)
    ]
    copy = arrays.cast(m, array.view(lengths, array.axes), array.dtype)
    nests.compute(m, [copy.data])
    return arrays.broadcast(m, copy, array.shape)


def _source(m: Machine, value: Any, dtype: DType, shape: Shape) -> Array:
    if is_number(value):
        return arrays.full(m, scalars.stored_as(m, value, dtype), dtype, shape)
    is_array = type(value) in (Array, Selection)
    source = arrays.as_array(m, value) if is_array else arrays.from_nested(m, value, dtype)
    source = source if source.dtype == dtype else arrays.cast(m, source, dtype)
    return arrays.broadcast(m, source, shape)


def assign(m: Machine, target: Array, value: Any) -> Store:
    """Prepare `target[...] = value`."""
    dtype, source = target.dtype, _source(m, value, target.dtype, target.shape)
    m.add_gain(10)

    def store() -> None:
        old = target.data
        if old.is_pending and target.is_whole:
            target.cell.data = arrays.cast(m, source, dtype, old.order).data
            target.data.born, target.data.origin = old.born, old.origin
            m.note_effect(old.born)
            return
        before_write(m, old)
        ready = source
        unsafe = [read for read in nests.reads(source) if not _is_safe(m, read, target)]
        if unsafe and _is_copied_in_place(m, target, value):
            calls.call_for_effect(m, operator.setitem, [target, ..., value])
            after_write(m, old)
            return
        size = math.prod(map(nests.typical, target.shape))
        if sum(_moving_size(read.array) for read in unsafe) > size or (
            unsafe[:1] and not unsafe[0].reader
        ):
            ready = _copied(m, source)
        else:
            for read in unsafe:
                assert read.reader is not None
                read.reader.operands[read.at] = _copied(m, read.array)
        nests.copy(m, [target], [ready])
        after_write(m, old)

    return store


def _is_copied_in_place(m: Machine, target: Array, value: Any) -> bool:
    """NumPy does not copy one vector before it assigns it to another, even if their steps differ.

    Where those overlap, as a row and a column do, it may read what it has just written.
    """
    if m.is_own or target.ndim != 1 or type(value) is not Array or value.data.is_pending:
        return False
    (step,), (*_, other) = memory.strides_of(target), (0, *memory.strides_of(value))
    if step == other or not value.ndim or highest(m.times(step, other)) < 0:
        return False
    if m.gpu:
        raise NotOnGpuError("it assigns a vector to one that may overlap it")
    return True


def _moving_size(array: Array) -> int:
    pairs = zip(array.axes, array.shape, strict=True)
    return math.prod(nests.typical(length) for (axis, _), length in pairs if axis is not None)


def _set_element(m: Machine, target: Array, value: Any) -> Store:
    number = scalars.stored_as(m, value, target.dtype)
    m.add_gain(2)
    m.costs["elements"] += m.repeats

    def store() -> None:
        before_write(m, target.data)
        Elements(m).write(target, [], number)
        after_write(m, target.data)

    return store


def _set_selected(m: Machine, array: Array, mask: Array, value: Any) -> Store | None:
    if is_number(value):
        value = Scalar(array.dtype.type, scalars.stored_as(m, value, array.dtype))
    elif type(value) is Selection and arrays.is_same_mask(value.mask, mask):
        value = arrays.cast(m, value.dense, array.dtype)
    elif type(value) is Selection or (type(value) is Array and value.ndim == 1 != value.shape[0]):
        return None if m.gpu else _scatter_selected(m, array, mask, arrays.as_array(m, value))
    else:
        return None
    return lambda: assign(m, array, arrays.apply(m, "where", mask, value, array))()


def _scatter_selected(m: Machine, array: Array, mask: Array, values: Array) -> Store:
    values = arrays.cast(m, values, array.dtype)
    nests.compute(m, [mask.data, values.data])
    if may_share_memory(mask.data, array.data) and mask.dtype == array.dtype:
        mask = _copied(m, mask)
    count = masks.count_selected(m, mask)
    m.require_equal(count, values.shape[0], "it has more or fewer values than its mask selects")

    def move(elements: Elements, index: list[Lane], place: Lane) -> None:
        elements.write(array, index, elements.read(values, [place]))

    def store() -> None:
        before_write(m, array.data)
        m.note_access(array, is_write=True)
        masks.each_selected(m, mask, array, count, move)
        after_write(m, array.data)

    return store


def _is_in_c_order(m: Machine, places: Places) -> bool:
    """Tell whether NumPy would write in that order, which shows where an index is repeated."""
    rank = len(places.own_axes)
    if rank == len(places.indices) == 1:
        return True
    # NumPy goes through indices as they lie in memory. One that it has just made lies forwards.
    given = [each for each in places.indices if not each.data.is_pending]
    return (
        memory.common_order(places.indices, rank) == tuple(range(rank))
        and all(step >= 0 for each in places.indices for _, step in each.axes)
        and all(m.assume(n, "indices lie forwards") for e in given for n in e.data.strides)
    )


def _scatter(m: Machine, places: Places, values: Array, merge: Any = None) -> Store:
    target = places.source
    m.add_gain(20)

    def apart(array: Array) -> Array:
        every = list(nests.reads(array))
        is_other = all(read.array.data is not target.data for read in every)
        is_safe = is_other and all(_is_safe(m, read, target) for read in every)
        return array if is_safe else _copied(m, array)

    def store() -> None:
        before_write(m, target.data)
        nests.compute_if_costly(m, values, arrays.WORTH_KEEPING)
        ready = places._replace(indices=list(map(apart, places.indices)))
        gathers.scatter(m, ready, apart(values), merge)
        after_write(m, target.data)

    return store


def merge_at(m: Machine, name: str, array: Any, key: Any, value: Any) -> None:
    """Do what `np.add.at` and its like do."""
    places = indexing.places(m, array, key) if type(array) is Array else None
    if not places:
        refuse(f"it calls `{name}.at` without an array of indices")
    values = arrays.as_array(m, value)
    loop, _ = scalars.typed_loop(name, (array, values))
    if name == "power" or values.ndim > len(places.shape) or loop.dtype.kind != array.dtype.kind:
        refuse(f"it calls `{name}.at` with values that do not suit the array")
    values = arrays.broadcast(m, values, places.shape)
    _scatter(m, places, values, lambda *pair: convert(loop(*pair), array.dtype))()


def set_item(m: Machine, array: Array, key: Any, value: Any) -> Store:
    """Check `array[key] = value`, and return what does it."""
    if indexing.is_basic(key):
        target = indexing.view(m, array, key)
        if not indexing.is_element(array, key):
            return assign(m, target, value)
        if not is_number(value):
            refuse("it stores an array in one element")
        return _set_element(m, target, value)
    if indexing.is_mask_of(m, key, array):
        if store := _set_selected(m, array, key, value):
            return store
    elif launches.is_on_host(m):
        pass  # Threads would race where an index is repeated.
    elif (places := indexing.places(m, array, key)) and _is_in_c_order(m, places):
        scatter = _scatter(m, places, _source(m, value, array.dtype, places.shape))
        checked = m.write_count, data_of([key])

        def if_unchanged() -> None:
            # Another target of the statement may have written to the indices since.
            is_valid = checked == (m.write_count, data_of([key]))
            (scatter if is_valid else set_item(m, array, key, value))()

        return if_unchanged

    def by_numpy() -> None:
        # NumPy checks the indices first, so nothing is written if this raises.
        before_write(m, array.data)
        calls.call_for_effect(m, operator.setitem, [array, key, value])
        after_write(m, array.data)

    return by_numpy


def write_result(m: Machine, target: Array, result: Any) -> None:
    """Do what `out=` and `+=` do with a ufunc's result."""
    dtype = result.dense.dtype if type(result) is Selection else scalars.dtype_of(result)
    if not np.can_cast(dtype, target.dtype, "same_kind"):
        refuse(f"NumPy would raise: it cannot cast {dtype} to {target.dtype} in place")
    if type(result) is Array and result.ndim > target.ndim:
        refuse("a result has more axes than the array that is to hold it")
    if is_number(result):
        result = Scalar(target.dtype.type, scalars.number_as(m, result, target.dtype))
    assign(m, target, result)()
