"""Square brackets on the CPU, where NumPy can answer at once. All else goes to `indexing`.

Loops over elements and small slices spend their time here, so those cases are written out.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._execute.numpy_executor import QUIET
from . import cells, hosts, indexing
from .cells import renew_if_unread
from .core import Array
from .indexing import PLAIN

_NUMBERS = frozenset({bool, int, float})
_WIDE = frozenset({np.dtype(np.float64), np.dtype(np.int64)})
"""NumPy gives no warning when a Python number is written to these."""
_LONGEST_LIST = 1024
_new, _ndarray, _quiet = object.__new__, np.ndarray, QUIET.copy


def _for_numpy(item: Any) -> Any:
    """Return an integer for a scalar and NumPy's array for a small one, or raise LookupError."""
    if item.__class__ in PLAIN:
        return item
    if item.__class__ is list and 0 < len(item) <= _LONGEST_LIST:
        numbers = list(map(_for_numpy, item))
        if {int}.issuperset(map(type, numbers)):
            return np.array(numbers)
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
        if not a._device.eager_below:
            return indexing.get(a, key)
        node = a._node
        if node is None:
            host = a._mirror
        elif node.storage is not None and node.storage.mirror is not None:
            host = node.storage.mirror[1]
    if host is None or not a._shape:
        found = indexing.get(a, key)
        if found._host is not None and a._view is not None and a._host is None:
            hosts.remember_mirror(a)
        return found
    if type(key) is tuple:
        for item in key:
            if type(item) is not int and type(item) not in PLAIN:
                return _get_by_arrays(a, host, key)
    elif type(key) is not int and type(key) is not slice:
        return _get_by_arrays(a, host, key)
    array = _new(Array)
    array._host = item = host[key]
    array._dtype = a._dtype
    array._device = a._device
    if type(item) is not _ndarray:
        array._shape = ()
        array._node = array._view = None
        array._scalar = True
        return array
    if item.size >= a._device.eager_below:
        return indexing.get(a, key)
    window = a._view
    array._view = (window[0], None, 0, window[3]) if window else (a, None, 0, True)
    array._shape = item.shape
    array._node = None
    array._scalar = False
    return array


def _get_by_arrays(a: Array, host: Any, key: Any) -> Array:
    if not (translated := _translated(a, host, key)):
        return indexing.get(a, key)
    key, is_plain = translated
    return get(a, key) if is_plain else cells.from_numpy(host[key], a._device)


def put(a: Array, key: Any, value: Any) -> None:
    kind = type(value)
    source = value._host if kind is Array else value if kind in _NUMBERS else None
    window = a._view
    host = None if source is None else a._host
    if window is not None:
        if host is None and source is not None:
            host = a._mirror
        if host is not None and not (
            window[3] and (window[0]._host is not None or renew_if_unread(window[0]))
        ):
            host = None
    elif host is None and source is not None and renew_if_unread(a):
        mirrors = a._node.storage.mirror  # type: ignore[union-attr]
        host = mirrors and mirrors[1]
    # Now `host` is NumPy's view of memory that may be written, and that no pending work reads.
    if host is not None and a._shape:
        is_plain = type(key) is int or type(key) is slice
        if type(key) is tuple:
            is_plain = True
            for item in key:
                if type(item) is not int and type(item) not in PLAIN:
                    is_plain = False
        if is_plain and (value._dtype is a._dtype if kind is Array else a._dtype in _WIDE):
            host[key] = source
            return
        if translated := (key,) if is_plain else _translated(a, host, key):
            _quiet().run(host.__setitem__, translated[0], source)
            return
    indexing.put(a, key, value)
    if key.__class__ is int and len(a._shape) == 1 and a._view is not None and a._host is None:
        hosts.remember_mirror(a)
