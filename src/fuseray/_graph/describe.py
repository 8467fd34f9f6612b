"""Describe one group as a fused kernel, by pushing its index through every node to the loads."""

from __future__ import annotations

from collections.abc import Collection, Generator
from typing import Any, NamedTuple, TypeAlias

from .._compiler.fused import Fused, Reduction, Step, Store
from .._compiler.ir import I32, I64, U64, DType
from .._compiler.maths.conversion import part_dtype, select
from .grouping import Group
from .indices import Indices, SplitAxis, Sum, of_step, weighted
from .layout import dense_strides
from .loops import Loop
from .node import Axes, Load, Node

_NARROW_INDEX_LIMIT = 1 << 30
"""Half of int32's range, which leaves room for the two parts of a complex number."""
_SHORT_AXIS = 32
_TINY_STEP = 16
"""Lanes that lie no further apart are picked from wide accesses on a CPU."""

Request: TypeAlias = tuple[Node, Sum, tuple[int, ...]]
"""A node, the index at which it is wanted, and the guards under which that index is valid."""
Recipe: TypeAlias = Generator[Request, int, int]


class Description(NamedTuple):
    fused: Fused
    lengths: list[int]
    integers: dict[str, int]
    packed: bool
    """Whether every access along the lane axis is dense and aligned."""
    pointers: list[Node]
    scalars: list[tuple[Node, int]]
    """Each as a node and the position among its operands."""
    computed: list[Node]


class _Access(NamedTuple):
    place: Sum
    guards: tuple[int, ...]
    dtype: DType
    aligned: bool


