"""What each reduction keeps while it runs, and how two such states combine.

Merging is associative and commutative up to rounding, so lanes, threads and tasks can each reduce a
share of the elements in any grouping.

For `argmax`, the state is a value and its position:

    lift(x[i], i)              ->  (x[i], i)
    merge((5, 2), (7, 9))      ->  (7, 9)
    finish((7, 9))             ->  9
"""

from __future__ import annotations

import functools
import math
import operator
from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .ir import F32, F64, I32, I64, Builder, DType, Value, greatest, where
from .maths import arithmetic, complexes, floats
from .maths.complexes import Complex, Number
from .maths.conversion import convert, from_parts, part_dtype, parts_of

State: TypeAlias = tuple[Value, ...]


class _Interned(ABCMeta):
    """Equal arguments give one object, which the plan cache hashes and compares by identity."""

    @functools.cache  # noqa: B019
    def __call__(cls, *args: Any) -> Any:
        return super().__call__(*args)


@dataclass(frozen=True, eq=False)
class Reducer(metaclass=_Interned):
    dtype: DType
    """Of the elements."""

    uses_position = False

    @property
    def result_dtype(self) -> DType:
        return self.dtype

    @abstractmethod
    def neutral_parts(self) -> tuple[float, float]:
        """Return the real and imaginary part of an element that changes no result."""

    @abstractmethod
    def merge(self, a: State, b: State) -> State: ...

    def lift(self, element: Number, position: Value) -> State:
        """Return the state after one element."""
        return parts_of(element)

    def finish(self, state: State) -> Number:
        return from_parts(state)

    def __call__(self, *elements: Number) -> Number:
        """Emit the reduction of a few elements."""
        builder = parts_of(elements[0])[0].builder
        states = (self.lift(each, builder.constant(at, I32)) for at, each in enumerate(elements))
        return self.finish(functools.reduce(self.merge, states))

    def neutral(self, builder: Builder) -> Number:
        parts = self.neutral_parts()[: 2 if self.dtype.kind == "c" else 1]
        return from_parts([builder.constant(part, part_dtype(self.dtype)) for part in parts])


def last_position(builder: Builder, dtype: DType) -> Value:
    return builder.constant(np.iinfo(dtype).max, dtype)


def short_sum(elements: Sequence[Number]) -> State:
    """Add a few numbers in their own precision, grouped as NumPy groups those of a short row."""
    sums = []
    for terms in zip(*map(parts_of, elements), strict=True):
        whole = len(terms) // 8 * 8
        level = [functools.reduce(operator.add, terms[at:whole:8]) for at in range(8) if whole]
        while len(level) > 1:
            level = list(map(operator.add, level[::2], level[1::2]))
        sums.append(functools.reduce(operator.add, (*level, *terms[whole:])))
    return tuple(sums)


@dataclass(frozen=True, eq=False)
class Sum(Reducer):
    """Floats are added in float64 if they are narrower, else with the rounding errors kept."""

    def neutral_parts(self) -> tuple[float, float]:
        return 0, 0

    def __call__(self, *elements: Number) -> Number:
        # NumPy starts from zero, which turns a negative zero into a positive one.
        return convert(from_parts([part + 0 for part in short_sum(elements)]), self.dtype)

    def _compensates(self, part: Value) -> bool:
        wider_exists = part_dtype(self.dtype) == F32 and part.builder.target.has_float64
        return part.dtype.kind == "f" and not wider_exists

    def lift(self, element: Number, position: Value) -> State:
        parts = parts_of(element)
        if self._compensates(parts[0]):
            return (*parts, *(part.like(0) for part in parts))
        return tuple(part.to(F64) if part.dtype.kind == "f" else part for part in parts)

    def merge(self, a: State, b: State) -> State:
        if not self._compensates(a[0]):
            return tuple(x + y for x, y in zip(a, b, strict=True))
        count = len(a) // 2
        sums, errors = zip(*(floats.two_sum(a[i], b[i]) for i in range(count)), strict=True)
        return (*sums, *(a[count + i] + (b[count + i] + errors[i]) for i in range(count)))

    def finish(self, state: State) -> Number:
        if self._compensates(state[0]):
            count = len(state) // 2
            pairs = zip(state[:count], state[count:], strict=True)
            state = tuple(where(floats.isfinite(error), s + error, s) for s, error in pairs)
        return convert(from_parts(state), self.dtype)


