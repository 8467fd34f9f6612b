"""What the CPU and GPU loop structures of a fused kernel share.

The lane axis is cut into tiles. A *kept unit* is one position along the kept axes and a *reduced
unit* one along the reduced axes, where a whole tile counts as a position. A long reduction is split
into shares that leave partial states in scratch memory, and a second launch of the same kernel
merges them in a fixed order. So one kernel serves every size, and results repeat exactly.

For `x.sum(1)` of shape (3, 40960), with tiles of 4096 and two shares:

    3 kept units, 10 reduced units
    launch 1:  for each row and share:  partial[share, row] = the sum of 5 tiles
    launch 2:  for each row:            out[row] = partial[0, row] + partial[1, row]
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from .body import Body, Index, Line, divide_by
from .fused import Fused, Reduction, Store
from .ir import BOOL, U8, Builder, Target, Value, Variable, least, where
from .maths.conversion import from_parts, parts_of, select
from .reducers import Reducer, State, Sum, last_position, short_sum
from .verify import is_verifying, verify_fused

STENCIL_LANES = 4
"""The neighbouring columns that each thread of a GPU has in a stencil kernel."""
STENCIL_REACH = 8
"""How far one stage may read from its own place."""
BAND = 32
"""The rows of a transposed operand that a CPU turns around at once."""
STATE_BYTES = 32
"""The most that a reducer keeps: four fields of 8 bytes."""


def ceiling(a: int, b: int) -> int:
    return -(-a // b)


def unit_counts(fused: Fused, lengths: Sequence[int], tile: int) -> dict[str, int]:
    """Return the launch integers that describe the axes."""
    integers = {"length": lengths[fused.lane_axis], "rows": 1, "kept_units": 1, "reduced_units": 1}
    for axis, length in enumerate(lengths):
        integers[f"count{axis}"] = count = (
            ceiling(length, tile) if axis == fused.lane_axis else length
        )
        if fused.reduced[axis]:
            integers["reduced_units"] *= count
        else:
            integers["kept_units"] *= count
            integers["rows"] *= length
    return integers


def phases(integers: dict[str, int], shares: int) -> list[dict[str, int]]:
    """Return the integers of each launch: one for it all, or one to split and one to merge."""
    share_units = ceiling(integers["reduced_units"], shares)
    shares = ceiling(integers["reduced_units"], share_units)
    first = integers | {"shares": shares, "share_units": share_units, "partials": 0}
    first["field_stride"] = shares * integers["rows"]
    if shares == 1:
        return [first]
    return [first, first | {"shares": 1, "share_units": 0, "partials": shares}]


def scratch_bytes(fused: Fused, first: dict[str, int]) -> int:
    return (first["shares"] > 1) * first["field_stride"] * STATE_BYTES * len(fused.reductions)


class Accumulator:
    """The state of one reduction, in registers."""

    def __init__(self, reducer: Reducer, identity: State, lanes: int) -> None:
        self.reducer = reducer
        self.fields = [Variable(field.widen(lanes)) for field in identity]

    def get(self) -> State:
        return tuple(field.get() for field in self.fields)

    def include(self, state: State) -> None:
        for field, merged in zip(self.fields, self.reducer.merge(self.get(), state), strict=True):
            field.set(merged)


def fold_lanes(reducer: Reducer, state: State, lanes: int, left: int = 1) -> State:
    """Merge the lanes of a state pairwise until few are `left`."""
    while lanes > left:
        low, high = range(lanes // 2), range(lanes // 2, lanes)
        state = reducer.merge(*(tuple(field.pick(half) for field in state) for half in (low, high)))
        lanes //= 2
    return state


def add_lanes(value: Value, left: int) -> Value:
    while (lanes := value.lanes) > left:
        value = value.pick(range(lanes // 2)) + value.pick(range(lanes // 2, lanes))
    return value


class Schedule:
    def __init__(self, fused: Fused, target: Target, lanes: int) -> None:
        if is_verifying():
            verify_fused(fused)
        self.fused, self.lanes = fused, lanes
        self.builder = Builder(target, fused.pointer_count + 1, fused.fixed_slots)
        self.zero = self.builder.constant(0, fused.index_dtype)
        self.one = self.zero.like(1)

    def named(self, name: str) -> Value:
        return self.builder.named(name, self.fused.index_dtype)

    def divmod(self, number: Value, name: str) -> tuple[Value, Value]:
        quotient = divide_by(number, name)
        return quotient, number - quotient * self.named(name)

    def counters(self, unit: Value, reduced: bool) -> dict[int, Value]:
        """Return the position along each kept or reduced axis; for the lane axis, its tile."""
        axes = [axis for axis, flag in enumerate(self.fused.reduced) if flag == reduced]
        if self.fused.is_crossed and not self.builder.target.is_gpu:
            # Going down a strip of tiles uses each cache line of a transposed operand in full.
            axes.sort(key=lambda x: (x != self.fused.lane_axis, x == self.fused.crossing_axis))
        counters = {}
        for axis in axes[:0:-1]:
            unit, counters[axis] = self.divmod(unit, f"count{axis}")
        return counters | dict.fromkeys(axes[:1], unit)

    def share_bounds(self, share: Value) -> tuple[Value, Value]:
        start = share * self.named("share_units")
        return start, least(start + self.named("share_units"), self.named("reduced_units"))

    def reductions_in(self, sweep: int) -> dict[int, Reduction]:
        return {n: each for n, each in enumerate(self.fused.reductions) if each.sweep == sweep}

    def stores_in(self, sweep: int | None) -> list[Store]:
        return [store for store in self.fused.stores if store.sweep == sweep]

    def wanted_in(self, sweep: int | None) -> list[int]:
        steps = [step for store in self.stores_in(sweep) for step in store.operands]
        if sweep is None:
            return [*steps, self.fused.row]
        reductions = self.reductions_in(sweep).values()
        return steps + [step for each in reductions for term in each.terms for step in term]

    def identity(self, reducer: Reducer) -> State:
        last = last_position(self.builder, self.fused.index_dtype)
        return reducer.lift(reducer.neutral(self.builder), last)

    def contribution(self, body: Body, reduction: Reduction, lanes: int) -> State:
        """Return the state of one turn's elements in that many lanes. Idle lanes add nothing."""
        reducer, active = reduction.reducer, body.active()
        neutral = reducer.neutral(self.builder)
        last = last_position(self.builder, self.fused.index_dtype)
        elements = [body.values[each] for each, _ in reduction.terms]
        # Where each lane has a result of its own throughout, an idle one is never stored.
        is_whole = self.fused.is_paired or body.count.equals_constant(body.lanes)
        if self.builder.target.is_gpu or not is_whole:
            elements = [select(active, each, neutral) for each in elements]
        else:
            elements = [
                from_parts([x.widen(body.lanes) for x in parts_of(each)]) for each in elements
            ]
        if isinstance(reducer, Sum):
            # The first levels of a pairwise sum need no extra precision, which is slow.
            parts = [add_lanes(part, lanes) for part in short_sum(elements)]
            return reducer.lift(from_parts(parts), last)
        positions = [where(active, body.spread(body.values[at]), last) for _, at in reduction.terms]
        state = functools.reduce(reducer.merge, map(reducer.lift, elements, positions))
        return fold_lanes(reducer, state, body.lanes, lanes)

    def _partial_index(
        self, number: int, field: int, value: Value, share: Value, row: Index
    ) -> Index:
        per_word = 8 // value.dtype.itemsize
        region = self.named("field_stride") * ((number * STATE_BYTES // 8 + field) * per_word)
        start = region + share * self.named("rows")
        return Line(start + row.first, row.step) if isinstance(row, Line) else start + row

    def save_partial(self, body: Body, number: int, share: Value, state: State) -> None:
        scratch, row = self.builder.pointer(self.fused.pointer_count), body.values[self.fused.row]
        for field, value in enumerate(state):
            stored = value.to(U8) if value.dtype == BOOL else value
            body.write(scratch, self._partial_index(number, field, value, share, row), [stored])

    def partial(self, body: Body, number: int, share: Value) -> State:
        scratch, row = self.builder.pointer(self.fused.pointer_count), body.values[self.fused.row]
        state = []
        for field, model in enumerate(self.identity(self.fused.reductions[number].reducer)):
            index = self._partial_index(number, field, model, share, row)
            raw = U8 if model.dtype == BOOL else model.dtype
            (loaded,) = body.read(scratch, index, (), raw, 1)
            state.append(loaded.to(model.dtype))
        return tuple(state)
