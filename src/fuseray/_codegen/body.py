"""Turn the steps of a fused kernel into IR for one set of lanes.

An index is kept in the simplest of three forms, because that decides what a load costs. With lanes
along `j`:

    a[i]          the same in all lanes         one load
    b[i, j]       a `Line`: first, and a step   one wide load
    c[k[j]]       a vector                      a load for each lane

`Body` has a method for each kind of step. The CPU's and the GPU's subclasses choose the accesses.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .fused import Fused, Step, Store
from .ir import BOOL, I32, I64, U64, Builder, DType, Value, Variable, greatest, least, where
from .maths.ciphers import Cipher
from .maths.complexes import Number
from .maths.conversion import from_parts, from_stored, parts_of, stored_dtype, to_stored


class Line(NamedTuple):
    first: Value
    step: Value


Index: TypeAlias = Value | Line

_INDEX_STEPS = frozenset({"axis", "affine", "divide", "fold", "inside", "outside"})


def divide_by(number: Value, name: str) -> Value:
    """Divide a non-negative index by a launch integer."""
    builder = number.builder
    if number.dtype != I32:
        return number / builder.named(name, number.dtype)
    magic = builder.named(name + ".magic", number.bits().dtype).to(U64)
    return ((number.bits().to(U64) * magic) >> builder.named(name + ".shift", U64)).to(I32)


def launch_integer(integers: dict[str, int], name: str) -> int:
    """Look up a launch integer, or derive the constants that turn division into a product."""
    if name in integers:
        return integers[name]
    divisor, _, part = name.partition(".")
    shift = 31 + (integers[divisor] - 1).bit_length()
    return shift if part == "shift" else -(-(1 << shift) // integers[divisor])


class Body:
    """The values of some steps at given loop counters, for the first `count` of `lanes` lanes."""

    def __init__(
        self,
        builder: Builder,
        fused: Fused,
        wanted: Iterable[int],
        counters: dict[int, Index],
        lanes: int,
        count: Value,
        reduced: Callable[[int], Number],
        known: dict[int, Any] | None = None,
    ) -> None:
        self.builder, self.fused, self.counters, self.reduced = builder, fused, counters, reduced
        self.lanes, self.count = lanes, count
        self.values: dict[int, Any] = dict(known or {})
        order = sorted(fused.needed(wanted, self.values) - self.values.keys())
        for number in order:
            step = fused.steps[number]
            if step.kind in _INDEX_STEPS and all(each in self.values for each in step.operands):
                self.early_index(number, step)
        self.early_loads([number for number in order if fused.steps[number].kind == "load"])
        for number in order:
            if number not in self.values:
                self.compute(number)

    def compute(self, number: int) -> None:
        step = self.fused.steps[number]
        operands = [self.values[operand] for operand in step.operands]
        self.values[number] = getattr(self, "_" + step.kind)(step.attr, *operands)

    def early_index(self, number: int, step: Step) -> None:
        """Take the chance to compute an index that depends on no data, before all else."""
        self.compute(number)

    def early_loads(self, numbers: list[int]) -> None:
        """Take the chance to issue loads together."""

    def read(
        self, pointer: Value, index: Index, guards: Sequence[Value], raw: DType, fields: int
    ) -> list[Value]:
        """Return each field of the records at an index, lane by lane."""
        at = self.spread(index)
        for guard in guards:
            at = where(guard, at, 0)
        return [self.builder.load_input(pointer, at * fields + k, raw) for k in range(fields)]

    def write(self, pointer: Value, index: Index, parts: list[Value]) -> None:
        """Store the fields of a record for each active lane."""
        self.write_lanes(pointer, index, parts)

    def write_lanes(
        self, pointer: Value, index: Index, parts: list[Value], mask: Value | None = None
    ) -> None:
        indices = self.spread(index)
        for lane in range(indices.lanes):
            is_due = self.count > lane
            with self.builder.when(is_due if mask is None else is_due & mask.pick([lane])):
                at = indices.pick([lane]) * len(parts)
                for k, part in enumerate(parts):
                    self.builder.store(pointer, at + k, part.pick([lane]))

    def integer(self, name: str | int) -> Value:
        if isinstance(name, int):
            return self.builder.constant(name, self.fused.index_dtype)
        return self.builder.named(name, self.fused.index_dtype)

    def active(self) -> Value:
        if self.count.equals_constant(self.lanes):
            return self.builder.constant(True, BOOL).widen(self.lanes)
        return self.builder.lane_numbers(I32, self.lanes) < self.count.to(I32)

    def spread(self, index: Index) -> Value:
        """Give each lane its index. Idle lanes repeat the last, so that all are in range."""
        if isinstance(index, Value):
            return index
        numbers = self.builder.lane_numbers(self.count.dtype, self.lanes)
        if self.builder.target.is_gpu or not self.count.equals_constant(self.lanes):
            numbers = least(numbers, greatest(self.count - 1, 0))
        return self.first_of(index) + numbers * index.step

    def first_of(self, line: Line) -> Value:
        """Return the index of the first lane."""
        return line.first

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

    def _fold(self, attr: tuple[int | str, ...], index: Index) -> Value:
        at = self.spread(index)
        slope, length, low, high = map(self.integer, attr)
        return where(at < 0, at * slope + low, where(at < length, at, at * slope + high))

    def _inside(self, length: str, index: Index) -> Value:
        return self.spread(index).bits() < self.integer(length).bits()

    def _outside(self, _: None, *guards: Value) -> Value:
        return ~functools.reduce(operator.and_, guards)

    def _as_index(self, length: str, data: Value) -> Value:
        last = (self.integer(length) - 1).to(data.dtype)
        return least(greatest(data, 0), last).to(self.fused.index_dtype)

    def _as_data(self, _: None, index: Index) -> Value:
        return self.spread(index).to(I64)

    def _scalar(self, attr: tuple[int, DType]) -> Number:
        slot, dtype = attr
        first = self.fused.pointer_count + 1 + slot
        slots = range(first, first + field_count(dtype))
        return from_raw((self.builder.argument(slot, stored_dtype(dtype)) for slot in slots), dtype)

    def _random(
        self, attr: tuple[Cipher, DType], index: Index, key: Value, counter: Value
    ) -> Value:
        """Neighbouring words come from one block of the cipher, and share its work if they can."""
        cipher, dtype = attr
        per_block = cipher.block_bytes // dtype.itemsize
        shift = per_block.bit_length() - 1

        def one_by_one() -> Value:
            at = self.spread(index)
            word, *others = cipher.words(key, counter + (at >> shift).to(U64), dtype)
            for position, other in enumerate(others, 1):
                word = where((at & (per_block - 1)).eq(position), other, word)
            return word

        if isinstance(index, Value) or not 1 < per_block <= self.lanes:
            return one_by_one()
        builder, blocks = self.builder, self.lanes // per_block
        drawn = Variable(builder.constant(0, dtype).widen(self.lanes))
        with builder.when(index.step.eq(1) & (self.first_of(index) & (per_block - 1)).eq(0)):
            first = counter + (self.first_of(index) >> shift).to(U64)
            words = cipher.words(
                key, first + builder.lane_numbers(U64, blocks) if blocks > 1 else first, dtype
            )
            drawn.set(interleave(words, blocks))
        with builder.otherwise():
            drawn.set(one_by_one())
        return drawn.get()

    def _apply(self, function: Callable[..., Number], *operands: Number) -> Number:
        return function(*operands)

    def _reduced(self, number: int) -> Number:
        return self.reduced(number)

    def _load(self, attr: tuple[int, DType, int], index: Index, *guards: Value) -> Any:
        slot, dtype, length = attr
        pointer, fields = self.builder.pointer(slot), length * field_count(dtype)
        return from_record(self.read(pointer, index, guards, stored_dtype(dtype), fields), dtype)

    def _field(self, number: int, record: list[Value]) -> Value:
        return record[number]

    def store(self, store: Store) -> None:
        parts = [part for each in store.values for part in to_raw(self.values[each], store.dtype)]
        pointer, index = self.builder.pointer(store.pointer), self.values[store.place]
        if store.mask is None:
            self.write(pointer, index, parts)
        else:
            self.write_lanes(pointer, index, parts, self.values[store.mask])


def field_count(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def interleave(fields: Sequence[Value], lanes: int) -> Value:
    """Lay fields side by side, record after record."""
    if len(fields) == 1:
        return fields[0].widen(lanes)
    if len(fields) % 2:
        rest, last = interleave(fields[:-1], lanes), len(fields) - 1
        records = ([*range(i * last, i * last + last), rest.lanes + i] for i in range(lanes))
        return rest.pick([lane for record in records for lane in record], fields[-1].widen(lanes))
    even, odd = interleave(fields[::2], lanes), interleave(fields[1::2], lanes)
    return even.pick([lane + k * even.lanes for lane in range(even.lanes) for k in (0, 1)], odd)


def separated(records: Value, fields: int) -> list[Value]:
    if fields == 1:
        return [records]
    return [records.pick(range(k, records.lanes, fields)) for k in range(fields)]


def to_raw(number: Number, dtype: DType) -> list[Value]:
    return [to_stored(part, dtype) for part in parts_of(number)]


def from_record(parts: list[Value], dtype: DType) -> Number | list[Value]:
    if len(parts) == field_count(dtype):
        return from_raw(parts, dtype)
    return [from_stored(part, dtype) for part in parts]


def from_raw(parts: Iterable[Value], dtype: DType) -> Number:
    return from_parts([from_stored(part, dtype) for part in parts])
