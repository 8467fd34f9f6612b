"""The state of one kernel's translation that outlives any single function in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from .._codegen.ir import Builder, DType, Value, greatest, least
from .assumptions import Assumptions
from .faults import Faults
from .machine import Items, Machine
from .machine_gpu import GpuMachine
from .values import MutableLocal, Numbers, Typed, python_int

_SHORT_LOOP = 1 << 16
"""A loop with a constant bound up to this runs to its end even after a fault."""


@dataclass(frozen=True)
class Item:
    """The turn of a parallel loop that is being translated."""

    items: Items
    index: Typed
    place: Value
    """Where its elements are in private arrays."""


@dataclass(frozen=True)
class Span:
    """A range, or a group's chunk."""

    items: Items
    start: Any
    stop: Any
    index: Typed | None = None
    batch: Typed | None = None
    description = "a range"


class Context:
    def __init__(self, builder: Builder, checked: bool) -> None:
        self.builder, self.checked = builder, checked
        self.numbers = Numbers(builder, self._fail_if if checked else None)
        self.machine = (GpuMachine if builder.target.is_gpu else Machine)(builder)
        self.item: Item | None = None
        self.group_count: Value | None = None
        self.in_group = False
        self.batch_shape: tuple[Typed, ...] = ()
        self.batch_item: list[Value] = []
        """Under `vmap`, the place in the batch that a group works on."""
        self.calls: list[Any] = []
        """The functions being translated, outermost first."""
        self.is_divergent = False
        """Whether only some of a group's threads run this code, although it is in no item."""
        self.faults = Faults(builder, self.machine) if checked else None
        self.assumptions = Assumptions()
        self.describe_place: Callable[[str], str] = str

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """Translate code only to learn the types of its results."""
        reading, reserved = self.machine.is_reading, dict(self.machine.reserved)
        with self.builder.discarded():
            yield
        self.machine.is_reading, self.machine.reserved = reading, reserved

    @contextmanager
    def as_pure_function(self) -> Iterator[None]:
        """Translate code that only some threads run, so it may not act for the group."""
        reading, self.in_group, self.is_divergent = self.machine.is_reading, False, True
        yield
        self.machine.is_reading, self.in_group, self.is_divergent = reading, True, False

    @contextmanager
    def ending_after_fault(
        self, bound: int | None = None, may_wait: bool = False
    ) -> Iterator[None]:
        """Go around a loop's body, and leave the loop after it if a check has failed.

        `bound` limits the loop's turns. With `may_wait`, only the data decide when it ends.
        """
        faults = self.faults
        before = faults.emitted if faults else 0
        yield
        if faults is None or (bound is not None and bound <= _SHORT_LOOP):
            return
        if self.builder.target.is_gpu and self.item is None and not self.is_divergent:
            self.finish_reads()
            faults.leave_if_any_failed(together=True)
            return
        if may_wait or faults.emitted > before:
            faults.leave_if_this_thread_failed()
        if may_wait:
            faults.leave_if_any_failed(together=False)

    @contextmanager
    def each_group(self, count: Value) -> Iterator[Value]:
        with self.machine.each_group(count) as group:
            # A GPU starts a block for each group if it knows their number, so it has no loop.
            is_looped = self.builder.blocks[-1].is_loop
            with self.ending_after_fault() if is_looped else nullcontext():
                yield group

    def change(self, action: Callable[[], Any]) -> Any:
        """Do something to memory: for each item in a parallel loop, else once for the group."""
        if self.item is not None:
            return action()
        if not self.in_group:
            raise SyntaxError(
                "arrays can only be changed in the loop over groups, and not while combining"
            )
        return self.machine.once(action)

    def finish_reads(self) -> None:
        """Before control flow that the whole group follows, let its reads of memory end."""
        if self.item is None and self.in_group:
            self.machine.finish_reads()

    def within_bounds(
        self,
        array: str,
        indices: Sequence[tuple[Value, Value]],
        dtype: DType,
        action: Callable[[], Any],
    ) -> Any:
        """Run `action` if each index is below its length, or report the first and give zero."""
        if not self.checked:
            return action()
        builder = self.builder
        result = MutableLocal(self.numbers, self.numbers.cast(0, dtype), array)
        result.set(self.numbers.cast(0, dtype))
        with builder.scope() as attempt:
            for axis, (index, length) in enumerate(indices):
                message = f"index \0 is out of bounds for axis {axis} of {array} with size \0"
                with builder.when(index.bits() >= length.bits()):
                    self._report(IndexError, message, index, length)
                    builder.jump_past(attempt)
            value = action()
            if value is not None:
                result.set(value)
        return None if value is None else result.get()

    def _fail_if(self, fault: Value, error: type[Exception], message: str, value: Value) -> None:
        with self.builder.when(fault):
            self._report(error, message, value)

    def _report(self, error: type[Exception], message: str, *values: Value) -> None:
        assert self.faults is not None
        self.faults.report(error, self.describe_place(message), *values)

    def span(self, start: Any, stop: Any, step: Any) -> Span:
        if type(step) is not int or not step:
            raise TypeError("the step of a range in a kernel is a constant integer other than zero")
        first = self.numbers.index(start)
        if not isinstance(start, Typed) and not isinstance(stop, Typed):
            bound = len(range(start, stop, step))
            return Span(Items(first, first.like(bound), step, bound), start, stop)
        distance = (
            self.numbers.index(stop) - first if step > 0 else first - self.numbers.index(stop)
        )
        count = distance if abs(step) == 1 else (distance + (abs(step) - 1)) / abs(step)
        return Span(Items(first, count, step), start, stop)

    def within_item(self, group: Value, per_item: Value) -> Value:
        """Find the item of a batch that a group works on, and return its number in that item."""
        for length in (per_item, *(each.value for each in self.batch_shape[:0:-1])):
            rest = group / greatest(length, 1)
            self.batch_item.insert(0, group - rest * length)
            group = rest
        self.batch_item.insert(0, group)
        return self.batch_item.pop()

    def chunk(self, group: Value, length: Value, size: Any, chunks: Value, batched: bool) -> Span:
        batch = group / chunks if batched else group.like(0)
        index, step = group - batch * chunks if batched else group, self.numbers.index(size)
        start = index * step
        count = least(step, length - start)
        items = Items(start, count, 1, None if isinstance(size, Typed) else int(size))
        return Span(
            items,
            python_int(start),
            python_int(start + count),
            python_int(index),
            python_int(batch),
        )
