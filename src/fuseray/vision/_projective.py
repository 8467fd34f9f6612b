"""Plane geometry for kernels. A point is a pair, and a matrix a tuple of nine, row by row."""

from __future__ import annotations

from typing import Any

from .._kernel.vocabulary import fma

_FLATTEST = 1e-3
"""A triangle whose height is a smaller part of its longest side counts as a line."""


def load_matrix(rows: Any, i: Any) -> Any:
    return (
        rows[i, 0], rows[i, 1], rows[i, 2],
        rows[i, 3], rows[i, 4], rows[i, 5],
        rows[i, 6], rows[i, 7], rows[i, 8],
    )  # fmt: skip


def store_matrix(rows: Any, i: Any, m: Any, is_valid: Any) -> None:
    """Store a matrix, or NaN in its place."""
    rows[i, 0], rows[i, 1], rows[i, 2] = m[0], m[1], m[2]
    rows[i, 3], rows[i, 4], rows[i, 5] = m[3], m[4], m[5]
    rows[i, 6], rows[i, 7], rows[i, 8] = m[6], m[7], m[8]
    for k in range(0 if is_valid else 9):
        rows[i, k] = float("nan")


def scaled_to_one(m: Any) -> Any:
    """Return the same homography with 1 as its last element."""
    w = m[8]
    return m[0] / w, m[1] / w, m[2] / w, m[3] / w, m[4] / w, m[5] / w, m[6] / w, m[7] / w, 1


def _times_vector(m: Any, x: Any, y: Any, w: Any) -> Any:
    return (
        m[0] * x + m[1] * y + m[2] * w,
        m[3] * x + m[4] * y + m[5] * w,
        m[6] * x + m[7] * y + m[8] * w,
    )


def product(a: Any, b: Any) -> Any:
    one, two = _times_vector(a, b[0], b[3], b[6]), _times_vector(a, b[1], b[4], b[7])
    three = _times_vector(a, b[2], b[5], b[8])
    return one[0], two[0], three[0], one[1], two[1], three[1], one[2], two[2], three[2]


def project(m: Any, x: Any, y: Any) -> Any:
    u, v, w = _times_vector(m, x, y, 1)
    return u / w, v / w


def lands_within(m: Any, points: Any, i: Any, square: Any) -> Any:
    """Tell whether a match, a column of x, y and their targets, has a squared error below this."""
    x, y = points[0, i], points[1, i]
    w = fma(m[6], x, fma(m[7], y, m[8]))
    across = fma(points[2, i], w, -fma(m[0], x, fma(m[1], y, m[2])))
    down = fma(points[3, i], w, -fma(m[3], x, fma(m[4], y, m[5])))
    return fma(across, across, down * down) < square * (w * w)


def out_of_frame(frame: Any) -> Any:
    """Return the matrix from a frame's coordinates to pixels. A frame is an origin and a unit."""
    x, y, unit = frame
    return unit, 0, x, 0, unit, y, 0, 0, 1


def into_frame(frame: Any) -> Any:
    x, y, unit = frame
    return out_of_frame((-x / unit, -y / unit, 1 / unit))


def _twice_area(a: Any, b: Any, c: Any) -> Any:
    """Return a triangle's signed area, doubled, or zero if it is flat."""
    ab, ac, bc = (b[0] - a[0], b[1] - a[1]), (c[0] - a[0], c[1] - a[1]), (c[0] - b[0], c[1] - b[1])
    area = ab[0] * ac[1] - ab[1] * ac[0]
    longest = max(ab[0] ** 2 + ab[1] ** 2, ac[0] ** 2 + ac[1] ** 2, bc[0] ** 2 + bc[1] ** 2)
    return area if abs(area) > _FLATTEST * longest else 0


def _corner_weights(points: Any, row: Any, sample: Any) -> Any:
    """Return the first point, the next two relative to it, and the fourth's barycentric weights."""
    i, j, k, m = sample
    a, b = (points[row, i], points[row + 1, i]), (points[row, j], points[row + 1, j])
    c, d = (points[row, k], points[row + 1, k]), (points[row, m], points[row + 1, m])
    area = _twice_area(a, b, c)
    weights = _twice_area(d, b, c) / area, _twice_area(a, d, c) / area, _twice_area(a, b, d) / area
    return a, (b[0] - a[0], b[1] - a[1]), (c[0] - a[0], c[1] - a[1]), weights, area


def through_four(points: Any, sample: Any) -> Any:
    """Return the matrix that maps four matches exactly, and whether a camera could give it.

    It cannot if three points are in line, or if the horizon runs between the points.
    """
    a, b, c, weights, area = _corner_weights(points, 0, sample)
    to_a, to_b, to_c, to_weights, to_area = _corner_weights(points, 2, sample)
    depths = to_weights[0] / weights[0], to_weights[1] / weights[1], to_weights[2] / weights[2]
    # A flat triangle makes a depth zero, infinite or NaN.
    is_possible = (depths[0] > 0) & (depths[1] > 0) & (depths[2] > 0)
    is_possible &= (depths[0] + depths[1] + depths[2] < float("inf")) & (area * to_area != 0)
    of_b, of_c = depths[1] / depths[0], depths[2] / depths[0]
    to_weights_of = (c[1] / area, -c[0] / area, 0, -b[1] / area, b[0] / area, 0, 0, 0, 1)
    to_targets = (
        of_b * to_b[0], of_c * to_c[0], 0,
        of_b * to_b[1], of_c * to_c[1], 0,
        of_b - 1, of_c - 1, 1,
    )  # fmt: skip
    relative = product(to_targets, to_weights_of)
    moved = product(relative, out_of_frame((-a[0], -a[1], 1)))
    return product(out_of_frame((to_a[0], to_a[1], 1)), moved), is_possible
