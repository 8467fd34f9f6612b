"""The steps of a fused kernel for a CPU's vectors, with a line of indices as one wide access."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..body import Body, Index, Line, interleave, separated
from ..fused import Step, Store
from ..ir import BOOL, CACHE_LINE, I64, DType, Run, Value, greatest, least, where

_LONG_ROW = 512


class CpuBody(Body):
    """One turn of a loop along a row.

    A *seam* is a place where a roll, pad or join goes on elsewhere. A turn ends at the next one, so
    that each index stays a line, and `count` then tells how far to advance. That would double the
    turns of a short row, and misalign a stencil's rings, so there the guard of a join is a mask.
    """

    def __init__(self, *arguments: Any, first_store: Store | None) -> None:
        self.first_store = first_store
        self.valid_lanes: dict[Value, tuple[Value, Value]] = {}
        """For each guard that is a mask, the first lane in which it holds and the next after."""
        self.any_outside: dict[Value, Value] = {}
        """For each "outside" step that is a mask, whether it may hold in any lane."""
        super().__init__(*arguments)

    @cached_property
    def masks_guards(self) -> bool:
        has_border = any(step.kind == "outside" for step in self.fused.steps)
        return bool(self.fused.short_row_lanes or self.fused.stages or has_border)

    def early_index(self, number: int, step: Step) -> None:
        line = self.values[step.operands[0]] if step.operands else None
        if step.kind in ("axis", "affine", "outside") or not isinstance(line, Line):
            self.compute(number)
            self.align_stores(number)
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
        to_seam = where(at < 0, -at, where(at < length, length - at, self.lanes))
        self.count = least(self.count, to_seam)
        return (at >= 0) & (at < length)

    def mask(self, at: Value, length: Value) -> Value:
        """Tell which lanes lie between 0 and `length`, if the first is at `at`."""
        is_inside = (self.builder.lane_numbers(at.dtype, self.lanes) + at).bits() < length.bits()
        self.valid_lanes[is_inside] = _clamped(-at, self.lanes), _clamped(length - at, self.lanes)
        return is_inside

    def _outside(self, _: None, *tests: Value) -> Value:
        is_outside = super()._outside(_, *tests)
        if is_outside.lanes > 1 and self.fused.short_row_lanes:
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

    def align_stores(self, place: int) -> None:
        """End a turn at the end of a cache line of the first result, so that later turns stream."""
        if not self.first_store or self.first_store.place != place:
            return
        line, per_line = self.values[place], CACHE_LINE // self.first_store.dtype.itemsize
        if isinstance(line, Line) and line.step.equals_constant(1) and per_line <= self.lanes:
            is_due = self.integer("streaming").ne(0) & (self.integer("length") >= _LONG_ROW)
            skew = line.first & where(is_due, line.first.like(per_line - 1), 0)
            self.count = least(self.count, self.lanes - skew)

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
            return super().read(pointer, index, [skip < count] if guards else [], raw, fields)
        # Where no lane is wanted, the array's start is read instead, which stays in the cache.
        first = where(skip < count, index.first, 0) if guards else index.first
        run = Run(first, index.step, count, self.lanes, skip, self.extent(pointer, fields))
        if fields <= 2:
            return separated(self.builder.load_run(pointer, run, raw, fields), fields)
        vectors = [self.builder.load_run(pointer, each, raw) for each in _parts(run, fields)]
        return _transposed(vectors, into_fields=True) if run.step.equals_constant(1) else vectors

    def prefetch_next_row(self) -> None:
        """Start fetching what lies a row after each of this turn's loads, if rows are long."""
        builder, row = self.builder, self.integer("length")
        loads = [step for at in self.values if (step := self.fused.steps[at]).kind == "load"]
        with builder.when(row >= _LONG_ROW):
            for step in loads:
                line, (slot, dtype, length) = self.values.get(step.operands[0]), step.attr
                if isinstance(line, Line) and line.step.equals_constant(1):
                    record = length * dtype.itemsize
                    args = builder.pointer(slot), (line.first.to(I64) + row.to(I64)) * record
                    builder.effect("prefetch", BOOL, args, self.lanes * record)

    def extent(self, pointer: Value, fields: int) -> Value | None:
        """Return how many records can be read from a pointer on, if that is known."""
        if pointer.attr == self.fused.pointer_count:
            return None
        extent = self.integer(f"extent{pointer.attr}")
        return extent / fields if fields > 1 else extent

    def write(self, pointer: Value, index: Index, parts: list[Value]) -> None:
        if isinstance(index, Value):
            super().write(pointer, index, parts)
            return
        run = Run(*index, self.count, self.lanes)
        if len(parts) <= 2:
            self.builder.store_run(pointer, run, interleave(parts, self.lanes), len(parts))
            return
        if run.step.equals_constant(1):
            parts = _transposed([part.widen(self.lanes) for part in parts], into_fields=False)
        for each, vector in zip(_parts(run, len(parts)), parts, strict=True):
            self.builder.store_run(pointer, each, vector)


def _clamped(lane: Value, lanes: int) -> Value:
    return greatest(least(lane, lanes), 0)


def _parts(records: Run, fields: int) -> list[Run]:
    """Cover a run of records with runs of elements: whole vectors if it is dense, else fields."""
    first, step, lanes = records.first * fields, records.step, records.lanes
    extent = None if records.extent is None else records.extent * fields
    if not step.equals_constant(1):
        each_field = Run(first, step * fields, records.count, lanes, records.skip, extent)
        return [replace(each_field, first=first + k) for k in range(fields)]

    def lanes_before(record: Value | None, at: int) -> Value:
        if record is None or record.equals_constant(0):
            return first.like(0)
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


def _transposed(vectors: list[Value], into_fields: bool) -> list[Value]:
    """Turn vectors of records into a vector for each field, or back.

    A perfect shuffle of n elements doubles each position modulo n - 1, so one for each factor of
    two in the lanes transposes records of any length. Each vector draws on only two others.
    """
    lanes = vectors[0].lanes
    last = lanes * len(vectors) - 1
    factor = (last + 1) // 2 if into_fields else 2
    sources = [divmod(at * factor % last if at < last else at, lanes) for at in range(last + 1)]
    for _ in range(lanes.bit_length() - 1):
        shuffled = []
        for start in range(0, last, lanes):
            wanted = sources[start : start + lanes]
            low, high = min(wanted)[0], max(wanted)[0]
            picks = [lane + lanes * (vector != low) for vector, lane in wanted]
            shuffled.append(vectors[low].pick(picks, vectors[high]))
        vectors = shuffled
    return vectors
