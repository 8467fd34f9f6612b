"""The loops of a fused kernel on the CPU.

Every thread runs the same function and claims tasks from a shared counter. Lanes walk along a tile.
A reduction along the lanes keeps its state in registers; one across them keeps a tile of states in
the first-level cache, so that memory is still read in order.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..body import Body, Index, Line
from ..fused import Fused, Geometry, Launch
from ..ir import BOOL, I64, U8, Builder, Target, Value, Variable, least
from ..loop_nest import (
    BAND,
    Accumulator,
    Schedule,
    ceiling,
    fold_lanes,
    phases,
    scratch_bytes,
    unit_counts,
)
from ..maths.complexes import Number
from ..maths.conversion import from_parts
from ..reducers import PlainSum, State, Sum
from ..row_cache import StackRowCache, cached_steps
from .bands import Band, strip_width
from .body import LONG_ROW, CpuBody, Turn
from .sums import RecentSum, add_turn
from .turns import Row, bodies_along, has_long_chains, widths_of

_TILE = 4096
_STATE_TILE = 1024
_STRIP = 512
"""Long enough for rows to be prefetched, while a transposed operand's lines stay cached."""
_ROWS_AT_ONCE = 8
"""Those that a reduction across the lanes takes in before it goes to its states in memory."""
_AHEAD = 1024
"""How many elements early they are asked for, where the processor would be late."""
_WORTH_CACHING = 9
"""In additions. Keeping a row repays if it spares more than a load, which costs 8."""
_TASK_STEPS = 1 << 19
"""Elements times steps in a task: enough to repay waking a thread."""
_MOST_SHARES = 64


def _tile(fused: Fused, lanes: int) -> int:
    if fused.is_paired:
        # The states then stay in registers, as does what the lanes load.
        return lanes
    if fused.crossed_loads:
        return min(
            strip_width(fused), _STATE_TILE // 8 if len(fused.reductions) > 4 else _STATE_TILE
        )
    if fused.lanes_are_reduced or not (fused.reductions or fused.is_crossed):
        return _TILE
    if len(fused.reductions) > 4:
        # The states lie on a thread's stack, which can be as small as half a megabyte.
        return _STATE_TILE // 8
    return _STRIP if fused.is_crossed else _STATE_TILE


def _banded_axis(fused: Fused) -> int | None:
    """Return the kept axis of which a unit takes a band, to use a transposed operand's lines."""
    return None if any(fused.reduced) else fused.crossing_axis


def geometry_of(fused: Fused, target: Target) -> Callable[[Sequence[int], bool], Geometry]:
    return functools.partial(_geometry, fused, _tile(fused, widths_of(fused, target).plain))


def _geometry(fused: Fused, tile: int, lengths: Sequence[int], packed: bool) -> Geometry:
    counts, axis = list(lengths), _banded_axis(fused)
    if axis is not None:
        counts[axis] = ceiling(lengths[axis], BAND)
    integers = unit_counts(fused, counts, tile)
    integers["band_length"] = 0 if axis is None else lengths[axis]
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
    schedule = _CpuSchedule(fused, target, widths_of(fused, target).plain)
    schedule.build()
    return schedule.builder


class _StateTile:
    """The states of one reduction for a tile of results."""

    def __init__(self, identity: State, length: int, lanes: int) -> None:
        self.builder, self.identity = identity[0].builder, identity
        self.arrays = [
            self.builder.declare(
                "private", U8 if field.dtype == BOOL else field.dtype, length + lanes
            )
            for field in identity
        ]
        end = least(self.builder.named("length", I64), length) + lanes
        with self.builder.count(end.like(0), end, lanes) as offset:
            self.set(Turn(least(offset, length), None, lanes, end), identity)

    def get(self, turn: Turn) -> State:
        return tuple(
            self.builder.load_lanes(array, turn.place(), array.dtype, turn.lanes).to(model.dtype)
            for array, model in zip(self.arrays, self.identity, strict=True)
        )

    def set(self, turn: Turn, state: State) -> None:
        for array, field in zip(self.arrays, state, strict=True):
            lanes = field.to(array.dtype).widen(turn.lanes)
            self.builder.store(array, turn.place(), lanes, as_written=True)


