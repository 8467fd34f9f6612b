"""Products of vectors and matrices: as sums of broadcast products, unless BLAS is quicker."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._codegen.ir import BOOL
from . import arrays, calls, memory, nests, reductions
from .machine import Machine
from .nests import typical
from .reductions import PlainSum
from .values import Array

_MOST_PRODUCTS = 1 << 14
"""A product of matrices with more multiplications than this is BLAS's."""
_FEW_PRODUCTS = 16
"""Unless it has no more than this for each element of its longest axis."""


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


def matmul(m: Machine, a: Array, b: Array) -> Any:
    """Return None to leave the product to NumPy."""
    if not (a.ndim and b.ndim) or BOOL in (a.dtype, b.dtype):
        return None
    stacked = max(a.ndim, b.ndim, 2) - 2
    if stacked and not all(map(_is_stacked_in_c_order, (a, b))):
        return None
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    inner = a.shape[-1], b.shape[-1 - len(columns)]
    is_exact = np.result_type(a.dtype, b.dtype).kind in "iu"
    all_rows = a.shape[:-1] if b.ndim == 2 else rows
    sizes = [math.prod(map(typical, each)) for each in (inner[:1], all_rows, columns)]
    is_thin = min(sizes) <= 2 or math.prod(sorted(sizes)[:2]) <= _FEW_PRODUCTS
    if not is_thin and math.prod(sizes) > _MOST_PRODUCTS and not is_exact:
        return _as_one_matrix(m, a, b) if a.ndim > 2 == b.ndim else None
    m.require_equal(*inner, "the shapes of a matrix product do not match")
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