def describe(group: Group, stored: Collection[Node], is_gpu: bool) -> Description:
    axes = group.axes or ((group.size, False),)
    while True:
        try:
            return _Describer(group, stored, axes).finish(is_gpu)
        except SplitAxis as split:
            length, reduced = axes[split.axis]
            parts = ((length // split.inner, reduced), (split.inner, reduced))
            axes = (*axes[: split.axis], *parts, *axes[split.axis + 1 :])


class _Describer:
    def __init__(self, group: Group, stored: Collection[Node], axes: Axes) -> None:
        self.group, self.stored, self.axes = group, stored, axes
        self.indices = Indices([length for length, _ in axes])
        self.full, self.row = self.flat_index(False, True), self.flat_index(False)
        self.values: dict[Request, int] = {}
        self.pointers: dict[Node, int] = {}
        self.scalars: dict[tuple[Node, int], int] = {}
        self.scalar_slots = 0
        self.accesses: list[_Access] = []
        self.draws: list[_Access] = []
        self.row_stores: list[_Access] = []
        self.reductions: list[Reduction] = []
        self.sweeps: list[int] = []
        self.dtypes: set[DType] = set()
        self.computed: dict[Node, None] = {}

    def flat_index(self, *reduced: bool) -> Sum:
        chosen = [axis for axis, (_, flag) in enumerate(self.axes) if flag in reduced]
        strides = dense_strides(tuple(self.axes[axis][0] for axis in chosen))
        return weighted(map(of_step, chosen), strides)

    def add(self, kind: str, operands: tuple[int, ...], attr: Any = None) -> int:
        return self.indices.add(Step(kind, operands, attr))

    def sweep_of(self, step: int) -> int:
        """Return the first sweep in which the reductions that a step needs are complete."""
        for each in self.indices.steps[len(self.sweeps) :]:
            own = self.reductions[each.attr].sweep + 1 if each.kind == "reduced" else 0
            self.sweeps.append(max([own, *(self.sweeps[operand] for operand in each.operands)]))
        return self.sweeps[step]

    def finish(self, is_gpu: bool) -> Description:
        stores = [self.store(node) for node in self.group.members]
        lane_axis = self.choose_lane_axis(is_gpu)
        row = self.indices.step_of(self.row)
        moves = [self.indices.slopes_of(access.place) for access in self.accesses]
        is_crossed = any(
            abs(each.get(lane_axis, 0)) > _TINY_STEP and 1 in each.values() for each in moves
        )
        longest_step = 1 if is_gpu else self.indices.spell_out(lane_axis, _TINY_STEP)
        wide = max(self.indices.largest, self.group.size) >= _NARROW_INDEX_LIMIT
        fused = Fused(
            reduced=tuple(flag for _, flag in self.axes),
            lane_axis=lane_axis,
            steps=tuple(self.indices.steps),
            reductions=tuple(self.reductions),
            stores=tuple(stores),
            row=row,
            pointer_count=len(self.pointers),
            scalar_count=self.scalar_slots,
            index_dtype=I64 if wide else I32,
            widest_stored=max((access.dtype.itemsize for access in self.accesses), default=4),
            widest_computed=max(part_dtype(dtype).itemsize for dtype in self.dtypes),
            longest_step=longest_step,
            is_crossed=is_crossed and not is_gpu,
        )
        packed = all(
            self.is_packed(access, lane_axis) for access in self.accesses + self.row_stores
        )
        return Description(
            fused,
            self.indices.lengths,
            self.indices.integers,
            packed,
            list(self.pointers),
            list(self.scalars),
            list(self.computed),
        )

    def choose_lane_axis(self, is_gpu: bool) -> int:
        """Prefer dense accesses to strided ones. A CPU also needs to fill its vectors."""
        slopes = [self.indices.slopes_of(access.place) for access in self.accesses + self.draws]

        def merit(axis: int) -> tuple[bool, int, int, int]:
            moves = [abs(each.get(axis, 0)) for each in slopes]
            strided = sum(move > 1 for move in moves)
            long_enough = is_gpu or self.axes[axis][0] >= _SHORT_AXIS
            return long_enough, -strided, moves.count(1), axis

        return max(range(len(self.axes)), key=merit)

    def is_packed(self, access: _Access, axis: int) -> bool:
        slopes, index = self.indices.slopes, access.place
        moving = [term for term in index.terms if axis in slopes[term[0]]]
        offsets = [index.constant, *(weight for step, weight in index.terms if step != axis)]
        return not moving or (
            moving == [(axis, 1)]
            and access.aligned
            and not access.guards
            and not any(offset * access.dtype.itemsize % 16 for offset in offsets)
        )

    def pointer(self, node: Node) -> int:
        return self.pointers.setdefault(node, len(self.pointers))

    def locate(self, node: Node, index: Sum) -> tuple[Sum, bool]:
        """Return where an element of a stored node lies, and whether its memory is aligned."""
        layout = node.tag.layout if node.tag.kind == "write" else node.tag
        if isinstance(layout, Load):
            return self.indices.strided(index, layout.shape, layout.strides), layout.aligned
        return index, True

    def store(self, node: Node) -> Store:
        per_element = node.size == self.group.size
        index = self.full if per_element else self.row
        address, aligned = self.locate(node, index)
        value = self.value((node, index, ()))
        (self.accesses if per_element else self.row_stores).append(
            _Access(address, (), node.dtype, aligned)
        )
        sweep = self.sweep_of(value) if per_element and self.group.axes else None
        return Store(self.pointer(node), node.dtype, self.indices.step_of(address), value, sweep)

    def value(self, request: Request) -> int:
        """Run recipes, which yield what they need, on a stack of our own."""
        if request in self.values:
            return self.values[request]
        stack = [(request, self.recipe(*request))]
        reply: Any = None
        while stack:
            try:
                request = stack[-1][1].send(reply)
            except StopIteration as finished:
                reply = self.values[stack.pop()[0]] = finished.value
            else:
                reply = self.values.get(request)
                if reply is None:
                    stack.append((request, self.recipe(*request)))
        return int(reply)

    def recipe(self, node: Node, index: Sum, guards: tuple[int, ...]) -> Recipe:
        tag = node.tag
        self.dtypes.add(node.dtype)
        if tag.kind == "load" or (node in self.stored and node not in self.group.members):
            address, aligned = self.locate(node, index)
            self.accesses.append(_Access(address, guards, node.dtype, aligned))
            operands = (self.indices.step_of(address), *guards)
            return self.add("load", operands, (self.pointer(node), node.dtype))
        self.computed[node] = None
        if tag.kind == "fill":
            return self.scalar(node, 0, node.dtype)
        if tag.kind == "range":
            count = self.add("as_data", (self.indices.step_of(index),))
            return self.add(
                "apply", (self.scalar(node, 0, I64), self.scalar(node, 1, I64), count), _ramp
            )
        if tag.kind == "random":
            state = self.scalar(node, 0, U64), self.scalar(node, 1, U64)
            self.draws.append(_Access(index, (), node.dtype, True))
            return self.add(
                "random", (self.indices.step_of(index), *state), (tag.cipher, node.dtype)
            )
        if tag.kind == "write":
            return (yield node.args[0], index, guards)
        follow = self.elementwise if tag.__class__ is Loop else getattr(self, tag.kind)
        step: int = yield from follow(node, index, guards)
        return step

    def scalar(self, node: Node, position: int, dtype: DType) -> int:
        if (node, position) not in self.scalars:
            self.scalars[node, position] = self.scalar_slots
            self.scalar_slots += len(node.args[position]) // 8
        return self.add("scalar", (), (self.scalars[node, position], dtype))

    def elementwise(self, node: Node, index: Sum, guards: tuple[int, ...]) -> Recipe:
        operands = []
        for position, arg in enumerate(node.args):
            if isinstance(arg, Node):
                operands.append((yield arg, index, guards))
            else:
                operands.append(self.scalar(node, position, node.tag.inputs[position]))
        self.dtypes.update(node.tag.inputs)
        return self.add("apply", tuple(operands), node.tag)

    def view(self, node: Node, index: Sum, guards: tuple[int, ...]) -> Recipe:
        return (yield node.args[0], self.indices.strided(index, *node.tag[:3]), guards)

    def extend(self, node: Node, index: Sum, guards: tuple[int, ...]) -> Recipe:
        tag = node.tag
        outer, along, inner = self.around(index, tag.outer, tag.new_length, tag.inner)
        along = self.indices.fold(along.shifted(-tag.shift), tag.length, tag.mode)
        return (yield node.args[0], _ravel(outer, along, inner, tag.length, tag.inner), guards)

    def concat(self, node: Node, index: Sum, guards: tuple[int, ...]) -> Recipe:
        tag = node.tag
        outer, along, inner = self.around(index, tag.outer, sum(tag.lengths), tag.inner)
        result = None
        for part, length in zip(node.args, tag.lengths, strict=True):
            own, guard = self.indices.window(along, length)
            value = yield part, _ravel(outer, own, inner, length, tag.inner), (*guards, guard)
            result = value if result is None else self.add("apply", (guard, value, result), select)
            along = along.shifted(-length)
        assert result is not None
        return result

    def take(self, node: Node, index: Sum, guards: tuple[int, ...]) -> Recipe:
        tag = node.tag
        outer, pick, inner = self.around(index, tag.outer, tag.picks, tag.inner)
        along = self.indices.from_data((yield node.args[1], pick, guards), tag.length, pick)
        return (yield node.args[0], _ravel(outer, along, inner, tag.length, tag.inner), guards)

    def around(self, index: Sum, outer: int, length: int, inner: int) -> tuple[Sum, Sum, Sum]:
        rest, within = self.indices.divmod(index, inner)
        before, along = self.indices.divmod(rest, length) if outer > 1 else (Sum(), rest)
        return before, along, within

    def reduce(self, node: Node, index: Sum, guards: tuple[int, ...]) -> Recipe:
        reducer = node.tag.reducer
        element = yield node.args[0], self.full, ()
        position = self.indices.step_of(self.flat_index(True) if reducer.uses_position else Sum())
        self.reductions.append(Reduction(reducer, element, position, self.sweep_of(element)))
        return self.add("reduced", (), len(self.reductions) - 1)


def _ravel(outer: Sum, along: Sum, within: Sum, length: int, inner: int) -> Sum:
    return weighted((outer, along, within), (length * inner, inner, 1))


def _ramp(start: Any, step: Any, count: Any) -> Any:
    return start + step * count
