"""Kernels in a region whose arrays are on a GPU.

    b[1:] = a[1:] - a[:-1]          grid of n - 1 threads: b[1 + k] = a[1 + k] - a[k]
    if b[0] > limit: ...     ->     if fetch(b[0]) > limit: ...

The CPU still runs the loops, branches and scalars, and does not wait for a kernel. While tracing,
a kernel is a block in its place and a fetch is a load. `kernel_lowering.py` makes calls of both.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...._codegen.ir import BOOL, I32, I64, U8, U32, Block, DType, Value
from ..native import layout
from . import memory
from .machine import GPU, Grid, Machine
from .sizes import LONGEST, Index, highest
from .values import Array, Data, Lane, NotOnGpuError, Shape, whole

_FUEL = 20_000
"""A launch or a wait takes the CPU about as long as this many operations."""
_ALIGNMENT = 16


def is_on_host(m: Machine) -> bool:
    """Tell whether arrays are out of the present code's reach."""
    return m.gpu is not None and not m.is_in_kernel


def is_needed(m: Machine) -> bool:
    """Tell whether an operation on arrays has to start with `threads`."""
    return is_on_host(m) or (m.kernel is not None and m.kernel.is_in_step)


def words_of_gpu(m: Machine) -> Value:
    return m.word(m.entry(0, GPU), layout.DATA)


def open_arena(m: Machine, otherwise: Block) -> None:
    """Allocate the memory for scalars and partial results. Its size is known at the end."""
    scratch = m.word(words_of_gpu(m), layout.SCRATCH_TYPE)
    m.builder.store(m.words, m.integer(layout.SCRATCH), scratch)
    size = m.builder.effect("constant", I64, attr=_ALIGNMENT)
    owner = m.run("allocate", m.new_slot(), m.object(U8), 1, m.scratch([size, m.integer(1)]), size)
    m.builder.guard(owner.ne(0), otherwise)
    # As an effect, the address stays even if only the lowering uses it.
    m.arena = m.builder.effect("bitcast", I64, (m.word(owner, layout.DATA),)), size
    with m.builder.handler() as m.driver_failure:
        m.guard_to(m.out_of_memory, m.builder.constant(False, BOOL))


def in_arena(m: Machine, dtype: DType, shape: tuple[int, ...] = ()) -> Array:
    """Return memory that the program never sees, and that only this place in the code writes."""
    start, size = m.arena
    data = Data(dtype, shape, tuple(range(len(shape))), born=next(m.clock))
    if m.is_in_kernel:
        data.memory = memory.allocate(m, data)
        return whole(data)
    data.strides = memory.dense_strides(m, shape, data.order)
    data.memory = m.builder.memory_at(start + size.attr)
    size.attr += -(-math.prod(shape) * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
    m.arena_memory.add(data.memory)
    return whole(data)


def _spend_fuel(m: Machine) -> None:
    if m.loops:
        m.fuel.set(m.fuel.get() - _FUEL)
        m.loops[-1].has_loops = True


@contextmanager
def threads(m: Machine, count: Index) -> Iterator[Value]:
    """Open a block for so many threads, and yield each one's number. There may be spare ones."""
    with (_new_kernel if is_on_host(m) else _in_the_group)(m, count) as number:
        yield number


@contextmanager
def _in_the_group(m: Machine, count: Index) -> Iterator[Value]:
    """The threads of a group have been running the same scalar code. Now they share a loop."""
    assert m.gpu is not None and m.kernel is not None
    builder, size, grid = m.builder, m.gpu.group_size, m.kernel
    dtype = U32 if m.knows(2**31 - count) else I64
    builder.effect("barrier", BOOL)
    with builder.count(builder.constant(0, dtype), m.integer(count).to(dtype), size) as first:
        grid.is_in_step = False
        yield first + builder.effect("item_id", I32).to(dtype)
        grid.is_in_step = True
    builder.effect("barrier", BOOL)


@contextmanager
def _new_kernel(m: Machine, count: Index) -> Iterator[Value]:
    assert m.gpu is not None
    builder, size, repeats = m.builder, m.gpu.group_size, m.repeats
    groups = m.divided(count + (size - 1), size)
    # The ordinary form of a loop may have no turns left.
    is_dead = any(loop.is_shared and not loop.turns for loop in m.loops)
    with builder.nested("discarded" if is_dead else "grid", (m.integer(groups),)) as block:
        block.is_loop = True  # What is the same for all threads is left to the CPU.
        group, item = (builder.effect(op, I32) for op in ("group_id", "item_id"))
        m.grids[block] = grid = Grid(block, group, highest(groups), repeats)
        outer, m.kernel = m.kernel, grid
        # A GPU divides short integers far more quickly.
        dtype = U32 if m.knows(2**31 - count) else I64
        try:
            yield group.to(dtype) * size + item.to(dtype)
        finally:
            m.kernel = outer
    _spend_fuel(m)


def coordinates(m: Machine, number: Value, shape: Shape, axes: Sequence[int]) -> list[Lane]:
    """Return the index of an element by its number. Of the axes, the last is the fastest."""
    index = [Lane(0)] * len(shape)
    for axis in reversed(axes):
        at = number
        if axis != axes[0]:
            length = m.integer(m.larger(shape[axis], 1)).to(number.dtype)
            number = number / length
            at -= number * length
        index[axis] = Lane(m.atom(at.to(I64), 0, LONGEST))
    return index


@contextmanager
def each_element(m: Machine, shape: Shape = (), axes: Sequence[int] = ()) -> Iterator[list[Lane]]:
    """Open a kernel with a thread for each index along some axes."""
    count = m.times(*(shape[axis] for axis in axes))
    with threads(m, count) as number, m.builder.when(number < m.integer(count).to(number.dtype)):
        yield coordinates(m, number, shape, axes)


def check_single_access(m: Machine) -> None:
    """Elements may be reached one by one in the user's loops, but not in an array operation's."""
    if m.is_in_kernel:
        return
    innermost = next((each for each in reversed(m.builder.blocks) if each.is_loop), None)
    if innermost and not any(innermost in (loop.block, loop.body) for loop in m.loops):
        raise NotOnGpuError("an operation takes its elements in order")


def note_fetches(m: Machine, loads: Sequence[Value]) -> None:
    """Note that the CPU's code has these loads from the GPU's memory."""
    check_single_access(m)
    m.fetches.update(dict.fromkeys(loads, m.repeats))
    _spend_fuel(m)
