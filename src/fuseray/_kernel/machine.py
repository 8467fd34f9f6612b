"""How groups and parallel loops run. This is the CPU's way, which is their plain meaning.

    for chunk in groups(n, 1024):         while (group := next task) < ceil(n / 1024):
        for i in parallel(chunk):    ->       for i in range(chunk.start, chunk.stop):
            body(i)                               body(i)

`GpuMachine` overrides what needs threads and barriers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from .._codegen.ir import I32, I64, Builder, DType, Value, Variable

Combine: TypeAlias = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]

_STACK_BYTES = 256 << 10


@dataclass(frozen=True, eq=False)
class Items:
    """The int64 numbers `start + position * step` for positions below `count`."""

    start: Value
    count: Value
    step: int = 1
    bound: int | None = None
    """What the count is known not to pass."""


class Machine:
    """Runs each group as a task on one thread, and leaves its loops for LLVM to vectorise."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        builder.is_scalar_code = not builder.target.is_gpu
        self.zero = builder.constant(0, I32)
        self.is_reading = False
        """Whether the group has read memory outside a parallel loop since its last barrier."""
        self.barriers = 0
        """How many have been emitted."""
        self.reserved = {"private": 0, "shared": 0}

    def reserve(self, space: str, length: int, dtype: DType) -> Value:
        self.reserved["private"] += length * dtype.itemsize
        if self.reserved["private"] > _STACK_BYTES:
            raise ValueError(f"the kernel's own arrays take more than {_STACK_BYTES >> 10} KiB")
        return self.builder.declare("private", dtype, length)

    def reserve_private(self, items: Items, dtype: DType) -> Value:
        assert items.bound is not None
        return self.reserve("private", items.bound, dtype)

    @contextmanager
    def each_group(self, count: Value) -> Iterator[Value]:
        builder = self.builder
        with builder.loop():
            group = builder.effect("next_task", I64, attr=builder.slot_of("claimed"))
            builder.leave_unless(group < count)
            yield group

    def parallel(self, items: Items, body: Callable[[Value, Value], None]) -> None:
        """Call `body` with an item's position and the index of its element in private arrays."""
        with self.builder.count(items.count.like(0), items.count) as position:
            body(position, position)

    def finish_reads(self) -> None:
        """Wait until all of the group has done its reading."""

    def once(self, action: Callable[[], Value | None]) -> Value | None:
        """Do something with a side effect once for the group, and give all of it the result."""
        return action()

    def needs_atomics(self, pointer: Value) -> bool:
        """Tell whether another thread may touch this memory at the same time."""
        return pointer.op == "pointer"

    def read(self, arrays: Sequence[Value], index: Value) -> list[Value]:
        return [self.builder.load(array, index, array.dtype) for array in arrays]

    def write(self, arrays: Sequence[Value], index: Value, parts: Sequence[Value]) -> None:
        for array, part in zip(arrays, parts, strict=True):
            self.builder.store(array, index, part)

    def scan(
        self, items: Items, arrays: Sequence[Value], combine: Combine, keep: bool
    ) -> list[Value]:
        """Combine private elements in order and return the total; with `keep`, store each step."""
        running = VariableTuple(self.read(arrays, self.zero))
        with self.builder.count(items.count.like(1), items.count) as position:
            running.set(combine(running.get(), self.read(arrays, position)))
            if keep:
                self.write(arrays, position, running.get())
        return running.get()

    def rank(self, items: Items, digits: Value, ranks: Value, starts: Value, base: int) -> None:
        builder, zero = self.builder, self.zero
        cursors = self.reserve("private", base, I32)

        def advance(position: Value) -> Value:
            digit = builder.load(digits, position, digits.dtype).to(I32) & (base - 1)
            before = builder.load(cursors, digit, I32)
            builder.store(cursors, digit, before + 1)
            return before

        with builder.count(zero, base) as digit:
            builder.store(cursors, digit, zero)
        with builder.count(zero, items.count.to(I32)) as position:
            advance(position)
        total = Variable(zero)
        with builder.count(zero, base) as digit:
            before = total.get()
            total.set(before + builder.load(cursors, digit, I32))
            builder.store(cursors, digit, before)
            builder.store(starts, digit, before.to(starts.dtype))
        with builder.count(zero, items.count.to(I32)) as position:
            builder.store(ranks, position, advance(position).to(ranks.dtype))


class VariableTuple:
    """Several variables that are read and set together."""

    def __init__(self, parts: Sequence[Value]) -> None:
        self.variables = [Variable(part) for part in parts]

    def get(self) -> list[Value]:
        return [variable.get() for variable in self.variables]

    def set(self, parts: Sequence[Value]) -> None:
        for variable, part in zip(self.variables, parts, strict=True):
            variable.set(part)
