"""Solvers for sparse matrices and linear operators, with the names of `scipy.sparse.linalg`."""

from ..._docstrings import link_all as _link_all
from ..._docstrings import link_methods as _link_methods
from ._direct import spsolve
from ._eigen import eigsh, svds
from ._krylov import bicgstab, cg, gmres, minres
from ._least_squares import lsqr
from ._norms import norm
from ._operators import LinearOperator, aslinearoperator

__all__ = [
    "LinearOperator", "aslinearoperator", "bicgstab", "cg", "eigsh", "gmres", "lsqr", "minres",
    "norm", "spsolve", "svds",
]  # fmt: skip

_link_all(globals(), __all__, "scipy.sparse.linalg")
_link_methods(LinearOperator, "scipy.sparse.linalg.LinearOperator")
