"""The pyramids of one or more images in a single vector, so that one launch treats every level."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._array import Array
from .._kernel.vocabulary import Const, In, InOut, groups, local, parallel, shared
from .._numpy.common import crowded_kernel
from .._runtime.base import GROUP_SIZE
from ._peaks import HEIGHT, START, WIDTH

PATCH_SIZE = 31
_ROWS, _SPAN = 16, 1024
_GPU_BAND = (0, 1, 2, 3)


def level_shapes(shape: Sequence[int], factor: float, levels: int) -> list[tuple[int, ...]]:
    shapes: list[tuple[int, ...]] = []
    scale = 1.0
    while len(shapes) < levels and min(shape) / (scale * factor) >= PATCH_SIZE:
        shapes.append(tuple(int(side / scale + 0.5) for side in shape))
        scale *= factor
    return shapes


def quotas_by_side(total: int, factor: float, levels: int) -> list[int]:
    """Share the features among the levels in proportion to their sides."""
    shares, quotas = [factor**-level for level in range(levels)], [0] * levels
    for level, share in enumerate(shares):
        quotas[level] = min(math.ceil(total * share / sum(shares)), total - sum(quotas))
    return quotas


def _source(index: Any, ratio: Any, length: Any, centred: Any) -> Any:
    """Return the first of the two pixels that an output pixel blends, and the second's weight."""
    position = (np.float32(index) + 0.5) * ratio - 0.5 if centred else np.float32(index) * ratio
    first = min(np.int32(position), np.int32(length - 2))
    return first, min(position - np.float32(first), 1)


def blend(first: Any, second: Any, weight: Any) -> Any:
    return first + weight * (second - first)


def bilinear(pixels: Any, start: Any, width: Any, x: Any, y: Any) -> Any:
    """Sample a plane at a position from 0 to less than its last column and row."""
    left, top = np.int32(x), np.int32(y)
    above, weight = start + top * width + left, x - np.float32(left)
    upper = blend(pixels[above], pixels[above + 1], weight)
    lower = blend(pixels[above + width], pixels[above + width + 1], weight)
    return blend(upper, lower, y - np.float32(top))


def _shrink_by_rows(pixels: Any, old: Any, new: Any, tile: Any, centred: Any) -> None:
    (old_start, old_height, old_width), (start, height, width) = old, new
    (first_row, last_row, column, count), ratio = tile, np.float32(old_width) / np.float32(width)
    first = _source(column, ratio, old_width, centred)[0]
    span = min(_source(column + count - 1, ratio, old_width, centred)[0] + 2 - first, _SPAN)
    lefts, weights = shared(_SPAN, np.int32), shared(_SPAN, np.float32)
    blended = shared(_SPAN, np.float32)
    for i in parallel(range(count)):
        left, weights[i] = _source(column + i, ratio, old_width, centred)
        lefts[i] = min(left - first, _SPAN - 2)
    for y in range(first_row, last_row):
        top, down = _source(y, np.float32(old_height) / np.float32(height), old_height, centred)
        above = old_start + top * old_width + first
        for i in parallel(range(span)):
            blended[i] = blend(pixels[above + i], pixels[above + old_width + i], down)
        line = start + y * width + column
        for i in parallel(range(count)):
            pixels[line + i] = blend(blended[lefts[i]], blended[lefts[i] + 1], weights[i])


def _shrink_by_pixels(pixels: Any, old: Any, new: Any, tile: Any, centred: Any) -> None:
    (old_start, old_height, old_width), (start, height, width) = old, new
    (first_row, last_row, column, count), ratio = tile, np.float32(old_width) / np.float32(width)
    steep = np.float32(old_height) / np.float32(height)
    for x in parallel(range(column, column + count)):
        left, across = _source(x, ratio, old_width, centred)
        for band in range(first_row, last_row, len(_GPU_BAND)):
            # All loads come before the first store, which they would otherwise have to wait for.
            blended = local(len(_GPU_BAND), np.float32)
            for row in _GPU_BAND:
                y = np.int32(min(band + row, last_row - 1))
                top, down = _source(y, steep, old_height, centred)
                above = old_start + left + top * old_width
                first = blend(pixels[above], pixels[above + old_width], down)
                second = blend(pixels[above + 1], pixels[above + old_width + 1], down)
                blended[row] = blend(first, second, across)
            for row in _GPU_BAND:
                if band + row < last_row:
                    pixels[start + (band + row) * width + x] = blended[row]


@crowded_kernel
def _shrink(
    pixels: InOut, planes: In, source_level: int, made: int, images: int, levels: int,
    tallest: int, widest: int, columns: int, centred: Const, is_gpu: Const,
) -> None:  # fmt: skip
    """Make the `made` levels after one from it, for each image, by bilinear sampling.

    The CPU blends whole rows first, as vectors, so the sources of `columns` pixels must fit in
    `_SPAN`. A GPU's thread blends its own four pixels in the same order.
    """
    bands = (tallest + _ROWS - 1) // _ROWS
    for chunk in groups(widest, columns, made * bands * images):
        image, band = divmod(chunk.batch // made, bands)
        old = image * levels + source_level
        plane = old + 1 + chunk.batch % made
        height, width = planes[plane, HEIGHT], planes[plane, WIDTH]
        old_height, old_width = planes[old, HEIGHT], planes[old, WIDTH]
        count = min(columns, width - chunk.start)
        if count <= 0 or band * _ROWS >= height:
            continue
        old_plane = planes[old, START], old_height, old_width
        tile = band * _ROWS, min((band + 1) * _ROWS, height), chunk.start, count
        shrink = _shrink_by_pixels if is_gpu else _shrink_by_rows
        shrink(pixels, old_plane, (planes[plane, START], height, width), tile, centred)


def shrink_levels(
    pixels: Array, planes: Array, host_planes: NDArray[np.int64], levels: int, factor: float,
    at_once: int, *, centred: bool,
) -> None:  # fmt: skip
    """Fill in the levels after each image's first, making `at_once` of them from one.

    Level `l` of image `i` is plane `i * levels + l`. A level and its source have their outer edges
    in common if `centred`, and otherwise, as in ArrayFire, the centres of their first pixels.
    """
    largest = host_planes[:-1, [HEIGHT, WIDTH]].reshape(-1, levels, 2).max(0).tolist()
    # Sides are rounded, so the ratio of two can exceed the factor, by up to a thirtieth.
    columns = max(int(0.9 * _SPAN / factor**at_once), 1)
    is_gpu, images = pixels.device.is_gpu, (len(host_planes) - 1) // levels
    for source in range(0, levels - 1, at_once):
        made = min(at_once, levels - 1 - source)
        sizes = images, levels, *largest[source + 1], GROUP_SIZE if is_gpu else columns
        _shrink(pixels, planes, source, made, *sizes, centred, is_gpu)
