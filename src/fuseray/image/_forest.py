"""Connected components of a flat mask, by a union-find that never waits for the host.

Each pixel of the forest holds the index of an earlier pixel of its component, or is negative: the
component's first pixel is its root. A root is linked by compare-and-exchange alone, and any other
entry is only ever replaced by one of its ancestors. So threads may race and read stale entries.

Two pixels are neighbours if they are one of the given distances apart. Callers keep background at
the ends of rows, so that no link runs from one row into the next.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._algorithms.common import blank, unchecked_kernel
from .._algorithms.scans import cumsum
from .._array import Array
from .._functions import ufuncs
from .._language.vocabulary import (
    Const,
    In,
    InOut,
    Out,
    atomic_compare_exchange,
    group_scan,
    groups,
    parallel,
    private,
)
from ._window import table

_CHUNK = 2048
_BACKGROUND, _ROOT, _SEEDED_ROOT = -1, -2, -3


def link_distances(structure: NDArray[np.bool_], shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return how far back a symmetric 3 x 3 x ... structure reaches in a flattened array."""
    strides = np.cumprod((1, *shape[:0:-1]))[::-1]
    distances = (np.argwhere(structure) - 1) @ strides
    return tuple(sorted(set(distances[distances > 0].tolist())))


@unchecked_kernel
def _link_runs(mask: In, forest: Out, in_runs: Const) -> None:
    """Point each pixel at the start of its run, or at the end of the chunk before."""
    for chunk in groups(len(mask), _CHUNK):
        starts = private(chunk, np.int32)
        for i in parallel(chunk):
            continues = in_runs & (i > 0) & mask[max(i - 1, 0)]
            starts[i] = np.where(continues, -1, i - chunk.start)
        group_scan(starts, ufuncs.maximum)
        for i in parallel(chunk):
            start = chunk.start + starts[i]
            forest[i] = np.where(mask[i], np.where(start == i, _ROOT, start), _BACKGROUND)


def _root(forest: Any, start: Any) -> Any:
    """Climb from a pixel, pointing each one on the way at its grandparent."""
    at = forest.dtype.type(start)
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
def _join_runs(mask: In, distances: In, forest: InOut, in_runs: Const) -> None:
    for chunk in groups(len(mask), _CHUNK):
        for k in range(len(distances)):
            distance = distances[k]
            for i in parallel(range(max(chunk.start, distance), chunk.stop)):
                other = i - distance
                # Where two runs lie side by side, joining them at their first contact is enough.
                done = in_runs & (other > 0) & mask[i - 1] & mask[max(other - 1, 0)]
                if mask[i] & mask[other] & ~done:
                    _join(forest, i, other)


def _grow_forest(mask: Array, distances: tuple[int, ...]) -> Array:
    forest = blank(mask, mask.shape, np.int32 if mask.size < 2**31 else np.int64)
    _link_runs(mask, forest, 1 in distances)
    if longer := tuple(distance for distance in distances if distance > 1):
        _join_runs(mask, table(longer, np.int64, mask.device), forest, 1 in distances)
    return forest


def _final_root(forest: Any, i: Any) -> Any:
    """Like `_root`, but most pixels need no more than the first steps, which have no branch."""
    at = forest.dtype.type(i)
    own = forest[i]
    at = np.where(own >= 0, own, at)
    at = np.where(forest[at] >= 0, forest[at], at)
    at = _root(forest, at)
    forest[i] = np.where(own >= 0, at, own)
    return at


@unchecked_kernel
def _number_roots(forest: InOut, counts: Out) -> None:
    """Count the roots of each chunk, and leave each its number within the chunk, below zero."""
    for chunk in groups(len(forest), _CHUNK):
        numbers = private(chunk, np.int32)
        for i in parallel(chunk):
            numbers[i] = forest[i] == _ROOT
        counts[chunk.index + 1] = group_scan(numbers, ufuncs.add)
        if chunk.index == 0:
            counts[0] = 0
        for i in parallel(chunk):
            forest[i] = np.where(forest[i] == _ROOT, _BACKGROUND - numbers[i], forest[i])


@unchecked_kernel
def _spread_numbers(forest: InOut, before: In, labels: Out) -> None:
    for i in parallel(range(len(forest))):
        root = _final_root(forest, i)
        number = _BACKGROUND - forest[root]
        labels[i] = np.where(number > 0, before[root // _CHUNK] + number, 0)


def number_components(mask: Array, distances: tuple[int, ...]) -> tuple[Array, Array]:
    """Return labels that count from 1 in the order of first pixels, and how many there are."""
    forest = _grow_forest(mask, distances)
    counts = blank(mask, (-(-mask.size // _CHUNK) + 1,), forest.dtype)
    _number_roots(forest, counts)
    before, labels = cumsum(counts, dtype=forest.dtype), blank(mask, mask.shape, forest.dtype)
    _spread_numbers(forest, before, labels)
    return labels, before[-1]


@unchecked_kernel
def _mark_roots(seeds: In, forest: InOut) -> None:
    for i in parallel(range(len(forest))):
        if seeds[i] and forest[i] != _BACKGROUND:
            forest[_root(forest, i)] = _SEEDED_ROOT


@unchecked_kernel
def _spread_marks(forest: InOut, out: Out) -> None:
    for i in parallel(range(len(forest))):
        out[i] = forest[_final_root(forest, i)] == _SEEDED_ROOT


def flood(mask: Array, seeds: Array, distances: tuple[int, ...]) -> Array:
    """Return the components of the mask in which `seeds` is true somewhere."""
    forest, out = _grow_forest(mask, distances), blank(mask, mask.shape, bool)
    _mark_roots(seeds, forest)
    _spread_marks(forest, out)
    return out
