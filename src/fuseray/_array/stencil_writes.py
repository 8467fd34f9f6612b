"""Decide which writes to a part stay pending, so that the steps of a stencil can share a kernel.

u[1:-1] = u[2:] + u[:-2]      pending: most of a large array, from several places of one
u[0] = 1                      pending: the border of such a step
v[1:-1] = a[1:-1] * b[1:-1]   written at once: no stencil, so a new array would gain nothing
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from math import prod

from .._codegen.ir import DType
from .._execute.extra_targets import stencil_fields
from .._graph.kinds.moves import Extend, View
from .._graph.kinds.updates import BoxUpdate, Update
from .._graph.layout import Shape
from .._graph.node import LARGE, Node, make
from .._runtime.base import Device
from .._schedule.cut_points import TRIVIAL_DEPTH
from .core import Array

_LEAST_SHARE = 0.75
"""Of an array that a box has to cover, to be worth copying the rest."""
_LEAST_ROW = 32
"""With shorter rows, steps do not share a kernel."""
LEAST_CPU_BYTES = 8 << 20
"""A CPU's cache holds smaller arrays from step to step, and a write in place is then quicker."""
_MEMORY_GROWTH = 4
"""Pending steps may hold several values of each array, where a write in place needs no more."""
_MOST_PROBED = 64


def large_box(target: Array, count: int) -> BoxUpdate | None:
    """Return a write to `count` elements as a box that covers most of their base, if it is one."""
    size = prod(target._base_or_self()._shape)
    if count < _LEAST_SHARE * size:
        return None
    base, strides, offset, _ = target._window()
    if target._dtype != base._dtype or base._host is not None:
        return None
    box = _box(target._dtype, target._shape, strides, offset, size, None)
    return box if box and (box.lengths[-1] >= _LEAST_ROW or target._device.is_gpu) else None


@lru_cache(256)
def _box(
    dtype: DType, shape: Shape, strides: Shape, offset: int, size: int, grid: Shape | None
) -> BoxUpdate | None:
    update = Update(dtype, shape, strides, offset)
    return update.as_box_in(grid) if grid else update.as_box(size)


def least_stencil_size(device: Device, dtype: DType) -> int:
    return LARGE if device.is_gpu else LEAST_CPU_BYTES // dtype.itemsize


def is_in_a_stencil(base: Array) -> bool:
    return (node := base._node) is not None and type(node.kind) is BoxUpdate


def as_stencil_step(target: Array, large: BoxUpdate | None, value: Node) -> BoxUpdate | None:
    """Return the update for a write if it should stay pending, given its `large_box`."""
    base = target._base_or_self()
    if not large:
        return _as_border(target, value) if is_in_a_stencil(base) else None
    if base.size < least_stencil_size(base._device, base._dtype):
        return None
    if _MEMORY_GROWTH * base._device.pool.in_use > base._device.total_bytes:
        return None
    if base._device.is_gpu and len(large.grid) > 2:
        return large if _beats_writing_in_place(base, value) else None
    if is_in_a_stencil(base):
        return large
    return large if _has_repeats(_sources(value)) else None


def _beats_writing_in_place(base: Array, value: Node) -> bool:
    """Tell whether a step on three axes should wait for others on a GPU.

    Its tiles lose a third to their halo. That is repaid if a write in place would need a copy
    first, or, in single precision, if it would read its target too.
    """
    node, lease, sources = base._node, base._lease, _sources(value)
    pointer = node and node.pointer
    own = pointer[0] if pointer else node or (lease and lease.storage)
    return _has_repeats(sources) and sources.count(own) > (base._dtype.itemsize > 4)


def _has_repeats(sources: list[Hashable]) -> bool:
    return len(set(sources)) < len(sources)


def _as_border(target: Array, value: Node) -> BoxUpdate | None:
    """Let a step be followed by a plain value for each side of its grid."""
    base, strides, offset, _ = target._window()
    if value.depth > TRIVIAL_DEPTH or target._dtype != base._dtype:
        return None
    node, borders = base._node, 0
    # Another thread may be evaluating these nodes, which takes their operands away.
    while node and type(kind := node.kind) is BoxUpdate and (args := node.args):
        if args[1].size >= _LEAST_SHARE * node.size:
            box = _box(target._dtype, target._shape, strides, offset, node.size, kind.grid)
            return box if borders < 2 * len(kind.grid) else None
        node, borders = args[0], borders + 1
    return None


def _sources(value: Node) -> list[Hashable]:
    """Return the memory or pending node behind each part that element-wise work reads."""
    found, sources = [value], list[Hashable]()
    for node in found:
        kind, pointer, args = node.kind, node.pointer, node.args
        if pointer:
            sources.append(pointer[0])
        elif type(kind) is View:
            sources += args
        elif type(kind) is Extend:
            # A roll or a pad is nearly always one of several.
            sources += args * 2
        elif kind.is_elementwise and len(found) < _MOST_PROBED:
            found += [arg for arg in args if arg not in found]
    return sources


def box_update(kind: BoxUpdate, old: Node, new: Node) -> Node:
    """Return an array's next value. Hold the lock.

    If the last write was to the same box, only the border is needed of the old value. That is taken
    from before that write, so that a kernel need not store a step for its border alone.
    """
    if old.kind is kind and old not in _sources(new):
        old = old.args[0]
    stencil_fields.add(node := make(kind, old, new))
    return node
