"""Keep a row on the chip from one sweep over it to the next, as softmax needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .body import interleave
from .fused import Fused
from .ir import BOOL, GROUP_SIZE, I32, Builder, Value, Variable

_LOAD_COST = 8
_MOST_BYTES = 32 << 10
"""Of a group's shared memory. More would leave a multiprocessor too few groups."""
_TURN_BYTES = 16


def carried_steps(fused: Fused, wanted: Sequence[Sequence[int]]) -> list[int | None]:
    """For each sweep, return the value of the sweep before that spares it the most work."""
    steps = fused.steps
    varies: list[bool] = []
    for step in steps:
        is_reduced_axis = step.kind == "axis" and fused.reduced[step.attr]
        varies.append(is_reduced_axis or any(varies[each] for each in step.operands))

    def cost(needed: set[int]) -> int:
        return sum(
            _LOAD_COST if steps[each].kind == "load" else getattr(steps[each].attr, "cost", 1)
            for each in needed
            if varies[each]
        )

    chosen: list[int | None] = []
    before: set[int] = set()
    for own in wanted:
        needed = fused.needed(own)
        edge = {*own, *(each for step in needed - before for each in steps[step].operands)}
        options = [n for n in edge & before if varies[n] and steps[n].kind in ("load", "apply")]
        best = min(options, key=lambda n: (cost(fused.needed(own, [n])), n), default=None)
        chosen.append(best)
        before = fused.needed(own, [] if best is None else [best])
    return chosen


class Carrier:
    """Shared memory in which each thread keeps a value for its first turns along a row."""

    def __init__(self, builder: Builder, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        room = min(_MOST_BYTES, builder.target.shared_bytes)
        self.turns = room // (GROUP_SIZE * _TURN_BYTES)
        self.memory: Value | None = None

    def _place(self, turn: Value, lane: int) -> Value:
        item = self.builder.pure("item_id", I32, ())
        return (turn.to(I32) * self.lanes + lane) * GROUP_SIZE + item

    def keep(self, turn: Value, value: object) -> bool:
        """Keep a value in place of the one before, and tell whether its type allows that."""
        if not isinstance(value, Value) or value.dtype == BOOL or not self.turns:
            return False
        if self.memory is None and value.dtype.itemsize * self.lanes <= _TURN_BYTES:
            length = self.turns * self.lanes * GROUP_SIZE
            self.memory = self.builder.declare("shared", value.dtype, length)
        if self.memory is None or self.memory.dtype != value.dtype:
            return False
        lanes = value.widen(self.lanes)
        with self.builder.when(turn < self.turns):
            for lane in range(self.lanes):
                self.builder.store(self.memory, self._place(turn, lane), lanes.pick([lane]))
        return True

    def recall(self, turn: Value, compute_again: Callable[[], Value]) -> Value:
        builder, memory = self.builder, self.memory
        assert memory is not None
        value = Variable(builder.constant(0, memory.dtype).widen(self.lanes))
        with builder.when(turn < self.turns):
            places = (self._place(turn, lane) for lane in range(self.lanes))
            value.set(interleave([builder.load(memory, at, memory.dtype) for at in places], 1))
        with builder.otherwise():
            value.set(compute_again().widen(self.lanes))
        return value.get()
