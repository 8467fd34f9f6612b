"""What a `for` loop runs through. Each kind tells its length, its items, and what is left of it."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...._codegen.ir import F64, I64
from ...._codegen.maths import floats
from . import indexing, scalars
from .machine import Machine
from .objects import Objects
from .sizes import Index, Size, example_of
from .values import Array, Known, Real, Transient

_MOST_PAIRED = 1 << 24
"""Up to here, a square root finds the row of a pair exactly."""


class Iteration(Transient, abc.ABC):
    sources: tuple[Any, ...] = ()
    """The values that it keeps alive."""

    @abc.abstractmethod
    def length(self, m: Machine) -> Index:
        """It may be negative, which means none."""

    @abc.abstractmethod
    def item(self, m: Machine, at: Index) -> Any: ...

    @abc.abstractmethod
    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        """Describe the items from one on, as `resume.Remaining` takes it."""

    @property
    def leaves(self) -> list[Iteration]:
        inner = [each for each in self.sources if isinstance(each, Iteration)]
        return [leaf for each in inner for leaf in each.leaves] or [self]


class Range(Iteration):
    def __init__(self, start: Index, stop: Index, step: Index) -> None:
        """A step that is not a constant is positive."""
        self.start, self.stop, self.step = start, stop, step

    @property
    def _is_falling(self) -> bool:
        return isinstance(self.step, int) and self.step < 0

    def length(self, m: Machine) -> Index:
        span = self.start - self.stop if self._is_falling else self.stop - self.start
        if self.step in (1, -1):
            return span
        if isinstance(self.step, int):
            return m.divided(m.larger(span, 0) + (abs(self.step) - 1), abs(self.step))
        span = m.larger(span, 0) + self.step - 1
        quotient = m.integer(span) / (m.integer(m.larger(self.step, 1)) | 0)
        return m.derived(quotient, int.__floordiv__, span, self.step, bounds=(0, 2**50))

    def item(self, m: Machine, at: Index) -> Index:
        if self.step in (1, -1) or isinstance(at, int):
            return self.start + m.times(self.step, at)
        bounds = (self.stop + 1, self.start) if self._is_falling else (self.start, self.stop - 1)
        value = m.integer(self.start) + m.integer(self.step) * m.integer(at)
        counter = m.atom(value, *bounds, example_of(self.start))
        assert isinstance(counter, Size)
        m.loops[-1].counters += counter.terms
        return counter

    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        return "range", self.start + m.times(self.step, at), self.stop, self.step


class ReversedRange(Range):
    """An iterator, which Python does not take where it needs a sequence."""


class Items(Iteration):
    """Runs through a tuple or an array's first axis."""

    def __init__(self, sequence: Any, taken_from: Any = None) -> None:
        """Python goes on with the list that a tuple is `taken_from`, which it may yet change."""
        self.sequence, self.sources = sequence, (sequence if taken_from is None else taken_from,)
        self.start: Index = 0

    def length(self, m: Machine) -> Index:
        return self._whole_length() - self.start

    def _whole_length(self) -> Index:
        return self.sequence.shape[0] if isinstance(self.sequence, Array) else len(self.sequence)

    def item(self, m: Machine, at: Index) -> Any:
        at += self.start
        if isinstance(self.sequence, tuple):
            return self.sequence[m.fixed(at)]
        m.learn(at)
        m.learn(self.sequence.shape[0] - 1 - at)
        return indexing.get(m, self.sequence, at)

    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        return "items", *self.sources, self.start + at


class RealItems(Items):
    """Runs through a list or a text in Python's memory."""

    def __init__(self, state: Objects, real: Real) -> None:
        super().__init__(real)
        self._state = state

    def _whole_length(self) -> Index:
        return self._state.real_length(self.sequence)

    def item(self, m: Machine, at: Index) -> Any:
        return self._state.real_item_at(self.sequence, self.start + at)


