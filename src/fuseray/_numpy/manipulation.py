"""Rearrange, repeat, join and split arrays."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, cast, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from .._array import Array
from .._array.core import Axis, Casting, DeviceLike, SequenceLike
from .._array.creation import array, as_arrays, asarray, integers
from .._array.elementwise import common_shape
from .._array.views import axes_of, broadcast_to, moveaxis, swapaxes
from .joining import concatenate, extend


def shape(a: ArrayLike) -> tuple[int, ...]:
    """Return the lengths of the axes."""
    return a.shape if isinstance(a, Array) else np.shape(a)


def ndim(a: ArrayLike) -> int:
    """Return the number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: Axis = None) -> int:
    """Return the number of elements, or of those along some axes."""
    lengths = shape(a)
    return int(np.prod([lengths[i] for i in axes_of(axis, len(lengths))], dtype=np.int64))


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None
) -> Array:
    """Convert to another dtype."""
    return array(x, dtype, copy=copy or None, device=device)


def copy(a: ArrayLike, order: str = "K", subok: bool = False) -> Array:
    """Return a copy. It costs nothing until it is evaluated."""
    return array(a, order=order)


def ascontiguousarray(
    a: ArrayLike, dtype: DTypeLike | None = None, *, like: object = None
) -> Array:
    """Return `a` in row-major order with at least one axis, copying only if need be."""
    return array(a, dtype, copy=None, order="C", ndmin=1, like=like)


def asfortranarray(a: ArrayLike, dtype: DTypeLike | None = None, *, like: object = None) -> Array:
    """Like `ascontiguousarray`, in column-major order."""
    return array(a, dtype, copy=None, order="F", ndmin=1, like=like)


def along(a: Array, axis: int, part: Any) -> Array:
    """Index one axis."""
    return a[(slice(None),) * normalize_axis_index(axis, a.ndim) + (part,)]


def matrix_transpose(x: ArrayLike, /) -> Array:
    """Exchange the last two axes."""
    return swapaxes(x, -1, -2)


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    """Return a view in which an axis lies just before the one that was at `start`."""
    a = asarray(a)
    axis = normalize_axis_index(axis, a.ndim)
    start = start if start == a.ndim else normalize_axis_index(start, a.ndim, "start")
    return moveaxis(a, axis, start - (axis < start))


def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Array, ...]:
    """Return views of the arrays in their common shape."""
    arrays = [each[...] if each._scalar else each for each in as_arrays(*args)]
    common = common_shape((), *(each.shape for each in arrays))
    return tuple(each if each.shape == common else broadcast_to(each, common) for each in arrays)


def _at_least(count: int, args: tuple[Any, ...]) -> Any:
    arrays = [array(each, copy=None, ndmin=min(count, 2)) for each in args]
    arrays = [each[..., None] if each.ndim < count else each for each in arrays]
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@overload
def atleast_1d(a: ArrayLike, /) -> Array: ...
@overload
def atleast_1d(a: ArrayLike, b: ArrayLike, /, *more: ArrayLike) -> tuple[Array, ...]: ...
def atleast_1d(*arys: ArrayLike) -> Any:
    """Return views with at least one axis."""
    return _at_least(1, arys)


@overload
def atleast_2d(a: ArrayLike, /) -> Array: ...
@overload
def atleast_2d(a: ArrayLike, b: ArrayLike, /, *more: ArrayLike) -> tuple[Array, ...]: ...
def atleast_2d(*arys: ArrayLike) -> Any:
    """Return views with at least two axes."""
    return _at_least(2, arys)


@overload
def atleast_3d(a: ArrayLike, /) -> Array: ...
@overload
def atleast_3d(a: ArrayLike, b: ArrayLike, /, *more: ArrayLike) -> tuple[Array, ...]: ...
def atleast_3d(*arys: ArrayLike) -> Any:
    """Return views with at least three axes."""
    return _at_least(3, arys)


