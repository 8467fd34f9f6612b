"""Correlation and convolution, with the arguments and results of `scipy.ndimage`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import ArgumentError, OutputTypeError, chosen_axes, one_axis, real_number
from .._array import Array
from .._array.core import Axis
from .._array.creation import asarray
from .._array.primitives import is_recorded
from .._filtering.rules import EVEN_SUM, MEAN, ODD_SUM, WEIGHTED_SUM
from .._filtering.sliding import slide, weighted_sums
from .._filtering.window import Reach, Window, reach_along, shaped_reaches
from .._numpy import ufuncs
from .._repeats import warn
from ._common import float_dtype, widest_float
from ._outputs import OutputLike, delivered, holding, is_array, limits, requested_dtype


@functools.lru_cache(256)
def line_window(weights: tuple[float, ...], reach: Reach) -> Window:
    """Return the window of a correlation along one axis.

    The terms are added in SciPy's order, since an integer result is truncated and so can show the
    last bit. Taps of equal weight on both sides are joined first.
    """
    middle, rule = len(weights) // 2, None
    if len(weights) % 2 and weights == weights[::-1]:
        rule = EVEN_SUM
    elif len(weights) % 2 and weights[:middle] == tuple(-each for each in weights[:middle:-1]):
        rule = ODD_SUM
    first = middle if rule else len(weights) - 1
    taps = (first, *range(first))
    return Window(rule or WEIGHTED_SUM, (reach,), taps, tuple(weights[tap] for tap in taps))


def _bounds(low: float, high: float, windows: Sequence[Window], cval: float) -> list[float]:
    """Return the extremes of each window's results, for pixels between `low` and `high`."""
    found = []
    for window in windows:
        if any(reach.mode == "constant" for reach in window.reaches):
            low, high = min(low, cval), max(high, cval)
        if window.rule != MEAN:
            mirrored = {EVEN_SUM: 1, ODD_SUM: -1}.get(window.rule, 0)  # type: ignore[arg-type]
            weights = [*window.weights, *(mirrored * each for each in window.weights[1:])]
            gain, loss = sum(max(w, 0) for w in weights), sum(min(w, 0) for w in weights)
            low, high = gain * low + loss * high, gain * high + loss * low
        found += [low, high]
    return found


def _filter_real(
    image: Array, windows: Sequence[Window], cval: float, dtype: Any, is_wanted: bool = True
) -> Array:
    """Filter for a result of `dtype`, which the user has asked for if it `is_wanted`."""
    if dtype.kind == "f":
        work = float_dtype(np.result_type(image.dtype, dtype), image.device)
        return slide(image, windows, cval, work, dtype)
    if not windows:
        return image.copy()
    bounds = _bounds(*limits(image.dtype), windows, cval)
    # Whole numbers below 2**24 are exact in float32, which is quicker.
    largest_sum = max(map(abs, bounds)) * max(len(window.taps) for window in windows)
    numbers = [cval, *(weight for window in windows for weight in window.weights)]
    is_exact = largest_sum < 2**24 and all(float(number).is_integer() for number in numbers)
    work = np.dtype(np.float32) if is_exact else widest_float(image.device)
    if is_wanted and dtype == np.uint64 and min(bounds) <= -1:
        # No integer holds both its greatest values and the negative ones of earlier windows.
        for window in windows:
            image = ufuncs.trunc(slide(image, [window], cval, work, work))
        return image
    return slide(image, windows, cval, work, holding(dtype, bounds))


def _promoted(name: str, output: Any) -> Any:
    """Turn a real dtype that is asked of a complex result into a complex one, as SciPy does."""
    if output is None or is_array(output) or np.dtype(output).kind == "c":
        return output
    warn(f"{name}: the result is complex, so output is made complex too")
    return np.promote_types(output, np.complex64)


def _complex_dtype(name: str, image: Array, wanted: np.dtype[Any] | None) -> np.dtype[Any]:
    if wanted is not None and wanted.kind != "c":
        raise OutputTypeError(f"{name}: the result is complex, so output cannot be {wanted}")
    return np.result_type(image.dtype, np.complex64) if wanted is None else wanted


def linear_filter(
    name: str, image: Array, windows: Sequence[Window], cval: Any, output: Any = None
) -> Array:
    """Apply weighted sums in turn."""
    output = _promoted(name, output) if image.dtype.kind == "c" else output
    wanted = requested_dtype(name, output, image)
    if image.dtype.kind == "c" or (wanted is not None and wanted.kind == "c"):
        dtype, cval = np.finfo(_complex_dtype(name, image, wanted)).dtype, complex(cval)
        parts = (image.real, cval.real), (image.imag, cval.imag)
        result = ufuncs.make_complex(*(_filter_real(a, windows, c, dtype) for a, c in parts))
    else:
        dtype = image.dtype if wanted is None else wanted
        cval = real_number(name, "cval", cval)
        result = _filter_real(image, windows, cval, dtype, wanted is not None)
    return delivered(name, result, output)


