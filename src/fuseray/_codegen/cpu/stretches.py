"""A *stretch* is a part of a row that has no seam, and in which each guard has its usual value.

    y = concatenate([x[:1], x[:-1]]) * 2    ->    for advance in range(0, room, lanes):
                                                      y[at + advance] = x[at - 1 + advance] * 2

All indices are worked out once, for the start of the stretch. A turn only adds its `advance`.
"""

from __future__ import annotations

from ..body import Index, Line
from ..fused import Fused, Step
from ..ir import BOOL, I64, Run, Value, greatest, where
from .body import CpuBody, Turn


def _regular_steps(steps: tuple[Step, ...], needed: set[int]) -> list[int]:
    """Return the indices and guards that follow from the loops' counters alone."""
    found: dict[int, None] = {}
    for number in sorted(needed):
        step = steps[number]
        is_index = step.kind in ("axis", "affine", "divide", "fold", "inside")
        if is_index and all(each in found for each in step.operands):
            found[number] = None
    return list(found)


def room_ahead(fused: Fused, wanted: list[int], counters: dict[int, Index], most: Value) -> Value:
    """Return the length of the stretch that starts at some counters."""
    steps = _regular_steps(fused.steps, fused.needed(wanted))
    if any(fused.steps[each].kind in ("fold", "inside") for each in steps):
        turn = Turn(most.like(0), None, 2, most)
        most = _Lookout(most.builder, fused, steps, counters, turn, None).count
    return greatest(most - 1, 0) if _odd_steps(fused) else most


def _odd_steps(fused: Fused) -> range:
    """Return the steps between lanes at which it is quickest to read whole records."""
    return range(3, min(fused.longest_step, 7) + 1, 2)


class _Lookout(CpuBody):
    """Computes only indices, and cuts its count short at each seam."""

    masks_guards = False

    def early_index(self, number: int, step: Step) -> None:
        super().early_index(number, step)
        usual = dict(self.fused.usual_guards).get(number)
        if usual is not None and number in self.values and self.values[number].lanes == 1:
            self.count = where(self.values[number].eq(usual), self.count, 0)


class PlainBody(CpuBody):
    """One turn of a stretch, which fills its lanes."""

    masks_guards = False

    def end_at_seam(self, at: Value, length: Value) -> Value:
        return (at >= 0) & (at < length)

    def early_index(self, number: int, step: Step) -> None:
        super().early_index(number, step)
        usual = dict(self.fused.usual_guards).get(number)
        if usual is not None and number in self.values and self.values[number].lanes == 1:
            self.values[number] = self.builder.constant(usual, BOOL)

    def _outside(self, _: None, *tests: Value) -> Value:
        if any(test.equals_constant(False) for test in tests):
            return self.builder.constant(True, BOOL)
        unsure = [test for test in tests if not test.equals_constant(True)]
        return super()._outside(_, *unsure) if unsure else self.builder.constant(False, BOOL)

    def may_read_whole_steps(self, line: Line) -> bool:
        # `room_ahead` has left an element after the stretch.
        return line.step.op == "constant" and line.step.attr in _odd_steps(self.fused)

    def first_of(self, line: Line) -> Value:
        assert self.turn.advance is not None
        return line.first + self.turn.advance.to(line.first.dtype) * line.step

    def run_of(self, line: Line) -> Run:
        """With 64 bits, the compiler can turn all but the advance into a pointer."""
        assert self.turn.advance is not None
        step, count = (_wide(each) for each in (line.step, self.count))
        return Run(line.first.to(I64) + self.turn.advance * step, step, count, self.lanes)


def _wide(number: Value) -> Value:
    return number.builder.constant(number.attr, I64) if number.op == "constant" else number.to(I64)
