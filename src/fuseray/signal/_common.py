"""What the functions on signals share."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._arguments import one_axis
from .._array import Array
from .._array.creation import asarray
from .._array.views import moveaxis
from .._numpy.padding import pad, pad_axis
from .._repeats import remembered

WindowLike: TypeAlias = str | tuple[Any, ...] | ArrayLike
"""What SciPy's `get_window` takes, or the weights themselves."""


def design() -> Any:
    """Return `scipy.signal`, which makes windows and filters. It is slow to import."""
    import scipy.signal

    return scipy.signal


@remembered
def low_pass(taps: int, cutoff: float, window: Any) -> NDArray[Any]:
    return design().firwin(taps, cutoff, window=window)


def lines_of(name: str, x: ArrayLike, axis: int) -> Array:
    """Return a signal with its axis last, in float64 unless it is real or complex already."""
    array = asarray(x)
    dtype = np.result_type(array.dtype if array.dtype.kind in "fc" else float, np.float32)
    return moveaxis(array, one_axis(name, axis, array), -1).astype(dtype, copy=False)


def from_lines(lines: Array, axis: int) -> Array:
    return asarray(moveaxis(lines, -1, axis), order="C")


def beside(x: Array, numbers: Any, dtype: DTypeLike | None = None) -> Array:
    """Put host numbers on the device of `x`, by default in the most precision that it has."""
    host = np.asarray(numbers, dtype)
    if not x.device.supports(host.dtype):
        host = host.astype(np.complex64 if host.dtype.kind == "c" else np.float32)
    return asarray(host, device=x.device)


def extended(x: Array, width: int, mode: str) -> Array:
    """Continue the last axis on both sides by a mode of `pad`, or "odd" for a point reflection."""
    widths = [(0, 0)] * (x.ndim - 1) + [(width, width)]
    return pad(x, widths, "reflect", reflect_type="odd") if mode == "odd" else pad(x, widths, mode)


def overlap_added(frames: Array, step: int) -> Array:
    """Add frames of shape (..., count, length), each `step` further on than the one before."""
    *batch, count, length = frames.shape
    pieces = -(-length // step)
    first, *rest = (
        pad_axis(
            pad_axis(frames[..., k * step : (k + 1) * step], 0, max((k + 1) * step - length, 0)),
            k,
            pieces - 1 - k,
            -2,
        )
        for k in range(pieces)
    )
    total = sum(rest, first).reshape(*batch, (count + pieces - 1) * step)
    return total[..., : (count - 1) * step + length]