class Entries(Items):
    """Runs through the keys of a dictionary, which are known, or with `get` through its values."""

    def __init__(self, owner: Known, keys: tuple[Any, ...], get: Callable[..., Any] | None) -> None:
        super().__init__(keys)
        self._owner, self._get = owner, get

    def item(self, m: Machine, at: Index) -> Any:
        key = super().item(m, at)
        return self._get(self._owner, key) if self._get else key

    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        return "values" if self._get else "keys", self._owner, self.sequence, at


class Backwards(Items):
    """Runs through the items of a short list, which are given from the last to the first."""

    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        return "backwards", *self.sources, len(self.sequence) - 1 - at


class Enumerate(Iteration):
    def __init__(self, inner: Iteration, start: Index) -> None:
        self.inner, self.start, self.sources = inner, start, (inner,)

    def length(self, m: Machine) -> Index:
        return self.inner.length(m)

    def item(self, m: Machine, at: Index) -> Any:
        return self.start + at, self.inner.item(m, at)

    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        return "enumerate", self.inner.rest(m, at), self.start + at


class Zip(Iteration):
    def __init__(self, *inner: Iteration) -> None:
        self.sources = inner

    def length(self, m: Machine) -> Index:
        first, *others = (each.length(m) for each in self.sources)
        for other in others:
            first = m.smaller(first, other)
        return first

    def item(self, m: Machine, at: Index) -> Any:
        return tuple(each.item(m, at) for each in self.sources)

    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        return "zip", *(each.rest(m, at) for each in self.sources)


class Product(Iteration):
    """Runs through all combinations of some ranges, as `itertools.product` does."""

    def __init__(self, ranges: Sequence[Range], start: Index = 0) -> None:
        self.ranges, self.start = ranges, start

    def length(self, m: Machine) -> Index:
        lengths = [m.larger(each.length(m), 0) for each in self.ranges]
        multiply = functools.partial(scalars.operate, m, "multiply")
        return scalars.to_length(m, functools.reduce(multiply, lengths)) - self.start

    def item(self, m: Machine, at: Index) -> Any:
        items, rest = [], m.integer(at + self.start)
        for each in reversed(self.ranges):
            length = each.length(m)
            whole = rest / m.integer(m.larger(length, 1))
            items.append(
                each.start
                + m.times(each.step, m.atom(rest - whole * m.integer(length), 0, length - 1))
            )
            rest = whole
        return tuple(reversed(items))

    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        return "product", self.start + at, *(each.rest(m, 0) for each in self.ranges)


class Pairs(Iteration):
    """Runs through `itertools.combinations` of two from a range."""

    def __init__(self, m: Machine, items: Range, start: Index = 0) -> None:
        self.items, self.start, self._count = items, start, m.larger(items.length(m), 0)
        m.require(_MOST_PAIRED - self._count, "it pairs too many items")

    def _pairs_of(self, m: Machine, count: Index) -> Index:
        return m.divided(m.times(count, m.larger(count - 1, 0)), 2)

    def length(self, m: Machine) -> Index:
        return self._pairs_of(m, self._count) - self.start

    def item(self, m: Machine, at: Index) -> Any:
        # Counted from the end, the pairs fill a triangle, row by row.
        count, later = self._count, m.integer(self.length(m) - 1 - at)
        row = ((floats.sqrt((8 * later + 1).to(F64)) - 1) * 0.5).to(I64)
        column = later - ((row * (row + 1)) >> 1)
        first = m.atom(m.integer(count - 2) - row, 0, count - 2)
        second = m.atom(m.integer(count - 1) - column, 1, count - 1)
        return tuple(self.items.start + m.times(self.items.step, e) for e in (first, second))

    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        return "pairs", self.start + at, self.items.rest(m, 0)


@dataclass
class Progress:
    """How far a loop has come."""

    description: tuple[Any, ...]

    @property
    def sources(self) -> tuple[Any, ...]:
        return self.description

    def remaining(self) -> tuple[Any, ...]:
        return self.description
