"""Choose the loops of each group's kernel. Nodes are flat, so a kernel starts as one loop.

    # y = x[:, 1:] * 2                            for i in range(rows):
    for n in range(y.size):                 ->        for j in range(99):  # lanes lie along this
        y[n] = x[n // 99, n % 99 + 1] * 2                 y[i, j] = x[i, j + 1] * 2

| Choice | When |
|---|---|
| split an axis | an index would need a division |
| unroll ("write out") a short axis | its elements share work or memory, as a pixel's channels do |
| unroll a block of rows | on a GPU, the rows of a stencil share many loads |
| the axis of the lanes | the one along which most accesses are dense |
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from math import prod
from typing import Any

from .._codegen.body import field_count
from .._codegen.fused import Fused, Reduction, Store
from .._codegen.loop_nest import BAND
from .._graph.index_arithmetic import SplitAxis, Sum, of_step, weighted
from .._graph.kinds.reductions import Axes
from .._graph.layout import dense_strides
from .._graph.node import LARGE, SHORT_AXIS, Element, Lowered, Node
from .._graph.typed_ops import Loop
from .fusion import KERNEL_COST, Group, is_store
from .lowering import Access, Describer, Description, Stored, has_records
from .shifted_loads import MANY_SLICES

_FILLS_VECTORS = 8
"""A CPU does better with idle lanes along a row this long than with full ones across the rows."""
_FILLS_REDUCTION = SHORT_AXIS + 1
"""The same in a kernel with reductions, whose lanes have to be merged at the end of a row."""
SHORT_ROW = 512
"""Up to this length, the turns at the two ends of a row are much of a CPU's work on it."""
_TINY_ROW = 64
_TINY_STEP = 16
"""Lanes that lie no further apart are picked from wide accesses on a CPU."""
_THIN = 16
"""A border is thin if it is no more than one part in so many."""
_MOST_REDUCTIONS = 16
_MANY_TO_FEW = 8
"""Where so many times more elements each meet a few others, the many lie along the lanes."""
_MOST_BANDS = 4
_BLOCK = 4
_GPU_RECORD = 4
"""A GPU's threads do better to share longer rows than to take one each."""


def describe_all(
    groups: Sequence[Group], stored: Stored, is_gpu: bool, is_roomy: bool
) -> tuple[list[Group], list[Description]]:
    """Return the groups and their kernels. A group is split if its results have no common loops.

    Fusion goes by size, so it pairs results of shapes (n, n - 1) and (n - 1, n).
    """
    pairs = []
    for group in groups:
        found = [(group, describe(group, stored, is_gpu, is_roomy))]
        if len(group.members) > 1 and group.may_repeat and _divides(found[0][1]):
            cost = group.cost / len(group.members)
            parts = [replace(group, members=[node], cost=cost) for node in reversed(group.members)]
            apart = [(part, describe(part, stored, is_gpu, is_roomy)) for part in parts]
            found = found if any(_divides(each) for _, each in apart) else apart
        pairs += found
    return [group for group, _ in pairs], [found for _, found in pairs]


def _divides(found: Description) -> bool:
    return any(step.kind == "divide" for step in found.fused.steps)


def describe(group: Group, stored: Stored, is_gpu: bool, is_roomy: bool) -> Description:
    """Unless there is room for many arguments, nothing is unrolled."""
    describer = _settled(group, stored, group.axes or ((group.size, False),), None)
    if is_roomy and (short := describer.axis_to_write_out(is_gpu)) is not None:
        written_out = _settled(group, stored, describer.axes, short)
        # What follows a join stands in the code for each element, and not for each part.
        is_affordable = written_out.cost() <= max(2 * KERNEL_COST, describer.cost())
        if is_affordable and (is_gpu or not _scatters_lanes(describer, written_out, short)):
            describer = written_out
    elif is_roomy and is_gpu:
        describer = describer.blocked()
    return describer.finish(is_gpu)


def _scatters_lanes(looped: _Loops, written_out: _Loops, short: int) -> bool:
    """Tell whether unrolling a row would cost a CPU its dense accesses.

    Slices of short rows make no records, so each lane would come from a row of its own.
    """
    group = looped.group
    may_loop = looped.axes[short][0] >= _FILLS_VECTORS and group.copies == 1 and not group.axes
    return may_loop and written_out.has_strided_accesses() and not looped.has_strided_accesses()


