"""ORB: FAST corners on a pyramid, ranked by Harris's response, with steered binary descriptors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments import whole_number
from .._array import Array
from .._array.creation import asarray
from .._kernel.vocabulary import Const, In, Out, fma, groups, local, parallel, private, shared
from .._numpy.common import blank, unchecked_kernel
from ._corners import fast_score, fast_search, gaussian_window, unit_check
from ._features import Features
from ._inputs import finite_number, grey, picture
from ._lanes import add_three, combined
from ._peaks import (
    ABOVE_ZERO,
    FIRST_KEY,
    FIRST_SLOT,
    FIRST_TILE,
    START,
    WIDTH,
    find_peaks,
    keep_strongest,
    kept_count,
    plane_of,
    unpack,
)
from ._pyramid import PATCH_SIZE, Pyramids, build_pyramids

_BITS, _WORDS = 256, 8
_TAPS = tuple(gaussian_window(2.0, 4)[4:])
_REACH = 18
"""No point of the pattern is rounded to a place farther than this from the corner."""
_EDGE = _REACH + len(_TAPS) - 1
_SIDE = 2 * _EDGE + 1
_BLURRED = (2 * _REACH + 1) * _SIDE
_SEARCH = fast_search(_EDGE, non_max=True)
_LANES = 32
_BLOCK = tuple(range(-3, 4))


class Described(NamedTuple):
    """The features of several images. Those of one fill its slots from the start, in order."""

    pyramids: Pyramids
    table: Array
    """The five rows of `Features`."""
    places: Array
    """Rows with each feature's plane, and its column and row there."""
    words: Array
    """A column of 8 words for each feature."""
    counts: Array
    """For each image that has slots, how many are filled."""

    def slots(self, image: int) -> slice:
        firsts = self.pyramids.host_planes[:: self.pyramids.levels, FIRST_SLOT]
        return slice(int(firsts[image]), int(firsts[image + 1]))


@functools.cache
def _pattern() -> NDArray[np.float32]:
    """Return rows of x and y: the first points of all pairs, then the second ones."""
    text = (files(__package__) / "orb_pattern.txt").read_text()
    pairs = np.array(text.split(), np.float32).reshape(_BITS, 2, 2)
    return np.ascontiguousarray(pairs.transpose(2, 1, 0).reshape(2, -1))


def _with_gradient(sums: Any, pixels: Any, at: Any, width: Any) -> Any:
    across, down = pixels[at + 1] - pixels[at - 1], pixels[at + width] - pixels[at - width]
    return fma(across, across, sums[0]), fma(across, down, sums[1]), fma(down, down, sums[2])


def _harris_score(pixels: Any, at: Any, width: Any) -> Any:
    # An eighth column, which is not used, fills a vector.
    columns = local(len(_BLOCK) + 1, (np.float32, np.float32, np.float32))
    for column in range(len(_BLOCK) + 1):
        sums = np.float32(0), np.float32(0), np.float32(0)
        for row in _BLOCK:
            sums = _with_gradient(sums, pixels, at + row * width + _BLOCK[0] + column, width)
        columns[column] = sums
    xx, xy, yy = columns[0]
    for other in range(1, len(_BLOCK)):
        xx, xy, yy = add_three((xx, xy, yy), columns[other])
    return (xx * yy - xy * xy - 0.04 * (xx + yy) ** 2) * 1e-12


def _blur(values: Any, at: Any, step: Any) -> Any:
    near = fma(_TAPS[1], values[at - step] + values[at + step], _TAPS[0] * values[at])
    middle = fma(_TAPS[2], values[at - 2 * step] + values[at + 2 * step], near)
    far = fma(_TAPS[3], values[at - 3 * step] + values[at + 3 * step], middle)
    return fma(_TAPS[4], values[at - 4 * step] + values[at + 4 * step], far)


