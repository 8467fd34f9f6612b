"""The pyramids of one or more images in a single vector, so that one launch treats every level."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._array import Array
from .._array.creation import asarray
from .._kernel.vocabulary import In, InOut, groups, parallel, shared
from .._numpy.common import blank, unchecked_kernel
from ._peaks import HEIGHT, START, WIDTH, Search, lay_out

PATCH_SIZE = 31
_ROWS, _SPAN = 16, 1024


class Pyramids(NamedTuple):
    """Level `l` of image `i` is plane `i * levels + l`. A level that does not exist is empty."""

    pixels: Array
    planes: Array
    host_planes: NDArray[np.int64]
    levels: int


def _level_shapes(shape: Sequence[int], factor: float, levels: int) -> list[tuple[int, ...]]:
    shapes: list[tuple[int, ...]] = []
    scale = 1.0
    while len(shapes) < levels and min(shape) / (scale * factor) >= PATCH_SIZE:
        shapes.append(tuple(int(side / scale + 0.5) for side in shape))
        scale *= factor
    return shapes


def _quotas(total: int, factor: float, levels: int) -> list[int]:
    """Share the features among the levels in proportion to their sides."""
    shares, quotas = [factor**-level for level in range(levels)], [0] * levels
    for level, share in enumerate(shares):
        quotas[level] = min(math.ceil(total * share / sum(shares)), total - sum(quotas))
    return quotas


@functools.lru_cache(64)
def _plan(
    shapes: tuple[tuple[int, ...], ...], factor: float, levels: int, features: int, search: Search
) -> NDArray[np.int64]:
    pyramids = [_level_shapes(shape, factor, levels) for shape in shapes]
    depth = max(1, *map(len, pyramids))
    planes, quotas = [], []
    for pyramid in pyramids:
        missing = depth - len(pyramid)
        planes += pyramid + [(0, 0)] * missing
        quotas += _quotas(features, factor, len(pyramid)) + [0] * missing
    return lay_out(planes, search, quotas)


def _source(index: Any, ratio: Any, length: Any) -> Any:
    """Return the first of the two pixels that an output pixel blends, and the second's weight."""
    position = np.float32(index) * ratio
    first = min(np.int32(position), np.int32(length - 2))
    return first, min(position - np.float32(first), 1)


def blend(first: Any, second: Any, weight: Any) -> Any:
    return first + weight * (second - first)


@unchecked_kernel
def _shrink(
    pixels: InOut, planes: In, level: int, levels: int, tallest: int, widest: int, columns: int
) -> None:
    """Make a level of each image from the one before, by bilinear sampling at `index * ratio`.

    Rows are blended first, as vectors. The sources of `columns` pixels must fit in `_SPAN`.
    """
    bands = (tallest + _ROWS - 1) // _ROWS
    for chunk in groups(widest, columns, bands * ((len(planes) - 1) // levels)):
        image, band = divmod(chunk.batch, bands)
        plane = image * levels + level
        height, width = planes[plane, HEIGHT], planes[plane, WIDTH]
        old_height, old_width = planes[plane - 1, HEIGHT], planes[plane - 1, WIDTH]
        count, ratio = min(columns, width - chunk.start), np.float32(old_width) / np.float32(width)
        if count <= 0:
            continue
        first = _source(chunk.start, ratio, old_width)[0]
        span = min(_source(chunk.start + count - 1, ratio, old_width)[0] + 2 - first, _SPAN)
        lefts, weights = shared(_SPAN, np.int32), shared(_SPAN, np.float32)
        blended = shared(_SPAN, np.float32)
        for i in parallel(range(count)):
            left, weights[i] = _source(chunk.start + i, ratio, old_width)
            lefts[i] = min(left - first, _SPAN - 2)
        for y in range(band * _ROWS, min((band + 1) * _ROWS, height)):
            top, down = _source(y, np.float32(old_height) / np.float32(height), old_height)
            above = planes[plane - 1, START] + top * old_width + first
            for i in parallel(range(span)):
                blended[i] = blend(pixels[above + i], pixels[above + old_width + i], down)
            line = planes[plane, START] + y * width + chunk.start
            for i in parallel(range(count)):
                pixels[line + i] = blend(blended[lefts[i]], blended[lefts[i] + 1], weights[i])


def build_pyramids(
    images: Sequence[Array], factor: float, levels: int, features: int, search: Search
) -> Pyramids:
    """Shrink grey images by `factor` again and again, and share `features` among the levels."""
    table = _plan(tuple(image.shape for image in images), factor, levels, features, search)
    levels = (len(table) - 1) // len(images)
    pixels = blank(images[0], (int(table[-1, START]),), np.float32)
    planes = asarray(table, device=pixels.device)
    for image, first in zip(images, range(0, len(table), levels), strict=False):
        start, stop = table[first : first + 2, START].tolist()
        if stop > start:
            pixels[start:stop].reshape(image.shape)[...] = image
    largest = table[:-1, [HEIGHT, WIDTH]].reshape(len(images), levels, 2).max(0).tolist()
    # Sides are rounded, so the ratio of two can exceed the factor, by up to a thirtieth.
    columns = max(int(0.9 * _SPAN / factor), 1)
    for level in range(1, levels):
        _shrink(pixels, planes, level, levels, *largest[level], columns)
    return Pyramids(pixels, planes, table, levels)
