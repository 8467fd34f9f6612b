"""NumPy's questions about dtypes, which take fuseray's arrays as they take its own."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._array import Array
from .._array.core import Casting


def _described(value: Any) -> Any:
    return value.dtype if isinstance(value, Array) else value


def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> np.dtype[Any]:
    """Return the dtype that the operands promote to."""
    return np.result_type(*map(_described, arrays_and_dtypes))


def can_cast(from_: Array | DTypeLike, to: DTypeLike, casting: Casting = "safe") -> bool:
    """Tell whether the casting rule allows the conversion."""
    return np.can_cast(_described(from_), to, casting)


def finfo(dtype: Array | DTypeLike) -> np.finfo[Any]:
    """Return the limits of a floating-point dtype."""
    return np.finfo(_described(dtype))


def iinfo(dtype: Array | DTypeLike) -> np.iinfo[Any]:
    """Return the limits of an integer dtype."""
    return np.iinfo(_described(dtype))


def common_type(*arrays: Array | NDArray[Any] | np.generic) -> type:
    """Return the inexact scalar type that holds the elements of all the arrays."""
    return np.common_type(*(np.empty(0, each.dtype) for each in arrays))
