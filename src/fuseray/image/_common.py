"""What the image functions share: checks of images, and conversions."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._arguments import one_axis
from .._array import Array, cells
from .._array.creation import as_arrays, asarray
from .._array.views import moveaxis
from .._runtime.base import Device


def real_image(name: str, image: Any, at_least: int = 0, at_most: int | None = None) -> Array:
    """Return `image` as an array of real numbers with a number of axes in the given range."""
    array = asarray(image)
    if array.dtype.kind == "c":
        raise TypeError(f"{name}: the image must be real, not {array.dtype}")
    if array.ndim < at_least or (at_most is not None and array.ndim > at_most):
        wanted = f"at least {at_least}" if at_most is None else f"{at_least} to {at_most}"
        raise ValueError(
            f"{name}: the image needs {at_least if at_most == at_least else wanted} axes, "
            f"but has shape {array.shape}"
        )
    return array


def with_operands(image: Any, *operands: Any) -> list[Array]:
    """Like `as_arrays`, but operands from the host lose the precision that the device lacks."""
    first = asarray(image, device=cells.common_device((image, *operands)))
    if not first.device.has_float64:
        operands = tuple(map(_in_single_precision, operands))
    return as_arrays(first, *operands)


def _in_single_precision(value: Any) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(each, Array) for each in value):
        return [_in_single_precision(each) for each in value]
    narrower = {"d": np.float32, "D": np.complex64}
    code = "" if isinstance(value, Array) else np.asarray(value).dtype.char
    return np.asarray(value, narrower[code]) if code in narrower else value


def float_dtype(dtype: Any, device: Device) -> np.dtype[Any]:
    """Return the narrowest of float32 and float64 that holds `dtype`, if the device has it."""
    return np.result_type(dtype, np.float32) if device.has_float64 else np.dtype(np.float32)


def widest_float(device: Device) -> np.dtype[Any]:
    return np.dtype(np.float64 if device.has_float64 else np.float32)


def as_float(image: Array) -> Array:
    """Convert to `float_dtype` without rescaling."""
    return image.astype(float_dtype(image.dtype, image.device), copy=False)


def as_planes(name: str, image: Array, channel_axis: int | None) -> Array:
    """Return a view whose last two axes are rows and columns, with any channels just before."""
    if image.ndim < 2 + (channel_axis is not None):
        wanted = "rows and columns" if channel_axis is None else "rows, columns and channels"
        raise ValueError(f"{name}: the image needs {wanted}, but has shape {image.shape}")
    if channel_axis is not None:
        return moveaxis(image, one_axis(name, channel_axis, image), -3)
    if image.ndim > 2 and 0 < image.shape[-1] <= 4:
        raise ValueError(
            f"{name}: an image of shape {image.shape} would be taken for a batch of very narrow "
            "ones. Pass channel_axis=-1 for colour, or channel_axis=0 for such a batch."
        )
    return image


def from_planes(planes: Array, channel_axis: int | None) -> Array:
    """Undo `as_planes`."""
    return planes if channel_axis is None else moveaxis(planes, -3, channel_axis).copy()
