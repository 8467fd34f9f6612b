"""The arrays that a kernel can index: its arguments, constant tables, and those that it makes.

In a checked kernel, each index is compared with its axis before memory is touched:

    a[i, j]     ->    if i >= a.shape[0] or j >= a.shape[1]:   # unsigned, so negatives fail too
                          report the fault, and take 0
                      else:
                          load element i * a.strides[0] + j * a.strides[1]
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._codegen.body import field_count, from_raw
from .._codegen.ir import I64, Builder, DType, Value, Variable, where
from .._codegen.maths import arithmetic
from .._codegen.maths.conversion import parts_of, stored_dtype, to_stored
from .context import Context, Span
from .machine import Items
from .values import Typed, describe


@dataclass(eq=False)
class Memory:
    """An array as the kernel sees it. The two parts of a complex element lie side by side."""

    description: str
    pointer: Value
    dtype: DType
    shape: tuple[Any, ...]
    strides: tuple[Any, ...] = (1,)
    readable: bool = True
    writable: bool = True
    batch_strides: tuple[Any, ...] = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def access(self, context: Context, key: Any, action: Callable[[Value], Any]) -> Any:
        """Call `action` with the offset of an element, unless a check finds it out of bounds."""
        indices = key if isinstance(key, tuple) else (key,)
        if len(indices) != self.ndim:
            raise IndexError(
                f"{self.description} has {self.ndim} axes, but {len(indices)} indices are given"
            )
        numbers, builder = context.numbers, context.builder
        offset, checks = builder.constant(0, I64), []
        if len(self.batch_strides) > len(context.batch_item):
            raise SyntaxError("under vmap, a kernel can only read arrays inside its loop")
        for item, step in zip(context.batch_item, self.batch_strides, strict=False):
            offset += item * numbers.index(step)
        for index, length, stride in zip(indices, self.shape, self.strides, strict=True):
            at, size = numbers.index(index), numbers.index(length)
            if type(index) is int and index < 0:
                at += size
            checks.append((at, size))
            offset += at * numbers.index(stride)
        return context.within_bounds(self.description, checks, self.dtype, lambda: action(offset))

    def read_at(self, offset: Value) -> Typed:
        builder, fields, raw = offset.builder, field_count(self.dtype), stored_dtype(self.dtype)
        parts = [builder.load(self.pointer, offset * fields + k, raw) for k in range(fields)]
        return Typed(from_raw(parts, self.dtype), self.dtype)

    def write_at(self, offset: Value, value: Typed) -> None:
        parts = parts_of(value.number)
        for k, part in enumerate(parts):
            offset.builder.store(self.pointer, offset * len(parts) + k, to_stored(part, self.dtype))

    def get(self, context: Context, key: Any) -> Any:
        if not self.readable:
            raise TypeError(f"{self.description} is marked Out and cannot be read; mark it InOut")
        if self.writable and context.checked and context.group_count is None:
            raise SyntaxError(
                f"{self.description} is read before the loop while other groups may be writing it; "
                "pass it a second time, as In"
            )
        if self.writable and context.item is None:
            context.machine.is_reading = True
        return self.access(context, key, self.read_at)

    def converted(self, context: Context, value: Any) -> Typed:
        if not self.writable:
            raise TypeError(
                f"{self.description} cannot be written to; a parameter needs Out or InOut"
            )
        return context.numbers.assigned(value, self.dtype, self.description)

    def set(self, context: Context, key: Any, value: Any) -> None:
        stored = self.converted(context, value)
        context.change(
            lambda: self.access(context, key, lambda offset: self.write_at(offset, stored))
        )

    def atomic(self, context: Context, kind: str, key: Any, *operands: Any) -> Any:
        dtype = self.dtype
        takes_floats = kind in ("add", "min", "max", "exchange")
        if dtype.itemsize < 4 or dtype.kind not in ("iuf" if takes_floats else "iu"):
            wanted = "integers or floats" if takes_floats else "integers"
            raise TypeError(f"this atomic operation takes 32 and 64-bit {wanted}, not {dtype}")
        if not self.readable:
            raise TypeError(f"{self.description} is marked Out, but atomic operations need InOut")
        values = [self.converted(context, each).value for each in operands]
        indivisibly = _atomic if context.machine.needs_atomics(self.pointer) else _plainly
        target = self.pointer.builder.target
        if indivisibly is _atomic and dtype.itemsize == 8 and not target.has_long_atomics:
            raise TypeError(
                f"this device has no 64-bit atomic operations, which {self.description} of {dtype} "
                "needs; give it a 32-bit dtype, or use another device"
            )

        def act(offset: Value) -> Typed:
            return Typed(indivisibly(kind, self.pointer, offset, values), dtype)

        return Typed(context.change(lambda: self.access(context, key, act).value), dtype)


def _changed(kind: str, old: Value, operands: Sequence[Value]) -> Value:
    if kind in ("min", "max"):
        return (arithmetic.minimum if kind == "min" else arithmetic.maximum)(old, operands[0])
    if kind == "cas":
        return where(old.eq(operands[0]), operands[1], old)
    return operands[0] if kind == "exchange" else old.apply(kind, operands[0])


def _plainly(kind: str, pointer: Value, offset: Value, operands: Sequence[Value]) -> Value:
    old = pointer.builder.load(pointer, offset, operands[0].dtype)
    pointer.builder.store(pointer, offset, _changed(kind, old, operands))
    return old


def _atomic(kind: str, pointer: Value, offset: Value, operands: Sequence[Value]) -> Value:
    builder, value = pointer.builder, operands[0]
    if value.dtype.kind != "f":
        return builder.atomic(kind, pointer, offset, *operands)
    old = Variable(value.like(0))
    if kind == "add" and builder.target.language == "cuda":
        # CUDA's own addition flushes subnormals, which cannot matter beside a larger term.
        with builder.when(abs(value) > 2.0**-100):
            old.set(builder.atomic(kind, pointer, offset, value))
        with builder.otherwise():
            _retry(builder, kind, pointer, offset, value, old)
    else:
        _retry(builder, kind, pointer, offset, value, old)
    return old.get()


def _retry(
    builder: Builder, kind: str, pointer: Value, offset: Value, value: Value, old: Variable
) -> None:
    """Swap in the changed value if the element is still what it was thought to be, until it is."""
    with builder.loop():
        guess = old.get()
        seen = builder.atomic(
            "cas", pointer, offset, guess.bits(), _changed(kind, guess, [value]).bits()
        )
        old.set(seen.view(value.dtype))
        builder.leave_unless(seen.ne(guess.bits()))


@dataclass(eq=False)
class Private:
    """One element for each item of a parallel loop, in an array for each of its real parts."""

    items: Items
    arrays: list[Value]
    dtype: DType
    description = "a private array"

    def own_place(self, context: Context, key: Any) -> Value:
        item, items = context.item, self.items
        same_items = item and (item.items.start, item.items.count, item.items.step) == (
            items.start,
            items.count,
            items.step,
        )
        if item is None or key is not item.index or not same_items:
            raise IndexError(
                "a private array takes the variable of a parallel loop over its own items"
            )
        return item.place

    def get(self, context: Context, key: Any) -> Typed:
        return self.from_parts(context.machine.read(self.arrays, self.own_place(context, key)))

    def set(self, context: Context, key: Any, value: Any) -> None:
        context.machine.write(
            self.arrays, self.own_place(context, key), self.to_parts(context, value)
        )

    def from_parts(self, parts: Sequence[Value]) -> Typed:
        return Typed(from_raw(parts, self.dtype), self.dtype)

    def to_parts(self, context: Context, value: Any) -> list[Value]:
        stored = context.numbers.assigned(value, self.dtype, self.description)
        return [to_stored(part, self.dtype) for part in parts_of(stored.number)]


@dataclass(eq=False)
class ArrayTuple:
    """Arrays that are indexed together, with a tuple for each element."""

    members: tuple[Any, ...]
    description = "a tuple of arrays"

    @property
    def dtype(self) -> tuple[DType, ...]:
        return tuple(member.dtype for member in self.members)

    @property
    def shape(self) -> Any:
        return self.members[0].shape

    def paired(self, value: Any) -> list[tuple[Any, Any]]:
        if not isinstance(value, tuple) or len(value) != len(self.members):
            raise TypeError(f"a tuple of {len(self.members)} is needed here, not {describe(value)}")
        return list(zip(self.members, value, strict=True))

    def get(self, context: Context, key: Any) -> tuple[Any, ...]:
        return tuple(member.get(context, key) for member in self.members)

    def set(self, context: Context, key: Any, value: Any) -> None:
        for member, part in self.paired(value):
            member.set(context, key, part)


def is_constant(value: Any) -> bool:
    """Tell whether this is a Python object that is known while the kernel is compiled."""
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    return not isinstance(value, Typed | Memory | Private | ArrayTuple | Span)
