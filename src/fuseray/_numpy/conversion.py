"""The public `asarray`. The library's own passes scalars through, since it only reads them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from .._array import Array, creation
from .._array.callers import forwards_calls
from .._array.core import DeviceLike
from . import ufuncs
from .delegation import public

forwards_calls(__name__)

_FLAGS = "C_CONTIGUOUS", "F_CONTIGUOUS", "ALIGNED", "WRITEABLE", "OWNDATA", "ENSUREARRAY"
_REQUIREMENTS = {name: flag[0] for flag in _FLAGS for name in (flag, flag[0])}
_REQUIREMENTS |= {"CONTIGUOUS": "C", "FORTRAN": "F"}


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
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: object = None,
) -> Array:
    """Like `asarray`, but leave NumPy's arrays of every class as NumPy's."""
    return asarray(a, dtype, order, device=device, copy=copy, like=like)


def asarray_chkfinite(
    a: ArrayLike, dtype: DTypeLike | None = None, order: str | None = None
) -> Array:
    """Like `asarray`, but raise ValueError if an element is infinite or NaN."""
    converted = creation.asarray(a, dtype, order)
    if not ufuncs.isfinite(converted).all():
        raise ValueError("asarray_chkfinite: the array has infinite or NaN elements")
    return converted


def require(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    requirements: str | Iterable[str] | None = None,
    *,
    like: object = None,
) -> Array:
    """Return `a`, or a copy if it lacks the dtype or one of the flags, such as "C" or "W"."""
    wanted = {_REQUIREMENTS[each.upper()] for each in requirements or ()} - {"E"}
    if wanted >= {"C", "F"}:
        raise ValueError("require: an array cannot be asked for in both C and F order")
    order = "C" if "C" in wanted else "F" if "F" in wanted else "A"
    converted = creation.asarray(a, dtype, order, like=like)
    return converted if all(converted.flags[each] for each in wanted) else converted.copy(order)
