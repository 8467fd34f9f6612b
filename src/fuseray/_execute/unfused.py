"""Run the nodes that cannot be part of a fused kernel: updates in place, calls, and views of bytes.

Outside a transform these run as soon as they are recorded. Under `vmap` they wait in the graph
until they have been batched, and then run here in the program's order.
"""

from __future__ import annotations

from typing import Any

from .._graph.kinds.calls import Call, Result, Returned
from .._graph.kinds.loads import ALIGNMENT, become_load, load_kind, unlisted_load
from .._graph.kinds.moves import Reinterpret
from .._graph.kinds.updates import Update
from .._graph.layout import Shape, reshaped_strides
from .._graph.node import PER_BATCH, Node, ancestry, lock
from .._runtime.base import Buffer
from .._runtime.pool import Storage
from .evaluate import dense_pointer, evaluate
from .in_place import copied, move_readers, store


def run_unfused(root: Node) -> None:
    """Run those that a node depends on, so that all the rest of its graph fuses."""
    due = [node for node in ancestry([root]) if not node.kind.fuses and node.depth < PER_BATCH]
    due.reverse()
    while due:
        node = due.pop()
        match node.kind:
            case Update(dtype, shape, strides, offset):
                evaluate(node.args[1:])
                layout = load_kind(dtype, shape, strides, not offset % ALIGNMENT)
                storage = _memory_to_change(node, 0)
                store(layout, (storage, offset), *node.args[1:])
                _finish(node, (storage, 0))
            case Call() as call:
                _run_call(node, call)
            case Result(number):
                _finish(node, node.args[0].args[number].pointer)
            case Reinterpret():
                _finish(node, dense_pointer(node.args[0]))


def _finish(node: Node, pointer: Any) -> None:
    with lock:
        kind = load_kind(node.dtype, (node.size,), (1,), not pointer[1] % ALIGNMENT)
        become_load(node, pointer, kind)


def _memory_to_change(node: Node, at: int) -> Storage:
    """Return the memory of an operand if nothing needs its old value, and else a copy of it."""
    evaluate([old := node.args[at]])
    assert old.pointer is not None
    whole, (storage, offset) = load_kind(old.dtype, (old.size,), (1,)), old.pointer
    if old.kind is not whole or offset or old.is_held() or (storage.lease and storage.lease()):
        storage = copied(old)
    node.args = (
        *node.args[:at],
        unlisted_load(whole, (storage, 0), node.device),
        *node.args[at + 1 :],
    )
    # If the old node outlives this name, something else reads it, and it is moved to a copy.
    del old
    move_readers(whole, (storage, 0))
    return storage


def _run_call(node: Node, call: Call) -> None:
    evaluate(node.args)
    for at in range(call.outputs):
        _memory_to_change(node, at)
    buffers = []
    for at, dtype, shape, strides, offset in call.arguments:
        operand: Any = node.args[at]
        if strides is None:
            buffers.append(buffer_of(operand, shape))
        else:
            buffers.append(Buffer(operand.pointer[0], offset, shape, strides, dtype))
    call.routine(node.device, buffers, call.batch_axes)
    node.kind, node.args = Returned(), node.args[: call.outputs]


def buffer_of(load: Any, shape: Shape) -> Buffer:
    """Return where a load's elements are, as an array of a shape that its layout allows."""
    strides = reshaped_strides(load.kind.shape, load.kind.strides, shape)
    assert strides is not None
    return Buffer(load.pointer[0], load.pointer[1], shape, strides, load.dtype)
