"""Stable sorting of the rows of a matrix, in the kernel language."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..._array import Array, cells
from ..._array.creation import full
from ..._array.operators import select
from ..._array.replays import Replayer
from ..._kernel.vocabulary import (
    Const,
    In,
    InOut,
    Out,
    atomic_add,
    atomic_exchange,
    atomic_or,
    bitcast,
    group_rank,
    groups,
    local,
    parallel,
    private,
    shared,
    shared_zeros,
)
from ..._schedule.passes import target_of
from ..common import blank, can_wait, positions, unchecked_kernel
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
_FEWEST_SWEPT = 1 << 15
_COUNTED_AT_ONCE, _COUNTED = 4096, 8
_OWN_COUNT, _WHOLE_SUM = 1 << 30, 1 << 31
"""What a word on the board holds. It is zero until then."""
_WINDOW = tuple(range(4))
"""So many chunks are looked at together, since each look takes a trip to the cache."""
_PLACES = {size: tuple(range(size)) for size in (1, 2, 4, 8)}
_UNSIGNED: dict[int, Any] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}

_replayer = Replayer()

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
def _count_all_digits(values: In, counts: InOut, key: Const) -> None:
    places = values.dtype.itemsize
    for chunk in groups(values.shape[1], _COUNTED_AT_ONCE * _COUNTED, values.shape[0]):
        bins = shared_zeros((places, _BASE), np.int32)
        for first in range(chunk.start, chunk.stop, _COUNTED_AT_ONCE):
            part = range(_COUNTED_AT_ONCE)
            held = private(part, values.dtype)
            for i in parallel(part):
                held[i] = values[chunk.batch, min(first + i, chunk.stop - 1)]
            for i in parallel(part):
                if first + i < chunk.stop:
                    for place in _PLACES[places]:
                        atomic_add(bins, (place, _digit(held[i], key, 8 * place)), 1)
        for digit in parallel(range(_BASE)):
            for place in _PLACES[places]:
                atomic_add(counts, (chunk.batch, place, digit), bins[place, digit])


def _looked_back(board: Any, row: Any, last: Any, digit: Any) -> Any:
    """Add up what the chunks up to `last` have posted, as far back as one that has the whole sum.

    See Adinets and Merrill, "Onesweep: a faster least significant digit radix sort for GPUs".
    """
    words, total, at = local(len(_WINDOW), np.uint32), np.uint32(0), np.int32(last)
    while at >= 0:
        for k in _WINDOW:
            words[k] = atomic_or(board, (row, max(at - k, 0), digit), 0)
        is_unbroken = True
        for k in _WINDOW:
            is_unbroken &= (words[k] != 0) & (at >= 0)
            total += words[k] & (_OWN_COUNT - 1) if is_unbroken else 0
            at = np.int32(-1 if words[k] >= _WHOLE_SUM else at - 1) if is_unbroken else at
    return total


@unchecked_kernel
def _move_by_digit(
    values: In,
    origins: In,
    ends: In,
    board: InOut,
    new_values: Out,
    new_origins: Out,
    shift: int,
    key: Const,
    size: Const,
) -> None:
    """Order each chunk in shared memory first, so that it leaves in runs of neighbours.

    Where its runs go is in `ends`, or else the chunks tell each other through `board`.
    """
    length, index = values.shape[1], np.int32 if ends is None else ends.dtype.type
    for chunk in groups(length, size, values.shape[0]):
        row, bits = chunk.batch, _UNSIGNED[values.dtype.itemsize]
        held, targets = private(chunk, values.dtype), private(chunk, index)
        ranks = private(chunk, np.int32)
        starts, offsets = shared(_BASE, np.int32), shared(_BASE, index)
        staged = shared(size, _UNSIGNED[max(values.dtype.itemsize, targets.dtype.itemsize)])
        digits = range(_BASE)
        firsts, counts = private(digits, index), private(digits, np.uint32)
        if board is None:
            # These come first, so that they arrive while the chunk is loaded and ranked.
            for digit in parallel(digits):
                before = digit * ((length + size - 1) // size) + chunk.index - 1
                firsts[digit] = ends[row, max(before, 0)]
        for i in parallel(chunk):
            held[i] = values[row, i]
            targets[i] = _digit(held[i], key, shift)
        group_rank(targets, ranks, starts)
        if board is not None:
            for digit in parallel(digits):
                stop = starts[min(digit + 1, _BASE - 1)] if digit < _BASE - 1 else len(chunk)
                counts[digit] = np.uint32(stop - starts[digit])
                atomic_exchange(board, (row, chunk.index + 1, digit), counts[digit] | _OWN_COUNT)
        for i in parallel(chunk):
            staged[ranks[i]] = bitcast(held[i], bits)
        for digit in parallel(digits):
            if board is None:
                offsets[digit] = (firsts[digit] if digit + chunk.index > 0 else 0) - starts[digit]
            else:
                first = _looked_back(board, row, chunk.index, digit)
                whole = first + counts[digit] | _WHOLE_SUM
                atomic_exchange(board, (row, chunk.index + 1, digit), whole)
                offsets[digit] = np.int32(first) - starts[digit]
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


def _bases(values: Array, key: Any) -> Array:
    """Return where each digit begins, for each row and place, marked as whole sums."""
    counts = full((len(values), values.itemsize, _BASE), 0, np.int32, device=values.device)
    _count_all_digits(values, counts, key)
    return (cumsum(counts, 2, np.int32) - counts).astype(np.uint32) | _WHOLE_SUM


def sort_rows(rows: Array, key: Any, want_order: bool) -> Array:
    """Return each row sorted by `key`, or else the indices that sort it."""
    count, length = rows.shape
    if length <= _SHORT_ROW or count * length**2 <= _FEW_COMPARISONS:
        out = blank(rows, rows.shape, np.int64 if want_order else rows.dtype)
        keys = rows if key is ascending_key and rows.dtype.kind in "iu" else key(rows)
        _sort_by_counting(keys, None if want_order else rows, out)
        return out
    cells.compute_now([rows])
    work = functools.partial(_sort_by_digits, rows, key, want_order)
    return _replayer.run((key, want_order), [rows], work)


def _sort_by_digits(rows: Array, key: Any, want_order: bool) -> Array:
    count, length = rows.shape
    values, origins = rows.view(np.uint8) if rows.dtype == bool else rows, None
    index = np.dtype(np.int32 if length < _LONG_ROW else np.int64)
    size = _staged_bytes(rows) // max(rows.itemsize, index.itemsize)
    chunks, bases = -(-length // size), None
    if can_wait(rows) and _FEWEST_SWEPT <= length < _OWN_COUNT:
        bases = _bases(values, key)
    for shift in range(0, 8 * rows.itemsize, 8):
        is_last, ends, board = shift + 8 == 8 * rows.itemsize, None, None
        if bases is None:
            counts = blank(rows, (count, _BASE, chunks), index)
            _count_digits(values, counts, shift, key, size)
            ends = cumsum(counts.reshape(count, -1), 1, index)
        else:
            board = select(positions(rows, chunks + 1)[:, None] == 0, bases[:, None, shift // 8], 0)
        new_values = None if want_order and is_last else blank(rows, rows.shape, values.dtype)
        new_origins = (
            blank(rows, rows.shape, np.int64 if is_last else index) if want_order else None
        )
        _move_by_digit(values, origins, ends, board, new_values, new_origins, shift, key, size)
        values, origins = new_values, new_origins  # type: ignore[assignment]
    return origins if origins is not None else values.view(rows.dtype)
