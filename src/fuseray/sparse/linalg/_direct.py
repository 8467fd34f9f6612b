"""Sparse factorisations, which SciPy's SuperLU makes on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._array import Array
from ..._array.creation import asarray
from ..._array.interop.dispatch import on_host
from .._base import MatrixLike
from .._formats import csc_array, issparse
from ._operators import Product, device_of


def on_the_host(matrix: Any) -> Any:
    """Return any matrix as SciPy's compressed columns or rows."""
    import scipy.sparse

    host = matrix.to_scipy() if issparse(matrix) else matrix
    if not hasattr(host, "nnz"):
        return scipy.sparse.csc_array(np.asarray(host))
    return host if host.format == "csr" else host.tocsc()


def inverse_of(matrix: Any, dtype: np.dtype[Any]) -> Product:
    """Factorise one of SciPy's matrices, and return a function that solves with it."""
    from scipy.sparse.linalg import splu

    factors = splu(matrix.tocsc().astype(dtype))
    return lambda x: on_host(x, factors.solve, x)


def spsolve(
    A: MatrixLike, b: MatrixLike, permc_spec: str | None = None, use_umfpack: bool = True
) -> Any:
    """Solve `A @ x = b` by a factorisation on the host, which `trace` counts for a GPU.

    The result is sparse if `b` is a sparse matrix of several columns.

    Examples
    --------
    >>> spsolve(fr.sparse.csr_array([[2.0, 0], [1, 1]]), [4, 5]).tolist()
    [2.0, 3.0]
    """
    import scipy.sparse.linalg

    like: Array = asarray(0, np.int8, device=device_of(A, b))
    side = on_the_host(b).tocsc() if hasattr(b, "nnz") else asarray(b, device=like.device)
    matrix = on_the_host(A).tocsc() if hasattr(b, "nnz") else on_the_host(A)
    x = on_host(like, scipy.sparse.linalg.spsolve, matrix, side, permc_spec, use_umfpack)
    return csc_array(x, device=like.device) if hasattr(x, "nnz") else x