def flip(m: ArrayLike, axis: Axis = None) -> Array:
    """Reverse the given axes, or all."""
    m = m if type(m) is Array else asarray(m)
    if axis is None:
        return m[(slice(None, None, -1),) * len(m._shape)]
    flipped = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in flipped else 1) for i in range(m.ndim))]


def flipud(m: ArrayLike) -> Array:
    """Reverse the first axis."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> Array:
    """Reverse the second axis."""
    return flip(m, 1)


def roll(a: ArrayLike, shift: ArrayLike, axis: Axis = None) -> Array:
    """Move elements along axes; those that leave at one end come back at the other."""
    a = a if type(a) is Array else asarray(a)
    if type(shift) is int and type(axis) is int:
        return _rolled(a, shift, axis)
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    shifts, axes = integers(int(shift) if isinstance(shift, float) else shift), integers(axis)
    (count,) = common_shape((len(shifts),), (len(axes),))
    for at in range(count):
        a = _rolled(a, shifts[at % len(shifts)], axes[at % len(axes)])
    return a if count else a.copy()


def _rolled(a: Array, shift: int, axis: int) -> Array:
    length = a._shape[axis := normalize_axis_index(axis, len(a._shape))]
    # A whole turn stands for none, so that every shift uses the same kernel.
    return extend(a, axis, shift % (length or 1) or length, length, "wrap")


def tile(A: ArrayLike, reps: ArrayLike) -> Array:
    """Repeat the whole array along each axis."""
    counts = integers(reps)
    a = array(A, copy=None, ndmin=len(counts))
    pairs = list(zip((1,) * (a.ndim - len(counts)) + counts, a.shape, strict=True))
    spaced = a.reshape([n for _, length in pairs for n in (1, length)])
    repeated = broadcast_to(spaced, [n for pair in pairs for n in pair])
    return repeated.reshape([count * length for count, length in pairs], copy=True)


def hstack(
    tup: Iterable[Any], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Array:
    """Join along the second axis, or vectors end to end."""
    parts = [atleast_1d(each) for each in as_arrays(*tup)]
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype, casting=casting)


def vstack(
    tup: Iterable[Any], *, dtype: DTypeLike | None = None, casting: Casting = "same_kind"
) -> Array:
    """Join along the first axis, with vectors as rows."""
    return concatenate(
        [atleast_2d(each) for each in as_arrays(*tup)], 0, dtype=dtype, casting=casting
    )


def dstack(tup: Iterable[Any]) -> Array:
    """Join along the third axis."""
    return concatenate([atleast_3d(each) for each in as_arrays(*tup)], 2)


def column_stack(tup: Iterable[Any]) -> Array:
    """Join along the second axis, with vectors as columns."""
    return concatenate(
        [each.reshape(-1, 1) if each.ndim < 2 else each for each in as_arrays(*tup)], 1
    )


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """Return the slices along an axis."""
    return tuple(moveaxis(x, axis, 0))


def array_split(
    ary: ArrayLike, indices_or_sections: int | SequenceLike, axis: int = 0
) -> list[Array]:
    """Split into views at the given places, or into a number of nearly equal parts."""
    ary = asarray(ary)
    length = ary.shape[normalize_axis_index(axis, ary.ndim)]
    if ndim(indices_or_sections):
        ends = [0, *integers(indices_or_sections), length]
    elif (count := int(cast(int, indices_or_sections))) > 0:
        ends = [part * (length // count) + min(part, length % count) for part in range(count + 1)]
    else:
        raise ValueError(f"array_split: cannot split into {count} parts")
    return [along(ary, axis, slice(*pair)) for pair in itertools.pairwise(ends)]


def split(ary: ArrayLike, indices_or_sections: int | SequenceLike, axis: int = 0) -> list[Array]:
    """Split into views at the given places, or into a number of equal parts."""
    parts = array_split(ary, indices_or_sections, axis)
    if not ndim(indices_or_sections) and shape(ary)[axis] % cast(int, indices_or_sections):
        raise ValueError(
            f"split: axis {axis} of shape {shape(ary)} has no {indices_or_sections} equal parts"
        )
    return parts
