"""Square brackets. Slices and integers give views; arrays among the indices go to `gathers`."""

from __future__ import annotations

import operator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._graph.interpret import QUIET
from .._graph.layout import Shape
from .._graph.node import Node
from . import cells, gathers
from .core import Array
from .creation import asarray
from .views import restrided


class _Parsed(NamedTuple):
    view: Array
    """What the slices and integers select. The axes that arrays index are still whole."""
    picks: dict[int, Any]
    """The index array for each of those axes."""
    apart: bool
    """Whether a slice separates the arrays, which puts their axes first in the result."""
    is_element: bool


def _as_index(item: Any) -> Any:
    if item is None or item is ... or item.__class__ in (int, slice):
        return item
    if not isinstance(item, Array):
        if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
            return operator.index(item)
        listed = isinstance(item, list | tuple)
        item = np.asarray(item)
        if listed and not item.size:
            item = item.astype(np.intp)
    if item.dtype.kind not in "biu":
        raise IndexError(
            "an index is an integer, a slice, ..., None, or an array of integers or booleans, "
            f"not of {item.dtype}"
        )
    is_number = item.dtype.kind != "b" and not item.ndim and getattr(item, "_scalar", True)
    return operator.index(item) if is_number else item


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return 1 if item.__class__ in (int, slice) or item.dtype.kind != "b" else int(item.ndim)


def _parse(a: Array, key: Any) -> _Parsed:
    items = [_as_index(item) for item in (key if isinstance(key, tuple) else (key,))]
    spare = len(a._shape) - sum(map(_axes_used, items))
    ellipses = sum(item is ... for item in items)
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis (...)")
    if spare < 0:
        raise IndexError(f"too many indices for an array of shape {a._shape}")
    axes = list(zip(a._shape, a._window().strides, strict=True))
    kept: list[tuple[int, int]] = []
    picks: dict[int, Any] = {}
    advanced: list[int] = []
    axis = skip = 0
    for position, item in enumerate(items if ellipses else [*items, ...]):
        used = spare if item is ... else _axes_used(item)
        own = axes[axis : axis + used]
        if item is ...:
            kept += own
        elif item is None:
            kept.append((1, 0))
        elif item.__class__ is slice:
            length, stride = own[0]
            start, stop, step = item.indices(length)
            count = len(range(start, stop, step))
            kept.append((count, stride * step if count > 1 else stride))
            skip += start * stride if count else 0
        elif item.__class__ is int:
            length, stride = own[0]
            if not -length <= item < length:
                raise gathers.out_of_bounds(item, axis, length)
            skip += item % length * stride
            advanced.append(position)
        else:
            advanced.append(position)
            picks |= dict(enumerate(_picks(a, item, axis, own), len(kept)))
            kept += own or [(1, 0)]
        axis += used
    view = restrided(a, tuple(n for n, _ in kept), tuple(step for _, step in kept), skip)
    apart = bool(advanced) and advanced[-1] - advanced[0] >= len(advanced)
    return _Parsed(view, picks, apart, not kept and not ellipses)


def _picks(a: Array, item: Any, axis: int, own: list[tuple[int, int]]) -> list[Any]:
    cells.common_device((a, item))
    if item.dtype.kind != "b":
        return [gathers.Pick(item, axis, checked=False)]
    shape = tuple(length for length, _ in own)
    if item.shape != shape:
        raise IndexError(f"a mask of shape {item.shape} does not match axes of shape {shape}")
    found = (item if shape else item.reshape(1)).nonzero()
    return [gathers.Pick(each, axis + n, checked=True) for n, each in enumerate(found)]


def get(a: Array, key: Any) -> Array:
    view, picks, apart, is_element = _parse(a, key)
    if picks:
        return gathers.gather(view, picks, apart)
    if is_element:
        view = cells.snapshot(view)
        view._scalar = True
    return view


def put(a: Array, key: Any, value: Any) -> None:
    cells.check_writeable(a)
    cells.common_device((a, value))
    view, picks, apart, _ = _parse(a, key)
    if picks:
        raise IndexError("assignment takes integers and slices as indices")
    elif isinstance(value, Array) and _is_same_view(view, value):
        # Python ends `a[i] += b` by assigning the changed view to itself.
        return
    elif view._host is not None and (host := _on_host(value)) is not None:
        QUIET.copy().run(view._host.__setitem__, ..., host)
    else:
        cells.assign(view, value_for(a, value, view._shape))


def _is_same_view(a: Array, b: Array) -> bool:
    first, second = a._window(), b._window()
    same_place = first.base is second.base and first[1:3] == second[1:3]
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
