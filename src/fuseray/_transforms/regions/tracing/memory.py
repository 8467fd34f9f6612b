"""Where the elements of arrays lie, and room for new ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from ...._codegen.ir import I64, Value
from ..native import layout
from ..native.records import NOT_ON_GPU
from .machine import Machine, TraceAgainError
from .sizes import LONGEST, Index, depth_of, highest
from .values import Array, Data, NotOnGpuError, Shape

MOST_STACK_BYTES = 512
_MOST_SHARED_BYTES, _MOST_FRAME_BYTES, _MOST_THREAD_BYTES = 32 << 10, 96 << 10, 2 << 10


def dense_strides(m: Machine, shape: Shape, order: Sequence[int]) -> Shape:
    strides: list[Index] = [0] * len(shape)
    step: Index = 1
    for axis in reversed(order):
        strides[axis], step = step, m.times(step, shape[axis])
    return tuple(strides)


def strides_of(array: Array) -> Shape:
    strides = array.data.strides
    return tuple(0 if axis is None else strides[axis] * step for axis, step in array.axes)


def offset(m: Machine, array: Array) -> Index:
    """Return how many elements lie between the data's first and the array's."""
    return sum(map(m.times, array.origin, array.data.strides))


def ranks_of(array: Array) -> list[int | None]:
    """For each axis, how fast it is in memory among the others; None if it does not move."""
    return [
        None if axis is None or length == 1 else array.data.order.index(axis)
        for (axis, _), length in zip(array.axes, array.shape, strict=True)
    ]


def is_broadcast(array: Array) -> bool:
    pairs = zip(array.axes, array.shape, strict=True)
    return any(axis is None and length != 1 for (axis, _), length in pairs)


def common_order(arrays: Sequence[Array], rank: int) -> tuple[int, ...]:
    """Return the order that NumPy gives a result: its operands', or C's where they disagree."""
    ranks = list(map(ranks_of, arrays))
    fastest_first = list(reversed(range(rank)))
    for at in range(1, rank):
        axis, place = fastest_first[at], at
        for earlier in reversed(range(at)):
            pairs = [(each[axis], each[fastest_first[earlier]]) for each in ranks]
            is_faster = [a > b for a, b in pairs if a is not None and b is not None]
            if not all(is_faster):
                break
            place = earlier if is_faster else place
        fastest_first.insert(place, fastest_first.pop(at))
    return tuple(reversed(fastest_first))


def is_in_c_order(array: Array) -> bool:
    return common_order([array], array.ndim) == tuple(range(array.ndim))


def is_dense(m: Machine, array: Array, order: Sequence[int]) -> bool:
    """Tell whether an array in memory is known to have no gaps, with its axes in some order."""
    pairs = zip(strides_of(array), dense_strides(m, array.shape, order), array.shape, strict=True)
    return all(own == dense or length == 1 for own, dense, length in pairs)


def axes_block(m: Machine, shape: Shape, strides: Shape, itemsize: int) -> Value:
    return m.scratch(map(m.integer, (*shape, *(stride * itemsize for stride in strides))))


def allocate_object(m: Machine, data: Data, slot: int) -> Value:
    size = data.dtype.itemsize
    axes = axes_block(m, data.shape, data.strides, size)
    count = m.times(*data.shape, size)
    return m.run("allocate", slot, m.object(data.dtype), len(data.shape), axes, count)


def _fits_the_stack(m: Machine, size: int) -> bool:
    """Other cores cannot make NumPy's arrays, so a turn that they run keeps larger ones there too.

    A pass that only looks for hints tries that, to learn whether the loop could then be shared.
    """
    if m.gpu:
        room = m.kernel.shared_bytes if m.kernel else 0
        return m.is_in_kernel and size <= (_MOST_THREAD_BYTES if room is None else room)
    if size <= MOST_STACK_BYTES or size > _MOST_SHARED_BYTES or not m.loops:
        return size <= MOST_STACK_BYTES
    if any(loop.is_shared for loop in m.loops):
        return True
    taken = sum(
        8 * each.attr for each in m.builder.blocks[0].code if each.op == "private" and each.attr
    )
    return m.is_void and taken + size <= _MOST_FRAME_BYTES


def _with_room_to_spare(m: Machine, data: Data) -> Data:
    """A GPU's memory is slow to get, so arrays whose sizes change take turns with a few sizes."""
    count = m.integer(m.times(*data.shape))
    for shift in (1, 2, 4, 8, 16, 32):
        count |= count >> shift
    return Data(data.dtype, (m.atom(count, 0, 2 * LONGEST),), (0,), strides=(1,))


def allocate(m: Machine, data: Data) -> Value:
    """Return memory for new data. A few elements go on the stack, and from there to registers."""
    data.strides = dense_strides(m, data.shape, data.order)
    most = math.prod(max(highest(length), 0) for length in data.shape) * data.dtype.itemsize
    is_fixed = all(isinstance(length, int) for length in data.shape)
    is_small = is_fixed and _fits_the_stack(m, most) and ("heap", data.origin) not in m.hints
    if is_small and not m.pipeline:
        words = max(-(-most // 8), 1)
        if m.kernel and m.kernel.shared_bytes is not None:
            m.kernel.shared_bytes -= 8 * words
            return m.builder.declare("shared", I64, words)
        return m.builder.declare("private", I64, words)
    if is_fixed and most > LONGEST:
        m.require(-1, "an array is too large")
    if m.kernel and m.is_in_kernel:
        m.hint(("no kernel", m.kernel.loop, m.kernel.shared_bytes is not None))
        raise TraceAgainError
    if m.gpu and np.dtype(data.dtype.str).char != data.dtype.char:
        raise NotOnGpuError(f"it makes an array of {data.dtype.type.__name__}")
    m.note_call(only_allocates=True)
    with m.pipeline.outside(data) if m.pipeline else nullcontext():
        if m.gpu and m.loops and max(map(depth_of, (0, *data.shape))) >= m.loops[0].block.depth:
            data.owner = allocate_object(m, _with_room_to_spare(m, data), m.new_slot(data))
        else:
            data.owner = data.handle = allocate_object(m, data, m.new_slot(data))
        # A program with NumPy's arrays may well have room for them on the CPU.
        lesson = NOT_ON_GPU if m.gpu and m.copies else None
        if lesson and not m.checkpoint:
            held = (each for each, _, block in m.held if type(each) is Data and block.is_open)
            m.needs.append([m.times(*each.shape, each.dtype.itemsize) for each in held])
        m.guard_to(m.checkpoint or m.out_of_memory, data.owner.ne(0), lesson)
        return m.builder.memory_at(m.word(data.owner, layout.DATA))


def address_range(m: Machine, data: Data) -> tuple[Index, Index]:
    """Return the first byte of the data in memory, and the one after its last."""
    assert data.memory is not None
    start = end = m.atom(m.builder.address_of(data.memory), 0, 2**57, data.address_example)
    for length, stride in zip(data.shape, data.strides, strict=True):
        span = m.times(length - 1, stride, data.dtype.itemsize)
        start, end = start + m.smaller(span, 0), end + m.larger(span, 0)
    return start, end + data.dtype.itemsize
