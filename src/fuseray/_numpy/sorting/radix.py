"""Stable sorting of the rows of a matrix, in the kernel language."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._array import Array
from ..._kernel.vocabulary import (
    Const,
    In,
    Out,
    atomic_add,
    bitcast,
    group_rank,
    groups,
    parallel,
    private,
    shared,
    shared_zeros,
)
from ..._schedule.passes import target_of
from ..common import blank, unchecked_kernel
from ..scans import cumsum
from ..ufunc import ufunc

_BASE = 256
_STAGED_BYTES = 16 << 10
_RANKING_BYTES = 16 << 10
"""The most shared memory that ranking a chunk and its two tables of digits take."""
_FILLS_A_GPU = 1 << 22
_SHORT_ROW = 512
_LONG_ROW = 2**31
_FEW_COMPARISONS = 1 << 24
_UNSIGNED: dict[int, Any] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}

ascending_key = ufunc("sort_key")
"""Unsigned integers that are ordered as the numbers are, with NaN last."""


def descending_key(x: Any) -> Any:
    return ascending_key(-x) if x.dtype.kind == "f" else ~ascending_key(x)


def _digit(value: Any, key: Any, shift: Any) -> Any:
    return np.int32(key(value) >> shift) & (_BASE - 1)


@unchecked_kernel
def _count_digits(values: In, counts: Out, shift: int, key: Const, size: Const) -> None:
    for chunk in groups(values.shape[1], size, values.shape[0]):
        bins = shared_zeros(_BASE, np.int32)
        for i in parallel(chunk):
            atomic_add(bins, _digit(values[chunk.batch, i], key, shift), 1)
        for digit in parallel(range(_BASE)):
            counts[chunk.batch, digit, chunk.index] = bins[digit]


@unchecked_kernel
def _move_by_digit(
    values: In,
    origins: In,
    ends: In,
    new_values: Out,
    new_origins: Out,
    shift: int,
    key: Const,
    size: Const,
) -> None:
    """Order each chunk in shared memory first, so that it leaves in runs of neighbours."""
    length = values.shape[1]
    for chunk in groups(length, size, values.shape[0]):
        row, bits = chunk.batch, _UNSIGNED[values.dtype.itemsize]
        held, targets = private(chunk, values.dtype), private(chunk, ends.dtype)
        ranks = private(chunk, np.int32)
        starts, offsets = shared(_BASE, np.int32), shared(_BASE, ends.dtype)
        staged = shared(size, _UNSIGNED[max(values.dtype.itemsize, ends.dtype.itemsize)])
        # These come first, so that they arrive while the chunk is loaded and ranked.
        digits = range(_BASE)
        firsts = private(digits, ends.dtype)
        for digit in parallel(digits):
            before = digit * ((length + size - 1) // size) + chunk.index - 1
            firsts[digit] = ends[row, max(before, 0)]
        for i in parallel(chunk):
            held[i] = values[row, i]
            targets[i] = _digit(held[i], key, shift)
        group_rank(targets, ranks, starts)
        for digit in parallel(digits):
            offsets[digit] = (firsts[digit] if digit + chunk.index > 0 else 0) - starts[digit]
        for i in parallel(chunk):
            staged[ranks[i]] = bitcast(held[i], bits)
        for i in parallel(chunk):
            value = bitcast(bits(staged[i - chunk.start]), values.dtype)
            targets[i] = offsets[_digit(value, key, shift)] + (i - chunk.start)
            if new_values is not None:
                new_values[row, targets[i]] = value
        if new_origins is not None:
            for i in parallel(chunk):
                staged[ranks[i]] = i if origins is None else origins[row, i]
            for i in parallel(chunk):
                new_origins[row, targets[i]] = staged[i - chunk.start]


@unchecked_kernel
def _sort_by_counting(keys: In, values: In, out: Out) -> None:
    """Put each value, or index, after all that precede it. That is quadratic, but one launch."""
    rows, length = keys.shape
    for chunk in groups(rows * length, 256):
        for item in parallel(chunk):
            row, own = divmod(item, length)
            key, place = keys[row, own], np.int32(0)
            for other in range(length):
                theirs = keys[row, other]
                place += (theirs < key) | ((theirs == key) & (other < own))
            out[row, place] = own if values is None else values[row, own]


def _staged_bytes(rows: Array) -> int:
    """Longer chunks leave in longer runs, which counts once there are enough to fill a GPU."""
    target = target_of(rows.device)
    wanted = _STAGED_BYTES * (2 if target.is_gpu and rows.size >= _FILLS_A_GPU else 1)
    while wanted > _STAGED_BYTES // 2 and wanted + _RANKING_BYTES > target.shared_bytes:
        wanted //= 2
    return wanted


def sort_rows(rows: Array, key: Any, want_order: bool) -> Array:
    """Return each row sorted by `key`, or else the indices that sort it."""
    count, length = rows.shape
    if length <= _SHORT_ROW or count * length**2 <= _FEW_COMPARISONS:
        out = blank(rows, rows.shape, np.int64 if want_order else rows.dtype)
        keys = rows if key is ascending_key and rows.dtype.kind in "iu" else key(rows)
        _sort_by_counting(keys, None if want_order else rows, out)
        return out
    values, origins = rows.view(np.uint8) if rows.dtype == bool else rows, None
    index = np.dtype(np.int32 if length < _LONG_ROW else np.int64)
    size = _staged_bytes(rows) // max(rows.itemsize, index.itemsize)
    for shift in range(0, 8 * rows.itemsize, 8):
        is_last = shift + 8 == 8 * rows.itemsize
        counts = blank(rows, (count, _BASE, -(-length // size)), index)
        _count_digits(values, counts, shift, key, size)
        ends = cumsum(counts.reshape(count, -1), 1, index)
        new_values = None if want_order and is_last else blank(rows, rows.shape, values.dtype)
        new_origins = (
            blank(rows, rows.shape, np.int64 if is_last else index) if want_order else None
        )
        _move_by_digit(values, origins, ends, new_values, new_origins, shift, key, size)
        values, origins = new_values, new_origins  # type: ignore[assignment]
    return origins if origins is not None else values.view(rows.dtype)
