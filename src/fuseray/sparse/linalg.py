"""Solvers for sparse matrices, with the names of `scipy.sparse.linalg`."""

from .._docstrings import link_all as _link_all
from ._iterative import cg

__all__ = ["cg"]

_link_all(globals(), __all__, "scipy.sparse.linalg")
