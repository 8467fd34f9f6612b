"""Add, remove, choose and overwrite elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array, operators
from ..._array.core import Axis, Casting, SequenceLike, ShapeLike
from ..._array.creation import array, as_arrays, as_shape, asarray, full, joint_dtype
from ..._array.elementwise import copy_where, deliver
from ..._array.gathers import take, take_along_axis
from ..._array.memory import check_writeable
from ..._array.views import axes_of, broadcast_to, moveaxis, restrided, swapaxes
from ..common import flat_or_axis, positions
from ..joining import concatenate, stack
from ..manipulation import along, broadcast_arrays, flip, split
from ..scans import cumsum
from ..sorting.selection import compress, flatnonzero
from ..sorting.sorts import argsort


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """Return the array with values after its end."""
    return concatenate([arr, values], axis)


def delete(arr: ArrayLike, obj: ArrayLike | slice, axis: int | None = None) -> Array:
    """Return the array without the slices that an index along an axis selects."""
    a, axis = flat_or_axis(arr, axis)
    if isinstance(obj, bool | np.bool_):
        raise ValueError("delete: a mask must be as long as the axis, not one boolean")
    if isinstance(obj, int | np.integer):
        at = range(a.shape[axis])[obj]
        return concatenate([along(a, axis, slice(at)), along(a, axis, slice(at + 1, None))], axis)
    obj = list(obj) if isinstance(obj, tuple) else obj
    places = None if isinstance(obj, slice) else as_arrays(a, obj)[1]
    if places is not None and places.dtype == bool and places.shape != (a.shape[axis],):
        raise ValueError(f"delete: a mask of shape {places.shape} does not match the axis")
    stays = full(a.shape[axis], True, device=a.device)
    stays[obj] = False
    return compress(stays, a, axis)


def insert(
    arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: int | None = None
) -> Array:
    """Return the array with values before the given places along an axis."""
    a, axis = flat_or_axis(arr, axis)
    length = a.shape[axis]
    places = positions(a, length)[obj] if isinstance(obj, slice) else as_arrays(a, obj)[1]
    places = flatnonzero(places) if places.dtype == bool else places
    if places.ndim > 1:
        raise ValueError(f"insert: the places must be in a row, not of shape {places.shape}")
    if places.dtype.kind not in "iu" and (places.size or hasattr(obj, "dtype")):
        raise IndexError(f"insert: the places must be integers, not {places.dtype}")
    if ((places < -length) | (places > length)).any():
        raise IndexError(f"insert: a place is out of bounds for an axis of length {length}")
    values = array(values, a.dtype, copy=None, ndmin=a.ndim, device=a.device)
    values = values if places.ndim else moveaxis(values, 0, axis)
    count = values.shape[axis] if places.size == 1 else places.size
    places = broadcast_to(operators.select(places < 0, places + length, places).astype(int), count)
    joined = concatenate(
        [broadcast_to(values, (*a.shape[:axis], count, *a.shape[axis + 1 :])), a], axis
    )
    return take(joined, argsort(concatenate([places, positions(a, length)])), axis)


def block(arrays: ArrayLike | Sequence[Any]) -> Array:
    """Join nested lists of arrays, the innermost along the last axis."""

    def depths(item: Any) -> set[tuple[int, int]]:
        """Return how deep each array lies, and its number of axes."""
        if isinstance(item, tuple):
            raise TypeError("block: the arrays must be in lists, not in tuples")
        if not isinstance(item, list):
            return {(0, np.ndim(item))}
        if not item:
            raise ValueError("block: a list cannot be empty")
        return {(depth + 1, ndim) for each in item for depth, ndim in depths(each)}

    levels, ranks = map(set, zip(*depths(arrays), strict=True))
    if len(levels) > 1:
        raise ValueError(f"block: the arrays lie at different depths, {sorted(levels)}")

    def joined(item: Any, level: int) -> Any:
        if not level:
            return (
                array(item, copy=None, ndmin=max(levels | ranks))
                if isinstance(item, Array)
                else np.array(item, ndmin=max(levels | ranks))
            )
        return concatenate([joined(each, level - 1) for each in item], -level)

    return array(joined(arrays, max(levels)))


def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """Return a view that is turned `k` times from the first axis towards the second."""
    m = asarray(m)
    first, second = axes_of(axes, m.ndim)
    turned = flip(m, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(turned, first, second) if k % 2 else turned


def hsplit(ary: ArrayLike, indices_or_sections: int | SequenceLike) -> list[Array]:
    """Split along the second axis, or a vector along its own."""
    return split(ary, indices_or_sections, int(np.ndim(ary) > 1))


def vsplit(ary: ArrayLike, indices_or_sections: int | SequenceLike) -> list[Array]:
    """Split along the first axis."""
    if np.ndim(ary) < 2:
        raise ValueError(f"vsplit: two axes or more are needed, not shape {np.shape(ary)}")
    return split(ary, indices_or_sections, 0)


def dsplit(ary: ArrayLike, indices_or_sections: int | SequenceLike) -> list[Array]:
    """Split along the third axis."""
    if np.ndim(ary) < 3:
        raise ValueError(f"dsplit: three axes or more are needed, not shape {np.shape(ary)}")
    return split(ary, indices_or_sections, 2)


def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Axis = None) -> Any:
    """Return a view without the slices of zeros at the front ("f") and back ("b") of some axes."""
    a, sides = asarray(filt), trim.lower()
    if sides not in ("fb", "bf", "f", "b"):
        raise ValueError(f"trim_zeros: trim must be 'f', 'b' or 'fb', not {trim!r}")
    key = [slice(None)] * a.ndim
    for at in axes_of(axis, a.ndim):
        used = flatnonzero(a.any([other for other in range(a.ndim) if other != at]))
        first, last = used[[0, -1]].tolist() if len(used) else (0, -1)
        is_cut = [side in sides or not len(used) for side in "fb"]
        key[at] = slice(first if is_cut[0] else None, last + 1 if is_cut[1] else None)
    # As in NumPy, a list stays one.
    return filt[key[0]] if isinstance(filt, list | tuple) and a.ndim == 1 else a[(*key, ...)]


def resize(a: ArrayLike, new_shape: ShapeLike) -> Array:
    """Return an array of the new shape, filled with the elements over and over."""
    a, shape = asarray(a), as_shape(new_shape)
    if not a.size:
        return full(shape, 0, a.dtype, device=a.device)
    return take(a, positions(a, int(np.prod(shape))).reshape(shape), mode="wrap")


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: ArrayLike = 0) -> Array:
    """Take each element from the choice whose condition is the first to hold there."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select: {len(condlist)} conditions need as many choices, and one at least"
        )
    given = [*choicelist, default]
    arrays = as_arrays(*condlist, *given)
    conditions, choices = arrays[: len(condlist)], arrays[len(condlist) :]
    if any(each.dtype != bool for each in conditions):
        raise TypeError("select: the conditions must be boolean")
    joint = joint_dtype(given, choices)
    result = choices[-1].astype(joint)
    for condition, choice in zip(conditions[::-1], choices[-2::-1], strict=True):
        result = operators.select(condition, choice.astype(joint), result)
    return result


