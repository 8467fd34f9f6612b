"""`reduce`, `accumulate` and `reduceat` of the ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._array import Array
from .._array.core import Axis
from .._array.creation import as_arrays, asarray, full
from .._array.elementwise import deliver
from .._array.gathers import take
from .._array.operators import select
from .._array.views import axes_of, expand_dims, moveaxis
from . import reductions, scans, ufuncs
from .common import one_axis, positions
from .indexing.segments import lying_along, run_starts, scan_runs
from .joining import concatenate
from .manipulation import along
from .scans import (
    ASSOCIATIVE,
    accumulate_into,
    check_exponents,
    cumsum,
    identity_of,
    prepend,
    scanned_dtype,
)
from .sorting.searching import repeat
from .ufunc import ufunc

_SUMS = {"add": reductions.sum, "multiply": reductions.prod}
_EXTREMES = {"minimum": reductions.min, "maximum": reductions.max}


def _check_binary(op: ufunc) -> None:
    if op.nin != 2 or not hasattr(np, op.__name__):
        raise ValueError(f"{op.__name__} is not one of NumPy's functions of two operands")


def reduce(
    op: ufunc,
    array: ArrayLike,
    axis: Axis = 0,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    """Combine the elements along some axes.

    `keepdims`, `initial` and `where` are as for `sum`.
    """
    _check_binary(op)
    a, name = asarray(array), op.__name__
    if name in ("logical_and", "logical_or"):
        name, dtype = "multiply" if name == "logical_and" else "add", bool
    if name in _SUMS:
        return _SUMS[name](a, axis, dtype, out, keepdims, initial, where)
    if name in _EXTREMES:
        return _EXTREMES[name](asarray(a, dtype), axis, out, keepdims, initial, where)
    axes = axes_of(axis, a.ndim) if a.ndim else ()
    if name not in ASSOCIATIVE and (len(axes) > 1 or where is not True):
        raise ValueError(f"{name}.reduce depends on the order, so it takes one axis and no `where`")
    a = a.astype(scanned_dtype(a, op, dtype), copy=False)
    if where is not True:
        a = select(where, a, a.dtype.type(identity_of(op, a.dtype, None)))
    lines = moveaxis(a, axes, range(len(axes)))
    lines = lines.reshape(reductions.count(a, axes), *lines.shape[len(axes) :])
    initial = getattr(np, name).identity if initial is None else initial
    if initial is not None:
        lines = prepend(lines, np.array(initial).astype(a.dtype)[()], 0)
    if not len(lines):
        raise ValueError(f"{name}.reduce of no elements needs an `initial` value")
    check_exponents(op, lines[1:], a.dtype)
    result = scans.accumulate(lines, op, 0, a.dtype)[-1].copy()
    return deliver(name, expand_dims(result, axes) if keepdims else result, out, "unsafe")


def accumulate(
    op: ufunc,
    array: ArrayLike,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Return the running combination along an axis."""
    _check_binary(op)
    a = asarray(array)
    if op is ufuncs.power:
        check_exponents(op, along(a, one_axis("power.accumulate", a, axis), slice(1, None)), dtype)
    return accumulate_into(out, op, a, axis, dtype)


def reduceat(
    op: ufunc,
    array: ArrayLike,
    indices: ArrayLike,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Combine the stretches that begin at the indices."""
    return deliver(op.__name__, _stretches(op, array, indices, axis, dtype), out, "unsafe")


def _stretches(op: ufunc, array: Any, indices: Any, axis: int, dtype: Any) -> Array:
    """Stretches may overlap, so each gets its own copy of its elements."""
    _check_binary(op)
    a, starts = as_arrays(array, indices)
    axis = one_axis("reduceat", a, axis)
    starts = starts.astype(np.int64, casting="same_kind" if starts.size else "unsafe")
    if ((starts < 0) | (starts >= a.shape[axis])).any():
        raise IndexError(
            f"reduceat: an index is out of bounds for an axis of length {a.shape[axis]}"
        )
    stops = concatenate([starts[1:], full(min(len(starts), 1), a.shape[axis], device=a.device)])
    lengths = ufuncs.maximum(stops - starts, 1)
    ends, stretch = cumsum(lengths), repeat(positions(a, len(starts)), lengths)
    elements = take(a, positions(a, len(stretch)) + (starts + lengths - ends)[stretch], axis)
    firsts = lying_along(run_starts(stretch), axis, a.ndim)
    return take(scan_runs(firsts, elements, op, axis, dtype), ends - 1, axis)
