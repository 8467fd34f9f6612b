"""Sparse matrices in CSR, CSC and COO form, with the names of `scipy.sparse`."""

from .._docstrings import link_all as _link_all
from .._docstrings import link_methods as _link_methods
from . import linalg
from ._blocks import block_array, block_diag, hstack, vstack
from ._construction import diags_array, eye_array, kron, random_array, tril, triu
from ._formats import coo_array, csc_array, csr_array, issparse, sparray

__all__ = [
    "block_array", "block_diag", "coo_array", "csc_array", "csr_array", "diags_array", "eye_array",
    "hstack", "issparse", "kron", "linalg", "random_array", "sparray", "tril", "triu", "vstack",
]  # fmt: skip

_link_all(globals(), __all__, "scipy.sparse")
_link_methods(sparray, "scipy.sparse.csr_array", but=("to_device", "to_scipy"))
