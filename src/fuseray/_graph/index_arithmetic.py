"""Index arithmetic for one fused kernel.

Indices are sums of terms with known bounds, so most of the divisions that a view would need cancel
here. What remains becomes steps, in which every size is replaced by the name of a launch integer.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from .._codegen.fused import Step
from .borders import folding, period
from .layout import Shape

IRREGULAR = 1 << 70
"""The slope of an index that does not move evenly along an axis."""
_NARROW_LIMIT = 1 << 30
"""Half of int32's range, which leaves room for the two parts of a complex number."""


class Sum(NamedTuple):
    """`constant` plus each step times its weight."""

    constant: int = 0
    terms: tuple[tuple[int, int], ...] = ()

    def shifted(self, amount: int) -> Sum:
        return Sum(self.constant + amount, self.terms)


def of_step(step: int) -> Sum:
    return Sum(0, ((step, 1),))


def weighted(parts: Iterable[Sum], weights: Iterable[int], constant: int = 0) -> Sum:
    """Return `constant` plus each part times its weight."""
    terms: dict[int, int] = {}
    for part, weight in zip(parts, weights, strict=True):
        constant += part.constant * weight
        for step, own in part.terms:
            terms[step] = terms.get(step, 0) + own * weight
    return Sum(constant, tuple(sorted(term for term in terms.items() if term[1])))


def ravel(outer: Sum, along: Sum, within: Sum, length: int, inner: int) -> Sum:
    """Return the flat index of an element of a grid of shape (any, length, inner)."""
    return weighted((outer, along, within), (length * inner, inner, 1))


class SplitAxis(Exception):  # noqa: N818
    """Not an error: making two loops of one would spare a division, so start again with that."""

    def __init__(self, axis: int, inner: int) -> None:
        self.axis, self.inner = axis, inner


