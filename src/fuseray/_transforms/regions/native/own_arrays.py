"""Let regions work on fuseray's own arrays on the CPU, or with `borders.py` on a GPU.

Machine code is given NumPy's views of their memory, and takes fuseray's functions for NumPy's of
the same name. Each array and scalar that it hands to the program becomes fuseray's again.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._runtime.registry import get_device
from . import conditions

_made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""By the identity of NumPy's array, which each of them keeps alive."""


def is_own(value: Any) -> bool:
    """A program that has not loaded the arrays has none."""
    return type(value) is getattr(sys.modules.get("fuseray._array.core"), "Array", None)


def borders() -> Any:
    """Return that module, which only a program with a GPU is to load."""
    from . import borders

    return borders


def host_of(array: Any) -> Any:
    """Return NumPy's view or scalar, or None if the array is not at hand."""
    if array.device.is_gpu or conditions.describe_device() != "cpu":
        return None
    return np.asarray(array)[()] if array._scalar else np.asarray(array)


def numpys_function(function: Any) -> Any:
    """Return NumPy's function for the one of fuseray's that has its name, or None."""
    is_ours = "fuseray" in f"{type(function).__module__} {getattr(function, '__module__', '')}"
    name = getattr(function, "__name__", None) if is_ours else None
    for part in ("", ".linalg", ".fft") if type(name) is str else ():
        if getattr(sys.modules.get("fuseray" + part), "__dict__", {}).get(name) is function:
            return getattr(getattr(np, part[1:], np), str(name), None)
    return None


def as_own(host: Any, inputs: Sequence[Any]) -> Any:
    """Return fuseray's array in the memory of NumPy's. An input follows the one that it is of."""
    from ...._array.interop.exchange import borrowed
    from ...._array.small import wrap_host

    if type(host) is not np.ndarray:
        return wrap_host(host, get_device())
    for at, each in enumerate(inputs):
        if each is host:
            return inputs[at - 1]
    array = _made.get(id(host))
    if array is None:
        array = borrowed(host, get_device())
        if host.size:
            _made[id(host)] = array
    return array
