"""Subscripts of arrays: elements, views, masks and arrays of indices."""

from __future__ import annotations

import operator
from typing import Any

from ...._codegen.ir import BOOL, Value, greatest, where
from . import arrays, calls, gathers, masks, memory, nests, scalars
from .gathers import Places
from .machine import Machine, refuse
from .sizes import LONGEST, Index, Size, highest, lowest
from .values import Array, NewList, Scalar, Selection, is_number, parts

_OUT_OF_BOUNDS = "an index is out of bounds"
_MASK_MISFIT = "a mask does not have the shape of its array"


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


def _is_negated(given: Any) -> bool:
    """Tell whether an integer is written like `-k`, and so is likely to count from the end."""
    if type(given) is Size:
        return given.constant == 0 and all(factor < 0 for factor in given.terms.values())
    number = given.number if type(given) is Scalar else None
    return isinstance(number, Value) and number.op == "sub" and number.args[0].equals_constant(0)


def _bound(m: Machine, given: Any, length: Index, low: int, what: str) -> Index:
    """Clamp one end of a slice as Python does. Going backwards, `low` is -1."""
    at = scalars.to_length(m, given)
    if highest(at) < 0:
        at += length
    elif (_is_negated(given) and not m.knows(at)) or not m.assume(at, what + " is not negative"):
        value = m.integer(at)
        wrapped = where(value < 0, value + m.integer(length), value)
        at = m.atom(wrapped, lowest(at), max(highest(at), LONGEST))
    if not m.assume(at - low, what + " is not before the start"):
        at = m.larger(at, low)
    fits = m.assume(length + low - at, what + " is not past the end")
    return at if fits else m.smaller(at, length + low)


def step_of(m: Machine, given: Any) -> Index:
    """Return a step, which is a constant unless it is known to be positive."""
    step = scalars.to_length(m, given)
    if isinstance(step, Size) and not m.assume(step - 1, "a step is positive"):
        step = m.fixed(step)
    return step if step != 0 else refuse("it has a step of zero")


