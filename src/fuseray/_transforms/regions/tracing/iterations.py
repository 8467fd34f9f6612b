"""What a `for` loop runs through. Each kind tells its length, its items, and what is left of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from . import indexing, lists
from .machine import Machine
from .sizes import Index, Size, example_of
from .values import Array, RealList


class Iteration:
    sources: tuple[Any, ...] = ()
    """The values that it keeps alive."""

    def length(self, m: Machine) -> Index:
        """It may be negative, which means none."""
        raise NotImplementedError

    def item(self, m: Machine, at: Index) -> Any:
        raise NotImplementedError

    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        """Describe the items from one on, as `resume.Remaining` takes it."""
        raise NotImplementedError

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


class Items(Iteration):
    """Runs through a tuple, an array's first axis, or a list in Python's memory."""

    def __init__(self, sequence: tuple[Any, ...] | Array | RealList, start: Index = 0) -> None:
        self.sequence, self.sources, self.start = sequence, (sequence,), start

    def length(self, m: Machine) -> Index:
        return self._whole_length(m) - self.start

    def _whole_length(self, m: Machine) -> Index:
        if isinstance(self.sequence, RealList):
            return lists.length(m, self.sequence)
        return self.sequence.shape[0] if isinstance(self.sequence, Array) else len(self.sequence)

    def item(self, m: Machine, at: Index) -> Any:
        at += self.start
        if isinstance(self.sequence, tuple):
            return self.sequence[m.fixed(at)]
        m.learn(at)
        m.learn(self._whole_length(m) - 1 - at)
        if isinstance(self.sequence, RealList):
            return lists.item_at(m, self.sequence, at)
        return indexing.get(m, self.sequence, at)

    def rest(self, m: Machine, at: Index) -> tuple[Any, ...]:
        return "items", self.sequence, self.start + at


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


@dataclass
class Progress:
    """How far a loop has come."""

    description: tuple[Any, ...]

    @property
    def sources(self) -> tuple[Any, ...]:
        return self.description

    def remaining(self) -> tuple[Any, ...]:
        return self.description
