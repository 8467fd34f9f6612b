"""Read at arrays of indices. A gather is lazy, but its indices are checked at once."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from .._graph import batches
from .._graph.kinds.loads import add_reader
from .._graph.kinds.moves import Take
from .._graph.kinds.sources import fill
from .._graph.layout import Shape
from .._graph.node import PER_BATCH, lock, make
from . import cells
from .core import Array
from .creation import as_arrays, asarray, counting
from .elementwise import call, common_shape, deliver
from .index_checks import Pick, in_range
from .small import wrap_host
from .views import moveaxis


def linear(view: Array, picks: dict[int, Pick], apart: bool) -> tuple[Array, Array, int, int]:
    """Bring the indexed axes together, and combine their indices into one.

    Returns the rearranged view, the index, and the first and one past the last of those axes.
    """
    try:
        shape = common_shape(*[pick.indices.shape for pick in picks.values()])
    except ValueError as error:
        raise IndexError(f"index arrays do not match: {error}") from None
    index = None
    for axis, pick in picks.items():
        length = view._shape[axis]
        own = in_range(pick._replace(checked=pick.checked or 0 in shape), length, view)
        index = own if index is None else index * length + own
    assert index is not None
    first = 0 if apart else min(picks)
    places = range(first, first + len(picks))
    if list(picks) != list(places):
        view = moveaxis(view, list(picks), places)
    return view, index, first, places.stop


def gather(view: Array, picks: dict[int, Pick], apart: bool) -> Array:
    return take_between(*linear(view, picks, apart))


def take_between(a: Array, index: Array, first: int, stop: int) -> Array:
    """Index axes `first` to `stop`, taken as one, with int64 indices clipped into range."""
    before, after = a._shape[:first], a._shape[stop:]
    shape: Shape = (*before, *index._shape, *after)
    length = prod(a._shape[first:stop])
    if not prod(shape):
        return cells.result(fill(0, a._dtype, 0, a._device), shape)
    are_small = a._host is not None and index._host is not None and not batches.in_any_thread
    if are_small and prod(shape) < a._device.eager_below:
        lines = a._host.reshape(*before, length, *after)
        return wrap_host(lines.take(index._host, first, mode="clip"), a._device)
    kind = Take(1, prod(before), length, prod(after), index.size)
    # Before a write to `a`, a small gather is better finished than given a copy of all of it.
    picked, base = cells.read(index), a._base_or_self()
    if prod(shape) < a.size and a._host is None and base._host is None and picked.depth < PER_BATCH:
        with lock:
            node = make(kind, source := cells.read_unlisted(a), picked)
            if source.pointer:
                add_reader(source.pointer[0], id(node), node)
    else:
        node = make(kind, cells.read(a), picked)
    return cells.result(node, shape)


def _as_indices(name: str, indices: Any, like: Array) -> Any:
    cells.common_device((like, indices))
    if not isinstance(indices, Array):
        indices = np.asarray(indices) if np.size(indices) else np.asarray(indices, np.intp)
    if indices.dtype.kind not in "biu":
        raise TypeError(f"{name}: indices must be integers, not {indices.dtype}")
    return indices


def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: int | None = None,
    out: Array | None = None,
    mode: str = "raise",
) -> Array:
    """Take elements along an axis. The modes "wrap" and "clip" spare a GPU the wait for a check."""
    a = asarray(a, device=cells.common_device((a, indices)))
    if axis is None or not a._shape:
        a = a.reshape(-1)
    axis = normalize_axis_index(axis or 0, a.ndim)
    length, indices = a._shape[axis], _as_indices("take", indices, a)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    index = in_range(Pick(indices, axis, checked=mode != "raise" and length > 0), length, a)
    if mode == "wrap":
        index = call("remainder", index, length)
    return deliver("take", take_between(a, index, axis, axis + 1), out)


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    """Take from each line along `axis` at the indices in the matching line of `indices`."""
    arr, indices = as_arrays(arr, indices)
    if axis is None:
        arr, axis = arr.reshape(-1), 0
    return arr[along_axis(arr, indices, axis)]


def along_axis(arr: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """Return the index that pairs `indices` with every position along the other axes."""
    axis = normalize_axis_index(axis, arr.ndim)
    if indices._dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {indices._dtype}")
    if indices.ndim != arr.ndim:
        raise ValueError(f"indices of shape {indices.shape} need as many axes as shape {arr.shape}")
    return tuple(
        indices if i == axis else counting(n, arr._device).reshape(n, *(1,) * (arr.ndim - i - 1))
        for i, n in enumerate(arr._shape)
    )
