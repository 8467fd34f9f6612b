"""A few eigenvalues or singular values of a large matrix.

Lanczos's method builds an orthonormal basis in which the matrix is small enough for the host. When
the basis is full, it starts again from the best vectors so far. See Wu and Simon, "Thick-restart
Lanczos method for large symmetric eigenvalue problems".
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._arguments import one_of, whole_number
from ..._array import Array
from ..._array.creation import as_arrays, asarray
from ..._numpy.common import blank
from ...linalg import svd
from ...random import default_rng
from ...random._generator import RngLike
from ._arnoldi import Basis
from ._direct import inverse_of, on_the_host
from ._operators import (
    LinearOperator,
    OperatorLike,
    Product,
    Reads,
    as_matrix,
    as_operator,
    device_of,
    pure_product,
)


def _best_first(values: NDArray[Any], which: str) -> NDArray[np.intp]:
    """Order the indices of ascending values."""
    if which == "BE":
        ranks = np.arange(len(values))
        return np.argsort(np.minimum(ranks, ranks[::-1] - 0.5))
    keys = abs(values) if which[1] == "M" else values
    return np.argsort(-keys if which[0] == "L" else keys)


def _lanczos(
    basis: Basis,
    start: Any,
    count: int,
    which: str,
    tolerance: float,
    cycles: int,
    rng: Any,
) -> tuple[NDArray[Any], Array]:
    """Return eigenvalues and rows of eigenvectors."""
    rows, generator = basis.rows, default_rng(rng)
    width, eps = len(rows) - 1, float(np.finfo(rows.dtype).eps)

    def on_device(numbers: Any) -> Array:
        return asarray(numbers, rows.dtype, device=rows.device)

    def put_fresh(k: int) -> None:
        draws = generator.random(rows.shape[1], rows.real.dtype, device=rows.device)
        basis.put(k, on_device(draws - 0.5))

    def combined(turns: NDArray[Any]) -> Array:
        return on_device(turns.T) @ rows[:width]

    rest = 0.0 if start is None else basis.put(0, start)[1]
    small, kept = np.zeros((width + 1, width)), 0
    for _ in range(cycles):
        if not rest:
            put_fresh(kept)
        for k, (parts, rest) in enumerate(basis.grow(kept, width, width), kept):
            small[k, k], small[k + 1, k] = parts[k].real, rest
            if not rest and k + 1 < width:
                put_fresh(k + 1)
        if not np.isfinite(small).all():
            raise ValueError("the matrix gives values that are not finite")
        values, turns = np.linalg.eigh(small[:width])
        order = _best_first(values, which)
        errors, sizes = abs(rest * turns[-1, order[:count]]), abs(values[order[:count]])
        # An eigenvalue of zero has no relative accuracy to wait for.
        settled = errors <= np.maximum((tolerance or eps) * sizes, eps * rest)
        if settled.all():
            return values[order[:count]], combined(turns[:, order[:count]])
        kept = count + (width - count) // 3
        rows[:kept] = combined(turns[:, order[:kept]])
        rows[kept] = rows[width]
        small[:] = 0
        small[range(kept), range(kept)] = values[order[:kept]]
        small[kept, :kept] = rest * turns[-1, order[:kept]]
    from scipy.sparse.linalg import ArpackNoConvergence

    found = order[:count][settled]
    message = f"only {len(found)} of {count} values converged in {cycles} restarts"
    raise ArpackNoConvergence(message, values[found], rows[:kept][:count][settled].T)


class _Gram(LinearOperator):
    """The product of a matrix's conjugate transpose and the matrix."""

    def __init__(self, matrix: Any, device: Any) -> None:
        super().__init__(np.dtype(matrix.dtype), (matrix.shape[1],) * 2)
        self.factors, self.device = [matrix, _adjoint(matrix)], device

    def _matvec(self, x: Array) -> Any:
        return self.factors[1] @ (self.factors[0] @ x)


def _adjoint(matrix: Any) -> Any:
    if isinstance(matrix, LinearOperator):
        return matrix.H
    return matrix.T.conj() if matrix.dtype.kind == "c" else matrix.T


def _pure_steps(given: Any, dtype: np.dtype[Any]) -> tuple[list[Any], Reads] | None:
    steps, reads = list[Product](), Reads((), ())
    for factor in given.factors if isinstance(given, _Gram) else [given]:
        if (pure := pure_product(factor, dtype)) is None:
            return None
        steps, reads = [*steps, pure[0]], reads.joined(pure[1])
    return steps, reads


