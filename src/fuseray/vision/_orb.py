"""ORB: FAST corners on a pyramid, ranked by Harris's response, with steered binary descriptors."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import whole_number
from .._array import Array
from .._array.creation import asarray
from .._kernel.vocabulary import Const, In, Out, groups, parallel, shared
from .._numpy.common import blank, unchecked_kernel
from ._binary_descriptor import (
    EDGE,
    SIDE,
    WORDS,
    blur_patch,
    centroid_angle,
    copy_patch,
    descriptor_word,
    sampling_pattern,
    turned_pattern,
)
from ._corners import fast_score, fast_search, harris_score, unit_check
from ._features import Features
from ._inputs import count_if_scorable, finite_number, grey, picture
from ._lanes import combined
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
    lay_out,
    plane_of,
    unpack,
)
from ._pyramid import PATCH_SIZE, level_shapes, quotas_by_side, shrink_levels

_SEARCH = fast_search(EDGE, non_max=True)
_LANES = 32


def _count_stronger(kept: Any, first: Any, count: Any, key: Any) -> Any:
    stronger, share = shared(_LANES, np.int32), (count + _LANES - 1) // _LANES
    for lane in parallel(range(_LANES)):
        ahead = np.int32(0)
        for rival in range(lane * share, min((lane + 1) * share, count)):
            ahead += kept[first + rival] < key
        stronger[lane] = ahead
    return combined(stronger, np.add)


@unchecked_kernel
def _describe(
    pixels: In, planes: In, found: In, kept: In, pattern: In, table: Out, words: Out, total: Out,
    factor: np.float32, blur: Const,
) -> None:  # fmt: skip
    """Give each kept corner its place in the order, its orientation and its descriptor."""
    for group in groups(len(kept)):
        level = plane_of(planes, FIRST_SLOT, group.index)
        first, count = planes[level, FIRST_SLOT], kept_count(planes, found, level)
        earlier, features, scale = 0, 0, np.float32(1)
        for other in range(len(planes) - 1):
            features += kept_count(planes, found, other)
            if other < level:
                earlier, scale = features, scale * factor
        if group.index == 0:
            total[0] = features
        if group.index >= first + count:
            continue

        key, width = kept[group.index], planes[level, WIDTH]
        x, y, score = unpack(key, width)
        slot, patch = (
            earlier + _count_stronger(kept, first, count, key),
            shared(SIDE * SIDE, np.float32),
        )
        copy_patch(patch, pixels, planes[level, START] + y * width + x, width)
        angle = centroid_angle(patch, False)
        if blur:
            blur_patch(patch)
        points = turned_pattern(pattern, angle)
        for word in parallel(range(WORDS)):
            words[slot, word] = descriptor_word(patch, points, word)
            if word == 0:
                table[0, slot] = np.floor(np.float32(x) * scale + 0.5)
                table[1, slot] = np.floor(np.float32(y) * scale + 0.5)
                table[2, slot], table[3, slot], table[4, slot] = score, angle, PATCH_SIZE * scale


@functools.lru_cache(64)
def _lay_out_levels(
    shape: tuple[int, ...], factor: float, levels: int, features: int
) -> NDArray[np.int64]:
    shapes = level_shapes(shape, factor, levels)
    return lay_out(shapes, _SEARCH, quotas_by_side(features, factor, len(shapes)))


def _find_and_describe(
    image: Array, features: int, threshold: float, factor: float, levels: int, blur: bool
) -> tuple[Array, Array, Array | None]:
    """Return the five rows of `Features`, the descriptors, and how many of those are in use."""
    host_planes = _lay_out_levels(image.shape, factor, levels, features)
    size, tiles, room, slots = host_planes[-1, [START, FIRST_TILE, FIRST_KEY, FIRST_SLOT]].tolist()
    table, words = blank(image, (5, slots), np.float32), blank(image, (slots, WORDS), np.uint32)
    if not slots:
        return table, words, None
    pixels, planes = blank(image, (size,), np.float32), asarray(host_planes, device=image.device)
    pixels[: image.size].reshape(image.shape)[...] = image
    shrink_levels(pixels, planes, host_planes, len(host_planes) - 1, factor, 1, centred=False)
    keys, kept = blank(pixels, (room,), np.uint64), blank(pixels, (slots,), np.uint64)
    found = asarray(np.zeros(len(host_planes), np.int32), device=pixels.device)
    find_peaks(
        pixels, planes, keys, found, tiles, _SEARCH.before, _SEARCH.after,
        ABOVE_ZERO, threshold, 9, True, fast_score, harris_score,
    )  # fmt: skip
    keep_strongest(keys, planes, found, kept)
    total = blank(pixels, (1,), np.int32)
    _describe(pixels, planes, found, kept, sampling_pattern(), table, words, total, factor, blur)
    return table, words, total[0]


def orb(
    image: ArrayLike,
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
    table, words, total = _find_and_describe(pixels, most, threshold, factor, levels, bool(blur))
    if total is not None:
        count = count_if_scorable("orb", image.dtype, pixels, (1e-7, 4e8), total)
        table, words = table[:, :count].copy(), words[:count].copy()
    if not len(words) and (check := unit_check("orb", image, pixels, "fast_threshold", threshold)):
        check()
    return Features._of_table(table), words