class Indices:
    """The steps of one kernel, and the arithmetic with which a `lower` rule moves an index.

    Its first steps are the counters of the kernel's loops, which have these lengths.
    """

    def __init__(self, lengths: list[int]) -> None:
        self.lengths = lengths
        self.steps: list[Step] = []
        self.integers: dict[str, int] = {}
        self.bounds: dict[int, tuple[int, int]] = {}
        self.slopes: dict[int, dict[int, int]] = {}
        """How far each index step moves for one move along each axis."""
        self.windows: dict[int, tuple[int, int, int]] = {}
        """For each window's guard, the lowest and highest index that it tests, and its length."""
        self.is_wide = False
        """Whether indices need 64 bits."""
        self._known: dict[Hashable, int] = {}
        for axis, length in enumerate(lengths):
            self.add(Step("axis", (), axis))
            self.bounds[axis], self.slopes[axis] = (0, length - 1), {axis: 1}

    def add(self, step: Step) -> int:
        """Return the number of a step. Equal steps are added once."""
        number = self._known.setdefault(step, len(self.steps))
        if number == len(self.steps):
            self.steps.append(step)
        return number

    def make_room(self, *values: int) -> None:
        """Switch to 64-bit indices if one of these numbers needs them."""
        self.is_wide = self.is_wide or not all(abs(value) < _NARROW_LIMIT for value in values)

    def _name(self, value: int) -> str:
        """Return the name of a new launch integer with this value."""
        name = f"n{len(self.integers)}"
        self.integers[name] = value
        self.make_room(value)
        return name

    def _index_step(
        self, kind: str, operands: tuple[int, ...], values: tuple[int, ...], name: Any
    ) -> int:
        """Add a step, whose `attr` is what `name` makes of the values, unless it is there."""
        key = (kind, operands, values, None)
        if key not in self._known:
            self._known[key] = self.add(Step(kind, operands, name(*values)))
        return self._known[key]

    def spell_out(self, axis: int, most: int) -> int:
        """Compile in the small weights of what counts along an axis, and return the largest."""
        largest = 1
        for number, step in enumerate(self.steps):
            if step.kind == "affine" and 0 < abs(self.slopes[number].get(axis, 0)) <= most:
                names = list(step.attr)
                for at, operand in enumerate(step.operands, 1):
                    weight = self.integers.get(names[at], 1)
                    if self.slopes[operand].get(axis) == 1 and abs(weight) <= most:
                        names[at], largest = weight, max(largest, abs(weight))
                self.steps[number] = step._replace(attr=tuple(names))
        return largest

    def spell_out_offsets(self, below: int) -> None:
        """Compile in the small constants of sums, such as the places within a short row."""
        for number, step in enumerate(self.steps):
            if step.kind == "affine" and 0 < (offset := self.integers.get(step.attr[0], 0)) < below:
                self.steps[number] = step._replace(attr=(offset, *step.attr[1:]))

    def range_of(self, index: Sum) -> tuple[int, int]:
        """Return the lowest and the highest value that an index can have."""
        low = high = index.constant
        for step, weight in index.terms:
            ends = self.bounds[step]
            low += weight * ends[weight < 0]
            high += weight * ends[weight > 0]
        return low, high

    def slopes_of(self, index: Sum) -> dict[int, int]:
        slopes: dict[int, int] = {}
        for step, weight in index.terms:
            for axis, slope in self.slopes[step].items():
                slopes[axis] = slopes.get(axis, 0) + slope * weight
        return slopes

    def step_of(self, index: Sum) -> int:
        """Return a step that computes an index."""
        if not index.constant and len(index.terms) == 1 and index.terms[0][1] == 1:
            return index.terms[0][0]
        bounds = self.range_of(index)
        if index.constant and index.terms:
            # Neighbouring elements then share all but one addition.
            index = of_step(self.step_of(Sum(0, index.terms))).shifted(index.constant)
        return self._affine(index, bounds)

    def _affine(self, index: Sum, bounds: tuple[int, int], label: str = "") -> int:
        """Add a sum as a step. One with a label is a step of its own, with narrower bounds."""
        key = (index, label, bounds)
        if key not in self._known:
            names: list[int | str] = [index.constant and self._name(index.constant)]
            names += [1 if weight == 1 else self._name(weight) for _, weight in index.terms]
            self._known[key] = step = len(self.steps)
            self.steps.append(Step("affine", tuple(each for each, _ in index.terms), tuple(names)))
            self.bounds[step], self.slopes[step] = bounds, self.slopes_of(index)
            self.make_room(*self.range_of(index))
        return self._known[key]

    def _bounded(self, step: int, length: int, slopes: dict[int, int]) -> Sum:
        self.bounds[step], self.slopes[step] = (0, length - 1), slopes
        return of_step(step)

    def divmod(self, index: Sum, divisor: int) -> tuple[Sum, Sum]:
        """Divide an index. That adds steps only if its terms do not divide by themselves."""
        whole = tuple(
            (step, weight // divisor) for step, weight in index.terms if weight % divisor == 0
        )
        rest = Sum(index.constant, tuple(term for term in index.terms if term[1] % divisor))
        low, high = self.range_of(rest)
        carried = low // divisor
        quotient, rest = Sum(carried, whole), rest.shifted(-carried * divisor)
        if high // divisor == carried:
            return quotient, rest
        for step, weight in rest.terms:
            if step < len(self.lengths) and divisor % weight == 0:
                inner = divisor // abs(weight)
                if inner < self.lengths[step] and self.lengths[step] % inner == 0:
                    raise SplitAxis(step, inner)
        step = self._index_step("divide", (self.step_of(rest),), (divisor,), self._name)
        irregular = dict.fromkeys(self.slopes_of(rest), IRREGULAR)
        more = self._bounded(step, high // divisor - carried + 1, irregular)
        remainder = self._affine(weighted((rest, more), (1, -divisor)), (0, divisor - 1), "rest")
        return weighted((quotient, more), (1, 1)), of_step(remainder)

    def around(self, index: Sum, outer: int, length: int, inner: int) -> tuple[Sum, Sum, Sum]:
        """The inverse of `ravel`."""
        rest, within = self.divmod(index, inner)
        before, along = self.divmod(rest, length) if outer > 1 else (Sum(), rest)
        return before, along, within

    def unravel(self, index: Sum, shape: Shape) -> list[Sum]:
        """Return the coordinates of a flat index in a grid."""
        coordinates = []
        for length in shape[:0:-1]:
            index, coordinate = self.divmod(index, length)
            coordinates.append(coordinate)
        return [index, *coordinates[::-1]][: len(shape)]

    def strided(self, index: Sum, shape: Shape, strides: Shape, offset: int = 0) -> Sum:
        """Return where the element at a flat index of a strided view lies in its base."""
        return weighted(self.unravel(index, shape), strides, offset)

    def fold(self, index: Sum, length: int, mode: str) -> Sum:
        """Bring an index into [0, length) as `numpy.pad` does in that mode."""
        if length == 1:
            return Sum()
        slope, low, high = folding(mode, length)
        first, last = self.range_of(index)
        if slope and (first < 1 - length or last > 2 * length - 2):
            index = self.divmod(index, period(mode, length))[1]
        if not index.terms:
            at = index.constant
            return Sum(at if 0 <= at < length else slope * at + (low if at < 0 else high))
        step = self._index_step(
            "fold",
            (self.step_of(index),),
            (slope, length, low, high),
            lambda slope, *values: (slope, *map(self._name, values)),
        )
        return self._bounded(step, length, self.slopes_of(index))

    def window(self, index: Sum, length: int) -> tuple[Sum, int]:
        """Return the index, to be used only where it is in [0, length), and the test for that."""
        step = self._affine(index, (0, length - 1), "window")
        guard = self._index_step("inside", (step,), (length,), self._name)
        self.slopes[guard] = self.slopes[step]
        self.windows[guard] = *self.range_of(index), length
        return of_step(step) if length > 1 else Sum(), guard

    def outside(self, tests: Iterable[int]) -> int:
        """Return the test that an element is not in all of some windows.

        As a guard it only spares a load. The index has to be valid whether it holds or not.
        """
        guard = self.add(Step("outside", tuple(tests)))
        self.slopes[guard] = {}
        return guard

    def as_data(self, index: Sum) -> int:
        """Return a step that has an index as an int64, for `apply` to compute with."""
        return self.add(Step("as_data", (self.step_of(index),)))

    def from_data(self, data: int, length: int, read_at: Sum) -> Sum:
        """Return the integer that a step has read at `read_at` as an index into [0, length)."""
        step = self._index_step("as_index", (data,), (length,), self._name)
        return self._bounded(step, length, dict.fromkeys(self.slopes_of(read_at), IRREGULAR))
