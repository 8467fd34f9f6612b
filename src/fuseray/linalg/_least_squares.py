"""What follows from dropping small singular values: rank, pseudo-inverse and least squares."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from .._array import Array
from .._array.creation import as_arrays, asarray
from .._array.operators import select
from ._common import adjoint, check_matrices, inexact, matrices
from ._decompositions import svd

_PINV_RTOL = 1e-15
_DOUBLE_EPS = float(np.finfo(np.float64).eps)


def _for_each_matrix(limit: Any, values: Array) -> Any:
    """Line up one number, or one for each matrix, with the singular values."""
    return limit if np.isscalar(limit) else as_arrays(values, limit)[1][..., None]


def _above_cutoff(values: Array, share: Any) -> Array:
    return values > _for_each_matrix(share, values) * values[..., :1]


def _rounding_share(a: Array) -> float:
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def _in_double(a: Array) -> Array:
    """NumPy's default cut-offs lie far below the noise of an SVD in single precision."""
    return asarray(a, np.result_type(a.dtype, np.float64)) if a.device.has_float64 else a


def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> Array:
    """Count the singular values above `tol`, or above `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give either tol or rtol, not both")
    (a,) = inexact("matrix_rank", A)
    if a.ndim < 2:
        return (a != 0).any().astype(int)
    values = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return (values > _for_each_matrix(tol, values)).sum(-1)
    return _above_cutoff(values, _rounding_share(a) if rtol is None else rtol).sum(-1)


def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike = _PINV_RTOL,
) -> Array:
    """Return the pseudo-inverse, dropping singular values up to `rtol` times the largest.

    `rcond` is another name for `rtol`. With `rtol=None` it is the longer side times the precision.
    """
    if rcond is not None and rtol is not _PINV_RTOL:
        raise ValueError("pinv: give either rcond or rtol, not both")
    a = matrices("pinv", a)
    share = rtol if rcond is None else rcond
    u, s, vh = svd(_in_double(a), full_matrices=False, hermitian=hermitian)
    kept = _above_cutoff(s, _rounding_share(a) if share is None else share)
    return asarray(adjoint(vh) @ (select(kept, 1 / s, 0)[..., None] * adjoint(u)), a.dtype)


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | None = None
) -> tuple[Array, Array, Array, Array]:
    """Return the least-squares solution of least norm, its residuals, the rank and singular values.

    As in NumPy, the residuals of one matrix are empty unless it is tall and of full rank. Those of
    a stack are always given.
    """
    a, b = inexact("lstsq", a, b)
    rows, columns = check_matrices("lstsq", a).shape[-2:]
    if not b.ndim or b.shape[-min(b.ndim, 2)] != rows:
        raise LinAlgError(f"lstsq: shape {b.shape} does not match matrices of shape {a.shape}")
    if rcond is None:
        rcond = max(rows, columns) * _DOUBLE_EPS
    elif not 0 < rcond < 1:
        rcond = _DOUBLE_EPS / 2  # LAPACK's rule, which NumPy inherits.
    dtype, real = a.dtype, a.real.dtype
    a, sides = _in_double(a), _in_double(b[:, None] if b.ndim == 1 else b)
    u, s, vh = svd(a, full_matrices=False)
    kept = _above_cutoff(s, rcond)
    x = adjoint(vh) @ (select(kept, 1 / s, 0)[..., None] * (adjoint(u) @ sides))
    rank, residuals = kept.sum(-1, np.int32), (abs(sides - a @ x) ** 2).sum(-2)
    if x.ndim == 2 and (rows <= columns or rank < columns):
        residuals = residuals[:0]
    x = x[..., 0] if b.ndim == 1 else x
    return asarray(x, dtype), asarray(residuals, real), rank, asarray(s, real)
