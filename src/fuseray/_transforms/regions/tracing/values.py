"""What a variable may hold while a region is traced.

A value that is known is itself: `2`, `None`, a tuple of values. The others are here, or a `Size`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...._codegen.ir import DType, Value
from ...._codegen.maths.complexes import Number
from ..native.records import Reason
from .sizes import Index, Size

Shape: TypeAlias = tuple[Index, ...]
PYTHON_NUMBERS = (bool, int, float, complex)


class UnsupportedError(Exception):
    """Machine code cannot do this. The text tells the user what."""

    reason: Reason | None = None
    producer: Hashable = None
    """The statement whose result cannot be used, if that is the cause."""


class NotOnGpuError(Exception):
    """The region cannot have its arrays on a GPU."""


class Transient:
    """A value that has to be used at once, since it cannot become one of Python's objects."""


class Scalar(NamedTuple):
    """A Python `bool`, `float` or `complex`, or one of NumPy's scalars."""

    type: type
    number: Number

    @property
    def dtype(self) -> DType:
        return np.dtype(self.type)


@dataclass(eq=False)
class Known:
    """An input that is told apart by identity or type: a module, a function, an instance."""

    at: int
    object: Any


@dataclass(eq=False)
class Method:
    owner: Any
    name: str
    function: Known | None = None
    """If it is one of the user's."""


@dataclass(eq=False)
class NewList:
    """A list that the region has made, whose length is known."""

    items: list[Any]
    depth: int
    """Of the block that made it. Only there can it change."""
    born: int
    handle: Value | None = None
    """The list of the program's that it stands for, or zero. It cannot change then."""
    origins: frozenset[Hashable] = frozenset()
    """Where in the program it may have been made."""
    is_looped_over: bool = False
    """Whether a loop has taken its items, and so would miss a change."""


@dataclass(eq=False)
class Real:
    """A container, a text or an instance that is read and written in Python's memory."""

    address: Value
    type: type
    family: Any
    """See `models.py`. It is a tuple if the region has made the object, and an input's number."""
    born: int = 0
    example: int | None = None
    """Its length when the region is traced."""


@dataclass(eq=False)
class Character:
    """A text of one character."""

    code: Value


@dataclass(eq=False)
class Opaque:
    """An object that can only be handed back to Python."""

    address: Value
    producer: Hashable = None


@dataclass(eq=False)
class Choice:
    """One of several values of different types, such as a sum that starts as the integer 0."""

    tag: Value
    options: dict[int, Any]


class Lane(NamedTuple):
    """An index along one axis for each lane of a vector: `first + lane * step`."""

    first: Index
    step: int = 0
    each: Value | None = None
    """The indices, if they are not evenly spaced."""
    is_even: Value | None = None
    """Whether they are so after all, as in most vectors of a rolled array."""


@dataclass(eq=False)
class Data:
    """The elements of an array: in memory, or pending as a function of other arrays."""

    dtype: DType
    shape: Shape
    order: tuple[int, ...]
    """The axes from the slowest to the fastest."""
    origin: Hashable = None
    """Where in the program it was made."""
    compute: Callable[..., Number] | None = None
    """For pending data. It takes the operands' elements, or if not `is_elementwise`, a function
    that reads an element, the operands and an index."""
    operands: list[Any] = field(default_factory=list)
    is_elementwise: bool = True
    cost: int = 0
    meaning: Hashable = None
    """What `compute` does, if two data with equal operands are then equal."""
    shift: tuple[int, int] | None = None
    """For a roll by a constant, the axis, and how far ahead it reads."""
    memory: Value | None = None
    strides: Shape = ()
    owner: Value | None = None
    """The NumPy array that keeps the memory alive. Data on the stack has none."""
    handle: Value | None = None
    """The NumPy array that this is, or zero if there is none yet."""
    base: Data | None = None
    """The data whose memory this is another shape of."""
    source: str = "new"
    """"new" for memory that the region has made, "input", or "unknown"."""
    born: int = 0
    """When the array was made, by the machine's clock."""
    number: int = 0
    """When this data was, which is later if it has replaced other data."""
    is_writeable: bool = True
    is_from_list: bool = False
    """Whether it stands for a list, whose numbers NumPy would check before it narrows them."""
    address_example: int | None = None
    exists_if: tuple[Value, ...] = ()
    """For an option of a Choice. While another is chosen, its address and sizes mean nothing."""

    @property
    def root(self) -> Data:
        return self.base or self

    @property
    def is_pending(self) -> bool:
        return self.memory is None


