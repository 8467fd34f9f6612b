"""Give an array, or the part of one that a view shows, new values.

| The write | What happens |
|---|---|
| is to a whole array | the array gets a new node |
| is one step of a large stencil | the array gets a pending `BoxUpdate`, so that steps can fuse |
| is to most of an array whose old values are still needed | that update runs, into new memory |
| differs from item to item under vmap | the array gets a pending `Update` |
| is any other, or to memory that a view or another library looks at | it runs at once, in place |
"""

from __future__ import annotations

import threading

from .._execute import cuts
from .._execute.evaluate import evaluate, wait_for_readers
from .._execute.in_place import move_readers, readers_of, store
from .._graph.kinds.elementwise import apply, cast, copy
from .._graph.kinds.loads import Load, load_kind, unlisted_load
from .._graph.kinds.updates import BoxUpdate, Update
from .._graph.node import AT_ONCE, LARGE, PER_BATCH, Node, lock, make
from .._graph.ops import OPS
from .._graph.typed_ops import resolve
from .._runtime.pool import Storage
from . import cells, memory
from .core import Array
from .stencil_writes import as_stencil_step, box_update, is_in_a_stencil, large_box


def assign(target: Array, value: Node, mask: Node | None = None) -> None:
    """Give the target the values of a node of its size, or those where a mask is true."""
    memory.check_writeable(target)
    base, layout, offset = memory.layout_of(target)
    if not target._device.has_float64:
        cells.require_dtypes(value)
        target._device.require(target._dtype)
    if not value.size:
        return
    deepest = max(value.depth, mask.depth if mask else 0)
    if deepest >= PER_BATCH or ((old := base._node) and old.depth >= PER_BATCH):
        _record(target, value, mask)
        return
    old = None
    if deepest >= AT_ONCE:
        # Two arrays may share one piece of foreign memory, and then neither knows the other.
        value, mask = copy(value), mask and copy(mask)
        evaluate([value, mask] if mask else [value])
    is_whole = _is_whole(base, layout)
    if is_whole and base._host is None and _replace(base, value, mask):
        return
    value = cast(value, target._dtype)
    box = step = None
    if not (mask or is_whole):
        box = large_box(target, layout.size)
        step = as_stencil_step(target, box, value)
    if step and _replace(base, value, None, step):
        return
    lease = memory.claim(base)
    if mask and lease.storage.readers and mask.is_held():
        # A mask often follows from the target, and is far smaller than a copy of that.
        evaluate([mask])
    is_read = bool(lease.storage.readers and readers_of(layout, (lease.storage, offset)))
    if is_read and box:
        del lease
        if _replace_at_once(base, value, box):
            return
        lease = memory.claim(base)
    elif is_read and value.size < LARGE:
        # Most often the value is the only reader, as in `a[i] = a[i] / 2`, so none has to move.
        evaluate([value])
    pointer = lease.storage, offset
    if is_read:
        move_readers(layout, pointer)
    else:
        wait_for_readers(lease.storage)
    if mask and layout.is_dense and _may_rewrite(target, lease.storage):
        value, mask = _blend(mask, value, unlisted_load(layout, pointer, target._device)), None
    store(layout, pointer, value, mask)


def _may_rewrite(target: Array, storage: Storage) -> bool:
    """Tell whether a masked write should store the old values too, and so spare a CPU its branches.

    That would undo what another thread or process writes to them meanwhile.
    """
    is_alone = threading.active_count() == 1 and not storage.shares
    return is_alone and not target._device.is_gpu and target._base_or_self()._host is None


def read_to_overwrite(target: Array) -> Node:
    """Return an array's value for `target += ...`, which reads each element just in time."""
    base, layout, _ = memory.layout_of(target)
    if (
        base._host is not None
        or ((node := base._node) and node.depth >= PER_BATCH)
        or _is_whole(base, layout)
        or (is_in_a_stencil(base) and large_box(target, layout.size))
    ):
        return cells.read(target)
    cells.compute_now([base])
    return cells.read_unlisted(target)


def _is_whole(base: Array, layout: Load) -> bool:
    return layout.is_dense and layout.dtype == base._dtype and layout.size == base.size


def _replace(base: Array, value: Node, mask: Node | None, box: BoxUpdate | None = None) -> bool:
    """Give a base a new node, unless it has to stay in its memory."""
    # Under the lock, no other thread's write can fall between the old value and the new.
    with lock:
        if not memory.may_move(base):
            return False
        node = _updated(memory.node_of(base), value, mask, box)
        cells.hold(base, node)
    cells.limit_pending(node)
    return True


def _replace_at_once(base: Array, value: Node, box: BoxUpdate) -> bool:
    """Like `_replace`, but compute the new value first, so that a failure changes nothing."""
    with lock:
        if not memory.may_move(base):
            return False
        node = box_update(box, old := memory.node_of(base), value)
    evaluate([node])
    with lock:
        if is_unchanged := base._node is old and memory.may_move(base):
            cells.hold(base, node)
    cuts.pending_arrays.limit_memory(node.device)
    return is_unchanged


def _updated(old: Node, value: Node, mask: Node | None, box: BoxUpdate | None) -> Node:
    if box:
        return box_update(box, old, value)
    if mask is None:
        return copy(value, old.dtype)
    return _blend(mask, cast(value, old.dtype), old)


def _blend(mask: Node, new: Node, old: Node) -> Node:
    return apply(resolve(OPS["where"], (mask.dtype, old.dtype, old.dtype)), mask, new, old)


def _record(target: Array, value: Node, mask: Node | None) -> None:
    base, strides, offset, _ = target._window()
    with lock:
        old = memory.node_to_replace(base)
        if _is_whole(base, load_kind(target._dtype, target._shape, strides)):
            node = _updated(old, value, mask, None)
        else:
            kind = Update(target._dtype, target._shape, strides, offset)
            node = make(kind, old, cast(value, target._dtype), *([mask] if mask else []))
        cells.hold(base, node)
        cells.outdate_overlaps(base)
    cells.limit_pending(node)


def take_over(base: Array, result: Array) -> None:
    """Under a transform, give a base the value of a new array that is then dropped."""
    with lock:
        memory.node_to_replace(base)
        cells.hold(base, memory.node_of(result))
        cells.outdate_overlaps(base)
