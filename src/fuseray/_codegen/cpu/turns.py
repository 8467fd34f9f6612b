"""The turns of a CPU along a row: a few careful ones, and between them stretches of plain ones.

    while at < stop:
        room = how far the row goes on without a seam
        for each whole turn that fits in the room:    # several vectors, no masks and no branches
            at += lanes
        if at < stop:                                 # one vector, as far as the next seam
            at += count

So the steps stand in the code twice. The careful copy is narrow, which makes it quick to compile,
and quick to run for the few elements at a seam or at the end of a row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..body import Index, Line
from ..fused import Fused, Step, Store
from ..ir import BOOL, CACHE_LINE, I64, Builder, Target, Value, Variable, greatest, least, where
from ..maths.complexes import Number
from .body import LONG_ROW, CpuBody, Turn
from .stretches import PlainBody, room_ahead

MOST_LANES = 64
_FEW_STEPS, _MANY_STEPS, _FEW_JOINS = 16, 300, 3
_MANY_OPERATIONS = 48
_LONG_CHAIN = 24


class Widths(NamedTuple):
    """The lanes of the two kinds of turn."""

    plain: int
    careful: int
    has_stretches: bool = True
    """If not, all turns are careful."""


def widths_of(fused: Fused, target: Target) -> Widths:
    # Several registers a value give the processor independent chains to overlap.
    is_bulky = len(fused.steps) >= _MANY_STEPS * max(len(fused.stages), 1)
    registers = 8 if _is_one_chain(fused) else 2 if is_bulky else 4
    vector = target.vector_bytes // fused.widest_computed
    plain = min(MOST_LANES, registers * vector)
    careful = min(plain, max(vector, 4))
    joins = sum(step.kind == "inside" for step in fused.steps)
    if fused.longest_step > 4 or fused.copies > 2:
        # Picking lanes from many registers is slow to compile, and copies overlap as they are.
        careful = min(plain, target.vector_bytes // min(fused.widest_stored, 4))
        is_light = fused.copies <= 4 and len(fused.steps) < 4 * _FEW_STEPS
        plain = max(careful, min(plain, CACHE_LINE // 4)) if is_light else careful
    elif fused.is_slight:
        plain = careful
    elif joins - len(fused.usual_guards) > _FEW_JOINS and not fused.stages:
        # Looking for the next of many seams costs as much as a wide turn up to it.
        return Widths(plain, plain, has_stretches=False)
    elif joins and fused.has_short_rows:
        # The masks of joins are the greater part of such a turn.
        careful = min(plain, 2 * careful)
    elif fused.reductions and len(fused.steps) < _FEW_STEPS:
        # Idle lanes cost less here than another turn, and they are read without a mask.
        careful = min(plain, careful * (4 if fused.sweeps == 1 else 2))
    if fused.is_slight or fused.has_tiny_rows:
        return Widths(careful, careful, has_stretches=False)
    return Widths(plain, careful)


def _longest_chain(fused: Fused, cost_of: Callable[[Step], int]) -> int:
    """Return the greatest cost of operations that each wait for the one before."""
    depths: list[int] = []
    for step in fused.steps:
        own = cost_of(step) if step.kind == "apply" else 0
        depths.append(own + max((depths[each] for each in step.operands), default=0))
    return max(depths)


def _cost(step: Step) -> int:
    return getattr(step.attr, "cost", 1)


def _is_one_chain(fused: Fused) -> bool:
    """Tell whether most operations are simple and in one chain, so that few values are live."""
    cost = sum(_cost(step) for step in fused.steps if step.kind == "apply")
    is_plain = not (fused.stages or fused.reductions)
    return is_plain and 2 * _longest_chain(fused, lambda _: 1) >= cost >= _MANY_OPERATIONS


def has_long_chains(fused: Fused) -> bool:
    """Tell whether one vector's work is longer than a core looks ahead."""
    is_plain = not (fused.reductions or fused.is_slight or _is_one_chain(fused))
    return is_plain and _longest_chain(fused, _cost) >= _LONG_CHAIN


