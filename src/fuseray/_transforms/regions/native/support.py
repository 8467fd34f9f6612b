"""Link the routines of `routines.py` with CPython and NumPy, and load regions that call them."""

from __future__ import annotations

import ctypes
import functools
import string
from typing import Any

import numpy as np

from ...._runtime.base import GROUP_SIZE
from ...._runtime.cpu import llvm, team
from ...._runtime.cpu.capsules import capsule_table
from ...._runtime.cpu.workers import shared_workers
from . import layout, routines

ENTRY = """
define ptr @enter(ptr %table, ptr %inputs) nounwind {
  %result = alloca ptr
  %arguments = alloca [3 x ptr]
  %inputs_at = getelementptr ptr, ptr %arguments, i64 1
  %result_at = getelementptr ptr, ptr %arguments, i64 2
  store ptr %table, ptr %arguments
  store ptr %inputs, ptr %inputs_at
  store ptr %result, ptr %result_at
  call void @kernel(ptr %arguments)
  %object = load ptr, ptr %result
  ret ptr %object
}
"""
"""Makes a region a function of Python's, whose `self` is its table of constants."""

_OURS = """
    keep forget call pack new_float is_array view hold allocate release
    share_tasks store launch fetch
""".split()  # noqa: SIM905
_PYTHONS = """
    Py_IncRef Py_DecRef PyErr_Clear PyErr_Fetch PyErr_NormalizeException PyException_SetTraceback
    PyEval_SaveThread PyEval_RestoreThread PyList_New PyList_Append PyList_SetItem PySequence_List
    PyTuple_New PyTuple_SetItem PyLong_FromLongLong PyLong_AsLongLongAndOverflow PyFloat_FromDouble
    PyComplex_FromDoubles PyObject_Vectorcall PyObject_RichCompareBool PyObject_GetAttr
    PyObject_Size PyLong_AsLongLong PyUnicode_ReadChar PyUnicode_FromOrdinal
    PyTuple_GetItem PyObject_SetAttr PyObject_SetItem PyObject_CallMethod
"""
# Places in the table of NumPy's C API, which are the same in all its releases.
_NUMPYS = {"PyArray_Scalar": 60, "PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}
_LARGE_BYTES = 1 << 20
_TAKES_ONE_OBJECT = 8


@functools.cache
def _library() -> tuple[Any, dict[str, int]]:
    from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

    numbers = {name: value for name, value in vars(layout).items() if name.isupper()}
    source = string.Template(routines.SOURCE).substitute(
        numbers,
        HAS_GIL=int(layout.HAS_GIL),
        REUSABLE=layout.OWNS_DATA | layout.IS_WRITEABLE,
        LAST_SPARE=layout.HELD - layout.SPARES - 1,
        MOST_RECENT=layout.SPARES - layout.RECENT,
        LARGE_BYTES=_LARGE_BYTES,
        GROUP_SIZE=GROUP_SIZE,
    )
    table = capsule_table(_ARRAY_API)
    imports = team.python_functions(*_PYTHONS.split()) | {n: table[i] for n, i in _NUMPYS.items()}
    imports |= {"none": id(None), "ndarray": id(np.ndarray)}
    imports["lead"] = shared_workers().code.lead_address
    library = llvm.link(llvm.support_code(source), *_OURS, imports=imports)
    return library, imports | {name: library[name] for name in _OURS}


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("documentation", ctypes.c_char_p),
    )


def as_function(code: bytes, table: list[Any]) -> Any:
    """Load a region. Its code is unmapped when the function goes."""
    library = llvm.link(code, "enter", imports=_library()[1])
    definition = _MethodDefinition(b"region", library["enter"], _TAKES_ONE_OBJECT, None)
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)
    create = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    # The function's module is the last thing that it lets go of.
    return create(ctypes.addressof(definition), tuple(table), (library, definition))
