"""From two photographs to the transform between them, with no wait for the host."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import positive_number, whole_number
from .._array import Array, cells
from .._array.creation import as_arrays, asarray, full
from .._array.replays import Replayer
from .._kernel.vocabulary import In, Out, parallel
from .._numpy.common import blank, unchecked_kernel
from ..random._generator import RngLike
from ._alignment import align_matches
from ._binary_descriptor import WORDS, sampling_pattern
from ._corner_matching import MOST_SLOTS, list_matches, match_corners, search_shape
from ._homography import blank_fit, draw_seed, fit_robustly
from ._inputs import picture
from ._peaks import FIRST_SLOT, FIRST_TILE
from ._refit import FEWEST_INLIERS, refit
from ._scale_pyramids import STEP, plane_shapes, standardised_pyramids
from ._spread_features import describe_views, lay_out_tiles, pick_corners, tilted_views

_THRESHOLD = 3.0
_WORKING_PIXELS = 1_100_000
"""A larger picture is searched from the first level that has no more pixels than this."""
_PATCH_LANES = 32
_VIEWS = tilted_views(2.0, 6)

_replayer = Replayer()


class _Stage(NamedTuple):
    """One attempt. It runs only if those before it have found too few inliers."""

    features: int
    """As a multiple of `max_features`."""
    levels: int | None
    """How many are searched from the working size down, or None for those of every size."""
    fast_threshold: float
    views: int
    max_ratio: float
    samples: int


_STAGES = (
    _Stage(1, 8, 20, 1, 0.85, 1024),
    _Stage(5, None, 7, 1, 0.8, 32768),
    _Stage(1, 10, 14, len(_VIEWS), 0.85, 32768),
)


class _Plan(NamedTuple):
    tables: NDArray[np.int64]
    """A table of planes for each stage."""
    totals: list[tuple[int, int, int]]
    """Each stage's tiles, slots of the moving picture, and slots of both."""
    pixel_size: float
    """Of the fixed picture's working level."""
    enough: int
    """So many inliers end the search."""


