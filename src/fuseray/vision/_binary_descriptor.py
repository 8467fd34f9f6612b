"""ORB's orientation and 256 comparisons, of a square patch in a group's shared memory."""

from __future__ import annotations

import functools
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernel.vocabulary import fma, parallel, private, shared
from ._corners import gaussian_window
from ._lanes import add_two, combined
from ._pyramid import PATCH_SIZE

_BITS, WORDS = 256, 8
_TAPS = tuple(gaussian_window(2.0, 4)[4:])
_REACH = 18
"""No point of the pattern is rounded to a place farther than this from the corner."""
EDGE = _REACH + len(_TAPS) - 1
SIDE = 2 * EDGE + 1
_BLURRED = (2 * _REACH + 1) * SIDE
_LANES = 32
_ALL_ROWS = tuple(range(PATCH_SIZE))


@functools.cache
def sampling_pattern() -> NDArray[np.float32]:
    """Return rows of x and y: the first points of all pairs, then the second ones."""
    text = (files(__package__) / "orb_pattern.txt").read_text()
    pairs = np.array(text.split(), np.float32).reshape(_BITS, 2, 2)
    return np.ascontiguousarray(pairs.transpose(2, 1, 0).reshape(2, -1))


def copy_patch(patch: Any, pixels: Any, centre: Any, width: Any) -> None:
    corner = centre - EDGE * width - EDGE
    for row in parallel(range(SIDE)):
        for column in range(SIDE):
            patch[row * SIDE + column] = pixels[corner + row * width + column]


def _in_row(patch: Any, dy: Any, lane: Any, is_round: Any) -> Any:
    half = PATCH_SIZE // 2
    value = patch[(EDGE + dy) * SIDE + EDGE - half + lane]
    if is_round:
        value *= np.float32(np.int32(lane - half) ** 2 <= np.int32(half * half - dy * dy))
    return value


def centroid_angle(patch: Any, is_round: Any, is_gpu: Any = False) -> Any:
    """Return the direction of the brightness's centroid, in a square or in the disc within it."""
    half, rows = PATCH_SIZE // 2, PATCH_SIZE if is_gpu else 1
    across, down = private(range(_LANES), np.float32), private(range(_LANES), np.float32)
    moments = shared(_LANES, (np.float32, np.float32))
    for lane in parallel(range(_LANES)):
        across[lane], down[lane] = 0, 0
    # The CPU takes a row as a vector. A GPU would wait after each, and so takes all in one loop.
    for first in range(-half, half + 1, rows):
        for lane in parallel(range(_LANES)):
            for row in _ALL_ROWS if is_gpu else (0,):
                value = _in_row(patch, first + row, lane, is_round)
                across[lane] += value
                down[lane] += np.float32(first + row) * value
    for lane in parallel(range(_LANES)):
        if lane < PATCH_SIZE:
            moments[lane] = np.float32(lane - half) * across[lane], down[lane]
        else:
            moments[lane] = 0, 0
    moment_x, moment_y = combined(moments, add_two)
    return np.arctan2(moment_y, moment_x)


def _blur(values: Any, at: Any, step: Any) -> Any:
    near = fma(_TAPS[1], values[at - step] + values[at + step], _TAPS[0] * values[at])
    middle = fma(_TAPS[2], values[at - 2 * step] + values[at + 2 * step], near)
    far = fma(_TAPS[3], values[at - 3 * step] + values[at + 3 * step], middle)
    return fma(_TAPS[4], values[at - 4 * step] + values[at + 4 * step], far)


def blur_patch(patch: Any) -> None:
    """Blur as far as the pattern reaches. Patches have far fewer pixels than whole levels."""
    halfway, rim = shared(_BLURRED, np.float32), EDGE - _REACH
    for i in parallel(range(_BLURRED)):
        halfway[i] = _blur(patch, i + rim * SIDE, SIDE)
    for i in parallel(range(rim, _BLURRED - rim)):
        patch[i + rim * SIDE] = _blur(halfway, i, 1)


def _offset(value: Any) -> Any:
    """Round halves away from zero. NaN, from a NaN pixel, must stay inside the patch too."""
    return np.int32(np.fmin(np.fmax(value + np.copysign(0.5, value), -_REACH), _REACH))


def turned_pattern(pattern: Any, angle: Any) -> Any:
    """Return a shared array with the place in the patch of each of the pattern's points."""
    cos, sin, points = np.cos(angle), np.sin(angle), shared(2 * _BITS, np.int32)
    for i in parallel(range(2 * _BITS)):
        dx, dy = pattern[0, i], pattern[1, i]
        turned = _offset(dx * sin + dy * cos) * SIDE + _offset(dx * cos - dy * sin)
        points[i] = EDGE * SIDE + EDGE + turned
    return points


def descriptor_word(patch: Any, points: Any, word: Any) -> Any:
    bits = np.uint32(0)
    for bit in range(32):
        pair = 32 * word + bit
        is_darker = patch[points[pair]] < patch[points[_BITS + pair]]
        bits |= np.uint32(is_darker) << np.uint32(bit)
    return bits
