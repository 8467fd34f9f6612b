"""Read at arrays of indices. A gather is lazy, but its indices are checked at once."""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._codegen.ir import I64
from .._graph.layout import Shape
from .._graph.node import Node, Take, add_reader, batches, make, unpack
from . import cells, upper
from .core import Array
from .creation import as_arrays, asarray, counting
from .elementwise import call, common_shape, deliver
from .operators import select
from .views import moveaxis


class Pick(NamedTuple):
    indices: Any
    """A fuseray or NumPy array of integers."""
    axis: int
    """As the user counts it, for messages."""
    checked: bool


def out_of_bounds(index: int, axis: int, length: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")


def _known_range(node: Node) -> tuple[int, int] | None:
    """Return bounds on a node's integers that follow from how it was made."""
    while True:
        kind = node.tag.kind
        if node.storage is not None:
            return node.storage.bounds if node.dtype == I64 else None
        if kind == "range":
            start, step = (int(unpack(arg, I64)) for arg in node.args)
            ends = start, start + step * (node.size - 1)
            return min(ends), max(ends)
        if kind not in ("view", "extend", "take", "copy") or node.args[0].dtype != node.dtype:
            return None
        node = node.args[0]


def in_range(pick: Pick, length: int, like: Array) -> Array:
    """Return the indices as int64 in [0, length) on the device of `like`, or raise IndexError."""
    indices = pick.indices
    if pick.checked or not indices.size:
        return asarray(indices, I64, device=like._device)
    if isinstance(indices, Array) and indices._host is not None:
        indices = indices._host
    ends = _known_range(cells.read(indices)) if isinstance(indices, Array) else None
    if ends is None or not -length <= ends[0] <= ends[1] < length:
        ends = _measured_range(indices)
    for end in ends:
        if not -length <= end < length:
            raise out_of_bounds(end, pick.axis, length)
    wide = asarray(indices, I64, device=like._device)
    return wide if ends[0] >= 0 else select(wide < 0, wide + length, wide)


def _measured_range(indices: Any) -> tuple[int, int]:
    if batches and isinstance(indices, Array):
        indices = upper.call("in_all_items", indices)
    ends = [indices.min(), indices.max()]
    # Joined, the two cost one kernel and one wait.
    low, high = (asarray(ends) if isinstance(indices, Array) else np.array(ends)).tolist()
    return low, high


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
    return (
        moveaxis(view, list(picks), range(first, first + len(picks))),
        index,
        first,
        first + len(picks),
    )


def gather(view: Array, picks: dict[int, Pick], apart: bool) -> Array:
    return take_between(*linear(view, picks, apart))


def take_between(a: Array, index: Array, first: int, stop: int) -> Array:
    """Index axes `first` to `stop`, taken as one, with int64 indices clipped into range."""
    before, after = a._shape[:first], a._shape[stop:]
    shape: Shape = (*before, *index._shape, *after)
    tag = Take(prod(before), prod(a._shape[first:stop]), prod(after), index.size)
    if not prod(shape):
        return cells.result(cells.constant_node(0, a._dtype, 0, a._device), shape)
    # Before a write to `a`, a small gather is better finished than given a copy of all of it.
    is_small = prod(shape) < a.size
    source = cells.read_privately(a) if is_small else cells.read(a)
    node = make(tag, (source, cells.read(index)), a._dtype, prod(shape), a._device, cost=4)
    if is_small and source.storage is not None:
        add_reader(source.storage, id(node), node)
    return cells.result(node, shape)


def _as_indices(name: str, indices: Any, like: Array) -> Any:
    cells.common_device((like, indices))
    if not isinstance(indices, Array):
        indices = np.asarray(indices) if np.size(indices) else np.asarray(indices, np.intp)
    if indices.dtype.kind not in "biu":
        raise TypeError(f"{name}: indices must be integers, not {indices.dtype}")
    return indices


def take(
    a: Any, indices: Any, axis: int | None = None, out: Array | None = None, mode: str = "raise"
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


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Array:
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
