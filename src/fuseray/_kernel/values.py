"""What an expression in a kernel stands for: a Python constant, a typed value, or a tuple of them.

Operations are typed by the same table as array code, so a kernel computes what NumPy would.

With a float32 array `x` and a loop's variable `i`:

    2 * 3          the constant 6
    i + 1          a weak int64: it stands for a Python integer
    x[i] * i       a float32, since a weak number takes the other operand's dtype
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._codegen.ir import BOOL, F32, F64, I64, Builder, DType, Value
from .._codegen.maths.complexes import Number
from .._codegen.maths.conversion import convert, from_parts, part_dtype, parts_of, select
from .._graph import elementwise_rules as rules
from .._graph.ops import COMPARISONS, OPS
from .._graph.typed_ops import Loop, resolve, supported

_WEAK_TYPES = {"i": int, "f": float, "c": complex}
_KIND_ORDER = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}

FailIf: TypeAlias = Callable[[Value, type[Exception], str, Value], None]
"""Make the call fail if a condition holds, with a message that has a NUL for a number."""


@dataclass(eq=False, frozen=True)
class Typed:
    """A number that is known only when the kernel runs."""

    number: Number
    dtype: DType
    weak: bool = False
    """Whether it is a Python number, which takes on the dtype of what it is combined with."""

    @property
    def real(self) -> Typed:
        return Typed(parts_of(self.number)[0], np.empty(0, self.dtype).real.dtype, self.weak)

    @property
    def imag(self) -> Any:
        if self.dtype.kind != "c":
            return self.dtype.type(0)
        return Typed(parts_of(self.number)[1], part_dtype(self.dtype), self.weak)

    @property
    def value(self) -> Value:
        assert isinstance(self.number, Value)
        return self.number


def python_int(value: Value) -> Typed:
    return Typed(value.to(I64), I64, weak=True)


def describe(value: Any) -> str:
    if isinstance(value, Typed):
        return f"a {value.dtype}"
    return getattr(value, "description", None) or f"a {type(value).__name__}"


def check_count(name: str, args: Sequence[Any], *counts: int) -> None:
    if len(args) not in counts:
        wanted = " or ".join(map(str, counts))
        raise TypeError(f"the number of arguments of {name} is {wanted} here, not {len(args)}")


class Numbers:
    """Arithmetic on the values of one kernel."""

    def __init__(self, builder: Builder, fail_if: FailIf | None) -> None:
        self.builder, self.fail_if = builder, fail_if

    def usable(self, dtype: Any) -> DType:
        found = supported(dtype)
        if part_dtype(found) == F64 and not self.builder.target.has_float64:
            raise TypeError("this device has no float64")
        return found

    def natural(self, kind: Any) -> DType:
        """Return the dtype in which Python's numbers of a type are computed."""
        real = F64 if self.builder.target.has_float64 else F32
        return {bool: BOOL, int: I64, float: real, complex: np.result_type(real, 1j)}[kind]

    def typed(self, value: Any) -> Typed:
        if isinstance(value, Typed):
            return value
        if isinstance(value, np.generic):
            return self.cast(value, self.usable(value.dtype))
        if type(value) not in (bool, int, float, complex):
            raise TypeError(f"a number is needed here, not {describe(value)}")
        dtype = self.natural(type(value))
        return Typed(self.cast(value, dtype).number, dtype, weak=dtype != BOOL)

    def cast(self, value: Any, dtype: DType) -> Typed:
        if isinstance(value, bool | int | float | complex | np.generic):
            with np.errstate(all="ignore"):
                exact = np.array(value, dtype).item()
            parts = (exact.real, exact.imag) if dtype.kind == "c" else (exact,)
            return Typed(
                from_parts([self.builder.constant(p, part_dtype(dtype)) for p in parts]), dtype
            )
        value = self.typed(value)
        return Typed(value.number if value.dtype == dtype else convert(value.number, dtype), dtype)

    def fitted(self, value: Any, dtype: DType) -> Typed:
        """Convert where no cast is written, so that a Python integer has to fit, as in NumPy."""
        is_python_int = isinstance(value, Typed) and value.weak and value.dtype == I64
        if self.fail_if and is_python_int and dtype.kind in "iu" and dtype != I64:
            number, limits = value.value, np.iinfo(dtype)
            self.fail_if(
                (number < limits.min) | (number > min(limits.max, 2**63 - 1)),
                OverflowError,
                f"integer \0 is out of bounds for {dtype}; "
                "widen what it meets with int(x), or cast it so that it wraps",
                number,
            )
        return self.cast(value, dtype)

    def assigned(self, value: Any, dtype: DType, target: str) -> Typed:
        """Convert for an assignment, which may narrow a value but not change its kind."""
        own = self.typed(0 if type(value) is int else value).dtype
        if _KIND_ORDER[own.kind] > _KIND_ORDER[dtype.kind]:
            raise TypeError(
                f"{target} holds {dtype} and cannot take a {own}; convert it, as in {dtype}(x)"
            )
        return self.fitted(value, dtype)

    def condition(self, value: Any) -> Value:
        return self.cast(value, BOOL).value

    def index(self, value: Any) -> Value:
        found = self.typed(value)
        if found.dtype.kind not in "iu":
            raise TypeError(f"an integer is needed here, not {describe(found)}")
        return found.value.to(I64)

    def kind(self, value: Any) -> Any:
        """Return what promotion goes by: a dtype, or the Python type of a weak number."""
        if type(value) in (int, float, complex):
            return type(value)
        found = self.typed(value)
        return _WEAK_TYPES[found.dtype.kind] if found.weak else found.dtype

    def common(self, values: Sequence[Any]) -> Any:
        """Return a value, or tuple of them, of the type that all the values fit in."""
        if all(isinstance(each, tuple) and len(each) == len(values[0]) for each in values):
            return tuple(self.common(column) for column in zip(*values, strict=True))
        kinds = [self.kind(each) for each in values]
        joint = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
        if all(isinstance(kind, type) for kind in kinds):
            return self.typed(_WEAK_TYPES[joint.kind]())
        return self.cast(0, self.usable(joint))

    def apply(self, name: str, *operands: Any) -> Typed:
        """Apply an operation as its operator does: Python's numbers give a Python number."""
        kinds = [self.kind(each) for each in operands]
        is_weak = all(isinstance(kind, type) for kind in kinds)
        if is_weak:
            inexact = name == "divide" or (name != "ldexp" and {float, complex} & set(kinds))
            exponent_type = kinds[-1]
            kinds = [self.natural(float if inexact and kind is int else kind) for kind in kinds]
            if name == "power" and kinds[0] == kinds[1]:
                kinds[1] = exponent_type
        elif name in COMPARISONS and all(np.dtype(kind).kind in "iu" for kind in kinds):
            # A Python integer need not fit the other operand's dtype.
            pairs = zip(kinds, operands, strict=True)
            kinds = [each.dtype if isinstance(each, Typed) else kind for kind, each in pairs]
        loop, rewritten = rules.rewrite(resolve(OPS[name], tuple(kinds)), operands)
        if loop.op.name == "power" and isinstance(rewritten[1], Typed):
            number = self._power_by_variable(loop, *rewritten)
        else:
            number = self._emit(loop, rewritten)
        stays_weak = is_weak and loop.dtype.kind in _WEAK_TYPES and loop.dtype.itemsize >= 4
        return Typed(number, loop.dtype, stays_weak)

    def _emit(self, loop: Loop, operands: Sequence[Any]) -> Number:
        for dtype in (*loop.inputs, loop.dtype):
            self.usable(dtype)
        args = [
            self.fitted(each, self.usable(dtype if isinstance(kind, type) else kind)).number
            for each, kind, dtype in zip(operands, loop.given, loop.inputs, strict=True)
        ]
        return loop(*args)

    def _power_by_variable(self, loop: Loop, base: Any, exponent: Typed) -> Number:
        """Apply, while the kernel runs, the rules that array code applies to a known exponent."""
        if self.fail_if and loop.dtype.kind == exponent.dtype.kind == "i":
            message = "an integer cannot be raised to the negative power \0; use a float"
            self.fail_if(exponent.value < 0, ValueError, message, exponent.value.to(I64))
        number = self._emit(loop, (base, exponent))
        if loop.dtype.kind in "fc" and rules.has_exact_powers(loop):
            for special in rules.EXACT_POWERS:
                if isinstance(special, int) or exponent.dtype.kind != "i":
                    exact = self._emit(*rules.rewrite(loop, (base, special)))
                    number = select(self.apply("equal", exponent, special).value, exact, number)
        return number


