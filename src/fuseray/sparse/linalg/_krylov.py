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
from ..._numpy.common import blank
from ..._numpy.creation import zeros_like
from ._arnoldi import Basis
from ._operators import (
    OperatorLike,
    Product,
    Reads,
    as_matrix,
    as_operator,
    device_of,
    pure_product,
)
from ._stepping import DIVERGED, RUNNING, SOLVED, DeviceNumbers, HostNumbers, take_steps
from ._vectors import length

_CHECKS_IN_A_CYCLE = 4
_NO_DIRECTION, _NO_PROGRESS, _INDEFINITE = -10, -11, -1
"""Verdicts, beside those of `_stepping.py`."""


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
        callback: Callable[[Array], Any] | None = None,
    ) -> None:
        b = asarray(b, device=device_of(A, b, x0))
        if b.ndim != 1 and b.shape[1:] != (1,):
            raise ValueError(f"{name}: b must be a vector, not of shape {b.shape}")
        if not (rtol >= 0 and atol >= 0) or (maxiter is not None and maxiter < 1):
            raise ValueError(
                f"{name}: rtol and atol cannot be negative, and maxiter must be positive"
            )

        self.reads: Reads | None = Reads((name,), ())
        """It is None if a product may do anything."""

        def product(argument: str, given: Any) -> tuple[Product, Any]:
            if callable(given) and not hasattr(given, "matvec"):
                self.reads = None
                return lambda x: asarray(given(x), device=b.device), getattr(given, "dtype", None)
            given = given if hasattr(given, "matvec") else as_matrix(given, b.device)
            operator = as_operator(given, b.device)
            if operator.shape != (len(b), len(b)):
                raise ValueError(
                    f"{name}: {argument} has shape {operator.shape}, but b has {len(b)} elements"
                )
            pure = pure_product(given, b.dtype)
            self.reads = pure and self.reads and self.reads.joined(pure[1])
            return pure[0] if pure else operator.matvec, operator.dtype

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
        self._callback = callback
        self.numbers = DeviceNumbers(b) if b.device.is_gpu and not callback else HostNumbers()

    def solve(
        self, step: Callable[[Any], Any], state: Any, most: int, *settings: Any
    ) -> tuple[Array, int, int]:
        """Return `x`, the verdict and the number of steps.

        The state begins with `x` and ends with the verdict. `settings` are the other numbers that
        a step reads.
        """
        if isinstance(numbers := self.numbers, DeviceNumbers):
            key, inputs = self.reads or ((), None)
            state, verdict, taken = take_steps(numbers, step, state, most, (*key, settings), inputs)
            return state[0], verdict, taken
        taken = 0
        while taken < most and not state[-1]:
            state, taken = step(state), taken + 1
        return state[0], state[-1], taken

    def report(self, x: Array) -> None:
        if self._callback is not None:
            self._callback(x)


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
    it is, further steps change nothing.

    The result's `info` is zero on success, else the number of steps that were taken.
    """
    system = _System("cg", A, b, x0, M, rtol, atol, maxiter, callback)
    numbers, x, r = system.numbers, system.x, system.r
    whole, size = (each.real for each in numbers.dots((system.b, system.b), (r, r)))
    # An overflowed residual is not below the limit.
    largest = float(np.finfo(system.dtype).max)
    limit = numbers.minimum(numbers.maximum(rtol**2 * whole, atol**2), largest)

    def judged(size: Any, limit: Any) -> Any:
        return numbers.where(size <= limit, SOLVED, numbers.where(size == size, RUNNING, DIVERGED))

    def step(state: Any) -> Any:
        x, r, p, size, previous, limit, _ = state
        goes_on, z = size > limit, system.precondition(r)
        rho = size if M is None else numbers.dots((r, z))[0]
        # The kernel that reads the old direction also moves the last step's `x` along it.
        eval(x, p := z + numbers.times(numbers.ratio(goes_on, rho, previous), p))
        alpha = numbers.ratio(goes_on, rho, *numbers.dots((p, q := system.multiply(p))))
        x, r = x + numbers.times(alpha, p), r - numbers.times(alpha, q)
        size = numbers.dots((r, r))[0].real
        system.report(x)
        return x, r, p, size, rho, limit, judged(size, limit)

    state = x, r, zeros_like(r), size, numbers.start(1.0, M is None), limit, judged(size, limit)
    x, verdict, taken = system.solve(step, state, 10 * len(r) if maxiter is None else maxiter)
    return x, 0 if verdict == SOLVED else max(taken, 1)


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
    system = _System("bicgstab", A, b, x0, M, rtol, atol, maxiter, callback)
    numbers, r, tiny = system.numbers, system.r, system.eps**2
    where, times = numbers.where, numbers.times
    limit = numbers.maximum(atol**2, rtol**2 * numbers.dots((system.b, system.b))[0].real)

    def step(state: Any) -> Any:
        x, r, p, v, shadow, previous, alpha, omega, limit, verdict = state

        def judge(holds: Any, found: int) -> Any:
            return where((verdict == RUNNING) & holds, found, verdict)

        square, rho = numbers.dots((r, r), (shadow, r), store=x)
        verdict = judge((abs(square) <= limit) & (limit < math.inf), SOLVED)
        verdict = judge(abs(omega) < tiny, _NO_PROGRESS)
        verdict = judge(where(abs(rho) > tiny * limit, omega != omega, True), _NO_DIRECTION)
        if numbers.has_ended(verdict):
            return x, verdict
        beta = numbers.ratio(verdict == RUNNING, rho, previous)
        p = r + times(numbers.ratio(verdict == RUNNING, beta * alpha, omega), p - times(omega, v))
        (slope,) = numbers.dots((shadow, v := system.multiply(way := system.precondition(p))))
        verdict = judge(slope == 0, _NO_PROGRESS)
        alpha = numbers.ratio(verdict == RUNNING, rho, slope)
        x, r = where(verdict == RUNNING, x + times(alpha, way), x), r - times(alpha, v)
        verdict = judge(abs(numbers.dots((r, r))[0]) <= limit, SOLVED)
        if numbers.has_ended(verdict):
            return x, verdict
        t = system.multiply(way := system.precondition(r))
        along, square = numbers.dots((t, r), (t, t))
        omega = numbers.ratio((verdict == RUNNING) & (square != 0), along, square)
        x, r = where(verdict == RUNNING, x + times(omega, way), x), r - times(omega, t)
        system.report(x)
        return x, r, p, v, shadow, rho, alpha, omega, limit, verdict

    # With a first `alpha` of zero, the first direction is the residual.
    factors = [numbers.start(each, is_real=False) for each in (1.0, 0.0, 1.0)]
    state = system.x, r, r, r, r, *factors, limit, numbers.start(RUNNING)
    x, verdict, taken = system.solve(step, state, 10 * len(r) if maxiter is None else maxiter)
    return x, 0 if verdict == SOLVED else verdict or taken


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
    rows, caution = blank(r, (width + 1, len(r)), system.dtype), 1.0
    basis = Basis(rows, lambda v: system.precondition(system.multiply(v)), system.reads)
    # A cycle sees only the preconditioned residual, so its goal is adjusted as the true one shows.
    goal = length(system.precondition(system.b)) * min(1, limit / size)
    for _ in range(cycles):
        first = left = rest = length(w := system.precondition(r))
        if not 0 < first < math.inf:
            break
        hessenberg = np.zeros((width + 1, width), np.result_type(system.dtype, float))
        rows[0], basis.least_share = w * (1 / first), 0.01
        # The residual lies along the direction that all columns so far are orthogonal to.
        normal = np.eye(width + 1, 1, dtype=hessenberg.dtype)[:, 0]
        columns = basis.grow(0, min(width, steps_left), -(-width // _CHECKS_IN_A_CYCLE))
        for k, (parts, rest) in enumerate(columns, 1):
            hessenberg[:k, k - 1], hessenberg[k, k - 1], steps_left = parts, rest, steps_left - 1
            along = np.vdot(parts, normal[:k])
            pivot = math.hypot(abs(along), rest) or math.inf
            normal[:k], normal[k] = normal[:k] * (rest / pivot), -along / pivot
            left = first * abs(normal[0])
            # The basis loses orthogonality as the square of the cycle's progress.
            basis.least_share = 0.01 if left > first * system.eps**0.25 else 1.0
            if callback and kind != "x":
                callback(left / size)
            if not (left > goal and rest):
                break
        if not math.isfinite(left):
            break
        shares = np.linalg.lstsq(hessenberg[: k + 1, :k], first * np.eye(k + 1)[0], 0)[0]
        x = x + asarray(shares, system.dtype, device=x.device) @ rows[:k]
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
    system = _System("minres", A, b, x0, M, rtol, 0, maxiter, callback)
    numbers, eps, tolerance = system.numbers, system.eps, max(rtol, system.eps / 2)
    where, times, ratio, hypot = numbers.where, numbers.times, numbers.ratio, numbers.hypot
    x, r = system.x, system.r if x0 is None else system.r + shift * system.x

    def with_size(r: Array, verdict: Any) -> tuple[Array, Any, Any]:
        square = numbers.dots((r, z := system.precondition(r)))[0].real
        verdict = where((verdict == RUNNING) & (square < 0), _INDEFINITE, verdict)
        return z, numbers.sqrt(abs(square)), verdict

    def step(state: Any) -> Any:
        x, r, z, earlier, w, older, beta, before, first, left, *rest, verdict = state
        cosine, sine, below, far, squares, least, most = rest
        # A step of Lanczos's method adds a column to a tridiagonal matrix.
        inverse = ratio(verdict == RUNNING, 1, beta)
        v, y = times(inverse, z), times(inverse, system.multiply(z))
        y = (y - shift * v if shift else y) - times(ratio(before != 0, beta, before), earlier)
        alpha = numbers.dots((z, y))[0].real * inverse
        earlier, r, before = r, y - times(alpha * inverse, r), beta
        z, beta, verdict = with_size(r, verdict)
        if numbers.has_ended(verdict):
            return x, verdict
        squares = squares + alpha * alpha + before * before + beta * beta
        # Rotations keep that matrix triangular.
        near, diagonal = cosine * below + sine * alpha, sine * below - cosine * alpha
        reach, far, below = far, sine * beta, -cosine * beta
        pivot = numbers.maximum(hypot(diagonal, beta), eps)
        cosine, sine = diagonal / pivot, beta / pivot
        older, w = w, times(1 / pivot, v - times(reach, older) - times(near, w))
        x, left = where(verdict == RUNNING, x + times(cosine * left, w), x), sine * left
        least, most = numbers.minimum(least, pivot), numbers.maximum(most, pivot)
        norm = numbers.sqrt(squares)
        size = norm * numbers.sqrt(numbers.dots((x, x), store=w)[0].real)
        system.report(x)
        is_solved = (left <= tolerance * size) | (hypot(diagonal, below) <= tolerance * norm)
        is_at_its_best = (beta == 0) | (size * eps >= first) | (most * eps >= 0.1 * least)
        found = where(size < math.inf, where(is_solved | is_at_its_best, SOLVED, RUNNING), DIVERGED)
        rest = [cosine, sine, below, far, squares, least, most]
        verdict = where(verdict == RUNNING, found, verdict)
        return x, r, z, earlier, w, older, beta, before, first, left, *rest, verdict

    z, beta, verdict = with_size(r, numbers.start(RUNNING))
    verdict = where((verdict == RUNNING) & (beta == 0), SOLVED, verdict)
    before, *rest = map(numbers.start, (0.0, -1.0, 0.0, 0.0, 0.0, 0.0, math.inf, 0.0))
    state = x, r, z, *[zeros_like(x)] * 3, beta, before, beta, beta, *rest, verdict
    steps = 5 * len(r) if maxiter is None else maxiter
    x, verdict, _ = system.solve(step, state, steps, tolerance, shift)
    if verdict == _INDEFINITE:
        raise ValueError("minres: M must be positive definite")
    return x, 0 if verdict == SOLVED else steps
