"""Factorisations and spectra."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from .._array import Array
from .._array.batching import in_all_items
from .._array.gathers import take_along_axis
from .._array.operators import select
from .._kernel.vocabulary import In, InOut, parallel
from .._numpy import ufuncs
from .._numpy.common import blank, positions, unchecked_kernel
from .._numpy.creation import eye, tril, triu
from .._numpy.sorting.sorts import argsort
from ._common import adjoint, compute, matrices
from ._in_place import hermitian_lower


class QRResult(NamedTuple):
    """What `qr` returns."""

    Q: Array
    R: Array


class SVDResult(NamedTuple):
    """What `svd` returns."""

    U: Array
    S: Array
    Vh: Array


class EigResult(NamedTuple):
    """What `eig` and `eigh` return."""

    eigenvalues: Array
    eigenvectors: Array


def _finite(name: str, a: Array) -> Array:
    """Iterations need not end on other values."""
    if not in_all_items(ufuncs.isfinite(a)).all():
        raise LinAlgError(f"{name}: the matrix holds infinity or NaN")
    return a


def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """Return the triangular factor of a positive definite matrix, reading that triangle alone."""
    return compute("cholesky", matrices("cholesky", a, square=True), upper=upper)


def lu_factor(a: ArrayLike) -> tuple[Array, Array]:
    """Return L and U packed into one matrix, and the row with which each row was exchanged."""
    return compute("lu_factor", matrices("lu_factor", a))


@unchecked_kernel
def _follow_exchanges(pivots: In, origins: InOut) -> None:
    for matrix in parallel(range(len(pivots))):
        for row in range(pivots.shape[1]):
            # No library promises sound pivots for a matrix that holds NaN.
            other = min(max(pivots[matrix, row], 0), origins.shape[1] - 1)
            origins[matrix, row], origins[matrix, other] = (
                origins[matrix, other],
                origins[matrix, row],
            )


def lu(a: ArrayLike, permute_l: bool = False, *, p_indices: bool = False) -> tuple[Array, ...]:
    """Return P, L and U with `a = P @ L @ U`. With `p_indices`, `a = L[P] @ U`."""
    packed, pivots = lu_factor(a)
    (*batch, rows, _), rank = packed.shape, pivots.shape[-1]
    origins = blank(packed, (math.prod(batch), rows), np.int32)
    origins[...] = positions(packed, rows)
    _follow_exchanges(pivots.reshape(len(origins), rank), origins)
    places = argsort(origins).reshape(*batch, rows)
    lower = select(eye(rows, rank, dtype=bool, device=packed.device), 1, tril(packed[..., :rank]))
    upper = triu(packed[..., :rank, :])
    if permute_l:
        return take_along_axis(lower, places[..., None], -2), upper
    if p_indices:
        return places.astype(np.int32), lower, upper
    return (places[..., None] == positions(packed, rows)).astype(packed.real.dtype), lower, upper


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete"] = ...) -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> Array: ...
@overload
def qr(a: ArrayLike, mode: str) -> Array | tuple[Array, Array]: ...
def qr(a: ArrayLike, mode: str = "reduced") -> Array | tuple[Array, Array]:
    """Factorise into an orthonormal Q and an upper triangular R.

    The modes are "reduced", "complete", "r" for R alone, and "raw" for Householder's reflectors.
    """
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete', 'r' or 'raw', not {mode!r}")
    found = compute("qr", matrices("qr", a), mode=mode)
    return found if mode in ("r", "raw") else QRResult(*found)


@overload
def svd(
    a: ArrayLike, full_matrices: bool = ..., compute_uv: Literal[True] = ..., hermitian: bool = ...
) -> SVDResult: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool = ..., *, compute_uv: Literal[False], hermitian: bool = ...
) -> Array: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool = ..., compute_uv: bool = ..., hermitian: bool = ...
) -> SVDResult | Array: ...
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array:
    """Return U, the falling singular values and the adjoint of V, or the values alone."""
    a = matrices("svd", a, square=hermitian)
    if hermitian:
        a = hermitian_lower(a) + adjoint(tril(a, -1))
    found = compute("svd", _finite("svd", a), full_matrices=full_matrices, compute_uv=compute_uv)
    return SVDResult(*found) if compute_uv else found


def svdvals(x: ArrayLike, /) -> Array:
    """Return the singular values, largest first."""
    return svd(x, compute_uv=False)


def _hermitian(name: str, a: Any, triangle: str) -> Any:
    if (triangle := triangle.upper()) not in ("L", "U"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', not {triangle!r}")
    return compute(name, matrices(name, a, square=True), UPLO=triangle)


def eigh(a: ArrayLike, UPLO: str = "L") -> EigResult:
    """Return the rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns."""
    return EigResult(*_hermitian("eigh", a, UPLO))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    """Return the rising eigenvalues of a Hermitian matrix."""
    return _hermitian("eigvalsh", a, UPLO)


def eig(a: ArrayLike) -> EigResult:
    """Return the eigenvalues in no set order, and the right eigenvectors as columns."""
    return EigResult(*compute("eig", _finite("eig", matrices("eig", a, square=True))))


def eigvals(a: ArrayLike) -> Array:
    """Return the eigenvalues, in no set order."""
    return compute("eigvals", _finite("eigvals", matrices("eigvals", a, square=True)))
