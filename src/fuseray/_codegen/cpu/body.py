"""The steps of a fused kernel for a CPU's vectors, with a line of indices as one wide access."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from ..body import Body, Index, Line, interleave, separated
from ..fused import Fused, Step
from ..ir import BOOL, I64, U8, Builder, DType, Run, Value, greatest, least, where
from .records import transposed

LONG_ROW = 512
"""From this length on, a row repays aligned turns, streaming stores and prefetching."""


class Turn(NamedTuple):
    """Where along a row some lanes are."""

    start: Value
    advance: Value | None
    """For a plain turn, how far it lies after the start of its stretch, in 64 bits."""
    lanes: int
    valid: Value
    """How many of the lanes lie in the row."""

    def place(self, base: Value | int = 0) -> Value:
        """Return the first lane's index in an array that has the row from `base` on."""
        first = (self.start + base).to(I64)
        return first if self.advance is None else first + self.advance


class CpuBody(Body):
    """One careful turn along a row.

    A *seam* is a place where a roll, pad or join goes on elsewhere. A turn ends at the next one, so
    that each index stays a line, and `count` then tells how far to advance. That would double the
    turns of a short row, and misalign a stencil's rings, so there the guard of a join is a mask.
    """

    def __init__(
        self,
        builder: Builder,
        fused: Fused,
        wanted: list[int],
        counters: dict[int, Index],
        turn: Turn,
        reduced: Any,
        known: dict[int, Any] | None = None,
    ) -> None:
        self.turn = turn
        self.valid_lanes: dict[Value, tuple[Value, Value]] = {}
        """For each guard that is a mask, the first lane in which it holds and the next after."""
        self.any_outside: dict[Value, Value] = {}
        """For each "outside" step that is a mask, whether it may hold in any lane."""
        lanes = turn.lanes, turn.valid
        super().__init__(
            builder, fused, wanted, counters, *lanes, lambda n: reduced(n, turn), known
        )

    @cached_property
    def masks_guards(self) -> bool:
        has_border = any(step.kind == "outside" for step in self.fused.steps)
        is_short = self.fused.has_short_rows and not self.fused.lanes_are_reduced
        return bool(is_short or self.fused.stages or has_border)

    def early_index(self, number: int, step: Step) -> None:
        line = self.values[step.operands[0]] if step.operands else None
        if step.kind in ("axis", "affine", "outside") or not isinstance(line, Line):
            self.compute(number)
        elif step.kind == "divide" or not line.step.equals_constant(1):
            return
        elif step.kind == "fold":
            is_inside = self.end_at_seam(line.first, self.integer(step.attr[1]))
            slope = where(is_inside, line.step, line.step.like(step.attr[0]))
            self.values[number] = Line(self._fold(step.attr, line.first), slope)
        else:
            guard = self.mask if self.masks_guards else self.end_at_seam
            self.values[number] = guard(line.first, self.integer(step.attr))

    def end_at_seam(self, at: Value, length: Value) -> Value:
        """Keep all lanes on one side of 0 and of `length`, and tell whether they lie between."""
        to_seam = where(at < 0, -at, where(at < length, length - at, self.count))
        self.count = least(self.count, to_seam)
        return (at >= 0) & (at < length)

    def mask(self, at: Value, length: Value) -> Value:
        """Tell which lanes lie between 0 and `length`, if the first is at `at`."""
        is_inside = (self.builder.lane_numbers(at.dtype, self.lanes) + at).bits() < length.bits()
        self.valid_lanes[is_inside] = _clamped(-at, self.lanes), _clamped(length - at, self.lanes)
        return is_inside

    def _outside(self, _: None, *tests: Value) -> Value:
        is_outside = super()._outside(_, *tests)
        if is_outside.lanes > 1 and self.fused.has_short_rows:
            # Loading only the ends of short rows is slower than loading all, which is prefetched.
            self.any_outside[is_outside] = self.builder.constant(True, BOOL)
        elif is_outside.lanes > 1:
            self.any_outside[is_outside] = super()._outside(_, *map(self.holds_throughout, tests))
        return is_outside

    def holds_throughout(self, test: Value) -> Value:
        """Tell whether a test is known to hold in all lanes."""
        if test not in self.valid_lanes:
            return test if test.lanes == 1 else test.builder.constant(False, BOOL)
        first, stop = self.valid_lanes[test]
        return first.eq(0) & (stop >= self.count)

    def run_of(self, line: Line) -> Run:
        return Run(*line, self.count, self.lanes)

    def may_read_whole_steps(self, line: Line) -> bool:
        """Tell whether each lane may be read as the first field of a record that fills its step."""
        return False

    def read(
        self, pointer: Value, index: Index, guards: Sequence[Value], raw: DType, fields: int
    ) -> list[Value]:
        guards = [self.any_outside.get(guard, guard) for guard in guards]
        guards = [guard for guard in guards if not guard.equals_constant(True)]
        if any(guard.equals_constant(False) for guard in guards):
            return [self.builder.constant(0, raw)] * fields
        is_ragged = any(guard.lanes > 1 and guard not in self.valid_lanes for guard in guards)
        if is_ragged or (isinstance(index, Value) and index.lanes > 1):
            if any(guard in self.valid_lanes for guard in guards):
                # An idle lane repeats the last one's index, but not its place in a mask.
                guards = [*guards, self.active()]
            return super().read(pointer, index, guards, raw, fields)
        skip, count = self.count.like(0), self.count
        for guard in guards:
            if guard.lanes == 1:
                count = where(guard, count, 0)
            else:
                first, stop = self.valid_lanes[guard]
                skip = first if skip.equals_constant(0) else greatest(skip, first)
                count = least(count, stop)
        if isinstance(index, Value):
            return super().read(
                pointer, _widened(index), [skip < count] if guards else [], raw, fields
            )
        run = self.run_of(index)
        if self.turn.advance is None:
            # Where no lane is wanted, the array's start is read instead, which stays in the cache.
            first = where(skip < count, run.first, 0) if guards else run.first
            run = Run(first, run.step, count, self.lanes, skip, self.extent(pointer, fields))
        elif guards:
            pointer, run = self.diverted(pointer, run, skip < count, fields * raw.itemsize)
        elif fields == 1 and self.may_read_whole_steps(index):
            records = _parts(replace(run, step=run.step.like(1)), int(index.step.attr), run.first)
            return transposed([self.builder.load_run(pointer, x, raw) for x in records], True)[:1]
        if fields <= 2:
            return separated(self.builder.load_run(pointer, run, raw, fields), fields)
        vectors = [self.builder.load_run(pointer, each, raw) for each in _parts(run, fields)]
        return transposed(vectors, into_fields=True) if run.step.equals_constant(1) else vectors

    def prefetch(self, ahead: Value, is_strided: bool = False) -> None:
        """Start fetching what lies so many records after each of this turn's dense loads.

        Or do it for the first load that `is_strided`: the others are often the same pixels.
        """
        builder = self.builder
        for step in (self.fused.steps[at] for at in self.values):
            line = self.values.get(step.operands[0]) if step.kind == "load" else None
            if not isinstance(line, Line) or line.step.op != "constant":
                continue
            if line.step.attr > 1 if is_strided else line.step.attr == 1:
                slot, dtype, length = step.attr
                first, record = self.run_of(line).first.to(I64), length * dtype.itemsize
                args = builder.pointer(slot), (first + ahead.to(I64)) * record
                builder.effect("prefetch", BOOL, args, self.lanes * record * line.step.attr)
                if is_strided:
                    return

    def diverted(self, pointer: Value, run: Run, is_due: Value, record: int) -> tuple[Value, Run]:
        """Point a whole run at the stack unless it `is_due`, which is quicker than a branch."""
        builder = self.builder
        is_known = run.step.op == "constant"
        reach = abs(int(run.step.attr)) * self.lanes * record if is_known else self.lanes * record
        unused = builder.address_of(builder.declare("private", U8, 2 * reach)) + reach
        address = where(is_due, builder.address_of(pointer) + run.first * record, unused)
        step = run.step if is_known else where(is_due, run.step, 1)
        return builder.memory_at(address), replace(run, first=run.first.like(0), step=step)

    def extent(self, pointer: Value, fields: int) -> Value | None:
        """Return how many records can be read from a pointer on, if that is known."""
        if pointer.attr == self.fused.pointer_count:
            return None
        extent = self.integer(f"extent{pointer.attr}")
        return extent / fields if fields > 1 else extent

    def streaming(self) -> Value | None:
        """Return one if this turn's results are to go past the cache."""
        if self.fused.has_short_rows or self.fused.is_slight:
            # The lines that short rows share would be written in both ways, which is slowest.
            return None
        is_long = self.builder.named("length", I64) >= LONG_ROW
        return where(is_long, self.builder.named("streaming", I64), 0)

    def write(self, pointer: Value, index: Index, parts: list[Value]) -> None:
        if isinstance(index, Value):
            super().write(pointer, index, parts)
            return
        run, streaming = self.run_of(index), self.streaming()
        if len(parts) <= 2:
            records = interleave(parts, self.lanes)
            self.builder.store_run(pointer, run, records, len(parts), streaming)
            return
        if run.step.equals_constant(1):
            parts = transposed([part.widen(self.lanes) for part in parts], into_fields=False)
        for each, vector in zip(_parts(run, len(parts)), parts, strict=True):
            self.builder.store_run(pointer, each, vector, streaming=streaming)


def _widened(index: Value) -> Value:
    """Widen an index before a constant is added, so that neighbours share one address."""
    if index.op == "add" and index.args[0].op == "constant":
        return index.args[1].to(I64) + int(index.args[0].attr)
    return index.to(I64)


def _clamped(lane: Value, lanes: int) -> Value:
    return greatest(least(lane, lanes), 0)


def _parts(records: Run, fields: int, first: Value | None = None) -> list[Run]:
    """Cover a run of records with runs of elements: whole vectors if it is dense, else fields."""
    first = records.first * fields if first is None else first
    step, lanes = records.step, records.lanes
    extent = None if records.extent is None else records.extent * fields
    if not step.equals_constant(1):
        each_field = Run(first, step * fields, records.count, lanes, records.skip, extent)
        return [replace(each_field, first=first + k) for k in range(fields)]

    def lanes_before(record: Value | None, at: int) -> Value:
        if record is None or record.equals_constant(0):
            return first.like(0)
        if record.equals_constant(lanes):
            return record
        return _clamped(record * fields - at, lanes)

    return [
        Run(
            first + at,
            step,
            lanes_before(records.count, at),
            lanes,
            lanes_before(records.skip, at),
            extent,
        )
        for at in range(0, fields * lanes, lanes)
    ]
