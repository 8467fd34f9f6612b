"""Products of vectors and matrices: as sums of broadcast products, unless BLAS is quicker."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._codegen.ir import BOOL
from ...._codegen.reducers import PlainSum
from . import arrays, calls, memory, nests, reductions
from .machine import Machine
from .nests import typical
from .sizes import Index
from .values import Array

_MOST_PRODUCTS = 1 << 14
"""A product of matrices with more multiplications than this is BLAS's."""
_FEW_PRODUCTS = 16
"""Unless it has no more than this for each element of its longest axis."""
_MISMATCH = "the shapes of a matrix product do not match"


def contract(
    m: Machine, factors: Sequence[Array], summed: Sequence[int], order: Sequence[int]
) -> Any:
    """Multiply arrays of one rank, and add along some axes."""
    dtype = np.result_type(*(each.dtype for each in factors))
    typed = (each if each.dtype == dtype else arrays.cast(m, each, dtype) for each in factors)
    terms = functools.reduce(functools.partial(arrays.apply, m, "multiply"), typed)
    kept = [axis for axis in range(terms.ndim) if axis not in summed]
    if not kept or any(terms.shape[axis] != 1 for axis in summed):
        return reductions.reduce(m, terms, summed, PlainSum(dtype), order=order)
    # An outer product stays pending. NumPy's sum starts from zero, which is never negative.
    terms = arrays.transposed(arrays.apply(m, "add", terms, 0), kept)
    return arrays.cast(m, terms, dtype, [kept.index(axis) for axis in order if axis in kept])


def _suits_blas(a: Array, b: Array, *inner_rows_and_columns: Sequence[Index]) -> bool:
    low, middle, high = sorted(math.prod(map(typical, each)) for each in inner_rows_and_columns)
    is_large = low > 2 and low * middle > _FEW_PRODUCTS and low * middle * high > _MOST_PRODUCTS
    return is_large and np.result_type(a.dtype, b.dtype).kind not in "iu"


def tensordot(m: Machine, a: Array, b: Array, first: Sequence[int], second: Sequence[int]) -> Any:
    """Sum along pairs of axes. Return None to leave that to NumPy."""
    rows = [at for at in range(a.ndim) if at not in first]
    columns = [at for at in range(b.ndim) if at not in second]
    a, b = arrays.transposed(a, [*rows, *first]), arrays.transposed(b, [*second, *columns])
    inner, rank = a.shape[len(rows) :], a.ndim + len(columns)
    if not inner or BOOL in (a.dtype, b.dtype):
        return None
    if _suits_blas(a, b, inner, a.shape[: len(rows)], b.shape[len(second) :]):
        return None
    for lengths in zip(inner, b.shape, strict=False):
        m.require_equal(*lengths, _MISMATCH)
    factors = arrays.along(a, range(a.ndim), rank), arrays.along(b, range(len(rows), rank), rank)
    return contract(m, factors, range(len(rows), a.ndim), range(rank))


def matmul(m: Machine, a: Array, b: Array) -> Any:
    """Return None to leave the product to NumPy."""
    if not (a.ndim and b.ndim) or BOOL in (a.dtype, b.dtype):
        return None
    stacked = max(a.ndim, b.ndim, 2) - 2
    if stacked and not all(map(_is_stacked_in_c_order, (a, b))):
        return None
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    inner = a.shape[-1], b.shape[-1 - len(columns)]
    if _suits_blas(a, b, inner[:1], a.shape[:-1] if b.ndim == 2 else rows, columns):
        return _as_one_matrix(m, a, b) if a.ndim > 2 == b.ndim else None
    m.require_equal(*inner, _MISMATCH)
    at = stacked + len(rows)
    rank = at + 1 + len(columns)
    left = arrays.along(a, range(at + 1 - a.ndim, at + 1), rank)
    right = arrays.along(b, [*range(stacked + 2 - b.ndim, stacked), *range(at, rank)], rank)
    length = min(inner, key=lambda each: not isinstance(each, int))
    factors = [arrays.part_along(each, at, 0, length) for each in (left, right)]
    return contract(m, factors, [at], range(rank))


def _is_stacked_in_c_order(array: Array) -> bool:
    return memory.is_in_c_order(arrays.transposed(array, range(array.ndim - 2)))


def _as_one_matrix(m: Machine, stack: Array, matrix: Array) -> Any:
    """NumPy would call BLAS once for each matrix of the stack."""
    nests.compute(m, [stack.data])
    rows = arrays.reshaped(m, stack, (m.times(*stack.shape[:-1]), stack.shape[-1]))
    if rows is None:
        return None
    m.add_gain(100)
    result = calls.call_library(m, np.matmul, [rows, matrix], {})
    return arrays.reshaped(m, result, (*stack.shape[:-1], matrix.shape[1]))
