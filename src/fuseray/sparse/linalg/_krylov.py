"""Solve a square system by products with its matrix alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._arguments import one_of, whole_number
from ..._array import Array
from ..._array.creation import as_arrays, asarray
from ..._array.operators import select
from ..._control.evaluation import eval
from ..._numpy import ufuncs
from ..._numpy.common import blank
from ..._numpy.creation import zeros_like
from ..._numpy.products.tensors import vdot
from ._operators import OperatorLike, Product, as_operator, device_of
from ._vectors import dots, length, orthogonalized

_STEPS_BETWEEN_CHECKS = 16


class _System:
    """The checked arguments of a solver: the products, the first guess `x` and its residual `r`."""

    def __init__(
        self,
        name: str,
        A: Any,
        b: Any,
        x0: Any,
        M: Any,
        rtol: float,
        atol: float,
        maxiter: int | None,
    ) -> None:
        b = asarray(b, device=device_of(A, b, x0))
        if b.ndim != 1 and b.shape[1:] != (1,):
            raise ValueError(f"{name}: b must be a vector, not of shape {b.shape}")
        if not (rtol >= 0 and atol >= 0) or (maxiter is not None and maxiter < 1):
            raise ValueError(
                f"{name}: rtol and atol cannot be negative, and maxiter must be positive"
            )

        def product(argument: str, given: Any) -> tuple[Product, Any]:
            if callable(given) and not hasattr(given, "matvec"):
                return lambda x: asarray(given(x), device=b.device), getattr(given, "dtype", None)
            operator = as_operator(given, b.device)
            if operator.shape != (len(b), len(b)):
                raise ValueError(
                    f"{name}: {argument} has shape {operator.shape}, but b has {len(b)} elements"
                )
            return operator.matvec, operator.dtype

        self.multiply, dtype = product("A", A)
        self.precondition: Product = (lambda x: x) if M is None else product("M", M)[0]
        self.dtype = dtype = np.result_type(b.dtype if dtype is None else dtype, b.dtype, 1.0)
        self.eps = float(np.finfo(dtype).eps)
        self.b = self.r = b = b.reshape(-1).astype(dtype)
        self.x = zeros_like(b)
        if x0 is not None:
            guess = (
                self.precondition(b) if isinstance(x0, str) and x0 == "Mb" else as_arrays(b, x0)[1]
            )
            self.x = select(b.any(), guess.reshape(b.shape).astype(dtype), 0)
            self.r = b - self.multiply(self.x)


def cg(
    A: OperatorLike,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: OperatorLike | None = None,
    callback: Callable[[Array], Any] | None = None,
) -> tuple[Array, int]:
    """Solve `A @ x = b` by conjugate gradients, for a Hermitian positive definite `A`.

    `A`, and the preconditioner `M`, are matrices, operators or functions of a vector. A GPU
    is asked only every 16 steps whether the residual is below `max(rtol * norm(b), atol)`; once
    it is, the steps until then change nothing.

    The result's `info` is zero on success, else the number of steps that were taken.
    """
    system = _System("cg", A, b, x0, M, rtol, atol, maxiter)
    b, x, r, dtype = system.b, system.x, system.r, system.dtype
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
        z = system.precondition(r)
        rho = size if M is None else vdot(r, z)
        p = z if previous is None else z + select(is_done, 0, rho / previous) * p
        q = system.multiply(p)
        alpha = select(is_done, 0, rho / vdot(p, q))
        x, r, previous = x + alpha * p, r - alpha * q, rho
        eval(x, r)
        if callback is not None:
            callback(x)
    return x, 0 if done else max(step, 1)


def bicgstab(
    A: OperatorLike,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: OperatorLike | None = None,
    callback: Callable[[Array], Any] | None = None,
) -> tuple[Array, int]:
    """Like `cg`, for any square `A`, by stabilised biconjugate gradients.

    `info` is negative if the method breaks down.
    """
    system = _System("bicgstab", A, b, x0, M, rtol, atol, maxiter)
    x, r, limit = system.x, system.r, max(atol, rtol * length(system.b))
    shadow, p, v, previous, alpha, omega = r, r, r, 0.0, 0.0, 1.0
    steps = 10 * len(r) if maxiter is None else maxiter
    for step in range(steps):
        square, rho = dots((r, r), (shadow, r), store=x)
        if abs(square) <= limit**2 < math.inf:
            return x, 0
        if not abs(rho) > system.eps**2 * limit**2 or not abs(omega) >= system.eps**2:
            return x, -11 if abs(omega) < system.eps**2 else -10
        p = r + (rho / previous * alpha / omega) * (p - omega * v) if step else r
        v = system.multiply(direction := system.precondition(p))
        if not (slope := dots((shadow, v))[0]):
            return x, -11
        alpha, previous = rho / slope, rho
        x, r = x + alpha * direction, r - alpha * v
        if length(r) <= limit:
            return x, 0
        t = system.multiply(direction := system.precondition(r))
        along, square = dots((t, r), (t, t))
        omega = along / square if square else 0.0
        x, r = x + omega * direction, r - omega * t
        if callback is not None:
            callback(x)
    return x, steps


def gmres(
    A: OperatorLike,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: OperatorLike | None = None,
    callback: Callable[[Any], Any] | None = None,
    callback_type: str | None = None,
) -> tuple[Array, int]:
    """Like `cg`, for any square `A`, by the least residual over `restart` directions at a time.

    `maxiter` counts such cycles, of 20 steps by default. With `callback_type="x"`, `callback` gets
    the solution after each. With "pr_norm" it gets the relative preconditioned residual after each
    step; so it does by default, and then `maxiter` counts steps.
    """
    system = _System("gmres", A, b, x0, M, rtol, atol, maxiter)
    kind = one_of("gmres", "callback_type", callback_type or "legacy", ("x", "pr_norm", "legacy"))
    x, r, size = system.x, system.r, length(system.b)
    limit, cycles = max(atol, rtol * size), 10 * len(r) if maxiter is None else maxiter
    if length(r) <= limit < math.inf:
        return x, 0
    width = min(whole_number("gmres", "restart", 20 if restart is None else restart, 1), len(r))
    steps_left = cycles if callback and kind == "legacy" else cycles * width
    basis, caution = blank(r, (width + 1, len(r)), system.dtype), 1.0
    # A cycle sees only the preconditioned residual, so its goal is adjusted as the true one shows.
    goal = length(system.precondition(system.b)) * min(1, limit / size)
    for _ in range(cycles):
        first = left = rest = length(w := system.precondition(r))
        if not 0 < first < math.inf:
            break
        hessenberg = np.zeros((width + 1, width), np.result_type(system.dtype, float))
        for k in range(1, min(width, steps_left) + 1):
            basis[k - 1] = w / rest
            w = system.precondition(system.multiply(basis[k - 1]))
            # The basis loses orthogonality as the square of the cycle's progress.
            share = 0.01 if left > first * system.eps**0.25 else 1.0
            w, hessenberg[:k, k - 1], rest = orthogonalized(w, basis[:k], None, share)
            hessenberg[k, k - 1], steps_left = rest, steps_left - 1
            left = first * abs(np.linalg.qr(hessenberg[: k + 1, :k], "complete").Q[0, k])
            if callback and kind != "x":
                callback(left / size)
            if not (left > goal and rest):
                break
        if not math.isfinite(left):
            break
        shares = np.linalg.lstsq(hessenberg[: k + 1, :k], first * np.eye(k + 1)[0], 0)[0]
        x = x + asarray(shares, system.dtype, device=x.device) @ basis[:k]
        residual = length(r := system.b - system.multiply(x))
        if callback and kind == "x":
            callback(x)
        if residual <= limit:
            return x, 0
        if not (rest and steps_left):
            break
        caution = max(system.eps, caution / 4) if left <= goal else min(1, 1.5 * caution)
        goal = left * min(caution, limit / residual)
    return x, cycles


def minres(
    A: OperatorLike,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: OperatorLike | None = None,
    callback: Callable[[Array], Any] | None = None,
) -> tuple[Array, int]:
    """Like `cg`, for `(A - shift * I) @ x = b` with a Hermitian `A` that may be indefinite.

    It stops when the residual is below `rtol` times estimates of `norm(A) * norm(x)`, or when no
    `x` does better. See Paige and Saunders, "Solution of sparse indefinite systems of linear
    equations".
    """
    system = _System("minres", A, b, x0, M, rtol, 0, maxiter)
    x, r = system.x, system.r if x0 is None else system.r + shift * system.x

    def with_size(r: Array) -> tuple[Array, float]:
        (square,) = dots((r, z := system.precondition(r)))
        if square.real < 0:
            raise ValueError("minres: M must be positive definite")
        return z, math.sqrt(square.real)

    z, beta = with_size(r)
    earlier = w = older = zeros_like(x)
    first, left, before, tolerance = beta, beta, 0.0, max(rtol, system.eps / 2)
    cosine, sine, below, far, squares, pivots = -1.0, 0.0, 0.0, 0.0, 0.0, (math.inf, 0.0)
    steps = 5 * len(r) if maxiter is None else maxiter
    for _ in range(steps if beta else 0):
        # A step of Lanczos's method adds a column to a tridiagonal matrix.
        v, y = z * (1 / beta), system.multiply(z) * (1 / beta)
        y = y - shift * v if shift else y
        y = y - (beta / before) * earlier if before else y
        alpha = dots((z, y))[0].real / beta
        earlier, r, before = r, y - (alpha / beta) * r, beta
        z, beta = with_size(r)
        squares += alpha**2 + before**2 + beta**2
        # Rotations keep that matrix triangular.
        near, diagonal = cosine * below + sine * alpha, sine * below - cosine * alpha
        reach, far, below = far, sine * beta, -cosine * beta
        pivot = max(math.hypot(diagonal, beta), system.eps)
        cosine, sine = diagonal / pivot, beta / pivot
        older, w = w, (v - reach * older - near * w) * (1 / pivot)
        x, left = x + (cosine * left) * w, sine * left
        pivots = min(pivots[0], pivot), max(pivots[1], pivot)
        size = math.sqrt(squares) * length(x, w)
        if callback is not None:
            callback(x)
        if not math.isfinite(size):
            return x, steps
        is_solved = left <= tolerance * size or math.hypot(
            diagonal, below
        ) <= tolerance * math.sqrt(squares)
        if (
            is_solved
            or not beta
            or size * system.eps >= first
            or pivots[1] * system.eps >= 0.1 * pivots[0]
        ):
            return x, 0
    return x, steps if first else 0
