"""Fit polynomials to a signal: remove its trend, or smooth it."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import one_of, real_number, whole_number
from .._array import Array
from .._filtering.rules import WEIGHTED_SUM
from .._filtering.sliding import slide
from .._filtering.window import Window, reach_along
from .._numpy.common import positions
from .._numpy.joining import concatenate
from .._repeats import remembered, replayed
from ._common import beside, design, from_lines, lines_of


def _less_line(x: Array) -> Array:
    """About the middle, the slope of the best line does not depend on its height."""
    n, level = x.shape[-1], x - x.mean(-1, keepdims=True)
    times = (2 * positions(x, n) - (n - 1)).astype(x.real.dtype)
    slope = (level * times).sum(-1, keepdims=True) / max(n * (n * n - 1) / 3, 1)
    return level - slope * times


def detrend(
    data: ArrayLike,
    axis: int = -1,
    type: str = "linear",
    bp: ArrayLike = 0,
    overwrite_data: bool = False,
) -> Array:
    """Subtract the line that fits best, or with `type="constant"` the mean.

    A new line starts at each index in `bp`. `overwrite_data` has no effect.

    Examples
    --------
    >>> detrend([1, 5, 3]).tolist()
    [-1.0, 2.0, -1.0]
    """
    x = lines_of("detrend", data, axis)
    is_linear = one_of("detrend", "type", type, ("linear", "constant", "l", "c"))[0] == "l"
    if not x.size:
        return from_lines(x.copy(), axis)
    if not is_linear:
        return from_lines(x - x.mean(-1, keepdims=True), axis)
    breaks = sorted(
        {0, x.shape[-1], *(whole_number("detrend", "bp", at, 0) for at in np.ravel(bp))}
    )
    if breaks[-1] > x.shape[-1]:
        raise ValueError(f"detrend: bp {breaks[-1]} is past the end of {x.shape[-1]} samples")
    parts = [_less_line(x[..., start:stop]) for start, stop in itertools.pairwise(breaks)]
    return from_lines(concatenate(parts, -1) if parts[1:] else parts[0], axis)


@remembered
def _savgol_weights(*settings: Any) -> NDArray[Any]:
    return design().savgol_coeffs(*settings)


@remembered
def _savgol_shares(length: int, *settings: Any) -> NDArray[Any]:
    """Filtering an identity matrix shows what each sample of a window gives to each other."""
    return design().savgol_filter(np.eye(length), length, *settings)


@replayed
def savgol_filter(
    x: ArrayLike,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: float = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: float = 0.0,
) -> Array:
    """Return the value or derivative of the polynomial that best fits the window at each sample.

    `delta` is the distance between samples. With `mode="interp"` the first and last windows serve
    the ends too; the other modes are those of `image.correlate`.

    Examples
    --------
    >>> savgol_filter([0, 1, 4, 9, 16], 3, 2, deriv=1).round(9).tolist()[1:]
    [2.0, 4.0, 6.0, 8.0]
    """
    name = "savgol_filter"
    lines, length = lines_of(name, x, axis), whole_number(name, "window_length", window_length, 1)
    one_of(name, "mode", mode, ("interp", "mirror", "constant", "nearest", "wrap"))
    if lines.dtype.kind == "c":
        raise TypeError(f"{name}: the signal must be real, not {lines.dtype}")
    if mode == "interp" and length > lines.shape[-1]:
        raise ValueError(f"{name}: a window of {length} does not fit in {lines.shape[-1]} samples")
    weights = _savgol_weights(length, polyorder, deriv, delta)[::-1].tolist()
    border = "constant" if mode == "interp" else mode
    reach = reach_along(name, lines.ndim - 1, length, 0, border, flipped=True)
    window = Window(WEIGHTED_SUM, (reach,), range(length), tuple(weights))
    smooth = slide(lines, [window], real_number(name, "cval", cval), lines.dtype, lines.dtype)
    if mode == "interp" and (half := length // 2):
        shares = _savgol_shares(length, polyorder, deriv, delta)
        smooth[..., :half] = lines[..., :length] @ beside(lines, shares[:, :half], lines.dtype)
        smooth[..., -half:] = lines[..., -length:] @ beside(lines, shares[:, -half:], lines.dtype)
    return from_lines(smooth, axis)
