"""Finite differences along an axis."""

from __future__ import annotations

import operator
from typing import Any, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array
from ..._array.core import Axis
from ..._array.creation import as_arrays, asarray
from ..._array.views import axes_of, broadcast_to
from ..common import flat_or_axis
from ..joining import concatenate
from ..manipulation import along, ndim


def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Return the `n`th differences of neighbours along an axis."""
    if operator.index(n) < 0:
        raise ValueError(f"diff: the order cannot be {n}")
    if not n:
        return cast(Array, a)
    a = asarray(a)
    if not a.ndim:
        raise ValueError("diff: a 0-d array has no neighbours")
    a, axis = flat_or_axis(a, axis)
    if prepend is not None or append is not None:
        layer = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = as_arrays(*(each for each in (prepend, a, append) if each is not None))
        a = concatenate([each if each.ndim else broadcast_to(each, layer) for each in parts], axis)
    differ = operator.ne if a.dtype == bool else operator.sub
    for _ in range(n):
        a = differ(along(a, axis, slice(1, None)), along(a, axis, slice(-1)))
    return a


def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    """Return the differences of neighbours in the flattened array, between the given values."""
    flat = asarray(ary).reshape(-1)
    given = (to_begin, flat[1:] - flat[:-1], to_end)
    parts = as_arrays(*(each for each in given if each is not None))
    return concatenate(parts, None, dtype=flat.dtype) if len(parts) > 1 else parts[0]


def _slope(f: Array, axis: int, spacing: Any, edge_order: int) -> Array:
    """Differentiate the parabola through each three points; at order one, a line at the ends."""
    length = f.shape[axis]
    if length <= edge_order:
        raise ValueError(
            f"gradient: axis {axis} has {length} points, too few for edge_order={edge_order}"
        )
    if ndim(spacing):
        coordinates = as_arrays(f, spacing)[1]
        if coordinates.shape != (length,):
            raise ValueError(
                f"gradient: coordinates of shape {coordinates.shape} do not match {length} points"
            )
        gaps = diff(coordinates if coordinates.dtype.kind == "f" else coordinates.astype(float))
        spacing = gaps.reshape(length - 1, *(1,) * (f.ndim - axis - 1))

    def at(start: int, stop: int | None) -> Array:
        return along(f, axis, slice(start, stop))

    def gap(start: int, stop: int | None) -> Any:
        return spacing[start:stop] if ndim(spacing) else spacing

    def rise(start: int, stop: int) -> Any:
        return (at(start + 1, stop + 1 or None) - at(start, stop)) / gap(
            start + (start < 0), stop + (stop < 0) or None
        )

    first, last = rise(0, 1), rise(-2, -1)
    if ndim(spacing):
        before, after = gap(0, -1), gap(1, None)
        inside = (rise(0, -2) * after + rise(1, -1) * before) / (before + after)
    else:
        inside = (at(2, None) - at(0, -2)) / (2.0 * spacing)
    if edge_order == 2:
        first = first - (rise(1, 2) - first) * (gap(0, 1) / (gap(0, 1) + gap(1, 2)))
        last = last + (last - rise(-3, -2)) * (gap(-1, None) / (gap(-1, None) + gap(-2, -1)))
    return concatenate([first, inside, last], axis, dtype=f.dtype)


@overload
def gradient(f: ArrayLike, *spacings: ArrayLike, axis: int, edge_order: int = ...) -> Array: ...
@overload
def gradient(
    f: ArrayLike, *spacings: ArrayLike, axis: Axis = ..., edge_order: int = ...
) -> Any: ...
def gradient(f: ArrayLike, *spacings: ArrayLike, axis: Axis = None, edge_order: int = 1) -> Any:
    """Return central differences along each axis. A spacing is a step or the coordinates."""
    f = asarray(f)
    f = f if f.dtype.kind in "fc" else f.astype(np.float64)
    axes = axes_of(axis, f.ndim)
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order}")
    if len(spacings) <= 1 and not any(map(ndim, spacings)):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: {len(spacings)} spacings are given for {len(axes)} axes")
    slopes = tuple(_slope(f, *pair, edge_order) for pair in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes
