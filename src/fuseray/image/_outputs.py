"""The dtype of a filter's result, and SciPy's `output` argument."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._arguments import ArgumentError
from .._array import Array, cells
from .._array.elementwise import deliver
from .._filtering.rules import saturated
from .._graph.typed_ops import supported
from .._kernel.vocabulary import In, Out, parallel
from .._numpy.common import blank, unchecked_kernel

OutputLike: TypeAlias = Array | NDArray[Any] | DTypeLike | None
"""An array to fill, or the dtype of a new one."""


def is_array(output: Any) -> bool:
    """Tell whether `output` is an array to fill, fuseray's or NumPy's, and not a dtype."""
    return isinstance(output, Array | np.ndarray)


def output_dtype(name: str, output: Any, image: Array) -> np.dtype[Any] | None:
    """Check `output`, which is None, a dtype or an array to fill, and return its dtype."""
    if not is_array(output):
        return None if output is None else supported(output)
    if not output.flags.writeable:
        raise ValueError(f"{name}: output is read-only")
    cells.common_device((image, output))
    return supported(output.dtype)


def check_output_shape(name: str, output: Any, shape: tuple[int, ...]) -> None:
    if is_array(output) and output.shape != shape:
        raise ArgumentError(f"{name}: output has shape {output.shape}, but the result has {shape}")


def requested_dtype(name: str, output: Any, image: Array) -> np.dtype[Any] | None:
    """Like `output_dtype`, for a result of the image's shape."""
    check_output_shape(name, output, image.shape)
    return output_dtype(name, output, image)


def limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    """Return the range of a real dtype. For floats, that is a range beyond any integer's."""
    if dtype.kind == "f":
        return -1e30, 1e30
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def holding(dtype: np.dtype[Any], bounds: Sequence[float]) -> np.dtype[Any]:
    """Return an integer dtype, or a wider one if values between the bounds could leave it.

    Beyond 32 bits it is widened only to hold negative values.
    """
    low, high = min(bounds), max(bounds)
    if dtype.itemsize >= 4:
        return np.dtype(np.int64) if dtype.kind == "u" and low <= -1 else dtype
    for each in (dtype, np.dtype(np.int16), np.dtype(np.int32)):
        if limits(each)[0] - 1 < low and high < limits(each)[1] + 1:
            return each
    return np.dtype(np.int64)


def number_as(value: float, dtype: np.dtype[np.generic]) -> np.generic:
    """Convert a number as `saturated` does."""
    number: Callable[[float], np.generic] = dtype.type
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return number(value)
    low, high = limits(dtype)
    return number(0 if math.isnan(value) else int(min(max(value, low), high)))


@unchecked_kernel
def _saturate(values: In, out: Out) -> None:
    for i in parallel(range(len(out))):
        out[i] = saturated(values[i], out.dtype)


def converted(image: Array, dtype: np.dtype[Any]) -> Array:
    """Convert without wrapping around."""
    if dtype == image.dtype or dtype.kind not in "iu" or np.can_cast(image.dtype, dtype):
        return image.astype(dtype, copy=False)
    out = blank(image, image.shape, dtype)
    _saturate(image.reshape(-1), out.reshape(-1))
    return out


def delivered(name: str, result: Array, output: Any) -> Array:
    """Return the result as a checked `output` asks."""
    if is_array(output):
        return deliver(name, converted(result, supported(output.dtype)), output)
    return result if output is None else converted(result, supported(output))
