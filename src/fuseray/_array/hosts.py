"""Small work on the CPU, which NumPy does at once.

A small base array lives in NumPy's memory, and a small view of a large stored one looks straight
into its storage. Either has a `_host`: a NumPy array, or for a scalar perhaps a NumPy scalar.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .._execute import writes
from .._execute.numpy_executor import QUIET, strided
from .._graph.node import load_tag
from .._runtime.base import Device
from .._runtime.pool import Storage
from .._runtime.registry import lock
from . import cells
from .core import Array

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_COMPUTED_FOR_A_PART = 1 << 24
"""A pending array up to this size is computed when a small part is taken, since more will be."""
_PLAIN_OPTIONS = {"axis", "keepdims"}
_new, _ndarray = object.__new__, np.ndarray


def hosted(host: Any, device: Device) -> Array:
    """Wrap a NumPy scalar, or a small C-contiguous NumPy array that nothing else refers to."""
    array = _new(Array)
    array._host = host
    array._scalar = is_scalar = type(host) is not _ndarray
    array._shape = () if is_scalar else host.shape
    array._dtype = host.dtype
    array._device = device
    array._node = array._view = None
    return array


def is_container(value: Any) -> bool:
    """Tell whether NumPy's functions leave their work to this, as to pandas, xarray or Dask."""
    return getattr(value, "__array_ufunc__", None) is not None and not (
        hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    )


def left_to_numpy(with_numpy: Callable[..., Any]) -> Callable[[Function], Function]:
    """Let NumPy reduce a small array that has elements, if no more than its axes are given."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def wrapped(a: Any, *args: Any, **options: Any) -> Any:
            is_small = a.__class__ is Array and a._host is not None and 0 not in a._shape
            # NumPy rounds each step of a float16 reduction, where fuseray rounds once.
            is_small = is_small and a._dtype.char != "e"
            if is_small and len(args) <= 1 and (not options or options.keys() <= _PLAIN_OPTIONS):
                return fresh(
                    QUIET.copy().run(with_numpy, np.asarray(a._host), *args, **options), a._device
                )
            if a.__class__ is not Array and is_container(a):
                # Its own method may skip NaN, and keeps its labels.
                return getattr(np, with_numpy.__name__)(a, *args, **options)
            return function(a, *args, **options)

        return cast(Function, wrapped)

    return decorate


def fresh(result: Any, device: Device) -> Array:
    """Wrap what one of NumPy's functions has computed."""
    if type(result) is _ndarray and (
        result.size >= device.eager_below or not result.flags.c_contiguous
    ):
        return cells.from_numpy(result, device)
    return hosted(result, device)


def described(interface: dict[str, Any], owner: object) -> NDArray[Any]:
    """Return the NumPy array of an array interface. It is the base of all views of it."""
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def _references(storage: Any) -> int:
    return sys.getrefcount(storage.mirror[0])


_UNVIEWED = _references(SimpleNamespace(mirror=(np.empty(0),))) + 1
"""The count for a mirror whose one view is the shaped one beside it."""


def has_views(storage: Storage) -> bool:
    """Tell whether small views look into the storage, so that its array has to stay in it."""
    return storage.mirror is not None and _references(storage) > _UNVIEWED


def mirror(base: Array) -> NDArray[Any] | None:
    """Return a NumPy view of all of a base array, if small parts of it are to be left to NumPy."""
    node = base._node
    if node is None or not base._device.eager_below:
        return None
    if node.storage is None and node.size <= _MOST_COMPUTED_FOR_A_PART:
        cells.compute_now([base])
    storage = node.storage
    if storage is None:
        return None
    with lock:
        if storage.mirror is None:
            layout = {"shape": (node.size,), "typestr": node.dtype.str}
            flat = described(layout | {"data": (storage.address, False)}, storage.block)
            storage.mirror = flat, flat.reshape(base._shape)
    return storage.mirror[1]


def remember_mirror(view: Array) -> None:
    """Let a large view, of which a small part has been taken, give the next ones quickly."""
    base, strides, offset, writeable = view._window()
    if base._host is None and (memory := mirror(base)) is not None:
        view._mirror = strided(memory, view._dtype, view._shape, strides, offset)
        view._mirror.flags.writeable = writeable


def writable(array: Array) -> NDArray[Any]:
    """Return the `_host` of an array, after serving the pending work that reads it."""
    window = array._view
    if window is None:
        if array._host.__class__ is not np.ndarray:
            array._host = np.array(array._host)
    elif not window[3]:
        cells.check_writeable(array)
    elif window[0]._host is None and not cells.renew_if_unread(window[0]):
        base, strides, offset, _ = array._window()
        with lock:
            layout = load_tag(array._dtype, array._shape, strides, True)
            writes.serve_readers(cells.take_over(base), layout, offset)
    return array._host


def located(view: Array) -> tuple[Array, tuple[int, ...], int, bool]:
    """Complete the window of a view that NumPy has made."""
    assert view._view is not None
    base, _, _, writeable = view._view
    host, node = view._host, base._node
    start = node.storage.address if node and node.storage else base._host.ctypes.data
    strides = tuple(stride // host.itemsize for stride in host.strides)
    view._view = base, strides, host.ctypes.data - start if host.size else 0, writeable
    return view._view
