"""Refine matches to a fraction of a pixel, by aligning the patches round them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._kernel.vocabulary import Const, In, Out, groups, parallel
from .._numpy.common import crowded_kernel
from ._lanes import room_for_sums, summed
from ._peaks import HEIGHT, START, WIDTH
from ._projective import lands_within, load_matrix, project
from ._pyramid import bilinear
from ._scale_pyramids import OCTAVE, level_count, level_scale, to_level, to_picture

_RADIUS = 5
_SIDE = 2 * _RADIUS + 1
_AREA = _SIDE * _SIDE
_MOST_STEPS = 8
_SETTLED = 0.02
_FARTHEST = 3
"""How many pixels of its level a match may be from where the rough model puts it."""
_FINER_LEVELS = 3
"""Patches are taken up to so many levels below the features, where they are more precise."""
_LEAST_CORRELATION = 0.7
_CLEAR_CORRELATION = 0.95
"""Patches that agree so well are aligned again an octave finer, and kept if they still do."""


def _landing(model: Any, x: Any, y: Any, scale: Any, target_scale: Any) -> Any:
    """Map a point from its own level to the level of its target."""
    u, v = to_picture(x, y, scale)
    u, v = project(model, u, v)
    return to_level(u, v, target_scale)


def _value_and_slopes(pixels: Any, at: Any, width: Any) -> Any:
    across, down = pixels[at + 1] - pixels[at - 1], pixels[at + width] - pixels[at - width]
    return pixels[at], 0.5 * across, 0.5 * down


def _place_in_patch(i: Any) -> Any:
    row, column = divmod(np.int32(i), _SIDE)
    return row - _RADIUS, column - _RADIUS


def _template_terms(template: Any, i: Any) -> Any:
    (pixels, centre, width), (row, column) = template, _place_in_patch(i)
    t, x, y = _value_and_slopes(pixels, centre + row * width + column, width)
    weight = x * x + y * y
    weighted = weight * np.float32(column), weight * np.float32(row)
    return t, x, y, t * t, t * x, t * y, x * x, x * y, y * y, weight, weighted[0], weighted[1]


def _template_moments(template: Any, lanes: Any) -> Any:
    """Return the means of a patch and its two slopes, and the sums of their centred products.

    Also return the offset of its steep parts. They decide the fit, so it is truest there.
    """
    sums = summed(_template_terms, template, _AREA, 12, room_for_sums(12, lanes, np.float32))
    t, x, y, tt, tx, ty = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    xx, xy, yy, centroid = sums[6], sums[7], sums[8], (sums[10] / sums[9], sums[11] / sums[9])
    means = t / _AREA, x / _AREA, y / _AREA
    of_value = tt - t * means[0], tx - t * means[1], ty - t * means[2]
    return (means, of_value, (xx - x * means[1], xy - x * means[2], yy - y * means[2])), centroid


def _target_terms(given: Any, i: Any) -> Any:
    (pixels, centre, width), (start, target_width), origin, axes = given
    row, column = _place_in_patch(i)
    u = origin[0] + np.float32(row) * axes[2] + np.float32(column) * axes[0]
    v = origin[1] + np.float32(row) * axes[3] + np.float32(column) * axes[1]
    seen = bilinear(pixels, start, target_width, u, v)
    value, across, down = _value_and_slopes(pixels, centre + row * width + column, width)
    return seen, seen * seen, seen * value, seen * across, seen * down


def _compare(template: Any, moments: Any, target: Any, origin: Any, axes: Any, lanes: Any) -> Any:
    """Return how far the target's patch is shifted from the template, and their correlation.

    The patch is fitted as a constant plus multiples of the template and its two slopes, so that
    neither exposure nor contrast matters.
    """
    means, (tt, tx, ty), (xx, xy, yy) = moments
    room = room_for_sums(5, lanes, np.float32)
    sums = summed(_target_terms, (template, target, origin, axes), _AREA, 5, room)
    total, squares, with_t, with_x, with_y = sums[0], sums[1], sums[2], sums[3], sums[4]
    bt, bx, by = with_t - total * means[0], with_x - total * means[1], with_y - total * means[2]
    a, b, c = xx - tx * tx / tt, xy - tx * ty / tt, yy - ty * ty / tt
    rest_x, rest_y, determinant = bx - tx * bt / tt, by - ty * bt / tt, a * c - b * b
    of_x, of_y = (c * rest_x - b * rest_y) / determinant, (a * rest_y - b * rest_x) / determinant
    gain = (bt - tx * of_x - ty * of_y) / tt
    return of_x / gain, of_y / gain, bt / np.sqrt(tt * (squares - total * total / _AREA))


def _levels_apart(m: Any, x: Any, y: Any) -> Any:
    """Return by how many levels a model enlarges the picture at a point."""
    (u, v), depth = project(m, x, y), m[6] * x + m[7] * y + m[8]
    area = (m[0] - u * m[6]) * (m[4] - v * m[7]) - (m[1] - u * m[7]) * (m[3] - v * m[6])
    return round(np.fmin(np.fmax(OCTAVE / 2 * np.log2(abs(area) / (depth * depth)), -99), 99))


def _is_within(planes: Any, plane: Any, x: Any, y: Any) -> Any:
    """Beside an int64, a float32 would become a float64, which some devices lack."""
    return 0 <= x < np.float32(planes[plane, WIDTH]) and 0 <= y < np.float32(planes[plane, HEIGHT])


def _align(
    pixels: Any, planes: Any, m: Any, plane: Any, target_plane: Any, point: Any, lanes: Any
) -> Any:
    """Return a point near the given one, its target, and the correlation of their patches."""
    scale, target_scale = level_scale(planes, plane), level_scale(planes, target_plane)
    width, target_width = planes[plane, WIDTH], planes[target_plane, WIDTH]
    x, y = to_level(point[0], point[1], scale)
    x, y = np.rint(x), np.rint(y)
    u, v = _landing(m, x, y, scale, target_scale)
    right = _landing(m, x + 1, y, scale, target_scale)
    below = _landing(m, x, y + 1, scale, target_scale)
    axes = right[0] - u, right[1] - v, below[0] - u, below[1] - v
    reach_x = 1 + _RADIUS * (abs(axes[0]) + abs(axes[2]))
    reach_y = 1 + _RADIUS * (abs(axes[1]) + abs(axes[3]))
    last_x = np.float32(target_width - 1) - reach_x
    last_y = np.float32(planes[target_plane, HEIGHT] - 1) - reach_y
    fit = np.float32(0)
    if min(x, y) > _RADIUS and _is_within(planes, plane, x + _RADIUS + 1, y + _RADIUS + 1):
        template = pixels, planes[plane, START] + int(y) * width + int(x), width
        moments, centroid = _template_moments(template, lanes)
        target, steps = (planes[target_plane, START], target_width), 0
        while steps < _MOST_STEPS and reach_x <= u <= last_x and reach_y <= v <= last_y:
            dx, dy, correlation = _compare(template, moments, target, (u, v), axes, lanes)
            u, v = u - dx * axes[0] - dy * axes[2], v - dx * axes[1] - dy * axes[3]
            steps += 1
            if dx * dx + dy * dy < _SETTLED**2:
                fit = correlation
                break
        dx, dy = centroid
        x, y = x + dx, y + dy
        u, v = u + dx * axes[0] + dy * axes[2], v + dx * axes[1] + dy * axes[3]
    return to_picture(x, y, scale), to_picture(u, v, target_scale), fit


@crowded_kernel
def align_matches(
    pixels: In, planes: In, pairs: In, counts: In, model: In, points: In, refined: Out, lanes: Const
) -> None:
    """Move each target to where the patch round its source fits, as `model` warps that patch.

    `pairs` has the planes of both features. Where the patches do not agree, the target becomes NaN.
    So does a source that lands outside the fixed picture. `lanes` share the pixels of a patch.
    """
    levels = level_count(planes)
    for group in groups(counts[0]):
        i, m, nan = group.index, load_matrix(model, 0), np.float32(np.nan)
        point, found = (points[0, i], points[1, i]), (nan, nan, nan, nan)
        u, v = project(m, point[0], point[1])
        if _is_within(planes, levels, u, v):
            found = point[0], point[1], nan, nan
            farthest = _FARTHEST * level_scale(planes, pairs[1, i])[0]
            is_near = lands_within(m, points, i, farthest**2)
            apart = _levels_apart(m, point[0], point[1])
            finest, least = max(-apart, 0), np.float32(_LEAST_CORRELATION)
            level = max(pairs[0, i] - _FINER_LEVELS, finest)
            while is_near and max(level, level + apart) < levels:
                other = levels + level + apart
                source, target, fit = _align(pixels, planes, m, level, other, point, lanes)
                if fit > least:
                    found = source[0], source[1], target[0], target[1]
                if level == finest or not fit > _CLEAR_CORRELATION:
                    break
                level = max(level - OCTAVE, finest)
                least = _CLEAR_CORRELATION  # type: ignore[assignment]
        for _ in parallel(range(1)):
            refined[0, i], refined[1, i], refined[2, i], refined[3, i] = found
