"""Change a stored array in place, without changing what pending work will read.

    b = a[:5] * 2       pending; its load is listed as a reader of a's memory
    a[3:] = 0           the load is first pointed at a copy of a[:5]

Readers get a copy rather than being evaluated, since one may be a broadcast that is far larger than
its inputs. Only those that are known to be small are evaluated.
"""

from __future__ import annotations

from math import prod

import numpy as np

from .._graph.kinds.elementwise import copy
from .._graph.kinds.loads import (
    ALIGNMENT,
    Layout,
    Load,
    become_load,
    live_readers,
    load_kind,
    stop_reusing,
    unlisted_load,
)
from .._graph.kinds.updates import Store
from .._graph.layout import concrete_strides
from .._graph.node import Node, ancestry, lock, make
from .._runtime.base import Pointer
from .._runtime.pool import Storage
from . import cuts
from .evaluate import evaluate, run, wait_for_readers

_MANY_READERS = 32
"""Past this, all readers are moved, so that each write does not have to look through them."""
_COSTLY = 20
"""From this depth on, computing a value twice takes longer than storing and loading it."""


def store(layout: Load, pointer: Pointer, value: Node, mask: Node | None = None) -> None:
    """Write a value to memory from which `move_readers` has moved those that need the old one."""
    kind = Store(layout.dtype, layout.shape, layout.strides, layout.aligned)
    node = make(kind, value) if mask is None else make(kind, value, mask)
    run([node, *_costly_arrays(value)] if value.depth > _COSTLY else [node], pointer)


def _costly_arrays(value: Node) -> list[Node]:
    """Return the costly values of arrays that a write reads, as the next is likely to do too."""
    # What the statement itself is given is nearly always a temporary.
    temporaries = {value} if value.is_held() else {value, *value.args}
    kept, depths = [], dict[Node, int]()
    with lock:
        for node in ancestry([value]):
            depth = node.kind.depth + max([depths[arg] for arg in node.args], default=0)
            is_due = depth >= _COSTLY and node.size <= value.size and node not in temporaries
            if is_due and node.is_held():
                kept.append(node)
                depth = 0
            depths[node] = depth
    return kept


def readers_of(layout: Layout, pointer: Pointer) -> list[Node]:
    """Return the nodes that may read some of these elements."""
    storage, offset = pointer
    with lock:
        # Another thread may just have read the array, whose own node has to see the write.
        readers = [
            each
            for each in live_readers(storage)
            if each[0] is not each[1] or not each[0].is_held()
        ]
        if len(readers) > _MANY_READERS:
            return [node for node, _ in readers]
        return [node for node, load in readers if _may_overlap(load, layout, offset)]


def _may_overlap(load: Node, b: Layout, b_offset: int) -> bool:
    a: Layout = load.kind  # type: ignore[assignment]
    a_offset = load.pointer[1]  # type: ignore[index]
    (a_low, a_high), (b_low, b_high) = a.extent, b.extent
    if a_offset + a_low >= b_offset + b_high or b_offset + b_low >= a_offset + a_high or not a.size:
        return False
    # Columns of one matrix lie among each other, but apart within each row.
    for pitch, (a_low, a_high) in a.extents_in_rows.items():
        if other := b.extents_in_rows.get(pitch):
            gap = (b_offset + other[0] - a_offset - a_low) % pitch
            if a_high - a_low <= gap <= pitch - (other[1] - other[0]):
                return False
    return True


def move_readers(layout: Layout, pointer: Pointer) -> None:
    """See to it that no pending or running work reads these elements any more."""
    storage = pointer[0]
    if storage.readers and readers_of(layout, pointer):
        cuts.evaluate_small_results()
        # A gather that is smaller than its source is listed in place of its load.
        evaluate(readers_of(layout, pointer))
        if loads := readers_of(layout, pointer):
            _point_at_copies(loads, storage)
            cuts.pending_arrays.limit_memory(loads[0].device)
    wait_for_readers(storage)


def _point_at_copies(nodes: list[Node], storage: Storage) -> None:
    """Make one copy of all the bytes that the loads span, or one for each if that is less."""
    with lock:
        loads = [
            (node, node.kind, node.pointer[1])
            for node in nodes
            if isinstance(node.kind, Load) and node.pointer and node.pointer[0] is storage
        ]
        for node, kind, offset in loads:
            stop_reusing(node, kind, (storage, offset))
    if not loads:
        return
    device = nodes[0].device
    # Keeping the offsets' alignment keeps the loads' kinds true.
    start = min(offset + kind.extent[0] for _, kind, offset in loads) // ALIGNMENT * ALIGNMENT
    stop = max(offset + kind.extent[1] for _, kind, offset in loads)
    unrepeated = [
        tuple(n if step else 1 for n, step in zip(kind.shape, kind.strides, strict=True))
        for _, kind, _ in loads
    ]
    each_alone = (
        prod(shape) * x.dtype.itemsize for shape, (x, *_) in zip(unrepeated, loads, strict=True)
    )
    if stop - start <= sum(each_alone):
        # Integers keep every bit, whichever dtypes view the memory.
        unit = np.dtype(f"u{min(8, *(node.dtype.itemsize for node in nodes))}")
        span = load_kind(unit, (-(-(stop - start) // unit.itemsize),), (1,))
        shared = copied(unlisted_load(span, (storage, start), device))
        for node, kind, offset in loads:
            _move(node, storage, (shared, offset - start), kind)
        return
    for (node, kind, offset), shape in zip(loads, unrepeated, strict=True):
        once = load_kind(kind.dtype, shape, kind.strides, kind.aligned)
        own = copied(unlisted_load(once, (storage, offset), device))
        pairs = zip(concrete_strides(shape), kind.strides, strict=True)
        strides = tuple(new if old else 0 for new, old in pairs)
        _move(node, storage, (own, 0), load_kind(kind.dtype, kind.shape, strides))


def _move(node: Node, source: Storage, target: Pointer, kind: Load) -> None:
    # If another thread has moved the load meanwhile, this copy may show that thread's write.
    with lock:
        if node.pointer and node.pointer[0] is source:
            become_load(node, target, kind)


def copied(node: Node) -> Storage:
    """Return new memory with a node's values."""
    result = copy(node)
    evaluate([result])
    assert result.pointer is not None
    return result.pointer[0]
