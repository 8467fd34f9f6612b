"""Stencil pipelining: kernels that read each other's results close by become stages of one.

    a = u + roll(u, 1) + roll(u, -1)        for each tile:
    b = a + roll(a, 1) + roll(a, -1)   ->       a = ...  # on the tile and one more at each end
    (two kernels, and `a` in memory)            b = ...  # on the tile; only this is stored

Computing `a` anew for each of its three reads would cost too much, and storing it costs a trip
through memory. A stage computes it once, and keeps it in cache or registers for as long as it is
read. `_codegen/stencil.py` shows the loops.

All stages lie on one grid of two or three axes, which wraps around, so that a roll is the same
shift everywhere. A stage with a smaller shape fills a corner of it, and work on one axis is a
single row.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from math import prod
from typing import NamedTuple, TypeAlias

from .._codegen.fused import Field, Stage, Store
from .._codegen.gpu.stencil import can_tile_planes
from .._codegen.ir import Target
from .._codegen.loop_nest import STENCIL_LANES, STENCIL_REACH
from .._codegen.maths.conversion import select
from .._graph.index_arithmetic import SplitAxis, Sum, of_step, weighted
from .._graph.layout import Shape
from .._graph.node import Element, Node
from .fusion import Group
from .loop_nests import short_row_lanes, with_extents
from .lowering import Access, Describer, Description, Stored
from .neighbours import NotNearError, Shift, shifts

Offset: TypeAlias = tuple[int, ...]
"""How far from its own place a stage reads, along each axis."""
Halo: TypeAlias = tuple[tuple[int, int], ...]
"""For each axis, how far a stage's first and last element lie from those of the results."""
Joined: TypeAlias = tuple[Description, Sequence[Description]]
"""A kernel, and those that it stands for."""


class Limits(NamedTuple):
    """Within these, one kernel of several stages measured faster than a kernel for each."""

    least_size: int
    """A CPU's cache holds smaller grids from step to step anyway."""
    least_columns: int
    kept_bytes: int
    """Of the earlier slices that are kept, for each element of one. A GPU has them in registers."""
    widest_halo: int
    """Of both sides together, which are computed twice."""


LIMITS = {
    ("cpu", 2): Limits(1 << 18, 256, 96, 24),
    ("gpu", 2): Limits(1 << 15, 64, 96, 24),
    ("cpu", 3): Limits(1 << 20, 32, 64, 4),
    ("gpu", 3): Limits(1 << 15, 32, 48, 6),
}
"""By the kind of device and the number of axes."""
_MOST_STAGES = 12
_STAGE_COST = 64
"""A result that costs more is not bound by memory, and would only pay for the halo."""
_KERNEL_COST = 320


def _limits(shape: Shape, is_gpu: bool) -> Limits:
    return LIMITS["gpu" if is_gpu else "cpu", len(shape)]


class _Candidate(NamedTuple):
    """A group that may become a stage."""

    group: Group
    shape: Shape
    offsets: dict[Node, set[Offset] | None]
    """Where it reads each stored node, or None if not at fixed distances."""


def _hull(halos: Sequence[Halo]) -> Halo:
    return tuple(
        (min(first for first, _ in ends), max(last for _, last in ends))
        for ends in zip(*halos, strict=True)
    )


def _moved(halo: Halo, offset: Offset) -> Halo:
    return tuple((first + by, last + by) for (first, last), by in zip(halo, offset, strict=True))


