"""Make bare instances quickly: a loop over elements makes an array for each value."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

_METH_NOARGS = 4
_NAME = ctypes.c_char_p(b"allocate")
_ADDRESSES = (
    ctypes.cast(x, ctypes.c_void_p) for x in (_NAME, ctypes.pythonapi.PyType_GenericAlloc)
)
_DEFINITION = (ctypes.c_void_p * 4)(*_ADDRESSES, _METH_NOARGS, None)
"""A `PyMethodDef`. Called with no arguments, its function gets a class and zero items."""

# CPython keeps bare pointers to these, and may follow them after this module has gone.
for _each in (_NAME, _DEFINITION):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_each))


def allocator_of(cls: type) -> Callable[[], Any]:
    """Return what does `object.__new__(cls)`, in two thirds of the time."""
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)
    create = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    return create(ctypes.addressof(_DEFINITION), cls, None)
