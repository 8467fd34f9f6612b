"""Scans and reductions that restart wherever a key changes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array
from ..._array.creation import as_arrays
from ..._array.gathers import take
from ..._array.operators import select
from ..._array.views import broadcast_to
from .. import ufuncs
from ..common import as_rows, one_axis, pick_in_rows, positions
from ..joining import concatenate
from ..manipulation import along
from ..reductions import argmax
from ..scans import (
    ASSOCIATIVE,
    as_function,
    check_exponents,
    check_identity,
    identity_of,
    needs_doubling,
    prepend,
    scan_by_doubling,
    scan_fields,
    scanned_dtype,
)
from ..sorting.selection import flatnonzero
from ..ufunc import ufunc


@functools.lru_cache(64)
def _restarting(op: Any) -> Any:
    def combine(a: Any, b: Any) -> tuple[Any, Any]:
        return a[0] | b[0], b[1] if b[0] else op(a[1], b[1])

    return combine


def run_starts(keys: Array, axis: int = 0) -> Array:
    """Mark each element that differs from the one before it."""
    changes = along(keys, axis, slice(1, None)) != along(keys, axis, slice(-1))
    return prepend(changes, True, axis) if keys.shape[axis] else changes


def run_ends(starts: Array) -> Array:
    """Mark the last element of each run of a vector."""
    return concatenate([starts[1:], starts[:1]])


def scan_runs(starts: Array, values: Array, op: Any, axis: int, dtype: Any = None) -> Array:
    final = scanned_dtype(values, op, dtype)
    if needs_doubling(values, op, final):
        return scan_by_doubling(values.astype(final), op, axis, broadcast_to(starts, values.shape))
    if op is ufuncs.power:
        check_exponents(op, select(starts, values.dtype.type(0), values), dtype)
    if not np.can_cast(values.dtype, final):
        values = values.astype(final)
    wide = np.result_type(final, np.float32) if final.kind == "f" else final
    in_order = isinstance(op, ufunc) and op.__name__ not in ASSOCIATIVE
    # Floats are multiplied in order, as part of a product may overflow where the whole does not.
    in_order |= op is ufuncs.multiply and final.kind in "fc"
    fields = broadcast_to(starts, values.shape), values
    return scan_fields(fields, _restarting(op), axis, (bool, wide), in_order)[1].astype(
        final, copy=False
    )


def lying_along(vector: Array, axis: int, ndim: int) -> Array:
    return vector.reshape(len(vector), *(1,) * (ndim - axis - 1))


def _checked(name: str, keys: Any, values: Any, axis: int, nan: Any) -> tuple[Array, Array, int]:
    keys, values = as_arrays(keys, values)
    axis = one_axis(name, values, axis)
    if keys.shape != (values.shape[axis],) and (
        name == "reduce_by_key" or keys.shape != values.shape
    ):
        raise ValueError(
            f"{name}: keys of shape {keys.shape} do not match axis {axis} of shape {values.shape}"
        )
    if nan is not None and values.dtype.kind in "fc":
        values = select(ufuncs.isnan(values), nan, values)
    return keys, values, axis


def scan_by_key(
    keys: ArrayLike,
    values: ArrayLike,
    op: ufunc | str | Callable[..., Any] = "add",
    axis: int = -1,
    *,
    exclusive: bool = False,
    identity: ArrayLike | None = None,
    nan: float | None = None,
) -> Array:
    """Like `scan`, but start again wherever the key changes.

    Parameters
    ----------
    keys : array_like
        A vector along the axis, or of the shape of `values`.
    values : array_like
    op, axis, exclusive, identity
        As for `scan`.
    nan : float, optional
        Replaces any NaN among the values first.

    Returns
    -------
    Array of the shape of `values`

    Examples
    --------
    >>> scan_by_key([7, 7, 2, 2, 7], [1, 2, 3, 4, 5]).tolist()
    [1, 3, 3, 7, 5]
    """
    (keys, values, axis), op = _checked("scan_by_key", keys, values, axis, nan), as_function(op)
    check_identity(exclusive, identity)
    starts = (
        lying_along(run_starts(keys), axis, values.ndim)
        if keys.ndim == 1
        else run_starts(keys, axis)
    )
    scanned = scan_runs(starts, values, op, axis)
    if not exclusive:
        return scanned
    start = scanned.dtype.type(identity_of(op, scanned.dtype, identity))
    return select(starts, start, along(prepend(scanned, start, axis), axis, slice(-1)))


def reduce_by_key(
    keys: ArrayLike,
    values: ArrayLike,
    op: ufunc | str | Callable[..., Any] = "add",
    axis: int = -1,
    *,
    nan: float | None = None,
) -> tuple[Array, Array]:
    """Combine the values in each run of equal neighbouring keys.

    Parameters
    ----------
    keys : array_like
        A vector along the axis.
    values : array_like
    op : ufunc, its name, or a function in the kernel language
        As for `scan`, or "count" for the values that are not zero. "fmin" and "fmax" skip NaN.
    axis : int
    nan : float, optional
        Replaces any NaN among the values first.

    Returns
    -------
    keys, results : Array
        One for each run.

    Examples
    --------
    >>> [each.tolist() for each in reduce_by_key([7, 7, 2, 2, 7], [1, 2, 3, 4, 5])]
    [[7, 2, 7], [3, 7, 5]]
    """
    keys, values, axis = _checked("reduce_by_key", keys, values, axis, nan)
    if op == "count":
        op, values = "add", values != 0
    starts = run_starts(keys)
    scanned = scan_runs(lying_along(starts, axis, values.ndim), values, as_function(op), axis)
    ends = flatnonzero(run_ends(starts))
    return take(keys, ends), take(scanned, ends, axis)


def ragged_max(x: ArrayLike, lengths: ArrayLike, axis: int = -1) -> tuple[Array, Array]:
    """Find the largest element in the first part of each line along an axis.

    Parameters
    ----------
    x : array_like
    lengths : array_like of int
        How many elements of each line count: at least one. A length past the end is the whole line.
    axis : int

    Returns
    -------
    values, indices : Array

    Examples
    --------
    >>> [each.tolist() for each in ragged_max([[1, 5, 9], [4, 2, 8]], [2, 1])]
    [[5, 4], [1, 0]]
    """
    x, lengths = as_arrays(x, lengths)
    axis = one_axis("ragged_max", x, axis)
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    if lengths.dtype.kind not in "iu":
        raise TypeError(f"ragged_max: lengths must be integers, not {lengths.dtype}")
    if (lengths < 1).any():
        raise ValueError("ragged_max: a length below one leaves a line with no largest element")
    rows = as_rows(x, axis)
    within = positions(x, x.shape[axis]) < broadcast_to(lengths, shape).reshape(len(rows), 1)
    # A copy of the first element never wins over that element itself.
    index = argmax(select(within, rows, rows[:, :1]), 1, keepdims=True)
    return pick_in_rows(rows, index).reshape(shape), index.reshape(shape)