class _StateRegisters:
    """The same for a tile that is a single turn."""

    def __init__(self, identity: State, length: int, lanes: int) -> None:
        self.fields = [Variable(field.widen(lanes)) for field in identity]

    def get(self, turn: Turn) -> State:
        return tuple(field.get() for field in self.fields)

    def set(self, turn: Turn, state: State) -> None:
        for field, value in zip(self.fields, state, strict=True):
            field.set(value)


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
        self.builder.has_long_chains = has_long_chains(fused)
        self.bands = [Band(self.builder, fused, *each) for each in fused.crossed_loads]
        self.tile, self.widths = _tile(fused, self.lanes), widths_of(fused, self.builder.target)
        with claimed_units(self, self.named("kept_units") * self.named("shares")) as unit:
            self.share = self.zero
            if fused.can_split:
                self.share, unit = self.divmod(unit, "kept_units")
            self.kept = self.counters(unit, reduced=False)
            if fused.lanes_are_reduced:
                self.reduce_along_lanes()
            else:
                self.reduce_across_lanes()

    def row(
        self, at: dict[int, Value], wanted: list[int], reduced: Callable[[int, Turn], Number]
    ) -> Row:
        axis = self.fused.lane_axis
        counters: dict[int, Index] = {**at, axis: Line(at[axis] * self.tile, self.one)}
        return Row(self.builder, self.fused, counters, wanted, reduced)

    def along_tile(
        self,
        at: dict[int, Value],
        wanted: list[int],
        reduced: Callable[[int, Turn], Number],
        sweep: int | None = None,
        is_rare: bool = False,
    ) -> Iterator[CpuBody]:
        """Loop over a tile, with careful turns alone if the loop `is_rare`.

        A `sweep` takes over values from the one before it.
        """
        fused, axis = self.fused, self.fused.lane_axis
        start = at[axis] * self.tile
        stop = least(self.named("length") - start, self.tile)
        row = self.row(at, wanted, reduced)
        if fused.is_paired:
            return iter([row.body(Turn(self.zero, None, self.lanes, stop))])

        def make(turn: Turn) -> CpuBody:
            if sweep is None:
                return row.body(turn, None, self.from_bands(at, wanted, turn))
            self.row_cache.lanes = turn.lanes
            return self.row_cache.body(sweep, turn.place(start), functools.partial(row.body, turn))

        # Where a turn starts must not decide how a sum is grouped, or equal rows would differ.
        stores = [each for each in self.stores_in(sweep) if each.place in wanted]
        is_free = not fused.reductions or (sweep is not None and not self.reductions_in(sweep))
        aligned = stores[0] if stores and is_free else None
        widths = self.widths._replace(has_stretches=False) if is_rare else self.widths
        return bodies_along(row, self.zero, stop, widths, make, aligned)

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
        lanes = min(self.widths.careful, builder.target.vector_bytes // 8)

        def result(number: int, _: Turn) -> Number:
            return results[number]

        for sweep in range(fused.sweeps):
            reductions = self.reductions_in(sweep)
            totals = {
                number: Accumulator(each.reducer, self.identity(each.reducer), lanes)
                for number, each in reductions.items()
            }
            with self.each_reduced_unit() as at:
                recent = {
                    number: RecentSum(each, totals[number])
                    for number, each in reductions.items()
                    if isinstance(each.reducer, Sum)
                    and not (fused.has_seams or fused.has_short_rows)
                }
                for body in self.along_tile(at, wanted[sweep], result, sweep):
                    for number, each in reductions.items():
                        if number not in recent or body.turn.advance is None:
                            totals[number].include(self.contribution(body, each, lanes))
                    if body.turn.advance is not None:
                        add_turn(body, [*recent.values()])
                        if fused.sweeps == 1 and not fused.is_all_pairs:
                            body.prefetch(self.zero.like(_AHEAD))
                    for store in self.stores_in(sweep):
                        body.store(store)
                    if sweep > 0 and any(cached[sweep + 1 : sweep + 2]):
                        # Memory would be idle while costly values are computed from the cache.
                        with builder.when(self.named("length") >= LONG_ROW):
                            body.prefetch(self.named("length"))
                for each_sum in recent.values():
                    each_sum.settle()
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
        kind = _StateRegisters if fused.is_paired else _StateTile
        tiles = [kind(self.identity(each), self.tile, self.lanes) for each in reducers]

        def result(number: int, turn: Turn) -> Number:
            return reducers[number].finish(tiles[number].get(turn))

        def include(number: int, turn: Turn, state: State) -> None:
            tiles[number].set(turn, reducers[number].merge(tiles[number].get(turn), state))

        for sweep in range(fused.sweeps if any(fused.reduced) else 0):
            if not (fused.is_paired or fused.has_seams):
                self.reduce_in_bands(sweep, result, include)
                continue
            with self.each_reduced_unit() as at:
                for body in self.along_tile(at, self.wanted_in(sweep), result):
                    for number, each in self.reductions_in(sweep).items():
                        include(number, body.turn, self.contribution(body, each, body.lanes))
                    for store in self.stores_in(sweep):
                        body.store(store)
        if fused.can_split:
            with builder.count(self.zero, self.named("partials")) as share:
                for body in self.along_tile(self.kept, [fused.row], result, is_rare=True):
                    for number in range(len(tiles)):
                        include(number, body.turn, self.partial(body, number, share))
            with self.when_split(True):
                for body in self.along_tile(self.kept, [fused.row], result, is_rare=True):
                    for number, tile in enumerate(tiles):
                        self.save_partial(body, number, self.share, tile.get(body.turn))
        with self.when_split(False):
            wanted, is_rare = self.wanted_in(None), any(fused.reduced)
            if (axis := _banded_axis(fused)) is None:
                bodies = self.along_tile(self.kept, wanted, result, is_rare=is_rare)
            else:
                bodies = self.along_band(axis, wanted, result)
            for body in bodies:
                if body.turn.advance is not None:
                    # A pixel's channels would fill the processor's queue with the same few lines.
                    body.prefetch(self.zero.like(_AHEAD), is_strided=True)
                for store in self.stores_in(None):
                    body.store(store)

    def bands_for(self, wanted: list[int]) -> list[Band]:
        return [band for band in self.bands if band.step in self.fused.needed(wanted)]

    def fill_bands(self, row: Row, first: Value, rows: Value) -> None:
        line = row.counters[self.fused.lane_axis]
        assert isinstance(line, Line)
        for band in self.bands_for(row.wanted):
            band.fill(
                row.counters, first, rows, least(self.named("length") - line.first, self.tile)
            )

    def from_bands(self, at: dict[int, Value], wanted: list[int], turn: Turn) -> dict[int, Number]:
        axis = self.fused.crossing_axis or 0
        return {band.step: band.read(at[axis], turn) for band in self.bands_for(wanted)}

    def along_band(
        self, axis: int, wanted: list[int], reduced: Callable[[int, Turn], Number]
    ) -> Iterator[CpuBody]:
        first, rows = self.kept[axis] * BAND, self.named("band_length")
        self.fill_bands(self.row(self.kept, wanted, reduced), first, rows)
        with self.builder.count(first, least(first + BAND, rows)) as place:
            yield from self.along_tile(self.kept | {axis: place}, wanted, reduced)

    def reduce_in_bands(
        self,
        sweep: int,
        reduced: Callable[[int, Turn], Number],
        include: Callable[[int, Turn, State], None],
    ) -> None:
        """Reduce a few rows in registers, and only then go to the tile of states."""
        builder, fused, (start, stop) = self.builder, self.fused, self.share_bounds(self.share)
        band, reductions = BAND if self.bands else _ROWS_AT_ONCE, self.reductions_in(sweep)
        wanted = self.wanted_in(sweep)
        short = {
            number: each._replace(reducer=PlainSum(each.reducer.dtype))
            for number, each in reductions.items()
            if isinstance(each.reducer, Sum)
        }
        with builder.count(start, stop, band) as first:
            self.fill_bands(
                self.row(self.kept, wanted, reduced), first, self.named("reduced_units")
            )
            for top in self.along_tile(self.kept, [fused.row], reduced):
                totals = {
                    number: Accumulator(each.reducer, self.identity(each.reducer), top.lanes)
                    for number, each in (reductions | short).items()
                }
                with builder.count(first, least(first + band, stop)) as unit:
                    at = self.kept | self.counters(unit, reduced=True)
                    body = self.row(at, wanted, reduced).body(
                        top.turn, None, self.from_bands(at, wanted, top.turn)
                    )
                    if self.bands:
                        body.prefetch(self.zero.like(2 * body.lanes))
                    for number, each in (reductions | short).items():
                        totals[number].include(self.contribution(body, each, body.lanes))
                    for store in self.stores_in(sweep):
                        body.store(store)
                for number, each in reductions.items():
                    state = totals[number].get()
                    if number in short:
                        state = each.reducer.lift(from_parts(state), self.zero)
                    include(number, top.turn, state)
