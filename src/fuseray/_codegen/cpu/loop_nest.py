"""The loops of a fused kernel on the CPU.

Every thread runs the same function and claims tasks from a shared counter. Lanes walk along a tile.
A reduction along the lanes keeps its state in registers; one across them keeps a tile of states in
the first-level cache, so that memory is still read in order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Literal, TypeAlias

from ..body import Body, Index, Line
from ..fused import Fused, Geometry, Launch
from ..ir import BOOL, I64, U8, Builder, Target, Value, Variable, least, where
from ..loop_nest import (
    Accumulator,
    Schedule,
    ceiling,
    fold_lanes,
    phases,
    scratch_bytes,
    unit_counts,
)
from ..maths.complexes import Number
from ..reducers import State
from ..row_cache import StackRowCache, cached_steps
from .body import CpuBody

Turns: TypeAlias = Literal["all", "whole", "last"]
"""Those along a tile: all, those that fill their lanes, or the one after them."""

MOST_LANES = 64
_TILE = 4096
_STATE_TILE = 1024
_STRIP = 512
"""Long enough for rows to be prefetched, while a transposed operand's lines stay cached."""
_WORTH_CACHING = 9
"""In additions. Keeping a row repays if it spares more than a load, which costs 8."""
_TASK_STEPS = 1 << 19
"""Elements times steps in a task: enough to repay waking a thread."""
_MOST_SHARES = 64


