"""`a[key]` and `a[key] = value`, for any key on any device."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._array import Array, cells, gathers, memory
from ..._array.indexing import BASIC, basic_view, parse, value_for
from ..._array.primitives import is_recorded
from ..._array.views import broadcast_to
from ..._array.writes import assign
from ..._execute.errstate import QUIET
from ..._graph import batches
from ..delegation import small_by_numpy
from ..delegation.rules import are_small
from ..sorting.selection import assign_chosen, chosen_by, fill_if_few
from .scatters import assign_at

_MANY_INDICES = 1 << 17
_INDEX_CODES = frozenset("?bhilqBHI")


def _is_full_mask(a: Array, key: Any) -> bool:
    return type(key) is Array and key._dtype.kind == "b" and key._shape == a._shape


def _is_one_value(value: Any) -> bool:
    return np.isscalar(value) or getattr(value, "shape", None) == ()


def get(a: Array, key: Any) -> Array:
    if _is_full_mask(a, key):
        cells.common_device((a, key))
        return chosen_by(key, a)
    view, picks, apart, is_element = parse(cells.snapshot(a) if a._scalar else a, key)
    if not picks:
        return view[()] if is_element else view
    found = gathers.gather(view, picks, apart)
    if (
        batches.this_thread.batches
        and found._shape
        and not any(x.indices.ndim for x in picks.values())
    ):
        # For one item this would be a view, so a write to it must not be lost.
        return broadcast_to(found, found._shape)
    return found


def put(a: Array, key: Any, value: Any) -> None:
    memory.check_writeable(a)
    is_array = type(value) is Array
    if is_array and value._device is not a._device:
        cells.common_device((a, value))
    if BASIC.issuperset(map(type, key)) if type(key) is tuple else type(key) in BASIC:
        _put(a, key, value, is_basic=True)
        return
    if _is_full_mask(a, key):
        cells.common_device((a, key))
        is_flat = a._host is None and a.flags.c_contiguous and not is_recorded(a, value)
        if not value._shape if is_array else _is_one_value(value):
            # A write to a whole array fuses. It needs no count of the selection, and so no wait.
            is_part = is_flat and a.size < a._base_or_self().size
            if not (is_part and fill_if_few(a, key, value)):
                assign(a, value_for(a, value, a._shape), cells.read(key))
            return
        if is_flat and is_array and value.ndim == 1 and value.size != 1:
            assign_chosen(a, key, value)
            return
    _put_by_arrays(a, key, value)


def _put(a: Array, key: Any, value: Any, is_basic: bool = False) -> None:
    if a._scalar and type(key) is int:
        raise TypeError("a scalar has no elements to assign to")
    is_array = type(value) is Array
    if is_basic and is_array:
        view = basic_view(a, key, keeps_view=True)
    else:
        view, picks, apart, is_element = parse(a, key)
        if is_element and isinstance(value, list | tuple):
            raise ValueError("a sequence cannot be assigned to one element")
        if picks:
            assign_at(view, picks, apart, value)
            return
    if is_array and _is_same_view(view, value):
        # Python ends `a[i] += b` by assigning the changed view to itself.
        return
    if view._host is not None and (host := _on_host(value)) is not None:
        QUIET.copy().run(memory.host_to_write(view).__setitem__, ..., host)
    else:
        assign(view, value_for(a, value, view._shape))


def _has_few_indices(large: int, a: Array, key: Any, value: Any) -> bool:
    """On the CPU a kernel writes in order too, and first has to check and combine the indices."""
    items = key if type(key) is tuple else (key,)
    arrays = [each for each in items if type(each) in (Array, np.ndarray) and each.ndim]
    kinds = {each.dtype.char for each in arrays}
    return bool(arrays) and kinds <= _INDEX_CODES and are_small(_MANY_INDICES, arrays, value)


_put_by_arrays = small_by_numpy(np.ndarray.__setitem__, writes=True, also=_has_few_indices)(_put)


def _is_same_view(a: Array, b: Array) -> bool:
    if a._base is not b._base and a._base is not b:
        return False
    (_, a_strides, a_offset, _), (_, b_strides, b_offset, _) = a._window(), b._window()
    return (a._shape, a._dtype, a_strides, a_offset) == (b._shape, b._dtype, b_strides, b_offset)


def _on_host(value: Any) -> Any:
    return value._host if type(value) is Array else value if np.isscalar(value) else None
