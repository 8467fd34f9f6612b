"""Robust estimation of a homography: every hypothesis is made and scored side by side."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import one_of, positive_number, whole_number
from .._array import Array, cells
from .._array.creation import as_arrays, asarray, full
from .._execute.errstate import QUIET
from .._kernel.vocabulary import Const, In, InOut, atomic_max, bitcast, groups, parallel
from .._numpy.common import blank, unchecked_kernel
from .._numpy.delegation import is_small, readable
from .._numpy.joining import concatenate
from .._runtime.base import Device
from ..image._common import widest_float
from ..random import default_rng
from ..random._generator import RngLike
from ._projective import lands_within, store_matrix, through_four
from ._refit import NO_MODEL, refit

_LMEDS_WIDENING = 2.5 * 1.4826
_LMEDS_SAMPLES = 1000
_ROUND_ENDS = (512, 2048, 8192, 32768, 2**18)
"""After so many samples, the best fit so far decides how many more are needed."""
_LANES = 4096
"""So many samples are tried side by side. Each lane keeps its best."""
_GOLDEN = 0x9E3779B9


class Fit(NamedTuple):
    matrix: Array
    """Of shape (1, 9)."""
    mask: Array
    inliers: Array
    """Of shape (1,)."""


def _scrambled(bits: Any) -> Any:
    """MurmurHash3's finaliser. Hashing spares the memory of draws that are mostly not needed."""
    first = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    second = (first ^ (first >> 13)) * np.uint32(0xC2B2AE35)
    return second ^ (second >> 16)


def _draw(state: Any, turn: Any, count: Any) -> Any:
    bits = _scrambled(state + np.uint32(turn * _GOLDEN % 2**32))
    return int(np.uint64(bits) * np.uint64(count) >> 32)


def _skipping(index: Any, low: Any, middle: Any, high: Any) -> Any:
    """Count to `index` past three sorted numbers that are taken."""
    past_low = index + (index >= low)
    past_middle = past_low + (past_low >= middle)
    return past_middle + (past_middle >= high)


def _four_of(seed: Any, sample: Any, count: Any) -> Any:
    """Return four different indices below `count`."""
    first, second = bitcast(seed[0], np.uint32), bitcast(seed[1], np.uint32)
    state = _scrambled(_scrambled(first) + np.uint32(sample)) ^ second
    a = _draw(state, 0, count)
    b = _skipping(_draw(state, 1, count - 1), a, count, count)
    c = _skipping(_draw(state, 2, count - 2), min(a, b), max(a, b), count)
    low, high = min(a, b, c), max(a, b, c)
    return a, b, c, _skipping(_draw(state, 3, count - 3), low, a + b + c - low - high, high)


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


def _samples_needed(support: Any, count: Any, log_risk: Any) -> Any:
    """Return after how many samples one of inliers alone has been missed only with this risk."""
    chance = np.float32(1)
    for taken in range(4):
        chance *= np.float32(max(support - taken, 0)) / np.float32(count - taken)
    return int(np.fmin(abs(log_risk / np.log1p(-chance)), 1e15)) + 1


@unchecked_kernel
def _try_samples(
    points: In, counts: In, seed: In, models: InOut, costs: InOut, supports: InOut, turn: int,
    start: int, stop: int, log_risk: np.float32, threshold: float, cost: Const,
) -> None:  # fmt: skip
    """Try the samples from `start` to `stop`, in a round that has the number `turn`.

    With `supports`, each round leaves there the most inliers so far, and the next stops in time.
    """
    count = int(counts[0])
    for chunk in groups(len(costs), 32):
        end = stop if count >= 4 else 0
        if supports is not None and turn > 0:
            end = min(end, _samples_needed(supports[turn], count, log_risk))
        for lane in parallel(chunk):
            if start == 0:
                costs[lane] = NO_MODEL
                store_matrix(models, lane, (0, 0, 0, 0, 0, 0, 0, 0, 0), False)
            for sample in range(start + lane, end, _LANES):
                model, is_possible = through_four(points, _four_of(seed, sample, count))
                if is_possible:
                    own = cost(model, points, count, points.dtype(threshold))
                    if own < costs[lane]:
                        costs[lane] = own
                        store_matrix(models, lane, model, True)
            if supports is not None and costs[lane] < NO_MODEL:
                atomic_max(supports, turn + 1, np.int32(count - int(costs[lane])))


def _is_known_to_suffice(
    tried: int, supports: Array, turn: int, counts: Array, log_risk: float
) -> bool:
    """Tell whether later rounds would try nothing, if the host can see that without a wait."""
    if not is_small(supports):
        return False
    given = readable(supports)[turn + 1], readable(counts)[0], np.float32(log_risk)
    # The margin keeps the last digit of a logarithm from deciding otherwise than a kernel.
    return 1.01 * QUIET.copy().run(_samples_needed, *given) < tried


