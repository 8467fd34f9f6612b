"""The loops of a fused kernel on the CPU.

Every thread runs the same function and claims tasks from a shared counter. Lanes walk along a tile.
A reduction along the lanes keeps its state in registers; one across them keeps a tile of states in
the first-level cache, so that memory is still read in order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from .body import Body, Index, Line, interleave, separated
from .carrying import StackCarrier, carried_steps
from .fused import Fused, Geometry, Launch, Step
from .ir import BOOL, I64, U8, Builder, DType, Run, Target, Value, Variable, least, where
from .maths.complexes import Number
from .reducers import State
from .schedule import Accumulator, Schedule, ceiling, fold_lanes, phases, scratch_bytes, unit_counts

_TILE = 4096
_STATE_TILE = 1024
_STRIP = 128
_WORTH_CARRYING = 16
_TASK_STEPS = 1 << 19
"""Elements times steps in a task: enough to repay waking a thread."""
_MOST_SHARES = 64


def _tile(fused: Fused) -> int:
    if fused.is_crossed and not fused.lanes_are_reduced:
        return _STRIP
    if fused.lanes_are_reduced or not fused.reductions:
        return _TILE
    # The states lie on a thread's stack, which can be as small as half a megabyte.
    return _STATE_TILE if len(fused.reductions) <= 4 else _STATE_TILE // 8


def geometry(fused: Fused, lengths: Sequence[int], packed: bool, target: Target) -> Geometry:
    integers = unit_counts(fused, lengths, _tile(fused))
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
    # Four registers a value give the processor independent chains to overlap.
    registers = 4 if len(fused.steps) < 200 else 2
    lanes = min(64, registers * target.vector_bytes // fused.widest_computed)
    if fused.longest_step > 4:
        # Picking lanes from many registers is slow to compile.
        lanes = min(lanes, target.vector_bytes // min(fused.widest_stored, 4))
    schedule = _CpuSchedule(fused, target, lanes)
    schedule.build()
    return schedule.builder


class _CpuBody(Body):
    """Uses fewer lanes where that keeps a line from crossing the seam of a roll, pad or concat.

    Its `count` then tells how far to advance.
    """

    def early_index(self, number: int, step: Step) -> None:
        line = self.values[step.operands[0]] if step.operands else None
        if step.kind in ("axis", "affine") or not isinstance(line, Line):
            self.compute(number)
        elif step.kind != "divide" and line.step.equals_constant(1):
            length, at = (
                self.integer(step.attr[1] if step.kind == "fold" else step.attr),
                line.first,
            )
            to_seam = where(at < 0, -at, where(at < length, length - at, self.lanes))
            self.count = least(self.count, to_seam)
            inside = (at >= 0) & (at < length)
            if step.kind == "inside":
                self.values[number] = inside
            else:
                slope = where(inside, line.step, at.like(step.attr[0]))
                self.values[number] = Line(self._fold(step.attr, at), slope)

    def read(
        self, pointer: Value, index: Index, guards: Sequence[Value], raw: DType, fields: int
    ) -> list[Value]:
        if isinstance(index, Value) or any(guard.lanes > 1 for guard in guards):
            return super().read(pointer, index, guards, raw, fields)
        count = self.count
        for guard in guards:
            count = where(guard, count, 0)
        return separated(
            self.builder.load_run(pointer, Run(*index, count, self.lanes), raw, fields), fields
        )

    def write(self, pointer: Value, index: Index, parts: list[Value]) -> None:
        if isinstance(index, Value):
            super().write(pointer, index, parts)
        else:
            run = Run(*index, self.count, self.lanes)
            self.builder.store_run(pointer, run, interleave(parts, self.lanes), len(parts))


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


class _CpuSchedule(Schedule):
    def build(self) -> None:
        builder, fused = self.builder, self.fused
        units = self.named("kept_units") * self.named("shares")
        with builder.loop():
            task = builder.effect("next_task", I64, attr=builder.slot_of("claimed"))
            start = task.to(fused.index_dtype) * self.named("grain")
            builder.leave_unless(task * self.named("grain").to(I64) < units.to(I64))
            with builder.count(start, least(start + self.named("grain"), units)) as unit:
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
    ) -> Iterator[tuple[Body, Value]]:
        """Loop over a tile, giving the body and its offset from the start of the tile.

        A `sweep` takes over values from the one before it.
        """
        builder, axis, tile = self.builder, self.fused.lane_axis, _tile(self.fused)
        start = at[axis] * tile
        stop = least(self.named("length") - start, tile)
        cursor = Variable(self.zero)
        with builder.loop():
            offset = cursor.get()
            builder.leave_unless(offset < stop)
            counters: dict[int, Index] = {**at, axis: Line(start + offset, self.one)}
            count = least(stop - offset, self.lanes)

            def make(some: list[int], known: dict[int, Value]) -> Body:
                lanes, result = self.lanes, lambda number: reduced(number, offset)
                return _CpuBody(
                    builder, self.fused, some or wanted, counters, lanes, count, result, known
                )

            if sweep is None:
                body = make([], {})
            else:
                body = self.carrier.body(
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
        is_regular = sum(fused.reduced) == 1 and not any(
            step.kind in ("fold", "inside") for step in fused.steps
        )
        wanted = [self.wanted_in(sweep) for sweep in range(fused.sweeps)]
        carried = (
            carried_steps(fused, wanted, _WORTH_CARRYING) if is_regular else [None] * len(wanted)
        )
        self.carrier = StackCarrier(builder, self.lanes, [*carried])
        for sweep in range(fused.sweeps):
            reductions = self.reductions_in(sweep)
            totals = {
                number: Accumulator(each.reducer, self.identity(each.reducer), self.lanes)
                for number, each in reductions.items()
            }
            with (
                self.each_reduced_unit() as at,
                self.along_tile(at, wanted[sweep], lambda n, _: results[n], sweep) as (body, _),
            ):
                for number, each in reductions.items():
                    totals[number].include(each.reducer.lift(*self.element(body, each)))
                for store in self.stores_in(sweep):
                    body.store(store)
            for number, each in reductions.items():
                total = Accumulator(
                    each.reducer, fold_lanes(each.reducer, totals[number].get(), self.lanes), 1
                )
                if fused.can_split:
                    with builder.count(self.zero, self.named("partials")) as share:
                        total.include(self.partial(row_body([fused.row]), number, share))
                    with self.when_split(True):
                        self.save_partial(row_body([fused.row]), number, self.share, total.get())
                results[number] = each.reducer.finish(total.get())
        with self.when_split(False):
            body = row_body(self.wanted_in(None))
            for store in self.stores_in(None):
                body.store(store)

    def reduce_across_lanes(self) -> None:
        """Also serves a kernel with no reduction, for which only the last loop remains."""
        builder, fused = self.builder, self.fused
        reducers = [reduction.reducer for reduction in fused.reductions]
        tiles = [_StateTile(self.identity(each), _tile(fused), self.lanes) for each in reducers]

        def result(number: int, offset: Value) -> Number:
            return reducers[number].finish(tiles[number].get(offset))

        def include(number: int, offset: Value, state: State) -> None:
            tiles[number].set(offset, reducers[number].merge(tiles[number].get(offset), state))

        if reducers:
            with builder.count(
                self.zero, least(self.named("length"), _tile(fused)) + self.lanes, self.lanes
            ) as offset:
                for tile in tiles:
                    tile.set(least(offset, _tile(fused)), tile.identity)
        for sweep in range(fused.sweeps if any(fused.reduced) else 0):
            with (
                self.each_reduced_unit() as at,
                self.along_tile(at, self.wanted_in(sweep), result) as (body, offset),
            ):
                for number, each in self.reductions_in(sweep).items():
                    include(number, offset, each.reducer.lift(*self.element(body, each)))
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
            self.along_tile(self.kept, self.wanted_in(None), result) as (body, _),
        ):
            for store in self.stores_in(None):
                body.store(store)