def _correlation(
    name: str,
    image: Array,
    weights: NDArray[Any],
    window_of: Callable[[NDArray[np.float64]], Window],
    cval: Any,
    output: Any,
) -> Array:
    if weights.dtype.kind != "c":
        return linear_filter(name, image, [window_of(weights.astype(float))], cval, output)
    if image.dtype.kind != "c":
        real_number(name, "cval", cval)
    output = _promoted(name, output)
    dtype = _complex_dtype(name, image, requested_dtype(name, output, image))
    real, imag = (
        _correlation(name, image, part, window_of, cval, dtype)
        for part in (weights.real, weights.imag)
    )
    return delivered(
        name, ufuncs.make_complex(real.real - imag.imag, real.imag + imag.real), output
    )


def _by_variable_weights(
    name: str, image: Array, weights: Array, reaches: Sequence[Reach], cval: Any, output: Any
) -> Array:
    """Correlate with weights that `grad` follows, and that therefore stay on the device."""
    lengths = {reach.axis: reach.length for reach in reaches}
    weights = weights.reshape([lengths.get(axis, 1) for axis in range(image.ndim)])
    sums = weighted_sums(image, weights, reaches, cval)
    dtype = np.result_type(image.dtype, np.complex64) if sums.dtype.kind == "c" else image.dtype
    wanted = requested_dtype(name, output, image)
    return delivered(name, sums.astype(dtype if wanted is None else wanted), output)


def _oriented(weights: Any, flipped: bool) -> Any:
    host: Any = weights if is_recorded(weights) else np.asarray(weights)
    return np.flip(host) if flipped else host.conj() if host.dtype.kind == "c" else host


def _along_one_axis(
    name: str, input: Any, weights: Any, axis: int, output: Any, mode: str, cval: Any, origin: int
) -> Array:
    image, flipped = asarray(input), name == "convolve1d"
    weights = _oriented(weights, flipped)
    if weights.ndim != 1 or not weights.size:
        raise ArgumentError(
            f"{name}: weights must be a vector with elements, not of shape {weights.shape}"
        )
    reach = reach_along(name, one_axis(name, axis, image), len(weights), origin, mode, flipped)
    if isinstance(weights, Array):
        return _by_variable_weights(name, image, weights, [reach], cval, output)
    return _correlation(
        name, image, weights, lambda part: line_window(tuple(part.tolist()), reach), cval, output
    )


def along_axes(
    name: str, input: Any, weights: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> Array:
    image, flipped = asarray(input), name == "convolve"
    weights, axes = _oriented(weights, flipped), chosen_axes(name, axes, image.ndim)
    reaches = shaped_reaches(name, "weights", weights.shape, axes, origin, mode, flipped)
    if isinstance(weights, Array):
        return _by_variable_weights(name, image, weights, reaches, cval, output)

    def window_of(part: NDArray[np.float64]) -> Window:
        taps = np.flatnonzero(part).tolist() or [0]
        return Window(WEIGHTED_SUM, reaches, tuple(taps), tuple(part.flat[taps].tolist()))

    return _correlation(name, image, weights, window_of, cval, output)


def correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """Correlate each line along an axis with a vector of weights. See `correlate`.

    Examples
    --------
    >>> correlate1d([2, 8, 0, 4], [1, 3]).tolist()
    [8, 26, 8, 12]
    """
    return _along_one_axis("correlate1d", input, weights, axis, output, mode, cval, origin)


def convolve1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Array:
    """Convolve each line along an axis with a vector of weights. See `correlate`."""
    return _along_one_axis("convolve1d", input, weights, axis, output, mode, cval, origin)


def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the weighted sum of the pixels around each pixel.

    Parameters
    ----------
    input : array_like
    weights : array_like
        It has an axis for each of `axes`, and is read on the host. Complex weights are conjugated.
    output : dtype or array, optional
        By default the result has the input's dtype, or a wider one where integers could leave its
        range. With an integer `output`, values stop at the ends of the range.
    mode : {"reflect", "constant", "nearest", "mirror", "wrap"}
        How the image continues beyond its border; "constant" continues with `cval`.
    origin : int or sequence of int
        Moves the window towards lower indices.
    axes : int or sequence of int, optional
        The axes to filter along, by default all. The others are a batch.

    Examples
    --------
    >>> correlate([[1.0, 2.0], [3.0, 4.0]], [[0, 0, 1]], mode="constant").tolist()
    [[2.0, 0.0], [4.0, 0.0]]
    """
    return along_axes("correlate", input, weights, output, mode, cval, origin, axes)


def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: OutputLike = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: ArrayLike = 0,
    *,
    axes: Axis = None,
) -> Array:
    """Like `correlate`, with the weights reversed along each axis and not conjugated.

    Examples
    --------
    >>> convolve([[1.0, 2.0], [3.0, 4.0]], [[0, 0, 1]], mode="constant").tolist()
    [[0.0, 1.0], [0.0, 3.0]]
    """
    return along_axes("convolve", input, weights, output, mode, cval, origin, axes)
