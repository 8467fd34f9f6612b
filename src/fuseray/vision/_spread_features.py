"""Features for registration: each tile of each level gives its best corners, so that they cover
the picture, and each corner is described as it would look from several directions.

A tile has a fixed run of slots, so no count has to reach the host. An unused slot has the plane -1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernel.vocabulary import Const, In, Out, atomic_add, groups, parallel, shared, shared_zeros
from .._numpy.common import crowded_kernel
from ..image._forest import lowest_bit
from ._binary_descriptor import (
    EDGE,
    SIDE,
    WORDS,
    blur_patch,
    centroid_angle,
    copy_patch,
    descriptor_word,
    turned_pattern,
)
from ._corners import fast_score, harris_score
from ._peaks import FIRST_SLOT, FIRST_TILE, HEIGHT, START, WIDTH, plane_of, tops_neighbours
from ._pyramid import PATCH_SIZE, bilinear, quotas_by_side
from ._scale_pyramids import STEP, level_scale, to_picture

MARGIN = PATCH_SIZE // 2
"""No corner is nearer to its level's border. Beyond the border, a patch repeats the last pixel."""
_STRIDE = 64
_TILE = _STRIDE - 2
_MOST_PEAKS = (_TILE // 2) ** 2


def _tiles_along(side: Any) -> Any:
    return (side - 2 * MARGIN + _TILE - 1) // _TILE


def lay_out_tiles(
    shapes: Sequence[Sequence[int]], searched: Sequence[range], features: int
) -> NDArray[np.int64]:
    """Return a table of planes in which each range of planes shares so many slots."""
    amounts = np.zeros((len(shapes) + 1, 6), np.int64)
    amounts[1:, START] = [math.prod(shape) for shape in shapes]
    for planes in searched:
        for plane, quota in zip(planes, quotas_by_side(features, STEP, len(planes)), strict=True):
            tiles = math.prod(map(_tiles_along, shapes[plane]))
            room = math.prod(side - 2 * MARGIN for side in shapes[plane]) // 32 + 1
            amounts[plane + 1, [FIRST_TILE, FIRST_SLOT]] = tiles, min(quota, room)
    table = amounts.cumsum(0)
    table[:-1, [HEIGHT, WIDTH]] = shapes
    return table


def _share(total: Any, index: Any, parts: Any) -> Any:
    """Return the start and the length of one of several nearly equal parts."""
    start = total * index // parts
    return start, total * (index + 1) // parts - start


def _scores_and_peaks_by_rows(
    pixels: Any, origin: Any, width: Any, size: Any, threshold: Any, places: Any, count: Any
) -> None:
    """For the CPU: a whole row runs as vectors."""
    rows, columns = size
    tile, marks = shared(_STRIDE * _STRIDE, np.float32), shared_zeros(_STRIDE, np.uint64)
    for row in range(rows + 2):
        for x in parallel(range(_STRIDE)):
            # A row may run on into the next, which exists.
            at = origin + (row - 1) * width + x - 1
            tile[row * _STRIDE + x] = fast_score(pixels, at, width, threshold, np.int32(9))
    for row in range(rows):
        bit = np.uint64(1) << np.uint64(row)
        for x in parallel(range(columns)):
            is_peak = tops_neighbours(tile, (row + 1) * _STRIDE + x + 1, _STRIDE)
            marks[x] |= np.where(is_peak, bit, np.uint64(0))
    for x in parallel(range(columns)):
        rest = marks[x]
        while rest:
            places[atomic_add(count, 0, 1)] = int(lowest_bit(rest)) * _STRIDE + x
            rest &= rest - np.uint64(1)


def _scores_and_peaks_by_pixels(
    pixels: Any, origin: Any, width: Any, size: Any, threshold: Any, places: Any, count: Any
) -> None:
    """For a GPU: a row is too short for a group, so all rows make one loop."""
    (rows, columns), tile = size, shared(_STRIDE * _STRIDE, np.float32)
    for i in parallel(range((rows + 2) * _STRIDE)):
        at = origin + (i // _STRIDE - 1) * width + i % _STRIDE - 1
        tile[i] = fast_score(pixels, at, width, threshold, np.int32(9))
    for i in parallel(range(rows * _STRIDE)):
        if i % _STRIDE < columns and tops_neighbours(tile, np.int32(i) + _STRIDE + 1, _STRIDE):
            places[atomic_add(count, 0, 1)] = i


def _list_peaks(
    pixels: Any, origin: Any, width: Any, size: Any, threshold: Any, is_gpu: Any
) -> Any:
    """Return where a tile's FAST corners lie in it, their Harris scores, and their number."""
    places, scores = shared(_MOST_PEAKS, np.int32), shared(_MOST_PEAKS, np.float32)
    count = shared_zeros(1, np.int32)
    search = _scores_and_peaks_by_pixels if is_gpu else _scores_and_peaks_by_rows
    search(pixels, origin, width, size, threshold, places, count)
    for peak in parallel(range(count[0])):
        at = origin + places[peak] // _STRIDE * width + places[peak] % _STRIDE
        scores[peak] = np.fmax(harris_score(pixels, at, width), -np.inf)
    return places, scores, count[0]


@crowded_kernel
def pick_corners(
    pixels: In, planes: In, inliers: In, corners: Out, xy: Out, claims: Out, active: Out,
    tiles: int, stage: int, enough: int, threshold: np.float32, is_gpu: Const,
) -> None:  # fmt: skip
    """Fill each tile's slots with the plane, column and row of its best corners, and their `xy`.

    `active` gets the number of slots, or zero if one of the `inliers` before this `stage` is
    `enough`, which leaves the rest of the stage idle. The matcher's `claims` are cleared too.
    """
    for group in groups(tiles):
        is_needed = True
        for other in range(stage):
            is_needed &= inliers[other] < enough
        if group.index == 0:
            active[0] = planes[len(planes) - 1, FIRST_SLOT] * is_needed
        if not is_needed:
            continue
        plane = plane_of(planes, FIRST_TILE, group.index)
        height, width = planes[plane, HEIGHT], planes[plane, WIDTH]
        down, across = _tiles_along(height), _tiles_along(width)
        index, first_slot = group.index - planes[plane, FIRST_TILE], planes[plane, FIRST_SLOT]
        earlier, wanted = _share(planes[plane + 1, FIRST_SLOT] - first_slot, index, down * across)
        first = first_slot + earlier
        for slot in parallel(range(first, first + wanted)):
            corners[0, slot], claims[slot] = -1, np.iinfo(np.int32).max
        if wanted == 0:
            continue

        top, rows = _share(height - 2 * MARGIN, index // across, down)
        left, columns = _share(width - 2 * MARGIN, index % across, across)
        origin = planes[plane, START] + (top + MARGIN) * width + left + MARGIN
        size = rows, columns
        places, scores, count = _list_peaks(pixels, origin, width, size, threshold, is_gpu)
        for peak in parallel(range(count)):
            rank, score, place = np.int32(0), scores[peak], places[peak]
            for rival in range(count):
                is_tied = (scores[rival] == score) & (places[rival] < place)
                rank += (scores[rival] > score) | is_tied
            if rank < wanted:
                x, y = MARGIN + left + place % _STRIDE, MARGIN + top + place // _STRIDE
                slot, scale = first + rank, level_scale(planes, plane)
                corners[0, slot], corners[1, slot], corners[2, slot] = plane, x, y
                xy[0, slot], xy[1, slot] = to_picture(np.float32(x), np.float32(y), scale)


def tilted_views(tilt: float, directions: int) -> NDArray[np.float32]:
    """Return rows of xx, xy and yy: the identity, then stretches by `tilt` that keep the area."""
    angles = np.arange(directions) * np.pi / directions
    cos, sin, long, short = np.cos(angles), np.sin(angles), tilt**0.5, tilt**-0.5
    stretches = long * cos**2 + short * sin**2, (long - short) * cos * sin
    rows = np.column_stack([*stretches, long * sin**2 + short * cos**2])
    return np.vstack([(1, 0, 1), rows]).astype(np.float32)


@crowded_kernel
def describe_views(
    pixels: In, planes: In, corners: In, active: In, views: In, pattern: In, words: Out,
    is_gpu: Const,
) -> None:  # fmt: skip
    """Give each corner a descriptor for each view. `words` has the axes view, word and slot."""
    for group in groups(active[0]):
        slot, plane = group.index, corners[0, group.index]
        if plane < 0:
            continue
        x, y = corners[1, slot], corners[2, slot]
        start, height, width = planes[plane, START], planes[plane, HEIGHT], planes[plane, WIDTH]
        # Just short of the last pixel, so that its neighbour is never read.
        last_x, last_y = np.float32(width - 1) * 0.999999, np.float32(height - 1) * 0.999999
        patch = shared(SIDE * SIDE, np.float32)
        for view in range(len(words)):
            if view > 0:
                xx, xy, yy = views[view, 0], views[view, 1], views[view, 2]
                for i in parallel(range(SIDE * SIDE)):
                    dy, dx = (
                        np.float32(np.int32(i) // SIDE - EDGE),
                        np.float32(np.int32(i) % SIDE - EDGE),
                    )
                    u = min(max(np.float32(x) + xx * dx + xy * dy, 0), last_x)
                    v = min(max(np.float32(y) + xy * dx + yy * dy, 0), last_y)
                    patch[i] = bilinear(pixels, start, width, u, v)
            elif is_gpu:
                for i in parallel(range(SIDE * SIDE)):
                    down, across = divmod(np.int32(i), SIDE)
                    line = start + min(max(y + down - EDGE, 0), height - 1) * width
                    patch[i] = pixels[line + min(max(x + across - EDGE, 0), width - 1)]
            elif EDGE <= x < width - EDGE and EDGE <= y < height - EDGE:
                copy_patch(patch, pixels, start + y * width + x, width)
            else:
                for row in parallel(range(SIDE)):
                    line = start + min(max(y + row - EDGE, 0), height - 1) * width
                    for column in range(SIDE):
                        patch[row * SIDE + column] = pixels[
                            line + min(max(x + column - EDGE, 0), width - 1)
                        ]
            points = turned_pattern(pattern, centroid_angle(patch, True, is_gpu))
            blur_patch(patch)
            for word in parallel(range(WORDS)):
                words[view, word, slot] = descriptor_word(patch, points, word)
