"""Call a Python function for each line or element of an array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from .._array import Array, cells
from .._array.creation import as_arrays, asarray, integers
from .._array.interop.dispatch import on_host
from .._array.views import expand_dims, moveaxis
from .._runtime.registry import default_device
from .creation import zeros_like
from .joining import stack


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **options: Any
) -> Array:
    """Call a function on each line along an axis in turn. `vmap` is much quicker."""
    lines = moveaxis(arr, axis, -1)
    batch, axis = lines.shape[:-1], normalize_axis_index(axis, lines.ndim)
    if 0 in batch:
        raise ValueError(f"apply_along_axis: an array of shape {np.shape(arr)} has no lines")
    with default_device(lines.device):
        results = [asarray(func1d(lines[at], *args, **options)) for at in np.ndindex(batch)]
    own = results[0].shape
    joined = stack(results, dtype=results[0].dtype, casting="unsafe").reshape((*batch, *own))
    return asarray(moveaxis(joined, range(-len(own), 0), range(axis, axis + len(own))), order="C")


def apply_over_axes(func: Callable[..., Any], a: ArrayLike, axes: int | Sequence[int]) -> Array:
    """Call `func(a, axis)` for each axis in turn, and put back an axis that it takes away."""
    a = asarray(a)
    for axis in integers(axes):
        result = as_arrays(a, func(a, axis := normalize_axis_index(axis, a.ndim)))[1]
        if a.ndim - result.ndim not in (0, 1):
            raise ValueError(f"apply_over_axes: func turned shape {a.shape} into {result.shape}")
        a = result if result.ndim == a.ndim else expand_dims(result, axis)
    return a


def piecewise(
    x: ArrayLike, condlist: ArrayLike, funclist: Sequence[Any], *args: Any, **options: Any
) -> Array:
    """Give the elements that meet each condition to its function, or replace them by its number.

    The last condition that holds wins. One more function than conditions is for the other elements.

    Examples
    --------
    >>> x = fr.array([-2, 0, 3])
    >>> piecewise(x, [x < 0, x > 0], [abs, 1, 9]).tolist()
    [2, 9, 1]
    """
    x = asarray(x)
    is_single = np.isscalar(condlist) or (x.ndim and not np.ndim(cast(Any, condlist)[0]))
    conditions = list(asarray([condlist] if is_single else condlist, bool, device=x.device))
    if len(funclist) == len(conditions) + 1:
        conditions.append(~stack(conditions).any(0))
    elif len(funclist) != len(conditions):
        raise ValueError(f"piecewise: {len(funclist)} functions for {len(conditions)} conditions")
    result = zeros_like(x)
    for holds, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            result[holds] = piece
        elif (chosen := x[holds]).size:
            result[holds] = piece(chosen, *args, **options)
    return result


class vectorize(np.vectorize):  # noqa: N801
    """Call a Python function for each element, on the host, as `numpy.vectorize` does."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        def vectorized(*args: Any, **options: Any) -> Any:
            return np.vectorize.__call__(self, *args, **options)

        like = asarray(0, np.int8, device=cells.common_device((*args, *options.values())))
        return on_host(like, vectorized, *args, **options)
