"""NumPy's other products, built on `matmul` and on fused reductions."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..._array import Array
from ..._array.creation import array, as_arrays, asarray
from ..._array.elementwise import deliver
from ..._array.views import axes_of, diagonal, moveaxis
from ..delegation import small_by_numpy
from ..joining import stack
from .matmul import as_fused_product, matmul, sum_of_products


def tensordot(
    a: ArrayLike, b: ArrayLike, /, axes: int | Sequence[int | Sequence[int]] = 2
) -> Array:
    """Sum products over two lists of axes, or the last `axes` of `a` and the first of `b`."""
    a, b = as_arrays(a, b)
    pair: Any = axes
    if not isinstance(axes, list | tuple) and not getattr(axes, "ndim", 0):
        pair = range(-operator.index(pair), 0), range(pair)
    left, right = (axes_of(own, x.ndim) for own, x in zip(pair, (a, b), strict=True))
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise ValueError(f"axes {left} of shape {a.shape} and {right} of {b.shape} do not match")
    a, b = moveaxis(a, left, range(-len(left), 0)), moveaxis(b, right, range(len(left)))
    before, after = a.shape[: a.ndim - len(left)], b.shape[len(left) :]
    inner = math.prod(b.shape[: len(left)])
    product = matmul(a.reshape(math.prod(before), inner), b.reshape(inner, math.prod(after)))
    return product.reshape((*before, *after))


def _scalar_if_0d(result: Array) -> Array:
    return result if result.ndim else result[()]


@small_by_numpy()
def dot(a: ArrayLike, b: ArrayLike, out: Array | None = None) -> Array:
    """Sum products over the last axis of `a` and the second to last, or only, axis of `b`."""
    if (fused := as_fused_product(a, b)) is not None:
        product = fused
    else:
        a, b = as_arrays(a, b)
        if not a.ndim or not b.ndim:
            return deliver("dot", a * b, out)
        product = matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))
    if isinstance(out, Array | np.ndarray) and not (
        out.dtype == product.dtype and out.flags.carray
    ):
        raise ValueError(f"dot: out must be a writeable, C-contiguous array of {product.dtype}")
    return deliver("dot", product, out)


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """Sum products over the last axes."""
    a, b = as_arrays(a, b)
    return _scalar_if_0d(tensordot(a, b, (-1, -1))) if a.ndim and b.ndim else a * b


def outer(a: ArrayLike, b: ArrayLike, out: Array | None = None) -> Array:
    """Return the matrix of the products of all pairs of elements."""
    a, b = as_arrays(a, b)
    return deliver("outer", a.reshape(-1)[:, None] * b.reshape(-1), out)


def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """Return the dot product of the flattened arrays, with the first conjugated."""
    if not (type(a) is type(b) is Array and a._shape == b._shape):
        a, b = as_arrays(a, b)
        if a.size != b.size:
            raise ValueError(f"vdot: shapes {a.shape} and {b.shape} have different sizes")
        b = b.reshape(a.shape)
    return sum_of_products(a.conj(), b, None)


def vecdot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Array | None = None,
    *,
    axis: int = -1,
    keepdims: bool = False,
) -> Array:
    """Return dot products along an axis, with the first operand conjugated.

    `out` and `keepdims` are as for a ufunc.
    """
    a, b = (moveaxis(x, axis, -1) for x in as_arrays(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    product = sum_of_products(a.conj(), b, -1, keepdims)
    return deliver("vecdot", moveaxis(product, -1, axis) if keepdims else product, out)


def _check_matrix_and_vector(name: str, matrix: Array, vector: Array) -> None:
    if matrix.ndim < 2 or not vector.ndim:
        raise ValueError(
            f"{name}: shapes {matrix.shape} and {vector.shape} are not a matrix's and a vector's"
        )


def matvec(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None) -> Array:
    """Multiply a stack of matrices by a stack of vectors."""
    a, b = as_arrays(x1, x2)
    _check_matrix_and_vector("matvec", a, b)
    return deliver("matvec", matmul(a, b[..., None])[..., 0], out)


def vecmat(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None) -> Array:
    """Multiply a stack of conjugated vectors by a stack of matrices."""
    a, b = as_arrays(x1, x2)
    _check_matrix_and_vector("vecmat", b, a)
    return deliver("vecmat", matmul(a.conj()[..., None, :], b)[..., 0, :], out)


def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """Return the Kronecker product: a block of `b` for each element of `a`."""
    a, b = as_arrays(a, b)
    a, b = array(a, copy=None, ndmin=b.ndim), array(b, copy=None, ndmin=a.ndim)
    blocks = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * a.ndim]
    return _scalar_if_0d(blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)]))


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    """Return cross products of vectors of three elements. One of two is taken to lie in a plane."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = as_arrays(a, b)
    u, v = list(moveaxis(a, axisa, 0)), list(moveaxis(b, axisb, 0))
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"cross: vectors have 2 or 3 elements, not {len(u)} and {len(v)}")
    normal = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return normal
    if len(u) == len(v):
        return stack([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], normal], axisc)
    flat = [u[1] * v[2], -(u[0] * v[2])] if len(u) == 2 else [-(u[2] * v[1]), u[2] * v[0]]
    return stack([*flat, normal], axisc)


def matrix_trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Return the sum along a diagonal."""
    return diagonal(asarray(a), offset, axis1, axis2).sum(-1, dtype, out)
