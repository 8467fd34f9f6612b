"""Geometric transforms with the arguments and results of `scipy.ndimage`.

Besides a spline's degree, `order` takes the name of a method: "nearest", "lower", "linear",
"cosine", "cubic", "catmull-rom" or "lanczos". Axes that `axes` leaves out are batches or channels.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import ArgumentError, chosen_axes, per_axis, real_number
from .._array import Array
from .._array.core import Axis
from .._array.creation import as_shape, asarray
from .._filtering.window import table
from .._graph.layout import Shape
from .._runtime.base import Device
from ._common import widest_float, with_operands
from ._interpolation import Interpolation
from ._lines import Line, centre_to_centre, edge_to_edge
from ._outputs import OutputLike, is_array
from ._points import affine_position, listed_position


def _numbers(name: str, argument: str, value: Any, count: int) -> list[float]:
    numbers = [real_number(name, argument, each) for each in per_axis(name, argument, value, count)]
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"{name}: {argument} must be finite, not {numbers}")
    return numbers


def _sampled_axes(job: Interpolation, axes: Any) -> tuple[int, ...]:
    chosen = chosen_axes(job.name, axes, job.image.ndim)
    if not chosen:
        raise ValueError(f"{job.name}: axes must name at least one axis")
    return chosen


def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike,
    output: OutputLike = None,
    order: int | str = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    axes: Axis = None,
    start: ArrayLike = 0,
    step: ArrayLike = 1,
) -> Array:
    """Return the image's values at positions, which `coordinates[k]` gives along axis `k`.

    Parameters
    ----------
    axes : sequence of int, optional
        The axes that the coordinates refer to. In the result, the shape of `coordinates[0]` takes
        their place.
    start, step : float or sequence of float
        The coordinate of the first pixel, and the distance between pixels.

    Examples
    --------
    >>> fr.image.map_coordinates([[0.0, 1], [2, 3]], [[0.5, 1], [0.5, 2]], order=1).tolist()
    [1.5, 0.0]
    """
    name, (image, points) = "map_coordinates", with_operands(input, coordinates)
    job = Interpolation(name, image, output, order, mode, cval, prefilter)
    axes = _sampled_axes(job, axes)
    if points.dtype.kind == "c":
        raise TypeError(f"{name}: coordinates must be real, not {points.dtype}")
    if points.ndim < 2 or len(points) != len(axes):
        raise ArgumentError(
            f"{name}: coordinates needs an array of positions for each of {len(axes)} axes, "
            f"but has shape {points.shape}"
        )
    starts, steps = (
        _numbers(name, "start", start, len(axes)),
        _numbers(name, "step", step, len(axes)),
    )
    if not all(steps):
        raise ValueError(f"{name}: step cannot be zero, as in {steps}")
    listed = points.reshape(len(axes), points.size // len(axes))
    if job.margin or any(starts) or set(steps) != {1}:
        real = widest_float(image.device)
        origin, spacing = asarray([starts, steps], real, device=image.device)[..., None]
        listed = (listed.astype(real) - origin) / spacing + job.margin
    return job.at_points(axes, points.shape[1:], listed_position, listed)


def geometric_transform(
    input: ArrayLike,
    mapping: Callable[..., Any],
    output_shape: Sequence[int] | None = None,
    output: OutputLike = None,
    order: int | str = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
) -> Array:
    """Return the image whose pixel `p` is the input's value at `mapping(p)`.

    Python calls `mapping` for each pixel, with a tuple. `map_coordinates` is far quicker, if the
    positions can be computed as arrays.

    Examples
    --------
    >>> geometric_transform([2.0, 4, 8], lambda p: (p[0] / 2,), order=1).tolist()
    [2.0, 3.0, 4.0]
    """
    name, image = "geometric_transform", asarray(input)
    shape = image.shape if output_shape is None else as_shape(output_shape)
    points = np.empty((*shape, image.ndim))
    for at in np.ndindex(shape):
        point = mapping(at, *extra_arguments, **(extra_keywords or {}))
        if len(point) != image.ndim:
            raise ValueError(f"{name}: mapping must return {image.ndim} numbers, not {point!r}")
        points[at] = point
    return map_coordinates(image, np.moveaxis(points, -1, 0), output, order, mode, cval, prefilter)


def affine_transform(
    input: ArrayLike,
    matrix: ArrayLike,
    offset: ArrayLike = 0.0,
    output_shape: Sequence[int] | None = None,
    output: OutputLike = None,
    order: int | str = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    axes: Axis = None,
) -> Array:
    """Return the image whose pixel `p` is the input's value at `matrix @ p + offset`.

    `matrix` is square, a vector for its diagonal, or has the offset as a further column, which
    then replaces `offset`, as in SciPy. It, `offset` and `output_shape` cover `axes` only, if those
    are given.
    """
    name = "affine_transform"
    job = Interpolation(name, input, output, order, mode, cval, prefilter)
    axes = _sampled_axes(job, axes)
    count, matrix = len(axes), np.asarray(matrix, np.float64)
    model: Any = output if is_array(output) else job.image
    if output_shape is None:
        output_shape = (
            [model.shape[a] for a in axes] if model.ndim == job.image.ndim else model.shape
        )
    lengths = as_shape(output_shape)
    if matrix.shape in ((count, count + 1), (count + 1, count + 1)):
        if len(matrix) > count and matrix[count].tolist() != [0] * count + [1]:
            raise ValueError(
                f"{name}: the matrix's last row must be zeros and a one, not "
                f"{matrix[count].tolist()}. warp_perspective takes a projective matrix."
            )
        matrix, offset = matrix[:count, :count], matrix[:count, count]
    fitting = [(count, len(lengths))] + [(count,)] * (count == len(lengths))
    if matrix.shape not in fitting or not lengths:
        raise ArgumentError(
            f"{name}: a matrix of shape {matrix.shape} cannot map an output of shape {lengths} to "
            f"{count} axes of an image of shape {job.image.shape}. Use axes to leave channels out."
        )
    _numbers(name, "matrix", matrix.ravel(), matrix.size)
    offsets = _numbers(name, "offset", offset, count)
    if matrix.ndim == 2:
        planes = _plane_table(matrix, offsets, lengths, job.margin, job.image.device)
        return job.at_points(axes, lengths, affine_position, planes)
    lines = {
        axis: Line(size, moved / scale, scale) if scale else Line(size, scale=0.0, after=moved)
        for axis, size, scale, moved in zip(axes, lengths, matrix.tolist(), offsets, strict=True)
    }
    return job.along_lines(lines)


def _plane_table(
    matrix: NDArray[np.float64],
    offset: Sequence[float],
    lengths: Shape,
    margin: int,
    device: Device,
) -> Array:
    """Give each plane of the last two output axes its own offset, for `affine_position`."""
    starts = np.array([offset])
    for length, column in zip(lengths[:-2], matrix.T, strict=False):
        starts = (starts[:, None] + np.arange(length)[:, None] * column).reshape(-1, len(matrix))
    steps = [[0.0, *row][-2:] for row in matrix.tolist()]
    values = tuple(
        tuple((start + margin, *step) for start, step in zip(plane, steps, strict=True))
        for plane in starts.tolist()
    )
    return table(values, widest_float(device), device)


@functools.lru_cache(128)
def _turn(
    degrees: float, height: int, width: int, reshape: bool, margin: int, device: Device
) -> tuple[Shape, Array]:
    """Return the lengths of a turned image, and its `_plane_table`."""
    from scipy.special import cosdg, sindg  # They are exact at right angles.

    cosine, sine, lengths = float(cosdg(degrees)), float(sindg(degrees)), (height, width)
    if reshape:
        along, across = abs(cosine), abs(sine)
        lengths = (
            int(height * along + width * across + 0.5),
            int(width * along + height * across + 0.5),
        )
    matrix = np.array([[cosine, sine], [-sine, cosine]])
    old_centre, new_centre = (np.array([(height, width), lengths]) - 1) / 2
    return lengths, _plane_table(matrix, old_centre - matrix @ new_centre, lengths, margin, device)


def rotate(
    input: ArrayLike,
    angle: float,
    axes: Axis = (1, 0),
    reshape: bool = True,
    output: OutputLike = None,
    order: int | str = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """Turn an image anticlockwise about its centre by `angle` degrees, in the plane of two axes.

    With `reshape` the result is large enough to hold all of it.

    Examples
    --------
    >>> fr.image.rotate([[1, 2, 3], [4, 5, 6]], 90).tolist()
    [[3, 6], [2, 5], [1, 4]]
    """
    job = Interpolation("rotate", input, output, order, mode, cval, prefilter)
    if job.image.ndim < 2 or axes is None or np.shape(axes) != (2,):
        raise ValueError(f"rotate: axes must be two axes of shape {job.image.shape}, not {axes!r}")
    axes = tuple(sorted(chosen_axes("rotate", axes, job.image.ndim)))
    (degrees,) = _numbers("rotate", "angle", angle, 1)
    height, width = job.image.shape[axes[0]], job.image.shape[axes[1]]
    lengths, planes = _turn(degrees, height, width, bool(reshape), job.margin, job.image.device)
    return job.at_points(axes, lengths, affine_position, planes)


def shift(
    input: ArrayLike,
    shift: ArrayLike,
    output: OutputLike = None,
    order: int | str = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    axes: Axis = None,
    output_shape: Sequence[int] | None = None,
) -> Array:
    """Move an image towards higher indices by a distance for each axis, or one for all.

    `output_shape` has a length for each of `axes`; by default they keep theirs.

    Examples
    --------
    >>> fr.image.shift([2.0, 4, 8], 0.5, order=1, cval=-1).tolist()
    [-1.0, 3.0, 6.0]
    """
    job = Interpolation("shift", input, output, order, mode, cval, prefilter)
    axes = _sampled_axes(job, axes)
    given = [job.image.shape[axis] for axis in axes] if output_shape is None else output_shape
    lengths = as_shape(per_axis("shift", "output_shape", given, len(axes)))
    moves = zip(axes, lengths, _numbers("shift", "shift", shift, len(axes)), strict=True)
    return job.along_lines({axis: Line(size, -distance) for axis, size, distance in moves})


def zoom(
    input: ArrayLike,
    zoom: ArrayLike,
    output: OutputLike = None,
    order: int | str = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
    axes: Axis = None,
) -> Array:
    """Stretch an image by a factor for each axis, or one for all.

    The centres of the outermost pixels stay in line, or with `grid_mode` their outer edges do.

    Only `axes` are stretched, by default all.

    Examples
    --------
    >>> fr.image.zoom([0.0, 6], 2, order=1).round(9).tolist()
    [0.0, 2.0, 4.0, 6.0]
    """
    job = Interpolation("zoom", input, output, order, mode, cval, prefilter)
    axes = _sampled_axes(job, axes)
    factors = _numbers("zoom", "zoom", zoom, len(axes))
    if min(factors) < 0:
        raise ValueError(f"zoom: the factors cannot be negative, as in {factors}")
    lines = {}
    for axis, factor in zip(axes, factors, strict=True):
        length = job.image.shape[axis]
        lines[axis] = (edge_to_edge if grid_mode else centre_to_centre)(
            length, round(length * factor)
        )
    return job.along_lines(lines)
