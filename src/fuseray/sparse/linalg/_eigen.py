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
from ..._numpy.products.tensors import vdot
from ...linalg import svd
from ...random import default_rng
from ...random._generator import RngLike
from ._direct import inverse_of, on_the_host
from ._operators import OperatorLike, Product, as_operator, device_of
from ._vectors import orthogonalized


def _best_first(values: NDArray[Any], which: str) -> NDArray[np.intp]:
    """Order the indices of ascending values."""
    if which == "BE":
        ranks = np.arange(len(values))
        return np.argsort(np.minimum(ranks, ranks[::-1] - 0.5))
    keys = abs(values) if which[1] == "M" else values
    return np.argsort(-keys if which[0] == "L" else keys)


def _lanczos(
    multiply: Product,
    weigh: Product | None,
    basis: Array,
    start: Any,
    count: int,
    which: str,
    tolerance: float,
    cycles: int,
    rng: Any,
) -> tuple[NDArray[Any], Array]:
    """Return eigenvalues and rows of eigenvectors. `basis` is the room to work in."""
    width, eps, generator = len(basis), float(np.finfo(basis.dtype).eps), default_rng(rng)

    def on_device(numbers: Any) -> Array:
        return asarray(numbers, basis.dtype, device=basis.device)

    def fresh() -> Array:
        return on_device(
            generator.random(basis.shape[1], basis.real.dtype, device=basis.device) - 0.5
        )

    w, _, rest = orthogonalized(fresh() if start is None else start, basis[:0], weigh)
    small, kept = np.zeros((width, width)), 0
    for _ in range(cycles):
        for k in range(kept, width):
            coupling = rest
            if not rest:
                w, _, rest = orthogonalized(fresh(), basis[:k], weigh)
            basis[k] = w * (1 / rest)
            w = multiply(basis[k])
            # With the two large parts gone, one sweep of the whole basis is nearly always enough.
            own = vdot(basis[k] if weigh is None else weigh(basis[k]), w).real
            w = w - own * basis[k] - coupling * basis[k - 1] if k > kept else w - own * basis[k]
            w, parts, rest = orthogonalized(w, basis[: k + 1], weigh)
            small[k, k] = float(own) + parts[k].real
            small[k, k - 1] += coupling * (k > kept)
        if not np.isfinite(small).all():
            raise ValueError("the matrix gives values that are not finite")
        values, turns = np.linalg.eigh(small)
        order = _best_first(values, which)
        errors, sizes = abs(rest * turns[-1, order[:count]]), abs(values[order[:count]])
        # An eigenvalue of zero has no relative accuracy to wait for.
        settled = errors <= np.maximum((tolerance or eps) * sizes, eps * rest)
        if settled.all():
            return values[order[:count]], on_device(turns[:, order[:count]].T) @ basis
        kept = count + (width - count) // 3
        basis[:kept] = on_device(turns[:, order[:kept]].T) @ basis
        small[:] = 0
        small[range(kept), range(kept)] = values[order[:kept]]
        small[kept, :kept] = rest * turns[-1, order[:kept]]
    from scipy.sparse.linalg import ArpackNoConvergence

    found = order[:count][settled]
    message = f"only {len(found)} of {count} values converged in {cycles} restarts"
    raise ArpackNoConvergence(message, values[found], basis[:kept][:count][settled].T)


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
    operator = as_operator(A, like.device)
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
    basis, seed = blank(like, (width, n), dtype), 0 if rng is None else rng
    values, rows = _lanczos(multiply, weigh, basis, start, k, which, tol, cycles, seed)
    values = values if sigma is None else sigma + 1 / values
    # SciPy's order depends on whether there are vectors.
    keys = {"LM": abs(values), "SM": -abs(values), "SA": -values}.get(which, values)
    order = np.argsort(values if return_eigenvectors else keys)
    found = asarray(values[order], basis.real.dtype, device=like.device)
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
    operator = as_operator(A, device_of(A, v0))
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
    tall, seed = operator.H if is_wide else operator, random_state if rng is None else rng
    columns = eigsh(tall.H @ tall, k, None, None, which, v0, ncv, maxiter, tol**2, rng=seed)[1]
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
