"""Streams, on which work can overlap, and the events that mark their progress."""

from __future__ import annotations

import threading
import weakref
from typing import Any

from .._array.core import DeviceLike
from .._execute.cuts import pending_arrays
from .._execute.evaluate import evaluate
from .._graph.node import serials
from .._runtime.base import Device
from .._runtime.queues import Mark, Queue
from .._runtime.registry import get_device
from .._runtime.tracing import note


class _Entered(threading.local):
    def __init__(self) -> None:
        self.blocks: list[tuple[Stream, int]] = []
        """The stream of each `with` block, and the serial number at which the block began."""


_entered = _Entered()


def _check(name: str, given: object, wanted: type) -> None:
    if not isinstance(given, wanted):
        raise TypeError(f"{name} takes a fuseray.{wanted.__name__}, not {type(given).__name__}")


class Stream:
    """A queue of work on a device, which can run beside the device's other streams.

    In a `with` block, the thread's work on that device goes to the stream, and the block's end
    starts what it has left pending. Streams wait for each other wherever they share an array, so
    they change the timing and never the values. On the CPU a stream does nothing.

    Examples
    --------
    >>> with fr.Stream():
    ...     x = fr.arange(4) * 2
    >>> (x + 1).tolist()
    [1, 3, 5, 7]
    """

    device: Device
    _queue: Queue

    def __init__(self, device: DeviceLike = None) -> None:
        self.device = get_device(device)
        with self.device.lock:
            if order := self.device.start_ordering():
                self._queue = order.lend_queue()
                weakref.finalize(self, order.idle.append, self._queue)
            else:
                self._queue = self.device.queue

    @classmethod
    def current(cls, device: DeviceLike = None) -> Stream:
        """Return the stream that this thread's work on a device goes to."""
        device = get_device(device)
        for stream, _ in reversed(_entered.blocks):
            if stream.device is device:
                return stream
        default = object.__new__(cls)
        with device.lock:
            default.device = device
            default._queue = device.order.queues[0] if device.order else device.queue
        return default

    @property
    def handle(self) -> Any:
        """The `CUstream` as an integer, the `pyopencl.CommandQueue`, or None on the CPU."""
        return self._queue.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        if self.device.language != "cuda":
            raise TypeError(f"a stream on {self.device} is no CUDA stream")
        return 0, self.handle

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other._queue is self._queue

    def __hash__(self) -> int:
        return hash(self._queue)

    def __repr__(self) -> str:
        return f"<fuseray.Stream on {self.device}>"

    def __enter__(self) -> Stream:
        _entered.blocks.append((self, next(serials)))
        self._choose()
        return self

    def __exit__(self, error: Any, *_: object) -> None:
        since, device = _entered.blocks[-1][1], self.device
        try:
            if error is None and device.order:
                evaluate(
                    [x for x in pending_arrays.nodes() if x.device is device and x.serial > since]
                )
                with device.lock:
                    device.order.activate()
                    device.order.next_turn(self._queue)
        finally:
            _entered.blocks.pop()
            Stream.current(device)._choose()

    def _choose(self) -> None:
        if self.device.order:
            self.device.order.chosen.queue = self._queue

    def record_event(self) -> Event:
        """Return a new event that is recorded on this stream."""
        return Event().record(self)

    def wait_event(self, event: Event) -> None:
        """Let later work begin only after `event`. The host waits if that is another device's."""
        _check("wait_event", event, Event)
        if event._device is not self.device:
            event.synchronize()
        else:
            self._queue.wait_for(event._mark)

    def wait_stream(self, other: Stream) -> None:
        """Let later work begin only after the work that the `other` stream has started."""
        _check("wait_stream", other, Stream)
        self.wait_event(other.record_event())

    def query(self) -> bool:
        """Tell whether the work that has been started has ended."""
        return self._queue.is_idle()

    def synchronize(self) -> None:
        """Wait for the work that has been started."""
        if self.device.is_gpu:
            note("waits", "a stream")
        self._queue.finish()
        with self.device.lock:
            self._queue.drop_finished()


class Event:
    """A point in a stream. One that has not been recorded counts as reached."""

    def __init__(self) -> None:
        self._device: Device | None = None
        self._mark = Mark()

    def record(self, stream: Stream | None = None) -> Event:
        """Place the event after the work started on a stream, and return it.

        `stream` is by default the current one. Pending work has not started: `eval` it first.
        """
        stream = Stream.current() if stream is None else stream
        _check("record", stream, Stream)
        self._device, self._mark = stream.device, stream._queue.mark(timed=True)
        return self

    def query(self) -> bool:
        """Tell whether the stream has reached the event."""
        return self._mark.is_done()

    def synchronize(self) -> None:
        """Wait until the stream has reached the event."""
        if self._device and self._device.is_gpu:
            note("waits", "an event")
        self._mark.finish()

    def elapsed_time(self, end: Event) -> float:
        """Wait for both events, and return the milliseconds from this one to `end`."""
        _check("elapsed_time", end, Event)
        if self._device is None or self._device is not end._device:
            raise ValueError("elapsed_time needs two events that were recorded on one device")
        self.synchronize()
        end.synchronize()
        return 1000 * self._mark.seconds_until(end._mark)
