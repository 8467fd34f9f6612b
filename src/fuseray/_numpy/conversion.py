"""The public `asarray`. The library's own passes scalars through, since it only reads them."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from .._array import Array, creation
from .._array.callers import forwards_calls
from .._array.core import DeviceLike
from .delegation import public

forwards_calls(__name__)


def _convert(a: Any, dtype: Any, order: Any, copy: bool | None = None, **options: Any) -> Array:
    # As in NumPy, a write to the array of a scalar leaves the scalar as it is.
    copy = True if copy is None and type(a) is Array and a._scalar else copy
    return creation.asarray(a, dtype, order or "K", copy=copy, **options)


_converted = public(_convert, "asarray")


def asarray(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: object = None,
) -> Array:
    """Return `a` if it is a suitable array already, and a copy of it otherwise."""
    if type(a) is Array and (dtype is None or dtype is a._dtype) and not a._scalar:
        return creation.asarray(
            a, None, "K" if copy and not order else order, device=device, copy=copy, like=like
        )
    if device is None and copy is None and like is None:
        return _converted(a, dtype, order)
    return _converted(a, dtype, order, device=device, copy=copy, like=like)


def asanyarray(
    a: ArrayLike, dtype: DTypeLike | None = None, order: str | None = None, **options: Any
) -> Array:
    """Like `asarray`, but leave NumPy's arrays of every class as NumPy's."""
    return asarray(a, dtype, order, **options)
