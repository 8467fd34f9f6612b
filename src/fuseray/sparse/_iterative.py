"""Iterative solvers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._array import Array, cells
from .._array.creation import as_arrays, asarray
from .._array.operators import select
from .._control.evaluation import eval
from .._numpy import ufuncs
from .._numpy.creation import zeros_like
from .._numpy.products.tensors import vdot
from ._base import MatrixLike
from ._formats import csr_array, issparse

_STEPS_BETWEEN_CHECKS = 16


def _operator(name: str, given: Any, b: Array) -> tuple[Callable[[Array], Array], Any]:
    """Return a function that multiplies a vector, and its dtype."""
    if callable(given):
        return lambda x: asarray(given(x), device=b.device), getattr(given, "dtype", b.dtype)
    if hasattr(given, "nnz"):
        matrix: Any = given if issparse(given) else csr_array(given, device=b.device)
    else:
        matrix = as_arrays(b, given)[1]
    if matrix.shape != (len(b), len(b)):
        raise ValueError(f"cg: {name} has shape {matrix.shape}, but b has {len(b)} elements")
    return matrix.__matmul__, matrix.dtype


def cg(
    A: MatrixLike | Callable[[Array], ArrayLike],
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: MatrixLike | Callable[[Array], ArrayLike] | None = None,
    callback: Callable[[Array], Any] | None = None,
) -> tuple[Array, int]:
    """Solve `A @ x = b` by conjugate gradients, for a Hermitian positive definite `A`.

    `A`, and the preconditioner `M`, are sparse or dense matrices, or functions of a vector. A GPU
    is asked only every 16 steps whether the residual is below `max(rtol * norm(b), atol)`; once
    it is, the steps until then change nothing.

    The result's `info` is zero on success, else the number of steps that were taken.
    """
    b = asarray(b, device=cells.common_device((A.data if issparse(A) else A, b, x0)))
    if b.ndim != 1 and b.shape[1:] != (1,):
        raise ValueError(f"cg: b must be a vector, not of shape {b.shape}")
    if not (rtol >= 0 and atol >= 0) or (maxiter is not None and maxiter < 1):
        raise ValueError("cg: rtol and atol cannot be negative, and maxiter must be positive")
    multiply, dtype = _operator("A", A, b)
    precondition = None if M is None else _operator("M", M, b)[0]
    dtype = np.result_type(dtype, b.dtype, 1.0)
    b = b.reshape(-1).astype(dtype)
    x, r = zeros_like(b), b
    if x0 is not None:
        x = select(b.any(), as_arrays(b, x0)[1].reshape(b.shape).astype(dtype), 0)
        r = b - multiply(x)
    limit = ufuncs.maximum(rtol**2 * vdot(b, b).real, atol**2)
    limit = ufuncs.minimum(limit, np.finfo(dtype).max)  # An overflowed residual is not below it.
    interval = _STEPS_BETWEEN_CHECKS if b.device.is_gpu and callback is None else 1
    p, previous, steps = zeros_like(b), None, 10 * len(b) if maxiter is None else maxiter
    for step in range(steps + 1):
        size = vdot(r, r).real
        is_done = size <= limit
        if step % interval == 0 or step == steps:
            eval(x, r, size, is_done)
            done, broken = asarray([is_done, ufuncs.isnan(size)]).tolist()
            if done or broken or step == steps:
                break
        z = r if precondition is None else precondition(r)
        rho = size if precondition is None else vdot(r, z)
        p = z if previous is None else z + select(is_done, 0, rho / previous) * p
        q = multiply(p)
        alpha = select(is_done, 0, rho / vdot(p, q))
        x, r, previous = x + alpha * p, r - alpha * q, rho
        eval(x, r)
        if callback is not None:
            callback(x)
    return x, 0 if done else max(step, 1)
