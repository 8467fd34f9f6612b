"""Unscaled transforms by a device's library, which takes up to three dense last axes.

Axes count from the end.
"""

from __future__ import annotations

import operator
from functools import lru_cache
from typing import Any

import numpy as np

from .._array import Array, cells
from .._array.calls import call_library
from .._array.creation import asarray
from .._array.views import moveaxis
from .._graph.layout import Shape
from .._numpy.alignment import aligned
from .._numpy.manipulation import along, flip, roll

_MOST_AXES = 3
_ENDS = [tuple(range(-rank, 0)) for rank in range(_MOST_AXES + 1)]
_most_plans = 16


def set_plan_cache_size(size: int) -> None:
    """Let each CUDA stream keep `size` plans, from its next transform on. The default is 16."""
    global _most_plans
    if operator.index(size) < 0:
        raise ValueError(f"the size of the plan cache cannot be {size}")
    _most_plans = size


def _run(a: Array, axes: Shape, inverse: bool, last: int, dtype: np.dtype[Any]) -> Array:
    ends = _ENDS[len(axes)]
    x = aligned(a if axes == ends else moveaxis(a, axes, ends))
    out = cells.allocate((*x._shape[:-1], last), dtype, x._device)
    call_library(
        "fft.transform", (out,), (x,), rank=len(axes), inverse=inverse, most_plans=_most_plans
    )
    return out if axes == ends else asarray(moveaxis(out, ends, axes), order="C")


def _longer_than_one(shape: Shape, axes: Shape) -> Shape:
    return tuple(sorted(axis for axis in axes if shape[axis] > 1))


@lru_cache(256)
def _rounds(shape: Shape, axes: Shape) -> list[Shape]:
    axes = _longer_than_one(shape, axes)
    return [axes[first : first + _MOST_AXES] for first in range(0, len(axes), _MOST_AXES)]


def between_complex(a: Array, axes: Shape, inverse: bool) -> Array:
    rounds = _rounds(a._shape, axes)
    for some in rounds:
        a = _run(a, some, inverse, a._shape[some[-1]], a._dtype)
    return a if rounds else a.copy()


@lru_cache(256)
def _split(shape: Shape, axes: Shape) -> tuple[Shape, Shape]:
    """Return the axes for the real transform, and those that are left over."""
    others = _longer_than_one(shape, axes[:-1])
    return (*others[1 - _MOST_AXES :], axes[-1]), others[: 1 - _MOST_AXES]


def from_real(a: Array, axes: Shape) -> Array:
    (now, later), dtype = _split(a.shape, axes), np.promote_types(a.dtype, "F")
    if a.shape[axes[-1]] == 1:
        return between_complex(a.astype(dtype), axes, inverse=False)
    a = _run(a, now, False, a.shape[axes[-1]] // 2 + 1, dtype)
    return between_complex(a, later, inverse=False) if later else a


def to_real(a: Array, axes: Shape, length: int) -> Array:
    if length == 1:
        return between_complex(a, axes, inverse=True).real.copy()
    now, earlier = _split(a.shape, axes)
    # This is a new array even with no axes, as it must be: a real transform destroys its input.
    a = between_complex(a, earlier, inverse=True)
    # The planes that are their own mirror images must be Hermitian; NumPy ignores the rest of them.
    planes = along(a, axes[-1], slice(0, 1 if length % 2 else None, length // 2))
    planes[...] = 0.5 * (
        planes + roll(flip(planes, now[:-1]), [1] * len(now[:-1]), now[:-1]).conj()
    )
    return _run(a, now, True, length, a.real.dtype)
