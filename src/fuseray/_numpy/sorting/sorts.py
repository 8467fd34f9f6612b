"""Sorting and selection by rank. All are stable, and put NaN last."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array, cells
from ..._array.batching import over_leading_axes
from ..._array.calls import call_library
from ..._array.core import SequenceLike
from ..._array.creation import as_arrays, asarray, full, integers
from ..._array.primitives import is_recorded
from ..._kernel.vocabulary import Const, In, Out, groups, parallel
from ..._runtime.libraries import has_library
from .. import ufuncs
from ..common import (
    as_rows,
    blank,
    flat_or_axis,
    from_rows,
    one_axis,
    pick_in_rows,
    positions,
    unchecked_kernel,
)
from ..delegation import is_small, small_by_numpy
from ..joining import concatenate
from .radix import ascending_key, descending_key, sort_rows

_SORT_WHOLE = 4096


class TopK(NamedTuple):
    """What `topk` returns."""

    values: Array
    indices: Array


@over_leading_axes
def _library_order(keys: Array) -> Array:
    return call_library("sort.argsort", [], [keys])


@over_leading_axes
def _library_sort(rows: Array, stable: bool) -> Array:
    """Sort rows that nothing else refers to in place, with the device's own routine."""
    call_library("sort.sort", [rows], stable=stable)
    return rows


def _order_by_numpy(rows: Any, descending: bool = False) -> Any:
    if descending:
        rows = -rows if rows.dtype.kind in "fc" else ~rows
    return rows.argsort(stable=True)


@small_by_numpy(_order_by_numpy)
def _order(rows: Array, descending: bool = False) -> Array:
    """Return the indices that sort each row."""
    rows = cells.detached(rows)
    if rows.dtype.kind == "c":
        # NumPy puts numbers with a NaN after all others, and those with a real one last.
        nans = 2 * ufuncs.isnan(rows.real).astype(np.uint8) + ufuncs.isnan(rows.imag)
        parts = -rows if descending else rows
        return _order_by_many([parts.imag, parts.real, nans])
    key = descending_key if descending else ascending_key
    if not rows.size:
        return rows.astype(np.int64)
    if not has_library(rows.device, "sort"):
        return sort_rows(rows, key, want_order=True)
    if rows.itemsize == 4 and rows.shape[1] <= 2**32:
        # With its index below it each key is distinct, so the quick unstable sort is stable.
        packed = (key(rows).astype(np.uint64) << 32) | positions(rows, rows.shape[1]).astype(
            np.uint64
        )
        return (_library_sort(packed, stable=False) & 0xFFFFFFFF).astype(np.int64)
    return _library_order(key(rows))


def _order_by_many(keys: list[Array]) -> Array:
    order = _order(keys[0])
    for key in keys[1:]:
        order = pick_in_rows(order, _order(pick_in_rows(key, order)))
    return order


def _as_indices(order: Array, shape: tuple[int, ...], axis: int) -> Array:
    indices = from_rows(order, shape, axis)
    cells.compute_now([indices])
    cells.note_bounds(indices.base if indices.base is not None else indices, shape[axis])
    return indices


def _wants_stable(kind: str | None, stable: bool | None) -> bool:
    # NumPy reads only the first letter.
    letter = "q" if kind is None else kind[:1].lower()
    if letter not in ("q", "m", "h", "s"):
        raise ValueError(
            f"kind must be 'quicksort', 'mergesort', 'heapsort' or 'stable', not {kind!r}"
        )
    if kind is not None and stable is not None:
        raise ValueError("give either `kind` or `stable`, not both")
    return bool(stable) or letter in ("m", "s")


@small_by_numpy()
def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Array:
    """Return a sorted copy. On the CPU, zeros of either sign keep their order only if `stable`.

    With `descending`, the largest element comes first.
    """
    (a, axis), stable = flat_or_axis(a, axis), _wants_stable(kind, stable)
    rows = as_rows(a, axis)
    if not a.size:
        return from_rows(rows.copy(), a.shape, axis)
    if a.dtype == np.float16 and has_library(a.device, "sort"):
        # NumPy's AVX-512 sort of float16 can leave negative numbers out of order (seen in 2.4.6).
        wide = sort(a.astype(np.float32), axis, stable=stable, descending=descending)
        return wide.astype(np.float16)
    if a.dtype.kind == "c" or is_small(a) or is_recorded(a):
        ordered = pick_in_rows(rows, _order(rows, descending))
    elif not has_library(a.device, "sort"):
        ordered = sort_rows(rows, descending_key if descending else ascending_key, want_order=False)
    else:
        reverse = operator.neg if a.dtype.kind == "f" else operator.invert
        ordered = _library_sort(
            reverse(rows) if descending else rows.copy(), stable and a.dtype.kind == "f"
        )
        ordered = reverse(ordered) if descending else ordered
    return from_rows(ordered, a.shape, axis)


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Array:
    """Return the indices that sort the array. Equal elements always keep their order.

    With `descending`, the largest element comes first.
    """
    _wants_stable(kind, stable)
    a = asarray(a)
    a, axis = flat_or_axis(a, axis if a.ndim else None)
    return _as_indices(_order(as_rows(a, axis), descending), a.shape, axis)


def lexsort(keys: SequenceLike, axis: int = -1) -> Array:
    """Return the indices that sort by the last key, then by the one before it, and so on."""
    columns = as_arrays(*keys)
    if len({each.shape for each in columns}) != 1:
        raise ValueError("lexsort: one or more keys of the same shape are needed")
    first, axis = columns[0], one_axis("lexsort", columns[0], axis)
    return _as_indices(_order_by_many([as_rows(each, axis) for each in columns]), first.shape, axis)


