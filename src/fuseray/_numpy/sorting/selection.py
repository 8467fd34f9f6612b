"""Select the elements at which a mask is true. The host waits once, for their number."""

from __future__ import annotations

from typing import Any, overload

import numpy as np

from ..._array import Array, cells
from ..._array.creation import as_arrays, asarray
from ..._array.gathers import take
from ..._array.operators import select
from ..._kernel.vocabulary import Const, In, InOut, group_scan, groups, parallel, private
from .. import ufuncs
from ..common import blank, unchecked_kernel
from ..delegation import small_by_numpy
from ..joining import stack
from ..scans import chunk_totals, cumsum

_CHUNK = 4096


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


def _counted(mask: Array) -> tuple[Array, Array, int]:
    """Return how many are chosen in each chunk, up to the end of each, and in all."""
    counts = blank(mask, (1, -(-mask.size // _CHUNK)), np.int32)
    chunk_totals(mask[None], counts, ufuncs.add, _CHUNK)
    ends = cumsum(counts)
    return counts, ends, int(ends[-1]) if mask.size else 0


def _chosen(mask: Array, values: Array | None) -> Array:
    counts, ends, total = _counted(mask)
    out = blank(mask, (total,), np.int64 if values is None else values.dtype)
    if total:
        _move(mask, counts, ends, values, out, True)
    return out


def assign_chosen(a: Array, mask: Array, values: Array) -> None:
    """Do `a[mask] = values` for a contiguous array, a mask of its shape, and a vector."""
    counts, ends, total = _counted(mask := mask.reshape(-1))
    if len(values) != total:
        raise ValueError(f"cannot assign {len(values)} values to the {total} that a mask selects")
    if total:
        _move(mask, counts, ends, asarray(values, a.dtype), a.reshape(-1), False)


def _flat_mask(a: Array) -> Array:
    return a.astype(bool, copy=False).reshape(-1)


@small_by_numpy()
def flatnonzero(a: Any) -> Array:
    """Return the positions in the flattened array of the elements that are not zero."""
    a = asarray(a)
    return cells.note_bounds(_chosen(_flat_mask(a), None), a.size)


@small_by_numpy()
def nonzero(a: Any) -> tuple[Array, ...]:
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


def argwhere(a: Any) -> Array:
    """Return a row of indices for each element that is not zero."""
    a = asarray(a)
    return stack(nonzero(a), 1) if a.ndim else argwhere(a[None])[:, :0]


@small_by_numpy()
def extract(condition: Any, arr: Any) -> Array:
    """Return the elements of the flattened array at which the flattened condition holds."""
    condition, arr = as_arrays(condition, arr)
    if condition.size != arr.size:
        return take(arr, flatnonzero(condition))
    return _chosen(_flat_mask(condition), arr.reshape(-1))


def compress(condition: Any, a: Any, axis: int | None = None, out: Array | None = None) -> Array:
    """Return the slices along an axis at which a vector of conditions holds."""
    condition, a = as_arrays(condition, a)
    if condition.ndim != 1:
        raise ValueError(
            f"compress: the condition must be a vector, not of shape {condition.shape}"
        )
    return take(a, flatnonzero(condition), axis, out)


@overload
def where(condition: Any, /) -> tuple[Array, ...]: ...
@overload
def where(condition: Any, x: Any, y: Any, /) -> Array: ...
def where(condition: Any, x: Any = ..., y: Any = ..., /) -> Any:
    """Choose from `x` where the condition holds and from `y` elsewhere; alone, it is `nonzero`."""
    if (x is ...) != (y is ...):
        raise ValueError("where takes both x and y, or neither")
    return nonzero(condition) if x is ... else select(condition, x, y)
