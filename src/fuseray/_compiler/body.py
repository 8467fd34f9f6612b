"""Turn the steps of a fused kernel into IR for one set of lanes.

An index is the same in all lanes, a line through them, or a vector. A line becomes one wide access.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from .fused import Fused, Step, Store
from .ir import I32, I64, U64, Builder, DType, Run, Value, greatest, least, where
from .maths.complexes import Number
from .maths.conversion import from_parts, from_stored, parts_of, stored_dtype, to_stored


class Line(NamedTuple):
    first: Value
    step: Value


Index: TypeAlias = Value | Line


def divide_by(number: Value, name: str) -> Value:
    """Divide a non-negative index by a launch integer."""
    builder = number.builder
    if number.dtype != I32:
        return number / builder.named(name, number.dtype)
    magic = builder.named(name + ".magic", number.bits().dtype).to(U64)
    return ((number.bits().to(U64) * magic) >> builder.named(name + ".shift", U64)).to(I32)


def launch_integer(integers: dict[str, int], name: str) -> int:
    """Look up a launch integer, or derive the constants that turn division into a product."""
    divisor, _, part = name.partition(".")
    if not part:
        return integers[name]
    shift = 31 + (integers[divisor] - 1).bit_length()
    return shift if part == "shift" else -(-(1 << shift) // integers[divisor])


class Body:
    """The values of some steps at given loop counters.

    With `may_shorten`, fewer lanes are used where that keeps a line from crossing the seam of a
    `roll`, `pad` or `concat`; `count` then tells how far to advance.
    """

    def __init__(
        self,
        builder: Builder,
        fused: Fused,
        wanted: Iterable[int],
        counters: dict[int, Index],
        lanes: int,
        count: Value,
        reduced: Callable[[int], Number],
        may_shorten: bool = False,
    ) -> None:
        self.builder, self.fused, self.counters, self.reduced = builder, fused, counters, reduced
        self.lanes, self.count = lanes, count
        self.values: dict[int, Any] = {}
        needed = set(wanted)
        for number in range(max(needed), -1, -1):
            if number in needed:
                needed.update(fused.steps[number].operands)
        order = sorted(needed)
        if may_shorten:
            self._shorten(order)
        for number in order:
            if number not in self.values:
                step = fused.steps[number]
                operands = [self.values[operand] for operand in step.operands]
                self.values[number] = getattr(self, "_" + step.kind)(step.attr, *operands)

    def _shorten(self, order: list[int]) -> None:
        """Compute the indices that stay lines, before anything depends on the count."""
        for number in order:
            step = self.fused.steps[number]
            if step.kind in ("axis", "affine", "divide", "fold", "inside") and all(
                operand in self.values for operand in step.operands
            ):
                self._follow_line(number, step, [self.values[each] for each in step.operands])

    def _follow_line(self, number: int, step: Step, operands: list[Index]) -> None:
        line = operands[0] if operands else None
        if step.kind in ("axis", "affine") or not isinstance(line, Line):
            self.values[number] = getattr(self, "_" + step.kind)(step.attr, *operands)
        elif step.kind != "divide" and line.step.equals_constant(1):
            length = self.integer(step.attr[1] if step.kind == "fold" else step.attr)
            at = line.first
            self.count = least(
                self.count, where(at < 0, -at, where(at < length, length - at, self.lanes))
            )
            inside = (at >= 0) & (at < length)
            if step.kind == "inside":
                self.values[number] = inside
            else:
                slope = where(inside, line.step, at.like(step.attr[0]))
                self.values[number] = Line(self._fold(step.attr, at), slope)

    def integer(self, name: str | int) -> Value:
        if isinstance(name, int):
            return self.builder.constant(name, self.fused.index_dtype)
        return self.builder.named(name, self.fused.index_dtype)

    def active(self) -> Value:
        return self.builder.lane_numbers(I32, self.lanes) < self.count.to(I32)

    def spread(self, index: Index) -> Value:
        """Give each lane its index. Idle lanes repeat the last, so that all are in range."""
        if isinstance(index, Value):
            return index
        numbers = self.builder.lane_numbers(self.count.dtype, self.lanes)
        return index.first + least(numbers, greatest(self.count - 1, 0)) * index.step

    def _axis(self, axis: int) -> Index:
        return self.counters[axis]

    def _affine(self, names: tuple[str | int, ...], *indices: Index) -> Index:
        total, *weights = map(self.integer, names)
        if any(isinstance(index, Value) and index.lanes > 1 for index in indices):
            indices = tuple(map(self.spread, indices))
        steps = []
        for index, weight in zip(indices, weights, strict=True):
            total += weight * (index.first if isinstance(index, Line) else index)
            if isinstance(index, Line):
                steps.append(weight * index.step)
        return Line(total, sum(steps[1:], steps[0])) if steps else total

    def _divide(self, name: str, index: Index) -> Value:
        return divide_by(self.spread(index), name)

    def _fold(self, attr: tuple[int, str, str, str], index: Index) -> Value:
        at = self.spread(index)
        slope, length, low, high = map(self.integer, attr)
        return where(at < 0, at * slope + low, where(at < length, at, at * slope + high))

    def _inside(self, length: str, index: Index) -> Value:
        return self.spread(index).bits() < self.integer(length).bits()

    def _as_index(self, length: str, data: Value) -> Value:
        last = (self.integer(length) - 1).to(data.dtype)
        return least(greatest(data, 0), last).to(self.fused.index_dtype)

    def _as_data(self, _: None, index: Index) -> Value:
        return self.spread(index).to(I64)

    def _scalar(self, attr: tuple[int, DType]) -> Number:
        slot, dtype = attr
        first = self.fused.pointer_count + 1 + slot
        slots = range(first, first + _fields(dtype))
        raw = [self.builder.argument(slot, stored_dtype(dtype)) for slot in slots]
        return from_parts([from_stored(part, dtype) for part in raw])

    def _apply(self, function: Callable[..., Number], *operands: Number) -> Number:
        return function(*operands)

    def _reduced(self, number: int) -> Number:
        return self.reduced(number)

    def _load(self, attr: tuple[int, DType], index: Index, *guards: Value) -> Number:
        slot, dtype = attr
        pointer, fields, raw = self.builder.pointer(slot), _fields(dtype), stored_dtype(dtype)
        if isinstance(index, Line) and all(guard.lanes == 1 for guard in guards):
            count = self.count
            for guard in guards:
                count = where(guard, count, 0)
            loaded = self.builder.load_run(pointer, Run(*index, count, self.lanes), raw, fields)
            parts = (
                [loaded]
                if fields == 1
                else [loaded.pick(range(k, loaded.lanes, 2)) for k in (0, 1)]
            )
        else:
            at = self.spread(index)
            for guard in guards:
                at = where(guard, at, 0)
            parts = [self.builder.load_input(pointer, at * fields + k, raw) for k in range(fields)]
        return from_parts([from_stored(part, dtype) for part in parts])

    def store(self, store: Store) -> None:
        parts = [to_stored(part, store.dtype) for part in parts_of(self.values[store.value])]
        self.write(self.builder.pointer(store.pointer), self.values[store.index], parts)

    def write(self, pointer: Value, index: Index, parts: list[Value]) -> None:
        if isinstance(index, Value):
            for lane in range(index.lanes):
                with self.builder.when(self.count > lane):
                    at = index.pick([lane]) * len(parts)
                    for k, part in enumerate(parts):
                        self.builder.store(pointer, at + k, part.pick([lane]))
            return
        data = parts[0].widen(self.lanes)
        if len(parts) == 2:
            order = [lane + k * self.lanes for lane in range(self.lanes) for k in (0, 1)]
            data = data.pick(order, parts[1].widen(self.lanes))
        self.builder.store_run(pointer, Run(*index, self.count, self.lanes), data, len(parts))


def _fields(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1