def lane_count(fused: Fused, target: Target) -> int:
    # Four registers a value give the processor independent chains to overlap.
    registers = 4 if len(fused.steps) < 200 else 2
    lanes = min(
        fused.short_row_lanes or MOST_LANES,
        registers * target.vector_bytes // fused.widest_computed,
    )
    if fused.longest_step > 4 or fused.copies > 2:
        # Picking lanes from many registers is slow to compile, and copies overlap as they are.
        lanes = min(lanes, target.vector_bytes // min(fused.widest_stored, 4))
    return lanes


def _tile(fused: Fused, lanes: int) -> int:
    if fused.is_paired:
        # The states then stay in registers, as does what the lanes load.
        return lanes
    if fused.lanes_are_reduced or not (fused.reductions or fused.is_crossed):
        return _TILE
    if len(fused.reductions) > 4:
        # The states lie on a thread's stack, which can be as small as half a megabyte.
        return _STATE_TILE // 8
    return _STRIP if fused.is_crossed else _STATE_TILE


def geometry(fused: Fused, lengths: Sequence[int], packed: bool, target: Target) -> Geometry:
    integers = unit_counts(fused, lengths, _tile(fused, lane_count(fused, target)))
    tasks = max(math.prod(lengths) * len(fused.steps) // _TASK_STEPS, 1)
    shares = min(tasks, _MOST_SHARES) // integers["kept_units"]
    if not fused.lanes_are_reduced:
        shares = min(shares, integers["reduced_units"] // 64)
    launches = []
    for each in phases(integers, max(shares, 1) if fused.can_split else 1):
        units = each["kept_units"] * each["shares"]
        grain = units if each["partials"] else ceiling(units, tasks)
        launches.append(Launch(ceiling(units, grain), each | {"grain": grain, "claimed": 0}))
    return Geometry(launches, scratch_bytes(fused, launches[0].integers))


def build(fused: Fused, target: Target) -> Builder:
    schedule = _CpuSchedule(fused, target, lane_count(fused, target))
    schedule.build()
    return schedule.builder


class _StateTile:
    """The states of one reduction for a tile of results."""

    def __init__(self, identity: State, length: int, lanes: int) -> None:
        self.builder, self.identity, self.lanes = identity[0].builder, identity, lanes
        self.arrays = [
            self.builder.declare(
                "private", U8 if field.dtype == BOOL else field.dtype, length + lanes
            )
            for field in identity
        ]

    def get(self, at: Value) -> State:
        return tuple(
            self.builder.load_lanes(array, at, array.dtype, self.lanes).to(model.dtype)
            for array, model in zip(self.arrays, self.identity, strict=True)
        )

    def set(self, at: Value, state: State) -> None:
        for array, field in zip(self.arrays, state, strict=True):
            self.builder.store(array, at, field.to(array.dtype).widen(self.lanes))


@contextmanager
def claimed_units(schedule: Schedule, units: Value) -> Iterator[Value]:
    """Loop over the units of the tasks that this thread claims."""
    builder, grain = schedule.builder, schedule.named("grain")
    with builder.loop():
        task = builder.effect("next_task", I64, attr=builder.slot_of("claimed"))
        start = task.to(units.dtype) * grain
        builder.leave_unless(task * grain.to(I64) < units.to(I64))
        with builder.count(start, least(start + grain, units)) as unit:
            yield unit


class _CpuSchedule(Schedule):
    def build(self) -> None:
        fused = self.fused
        self.tile = _tile(fused, self.lanes)
        with claimed_units(self, self.named("kept_units") * self.named("shares")) as unit:
            self.share = self.zero
            if fused.can_split:
                self.share, unit = self.divmod(unit, "kept_units")
            self.kept = self.counters(unit, reduced=False)
            if fused.lanes_are_reduced:
                self.reduce_along_lanes()
            else:
                self.reduce_across_lanes()

    @contextmanager
    def along_tile(
        self,
        at: dict[int, Value],
        wanted: list[int],
        reduced: Callable[[int, Value], Number],
        sweep: int | None = None,
        turns: Turns = "all",
    ) -> Iterator[tuple[CpuBody, Value]]:
        """Loop over a tile, giving the body and its offset from the start of the tile.

        A `sweep` takes over values from the one before it.
        """
        builder, axis, is_looped = self.builder, self.fused.lane_axis, not self.fused.is_paired
        start = at[axis] * self.tile
        stop = least(self.named("length") - start, self.tile)
        whole_turns_end = stop & -self.lanes
        cursor = Variable(whole_turns_end if turns == "last" else self.zero)
        stop = whole_turns_end if turns == "whole" else stop
        with builder.loop() if is_looped else nullcontext():
            offset = cursor.get() if is_looped else self.zero
            if is_looped:
                builder.leave_unless(offset < stop)
            counters: dict[int, Index] = {**at, axis: Line(start + offset, self.one)}
            count = stop.like(self.lanes) if turns == "whole" else least(stop - offset, self.lanes)

            def make(some: list[int], known: dict[int, Value]) -> CpuBody:
                lanes, result = self.lanes, lambda number: reduced(number, offset)
                arguments = builder, self.fused, some or wanted, counters, lanes, count, result
                stores = () if self.fused.reductions else self.fused.stores
                return CpuBody(*arguments, known, first_store=next(iter(stores), None))

            if sweep is None:
                body = make([], {})
            else:
                body = self.row_cache.body(
                    sweep, (start + offset) >> self.lanes.bit_length() - 1, make
                )
            yield body, offset
            cursor.set(offset + body.count)

    @contextmanager
    def each_reduced_unit(self) -> Iterator[dict[int, Value]]:
        with self.builder.count(*self.share_bounds(self.share)) as unit:
            yield self.kept | self.counters(unit, reduced=True)

    @contextmanager
    def when_split(self, split: bool) -> Iterator[None]:
        with self.builder.when(self.named("shares") > 1 if split else self.named("shares").eq(1)):
            yield

    def reduce_along_lanes(self) -> None:
        builder, fused = self.builder, self.fused
        results: dict[int, Number] = {}

        def row_body(wanted: list[int]) -> Body:
            return Body(builder, fused, wanted, dict(self.kept), 1, self.one, results.__getitem__)

        # At a seam the lanes lose step with the turns.
        is_regular = sum(fused.reduced) == 1 and not fused.has_seams
        wanted = [self.wanted_in(sweep) for sweep in range(fused.sweeps)]
        cached = cached_steps(fused, wanted, _WORTH_CACHING) if is_regular else [None] * len(wanted)
        self.row_cache = StackRowCache(builder, self.lanes, [*cached])
        # Few lanes of state are quick to merge at the end of a short row.
        lanes = min(self.lanes, builder.target.vector_bytes // 8)
        # Where arithmetic is the limit, the masks of a last turn repay a second copy of the code.
        is_peeled = fused.is_all_pairs and not fused.has_seams
        parts: tuple[Turns, ...] = ("whole", "last") if is_peeled else ("all",)

        def result(number: int, _: Value) -> Number:
            return results[number]

        for sweep in range(fused.sweeps):
            reductions = self.reductions_in(sweep)
            totals = {
                number: Accumulator(each.reducer, self.identity(each.reducer), lanes)
                for number, each in reductions.items()
            }
            with self.each_reduced_unit() as at:
                for turns in parts:
                    with self.along_tile(at, wanted[sweep], result, sweep, turns) as (body, _):
                        for number, each in reductions.items():
                            totals[number].include(self.contribution(body, each, lanes))
                        for store in self.stores_in(sweep):
                            body.store(store)
                        if sweep > 0 and any(cached[sweep + 1 : sweep + 2]):
                            # Memory would be idle while costly values are computed from the cache.
                            body.prefetch_next_row()
            for number, each in reductions.items():
                total = Accumulator(
                    each.reducer, fold_lanes(each.reducer, totals[number].get(), lanes), 1
                )
                if fused.can_split:
                    with builder.count(self.zero, self.named("partials")) as share:
                        total.include(self.partial(row_body([fused.row]), number, share))
                    with self.when_split(True):
                        self.save_partial(row_body([fused.row]), number, self.share, total.get())
                results[number] = each.reducer.finish(total.get())
        with self.when_split(False):
            last = row_body(self.wanted_in(None))
            for store in self.stores_in(None):
                last.store(store)

    def reduce_across_lanes(self) -> None:
        """Also serves a kernel with no reduction, for which only the last loop remains."""
        builder, fused = self.builder, self.fused
        reducers = [reduction.reducer for reduction in fused.reductions]
        tiles = [_StateTile(self.identity(each), self.tile, self.lanes) for each in reducers]

        def result(number: int, offset: Value) -> Number:
            return reducers[number].finish(tiles[number].get(offset))

        def include(number: int, offset: Value, state: State) -> None:
            tiles[number].set(offset, reducers[number].merge(tiles[number].get(offset), state))

        if fused.is_paired:
            for tile in tiles:
                tile.set(self.zero, tile.identity)
        elif reducers:
            end = least(self.named("length"), self.tile) + self.lanes
            with builder.count(self.zero, end, self.lanes) as offset:
                for tile in tiles:
                    tile.set(least(offset, self.tile), tile.identity)
        for sweep in range(fused.sweeps if any(fused.reduced) else 0):
            with (
                self.each_reduced_unit() as at,
                self.along_tile(at, self.wanted_in(sweep), result) as (body, offset),
            ):
                for number, each in self.reductions_in(sweep).items():
                    include(number, offset, self.contribution(body, each, self.lanes))
                for store in self.stores_in(sweep):
                    body.store(store)
        if fused.can_split:
            with (
                builder.count(self.zero, self.named("partials")) as share,
                self.along_tile(self.kept, [fused.row], result) as (body, offset),
            ):
                for number in range(len(tiles)):
                    include(number, offset, self.partial(body, number, share))
            with (
                self.when_split(True),
                self.along_tile(self.kept, [fused.row], result) as (body, offset),
            ):
                for number, tile in enumerate(tiles):
                    self.save_partial(body, number, self.share, tile.get(offset))
        with (
            self.when_split(False),
            self.along_tile(self.kept, self.wanted_in(None), result) as (body, offset),
        ):
            for store in self.stores_in(None):
                body.store(store)
            if not (fused.reductions or fused.is_paired):
                body.count = self.through_the_interior(body, offset + body.count) - offset

    def through_the_interior(self, last: CpuBody, offset: Value) -> Value:
        """Go on without masks while all lanes are inside all boxes, and return how far."""
        builder, fused, axis = self.builder, self.fused, self.fused.lane_axis
        tests = {at: step for at in last.values if (step := fused.steps[at]).kind == "inside"}
        borders = [at for at in last.values if fused.steps[at].kind == "outside"]
        has_fold = any(step.kind == "fold" for step in fused.steps)
        is_ragged = any(
            last.values[at].lanes > 1 and last.values[at] not in last.valid_lanes for at in tests
        )
        if len(borders) < 2 or has_fold or is_ragged:
            return offset
        start = self.kept[axis] * self.tile
        room = least(self.named("length") - start, self.tile) - offset

        def body_at(offset: Value, wanted: list[int], known: dict[int, Value]) -> CpuBody:
            counters: dict[int, Index] = {**self.kept, axis: Line(start + offset, self.one)}
            lanes = self.lanes, offset.like(self.lanes)
            return CpuBody(
                builder, fused, wanted, counters, *lanes, last.reduced, known, first_store=None
            )

        first = body_at(offset, [step.operands[0] for step in tests.values()], {})
        for step in tests.values():
            index, length = first.values[step.operands[0]], first.integer(step.attr)
            at = index.first if isinstance(index, Line) else index
            ahead = least(room, length - at) if isinstance(index, Line) else room
            room = where(at.bits() < length.bits(), ahead, 0)
        end = offset + (room & -self.lanes)
        known = dict.fromkeys(tests, builder.constant(True, BOOL))
        known |= dict.fromkeys(borders, builder.constant(False, BOOL))
        with builder.count(offset, end, self.lanes) as turn:
            body = body_at(turn, self.wanted_in(None), known)
            for store in self.stores_in(None):
                body.store(store)
        return end
