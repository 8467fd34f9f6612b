"""The matrix product, by a device's BLAS where it has one for the dtype."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError
from numpy.typing import ArrayLike, DTypeLike

from ..._array import Array
from ..._array.batching import over_leading_axes
from ..._array.calls import call_library
from ..._array.core import Casting
from ..._array.creation import as_arrays, full, integers, is_fortran
from ..._array.elementwise import common_shape, deliver
from ..._array.primitives import Backward, Gradients, Shaped, with_rule
from ..._array.views import broadcast_to, moveaxis, restrided
from ..._codegen.reducers import Sum
from ..._graph import batches
from ..._graph.typed_ops import supported
from ..._kernel.vocabulary import Const, In, Out, fma, groups, local, parallel
from ..._runtime.libraries import has_library
from ..._runtime.recordings import forget_recordings
from .. import reductions
from ..common import blank, unchecked_kernel
from ..delegation import is_small, small_by_numpy

_FUSED_LENGTH = 4
"""Sums of so few terms are written out, which fuses them with their neighbours."""
_SIDE = 4
RUN = 256
"""Products are added in runs of this many, which keeps the error of a long sum near NumPy's."""
_allow_tf32 = False


def set_matmul_precision(precision: str) -> None:
    """Choose how exactly float32 matrices are multiplied.

    `precision` is "highest", the default, or "high", which lets CUDA round the factors to TF32.
    """
    global _allow_tf32
    if precision not in ("highest", "high"):
        raise ValueError(f"the precision is 'highest' or 'high', not {precision!r}")
    _allow_tf32 = precision == "high"
    forget_recordings()


def add_product(total: Any, a: Any, b: Any) -> Any:
    """In a kernel, return `total + a * b`."""
    return fma(a, b, total) if total.dtype.kind == "f" else total + a * b


