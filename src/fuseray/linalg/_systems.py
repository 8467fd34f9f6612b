"""Linear systems, inverses and determinants."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from .._array import Array
from .._array.batching import in_all_items
from .._array.creation import as_arrays, asarray
from .._array.elementwise import common_shape
from .._array.views import broadcast_to, moveaxis
from ._common import check_matrices, compute, inexact, matrices

_TRANSPOSES = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}


class SlogdetResult(NamedTuple):
    """What `slogdet` returns."""

    sign: Array
    logabsdet: Array


def _solved(name: str, a: Array, b: Array, solver: Callable[[Array, Array], Array]) -> Array:
    """Call `solver` with stacks that have the same leading axes."""
    check_matrices(name, a, square=True)
    if not b.ndim or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise ValueError(f"{name}: shape {b.shape} does not match matrices of shape {a.shape}")
    if b.ndim == 1:
        return _solved(name, a, b[:, None], solver)[..., 0]
    if a.ndim == 2 < b.ndim:
        # One factorisation serves all the right-hand sides.
        sides = moveaxis(b, -2, 0)
        x = solver(a, sides.reshape(len(a), math.prod(sides.shape[1:])))
        return asarray(moveaxis(x.reshape(sides.shape), 0, -2), order="C")
    if a.shape[:-2] != b.shape[:-2]:
        batch = common_shape(a.shape[:-2], b.shape[:-2])
        a, b = (broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
    return solver(a, b)


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """Solve `a @ x = b`, where `b` is one vector or a stack of matrices.

    Examples
    --------
    >>> solve([[2, 0], [1, 1]], [4, 5]).tolist()
    [2.0, 3.0]
    """
    a, b = inexact("solve", a, b)
    return _solved("solve", a, b, lambda a, b: compute("solve", a, b))


def _transposition(name: str, trans: Any) -> int:
    if trans not in _TRANSPOSES:
        raise ValueError(f"{name}: trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return _TRANSPOSES[trans]


def _check_diagonal(name: str, a: Array) -> None:
    if in_all_items(check_matrices(name, a, square=True).diagonal(0, -2, -1) == 0).any():
        raise LinAlgError(f"{name}: the matrix is singular, with a zero on its factor's diagonal")


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solve with one triangle of `a`, or with its transpose ("T") or adjoint ("C")."""
    name = "solve_triangular"
    a, b = inexact(name, a, b)
    if not unit_diagonal:
        _check_diagonal(name, a)
    options = {"trans": _transposition(name, trans), "lower": lower, "unit_diagonal": unit_diagonal}
    return _solved(name, a, b, lambda a, b: compute(name, a, b, **options))


def lu_solve(lu_and_piv: tuple[Any, Any], b: ArrayLike, trans: int | str = 0) -> Array:
    """Solve with the result of `lu_factor`."""
    factors, b = inexact("lu_solve", lu_and_piv[0], b)
    pivots, turn = as_arrays(factors, lu_and_piv[1])[1], _transposition("lu_solve", trans)
    _check_diagonal("lu_solve", factors)
    fits = pivots.dtype.kind in "iu" and pivots.shape == factors.shape[:-1]
    if not fits or in_all_items((pivots < 0) | (pivots >= factors.shape[-1])).any():
        raise ValueError("lu_solve: the pivots must be a row number for each row of the factors")

    def solver(a: Array, b: Array) -> Array:
        swaps = broadcast_to(pivots.astype(np.int32, copy=False), a.shape[:-1])
        return compute("lu_solve", a, swaps, b, trans=turn)

    return _solved("lu_solve", factors, b, solver)


def inv(a: ArrayLike) -> Array:
    """Return the inverse."""
    return compute("inv", matrices("inv", a, square=True))


def det(a: ArrayLike) -> Array:
    """Return the determinant."""
    return compute("det", matrices("det", a, square=True))


def slogdet(a: ArrayLike) -> SlogdetResult:
    """Return the sign of the determinant and the logarithm of its size."""
    return SlogdetResult(*compute("slogdet", matrices("slogdet", a, square=True)))
