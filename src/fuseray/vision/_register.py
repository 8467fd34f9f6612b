"""From two photographs to the transform between them, with no wait for the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._arguments import positive_number, whole_number
from .._array import Array, cells
from .._array.creation import as_arrays, asarray, full
from .._array.operators import select
from .._kernel.vocabulary import In, Out, group_scan, groups, parallel, private
from .._numpy import ufuncs
from .._numpy.common import blank, unchecked_kernel
from ._alignment import align_matches, level_scale
from ._homography import fit_again, fit_robustly
from ._inputs import grey, picture
from ._matching import choose_matches, differing_bits
from ._orb import describe_images

_DEVIATION = 54
"""The mean absolute deviation to which pictures are scaled: that of a lively one from 0 to 255."""
_FAST_THRESHOLD, _SCALE_FACTOR, _LEVELS = 20, 1.2, 8
_MAX_RATIO = 0.9
_FEWEST_INLIERS = 8
_BATCH = 1024


def _standardised(image: Array) -> Array:
    """Return whole grey levels that depend on neither the picture's units nor its exposure.

    A standard deviation would not do: a few hot pixels of a 16-bit camera outweigh all the rest.
    """
    pixels = grey(image)
    if image.dtype.kind == "f":
        is_known = ufuncs.isfinite(pixels)
        centred = select(is_known, pixels - pixels.mean(where=is_known), 0)
    else:
        centred = pixels - pixels.mean()
    return ufuncs.rint(centred * (_DEVIATION / abs(centred).mean()))


@unchecked_kernel
def _list_matches(
    planes: In,
    places: In,
    features: In,
    nearest: In,
    is_match: In,
    pairs: Out,
    points: Out,
    count: Out,
    levels: int,
) -> None:
    """List the planes and positions of the matches in order. The second image's slots come last."""
    for _ in groups(1):
        # Slots that hold no feature, or have none to be matched with, hold anything.
        length, listed = features[0] if features[1] > 1 else 0, 0
        ends = private(range(_BATCH), np.int32)
        for start in range(0, length, _BATCH):
            for i in parallel(range(_BATCH)):
                ends[i] = start + i < length and is_match[start + i]
            added = group_scan(ends, ufuncs.add)
            for i in parallel(range(_BATCH)):
                if start + i < length and is_match[start + i]:
                    column = listed + ends[i] - 1
                    for side in range(2):
                        slot = len(nearest) + nearest[start + i] if side else start + i
                        across, down = level_scale(planes, places[0, slot], levels)
                        pairs[side, column] = places[0, slot]
                        points[2 * side, column] = np.float32(places[1, slot]) * across
                        points[2 * side + 1, column] = np.float32(places[2, slot]) * down
            listed += added
        count[0] = listed


def register(
    moving: Any,
    fixed: Any,
    *,
    max_features: int = 2000,
    threshold: float = 3.0,
    iterations: int = 4096,
    rng: Any = 0,
) -> tuple[Array, Array]:
    """Find the homography between two pictures of one scene, with no wait for the host.

    ORB features are matched and RANSAC finds a rough model. Each match is then refined to a
    fraction of a pixel by aligning its patches, and the model is fitted to those that agree.

    Parameters
    ----------
    moving, fixed : array_like of shape (H, W), (H, W, 3) or (H, W, 4)
        They may differ in size, dtype, units and exposure. NaN counts as the mean brightness.
    max_features : int
        For each picture.
    threshold, iterations, rng
        As for `find_homography`. The threshold is in pixels of `fixed`.

    Returns
    -------
    matrix : float32 Array of shape (3, 3)
        It takes (x, y, 1) in `moving` to `fixed`, and is NaN if no transform is found.
    inlier_count : 0-d int64 Array
        How many matches agree with it. It is 0 if no transform is found.

    Examples
    --------
    >>> scene = fr.random.default_rng(0).random((200, 200))
    >>> matrix, inliers = register(scene[20:, 30:], scene)
    >>> matrix[:2, 2].round().tolist(), bool(inliers > 100)
    ([30.0, 20.0], True)
    """
    images = [picture("register", each) for each in as_arrays(moving, fixed)]
    device = cells.common_device(images)
    most = whole_number("register", "max_features", max_features, _FEWEST_INLIERS)
    threshold = positive_number("register", "threshold", threshold)
    iterations = whole_number("register", "iterations", iterations, 1)
    nothing = full((3, 3), np.nan, np.float32, device=device), full((), 0, device=device)
    if not all(image.size for image in images):
        return nothing
    found = describe_images(
        [_standardised(image) for image in images],
        most, _FAST_THRESHOLD, _SCALE_FACTOR, _LEVELS, blur=True,
    )  # fmt: skip
    ours, theirs = (found.words[:, found.slots(image)] for image in range(2))
    if not ours.size or not theirs.size:
        return nothing
    counts = found.counts[:1], found.counts[1:]
    nearest, _, is_match = choose_matches(
        ours, theirs, differing_bits, np.int32, True, _MAX_RATIO, counts
    )

    pixels, planes, _, levels = found.pyramids
    pairs, count = blank(pixels, (2, len(nearest)), np.int32), blank(pixels, (1,), np.int32)
    points, refined = (blank(pixels, (4, len(nearest)), np.float32) for _ in range(2))
    _list_matches(
        planes, found.places, found.counts, nearest, is_match, pairs, points, count, levels
    )
    rough = fit_robustly(points, count, "ransac", threshold, iterations, rng).matrix
    align_matches(pixels, planes, pairs, count, rough, points, refined, levels)
    costs = asarray(np.zeros(1, np.float32), device=device)
    fit = fit_again(refined, count, rough, costs, threshold, iterations, fewest=_FEWEST_INLIERS)
    return fit.matrix.reshape(3, 3), fit.inliers[0]
