"""SIFT and GLOH, which share their keypoints."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import positive_number, whole_number
from .._array import Array
from .._array.gathers import take
from .._numpy import ufuncs
from .._numpy.common import blank
from .._numpy.joining import concatenate
from .._numpy.sorting.selection import flatnonzero
from .._numpy.sorting.sorts import argsort
from ._features import Features
from ._gradient_histograms import DIRECTIONS, GRID, RINGS, Layout, describe, orient, row_lanes
from ._inputs import finite_number, grey, picture, refuse_unit_range
from ._scale_space import MOST_SIGMA, find_extrema, octaves


def _find_and_describe(
    name: str,
    layout: Layout,
    image: Any,
    max_features: int | None,
    layers: int,
    contrast_threshold: float,
    edge_threshold: float,
    sigma: float,
    double_input: bool,
    intensity_scale: float,
) -> tuple[Features, Array]:
    image, layers = picture(name, image), whole_number(name, "layers", layers, 1)
    most = None if max_features is None else whole_number(name, "max_features", max_features, 1)
    threshold = finite_number(name, "contrast_threshold", contrast_threshold, 0)
    edge_ratio = finite_number(name, "edge_threshold", edge_threshold, 1)
    sigma, pixels = positive_number(name, "sigma", sigma), grey(image)
    if sigma > MOST_SIGMA:
        raise ValueError(f"{name}: sigma must be at most {MOST_SIGMA}, not {sigma:g}")
    intensity_scale = positive_number(name, "intensity_scale", intensity_scale)
    tables, lanes = [blank(pixels, (5, 0), np.float32)], row_lanes(pixels.device)
    descriptors = [blank(pixels, (0, layout.length), np.float32)]
    for stack, pixel_size in octaves(pixels, layers, sigma, bool(double_input)):
        indices = find_extrema(stack, threshold / layers / intensity_scale, edge_ratio)
        if not indices.size:
            continue
        keypoints = blank(stack, (4, len(indices)), np.float32)
        angles = blank(stack, (len(indices), DIRECTIONS), np.float32)
        orient(stack, indices, keypoints, angles, sigma, lanes)
        chosen = flatnonzero(~ufuncs.isnan(angles))
        tables.append(blank(stack, (5, len(chosen)), np.float32))
        descriptors.append(blank(stack, (len(chosen), layout.length), np.float32))
        describe(
            stack, indices, keypoints, angles, chosen, tables[-1], descriptors[-1],
            pixel_size, intensity_scale, layout.fitted_to(stack.device), lanes,
        )  # fmt: skip
    table = concatenate(tables, 1)
    if not table.size and image.dtype.kind == "f" and intensity_scale < 0.01:
        refuse_unit_range(name, pixels, "intensity_scale=1")
    order = argsort(-table[2], stable=True)[:most]
    return Features._of_table(take(table, order, 1)), take(concatenate(descriptors), order, 0)


def sift(
    image: ArrayLike,
    max_features: int | None = None,
    *,
    layers: int = 3,
    contrast_threshold: float = 0.04,
    edge_threshold: float = 10.0,
    sigma: float = 1.6,
    double_input: bool = True,
    intensity_scale: float = 1 / 256,
) -> tuple[Features, Array]:
    """Find and describe Lowe's scale-invariant keypoints, strongest first.

    The host waits up to twice for each octave, so no buffer has to guess the number of keypoints.

    Parameters
    ----------
    image : array_like of shape (H, W), (H, W, 3) or (H, W, 4)
    max_features : int, optional
        Keep only this many of the strongest.
    layers : int
        Scales in each octave.
    contrast_threshold : float
        A keypoint's score, its difference of Gaussians times `intensity_scale`, is at least this
        divided by `layers`.
    edge_threshold : float
        The greatest ratio of a keypoint's two curvatures.
    sigma : float
        The blur of each octave's first image, in its own pixels. At most 10.
    double_input : bool
        Begin with the image at twice its size, which finds about three times as many keypoints.
    intensity_scale : float
        What takes the image's values to the range 0 to 1. The default suits 0 to 255.

    Returns
    -------
    features : Features
        Orientations are in degrees, clockwise on the screen, and point from bright to dark.
    descriptors : float32 Array of shape (N, 128)
        Whole numbers up to 255, by cell row, cell column and direction. Their length is about 512.

    Examples
    --------
    >>> y, x = fr.indices((64, 64))
    >>> blob = 200 * fr.exp(-((x - 40) ** 2 + (y - 24) ** 2) / 32)
    >>> features, descriptors = sift(blob, max_features=1)
    >>> features.xy.round().tolist(), descriptors.shape
    ([[40.0, 24.0]], (1, 128))
    """
    return _find_and_describe(
        "sift", GRID, image, max_features, layers, contrast_threshold, edge_threshold, sigma,
        double_input, intensity_scale,
    )  # fmt: skip


def gloh(
    image: ArrayLike,
    max_features: int | None = None,
    *,
    layers: int = 3,
    contrast_threshold: float = 0.04,
    edge_threshold: float = 10.0,
    sigma: float = 1.6,
    double_input: bool = True,
    intensity_scale: float = 1 / 256,
) -> tuple[Features, Array]:
    """Describe the keypoints of `sift` by the log-polar histograms of Mikolajczyk and Schmid.

    Parameters
    ----------
    image, max_features, layers, contrast_threshold, edge_threshold, sigma
        As for `sift`.
    double_input, intensity_scale
        As for `sift`.

    Returns
    -------
    features : Features
        Those of `sift`.
    descriptors : Array of shape (N, 272)
        Whole numbers: 16 directions for a central disc, then for each of 8 sectors of an inner and
        of an outer ring. They are not reduced by principal components.
    """
    return _find_and_describe(
        "gloh", RINGS, image, max_features, layers, contrast_threshold, edge_threshold, sigma,
        double_input, intensity_scale,
    )  # fmt: skip
