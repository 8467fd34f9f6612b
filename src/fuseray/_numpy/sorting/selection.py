"""Select the elements at which a mask is true. The host waits once, for their number."""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType
from typing import Any, TypeVar, overload
from weakref import ref

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._array import Array, cells
from ..._array.creation import as_arrays, asarray
from ..._array.gathers import take
from ..._array.operators import select
from ..._array.primitives import is_recorded
from ..._execute.extra_targets import arrays_behind
from ..._graph import batches
from ..._kernel.vocabulary import Const, In, InOut, group_scan, groups, parallel, private, shared
from .. import ufuncs
from ..common import blank, unchecked_kernel
from ..delegation import is_small_work, readable, small_by_numpy, taken_over, writable
from ..delegation.rules import is_short_mask
from ..delegation.stand_ins import masked
from ..joining import stack
from ..scans import chunk_totals, cumsum

_CHUNK = 4096
_SPARSE, _VERY_SPARSE = 8, 64
"""One chosen element in this many is few: in a short mask, and in one that threads can share."""
_SHORT_RUN = 8
"""NumPy copies each run of chosen elements. Up to this length, positions are quicker."""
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


@unchecked_kernel
def _move_in_turn(
    mask: In, counts: In, ends: In, source: In, target: InOut, gathers: Const
) -> None:
    """Like `_move`, for a CPU, where a branch on each element would often be mispredicted."""
    for chunk in groups(len(mask), _CHUNK):
        places = shared(_CHUNK, np.int32)
        for _ in parallel(range(1)):
            start, count, found = chunk.index * _CHUNK, int(counts[0, chunk.index]), 0
            for i in range(min(_CHUNK, len(mask) - start) if count else 0):
                places[found] = i
                found += mask[start + i]
            before = ends[chunk.index] - count
            for j in range(count):
                at = start + places[j]
                if gathers:
                    target[before + j] = at if source is None else source[at]
                else:
                    target[at] = source[before + j]


def _move_chosen(mask: Array, source: Array | None, target: Array, gathers: bool) -> None:
    counts, ends, total = _counted(mask)
    if total:
        move = _move if mask._device.is_gpu else _move_in_turn
        move(mask.reshape(-1), counts, ends, source, target, gathers)


def _of_last_mask(work_out: Callable[[Array], _Found]) -> Callable[[Array], _Found]:
    """Keep what is worked out of a mask until it changes, as it often selects many times."""
    last: dict[Any, tuple[Any, _Found]] = {}

    def remembering(mask: Array) -> _Found:
        if (node := mask._base_or_self()._node) and node.pointer is None:
            behind = [] if batches.in_any_thread else [x.owner() for x in arrays_behind(node)]
            del node
            cells.compute_now([mask, *(each for each in behind if type(each) is Array)])
        version = None if batches.in_any_thread else cells.version(mask)
        key = id(base := mask._base_or_self()), mask._shape, version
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


@_of_last_mask
def _counted_by_numpy(mask: Array) -> tuple[int, NDArray[np.intp] | None]:
    """Return how many are chosen, and their positions if those are quicker to go by."""
    flat = readable(mask).reshape(-1)
    total = int(np.count_nonzero(flat))
    if not is_short_mask(0, mask):
        is_quicker = total * _VERY_SPARSE <= flat.size
    elif not (is_quicker := total * _SPARSE <= flat.size):
        runs = int(np.count_nonzero(flat[1:] > flat[:-1]))
        is_quicker = total <= _SHORT_RUN * runs
    return total, flat.nonzero()[0] if is_quicker else None


def _for_numpy(mask: Array) -> tuple[int, NDArray[np.intp] | None] | None:
    """Like `_counted_by_numpy`, or None if the selection is for kernels."""
    if not is_small_work(0, mask._device):
        return None
    found = _counted_by_numpy(mask)
    return found if found[1] is not None or is_short_mask(0, mask) else None


def _gather(mask: Array, values: Array | None) -> Array:
    """Pack the chosen values with kernels, or their positions."""
    out = blank(mask, (_counted(mask)[2],), np.int64 if values is None else values.dtype)
    _move_chosen(mask, None if values is None else values.reshape(-1), out, True)
    return out


def assign_chosen(a: Array, mask: Array, values: Array) -> None:
    """Do `a[mask] = values` for a contiguous array, a mask of its shape, and a vector."""
    values, found = asarray(values, a._dtype), _for_numpy(mask)
    total = found[0] if found else _counted(mask)[2]
    if len(values) != total:
        raise ValueError(f"cannot assign {len(values)} values to the {total} that a mask selects")
    if found:
        chosen = readable(mask).reshape(-1) if found[1] is None else found[1]
        new = readable(values)
        writable(a).reshape(-1)[chosen] = new
    else:
        _move_chosen(mask, values, a.reshape(-1), False)


def fill_if_few(a: Array, mask: Array, value: Any) -> bool:
    """Do `a[mask] = value` for a contiguous array, if NumPy is quicker than a pass over it."""
    if (found := _for_numpy(mask)) is None or found[1] is None:
        return False
    new = readable(asarray(value, a._dtype, device=a._device))
    writable(a).reshape(-1)[found[1]] = new
    return True


@small_by_numpy()
def flatnonzero(a: ArrayLike) -> Array:
    """Return the positions in the flattened array of the elements that are not zero."""
    mask = asarray(a).astype(bool, copy=False)
    if is_small_work(0, mask._device) and is_short_mask(0, mask):
        return cells.note_bounds(
            taken_over(np.flatnonzero(readable(mask)), mask._device), mask.size
        )
    return cells.note_bounds(_gather(mask, None), mask.size)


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
    if condition.size != arr.size:
        return take(arr, flatnonzero(condition))
    return chosen_by(condition.astype(bool, copy=False), arr)


def chosen_by(mask: Array, a: Array) -> Array:
    """Do `a[mask]` for a mask that has as many elements, on the same device."""
    if batches.in_any_thread and is_recorded(a):
        return take(a, flatnonzero(mask))
    if (found := _for_numpy(mask)) is None:
        return _gather(mask, a)
    if found[1] is None:
        return taken_over(masked(readable(mask), readable(a)), a._device)
    return taken_over(readable(a).take(found[1]), a._device)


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
