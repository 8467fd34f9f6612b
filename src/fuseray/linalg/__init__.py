"""Linear algebra over stacks of matrices, with the names of `numpy.linalg` and `scipy.linalg`."""

from numpy.linalg import LinAlgError

from .._docstrings import link_all as _link_all
from .._numpy.delegation import publish as _publish
from .._numpy.manipulation import matrix_transpose
from .._numpy.products.matmul import matmul, set_matmul_precision
from .._numpy.products.tensors import tensordot, vecdot
from .._pickles import name_publicly as _name_publicly
from ._decompositions import (
    EigResult,
    QRResult,
    SVDResult,
    cholesky,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    lu,
    lu_factor,
    qr,
    svd,
    svdvals,
)
from ._exponential import expm
from ._least_squares import lstsq, matrix_rank, pinv
from ._norms import cond, matrix_norm, norm, vector_norm
from ._products import cross, diagonal, gemm, matrix_power, multi_dot, outer, trace
from ._systems import SlogdetResult, det, inv, lu_solve, slogdet, solve, solve_triangular
from ._tensors import tensorinv, tensorsolve

__all__ = [
    "EigResult", "LinAlgError", "QRResult", "SVDResult", "SlogdetResult", "cholesky", "cond",
    "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "expm", "gemm", "inv",
    "lstsq", "lu", "lu_factor", "lu_solve", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "set_matmul_precision",
    "slogdet", "solve", "solve_triangular", "svd", "svdvals", "tensordot", "tensorinv",
    "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip

_publish(globals(), __all__)
_link_all(globals(), ["expm", "lu", "lu_factor", "lu_solve", "solve_triangular"], "scipy.linalg")
_name_publicly(__name__, EigResult, QRResult, SlogdetResult, SVDResult)
