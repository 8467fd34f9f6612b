"""Filters that choose by order: minima, maxima, medians, erosion and dilation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import (
    ArgumentError,
    chosen_axes,
    one_axis,
    real_number,
    whole_number,
)
from .._array import Array
from .._array.core import Axis
from .._array.creation import asarray
from .._filtering.rules import GREATEST, GREATEST_SUM, LEAST, LEAST_DIFFERENCE, Fold, Rank
from .._filtering.sliding import slide
from .._filtering.window import Window, box_reaches, shaped_reaches
from .._repeats import replayed, warn
from ._common import float_dtype, real_image, widest_float
from ._outputs import OutputLike, converted, delivered, holding, limits, number_as, requested_dtype

Rule = Fold | Callable[[int], int]
"""An extreme, or a function from the count of a window's values to the place of the one to take."""


class Neighbourhood(NamedTuple):
    """The arguments that describe a neighbourhood."""

    size: Any
    footprint: Any
    origin: Any
    mode: Any
    axes: Any
    structure: Any = None
    flipped: bool = False


def windows_for(name: str, image: Array, rule: Rule, shape: Neighbourhood) -> list[Window]:
    size, footprint, origin, mode, axes, structure, flipped = shape
    axes = chosen_axes(name, axes, image.ndim)
    if footprint is None and structure is None:
        if size is None:
            raise ArgumentError(f"{name}: a size or a footprint is needed")
        box = box_reaches(name, axes, size, origin, mode, flipped)
        reaches = tuple(sorted(reach for reach in box if reach.length > 1))
        taps: Any = range(math.prod(reach.length for reach in reaches))
    else:
        argument = "structure" if footprint is None else "footprint"
        if size is not None:
            warn(f"{name}: size is ignored, as there is a {argument}")
        chosen = (
            np.ones(np.shape(structure), bool) if footprint is None else np.asarray(footprint, bool)
        )
        reaches = shaped_reaches(name, argument, chosen.shape, axes, origin, mode, flipped)
        chosen = np.flip(chosen) if flipped else chosen
        if not (taps := tuple(np.flatnonzero(chosen).tolist())):
            raise ValueError(f"{name}: the footprint has no true element")
    if structure is not None:
        heights = np.asarray(structure, float)
        if heights.shape != chosen.shape:
            raise ArgumentError(
                f"{name}: structure has shape {heights.shape}, but footprint has {chosen.shape}"
            )
        if (weights := (np.flip(heights) if flipped else heights)[chosen]).any():
            sloped = LEAST_DIFFERENCE if rule is LEAST else GREATEST_SUM
            return [Window(sloped, reaches, taps, tuple(weights.tolist()))]
    if callable(rule):
        place = rule(len(taps))
        # A maximum is quicker than the last rank, and takes NaN for the greatest too.
        if place < len(taps) - 1:
            return [Window(Rank(place), reaches, taps)]
        rule = GREATEST
    if len(taps) == math.prod(reach.length for reach in reaches):
        return [
            Window(rule, (reach,), range(reach.length)) for reach in reaches if reach.length > 1
        ]
    return [Window(rule, reaches, taps)]


def _with_heights(image: Array, window: Window, cval: float, wanted: np.dtype[Any] | None) -> Array:
    dtype = image.dtype if wanted is None else wanted
    if dtype.kind == "f":
        work = float_dtype(np.result_type(image.dtype, dtype), image.device)
    elif wanted is not None and dtype.kind != "b":
        work = widest_float(image.device)
    else:
        sign = 1 if window.rule is GREATEST_SUM else -1
        bounds = [
            end + sign * height
            for end in (*limits(image.dtype), cval)
            for height in (min(window.weights), max(window.weights))
        ]
        work, dtype = widest_float(image.device), holding(dtype, bounds)
    return slide(image, [window], cval, work, dtype)


def by_order(
    name: str, input: Any, rule: Rule, shape: Neighbourhood, output: Any, cval: Any
) -> Array:
    image, cval = real_image(name, input), real_number(name, "cval", cval)
    wanted, windows = requested_dtype(name, output, image), windows_for(name, image, rule, shape)
    dtype = image.dtype if wanted is None else wanted
    if dtype.kind == "c":
        raise TypeError(f"{name}: output must be real, not {dtype}")
    if windows and windows[0].weights:
        return delivered(name, _with_heights(image, windows[0], cval, wanted), output)
    # Converting keeps the order, so it can come first, unless it is to booleans.
    dtype = image.dtype if dtype.kind == "b" else dtype
    result = slide(converted(image, dtype), windows, number_as(cval, dtype), dtype, dtype)
    return delivered(name, result, output)


