"""Sums over an image, with the arguments and results of scikit-image."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._arguments import chosen_axes, per_axis, whole_number
from .._array import Array
from .._array.core import Axis
from .._array.creation import asarray
from .._array.views import moveaxis
from .._numpy.scans import cumsum
from ._common import real_image, widest_float
from ._intensity import result_float


def integral_image(image: ArrayLike, *, dtype: DTypeLike | None = None, axes: Axis = None) -> Array:
    """Return, at each pixel, the sum of the box from the first pixel to that one, along `axes`.

    By default the sums have 64 bits. In a narrower integer `dtype` they wrap around.

    Examples
    --------
    >>> fr.image.integral_image(np.uint8([[200, 100], [1, 2]])).tolist()
    [[200, 300], [201, 303]]
    """
    sums = asarray(image)
    if dtype is None and sums.dtype.kind in "fc":
        dtype = np.promote_types(sums.dtype, widest_float(sums.device))
    axes = chosen_axes("integral_image", axes, sums.ndim)
    for axis in axes:
        sums = cumsum(sums, axis, dtype)
    return sums if axes else sums.astype(sums.dtype if dtype is None else dtype)


def moments(
    image: ArrayLike, order: int = 3, *, spacing: ArrayLike | None = None, axes: Axis = None
) -> Array:
    """Return the sums of `row**p * column**q * image[row, column]`, at `[p, q]` up to `order`.

    There is an index for each of `axes`, by default all; the other axes come first in the result.
    `spacing` is the distance between pixels along each.

    Examples
    --------
    >>> m = fr.image.moments([[0, 0, 0], [0, 4, 4]], order=1)
    >>> (m[1, 0] / m[0, 0]).item(), (m[0, 1] / m[0, 0]).item()
    (1.0, 1.5)
    """
    image, order = real_image("moments", image), whole_number("moments", "order", order, 0)
    axes, wide = chosen_axes("moments", axes, image.ndim), widest_float(image.device)
    steps = per_axis("moments", "spacing", 1 if spacing is None else spacing, len(axes))
    batch = image.ndim - len(axes)
    sums = moveaxis(image, axes, range(batch, image.ndim)).astype(wide)
    for step in reversed(steps):
        powers = (np.arange(sums.shape[-1]) * float(step)) ** np.arange(order + 1)[:, None]
        weighted = sums[..., None, :] * asarray(powers, wide, device=image.device)
        sums = moveaxis(weighted.sum(-1), -1, batch)
    return asarray(sums, result_float(image), order="C")