def steps_in(m: Machine, span: Index, step: Index) -> Index:
    """Return how many positive steps start within a span that is not negative."""
    if isinstance(step, int):
        return m.divided(span + (step - 1), step)
    count = m.integer(span + step - 1) / greatest(m.integer(step), 1)
    return m.derived(count, lambda a, b: -(-a // b), span, step, bounds=(0, highest(span)))


def sliced(m: Machine, part: slice, length: Index, axis: int) -> tuple[Index, Index, Index]:
    """Return a slice's first index, its length and its step."""
    step = 1 if part.step is None else step_of(m, part.step)
    is_falling = isinstance(step, int) and step < 0
    low = -1 if is_falling else 0
    start, stop = (length - 1, -1) if is_falling else (0, length)
    if part.start is not None:
        start = _bound(m, part.start, length, low, f"start {axis}")
    if part.stop is not None:
        stop = _bound(m, part.stop, length, low, f"stop {axis}")
    span = start - stop if is_falling else stop - start
    if not m.assume(span, f"slice {axis} is not reversed"):
        span = m.larger(span, 0)
    return start, steps_in(m, span, -step if is_falling else step), step


def parts_of_key(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def is_basic(key: Any) -> bool:
    return all(
        each is None or each is ... or type(each) is slice or scalars.is_integer(each)
        for each in parts_of_key(key)
    )


def is_element(array: Array, key: Any) -> bool:
    return len(parts_of_key(key)) == array.ndim and all(map(scalars.is_integer, parts_of_key(key)))


def _spelled_out(key: Any, rank: int) -> list[Any]:
    """Put slices for `...`, and for the axes that a key leaves out."""
    items = list(parts_of_key(key))
    missing = rank - sum(each is not None and each is not ... for each in items)
    gaps = [at for at, each in enumerate(items) if each is ...] or [len(items)]
    if missing < 0 or len(gaps) > 1:
        refuse("it has too many indices")
    items[gaps[0] : gaps[0] + 1] = [slice(None)] * missing
    return items


def view(m: Machine, array: Array, key: Any) -> Array:
    origin, own = list(array.origin), iter(enumerate(zip(array.shape, array.axes, strict=True)))
    shape: list[Index] = []
    axes: list[tuple[int | None, int]] = []
    varying: dict[int, Index] = {}
    for part in _spelled_out(key, array.ndim):
        if part is None:
            shape.append(1)
            axes.append((None, 0))
            continue
        at, (length, (axis, step)) = next(own)
        if type(part) is slice:
            start, count, own_step = sliced(m, part, length, at)
            if isinstance(own_step, Size):
                varying[len(shape)], own_step = own_step, 1
            shape.append(count)
            axes.append((axis, step * own_step))
        else:
            start = position(m, part, length, at)
        if axis is not None:
            origin[axis] += start * step
    result = array.view(shape, axes, origin)
    if not varying:
        return result
    nests.compute(m, [array.data])
    strides = (m.times(n, varying.get(at, 1)) for at, n in enumerate(memory.strides_of(result)))
    order = memory.common_order([result], result.ndim)
    return arrays.restrided(m, result, result.shape, tuple(strides), order)


def is_mask_of(m: Machine, key: Any, array: Array) -> bool:
    if not (type(key) is Array and key.dtype == BOOL and key.ndim == array.ndim > 0):
        return False
    for a, b in zip(key.shape, array.shape, strict=True):
        m.require_equal(a, b, _MASK_MISFIT)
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
    if found := places(m, array, key):
        return gathers.gathered(m, found)
    return calls.call_library(m, operator.getitem, [array, key], {}, depends_on_data=True)


def _as_index(m: Machine, part: Any) -> Any:
    """Return a part of a key with its lists made arrays, or False if it is left to NumPy."""
    if type(part) in (tuple, NewList):
        leaves = [each for each in parts([part]) if type(each) not in (tuple, NewList)]
        if not leaves or not all(is_number(each) or type(each) is Array for each in leaves):
            return False
        part = arrays.from_nested(m, part)
    if type(part) is Array:
        return part.ndim > 0 and part.dtype.kind in "biu" and part
    return is_basic(part) and part


def places(m: Machine, array: Array, key: Any) -> Places | None:
    """Check a key that has arrays or lists in it. Return None to leave it to NumPy."""
    given = [_as_index(m, each) for each in parts_of_key(key)]
    if any(each is False for each in given) or Array not in map(type, given):
        return None
    if memory.is_broadcast(array):
        return None
    items: list[Any] = []
    mask_lengths: dict[Array, Index] = {}
    for part in given:
        if type(part) is Array and part.dtype == BOOL:
            items += (found := masks.nonzero(m, part))
            mask_lengths.update(zip(found, part.shape, strict=True))
        else:
            items.append(part)
    # Integers count as arrays here. If all of these stand together, so do their axes.
    picking = [at for at, e in enumerate(items) if type(e) is Array or scalars.is_integer(e)]
    is_together = picking[-1] - picking[0] < len(picking)
    items = _spelled_out(tuple(items), array.ndim)
    first = next(at for at, e in enumerate(items) if type(e) is Array or scalars.is_integer(e))
    source = view(m, array, tuple(slice(None) if type(e) is Array else e for e in items))
    kept = [each for each in items if not scalars.is_integer(each)]
    indices = {axis: each for axis, each in enumerate(kept) if type(each) is Array}
    for axis, index in indices.items():
        if index in mask_lengths:
            m.require_equal(mask_lengths[index], source.shape[axis], _MASK_MISFIT)
        else:
            gathers.check(m, index, source.shape[axis])
    shape = arrays.common_shape(m, [each.shape for each in indices.values()])
    spread = [arrays.broadcast(m, each, shape) for each in indices.values()]
    is_plain = memory.common_order(spread, len(shape)) == tuple(range(len(shape)))
    if source.ndim > len(spread) and not is_plain:
        return None  # NumPy's layout then depends on how many elements an index picks.
    source = arrays.transposed(source, sorted(range(source.ndim), key=lambda e: e not in indices))
    return Places(source, spread, first if is_together else 0)
