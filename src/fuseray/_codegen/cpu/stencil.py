"""Several stencil stages on the CPU.

A thread takes one tile at a time. The last slices of each stage lie in a ring buffer on its stack,
which is sized to stay in the second-level cache.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ..body import Index, Line, field_count, from_raw, to_raw
from ..fused import Field, Fused, Geometry, Launch, Stage
from ..ir import Builder, Target, Value, Variable, least, where
from ..loop_nest import STENCIL_REACH, ceiling
from ..maths.complexes import Number
from ..maths.conversion import stored_dtype
from ..stencil import (
    StencilSchedule,
    grid_of,
    lead_in,
    margins,
    no_reduction,
    rank_of,
    tile_count,
    tiling_integers,
)
from .body import CpuBody, Turn
from .loop_nest import claimed_units
from .turns import MOST_LANES, Row, bodies_along, widths_of

_ALIGNMENT = 16
_RING_BYTES = {2: 300 << 10, 3: 384 << 10}
"""For all rings, by the number of axes. A thread's stack can be as small as half a megabyte."""
_WIDEST = 4096
_NARROW = 1024
"""The width of tiles if there are too few rows to give each thread whole ones."""
_UNITS = 64
_LEAST_HEIGHT = 8
"""Of a tile, in lead-ins, whose slices two tiles compute."""
_ROWS_PER_MARGIN = 3
"""A tile is made narrower rather than have fewer rows than this for each one of its halo."""
_TASK_ELEMENTS = 1 << 16


def _slice_capacity(fused: Fused) -> int:
    """Return how many elements a ring has for each slice."""
    fields = [field for stage in fused.stages for field in stage.fields]
    column = sum(
        (each.depth + 1) * each.dtype.itemsize for each in fields if each.depth is not None
    )
    capacity = _RING_BYTES[rank_of(fused)] // column // _ALIGNMENT * _ALIGNMENT
    return min(capacity, _WIDEST + _padding(fused)) if rank_of(fused) == 2 else capacity


def _padding(fused: Fused) -> int:
    """Return the room that a row in a ring has for its halo."""
    return sum(max(each, _ALIGNMENT) for each in margins(fused, -1, _ALIGNMENT))


