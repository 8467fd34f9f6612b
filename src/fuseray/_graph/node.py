"""The nodes of the graph.

A node is a flat sequence of values that never changes. Shapes belong to arrays, so a reshape is no
node at all. Evaluating a node turns it into a load of its result, which lets go of its operands.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterable
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias
from weakref import ref

import numpy as np

from .._codegen.ir import DType
from .._codegen.maths.ciphers import Cipher
from .._codegen.reducers import Reducer
from .._runtime.base import Device
from .._runtime.pool import Storage
from .._runtime.registry import lock
from .layout import Shape, coalesce

Scalar: TypeAlias = bytes
"""A constant operand, packed as a kernel takes it."""


# A tag says what a node does, and is part of the key of a plan. Element-wise nodes have a `Loop`
# as their tag. The `kind` fields keep tags of different classes from comparing equal.


class Load(NamedTuple):
    dtype: DType
    shape: Shape
    strides: Shape
    aligned: bool
    kind: str = "load"


class Write(NamedTuple):
    """Puts its operand into existing memory."""

    layout: Load
    kind: str = "write"


class Fill(NamedTuple):
    dtype: DType
    size: int
    kind: str = "fill"


class Range(NamedTuple):
    """The int64 numbers `start + i * step`, with those two as operands."""

    size: int
    kind: str = "range"


class Random(NamedTuple):
    """Words of a counter-based generator, with its key and first counter as uint64 operands."""

    cipher: Cipher
    dtype: DType
    size: int
    kind: str = "random"


class View(NamedTuple):
    shape: Shape
    strides: Shape
    offset: int
    kind: str = "view"


class Extend(NamedTuple):
    """Shifts the middle axis of (outer, length, inner), continuing it past its ends by `mode`."""

    outer: int
    length: int
    inner: int
    new_length: int
    shift: int
    mode: str
    kind: str = "extend"


class Concat(NamedTuple):
    outer: int
    lengths: tuple[int, ...]
    inner: int
    kind: str = "concat"


class Take(NamedTuple):
    """Picks along the middle axis of its first operand, at the indices in its second."""

    outer: int
    length: int
    inner: int
    picks: int
    kind: str = "take"


Axes: TypeAlias = tuple[tuple[int, bool], ...]
"""The length of each axis, and whether it is reduced."""


class Reduce(NamedTuple):
    """Of the kind "combine", it has one short axis, and fuses as element-wise work does."""

    reducer: Reducer
    axes: Axes
    kind: str = "reduce"

    @property
    def around(self) -> tuple[int, int, int]:
        """The number of elements outside, along and inside the first reduced axis."""
        lengths, at = [length for length, _ in self.axes], [r for _, r in self.axes].index(True)
        return prod(lengths[:at]), lengths[at], prod(lengths[at + 1 :])


class Item(NamedTuple):
    """Stands for each item of a batch, under `vmap`."""

    kind: str = "item"


batches: list[Any] = []
"""The calls of `vmap` that are running, outermost first. Their thread holds the lock."""

AT_ONCE = 1 << 30
"""The depth of a load from memory that another library can change. What reads it cannot wait."""


SHORT_AXIS = 16
"""An axis that is no longer may be written out in a kernel, which is then compiled for it."""

LARGE = 1 << 15
"""Work on fewer elements does not repay such a kernel of its own."""

MOST_ELEMENTS = 1 << 46
"""No device holds more, and the quickest would need hours to pass over them."""


def nobody() -> None:
    return None


serials = itertools.count()


class Node:
    __slots__ = (
        "__weakref__", "args", "depth", "device", "dtype", "offset", "owner", "seen", "serial",
        "size", "storage", "tag",
    )  # fmt: skip
    offset: int
    """In bytes. Only a load has one."""

    def __init__(
        self, tag: Any, args: tuple[Any, ...], dtype: DType, size: int, device: Device, depth: int
    ) -> None:
        self.tag = tag
        self.args = args
        self.dtype = dtype
        self.size = size
        self.device = device
        self.depth = depth
        """The cost of the longest chain of pending work that ends here; possibly out of date."""
        self.storage: Storage | None = None
        self.owner: Callable[[], Cell | None] = nobody
        self.seen = False
        """Whether a kernel has computed this node without storing it."""
        self.serial = next(serials)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def operands(self) -> list[Node]:
        return [arg for arg in self.args if arg.__class__ is Node]

    def is_held(self) -> bool:
        """Tell whether an array of the user's has this value."""
        cell = self.owner()
        return cell is not None and cell._node is self

    def become_load(self, storage: Storage, tag: Load | None = None, offset: int = 0) -> None:
        # Ctrl-C lands in calls, so they come first: the node changes in one go.
        tag = tag or load_tag(self.dtype, (self.size,), (1,), True)
        add_reader(storage, id(self), self)
        self.offset = offset
        self.tag = tag
        self.storage = storage
        self.args = ()
        self.depth = AT_ONCE if storage.shares else 0
        self.seen = False


