"""The coefficients of the splines that pass through an image's pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import OutputTypeError, one_axis, whole_number
from .._array import Array
from .._array.creation import asarray
from ._common import float_dtype, widest_float
from ._interpolation import prefilter_windows
from ._linear import linear_filter
from ._outputs import OutputLike, delivered, requested_dtype
from ._taps import sampling_of


def _coefficients(
    name: str, image: Array, order: int, axes: Sequence[int], output: Any, mode: str
) -> Array:
    sampling = sampling_of(name, whole_number(name, "order", order), mode)
    wanted = requested_dtype(name, output, image)
    if wanted is None or wanted.kind not in "fc":
        work = widest_float(image.device)
    else:
        work = float_dtype(np.finfo(wanted).dtype, image.device)
    windows = prefilter_windows(sampling, axes, work) if order > 1 else []
    if image.dtype.kind == "c":
        if wanted is not None and wanted.kind != "c":
            raise OutputTypeError(f"{name}: a complex image needs a complex output, not {wanted}")
        work = np.result_type(work, 1j)
    return delivered(name, linear_filter(name, image, windows, 0.0, work), output)


def spline_filter(
    input: ArrayLike, order: int = 3, output: OutputLike = None, mode: str = "mirror"
) -> Array:
    """Return what the geometric functions interpolate, so that they can skip their `prefilter`.

    The result is by default in double precision.

    Examples
    --------
    >>> spline_filter([0, 6, 0]).round(9).tolist()
    [-6.0, 12.0, -6.0]
    """
    image = asarray(input)
    return _coefficients("spline_filter", image, order, range(image.ndim), output, mode)


def spline_filter1d(
    input: ArrayLike,
    order: int = 3,
    axis: int = -1,
    output: OutputLike = None,
    mode: str = "mirror",
) -> Array:
    """Like `spline_filter`, along one axis."""
    name, image = "spline_filter1d", asarray(input)
    return _coefficients(name, image, order, [one_axis(name, axis, image)], output, mode)
