"""Find out how far a coordinate lies from a loop's counter, through rolls, pads and slices.

    pad(a, 1, "edge")[i], for an `a` of 10     ->     i in [0, 1):    a[i]
                                                      i in [1, 11):   a[i - 1]
                                                      i in [11, 12):  a[i - 2]

A coordinate is followed back to the counter as a function that is linear in pieces.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .._graph.index_arithmetic import Indices, Sum, of_step, weighted

_FAR = 1 << 62
_LONGEST_BORDER = 8
"""In a border that is repeated or reflected, each element has a distance of its own."""


class NotNearError(Exception):
    """A coordinate does not follow one counter."""


class Shift(NamedTuple):
    """For counters from `start` to `stop`, the coordinate is the counter plus `distance`."""

    start: int
    stop: int
    distance: int


class _Piece(NamedTuple):
    """For counters from `start` to `stop`, the value is `slope * counter + intercept`."""

    start: int
    stop: int
    slope: int
    intercept: int

    def within(self, low: int, high: int) -> _Piece:
        """Return the part with values in [low, high)."""
        if abs(self.slope) > 1:
            raise NotNearError
        start, stop = low - self.intercept, high - self.intercept
        if self.slope < 0:
            start, stop = 1 - stop, 1 - start
        elif not self.slope:
            start, stop = (0, _FAR) if start <= 0 < stop else (0, 0)
        return self._replace(start=max(self.start, start), stop=min(self.stop, stop))


def shifts(indices: Indices, coordinate: Sum, axis: int, guards: tuple[int, ...]) -> list[Shift]:
    """Cover the counters for which the guards can hold."""
    pieces = _pieces(indices, coordinate, axis)
    for guard in guards:
        step = indices.steps[guard]
        if indices.slopes[guard].keys() == {axis}:
            tested = _pieces(indices, of_step(step.operands[0]), axis)
            allowed = [each.within(0, indices.integers[step.attr]) for each in tested]
            pieces = list(_added(pieces, allowed, 0))
    found = []
    for start, stop, slope, intercept in pieces:
        if slope == 1:
            found.append(Shift(start, stop, intercept))
        elif stop - start <= _LONGEST_BORDER:
            found += [Shift(at, at + 1, (slope - 1) * at + intercept) for at in range(start, stop)]
        else:
            raise NotNearError
    return found or [Shift(0, 1, 0)]


def _added(pieces: list[_Piece], others: list[_Piece], weight: int) -> Iterator[_Piece]:
    """Add `weight` times another function, where both are defined."""
    for a in pieces:
        for b in others:
            if (start := max(a.start, b.start)) < (stop := min(a.stop, b.stop)):
                line = a.slope + weight * b.slope, a.intercept + weight * b.intercept
                yield _Piece(start, stop, *line)


def _pieces(indices: Indices, index: Sum, axis: int) -> list[_Piece]:
    pieces = [_Piece(0, indices.lengths[axis], 0, index.constant)]
    for step, weight in index.terms:
        pieces = list(_added(pieces, _of_step(indices, step, axis), weight))
    return pieces


def _of_step(indices: Indices, number: int, axis: int) -> list[_Piece]:
    kind, operands, attr = indices.steps[number]
    if number == axis:
        return [_Piece(0, indices.lengths[axis], 1, 0)]
    if kind not in ("affine", "fold"):
        raise NotNearError
    first, *rest = (indices.integers.get(name, name) for name in attr)
    if kind == "affine":
        return _pieces(indices, weighted(map(of_step, operands), rest, first), axis)
    length, low, high = rest
    parts = ((-_FAR, 0, first, low), (0, length, 1, 0), (length, _FAR, first, high))
    return [
        piece.within(start, stop)._replace(
            slope=slope * piece.slope, intercept=slope * piece.intercept + constant
        )
        for piece in _of_step(indices, operands[0], axis)
        for start, stop, slope, constant in parts
    ]
