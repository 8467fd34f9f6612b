"""Fit a homography to all its inliers, and judge whether to believe it. One group does it all."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._kernel.vocabulary import Const, In, InOut, Out, groups, local, parallel, private, shared
from .._numpy.common import unchecked_kernel
from ._lanes import combined, room_for_sums, summed
from ._projective import (
    into_frame,
    lands_within,
    load_matrix,
    out_of_frame,
    product,
    scaled_to_one,
    store_matrix,
)

NO_MODEL = np.float32(np.inf)
"""The cost of a hypothesis whose sample was degenerate."""

_LANES = 64
_ROW_BYTES = 512
"""Of the lanes' sums of each product. So much fits in the shared memory of any device."""
_ROUNDS = 6
_SETTLED = 32
"""A step of so many rounding errors is the last."""
_UNKNOWNS = 8
_ORDER = _UNKNOWNS + 1
_PRODUCTS = _ORDER * (_ORDER + 1) // 2
_LEAST_NOISE = 1e-6
"""The variance, relative to the points' spread, that is assumed even of an exact fit."""
_MOST_UNCERTAINTY = 0.25
"""Inliers that fill an area reach this with errors of a tenth of their spread, and those along a
line, however exact, are far above it."""
_FALSE_ALARMS = 1e-2
FEWEST_INLIERS = 8
_CONVINCING_INLIERS = 50
"""So many are enough, however many matches disagree."""
_MANY_INLIERS = 128
"""So many inliers are checked neither for repeats nor for their spread."""
_MOST_LEVERAGE = 3
"""How many times the variance of the inliers' errors that of the model may be, over the overlap."""


def _cheaper(a: Any, b: Any) -> Any:
    return b if (b[0] < a[0]) | ((b[0] == a[0]) & (b[1] < a[1])) else a


def _cheapest(costs: Any) -> Any:
    best = shared(_LANES, (np.float32, np.int64))
    for lane in parallel(range(_LANES)):
        own = NO_MODEL, 0
        for i in range(lane, len(costs), _LANES):
            own = _cheaper(own, (costs[i], i))
        best[lane] = own
    return combined(best, _cheaper)


def _moment_terms(given: Any, i: Any) -> Any:
    (points, mask, centre), zero = given, given[0].dtype(0)
    x, y = points[0, i] - centre[0], points[1, i] - centre[1]
    u, v = points[2, i] - centre[2], points[3, i] - centre[3]
    counts = np.isfinite(u + v) if mask is None else mask[i]
    x, y = np.where(counts, x, zero), np.where(counts, y, zero)
    u, v = np.where(counts, u, zero), np.where(counts, v, zero)
    return x, y, u, v, x * x + y * y, u * u + v * v, points.dtype(counts)


def _frames(points: Any, count: Any, mask: Any, partial: Any) -> Any:
    """Return the frames that give sources and targets mean 0 and variance 1, and their number.

    Those count that are in the mask, or else those whose targets are finite.
    """
    real = points.dtype
    x, y, u, v, number = real(0), real(0), real(0), real(0), real(0)
    squares = real(0), real(0)
    for _ in range(2):
        given = points, mask, (x, y, u, v)
        sums = summed(_moment_terms, given, count, 7, partial)
        squares, number = (sums[4], sums[5]), sums[6]
        x, y = x + sums[0] / number, y + sums[1] / number
        u, v = u + sums[2] / number, v + sums[3] / number
    units = np.sqrt(squares[0] / (2 * number)), np.sqrt(squares[1] / (2 * number))
    return (x, y, units[0]), (u, v, units[1]), number


def _mark_inliers(points: Any, count: Any, mask: Any, matrix: Any, radius: Any) -> None:
    for i in parallel(range(len(mask))):
        mask[i] = (i < count) & lands_within(matrix, points, i, radius * radius)


def _in_frames(model: Any, frames: Any) -> Any:
    source, target = frames
    return scaled_to_one(product(into_frame(target), product(model, out_of_frame(source))))


