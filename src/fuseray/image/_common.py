"""What the image functions share: argument checks, conversions and border modes."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._array import Array, cells
from .._array.creation import as_arrays, asarray
from .._array.views import moveaxis
from .._runtime.base import Device

Choice = TypeVar("Choice")

_MODES = {
    "reflect": "reflect", "constant": "constant", "nearest": "nearest", "mirror": "mirror",
    "wrap": "wrap", "grid-mirror": "reflect", "grid-constant": "constant", "grid-wrap": "wrap",
}  # fmt: skip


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


def per_axis(name: str, argument: str, value: Any, count: int) -> list[Any]:
    """Return a value for each of `count` axes, from one value or a sequence of them."""
    if isinstance(value, Array | np.ndarray):
        value = value.tolist()
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    values = list(value)
    if len(values) != count:
        raise ValueError(
            f"{name}: {argument} needs one value, or one for each of {count} axes, "
            f"but has {len(values)}"
        )
    return values


def chosen_axes(name: str, axes: Any, ndim: int) -> tuple[int, ...]:
    """Return distinct non-negative axes in the order given; None stands for all of them."""
    if axes is None:
        return tuple(range(ndim))
    return normalize_axis_tuple(axes, ndim, f"{name}: axes")


def one_axis(name: str, axis: Any, image: Array) -> int:
    return normalize_axis_index(whole_number(name, "axis", axis), image.ndim, name)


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


def real_number(name: str, argument: str, value: Any) -> float:
    if isinstance(value, str | complex | np.complexfloating) or not hasattr(value, "__float__"):
        raise TypeError(f"{name}: {argument} must be a real number, not {value!r}")
    return float(value)


def positive_number(name: str, argument: str, value: Any, or_zero: bool = False) -> float:
    number = real_number(name, argument, value)
    if not (0 < number < math.inf or (or_zero and number == 0)):
        wanted = "not negative" if or_zero else "positive"
        raise ValueError(f"{name}: {argument} must be finite and {wanted}, not {value!r}")
    return number


def one_of(name: str, argument: str, value: Any, choices: Sequence[Choice]) -> Choice:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name}: {argument} must be one of {listed}, not {value!r}")
    return cast("Choice", value)


def whole_number(name: str, argument: str, value: Any, at_least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: {argument} must be an integer, not {value!r}") from None
    if at_least is not None and number < at_least:
        raise ValueError(f"{name}: {argument} must be at least {at_least}, not {number}")
    return number


def border_mode(name: str, mode: Any) -> str:
    """Return one of the five modes of SciPy's filters, for which the "grid-" names are synonyms."""
    return _MODES[one_of(name, "mode", mode, list(_MODES))]


def border_index(at: Any, length: Any, mode: Any) -> Any:
    """In a kernel, map any index into an axis of positive `length`, by a constant `border_mode`.

    Outside the axis, "constant" gives -1.
    """
    index = np.int64(at)
    if mode == "nearest":
        index = min(max(index, 0), length - 1)
    elif (index < 0) | (index >= length):
        if mode == "constant":
            index = np.int64(-1)
        elif mode == "wrap":
            index %= length
        elif mode == "reflect":
            index %= 2 * length
            index = min(index, 2 * length - 1 - index)
        else:
            index %= max(2 * length - 2, 1)
            index = min(index, 2 * length - 2 - index)
    return index


def saturated(value: Any, dtype: Any) -> Any:
    """In a kernel, convert a number to `dtype`, truncating it and stopping at the limits.

    NaN becomes zero in an integer dtype.
    """
    if dtype.kind not in "iu" or value.dtype == dtype or value.dtype.kind == "b":
        return dtype.type(value)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if value.dtype.kind == "f":
            inside = dtype.type(np.where((value > low) & (value < high), value, 0))
        else:
            inside = dtype.type(value)
        capped = np.where(value >= high, dtype.type(high), inside)
        return np.where(value <= low, dtype.type(low), capped)