@dataclass(frozen=True, eq=False)
class PlainSum(Sum):
    """Adds in the elements' own precision, as BLAS does, and as is enough for a few elements."""

    def _compensates(self, part: Value) -> bool:
        return False

    def lift(self, element: Number, position: Value) -> State:
        return parts_of(element)


@dataclass(frozen=True, eq=False)
class Product(Reducer):
    """The exponent is kept apart, so that no grouping of the factors overflows on the way."""

    def neutral_parts(self) -> tuple[float, float]:
        return 1, 0

    def _normalised(self, parts: State, power: Value) -> State:
        if len(parts) == 1:
            factor, own = floats.frexp(parts[0])
            return factor, power + own.to(I64)
        own = floats.frexp(greatest(abs(parts[0]), abs(parts[1])))[1]
        return (*(floats.ldexp(part, -own) for part in parts), power + own.to(I64))

    def lift(self, element: Number, position: Value) -> State:
        parts, builder = parts_of(element), position.builder
        if self.dtype.kind in "iu":
            return parts
        wide = F64 if builder.target.has_float64 else F32
        return self._normalised(tuple(part.to(wide) for part in parts), builder.constant(0, I64))

    def merge(self, a: State, b: State) -> State:
        if self.dtype.kind in "iu":
            return (a[0] * b[0],)
        if self.dtype.kind == "c":
            return self._normalised(
                complexes.multiply(Complex(*a[:2]), Complex(*b[:2])), a[2] + b[2]
            )
        return self._normalised((a[0] * b[0],), a[1] + b[1])

    def finish(self, state: State) -> Number:
        if self.dtype.kind in "iu":
            return state[0]
        parts = [floats.ldexp(part, state[-1]) for part in state[:-1]]
        return convert(from_parts(parts), self.dtype)


@dataclass(frozen=True, eq=False)
class Extreme(Reducer):
    """The largest or smallest element, or NaN if there is one. On booleans, `any` or `all`."""

    largest: bool

    def neutral_parts(self) -> tuple[float, float]:
        ends: tuple[float, float] = (-math.inf, math.inf)
        if self.dtype.kind == "b":
            ends = (False, True)
        elif self.dtype.kind in "iu":
            ends = (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return ends[not self.largest], ends[not self.largest]

    def merge(self, a: State, b: State) -> State:
        if self.dtype.kind == "b":
            return (a[0] | b[0] if self.largest else a[0] & b[0],)
        if self.dtype.kind == "c":
            return (complexes.maximum if self.largest else complexes.minimum)(
                Complex(*a), Complex(*b)
            )
        return ((arithmetic.maximum if self.largest else arithmetic.minimum)(a[0], b[0]),)


@dataclass(frozen=True, eq=False)
class ExtremePosition(Extreme):
    """Where the first largest or smallest element is, or the first NaN."""

    uses_position = True

    @property
    def result_dtype(self) -> DType:
        return I64

    def lift(self, element: Number, position: Value) -> State:
        return (*parts_of(element), position)

    def merge(self, a: State, b: State) -> State:
        low, high = (b, a) if self.largest else (a, b)
        if self.dtype.kind == "c":
            a_nan, b_nan = (complexes.isnan(Complex(*state[:2])) for state in (a, b))
            better = complexes.less(Complex(*low[:2]), Complex(*high[:2]))
            tied = complexes.equal(Complex(*a[:2]), Complex(*b[:2]))
        else:
            a_nan, b_nan = floats.isnan(a[0]), floats.isnan(b[0])
            better, tied = low[0] < high[0], a[0].eq(b[0])
        keep = better | (a_nan & ~b_nan) | ((tied | (a_nan & b_nan)) & (a[-1] < b[-1]))
        return tuple(where(keep, x, y) for x, y in zip(a, b, strict=True))

    def finish(self, state: State) -> Number:
        return state[-1].to(I64)
