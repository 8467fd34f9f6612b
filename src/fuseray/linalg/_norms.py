"""Norms and condition numbers."""

from __future__ import annotations

import math
from typing import Any

from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from .._array import Array
from .._array.core import Axis
from .._array.creation import asarray
from .._array.operators import select
from .._array.views import axes_of, expand_dims, moveaxis
from .._numpy import ufuncs
from .._numpy.creation import eye
from ._common import matrices
from ._decompositions import svdvals
from ._systems import inv, slogdet


def _floats(x: Any) -> Array:
    x = asarray(x)
    return x if x.dtype.kind in "fc" else x.astype(float)


def vector_norm(
    x: ArrayLike, /, *, axis: Axis = None, keepdims: bool = False, ord: float | str | None = 2
) -> Array:
    """Return the `ord`-norm of the elements along some axes, or of all."""
    x = _floats(x)
    if isinstance(ord, str):
        raise ValueError(f"a vector has no norm of order {ord!r}")
    if ord in (2, None):
        squares = x.real**2 + x.imag**2 if x.dtype.kind == "c" else x * x
        return ufuncs.sqrt(squares.sum(axis, keepdims=keepdims))
    sizes = abs(x)
    if ord == math.inf:
        return sizes.max(axis, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return sizes.min(axis, keepdims=keepdims)
    if ord == 0:
        return (sizes != 0).sum(axis, sizes.dtype, keepdims=keepdims)
    return (sizes ** float(ord)).sum(axis, keepdims=keepdims) ** (1 / float(ord))


def matrix_norm(
    x: ArrayLike, /, *, keepdims: bool = False, ord: float | str | None = "fro"
) -> Array:
    """Return a norm of the last two axes. A pair (p, q) is the q-norm of the columns' p-norms."""
    x = _floats(x)
    if x.ndim < 2:
        raise ValueError(f"a matrix norm needs two axes, not shape {x.shape}")
    if ord in ("fro", "f", None):
        found = vector_norm(x, axis=(-2, -1))
    elif isinstance(ord, tuple):
        found = vector_norm(vector_norm(x, axis=-2, ord=ord[0]), axis=-1, ord=ord[1])
    elif ord == "nuc":
        found = svdvals(x).sum(-1)
    elif ord in (1, -1, 2, -2, math.inf, -math.inf):
        sizes = svdvals(x) if abs(ord) == 2 else abs(x).sum(-2 if abs(ord) == 1 else -1)
        found = sizes.max(-1, initial=0) if ord > 0 else sizes.min(-1)
    else:
        raise ValueError(f"a matrix has no norm of order {ord!r}")
    return found[..., None, None] if keepdims else found


def norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False
) -> Array:
    """Return a vector norm along one axis, or a matrix norm along two.

    Examples
    --------
    >>> float(norm([3, 4]))
    5.0
    """
    x = asarray(x)
    axes = axes_of(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm: one or two axes are needed, not {len(axes)}")
    found = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(found, axes) if keepdims else found


def cond(x: ArrayLike, p: float | str | None = None) -> Array:
    """Return the condition number in a matrix norm, which is infinite for a singular matrix."""
    a = matrices("cond", x, square=p not in (None, 2, -2))
    if 0 in a.shape[-2:]:
        raise LinAlgError("cond: an empty matrix has no condition number")
    if p in (None, 2, -2):
        values = svdvals(a)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
        return select(ufuncs.isnan(ratio), math.inf, ratio)[()]
    singular = slogdet(a).sign == 0
    regular = select(singular[..., None, None], eye(a.shape[-1], dtype=a.dtype, device=a.device), a)
    return select(singular, math.inf, matrix_norm(a, ord=p) * matrix_norm(inv(regular), ord=p))[()]
