"""Add a few plain turns in the elements' own precision, before they go into an exact total.

    for each turn:                              for each turn:
        total += float64(x[turn])       ->          recent += x[turn]
                                                    every eighth turn: total += float64(recent)

No chain of roundings is as long as the 16 in a block of NumPy's pairwise sum.
"""

from __future__ import annotations

from ..fused import Reduction
from ..ir import I32, Variable
from ..loop_nest import Accumulator, add_lanes
from ..maths.conversion import from_parts, parts_of
from ..reducers import short_sum
from .body import CpuBody

_TURNS = 8


class RecentSum:
    """Make it at the start of a loop's body, and `settle` it at the end."""

    def __init__(self, reduction: Reduction, total: Accumulator) -> None:
        self.reduction, self.total = reduction, total
        self.state = total.fields[0].slot
        self.builder = self.state.builder
        self.loop = self.builder.blocks[-1]
        self.parts: list[Variable] = []

    def add(self, body: CpuBody) -> None:
        builder = self.builder
        terms = (parts_of(body.values[each]) for each, _ in self.reduction.terms)
        parts = short_sum([from_parts([part.widen(body.lanes) for part in x]) for x in terms])
        source = parts[0].args[0] if parts[0].op == "cast" else parts[0]
        if self.state.dtype.kind in "iu" and source.dtype.itemsize <= 2 < parts[0].dtype.itemsize:
            # A tile of small integers cannot overflow 32 bits, of which a vector holds more.
            parts = (source.to(I32),)
        lanes = max(builder.target.vector_bytes // parts[0].dtype.itemsize, self.state.lanes)
        parts = tuple(add_lanes(part, lanes) for part in parts)
        with builder.before(self.loop):
            self.parts = [Variable(part.like(0).widen(part.lanes)) for part in parts]
        for recent, part in zip(self.parts, parts, strict=True):
            recent.set(recent.get() + part)

    def settle(self) -> None:
        if not self.parts:
            return
        sums = [add_lanes(each.get(), self.state.lanes) for each in self.parts]
        if self.state.dtype.kind in "iu":
            sums = [sums[0].to(self.state.dtype)]
        self.total.include(self.total.reducer.lift(from_parts(sums), sums[0]))
        for each in self.parts:
            each.set(0)


def add_turn(body: CpuBody, sums: list[RecentSum]) -> None:
    for each in sums:
        each.add(body)
    if rounded := [each for each in sums if each.state.dtype.kind == "f"]:
        assert body.turn.advance is not None
        last = (_TURNS - 1) * body.lanes
        with body.builder.when((body.turn.advance & last).eq(last), is_rare=True):
            for each in rounded:
                each.settle()
