"""Call a Python function for each line or element of an array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from .._array import Array, cells
from .._array.creation import asarray
from .._array.interop.dispatch import on_host
from .._array.views import moveaxis
from .._runtime.registry import default_device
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


class vectorize(np.vectorize):  # noqa: N801
    """Call a Python function for each element, on the host, as `numpy.vectorize` does."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        def vectorized(*args: Any, **options: Any) -> Any:
            return np.vectorize.__call__(self, *args, **options)

        like = asarray(0, np.int8, device=cells.common_device((*args, *options.values())))
        return on_host(like, vectorized, *args, **options)
