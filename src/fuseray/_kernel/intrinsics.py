"""Translate the functions of `fuseray.lang`: groups, their arrays, and collective operations.

    bins = shared_zeros(256, int)     ->    declare 256 shared elements
                                            for k in parallel(range(256)): bins[k] = 0

Arguments are checked here. What differs between devices is left to the `Machine`.
"""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._codegen.body import field_count
from .._codegen.ir import I32, U32, Value, fma
from .._codegen.maths.conversion import from_stored, stored_dtype, to_stored
from .._graph.layout import dense_strides
from .context import Context, Span
from .memory import ArrayTuple, Memory, Private
from .values import Typed, describe

_MOST_RANKED = 1 << 15


class Groups(NamedTuple):
    length: Any
    size: Any
    batch: Any


class Parallel(NamedTuple):
    span: Span


class Intrinsics:
    """A method for each function in `vocabulary.py`, by the same name."""

    def __init__(self, context: Context, call: Callable[..., Any]) -> None:
        """`call` translates a call to the function with which a group operation combines."""
        self.context, self.numbers, self.machine = context, context.numbers, context.machine
        self.call = call

    def emit(self, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        bound, name = inspect.signature(function).bind(*args, **options), function.__name__
        bound.apply_defaults()
        if name.startswith("atomic_"):
            return self.atomic(name.removeprefix("atomic_"), *bound.args)
        return getattr(self, name)(*bound.args)

    def groups(self, length: Any, size: Any, batch: Any) -> Groups:
        if not isinstance(size, Typed) and operator.index(size) < 1:
            raise ValueError(f"the size of a group's chunk must be positive, not {size}")
        return Groups(length, size, batch)

    def parallel(self, items: Any) -> Parallel:
        if not isinstance(items, Span):
            raise TypeError(f"parallel takes a chunk or a range, not {describe(items)}")
        return Parallel(items)

    def for_the_group(self, name: str) -> None:
        if self.context.item is not None or not self.context.in_group:
            raise SyntaxError(f"{name} belongs in the loop over groups, outside any parallel loop")

    def reserve(self, space: str, description: str, length: Any, dtype: Any) -> Any:
        if isinstance(dtype, tuple):
            return ArrayTuple(
                tuple(self.reserve(space, description, length, each) for each in dtype)
            )
        shape = length if isinstance(length, tuple) else (length,)
        if not all(isinstance(each, int | np.integer) and each > 0 for each in shape):
            raise TypeError(f"the length of {description} is a positive constant")
        dtype, shape = self.numbers.usable(dtype), tuple(map(int, shape))
        pointer = self.machine.reserve(
            space, math.prod(shape) * field_count(dtype), stored_dtype(dtype)
        )
        return Memory(description, pointer, dtype, shape, dense_strides(shape))

    def shared(self, length: Any, dtype: Any) -> Any:
        self.for_the_group("shared")
        return self.reserve("shared", "a shared array", length, dtype)

    def shared_zeros(self, length: Any, dtype: Any) -> Any:
        array = self.shared(length, dtype)
        for member in array.members if isinstance(array, ArrayTuple) else (array,):
            pointer = member.pointer
            clear = functools.partial(self.clear, pointer)
            self.machine.parallel(self.context.span(0, pointer.attr, 1).items, clear)
        return array

    def clear(self, pointer: Value, position: Value, _: Value) -> None:
        pointer.builder.store(pointer, position.to(I32), pointer.like(0))

    def local(self, length: Any, dtype: Any) -> Any:
        if self.context.item is None:
            raise SyntaxError("local belongs in a parallel loop; use shared for a group's array")
        return self.reserve("private", "a local array", length, dtype)

    def private(self, items: Any, dtype: Any) -> Any:
        self.for_the_group("private")
        if not isinstance(items, Span) or not items.items.bound:
            raise TypeError(
                "private takes a chunk of constant size, or a constant range with items"
            )
        if isinstance(dtype, tuple):
            return ArrayTuple(tuple(self.private(items, each) for each in dtype))
        dtype = self.numbers.usable(dtype)
        arrays = [
            self.machine.reserve_private(items.items, stored_dtype(dtype))
            for _ in range(field_count(dtype))
        ]
        return Private(items.items, arrays, dtype)

    def group_scan(self, values: Any, combine: Any, keep: bool = True) -> Any:
        self.for_the_group("a group operation")
        is_tuple = isinstance(values, ArrayTuple)
        members = values.members if is_tuple else (values,)
        if not all(isinstance(member, Private) for member in members):
            raise TypeError(f"a group operation takes a private array, not {describe(values)}")

        def from_parts(parts: Sequence[Value]) -> Any:
            rest = iter(parts)
            found = tuple(each.from_parts([next(rest) for _ in each.arrays]) for each in members)
            return found if is_tuple else found[0]

        def combined(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
            with self.context.as_pure_function():
                result = self.call(combine, (from_parts(a), from_parts(b)), {})
            pairs = values.paired(result) if is_tuple else [(values, result)]
            return [part for member, each in pairs for part in member.to_parts(self.context, each)]

        arrays = [array for member in members for array in member.arrays]
        return from_parts(self.machine.scan(members[0].items, arrays, combined, keep))

    def group_reduce(self, values: Any, combine: Any) -> Any:
        return self.group_scan(values, combine, keep=False)

    def group_rank(self, digits: Any, ranks: Any, starts: Any) -> None:
        self.for_the_group("group_rank")
        if not (
            all(isinstance(each, Private) and each.dtype.kind in "iu" for each in (digits, ranks))
            and digits is not ranks
            and digits.items.count is ranks.items.count
            and digits.items.bound <= min(_MOST_RANKED, np.iinfo(ranks.dtype).max + 1)
        ):
            raise TypeError(
                f"group_rank takes two private integer arrays over the same items, at most "
                f"{_MOST_RANKED} of them, and the second must be wide enough to number them"
            )
        is_shared = isinstance(starts, Memory) and starts.description == "a shared array"
        if (
            not is_shared
            or starts.dtype.kind not in "iu"
            or starts.shape not in [(2**k,) for k in range(1, 9)]
        ):
            raise TypeError("group_rank needs a shared integer array of 2, 4, ... or 256 elements")
        self.machine.rank(
            digits.items, digits.arrays[0], ranks.arrays[0], starts.pointer, starts.shape[0]
        )

    def atomic(self, kind: str, array: Any, index: Any, *operands: Any) -> Any:
        if not isinstance(array, Memory):
            raise TypeError(
                f"an atomic operation takes an argument or a shared array, not {describe(array)}"
            )
        return array.atomic(
            self.context, "cas" if kind == "compare_exchange" else kind, index, *operands
        )

    def fma(self, *operands: Any) -> Typed:
        dtype = self.numbers.common(operands).dtype
        if dtype.kind != "f" or dtype.itemsize < 4:
            raise TypeError(f"fma takes float32 or float64, not {dtype}")
        return Typed(fma(*(self.numbers.cast(each, dtype).value for each in operands)), dtype)

    def popcount(self, bits: Any) -> Typed:
        self.numbers.index(bits)
        unsigned = self.numbers.typed(bits).value.bits()
        return Typed(
            (unsigned.to(U32) if unsigned.dtype.itemsize < 4 else unsigned).apply("ctpop").to(I32),
            I32,
        )

    def bitcast(self, value: Any, dtype: Any) -> Typed:
        source, target = self.numbers.typed(value), self.numbers.usable(dtype)
        if source.dtype.itemsize != target.itemsize or {source.dtype.kind, target.kind} - set(
            "iuf"
        ):
            raise TypeError(f"the bits of a {source.dtype} cannot be read as a {target}")
        return Typed(
            from_stored(to_stored(source.value, source.dtype).view(stored_dtype(target)), target),
            target,
        )
