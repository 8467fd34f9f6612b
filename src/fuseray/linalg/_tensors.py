"""Linear systems whose unknowns and equations have several axes each."""

from __future__ import annotations

import math
from collections.abc import Sequence

from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from .._array import Array
from .._array.creation import as_arrays, asarray
from .._array.views import moveaxis
from ._systems import inv, solve


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """Solve `tensordot(a, x, x.ndim) = b`, after moving the given `axes` of `a` to its end."""
    a, b = as_arrays(a, b)
    if axes is not None:
        a = moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim - a.ndim :]
    if a.size != (count := math.prod(shape)) ** 2:
        raise LinAlgError(f"tensorsolve: shapes {a.shape} and {b.shape} make no square system")
    return solve(a.reshape(count, count), b.reshape(-1)).reshape(shape)


def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """Return the inverse for `tensordot(inverse, a, ind)`."""
    a = asarray(a)
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, not {ind}")
    return inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])
