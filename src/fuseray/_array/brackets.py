"""Square brackets on the CPU, where NumPy can answer at once. All else goes to `indexing`.

Loops over elements and small slices spend their time here, so those cases are written out.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._graph.interpret import QUIET
from . import cells, hosts, indexing
from .core import Array
from .indexing import PLAIN

_NUMBERS = frozenset({bool, int, float})
_new, _ndarray, _quiet = object.__new__, np.ndarray, QUIET.copy


def _for_numpy(item: Any) -> Any:
    """Return an integer for a scalar and NumPy's array for a small one, or raise LookupError."""
    if item.__class__ in PLAIN:
        return item
    if item.__class__ is list and {int}.issuperset(map(type, item)) and item:
        return np.array(item)
    found = item._host if item.__class__ is Array else item
    if isinstance(found, np.integer):
        return int(found)
    if found.__class__ is _ndarray and found.ndim and found.dtype.char in "?bhilq":
        return found
    raise LookupError


def _translated(a: Array, host: Any, key: Any) -> tuple[Any, bool] | None:
    """Return a key that NumPy takes, if it selects little, and whether it has no arrays."""
    try:
        items = tuple(map(_for_numpy, key if key.__class__ is tuple else (key,)))
    except LookupError:
        return None
    arrays = [item for item in items if item.__class__ is _ndarray]
    if not arrays:
        return items, True
    if arrays[0].dtype == bool and len(arrays) == 1:
        return (items, False) if a._host is not None else None
    is_small = arrays[0].size * host.size < a._device.eager_below * min(a._shape)
    return (items, False) if is_small and len({x.shape for x in arrays}) == 1 else None


def get(a: Array, key: Any) -> Array:
    host = a._host
    if host is None:
        node = a._node
        if node is None:
            host = a._mirror
        elif (storage := node.storage) and storage.mirror:
            host = storage.mirror[1]
    if host is None or not a._shape:
        found = indexing.get(a, key)
        if found._host is not None and a._view is not None and a._host is None:
            hosts.remember_mirror(a)
        return found
    kind = key.__class__
    if kind is tuple:
        is_pair = len(key) == 2 and key[0].__class__ is key[1].__class__ is int
        is_plain = is_pair or PLAIN.issuperset(map(type, key))
    else:
        is_plain = kind is int or kind is slice
    if not is_plain:
        if not (translated := _translated(a, host, key)):
            return indexing.get(a, key)
        key, is_plain = translated
        if not is_plain:
            return cells.from_numpy(host[key], a._device)
    item, array = host[key], _new(Array)
    array._host, array._node = item, None
    array._dtype, array._device = a._dtype, a._device
    if item.__class__ is not _ndarray:
        array._shape, array._view, array._scalar = (), None, True
        return array
    if item.size >= a._device.eager_below:
        return indexing.get(a, key)
    window = a._view
    array._view = (window[0], None, 0, window[3]) if window else (a, None, 0, True)
    array._shape, array._scalar = item.shape, False
    return array


def put(a: Array, key: Any, value: Any) -> None:
    kind = value.__class__
    source = value._host if kind is Array else value if kind in _NUMBERS else None
    if source is not None and a._device.eager_below and (host := hosts.unread(a)) is not None:
        if key.__class__ is tuple:
            is_pair = len(key) == 2 and key[0].__class__ is key[1].__class__ is int
            is_plain = is_pair or PLAIN.issuperset(map(type, key))
        else:
            is_plain = key.__class__ is int or key.__class__ is slice
        if is_plain and kind is Array and value._dtype is a._dtype:
            host[key] = source
            return
        if translated := (key,) if is_plain else a._shape and _translated(a, host, key):
            _quiet().run(host.__setitem__, translated[0], source)
            return
    indexing.put(a, key, value)
    if key.__class__ is int and len(a._shape) == 1 and a._view is not None and a._host is None:
        hosts.remember_mirror(a)
