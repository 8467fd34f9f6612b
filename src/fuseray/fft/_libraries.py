"""Unscaled transforms by a device's library, which takes up to three dense last axes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .._algorithms.common import blank
from .._array import Array
from .._array.creation import asarray
from .._array.lending import call_library
from .._array.views import moveaxis
from .._functions.manipulation import along, flip, roll

_MOST_AXES = 3
_most_plans = 16


def set_plan_cache_size(size: int) -> None:
    """Set how many plans each CUDA device keeps from its next transform on. The default is 16."""
    global _most_plans
    if operator.index(size) < 0:
        raise ValueError(f"the size of the plan cache cannot be {size}")
    _most_plans = size


def _run(a: Array, axes: list[int], inverse: bool, last: int, dtype: Any) -> Array:
    ends = range(a.ndim - len(axes), a.ndim)
    in_place = axes == list(ends)
    x = a if in_place else moveaxis(a, axes, ends)
    # Real input has to be aligned as complex is.
    if x.base is not None and (not x.flags.c_contiguous or x._window()[2] % 16):
        x = x.copy()
    out = blank(x, (*x.shape[:-1], last), dtype)
    call_library(
        "fft.transform", [out], [x], rank=len(axes), inverse=inverse, most_plans=_most_plans
    )
    return out if in_place else asarray(moveaxis(out, ends, axes), order="C")


def between_complex(a: Array, axes: list[int], inverse: bool) -> Array:
    axes = sorted(axis for axis in axes if a.shape[axis] > 1)
    if not axes:
        return a.copy()
    for first in range(0, len(axes), _MOST_AXES):
        some = axes[first : first + _MOST_AXES]
        a = _run(a, some, inverse, a.shape[some[-1]], a.dtype)
    return a


def _split(a: Array, axes: list[int]) -> tuple[list[int], list[int]]:
    """Return the axes for the real transform, and those that are left over."""
    others = sorted(axis for axis in axes[:-1] if a.shape[axis] > 1)
    return [*others[1 - _MOST_AXES :], axes[-1]], others[: 1 - _MOST_AXES]


def from_real(a: Array, axes: list[int]) -> Array:
    (now, later), dtype = _split(a, axes), np.result_type(a.dtype, 1j)
    if a.shape[axes[-1]] == 1:
        return between_complex(a.astype(dtype), axes, inverse=False)
    a = _run(a, now, False, a.shape[axes[-1]] // 2 + 1, dtype)
    return between_complex(a, later, inverse=False) if later else a


def to_real(a: Array, axes: list[int], length: int) -> Array:
    if length == 1:
        return between_complex(a, axes, inverse=True).real.copy()
    now, earlier = _split(a, axes)
    # This is a new array even with no axes, as it must be: a real transform destroys its input.
    a = between_complex(a, earlier, inverse=True)
    # The planes that are their own mirror images must be Hermitian; NumPy ignores the rest of them.
    planes = along(a, axes[-1], slice(0, 1 if length % 2 else None, length // 2))
    planes[...] = 0.5 * (
        planes + roll(flip(planes, now[:-1]), [1] * len(now[:-1]), now[:-1]).conj()
    )
    return _run(a, now, True, length, a.real.dtype)
