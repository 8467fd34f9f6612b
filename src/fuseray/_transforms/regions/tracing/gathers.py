"""Read and write the elements that arrays of indices name.

    a[:, rows, 2] = b         for i, for k:    a[i, rows[k], 2] = b[i, k]

All indices are checked before the first element is touched, as NumPy does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...._codegen.ir import I64, Value, where
from ...._codegen.maths.complexes import Number
from ...._codegen.reducers import Reducer, State
from . import arrays, memory, nests, reductions
from .elements import Elements
from .machine import Machine
from .sizes import Index
from .values import Array, Lane, Shape

_CHEAP_INDEX = 4


class Places(NamedTuple):
    source: Array
    """A view with the indexed axes first."""
    indices: Sequence[Array]
    """They have one shape."""
    first: int
    """Where their axes begin among the result's."""

    @property
    def own_axes(self) -> range:
        return range(self.first, self.first + self.indices[0].ndim)

    @property
    def shape(self) -> Shape:
        rest = self.source.shape[len(self.indices) :]
        return *rest[: self.first], *self.indices[0].shape, *rest[self.first :]

    def order(self) -> list[int]:
        """Return the order of NumPy's result: that of the indices, and within it the source's."""
        own, count = self.own_axes, len(self.indices)
        others = [axis for axis in range(len(self.shape)) if axis not in own]
        rest = self.source.view(self.source.shape[count:], self.source.axes[count:])
        return [
            *(own[at] for at in memory.common_order(self.indices, len(own))),
            *(others[at] for at in memory.common_order([rest], rest.ndim)),
        ]

    def in_source(self, elements: Elements, index: Sequence[Lane]) -> list[Lane]:
        m, own, lanes = elements.m, self.own_axes, []
        for each, length in zip(self.indices, self.source.shape, strict=False):
            at = elements.read(each, index[own.start : own.stop])
            assert isinstance(at, Value)
            at = at.to(I64)
            if each.dtype.kind == "i":
                at = where(at < 0, at + m.integer(length), at)
            lanes.append(elements.lane_at(at))
        return [*lanes, *index[: own.start], *index[own.stop :]]


class _AnyBits(Reducer):
    def neutral_parts(self) -> tuple[float, float]:
        return 0, 0

    def merge(self, a: State, b: State) -> State:
        return (a[0] | b[0],)


def check(m: Machine, index: Array, length: Index) -> None:
    """Leave for Python unless all of an array's indices fit a length."""
    nests.compute_if_costly(m, index, _CHEAP_INDEX)
    key = "fits", arrays.signature(index), length, m.write_count, len(m.loops)
    is_outside = m.counts.get(key)
    if is_outside is None or not is_outside.block.is_open:
        lowest, last = m.integer(-length if index.dtype.kind == "i" else 0), m.integer(length - 1)
        wide = arrays.cast(m, index, I64)
        margins = arrays.mapped(m, lambda at: (at - lowest) | (last - at), I64, [wide], 3)
        signs = reductions.reduce(m, margins, range(index.ndim), _AnyBits(I64))
        is_outside = m.counts[key] = signs.number < 0
    m.guard(~is_outside)


def gathered(m: Machine, places: Places, order: Sequence[int] | None = None) -> Array:
    nests.compute_if_costly(m, places.source, 1)

    def compute(elements: Elements, operands: list[Array], index: Sequence[Lane]) -> Number:
        now = Places(operands[0], operands[1:], places.first)
        return elements.read(now.source, now.in_source(elements, index))

    source, order = places.source, places.order() if order is None else order
    m.add_gain(20)
    return arrays.by_index(
        m, source.dtype, places.shape, compute, source, *places.indices, order=order, cost=8
    )


def scatter(
    m: Machine, places: Places, values: Array, merge: Callable[..., Number] | None = None
) -> None:
    """Write values in C's order, so that the last one wins, or merge each with what is there."""
    target = places.source

    def body(elements: Elements, index: list[Lane]) -> None:
        at, number = places.in_source(elements, index), elements.read(values, index)
        elements.write(target, at, merge(elements.read(target, at), number) if merge else number)

    m.note_access(target, is_write=True)
    for each in places.indices:
        nests.note_reads(m, each)
    nest = nests.Nest(m, values.shape, range(values.ndim), [values])
    m.spend(nest.work() * 4)
    if m.has_new_hints or m.is_void:
        return
    *outer, last = nest.axes or [0]
    lanes = 1 if last in places.own_axes else nest.lanes(last)
    origin = [Lane(0)] * values.ndim
    nest.loops(outer, origin, lambda at: nest.vectors(last, lanes, at, body, {}), {})
