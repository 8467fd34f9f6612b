"""Frequencies, their order, and good lengths."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._array import Array
from .._array.core import Axis, DeviceLike
from .._array.creation import asarray
from .._array.views import axes_of
from .._numpy.creation import arange
from .._numpy.manipulation import roll


def _spacing(name: str, n: Any, d: Any) -> Any:
    if not isinstance(n, int | np.integer | Array) or operator.index(n) < 0:
        raise ValueError(f"{name}: n must be a number of samples, not {n!r}")
    return 1.0 / (int(n) * d)


def _frequencies(cycles: Array, spacing: Any, dtype: DTypeLike | None) -> Array:
    return asarray(cycles.astype(float if dtype is None else dtype) * spacing, dtype)


def fftfreq(
    n: int, d: float = 1.0, device: DeviceLike = None, *, dtype: DTypeLike | None = None
) -> Array:
    """Return the frequency of each element of a transform of `n` samples that are `d` apart.

    `dtype` is that of the result.
    """
    spacing = _spacing("fftfreq", n, d)
    cycles = (arange(n, device=device) + n // 2) % n - n // 2
    return _frequencies(cycles, spacing, dtype)


def rfftfreq(
    n: int, d: float = 1.0, device: DeviceLike = None, *, dtype: DTypeLike | None = None
) -> Array:
    """Like `fftfreq`, for `rfft`.

    `dtype` is that of the result.
    """
    spacing = _spacing("rfftfreq", n, d)
    return _frequencies(arange(n // 2 + 1, device=device), spacing, dtype)


def _shifted(x: Array, axes: Axis, direction: int) -> Array:
    axes = axes_of(axes, x.ndim)
    return roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes)


def fftshift(x: ArrayLike, axes: Axis = None) -> Array:
    """Move frequency zero to the middle."""
    return _shifted(asarray(x), axes, 1)


def ifftshift(x: ArrayLike, axes: Axis = None) -> Array:
    """Undo `fftshift`."""
    return _shifted(asarray(x), axes, -1)


def next_fast_len(target: int) -> int:
    """Return the least length from `target` on whose only factors are 2, 3 and 5."""
    import scipy.fft

    return scipy.fft.next_fast_len(target, real=True)
