"""The Gaussian scale space of SIFT, and the extrema of its differences."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._array import Array
from .._array.creation import full
from .._filtering.borders import border_index
from .._kernel.vocabulary import In, Out, groups, parallel, private, shared
from .._numpy.common import blank, unchecked_kernel
from .._numpy.sorting.selection import flatnonzero
from ._corners import gaussian_window
from ._pyramid import blend

MOST_SIGMA = 10
"""With this, the widest window of any octave takes under half of a `_LINE`."""
_LINE = 1024
_BORDER = 5
_MOST_STEPS = 5
_NEAR = 0.6
"""With a limit of one half, a walk to an extremum between two places would never end."""
_CAMERA_BLUR = 0.5
_AROUND = tuple((dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx)


@unchecked_kernel
def _blur_rows(image: In, weights: In, out: Out) -> None:
    """Blur down and then across, with mirrored borders. `weights` runs from the middle outwards.

    `image.gaussian_filter` compiles for each radius and tile, of which a scale space has dozens.
    """
    (height, width), radius = image.shape, len(weights) - 1
    for chunk in groups(width, _LINE - 2 * radius, height):
        y, first = chunk.batch, chunk.start - radius
        start, stop = max(first, 0), min(chunk.stop + radius, width)
        line, sums = shared(_LINE, np.float32), shared(_LINE, np.float32)
        for x in parallel(range(start, stop)):
            line[x - first] = weights[0] * image[y, x]
        for tap in range(1, radius + 1):
            up, down = (
                border_index(y - tap, height, "mirror"),
                border_index(y + tap, height, "mirror"),
            )
            for x in parallel(range(start, stop)):
                line[x - first] += weights[tap] * (image[up, x] + image[down, x])
        for i in parallel(range(2 * radius)):
            outside = first + i if i < radius else chunk.stop + i - radius
            if not 0 <= outside < width:
                line[outside - first] = line[border_index(outside, width, "mirror") - first]
        for i in parallel(range(len(chunk))):
            sums[i] = weights[0] * line[i + radius]
        for tap in range(1, radius + 1):
            for i in parallel(range(len(chunk))):
                sums[i] += weights[tap] * (line[i + radius - tap] + line[i + radius + tap])
        for i in parallel(range(len(chunk))):
            out[y, chunk.start + i] = sums[i]


def _blur(image: Array, sigma: float, out: Array) -> None:
    radius = int(6 * sigma + 1.5) // 2
    _blur_rows(image, gaussian_window(sigma, radius)[radius:], out)


@unchecked_kernel
def _double(image: In, out: Out) -> None:
    """Sample at half steps from the first pixel, so that a position is exactly doubled."""
    height, width = image.shape
    for chunk in groups(width, 1024, 2 * height):
        y = chunk.batch
        top, bottom = y // 2, min((y + 1) // 2, height - 1)
        for x in parallel(chunk):
            right = min(x + 1, width - 1)
            here = blend(image[top, x], image[bottom, x], 0.5)
            out[y, 2 * x] = here
            out[y, 2 * x + 1] = blend(
                here, blend(image[top, right], image[bottom, right], 0.5), 0.5
            )


def octaves(
    image: Array, layers: int, sigma: float, double_input: bool
) -> Iterator[tuple[Array, float]]:
    """Yield stacks of `layers + 3` ever more blurred images, and the size of their pixels."""
    base, pixel_size = image, 1.0
    if double_input:
        base, pixel_size = blank(image, (2 * len(image), 2 * image.shape[1]), np.float32), 0.5
        _double(image, base)
    step = math.sqrt(2 ** (2 / layers) - 1)
    for octave in range(min(base.shape).bit_length() - 3):
        if min(base.shape) <= 2 * _BORDER:
            return
        stack = blank(base, (layers + 3, *base.shape), np.float32)
        if octave:
            stack[0] = base
        else:
            missing = max(sigma**2 - (_CAMERA_BLUR / pixel_size) ** 2, 0.01)
            _blur(base, math.sqrt(missing), stack[0])
        for layer in range(layers + 2):
            _blur(stack[layer], sigma * 2 ** (layer / layers) * step, stack[layer + 1])
        yield stack, pixel_size
        base, pixel_size = stack[layers, ::2, ::2], 2 * pixel_size


def _difference(stack: Any, layer: Any, y: Any, x: Any) -> Any:
    return stack[layer + 1, y, x] - stack[layer, y, x]


def _tops(stack: Any, layer: Any, y: Any, x: Any, sign: Any, size: Any) -> Any:
    """Tell whether `size` exceeds the 8 differences round a place, each times `sign`."""
    holds = size > 0
    for dy, dx in _AROUND:
        holds &= size > sign * _difference(stack, layer, y + dy, x + dx)
    return holds


def _along(stack: Any, place: Any, step: Any) -> Any:
    """Return the differences one step ahead of a (layer, y, x) and one behind."""
    layer, y, x = place
    ahead = _difference(stack, layer + step[0], y + step[1], x + step[2])
    return ahead, _difference(stack, layer - step[0], y - step[1], x - step[2])


def _mixed(stack: Any, place: Any, diagonal: Any, other_diagonal: Any) -> Any:
    one, other = _along(stack, place, diagonal), _along(stack, place, other_diagonal)
    return (one[0] + one[1] - other[0] - other[1]) / 4


def fit_extremum(stack: Any, layer: Any, y: Any, x: Any) -> Any:
    """Fit a quadratic round a place. Return its extremum's offset in (layer, y, x) and its value,
    and the trace and the determinant of the curvature within the layer."""
    place, value = (layer, y, x), _difference(stack, layer, y, x)
    of_s, of_y = _along(stack, place, (1, 0, 0)), _along(stack, place, (0, 1, 0))
    of_x = _along(stack, place, (0, 0, 1))
    ds, dy, dx = (of_s[0] - of_s[1]) / 2, (of_y[0] - of_y[1]) / 2, (of_x[0] - of_x[1]) / 2
    ss, yy = of_s[0] + of_s[1] - 2 * value, of_y[0] + of_y[1] - 2 * value
    xx, yx = of_x[0] + of_x[1] - 2 * value, _mixed(stack, place, (0, 1, 1), (0, 1, -1))
    sy, sx = (
        _mixed(stack, place, (1, 1, 0), (1, -1, 0)),
        _mixed(stack, place, (1, 0, 1), (1, 0, -1)),
    )
    # The cofactors of the symmetric matrix of second derivatives.
    a, b, c = yy * xx - yx * yx, sx * yx - sy * xx, sy * yx - sx * yy
    d, e, f = ss * xx - sx * sx, sy * sx - ss * yx, ss * yy - sy * sy
    scale = -1 / (ss * a + sy * b + sx * c)
    offset = (
        scale * (a * ds + b * dy + c * dx),
        scale * (b * ds + d * dy + e * dx),
        scale * (c * ds + e * dy + f * dx),
    )
    return offset, value + (ds * offset[0] + dy * offset[1] + dx * offset[2]) / 2, xx + yy, a


def _settle(stack: Any, marks: Any, start: Any, contrast: Any, edge_ratio: Any) -> None:
    """Walk to the place that is nearest to the true extremum, and mark it if it is distinct."""
    (layer, y, x), steps = start, 0
    while steps < _MOST_STEPS:
        steps += 1
        offset, value, trace, determinant = fit_extremum(stack, layer, y, x)
        if (abs(offset[0]) < _NEAR) & (abs(offset[1]) < _NEAR) & (abs(offset[2]) < _NEAR):
            is_blob = trace * trace * edge_ratio < (edge_ratio + 1) ** 2 * determinant
            if is_blob & (abs(value) >= contrast):
                marks[layer - 1, y, x] = True
            break
        if not abs(offset[0]) + abs(offset[1]) + abs(offset[2]) < 1e6:
            break
        layer, y, x = layer + round(offset[0]), y + round(offset[1]), x + round(offset[2])
        is_inside = (
            _BORDER <= y < stack.shape[1] - _BORDER and _BORDER <= x < stack.shape[2] - _BORDER
        )
        if not (is_inside and 1 <= layer <= len(marks)):
            break


@unchecked_kernel
def _mark_extrema(stack: In, marks: Out, contrast: np.float32, edge_ratio: np.float32) -> None:
    layers, height, width = marks.shape
    rows = height - 2 * _BORDER
    for chunk in groups(width - 2 * _BORDER, 1024, layers * rows):
        layer, y = chunk.batch // rows + 1, chunk.batch % rows + _BORDER
        # The test within the layer runs as vectors, and leaves few pixels for the rest.
        is_candidate = private(chunk, np.int32)
        for i in parallel(chunk):
            value = _difference(stack, layer, y, i + _BORDER)
            tops = _tops(stack, layer, y, i + _BORDER, np.copysign(1, value), abs(value))
            is_candidate[i] = tops & (abs(value) > contrast / 2)
        for i in parallel(chunk):
            if is_candidate[i]:
                x = i + _BORDER
                value = _difference(stack, layer, y, x)
                sign, is_extremum = np.copysign(1, value), True
                for other in (layer - 1, layer + 1):
                    is_extremum &= abs(value) > sign * _difference(stack, other, y, x)
                    is_extremum &= _tops(stack, other, y, x, sign, abs(value))
                if is_extremum:
                    _settle(stack, marks, (layer, y, x), contrast, edge_ratio)


def find_extrema(stack: Array, contrast: float, edge_ratio: float) -> Array:
    """Return the flat indices of the keypoints, counted from the stack's second layer.

    Walks that end at one place mark it once, and there is no list to overflow.
    """
    marks = full((len(stack) - 3, *stack.shape[1:]), False, device=stack.device)
    _mark_extrema(stack, marks, contrast, edge_ratio)
    return flatnonzero(marks)
