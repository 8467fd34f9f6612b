"""Sort an image's pixels into groups by their labels, and reduce each group."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from .._array import Array
from .._array.creation import asarray, full
from .._array.gathers import take_between
from .._array.operators import select
from .._array.views import broadcast_to
from .._kernel.vocabulary import In, InOut, atomic_max, atomic_min, parallel
from .._numpy.common import unchecked_kernel
from .._numpy.indexing.scatters import update
from .._numpy.joining import concatenate
from .._numpy.manipulation import along
from .._numpy.padding import pad_axis
from .._numpy.scans import cumsum
from .._numpy.sorting.searching import searchsorted
from .._numpy.sorting.selection import flatnonzero
from .._numpy.sorting.sorts import argsort
from ._common import widest_float


def pick(vector: Array, places: Array) -> Array:
    return take_between(vector, places, 0, 1)


def coordinates(places: Array, shape: tuple[int, ...]) -> list[Array]:
    """Like `unravel_index`, with no check to wait for."""
    # Narrow integers divide several times as fast.
    rest, found = places.astype(np.uint32) if 0 < math.prod(shape) < 2**32 else places, []
    for length in shape[:0:-1]:
        outer = rest // max(length, 1)
        found.append(rest - outer * length)
        rest = outer
    return [each.astype(np.int64) for each in (rest, *found[::-1])][: len(shape)]


@unchecked_kernel
def _grow_boxes(marks: In, shape: In, lows: InOut, highs: InOut) -> None:
    """A pixel's mark is one more than its slot, or zero if it cannot matter."""
    for i in parallel(range(len(marks))):
        if marks[i]:
            slot, rest = marks[i] - 1, shape.dtype(i)
            for axis in range(len(shape) - 1, -1, -1):
                rest, at = divmod(rest, shape[axis])
                # Looking first spares most of the atomic operations.
                if at < lows[slot, axis]:
                    atomic_min(lows, (slot, axis), at)
                if at > highs[slot, axis]:
                    atomic_max(highs, (slot, axis), at)


def _are_corners(labels: Array) -> Array:
    """Mark the pixels that start, or that end, a run along every axis. They fix a label's box."""
    starts: Any = True
    ends: Any = True
    for axis in range(labels.ndim):
        framed = pad_axis(labels, 1, 1, axis)
        starts = starts & (labels != along(framed, axis, slice(-2)))
        ends = ends & (labels != along(framed, axis, slice(2, None)))
    return starts | ends


