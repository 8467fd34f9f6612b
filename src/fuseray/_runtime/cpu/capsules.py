"""Reach NumPy's C API."""

from __future__ import annotations

import ctypes
from typing import Any


def capsule_table(capsule: object) -> Any:
    """Return the table of addresses in one of NumPy's capsules."""
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), *[ctypes.c_void_p] * 2)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(id(capsule), None)