def _usual_guards(windows: dict[int, tuple[int, int, int]]) -> tuple[tuple[int, bool], ...]:
    """Return the guards that differ from one value only at a thin border, with that value."""
    wide, thin = [], []
    for guard, (low, high, length) in windows.items():
        tested = high + 1 - low
        if _THIN * length <= tested:
            thin.append((guard, False))
        elif _THIN * (tested - length) <= tested:
            wide.append((guard, True))
    # Many thin parts may be all that there is.
    return (*wide, *(thin if 2 * len(thin) <= _THIN else ()))


def for_cpu(found: Description, describer: Describer) -> Description:
    """Tell a kernel what spares it masks: its usual guards, and how far each pointer is valid."""
    usual = () if found.fused.is_slight else _usual_guards(describer.indices.windows)
    fused = found.fused._replace(usual_guards=usual)
    extents = {}
    for slot, node in enumerate(found.pointers):
        last = describer.locate(node, Sum(node.size - 1))[0].constant
        extents[f"extent{slot}"] = min(max(last + 1, 0), 1 << 29) * field_count(node.dtype)
    return found._replace(fused=fused, integers=found.integers | extents)


def _settled(group: Group, stored: Stored, axes: Axes, short: int | None) -> _Loops:
    """Split the axes until no index needs a division that a split would spare."""
    while True:
        try:
            return _Loops(group, stored, axes, short)
        except SplitAxis as split:
            at = split.axis + (short is not None and split.axis >= short)
            length, reduced = axes[at]
            parts = ((length // split.inner, reduced), (split.inner, reduced))
            axes = (*axes[:at], *parts, *axes[at + 1 :])
            short = short + 1 if short is not None and at < short else short


class _Loops(Describer):
    """One group over given axes. All are loops, but for the `short` one, which is written out.

    Or else a `block` of rows is written out.
    """

    def __init__(
        self, group: Group, stored: Stored, axes: Axes, short: int | None, block: int = 0
    ) -> None:
        self.loops = [axis for at, axis in enumerate(axes) if at != short]
        if block:
            self.loops[-2] = -(-axes[-2][0] // block), False
        super().__init__(stored, [length for length, _ in self.loops])
        self.group, self.axes, self.short, self.block = group, axes, short, block
        self.copies, self.are_copies_reduced = (block or 1, False) if short is None else axes[short]
        self.written_out |= set() if short is None else {self.copies}
        self.copy = 0
        self.row_stores: list[Access] = []
        self.reductions: list[Reduction] = []
        self.sweeps: list[int] = []
        self.stores = [store for node in group.members for store in self.store(node)]

    def cost(self) -> int:
        return sum(step.attr.cost for step in self.indices.steps if isinstance(step.attr, Loop))

    def flat_index(self, copy: int, *reduced: bool) -> Sum:
        """Return the index, in one unrolled copy, over the kept axes, the reduced ones or both."""
        counters = list(map(of_step, range(len(self.loops))))
        if self.short is not None:
            counters.insert(self.short, Sum(copy))
        if self.block:
            first, starts = (
                weighted(counters[-2:-1], [self.block]),
                self.axes[-2][0] - self.block + 1,
            )
            counters[-2] = self.indices.fold(first, starts, "edge").shifted(copy)
        chosen = [axis for axis, (_, flag) in enumerate(self.axes) if flag in reduced]
        strides = dense_strides(tuple(self.axes[axis][0] for axis in chosen))
        return weighted([counters[axis] for axis in chosen], strides)

    def sweep_of(self, step: int) -> int:
        """Return the first sweep in which the reductions that a step needs are complete."""
        for each in self.indices.steps[len(self.sweeps) :]:
            own = self.reductions[each.attr].sweep + 1 if each.kind == "reduced" else 0
            self.sweeps.append(max([own, *(self.sweeps[operand] for operand in each.operands)]))
        return self.sweeps[step]

    def store(self, node: Node) -> list[Store]:
        per_element = node.size == self.group.size
        places, values, masks, aligned = [], [], [], True
        for copy in range(self.copies if per_element or not self.are_copies_reduced else 1):
            self.copy, index = copy, self.flat_index(copy, False, per_element)
            place, aligned = self.locate(node, index)
            places.append(place)
            values.append(self.value(Element(node, index)))
            masks += [self.value(Element(mask, index)) for mask in node.args[1:] if is_store(node)]
        records = [(place, [value]) for place, value in zip(places, values, strict=True)]
        start, fields = places[0], len(places)
        if _is_record(places) and has_records(node, fields) and not masks:
            records = [(self.indices.divmod(start, fields)[0], values)]
        sweep = max(map(self.sweep_of, values + masks)) if per_element and self.group.axes else None
        stores = []
        for (place, record), mask in zip_longest(records, masks):
            access = Access(place, (), node.dtype, aligned, len(record))
            (self.accesses if per_element else self.row_stores).append(access)
            at = self.indices.step_of(place)
            stores.append(Store(self.pointer(node), node.dtype, at, tuple(record), sweep, mask))
        return stores

    def reduce(self, node: Node, index: Sum) -> Lowered | None:
        return self.in_loops(node, node.kind) if node in self.group.reductions else None

    def in_loops(self, node: Node, kind: Any) -> Lowered:
        reducer, terms = kind.reducer, []
        for copy in range(self.copies) if self.are_copies_reduced else [self.copy]:
            element = yield Element(node.args[0], self.flat_index(copy, False, True))
            position = self.flat_index(copy, True) if reducer.uses_position else Sum()
            terms.append((element, self.indices.step_of(position)))
        sweep = max(self.sweep_of(element) for element, _ in terms)
        self.reductions.append(Reduction(reducer, tuple(terms), sweep))
        return self.add("reduced", (), len(self.reductions) - 1)

    def axis_to_write_out(self, is_gpu: bool) -> int | None:
        """Return a short axis whose elements share work or memory, or differ in their code."""
        group, indices, last = self.group, self.indices, len(self.axes) - 1
        seams = [n for n, step in enumerate(indices.steps) if step.kind == "inside"]
        joined = {axis for step in seams for axis in indices.slopes[step]}
        for at in sorted({last, *joined} if last and group.size >= LARGE else (), reverse=True):
            length, reduced = self.axes[at]
            if length > SHORT_AXIS or (reduced and sum(flag for _, flag in self.axes) == 1):
                continue
            is_forced = at == last and length == group.copies
            is_due = at in joined or not is_gpu or length <= _GPU_RECORD
            reductions = len(self.reductions) * (1 if reduced else length)
            cost = group.cost * (1 if at in joined and not self.reductions else length)
            if is_forced or (is_due and cost <= KERNEL_COST and reductions <= _MOST_REDUCTIONS):
                return at
        return None

    def finish(self, is_gpu: bool) -> Description:
        moves = [self.indices.slopes_of(access.place) for access in self.accesses + self.draws]
        lane_axis = self.choose_lane_axis(moves, is_gpu)
        kept = [at for at, (_, reduced) in enumerate(self.loops) if not reduced]
        strides = dense_strides(tuple(self.loops[at][0] for at in kept))
        row = self.indices.step_of(weighted(map(of_step, kept), strides))
        is_crossed = any(
            abs(each.get(lane_axis, 0)) > _TINY_STEP and 1 in each.values() for each in moves
        )
        longest_step = 1 if is_gpu else self.indices.spell_out(lane_axis, _TINY_STEP)
        if not is_gpu and self.written_out and self.pairs_with_all(lane_axis, moves):
            self.indices.spell_out_offsets(max(self.written_out))
        length = self.loops[lane_axis][0]
        has_short_rows = not is_gpu and self.group.size >= LARGE and length <= SHORT_ROW
        is_slight = not is_gpu and 2 * self.group.size < LARGE
        fused = self.fused(
            reduced=tuple(flag for _, flag in self.loops),
            lane_axis=lane_axis,
            reductions=tuple(self.reductions),
            stores=tuple(self.stores),
            row=row,
            longest_step=longest_step,
            is_crossed=is_crossed,
            is_slight=is_slight,
            may_repeat=self.group.may_repeat and not is_gpu,
            is_all_pairs=bool(kept) and all(self.pairs_with_all(at, moves) for at in kept),
            has_short_rows=has_short_rows,
            has_tiny_rows=has_short_rows and bool(self.indices.windows) and length <= _TINY_ROW,
            is_blocked=self.block > 0,
            copies=max(access.fields for access in [*self.accesses, *self.row_stores]),
        )
        if self.pairs_with_all(lane_axis, moves) and not fused.has_seams:
            fused = fused._replace(is_paired=True)
        elif not (is_gpu or is_slight):
            fused = self.with_crossed_loads(fused)
        accesses = self.accesses + self.row_stores
        packed = all(self.is_packed(access, lane_axis) for access in accesses)
        found = self.description(fused, packed, self.group.members)
        return found if is_gpu else for_cpu(found, self)

    def with_crossed_loads(self, fused: Fused) -> Fused:
        """Note the transposed operands that a CPU's kernel can turn around in bands."""
        reduced = [axis for axis, flag in enumerate(fused.reduced) if flag]
        if reduced and (len(reduced) > 1 or fused.lanes_are_reduced or fused.has_seams):
            return fused
        found: dict[int, list[tuple[int, int]]] = {}
        for number, step in enumerate(fused.steps):
            if (
                step.kind != "load"
                or len(step.operands) > 1
                or not fused.is_affine(step.operands[0])
            ):
                continue
            slopes, (_, dtype, fields) = self.indices.slopes[step.operands[0]], step.attr
            if abs(slopes.get(fused.lane_axis, 0)) > _TINY_STEP and fields * dtype.itemsize <= 32:
                for axis in reduced or slopes:
                    if abs(slopes.get(axis, 0)) == 1 and self.loops[axis][0] >= BAND:
                        found.setdefault(axis, []).append((number, 1 if slopes[axis] > 0 else -1))
        if not found:
            return fused
        axis = max(found, key=lambda axis: len(found[axis]))
        return fused._replace(crossing_axis=axis, crossed_loads=tuple(found[axis][:_MOST_BANDS]))

    def has_strided_accesses(self) -> bool:
        """Tell whether most accesses would pick their lanes apart along the innermost loop."""
        last = len(self.loops) - 1
        steps = [abs(self.indices.slopes_of(each.place).get(last, 0)) for each in self.accesses]
        return 2 * sum(step > 1 for step in steps) > len(steps)

    def loads(self) -> list[int]:
        """Return the pointer of each load."""
        return [step.attr[0] for step in self.indices.steps if step.kind == "load"]

    def blocked(self) -> _Loops:
        """Return the loops over blocks of rows, if that spares a stencil many of its loads."""
        group, most = self.group, max(Counter(self.loads()).values(), default=0)
        has_rows = len(self.axes) > 1 and self.axes[-2][0] >= 4 * _BLOCK
        is_due = most >= MANY_SLICES and group.size >= LARGE and group.cost * _BLOCK <= KERNEL_COST
        # The last block overlaps the one before it.
        if group.may_repeat and has_rows and is_due:
            with suppress(SplitAxis):
                blocks = _Loops(group, self.stored, self.axes, None, _BLOCK)
                if len(blocks.loads()) <= 0.8 * _BLOCK * len(self.loads()):
                    return blocks
        return self

    def pairs_with_all(self, axis: int, moves: Sequence[dict[int, int]]) -> bool:
        """Tell whether no access moves both along a kept axis and along a reduced one."""
        reduced = {at for at, (_, flag) in enumerate(self.loops) if flag}
        apart = all(reduced.isdisjoint(each) for each in moves if axis in each)
        return bool(reduced) and axis not in reduced and apart

    def choose_lane_axis(self, moves: Sequence[dict[int, int]], is_gpu: bool) -> int:
        """Prefer dense accesses to strided ones. A CPU also needs to fill its vectors."""
        meetings = self.group.size // prod(n for n, reduced in self.loops if not reduced)

        def merit(axis: int) -> tuple[bool, bool, int, int, int]:
            length, slopes = self.loops[axis][0], [abs(each.get(axis, 0)) for each in moves]
            # Many elements that each meet a few others are loaded once, however they lie.
            is_many = self.group.size >= LARGE and length >= _MANY_TO_FEW * meetings
            return (
                is_gpu or length >= (_FILLS_REDUCTION if self.group.axes else _FILLS_VECTORS),
                is_many and self.pairs_with_all(axis, moves),
                -sum(slope > 1 for slope in slopes),
                slopes.count(1),
                axis,
            )

        return max(range(len(self.loops)), key=merit)


def _is_record(places: Sequence[Sum]) -> bool:
    first, fields = places[0], len(places)
    numbers = first.constant, *(weight for _, weight in first.terms)
    is_run = all(place == first.shifted(at) for at, place in enumerate(places))
    return fields > 1 and is_run and not any(number % fields for number in numbers)
