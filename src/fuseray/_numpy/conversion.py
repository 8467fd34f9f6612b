"""The public `asarray`. The library's own passes scalars through, since it only reads them."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from .._array import Array, creation
from .._array.core import DeviceLike


def asarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: Any = None,
) -> Array:
    """Return `a` if it is a suitable array already, and a copy of it otherwise."""
    # As in NumPy, a write to the array of a scalar leaves the scalar as it is.
    if copy is None and a.__class__ is Array and a._scalar:
        copy = True
    return creation.asarray(a, dtype, order, device=device, copy=copy, like=like)
