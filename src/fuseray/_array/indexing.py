"""Square brackets. Slices and integers give views; arrays among the indices go to `gathers`."""

from __future__ import annotations

import operator
from math import prod
from typing import Any

import numpy as np

from .._execute.numpy_executor import QUIET
from .._graph.layout import Shape
from .._graph.node import Node, batches
from .._graph.typed_ops import copy
from . import cells, gathers, hosts, upper
from .core import Array
from .creation import asarray
from .operators import select
from .views import broadcast_to

PLAIN = frozenset({int, slice, type(None), type(...)})
_ENDS = frozenset({int, type(None)})
_REMEMBERED_VIEWS = 1024
_views: dict[tuple[Any, ...], tuple[Shape, Shape, int]] = {}
"""The shape, strides and change of offset that an index gives. A stencil repeats its own."""


def _as_index(item: Any) -> Any:
    if item.__class__ in PLAIN:
        return item
    if not isinstance(item, Array):
        if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
            return operator.index(item)
        listed = isinstance(item, list | tuple | range)
        item = (
            asarray(item)
            if listed and any(isinstance(each, Array) for each in item)
            else np.asarray(item)
        )
        if listed and not item.size:
            item = item.astype(np.intp)
    if item.dtype.kind not in "biu":
        raise IndexError(
            "an index is an integer, a slice, ..., None, or an array of integers or booleans, "
            f"not of {item.dtype}"
        )
    is_number = item.dtype.kind != "b" and not item.ndim and getattr(item, "_scalar", True)
    if is_number and batches and isinstance(item, Array) and upper.call("differs_in_batch", item):
        return item
    return operator.index(item) if is_number else item


def parse(a: Array, key: Any) -> tuple[Array, dict[int, gathers.Pick], bool, bool]:
    """Take an index apart.

    Returns the view that the slices and integers select; the index array for each axis of it that
    has one; whether a slice separates those, which puts their axes first; and whether the index
    names one element.
    """
    items = key if isinstance(key, tuple) else (key,)
    shape, strides = a._shape, a._strides()
    spare, ellipses = len(shape), 0
    if not PLAIN.issuperset(map(type, items)):
        items = tuple(map(_as_index, items))
        masks = [item for item in items if item.__class__ not in PLAIN and item.dtype.kind == "b"]
        spare -= sum(mask.ndim - 1 for mask in masks)
    for item in items:
        if item is ...:
            ellipses += 1
        elif item is not None:
            spare -= 1
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis (...)")
    if spare < 0:
        raise IndexError(f"too many indices for an array of shape {shape}")
    lengths: list[int] = []
    steps: list[int] = []
    picks: dict[int, gathers.Pick] = {}
    advanced = []
    axis = skip = 0
    for position, item in enumerate(items):
        if item.__class__ is slice:
            start, stop, step = item.indices(shape[axis])
            count, stride = len(range(start, stop, step)), strides[axis]
            lengths.append(count)
            steps.append(stride * step if count > 1 else stride)
            skip += start * stride if count else 0
            axis += 1
        elif item.__class__ is int:
            if not -shape[axis] <= item < shape[axis]:
                raise gathers.out_of_bounds(item, axis, shape[axis])
            skip += item % shape[axis] * strides[axis]
            advanced.append(position)
            axis += 1
        elif item is None:
            lengths.append(1)
            steps.append(0)
        else:
            stop = axis + (spare if item is ... else item.ndim if item.dtype.kind == "b" else 1)
            if item is not ...:
                advanced.append(position)
                picks |= enumerate(_picks(a, item, axis, shape[axis:stop]), len(lengths))
            # A 0-d mask indexes a new axis of length one.
            lengths += shape[axis:stop] if stop > axis or item is ... else (1,)
            steps += strides[axis:stop] if stop > axis or item is ... else (0,)
            axis = stop
    base, _, offset, writeable = a._window()
    window = (base, (*steps, *strides[axis:]), offset + skip * a._dtype.itemsize, writeable)
    view = cells.view_of(window, (*lengths, *shape[axis:]), a._dtype)
    apart = bool(picks) and advanced[-1] - advanced[0] >= len(advanced)
    return view, picks, apart, not view._shape and not ellipses


