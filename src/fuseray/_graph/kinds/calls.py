"""Nodes for code that works on memory directly: a kernel of the kernel language, or a library."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..._codegen.ir import U8, DType
from ..._runtime.base import Buffer, Device
from ..layout import Shape
from ..node import Kind, Node, make


class Routine(Protocol):
    """Code that is ready to run, but for its arrays."""

    def __call__(self, device: Device, buffers: Sequence[Buffer], batch_axes: int) -> Any:
        """Run once for each item along the leading `batch_axes` axes of all buffers."""


class Argument(NamedTuple):
    """How a routine sees one of a call's operands."""

    operand: int
    dtype: DType
    shape: Shape
    strides: Shape | None = None
    """With the offset in bytes, the part that is written to. An input is all of its operand."""
    offset: int = 0


@dataclass(eq=False)
class Call(Kind):
    """Its first `outputs` operands are the old values of the arrays that it writes to.

    It has no elements of its own. A `Result` stands for the new value of each of those arrays.
    """

    routine: Routine
    arguments: tuple[Argument, ...]
    outputs: int
    batch_axes: int
    place: str
    """Of the call in the user's code, for messages."""

    fuses = False

    def result(self, *operands: Node) -> tuple[DType, int]:
        return U8, 1

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        arguments = []
        for each in self.arguments:
            step = operands[each.operand].nbytes // count // each.dtype.itemsize
            strides = None if each.strides is None else (step, *each.strides)
            arguments.append(each._replace(shape=(count, *each.shape), strides=strides))
        rest = self.outputs, self.batch_axes + 1, self.place
        return make(Call.uninterned(self.routine, tuple(arguments), *rest), *operands)


@dataclass(eq=False)
class Apply(Kind):
    """Under `grad`, the call of a function of arrays that has a derivative rule of its own.

    Like a `Call`, it has no elements, and a `Result` stands for each array that it returns.
    """

    primitive: Any
    windows: tuple[tuple[Shape, Shape | None, int], ...]
    """How the function sees each operand: its shape, and a part's strides and offset in bytes."""
    results: tuple[Any, ...]
    """The shape and dtype of each."""
    place: str

    fuses = False

    def result(self, *operands: Node) -> tuple[DType, int]:
        return U8, 1


@dataclass(eq=False)
class Returned(Kind):
    """What a call turns into once it has run. Its operands are then the new values."""

    fuses = False

    def result(self, *operands: Node) -> tuple[DType, int]:
        return U8, 1


@dataclass(eq=False)
class Result(Kind):
    """One of the arrays that a call writes to, afterwards."""

    number: int
    dtype: DType
    size: int

    fuses = False

    def result(self, *operands: Node) -> tuple[DType, int]:
        return self.dtype, self.size

    def batched(self, count: int, node: Node, *operands: Node) -> Node:
        return make(Result(self.number, self.dtype, count * self.size), *operands)
