"""Norms of a sparse matrix, or of its rows or columns."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import linalg
from ..._arguments import chosen_axes, one_of, real_number
from ..._array import Array
from ..._array.core import Axis
from ..._array.creation import full
from ..._array.operators import select
from ..._numpy.indexing.scatters import update
from .._base import sparray
from .._formats import csr_array
from ._eigen import svds


def _of_lines(sizes: sparray, order: float, axis: int) -> Array:
    if math.isinf(order):
        rows = sizes._rows(axis == 0)
        name, start = ("maximum", 0) if order > 0 else ("minimum", math.inf)
        found = full(rows.shape[0], start, sizes.dtype, device=sizes.device)
        if rows.data.size:
            update(found, rows.row(), rows.data, name, sizes.dtype)
        is_full = rows.indptr[1:] - rows.indptr[:-1] == rows.shape[1]
        return found if order > 0 else select(is_full, found, 0)
    if not order:
        return sizes._mapped(lambda data: data != 0).sum(axis)
    return sizes.sum(axis) if order == 1 else sizes.power(order).sum(axis) ** (1 / order)


def norm(x: sparray, ord: float | str | None = None, axis: Axis = None) -> Array:
    """Like `linalg.norm`, for a sparse matrix. It has no nuclear norm, and no order -2.

    Examples
    --------
    >>> norm(fr.sparse.csr_array([[3, 0], [0, -4]])).item()
    5.0
    """
    if not hasattr(x, "nnz"):
        raise TypeError("norm: the matrix is not sparse; use linalg.norm")
    matrix: Any = x if isinstance(x, sparray) else csr_array(x)
    axes, dtype = chosen_axes("norm", axis, 2), np.result_type(matrix.dtype, 1.0)
    rows = matrix._rows(matrix.format == "csc")
    values = rows.data.astype(dtype, copy=False)
    if len(axes) == 2 and ord in (None, "f", "fro"):
        return linalg.vector_norm(values)
    sizes: Any = csr_array._of(rows.with_data(abs(values)))
    sizes = sizes.T if matrix.format == "csc" else sizes
    if len(axes) == 1:
        return _of_lines(sizes, real_number("norm", "ord", 2 if ord is None else ord), axes[0])
    order: Any = one_of("norm", "ord", ord, (None, "f", "fro", 1, -1, 2, math.inf, -math.inf))
    if order == 2:
        if min(matrix.shape) < 2:
            return linalg.norm(matrix.toarray())
        return svds(matrix, 1, return_singular_vectors=False)[0]
    sums = sizes.sum(axes[math.isinf(order)])
    return sums.max() if order > 0 else sums.min()
