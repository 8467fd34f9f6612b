"""Queues of work on a device, and the waits between them that keep memory safe.

A device has one queue until a program makes a `Stream`. From then on each block of memory
remembers the turns in which it was last written and read, and work on another queue waits for them.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections import deque
from collections.abc import Hashable
from typing import Any, Protocol, TypeVar

Block = TypeVar("Block")

_MOST_BUSY_SPARES = 3
"""Enough for an upload, a kernel and a download at once. With more, the oldest is waited for."""


class Mark:
    """A point in a queue. This class is the CPU's, where all work has ended when it is made."""

    def __init__(self) -> None:
        self._time = time.perf_counter()

    def is_done(self) -> bool:
        return True

    def finish(self) -> None:
        return

    def seconds_until(self, later: Any) -> float:
        return later._time - self._time


class Queue:
    """Work that runs in order. This class is the CPU's, where it runs at once."""

    handle: Any = None

    def __init__(self) -> None:
        self.awaited: dict[Queue, int] = {}
        """The last turn of each other queue that this one already waits for."""
        self._in_flight: deque[tuple[Mark, object]] = deque()

    def mark(self, timed: bool = False) -> Mark:
        return Mark()

    def wait_for(self, mark: Any) -> None:
        """Let later work begin only after the mark."""

    def is_idle(self) -> bool:
        return True

    def finish(self) -> None:
        """Wait on the host for all the work."""

    def keep_until_done(self, host: object) -> Mark:
        """Keep host memory alive for the copies that have been queued. Hold the lock."""
        self.drop_finished()
        self._in_flight.append((mark := self.mark(timed=True), host))
        return mark

    def drop_finished(self) -> None:
        while self._in_flight and self._in_flight[0][0].is_done():
            self._in_flight.popleft()


class QueueOwner(Protocol):
    """What `Ordering` needs of its device."""

    queue: Queue

    def new_queue(self) -> Queue: ...


class Memory(Protocol):
    """What `Ordering` needs of a storage."""

    @property
    def block(self) -> tuple[int, object, object]: ...
    @property
    def shares(self) -> int: ...


class _Turn:
    """The work that a queue is given in one go. It has a mark once it is over."""

    __slots__ = ("mark", "number", "queue")
    mark: Mark
    _numbers = itertools.count()

    def __init__(self, queue: Queue) -> None:
        self.queue, self.number = queue, next(self._numbers)


class _Chosen(threading.local):
    queue: Queue | None = None


class Ordering:
    """The queues of a device that has several. Hold the lock to use it."""

    def __init__(self, device: QueueOwner) -> None:
        self._device, self.queues, self.chosen = device, [device.queue], _Chosen()
        self.idle: list[Queue] = []
        self._turn = _Turn(device.queue)
        self._untracked = device.queue.mark()
        self._uses: dict[Hashable, tuple[_Turn | None, dict[Queue, _Turn]]] = {}

    def lend_queue(self) -> Queue:
        """Queues are reused and never destroyed, since memory and libraries refer to them."""
        if self.idle:
            return self.idle.pop()
        queue = self._device.new_queue()
        queue.wait_for(self._untracked)
        self.queues.append(queue)
        return queue

    def activate(self) -> Queue:
        """Make this thread's queue the one that the device gives work to."""
        queue = self.chosen.queue or self.queues[0]
        if queue is not self._turn.queue:
            self.next_turn(queue)
        return queue

    def next_turn(self, queue: Queue) -> None:
        self._turn.mark = self._turn.queue.mark()
        self._turn, self._device.queue = _Turn(queue), queue

    def use(self, storage: Memory, writes: bool) -> None:
        """Order the next work on this thread's queue after the work that it conflicts with."""
        self.activate()
        if storage.shares:
            # Foreign memory may be known under several storages, so all of it counts as one.
            self._use("shared", writes=True)
        if storage.block[2] is not None:
            self._use(id(storage.block), writes)

    def _use(self, key: Hashable, writes: bool) -> None:
        queue = self._turn.queue
        for turn in self._conflicts(key, writes):
            queue.wait_for(turn.mark)
            queue.awaited[turn.queue] = max(turn.number, queue.awaited.get(turn.queue, -1))
        if writes:
            self._uses[key] = self._turn, {}
        else:
            self._uses.setdefault(key, (None, {}))[1][queue] = self._turn

    def _conflicts(self, key: Hashable, writes: bool) -> list[_Turn]:
        queue = self._turn.queue
        written, read = self._uses.get(key) or (None, {})
        return [
            turn
            for turn in ((written, *read.values()) if writes else (written,))
            if turn and turn.queue is not queue and turn.number > queue.awaited.get(turn.queue, -1)
        ]

    def reusable(self, spare: list[Block]) -> Block | None:
        """Take a spare block, unless another queue is busy with it and a new one is better."""
        for at in (-1, 0):
            if all(turn.mark.is_done() for turn in self._conflicts(id(spare[at]), writes=True)):
                return spare.pop(at)
        return spare.pop(0) if len(spare) >= _MOST_BUSY_SPARES else None

    def forget(self, block: object) -> None:
        self._uses.pop(id(block), None)