def _centred(distance: int, length: int) -> int:
    """Return the shortest way to a place on an axis that wraps around."""
    return (distance + length // 2) % length - length // 2


def _flattened(coordinates: Sequence[Sum], shape: Shape) -> Sum:
    return weighted(coordinates, [prod(shape[axis + 1 :]) for axis in range(len(shape))])


class _GridDescriber(Describer):
    """Lowers groups that each have loop counters for their own shape."""

    def __init__(self, stored: Stored, shapes: Sequence[Shape]) -> None:
        self.shapes = [shape for at, shape in enumerate(shapes) if shape not in shapes[:at]]
        super().__init__(stored, [length for shape in self.shapes for length in shape])

    def begin(self, group: Group, shape: Shape) -> Sum:
        """Turn to a group, and return the index of its elements."""
        self.group, self.axis, self.values = group, len(shape) * self.shapes.index(shape), {}
        counters = [of_step(self.axis + at) if n > 1 else Sum() for at, n in enumerate(shape)]
        return _flattened(counters, shape)

    def shifts(self, index: Sum, shape: Shape, guards: tuple[int, ...]) -> list[list[Shift]]:
        """Return, for each axis, how far an element of that shape lies from the counter."""
        coordinates = self.indices.unravel(index, shape) if shape[0] > 1 else (Sum(), index)
        return [shifts(self.indices, at, self.axis + n, guards) for n, at in enumerate(coordinates)]


class _Probe(_GridDescriber):
    """Notes where a group reads what is stored."""

    def __init__(self, group: Group, stored: Stored, shapes: dict[Node, Shape]) -> None:
        self.own, self.known = shapes[group.members[0]], shapes
        super().__init__(stored, [self.own])
        self.offsets: dict[Node, set[Offset] | None] = {}
        index = self.begin(group, self.own)
        for node in group.members:
            self.value(Element(node, index))

    def load(self, node: Node, index: Sum, guards: tuple[int, ...]) -> int:
        shape = self.known.get(node, self.own)
        try:
            if node.size != prod(shape) or len(shape) != len(self.own):
                raise NotNearError
            found = self.shifts(index, shape, guards)
        except (NotNearError, SplitAxis):
            self.offsets[node] = None
        else:
            if (offsets := self.offsets.setdefault(node, set())) is not None:
                offsets.update(itertools.product(*([s.distance for s in axis] for axis in found)))
        return 0


class _Pipeline:
    """What each of some stages has to compute and keep. Raises `NotNearError` if that is much."""

    def __init__(self, steps: Sequence[_Candidate], results: Collection[Node], is_gpu: bool):
        if len({len(each.shape) for each in steps}) > 1:
            raise NotNearError
        self.grid = tuple(map(max, *(each.shape for each in steps)))
        self.is_gpu = is_gpu
        self.inputs = _input_stages(steps) if is_gpu else []
        self.stages = [*self.inputs, *steps]
        self.halos: list[Halo] = []
        self.depths: dict[Node, int] = {}
        """How many slices before its newest are still read, of each node that a stage reads."""
        self.infer_halos(results)
        if not self.is_within(_limits(self.grid, is_gpu)):
            raise NotNearError

    def infer_halos(self, results: Collection[Node]) -> None:
        """Go back from the last stage: each must cover all that the later ones read of it."""
        computed = {node for stage in self.stages for node in stage.group.members}
        read: dict[Node, list[Halo]] = defaultdict(list)
        tile = ((0, 0),) * len(self.grid)
        for at, stage in reversed(list(enumerate(self.stages))):
            members, is_input = stage.group.members, at < len(self.inputs)
            needed = [halo for node in members for halo in read[node]]
            needed += [tile for node in members if node in results and not is_input]
            if not needed:
                # Its reader turned out to take only other parts of a join.
                raise NotNearError
            (behind, ahead), *others = _hull(needed)
            # A slice is loaded a turn before it is needed, to have arrived by then.
            ahead += is_input and self.grid[0] > 1
            self.halos.insert(0, ((behind, ahead), *others))
            for node in filter(read.get, members):
                self.depths[node] = ahead - min(halo[0][1] for halo in read[node])
            for node in stage.offsets.keys() & computed:
                read[node] += [_moved(self.halos[0], by) for by in self.near(stage.offsets[node])]

    def near(self, offsets: set[Offset] | None) -> list[Offset]:
        found = [tuple(map(_centred, offset, self.grid)) for offset in offsets or ()]
        if not found or max(abs(each) for offset in found for each in offset) > STENCIL_REACH:
            raise NotNearError
        return found

    def is_within(self, limits: Limits) -> bool:
        widths = [max(last, 0) - min(first, 0) for first, last in _hull(self.halos)]
        # A plane takes much room even if it is read only in the turn that computes it.
        least_depth = len(self.grid) - 2
        kept = sum(
            max(depth, least_depth) * max(node.dtype.itemsize, 4)
            for node, depth in self.depths.items()
        )
        return (
            kept <= limits.kept_bytes
            and max(widths[1:]) <= limits.widest_halo
            and all(n <= length // 2 for n, length in zip(widths, self.grid, strict=True))
        )


def _input_stages(steps: Sequence[_Candidate]) -> list[_Candidate]:
    """Return stages that load what the first one reads at several places, to load it only once."""
    first, later = steps[0], steps[1:]
    return [
        _Candidate(Group(0, node.size, members=[node]), first.shape, {})
        for node, offsets in first.offsets.items()
        if len(offsets or ()) > 1
        and node.size == first.group.size
        and all(
            each.offsets[node] and each.shape == first.shape
            for each in later
            if node in each.offsets
        )
        and not any(node in each.offsets for each in later[1:])
    ]


class _StageDescriber(_GridDescriber):
    """Lowers a pipeline. A read of an earlier stage becomes a "near" step in place of a load."""

    def __init__(self, pipeline: _Pipeline, stored: Stored) -> None:
        super().__init__(stored, [each.shape for each in pipeline.stages])
        self.pipeline = pipeline
        self.fields: dict[Node, tuple[int, Shape]] = {}
        self.packets: set[tuple[int, int]] = set()
        self.has_packets = not any(shape[-1] % STENCIL_LANES for shape in self.shapes)

    def finish(self, results: Collection[Node]) -> Description:
        pipeline, stages, written = self.pipeline, [], []
        for at, (stage, halo) in enumerate(zip(pipeline.stages, pipeline.halos, strict=True)):
            index, fields = self.begin(stage.group, stage.shape), []
            is_input = at < len(pipeline.inputs)
            for number, node in enumerate(stage.group.members, len(self.fields)):
                value = self.load(node, index, ()) if is_input else self.value(Element(node, index))
                store = self.store(node, index, value) if node in results and not is_input else None
                written += [node] * (store is not None)
                fields.append(Field(number, value, node.dtype, pipeline.depths.get(node), store))
            for node, field in zip(stage.group.members, fields, strict=True):
                self.fields[node] = field.number, stage.shape
            stages.append(Stage(self.axis, tuple(fields), halo))
        self.indices.make_room(prod(pipeline.grid))
        fused = self.fused(
            reduced=(False,) * len(self.indices.lengths),
            lane_axis=len(pipeline.grid) - 1,
            reductions=(),
            stores=(),
            row=0,
            short_row_lanes=0 if pipeline.is_gpu else short_row_lanes(pipeline.grid[-1]),
            stages=tuple(stages),
            packets=frozenset(self.packets),
        )
        found = self.description(fused, False, written)
        return found if pipeline.is_gpu else with_extents(found, self)

    def note_packet(self, node: Node) -> int:
        """Note whether the latest access is dense and aligned, and return the step of its place."""
        access = self.accesses[-1]
        place, across = self.indices.step_of(access.place), self.axis + len(self.pipeline.grid) - 1
        is_dense = (across, 1) in access.place.terms and self.is_packed(access, across)
        if self.has_packets and is_dense and access.fields == 1:
            self.packets.add((self.pointer(node), place))
        return place

    def store(self, node: Node, index: Sum, value: int) -> Store:
        self.accesses.append(Access(index, (), node.dtype, True))
        return Store(self.pointer(node), node.dtype, self.note_packet(node), (value,), None)

    def load(self, node: Node, index: Sum, guards: tuple[int, ...]) -> int:
        if node not in self.fields:
            loaded = super().load(node, index, guards)
            self.note_packet(self.stored.slices.get(node, (node,))[0])
            return loaded
        number, shape = self.fields[node]
        cases = [self.cases(*each) for each in enumerate(self.shifts(index, shape, guards))]
        return self.neighbour(number, (), cases)

    def cases(self, axis: int, found: list[Shift]) -> list[tuple[int, int | None]]:
        """Return the usual distance along an axis, and each other with the test for it.

        A read that is reflected at a border, say, has another distance there.
        """
        found = [
            each._replace(distance=_centred(each.distance, self.pipeline.grid[axis]))
            for each in found
        ]
        usual = max(found, key=lambda each: each.stop - each.start).distance
        counter = of_step(self.axis + axis)
        return [(usual, None)] + [
            (distance, self.indices.window(counter.shifted(-start), stop - start)[1])
            for start, stop, distance in found
            if distance != usual
        ]

    def neighbour(
        self, field: int, offset: Offset, cases: Sequence[list[tuple[int, int | None]]]
    ) -> int:
        """Read a field, choosing among the cases of the axes that `offset` does not have yet."""
        if not cases:
            return self.add("near", (), (field, *offset))
        (usual, _), *others = cases[0]
        result = self.neighbour(field, (*offset, usual), cases[1:])
        for distance, test in others:
            assert test is not None
            value = self.neighbour(field, (*offset, distance), cases[1:])
            result = self.add("apply", (test, value, result), select)
        return result


def _loop_shape(group: Group, found: Description) -> Shape | None:
    """Return the lengths of a group's loops, if it is of a kind that can be a stage."""
    lengths = list(found.lengths)
    if found.fused.is_blocked:
        lengths[-2] = group.size // (prod(lengths) // lengths[-2])
    is_light = group.cost <= _STAGE_COST * len(group.members)
    suits = group.may_repeat and is_light and len(lengths) <= 3 and prod(lengths) == group.size
    return tuple(lengths) if suits else None


def _split_like(shape: Shape, model: Shape) -> Shape:
    """Give a shape the axes of a neighbouring step, where its own loops have merged them.

    A shift of an (8, 20, 30) array along its middle axis needs only the loops (8, 600), and one
    along its last axis (160, 30). Together they show all three.
    """
    if len(shape) == 1 < len(model) and not shape[0] % model[-1]:
        shape = shape[0] // model[-1], model[-1]
    if len(shape) != 2 or len(model) == 1:
        return shape
    rows, columns = shape
    if len(model) == 2:
        middles = [columns // model[1], model[0] // rows]
        splits = [(rows, n, columns // n) for n in middles if n]
    else:
        splits = [(rows, n, columns // n) for n in (model[1], columns // model[2]) if n]
        splits += [(rows // n, n, columns) for n in (model[1], rows // model[0]) if n]
    for split in splits:
        # A step may be smaller or larger than its neighbour by a border.
        apart = (abs(a - b) for a, b in zip(split[::-1], model[:0:-1], strict=False))
        if prod(split) == rows * columns and min(split) > 1 and max(apart) <= 2 * STENCIL_REACH:
            return split
    return shape


def _stage_shapes(
    groups: Sequence[Group], described: Sequence[Description], target: Target
) -> dict[Node, Shape]:
    """Return the shape on the grid of each node whose group is fit to be a stage."""
    loops = list(map(_loop_shape, groups, described))
    pairs = list(itertools.pairwise(range(len(groups))))
    for source, at in [*pairs, *(pair[::-1] for pair in reversed(pairs)), *pairs]:
        if (model := loops[source]) and (shape := loops[at]):
            loops[at] = _split_like(shape, model)
    shapes: dict[Node, Shape] = {}
    most_axes = 2 if target.is_gpu and not can_tile_planes(target) else 3
    for group, shape in zip(groups, loops, strict=True):
        if shape and len(shape) <= most_axes:
            shape = (1, *shape) if len(shape) == 1 else shape
            limits = _limits(shape, target.is_gpu)
            if group.size >= limits.least_size and shape[-1] >= limits.least_columns:
                shapes |= dict.fromkeys(group.members, shape)
    return shapes


def joined(
    groups: Sequence[Group],
    described: Sequence[Description],
    stored: Stored,
    targets: Collection[Node],
    target: Target,
) -> list[Joined]:
    """Return the kernels in their order. Each takes as many consecutive groups as it can."""
    shapes = _stage_shapes(groups, described, target) if len(groups) > 1 else {}
    last_use = {node: at for at, found in enumerate(described) for node in found.pointers}
    candidates = [_candidate(group, stored, shapes) for group in groups]

    def results(start: int, stop: int) -> set[Node]:
        members = (node for group in groups[start:stop] for node in group.members)
        return {node for node in members if node in targets or last_use[node] >= stop}

    def pipeline(start: int, stop: int) -> _Pipeline | None:
        steps = [each for each in candidates[start:stop] if each]
        if len(steps) < stop - start or not _reads_earlier(steps):
            return None
        if len(steps) > _MOST_STAGES or sum(each.group.cost for each in steps) > _KERNEL_COST:
            return None
        try:
            return _Pipeline(steps, results(start, stop), target.is_gpu)
        except NotNearError:
            return None

    kernels, start = [], 0
    while start < len(groups):
        longest, stop = None, start + 1
        while longer := pipeline(start, stop + 1):
            longest, stop = longer, stop + 1
        parts = described[start:stop]
        found_kernels: list[Joined] = [(part, [part]) for part in parts]
        if longest:
            # A stage's loads may not suit the grid, which only shows now.
            with suppress(NotNearError, SplitAxis):
                kernel = _StageDescriber(longest, stored).finish(results(start, stop))
                found_kernels = [(kernel, parts)]
        kernels += found_kernels
        start = stop
    return kernels


def _reads_earlier(steps: Sequence[_Candidate]) -> bool:
    """Tell whether the last step reads a result of the others."""
    earlier = (node for each in steps[:-1] for node in each.group.members)
    return not steps[-1].offsets.keys().isdisjoint(earlier)


def _candidate(group: Group, stored: Stored, shapes: dict[Node, Shape]) -> _Candidate | None:
    if group.members[0] not in shapes:
        return None
    try:
        return _Candidate(group, shapes[group.members[0]], _Probe(group, stored, shapes).offsets)
    except SplitAxis:
        return None