class Cell:
    """What holds the current value of an array."""

    __slots__ = ("__weakref__", "_node")
    _node: Node | None


def make(
    tag: Any, args: tuple[Any, ...], dtype: DType, size: int, device: Device, cost: int = 1
) -> Node:
    depth = 0
    for arg in args:
        if arg.__class__ is Node and arg.depth > depth:
            depth = arg.depth
    return Node(tag, args, dtype, size, device, depth + cost)


@lru_cache(4096)
def load_tag(dtype: DType, shape: Shape, strides: Shape, aligned: bool) -> Load:
    return Load(dtype, *coalesce(shape, strides), aligned)


def add_reader(storage: Storage, key: Any, reader: Node) -> None:
    readers = storage.readers
    readers[key] = ref(reader)
    if len(readers) > storage.readers_limit:
        for each, link in list(readers.items()):
            if link() is None:
                readers.pop(each, None)
        storage.readers_limit = 2 * len(readers) + 64


def set_shared(storage: Storage, change: int) -> None:
    """Count one more or one fewer hold of another library on a storage."""
    storage.shares += change
    storage.bounds = None
    for link in list(storage.readers.values()):
        if (node := link()) and node.storage is storage:
            node.depth = AT_ONCE if storage.shares else 0


def stored(storage: Storage, dtype: DType, size: int, device: Device) -> Node:
    """Return a node for the dense contents of `storage`."""
    node = Node(None, (), dtype, size, device, 0)
    node.become_load(storage)
    return node


def unlisted_load(storage: Storage, tag: Load, offset: int, device: Device) -> Node:
    """Return a load that no write will serve. The caller sees to that."""
    node = Node(tag, (), tag.dtype, prod(tag.shape), device, AT_ONCE if storage.shares else 0)
    node.storage, node.offset = storage, offset
    return node


class Selection:
    """Which elements a view takes, with an offset in bytes. Loops keep one to spare the work."""

    __slots__ = ("is_run", "load", "offset", "size", "view")

    def __init__(self, dtype: DType, shape: Shape, strides: Shape, offset: int) -> None:
        self.load = load = load_tag(dtype, shape, strides, offset % 16 == 0)
        self.view = View(load.shape, load.strides, offset // dtype.itemsize)
        self.offset, self.size = offset, prod(load.shape)
        self.is_run = load.strides in ((), (1,)) and not offset


def view(source: Node, chosen: Selection) -> Node:
    """Return a selection from the value of an array.

    The dtype may differ from the source's only if that is stored.
    """
    dtype, size = chosen.load.dtype, chosen.size
    if chosen.is_run and size == source.size and dtype == source.dtype:
        return source
    # Another thread may be evaluating the source, or serving the readers of its memory.
    with lock:
        storage = source.storage
        if storage is not None:
            link = storage.readers.get(chosen)
            node: Node | None = link and link()
            if node is None or node.storage is not storage:
                depth = AT_ONCE if storage.shares else 0
                node = Node(chosen.load, (), dtype, size, source.device, depth)
                node.storage, node.offset = storage, chosen.offset
                add_reader(storage, chosen, node)
            return node
        if source.tag.kind == "fill":
            return make(Fill(dtype, size), source.args, dtype, size, source.device)
    return Node(chosen.view, (source,), dtype, size, source.device, source.depth + 1)


_PACKERS = {
    (kind, np.dtype(code)): struct.Struct(layout).pack
    for kind, code, layout in (
        (float, "f8", "d"), (float, "f4", "=f4x"), (int, "i8", "q"), (int, "u8", "Q"),
    )
}  # fmt: skip
"""NumPy is slow at this, and a loop may have a new number on every step."""


def pack(value: Any, dtype: DType) -> Scalar:
    """Convert as NumPy does, and pad each real part to an argument slot."""
    if quick := _PACKERS.get((type(value), dtype)):
        try:
            return quick(value)
        except (OverflowError, struct.error):
            pass
    with np.errstate(all="ignore"):
        raw = np.array(value, dtype).tobytes()
    half = len(raw) // 2
    parts = (raw[:half], raw[half:]) if dtype.kind == "c" else (raw,)
    return b"".join(part.ljust(8, b"\0") for part in parts)


def unpack(scalar: Scalar, dtype: DType) -> Any:
    half = dtype.itemsize // 2
    raw = scalar[:half] + scalar[8 : 8 + half] if dtype.kind == "c" else scalar
    return np.frombuffer(raw, dtype, 1)[0]


def ancestry(roots: Iterable[Node]) -> list[Node]:
    """Return the roots and all that they depend on, operands first."""
    found = list(dict.fromkeys(roots))
    known = set(found)
    for node in found:
        for arg in node.args:
            if arg.__class__ is Node and arg not in known:
                known.add(arg)
                found.append(arg)
    return sorted(found, key=lambda node: node.serial)
