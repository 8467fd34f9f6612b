"""Separable filters: Gaussians, boxes and Sobel's derivative."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._arguments import chosen_axes, one_axis, per_axis, positive_number, whole_number
from .._array import Array
from .._array.core import Axis, DeviceLike, SequenceLike, ShapeLike
from .._array.creation import asarray
from .._filtering.borders import border_mode
from .._filtering.rules import MEAN
from .._filtering.window import Reach, Window, box_reaches
from .._runtime.registry import get_device
from ._common import real_image, widest_float
from ._intensity import unit_range, warn_of_wide_integers
from ._linear import line_window, linear_filter
from ._outputs import OutputLike

_NEGLIGIBLE_SIGMA = 1e-15


@functools.lru_cache(128)
def gaussian_weights(sigma: float, order: int, length: int) -> tuple[float, ...]:
    """Sample a Gaussian, scaled to sum to 1, and differentiate it by Hermite's recurrence."""
    x, variance = np.arange(length) - (length - 1) / 2, sigma * sigma
    # Measured from the innermost taps, so that an even length does not underflow as a whole.
    bell = np.exp(-0.5 / variance * (x**2 - np.min(x**2)))
    previous, factor = np.zeros(length), np.ones(length)
    for degree in range(order):
        previous, factor = factor, (x * factor - degree * previous) / variance
    return tuple((factor * (bell / bell.sum())).tolist())


def gaussian_windows(
    name: str,
    axes: Sequence[int],
    sigma: Any,
    mode: Any,
    truncate: float = 4.0,
    radius: Any = None,
    order: Any = 0,
) -> list[Window]:
    settings = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    columns = [per_axis(name, *setting, len(axes)) for setting in settings.items()]
    truncate, windows = positive_number(name, "truncate", truncate, or_zero=True), []
    for axis, width, degree, border, reach in zip(axes, *columns, strict=True):
        width, border = (
            positive_number(name, "sigma", width, or_zero=True),
            border_mode(name, border),
        )
        degree = whole_number(name, "order", degree, 0)
        half = (
            int(truncate * width + 0.5) if reach is None else whole_number(name, "radius", reach, 0)
        )
        if width > _NEGLIGIBLE_SIGMA:
            weights = gaussian_weights(width, degree, 2 * half + 1)
            windows.append(line_window(weights, Reach(axis, len(weights), half, border)))
    return windows