@unchecked_kernel
def _multiply(a: In, b: In, out: Out, spacing: Const) -> None:
    """Each item keeps a small tile in registers. Its columns lie `spacing` apart."""
    count, rows, columns = out.shape
    across = (columns + _SIDE * spacing - 1) // (_SIDE * spacing) * spacing
    for chunk in groups((rows + _SIDE - 1) // _SIDE * across, 256, count):
        for item in parallel(chunk):
            band, place = divmod(item, across)
            top, left = band * _SIDE, place // spacing * (_SIDE * spacing) + place % spacing
            sums, run = local((_SIDE, _SIDE), out.dtype), local((_SIDE, _SIDE), out.dtype)
            for i in range(_SIDE):
                for j in range(_SIDE):
                    sums[i, j] = run[i, j] = out.dtype(0)
            for first in range(0, a.shape[2], RUN):
                for k in range(first, min(first + RUN, a.shape[2])):
                    for i in range(_SIDE):
                        factor = a[chunk.batch, min(top + i, rows - 1), k]
                        for j in range(_SIDE):
                            other = b[chunk.batch, k, min(left + j * spacing, columns - 1)]
                            run[i, j] = add_product(run[i, j], factor, other)
                for i in range(_SIDE):
                    for j in range(_SIDE):
                        sums[i, j], run[i, j] = sums[i, j] + run[i, j], out.dtype(0)
            for i in range(_SIDE):
                for j in range(_SIDE):
                    if (top + i < rows) & (left + j * spacing < columns):
                        out[chunk.batch, top + i, left + j * spacing] = sums[i, j]


def sum_of_products(a: Array, b: Array, axis: Any, keepdims: bool = False) -> Array:
    """Multiply and add as one fused reduction, in the operands' dtype but for float16."""
    terms = a * b
    dtype = terms._dtype
    if dtype.char == "e":
        return (a.astype(np.float32) * b).sum(axis, keepdims=keepdims).astype(dtype)
    if not is_small(terms) and dtype.kind != "b":
        return reductions.reduce(terms, Sum(dtype), axis, keepdims)
    return reductions.sum(terms, axis, dtype, keepdims=keepdims)


def _as_stack(x: Array, batch: tuple[int, ...]) -> Array:
    """Return the matrices along one axis, with the strides that BLAS takes."""
    (rows, columns), (*apart, down, across) = x._shape[-2:], x._strides()
    in_rows = (across == 1 or columns == 1) and (down >= columns or rows == 1)
    in_columns = (down == 1 or rows == 1) and (across >= rows or columns == 1)
    if not (in_rows or in_columns) or (apart and min(apart) < 0):
        x = x.copy()
    elif not (apart or batch):
        return restrided(x, (1, rows, columns), (0, down, across))
    if x._shape[:-2] != batch:
        x = broadcast_to(x, (*batch, rows, columns))
    return x.reshape((-1, rows, columns))


def _is_read_once(matrices: Array, batch: tuple[int, ...]) -> bool:
    """On a GPU a fused product with one vector is as quick as BLAS, and stores no matrix first."""
    is_shared = math.prod(matrices._shape[:-2]) < math.prod(batch)
    axes = zip(matrices._shape[:-2], matrices._strides(), strict=False)
    is_shared |= bool(batches.this_thread.batches) or any(n > 1 and not step for n, step in axes)
    return matrices._device.is_gpu and matrices._dtype.char in "fd" and not is_shared


def _product(a: Array, b: Array, batch: tuple[int, ...]) -> Array:
    """Multiply stacks of one dtype."""
    (rows, inner), columns, dtype = a._shape[-2:], b._shape[-1], a._dtype
    shape = (*batch, rows, columns)
    if 0 in a._shape or 0 in b._shape:
        return full(shape, 0, dtype, device=a.device)
    if inner <= _FUSED_LENGTH or rows == columns == 1:
        return sum_of_products(a[..., None], b[..., None, :, :], -2)
    has_blas = dtype.kind in "fc" and has_library(a._device, "blas")
    if dtype.char == "e" and not (has_blas and a.device.is_gpu):
        return _product(a.astype(np.float32), b.astype(np.float32), batch).astype(dtype)
    if 1 in (rows, columns) and (not has_blas or _is_read_once(a if columns == 1 else b, batch)):
        return sum_of_products(a[..., None], b[..., None, :, :], -2)
    if len(a._shape) != len(b._shape):
        a, b = (x[(None,) * (len(shape) - x.ndim)] for x in (a, b))
    return _product_in_memory(a, b, has_blas)


def summed_to(g: Array, shape: tuple[int, ...]) -> Array:
    """Return the gradient of an array of this shape, given that of a broadcast of it."""
    own = (1,) * (g.ndim - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(own) if length != g.shape[axis])
    return (g.sum(axes) if axes else g).reshape(shape)


def _factor_gradients(call: Backward, a: Array, b: Array, has_blas: bool) -> Gradients:
    g, for_a, for_b = call.gradient, None, None
    if call.wanted[0]:
        for_a = _products_summed_to(g, b.mT, a.shape)
    if call.wanted[1]:
        for_b = _products_summed_to(a.mT, g, b.shape)
    return for_a, for_b


def _products_summed_to(a: Array, b: Array, shape: tuple[int, ...]) -> Array:
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    if math.prod(shape[:-2]) == 1 < math.prod(batch) and a.shape[:-2] == b.shape[:-2]:
        # One long product serves a matrix that all items share.
        rows, columns = shape[-2:]
        return _product(a.mT.reshape(-1, rows).T, b.reshape(-1, columns), ()).reshape(shape)
    return summed_to(_product(a, b, batch), shape)


def _product_like(a: Array, b: Array, has_blas: bool) -> list[Shaped]:
    return [Shaped((*common_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), a.dtype)]


@with_rule(_factor_gradients, is_linear=True, like=_product_like)
@over_leading_axes
def _product_in_memory(a: Array, b: Array, has_blas: bool) -> Array:
    batch = () if len(a._shape) == 2 else common_shape(a._shape[:-2], b._shape[:-2])
    inner, columns = b._shape[-2:]
    out = blank(a, (*batch, a._shape[-2], columns), a._dtype)
    if batch and math.prod(b.shape[:-2]) == 1 and a.flags.c_contiguous:
        a, b, batch = a.reshape(-1, inner), b.reshape(inner, columns), ()
    rows = a._shape[-2]
    results = restrided(out, (math.prod(batch), rows, columns), (rows * columns, columns, 1))
    stacks = _as_stack(a, batch), _as_stack(b, batch), results
    if has_blas:
        call_library("blas.matmul", stacks[2:], stacks[:2], allow_tf32=_allow_tf32)
    else:
        # Neighbouring threads of a GPU should read neighbouring columns, and a CPU's lanes too.
        _multiply(*stacks, 32 if a.device.is_gpu else 1)
    return out


def _along_axes(a: Array, b: Array, axes: Sequence[Any]) -> Array:
    if not isinstance(axes, list):
        raise TypeError(f"matmul: axes must be a list, not {type(axes).__name__}")
    counts = min(a.ndim, 2), min(b.ndim, 2), (a.ndim > 1) + (b.ndim > 1)
    places = [integers(each) for each in axes] + [()] * (len(axes) == 2)
    if tuple(map(len, places)) != counts:
        raise AxisError(f"matmul: axes {axes} must name {counts} axes of the operands and result")
    last = [range(-count, 0) for count in counts]
    product = matmul(moveaxis(a, places[0], last[0]), moveaxis(b, places[1], last[1]))
    return moveaxis(product, last[2], places[2])


def as_fused_product(a: ArrayLike, b: ArrayLike) -> Array | None:
    """Return the product of a column and a row, or of two long vectors. These need no library."""
    if type(a) is not Array or type(b) is not Array:
        return None
    if a._shape[1:] == (1,) == b._shape[:-1]:
        return a * b
    if len(a._shape) == 1 and a._shape == b._shape and not is_small(a):
        return sum_of_products(a, b, None)
    return None


@small_by_numpy()
def matmul(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Array | None = None,
    *,
    axes: Sequence[int | Sequence[int]] | None = None,
    casting: Casting = "same_kind",
    order: str = "K",
    dtype: DTypeLike | None = None,
) -> Array:
    """Multiply matrices, over broadcast leading axes. Either operand may be a vector, or sparse.

    `axes` names the matrix or vector axes of each operand and of the result. `out`, `casting`,
    `order` and `dtype` are as for a ufunc.

    Examples
    --------
    >>> matmul([[1, 2], [3, 4]], [10, 1]).tolist()
    [12, 34]
    """
    if axes is not None or order != "K" or casting != "same_kind":
        a, b = as_arrays(x1, x2)
        joint = np.result_type(a.dtype, b.dtype) if dtype is None else supported(dtype)
        a, b = (x.astype(joint, casting=casting, copy=False) for x in (a, b))
        product = matmul(a, b) if axes is None else _along_axes(a, b, axes)
        return deliver("matmul", product.copy("F") if is_fortran(order) else product, out, casting)
    if dtype is None and (fused := as_fused_product(x1, x2)) is not None:
        return deliver("matmul", fused, out)
    if hasattr(x1, "nnz") or hasattr(x2, "nnz"):
        if out is not None or dtype is not None:
            raise TypeError("matmul takes no out or dtype with a sparse operand")
        return operator.matmul(x1, x2)
    a, b = as_arrays(x1, x2)
    left, right = a._shape, b._shape
    if not (left and right) or left[-1] != right[-min(len(right), 2)]:
        raise ValueError(f"matmul: shapes {left} and {right} cannot be multiplied")
    if dtype is not None or a._dtype != b._dtype:
        joint = np.result_type(a._dtype, b._dtype) if dtype is None else supported(dtype)
        a, b = (x.astype(joint, casting="same_kind", copy=False) for x in (a, b))
    batch = common_shape(left[:-2], right[:-2])
    shape = (*batch, *left[-2:-1], *right[-1:] * (len(right) > 1))
    if not shape:
        product = sum_of_products(a, b, None)
    else:
        product = _product(a if left[1:] else a[None], b if right[1:] else b[:, None], batch)
        product = product if product._shape == shape else product.reshape(shape)
    return deliver("matmul", product, out)