def _normal_equations(
    points: Any, count: Any, mask: Any, m: Any, frames: Any, partial: Any, system: Any
) -> None:
    """Sum the products of the derivatives and errors, in the frames, of a matrix that ends in 1."""
    (source, target), lanes = frames, partial.shape[1] - 1
    source_scale, target_scale = 1 / source[2], 1 / target[2]
    for lane in parallel(range(lanes)):
        sums, row = local(_PRODUCTS, points.dtype), local(6, points.dtype)
        for k in range(_PRODUCTS):
            sums[k] = 0
        for i in range(lane, count, lanes):
            if not mask[i]:
                continue
            x = (points[0, i] - source[0]) * source_scale
            y = (points[1, i] - source[1]) * source_scale
            inverse = 1 / (m[6] * x + m[7] * y + 1)
            u, v = (m[0] * x + m[1] * y + m[2]) * inverse, (m[3] * x + m[4] * y + m[5]) * inverse
            for axis, landed in ((0, u), (1, v)):
                # An axis has no derivatives by the other's row of the matrix.
                row[0], row[1], row[2] = x * inverse, y * inverse, inverse
                row[3], row[4] = -x * inverse * landed, -y * inverse * landed
                row[5] = (points[2 + axis, i] - target[axis]) * target_scale - landed
                for a in range(6):
                    for b in range(6):
                        if b <= a:
                            high = a + (3 * axis if a < 3 else 3)
                            low = b + (3 * axis if b < 3 else 3)
                            sums[high * (high + 1) // 2 + low] += row[a] * row[b]
        for k in range(_PRODUCTS):
            partial[k, lane] = sums[k]
    for cell in parallel(range(_ORDER * _ORDER)):
        high, low = max(cell // _ORDER, cell % _ORDER), min(cell // _ORDER, cell % _ORDER)
        total = points.dtype(0)
        for other in range(lanes):
            total += partial[high * (high + 1) // 2 + low, other]
        system[cell // _ORDER, cell % _ORDER] = total


def _sweep(system: Any) -> None:
    """Leave the normal matrix's inverse, the step beside it, and last the errors that remain."""
    swept = private(range(_ORDER * _ORDER), system.dtype)
    pivot = 0
    while pivot < _UNKNOWNS:
        for cell in parallel(range(_ORDER * _ORDER)):
            a, b = divmod(np.int32(cell), _ORDER)
            # Rounding can make the pivot of a singular matrix negative.
            inverse = 1 / system[pivot, pivot] if system[pivot, pivot] > 0 else np.nan
            scaled = inverse if b == pivot else system[pivot, b] * inverse
            own = 0 if b == pivot else system[a, b]
            swept[cell] = scaled if a == pivot else own - system[a, pivot] * scaled
        for cell in parallel(range(_ORDER * _ORDER)):
            system[cell // _ORDER, cell % _ORDER] = swept[cell]
        pivot += 1


def _count_inliers(points: Any, count: Any, mask: Any, apart: Any) -> Any:
    """Count the inliers that are at least `apart` from all earlier ones."""
    counts = shared(_LANES, np.int32)
    for lane in parallel(range(_LANES)):
        own = np.int32(0)
        for i in range(lane, count, _LANES):
            is_new = mask[i]
            for earlier in range(i if is_new & (apart > 0) else 0):
                dx, dy = points[2, i] - points[2, earlier], points[3, i] - points[3, earlier]
                is_new &= ~mask[earlier] | (dx * dx + dy * dy >= apart * apart)
            own += is_new
        counts[lane] = own
    return int(combined(counts, np.add))


def _is_beyond_chance(support: Any, matches: Any, tries: Any, radius: Any, spread: Any) -> Any:
    """Tell whether random matches would hardly ever give one of `tries` models such support."""
    extra, others = np.float32(support - 4), np.float32(matches - 4)
    # Random targets are taken to fill a square with the variance of the real ones.
    chance = np.float32(np.pi * radius * radius / (12 * spread * spread))
    samples = np.float32(matches * (matches - 1) * (matches - 2) * (matches - 3) / 24)
    ways = math.lgamma(others + 1) - math.lgamma(extra + 1) - math.lgamma(others - extra + 1)
    expected = np.log(min(samples, np.float32(tries))) + ways + extra * np.log(chance)
    return (extra > 0) & (expected < math.log(_FALSE_ALARMS))


def _speak_for_overlap(
    points: Any, count: Any, mask: Any, model: Any, frames: Any, normal: Any, support: Any
) -> Any:
    """Tell whether the inliers are enough, and far enough apart, for all of the overlap.

    Things that merely look alike give a few inliers among many matches, or all in one spot.
    `normal` has room for partial sums, and the inverse of the inliers' normal matrix. The mask is
    overwritten.
    """
    partial, inverse = normal
    for i in parallel(range(count)):
        mask[i] = np.isfinite(points[0, i])
    overlapping = _count_inliers(points, count, mask, points.dtype(0))
    system, leverage = shared((_ORDER, _ORDER), points.dtype), points.dtype(0)
    _normal_equations(points, count, mask, _in_frames(model, frames), frames, partial, system)
    for a in range(_UNKNOWNS):
        for b in range(_UNKNOWNS):
            leverage += inverse[a, b] * system[a, b]
    is_spread = leverage < _MOST_LEVERAGE * overlapping
    fewest = min(FEWEST_INLIERS + overlapping // 10, _CONVINCING_INLIERS)
    return (support >= _MANY_INLIERS) | (is_spread & (support >= fewest))


def _finish(
    matrix: Any, mask: Any, inliers: Any, i: Any, model: Any, agreeing: Any, is_found: Any
) -> None:
    mask[i] &= is_found
    if i == 0:
        store_matrix(matrix, 0, model, is_found)
        inliers[0] = agreeing * is_found


@unchecked_kernel
def refit(
    points: In,
    counts: In,
    models: In,
    costs: In,
    matrix: Out,
    mask: InOut,
    inliers: Out,
    threshold: float,
    widening: np.float32,
    tries: int,
    is_of_pictures: Const,
) -> None:
    """Improve the cheapest model by Gauss-Newton steps on its inliers, chosen afresh each time.

    They lie within `threshold`, or within `widening` robust standard deviations where a cost is a
    median squared error. Targets that are NaN are no matches. The matrix is NaN if the inliers
    do not determine it, or if chance explains them. With `is_of_pictures`, the finite sources are
    those that lie in both pictures, and the inliers must `_speak_for_overlap`.
    """
    real, count = points.dtype, int(counts[0])
    for _group in groups(1):
        if count < 4:
            for i in parallel(range(len(mask))):
                _finish(matrix, mask, inliers, i, (0, 0, 0, 0, 0, 0, 0, 0, 0), 0, False)
            continue
        cost, winner = _cheapest(costs)
        model = load_matrix(models, winner)
        partial = room_for_sums(_PRODUCTS, _ROW_BYTES // real.itemsize, real)
        _, everything, matches = _frames(points, count, None, partial)
        correction = 1 + 5 / max(matches - 4, 1)
        radius = np.fmax(real(threshold), widening * correction * np.sqrt(cost))
        system, uncertainty = shared((_ORDER, _ORDER), real), real(0)
        source, target = everything, everything
        rounds = _ROUNDS if np.isnan(model[0]) else 0
        while rounds < _ROUNDS:
            _mark_inliers(points, count, mask, model, radius)
            source, target, number = _frames(points, count, mask, partial)
            m = _in_frames(model, (source, target))
            _normal_equations(points, count, mask, m, (source, target), partial, system)
            _sweep(system)
            stepped = (
                m[0] + system[0, 8], m[1] + system[1, 8], m[2] + system[2, 8],
                m[3] + system[3, 8], m[4] + system[4, 8], m[5] + system[5, 8],
                m[6] + system[6, 8], m[7] + system[7, 8], 1,
            )  # fmt: skip
            model = product(out_of_frame(target), product(stepped, into_frame(source)))
            variance = abs(system[8, 8]) / max(2 * number - _UNKNOWNS, 1) + _LEAST_NOISE
            uncertainty, change = 0, real(0)
            for k in range(_UNKNOWNS):
                uncertainty += variance * number * system[k, k]
                change += abs(system[k, 8])
            rounds = _ROUNDS if change < _SETTLED * np.finfo(real).eps else rounds + 1

        _mark_inliers(points, count, mask, model, radius)
        agreeing = _count_inliers(points, count, mask, real(0))
        support = _count_inliers(points, count, mask, radius * real(agreeing < _MANY_INLIERS))
        if (agreeing == matches) & ((widening == 0) | (cost < threshold * threshold)):
            # With no dissent even four matches are believed, though any four have a homography.
            is_supported = agreeing >= 4
        else:
            is_supported = _is_beyond_chance(support, matches, tries, radius, everything[2])
        if is_of_pictures and is_supported:
            frames, normal = (source, target), (partial, system)
            is_supported = _speak_for_overlap(points, count, mask, model, frames, normal, support)
        is_found = is_supported & (cost < NO_MODEL) & (uncertainty < _MOST_UNCERTAINTY)
        for i in parallel(range(len(mask))):
            _finish(matrix, mask, inliers, i, scaled_to_one(model), agreeing, is_found)
