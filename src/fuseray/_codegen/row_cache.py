"""Keep a row on the chip from one sweep over it to the next, as softmax needs.

    sweep 1:  total += exp(x - top)             sweep 1:  cache[j] = exp(x - top)
    sweep 2:  out = exp(x - top) / total   ->             total += cache[j]
                                                sweep 2:  out = cache[j] / total

The cache has a fixed size. For the part of a row that does not fit, the value is computed again.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .body import Body, interleave
from .fused import Fused
from .ir import BOOL, I32, Builder, DType, Value, Variable

_LOAD_COST = 8
_MOST_BYTES = 24 << 10
"""Of a group's shared memory. More would leave a multiprocessor too few groups."""

_STACK_BYTES = 64 << 10

Made = TypeVar("Made", bound=Body)


def cached_steps(fused: Fused, wanted: Sequence[Sequence[int]], least: int = 0) -> list[int | None]:
    """For each sweep, return the value of the sweep before that spares it most, if over `least`."""
    if len(wanted) == 1:
        return [None]
    steps, varying = fused.steps, fused.varying()

    def cost(needed: set[int]) -> int:
        return sum(
            _LOAD_COST if steps[each].kind == "load" else getattr(steps[each].attr, "cost", 1)
            for each in needed & varying
        )

    chosen: list[int | None] = []
    before: set[int] = set()
    for own in wanted:
        needed = fused.needed(own)
        edge = {*own, *(each for step in needed - before for each in steps[step].operands)}
        options = [n for n in edge & before & varying if steps[n].kind in ("load", "apply")]
        best = min(options, key=lambda n: (cost(fused.needed(own, [n])), n), default=None)
        if best is not None and cost(needed) - cost(fused.needed(own, [best])) < least:
            best = None
        chosen.append(best)
        before = fused.needed(own, [] if best is None else [best])
    return chosen


class RowCache(ABC):
    """Memory in which a value is kept for the first `turns` turns along a row."""

    turns: int
    overhang = 0
    """How many more are kept, for a later sweep whose turns start elsewhere."""
    memory: Value | None = None

    def __init__(self, builder: Builder, lanes: int, steps: list[int | None]) -> None:
        self.builder, self.lanes, self.steps = builder, lanes, [*steps, None]

    @abstractmethod
    def _reserved(self, dtype: DType) -> Value | None: ...

    @abstractmethod
    def _store(self, memory: Value, turn: Value, value: Value) -> None: ...

    @abstractmethod
    def _load(self, memory: Value, turn: Value) -> Value: ...

    def body(
        self, sweep: int, turn: Value, make: Callable[[list[int], dict[int, Any]], Made]
    ) -> Made:
        """Make a sweep's body with a value from the sweep before, and leave one for the next.

        `make` is given the steps wanted, if not the sweep's own, and those that are known.
        """
        builder, known, (taken, left) = self.builder, {}, self.steps[sweep : sweep + 2]
        if taken is not None:
            assert self.memory is not None
            value = Variable(builder.constant(0, self.memory.dtype).widen(self.lanes))
            with builder.when(turn < self.turns):
                value.set(self._load(self.memory, turn))
            with builder.otherwise():
                value.set(make([taken], {}).values[taken].widen(self.lanes))
            known[taken] = value.get()
        body = make([], known)
        if left is not None and left != taken and not self._keep(turn, body.values.get(left)):
            self.steps[sweep + 1] = None
        return body

    def _keep(self, turn: Value, value: object) -> bool:
        if not isinstance(value, Value) or value.dtype == BOOL:
            return False
        if self.memory is None:
            self.memory = self._reserved(value.dtype)
        if self.memory is None or self.memory.dtype != value.dtype:
            return False
        with self.builder.when(turn < self.turns + self.overhang):
            self._store(self.memory, turn, value.widen(self.lanes))
        return True


class SharedRowCache(RowCache):
    """On a GPU, each thread has its own places in the group's shared memory."""

    def _reserved(self, dtype: DType) -> Value | None:
        room = min(_MOST_BYTES, self.builder.target.shared_bytes)
        threads = self.builder.target.group_size
        self.turns = room // (threads * self.lanes * dtype.itemsize)
        length = self.turns * self.lanes * threads
        return self.builder.declare("shared", dtype, length) if length else None

    def _places(self, turn: Value) -> list[Value]:
        item, threads = self.builder.pure("item_id", I32, ()), self.builder.target.group_size
        return [(turn.to(I32) * self.lanes + lane) * threads + item for lane in range(self.lanes)]

    def _store(self, memory: Value, turn: Value, value: Value) -> None:
        for lane, place in enumerate(self._places(turn)):
            self.builder.store(memory, place, value.pick([lane]))

    def _load(self, memory: Value, turn: Value) -> Value:
        return interleave(
            [self.builder.load(memory, at, memory.dtype) for at in self._places(turn)], 1
        )


class StackRowCache(RowCache):
    """On a CPU the row lies on the thread's stack. Turns differ in their `lanes`, so each goes by
    the place of its first element."""

    overhang = 64

    def _reserved(self, dtype: DType) -> Value | None:
        self.turns = _STACK_BYTES // dtype.itemsize
        return self.builder.declare("private", dtype, self.turns + 2 * self.overhang)

    def _store(self, memory: Value, turn: Value, value: Value) -> None:
        self.builder.store(memory, turn, value)

    def _load(self, memory: Value, turn: Value) -> Value:
        return self.builder.load_lanes(memory, turn, memory.dtype, self.lanes)