def _offset(value: Any) -> Any:
    """Round halves away from zero. NaN, from a NaN pixel, must stay inside the patch too."""
    return np.int32(np.fmin(np.fmax(value + np.copysign(0.5, value), -_REACH), _REACH))


@unchecked_kernel
def _describe(
    pixels: In,
    planes: In,
    found: In,
    kept: In,
    pattern: In,
    table: Out,
    places: Out,
    words: Out,
    counts: Out,
    levels: int,
    factor: np.float32,
    blur: Const,
) -> None:
    """Give each kept corner its place in the order, its orientation and its descriptor."""
    for group in groups(len(kept)):
        plane = plane_of(planes, FIRST_SLOT, group.index)
        image, level = divmod(plane, levels)
        first, count = planes[plane, FIRST_SLOT], kept_count(planes, found, plane)
        earlier, total, scale = 0, 0, np.float32(1)
        for other in range(levels):
            total += kept_count(planes, found, image * levels + other)
            if other < level:
                earlier, scale = total, scale * factor
        image_start = planes[image * levels, FIRST_SLOT]
        if group.index == image_start:
            counts[image] = total
        if group.index >= first + count:
            continue

        key, width = kept[group.index], planes[plane, WIDTH]
        x, y, score = unpack(key, width)
        corner = planes[plane, START] + (y - _EDGE) * width + x - _EDGE
        patch = shared(_SIDE * _SIDE, np.float32)
        for row in parallel(range(_SIDE)):
            for column in range(_SIDE):
                patch[row * _SIDE + column] = pixels[corner + row * width + column]

        # Each lane counts some of the stronger corners, and sums a column of the patch.
        stronger = private(range(_LANES), np.int32)
        across, down = private(range(_LANES), np.float32), private(range(_LANES), np.float32)
        sums = shared(_LANES, (np.int32, np.float32, np.float32))
        share, half = (count + _LANES - 1) // _LANES, PATCH_SIZE // 2
        for lane in parallel(range(_LANES)):
            ahead = np.int32(0)
            for rival in range(lane * share, min((lane + 1) * share, count)):
                ahead += kept[first + rival] < key
            stronger[lane], across[lane], down[lane] = ahead, 0, 0
        for dy in range(-half, half + 1):
            for lane in parallel(range(_LANES)):
                value = patch[(_EDGE + dy) * _SIDE + _EDGE - half + lane]
                across[lane] += value
                down[lane] += np.float32(dy) * value
        for lane in parallel(range(_LANES)):
            moments = np.float32(lane - half) * across[lane], down[lane]
            if lane < PATCH_SIZE:
                sums[lane] = stronger[lane], moments[0], moments[1]
            else:
                sums[lane] = stronger[lane], 0, 0
        rank, moment_x, moment_y = combined(sums, add_three)
        slot, angle = image_start + earlier + rank, np.arctan2(moment_y, moment_x)

        if blur:
            # Only the patches are blurred, which are far fewer pixels than the levels have.
            halfway, rim = shared(_BLURRED, np.float32), _EDGE - _REACH
            for i in parallel(range(_BLURRED)):
                halfway[i] = _blur(patch, i + rim * _SIDE, _SIDE)
            for i in parallel(range(rim, _BLURRED - rim)):
                patch[i + rim * _SIDE] = _blur(halfway, i, 1)
        cos, sin, points = np.cos(angle), np.sin(angle), shared(2 * _BITS, np.int32)
        for i in parallel(range(2 * _BITS)):
            dx, dy_ = pattern[0, i], pattern[1, i]
            turned = _offset(dx * sin + dy_ * cos) * _SIDE + _offset(dx * cos - dy_ * sin)
            points[i] = _EDGE * _SIDE + _EDGE + turned
        for word in parallel(range(_WORDS)):
            bits = np.uint32(0)
            for bit in range(32):
                pair = 32 * word + bit
                is_darker = patch[points[pair]] < patch[points[_BITS + pair]]
                bits |= np.uint32(is_darker) << np.uint32(bit)
            words[word, slot] = bits
            if word == 0:
                table[0, slot] = np.floor(np.float32(x) * scale + 0.5)
                table[1, slot] = np.floor(np.float32(y) * scale + 0.5)
                table[2, slot], table[3, slot], table[4, slot] = score, angle, PATCH_SIZE * scale
                places[0, slot], places[1, slot], places[2, slot] = plane, x, y