def flatten(value: Any) -> list[Value]:
    """Return the IR values in a typed value or a tuple of them."""
    if isinstance(value, tuple):
        return [part for each in value for part in flatten(each)]
    return list(parts_of(value.number))


def rebuild(model: Any, parts: Iterator[Value]) -> Any:
    """Undo `flatten`, with the types of `model`."""
    if isinstance(model, tuple):
        return tuple(rebuild(each, parts) for each in model)
    return Typed(from_parts([next(parts) for _ in parts_of(model.number)]), model.dtype, model.weak)


def _narrows(value: Any, dtype: DType) -> bool:
    is_integer = isinstance(value, Typed) and value.dtype.kind in "iu" and dtype.kind in "iu"
    return is_integer and np.can_cast(value.dtype, I64) and not np.can_cast(value.dtype, dtype)


def conform(numbers: Numbers, value: Any, model: Any, target: str) -> Any:
    """Convert a value, or a tuple of them, for assignment to something of the type of `model`."""
    if not isinstance(model, tuple):
        if numbers.fail_if and _narrows(value, model.dtype):
            # In Python the variable would widen, so a value that needs that has to be reported.
            value = python_int(value.value)
        return numbers.assigned(value, model.dtype, target)
    if not isinstance(value, tuple) or len(value) != len(model):
        raise TypeError(f"{target} holds a tuple of {len(model)} and cannot take {describe(value)}")
    return tuple(conform(numbers, *pair, target) for pair in zip(value, model, strict=True))


class MutableLocal:
    """A local that can be assigned again."""

    def __init__(self, numbers: Numbers, model: Any, name: str) -> None:
        self.numbers, self.model, self.name = numbers, model, name
        self.variables = [
            numbers.builder.declare("variable", part.dtype) for part in flatten(model)
        ]

    def get(self) -> Any:
        builder = self.numbers.builder
        return rebuild(
            self.model, (builder.effect("get", each.dtype, (each,)) for each in self.variables)
        )

    def set(self, value: Any) -> None:
        parts = flatten(conform(self.numbers, value, self.model, self.name))
        for variable, part in zip(self.variables, parts, strict=True):
            self.numbers.builder.effect("set", BOOL, (variable, part))
