"""What `vmap` and `grad` need of the graph.

Their function works on stand-ins, and records a graph as usual. Nothing that follows from a
stand-in is ever evaluated. Each running transform is a *level*, which records such nodes again in
terms of the levels around it.

Under `vmap` a stand-in has the size of one item. Where values are needed, each node is recorded
again by its batching rule, for all items at once. Those are the node's *rows*.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from .._codegen.ir import DType
from .kinds.moves import repeated
from .kinds.sources import fill
from .node import PER_BATCH, Kind, Node, by_serial, lock, make, serials


@dataclass(eq=False)
class Item(Kind):
    """Stands for each item of a batch, or for an argument of a function under `grad`.

    Its level counts that transform and those around it.
    """

    dtype: DType
    size: int
    level: int

    fuses = False

    def __post_init__(self) -> None:
        self.depth = self.level * PER_BATCH

    def result(self, *operands: Node) -> tuple[DType, int]:
        return self.dtype, self.size


def level_of(node: Node) -> int:
    """Return the level of the innermost stand-in that a node follows from, or 0."""
    return node.depth // PER_BATCH


class Level:
    """A transform whose function is about to run in this thread."""

    def __init__(self) -> None:
        self.level = len(this_thread.levels) + 1
        self.first_serial = next(serials)
        self.overlaps: Any = None
        """While the function runs, the `Overlaps` of its arguments."""

    def may_write(self, base: Any) -> bool:
        """Tell whether a base is free to change, as it is unless its argument overlaps another."""
        return True

    def note(self, node: Node) -> None:
        """Look at a node of this level that an array has just been given."""

    def constant(self, node: Node) -> Node | None:
        """Return a node of an outer level that can take this one's place for good, if any can."""
        return None

    def refusal(self) -> Exception:
        """Return the error for code that needs the values of any other node of this level."""
        raise NotImplementedError


AnyLevel = TypeVar("AnyLevel", bound=Level)


class Batch(Level):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length
        self.own_arrays: set[int] = set()
        """The `id` of arrays that were made in the batch, and have no node to show it."""
        self.outdated: set[Node] = set()
        """The nodes of stand-ins that have missed a write to an argument that they overlap."""
        self._rows: WeakKeyDictionary[Node, Node] = WeakKeyDictionary()

    def refusal(self) -> Exception:
        return ValueError(
            "this needs the values of an array that differs from item to item under vmap; "
            "use `where` in place of `if` or a mask"
        )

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
                raise overlapping("vmap") if node in self.outdated else escaped()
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
    return ValueError(
        "an array that was made under vmap or grad is used after it, or in another thread; "
        "return it instead"
    )


def overlapping(transform: str) -> ValueError:
    return ValueError(
        f"{transform}: the function writes to an argument that overlaps another, which would miss "
        "the write, since each is copied. Take the view inside the function, or pass a copy"
    )


class _ThisThread(threading.local):
    levels: tuple[Level, ...] = ()
    """Those whose functions are running, outermost first."""
    batches: tuple[Batch, ...] = ()
    """The batches among them."""


this_thread = _ThisThread()
in_any_thread: list[Level] = []
"""It is nearly always empty, and quicker to look at than `this_thread`."""


@contextmanager
def _in_levels(levels: tuple[Level, ...]) -> Iterator[None]:
    before = this_thread.levels, this_thread.batches
    try:
        this_thread.levels = levels
        this_thread.batches = tuple(each for each in levels if isinstance(each, Batch))
        yield
    finally:
        this_thread.levels, this_thread.batches = before


@contextmanager
def running(level: AnyLevel) -> Iterator[AnyLevel]:
    try:
        in_any_thread.append(level)
        with _in_levels((*this_thread.levels, level)):
            yield level
    finally:
        in_any_thread.remove(level)


def outside(level: Level) -> AbstractContextManager[None]:
    """Return a context in which a running level, and those within it, are set aside."""
    return _in_levels(this_thread.levels[: level.level - 1])


def running_level(node: Node) -> Level | None:
    """Return the transform of the innermost stand-in that a node follows from."""
    if (level := level_of(node)) > len(this_thread.levels):
        raise escaped()
    return this_thread.levels[level - 1] if level else None


def require_values(node: Node) -> None:
    if node.depth >= PER_BATCH and (level := running_level(node)):
        raise level.refusal()
