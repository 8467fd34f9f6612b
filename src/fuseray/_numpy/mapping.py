"""Apply a function that is written for one item to many."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._array import Array, cells
from .._array.batching import Batch
from .._array.creation import as_arrays, asarray
from .._array.interop.dispatch import each_leaf, on_host
from .._array.joining import stack
from .._array.views import moveaxis
from .._graph.node import batches
from .._graph.typed_ops import copy
from .._runtime.base import Device
from .._runtime.registry import default_device, lock


@contextmanager
def _running(batch: Batch, device: Device) -> Iterator[None]:
    """Stand-ins have no values for NumPy to work on, however small they are."""
    with lock, default_device(device):
        threshold, device.eager_below = device.eager_below, 0
        batches.append(batch)
        try:
            yield
        finally:
            batches.pop()
            device.eager_below = threshold


def vmap(
    function: Callable[..., Any], in_axes: int | Sequence[int | None] = 0, out_axes: int = 0
) -> Callable[..., Any]:
    """Turn a function of one item into one of a batch, which takes as many launches as one item.

    Parameters
    ----------
    function : callable
        It is called once, on copies. It cannot read a value that differs from item to item, so
        `if`, masks and `unique` cannot be used on those; `where` can, and so can an index,
        though a row that it selects is read-only. All items get the same random draws.
    in_axes : int, or a sequence with an int or None for each positional argument
        The axis along which the items lie. None, and keywords, pass an argument as it is.
    out_axes : int
        Where the batch goes in each result.

    Examples
    --------
    >>> fr.vmap(lambda v: v - v.min())([[3, 5], [9, 1]]).tolist()
    [[0, 2], [8, 0]]
    """

    @functools.wraps(function)
    def mapped(*args: Any, **options: Any) -> Any:
        axes = in_axes if isinstance(in_axes, Sequence) else [in_axes] * len(args)
        if len(axes) != len(args):
            raise ValueError(f"vmap: in_axes has {len(axes)} entries for {len(args)} arguments")
        places = [at for at, axis in enumerate(axes) if axis is not None]
        arrays = as_arrays(*(args[at] for at in places))
        wholes = [moveaxis(array, axes[at], 0) for at, array in zip(places, arrays, strict=True)]
        if len(lengths := set(map(len, wholes))) != 1:
            raise ValueError(f"vmap: the mapped axes need one length, not {sorted(lengths)}")
        batch, device = Batch(len(wholes[0])), wholes[0].device

        def gathered(result: Any) -> Array | None:
            if result is None:
                return None
            return moveaxis(batch.whole(asarray(result)), 0, out_axes).copy()

        with _running(batch, device):
            copies = [cells.wrap(copy(cells.read(each)), each.shape) for each in wholes]
            items = dict(zip(places, map(batch.stand_in, copies), strict=True))
            given = [items.get(at, arg) for at, arg in enumerate(args)]
            return each_leaf(function(*given, **options), gathered)

    return mapped


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **options: Any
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
