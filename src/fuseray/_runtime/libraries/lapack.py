"""Factorisations by the host's LAPACK, over stacks of matrices."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.linalg import cholesky, det, eig, eigh, eigvals, eigvalsh, inv, qr, slogdet, solve, svd

from .host import Host

__all__ = [
    "cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lu_factor", "lu_solve", "qr",
    "slogdet", "solve", "solve_triangular", "svd",
]  # fmt: skip


def lu_factor(a: Host) -> tuple[Host, Host]:
    import scipy.linalg

    if not a.size:
        return a.copy(), np.zeros((*a.shape[:-2], min(a.shape[-2:])), np.int32)
    with warnings.catch_warnings(action="ignore", category=scipy.linalg.LinAlgWarning):
        factors, pivots = scipy.linalg.lu_factor(a, check_finite=False)
    return factors, pivots


def lu_solve(lu: Host, pivots: Host, b: Host, trans: int) -> Host:
    import scipy.linalg

    if not b.size:
        return b.copy()
    # SciPy shifts the pivots in place while it works.
    return scipy.linalg.lu_solve((lu, pivots.copy()), b, trans, check_finite=False)


def solve_triangular(a: Host, b: Host, **options: Any) -> Host:
    import scipy.linalg

    if not b.size:
        return b.copy()
    return scipy.linalg.solve_triangular(a, b, check_finite=False, **options)
