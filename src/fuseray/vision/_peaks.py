"""Find the peaks of a response in several images at once, and keep the strongest.

The images, called planes, lie one after another in one float32 vector. A peak is a uint64 key that
holds its strength and its place. Keys are distinct and sort strongest first, so the order in which
groups happen to deliver them leaves no trace.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernel.vocabulary import (
    Const,
    In,
    InOut,
    Out,
    atomic_add,
    bitcast,
    group_scan,
    groups,
    parallel,
    popcount,
    private,
    shared,
    shared_zeros,
)
from .._numpy import ufuncs
from .._numpy.common import unchecked_kernel
from ..image._forest import lowest_bit

START, HEIGHT, WIDTH, FIRST_TILE, FIRST_KEY, FIRST_SLOT = range(6)
"""The columns of a table of planes. A last row holds the totals."""
ABOVE_ZERO = np.finfo(np.float32).tiny

_LANES = 256
_TILE_WIDTH = _LANES - 2
_TILE_HEIGHT = 24
"""With its rim, a tile fits the 32 KiB of shared memory that OpenCL promises."""
_DIGIT_BITS = 11
_DIGITS = 1 << _DIGIT_BITS


class Search(NamedTuple):
    """Where peaks are looked for: `before` pixels from the top and left, `after` from the rest."""

    before: int
    after: int
    non_max: bool = True


def lay_out(
    shapes: Sequence[Sequence[int]], search: Search, quotas: Sequence[int]
) -> NDArray[np.int64]:
    """Return the table of planes: keys for all the peaks each could have, slots for its quota."""
    table = np.zeros((len(shapes) + 1, 6), np.int64)
    for plane, (height, width) in enumerate(shapes):
        rows, columns = (max(side - search.before - search.after, 0) for side in (height, width))
        tiles = -(-rows // _TILE_HEIGHT) * -(-columns // _TILE_WIDTH)
        keys = -(-rows // 2) * -(-columns // 2) if search.non_max else rows * columns
        slots = min(quotas[plane], keys)
        table[plane + 1] = table[plane] + (height * width, 0, 0, tiles, keys, slots)
        table[plane, [HEIGHT, WIDTH]] = height, width
    return table


def plane_of(planes: Any, column: Any, item: Any) -> Any:
    """Return the plane to which a tile or a slot belongs."""
    plane = 0
    for later in range(1, len(planes) - 1):
        plane += planes[later, column] <= item
    return plane


def _reversed_order(bits: Any) -> Any:
    """Turn a float32's bits into a number that falls as the float rises, or back again."""
    return np.where(bits >> 31, bits, bits ^ 0x7FFFFFFF)


def _key(strength: Any, place: Any) -> Any:
    bits = bitcast(np.fmax(strength, -np.inf), np.uint32)
    return (np.uint64(_reversed_order(bits)) << 32) | np.uint64(place)


def unpack(key: Any, width: Any) -> Any:
    """Return a peak's column, row and strength."""
    y, x = divmod(int(np.uint32(key)), width)
    return x, y, bitcast(_reversed_order(np.uint32(key >> 32)), np.float32)


def tops_neighbours(tile: Any, at: Any, stride: Any) -> Any:
    own, above, below = tile[at], at - stride, at + stride
    tops_above = (own > tile[above - 1]) & (own > tile[above]) & (own > tile[above + 1])
    tops_below = (own > tile[below - 1]) & (own > tile[below]) & (own > tile[below + 1])
    return tops_above & tops_below & (own > tile[at - 1]) & (own > tile[at + 1])


