"""Anisotropic diffusion, which smooths along edges more than across them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import one_of, positive_number, whole_number
from .._array import Array, cells
from .._array.operators import select
from .._numpy import ufuncs
from .._numpy.padding import pad
from ._common import as_float, as_planes, from_planes, real_image


def _diffusion_rate(planes: Array, conductance: float, flux: str, equation: str) -> Array:
    framed = pad(planes, [(0, 0)] * (planes.ndim - 2) + [(1, 1)] * 2, "edge")
    cells.compute_now([framed])
    (height, width), tiny = planes.shape[-2:], np.finfo(planes.dtype).tiny

    def at(down: int, across: int) -> Array:
        return framed[..., 1 + down : 1 + down + height, 1 + across : 1 + across + width]

    squares = ((at(1, 0) - at(-1, 0)) / 2) ** 2 + ((at(0, 1) - at(0, -1)) / 2) ** 2
    typical = squares.mean((-2, -1), keepdims=True, where=ufuncs.isfinite(squares))
    scale = ufuncs.maximum(2 * conductance**2 * typical, tiny)
    inflow: Any = 0
    rises = []
    for y, x in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        # The gradient halfway to a neighbour: towards it, and the mean of two slopes across.
        rises.append(rise := at(y, x) - at(0, 0))
        sideways = (at(x, y) - at(-x, -y) + (at(y + x, x + y) - at(y - x, x - y))) / 4
        steepness = rise**2 + sideways**2
        if equation == "curvature":
            rise = rise / ufuncs.sqrt(ufuncs.maximum(steepness, tiny))
        ratio = steepness / scale
        inflow = inflow + (
            rise * ufuncs.exp(-ratio) if flux == "exponential" else rise / (1 + ratio)
        )
    if equation == "curvature":
        # Level lines move at this speed, so the slope is taken on the side that they come from.
        upwind = [select((rise > 0) == (inflow > 0), rise**2, 0) for rise in rises]
        inflow = inflow * ufuncs.sqrt(sum(upwind))
    return inflow


def anisotropic_diffusion(
    image: ArrayLike,
    time_step: float = 0.125,
    conductance: float = 1.0,
    iterations: int = 5,
    *,
    flux: str = "exponential",
    equation: str = "gradient",
    channel_axis: int | None = None,
) -> Array:
    """Let values diffuse, slowly where the gradient is steep. Nothing flows over the border.

    Parameters
    ----------
    image : array_like of shape (..., M, N)
        As for `bilateral_filter`. NaN spreads by one pixel in each step.
    time_step : float
        Steps beyond 0.25 are unstable.
    conductance : float
        Larger values smooth steeper edges. With `m` the mean squared gradient of the image at each
        step, let `r = gradient**2 / (2 * conductance**2 * m)`.
    flux : {"exponential", "quadratic"}
        The flow is scaled by `exp(-r)` or by `1 / (1 + r)`.
    equation : {"gradient", "curvature"}
        That of Perona and Malik (1990), or the modified curvature diffusion of Whitaker and Xue
        (2001), which does not steepen edges.
    iterations : int
        The number of steps.
    channel_axis : int, optional
        The axis of the channels, if there is one.

    Returns
    -------
    Array of floats, of the image's shape

    Examples
    --------
    >>> anisotropic_diffusion([[0, 2, 0, 90, 92, 90]], iterations=20).round().tolist()
    [[1.0, 1.0, 1.0, 90.0, 91.0, 91.0]]
    """
    name = "anisotropic_diffusion"
    planes = as_planes(name, as_float(real_image(name, image)), channel_axis).copy()
    time_step = positive_number(name, "time_step", time_step)
    conductance = positive_number(name, "conductance", conductance)
    one_of(name, "flux", flux, ("exponential", "quadratic"))
    one_of(name, "equation", equation, ("gradient", "curvature"))
    for _ in range(whole_number(name, "iterations", iterations, 0) if planes.size else 0):
        planes = planes + time_step * _diffusion_rate(planes, conductance, flux, equation)
        cells.compute_now([planes])
    return from_planes(planes, channel_axis)
