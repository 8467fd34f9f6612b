"""Several stencil stages on the CPU. The last rows of each lie in a ring on the thread's stack."""

from __future__ import annotations

from collections.abc import Sequence

from ..body import Index, Line, field_count, from_raw, to_raw
from ..fused import Field, Fused, Geometry, Launch, Stage
from ..ir import Builder, Target, Value, Variable, least, where
from ..loop_nest import ceiling
from ..maths.complexes import Number
from ..maths.conversion import stored_dtype
from ..stencil import StencilSchedule, grid_integers, lead_in, margins, no_reduction
from .body import CpuBody
from .loop_nest import claimed_units, lane_count

_ALIGNMENT = 16
_RING_BYTES = 160 << 10
_WIDEST = 1024
_UNITS = 64
_LEAST_BAND = 8
"""In lead-ins, whose rows two bands compute."""
_TASK_ELEMENTS = 1 << 16


def _ring_width(fused: Fused) -> int:
    fields = [field for stage in fused.stages for field in stage.fields]
    column = sum(
        (each.depth + 1) * each.dtype.itemsize for each in fields if each.depth is not None
    )
    return min(_WIDEST, _RING_BYTES // column // _ALIGNMENT * _ALIGNMENT)


def geometry(fused: Fused, lengths: Sequence[int], packed: bool, target: Target) -> Geometry:
    whole = grid_integers(lengths, _ring_width(fused) - sum(margins(fused, _ALIGNMENT)), 1)
    width = ceiling(whole["columns"], whole["strips"] * _ALIGNMENT) * _ALIGNMENT
    bands = min(_UNITS // whole["strips"], whole["rows"] // (_LEAST_BAND * lead_in(fused) + 1))
    integers = grid_integers(lengths, width, ceiling(whole["rows"], max(bands, 1)))
    grain = ceiling(_TASK_ELEMENTS, width * integers["height"])
    integers |= {"grain": grain, "claimed": 0}
    return Geometry([Launch(ceiling(integers["units"], grain), integers)], 0)


def build(fused: Fused, target: Target) -> Builder:
    schedule = _CpuStencil(fused, target, lane_count(fused, target))
    schedule.build()
    return schedule.builder


class _CpuStencil(StencilSchedule):
    def build(self) -> None:
        builder, fused = self.builder, self.fused
        # Whole vectors are read and written, from a little before a row to well past its end.
        self.pitch = _ring_width(fused) + ceiling(self.lanes, _ALIGNMENT) * _ALIGNMENT + _ALIGNMENT
        self.rings = {number: self.ring(field) for number, (field, _) in self.kept.items()}
        self.margin, right = margins(fused, _ALIGNMENT)[0], fused.margins[1]
        with claimed_units(self, self.named("units")) as unit:
            top, self.left = self.corner(unit)
            height = least(self.named("height"), self.named("rows") - top)
            self.owned = least(self.named("width"), self.named("columns") - self.left)
            self.end = self.owned + right
            with builder.count(self.zero, height + lead_in(fused)) as self.turn:
                for stage in fused.stages:
                    down = self.turn + (stage.ahead - lead_in(fused))
                    row = self.wrapped(top + down, "rows")
                    with builder.when((down >= stage.behind) & (row < self.length(stage, 0))):
                        self.stage(stage, row, (down >= 0) & (down < height))

    def length(self, stage: Stage, axis: int) -> Value:
        return self.named(f"count{stage.axis + axis}")

    def ring(self, field: Field) -> list[Value]:
        length = ((field.depth or 0) + 1) * self.pitch + _ALIGNMENT
        raw, parts = stored_dtype(field.dtype), field_count(field.dtype)
        return [self.builder.declare("private", raw, length) for _ in range(parts)]

    def row_start(self, field: Field, age: int) -> Value:
        rows = (field.depth or 0) + 1
        turn = self.turn + (rows - age)
        return (turn - turn / rows * rows) * self.pitch + (_ALIGNMENT + self.margin)

    def stage(self, stage: Stage, row: Value, owns_row: Value) -> None:
        """Compute a row. Columns count from the strip's first own one, and turns end at seams."""
        builder, columns = self.builder, self.length(stage, 1)
        cursor = Variable(self.zero.like(-self.margin))
        with builder.loop():
            at = cursor.get()
            builder.leave_unless(at < self.end)
            column = self.wrapped(self.left + at, "columns")

            def near(field: Field, age: int, across: int) -> Number:
                start = at + (self.row_start(field, age) + across)
                rings = self.rings[field.number]
                parts = (builder.load_lanes(each, start, each.dtype, self.lanes) for each in rings)
                return from_raw(parts, field.dtype)

            with builder.when(column < columns):
                stop = self.end
                if any(field.store for field in stage.fields):
                    stop = where(at < 0, 0, where(at < self.owned, self.owned, stop))
                count = least(least(stop - at, columns - column), self.lanes)
                counters: dict[int, Index] = {
                    stage.axis: row,
                    stage.axis + 1: Line(column, self.one),
                }
                wanted, known = self.wanted(stage), self.neighbours(stage, near)
                body = CpuBody(
                    builder, self.fused, wanted, counters, self.lanes, count, no_reduction, known
                )
                for field in stage.fields:
                    parts = to_raw(body.values[field.value], field.dtype)
                    for ring, part in zip(self.rings.get(field.number, ()), parts, strict=False):
                        builder.store(ring, at + self.row_start(field, 0), part.widen(self.lanes))
                    if field.store:
                        with builder.when(owns_row & (at >= 0) & (at < self.owned)):
                            body.store(field.store)
                cursor.set(at + body.count)
            with builder.otherwise():
                cursor.set(at + self.named("columns") - column)
