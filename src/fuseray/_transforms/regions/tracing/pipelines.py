"""Run several turns of a time loop on a few rows while those are in the cache.

    for t in range(steps):             for each few turns:
        b[1:-1] = f(a)                     for each tile of rows:
        a[1:-1] = f(b)          ->             for each of the turns:
                                                   both statements, on the tile's rows only

Each statement of each turn is a *stage*. A stage works as many rows behind the one before as any
statement reaches up or down, so all that it reads has been written and not yet overwritten.

Each core has a band of rows. At a border between bands, every stage leaves out a few more rows. A
second phase then does those triangles. Every element is computed once, just as it otherwise is.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ...._codegen.ir import I64, Block, Value, Variable, greatest, least, where
from . import dependences, nests, parallel_loops
from .elements import Elements
from .machine import PARALLEL_WORK, POLL_WORK, Machine, OpenLoop, TraceAgainError
from .nests import Body, Nest, typical
from .sizes import LONGEST, Index, depth_of
from .values import Array, Data, Lane

_CACHE_BYTES, _TILE_BYTES = 1 << 20, 64 << 10
"""The rows that are under way should fit a core's own cache."""
_LARGE_BYTES = 64 << 20
_FEWEST_TURNS, _MOST_TURNS, _MOST_REACH = 4, 16, 8
_ROWS_A_STAGE = 12
"""With fewer, the triangles are much of the work, and one core does them."""


class Plan(NamedTuple):
    turn_work: int
    keeps_last_turn: bool
    turns: int
    """How many are under way at once."""
    tile_rows: int


