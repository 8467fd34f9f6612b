"""Several stencil stages on a GPU.

On two axes a warp takes a tile, and on three a whole group does. Each thread has a small patch of
the tile's slice, and keeps the last slices of it in registers. It gets other columns by shuffles
and other rows through shared memory, so the device's memory sees only the inputs and the results.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..body import Body, Index, field_count, from_raw, interleave, separated, to_raw
from ..fused import Field, Fused, Geometry, Launch, Stage, Store
from ..ir import (
    BOOL,
    I32,
    U64,
    WARP_SIZE,
    Builder,
    DType,
    Target,
    Value,
    Variable,
    any_lane,
    greatest,
    least,
    where,
)
from ..loop_nest import STENCIL_LANES, ceiling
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

_Patch: TypeAlias = list[list[Value]]
"""A thread's share of a slice: for each of its rows, the real parts with a lane for each column."""


class _Team(NamedTuple):
    """The threads that share a tile."""

    across: int
    down: int
    rows: int
    """Of each thread's patch."""

    @property
    def size(self) -> int:
        return self.across * self.down


_TEAMS_WANTED = {2: 2048, 3: 1024}
"""By the number of axes. A large GPU holds that many warps at once, given their registers. It holds
only a quarter as many groups, but fewer and taller tiles leave it half idle in the last round."""
_EXCHANGE_BYTES = 16 << 10
_UNROLLED_WORDS = range(48, 89)


