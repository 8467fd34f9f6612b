"""What the CPU and GPU loops of a kernel with several stencil stages share.

The grid has two or three axes, and is cut into tiles. A *slice* is the part of a tile at one place
along the first axis: a row on two axes, and a plane on three. In each turn every stage computes one
slice, far enough ahead of the stages that read it. With three five-point steps:

    for turn in range(-4, height):
        a[turn + 2] = step(u[turn + 1], u[turn + 2], u[turn + 3])   # 2 wider than the tile
        b[turn + 1] = step(a[turn], a[turn + 1], a[turn + 2])       # 1 wider on each side
        c[turn] = step(b[turn - 1], b[turn], b[turn + 1])           # stored

Only the last three slices of `a` and `b` exist at any time. What a stage computes outside the tile
is its *halo*, which the neighbouring tiles compute too. Places outside the grid wrap around.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from .fused import Field, Fused, Stage
from .ir import Target, Value, where
from .loop_nest import Schedule, ceiling
from .maths.complexes import Number


def rank_of(fused: Fused) -> int:
    return len(fused.stages[0].halo)


def lead_in(fused: Fused) -> int:
    """Return the turns that pass before the first slice of a tile is complete."""
    return max(stage.halo[0][1] - stage.halo[0][0] for stage in fused.stages)


def margins(fused: Fused, axis: int, unit: int = 1) -> tuple[int, int]:
    """Return the widest halo before and after a tile, rounded up to whole units."""
    before = max(0, *(-stage.halo[axis][0] for stage in fused.stages))
    after = max(0, *(stage.halo[axis][1] for stage in fused.stages))
    return ceiling(before, unit) * unit, ceiling(after, unit) * unit


def grid_of(fused: Fused, lengths: Sequence[int]) -> list[int]:
    """Return the shape that holds all stages."""
    rank = rank_of(fused)
    return [max(lengths[axis::rank]) for axis in range(rank)]


def tile_count(grid: Sequence[int], tile: Sequence[int]) -> int:
    return math.prod(map(ceiling, grid, tile))


def tiling_integers(fused: Fused, lengths: Sequence[int], tile: Sequence[int]) -> dict[str, int]:
    """Return the launch integers that describe the grid and its tiles."""
    grid = grid_of(fused, lengths)
    named = {"count": lengths, "grid": grid, "tile": tile, "tiles": list(map(ceiling, grid, tile))}
    integers = {f"{name}{axis}": n for name, each in named.items() for axis, n in enumerate(each)}
    return integers | {"units": tile_count(grid, tile)}


class StencilSchedule(Schedule):
    def __init__(self, fused: Fused, target: Target, lanes: int) -> None:
        super().__init__(fused, target, lanes)
        self.rank = rank_of(fused)
        self.last = self.rank - 1
        """The axis of the columns, along which the lanes lie."""
        self.kept = {
            field.number: (field, stage)
            for stage in fused.stages
            for field in stage.fields
            if field.depth is not None
        }
        """The fields that later stages read."""

    def corner(self, unit: Value) -> list[Value]:
        """Return where the tile with that number starts."""
        places = []
        for axis in range(self.last, 0, -1):
            unit, place = self.divmod(unit, f"tiles{axis}")
            places.append(place)
        return [at * self.named(f"tile{axis}") for axis, at in enumerate([unit, *places[::-1]])]

    def length(self, stage: Stage, axis: int) -> Value:
        return self.named(f"count{stage.axis + axis}")

    def wrapped(self, at: Value, axis: int) -> Value:
        length = self.named(f"grid{axis}")
        return where(at < 0, at + length, where(at < length, at, at - length))

    def wanted(self, stage: Stage) -> list[int]:
        places = [field.store.place for field in stage.fields if field.store]
        return places + [field.value for field in stage.fields]

    def reads(self, stage: Stage) -> dict[int, tuple[Field, int, int, int]]:
        """Return the steps at which a stage reads others.

        Each has the field, the age of the slice in turns, and the rows and columns to go within it.
        """
        found = {}
        for step in sorted(self.fused.needed(self.wanted(stage))):
            if self.fused.steps[step].kind == "near":
                number, along, *down, across = self.fused.steps[step].attr
                field, maker = self.kept[number]
                found[step] = field, maker.halo[0][1] - stage.halo[0][1] - along, sum(down), across
        return found


def no_reduction(*_: object) -> Number:
    raise AssertionError("a stage has no reductions")
