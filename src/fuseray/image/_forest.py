"""Connected components, by a union-find over runs of pixels that never waits for the host.

Rows are packed into words of 32 bits, with at least one empty bit at the end of each, so that a
neighbour is always a fixed number of bits away. A pixel finds its run's number by counting the
starts of runs up to it.

Each run's entry in the forest is an earlier run of its component, or is negative for the first run,
the root. A root is linked by compare-and-exchange alone, and any other entry is only ever replaced
by one of its ancestors. So threads may race and read stale entries.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._array import Array
from .._array.creation import full
from .._filtering.window import table
from .._kernel.vocabulary import (
    Const,
    In,
    InOut,
    Out,
    atomic_compare_exchange,
    group_scan,
    groups,
    parallel,
    popcount,
    private,
)
from .._numpy import ufuncs
from .._numpy.common import blank, unchecked_kernel
from .._numpy.padding import pad
from .._numpy.scans import cumsum

_BITS = 32
_WORDS_IN_GROUP = 256
_CHUNK = 2048
_ROOT, _SEEDED_ROOT = -1, -2


def _place(rows: Any, word: Any) -> tuple[Any, Any, Any]:
    """Return the row and the first column of a word, and how many pixels it holds."""
    row, index = divmod(word, rows.shape[1] // _BITS + 1)
    return row, index * _BITS, min(rows.shape[1] - index * _BITS, _BITS)


def _packed(rows: Any, row: Any, left: Any, count: Any) -> Any:
    bits = np.uint32(0)
    for k in range(count):
        bits |= np.uint32(rows[row, left + k]) << np.uint32(k)
    return bits


@unchecked_kernel
def _find_runs(rows: In, words: Out, starts: Out, counts: Out, joined: np.uint32) -> None:
    """Neighbours in a row form runs if `joined` is all ones. If it is zero, each pixel is a run."""
    for chunk in groups(len(words), _WORDS_IN_GROUP):
        for word in parallel(chunk):
            row, left, count = _place(rows, word)
            bits, carry = _packed(rows, row, left, count), (left > 0) & rows[row, max(left - 1, 0)]
            first = bits & ~((bits << 1 | np.uint32(carry)) & joined)
            words[word], starts[word], counts[word] = bits, first, popcount(first)


def _run_at(starts: Any, ends: Any, word: Any, bit: Any) -> Any:
    return ends[word] - 1 - popcount(starts[word] >> 1 >> np.uint32(bit))


def lowest_bit(bits: Any) -> Any:
    return popcount(~bits & (bits - 1))


def _bits_from(words: Any, position: Any) -> Any:
    """Return at least 33 bits from any position on. Those before the first word are empty."""
    word, bit = divmod(position, _BITS)
    low = np.where(word >= 0, words[max(word, 0)], 0)
    high = np.where(word >= -1, words[max(word + 1, 0)], 0)
    return (np.uint64(high) << _BITS | np.uint64(low)) >> np.uint64(bit)


def _root(forest: Any, run: Any) -> Any:
    """Climb from a run, pointing each one on the way at its grandparent."""
    at = forest.dtype.type(run)
    parent = forest[at]
    while parent >= 0:
        grandparent = forest[parent]
        if grandparent >= 0:
            forest[at] = grandparent
        at, parent = parent, grandparent
    return at


def _join(forest: Any, one: Any, other: Any) -> None:
    a, b = _root(forest, one), _root(forest, other)
    while a != b:
        early, late = min(a, b), max(a, b)
        seen = atomic_compare_exchange(forest, late, _ROOT, early)
        a, b = early, (early if seen == _ROOT else _root(forest, seen))


@unchecked_kernel
def _plant(ends: In, forest: Out) -> None:
    for run in parallel(range(ends[-1])):
        forest[run] = _ROOT


@unchecked_kernel
def _join_runs(
    words: In, starts: In, ends: In, distances: In, forest: InOut, joined: np.uint32
) -> None:
    for chunk in groups(len(words), _WORDS_IN_GROUP):
        for word in parallel(chunk):
            own = _bits_from(words, word * _BITS - 1)
            for k in range(len(distances)):
                back = word * _BITS - distances[k]
                touching = own & _bits_from(words, back - 1)
                # Where two runs lie side by side, joining them at their first contact is enough.
                contacts = np.uint32(touching >> 1) & ~(np.uint32(touching) & joined)
                while contacts:
                    bit = lowest_bit(contacts)
                    other = _run_at(starts, ends, (back + bit) // _BITS, (back + bit) % _BITS)
                    _join(forest, _run_at(starts, ends, word, bit), other)
                    contacts &= contacts - 1


@unchecked_kernel
def _number_roots(ends: In, forest: InOut, counts: Out) -> None:
    """Count the roots of each chunk, and leave each its number within the chunk, negated."""
    for chunk in groups(len(forest), _CHUNK):
        numbers, runs = private(chunk, np.int32), ends[-1]
        if chunk.start >= runs:
            counts[chunk.index] = 0
        else:
            for run in parallel(chunk):
                numbers[run] = (run < runs) & (forest[run] == _ROOT)
            counts[chunk.index] = group_scan(numbers, ufuncs.add)
            for run in parallel(chunk):
                forest[run] = np.where(forest[run] == _ROOT, -numbers[run], forest[run])


@unchecked_kernel
def _number_runs(ends: In, totals: In, forest: InOut, labels: Out) -> None:
    for run in parallel(range(ends[-1])):
        root = _root(forest, run)
        earlier = root // _CHUNK - 1
        labels[run] = np.where(earlier >= 0, totals[max(earlier, 0)], 0) - forest[root]


@unchecked_kernel
def _mark_roots(seeds: In, words: In, starts: In, ends: In, forest: InOut) -> None:
    for chunk in groups(len(words), _WORDS_IN_GROUP):
        for word in parallel(chunk):
            row, left, count = _place(seeds, word)
            bits = words[word] & _packed(seeds, row, left, count)
            while bits:
                run = _run_at(starts, ends, word, lowest_bit(bits))
                forest[_root(forest, run)] = _SEEDED_ROOT
                bits &= bits - 1


@unchecked_kernel
def _mark_runs(ends: In, forest: InOut, marks: Out) -> None:
    for run in parallel(range(ends[-1])):
        marks[run] = forest[_root(forest, run)] == _SEEDED_ROOT


@unchecked_kernel
def _paint(words: In, starts: In, ends: In, values: In, out: Out, lanes: Const) -> None:
    """Give each pixel its run's value. `lanes` items share a word."""
    for i in parallel(range(len(words) * lanes)):
        word, lane = divmod(i, lanes)
        row, left, count = _place(out, word)
        for bit in range(lane, count, lanes):
            value = values[max(_run_at(starts, ends, word, bit), 0)]
            is_set = words[word] >> np.uint32(bit) & 1
            out[row, left + bit] = np.where(is_set, value, out.dtype.type(0))