def _team(rank: int, target: Target) -> _Team:
    if rank == 2:
        return _Team(WARP_SIZE, 1, 1)
    # A plane of 32 by 64 loses less to its halo than a longer one would.
    return _Team(16, target.group_size // 16, 2)


def can_tile_planes(target: Target) -> bool:
    """Tell whether a device's groups are large enough for stages on three axes."""
    return target.group_size >= 128 and target.shared_bytes >= _EXCHANGE_BYTES


def geometry_of(fused: Fused, target: Target) -> Callable[[Sequence[int], bool], Geometry]:
    return functools.partial(_geometry, fused, target)


def _geometry(fused: Fused, target: Target, lengths: Sequence[int], packed: bool) -> Geometry:
    grid, team = grid_of(fused, lengths), _team(rank_of(fused), target)
    across = [team.across * STENCIL_LANES - sum(margins(fused, -1, STENCIL_LANES))]
    if rank_of(fused) == 3:
        across.insert(0, team.down * team.rows - sum(margins(fused, 1)))
    bands = max(_TEAMS_WANTED[len(grid)] // tile_count(grid[1:], across), 1)
    height = max(ceiling(grid[0], bands), lead_in(fused) * (len(grid) - 1) // 2)
    integers = tiling_integers(fused, lengths, [height, *across])
    groups = ceiling(integers["units"], target.group_size // team.size)
    return Geometry([Launch(groups, integers)], 0)


def build(fused: Fused, target: Target) -> Builder:
    schedule = _GpuStencil(fused, target, STENCIL_LANES)
    schedule.build()
    return schedule.builder


class _StageBody(Body):
    """Moves a thread's neighbouring columns in one access, where the kernel has them as packets."""

    def _load(self, attr: tuple[int, DType, int], index: Index, *guards: Value) -> Any:
        slot, dtype, length = attr
        places = [place for pointer, place in self.fused.packets if pointer == slot]
        if length > 1 or not any(self.values.get(each) is index for each in places):
            return super()._load(attr, index, *guards)
        pointer, fields = self.builder.pointer(slot), field_count(dtype)
        first = self.spread(index).pick([0]) * fields
        for guard in guards:
            # A packet's place is always valid, so a guard only spares a trip to memory.
            first = where(any_lane(guard), first, 0)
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
        builder, fused = self.builder, self.fused
        self.team = team = _team(self.rank, builder.target)
        self.item = builder.pure("item_id", I32, ())
        group = builder.pure("group_id", I32, ()).to(fused.index_dtype)
        item, teams = self.item.to(fused.index_dtype), builder.target.group_size // team.size
        # A warp past the last tile starts beyond the grid, and so owns nothing.
        self.starts = self.corner(group * teams + item / team.size if teams > 1 else group)
        # Where the thread's patch starts within the tile. Patches in the halo start outside it.
        self.left = (item & (team.across - 1)) * self.lanes - margins(fused, -1, self.lanes)[0]
        if self.rank == 3:
            self.top = item / team.across * team.rows - margins(fused, 1)[0]
            self.exchange = builder.declare("shared", U64, _EXCHANGE_BYTES // 8)
        registers = {number: self.registers(field) for number, (field, _) in self.kept.items()}
        first, unroll = self.one.like(-lead_in(fused)), 1
        if self.gains_by_unrolling(registers.values()):
            unroll, builder.resident_groups = 3, 2
        with builder.count(first, self.named("tile0"), unroll=unroll) as turn:
            self.slices = {
                number: [[[part.get() for part in row] for row in patch] for patch in patches]
                for number, patches in registers.items()
            }
            """The patches of each field, newest first."""
            self.from_beside: dict[tuple[Value, int], Value] = {}
            self.from_below: dict[tuple[Value, int], Value] = {}
            for stage in fused.stages:
                self.compute_patch(stage, turn + stage.halo[0][1])
            for number, patches in registers.items():
                for variable, part in zip(_flat(patches), _flat(self.slices[number]), strict=False):
                    variable.set(part)

    def gains_by_unrolling(self, kept: Iterable[Any]) -> bool:
        """Passing the slices on takes a move for each register, unless three turns are written out.

        With several arrays, that code needs more registers than two groups can have.
        """
        words = sum(self.lanes * each.get().dtype.itemsize // 4 for x in kept for each in _flat(x))
        is_cuda = self.builder.target.language == "cuda"
        return is_cuda and self.fused.pointer_count == 2 and words in _UNROLLED_WORDS

    def registers(self, field: Field) -> list[list[list[Variable]]]:
        zero = self.builder.constant(0, stored_dtype(field.dtype)).widen(self.lanes)
        parts, rows = range(field_count(field.dtype)), range(self.team.rows)
        return [[[Variable(zero) for _ in parts] for _ in rows] for _ in range(field.depth or 0)]

    def compute_patch(self, stage: Stage, along: Value) -> None:
        """Compute the thread's share of the slice that lies `along` from the start of the tile."""
        reads, rows = self.reads(stage), range(self.team.rows)
        self.exchange_rows(
            (part, threads)
            for field, age, down, _ in reads.values()
            for threads, row in (divmod(row + down, len(rows)) for row in rows)
            for part in self.slices[field.number][age][row]
            if threads
        )
        patches: list[_Patch] = [[] for _ in stage.fields]
        for row in rows:
            known = {step: self.near(row, *read) for step, read in reads.items()}
            within = [along, self.top + row] if self.rank == 3 else [along]
            body = self.body(stage, within, known)
            for field, patch in zip(stage.fields, patches, strict=True):
                if field.store:
                    body.store(field.store)
                parts = to_raw(body.values[field.value], field.dtype)
                patch.append([part.widen(self.lanes) for part in parts])
        for field, patch in zip(stage.fields, patches, strict=True):
            if field.depth is not None:
                self.slices[field.number].insert(0, patch)

    def body(self, stage: Stage, within: list[Value], known: dict[int, Number]) -> Body:
        """Compute a row of the patch, given its place within the tile on all axes but the last.

        Every thread computes, at a place that is in range. Only what the tile owns is stored.
        """
        fused, lanes, columns = self.fused, self.lanes, self.length(stage, self.last)
        counters: dict[int, Index] = {}
        is_owned = (self.left >= 0) & (self.left < self.named(f"tile{self.last}"))
        for axis, offset in enumerate(within):
            place, length = self.starts[axis] + offset, self.length(stage, axis)
            counters[stage.axis + axis] = least(self.wrapped(place, axis), length - 1)
            is_owned &= (offset >= 0) & (offset < self.named(f"tile{axis}")) & (place < length)
        first = self.starts[-1] + self.left
        numbers = self.builder.lane_numbers(fused.index_dtype, lanes)
        if fused.packets:
            across = least(self.wrapped(first, self.last), columns - lanes) + numbers
        else:
            across = least(self.wrapped(first + numbers, self.last), columns - 1)
        counters[stage.axis + self.last] = across
        count = where(is_owned, greatest(least(columns - first, lanes), 0), 0)
        wanted = self.wanted(stage)
        return _StageBody(self.builder, fused, wanted, counters, lanes, count, no_reduction, known)

    def near(self, own_row: int, field: Field, age: int, down: int, across: int) -> Number:
        threads, row = divmod(own_row + down, self.team.rows)
        parts = []
        for own in self.slices[field.number][age][row]:
            part = self.from_below[own, threads] if threads else own
            places = (divmod(lane + across, self.lanes) for lane in range(self.lanes))
            parts.append(interleave([self.shuffled(part.pick([at]), far) for far, at in places], 1))
        return from_raw(parts, field.dtype)

    def shuffled(self, value: Value, threads: int) -> Value:
        """Return the value of the thread that lies so many to the right."""
        if threads and (value, threads) not in self.from_beside:
            source = (self.item & (WARP_SIZE - 1)) + threads
            shuffle = self.builder.effect("shuffle", value.dtype, (value, source))
            self.from_beside[value, threads] = shuffle
        return self.from_beside.get((value, threads), value)

    def exchange_rows(self, wanted: Iterable[tuple[Value, int]]) -> None:
        """Fetch each value from the thread that lies so many below, as many at a time as fit."""
        builder, lanes, group_size = self.builder, range(self.lanes), self.team.size
        missing = [each for each in dict.fromkeys(wanted) if each not in self.from_below]
        while missing:
            values = list(dict.fromkeys(value for value, _ in missing))
            size = self.lanes * group_size * max(value.dtype.itemsize for value in values)
            starts = {
                value: at * size // value.dtype.itemsize
                for at, value in enumerate(values[: _EXCHANGE_BYTES // size])
            }
            builder.effect("barrier", BOOL)
            for value, start in starts.items():
                for lane in lanes:
                    place = self.item + (start + lane * group_size)
                    builder.store(self.exchange, place, value.pick([lane]))
            builder.effect("barrier", BOOL)
            for value, threads in missing:
                if value in starts:
                    # Threads at the rim get the other rim's rows, which spoils only the halo.
                    source = (self.item + threads * self.team.across) & (group_size - 1)
                    places = (source + (starts[value] + lane * group_size) for lane in lanes)
                    loaded = [builder.load(self.exchange, each, value.dtype) for each in places]
                    self.from_below[value, threads] = interleave(loaded, 1)
            missing = [each for each in missing if each not in self.from_below]


def _flat(patches: Sequence[Sequence[Sequence[Any]]]) -> list[Any]:
    return [part for patch in patches for row in patch for part in row]