@unchecked_kernel
def find_peaks(
    pixels: In,
    planes: In,
    keys: Out,
    counts: InOut,
    tiles: int,
    before: int,
    after: int,
    least: np.float32,
    threshold: np.float32,
    extent: np.int32,
    non_max: Const,
    respond: Const,
    rank: Const,
) -> None:
    """Add a key for each pixel at which `respond(pixels, at, width, threshold, extent) >= least`.

    With `non_max` it must also top its 8 neighbours, so the response is taken one pixel outside the
    margins too. A key's strength is `rank(pixels, at, width)`, or without `rank` the response.
    """
    rim = 1 if non_max else 0
    for group in groups(tiles):
        plane = plane_of(planes, FIRST_TILE, group.index)
        start, height, width = planes[plane, START], planes[plane, HEIGHT], planes[plane, WIDTH]
        across = (width - before - after + _TILE_WIDTH - 1) // _TILE_WIDTH
        down, along = divmod(group.index - planes[plane, FIRST_TILE], across)
        top, left = before + down * _TILE_HEIGHT, before + along * _TILE_WIDTH
        rows = min(_TILE_HEIGHT, height - after - top)
        columns = min(_TILE_WIDTH, width - after - left)

        tile = shared((_TILE_HEIGHT + 2) * _LANES, np.float32)
        for row in range(rows + 2 * rim):
            line = start + (top + row - rim) * width + left - rim
            for x in parallel(range(columns + 2 * rim)):
                tile[row * _LANES + x] = respond(pixels, line + x, width, threshold, extent)

        # A bit for each row keeps this loop free of branches, and the next one short.
        marks = shared_zeros(_LANES, np.uint32)
        for row in range(rows):
            bit = np.uint32(1) << np.uint32(row)
            for x in parallel(range(columns)):
                at = (row + rim) * _LANES + x + rim
                is_peak = (tile[at] >= least) & (
                    tops_neighbours(tile, at, _LANES) if non_max else True
                )
                marks[x] |= np.where(is_peak, bit, np.uint32(0))

        ends = private(range(_LANES), np.int32)
        for x in parallel(range(_LANES)):
            ends[x] = popcount(marks[x])
        first = planes[plane, FIRST_KEY] + atomic_add(counts, plane, group_scan(ends, ufuncs.add))
        for x in parallel(range(_LANES)):
            rest = marks[x]
            while rest:
                y = lowest_bit(rest)
                place = (top + y) * width + left + x
                if rank is None:
                    strength = tile[(y + rim) * _LANES + x + rim]
                else:
                    strength = rank(pixels, start + place, width)
                keys[first + ends[x] - popcount(rest)] = _key(strength, place)
                rest &= rest - 1


def kept_count(planes: Any, counts: Any, plane: Any) -> Any:
    """Return how many of a plane's slots `keep_strongest` fills."""
    return min(counts[plane], planes[plane + 1, FIRST_SLOT] - planes[plane, FIRST_SLOT])


def _leading(key: Any, dropped_bits: Any) -> Any:
    return key >> np.uint64(dropped_bits)


@unchecked_kernel
def keep_strongest(keys: In, planes: In, counts: In, kept: Out) -> None:
    """Fill each plane's slots with its smallest keys, in no order, by a radix selection."""
    for group in groups(len(planes) - 1):
        plane = group.index
        first, count = planes[plane, FIRST_KEY], counts[plane]
        wanted = np.int32(kept_count(planes, counts, plane))
        if wanted == 0:
            continue
        bins, verdict = shared(_DIGITS, np.int32), shared(3, np.int32)
        ends = private(range(_DIGITS), np.int32)
        # Keys below `lowest` are taken, and `wanted` more of the `tied` ones that begin like it.
        lowest, open_bits, tied = np.uint64(0), 64, count
        while wanted < tied:
            shift = max(open_bits, _DIGIT_BITS) - _DIGIT_BITS
            for digit in parallel(range(_DIGITS)):
                bins[digit] = 0
            for i in parallel(range(count)):
                key = keys[first + i]
                if _leading(key, open_bits) == _leading(lowest, open_bits):
                    atomic_add(bins, np.int32(_leading(key - lowest, shift)), 1)
            for digit in parallel(range(_DIGITS)):
                ends[digit] = bins[digit]
            group_scan(ends, ufuncs.add)
            for digit in parallel(range(_DIGITS)):
                smaller = ends[digit] - bins[digit]
                if smaller < wanted <= ends[digit]:
                    verdict[0], verdict[1], verdict[2] = digit, wanted - smaller, bins[digit]
            lowest += np.uint64(verdict[0]) << np.uint64(shift)
            open_bits, wanted, tied = shift, verdict[1], verdict[2]
        filled, first_slot = shared_zeros(1, np.int32), planes[plane, FIRST_SLOT]
        for i in parallel(range(count)):
            key = keys[first + i]
            if _leading(key, open_bits) <= _leading(lowest, open_bits):
                kept[first_slot + atomic_add(filled, 0, 1)] = key
