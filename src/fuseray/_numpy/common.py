"""What the algorithms share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from .._array import Array, cells
from .._array.creation import asarray, counting
from .._array.gathers import take_between
from .._array.views import moveaxis, reshape
from .._graph import batches
from .._kernel.call import kernel

unchecked_kernel = kernel(boundscheck=False)


def crowded_kernel(function: Any) -> Any:
    """Like `unchecked_kernel`, with so few registers that a GPU's unit holds four groups."""
    function.resident_groups = 4
    return unchecked_kernel(function)


def blank(like: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return cells.allocate(shape, np.dtype(dtype), like._device)


def positions(like: Array, length: int) -> Array:
    return counting(length, like.device)


def flat_or_axis(a: Any, axis: int | None) -> tuple[Array, int]:
    """Return the array and a checked axis; for None, the flattened array and zero."""
    a = asarray(a)
    return (
        (a if len(a._shape) == 1 else a.reshape(-1), 0)
        if axis is None
        else (a, normalize_axis_index(axis, a.ndim))
    )


def one_axis(name: str, a: Array, axis: int | None) -> int:
    """Return a checked axis for a function that does not flatten; None only suits a vector."""
    if axis is None and a.ndim > 1:
        raise ValueError(f"{name}: an array of shape {a.shape} needs an axis, not None")
    return normalize_axis_index(axis or 0, a.ndim)


def as_rows(a: Array, axis: int) -> Array:
    """Return the lines along an axis as the rows of a matrix."""
    moved = a if axis == len(a._shape) - 1 else moveaxis(a, axis, -1)
    shape = moved._shape
    return moved if len(shape) == 2 else reshape(moved, (math.prod(shape[:-1]), shape[-1]))


def from_rows(rows: Array, shape: tuple[int, ...], axis: int) -> Array:
    """Undo `as_rows` for an array of `shape`, whose lines may have another length now."""
    lines = rows.reshape((*shape[:axis], *shape[axis + 1 :], rows.shape[1]))
    return asarray(lines if axis == len(shape) - 1 else moveaxis(lines, -1, axis), order="C")


def pick_in_rows(rows: Array, indices: Array) -> Array:
    """Return `rows[i, indices[i, j]]` for indices that are known to be in range."""
    if len(rows) != 1:
        indices = indices + positions(rows, len(rows))[:, None] * rows.shape[1]
    return take_between(rows, indices, 0, 2)


def can_wait(like: Array) -> bool:
    """Tell whether the groups of a kernel on an array may wait for earlier ones."""
    return like._device.groups_can_wait and not batches.this_thread.levels
