"""The loops of a fused kernel on a GPU.

The threads of a group are laid out at launch: `span` of them lie along the lane axis, `depth` of
those rows share the reduced units, and the rest take other kept units. Each thread has a few lanes,
next to each other where that allows 16-byte accesses and `span` apart otherwise.

The `span * depth` threads that work on one result are a *team*. For `x.sum(1)` with a span of 32
and a depth of 1, a group of 256 has eight teams:

    row = group * 8 + thread // 32
    for tile in the row's tiles:
        total += this thread's lanes of the tile
    merge the totals of the team's 32 threads, and let its first thread store the result
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ..body import Body, Index, Line
from ..fused import Fused, Geometry, Launch
from ..ir import (
    I32,
    WARP_SIZE,
    Builder,
    Target,
    Value,
    Variable,
    greatest,
    least,
    where,
)
from ..loop_nest import Accumulator, Schedule, ceiling, phases, scratch_bytes, unit_counts
from ..maths.complexes import Number
from ..reducers import State
from ..render.c import PACKET_BYTES
from ..row_cache import SharedRowCache, cached_steps
from .body import LONG_RECORD, GpuBody

_BUSY_THREADS = 1 << 19
"""Twice what the largest GPUs hold at once. It is fixed so that sums group alike on all."""
_PAIRING_THREADS = 1 << 16
"""A thread that pairs its elements with all others needs many turns to repay loading them."""
_CROSSED_SPAN = 16
_BLOCKED_LANES = 2
_COSTLY = 12
"""In additions for each element."""
_LEAST_SPAN = 8
_LEAST_TURNS = 8
"""A thread that shares a reduction takes this many units, to outweigh combining its result."""


def _lanes(fused: Fused) -> int:
    if fused.is_blocked:
        return _BLOCKED_LANES
    # Each lane is a copy of the code, so long bodies and wide states get fewer.
    most = 16 if len(fused.steps) <= 24 and (fused.lanes_are_reduced or not fused.reductions) else 4
    if fused.copies > LONG_RECORD and not fused.is_paired:
        return max(1, 4 // fused.widest_stored)
    packets = 2 if _is_a_costly_draw(fused) else 1
    return max(2, min(most, packets * PACKET_BYTES // fused.widest_stored))


def _is_a_costly_draw(fused: Fused) -> bool:
    """Such a thread gains more by sharing its round keys than it loses by storing with gaps."""
    kinds = {step.kind for step in fused.steps}
    cost = sum(getattr(step.attr, "cost", 1) for step in fused.steps if step.kind == "apply")
    return "random" in kinds and "load" not in kinds and not fused.reductions and cost >= _COSTLY


def _power_of_two(at_least: int, at_most: int) -> int:
    return min(1 << (max(at_least, 1) - 1).bit_length(), at_most)


def _span(fused: Fused, vectors: int, rows: int, is_tiled: bool, size: int) -> int:
    """Return how many threads lie along the lane axis, which has `vectors` sets of lanes."""
    span = _power_of_two(vectors, size)
    if fused.lanes_are_reduced:
        # With few turns a row can be cached; with many, combining the threads' results is cheap.
        wanted = min(vectors // _LEAST_TURNS, size if fused.sweeps > 1 else WARP_SIZE)
        span = min(span, _power_of_two(max(wanted, _LEAST_SPAN, _BUSY_THREADS // rows // 2), span))
    elif is_tiled or (fused.reductions and rows < _BUSY_THREADS):
        span = min(span, WARP_SIZE)
    if fused.is_crossed:
        span = min(span, _CROSSED_SPAN)
    while is_tiled and span > _CROSSED_SPAN and ceiling(vectors, span) * span > 1.25 * vectors:
        span //= 2
    return span


def geometry_of(fused: Fused, target: Target) -> Callable[[Sequence[int], bool], Geometry]:
    return functools.partial(_geometry, fused, target, _lanes(fused))


def _geometry(
    fused: Fused, target: Target, lanes: int, lengths: Sequence[int], packed: bool
) -> Geometry:
    size = target.group_size
    is_tiled = not any(fused.reduced) and 0 < fused.lane_axis == len(lengths) - 1
    is_tiled = is_tiled and (fused.is_crossed or not (packed or fused.is_blocked))
    counts = list(lengths)
    counts[fused.lane_axis] = vectors = ceiling(lengths[fused.lane_axis], lanes)
    rows = math.prod(counts) // math.prod(itertools.compress(counts, fused.reduced))
    span = _span(fused, vectors, rows, is_tiled, size)
    integers = unit_counts(fused, lengths, span * lanes)
    busy = _PAIRING_THREADS if fused.is_paired else _BUSY_THREADS
    helpers = max(busy // (integers["kept_units"] * span), 1)
    depth = _power_of_two(min(helpers, integers["reduced_units"]), size // span)
    shares = min(helpers // depth, integers["reduced_units"] // (depth * _LEAST_TURNS))
    # The teams of a group take one tile of neighbouring rows, so that they share cache lines.
    tiles = integers[f"count{fused.lane_axis}"] if is_tiled else 1
    integers |= {
        "tiles": tiles,
        "span_bits": span.bit_length() - 1,
        "depth_bits": depth.bit_length() - 1,
        "packed": packed,
        "spread_bits": 0 if packed else span.bit_length() - 1,
        "groups": ceiling(integers["kept_units"] // tiles, size // (span * depth)) * tiles,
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
        teams, team = self.one.like(builder.target.group_size) >> team_bits, item >> team_bits
        unit = group * teams + team
        if len(fused.reduced) > 1 and not any(fused.reduced):
            band, tile = self.divmod(group, "tiles")
            unit = (band * teams + team) * self.named("tiles") + tile
        # Threads without a unit repeat the last with no lanes, because all must reach the barriers.
        self.live = unit < self.named("kept_units")
        self.kept = self.counters(least(unit, self.named("kept_units") - 1), reduced=False)
        self.results: dict[int, Number] = {}
        if not any(fused.reduced):
            self.write_rows(self.body(None, self.kept, self.live))
            return
        builder.is_compute_bound = fused.is_all_pairs
        wanted = [self.wanted_in(sweep) for sweep in range(fused.sweeps)]
        self.row_cache = SharedRowCache(builder, self.lanes, cached_steps(fused, wanted))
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

    def line(self, tile: Value) -> Line:
        """Return where this thread's lanes lie in a tile. They may reach past the axis's end."""
        spread_bits = self.named("spread_bits")
        own = self.across * where(spread_bits.eq(0), self.one.like(self.lanes), 1)
        return Line(tile * (self.span * self.lanes) + own, self.one << spread_bits)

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
            (first, step), length, lanes = self.line(at[axis]), self.named("length"), self.lanes
            left = (length - first + (step - 1)) >> self.named("spread_bits")
            count, counters[axis] = (
                greatest(least(left, lanes), 0),
                Line(least(first, length - 1), step),
            )
        return GpuBody(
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

        def take_in(body: Body) -> None:
            for number, reduction in reductions.items():
                totals[number].include(self.contribution(body, reduction, lanes))
            for store in self.stores_in(sweep):
                body.store(store)

        constant = self.constants(sweep)
        with builder.count(start + down, where(self.live, stop, 0), depth) as unit:
            at = self.kept | self.counters(unit, reduced=True)
            turn = unit >> self.named("depth_bits")
            if fused.lanes_are_reduced:
                self.turn_along_lanes(sweep, at, turn, constant, take_in)
            else:
                make = functools.partial(self.body, sweep, at, self.live)
                take_in(
                    self.row_cache.body(
                        sweep, turn, lambda some, known: make(some, constant | known)
                    )
                )
        if fused.can_split:
            first, step = (self.member, self.team) if fused.lanes_are_reduced else (down, depth)
            with builder.count(first, self.named("partials"), step) as share:
                for number, total in totals.items():
                    total.include(self.partial(self.row_body(), number, share))
        if totals:
            self.combine_team(list(totals.values()))
        return {number: total.get() for number, total in totals.items()}

    def constants(self, sweep: int) -> dict[int, Any]:
        """Compute what all turns of a sweep share, as the builder moves nothing out of a branch."""
        steps = sorted(self.fused.needed(self.wanted_in(sweep)) - self.fused.varying())
        return self.body(sweep, self.kept, self.live, steps).values if steps else {}

    def turn_along_lanes(
        self,
        sweep: int,
        at: dict[int, Value],
        turn: Value,
        constant: dict[int, Any],
        take_in: Callable[[Body], None],
    ) -> None:
        """Take in all lanes with no test for each, or else the end of a row one by one."""
        builder, axis, length = self.builder, self.fused.lane_axis, self.named("length")
        line = self.line(at[axis])

        def body(index: Index, some: list[int], known: dict[int, Value]) -> Body:
            lanes = self.lanes if index is line else 1
            steps, count = some or self.wanted_in(sweep), self.one.like(lanes)
            counters, result = {**at, axis: index}, self.results.__getitem__
            return GpuBody(
                builder, self.fused, steps, counters, lanes, count, result, constant | known
            )

        with builder.when(line.first + line.step * (self.lanes - 1) < length):
            take_in(self.row_cache.body(sweep, turn, functools.partial(body, line)))
        with builder.otherwise(), builder.count(line.first, length, line.step, unroll=0) as index:
            take_in(body(index, [], {}))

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
