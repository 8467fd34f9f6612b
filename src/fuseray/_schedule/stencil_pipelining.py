"""Join groups that read each other's results close by into the stages of one kernel.

All stages lie on one grid, which wraps around, so a roll is the same shift everywhere. A stage
with a smaller shape fills a corner of it.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from .._codegen.fused import Field, Stage, Store
from .._codegen.ir import Target
from .._codegen.loop_nest import STENCIL_LANES, STENCIL_REACH
from .._codegen.maths.conversion import select
from .._graph.index_arithmetic import SplitAxis, Sum, of_step, weighted
from .._graph.node import Node
from .fusion import Group
from .lowering import Access, Describer, Description, Stored
from .neighbours import NotNearError, Shift, shifts

Pair: TypeAlias = tuple[int, int]
Joined: TypeAlias = tuple[Description, Sequence[Description]]
"""A kernel, and those that it stands for."""

LEAST_SIZES = {True: 1 << 15, False: 1 << 18}
"""On a GPU and on a CPU, whose cache holds smaller grids from step to step anyway."""
LEAST_COLUMNS = {True: 64, False: 256}
_WINDOW_BYTES = 96
"""Of the earlier rows that are kept, for each column. A GPU has them in registers."""
_MOST_COLUMNS = 24
"""Of both margins, which are computed twice."""
_MOST_STAGES = 12
_STAGE_COST = 64
"""A result that costs more is not bound by memory, and would only pay for the margins."""
_KERNEL_COST = 320


class _Reader(NamedTuple):
    group: Group
    shape: Pair
    moves: dict[Node, set[Pair] | None]
    """How far away it reads each stored node, or None if not by fixed distances."""


class _Needs(NamedTuple):
    """The rows and columns of a stage that are needed, counted from those of the results."""

    behind: int = 0
    ahead: int = 0
    left: int = 0
    right: int = 0

    def moved(self, down: int, across: int) -> _Needs:
        return _Needs(
            self.behind + down, self.ahead + down, self.left + across, self.right + across
        )


def _hull(needs: Sequence[_Needs]) -> _Needs:
    behind, ahead, left, right = zip(*needs, strict=True)
    return _Needs(min(behind), max(ahead), min(left), max(right))


def _centred(distance: int, length: int) -> int:
    return (distance + length // 2) % length - length // 2


class _GridDescriber(Describer):
    def __init__(self, stored: Stored, shapes: Sequence[Pair]) -> None:
        self.shapes = list(dict.fromkeys(shapes))
        super().__init__(stored, [length for shape in self.shapes for length in shape])

    def begin(self, group: Group, shape: Pair) -> Sum:
        """Turn to a group, and return the index of its elements."""
        self.group, self.axis, self.values = group, 2 * self.shapes.index(shape), {}
        counters = of_step(self.axis) if shape[0] > 1 else Sum(), of_step(self.axis + 1)
        return weighted(counters, (shape[1], 1))

    def shifts(self, index: Sum, shape: Pair, guards: tuple[int, ...]) -> list[list[Shift]]:
        coordinates = self.indices.divmod(index, shape[1]) if shape[0] > 1 else (Sum(), index)
        return [shifts(self.indices, at, self.axis + n, guards) for n, at in enumerate(coordinates)]


class _Probe(_GridDescriber):
    """Notes where a group reads what is stored."""

    def __init__(self, group: Group, stored: Stored, shapes: dict[Node, Pair]) -> None:
        self.own, self.known = shapes[group.members[0]], shapes
        super().__init__(stored, [self.own])
        self.moves: dict[Node, set[Pair] | None] = {}
        index = self.begin(group, self.own)
        for node in group.members:
            self.value((node, index, ()))

    def load(self, node: Node, index: Sum, guards: tuple[int, ...]) -> int:
        shape = self.known.get(node, self.own)
        try:
            if node.size != shape[0] * shape[1]:
                raise NotNearError
            down, across = self.shifts(index, shape, guards)
        except (NotNearError, SplitAxis):
            self.moves[node] = None
        else:
            if (moves := self.moves.setdefault(node, set())) is not None:
                moves.update((a.distance, b.distance) for a in down for b in across)
        return 0


class _Layout:
    """What each of some stages has to compute and keep. Raises `NotNearError` if that is much."""

    def __init__(self, readers: Sequence[_Reader], results: Collection[Node], is_gpu: bool) -> None:
        self.grid = rows, columns = tuple(max(each.shape[n] for each in readers) for n in (0, 1))
        self.sources = _sources(readers) if is_gpu else []
        self.readers = readers = [*self.sources, *readers]
        stage_of = {node: at for at, each in enumerate(readers) for node in each.group.members}
        wanted: dict[Node, list[_Needs]] = defaultdict(list)
        self.needs, self.depths = [_Needs()] * len(readers), dict[Node, int]()
        for at in reversed(range(len(readers))):
            members, is_source = readers[at].group.members, at < len(self.sources)
            own = [each for node in members for each in wanted[node]]
            own += [_Needs() for node in members if node in results and not is_source]
            if not own:
                # Its reader turned out to take only other parts of a join.
                raise NotNearError
            needs = _hull(own)
            # A row is loaded a turn before it is needed, to have arrived by then.
            self.needs[at] = needs = needs._replace(ahead=needs.ahead + (is_source and rows > 1))
            for node in filter(wanted.get, members):
                self.depths[node] = needs.ahead - min(each.ahead for each in wanted[node])
            for node in readers[at].moves.keys() & stage_of.keys():
                if (moves := readers[at].moves[node]) is None:
                    raise NotNearError
                near = [(_centred(down, rows), _centred(across, columns)) for down, across in moves]
                if max(abs(each) for move in near for each in move) > STENCIL_REACH:
                    raise NotNearError
                wanted[node] += itertools.starmap(needs.moved, near)
        self.hull = hull = _hull([_Needs(), *self.needs])
        window = sum(n * max(node.dtype.itemsize, 4) for node, n in self.depths.items())
        if (
            window > _WINDOW_BYTES
            or hull.right - hull.left > _MOST_COLUMNS
            or hull.ahead - hull.behind > rows // 2
        ):
            raise NotNearError


def _sources(readers: Sequence[_Reader]) -> list[_Reader]:
    """Return stages that load what the first one reads at several places, to load it only once."""
    first, later = readers[0], readers[1:]
    return [
        _Reader(Group(0, node.size, members=[node]), first.shape, {})
        for node, moves in first.moves.items()
        if len(moves or ()) > 1
        and node.size == first.group.size
        and all(
            each.moves[node] and each.shape == first.shape for each in later if node in each.moves
        )
        and not any(node in each.moves for each in later[1:])
    ]


class _Stages(_GridDescriber):
    def __init__(self, layout: _Layout, stored: Stored) -> None:
        super().__init__(stored, [each.shape for each in layout.readers])
        self.layout = layout
        self.fields: dict[Node, tuple[int, Pair]] = {}
        self.packets: set[Pair] = set()
        self.has_packets = not any(columns % STENCIL_LANES for _, columns in self.shapes)

    def finish(self, results: Collection[Node]) -> Description:
        layout, stages, written = self.layout, [], []
        for at, (reader, needs) in enumerate(zip(layout.readers, layout.needs, strict=True)):
            index, fields = self.begin(reader.group, reader.shape), []
            is_source = at < len(layout.sources)
            for number, node in enumerate(reader.group.members, len(self.fields)):
                value = self.load(node, index, ()) if is_source else self.value((node, index, ()))
                store = (
                    self.store(node, index, value) if node in results and not is_source else None
                )
                written += [node] * (store is not None)
                fields.append(Field(number, value, node.dtype, layout.depths.get(node), store))
            for node, field in zip(reader.group.members, fields, strict=True):
                self.fields[node] = field.number, reader.shape
            stages.append(Stage(self.axis, tuple(fields), needs.ahead, needs.behind))
        self.indices.largest = max(self.indices.largest, layout.grid[0] * layout.grid[1])
        fused = self.fused(
            reduced=(False,) * len(self.indices.lengths),
            lane_axis=1,
            reductions=(),
            stores=(),
            row=0,
            stages=tuple(stages),
            margins=(-layout.hull.left, layout.hull.right),
            packets=frozenset(self.packets),
        )
        return self.description(fused, False, written)

    def note_packet(self, node: Node) -> int:
        access = self.accesses[-1]
        place, across = self.indices.step_of(access.place), self.axis + 1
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
        rows, columns = (self.cases(*each) for each in enumerate(self.shifts(index, shape, guards)))
        options = []
        for down, guard in rows:
            near = [
                (self.add("near", (), (number, down, across)), test) for across, test in columns
            ]
            options.append((self.chosen(near), guard))
        return self.chosen(options)

    def cases(self, axis: int, found: list[Shift]) -> list[tuple[int, int | None]]:
        """Return the usual distance along an axis, and each other with the test for it."""
        found = [
            each._replace(distance=_centred(each.distance, self.layout.grid[axis]))
            for each in found
        ]
        usual = max(found, key=lambda each: each.stop - each.start).distance
        counter = of_step(self.axis + axis)
        return [(usual, None)] + [
            (distance, self.indices.window(counter.shifted(-start), stop - start)[1])
            for start, stop, distance in found
            if distance != usual
        ]

    def chosen(self, options: Sequence[tuple[int, int | None]]) -> int:
        result = options[0][0]
        for value, guard in options[1:]:
            assert guard is not None
            result = self.add("apply", (guard, value, result), select)
        return result


def _shape(group: Group, found: Description, widths: Sequence[int], is_gpu: bool) -> Pair | None:
    """Return the rows and columns of a group that can be a stage."""
    lengths = found.lengths
    if len(lengths) == 1:
        # Work that only moves whole rows does not show their length.
        width = next((each for each in widths if not group.size % each), group.size)
        lengths = [group.size // width, width]
    if not group.may_repeat or len(lengths) > 2 or lengths[0] * lengths[1] != group.size:
        return None
    is_large = group.size >= LEAST_SIZES[is_gpu] and lengths[1] >= LEAST_COLUMNS[is_gpu]
    is_light = group.cost <= _STAGE_COST * len(group.members)
    return (lengths[0], lengths[1]) if is_large and is_light else None


def joined(
    groups: Sequence[Group],
    described: Sequence[Description],
    stored: Stored,
    targets: Collection[Node],
    target: Target,
) -> list[Joined]:
    """Return the kernels in their order."""
    shapes: dict[Node, Pair] = {}
    for at, (group, found) in enumerate(zip(groups, described, strict=True)):
        beside = described[max(at - 1, 0) : at + 2]
        widths = [each.lengths[1] for each in beside if len(each.lengths) == 2]
        if len(beside) > 1 and (shape := _shape(group, found, widths, target.is_gpu)):
            shapes |= dict.fromkeys(group.members, shape)
    last_use = {node: at for at, found in enumerate(described) for node in found.pointers}
    readers = [_reader(group, stored, shapes) for group in groups]

    def results(start: int, stop: int) -> set[Node]:
        members = (node for group in groups[start:stop] for node in group.members)
        return {node for node in members if node in targets or last_use[node] >= stop}

    def layout(start: int, stop: int) -> _Layout | None:
        stages = [each for each in readers[start:stop] if each]
        cost = sum(each.group.cost for each in stages)
        if len(stages) < stop - start or len(stages) > _MOST_STAGES or cost > _KERNEL_COST:
            return None
        try:
            return _Layout(stages, results(start, stop), target.is_gpu)
        except NotNearError:
            return None

    kernels, start = [], 0
    while start < len(groups):
        found_layout, stop = None, start + 1
        while _reads(readers[start:], stop - start) and (longer := layout(start, stop + 1)):
            found_layout, stop = longer, stop + 1
        parts = described[start:stop]
        found_kernels: list[Joined] = [(part, [part]) for part in parts]
        if found_layout:
            # A stage's loads may not suit the grid, which only shows now.
            with suppress(NotNearError, SplitAxis):
                kernel = _Stages(found_layout, stored).finish(results(start, stop))
                found_kernels = [(kernel, parts)]
        kernels += found_kernels
        start = stop
    return kernels


def _reads(readers: Sequence[_Reader | None], count: int) -> bool:
    """Tell whether the stage after the first `count` shares a node with them."""
    stages = [each for each in readers[: count + 1] if each]
    if len(stages) <= count:
        return False
    shared = (node for each in stages[:-1] for node in each.group.members)
    return not stages[-1].moves.keys().isdisjoint(shared)


def _reader(group: Group, stored: Stored, shapes: dict[Node, Pair]) -> _Reader | None:
    if group.members[0] not in shapes:
        return None
    try:
        return _Reader(group, shapes[group.members[0]], _Probe(group, stored, shapes).moves)
    except SplitAxis:
        return None
