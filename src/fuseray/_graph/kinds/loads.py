"""Nodes whose values are in memory.

A storage lists the loads that read it. So a write can find those that still need the old values.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from ..._codegen.ir import DType
from ..._runtime.base import Device, Pointer
from ..._runtime.pool import Storage
from ..layout import Shape, coalesce, reach
from ..node import AT_ONCE, Kind, Node, lock, nobody, serials

ALIGNMENT = 16
"""In bytes: the widest access of a GPU's thread."""


@dataclass(eq=False)
class Layout(Kind):
    """Where elements lie in memory, counted from the first. Its place is no part of a plan."""

    dtype: DType
    shape: Shape
    strides: Shape
    aligned: bool

    def __post_init__(self) -> None:
        self.size, self.depth = prod(self.shape), 0
        self.is_dense = self.strides in ((), (1,))

    def result(self, *operands: Node) -> tuple[DType, int]:
        return self.dtype, self.size

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The lowest byte, and one past the highest."""
        low, high = reach(self.shape, self.strides)
        return low * self.dtype.itemsize, high * self.dtype.itemsize

    @cached_property
    def extents_in_rows(self) -> dict[int, tuple[int, int]]:
        """For each step in bytes that divides those before it, the extent of the axes after it."""
        extents, itemsize = {}, self.dtype.itemsize
        for axis, step in enumerate(self.strides):
            if step and not any(outer % step for outer in self.strides[:axis]):
                low, high = reach(self.shape[axis + 1 :], self.strides[axis + 1 :])
                extents[abs(step) * itemsize] = low * itemsize, high * itemsize
        return extents

    def in_numpy(self, pointer: Pointer) -> NDArray[Any]:
        """Return NumPy's view of such elements in the CPU's memory."""
        return strided(pointer[0].block[1], self.dtype, self.shape, self.strides, pointer[1])


def strided(memory: Any, dtype: DType, shape: Shape, strides: Shape, offset: int) -> NDArray[Any]:
    steps = [stride * dtype.itemsize for stride in strides]
    return np.ndarray(shape, dtype, memory, 0 if 0 in shape else offset, steps)


@dataclass(eq=False)
class Load(Layout):
    """Reads the memory at its node's pointer."""

    def is_in_bounds(self, node: Node) -> bool:
        if not (node.pointer and node.size):
            return True
        (storage, offset), (low, high) = node.pointer, self.extent
        return offset + low >= 0 and offset + high <= storage.nbytes


@lru_cache(4096)
def load_kind(dtype: DType, shape: Shape, strides: Shape, aligned: bool = True) -> Load:
    return Load(dtype, *coalesce(shape, strides), aligned)


def unlisted_load(kind: Load, pointer: Pointer, device: Device) -> Node:
    """Return a load that no write will see to. The caller has to."""
    node = Node()
    node.kind, node.dtype, node.size = kind, kind.dtype, kind.size
    node.args, node.constants, node.device = (), b"", device
    node.pointer, node.depth = pointer, AT_ONCE if pointer[0].shares else 0
    node.serial, node.owner, node.walk = next(serials), nobody, None
    return node


def load(kind: Load, pointer: Pointer, device: Device) -> Node:
    """Return a load of what the memory holds now. Hold the lock."""
    storage, offset = pointer
    link = storage.readers.get(key := (kind, offset))
    node: Node | None = link and link()
    if node is None or node.pointer != pointer:
        node = unlisted_load(kind, pointer, device)
        if link is None:
            add_reader(storage, key, node)
        else:
            storage.readers[key] = ref(node)
    return node


def stop_reusing(node: Node, kind: Load, pointer: Pointer) -> None:
    """Keep `load` from returning a node that is about to get older values. Hold the lock."""
    storage, offset = pointer
    add_reader(storage, id(node), node)
    if (link := storage.readers.get((kind, offset))) and link() is node:
        del storage.readers[kind, offset]


def stored(storage: Storage, dtype: DType, size: int, device: Device) -> Node:
    """Return a new node for the dense contents of a storage."""
    node = unlisted_load(load_kind(dtype, (size,), (1,)), (storage, 0), device)
    with lock:
        add_reader(storage, id(node), node)
    return node


def become_load(node: Node, pointer: Pointer, kind: Load | None = None) -> None:
    """Let a node find its values in memory from now on. Hold the lock."""
    # Ctrl-C lands in calls, so they come first: the node changes in one go.
    kind = kind or load_kind(node.dtype, (node.size,), (1,))
    add_reader(pointer[0], id(node), node)
    node.kind = kind
    node.pointer = pointer
    node.depth = AT_ONCE if pointer[0].shares else 0
    node.args = ()


def add_reader(storage: Storage, key: Hashable, reader: Node) -> None:
    """List a load, or a node whose first operand is an unlisted load. Hold the lock."""
    readers = storage.readers
    readers[key] = ref(reader)
    if len(readers) > storage.readers_limit:
        storage.readers_limit = 2 * len(live_readers(storage)) + 64


def live_readers(storage: Storage) -> list[tuple[Node, Node]]:
    """Return each reader with its load, and forget those that have gone. Hold the lock."""
    found, kept = [], {}
    for key, link in list(storage.readers.items()):
        if (node := link()) is not None:
            source = node if node.pointer else node.args[0]
            if source.pointer[0] is storage:
                found.append((node, source))
                kept[key] = link
    storage.readers = kept
    return found


def count_share(storage: Storage, change: int) -> None:
    """Count one more or one fewer hold of another library on a storage."""
    with lock:
        storage.shares += change
        storage.bounds = None
        for link in list(storage.readers.values()):
            if (node := link()) and node.pointer and node.pointer[0] is storage:
                node.depth = AT_ONCE if storage.shares else 0
