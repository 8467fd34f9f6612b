"""NumPy's factorisations from a library that overwrites stacks of column-major matrices.

Operands have elements, one inexact dtype, and the same leading axes.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._array import Array, cells
from .._array.calls import call_library
from .._array.creation import asarray, full
from .._array.operators import select
from .._array.views import broadcast_to, restrided
from .._numpy import ufuncs
from .._numpy.common import blank, positions
from .._numpy.creation import eye, tril, triu
from .._numpy.joining import concatenate
from .._numpy.manipulation import roll
from .._runtime.libraries.limits import MOST_BATCHED_ROWS, MOST_JACOBI_ROWS

_NO_SPECTRUM = "Eigenvalues did not converge"


def _columns(a: Array) -> Array:
    """Return a copy to overwrite."""
    return a.mT.reshape((-1, a.shape[-1], a.shape[-2]), copy=True).mT


def _blank_columns(like: Array, rows: int, columns: int) -> Array:
    return blank(like, (len(like), columns, rows), like.dtype).mT


def _unstacked(stack: Array, like: Array) -> Array:
    return asarray(stack.reshape((*like.shape[:-2], *stack.shape[1:])), order="C")


def hermitian_lower(a: Array) -> Array:
    """Return what LAPACK reads of Hermitian matrices: one triangle, with a real diagonal."""
    return tril(a, -1) + triu(tril(a.real)) if a.dtype.kind == "c" else tril(a)


def _scaled(a: Array) -> tuple[Array, Array]:
    """Return a stack whose squares neither overflow nor vanish, and the powers of two taken out.

    LAPACK scales its input for a spectrum like this, but cuSOLVER does not promise to.
    """
    stack, limit = a.reshape(-1, *a.shape[-2:]), np.finfo(a.dtype).maxexp
    size = ufuncs.fmin(ufuncs.fmax(ufuncs.log2(abs(stack).max((1, 2))), -limit), limit)
    excess = (size - size.clip(-limit // 4, limit // 4)).astype(np.int32)
    scales = ufuncs.ldexp(size.dtype.type(1), excess)[:, None]
    return stack * (1 / scales[..., None]), scales


def _factorise(routine: str, *outputs: Array, **options: Any) -> Array:
    """Return the status of each matrix, which is zero on success."""
    status = blank(outputs[0], outputs[0].shape[:1], np.int32)
    call_library(routine, [*outputs, status], **options)
    return status


def _failed(status: Array) -> bool:
    return bool(status.any() if len(status) > 1 else status)


def _require(status: Array, fault: str) -> None:
    if _failed(status):
        raise LinAlgError(fault)


def _lu_library(a: Array) -> tuple[str, Any]:
    """Return which library suits a stack, and the dtype of its pivots."""
    count, rows, columns = a.shape
    many_small = count > 1 and rows == columns <= MOST_BATCHED_ROWS
    return ("blas", np.int32) if many_small else ("solver", np.int64)


def _restore_lost_nan(factors: Array, a: Array) -> None:
    """Before CUDA 13.4, cuSOLVER's `getrf` can drop a NaN. The diagonal passes it on to all."""
    count, rows, columns = factors.shape
    before, after = (ufuncs.isnan(x).any((-2, -1)).reshape(count, 1) for x in (a, factors.mT))
    cells.compute_now([is_lost := before & ~after])
    diagonal = restrided(factors, (count, min(rows, columns)), (rows * columns, rows + 1))
    diagonal[...] = select(is_lost, math.nan, diagonal)


def _lu(a: Array) -> tuple[Array, Array, Array]:
    """Return the factors, the pivots and the status."""
    factors = _columns(a)
    library, index = _lu_library(factors)
    pivots = blank(a, (len(factors), min(a.shape[-2:])), index)
    status = _factorise(library + ".lu", factors, pivots)
    if library == "solver":
        _restore_lost_nan(factors, a)
    return factors, pivots, status


def lu_factor(a: Array) -> tuple[Array, Array]:
    factors, pivots, _ = _lu(a)
    return _unstacked(factors, a), _unstacked((pivots - 1).astype(np.int32), a)


def _solved(factors: Array, pivots: Array, b: Array, trans: int = 0) -> Array:
    x = _columns(b)
    call_library(_lu_library(factors)[0] + ".lu_solve", [x], [factors, pivots], trans=trans)
    return _unstacked(x, b)


def lu_solve(lu: Array, pivots: Array, b: Array, trans: int) -> Array:
    factors = _columns(lu)
    swaps = pivots.reshape(len(factors), -1).astype(_lu_library(factors)[1]) + 1
    return _solved(factors, swaps, b, trans)


def solve(a: Array, b: Array) -> Array:
    factors, pivots, status = _lu(a)
    _require(status, "Singular matrix")
    return _solved(factors, pivots, b)


def inv(a: Array) -> Array:
    return solve(a, broadcast_to(eye(a.shape[-1], dtype=a.dtype, device=a.device), a.shape))


def logarithm_from_factors(factors: Array, pivots: Array) -> tuple[Array, Array]:
    """Return a determinant's sign and logarithm in full precision. Pivots count from one."""
    widest = np.float64 if factors.device.has_float64 else np.float32
    diagonal = factors.diagonal(0, -2, -1).astype(np.result_type(factors.dtype, widest))
    signs = select(pivots == positions(pivots, pivots.shape[-1]) + 1, 1, -1) * ufuncs.sign(diagonal)
    # Past a zero pivot the factors mean nothing.
    is_singular = (diagonal == 0).any(-1)
    sign = select(is_singular, 0, signs.prod(-1))
    return sign, select(is_singular, -math.inf, ufuncs.log(abs(diagonal)).sum(-1))