class Row(NamedTuple):
    """A row of a kernel's loops, and the steps that are wanted along it."""

    builder: Builder
    fused: Fused
    counters: dict[int, Index]
    """With a `Line` for the axis of the lanes, which starts where the offset of a turn is zero."""
    wanted: list[int]
    reduced: Callable[[int, Turn], Number]

    def counters_at(self, offset: Value) -> dict[int, Index]:
        return {
            axis: Line(at.first + offset, at.step) if isinstance(at, Line) else at
            for axis, at in self.counters.items()
        }

    def body(
        self, turn: Turn, wanted: list[int] | None = None, known: dict[int, Number] | None = None
    ) -> CpuBody:
        kind = CpuBody if turn.advance is None else PlainBody
        counters, steps = self.counters_at(turn.start), wanted or self.wanted
        return kind(self.builder, self.fused, steps, counters, turn, self.reduced, known)


def bodies_along(
    row: Row,
    start: Value,
    stop: Value,
    widths: Widths,
    make: Callable[[Turn], CpuBody] | None = None,
    aligned: Store | None = None,
) -> Iterator[CpuBody]:
    """Loop from one offset to another, and yield each copy of the body for its effects to be added.

    Stretches of a long row start on a cache line of the `aligned` store, so that they can stream.
    """
    builder, make, cursor = row.builder, make or row.body, Variable(start)
    lanes = widths.plain
    with builder.loop():
        if widths.has_stretches:
            at = cursor.get()
            room = room_ahead(row.fused, row.wanted, row.counters_at(at), stop - at)
            room = where(_skew(row, at, aligned, lanes).eq(0), room & -lanes, 0)
            with builder.when(room > 0):
                _prefetch_store(row, at + room, aligned)
                with builder.count(builder.constant(0, I64), room.to(I64), lanes) as advance:
                    yield make(Turn(at, advance, lanes, at.like(lanes)))
                cursor.set(at + room)
        at = cursor.get()
        builder.leave_unless(at < stop)
        if row.fused.has_short_rows and row.fused.may_repeat and not row.fused.has_seams:
            # Going back over some elements is quicker than a mask.
            at = greatest(least(at, stop - widths.careful), start)
        count = least(stop - at, widths.careful - _skew(row, at, aligned, widths.careful))
        yield (body := make(Turn(at, None, widths.careful, count)))
        cursor.set(at + body.count)


def _dense_place(row: Row, at: Value, store: Store | None) -> Value | None:
    """Return where a store puts the record at an offset, if it puts the next ones after it."""
    if not (store and row.fused.is_affine(store.place)):
        return None
    place = row.body(Turn(at, None, 1, at.like(1)), [store.place]).values[store.place]
    return place.first if isinstance(place, Line) and place.step.equals_constant(1) else None


def _prefetch_store(row: Row, at: Value, store: Store | None) -> None:
    """The turn after a stretch does not stream, and all later stores would wait for its line."""
    if store and (place := _dense_place(row, at, store)) is not None:
        byte = place.to(I64) * (len(store.values) * store.dtype.itemsize)
        row.builder.effect(
            "prefetch", BOOL, (row.builder.pointer(store.pointer), byte), 2 * CACHE_LINE
        )


def _skew(row: Row, at: Value, store: Store | None, lanes: int) -> Value:
    """Return how far a turn starts after the last place at which one should."""
    if (
        store
        and not row.fused.has_short_rows
        and (place := _dense_place(row, at, store)) is not None
    ):
        unit = min(lanes, CACHE_LINE // store.dtype.itemsize)
        is_long = row.builder.named("length", at.dtype) >= LONG_ROW
        return place & where(is_long, at.like(unit - 1), 0)
    # The rings of a stencil's stages are aligned with the offsets.
    vector = row.builder.target.vector_bytes // row.fused.widest_computed
    return at & (min(lanes, vector, 16) - 1) if row.fused.stages else at.like(0)
