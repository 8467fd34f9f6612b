"""Binary search, and what is built on it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array, cells
from ..._array.creation import as_arrays, asarray, integers
from ..._array.gathers import take, take_between
from ..._array.views import broadcast_to
from ..._kernel.vocabulary import Const, In, Out, local, parallel
from .. import ufuncs
from ..common import blank, flat_or_axis, positions, unchecked_kernel
from ..delegation import small_by_numpy
from ..scans import cumsum


def _sorts_before(a: Any, b: Any) -> Any:
    if a.dtype.kind == "c":
        a_nans, b_nans = (
            2 * ufuncs.isnan(a.real) + ufuncs.isnan(a.imag),
            2 * ufuncs.isnan(b.real) + ufuncs.isnan(b.imag),
        )
        if a_nans != b_nans:
            return a_nans < b_nans
        return (a.real < b.real) | (~(b.real < a.real) & (a.imag < b.imag))
    return (a < b) | (ufuncs.isnan(b) & ~ufuncs.isnan(a))


def _skipped(table: Any, low: Any, size: Any, value: Any, right: Any) -> Any:
    """Return how many of the `size` elements from `low` on one comparison puts before a value."""
    middle = table[low + (size >> 1)]
    is_past = ~_sorts_before(value, middle) if right else _sorts_before(middle, value)
    # A branch would be guessed wrong half the time, and LLVM makes one of a choice or a mask.
    step = size - (size >> 1)
    return (step << int(is_past)) - step


def insertion_point(table: Any, value: Any, right: Any) -> Any:
    """In a kernel, find where a value of the table's dtype belongs."""
    low, size = 0, len(table)
    while size > 0:
        low += _skipped(table, low, size, value, right)
        size >>= 1
    return low


@unchecked_kernel
def _search(table: In, wanted: In, found: Out, right: Const, together: Const) -> None:
    """Each step of a search waits for the one before, so a CPU does several searches in turn."""
    for item in parallel(range((len(wanted) + len(together) - 1) // len(together))):
        first, size = item * len(together), len(table)
        values, lows = local(len(together), wanted.dtype), local(len(together), np.int64)
        for k in together:
            values[k], lows[k] = wanted[min(first + k, len(wanted) - 1)], 0
        while size > 0:
            for k in together:
                lows[k] += _skipped(table, lows[k], size, values[k], right)
            size >>= 1
        for k in together:
            if first + k < len(wanted):
                found[first + k] = lows[k]


@small_by_numpy()
def searchsorted(
    a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
) -> Array:
    """Return where each value would have to go into a sorted vector to keep it sorted."""
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    if isinstance(a, Array) and type(v) is float and not a.device.has_float64:
        v = np.float32(v)
    a, v = as_arrays(a, v)
    if a.ndim != 1:
        raise ValueError(f"searchsorted: a vector is needed to search in, not shape {a.shape}")
    if sorter is not None:
        _, sorter = as_arrays(a, sorter)
        if sorter.dtype.kind not in "iu" and sorter.size:
            raise TypeError(f"searchsorted: sorter must be integers, not {sorter.dtype}")
        if sorter.shape != a.shape or ((sorter < 0) | (sorter >= len(a))).any():
            raise ValueError(
                f"searchsorted: sorter must hold {len(a)} indices, from 0 to below that"
            )
        a = take(a, sorter, mode="clip")
    common, found = np.result_type(a.dtype, v.dtype), blank(a, v.shape, np.int64)
    wanted = v.astype(common, copy=False).reshape(-1)
    together = tuple(range(1 if a.device.is_gpu else 8))
    _search(a.astype(common, copy=False), wanted, found.reshape(-1), side == "right", together)
    return cells.note_bounds(found, len(a) + 1) if v.ndim else found[()]


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    """Return the bin that each value falls in, given rising or falling edges."""
    x, bins = as_arrays(x, bins)
    if "c" in (x.dtype.kind, bins.dtype.kind):
        raise TypeError("digitize: complex numbers have no order")
    rises, falls = asarray([(bins[1:] >= bins[:-1]).all(), (bins[1:] <= bins[:-1]).all()]).tolist()
    if not rises and not falls:
        raise ValueError("digitize: the edges must rise or fall throughout")
    side = "left" if right else "right"
    return searchsorted(bins, x, side) if rises else len(bins) - searchsorted(bins[::-1], x, side)


def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Array:
    """Repeat each element along an axis, all alike or each by its own count."""
    a = asarray(a, device=cells.common_device((a, repeats)))
    a, axis = flat_or_axis(a, axis if a.ndim else None)
    before, length, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if not isinstance(repeats, Array | np.ndarray):
        repeats = np.array(integers(repeats), np.int64)
    if repeats.size == 1:
        (count,) = integers(repeats)
        repeated = broadcast_to(
            a.reshape(*before, length, 1, *after), (*before, length, count, *after)
        )
        return repeated.reshape((*before, length * count, *after), copy=True)
    counts = broadcast_to(asarray(repeats, device=a.device), length).astype(
        np.int64, casting="same_kind"
    )
    total, lowest = asarray([counts.sum(), counts.min(initial=0)]).tolist()
    if lowest < 0:
        raise ValueError(f"repeat: a count cannot be negative, as {lowest} is")
    return take_between(
        a, searchsorted(cumsum(counts), positions(a, total), "right"), axis, axis + 1
    )
