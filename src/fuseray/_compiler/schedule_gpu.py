"""The loops of a fused kernel on a GPU.

The threads of a group are laid out at launch: `span` of them lie along the lane axis, `depth` of
those rows share the reduced units, and the rest take other kept units. Each thread has a few lanes,
next to each other where that allows 16-byte accesses and `span` apart otherwise.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from .body import Body, Index, Line, field_count, from_raw, interleave, separated
from .carrying import SharedCarrier, carried_steps
from .fused import Fused, Geometry, Launch, Reduction
from .ir import GROUP_SIZE, I32, Builder, Target, Value, Variable, greatest, least, where
from .maths.complexes import Number
from .maths.conversion import from_parts, parts_of, stored_dtype
from .reducers import State, Sum
from .render_c import PACKET_BYTES
from .schedule import Accumulator, Schedule, ceiling, fold_lanes, phases, scratch_bytes, unit_counts

_BUSY_THREADS = 1 << 19
"""Twice what the largest GPUs hold at once. It is fixed so that sums group alike on all."""
_LEAST_TURNS = 8
"""A thread that shares a reduction takes this many units, to outweigh combining its result."""


def _lanes(fused: Fused) -> int:
    # Each lane is a copy of the code, so long bodies and wide states get fewer.
    most = 16 if len(fused.steps) <= 24 and (fused.lanes_are_reduced or not fused.reductions) else 4
    return max(2, min(most, PACKET_BYTES // fused.widest_stored))


def _power_of_two(at_least: int, at_most: int) -> int:
    return min(1 << (max(at_least, 1) - 1).bit_length(), at_most)


def geometry(fused: Fused, lengths: Sequence[int], packed: bool, target: Target) -> Geometry:
    lanes, size = _lanes(fused), GROUP_SIZE
    vectors = ceiling(lengths[fused.lane_axis], lanes)
    span = _power_of_two(vectors, size)
    rows = unit_counts(fused, lengths, lanes)["kept_units"]
    if fused.lanes_are_reduced:
        span = min(span, _power_of_two(max(vectors // _LEAST_TURNS, _BUSY_THREADS // rows), size))
    elif fused.reductions and rows < _BUSY_THREADS:
        span = min(span, 32)
    integers = unit_counts(fused, lengths, span * lanes)
    helpers = max(_BUSY_THREADS // (integers["kept_units"] * span), 1)
    depth = _power_of_two(min(helpers, integers["reduced_units"]), size // span)
    shares = min(helpers // depth, integers["reduced_units"] // (depth * _LEAST_TURNS))
    integers |= {
        "span_bits": span.bit_length() - 1,
        "depth_bits": depth.bit_length() - 1,
        "packed": packed,
        "spread_bits": 0 if packed else span.bit_length() - 1,
        "groups": ceiling(integers["kept_units"], size // (span * depth)),
    }
    launches = phases(integers, max(shares, 1) if fused.can_split else 1)
    return Geometry(
        [Launch(each["groups"] * each["shares"], each) for each in launches],
        scratch_bytes(fused, launches[0]),
    )


def build(fused: Fused, target: Target) -> Builder:
    schedule = _GpuSchedule(fused, target, _lanes(fused))
    schedule.build()
    return schedule.builder


class _GpuBody(Body):
    """Moves dense lines in packets when the launch says that they are aligned."""

    def is_dense(self, index: Index) -> bool:
        along = self.counters.get(self.fused.lane_axis)
        return isinstance(index, Line) and isinstance(along, Line) and index.step is along.step

    def is_packed(self) -> Value:
        return self.builder.named("packed", I32).ne(0) & self.count.eq(self.lanes)

    def early_loads(self, numbers: list[int]) -> None:
        # One branch for all: with one each, every load would wait for the one before it.
        builder, loads = self.builder, {}
        for number in numbers:
            (at, *guards), (slot, dtype) = self.fused.steps[number][1:]
            if not guards and self.is_dense(self.values.get(at, self.count)):
                raw, fields = stored_dtype(dtype), field_count(dtype)
                records = Variable(builder.constant(0, raw).widen(self.lanes * fields))
                loads[number] = builder.pointer(slot), self.values[at], raw, fields, records
        if not loads:
            return
        with builder.when(self.is_packed()):
            for pointer, line, raw, fields, records in loads.values():
                records.set(
                    builder.load_lanes(pointer, line.first * fields, raw, self.lanes * fields)
                )
        with builder.otherwise():
            for pointer, line, raw, fields, records in loads.values():
                records.set(interleave(self.read(pointer, line, (), raw, fields), self.lanes))
        for number, (_, _, _, fields, records) in loads.items():
            dtype = self.fused.steps[number].attr[1]
            self.values[number] = from_raw(separated(records.get(), fields), dtype)

    def write(self, pointer: Value, index: Index, parts: list[Value]) -> None:
        is_scratch = pointer.attr == self.fused.pointer_count
        if is_scratch or isinstance(index, Value) or not self.is_dense(index):
            super().write(pointer, index, parts)
            return
        with self.builder.when(self.is_packed()):
            self.builder.store(pointer, index.first * len(parts), interleave(parts, self.lanes))
        with self.builder.otherwise():
            super().write(pointer, index, parts)


class _GpuSchedule(Schedule):
    def build(self) -> None:
        builder, fused = self.builder, self.fused
        item = builder.pure("item_id", I32, ()).to(fused.index_dtype)
        group = builder.pure("group_id", I32, ()).to(fused.index_dtype)
        self.span_bits = team_bits = self.named("span_bits")
        self.span = self.one << self.span_bits
        self.across = item & (self.span - 1)
        self.share = self.zero
        if any(fused.reduced):
            team_bits += self.named("depth_bits")
        if fused.can_split:
            self.share, group = self.divmod(group, "groups")
        self.team = self.one << team_bits
        self.member = item & (self.team - 1)
        unit = group * (self.one.like(GROUP_SIZE) >> team_bits) + (item >> team_bits)
        # Threads without a unit repeat the last with no lanes, because all must reach the barriers.
        self.live = unit < self.named("kept_units")
        self.kept = self.counters(least(unit, self.named("kept_units") - 1), reduced=False)
        self.results: dict[int, Number] = {}
        if not any(fused.reduced):
            self.write_rows(self.body(None, self.kept, self.live))
            return
        wanted = [self.wanted_in(sweep) for sweep in range(fused.sweeps)]
        self.carrier = SharedCarrier(builder, self.lanes, carried_steps(fused, wanted))
        for sweep in range(fused.sweeps):
            states = self.sweep(sweep)
            for number, state in states.items():
                self.results[number] = fused.reductions[number].reducer.finish(state)
        leads = self.live & (self.member < self.nearest_partner())
        if not fused.can_split:
            self.write_rows(self.body(None, self.kept, leads))
            return
        with builder.when(leads):
            with builder.when(self.named("shares") > 1):
                for number, state in states.items():
                    self.save_partial(self.row_body(), number, self.share, state)
            with builder.when(self.named("shares").eq(1)):
                self.write_rows(self.body(None, self.kept, self.live))

    def nearest_partner(self) -> Value:
        """Return the distance to the next thread that works on the same results."""
        return self.one if self.fused.lanes_are_reduced else self.span

    def write_rows(self, body: Body) -> None:
        for store in self.stores_in(None):
            body.store(store)

    def row_body(self) -> Body:
        return self.body(None, self.kept, self.live, [self.fused.row])

    def body(
        self,
        sweep: int | None,
        at: dict[int, Value],
        live: Value,
        wanted: Sequence[int] = (),
        known: dict[int, Value] | None = None,
    ) -> Body:
        counters: dict[int, Index] = dict(at)
        lanes, count = 1, self.one
        if (axis := self.fused.lane_axis) in at:
            spread_bits, length = self.named("spread_bits"), self.named("length")
            step = self.one << spread_bits
            own = self.across * where(spread_bits.eq(0), self.one.like(self.lanes), 1)
            first = at[axis] * (self.span * self.lanes) + own
            lanes = self.lanes
            count = greatest(least((length - first + (step - 1)) >> spread_bits, lanes), 0)
            counters[axis] = Line(least(first, length - 1), step)
        return _GpuBody(
            self.builder,
            self.fused,
            wanted or self.wanted_in(sweep),
            counters,
            lanes,
            where(live, count, 0),
            self.results.__getitem__,
            known,
        )

    def sweep(self, sweep: int) -> dict[int, State]:
        builder, fused = self.builder, self.fused
        reductions = self.reductions_in(sweep)
        lanes = 1 if fused.lanes_are_reduced else self.lanes
        totals = {
            number: Accumulator(each.reducer, self.identity(each.reducer), lanes)
            for number, each in reductions.items()
        }
        down, depth = self.member >> self.span_bits, self.team >> self.span_bits
        start, stop = self.share_bounds(self.share)
        with builder.count(start + down, stop, depth) as unit:
            body = self.body_in_turn(sweep, unit)
            for number, reduction in reductions.items():
                totals[number].include(self.contribution(body, reduction))
            for store in self.stores_in(sweep):
                body.store(store)
        if fused.can_split:
            first, step = (self.member, self.team) if fused.lanes_are_reduced else (down, depth)
            with builder.count(first, self.named("partials"), step) as share:
                for number, total in totals.items():
                    total.include(self.partial(self.row_body(), number, share))
        if totals:
            self.combine_team(list(totals.values()))
        return {number: total.get() for number, total in totals.items()}

    def body_in_turn(self, sweep: int, unit: Value) -> Body:
        at, turn = self.kept | self.counters(unit, reduced=True), unit >> self.named("depth_bits")
        return self.carrier.body(sweep, turn, functools.partial(self.body, sweep, at, self.live))

    def contribution(self, body: Body, reduction: Reduction) -> State:
        reducer = reduction.reducer
        element, position = self.element(body, reduction)
        if not self.fused.lanes_are_reduced:
            return reducer.lift(element, position)
        if isinstance(reducer, Sum):
            # The first levels of a pairwise sum need no extra precision, which is slow here.
            return reducer.lift(from_parts([_add_lanes(p) for p in parts_of(element)]), position)
        return fold_lanes(reducer, reducer.lift(element, position), self.lanes)

    def combine_team(self, totals: list[Accumulator]) -> None:
        """Leave every thread of a team with the merged state of all."""
        builder = self.builder
        reach = Variable(self.nearest_partner().to(I32))
        with builder.loop():
            distance = reach.get()
            builder.leave_unless(distance < self.team.to(I32))
            for total in totals:
                theirs = [
                    builder.effect("exchange", mine.dtype, (mine, distance), lanes=mine.lanes)
                    for mine in total.get()
                ]
                total.include(tuple(theirs))
            reach.set(distance * 2)


def _add_lanes(value: Value) -> Value:
    while (lanes := value.lanes) > 1:
        value = value.pick(range(lanes // 2)) + value.pick(range(lanes // 2, lanes))
    return value
