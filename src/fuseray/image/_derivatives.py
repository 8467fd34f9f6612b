"""Laplacians and lengths of gradients: sums over the axes of some derivative."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import chosen_axes, per_axis
from .._array import Array
from .._array.core import Axis
from .._array.creation import asarray
from .._numpy import ufuncs
from ._common import widest_float
from ._forest import neighbours
from ._linear import along_axes, linear_filter
from ._outputs import OutputLike, converted, delivered, requested_dtype
from ._smoothing import gaussian_windows

_Derivative = Callable[[int, Any, str], Any]
"""It takes an axis, the dtype that the user asks for, and that axis's mode."""


def _over_axes(
    name: str, image: Array, derivative: _Derivative, output: Any, mode: Any, axes: Any
) -> Array:
    """Add the derivatives, or for a magnitude their squares. Integers do not wrap around."""
    wanted, axes = requested_dtype(name, output, image), chosen_axes(name, axes, image.ndim)
    terms = [
        asarray(derivative(axis, wanted, border), device=image.device)
        for axis, border in zip(axes, per_axis(name, "mode", mode, len(axes)), strict=True)
    ]
    if not terms:
        return delivered(name, image.copy(), output)
    dtype, is_magnitude = np.result_type(*(term.dtype for term in terms)), "magnitude" in name
    if dtype.kind not in "fc":
        wide = widest_float(image.device) if is_magnitude else np.dtype(np.int64)
        terms = [term.astype(wide) for term in terms]
    first, *rest = [term * term for term in terms] if is_magnitude else terms
    total = sum(rest, first.copy())
    return delivered(name, converted(ufuncs.sqrt(total) if is_magnitude else total, dtype), output)


def _of_gaussian(
    name: str,
    order: int,
    input: Any,
    sigma: Any,
    output: Any,
    mode: Any,
    cval: Any,
    axes: Any,
    truncate: float,
    radius: Any,
) -> Array:
    image = asarray(input)
    axes = chosen_axes(name, axes, image.ndim)

    def derivative(axis: int, dtype: Any, border: str) -> Array:
        orders = [order * (each == axis) for each in axes]
        windows = gaussian_windows(name, axes, sigma, border, truncate, radius, orders)
        return linear_filter(name, image, windows, cval, dtype)

    return _over_axes(name, image, derivative, output, mode, axes)


def _of_function(
    name: str,
    input: Any,
    function: Callable[..., Any],
    output: Any,
    mode: Any,
    cval: Any,
    axes: Any,
    arguments: Sequence[Any],
    keywords: dict[str, Any] | None,
) -> Array:
    image = asarray(input)

    def derivative(axis: int, dtype: Any, border: str) -> Any:
        return function(image, axis, dtype, border, cval, *arguments, **(keywords or {}))

    return _over_axes(name, image, derivative, output, mode, axes)


def laplace(
    input: ArrayLike,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axis = None,
) -> Array:
    """Return the sum of the second differences along `axes`. The rest is as for `correlate`.

    Examples
    --------
    >>> laplace([0, 1, 4, 9, 16]).tolist()
    [1, 2, 2, 2, -7]
    """
    image = asarray(input)
    if not (count := len(chosen_axes("laplace", axes, image.ndim))):
        return linear_filter("laplace", image, [], cval, output)
    weights = neighbours(count, 1).astype(float)
    weights[(1,) * count] = -2 * count
    return along_axes("laplace", image, weights, output, mode, cval, 0, axes)


def gaussian_laplace(
    input: ArrayLike,
    sigma: ArrayLike,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axis = None,
    truncate: float = 4.0,
    radius: ArrayLike | None = None,
) -> Array:
    """Return the Laplacian after `gaussian_filter`, with its `truncate` or `radius`."""
    name = "gaussian_laplace"
    return _of_gaussian(name, 2, input, sigma, output, mode, cval, axes, truncate, radius)


def gaussian_gradient_magnitude(
    input: ArrayLike,
    sigma: ArrayLike,
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axis = None,
    truncate: float = 4.0,
    radius: ArrayLike | None = None,
) -> Array:
    """Return the gradient's length after `gaussian_filter`, with its `truncate` or `radius`."""
    name = "gaussian_gradient_magnitude"
    return _of_gaussian(name, 1, input, sigma, output, mode, cval, axes, truncate, radius)


def generic_laplace(
    input: ArrayLike,
    derivative2: Callable[..., Any],
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
    *,
    axes: Axis = None,
) -> Array:
    """Return the sum over `axes` of what `derivative2(input, axis, dtype, mode, cval)` returns.

    `dtype` is that of `output`, or None. The extra arguments follow `cval`.
    """
    name, extras = "generic_laplace", (extra_arguments, extra_keywords)
    return _of_function(name, input, derivative2, output, mode, cval, axes, *extras)


def generic_gradient_magnitude(
    input: ArrayLike,
    derivative: Callable[..., Any],
    output: OutputLike = None,
    mode: str | Sequence[str] = "reflect",
    cval: complex = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
    *,
    axes: Axis = None,
) -> Array:
    """Like `generic_laplace`, with the root of the sum of squares.

    Examples
    --------
    >>> generic_gradient_magnitude([[0.0, 3], [4, 7]], fr.image.prewitt).tolist()
    [[15.0, 15.0], [15.0, 15.0]]
    """
    name, extras = "generic_gradient_magnitude", (extra_arguments, extra_keywords)
    return _of_function(name, input, derivative, output, mode, cval, axes, *extras)