def sort_by_key(
    keys: ArrayLike, values: ArrayLike, axis: int = -1, *, descending: bool = False
) -> tuple[Array, Array]:
    """Sort keys along an axis, and move values with them. Equal keys keep their order.

    Parameters
    ----------
    keys, values : array_like of one shape
    axis : int
    descending : bool
        Put the largest key first.

    Returns
    -------
    keys, values : Array

    Examples
    --------
    >>> [each.tolist() for each in sort_by_key([2, 0, 1], [20.0, 0.0, 10.0])]
    [[0, 1, 2], [0.0, 10.0, 20.0]]
    """
    keys, values = as_arrays(keys, values)
    if keys.shape != values.shape:
        raise ValueError(f"sort_by_key: keys have shape {keys.shape}, but values {values.shape}")
    axis = one_axis("sort_by_key", keys, axis)
    order = _order(as_rows(keys, axis), descending)
    sorted_keys, moved = (
        from_rows(pick_in_rows(as_rows(each, axis), order), keys.shape, axis)
        for each in (keys, values)
    )
    return sorted_keys, moved


def _check_kth(a: Array, axis: int, kth: Any, kind: str) -> None:
    if kind != "introselect":
        error = ValueError if isinstance(kind, str) else TypeError
        raise error(f"kind must be 'introselect', not {kind!r}")
    if np.asarray(kth).dtype == bool:
        raise ValueError("kth must be integers, not booleans")
    for each in integers(kth):
        if a.size and not -a.shape[axis] <= each < a.shape[axis]:
            raise ValueError(f"kth {each} is out of bounds for an axis of length {a.shape[axis]}")


def partition(
    a: ArrayLike, kth: ArrayLike, axis: int | None = -1, kind: str = "introselect"
) -> Array:
    """Return a copy in which element `kth` is where sorting would put it. All of them are."""
    _check_kth(*flat_or_axis(a, axis), kth, kind)
    return sort(a, axis)


def argpartition(
    a: ArrayLike, kth: ArrayLike, axis: int | None = -1, kind: str = "introselect"
) -> Array:
    """Return the indices that partition the array."""
    _check_kth(*flat_or_axis(a, axis), kth, kind)
    return argsort(a, axis)


def _itself(x: Any) -> Any:
    return x


@unchecked_kernel
def _list_blocks(rows: In, chosen: In, places: Out, keys: Out, bits: int, key: Const) -> None:
    """List the places and keys in chosen blocks of `2**bits`. Keys past a row's end come last."""
    for chunk in groups(places.shape[1], 1024, len(rows)):
        row, length = chunk.batch, rows.shape[1]
        for i in parallel(chunk):
            place = (chosen[row, i >> bits] << bits) + (i & ((1 << bits) - 1))
            found = key(rows[row, min(place, length - 1)])
            places[row, i], keys[row, i] = place, found if place < length else ~keys.dtype(0)


def _lowest(rows: Array, k: int, key: Any = _itself) -> Array:
    """Return the indices of the `k` elements of each row with the lowest unsigned keys, in order.

    They all lie in the `k` blocks whose own lowest keys come first, so little is left to sort.
    """
    (count, length), keys = rows.shape, key(rows)
    if length <= max(16 * k, _SORT_WHOLE) or not count or is_small(rows):
        return _order(keys)[:, :k]
    bits = max(math.isqrt(length // k).bit_length() - 1, 3)
    if missing := -length % (1 << bits):
        last = full((len(keys), missing), np.iinfo(keys.dtype).max, keys.dtype, device=keys.device)
        keys = concatenate([keys, last], 1)
    # The blocks are read again below, so they are stored first and not computed twice.
    cells.compute_now([rows])
    chosen = sort(_lowest(keys.reshape(count, -1, 1 << bits).min(2), k))
    places, keys = (blank(rows, (count, k << bits), each) for each in (np.int64, keys.dtype))
    _list_blocks(rows, chosen, places, keys, bits, key)
    return pick_in_rows(places, _lowest(keys, k))


def _reversed_key(x: Array) -> Array:
    return ~ascending_key(x)


def topk(x: ArrayLike, k: int, axis: int = -1, *, largest: bool = True) -> TopK:
    """Find the largest or smallest elements along an axis.

    Of equal elements the first is preferred. NaN counts as larger than every number.

    Parameters
    ----------
    x : array_like
    k : int
        How many to find in each line.
    axis : int
    largest : bool
        If false, find the smallest.

    Returns
    -------
    values, indices : Array
        The best comes first. Their `axis` has length `k`.

    Examples
    --------
    >>> [each.tolist() for each in topk([3, 9, 4, 9, 1], 3)]
    [[9, 9, 4], [1, 3, 2]]
    """
    (x, axis), k = flat_or_axis(x, axis), operator.index(k)
    if x.dtype.kind == "c":
        raise TypeError("topk: complex numbers have no order; use abs(x)")
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"topk: k must be between 0 and {x.shape[axis]}, not {k}")
    rows = as_rows(x, axis)
    order = (
        _lowest(rows, k, _reversed_key if largest else ascending_key)
        if k
        else rows[:, :0].astype(np.int64)
    )
    return TopK(
        from_rows(pick_in_rows(rows, order), x.shape, axis),
        _as_indices(order.copy(), x.shape, axis),
    )


def sort_complex(a: ArrayLike) -> Array:
    """Sort along the last axis by real and then by imaginary parts, and return complex numbers."""
    ordered = sort(a)
    if ordered.dtype.kind == "c":
        return ordered
    return ordered.astype(np.complex64 if ordered.dtype.char in "bhBH" else np.complex128)
