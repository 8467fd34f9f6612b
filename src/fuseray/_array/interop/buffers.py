"""Let host code read an array: `numpy.asarray`, the array interface and the buffer protocol.

An array on the CPU shares its memory. One on a GPU gives a read-only copy, so that no write to the
copy can be lost.

NumPy asks an object for a buffer, then for `__array_struct__`, then for `__array_interface__`, and
only then calls `__array__`. It drops any error from the first, and tells only the last whether it
wants a copy. `_asked` carries from one question to the next what is needed to make up for that.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import cells
from ..core import Array
from . import exchange


class _Asked(threading.local):
    failure: BaseException | None = None
    """Why the last buffer of a CPU array could not be given, such as Ctrl-C."""
    by_numpy: int | None = None
    """The identity of the array whose `__array_struct__` NumPy has just asked for."""


_asked = _Asked()


def to_numpy(
    array: Array, dtype: DTypeLike | None = None, copy: bool | None = None
) -> NDArray[Any]:
    """Do the work of `__array__`."""
    # A scalar cannot be changed, so its array is a new one, as in NumPy.
    is_new = copy or array._scalar or (dtype is not None and np.dtype(dtype) != array._dtype)
    if copy is False and (is_new or array._device.is_gpu):
        raise ValueError(f"this array on {array._device} cannot become NumPy's without a copy")
    if not array._device.is_gpu and not array._scalar:
        return np.array(exchange.shared_with_numpy(array), dtype, copy=copy)
    host = np.asarray(cells.to_numpy(array), dtype)
    host.flags.writeable = bool(is_new)
    return host


def to_bytes(array: Array) -> bytes:
    # NumPy takes an integer with no axes for a length.
    return array.tobytes() if array._shape else bytes(cells.to_numpy(array))


def array_struct(array: Array) -> NoReturn:
    failure, _asked.failure = _asked.failure, None
    if failure is not None:
        raise failure
    _asked.by_numpy = id(array)
    raise AttributeError("fuseray's arrays have no __array_struct__")


def array_interface(array: Array) -> dict[str, Any]:
    asker, _asked.by_numpy = _asked.by_numpy, None
    if asker == id(array):
        raise AttributeError("NumPy is to call __array__")
    if array._device.is_gpu or array._scalar:
        copy = to_numpy(array)
        # Given strides, Pillow takes `tobytes()` and does not ask for a buffer.
        return copy.__array_interface__ | {"data": copy, "strides": copy.strides}
    return exchange.shared_permanently(array).__array_interface__


def _exporter(array: Array) -> NDArray[Any]:
    _asked.failure = None
    if array._device.is_gpu:
        raise TypeError(f"an array on {array._device} has no buffer; use numpy.asarray or tobytes")
    try:
        return cells.to_numpy(array) if array._scalar else exchange.shared_with_numpy(array)
    except BaseException as failure:
        _asked.failure = failure
        raise


def to_buffer(array: Array, flags: int) -> memoryview:
    return memoryview(_exporter(array))  # type: ignore[arg-type]


def _api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_GET_BUFFER = ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int
_AS_BUFFER = 20
"""The place of `tp_as_buffer` in a type object of CPython 3.11, counted in pointers."""


class _Refusal(int):
    """The status -1, which sets a TypeError as it is dropped. A ctypes callback cannot raise."""

    def __init__(self, status: int) -> None:
        on_release = ctypes.cast(ctypes.pythonapi.PyErr_BadArgument, ctypes.c_void_p)
        new_capsule = _api("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)
        self.capsule = new_capsule(1, None, on_release)


def _fill_buffer_slot() -> None:
    """Python 3.11 ignores `__buffer__`, so give the class the C function that it stands for."""
    get_buffer = _api("PyObject_GetBuffer", *_GET_BUFFER)

    @ctypes.PYFUNCTYPE(*_GET_BUFFER)  # type: ignore[untyped-decorator]
    def slot(array: Array, view: int, flags: int) -> int:
        # The view's owner is NumPy's array, which then sees to its release.
        try:
            return get_buffer(_exporter(array), view, flags)
        except BaseException:
            return _Refusal(-1)

    # The class may be asked until the interpreter is gone, so the function is never freed.
    _api("Py_IncRef", None, ctypes.py_object)(slot)
    pointer = ctypes.c_void_p
    methods = pointer.from_address(id(Array) + _AS_BUFFER * ctypes.sizeof(pointer)).value
    assert methods is not None
    pointer.from_address(methods).value = ctypes.cast(slot, pointer).value


def bind() -> None:
    """Give `Array` the methods of these protocols."""
    methods = {
        "__array__": to_numpy,
        "__array_interface__": property(array_interface),
        "__array_struct__": property(array_struct),
        "__buffer__": to_buffer,
        "__bytes__": to_bytes,
    }
    for name, method in methods.items():
        setattr(Array, name, method)
    if sys.version_info < (3, 12):
        _fill_buffer_slot()