def _logarithm_of_det(a: Array) -> tuple[Array, Array]:
    return logarithm_from_factors(*_lu(a)[:2])


def slogdet(a: Array) -> tuple[Array, Array]:
    sign, size = _logarithm_of_det(a)
    return _unstacked(sign.astype(a.dtype), a)[()], _unstacked(size.astype(a.real.dtype), a)[()]


def det(a: Array) -> Array:
    sign, size = _logarithm_of_det(a)
    return _unstacked((sign * ufuncs.exp(size)).astype(a.dtype), a)[()]


def solve_triangular(a: Array, b: Array, trans: int, lower: bool, unit_diagonal: bool) -> Array:
    x = _columns(b)
    options = {"lower": lower, "trans": trans, "unit": unit_diagonal}
    call_library("blas.solve_triangular", [x], [_columns(a)], **options)
    return _unstacked(x, b)


def cholesky(a: Array, upper: bool) -> Array:
    factors = _columns(hermitian_lower(a.conj().mT if upper else a))
    _require(_factorise("solver.cholesky", factors), "Matrix is not positive definite")
    return _unstacked(triu(factors.conj().mT) if upper else tril(factors), a)


def qr(a: Array, mode: str) -> Array | tuple[Array, Array]:
    (rows, columns), packed = a.shape[-2:], _columns(a)
    scales = blank(a, (len(packed), min(rows, columns)), a.dtype)
    _factorise("solver.reflect", packed, scales)
    if mode == "raw":
        return _unstacked(packed.mT, a), _unstacked(scales, a)
    width = rows if mode == "complete" else min(rows, columns)
    r = _unstacked(triu(packed[:, :width]), a)
    if mode == "r":
        return r
    room = full((len(packed), rows, max(width - columns, 0)), 0, a.dtype, device=a.device)
    q = _columns(concatenate([packed[..., :width], room], 2))
    call_library("solver.expand", [q, blank(a, q.shape[:1], np.int32)], [scales])
    return _unstacked(q, a), r


def _by_jacobi(stack: Array, values: Array, width: int) -> tuple[Array, Array] | None:
    """Decompose many small matrices at once, unless one of them does not converge."""
    count, rows, columns = stack.shape
    if count == 1 or rows > MOST_JACOBI_ROWS:
        return None
    u, v = _blank_columns(stack, rows, rows), _blank_columns(stack, columns, columns)
    status = _factorise("solver.small_svd", _columns(stack), values, u, v)
    return None if _failed(status) else (u[..., :width], v.conj().mT)


def svd(a: Array, full_matrices: bool, compute_uv: bool) -> Array | tuple[Array, ...]:
    rows, columns = a.shape[-2:]
    if rows < columns:
        found = svd(a.mT, full_matrices, compute_uv)
        return (found[2].mT.copy(), found[1], found[0].mT.copy()) if compute_uv else found
    stack, scales = _scaled(a)
    values = blank(a, (len(stack), columns), scales.dtype)
    width = rows if full_matrices else columns
    if vectors := _by_jacobi(stack, values, width):
        u, vh = vectors
    else:
        shapes = [(rows, width), (columns, columns)] if compute_uv else [(1, 1)] * 2
        u, vh = (_blank_columns(stack, *shape) for shape in shapes)
        job = "SA"[bool(full_matrices)] if compute_uv else "N"
        status = _factorise("solver.svd", _columns(stack), values, u, vh, job=job)
        _require(status, "SVD did not converge")
    values = _unstacked(values * scales, a)
    return (_unstacked(u, a), values, _unstacked(vh, a)) if compute_uv else values


def eigh(a: Array, UPLO: str, vectors: bool = True) -> tuple[Array, Array]:
    stack, scales = _scaled(hermitian_lower(a if UPLO == "L" else a.conj().mT))
    work, values = _columns(stack), blank(a, stack.shape[:2], scales.dtype)
    _require(_factorise("solver.eigh", work, values, vectors=vectors), _NO_SPECTRUM)
    return _unstacked(values * scales, a), _unstacked(work, a)


def eigvalsh(a: Array, UPLO: str) -> Array:
    return eigh(a, UPLO, vectors=False)[0]


def eig(a: Array, vectors: bool = True) -> tuple[Array, Array]:
    work = _columns(a)
    values = blank(a, work.shape[:2], np.result_type(a.dtype, 1j))
    v = _blank_columns(work, *work.shape[1:] if vectors else (1, 1))
    _require(_factorise("solver.eig", work, values, v, vectors=vectors), _NO_SPECTRUM)
    # Some releases of NumPy return real results for a real spectrum.
    may_be_real = np.linalg.eigvals(np.ones((1, 1), a.dtype)).dtype.kind == "f"
    if may_be_real and not values.imag.any():
        values = values.real
    elif a.dtype.kind == "f" and vectors:
        side = values.imag[:, None]
        imag = select(side > 0, roll(v, -1, 2), select(side < 0, -v, 0))
        v = ufuncs.make_complex(select(side < 0, roll(v, 1, 2), v), imag)
    return _unstacked(values, a), _unstacked(v, a)


def eigvals(a: Array) -> Array:
    return eig(a, vectors=False)[0]
