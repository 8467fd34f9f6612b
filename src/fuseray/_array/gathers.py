"""Read at arrays of indices. A gather is lazy, but its indices are checked at once."""

from __future__ import annotations

import itertools
import operator
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._codegen.ir import I64
from .._graph.constants import unpack
from .._graph.elementwise_rules import integer_range
from .._graph.kinds.elementwise import Elementwise
from .._graph.kinds.loads import add_reader
from .._graph.kinds.moves import Extend, Take, View
from .._graph.kinds.sources import Range, fill
from .._graph.layout import Shape
from .._graph.node import PER_BATCH, Node, lock, make
from . import cells, memory
from .batching import in_all_items
from .core import Array
from .creation import as_arrays, asarray, counting
from .elementwise import call, common_shape, deliver
from .operators import select
from .views import moveaxis

_MONOTONIC: dict[str, Any] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "copy": int,
}  # fmt: skip
"""Operations that take their extremes where their operands do."""
_MOST_FOLLOWED = 6
_QUICKER_WITH_NUMPY = 1 << 18


class Pick(NamedTuple):
    indices: Any
    """A fuseray or NumPy array of integers."""
    axis: int
    """As the user counts it, for messages."""
    checked: bool


def out_of_bounds(index: int, axis: int, length: int) -> IndexError:
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")


def _known_range(node: Node, depth: int = _MOST_FOLLOWED) -> tuple[int, int] | None:
    """Return bounds on a node's integers that follow from how it was made. Hold the lock."""
    kind = node.kind
    if node.pointer:
        bounds = node.pointer[0].bounds
        return bounds[1:] if bounds and bounds[0] == node.dtype else None
    if isinstance(kind, Range):
        start, step = map(int, kind.start_and_step(node))
        ends = start, start + step * (node.size - 1)
        return min(ends), max(ends)
    if not depth or node.dtype.kind not in "iu":
        return None
    if isinstance(kind, View | Extend | Take):
        return _known_range(node.args[0], depth - 1)
    if not isinstance(kind, Elementwise) or kind.name not in _MONOTONIC:
        return None
    ranges = []
    for arg, slot, dtype in kind.operands(node.args):
        if dtype.kind not in "iu" or (arg is not None and arg.dtype.kind not in "iu"):
            return None
        own = _known_range(arg, depth - 1) if arg else [int(unpack(node.constants, slot, dtype))]
        ranges.append(own or ())
    corners = list(itertools.starmap(_MONOTONIC[kind.name], itertools.product(*ranges)))
    least, greatest = integer_range(node.dtype)
    if corners and least <= min(corners) and max(corners) <= greatest:
        return min(corners), max(corners)
    return None


def in_range(pick: Pick, length: int, like: Array) -> Array:
    """Return the indices as int64 in [0, length) on the device of `like`, or raise IndexError."""
    indices = pick.indices
    if pick.checked or not indices.size:
        return asarray(indices, I64, device=like._device)
    if isinstance(indices, Array) and indices._host is not None:
        indices = indices._host
    ends = None
    if isinstance(indices, Array):
        node = cells.read(indices)
        with lock:
            ends = _known_range(node)
        del node
    if ends is None or not -length <= ends[0] <= ends[1] < length:
        ends = _measured_range(indices)
    for end in ends:
        if not -length <= end < length:
            raise out_of_bounds(end, pick.axis, length)
    wide = asarray(indices, I64, device=like._device)
    return wide if ends[0] >= 0 else select(wide < 0, wide + length, wide)


def _measured_range(indices: Any) -> tuple[int, int]:
    if not isinstance(indices, Array):
        return int(indices.min()), int(indices.max())
    indices = in_all_items(indices)
    # A gather reads stored indices more quickly, and they are often used again.
    if is_whole := indices._base is None:
        cells.compute_now([indices])
    if is_whole and indices.size <= _QUICKER_WITH_NUMPY and (host := _on_host(indices)) is not None:
        low, high = _measured_range(host)
    else:
        # Joined, the two cost one kernel and one wait.
        low, high = asarray([indices.min(), indices.max()]).tolist()
    if is_whole:
        cells.note_range(indices, low, high)
    return low, high


def _on_host(indices: Array) -> Any:
    return memory.mirror(indices) if indices._host is None else indices._host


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
    kind = Take(1, prod(before), prod(a._shape[first:stop]), prod(after), index.size)
    if not prod(shape):
        return cells.result(fill(0, a._dtype, 0, a._device), shape)
    # Before a write to `a`, a small gather is better finished than given a copy of all of it.
    picked, base = cells.read(index), a._window()[0]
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
