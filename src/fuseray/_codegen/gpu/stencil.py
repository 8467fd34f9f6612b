"""Several stencil stages on a GPU.

A warp takes a strip. Each thread keeps the last rows of its few columns in registers and gets other
columns by shuffles, so memory sees only the first stage's loads and the results.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..body import Body, Index, field_count, from_raw, interleave, separated, to_raw
from ..fused import Field, Fused, Geometry, Launch, Stage, Store
from ..ir import (
    I32,
    WARP_SIZE,
    Builder,
    DType,
    Target,
    Value,
    Variable,
    greatest,
    least,
    where,
)
from ..loop_nest import STENCIL_LANES, ceiling
from ..maths.complexes import Number
from ..maths.conversion import stored_dtype
from ..stencil import StencilSchedule, grid_integers, lead_in, margins, no_reduction

_BUSY_WARPS = 2048
"""What a large GPU holds at once of a kernel with so many registers."""


def geometry(fused: Fused, lengths: Sequence[int], packed: bool, target: Target) -> Geometry:
    width = WARP_SIZE * STENCIL_LANES - sum(margins(fused, STENCIL_LANES))
    whole = grid_integers(lengths, width, 1)
    height = ceiling(whole["rows"], max(_BUSY_WARPS // whole["strips"], 1))
    integers = grid_integers(lengths, width, max(height, lead_in(fused) // 2))
    warps = target.group_size // WARP_SIZE
    return Geometry([Launch(ceiling(integers["units"], warps), integers)], 0)


def build(fused: Fused, target: Target) -> Builder:
    schedule = _GpuStencil(fused, target, STENCIL_LANES)
    schedule.build()
    return schedule.builder


class _StageBody(Body):
    def _load(self, attr: tuple[int, DType, int], index: Index, *guards: Value) -> Any:
        slot, dtype, length = attr
        places = [place for pointer, place in self.fused.packets if pointer == slot]
        if guards or length > 1 or not any(self.values.get(each) is index for each in places):
            return super()._load(attr, index, *guards)
        pointer, fields = self.builder.pointer(slot), field_count(dtype)
        first = self.spread(index).pick([0]) * fields
        packet = self.builder.load_lanes(pointer, first, stored_dtype(dtype), self.lanes * fields)
        return from_raw(separated(packet, fields), dtype)

    def store(self, store: Store) -> None:
        if (store.pointer, store.place) not in self.fused.packets:
            super().store(store)
            return
        parts = to_raw(self.values[store.values[0]], store.dtype)
        first = self.values[store.place].pick([0]) * len(parts)
        with self.builder.when(self.count > 0):
            pointer = self.builder.pointer(store.pointer)
            self.builder.store(pointer, first, interleave(parts, self.lanes))


class _GpuStencil(StencilSchedule):
    def build(self) -> None:
        builder, fused, lanes = self.builder, self.fused, self.lanes
        item = builder.pure("item_id", I32, ())
        group = builder.pure("group_id", I32, ()).to(fused.index_dtype)
        self.thread = item & (WARP_SIZE - 1)
        warps = builder.target.group_size // WARP_SIZE
        # A warp past the last unit starts below the grid, and so owns nothing.
        self.top, left = self.corner(group * warps + (item / WARP_SIZE).to(fused.index_dtype))
        own = (self.thread * lanes - margins(fused, lanes)[0]).to(fused.index_dtype)
        self.first, self.is_owner = left + own, (own >= 0) & (own < self.named("width"))
        windows = {number: self.window(field) for number, (field, _) in self.kept.items()}
        lead = self.one.like(-lead_in(fused))
        with builder.count(lead, self.named("height")) as turn:
            self.rows = {
                number: [[part.get() for part in row] for row in window]
                for number, window in windows.items()
            }
            self.shuffled: dict[tuple[Value, int], Value] = {}
            for stage in fused.stages:
                self.stage(stage, turn + stage.ahead)
            for number, window in windows.items():
                for places, row in zip(window, self.rows[number], strict=False):
                    for place, part in zip(places, row, strict=True):
                        place.set(part)

    def window(self, field: Field) -> list[list[Variable]]:
        zero = self.builder.constant(0, stored_dtype(field.dtype)).widen(self.lanes)
        parts = range(field_count(field.dtype))
        return [[Variable(zero) for _ in parts] for _ in range(field.depth or 0)]

    def stage(self, stage: Stage, down: Value) -> None:
        """Compute the row that lies `down` from the top of the band."""
        rows, columns = (self.named(f"count{stage.axis + n}") for n in (0, 1))
        numbers = self.builder.lane_numbers(self.fused.index_dtype, self.lanes)
        if self.fused.packets:
            across = least(self.wrapped(self.first, "columns"), columns - self.lanes) + numbers
        else:
            across = least(self.wrapped(self.first + numbers, "columns"), columns - 1)
        row = self.top + down
        counters: dict[int, Index] = {
            stage.axis: least(self.wrapped(row, "rows"), rows - 1),
            stage.axis + 1: across,
        }
        is_owned = self.is_owner & (down >= 0) & (down < self.named("height")) & (row < rows)
        count = where(is_owned, greatest(least(columns - self.first, self.lanes), 0), 0)
        known = self.neighbours(stage, self.near)
        wanted = self.wanted(stage)
        body = _StageBody(
            self.builder, self.fused, wanted, counters, self.lanes, count, no_reduction, known
        )
        for field in stage.fields:
            if field.store:
                body.store(field.store)
            if field.depth is not None:
                parts = to_raw(body.values[field.value], field.dtype)
                self.rows[field.number].insert(0, [part.widen(self.lanes) for part in parts])

    def near(self, field: Field, age: int, across: int) -> Number:
        parts = []
        for part in self.rows[field.number][age]:
            places = (divmod(lane + across, self.lanes) for lane in range(self.lanes))
            parts.append(interleave([self.theirs(part.pick([at]), far) for far, at in places], 1))
        return from_raw(parts, field.dtype)

    def theirs(self, value: Value, distance: int) -> Value:
        if distance and (value, distance) not in self.shuffled:
            shuffle = self.builder.effect("shuffle", value.dtype, (value, self.thread + distance))
            self.shuffled[value, distance] = shuffle
        return self.shuffled.get((value, distance), value)
