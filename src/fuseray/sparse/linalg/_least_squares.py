"""Solve a least-squares problem by products with its matrix and the transpose."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array
from ..._array.creation import as_arrays, asarray, full
from ._operators import OperatorLike, as_operator, device_of
from ._vectors import dots, length


def lsqr(
    A: OperatorLike,
    b: ArrayLike,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    *,
    calc_var: bool = False,
    x0: ArrayLike | None = None,
) -> tuple[Array, int, int, float, float, float, float, float, float, Array]:
    """Minimise `norm(A @ x - b)**2 + damp**2 * norm(x - x0)**2`.

    It takes at most `iter_lim` steps. `atol` and `btol` are the relative errors of `A` and `b`,
    and `conlim` limits the condition number. See Paige and Saunders, "LSQR: an algorithm for sparse
    linear equations and sparse least squares".

    Returns
    -------
    x : Array
    istop : int
        0 if the first guess is right, 1 for a solution, 2 for a least-squares one, 3 at `conlim`,
        4 to 6 for the same at the limits of precision, and 7 at `iter_lim`.
    itn : int
        The number of steps.
    r1norm, r2norm, anorm, acond, arnorm, xnorm : float
        Estimates: the residual without and with damping, the norm and the condition number of `A`,
        the residual of the normal equations, and the length of `x - x0`.
    var : Array
        With `calc_var`, an estimate of the diagonal of the inverse of the normal equations.

    Examples
    --------
    >>> lsqr([[1.0], [1.0]], [1, 3])[0].round(9).tolist()
    [2.0]
    """
    side = asarray(b, device=device_of(A, b, x0))
    operator = as_operator(A, side.device)
    (rows, columns), dtype = operator.shape, np.result_type(operator.dtype, side.dtype, 1.0)
    if side.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"lsqr: b has shape {side.shape}, but A has {operator.shape}")
    side, x = side.reshape(-1).astype(dtype), full(columns, 0, dtype, device=side.device)
    start = x if x0 is None else as_arrays(side, x0)[1].astype(dtype)
    bnorm, variances = length(side), x.real
    # `u` and `v` keep the lengths `beta` and `alpha`, since to scale them would take a pass each.
    beta = length(u := side if x0 is None else side - operator.matvec(start))
    alpha = length(v := operator.rmatvec(u) / (beta or 1))
    w, wnorm = v / (alpha or 1), 1.0
    diagonal, left, rnorm, arnorm = alpha, beta, beta, alpha * beta
    anorm = acond = xnorm = damped = spread = 0.0
    step, stop, limit = 0, 0, 2 * columns if iter_lim is None else iter_lim
    while arnorm and not stop and step < limit:
        # A step of Golub and Kahan's method adds a column to a bidiagonal matrix.
        u = operator.matvec(v) * (1 / alpha) - (alpha / beta) * u
        step, beta = step + 1, length(u)
        anorm = math.hypot(anorm, alpha, beta, damp)
        if beta:
            alpha = length(v := operator.rmatvec(u) * (1 / beta) - (beta / alpha) * v)
        # One rotation takes in the damping, and another removes `beta`.
        if damp:
            joint = math.hypot(diagonal, damp)
            damped = math.hypot(damped, damp / joint * left)
            left, diagonal = diagonal / joint * left, joint
        pivot = math.hypot(diagonal, beta)
        cosine, sine = diagonal / pivot, beta / pivot
        spread = math.hypot(spread, wnorm / pivot)
        variances = variances + abs(w / pivot) ** 2 if calc_var else variances
        x, w = x + (cosine * left / pivot) * w, v * (1 / (alpha or 1)) - (sine * alpha / pivot) * w
        xnorm, wnorm = (math.sqrt(each.real) for each in dots((x, x), (w, w), store=variances))
        diagonal, left = -cosine * alpha, sine * left
        rnorm, arnorm, acond = math.hypot(left, damped), alpha * abs(cosine * left), anorm * spread
        slope, eps = arnorm / (anorm * rnorm + np.finfo(float).eps), float(np.finfo(dtype).eps) / 2
        reasons = [
            rnorm <= btol * bnorm + atol * anorm * xnorm,
            slope <= atol,
            0 < conlim <= acond,
            rnorm <= eps * (bnorm + anorm * xnorm),
            slope <= eps,
            acond * eps >= 1,
            step >= limit or math.isnan(rnorm),
        ]
        stop = next((code for code, holds in enumerate(reasons, 1) if holds), 0)
    square = rnorm**2 - (damp * xnorm) ** 2
    undamped = math.copysign(math.sqrt(abs(square)), square)
    return start + x, stop, step, undamped, rnorm, anorm, acond, arnorm, xnorm, variances.copy()
