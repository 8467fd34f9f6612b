"""What the CPU and GPU loops of a kernel with several stencil stages share.

A unit of work is a band of rows in a strip of columns. In each turn every stage computes one row,
far enough ahead of the stages that read it. Rows and columns outside the grid wrap around.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .fused import Field, Fused, Stage
from .ir import Target, Value, where
from .loop_nest import Schedule, ceiling
from .maths.complexes import Number


def lead_in(fused: Fused) -> int:
    """Return the turns that pass before the first row of a band is complete."""
    return max(stage.ahead - stage.behind for stage in fused.stages)


def margins(fused: Fused, unit: int) -> tuple[int, int]:
    left, right = (ceiling(each, unit) * unit for each in fused.margins)
    return left, right


def grid_integers(lengths: Sequence[int], width: int, height: int) -> dict[str, int]:
    rows, columns = max(lengths[::2]), max(lengths[1::2])
    strips = ceiling(columns, width)
    return {f"count{axis}": length for axis, length in enumerate(lengths)} | {
        "rows": rows,
        "columns": columns,
        "width": width,
        "height": height,
        "strips": strips,
        "units": strips * ceiling(rows, height),
    }


class StencilSchedule(Schedule):
    def __init__(self, fused: Fused, target: Target, lanes: int) -> None:
        super().__init__(fused, target, lanes)
        self.kept = {
            field.number: (field, stage)
            for stage in fused.stages
            for field in stage.fields
            if field.depth is not None
        }
        """The fields that later stages read."""

    def corner(self, unit: Value) -> tuple[Value, Value]:
        band, strip = self.divmod(unit, "strips")
        return band * self.named("height"), strip * self.named("width")

    def wrapped(self, at: Value, name: str) -> Value:
        length = self.named(name)
        return where(at < 0, at + length, where(at < length, at, at - length))

    def wanted(self, stage: Stage) -> list[int]:
        places = [field.store.place for field in stage.fields if field.store]
        return places + [field.value for field in stage.fields]

    def neighbours(
        self, stage: Stage, fetch: Callable[[Field, int, int], Number]
    ) -> dict[int, Number]:
        """Return what a stage reads of others, given a field, a row's age and a column's shift."""
        found = {}
        for step in sorted(self.fused.needed(self.wanted(stage))):
            if self.fused.steps[step].kind == "near":
                number, down, across = self.fused.steps[step].attr
                field, maker = self.kept[number]
                found[step] = fetch(field, maker.ahead - stage.ahead - down, across)
        return found


def no_reduction(number: int) -> Number:
    raise AssertionError("a stage has no reductions")