def _picks(a: Array, item: Any, axis: int, shape: Shape) -> list[gathers.Pick]:
    cells.common_device((a, item))
    if item.dtype.kind != "b":
        return [gathers.Pick(item, axis, checked=False)]
    if item.shape != shape:
        raise IndexError(f"a mask of shape {item.shape} does not match axes of shape {shape}")
    found = (item if shape else item.reshape(1)).nonzero()
    return [gathers.Pick(each, axis + n, checked=True) for n, each in enumerate(found)]


def _is_full_mask(a: Array, key: Any) -> bool:
    return key.__class__ is Array and key._dtype.kind == "b" and key._shape == a._shape


def get(a: Array, key: Any) -> Array:
    if a._scalar:
        return _get(a, key)
    base, strides, offset, writeable = a._window() if a._view else (a, None, 0, True)
    # Only Python's integers, slices of them, None and `...` are remembered.
    parts = [a._shape, strides, a._dtype.itemsize]
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice:
            item = start, stop, step = item.start, item.stop, item.step
            if type(start) not in _ENDS or type(stop) not in _ENDS or type(step) not in _ENDS:
                return _get(a, key)
        elif type(item) not in PLAIN:
            return _get(a, key)
        parts.append(item)
    if known := _views.get(question := tuple(parts)):
        return cells.view_of((base, known[1], offset + known[2], writeable), known[0], a._dtype)
    found = _get(a, key)
    if found._view is not None:
        if len(_views) > _REMEMBERED_VIEWS:
            _views.clear()
        _views[question] = found._shape, found._view[1], found._view[2] - offset
    return found


def _get(a: Array, key: Any) -> Array:
    if _is_full_mask(a, key):
        return upper.call("extract", key, a)
    view, picks, apart, is_element = parse(cells.snapshot(a) if a._scalar else a, key)
    if picks:
        found = gathers.gather(view, picks, apart)
        if batches and found._shape and not any(pick.indices.ndim for pick in picks.values()):
            # For one item this would be a view, so a write to it must not be lost.
            return broadcast_to(found, found._shape)
        return found
    if is_element:
        view = cells.snapshot(view)
        view._scalar = True
    return view


def put(a: Array, key: Any, value: Any) -> None:
    cells.check_writeable(a)
    cells.common_device((a, value))
    if _is_full_mask(a, key) and (np.isscalar(value) or getattr(value, "shape", None) == ()):
        # One value for the whole selection needs no count of it, and so no wait.
        put(a, ..., select(key, cells.wrap(copy(value_for(a, value, ()), a._dtype), ()), a))
        return
    is_vector = isinstance(value, Array) and value.ndim == 1 and value.size != 1
    if is_vector and _is_full_mask(a, key) and a._host is None and a.flags.c_contiguous:
        cells.common_device((a, key))
        upper.call("assign_chosen", a, key, value)
        return
    view, picks, apart, _ = parse(a, key)
    if picks:
        upper.call("assign_at", view, picks, apart, value)
    elif isinstance(value, Array) and _is_same_view(view, value):
        # Python ends `a[i] += b` by assigning the changed view to itself.
        return
    elif view._host is not None and (host := _on_host(value)) is not None:
        QUIET.copy().run(hosts.writable(view).__setitem__, ..., host)
    else:
        cells.assign(view, value_for(a, value, view._shape))


def _is_same_view(a: Array, b: Array) -> bool:
    first, second = a._window(), b._window()
    same_place = first[0] is second[0] and first[1:3] == second[1:3]
    return same_place and a._shape == b._shape and a._dtype == b._dtype


def _on_host(value: Any) -> Any:
    return value._host if isinstance(value, Array) else value if np.isscalar(value) else None


def value_for(target: Array, value: Any, shape: Shape) -> Node:
    """Return what is assigned to a selection of `target` that has this shape."""
    if isinstance(value, int | float | complex):
        return cells.constant_node(value, target._dtype, prod(shape), target._device)
    if not isinstance(value, Array):
        value = asarray(value, target._dtype, device=target._device)
    extra = value.ndim - len(shape)
    if extra > 0 and value._shape[:extra] == (1,) * extra:
        value = value.reshape(value._shape[extra:])
    return cells.read(value, shape)