class Components:
    """The components of a mask that has pixels, under a symmetric 3 x 3 x ... structure.

    One of `numbered` and `reached_from` may be called, once.
    """

    def __init__(self, mask: Array, structure: NDArray[np.bool_]) -> None:
        offsets, width = np.argwhere(structure) - 1, mask.shape[-1]
        # An empty layer keeps links from running off the end of an inner axis into the next.
        self.added = [
            0 < axis < mask.ndim - 1 and offsets[:, axis].any() for axis in range(mask.ndim)
        ]
        self.inside = tuple(map(slice, mask.shape))
        framed, pitch = self._framed(mask), width // _BITS + 1
        self.shape, rows = framed.shape, framed.reshape(-1, width)
        strides = np.cumprod((1, pitch * _BITS, *self.shape[-2::-1]))[mask.ndim - 1 :: -1]
        distances = (offsets @ strides).tolist()
        joined = np.uint32(2**_BITS - 1 if 1 in distances else 0)

        index = np.int32 if rows.size < 2**31 else np.int64
        words, starts, counts = (
            blank(mask, (len(rows) * pitch,), dtype) for dtype in (np.uint32, np.uint32, index)
        )
        _find_runs(rows, words, starts, counts, joined)
        self.ends = cumsum(counts, dtype=index)
        self.runs = words, starts, self.ends
        self.forest = blank(mask, (len(rows) * ((width + 1) // 2 if joined else width),), index)
        _plant(self.ends, self.forest)
        if longer := tuple(distance for distance in distances if distance > 1):
            _join_runs(*self.runs, table(longer, np.int64, mask.device), self.forest, joined)

    def _framed(self, mask: Array) -> Array:
        return pad(mask, [(0, int(added)) for added in self.added]) if any(self.added) else mask

    def _painted(self, values: Array) -> Array:
        out = blank(values, self.shape, values.dtype)
        lanes = _BITS // 4 if values.device.is_gpu else 1
        _paint(*self.runs, values, out.reshape(-1, self.shape[-1]), lanes)
        return out[self.inside].copy() if any(self.added) else out

    def numbered(self) -> tuple[Array, Array]:
        """Return labels that count from 1 in the order of first pixels, and how many there are."""
        forest = self.forest
        counts = blank(forest, (-(-forest.size // _CHUNK),), forest.dtype)
        _number_roots(self.ends, forest, counts)
        totals, labels = (
            cumsum(counts, dtype=forest.dtype),
            blank(forest, forest.shape, forest.dtype),
        )
        _number_runs(self.ends, totals, forest, labels)
        return self._painted(labels), totals[-1]

    def reached_from(self, seeds: Array) -> Array:
        """Return a mask of the components in which `seeds` is true somewhere."""
        marks = blank(self.forest, self.forest.shape, bool)
        _mark_roots(self._framed(seeds).reshape(-1, self.shape[-1]), *self.runs, self.forest)
        _mark_runs(self.ends, self.forest, marks)
        return self._painted(marks)


@unchecked_kernel
def _join_equals(values: In, distances: In, forest: InOut) -> None:
    for i in parallel(range(len(values))):
        if values[i]:
            for k in range(len(distances)):
                if values[i - distances[k]] == values[i]:
                    _join(forest, i, i - distances[k])


@unchecked_kernel
def _mark_seeded(seeds: In, forest: InOut) -> None:
    for i in parallel(range(len(seeds))):
        if seeds[i]:
            forest[_root(forest, i)] = _SEEDED_ROOT


def reached_through_equals(values: Array, seeds: Array) -> Array:
    """Return where touching pixels of one value other than zero lead to a seed, and the seeds.

    Here each pixel is a run of its own.
    """
    framed = pad(values, 1)
    strides = np.cumprod((1, *framed.shape[:0:-1]))[::-1]
    distances = (np.argwhere(neighbours(values.ndim, values.ndim)) - 1) @ strides
    earlier = table(tuple(distances[distances > 0].tolist()), np.int64, values.device)
    index = np.int32 if framed.size < 2**31 else np.int64
    forest = full(framed.size, _ROOT, index, device=values.device)
    _join_equals(framed.reshape(-1), earlier, forest)
    _mark_seeded(pad(seeds, 1).reshape(-1), forest)
    marks = blank(values, framed.shape, bool)
    _mark_runs(full(1, framed.size, index, device=values.device), forest, marks.reshape(-1))
    return marks[(slice(1, -1),) * values.ndim]


@functools.lru_cache(32)
def neighbours(ndim: int, connectivity: int, batch_axes: int = 0) -> NDArray[np.bool_]:
    """Return the structure that links pixels which differ along at most `connectivity` axes."""
    steps = np.abs(np.indices((3,) * ndim) - 1)
    return np.asarray((steps.sum(0) <= connectivity) & ~steps[:batch_axes].any(0))


def structure_over(given: NDArray[np.bool_], axes: tuple[int, ...], ndim: int) -> NDArray[np.bool_]:
    """Extend a structure for some axes, so that it links nothing along the others."""
    whole = np.zeros((3,) * ndim, bool)
    whole[tuple(slice(None) if axis in axes else 1 for axis in range(ndim))] = given
    return whole
