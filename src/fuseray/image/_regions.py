"""Label connected regions, and grow them from seeds."""

from __future__ import annotations

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import chosen_axes, positive_number, whole_number
from .._array import Array
from .._array.core import Axis
from .._array.creation import asarray, full
from .._array.operators import select
from .._numpy import ufuncs
from .._numpy.statistics.missing import nanmax, nanmin
from ._common import as_float, real_image
from ._forest import Components, neighbours, structure_over
from ._morphology import maximum_filter
from ._outputs import OutputLike, delivered, is_array, requested_dtype


def _checked_structure(structure: Any, axes: tuple[int, ...], ndim: int) -> NDArray[np.bool_]:
    """Check the structure of `label`, and extend it to link nothing along other axes."""
    if structure is None and len(axes) == ndim:
        return neighbours(ndim, 1)
    given = neighbours(len(axes), 1) if structure is None else np.asarray(structure, bool)
    if given.shape != (3,) * len(axes):
        raise ValueError(f"label: structure must have shape {(3,) * len(axes)}, not {given.shape}")
    if (given != np.flip(given)).any():
        raise ValueError("label: structure must be symmetric about its centre")
    return structure_over(given, axes, ndim)


def _most_labels(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "fc":
        return int(2 ** (np.finfo(dtype).nmant + 1))
    return 1 if dtype.kind == "b" else int(np.iinfo(dtype).max)


@overload
def label(
    input: ArrayLike, structure: ArrayLike, output: Array | NDArray[Any], *, axes: Axis = None
) -> int: ...
@overload
def label(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    *,
    output: Array | NDArray[Any],
    axes: Axis = None,
) -> int: ...
@overload
def label(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    output: type | np.dtype[Any] | str | None = None,
    *,
    axes: Axis = None,
) -> tuple[Array, int]: ...
def label(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    *,
    axes: Axis = None,
) -> tuple[Array, int] | int:
    """Number the connected regions of non-zero pixels from 1, in the order of their first pixels.

    Parameters
    ----------
    input : array_like
    structure : array_like of shape (3, 3, ...), optional
        Which neighbours are connected; by default, those that share a face.
    output : dtype or array, optional
        The labels are int32 by default.
    axes : int or sequence of int, optional
        The axes along which pixels connect, by default all. Numbers run on through the others.

    Returns
    -------
    labels : Array
        Left out if `output` is an array.
    count : int
        The host waits for it.

    Examples
    --------
    >>> labels, count = label([[1, 1, 0], [0, 0, 1]])
    >>> labels.tolist(), count
    ([[1, 1, 0], [0, 0, 2]], 2)
    >>> label([[1, 1, 0], [0, 0, 1]], np.ones((3, 3)))[1]
    1
    """
    image = real_image("label", input)
    wanted = requested_dtype("label", output, image)
    links = _checked_structure(structure, chosen_axes("label", axes, image.ndim), image.ndim)
    mask = image.astype(bool, copy=False)
    if image.size <= 1:
        labels, total = mask.astype(np.int32), mask.sum()
    else:
        labels, total = Components(mask, links).numbered()
    count = int(total)
    if wanted is not None and count > _most_labels(wanted):
        raise OverflowError(f"label: {wanted} cannot number {count} regions; use a wider output")
    labels = delivered("label", labels, output)
    return count if is_array(output) else (labels, count)


def _seed_points(seeds: Any, shape: tuple[int, ...]) -> NDArray[np.int64]:
    name, points = "confidence_connected", np.atleast_2d(np.asarray(seeds))
    if points.ndim != 2 or points.shape[1] != len(shape) or not points.size:
        raise ValueError(
            f"{name}: seeds must be one or more rows of {len(shape)} indices, "
            f"not of shape {np.shape(seeds)}"
        )
    if points.dtype.kind not in "iu":
        raise TypeError(f"{name}: seeds must be integers, not {points.dtype}")
    if (outside := ((points < 0) | (points >= shape)).any(1)).any():
        raise IndexError(
            f"{name}: seed {points[outside][0].tolist()} is outside an image of shape {shape}"
        )
    return points.astype(np.int64)


def _mean_and_deviation(values: Array, counted: Array) -> tuple[Array, Array]:
    """Return the mean and the sample standard deviation of the counted values."""
    count = counted.sum().astype(values.dtype)
    mean = select(counted, values, 0).sum() / count
    squares = select(counted, (values - mean) ** 2, 0).sum()
    return mean, ufuncs.sqrt(squares / ufuncs.maximum(count - 1, 1))


def confidence_connected(
    image: ArrayLike,
    seeds: ArrayLike,
    radius: int = 1,
    multiplier: float = 2.5,
    iterations: int = 4,
    *,
    connectivity: int | None = None,
) -> Array:
    """Return a mask of the region that joins the seeds through pixels of like value.

    A pixel is like the seeds if it lies within `multiplier` standard deviations of the mean, or
    between the mean and a seed's value. The two statistics are first those of the boxes of `radius`
    around the seeds, and then, `iterations` times, those of the region. NaN is in no region.

    Parameters
    ----------
    image : array_like
        A grey image or volume.
    seeds : array_like of int, of shape (N, image.ndim)
        Indices, as in (row, column).
    connectivity : int, optional
        Along how many axes at once a neighbour may differ, by default all.

    Returns
    -------
    bool Array of the image's shape

    Examples
    --------
    >>> confidence_connected([[5, 6, 5, 90, 5]], [(0, 1)]).tolist()
    [[True, True, True, False, False]]
    """
    name = "confidence_connected"
    values = as_float(real_image(name, image, 1))
    points, radius = _seed_points(seeds, values.shape), whole_number(name, "radius", radius, 0)
    multiplier = positive_number(name, "multiplier", multiplier, or_zero=True)
    iterations = whole_number(name, "iterations", iterations, 0)
    most = (
        values.ndim if connectivity is None else whole_number(name, "connectivity", connectivity, 1)
    )
    links = neighbours(values.ndim, most)

    at_seeds = tuple(asarray(indices, device=values.device) for indices in points.T)
    seeded = full(values.shape, False, device=values.device)
    seeded[at_seeds] = True
    sizes = [2 * min(radius, length) + 1 for length in values.shape]
    region = maximum_filter(seeded, sizes, mode="constant") & ufuncs.isfinite(values)
    least, greatest = nanmin(values[at_seeds]), nanmax(values[at_seeds])
    for _ in range(iterations + 1):
        mean, deviation = _mean_and_deviation(values, region)
        low = ufuncs.fmin(mean - multiplier * deviation, least)
        high = ufuncs.fmax(mean + multiplier * deviation, greatest)
        region = Components((values >= low) & (values <= high), links).reached_from(seeded)
    return region