def minimum_filter(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the least value around each pixel, or NaN if there is one.

    The neighbourhood is a box of `size`, or the true elements of `footprint`, which is read on the
    host. The other arguments are as for `correlate`.

    Examples
    --------
    >>> minimum_filter([5, 3, 8, 9, 7], 3).tolist()
    [3, 3, 3, 7, 7]
    """
    shape = Neighbourhood(size, footprint, origin, mode, axes)
    return by_order("minimum_filter", input, LEAST, shape, output, cval)


def maximum_filter(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the greatest value around each pixel. See `minimum_filter`."""
    shape = Neighbourhood(size, footprint, origin, mode, axes)
    return by_order("maximum_filter", input, GREATEST, shape, output, cval)


def median_filter(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the median of the values around each pixel, with arguments as for `minimum_filter`.

    Of an even number of values it is the upper of the middle two. NaN counts as the greatest.

    Examples
    --------
    >>> median_filter([1, 1, 90, 2, 2], 3).tolist()
    [1, 1, 2, 2, 2]
    """
    shape = Neighbourhood(size, footprint, origin, mode, axes)
    return by_order("median_filter", input, lambda count: count // 2, shape, output, cval)


def rank_filter(
    input: ArrayLike,
    rank: int,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the value with this place among those around each pixel, counting from the least.

    A negative `rank` counts from the greatest. The rest is as for `median_filter`.

    Examples
    --------
    >>> rank_filter([5, 3, 8, 9, 7], -2, 3).tolist()
    [5, 5, 8, 8, 7]
    """
    rank = whole_number("rank_filter", "rank", rank)

    def place(count: int) -> int:
        if not -count <= rank < count:
            raise ArgumentError(f"rank_filter: a window of {count} values has no rank {rank}")
        return rank % count

    shape = Neighbourhood(size, footprint, origin, mode, axes)
    return by_order("rank_filter", input, place, shape, output, cval)


def percentile_filter(
    input: ArrayLike,
    percentile: float,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Like `rank_filter`, with the rank as a percentage of the number of values.

    Examples
    --------
    >>> percentile_filter([5, 3, 8, 9, 7], 20, 3).tolist()
    [3, 3, 3, 7, 7]
    """
    name = "percentile_filter"
    share = real_number(name, "percentile", percentile)
    if not -100 <= share <= 100:
        raise ArgumentError(f"{name}: percentile must lie between -100 and 100, not {percentile}")
    share += 100 * (share < 0)

    def place(count: int) -> int:
        return min(int(count * share / 100), count - 1)

    shape = Neighbourhood(size, footprint, origin, mode, axes)
    return by_order(name, input, place, shape, output, cval)


@replayed
def minimum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Array:
    """Like `minimum_filter`, along one axis."""
    name, image = "minimum_filter1d", asarray(input)
    shape = Neighbourhood(size, None, origin, mode, one_axis(name, axis, image))
    return by_order(name, image, LEAST, shape, output, cval)


@replayed
def maximum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Array:
    """Like `maximum_filter`, along one axis."""
    name, image = "maximum_filter1d", asarray(input)
    shape = Neighbourhood(size, None, origin, mode, one_axis(name, axis, image))
    return by_order(name, image, GREATEST, shape, output, cval)


def grey_erosion(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Like `minimum_filter`, after subtracting the heights in `structure`, if it is given."""
    shape = Neighbourhood(size, footprint, origin, mode, axes, structure)
    return by_order("grey_erosion", input, LEAST, shape, output, cval)


def grey_dilation(
    input: ArrayLike,
    size: ArrayLike | None = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Like `maximum_filter`, with the neighbourhood reversed and the heights in `structure` added.

    Examples
    --------
    >>> grey_dilation([0, 0, 5, 0, 0], structure=[1, 2, 0]).tolist()
    [2, 6, 7, 5, 2]
    """
    shape = Neighbourhood(size, footprint, origin, mode, axes, structure, flipped=True)
    return by_order("grey_dilation", input, GREATEST, shape, output, cval)