def _even(length: int, most: int, unit: int = 1) -> int:
    """Return the size of the fewest equal parts that are no larger than `most`."""
    return ceiling(length, ceiling(length, most // unit * unit) * unit) * unit


def geometry_of(fused: Fused, target: Target) -> Callable[[Sequence[int], bool], Geometry]:
    return functools.partial(_geometry, fused, target)


def _geometry(fused: Fused, target: Target, lengths: Sequence[int], packed: bool) -> Geometry:
    grid, capacity, padding = grid_of(fused, lengths), _slice_capacity(fused), _padding(fused)
    if rank_of(fused) == 2:
        is_tall = grid[0] > 2 * target.threads * _LEAST_HEIGHT * lead_in(fused)
        widest = min(capacity - padding, _WIDEST if is_tall else _NARROW)
        across = [_even(grid[1], widest, _ALIGNMENT)]
    else:
        halo = sum(margins(fused, 1))
        widest = min(capacity // (halo * (1 + _ROWS_PER_MARGIN) + 1) - padding, _NARROW)
        width = _even(grid[2], max(widest, MOST_LANES), _ALIGNMENT)
        across = [_even(grid[1], capacity // (width + padding) - halo), width]
    tiles, lead = tile_count(grid[1:], across), lead_in(fused)
    bands = min(_UNITS // tiles, grid[0] // (_LEAST_HEIGHT * lead + 1))
    # Rather than leave threads idle, let them repeat more of each other's slices.
    bands = max(bands, min(ceiling(2 * target.threads, tiles), grid[0] // (2 * lead + 1)))
    tile = [ceiling(grid[0], max(bands, 1)), *across]
    integers = tiling_integers(fused, lengths, tile)
    grain = ceiling(_TASK_ELEMENTS, math.prod(tile))
    integers |= {"pitch": tile[-1] + padding, "length": tile[-1], "grain": grain, "claimed": 0}
    return Geometry([Launch(ceiling(integers["units"], grain), integers)], 0)


def build(fused: Fused, target: Target) -> Builder:
    schedule = _CpuStencil(fused, target, widths_of(fused, target).plain)
    schedule.build()
    return schedule.builder


class _Row(NamedTuple):
    counters: dict[int, Index]
    start: Value
    """Where its first own column lies within a slice of a ring."""
    is_owned: Value
    """Whether it belongs to the tile, and not to the halo."""


class _CpuStencil(StencilSchedule):
    def build(self) -> None:
        builder, fused = self.builder, self.fused
        builder.prefetches = True
        # Whole vectors are read and written, from a little before a slice to well past its end.
        self.slice_pitch = _slice_capacity(fused) + MOST_LANES + _ALIGNMENT
        self.rings = {number: self.ring(field) for number, (field, _) in self.kept.items()}
        self.left_margin = margins(fused, -1, _ALIGNMENT)[0]
        self.has_whole_rows = self.named(f"tiles{self.last}").eq(1)
        with claimed_units(self, self.named("units")) as unit:
            self.starts = self.corner(unit)
            self.owned = [
                least(self.named(f"tile{axis}"), self.named(f"grid{axis}") - start)
                for axis, start in enumerate(self.starts)
            ]
            with builder.count(self.zero, self.owned[0] + lead_in(fused)) as self.turn:
                for stage in fused.stages:
                    with self.each_row(stage) as row:
                        self.compute_row(stage, row)
                        with builder.when(self.has_whole_rows):
                            self.copy_halo(stage, row)

    def ring(self, field: Field) -> list[Value]:
        length = ((field.depth or 0) + 1) * self.slice_pitch + _ALIGNMENT
        raw, parts = stored_dtype(field.dtype), field_count(field.dtype)
        return [self.builder.declare("private", raw, length) for _ in range(parts)]

    def slice_start(self, field: Field, age: int) -> Value:
        slices = (field.depth or 0) + 1
        turn = self.turn + (slices - age)
        return (turn - turn / slices * slices) * self.slice_pitch + _ALIGNMENT

    @contextmanager
    def each_row(self, stage: Stage) -> Iterator[_Row]:
        """Loop over the rows of the slice that a stage computes in this turn, if any."""
        builder, (behind, ahead) = self.builder, stage.halo[0]
        along = self.turn + (ahead - lead_in(self.fused))
        place = self.wrapped(self.starts[0] + along, 0)
        first = self.zero.like(max(self.left_margin, _ALIGNMENT))
        row = _Row({stage.axis: place}, first, (along >= 0) & (along < self.owned[0]))
        with builder.when((along >= behind) & (place < self.length(stage, 0))):
            if self.rank == 2:
                yield row
                return
            low, high = stage.halo[1]
            # Asking for these here takes their divisions out of the loop over rows.
            for field, age, _, _ in self.reads(stage).values():
                self.slice_start(field, age)
            with builder.count(self.zero.like(low), self.owned[1] + high) as down:
                place = self.wrapped(self.starts[1] + down, 1)
                with builder.when(place < self.length(stage, 1)):
                    yield _Row(
                        row.counters | {stage.axis + 1: place},
                        first + (down + margins(self.fused, 1)[0]) * self.named("pitch"),
                        row.is_owned & (down >= 0) & (down < self.owned[1]),
                    )

    def compute_row(self, stage: Stage, row: _Row) -> None:
        """Go along a row in spans that neither wrap around nor mix own columns with the halo."""
        builder, columns, owned = self.builder, self.length(stage, self.last), self.owned[-1]
        end = where(self.has_whole_rows, owned, owned + margins(self.fused, -1)[1])
        cursor = Variable(where(self.has_whole_rows, self.zero, -self.left_margin))
        with builder.loop():
            start = cursor.get()
            builder.leave_unless(start < end)
            column = self.wrapped(self.starts[-1] + start, self.last)
            stop, is_stored = end, row.is_owned & (start >= 0) & (start < owned)
            if any(field.store for field in stage.fields):
                stop = where(start < 0, 0, where(start < owned, owned, end))
            stop = least(stop, start + columns - column)
            self.compute_span(stage, row, start, stop, column - start, is_stored)
            # A narrow stage has no columns from its own end to that of the grid.
            skipped = start + self.named(f"grid{self.last}") - column
            cursor.set(where(column < columns, stop, skipped))

    def compute_span(
        self, stage: Stage, row: _Row, start: Value, stop: Value, origin: Value, is_stored: Value
    ) -> None:
        """Compute the columns from `origin + start` up to `origin + stop`."""
        builder, reads = self.builder, self.reads(stage)
        counters = row.counters | {stage.axis + self.last: Line(origin, self.one)}
        line = Row(builder, self.fused, counters, self.wanted(stage), no_reduction)

        def make(turn: Turn) -> CpuBody:
            return line.body(turn, None, {at: self.near(row, turn, *reads[at]) for at in reads})

        aligned = next((field.store for field in stage.fields if field.store), None)
        widths = widths_of(self.fused, builder.target)
        for body in bodies_along(line, start, stop, widths, make, aligned):
            for field in stage.fields:
                parts = to_raw(body.values[field.value], field.dtype)
                for ring, part in zip(self.rings.get(field.number, ()), parts, strict=False):
                    place = body.turn.place(row.start + self.slice_start(field, 0))
                    builder.store(ring, place, part.widen(body.lanes))
                if field.store:
                    with builder.when(is_stored):
                        body.store(field.store)

    def near(self, row: _Row, turn: Turn, field: Field, age: int, down: int, across: int) -> Number:
        start = row.start + self.slice_start(field, age)
        if down:
            start += self.named("pitch") * down
        parts = (
            self.builder.load_lanes(ring, turn.place(start) + across, ring.dtype, turn.lanes)
            for ring in self.rings[field.number]
        )
        return from_raw(parts, field.dtype)

    def copy_halo(self, stage: Stage, row: _Row) -> None:
        """Put each end of a whole row beyond the other, which is quicker than computing it."""
        columns, count = self.named(f"grid{self.last}"), STENCIL_REACH
        for field in stage.fields:
            for ring in self.rings.get(field.number, ()):
                first = row.start + self.slice_start(field, 0)
                end = first + columns
                for source, copy in (first, end), (end - count, first - count):
                    ends = self.builder.load_lanes(ring, source, ring.dtype, count)
                    self.builder.store(ring, copy, ends)
