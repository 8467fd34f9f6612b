"""Calls to the language's own functions, to Python's built-ins, and to NumPy's and `math`'s."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._codegen.body import field_count
from .._codegen.ir import I32, U32, Value, fma, greatest
from .._codegen.maths.conversion import from_stored, stored_dtype, to_stored
from .._graph.layout import dense_strides
from .._graph.ops import OPERATORS, OPS
from .assumptions import package_of
from .context import Context, Span
from .memory import Memory, Private, Zipped
from .numpy_functions import NumpyFunctions
from .values import Typed, check_count, describe, whole

_MATH_NAMES = {
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh",
    "acosh": "arccosh", "atanh": "arctanh", "pow": "power", "lgamma": "gammaln",
    "radians": "deg2rad", "degrees": "rad2deg", "remainder": "ieee_remainder",
}  # fmt: skip
_CALLABLES = OPERATORS | {abs: "absolute", pow: "power"}
_MOST_RANKED = 1 << 15


class Groups(NamedTuple):
    length: Any
    size: Any
    batch: Any


class Parallel(NamedTuple):
    span: Span


def is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    return not isinstance(value, Typed | Memory | Private | Zipped | Span)


def _is_dtype(function: Any) -> bool:
    return isinstance(function, np.dtype) or (
        isinstance(function, type) and issubclass(function, np.generic)
    )


def _must_run_each_time(function: Any) -> bool:
    """Tell whether this prints, reads a clock or draws random numbers."""
    owners = function, type(getattr(function, "__self__", None))
    homes = {part for each in owners for part in str(getattr(each, "__module__", "")).split(".")}
    return function is print or bool(homes & {"random", "_random", "time"})


class Intrinsics:
    def __init__(self, context: Context, inline: Callable[..., Any]) -> None:
        self.context, self.numbers, self.machine = context, context.numbers, context.machine
        self.inline, self.numpy = inline, NumpyFunctions(context.numbers)

    def call(self, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        if hasattr(function, "intrinsic"):
            bound = inspect.signature(function).bind(*args, **options)
            bound.apply_defaults()
            if name.startswith("atomic_"):
                return self.atomic(name.removeprefix("atomic_"), *bound.args)
            return getattr(self, name)(*bound.args)
        if _must_run_each_time(function):
            raise TypeError(
                f"{name} cannot be called in a kernel, as it would run only once, when the kernel "
                "is compiled; pass values in and out as arrays"
            )
        if function is range:
            check_count(name, args, 1, 2, 3)
            return self.context.span(*{1: (0, *args, 1), 2: (*args, 1)}.get(len(args), args))
        is_library = self.is_library(function)
        if inspect.isfunction(function) and not is_library:
            return self.inline(function, args, options)
        # fuseray's own functions would give an array, and NumPy's ufuncs other bits.
        is_compiled = self.numpy.is_ufunc(function) or (
            package_of(function) == "fuseray" and self.numpy.is_composed(name)
        )
        if is_constant((*args, *options.values())) and not is_compiled:
            function = function.type if isinstance(function, np.dtype) else function
            found = self.context.assumptions.call(function, tuple(args), options)
            return found[()] if isinstance(found, np.ndarray) and not found.ndim else found
        if inspect.ismethod(function) and not self.is_library(function.__func__):
            return self.call(function.__func__, (function.__self__, *args), options)
        if is_library and not _is_dtype(function):
            return self.numpy.call(function, args, options)
        if options:
            raise TypeError(f"{name} takes no keywords in a kernel")
        if function in _CALLABLES:
            return self.apply(_CALLABLES[function], *args)
        if _is_dtype(function) or function in (bool, int, float):
            check_count("a cast", args, 1)
            return self.conversion(function, *args)
        if getattr(math, name, None) is function:
            return self.from_math(name, args)
        return self.built_in(function, args)

    def is_library(self, function: Any) -> bool:
        """Tell whether this is array code. Only fuseray's own kernels have helpers in fuseray."""
        package = package_of(function)
        if package == "fuseray" and inspect.isfunction(function):
            return self.numpy.is_composed(function.__name__) or not self.context.is_built_in
        return package in ("numpy", "scipy", "fuseray") or isinstance(function, np.ufunc)

    def apply(self, name: str, *operands: Any) -> Typed:
        op = OPS[name]
        takes = len(inspect.signature(op.real).parameters) if op.real else len(operands)
        check_count(name, operands, getattr(op.numpy, "nin", takes))
        return self.numbers.apply(name, *operands)

    def rounded(self, name: str, value: Any) -> Typed:
        """Round to a Python integer. One that is whole already would lose digits as a float."""
        is_whole = self.numbers.typed(value).dtype.kind in "biu"
        return self.conversion(int, value if is_whole else self.apply(name, value))

    def conversion(self, kind: Any, value: Any) -> Typed:
        if _is_dtype(kind):
            return self.numbers.cast(value, self.numbers.usable(kind))
        converted = self.numbers.cast(value, self.numbers.natural(kind))
        return Typed(converted.number, converted.dtype, weak=kind is not bool)

    def from_math(self, name: str, args: Sequence[Any]) -> Typed:
        if (op := _MATH_NAMES.get(name, name)) not in OPS:
            raise TypeError(f"math.{name} cannot be used in a kernel")
        if op in ("floor", "ceil", "trunc"):
            check_count(name, args, 1)
            return self.rounded(op, args[0])
        if op == "log" and len(args) == 2:
            return self.apply("divide", *(self.from_math(op, [each]) for each in args))
        reals = [
            each if self.numbers.typed(each).dtype.kind == "f" else self.conversion(float, each)
            for each in args
        ]
        return self.apply(op, *(args if op == "ldexp" else reals))

    def built_in(self, function: Any, args: Sequence[Any]) -> Any:
        apply = self.apply
        if function is len and len(args) == 1:
            return self.length(args[0])
        if function in (min, max) and len(args) > 1:
            better = "less" if function is min else "greater"
            best = args[0]
            for each in args[1:]:
                model = self.numbers.common([best, each])
                best = replace(
                    apply("where", apply(better, each, best), each, best), weak=model.weak
                )
            return best
        if function is divmod:
            return apply("floor_divide", *args), apply("remainder", *args)
        if function is round and len(args) == 1:
            return self.rounded("rint", args[0])
        if function is round and len(args) == 2 and not self.numbers.typed(args[0]).weak:
            return self.numpy.round(*args)
        if function is complex:
            return apply("make_complex", *args)
        name = getattr(function, "__name__", describe(function))
        raise TypeError(f"{name} cannot be called like this in a kernel")

    def length(self, value: Any) -> Any:
        if isinstance(value, Span):
            return whole(greatest(value.items.count, 0))
        if isinstance(value, Typed | Private):
            raise TypeError(f"{describe(value)} has no length")
        return value.shape[0] if isinstance(value, Memory | Zipped) else len(value)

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
            return Zipped(tuple(self.reserve(space, description, length, each) for each in dtype))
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
        for member in array.members if isinstance(array, Zipped) else (array,):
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
            return Zipped(tuple(self.private(items, each) for each in dtype))
        dtype = self.numbers.usable(dtype)
        arrays = [
            self.machine.reserve_private(items.items, stored_dtype(dtype))
            for _ in range(field_count(dtype))
        ]
        return Private(items.items, arrays, dtype)

    def group_scan(self, values: Any, combine: Any, keep: bool = True) -> Any:
        self.for_the_group("a group operation")
        is_tuple = isinstance(values, Zipped)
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
