"""Make arrays. Constants and ranges take no memory until something needs them stored."""

from __future__ import annotations

import math
import operator
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._array import Array, cells
from .._array.core import DeviceLike, ShapeLike
from .._array.creation import (
    as_arrays,
    as_shape,
    asarray,
    counting,
    full,
    inverse,
    is_fortran,
    joint_dtype,
    memory_order,
    placed,
)
from .._array.operators import select
from .._array.views import broadcast_to, diagonal, moveaxis
from .._graph.typed_ops import supported
from .._runtime.registry import get_device
from . import ufuncs
from .variants import variant


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Array:
    """Return an array of zeros."""
    device = placed(device, like)
    return full(shape, 0, float if dtype is None else dtype, order, device=device)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Array:
    """Return an array of ones."""
    device = placed(device, like)
    return full(shape, 1, float if dtype is None else dtype, order, device=device)


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """Return an array of one value, by default with the shape, dtype and device of `a`."""
    return _like(fill_value, a, dtype, order, subok, shape, device=device)


def _like(
    value: Any,
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    model: Any = a if isinstance(a, Array) else np.asarray(a)
    lengths = model.shape if shape is None else as_shape(shape)
    if len(lengths) == model.ndim:
        axes = memory_order(order or "K", model)
    else:
        axes = list(range(len(lengths)))[::-1] if is_fortran(order, model) else None
    dtype, device = model.dtype if dtype is None else dtype, placed(device, a)
    if axes and np.ndim(value):
        value = broadcast_to(asarray(value, dtype, device=device), lengths).transpose(axes)
    stored = [lengths[axis] for axis in axes] if axes else lengths
    if value is ...:
        made = empty(stored, dtype, device=device)
    else:
        made = full(stored, value, dtype, device=device)
    return made.transpose(inverse(axes)) if axes else made


zeros_like = variant(_like, 0, "zeros_like", "Return zeros, as `full_like` would.")
ones_like = variant(_like, 1, "ones_like", "Return ones, as `full_like` would.")
empty_like = variant(_like, ..., "empty_like", "Like `full_like`, but with no values.")


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Array:
    """Return an array whose elements are whatever its memory held."""
    device = placed(device, like)
    lengths, wanted = as_shape(shape), supported(float if dtype is None else dtype)
    if math.prod(lengths) * wanted.itemsize >= 2**63:
        raise ValueError(f"an array of shape {lengths} and dtype {wanted} is too big")
    if is_fortran(order):
        return cells.allocate(lengths[::-1], wanted, get_device(device)).T
    return cells.allocate(lengths, wanted, get_device(device))


def _host_number(value: Any) -> Any:
    return np.asarray(value)[()] if isinstance(value, Array) else value


def arange(
    start: ArrayLike | None = None,
    stop: ArrayLike | None = None,
    step: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Array:
    """Return evenly spaced numbers in [start, stop)."""
    device = placed(device, like)
    if stop is None:
        start, stop = None, start
    start, stop, step = map(
        _host_number, (0 if start is None else start, stop, 1 if step is None else step)
    )
    if dtype is None:
        dtype = np.result_type(np.intp, *(np.asarray(each).dtype for each in (start, stop, step)))
    dtype = supported(dtype)
    if not step:
        raise ZeroDivisionError("arange: the step is zero")
    if dtype.kind in "bc":
        return asarray(np.arange(start, stop, step, dtype=dtype), device=device)
    start, stop, step = (
        int(each) if isinstance(each, np.integer) else each for each in (start, stop, step)
    )
    whole = all(isinstance(each, int) for each in (start, stop, step))
    steps = -((start - stop) // step) if whole else (stop - start) / step
    if not abs(steps) < 2**60:
        raise ValueError(f"arange: {start} to {stop} in steps of {step} has no length that fits")
    size = max(math.ceil(steps), 0)
    # Like NumPy, go on by the difference between the first two numbers in the result's dtype.
    first, second = (np.array(each, dtype) for each in (start, start + step if size > 1 else start))
    if dtype.kind != "f":
        numbers = counting(size, get_device(device), int(first), int(second) - int(first))
        return numbers.astype(dtype, copy=False)
    wide = np.result_type(dtype, np.float32).type
    count = counting(size, get_device(device))
    numbers = wide(first) + count.astype(wide) * (wide(second) - wide(first))
    return select(count == 1, second[()], numbers.astype(dtype, copy=False))


@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = ...,
    endpoint: bool = ...,
    retstep: Literal[False] = ...,
    dtype: DTypeLike | None = ...,
    axis: int = ...,
    *,
    device: DeviceLike = ...,
) -> Array: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = ...,
    endpoint: bool = ...,
    retstep: bool = ...,
    dtype: DTypeLike | None = ...,
    axis: int = ...,
    *,
    device: DeviceLike = ...,
) -> Any: ...
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any:
    """Return `num` evenly spaced numbers from `start` to `stop`, with `retstep` the step too."""
    if (num := operator.index(num)) < 0:
        raise ValueError(f"linspace: the number of samples cannot be {num}")
    given = start, stop
    start, stop = as_arrays(
        *(each if device is None else asarray(each, device=device) for each in given)
    )
    wide = joint_dtype(given, (start, stop), 1.0)
    start, stop, gaps = start.astype(wide), stop.astype(wide), num - 1 if endpoint else num
    span = stop - start
    count = counting(num, span.device).reshape(num, *(1,) * span.ndim)
    step = span / gaps if gaps > 0 else span * math.nan
    position = count.astype(wide)
    if gaps > 0:
        # A step can underflow where the span does not.
        points = select((step == 0).any(), position / gaps * span, position * step) + start
    else:
        points = position * span + start
    if endpoint and num > 1:
        points = select(count == gaps, stop, points)
    if dtype is not None:
        points = (ufuncs.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    points = moveaxis(points, 0, axis) if axis else points
    return (points, step) if retstep else points


def _above_diagonal(rows: int, columns: int | None, device: DeviceLike) -> Array:
    """Return for each element of a matrix the number of its diagonal."""
    rows, columns = as_shape((rows, rows if columns is None else columns))
    return counting(columns, get_device(device)) - counting(rows, get_device(device))[:, None]


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Array:
    """Return a matrix with ones on diagonal `k`."""
    device = placed(device, like)
    return (_above_diagonal(N, M, device) == k).astype(float if dtype is None else dtype, order)


def identity(
    n: int, dtype: DTypeLike | None = None, *, device: DeviceLike = None, like: object = None
) -> Array:
    """Return the identity matrix."""
    device = placed(device, like)
    return eye(n, dtype=dtype, device=device)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = float,
    *,
    device: DeviceLike = None,
    like: object = None,
) -> Array:
    """Return a matrix with ones on and below diagonal `k`."""
    device = placed(device, like)
    return (_above_diagonal(N, M, device) <= k).astype(dtype)


def _diagonal_numbers(m: Array) -> Array:
    if not m.ndim:
        raise ValueError("a 0-d array has no triangle")
    return _above_diagonal(m.shape[max(m.ndim - 2, 0)], m.shape[-1], m.device)


def tril(m: ArrayLike, k: int = 0) -> Array:
    """Zero what is above diagonal `k` of the last two axes."""
    m = asarray(m)
    return select(_diagonal_numbers(m) <= k, m, m.dtype.type(0))


def triu(m: ArrayLike, k: int = 0) -> Array:
    """Zero what is below diagonal `k` of the last two axes."""
    m = asarray(m)
    return select(_diagonal_numbers(m) >= k, m, m.dtype.type(0))


def diag(v: ArrayLike, k: int = 0) -> Array:
    """Return diagonal `k` of a matrix, or the matrix that has a vector there."""
    v = asarray(v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag: a vector or a matrix is needed, not shape {v.shape}")
    size = len(v) + abs(k)
    line = zeros(size, v.dtype, device=v.device)
    line[max(k, 0) : max(k, 0) + len(v)] = v
    return select(eye(size, k=k, dtype=bool, device=v.device), line, v.dtype.type(0))


def diagflat(v: ArrayLike, k: int = 0) -> Array:
    """Return the matrix that has the flattened array on diagonal `k`."""
    return diag(asarray(v).reshape(-1), k)


def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """Return coordinate arrays from coordinate vectors."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    vectors = as_arrays(*xi)
    grids = [
        vector.reshape([-1 if i == axis else 1 for i in range(len(xi))])
        for vector, axis in zip(vectors, axes, strict=True)
    ]
    if not sparse:
        grids = [broadcast_to(grid, [vectors[axis].size for axis in axes]) for grid in grids]
    return tuple(grid.copy() if copy else grid for grid in grids)


@overload
def indices(
    dimensions: ShapeLike,
    dtype: DTypeLike = ...,
    sparse: Literal[False] = ...,
    *,
    device: DeviceLike = ...,
) -> Array: ...
@overload
def indices(
    dimensions: ShapeLike, dtype: DTypeLike = ..., sparse: bool = ..., *, device: DeviceLike = ...
) -> Any: ...
def indices(
    dimensions: ShapeLike,
    dtype: DTypeLike = int,
    sparse: bool = False,
    *,
    device: DeviceLike = None,
) -> Any:
    """Return the index along each axis for every element of a grid."""
    lines = [arange(length, dtype=dtype, device=device) for length in as_shape(dimensions)]
    grids = meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else asarray(grids, dtype, device=device)
