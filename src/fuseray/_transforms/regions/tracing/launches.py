"""Kernels in a region whose arrays are on a GPU.

    b[1:] = a[1:] - a[:-1]          launch(n - 1 threads, a, b, n)
    if b[0] > limit: ...     ->     if fetch(b[0]) > limit: ...

The CPU still runs the loops, branches and scalars, and does not wait for a kernel. A kernel is
traced in its place like any block, and then cut out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...._codegen.ir import BOOL, I32, I64, U32, U64, Value
from ...._codegen.outlining import outline
from ...._codegen.render.program import render
from ..native import layout
from ..native.records import Kernel
from . import estimates
from .machine import GPU, LAUNCHER, Machine, OpenKernel
from .sizes import LONGEST, Index
from .values import Data, Lane, NotOnGpuError, Shape

_MOST_ARGUMENT_BYTES = 1024
_FUEL = 20_000
"""A launch takes the CPU about as long as this many operations."""


def is_needed(m: Machine) -> bool:
    """Tell whether arrays are out of the present code's reach."""
    return m.gpu is not None and not m.is_in_kernel


def words_of_gpu(m: Machine) -> Value:
    return m.word(m.entry(0, GPU), layout.DATA)


def _call_driver(m: Machine, name: str, *args: Value) -> None:
    """OpenCL is reached through Python."""
    assert m.gpu is not None
    if m.gpu.language == "cuda":
        succeeded = m.run(name, words_of_gpu(m), *args).eq(0)
    else:
        succeeded = m.run("call_method", m.entry(0, LAUNCHER), m.object(name), *args).ne(0)
    m.guard_to(m.out_of_memory, succeeded)
    if m.loops:
        m.fuel.set(m.fuel.get() - _FUEL)
        m.loops[-1].has_loops = True


def _as_word(value: Value) -> Value:
    if value.op == "memory":
        return value.args[0]
    return (value if value.dtype == BOOL else value.bits()).to(U64).view(I64)


@contextmanager
def threads(m: Machine, count: Index) -> Iterator[Value]:
    """Open a kernel, and yield each thread's number. The last group may have spare threads."""
    builder, target = m.builder, m.gpu
    assert target is not None
    size = target.group_size
    estimates.charge(m, estimates.LAUNCH)
    with builder.discarded() as block:
        block.is_loop = True  # What is the same for all threads is left to the CPU.
        outer, m.kernel = m.kernel, (kernel := OpenKernel(block))
        # A GPU divides short integers far more quickly.
        dtype = U32 if m.knows(2**31 - count) else I64
        group, item = (builder.effect(op, I32).to(dtype) for op in ("group_id", "item_id"))
        try:
            yield group * size + item
        finally:
            m.kernel = outer
    # The ordinary form of a loop may have no turns left.
    if m.has_new_hints or m.is_void or any(e.is_shared and not e.turns for e in m.loops):
        return
    outlined = outline(block, target, kernel.arrays)
    program = outlined and render(outlined.builder)
    if not outlined or not program or program.argument_bytes > _MOST_ARGUMENT_BYTES:
        raise NotOnGpuError("a loop uses Python's objects")
    words = list(map(_as_word, (*outlined.pointers, *outlined.numbers)))
    made = Kernel(program.source, len(outlined.pointers), outlined.builder.fixed_slots)
    m.kernels += [] if made in m.kernels else [made]
    groups = m.integer(m.divided(count + (size - 1), size))
    _call_driver(m, "launch", m.integer(m.kernels.index(made)), groups, m.scratch(words))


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
    innermost = next((each for each in reversed(m.builder.blocks) if each.is_loop), None)
    if innermost and not any(innermost in (loop.block, loop.body) for loop in m.loops):
        raise NotOnGpuError("an operation takes its elements in order")


def fetch(m: Machine, data: Data, at: Index) -> Value:
    """Wait for the GPU, and copy an element to the stack. Return that memory."""
    assert data.memory is not None
    check_single_access(m)
    estimates.charge(m, estimates.WAIT)
    size, copy = data.dtype.itemsize, m.builder.declare("private", I64, 2)
    address = m.builder.address_of(data.memory) + m.integer(at * size)
    _call_driver(m, "fetch", m.builder.address_of(copy), address, m.integer(size))
    return copy