def choose(
    a: ArrayLike, choices: SequenceLike, out: Array | None = None, mode: str = "raise"
) -> Array:
    """Take each element from the choice that `a` numbers there."""
    index, *options = broadcast_arrays(a, *choices)
    if index.dtype.kind not in "biu":
        raise TypeError(f"choose: indices must be integers, not {index.dtype}")
    joined = stack(options, dtype=joint_dtype(choices, options), casting="unsafe")
    if mode == "raise" and ((index < 0) | (index >= len(options))).any():
        raise ValueError(f"choose: an index is not the number of one of {len(options)} choices")
    index = take(positions(index, len(options)), index, mode=mode)
    chosen = take_along_axis(joined, index[None], 0)[0]
    return deliver("choose", chosen.copy(), out, "unsafe")


def _target(name: str, a: Any) -> Array:
    if not isinstance(a, Array):
        raise TypeError(f"{name} changes an array, not a {type(a).__name__}")
    check_writeable(a)
    return a


def copyto(
    dst: Array, src: ArrayLike, casting: Casting = "same_kind", where: ArrayLike = True
) -> None:
    """Copy values into an array, wherever a mask holds."""
    device, is_weak = _target("copyto", dst).device, type(src) in (int, float, complex)
    source = asarray(src, np.result_type(dst.dtype, src) if is_weak else None, device=device)
    values = source.astype(dst.dtype, casting=casting, copy=False)
    if where is True:
        dst[...] = values
    else:
        # As in an assignment, the source may have more axes, of length one.
        spare = max(values.ndim - dst.ndim, 0)
        copy_where(dst, values.squeeze(tuple(range(spare))), where)


def put(a: Array, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Write the values `v`, repeated if they are few, at the flat positions `ind`."""
    _target("put", a).flat[take(positions(a, a.size), ind, mode=mode).reshape(-1)] = v


def putmask(a: Array, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Write the values that lie at the same flat positions, or repeat to, where a mask holds."""
    _, mask, values = as_arrays(_target("putmask", a), mask, values)
    if values.size:
        copy_where(a, resize(values.astype(a.dtype), a.shape), mask.astype(bool).reshape(a.shape))


def place(arr: Array, mask: ArrayLike, vals: ArrayLike) -> None:
    """Write values in turn, again and again, where a mask holds."""
    _, mask, vals = as_arrays(_target("place", arr), mask, vals)
    if not vals.size:
        if mask.any():
            raise ValueError("place: there are no values to write")
        return
    mask = mask.astype(bool).reshape(arr.shape)
    turns = cumsum(mask).reshape(arr.shape) - 1
    copy_where(arr, take(vals.astype(arr.dtype), turns, mode="wrap"), mask)


def fill_diagonal(a: Array, val: ArrayLike, wrap: bool = False) -> None:
    """Write the main diagonal. With `wrap`, that of a tall matrix starts again further down."""
    if _target("fill_diagonal", a).ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal: shape {a.shape} is neither a matrix nor a cube")
    if wrap and a.ndim == 2:
        a.flat[:: a.shape[1] + 1] = val
        return
    diagonal = restrided(a, (min(a.shape),), (sum(a._strides()),))
    if np.isscalar(val):
        diagonal[...] = val
    else:
        diagonal.flat[:] = val
