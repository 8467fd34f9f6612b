"""Take an index apart. Integers and slices give a view; arrays pick from that, in `gathers`."""

from __future__ import annotations

import operator
from math import prod
from typing import Any

import numpy as np

from .._graph.kinds.sources import fill
from .._graph.layout import Shape
from .._graph.node import Node
from . import cells
from .batching import differs_in_batch
from .core import Array
from .creation import MOST_AXES, asarray
from .index_checks import Pick, out_of_bounds

BASIC = frozenset({int, slice, type(None), type(...)})
_ALL = slice(None)


def basic_view(a: Array, key: Any, keeps_view: bool = False) -> Array:
    """Index with items of the `BASIC` types. One element is a scalar, unless `keeps_view`."""
    if a._scalar and not keeps_view:
        a = cells.snapshot(a)
    items, shape = key if type(key) is tuple else (key,), a._shape
    base, strides, offset, writeable = a._window()
    lengths: Shape = ()
    steps: Shape = ()
    axis = skip = 0
    try:
        for item in items:
            if type(item) is slice:
                start, stop, step = item.indices(shape[axis])
                stride = strides[axis]
                if step == 1 and start < stop:
                    lengths += (stop - start,)
                    steps += (stride,)
                    skip += start * stride
                else:
                    lengths += (count := len(range(start, stop, step)),)
                    steps += (stride * step if count > 1 else stride,)
                    skip += start * stride if count else 0
                axis += 1
            elif item is None:
                lengths += (1,)
                steps += (0,)
            elif item is ...:
                stop = axis + _spare_axes(shape, items)
                lengths += shape[axis:stop]
                steps += strides[axis:stop]
                axis, keeps_view = stop, True
            else:
                if not -shape[axis] <= item < shape[axis]:
                    raise out_of_bounds(item, axis, shape[axis])
                skip += item % shape[axis] * strides[axis]
                axis += 1
    except IndexError:
        _spare_axes(shape, items)
        raise
    if len(lengths) + len(shape) - axis > MOST_AXES:
        raise IndexError(f"this index would give more than {MOST_AXES} axes")
    window = base, steps + strides[axis:], offset + skip * a._dtype.itemsize, writeable
    view = cells.view_of(window, lengths + shape[axis:], a._dtype)
    return view if view._shape or keeps_view else cells.element(view)


def _spare_axes(shape: Shape, items: tuple[Any, ...]) -> int:
    """Return how many axes no item names."""
    spare, ellipses = len(shape), 0
    for item in items:
        if item is ...:
            ellipses += 1
        elif item is not None:
            spare -= item.ndim if _is_mask(item) else 1
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis (...)") from None
    if spare < 0:
        raise IndexError(f"too many indices for an array of shape {shape}") from None
    return spare


def _is_mask(item: Any) -> bool:
    return type(item) not in BASIC and item.dtype.kind == "b"


def _as_index(item: Any) -> Any:
    if type(item) in BASIC:
        return item
    if not isinstance(item, Array):
        if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
            return operator.index(item)
        listed = isinstance(item, list | tuple | range)
        has_arrays = listed and any(isinstance(each, Array) for each in item)
        item = asarray(item) if has_arrays else np.asarray(item)
        if listed and not item.size:
            item = item.astype(np.intp)
    if item.dtype.kind not in "biu":
        raise IndexError(
            "an index is an integer, a slice, ..., None, or an array of integers or booleans, "
            f"not of {item.dtype}"
        )
    is_number = item.dtype.kind != "b" and not item.ndim and getattr(item, "_scalar", True)
    if is_number and not (isinstance(item, Array) and differs_in_batch(item)):
        return operator.index(item)
    return item


def parse(a: Array, key: Any) -> tuple[Array, dict[int, Pick], bool, bool]:
    """Take any index apart.

    Returns the view that the slices and integers select; the index array for each axis of it that
    has one; whether a slice separates those, which puts their axes first; and whether the index
    names one element.
    """
    items = key if isinstance(key, tuple) else (key,)
    if BASIC.issuperset(map(type, items)):
        view = basic_view(a, items, keeps_view=True)
        return view, {}, False, not view._shape and ... not in items
    items = tuple(map(_as_index, items))
    picks: dict[int, Pick] = {}
    basic, advanced = list(items), []
    if not BASIC.issuperset(map(type, items)):
        basic, spare = [], _spare_axes(a._shape, items)
        axis = view_axis = 0
        for position, item in enumerate(items):
            if type(item) in BASIC:
                basic.append(item)
                advanced += [position] * (type(item) is int)
                axis += spare if item is ... else item is not None
                view_axis += spare if item is ... else type(item) is not int
                continue
            count = item.ndim if _is_mask(item) else 1
            advanced.append(position)
            picks |= enumerate(_picks(a, item, axis, a._shape[axis : axis + count]), view_axis)
            # A 0-d mask indexes a new axis of length one.
            basic += [_ALL] * count or [None]
            axis, view_axis = axis + count, view_axis + (count or 1)
    view = basic_view(a, tuple(basic), keeps_view=True)
    rank = view.ndim - len(picks) + max((pick.indices.ndim for pick in picks.values()), default=0)
    if rank > MOST_AXES or (len(picks) >= MOST_AXES and len(items) > 1):
        raise IndexError(f"an index has fewer than {MOST_AXES} arrays, and gives no more axes")
    apart = bool(picks) and advanced[-1] - advanced[0] >= len(advanced)
    return view, picks, apart, not view._shape and not any(item is ... for item in items)


def _picks(a: Array, item: Any, axis: int, shape: Shape) -> list[Pick]:
    cells.common_device((a, item))
    if item.dtype.kind != "b":
        return [Pick(item, axis, checked=False)]
    # NumPy lets an empty axis of a mask stand for any.
    if any(own not in (0, length) for own, length in zip(item.shape, shape, strict=True)):
        raise IndexError(f"a mask of shape {item.shape} does not match axes of shape {shape}")
    found = (item if shape else item.reshape(1)).nonzero()
    return [Pick(each, axis + n, checked=True) for n, each in enumerate(found)]


def value_for(target: Array, value: Any, shape: Shape) -> Node:
    """Return what is assigned to a selection of `target` that has this shape."""
    if type(value) is not Array:
        if isinstance(value, int | float | complex):
            return fill(value, target._dtype, prod(shape), target._device)
        value = asarray(value, target._dtype, device=target._device)
    extra = len(value._shape) - len(shape)
    if extra > 0 and value._shape[:extra] == (1,) * extra:
        value = value.reshape(value._shape[extra:])
    return cells.read(value, shape)