@dataclass(eq=False)
class Cell:
    """What the views of an array share. A write to pending data puts other data in its place."""

    data: Data


@dataclass(eq=False)
class Array:
    cell: Cell
    shape: Shape
    origin: Shape
    """The index in the data of the first element."""
    axes: tuple[tuple[int | None, int], ...]
    """For each axis, the axis of the data that it runs along, if any, and its step."""
    is_view: bool = False

    @property
    def data(self) -> Data:
        return self.cell.data

    @property
    def dtype(self) -> DType:
        return self.cell.data.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether it has all of its data, each element at its own index."""
        straight = tuple((axis, 1) for axis in range(self.ndim))
        return self.shape == self.data.shape and self.axes == straight and not any(self.origin)

    @property
    def is_object(self) -> bool:
        """Whether it is sure to be the very NumPy array that keeps its memory alive."""
        return not self.is_view and self.data.handle is self.data.owner is not None

    def frozen(self) -> Array:
        return replace(self, cell=Cell(self.data))

    def view(self, shape: Iterable[Index], axes: Iterable[Any], origin: Any = None) -> Array:
        return Array(self.cell, tuple(shape), tuple(origin or self.origin), tuple(axes), True)


def whole(data: Data) -> Array:
    rank = len(data.shape)
    return Array(Cell(data), data.shape, (0,) * rank, tuple((axis, 1) for axis in range(rank)))


@dataclass(eq=False)
class Selection:
    """`dense[mask]`, while it need not be gathered. It outlives one statement at most."""

    dense: Array
    mask: Array


HOLDERS = Real, Opaque
"""These keep an object of Python's alive, as an array's data does."""


_WITHOUT_PARTS = frozenset({Array, Scalar, Size, Known, int, float, type(None)})


def type_of(value: Any) -> type:
    """Return the type that the value has in Python."""
    if type(value) in (Scalar, Real):
        return value.type
    if type(value) is Known:
        return type(value.object)
    types = {Size: int, Array: np.ndarray, Selection: np.ndarray, NewList: list, Character: str}
    return types.get(type(value), type(value))


def options_of(value: Any) -> list[Any]:
    """Return what a value may be at run time: the options of a choice, or else itself."""
    return list(value.options.values()) if type(value) is Choice else [value]


def is_number(value: Any) -> bool:
    return type(value) in (Scalar, Size, *PYTHON_NUMBERS) or isinstance(value, np.number | np.bool_)


def is_constant(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(is_constant, value))
    if type(value) is slice:
        return is_constant((value.start, value.stop, value.step))
    return not type(value).__module__.startswith(__package__ or "")


def describe(value: Any) -> str:
    name = type_of(value).__name__
    if type(value) is Choice:
        return " or ".join(sorted(set(map(describe, value.options.values()))))
    if type(value) is Known and name == "ndarray":
        return f"an array of {value.object.dtype}"
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def parts(values: Iterable[Any]) -> Iterator[Any]:
    """Yield values and all that they hold."""
    for value in values:
        yield value
        if type(value) in _WITHOUT_PARTS:
            continue
        if type(value) is tuple:
            yield from parts(value)
        elif type(value) is NewList:
            yield from parts(value.items)
        elif type(value) is Choice:
            yield from parts(value.options.values())
        elif type(value) is Selection:
            yield from (value.dense, value.mask)
        elif type(value) is Method:
            yield from parts([value.owner])
        elif hasattr(type(value), "sources"):
            yield from parts(value.sources)


def data_of(values: Iterable[Any]) -> list[Data]:
    return list({each.data: None for each in parts(values) if type(each) is Array})


def reached(roots: Iterable[Data]) -> dict[Data, None]:
    """Return the data, with all that the pending ones among them read."""
    found: dict[Data, None] = {}
    waiting = list(roots)
    while waiting:
        data = waiting.pop()
        if data not in found:
            found[data] = None
            if data.is_pending:
                waiting += (each.data for each in data.operands if type(each) is Array)
    return found


def pending_cost(data: Data) -> int:
    return sum(each.cost if each.is_pending else 1 for each in reached([data]))


def may_share_memory(a: Data, b: Data) -> bool:
    a, b = a.root, b.root
    if a is b or "new" not in (a.source, b.source):
        return True
    new, other = (a, b) if a.source == "new" else (b, a)
    return other.source == "unknown" and new.born < other.born
