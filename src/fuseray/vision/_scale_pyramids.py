"""Both pictures of a registration, standardised and at every scale, in one float32 vector.

Level `l` of picture `i` is plane `i * levels + l`. Four levels make an octave. A level that would
be too small for a feature is empty.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array import Array
from .._kernel.vocabulary import Const, In, InOut, Out, groups, parallel, shared
from .._numpy.common import blank, unchecked_kernel
from ._inputs import luma
from ._lanes import add_two, combined, index_in_turn, turns_on
from ._peaks import HEIGHT, START, WIDTH
from ._pyramid import level_shapes, shrink_levels

OCTAVE = 4
STEP = 2 ** (1 / OCTAVE)
_DEVIATION = 54
"""The mean absolute deviation to which pictures are scaled: that of a lively one from 0 to 255."""
_PARTS, _LANES = 128, 128
"""Each picture is summed in so many parts, by groups of so many lanes."""


@functools.lru_cache(64)
def plane_shapes(shapes: tuple[tuple[int, ...], ...]) -> tuple[tuple[int, ...], ...]:
    pyramids = [level_shapes(shape, STEP, 16 * OCTAVE) for shape in shapes]
    levels = max(map(len, pyramids))
    return tuple(plane for each in pyramids for plane in each + [(0, 0)] * (levels - len(each)))


def level_count(planes: Any) -> Any:
    return (len(planes) - 1) // 2


def level_scale(planes: Any, plane: Any) -> Any:
    """Return how many of its picture's pixels a plane's pixel is wide and high."""
    base = plane - plane % level_count(planes)
    return (
        np.float32(planes[base, WIDTH]) / np.float32(planes[plane, WIDTH]),
        np.float32(planes[base, HEIGHT]) / np.float32(planes[plane, HEIGHT]),
    )


def to_picture(x: Any, y: Any, scale: Any) -> Any:
    return (x + 0.5) * scale[0] - 0.5, (y + 0.5) * scale[1] - 0.5


def to_level(x: Any, y: Any, scale: Any) -> Any:
    return (x + 0.5) / scale[0] - 0.5, (y + 0.5) / scale[1] - 0.5


def _part(planes: Any, picture: Any, part: Any) -> Any:
    """Return where a picture starts in the vector, and the range of a part within the picture."""
    plane = picture * level_count(planes)
    size = planes[plane, HEIGHT] * planes[plane, WIDTH]
    return planes[plane, START], size * part // _PARTS, size * (part + 1) // _PARTS


def _finite_mean(pixels: Any, start: Any, stop: Any, centre: Any, turns: Any) -> Any:
    """Return the mean of the finite pixels or of their distances from `centre`, and a count."""
    totals, counts = shared(_LANES, np.float32), shared(_LANES, np.float32)
    for lane in parallel(range(_LANES)):
        totals[lane], counts[lane] = 0, 0
    for first in range(start, stop, _LANES * len(turns)):
        for lane in parallel(range(min(_LANES, stop - first))):
            total, known = totals[lane], counts[lane]
            for turn in turns:
                at, exists = index_in_turn(first + lane, turn, _LANES, stop)
                value = pixels[at] if centre is None else abs(pixels[at] - centre)
                total += np.where(np.isfinite(value) & exists, value, 0)
                known += np.float32(np.isfinite(value) & exists)
            totals[lane], counts[lane] = total, known
    count = combined(counts, np.add)
    return combined(totals, np.add) / max(count, 1), count


def _copy_brightness(
    samples: Any, channels: Any, pixels: Any, base: Any, start: Any, stop: Any
) -> None:
    for i in parallel(range(start, stop)):
        pixels[base + i] = np.float32(samples[i]) if channels == 1 else luma(samples, channels * i)


@unchecked_kernel
def _load(
    moving: In, fixed: In, planes: In, pixels: InOut, summaries: Out, channels: Const, turns: Const
) -> None:
    """Make both pictures grey, and give each part's known pixels, mean and mean deviation."""
    for group in groups(2 * _PARTS):
        picture, part = divmod(group.index, _PARTS)
        base, start, stop = _part(planes, picture, part)
        if picture == 0:
            _copy_brightness(moving, channels[0], pixels, base, start, stop)
        else:
            _copy_brightness(fixed, channels[1], pixels, base, start, stop)
        mean, count = _finite_mean(pixels, base + start, base + stop, None, turns)
        deviation = _finite_mean(pixels, base + start, base + stop, mean, turns)[0]
        summaries[picture, part, 0], summaries[picture, part, 1] = count, mean
        summaries[picture, part, 2] = deviation


def _mean_and_deviation(summaries: Any, picture: Any) -> Any:
    """Combine the parts. The mean absolute deviation is estimated, which saves a pass."""
    sums = np.float32(0), np.float32(0)
    for part in range(_PARTS):
        count = summaries[picture, part, 0]
        sums = add_two(sums, (count, count * summaries[picture, part, 1]))
    mean, total = sums[1] / sums[0], np.float32(0)
    for part in range(_PARTS):
        within, between = summaries[picture, part, 2], abs(summaries[picture, part, 1] - mean)
        total += summaries[picture, part, 0] * (max(within, between) + min(within, between) / 4)
    return mean, total / sums[0]


@unchecked_kernel
def _standardise(pixels: InOut, planes: In, summaries: In) -> None:
    """Leave whole grey levels that depend on neither a picture's units nor its exposure.

    A standard deviation would not do: a few hot pixels of a 16-bit camera outweigh all the rest.
    """
    for group in groups(2 * _PARTS):
        picture, part = divmod(group.index, _PARTS)
        base, start, stop = _part(planes, picture, part)
        mean, deviation = _mean_and_deviation(summaries, picture)
        gain = _DEVIATION / deviation
        for i in parallel(range(base + start, base + stop)):
            level = np.rint((pixels[i] - mean) * gain)
            pixels[i] = np.where(np.isfinite(level), level, 0)


def standardised_pyramids(pictures: Sequence[Array], planes: Array, host_planes: Any) -> Array:
    """Return the vector of pixels for a table of planes that has the `plane_shapes`."""
    pixels = blank(planes, (int(host_planes[-1, START]),), np.float32)
    summaries = blank(planes, (2, _PARTS, 3), np.float32)
    channels = tuple(math.prod(picture.shape[2:]) for picture in pictures)
    samples = (picture.reshape(-1) for picture in pictures)
    _load(*samples, planes, pixels, summaries, channels, turns_on(planes.device))
    _standardise(pixels, planes, summaries)
    shrink_levels(pixels, planes, host_planes, level_count(host_planes), STEP, OCTAVE, centred=True)
    return pixels
