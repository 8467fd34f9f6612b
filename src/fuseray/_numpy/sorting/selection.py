"""Select the elements at which a mask is true. The host waits once, for their number."""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType
from typing import Any, TypeVar, overload
from weakref import ref

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array, cells
from ..._array.creation import as_arrays, asarray
from ..._array.gathers import take
from ..._array.operators import select
from ..._array.primitives import is_recorded
from ..._graph import batches
from ..._kernel.vocabulary import Const, In, InOut, group_scan, groups, parallel, private
from .. import ufuncs
from ..common import blank, unchecked_kernel
from ..delegation import small_by_numpy
from ..delegation.rules import is_short_mask
from ..delegation.stand_ins import masked
from ..joining import stack
from ..scans import chunk_totals, cumsum

_CHUNK = 4096
_SPARSE, _VERY_SPARSE = 8, 64
"""One chosen element in this many is few: in a short mask, and in one that threads can share."""
_Found = TypeVar("_Found")


@unchecked_kernel
def _move(mask: In, counts: In, ends: In, source: In, target: InOut, gathers: Const) -> None:
    """Copy between the chosen places and a packed row. With no source, pack the positions."""
    for chunk in groups(len(mask), _CHUNK):
        if counts[0, chunk.index]:
            places = private(chunk, np.int32)
            for i in parallel(chunk):
                places[i] = mask[i]
            before = ends[chunk.index] - group_scan(places, ufuncs.add) - 1
            for i in parallel(chunk):
                if gathers:
                    # Loading before the test keeps many loads in flight.
                    value = i if source is None else source[i]
                    if mask[i]:
                        target[before + places[i]] = value
                elif mask[i]:
                    target[i] = source[before + places[i]]


def _of_last_mask(work_out: Callable[[Array], _Found]) -> Callable[[Array], _Found]:
    """Keep what is worked out of a mask until it changes, as it often selects many times."""
    last: dict[Any, tuple[Any, _Found]] = {}

    def remembering(mask: Array) -> _Found:
        cells.compute_now([mask])
        version = None if batches.in_any_thread else cells.version(mask)
        key = id(base := mask if mask.base is None else mask.base), mask.shape, version
        if version and (known := last.get(key)):
            return known[1]
        found = work_out(mask)
        last.clear()
        if version:
            last[key] = ref(base, lambda _: last.pop(key, None)), found
        return found

    return remembering


@_of_last_mask
def _counted(mask: Array) -> tuple[Array, Array, int]:
    """Return how many are chosen in each chunk, up to the end of each, and in all."""
    counts = blank(mask, (1, -(-mask.size // _CHUNK)), np.int32)
    chunk_totals(mask.reshape(1, -1), counts, ufuncs.add, _CHUNK)
    ends = cumsum(counts)
    return counts, ends, int(ends[-1]) if mask.size else 0


def _positions_if_few(mask: Any) -> Any:
    sparse = _SPARSE if is_short_mask(0, mask) else _VERY_SPARSE
    return np.flatnonzero(mask) if np.count_nonzero(mask) * sparse <= mask.size else None


def _is_for_numpy(large: int, mask: Array, positions: Array | None, values: Any) -> bool:
    return positions is not None or is_short_mask(large, mask)


@_of_last_mask
@small_by_numpy(_positions_if_few, also=lambda large, mask: True)
def _few_positions(mask: Array) -> Array | None:
    """Return the chosen places where going by them is quicker than by the mask: only in NumPy."""
    return None


def _gather_by_numpy(mask: Any, positions: Any, values: Any) -> Any:
    if values is None:
        return np.flatnonzero(mask)
    return masked(mask, values) if positions is None else values.take(positions)


@small_by_numpy(_gather_by_numpy, also=_is_for_numpy)
def _gather(mask: Array, positions: Array | None, values: Array | None) -> Array:
    counts, ends, total = _counted(mask)
    out = blank(mask, (total,), np.int64 if values is None else values.dtype)
    if total:
        _move(
            mask.reshape(-1),
            counts,
            ends,
            values if values is None else values.reshape(-1),
            out,
            True,
        )
    return out


def _scatter_by_numpy(a: Any, mask: Any, positions: Any, values: Any) -> None:
    if positions is None:
        a[mask] = values
    else:
        a.reshape(-1)[positions] = values


@small_by_numpy(
    _scatter_by_numpy, writes=True, also=lambda large, a, *rest: _is_for_numpy(large, *rest)
)
def _scatter(a: Array, mask: Array, positions: Array | None, values: Array) -> None:
    counts, ends, total = _counted(mask)
    if len(values) != total:
        raise ValueError(f"cannot assign {len(values)} values to the {total} that a mask selects")
    if total:
        _move(mask.reshape(-1), counts, ends, values, a.reshape(-1), False)


def assign_chosen(a: Array, mask: Array, values: Array) -> None:
    """Do `a[mask] = values` for a contiguous array, a mask of its shape, and a vector."""
    _scatter(a, mask, _few_positions(mask), asarray(values, a.dtype))


@small_by_numpy()
def flatnonzero(a: ArrayLike) -> Array:
    """Return the positions in the flattened array of the elements that are not zero."""
    a = asarray(a)
    return cells.note_bounds(_gather(a.astype(bool, copy=False), None, None), a.size)


@small_by_numpy()
def nonzero(a: ArrayLike) -> tuple[Array, ...]:
    """Return for each axis the indices of the elements that are not zero."""
    a = asarray(a)
    if not a.ndim:
        raise ValueError("nonzero: a 0-d array has no indices; use atleast_1d first")
    flat, indices = flatnonzero(a), []
    for length in a.shape[:0:-1]:
        flat, index = divmod(flat, length)
        indices.append(index)
    found = (flat, *indices[::-1])
    cells.compute_now(found)
    return tuple(map(cells.note_bounds, found, a.shape))


def argwhere(a: ArrayLike) -> Array:
    """Return a row of indices for each element that is not zero."""
    a = asarray(a)
    return stack(nonzero(a), 1) if a.ndim else argwhere(a[None])[:, :0]


@small_by_numpy()
def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    """Return the elements of the flattened array at which the flattened condition holds."""
    if not type(condition) is type(arr) is Array or condition._device is not arr._device:
        condition, arr = as_arrays(condition, arr)
    if condition.size != arr.size or is_recorded(arr):
        return take(arr, flatnonzero(condition))
    mask = condition.astype(bool, copy=False)
    return _gather(mask, _few_positions(mask), arr)


def compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Array | None = None
) -> Array:
    """Return the slices along an axis at which a vector of conditions holds."""
    condition, a = as_arrays(condition, a)
    if condition.ndim != 1:
        raise ValueError(
            f"compress: the condition must be a vector, not of shape {condition.shape}"
        )
    return take(a, flatnonzero(condition), axis, out)


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...
@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Array: ...
def where(
    condition: ArrayLike, x: ArrayLike | EllipsisType = ..., y: ArrayLike | EllipsisType = ..., /
) -> Any:
    """Choose from `x` where the condition holds and from `y` elsewhere; alone, it is `nonzero`."""
    if (x is ...) != (y is ...):
        raise ValueError("where takes both x and y, or neither")
    return nonzero(condition) if x is ... else select(condition, x, y)
