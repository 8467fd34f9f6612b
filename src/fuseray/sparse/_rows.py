"""The canonical form that all work is done in: compressed rows, sorted, with no duplicates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._array import Array, cells
from .._array.creation import full
from .._array.elementwise import clip
from .._array.gathers import take_between
from .._array.operators import select
from .._array.primitives import is_recorded
from .._graph.node import serials
from .._kernel.vocabulary import Const, In, Out, groups, parallel
from .._numpy.common import blank, positions, unchecked_kernel
from .._numpy.indexing.scatters import scatter
from .._numpy.indexing.segments import reduce_by_key
from .._numpy.sets import union1d
from .._numpy.sorting.searching import insertion_point, searchsorted
from .._numpy.sorting.selection import flatnonzero
from .._numpy.sorting.sorts import sort_by_key

Shape = tuple[int, int]


def index_dtype(*counts: int) -> np.dtype[Any]:
    return np.dtype(np.int32 if max(counts) < 2**31 else np.int64)


def pick(values: Array, at: Array) -> Array:
    """Index a vector with indices that are known to be in range."""
    return take_between(values, at.astype(np.int64, copy=False), 0, 1)


@unchecked_kernel
def _expand(offsets: In, lines: Out, run: Const) -> None:
    """Search for the first entry of each run, and walk from there."""
    for chunk in groups((len(lines) + run - 1) // run, 256 if run == 1 else 1):
        for i in parallel(chunk):
            line = insertion_point(offsets, offsets.dtype.type(i * run), True) - 1
            for at in range(i * run, min((i + 1) * run, len(lines))):
                while offsets[line + 1] <= at:
                    line += 1
                lines[at] = lines.dtype.type(line)


def expanded(offsets: Array, count: int, dtype: Any = np.int64) -> Array:
    """Return the line that each of `count` entries is in, given where the lines begin."""
    lines = blank(offsets, (count,), dtype)
    _expand(offsets, lines, 1 if offsets.device.is_gpu else 4096)
    return lines


@dataclass(eq=False)
class Rows:
    data: Array
    indices: Array
    indptr: Array
    shape: Shape
    kept: dict[Any, Any] = field(default_factory=dict)
    """What a library has prepared for this pattern."""

    def replay_inputs(self) -> tuple[Any, ...]:
        """Return a key and the arrays that products depend on. A library prepares for a pattern."""
        pattern = self.kept.get("serial") or self.kept.setdefault("serial", next(serials))
        return pattern, self.data, self.indices, self.indptr

    @classmethod
    def from_keys(cls, keys: Array, data: Array, shape: Shape, index: Any = np.int32) -> Rows:
        """Build from rising, distinct positions in the flattened matrix."""
        index = np.result_type(index, index_dtype(*shape, len(keys)))
        indptr = searchsorted(keys, positions(keys, shape[0] + 1) * shape[1])
        parts = data.copy(), (keys % max(shape[1], 1)).astype(index), indptr.astype(index)
        cells.compute_now(parts)
        return cls(*parts, shape)

    @classmethod
    def from_entries(
        cls, row: Array, col: Array, data: Array, shape: Shape, index: Any = np.int32
    ) -> Rows:
        """Build from entries in any order, adding up those at one place."""
        keys, values = sort_by_key(row.astype(np.int64) * shape[1] + col, data)
        keys, sums = reduce_by_key(keys, values)
        return cls.from_keys(keys, sums.astype(data.dtype, copy=False), shape, index)

    @classmethod
    def from_dense(cls, dense: Array) -> Rows:
        keys = flatnonzero(dense)
        return cls.from_keys(keys, pick(dense.reshape(-1), keys), (len(dense), dense.shape[1]))

    def row(self) -> Array:
        return expanded(self.indptr, len(self.data))

    def keys(self) -> Array:
        return self.row() * self.shape[1] + self.indices

    def with_data(self, data: Array) -> Rows:
        return Rows(data, self.indices, self.indptr, self.shape, self.kept)

    def without_zeros(self) -> Rows:
        stays = flatnonzero(self.data)
        if len(stays) == len(self.data):
            return self
        return Rows.from_keys(
            pick(self.keys(), stays), pick(self.data, stays), self.shape, self.indices.dtype
        )

    def at(self, keys: Array) -> Array:
        """Return the elements at these positions in the flattened matrix."""
        if not len(self.data):
            return full(keys.shape, 0, self.data.dtype, device=keys.device)
        mine = self.keys()
        places = clip(searchsorted(mine, keys), 0, len(mine) - 1)
        return select(pick(mine, places) == keys, pick(self.data, places), self.data.dtype.type(0))

    def dense(self) -> Array:
        return _spread(self.data, self.keys(), self.shape[0] * self.shape[1]).reshape(self.shape)

    def combined(self, other: Rows, op: Callable[[Array, Array], Array]) -> Rows:
        """Apply an operation that gives zero for two zeros wherever either has an entry."""
        mine, theirs = self.keys(), other.keys()
        keys = union1d(mine, theirs)
        values = op(
            _spread(self.data, searchsorted(keys, mine), len(keys)),
            _spread(other.data, searchsorted(keys, theirs), len(keys)),
        )
        stays, index = flatnonzero(values), np.result_type(self.indices.dtype, other.indices.dtype)
        return Rows.from_keys(pick(keys, stays), pick(values, stays), self.shape, index)


def _spread(values: Array, places: Array, length: int) -> Array:
    spread = full(length, 0, values.dtype, device=values.device)
    if is_recorded(values):
        spread[places] = values
    elif len(values):
        scatter(spread, places, values)
    return spread
