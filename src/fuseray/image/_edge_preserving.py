"""Smoothing that spares edges: the bilateral and mean-shift filters."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import positive_number, real_number, whole_number
from .._array import Array
from .._filtering.borders import border_mode
from .._filtering.rules import saturated
from .._filtering.sliding import CHUNK, Padded
from .._filtering.window import Reach, table
from .._kernel.vocabulary import Const, In, Out, groups, local, parallel, private
from .._numpy.common import blank, unchecked_kernel
from ._common import as_float, as_planes, float_dtype, from_planes, real_image


def _radius(name: str, radius: int | None, spatial_sigma: float) -> int:
    if radius is None:
        return max(int(1.5 * spatial_sigma), 1)
    return whole_number(name, "radius", radius, 0)


@unchecked_kernel
def _bilateral(values: In, taps: In, nearness: In, out: Out, count: int, scale: float) -> None:
    for chunk in groups(count, CHUNK):
        shifts, totals = private(chunk, out.dtype), private(chunk, out.dtype)
        middle = taps[len(taps) // 2]
        for i in parallel(chunk):
            shifts[i], totals[i] = 0, 0
        for k in range(len(taps)):
            tap, exponent = taps[k], nearness[k]
            for i in parallel(chunk):
                difference = values[i + tap] - values[i + middle]
                # Smaller weights cannot matter beside the centre's, and subnormals are slow.
                power = exponent - (difference * scale) ** 2
                weight = np.where(power < -80, 0, np.exp(max(power, -80)))
                shifts[i] += weight * difference
                totals[i] += weight
        for i in parallel(chunk):
            out[i] = values[i + middle] + shifts[i] / totals[i]


def bilateral_filter(
    image: ArrayLike,
    spatial_sigma: float,
    chromatic_sigma: float,
    *,
    radius: int | None = None,
    mode: str = "nearest",
    cval: float = 0.0,
    channel_axis: int | None = None,
) -> Array:
    """Average the pixels in a square, with weights that are Gaussian in distance and in value.

    Parameters
    ----------
    image : array_like of shape (..., M, N)
        Leading axes are a batch, and each channel is filtered on its own. Integers become floats
        without rescaling.
    spatial_sigma, chromatic_sigma : float
        The standard deviations, in pixels and in the image's units.
    radius : int, optional
        How far the square reaches; by default `int(1.5 * spatial_sigma)`, and at least 1.
    mode, cval
        How the image continues past its border, as for `correlate`.
    channel_axis : int, optional
        The axis of the channels, if there is one.

    Returns
    -------
    Array of floats, of the image's shape

    Examples
    --------
    >>> bilateral_filter([[10, 12, 90, 92]], 1, 5).round(1).tolist()
    [[10.5, 11.3, 90.7, 91.5]]
    """
    name = "bilateral_filter"
    planes = as_planes(name, as_float(real_image(name, image)), channel_axis)
    spatial_sigma = positive_number(name, "spatial_sigma", spatial_sigma)
    scale = math.sqrt(0.5) / positive_number(name, "chromatic_sigma", chromatic_sigma)
    radius, mode = _radius(name, radius, spatial_sigma), border_mode(name, mode)
    cval, side = real_number(name, "cval", cval), 2 * radius + 1
    if not planes.size:
        return from_planes(planes.copy(), channel_axis)
    reaches = [Reach(planes.ndim - back, side, radius, mode) for back in (2, 1)]
    padded, points = Padded(planes, reaches, cval), np.indices((side, side)).reshape(2, -1)
    taps = table(tuple((padded.strides @ points).tolist()), np.int64, planes.device)
    exponents = -0.5 * (((points - radius) / spatial_sigma) ** 2).sum(0)
    nearness = table(tuple(exponents.tolist()), planes.dtype, planes.device)
    out = blank(planes, padded.values.shape, planes.dtype)
    scale = min(scale, float(np.finfo(planes.dtype).max))
    _bilateral(padded.values, taps, nearness, out, padded.count, scale)
    return from_planes(padded.crop(out), channel_axis)


@unchecked_kernel
def _mean_shift(
    image: In, out: Out, radius: int, limit: float, steps: int, channels: Const, work: Const
) -> None:
    height, width = image.shape[2], image.shape[3]
    is_whole = image.dtype.kind != "f"
    for chunk in groups(height * width, 256, len(image)):
        for i in parallel(chunk):
            row, column = divmod(i, width)
            y, x = row, column
            colour, shift = local(channels, work), local(channels, work)
            for c in range(channels):
                colour[c] = image[chunk.batch, c, y, x]
            for _ in range(steps):
                top, left = max(y - radius, 0), max(x - radius, 0)
                count, down, across = 0, 0, 0
                for c in range(channels):
                    shift[c] = 0
                for v in range(top, min(y + radius + 1, height)):
                    for u in range(left, min(x + radius + 1, width)):
                        distance = work.type(0)
                        for c in range(channels):
                            distance += (work.type(image[chunk.batch, c, v, u]) - colour[c]) ** 2
                        alike = distance <= limit
                        for c in range(channels):
                            difference = work.type(image[chunk.batch, c, v, u]) - colour[c]
                            shift[c] += np.where(alike, difference, 0)
                        count += alike
                        down += v * alike
                        across += u * alike
                if count == 0:
                    break
                moved, change = abs(down // count - y) + abs(across // count - x), work.type(0)
                y, x = down // count, across // count
                for c in range(channels):
                    step = shift[c] / work.type(count)
                    kept = np.floor(step) if is_whole else step
                    colour[c] += kept
                    change += kept * kept
                if moved == 0 or (is_whole and moved == 1 and change == 0):
                    break
            for c in range(channels):
                out[chunk.batch, c, row, column] = saturated(colour[c], out.dtype)


def mean_shift_filter(
    image: ArrayLike,
    spatial_sigma: float,
    chromatic_sigma: float,
    iterations: int = 5,
    *,
    radius: int | None = None,
    channel_axis: int | None = None,
) -> Array:
    """Give each pixel the colour at which it comes to rest by moving to the mean of its like.

    A step averages the positions and colours of the pixels within `radius` whose colour is at most
    `chromatic_sigma` away.

    Parameters
    ----------
    image, spatial_sigma, chromatic_sigma, radius, channel_axis
        As for `bilateral_filter`, but the channels form one colour.
    iterations : int
        A pixel stops after this many steps, or when its position stays put.

    Returns
    -------
    Array of the image's shape and dtype
        Integer colours are rounded down at each step.

    Examples
    --------
    >>> mean_shift_filter([[10, 14, 90, 94]], 1, 5).tolist()
    [[12, 12, 92, 92]]
    """
    name = "mean_shift_filter"
    planes = as_planes(name, real_image(name, image), channel_axis)
    radius = _radius(name, radius, positive_number(name, "spatial_sigma", spatial_sigma))
    reach = positive_number(name, "chromatic_sigma", chromatic_sigma, or_zero=True)
    iterations = whole_number(name, "iterations", iterations, 0)
    out = blank(planes, planes.shape, planes.dtype)
    if planes.size:
        channels = 1 if channel_axis is None else planes.shape[-3]
        shape, work = (-1, channels, *planes.shape[-2:]), float_dtype(planes.dtype, planes.device)
        radius = min(radius, max(planes.shape))
        _mean_shift(
            planes.reshape(shape),
            out.reshape(shape),
            radius,
            reach * reach,
            iterations,
            channels,
            work,
        )
    return from_planes(out, channel_axis)
