"""Lowering: turn nodes into the steps of a kernel, by pushing an index through each to the loads.

    y = exp(x)                  s0 = axis 0
    z = y[1:] - y[:-1]    ->    s1 = load x[s0 + 1]     s3 = load x[s0]
                                s2 = exp s1             s4 = exp s3
                                s5 = subtract s2, s4

Each kind of node has its own rule. This file has what the rules share: the kernel's pointers and
constants, and one step for each element, however often it is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from math import gcd
from typing import Any, NamedTuple

from .._codegen.fused import Fused, Step
from .._codegen.ir import I32, I64, U64, DType
from .._codegen.maths.conversion import part_dtype
from .._graph.constants import SLOT
from .._graph.index_arithmetic import Indices, Sum
from .._graph.kinds.loads import Layout
from .._graph.node import Element, Lowered, Node
from .._graph.typed_ops import Loop
from .fusion import Group


class Description(NamedTuple):
    fused: Fused
    lengths: list[int]
    integers: dict[str, int]
    packed: bool
    """Whether every access along the lane axis is dense and aligned."""
    pointers: list[Node]
    constants: list[Node]
    """The nodes whose constants it is given."""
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
        self.values: dict[Element, int] = {}
        self.pointers: dict[Node, int] = {}
        self.constants: dict[Node, int] = {}
        """The first slot of each."""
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
        self.indices.make_room(self.group.size)
        return Fused(
            steps=tuple(self.indices.steps),
            pointer_count=len(self.pointers),
            scalar_count=self.scalar_slots,
            index_dtype=I64 if self.indices.is_wide else I32,
            widest_stored=max((access.dtype.itemsize for access in self.accesses), default=4),
            widest_computed=max(part_dtype(dtype).itemsize for dtype in self.dtypes),
            **own,
        )

    def description(self, fused: Fused, packed: bool, stored: list[Node]) -> Description:
        nodes = list(self.pointers), list(self.constants), list(self.computed)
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
        if isinstance(layout := node.kind, Layout):
            return self.indices.strided(index, layout.shape, layout.strides), layout.aligned
        return index, True

    def value(self, wanted: Element) -> int:
        """Return the step of an element. Rules run on a stack of our own, as graphs can be deep."""
        stack: list[tuple[Element, Any]] = []
        while True:
            step: Any = self.values.get(wanted)
            if step is None:
                step = self.lowered(*wanted)
                if isinstance(step, int):
                    self.values[wanted] = step
                else:
                    stack.append((wanted, step))
                    step = None
            while stack:
                try:
                    wanted = stack[-1][1].send(step)
                    break
                except StopIteration as finished:
                    step = self.values[stack.pop()[0]] = finished.value
            else:
                return step

    def lowered(self, node: Node, index: Sum, guards: tuple[int, ...]) -> Lowered:
        self.dtypes.add(node.dtype)
        if node.pointer or (node in self.stored.results and node not in self.group.members):
            return self.load(node, index, guards)
        self.computed[node] = None
        return node.kind.lower(self, node, index, guards)

    def load(self, node: Node, index: Sum, guards: tuple[int, ...]) -> int:
        """Load an element, or the whole record that it is a field of."""
        node, shift = self.stored.slices.get(node, (node, 0))
        address, aligned = self.locate(node, index)
        address = address.shifted(shift)
        weights = [abs(weight) for _, weight in address.terms if self.written_out]
        fields, field = gcd(*weights), Sum()
        is_dense = not isinstance(node.kind, Layout) or node.kind.strides == (1,)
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

    def apply(self, function: Callable[..., Any], *operands: int) -> int:
        if isinstance(function, Loop):
            self.dtypes.update(function.inputs)
        return self.add("apply", operands, function)

    def constant(self, node: Node, slot: int, dtype: DType) -> int:
        if node not in self.constants:
            self.constants[node] = self.scalar_slots
            self.scalar_slots += len(node.constants) // SLOT
        return self.add("scalar", (), (self.constants[node] + slot, dtype))

    def random(self, node: Node, index: Sum, cipher: Any) -> int:
        state = self.constant(node, 0, U64), self.constant(node, 1, U64)
        self.draws.append(Access(index, (), node.dtype, True))
        return self.add("random", (self.indices.step_of(index), *state), (cipher, node.dtype))

    def reduce(self, node: Node, index: Sum) -> Lowered | None:
        return None

    def write_out(self, length: int) -> None:
        self.written_out.add(length)


def has_records(node: Node, fields: int) -> bool:
    """Tell whether a node's elements make whole records of that many fields."""
    return node.dtype.kind != "c" and not node.size % fields
