"""Square brackets on the CPU, where NumPy can answer at once.

Loops over elements and small slices spend their time here, so those cases are written out. Each
function is made around the general one, which takes all other cases.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._codegen.ir import DType
from .._execute.errstate import QUIET, current, is_heeded
from .._graph import batches
from . import cells, memory
from .callers import forwards_calls
from .core import Array, new_array
from .flags import read_only_bases
from .indexing import BASIC, basic_view
from .small import numpy_view, wrap_host

forwards_calls(__name__)

Setter = Callable[[Array, Any, Any], None]

_NUMBERS = frozenset({bool, int, float, np.float64, np.int64})
_WIDE = frozenset({np.dtype(np.float64), np.dtype(np.int64)})
"""NumPy gives no warning when a Python number is written to these."""
_INDICES = frozenset(map(np.dtype, "bhilqBHI"))
_LONGEST_LIST = 1024
_ndarray, _quiet, _batches = np.ndarray, QUIET.copy, batches.in_any_thread
_is_ready_to_write, _error_state = memory.is_ready_to_write, current


def _for_numpy(item: Any) -> Any:
    """Return an integer for a scalar and NumPy's array for a small one, or raise LookupError."""
    kind = type(item)
    if kind is Array:
        kind = type(item := item._host)
        if item is None:
            raise LookupError
    elif kind in BASIC:
        return item
    elif kind is list and 0 < len(item) <= _LONGEST_LIST:
        numbers = list(map(_for_numpy, item))
        if {int}.issuperset(map(type, numbers)):
            return np.array(numbers)
    if kind is _ndarray:
        if item.ndim and item.dtype.char in "?bhilqBHI":
            return item
    elif isinstance(item, np.integer):
        return int(item)
    raise LookupError


def _translated(a: Array, host: Any, key: Any) -> tuple[Any, bool] | None:
    """Return a key that NumPy takes, if it selects little, and whether it has no arrays."""
    try:
        items = tuple(map(_for_numpy, key)) if type(key) is tuple else (_for_numpy(key),)
    except LookupError:
        return None
    arrays = [item for item in items if type(item) is _ndarray]
    if not arrays:
        return items, True
    first = arrays[0]
    if first.dtype.kind == "b" and len(arrays) == 1:
        return (items, False) if a._host is not None else None
    # Each index selects at most this many elements.
    most = 1 if len(arrays) == len(a._shape) else host.size // max(min(a._shape), 1)
    is_small = first.size * most < a._device.eager_below
    return (items, False) if is_small and len({x.shape for x in arrays}) == 1 else None


def getter(general: Callable[[Array, Any], Array]) -> Callable[[Array, Any], Array]:
    def get(a: Array, key: Any) -> Array:
        host = a._host
        if host is None:
            host = a._mirror
        if type(key) is tuple:
            for item in key:
                if type(item) not in BASIC:
                    return get_by_arrays(a, host, key)
        elif type(key) not in BASIC:
            return get_by_arrays(a, host, key)
        if host is None or not a._shape:
            found = basic_view(a, key)
            if found._host is not None and a._host is None:
                memory.mirror(a)
            return found
        array = new_array()
        array._host = item = host[key]
        array._dtype = a._dtype
        array._device = a._device
        if type(item) is not _ndarray:
            array._shape = ()
            array._scalar = True
            array._node = array._base = None
            return array
        if a._host is None and item.size >= a._device.eager_below:
            return basic_view(a, key)
        if a._base is not None or read_only_bases:
            return numpy_view(a, item)
        array._shape = item.shape
        array._scalar = False
        array._base = a
        array._writeable = True
        array._node = array._steps = None
        return array

    def get_by_arrays(a: Array, host: Any, key: Any) -> Array:
        if type(key) is Array and (index := key._host) is not None and host is not None:
            if key._scalar and key._dtype in _INDICES:
                return get(a, int(index))
            if len(key._shape) == 1 == len(a._shape) and key._dtype in _INDICES:
                return wrap_host(host[index], a._device)
        if a._device.eager_below and a._shape:
            if host is None and not cells.pending_nodes([a]):
                host = memory.mirror(a)
            if host is not None and (translated := _translated(a, host, key)):
                key, is_basic = translated
                if is_basic:
                    return get(a, key)
                found = host[key]
                if (
                    found.base is None
                    and found.flags.c_contiguous
                    and found.size < a._device.eager_below
                ):
                    return wrap_host(found, a._device)
                return cells.from_numpy(found, a._device)
        return general(a, key)

    return get


def setter(general: Setter, heed_cast: Callable[[Any, DType], None]) -> Setter:
    def put(a: Array, key: Any, value: Any) -> None:
        kind = type(value)
        source = value._host if kind is Array else value if kind in _NUMBERS else None
        host = a._host
        if host is None:
            host = a._mirror
        if source is not None and host is not None and a._shape:
            is_basic = type(key) in BASIC
            if type(key) is tuple:
                is_basic = True
                for item in key:
                    if type(item) not in BASIC:
                        is_basic = False
                        break
            is_own = host is a._host and a._base is None and not (_batches or read_only_bases)
            if is_own or _is_ready_to_write(a) or memory.make_ready_to_write(a):
                if is_basic and (value._dtype is a._dtype if kind is Array else a._dtype in _WIDE):
                    host[key] = source
                    return None
                if (state := _error_state(None)) is None or not is_heeded(state):
                    if is_basic:
                        return _quiet().run(host.__setitem__, key, source)
                    if translated := _translated(a, host, key):
                        return _quiet().run(host.__setitem__, translated[0], source)
        # A mirror that is held here would keep a write to most of the array from moving it.
        del host
        if _error_state(None) is not None:
            heed_cast(value, a._dtype)
        general(a, key, value)
        if a._host is None and a._base is not None and type(key) is int and len(a._shape) == 1:
            memory.mirror(a)
        return None

    return put
