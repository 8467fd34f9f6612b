"""Subscripts of arrays: elements, views, masks and arrays of indices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from ...._codegen.ir import BOOL, I64, Value, where
from ...._codegen.maths.complexes import Number
from . import arrays, calls, memory, nests, reductions, scalars
from .elements import Elements
from .machine import Machine, refuse
from .sizes import LONGEST, Index, Size, highest, lowest
from .values import Array, Lane, Selection, is_constant

_OUT_OF_BOUNDS = "an index is out of bounds"


def position(m: Machine, index: Any, length: Index, axis: int = 0) -> Index:
    """Check an index, and count it from the start."""
    at = scalars.to_index(m, index)
    if isinstance(at, Size) and len(at.terms) > 1:
        at = scalars.to_length(m, at)
    if isinstance(at, Size) and m.loops and at.terms.keys() & m.loops[-1].counters:
        m.loops[-1].is_bounded = True
    if not m.assume(at, f"index {axis} is not negative"):
        if highest(at) < 0:
            at += length
        else:
            value = m.integer(at)
            wrapped = where(value < 0, value + m.integer(length), value)
            is_near = m.knows(at + length) and m.knows(length - 1 - at)
            at = m.atom(wrapped)
            if is_near:
                return at
        m.require(at, _OUT_OF_BOUNDS)
    m.require(length - 1 - at, _OUT_OF_BOUNDS)
    return at


def _bound(m: Machine, given: Any, length: Index, low: int, what: str) -> Index:
    """Clamp one end of a slice as Python does. Going backwards, `low` is -1."""
    at = scalars.to_length(m, given)
    if highest(at) < 0:
        at += length
    elif not m.assume(at, what + " is not negative"):
        value = m.integer(at)
        wrapped = where(value < 0, value + m.integer(length), value)
        at = m.atom(wrapped, lowest(at), max(highest(at), LONGEST))
    if not m.assume(at - low, what + " is not before the start"):
        at = m.larger(at, low)
    fits = m.assume(length + low - at, what + " is not past the end")
    return at if fits else m.smaller(at, length + low)


def sliced(m: Machine, part: slice, length: Index, axis: int) -> tuple[Index, Index, int]:
    """Return a slice's first index, its length and its step."""
    step = 1 if part.step is None else m.fixed(scalars.to_index(m, part.step))
    if step == 0:
        refuse("a slice has a step of zero")
    low = -1 if step < 0 else 0
    start, stop = (length - 1, -1) if step < 0 else (0, length)
    if part.start is not None:
        start = _bound(m, part.start, length, low, f"start {axis}")
    if part.stop is not None:
        stop = _bound(m, part.stop, length, low, f"stop {axis}")
    span = stop - start if step > 0 else start - stop
    if not m.assume(span, f"slice {axis} is not reversed"):
        span = m.larger(span, 0)
    return start, m.divided(span + (abs(step) - 1), abs(step)), step


def parts_of_key(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def is_basic(key: Any) -> bool:
    return all(
        each is None or each is ... or type(each) is slice or scalars.is_integer(each)
        for each in parts_of_key(key)
    )


def is_element(array: Array, key: Any) -> bool:
    return len(parts_of_key(key)) == array.ndim and all(map(scalars.is_integer, parts_of_key(key)))


def view(m: Machine, array: Array, key: Any) -> Array:
    parts = list(parts_of_key(key))
    missing = array.ndim - sum(each is not None and each is not ... for each in parts)
    gaps = [at for at, each in enumerate(parts) if each is ...] or [len(parts)]
    if missing < 0 or len(gaps) > 1:
        refuse("it has too many indices")
    parts[gaps[0] : gaps[0] + 1] = [slice(None)] * missing
    origin, own = list(array.origin), iter(enumerate(zip(array.shape, array.axes, strict=True)))
    shape: list[Index] = []
    axes: list[tuple[int | None, int]] = []
    for part in parts:
        if part is None:
            shape.append(1)
            axes.append((None, 0))
            continue
        at, (length, (axis, step)) = next(own)
        if type(part) is slice:
            start, count, own_step = sliced(m, part, length, at)
            shape.append(count)
            axes.append((axis, step * own_step))
        else:
            start = position(m, part, length, at)
        if axis is not None:
            origin[axis] += start * step
    return array.view(shape, axes, origin)


def is_mask_of(m: Machine, key: Any, array: Array) -> bool:
    if not (type(key) is Array and key.dtype == BOOL and key.ndim == array.ndim > 0):
        return False
    for a, b in zip(key.shape, array.shape, strict=True):
        m.require_equal(a, b, "a mask does not have the shape of its array")
    return True


def get(m: Machine, array: Array, key: Any) -> Any:
    if is_basic(key):
        m.add_gain(2)
        is_one = is_element(array, key)
        nests.compute_if_costly(m, array, 0 if is_one else arrays.WORTH_KEEPING)
        part = view(m, array, key)
        return arrays.element(m, part) if is_one else part
    if is_mask_of(m, key, array):
        return Selection(array.frozen(), arrays.broadcast(m, key, array.shape))
    parts = parts_of_key(key)
    leading = [
        each for each in parts if type(each) is Array and each.dtype.kind in "iu" and each.ndim
    ]
    is_rest_whole = all(is_constant(e) and e == slice(None) for e in parts[len(leading) :])
    if leading and is_rest_whole and len(parts) <= array.ndim and _lies_in_c_order(array, leading):
        return _gathered(m, array, leading)
    return calls.call_library(m, operator.getitem, [array, key], {}, depends_on_data=True)


def _lies_in_c_order(array: Array, indices: Sequence[Array]) -> bool:
    """NumPy lays the result out after its operands. Only the plain case is done here."""
    every = (array, *indices)
    return all(memory.common_order([e], e.ndim) == tuple(range(e.ndim)) for e in every)


def _gathered(m: Machine, array: Array, indices: Sequence[Array]) -> Array:
    nests.compute(m, [array.data])
    shape = arrays.common_shape(m, [each.shape for each in indices])
    for index, length in zip(indices, array.shape, strict=False):
        nests.compute_if_costly(m, index, 4)
        if index.dtype.char in "LQ" and index.dtype.itemsize == 8:
            refuse("it has indices of uint64")
        wide = arrays.cast(m, index, I64)
        outside = arrays.mapped(
            m, lambda i, n: (i >= n) | (i < -n), BOOL, [wide, m.integer(length)]
        )
        m.guard(~reductions.named(m, "any", outside, range(index.ndim), False).number)

    def compute(elements: Elements, operands: list[Array], index: Sequence[Lane]) -> Number:
        source, lanes = operands[0], []
        for operand, length in zip(operands[1:], source.shape, strict=False):
            at = elements.read(operand, index[: len(shape)])
            assert isinstance(at, Value)
            at = at.to(I64)
            if operand.dtype.kind == "i":
                at = where(at < 0, at + m.integer(length), at)
            lanes.append(Lane(m.atom(at)) if at.lanes == 1 else Lane(0, 0, at))
        return elements.read(source, [*lanes, *index[len(shape) :]])

    spread = [arrays.broadcast(m, each, shape) for each in indices]
    full_shape = (*shape, *array.shape[len(indices) :])
    return arrays.by_index(m, array.dtype, full_shape, compute, array, *spread, cost=8)
