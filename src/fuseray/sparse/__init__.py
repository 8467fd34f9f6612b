"""Sparse matrices in CSR, CSC and COO form, with the names of `scipy.sparse`."""

from . import linalg
from ._construction import diags_array, eye_array, kron
from ._formats import coo_array, csc_array, csr_array, issparse, sparray

__all__ = [
    "coo_array", "csc_array", "csr_array", "diags_array", "eye_array", "issparse", "kron", "linalg",
    "sparray",
]  # fmt: skip
