"""Interpolate between samples along one axis."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from ..._array import Array
from ..._array.creation import as_arrays, asarray
from ..._array.elementwise import clip
from ..._array.gathers import take
from ..._array.operators import select
from ..._array.primitives import is_recorded
from .. import ufuncs
from ..common import flat_or_axis, positions
from ..joining import concatenate
from ..sorting.searching import searchsorted
from ..sorting.sorts import argsort

_METHODS = ("linear", "nearest", "lower", "cosine", "cubic", "cubic_spline")


def _linear(x: Array, places: list[Array], values: list[Array]) -> Array:
    """Where an infinite sample spoils the line from one end, try the other, as NumPy does."""
    (x0, x1), (y0, y1) = places, values
    slope = (y1 - y0) / (x1 - x0)
    forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1
    return select(
        ufuncs.isnan(forward), select(ufuncs.isnan(backward) & (y0 == y1), y0, backward), forward
    )


def _between(x: Array, places: list[Array], values: list[Array], method: str) -> Array:
    """Use the two samples around `x` and their neighbours, which repeat at the ends."""
    (xa, x0, x1, xb), (ya, y0, y1, yb) = places, values
    if method == "linear":
        if y0.dtype.kind != "c":
            return _linear(x, [x0, x1], [y0, y1])
        parts = (_linear(x, [x0, x1], ends) for ends in ([y0.real, y1.real], [y0.imag, y1.imag]))
        return ufuncs.make_complex(*parts)
    t, slope = (x - x0) / (x1 - x0), (y1 - y0) / (x1 - x0)
    if method in ("lower", "nearest"):
        return y0 if method == "lower" else select(t < 0.5, y0, y1)
    if method == "cosine":
        return y0 + (y1 - y0) * (0.5 - 0.5 * ufuncs.cos(math.pi * t))
    if method == "cubic_spline":
        early, late = (y1 - ya) / (x1 - xa) - slope, (yb - y0) / (xb - x0) - slope
        return y0 + (x - x0) * (slope + (1 - t) * ((1 - t) * early - t * late))
    # Newton's divided differences. Beside an end there are three samples, and so a parabola.
    early = (slope - (y0 - ya) / (x0 - xa)) / (x1 - xa)
    late = ((yb - y1) / (xb - x1) - slope) / (xb - x0)
    bend = early + (late - early) * ((x - xa) / (xb - xa))
    bend = select(xa == x0, select(xb == x1, 0, late), select(xb == x1, early, bend))
    return y0 + (x - x0) * (slope + (x - x1) * bend)


def _one_period(grid: Array, fp: Array, axis: int, period: float) -> tuple[Array, Array]:
    """Sort the samples within a period, and repeat one of them beyond each end."""
    grid = grid % period
    order = argsort(grid)
    order = concatenate([order[-1:], order, order[:1]])
    turns = ((positions(grid, len(order)) - 1) // len(grid)).astype(grid.dtype)
    return take(grid, order, mode="clip") + turns * period, take(fp, order, axis, mode="clip")


def _below_on_even_grid(x: Array, grid: Array, start: float, step: float) -> Array:
    guess = clip(ufuncs.floor((x - start) / step), 0, len(grid)).astype(np.int64)
    # The quotient may round across a sample.
    here, following = (take(grid, guess + k, mode="clip") for k in (0, 1))
    return guess - (here > x) + (following <= x)


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | None = None,
    *,
    method: str = "linear",
    axis: int = -1,
    start: float = 0.0,
    step: float = 1.0,
) -> Array:
    """Interpolate samples `fp`, taken at rising places `xp`, at `x`.

    Parameters
    ----------
    xp : array_like or None
        None stands for the even grid `start + step * i`, which needs no search.
    method : str
        "linear", "nearest", "lower", "cosine", "cubic" (through four samples) or "cubic_spline"
        (Catmull-Rom).
    axis : int
        The axis of `fp` that is sampled. The axes of `x` take its place.

    Examples
    --------
    >>> interp([0.5, 9], None, [[0, 2, 4], [1, 1, 0]], right=-1).tolist()
    [[1.0, -1.0], [1.0, -1.0]]
    """
    if xp is not None and (start, step) != (0, 1):
        raise ValueError("interp: give either xp, or None with start and step")
    x, fp, *given = as_arrays(x, fp, *[] if xp is None else [xp])
    fp, axis = flat_or_axis(fp, axis)
    count, real = fp.shape[axis], np.float64 if x.device.has_float64 else np.float32
    if method not in _METHODS:
        raise ValueError(f"interp: method must be one of {', '.join(_METHODS)}, not {method!r}")
    if not count or (given and given[0].shape != (count,)):
        raise ValueError(
            f"interp: xp must be a vector as long as fp's axis, which has {count} samples"
        )
    if period == 0 or not step > 0:
        raise ValueError("interp: the period cannot be zero, and the step must be positive")
    x, fp = x.astype(real, casting="same_kind"), fp.astype(np.result_type(fp.dtype, real))
    grid = (
        given[0].astype(real, casting="same_kind")
        if given
        else start + step * positions(x, count).astype(real)
    )
    if period is not None:
        x, left, right = x % abs(period), None, None
        grid, fp = _one_period(grid, fp, axis, abs(period))
    if given or period is not None:
        below = searchsorted(grid, x, "right") - 1
    else:
        below = _below_on_even_grid(x, grid, start, step)
    below = clip(below, 0, len(grid) - 1)
    spread = (..., *(None,) * (fp.ndim - axis - 1))
    places = [take(grid, below + k, mode="clip")[spread] for k in (-1, 0, 1, 2)]
    values = [take(fp, below + k, axis, mode="clip") for k in (-1, 0, 1, 2)]
    x = x[spread]
    is_on_a_sample = (x <= places[1]) | (x >= places[2])
    if is_recorded(x, fp, grid):
        # Past the last sample the line is NaN, which spoils a gradient even if it is not chosen.
        is_last = places[1] == places[2]
        places[2] = select(is_last, places[1] + 1, places[2])
        is_on_a_sample = (
            (x < places[1]) | is_last | ((x == places[1]) & ~ufuncs.isfinite(values[2]))
        )
    result = select(is_on_a_sample, values[1], _between(x, places, values, method))
    for outside, value in ((x < grid[0], left), (x > grid[-1], right)):
        if value is not None:
            result = select(outside, asarray(value, result.dtype, device=x.device), result)
    return (select(ufuncs.isnan(x), x, result) if len(grid) > 1 else result)[()]