def eigsh(
    A: OperatorLike,
    k: int = 6,
    M: OperatorLike | None = None,
    sigma: float | None = None,
    which: str = "LM",
    v0: ArrayLike | None = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: OperatorLike | None = None,
    OPinv: OperatorLike | None = None,
    mode: str = "normal",
    rng: RngLike | None = None,
) -> Any:
    """Return `k` solutions of `A @ x = w * M @ x` for Hermitian matrices: values, and columns.

    Parameters
    ----------
    A : matrix or LinearOperator
    M : matrix or LinearOperator, optional
        It is positive definite, and by default the identity.
    sigma : float, optional
        With it, `which` applies to `1 / (w - sigma)`, so by default the nearest values are found.
    which : {"LM", "SM", "LA", "SA", "BE"}
        The largest or smallest in magnitude or in value, or half from each end.
    v0, rng : optional
        The first vector, or the seed of a random one. By default that is the same in every run.
    ncv, maxiter : int, optional
        The number of vectors in the basis, and of restarts. Past those, SciPy's
        `ArpackNoConvergence` is raised.
    tol : float
        The relative accuracy. Zero stands for the precision of the dtype.
    Minv, OPinv : matrix or LinearOperator, optional
        The inverses of `M` and of `A - sigma * M`. Without them the host makes a factorisation.

    Examples
    --------
    >>> eigsh(fr.sparse.diags_array(fr.arange(50.0)), 2)[0].round(9).tolist()
    [48.0, 49.0]
    """
    like = asarray(0, np.int8, device=device_of(A, M, v0))
    given = A if hasattr(A, "matvec") else as_matrix(A, like.device)
    operator = as_operator(given, like.device)
    mass = None if M is None else as_operator(M, like.device)
    n, k = operator.shape[0], whole_number("eigsh", "k", k, 1)
    if operator.shape != (n, n) or k >= n or (mass and mass.shape != (n, n)):
        raise ValueError(
            f"eigsh: A and M must be square, with more than k = {k} rows, not of shape "
            f"{operator.shape}"
        )
    one_of("eigsh", "which", which, ("LM", "SM", "LA", "SA", "BE"))
    one_of("eigsh", "mode", mode, ("normal",))
    width = min(whole_number("eigsh", "ncv", max(2 * k + 1, 20) if ncv is None else ncv, k + 1), n)
    dtype = np.result_type(operator.dtype, (mass or operator).dtype, 1.0)
    weigh = mass.matvec if mass else None
    steps: list[Product | None] = [operator.matvec]
    reads = None
    if M is None and sigma is None and (pure := _pure_steps(given, dtype)):
        steps, reads = pure
    if sigma is not None and OPinv is None:
        from scipy.sparse import eye_array

        shifted = on_the_host(A) - sigma * (eye_array(n) if M is None else on_the_host(M))
        steps = [weigh, inverse_of(shifted, dtype)]
    elif sigma is not None:
        steps = [weigh, as_operator(OPinv, like.device).matvec]
    elif M is not None:
        steps.append(
            inverse_of(on_the_host(M), dtype)
            if Minv is None
            else as_operator(Minv, like.device).matvec
        )

    def multiply(x: Array) -> Array:
        for step in filter(None, steps):
            x = step(x)
        return x

    start = None if v0 is None else as_arrays(like, v0)[1].astype(dtype).reshape(n)
    cycles = whole_number("eigsh", "maxiter", 10 * n if maxiter is None else maxiter, 1)
    basis = Basis(blank(like, (width + 1, n), dtype), multiply, reads, True, weigh)
    values, rows = _lanczos(basis, start, k, which, tol, cycles, 0 if rng is None else rng)
    values = values if sigma is None else sigma + 1 / values
    # SciPy's order depends on whether there are vectors.
    keys = {"LM": abs(values), "SM": -abs(values), "SA": -values}.get(which, values)
    order = np.argsort(values if return_eigenvectors else keys)
    found = asarray(values[order], rows.real.dtype, device=like.device)
    return (found, rows[order].T.copy()) if return_eigenvectors else found


def svds(
    A: OperatorLike,
    k: int = 6,
    ncv: int | None = None,
    tol: float = 0,
    which: str = "LM",
    v0: ArrayLike | None = None,
    maxiter: int | None = None,
    return_singular_vectors: bool | str = True,
    solver: str = "arpack",
    rng: RngLike | None = None,
    *,
    random_state: RngLike | None = None,
) -> Any:
    """Return `u, s, vh` for the `k` largest singular values, or with "SM" the smallest, ascending.

    `return_singular_vectors` may be false for `s` alone, or "u" or "vh" for None in place of the
    other. Each `solver` is Lanczos's method here. The rest is as for `eigsh`.
    """
    device = device_of(A, v0)
    operator = as_operator(A, device) if hasattr(A, "matvec") else as_matrix(A, device)
    one_of("svds", "which", which, ("LM", "SM"))
    one_of("svds", "solver", solver, ("arpack", "lobpcg", "propack"))
    wanted = one_of(
        "svds", "return_singular_vectors", return_singular_vectors, (True, False, "u", "vh")
    )
    if not 0 < whole_number("svds", "k", k) < min(operator.shape):
        raise ValueError(
            f"svds: k must be positive and below both sides of shape {operator.shape}, not {k}"
        )
    is_wide = operator.shape[0] < operator.shape[1]
    tall, seed = _adjoint(operator) if is_wide else operator, random_state if rng is None else rng
    columns = eigsh(
        _Gram(tall, operator.device), k, None, None, which, v0, ncv, maxiter, tol**2, rng=seed
    )[1]
    # Squaring has cost the small values half their digits, which this gives back.
    left, values, turns = svd(tall @ columns, full_matrices=False)
    sides = [left[:, ::-1], (columns @ turns.conj().T)[:, ::-1]]
    u, v = sides[::-1] if is_wide else sides
    if not wanted:
        return values[::-1].copy()
    return (
        None if wanted == "vh" else u.copy(),
        values[::-1].copy(),
        None if wanted == "u" else v.conj().T.copy(),
    )