def plan_for(m: Machine, loop: OpenLoop, turns: int) -> Plan | None:
    """Tell from a turn that has been traced whether a pipeline is worth trying."""
    grids = {array.data for array, _ in loop.accesses.values() if len(array.data.shape) > 1}
    if not (loop.stages and loop.is_all_stages and grids) or loop.inner_work:
        return None
    if m.always:
        return Plan(loop.turn_work, False, 2, 2)
    size = sum(math.prod(map(typical, each.shape)) * each.dtype.itemsize for each in grids)
    rows = max(1, *(typical(each.shape[each.order[0]]) for each in grids))
    at_once = min(max(_CACHE_BYTES * rows // (size * loop.stages + 1), _FEWEST_TURNS), _MOST_TURNS)
    # A grid that is larger than the last cache gains by the cache. A small one gains because the
    # cores meet only once for many statements.
    if size < min(2 * m.builder.target.streams_from, _LARGE_BYTES):
        at_once = min(at_once, rows // (_ROWS_A_STAGE * loop.stages))
        is_worth_it = at_once * loop.own_work >= 2 * PARALLEL_WORK and size < _CACHE_BYTES
    else:
        is_worth_it = loop.turn_work <= 30 * POLL_WORK  # Ctrl-C waits for a whole batch.
    if not is_worth_it or at_once < 2 or turns < _FEWEST_TURNS:
        return None
    return Plan(loop.turn_work, False, at_once, max(_TILE_BYTES * rows // (size + 1), 1))


class Pipeline:
    """Confines the statements of a turn to their rows, and finds out whether that is right."""

    def __init__(
        self, m: Machine, key: Hashable, block: Block, window: Callable[[int], tuple[Value, Value]]
    ) -> None:
        self.m, self.block, self._window, self._depth = m, block, window, len(m.builder.blocks)
        self.key, self.stages, self.is_possible = key, 0, True
        self.written: set[Data] = set()
        self._row: Lane | None = None
        self._distances: dict[Value | None, float] = {}
        """By an array's memory, the most rows that lie between a stage and what it uses."""

    def run(self, nest: Nest, target: Array, body: Body) -> None:
        """Emit a stage. Its rows are those of its target's slowest axis."""
        m, data = self.m, target.data
        if not data.shape:
            self.is_possible = False
            return
        low, high = self._window(self.stages)
        self.stages += 1
        first = target.origin[data.order[0]]
        moving = [at for at in nest.axes if target.axes[at][0] == data.order[0]]

        def stage(elements: Elements, index: list[Lane]) -> None:
            lane = index[moving[0]] if moving else Lane(0)
            self._row = Lane(first + lane.first, lane.step)  # A step other than 1 is found out.
            body(elements, index)
            self._row = None

        start, stop = low - m.integer(first), high - m.integer(first)
        start = greatest(start, 0)
        stop = least(stop, m.integer(nest.shape[moving[0]] if moving else 1))
        with m.builder.when(start < stop):
            bounds = m.atom(start, 0, LONGEST), m.atom(stop, 0, LONGEST)
            # Vectors that run across the rows must not reach outside of the window.
            nest.can_repeat &= (
                bool(nest.axes) and nest.axes[-1] not in moving and nest.lanes(nest.axes[-1]) > 1
            )
            nest.run(stage, dict.fromkeys(moving, bounds))

    @contextmanager
    def outside(self, data: Data) -> Iterator[None]:
        """Open the place at which a temporary array is made. All turns use the same one."""
        m = self.m
        if max(map(depth_of, (0, *data.shape, *data.strides))) >= self.block.depth:
            m.hint(self.key, False)
            raise TraceAgainError
        checkpoint, m.checkpoint = m.checkpoint, None
        with m.builder.before(self.block):
            yield
        m.checkpoint = checkpoint

    def note(self, data: Data, index: Sequence[Lane], is_write: bool) -> None:
        """Note an element that is read or written."""
        distance, row = math.inf, self._row
        if row is None:
            # A sum would be repeated for each tile.
            self.is_possible &= not any(e.is_loop for e in self.m.builder.blocks[self._depth :])
        elif index and data.base is None:
            lane = index[data.order[0]]
            apart: Index = lane.first - row.first
            if isinstance(apart, int) and lane.each is None and lane.step == row.step:
                distance = abs(apart)
        self._distances[data.root.memory] = max(self._distances.get(data.root.memory, 0), distance)
        if is_write:
            self.written.add(data)
            self.is_possible &= distance == 0

    @property
    def reach(self) -> float:
        return max((self._distances[each.root.memory] for each in self.written), default=math.inf)


def run_batches(
    m: Machine,
    loop: OpenLoop,
    plan: Plan,
    counter: Variable,
    count: Index,
    turn: Callable[[Value], None],
    poll: Callable[[], None],
) -> bool:
    """Advance the counter. Return False if the loop proves to be no pipeline after all."""
    builder, end = m.builder, m.integer(count - plan.keeps_last_turn)
    facts = builder.declare("private", I64, 3)  # They are known only when the turn has been traced.
    with builder.loop() as batches:
        first = counter.get()
        builder.leave_unless(end - first > 1)
        turns = least(end - first, plan.turns)
        with builder.scope() as batch:
            batch.is_loop = True  # What does not depend on a turn is computed outside.
            rows, stages, reach = (builder.load(facts, m.integer(at), I64) for at in range(3))
            lag = turns * stages * reach
            bands = greatest(least(nests.thread_count(m), rows / (2 * lag + 1)), 1)
            with (
                builder.count(m.integer(0), 2, unroll=0) as phase,
                parallel_loops.on_each_core(m, bands) as (task, band),
            ):
                top, has_border = band * rows / bands, (band > 0).to(I64)
                bottom = where(band + 1 < bands, (band + 1) * rows / bands, rows + lag)
                bottom = where(phase.eq(0), bottom, top + 2 * lag * has_border)
                with (
                    builder.count(top, bottom, plan.tile_rows, unroll=0) as tile,
                    builder.count(m.integer(0), turns, unroll=0) as step,
                ):

                    def window(stage: int) -> tuple[Value, Value]:
                        behind = (step * stages + stage) * reach
                        border = top + 2 * behind * has_border
                        low = greatest(tile, where(phase.eq(0), border, top))
                        high = least(tile + plan.tile_rows, where(phase.eq(0), bottom, border))
                        return low - behind, high - behind

                    m.pipeline = pipeline = Pipeline(m, ("shared", m.here), batch, window)
                    body = builder.blocks[-1]
                    try:
                        turn(first + step)
                    finally:
                        m.pipeline = None
            found = dependences.footprint(m, loop, pipeline.written)
            is_right = pipeline.is_possible and pipeline.reach <= _MOST_REACH and not task.may_fail
            if found and is_right:
                with builder.before(batch):
                    parallel_loops.leave_if_overlapping(m, found)
                    most: Index = 0
                    for data in sorted(pipeline.written, key=lambda each: each.number):
                        most = m.larger(most, data.shape[data.order[0]])
                    for at, fact in enumerate((most, pipeline.stages, int(pipeline.reach))):
                        builder.store(facts, m.integer(at), m.integer(fact))
        m.release(batches.depth)
        counter.set(first + turns)
        m.fuel.set(m.fuel.get() - turns * plan.turn_work)
        poll()
    batches.is_rare = True
    is_only_scouting = m.is_void or m.has_new_hints
    return is_only_scouting or bool(found and is_right and dependences.stays_inside(body))
