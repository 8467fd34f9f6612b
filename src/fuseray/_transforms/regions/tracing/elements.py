"""Read and write one vector of an array's elements. Pending data is computed on the spot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...._codegen.body import field_count, from_raw, interleave, separated, to_raw
from ...._codegen.ir import BOOL, I64, Value, Variable, where
from ...._codegen.maths.complexes import Number
from ...._codegen.maths.conversion import stored_dtype
from . import launches
from .machine import TEAM, Machine
from .sizes import Index
from .values import Array, Data, Lane

Indices = tuple[Lane, ...]


class Elements:
    def __init__(self, m: Machine, lanes: int = 1, count: Value | None = None) -> None:
        """With `count`, only that many of the lanes are valid, and at least one."""
        self.m, self.lanes, self.count = m, lanes, count
        self._known: dict[tuple[Data, Indices], Number] = {}

    @property
    def _fixed_count(self) -> int | None:
        """How many lanes are valid, if that is known."""
        if self.count is None:
            return self.lanes
        return self.count.attr if self.count.op == "constant" else None

    def is_valid(self) -> Value:
        assert self.count is not None
        return self.m.builder.lane_numbers(I64, self.lanes) < self.count

    def numbers(self, lane: Lane) -> Value:
        """Return the index of each lane."""
        if lane.each is not None:
            return lane.each
        first = self.m.integer(lane.first)
        if self.lanes == 1 or not lane.step:
            return first
        return first + self.m.builder.lane_numbers(I64, self.lanes) * lane.step

    def lane_at(self, numbers: Value) -> Lane:
        return Lane(self.m.atom(numbers)) if numbers.lanes == 1 else Lane(0, 0, numbers)

    def _in_data(self, array: Array, index: Sequence[Lane]) -> Indices:
        inner = list(map(Lane, array.origin))
        for (axis, step), lane, length in zip(array.axes, index, array.shape, strict=True):
            if axis is not None and length != 1:
                start = array.origin[axis]
                each = None if lane.each is None else lane.each * step + self.m.integer(start)
                inner[axis] = Lane(start + lane.first * step, lane.step * step, each, lane.is_even)
        return tuple(inner)

    def read(self, operand: Any, index: Sequence[Lane]) -> Number:
        if type(operand) is not Array:
            return operand
        data, inner = key = operand.data, self._in_data(operand, index)
        self.m.note_access(operand, is_write=False)
        if key not in self._known:
            if not data.is_pending:
                if self.m.pipeline:
                    self.m.pipeline.note(data, inner, is_write=False)
                self._known[key] = self._load(data, inner)
            elif data.is_elementwise:
                self._known[key] = data.compute(*[self.read(e, inner) for e in data.operands])  # type: ignore[misc]
            else:
                self._known[key] = data.compute(self, data.operands, inner)  # type: ignore[misc]
        return self._known[key]

    def _start_and_step(self, data: Data, index: Indices) -> tuple[Index, Index]:
        pairs = list(zip(index, data.strides, strict=True))
        start = sum(self.m.times(lane.first, stride) for lane, stride in pairs)
        return start, sum(stride * lane.step for lane, stride in pairs) if self.lanes > 1 else 0

    def _note_use(self, data: Data) -> None:
        kernel, home = self.m.kernel, data.root.memory
        if kernel and data.memory is not None and getattr(home, "op", "") == "memory":
            kernel.arrays.add(data.memory)

    def _load(self, data: Data, index: Indices) -> Number:
        m, uneven = self.m, [lane for lane in index if lane.each is not None]
        self._note_use(data)
        if launches.is_on_host(m):
            loads = self._load_evenly(data, index)
            launches.note_fetches(m, loads)
            return from_raw(loads, data.dtype)
        if not uneven:
            return from_raw(self._load_evenly(data, index), data.dtype)

        def gather(is_rare: bool) -> list[Value]:
            pairs = zip(index, data.strides, strict=True)
            offsets = sum((self.numbers(lane) * m.integer(n) for lane, n in pairs), m.integer(0))
            if self.count is not None:
                offsets = where(self.is_valid(), offsets, offsets.pick([0]))
            if is_rare:
                return self._load_each(data, [offsets])
            return self._load_each(data, [offsets.pick([at]) for at in range(offsets.lanes)])

        if any(lane.is_even is None for lane in uneven):
            return from_raw(gather(is_rare=False), data.dtype)
        zeros = m.builder.constant(0, stored_dtype(data.dtype)).widen(self.lanes)
        results = [Variable(zeros) for _ in range(field_count(data.dtype))]
        is_even = m.builder.constant(True, BOOL)
        for lane in uneven:
            is_even &= lane.is_even  # type: ignore[operator]
        with m.builder.when(is_even):
            list(map(Variable.set, results, self._load_evenly(data, index)))
        with m.builder.otherwise():
            list(map(Variable.set, results, gather(is_rare=True)))
        return from_raw((each.get() for each in results), data.dtype)

    def _load_each(self, data: Data, offsets: list[Value]) -> list[Value]:
        fields, raw, memory = field_count(data.dtype), stored_dtype(data.dtype), data.memory
        assert memory is not None
        parts = []
        for field in range(fields):
            level = [self.m.builder.load(memory, at * fields + field, raw) for at in offsets]
            while len(level) > 1:
                both = range(2 * level[0].lanes)
                level = [a.pick(both, b) for a, b in zip(level[::2], level[1::2], strict=True)]
            parts.append(level[0])
        return parts

    def _load_evenly(self, data: Data, index: Indices) -> list[Value]:
        m, lanes, memory = self.m, self.lanes, data.memory
        assert memory is not None
        fields, raw = field_count(data.dtype), stored_dtype(data.dtype)
        start, step = self._start_and_step(data, index)
        if step == 0:
            return self._load_each(data, [m.integer(start)])
        count = self._fixed_count
        if (count is None and step == 1) or (count == lanes and step == 2):
            valid = m.integer(lanes) if self.count is None else self.count
            args = memory, m.integer(start), m.integer(step), valid, m.integer(0), m.integer(0)
            return separated(
                m.builder.effect("load_run", raw, args, fields, lanes * fields), fields
            )
        # The lanes that are not valid repeat the last one that is.
        if count is not None and 1 < count < lanes and step == 1:
            records = m.builder.load_lanes(memory, m.integer(start * fields), raw, count * fields)
            repeated = [min(at, count - 1) for at in range(lanes)]
            return [part.pick(repeated) for part in separated(records, fields)]
        if count != lanes or step not in (1, -1):
            last = m.atom(self.count) - 1 if self.count is not None else lanes - 1
            places = [0, *(m.smaller(at, last) for at in range(1, lanes))]
            return self._load_each(data, [m.integer(start + m.times(step, at)) for at in places])
        lowest = m.integer((start if step == 1 else start - (lanes - 1)) * fields)
        parts = separated(m.builder.load_lanes(memory, lowest, raw, lanes * fields), fields)
        return parts if step == 1 else [part.pick(range(lanes)[::-1]) for part in parts]

    def write(self, array: Array, index: Sequence[Lane], number: Number) -> None:
        m, data, lanes, memory = self.m, array.data, self.lanes, array.data.memory
        assert memory is not None
        self._note_use(data)
        if launches.is_needed(m):
            launches.check_single_access(m)
            with launches.each_element(m):
                self.write(array, index, number)
            return
        m.note_access(array, is_write=True)
        if m.pipeline:
            m.pipeline.note(data, self._in_data(array, index), is_write=True)
        start, step = self._start_and_step(data, self._in_data(array, index))
        parts = to_raw(number, data.dtype)
        fields = len(parts)
        is_choice = any(part.op == "select" for part in parts)
        if is_choice and lanes > 1 and data.owner is not None:
            # If LLVM sees that some lanes stay as they are, it stores under a mask. That is slow on
            # many processors, so the address is hidden from it by a zero that it does not know.
            start += m.atom(m.entry(0, TEAM) & 1, 0, 0)
        count = self._fixed_count
        if count is None and self.count is not None:
            records = interleave(parts, lanes)
            args = memory, m.integer(start), m.integer(step), self.count, records, m.integer(0)
            m.builder.effect("store_run", BOOL, args, fields)
        elif step == 1:
            records = interleave(parts, lanes)
            records = records.pick(range(count * fields)) if count and count < lanes else records
            m.builder.store(memory, m.integer(start * fields), records)
        else:
            for at in range(count or 0):
                for field, part in enumerate(parts):
                    place = m.integer((start + step * at) * fields + field)
                    m.builder.store(memory, place, part.pick([at]))