def describe_images(
    images: Sequence[Array], features: int, threshold: float, factor: float, levels: int, blur: bool
) -> Described:
    """Run ORB on several grey images together, with no wait for the host."""
    pyramids = build_pyramids(images, factor, levels, features, _SEARCH)
    pixels, planes, host_planes, levels = pyramids
    tiles, room, slots = host_planes[-1, [FIRST_TILE, FIRST_KEY, FIRST_SLOT]].tolist()
    table, places = blank(pixels, (5, slots), np.float32), blank(pixels, (3, slots), np.int32)
    words = blank(pixels, (_WORDS, slots), np.uint32)
    counts = blank(pixels, (len(images),), np.int32)
    if slots:
        keys, kept = blank(pixels, (room,), np.uint64), blank(pixels, (slots,), np.uint64)
        found = asarray(np.zeros(len(host_planes), np.int32), device=pixels.device)
        find_peaks(
            pixels, planes, keys, found, tiles, _SEARCH.before, _SEARCH.after,
            ABOVE_ZERO, threshold, 9, True, fast_score, _harris_score,
        )  # fmt: skip
        keep_strongest(keys, planes, found, kept)
        _describe(
            pixels, planes, found, kept, _pattern(), table, places, words, counts,
            levels, factor, blur,
        )  # fmt: skip
    return Described(pyramids, table, places, words, counts)


def orb(
    image: Any,
    max_features: int = 400,
    *,
    fast_threshold: float = 20,
    scale_factor: float = 1.5,
    levels: int = 4,
    blur: bool = False,
) -> tuple[Features, Array]:
    """Find and describe the oriented corners of Rublee, Rabaud, Konolige and Bradski.

    The host waits once, for the number of features, which is the descriptors' first axis.

    Parameters
    ----------
    image : array_like of shape (H, W), (H, W, 3) or (H, W, 4)
    max_features : int
        It is shared among the levels in proportion to their sides, and each keeps its strongest.
    fast_threshold : float
        In the image's own units. The default suits 0 to 255.
    scale_factor : float
        How many times smaller each level is than the one before.
    levels : int
        At most this many. A level needs a shorter side of `31 * scale_factor` pixels.
    blur : bool
        Compare pixels of the blurred level, which makes descriptors much steadier under noise.

    Returns
    -------
    features : Features
        Level by level, strongest first. Orientations are in radians, clockwise on the screen.
    descriptors : uint32 Array of shape (N, 8)
        256 bits for each feature, to be compared by Hamming distance.

    Examples
    --------
    >>> square = fr.zeros((100, 100), fr.uint8)
    >>> square[30:70, 30:70] = 200
    >>> features, descriptors = orb(square, levels=1)
    >>> len(features), descriptors.shape
    (4, (4, 8))
    """
    image, most = picture("orb", image), whole_number("orb", "max_features", max_features, 1)
    threshold = finite_number("orb", "fast_threshold", fast_threshold, 0)
    if (factor := finite_number("orb", "scale_factor", scale_factor)) <= 1:
        raise ValueError(f"orb: scale_factor must be more than 1, not {factor:g}")
    levels, pixels = whole_number("orb", "levels", levels, 1), grey(image)
    found = describe_images([pixels], most, threshold, factor, levels, bool(blur))
    count = int(found.counts[0]) if found.table.size else 0
    if not count and (check := unit_check("orb", image, pixels, "fast_threshold", threshold)):
        check()
    return Features._of_table(found.table[:, :count].copy()), found.words[:, :count].T.copy()
