"""Check arrays of indices against an axis.

Finding their least and greatest makes a GPU wait, so bounds that are already known come first.
"""

from __future__ import annotations

import itertools
import operator
from typing import Any, NamedTuple

from .._codegen.ir import I64
from .._graph.constants import unpack
from .._graph.elementwise_rules import integer_range
from .._graph.kinds.elementwise import Elementwise
from .._graph.kinds.moves import Extend, Take, View
from .._graph.kinds.sources import Range
from .._graph.node import Node, lock
from . import cells, memory
from .batching import in_all_items
from .core import Array
from .creation import asarray
from .operators import select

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
    if _is_reordered(indices):
        indices = indices._base
    # A gather reads stored indices more quickly, and they are often used again.
    if is_whole := indices._base is None:
        cells.compute_now([indices])
    is_stored = not cells.pending_nodes([indices])
    if (
        is_stored
        and indices.size <= _QUICKER_WITH_NUMPY
        and (host := _on_host(indices)) is not None
    ):
        low, high = _measured_range(host)
    else:
        # Joined, the two cost one kernel and one wait.
        low, high = asarray([indices.min(), indices.max()]).tolist()
    if is_whole:
        cells.note_range(indices, low, high)
    return low, high


def _is_reordered(view: Array) -> bool:
    """Tell whether a view has just the elements of its base, as a transpose has."""
    base = view._base
    if base is None or (base.size, base._dtype) != (view.size, view._dtype):
        return False
    axes = sorted(range(view.ndim), key=view._strides().__getitem__, reverse=True)
    return view.transpose(axes).flags.c_contiguous


def _on_host(indices: Array) -> Any:
    return memory.mirror(indices) if indices._host is None else indices._host
