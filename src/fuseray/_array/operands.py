"""Tell which objects an operator takes, and which it leaves to NumPy or to their own library."""

from __future__ import annotations

import array
from collections import deque
from datetime import timedelta
from numbers import Number
from typing import Any

import numpy as np

from .core import Array

_TIMES = (timedelta, np.datetime64, np.timedelta64)
_OPERAND_TYPES = (Array, int, float, complex, np.generic, np.ndarray, list, tuple, range)


def _takes_over(value: Any) -> bool:
    return hasattr(value, "__array_ufunc__") or hasattr(value, "__array_priority__")


def is_container(value: Any) -> bool:
    """Tell whether NumPy's functions leave their work to this, as to pandas, xarray or Dask."""
    return getattr(value, "__array_ufunc__", None) is not None and not (
        hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    )


def wraps_results(value: Any) -> bool:
    """Tell whether this asks for a ufunc's result. Array libraries would take only NumPy's."""
    is_library = hasattr(value, "__dlpack__") or hasattr(value, "__array_ufunc__")
    return hasattr(value, "__array_wrap__") and not (is_library or isinstance(value, np.generic))


def is_only_numpys(value: Any) -> bool:
    """Tell whether arithmetic with this operand means more than that with its plain numbers."""
    if isinstance(value, np.ndarray):
        return type(value) not in (np.ndarray, np.memmap) or value.dtype.kind not in "biufc"
    # Fractions and decimals become objects.
    is_exact_number = not isinstance(value, _OPERAND_TYPES) and isinstance(value, Number)
    return is_exact_number or isinstance(value, _TIMES)


def is_plain_object(value: Any) -> bool:
    """Tell whether NumPy would compare each element with this value as a Python object."""
    return not (is_operand(value) or _takes_over(value))


def is_operand(value: Any) -> bool:
    """Tell whether an operator takes this value, rather than leave the work to it."""
    if isinstance(value, _OPERAND_TYPES):
        return True
    if _takes_over(value):
        return False
    is_sequence = isinstance(value, deque | array.array | memoryview)
    return is_sequence or hasattr(value, "__array__") or hasattr(value, "__array_interface__")
