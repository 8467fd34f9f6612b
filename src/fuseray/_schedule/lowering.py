"""Turn nodes into the steps of a kernel, by pushing an index through each to the loads."""

from __future__ import annotations

from collections.abc import Collection, Generator
from math import gcd
from typing import Any, NamedTuple, TypeAlias

from .._codegen.fused import Fused, Step
from .._codegen.ir import I32, I64, U64, DType
from .._codegen.maths.conversion import part_dtype, select
from .._graph.index_arithmetic import Indices, Sum, weighted
from .._graph.node import Load, Node
from .._graph.typed_ops import Loop
from .fusion import Group

_NARROW_INDEX_LIMIT = 1 << 30
"""Half of int32's range, which leaves room for the two parts of a complex number."""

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
    stored: list[Node]


class Stored(NamedTuple):
    """What kernels find in memory."""

    results: Collection[Node]
    slices: dict[Node, tuple[Node, int]]
    """For a load, another of its layout whose pointer it can use, and the elements between them."""


class Access(NamedTuple):
    place: Sum
    guards: tuple[int, ...]
    dtype: DType
    aligned: bool
    fields: int = 1


class Describer:
    """Turns nodes into steps."""

    group: Group

    def __init__(self, stored: Stored, lengths: list[int]) -> None:
        self.stored, self.indices = stored, Indices(lengths)
        self.values: dict[Request, int] = {}
        self.pointers: dict[Node, int] = {}
        self.scalars: dict[tuple[Node, int], int] = {}
        self.scalar_slots = 0
        self.accesses: list[Access] = []
        self.draws: list[Access] = []
        self.dtypes: set[DType] = set()
        self.computed: dict[Node, None] = {}
        self.written_out: set[int] = set()
        """The lengths of the axes that are written out. Only these make records."""

    def add(self, kind: str, operands: tuple[int, ...], attr: Any = None) -> int:
        return self.indices.add(Step(kind, operands, attr))

    def fused(self, **own: Any) -> Fused:
        is_wide = max(self.indices.largest, self.group.size) >= _NARROW_INDEX_LIMIT
        return Fused(
            steps=tuple(self.indices.steps),
            pointer_count=len(self.pointers),
            scalar_count=self.scalar_slots,
            index_dtype=I64 if is_wide else I32,
            widest_stored=max((access.dtype.itemsize for access in self.accesses), default=4),
            widest_computed=max(part_dtype(dtype).itemsize for dtype in self.dtypes),
            **own,
        )

    def description(self, fused: Fused, packed: bool, stored: list[Node]) -> Description:
        nodes = list(self.pointers), list(self.scalars), list(self.computed)
        return Description(
            fused, self.indices.lengths, self.indices.integers, packed, *nodes, stored
        )

    def is_packed(self, access: Access, axis: int) -> bool:
        slopes, index = self.indices.slopes, access.place
        moving = [term for term in index.terms if axis in slopes[term[0]]]
        offsets = [index.constant, *(weight for step, weight in index.terms if step != axis)]
        return not moving or (
            moving == [(axis, 1)]
            and access.aligned
            and not access.guards
            and not any(offset * access.dtype.itemsize * access.fields % 16 for offset in offsets)
        )

    def pointer(self, node: Node) -> int:
        return self.pointers.setdefault(node, len(self.pointers))

    def locate(self, node: Node, index: Sum) -> tuple[Sum, bool]:
        """Return where an element of a stored node lies, and whether its memory is aligned."""
        layout = node.tag.layout if node.tag.kind == "write" else node.tag
        if isinstance(layout, Load):
            return self.indices.strided(index, layout.shape, layout.strides), layout.aligned
        return index, True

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
        if tag.kind == "load" or (node in self.stored.results and node not in self.group.members):
            return self.load(node, index, guards)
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
            self.draws.append(Access(index, (), node.dtype, True))
            return self.add(
                "random", (self.indices.step_of(index), *state), (tag.cipher, node.dtype)
            )
        if tag.kind == "write":
            return (yield node.args[0], index, guards)
        follow = self.elementwise if tag.__class__ is Loop else getattr(self, tag.kind)
        step: int = yield from follow(node, index, guards)
        return step

    def load(self, node: Node, index: Sum, guards: tuple[int, ...]) -> int:
        """Load an element, or the whole record that it is a field of."""
        node, shift = self.stored.slices.get(node, (node, 0))
        address, aligned = self.locate(node, index)
        address = address.shifted(shift)
        weights = [abs(weight) for _, weight in address.terms]
        fields, field = gcd(*weights), Sum()
        is_dense = node.tag.kind != "load" or node.tag.strides == (1,)
        if (
            is_dense
            and fields in weights
            and fields in self.written_out
            and has_records(node, fields)
        ):
            address, field = self.indices.divmod(address, fields)
        else:
            fields = 1
        self.accesses.append(Access(address, guards, node.dtype, aligned, fields))
        operands = (self.indices.step_of(address), *guards)
        loaded = self.add("load", operands, (self.pointer(node), node.dtype, fields))
        return loaded if fields == 1 else self.add("field", (loaded,), field.constant)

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
            if not along.terms:
                if 0 <= along.constant < length:
                    return (yield part, _ravel(outer, along, inner, length, tag.inner), guards)
            elif (ends := self.indices.range_of(along))[0] < length and ends[1] >= 0:
                own, guard = self.indices.window(along, length)
                value = yield part, _ravel(outer, own, inner, length, tag.inner), (*guards, guard)
                choice = () if result is None else (guard, value, result)
                result = self.add("apply", choice, select) if choice else value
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

    def combine(self, node: Node, index: Sum, guards: tuple[int, ...]) -> Recipe:
        _, length, inner = node.tag.around
        self.written_out.add(length)
        outer, within = self.indices.divmod(index, inner)
        elements = []
        for at in range(length):
            element = yield node.args[0], _ravel(outer, Sum(at), within, length, inner), guards
            elements.append(element)
        return self.add("apply", tuple(elements), node.tag.reducer)


def has_records(node: Node, fields: int) -> bool:
    """Tell whether a node's elements make whole records of that many fields."""
    return node.dtype.kind != "c" and not node.size % fields


def _ravel(outer: Sum, along: Sum, within: Sum, length: int, inner: int) -> Sum:
    return weighted((outer, along, within), (length * inner, inner, 1))


def _ramp(start: Any, step: Any, count: Any) -> Any:
    return start + step * count