@functools.lru_cache(64)
def _plan(picture_shapes: tuple[tuple[int, ...], ...], features: int) -> _Plan | None:
    """Choose the levels that each stage searches. None means that a picture is too small."""
    shapes = plane_shapes(picture_shapes)
    levels = len(shapes) // 2
    areas = [
        [math.prod(shape) for shape in shapes[i * levels :][:levels] if all(shape)]
        for i in range(2)
    ]
    if not all(areas):
        return None
    working = [min(sum(area > _WORKING_PIXELS for area in each), len(each) - 1) for each in areas]
    tables = []
    for stage in _STAGES:
        searched = []
        for i, each in enumerate(areas):
            # A small picture may be a cut from the large one, which must then show as much detail.
            first = working[i] if stage.levels else min(working)
            stop = min(first + (stage.levels or levels), len(each))
            searched.append(range(i * levels + first, i * levels + stop))
        tables.append(lay_out_tiles(shapes, searched, stage.features * features))
    totals = [
        (int(table[-1, FIRST_TILE]), int(table[levels, FIRST_SLOT]), int(table[-1, FIRST_SLOT]))
        for table in tables
    ]
    _, sources, slots = totals[0]
    enough = max(min(sources, slots - sources) // 20, 4 * FEWEST_INLIERS)
    return _Plan(np.stack(tables), totals, STEP ** working[1], enough)


@unchecked_kernel
def _choose_best(matrices: In, inliers: In, matrix: Out, count: Out) -> None:
    for i in parallel(range(9)):
        best = 0
        for stage in range(1, len(inliers)):
            best = stage if inliers[stage] > inliers[best] else best
        matrix[i // 3, i % 3] = matrices[best, i]
        if i == 0:
            count[0] = inliers[best]


class _Workspace(NamedTuple):
    """The arrays that all stages use in turn."""

    corners: Array
    xy: Array
    nearest: Array
    claims: Array
    pairs: Array
    count: Array  # type: ignore[assignment]
    points: Array
    refined: Array

    @classmethod
    def for_plan(cls, plan: _Plan, like: Array) -> _Workspace:
        _, sources, slots = map(max, zip(*plan.totals, strict=True))
        return cls(
            corners=blank(like, (3, slots), np.int32),
            xy=blank(like, (2, slots), np.float32),
            nearest=blank(like, (sources,), np.int32),
            claims=blank(like, (slots,), np.int32),
            pairs=blank(like, (2, sources), np.int32),
            count=blank(like, (1,), np.int32),
            points=blank(like, (4, sources), np.float32),
            refined=blank(like, (4, sources), np.float32),
        )


def _search(
    pictures: list[Array], plan: _Plan, threshold: float, samples: int | None, seed: Array
) -> tuple[Array, Array]:
    """Launch all stages, and return the matrix that has the most inliers, and their number."""
    tables, pattern, views, no_cost = (
        asarray(each, device=seed.device)
        for each in (plan.tables, sampling_pattern(), _VIEWS, np.zeros(1, np.float32))
    )
    pixels = standardised_pyramids(pictures, tables[0], plan.tables[0])
    corners, xy, nearest, claims, pairs, count, points, refined = _Workspace.for_plan(plan, seed)
    matrices = blank(seed, (len(_STAGES), 9), np.float32)
    inliers = blank(seed, (len(_STAGES),), np.int64)
    rough, rough_threshold = blank_fit(points), max(threshold, _THRESHOLD * plan.pixel_size)
    is_gpu, active = seed.device.is_gpu, blank(seed, (1,), np.int64)
    lanes = _PATCH_LANES if is_gpu else 1
    for index, stage in enumerate(_STAGES):
        planes, (tiles, sources, slots) = tables[index], plan.totals[index]
        words, tries = blank(seed, (stage.views, WORDS, slots), np.uint32), samples or stage.samples
        pick_corners(
            pixels, planes, inliers, corners, xy, claims, active, tiles, index, plan.enough,
            stage.fast_threshold, is_gpu,
        )  # fmt: skip
        describe_views(pixels, planes, corners, active, views, pattern, words, is_gpu)
        match_corners(
            planes, corners, active, xy, words, nearest, claims, sources, stage.max_ratio,
            *search_shape(is_gpu),
        )  # fmt: skip
        list_matches(corners, active, xy, nearest, claims, pairs, points, count, sources)
        fit_robustly(points, count, seed, rough, rough_threshold, tries)
        align_matches(pixels, planes, pairs, count, rough.matrix, points, refined, lanes)
        refit(
            refined, count, rough.matrix, no_cost, matrices[index:], rough.mask, inliers[index:],
            threshold, 0.0, tries, True,
        )  # fmt: skip
    matrix, inlier_count = blank(seed, (3, 3), np.float32), blank(seed, (1,), np.int64)
    _choose_best(matrices, inliers, matrix, inlier_count)
    return matrix, inlier_count[0]


def register(
    moving: ArrayLike,
    fixed: ArrayLike,
    *,
    max_features: int = 2000,
    threshold: float | None = None,
    iterations: int | None = None,
    rng: RngLike = 0,
) -> tuple[Array, Array]:
    """Find the homography between two pictures of one scene, with no wait for the host.

    ORB features from all over the pictures are matched, and RANSAC finds a rough model. Each match
    is then refined to a fraction of a pixel by aligning its patches, and the model is fitted to
    those that agree. If few do, it tries again with five times the features at every scale, and
    then with features as seen from the side. The device itself skips what is not needed.

    Parameters
    ----------
    moving, fixed : array_like of shape (H, W), (H, W, 3) or (H, W, 4)
        They may differ in size, dtype, units and exposure. NaN counts as the mean brightness.
    max_features : int
        For each picture, in the first attempt.
    threshold : float, optional
        An inlier lands nearer than this to its target, in pixels of `fixed`. The default is 3
        pixels at the size at which `fixed` is searched, which is at most 1.1 megapixels.
    iterations : int, optional
        RANSAC's samples in each attempt. By default 1,024 in the first and 32,768 in the others.
    rng : seed or Generator
        As for `find_homography`.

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
    most = whole_number("register", "max_features", max_features, FEWEST_INLIERS)
    if threshold is not None:
        threshold = positive_number("register", "threshold", threshold)
    if iterations is not None:
        iterations = whole_number("register", "iterations", iterations, 1)
    plan = _plan(tuple(image.shape[:2] for image in images), most)
    if plan is None:
        return full((3, 3), np.nan, np.float32, device=device), full((), 0, device=device)
    if any(slots > MOST_SLOTS for _, _, slots in plan.totals):
        raise ValueError(f"register: max_features={most} is more than it can match; try 20000")
    threshold = threshold or _THRESHOLD * plan.pixel_size
    # The default seed is drawn among the launches. Any other may change, and so is an input.
    seeds = [] if type(rng) is int and rng == 0 else [draw_seed(rng, images[0].device)]

    def search() -> tuple[Array, Array]:
        seed = seeds[0] if seeds else draw_seed(0, images[0].device)
        return _search(images, plan, threshold, iterations, seed)

    cells.compute_now(images)
    return _replayer.run((most, threshold, iterations), [*images, *seeds], search)