class Groups:
    """The pixels whose labels are in `index`.

    Each such label has a slot. A reduction gives a vector with an element for each slot, and
    `asked` puts that in the order of `index`. `index` is read on the host.
    """

    def __init__(self, labels: Array, index: Any) -> None:
        self.shape, self.device, self.real = (
            labels.shape,
            labels.device,
            widest_float(labels.device),
        )
        flat = labels.reshape(-1)
        index = (
            np.arange(index.start, index.stop, index.step)
            if type(index) is range
            else np.asarray(index)
        )
        are_whole = flat.dtype.kind in "biu" and index.dtype.kind in "iu" and index.size
        low, high = (int(index.min()), int(index.max())) if are_whole else (0, 2**63)
        if high - low <= 4 * index.size and high < 2**63:
            # Labels that lie close together are their own slots, which spares a search.
            self.count, order = high - low + 1, index.astype(np.int64) - low
            is_wanted = (flat >= low) & (flat <= high)
        else:
            wanted, order = np.unique(index, return_inverse=True)
            is_held = wanted.dtype.kind != "f" or self.device.has_float64
            known = asarray(wanted, None if is_held else self.real, device=self.device)
            self.count, flat, low = len(wanted), searchsorted(known, flat), 0
            is_wanted = (pick(known, flat) == labels.reshape(-1)) if self.count else flat < 0
        self._is_wanted, self._keys, self._first_key = is_wanted, flat, low
        self._labels = labels
        self._order: Any = order.reshape(index.shape)

    @cached_property
    def places(self) -> Array:
        """The flat positions of the pixels, in ascending order."""
        return flatnonzero(self._is_wanted)

    @cached_property
    def slots(self) -> Array:
        return pick(self._keys, self.places).astype(np.int64) - self._first_key

    def asked(self, results: Array) -> Array:
        self._order = asarray(self._order, device=self.device)
        return pick(results, self._order)

    def values(self, image: Array) -> Array:
        return pick(image.reshape(-1), self.places)

    def spread(self, results: Array) -> Array:
        """Give each pixel the result of its group."""
        return pick(results, self.slots)

    @cached_property
    def coordinates(self) -> list[Array]:
        return coordinates(self.places, self.shape)

    def boxes(self) -> Array:
        """Return where each group starts along each axis, then where it stops. Label 0 has none."""
        narrow = np.uint32 if max(self.count, self._keys.size) < 2**31 else np.uint64
        lows, highs = (
            full((self.count, len(self.shape)), start, narrow, device=self.device)
            for start in (np.iinfo(narrow).max, 0)
        )
        is_corner = _are_corners(self._labels).reshape(-1) & self._is_wanted
        slots = self._keys.astype(narrow) - np.array(self._first_key).astype(narrow)[()]
        _grow_boxes(select(is_corner, slots + 1, 0), np.array(self.shape, narrow), lows, highs)
        return concatenate([lows, select(lows <= highs, highs + 1, 0)], 1).astype(np.int64)

    @cached_property
    def sizes(self) -> Array:
        ones = broadcast_to(full((), 1, np.int64, device=self.device), self.slots.shape)
        return self._reduced("add", ones, 0)

    def _reduced(self, name: str, values: Array, start: Any) -> Array:
        results = full(self.count, start, values.dtype, device=self.device)
        if values.size:
            update(results, self.slots, values, name, values.dtype)
        return results

    def sum(self, values: Array) -> Array:
        """Add in double precision, in an order that is the same in every run."""
        wide = np.result_type(self.real, 1j) if values.dtype.kind == "c" else self.real
        return self._reduced("add", values.astype(wide), 0)

    def mean(self, values: Array) -> Array:
        return self.sum(values) / self.sizes.astype(self.real)

    def centred(self, values: Array) -> Array:
        means = self.mean(values)
        return values.astype(means.dtype) - self.spread(means)

    def variance(self, values: Array) -> Array:
        deviations = self.centred(values)
        return self.mean((deviations * deviations.conj()).real)

    def extreme(self, name: str, values: Array) -> Array:
        """Reduce by "minimum", "fmin" or "maximum". An empty group gets an end of the range."""
        if values.dtype.kind == "f":
            start = {"minimum": math.inf, "fmin": math.nan, "maximum": -math.inf}[name]
            return self._reduced(name, values, start)
        info: Any = np.iinfo(np.uint8 if values.dtype.kind == "b" else values.dtype)
        if name == "maximum":
            return self._reduced(name, values, info.min)
        return self._reduced("minimum", values, info.max)

    def place_of(self, values: Array, results: Array, is_last: bool) -> Array:
        """Return the first or last position at which a group has its result, or else zero."""
        own = self.spread(results)
        matches = (values == own) | ((values != values) & (own != own))
        name, none = ("maximum", 0) if is_last else ("minimum", math.prod(self.shape))
        found = self._reduced(name, select(matches, self.places, none), none)
        return select(found == none, 0, found)

    def median(self, values: Array) -> Array:
        """An empty group gets NaN."""
        dtype = values.dtype if values.dtype.kind == "f" else self.real
        if not values.size:
            return full(self.count, math.nan, dtype, device=self.device)
        order = argsort(values)
        # Narrow keys make the second, stable, sort quicker.
        keys = pick(self.slots, order).astype(np.min_scalar_type(self.count))
        ordered = pick(values, pick(order, argsort(keys, stable=True))).astype(dtype)
        starts = cumsum(self.sizes) - self.sizes
        low, high = (pick(ordered, starts + (self.sizes - k) // 2) for k in (1, 0))
        return select(self.sizes > 0, (low + high) / 2, math.nan)
