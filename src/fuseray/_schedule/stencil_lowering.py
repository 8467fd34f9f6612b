"""Lower the groups of a stencil pipeline into the stages of one kernel.

    b = a[:-2] + a[2:]        as a kernel of its own      as a stage after that of `a`
                              s1 = load a[i]              s1 = near a, 0
                              s2 = load a[i + 2]          s2 = near a, 2

Each group is lowered twice: first on its own, only to learn those distances, and then as a stage.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from math import prod

from .._codegen.fused import Field, Stage, Store
from .._codegen.loop_nest import STENCIL_LANES
from .._codegen.maths.conversion import select
from .._graph.index_arithmetic import SplitAxis, Sum, of_step, weighted
from .._graph.layout import Shape
from .._graph.node import Element, Lowered, Node, make
from .fusion import Group
from .loop_nests import SHORT_ROW, for_cpu
from .lowering import Access, Describer, Description, Stored
from .neighbours import NotNearError, Shift, shifts
from .slice_boxes import Box, slices_in_boxes
from .stencil_halos import Candidate, Offset, Pipeline, centred


def probe(group: Group, stored: Stored, shapes: dict[Node, Shape]) -> Candidate | None:
    """Find out where a group reads what is stored, given the shapes of the stages' results."""
    try:
        found = _Probe(group, stored, shapes)
    except SplitAxis:
        return None
    return Candidate(group, found.own, found.offsets, found.read_as)


def describe_stages(
    pipeline: Pipeline, stored: Stored, results: Collection[Node]
) -> Description | None:
    """Return the kernel, unless it turns out that a stage's loads do not suit the grid."""
    try:
        return _StageDescriber(pipeline, stored).finish(results)
    except (NotNearError, SplitAxis):
        return None


def _flattened(coordinates: Sequence[Sum], shape: Shape) -> Sum:
    return weighted(coordinates, [prod(shape[axis + 1 :]) for axis in range(len(shape))])


class _GridDescriber(Describer):
    """Lowers groups that each have loop counters for their own shape."""

    def __init__(self, stored: Stored, shapes: Sequence[Shape]) -> None:
        self.shapes = [shape for at, shape in enumerate(shapes) if shape not in shapes[:at]]
        super().__init__(stored, [length for shape in self.shapes for length in shape])
        # On two axes, loading each slice measured as quick.
        self.slices = slices_in_boxes(stored.slices, 3) if len(shapes[0]) == 3 else {}

    def in_box(self, node: Node, index: Sum) -> tuple[Box, Sum]:
        """Return the box that a slice lies in, and where an element of the slice is in that."""
        box, shape, corner = self.slices[node]
        coordinates = map(Sum.shifted, self.indices.unravel(index, shape), corner)
        return box, _flattened(list(coordinates), box.shape)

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
        self.read_as: dict[Node, Shape] = {}
        index = self.begin(group, self.own)
        for node in group.members:
            self.value(Element(node, index))

    def load(self, node: Node, index: Sum, guards: tuple[int, ...]) -> int:
        shape = self.known.get(node, self.own)
        try:
            if node in self.slices:
                box, index = self.in_box(node, index)
                node, shape = box.base, box.shape
            elif node.size != prod(shape) or len(shape) != len(self.own):
                raise NotNearError
            found = self.shifts(index, shape, guards)
        except (NotNearError, SplitAxis):
            self.offsets[node] = None
        else:
            self.read_as[node] = shape
            if (offsets := self.offsets.setdefault(node, set())) is not None:
                offsets.update(itertools.product(*([s.distance for s in axis] for axis in found)))
        return 0


class _StageDescriber(_GridDescriber):
    """Lowers a pipeline. A read of an earlier stage becomes a "near" step in place of a load."""

    def __init__(self, pipeline: Pipeline, stored: Stored) -> None:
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
                value = self.input(node, index) if is_input else self.value(Element(node, index))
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
            has_short_rows=not pipeline.is_gpu and pipeline.grid[-1] <= SHORT_ROW,
            stages=tuple(stages),
            packets=frozenset(self.packets),
        )
        found = self.description(fused, False, written)
        return found if pipeline.is_gpu else for_cpu(found, self)

    def lowered(self, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        if node in self.group.members and (earlier := self.pipeline.same_border.get(node)):
            self.dtypes.add(node.dtype)
            self.computed[node] = None
            return node.kind.lower(self, make(node.kind, earlier, node.args[1]), index, guards)
        return super().lowered(node, index, guards)

    def input(self, node: Node, index: Sum) -> int:
        if node not in self.slices:
            return self.load(node, index, ())
        box = self.slices[node].box
        address = self.indices.strided(index, box.shape, box.strides, box.start - box.lowest)
        address = self.indices.fold(address, box.span, "edge").shifted(box.lowest)
        self.dtypes.add(node.dtype)
        self.accesses.append(Access(address, (), node.dtype, False))
        return self.add(
            "load", (self.indices.step_of(address),), (self.pointer(node), node.dtype, 1)
        )

    def note_packet(self, node: Node) -> int:
        """Note whether the latest access is dense and aligned, and return the step of its place."""
        access, steps = self.accesses[-1], self.indices.steps
        windows = tuple(guard for guard in access.guards if steps[guard].kind != "outside")
        access = access._replace(guards=windows)
        place, across = self.indices.step_of(access.place), self.axis + len(self.pipeline.grid) - 1
        is_dense = (across, 1) in access.place.terms and self.is_packed(access, across)
        if self.has_packets and is_dense and access.fields == 1:
            self.packets.add((self.pointer(node), place))
        return place

    def store(self, node: Node, index: Sum, value: int) -> Store:
        self.accesses.append(Access(index, (), node.dtype, True))
        return Store(self.pointer(node), node.dtype, self.note_packet(node), (value,), None)

    def load(self, node: Node, index: Sum, guards: tuple[int, ...]) -> int:
        if node in self.slices and self.slices[node].box.base in self.fields:
            box, index = self.in_box(node, index)
            node = box.base
        elif node not in self.fields:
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
            each._replace(distance=centred(each.distance, self.pipeline.grid[axis]))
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
