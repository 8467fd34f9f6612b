"""Robust estimation of a homography: every hypothesis is made and scored side by side."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._arguments import one_of, positive_number, whole_number
from .._array import Array, cells
from .._array.creation import as_arrays, asarray, full
from .._kernel.vocabulary import Const, In, Out, bitcast, groups, parallel
from .._numpy.common import blank, unchecked_kernel
from .._numpy.joining import concatenate
from ..image._common import widest_float
from ..random import default_rng
from ._projective import lands_within, store_matrix, through_four
from ._refit import NO_MODEL, refit

_LMEDS_WIDENING = 2.5 * 1.4826


class Fit(NamedTuple):
    matrix: Array
    """Of shape (1, 9)."""
    mask: Array
    inliers: Array
    """Of shape (1,)."""


def _draw(uniform: Any, count: Any) -> Any:
    return max(min(int(uniform * np.float32(count)), count - 1), 0)


def _skipping(index: Any, low: Any, middle: Any, high: Any) -> Any:
    """Count to `index` past three sorted numbers that are taken."""
    past_low = index + (index >= low)
    past_middle = past_low + (past_low >= middle)
    return past_middle + (past_middle >= high)


def _four_of(draws: Any, row: Any, count: Any) -> Any:
    """Return four different indices below `count`."""
    a = _draw(draws[row, 0], count)
    b = _skipping(_draw(draws[row, 1], count - 1), a, count, count)
    c = _skipping(_draw(draws[row, 2], count - 2), min(a, b), max(a, b), count)
    low, high = min(a, b, c), max(a, b, c)
    return a, b, c, _skipping(_draw(draws[row, 3], count - 3), low, a + b + c - low - high, high)


def _count_within(model: Any, points: Any, count: Any, square: Any) -> Any:
    within = np.int32(0)
    for i in range(count):
        within += lands_within(model, points, i, square)
    return within


def _outliers(model: Any, points: Any, count: Any, threshold: Any) -> Any:
    return np.float32(count - _count_within(model, points, count, threshold * threshold))


def _median_square(model: Any, points: Any, count: Any, threshold: Any) -> Any:
    """Bisect on the bits of the squared error. The sample's own four zeros move the middle up."""
    rank, bits = min(max(count // 2 + 2, 5), count), np.int32(0)
    # The last 8 bits would cost a third more and decide nothing.
    for bit in range(30, 7, -1):
        trial = bits | np.int32(1 << bit)
        square = bitcast(min(trial, bitcast(NO_MODEL, np.int32)), np.float32)
        bits = trial if _count_within(model, points, count, square) < rank else bits
    return np.fmin(bitcast(bits, np.float32), NO_MODEL)


@unchecked_kernel
def _try_samples(
    points: In, counts: In, draws: In, models: Out, costs: Out, threshold: float, cost: Const
) -> None:
    count = int(counts[0])
    for chunk in groups(len(draws), 32):
        for row in parallel(chunk):
            costs[row] = NO_MODEL
            store_matrix(models, row, (0, 0, 0, 0, 0, 0, 0, 0, 0), False)
            if count >= 4:
                model, is_possible = through_four(points, _four_of(draws, row, count))
                if is_possible:
                    store_matrix(models, row, model, True)
                    costs[row] = cost(model, points, count, points.dtype(threshold))


def fit_again(
    points: Array,
    counts: Array,
    models: Array,
    costs: Array,
    threshold: float,
    tries: int,
    *,
    widening: float = 0.0,
    fewest: int = 0,
) -> Fit:
    """Return the `refit` of the cheapest model."""
    fit = Fit(
        blank(points, (1, 9), points.dtype),
        blank(points, points.shape[1:], bool),
        blank(points, (1,), np.int64),
    )
    refit(points, counts, models, costs, *fit, threshold, widening, tries, fewest)
    return fit


def fit_robustly(
    points: Array, counts: Array, method: str, threshold: float, iterations: int, rng: Any
) -> Fit:
    """Fit the first `counts[0]` columns of the rows x, y, target x and target y."""
    draws = default_rng(rng).random((iterations, 4), np.float32, device=points.device)
    models = blank(points, (iterations, 9), points.dtype)
    costs = blank(points, (iterations,), np.float32)
    cost, widening = (_outliers, 0.0) if method == "ransac" else (_median_square, _LMEDS_WIDENING)
    _try_samples(points, counts, draws, models, costs, threshold, cost)
    return fit_again(points, counts, models, costs, threshold, iterations, widening=widening)


def find_homography(
    src_xy: Any,
    dst_xy: Any,
    method: str = "ransac",
    threshold: float = 3.0,
    iterations: int = 1000,
    rng: Any = 0,
) -> tuple[Array, Array]:
    """Find the homography that takes most points to their targets, with no wait for the host.

    The best of many exact fits to four matches is refitted to all its inliers, by least squares on
    the distances from the targets.

    Parameters
    ----------
    src_xy, dst_xy : array_like of shape (N, 2)
        Points and their targets, as (x, y). A match with a NaN in it is an outlier.
    method : {"ransac", "lmeds"}
        The best fit has the most inliers, or the least median error. The second needs more than
        half of the matches to be right.
    threshold : float
        An inlier lands nearer than this to its target. "lmeds" widens it to 2.5 robust standard
        deviations of the errors, if that is more.
    iterations : int
        How many samples are tried. The default is enough where a third of the matches are right.
    rng : seed or Generator
        As for `fuseray.random.default_rng`. A seed gives the same answer every time.

    Returns
    -------
    matrix : Array of shape (3, 3)
        It acts as `matrix @ [x, y, 1]` and ends in 1. It is float64, on a device that has that.
        It is NaN if there are fewer than four matches, if the inliers lie along a line, or if they
        are so few that chance explains them.
    inlier_mask : bool Array of shape (N,)
        All false if the matrix is NaN.

    Examples
    --------
    >>> points = fr.array([[0, 0], [90, 0], [90, 70], [0, 70], [30, 20], [60, 45], [20, 50]])
    >>> targets = 2 * points + 10
    >>> targets[6] = 0
    >>> matrix, inliers = find_homography(points, targets)
    >>> (matrix.round(3) + 0).tolist(), inliers.sum().item()
    ([[2.0, 0.0, 10.0], [0.0, 2.0, 10.0], [0.0, 0.0, 1.0]], 6)
    """
    name = "find_homography"
    source, target = as_arrays(src_xy, dst_xy)
    cells.common_device((source, target))
    if source.shape[1:] != (2,) or source.shape != target.shape:
        raise ValueError(
            f"{name}: src_xy and dst_xy must both have shape (N, 2), but they have shapes "
            f"{source.shape} and {target.shape}"
        )
    if source.dtype.kind not in "iuf" or target.dtype.kind not in "iuf":
        raise TypeError(f"{name}: points must be real, not {source.dtype} and {target.dtype}")
    one_of(name, "method", method, ("ransac", "lmeds"))
    threshold = positive_number(name, "threshold", threshold)
    iterations = whole_number(name, "iterations", iterations, 1)
    # In float32, a matrix for map coordinates would be wrong by metres even if rounded exactly.
    real, device = widest_float(source.device), source.device
    if len(source) < 4:
        return full((3, 3), np.nan, real, device=device), full(len(source), False, device=device)
    points = concatenate([source.T.astype(real), target.T.astype(real)])
    counts = asarray(np.array([len(source)], np.int32), device=device)
    fit = fit_robustly(points, counts, method, threshold, iterations, rng)
    return fit.matrix.reshape(3, 3), fit.mask