def gaussian_filter1d(
    input: ArrayLike,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    """Like `gaussian_filter`, along one axis."""
    name, image = "gaussian_filter1d", asarray(input)
    axes = [one_axis(name, axis, image)]
    windows = gaussian_windows(name, axes, sigma, mode, truncate, radius, order)
    return linear_filter(name, image, windows, cval, output)


def gaussian_filter(
    input: ArrayLike,
    sigma: ArrayLike,
    order: ArrayLike = 0,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: ArrayLike | None = None,
    axes: Axis = None,
) -> Array:
    """Convolve with a Gaussian, or with its derivative of some `order`.

    `sigma`, `order`, `mode` and `radius` may differ from axis to axis. The weights reach `radius`
    pixels to each side, or else `truncate` standard deviations. The rest is as for `correlate`.

    Examples
    --------
    >>> gaussian_filter([0.0, 0.0, 10.0, 0.0, 0.0], 0.5).round(2).tolist()
    [0.0, 1.06, 7.87, 1.06, 0.0]
    """
    name, image = "gaussian_filter", asarray(input)
    axes = chosen_axes(name, axes, image.ndim)
    windows = gaussian_windows(name, axes, sigma, mode, truncate, radius, order)
    return linear_filter(name, image, windows, cval, output)


def gaussian_kernel(
    shape: ShapeLike,
    sigma: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """Return a centred Gaussian that sums to 1.

    Parameters
    ----------
    shape : int or sequence of int
        One integer gives a square.
    sigma : float or sequence of float, optional
        The standard deviation along each axis, by default a quarter of its length.
    dtype : dtype, optional
    device : Device or str, optional

    Returns
    -------
    Array of that shape

    Examples
    --------
    >>> gaussian_kernel((1, 3), 1.0).round(3).tolist()
    [[0.274, 0.452, 0.274]]
    """
    name = "gaussian_kernel"
    lengths = per_axis(name, "shape", shape, np.size(shape) if np.ndim(shape) else 2)
    kind = widest_float(get_device(device)) if dtype is None else np.dtype(dtype)
    if kind.kind not in "fc":
        raise TypeError(f"{name}: the weights are fractions, which {kind} cannot hold")
    weights: Any = np.ones(())
    for given, width in zip(lengths, per_axis(name, "sigma", sigma, len(lengths)), strict=True):
        length = whole_number(name, "shape", given, 1)
        width = length / 4 if width is None else positive_number(name, "sigma", width)
        weights = np.multiply.outer(
            weights, gaussian_weights(max(width, _NEGLIGIBLE_SIGMA), 0, length)
        )
    return asarray(weights, kind, device=device)


def difference_of_gaussians(
    image: ArrayLike,
    low_sigma: float | SequenceLike,
    high_sigma: float | SequenceLike | None = None,
    *,
    mode: str = "nearest",
    cval: float = 0,
    channel_axis: int | None = None,
    truncate: float = 4.0,
    radius: tuple[int, int] | None = None,
) -> Array:
    """Subtract a strongly blurred image from a mildly blurred one.

    As in scikit-image, an integer dtype's largest value becomes 1. `high_sigma` is by default 1.6
    times `low_sigma`. `radius` gives the reach of the two Gaussians, in place of `truncate`.
    """
    name = "difference_of_gaussians"
    image = real_image(name, image)
    warn_of_wide_integers(name, image)
    floats = unit_range(image)
    channels = None if channel_axis is None else one_axis(name, channel_axis, floats)
    axes = [axis for axis in range(floats.ndim) if axis != channels]

    def sigmas(argument: str, value: Any) -> NDArray[np.float64]:
        values = per_axis(name, argument, np.squeeze(np.asarray(value)), len(axes))
        return np.array([positive_number(name, argument, each, or_zero=True) for each in values])

    low = sigmas("low_sigma", low_sigma)
    high = 1.6 * low if high_sigma is None else sigmas("high_sigma", high_sigma)
    if (high < low).any():
        raise ValueError(f"{name}: high_sigma {high_sigma} is below low_sigma {low_sigma}")
    mild, strong = (
        linear_filter(
            name, floats, gaussian_windows(name, axes, sigma, mode, truncate, reach), cval
        )
        for sigma, reach in zip((low, high), per_axis(name, "radius", radius, 2), strict=True)
    )
    return mild - strong


def _mean_filter(
    name: str, image: Array, reaches: Sequence[Reach], cval: Any, output: Any
) -> Array:
    windows = [
        Window(MEAN, (reach,), range(reach.length), (reach.length,) * reach.length)
        for reach in reaches
        if reach.length > 1
    ]
    return linear_filter(name, image, windows, cval, output)


def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """Like `uniform_filter`, along one axis."""
    name, image = "uniform_filter1d", asarray(input)
    reaches = box_reaches(name, [one_axis(name, axis, image)], size, origin, mode)
    return _mean_filter(name, image, reaches, cval, output)


def uniform_filter(
    input: ArrayLike,
    size: ArrayLike = 3,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the mean of a box around each pixel. The other arguments are as for `correlate`.

    Examples
    --------
    >>> uniform_filter([3.0, 6.0, 0.0, 9.0]).tolist()
    [4.0, 3.0, 5.0, 6.0]
    """
    name, image = "uniform_filter", asarray(input)
    reaches = box_reaches(name, chosen_axes(name, axes, image.ndim), size, origin, mode)
    return _mean_filter(name, image, reaches, cval, output)


def sobel_windows(
    name: str, axes: Sequence[int], axis: int, mode: Any, middle: float = 2.0
) -> list[Window]:
    """Differentiate first, since a difference of rounded sums would lose digits."""
    modes = per_axis(name, "mode", mode, len(axes))
    reaches = [Reach(each, 3, 1, border_mode(name, m)) for each, m in zip(axes, modes, strict=True)]
    return [
        line_window((-1.0, 0.0, 1.0) if reach.axis == axis else (1.0, middle, 1.0), reach)
        for reach in sorted(reaches, key=lambda reach: reach.axis != axis)
    ]


def _edge_filter(
    name: str, middle: float, image: Array, axis: int, output: Any, mode: Any, cval: Any, axes: Any
) -> Array:
    axis, axes = one_axis(name, axis, image), chosen_axes(name, axes, image.ndim)
    if axis not in axes:
        raise ValueError(f"{name}: axis {axis} must be one of axes {axes}")
    return linear_filter(name, image, sobel_windows(name, axes, axis, mode, middle), cval, output)


def sobel(
    input: ArrayLike,
    axis: int = -1,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axis = None,
) -> Array:
    """Take central differences along `axis`, and smooth by (1, 2, 1) along the rest of `axes`.

    The other arguments are as for `correlate`.

    Examples
    --------
    >>> sobel(np.array([[9, 4, 0]], np.uint8))
    Array([[-20, -36, -16]], dtype=int16)
    """
    return _edge_filter("sobel", 2.0, asarray(input), axis, output, mode, cval, axes)


def prewitt(
    input: ArrayLike,
    axis: int = -1,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axis = None,
) -> Array:
    """Like `sobel`, smoothing by (1, 1, 1) along the rest of `axes`."""
    return _edge_filter("prewitt", 1.0, asarray(input), axis, output, mode, cval, axes)