def blank_fit(points: Array) -> Fit:
    return Fit(
        blank(points, (1, 9), points.dtype),
        blank(points, points.shape[1:], bool),
        blank(points, (1,), np.int64),
    )


def draw_seed(rng: Any, device: Device) -> Array:
    return default_rng(rng).random(2, np.float32, device=device)


def fit_robustly(
    points: Array, counts: Array, seed: Array, fit: Fit, threshold: float, samples: int,
    method: str = "ransac", confidence: float = 1.0,
) -> None:  # fmt: skip
    """Fill in `fit` for the first `counts[0]` columns of the rows x, y, target x and target y."""
    lanes = min(samples, _LANES)
    models, costs = blank(points, (lanes, 9), points.dtype), blank(points, (lanes,), np.float32)
    cost, widening = (_outliers, 0.0) if method == "ransac" else (_median_square, _LMEDS_WIDENING)
    bounds, supports, log_risk = [0, samples], None, 0.0
    if method == "ransac" and confidence < 1:
        bounds[1:1] = [end for end in _ROUND_ENDS if end < samples]
        supports = asarray(np.zeros(len(bounds), np.int32), device=points.device)
        log_risk = math.log1p(-confidence)
    for turn, (start, stop) in enumerate(itertools.pairwise(bounds)):
        _try_samples(
            points, counts, seed, models, costs, supports, turn, start, stop, log_risk, threshold,
            cost,
        )  # fmt: skip
        if supports is not None and _is_known_to_suffice(stop, supports, turn, counts, log_risk):
            break
    refit(points, counts, models, costs, *fit, threshold, widening, samples, False)


def _point_rows(points: Array) -> Array:
    """Drop the middle axis of OpenCV's shape (N, 1, 2)."""
    return points[:, 0] if points.shape[1:] == (1, 2) else points


def find_homography(
    src_xy: ArrayLike,
    dst_xy: ArrayLike,
    method: str = "ransac",
    threshold: float = 3.0,
    iterations: int | None = None,
    rng: RngLike = 0,
    *,
    confidence: float = 0.999,
) -> tuple[Array, Array]:
    """Find the homography that takes most points to their targets, with no wait for the host.

    The best of many exact fits to four matches is refitted to all its inliers, by least squares on
    the distances from the targets.

    Parameters
    ----------
    src_xy, dst_xy : array_like of shape (N, 2) or (N, 1, 2)
        Points and their targets, as (x, y). A match with a NaN in it is an outlier.
    method : {"ransac", "lmeds"}
        The best fit has the most inliers, or the least median error. The second needs more than
        half of the matches to be right.
    threshold : float
        An inlier lands nearer than this to its target. "lmeds" widens it to 2.5 robust standard
        deviations of the errors, if that is more.
    iterations : int, optional
        The most samples that are tried. The default is 262,144 for "ransac", which is enough where
        8% of the matches are right. "lmeds" tries all, by default 1,000.
    rng : seed or Generator
        As for `fuseray.random.default_rng`. A seed gives the same answer every time.
    confidence : float
        "ransac" stops once a sample of right matches alone has been drawn with this probability,
        judging by the best fit so far. With 1 it tries all `iterations`.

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
    source, target = map(_point_rows, as_arrays(src_xy, dst_xy))
    cells.common_device((source, target))
    if source.shape[1:] != (2,) or source.shape != target.shape:
        raise ValueError(
            f"{name}: src_xy and dst_xy must both have shape (N, 2) or (N, 1, 2), but they have "
            f"shapes {source.shape} and {target.shape}"
        )
    if source.dtype.kind not in "iuf" or target.dtype.kind not in "iuf":
        raise TypeError(f"{name}: points must be real, not {source.dtype} and {target.dtype}")
    one_of(name, "method", method, ("ransac", "lmeds"))
    threshold = positive_number(name, "threshold", threshold)
    if iterations is None:
        iterations = _ROUND_ENDS[-1] if method == "ransac" else _LMEDS_SAMPLES
    iterations = whole_number(name, "iterations", iterations, 1)
    if (confidence := positive_number(name, "confidence", confidence)) > 1:
        raise ValueError(f"{name}: confidence must be at most 1, not {confidence:g}")
    # In float32, a matrix for map coordinates would be wrong by metres even if rounded exactly.
    real, device = widest_float(source.device), source.device
    if len(source) < 4:
        return full((3, 3), np.nan, real, device=device), full(len(source), False, device=device)
    points = concatenate([source.T, target.T], dtype=real)
    counts = asarray(np.array([len(source)], np.int32), device=device)
    fit, seed = blank_fit(points), draw_seed(rng, device)
    fit_robustly(points, counts, seed, fit, threshold, iterations, method, confidence)
    return fit.matrix.reshape(3, 3), fit.mask
