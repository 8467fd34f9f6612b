"""What `vmap` needs of the graph.

Its function works on stand-ins that have the size of one item, and records a graph as usual. Where
values are needed, each node that follows from a stand-in is recorded again by its batching rule,
for all items at once. Those are the node's *rows*.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from .._codegen.ir import DType
from .kinds.moves import repeated
from .kinds.sources import fill
from .node import PER_BATCH, Kind, Node, by_serial, lock, make, serials


@dataclass(eq=False)
class Item(Kind):
    """Stands for each item of a batch. Its level counts that batch and those around it."""

    dtype: DType
    size: int
    level: int

    fuses = False

    def __post_init__(self) -> None:
        self.depth = self.level * PER_BATCH

    def result(self, *operands: Node) -> tuple[DType, int]:
        return self.dtype, self.size


def level_of(node: Node) -> int:
    """Return the level of the innermost batch in which a node differs from item to item, or 0."""
    return node.depth // PER_BATCH


class Batch:
    def __init__(self, length: int, level: int) -> None:
        self.length, self.level = length, level
        self.first_serial = next(serials)
        self.own_arrays: set[int] = set()
        """The `id` of arrays that were made in the batch, and have no node to show it."""
        self._rows: WeakKeyDictionary[Node, Node] = WeakKeyDictionary()

    def stand_in(self, rows: Node, size: int) -> Node:
        item = make(Item(rows.dtype, size, self.level), device=rows.device)
        self._rows[item] = rows
        return item

    def rows(self, root: Node) -> Node:
        """Return a node's values for all items, one after another."""
        if not self.length * root.size:
            return fill(0, root.dtype, 0, root.device)
        if level_of(root) < self.level:
            return repeated(root, self.length)
        for node in self._unbatched(root):
            if not node.size:
                continue
            if isinstance(node.kind, Item):
                raise escaped()
            self._rows[node] = node.kind.batched(self.length, node, *map(self.rows, node.args))
            # Letting go of the operands lets go of their rows, so a write can reuse the memory.
            with lock:
                node.kind, node.args = Item(node.dtype, node.size, self.level), ()
        return self._rows[root]

    def _unbatched(self, root: Node) -> list[Node]:
        found = [] if root in self._rows else [root]
        known = set(found)
        for node in found:
            for arg in node.args:
                if level_of(arg) >= self.level and arg not in known and arg not in self._rows:
                    known.add(arg)
                    found.append(arg)
        return sorted(found, key=by_serial)


def escaped() -> ValueError:
    return ValueError("an array that was made under vmap is used after it; return it instead")


class _ThisThread(threading.local):
    batches: tuple[Batch, ...] = ()
    """Those whose functions are running, outermost first."""


this_thread = _ThisThread()
in_any_thread: list[Batch] = []
"""It is nearly always empty, and quicker to look at than `this_thread`."""


@contextmanager
def running(length: int) -> Iterator[Batch]:
    outer = this_thread.batches
    batch = Batch(length, len(outer) + 1)
    try:
        in_any_thread.append(batch)
        this_thread.batches = (*outer, batch)
        yield batch
    finally:
        this_thread.batches = outer
        in_any_thread.remove(batch)


def batch_of(node: Node) -> Batch | None:
    """Return the innermost batch in which a node differs from item to item."""
    if (level := level_of(node)) > len(this_thread.batches):
        raise escaped()
    return this_thread.batches[level - 1] if level else None


def require_values(node: Node) -> None:
    if node.depth >= PER_BATCH and batch_of(node):
        raise ValueError(
            "this needs the values of an array that differs from item to item under vmap; "
            "use `where` in place of `if` or a mask"
        )
