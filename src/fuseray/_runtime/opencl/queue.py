"""OpenCL's in-order command queues and their events."""

from __future__ import annotations

import functools
from collections import deque
from typing import Any

import pyopencl as cl

from ..base import Device
from ..queues import Mark, Queue
from ..tracing import note

_MOST_COPIES, _MOST_COPIED_BYTES = 1024, 256 << 20
_LAUNCHES_AHEAD = 512
"""OpenCL's queues have no bound, so the host keeps within twice this of the device."""


def _is_complete(event: Any) -> bool:
    return bool(event.command_execution_status <= cl.command_execution_status.COMPLETE)


class OpenClMark(Mark):
    def __init__(self, device: Device, event: Any) -> None:
        self._device, self.event = device, event

    def is_done(self) -> bool:
        self._device.refuse_if_forked()
        return _is_complete(self.event)

    def finish(self) -> None:
        self._device.refuse_if_forked()
        self.event.wait()

    def seconds_until(self, later: Any) -> float:
        if not self._device.native_handles["device"].profiling_timer_resolution:
            raise RuntimeError(
                f"the driver of {self._device} has no clock for events; "
                "call fr.synchronize() and read time.perf_counter() instead"
            )
        return (later.event.profile.end - self.event.profile.end) / 1e9


class OpenClQueue(Queue):
    def __init__(self, device: Device, handle: Any) -> None:
        super().__init__()
        self._device, self.handle = device, handle
        self._copies: deque[tuple[Any, int]] = deque()
        self._last = self._milestone = cl.enqueue_marker(handle)
        self._launches = 0
        handle.finish()

    @functools.cached_property
    def _clock(self) -> Any:
        """Only a profiling queue has times, and launches on one are slower."""
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        return cl.CommandQueue(self.handle.context, self.handle.device, profiling)

    def mark(self, timed: bool = False) -> Mark:
        self._device.refuse_if_forked()
        event = cl.enqueue_marker(self.handle)
        self.handle.flush()
        if timed:
            event = cl.enqueue_marker(self._clock, [event])
            self._clock.flush()
        return OpenClMark(self._device, event)

    def wait_for(self, mark: Any) -> None:
        self._device.refuse_if_forked()
        self._last = cl.enqueue_barrier(self.handle, [mark.event])
        self.handle.flush()

    def is_idle(self) -> bool:
        self._device.refuse_if_forked()
        return _is_complete(self._last)

    def launch(self, kernel: Any, items: int, group_size: int) -> None:
        self._last = cl.enqueue_nd_range_kernel(self.handle, kernel, (items,), (group_size,))
        self.handle.flush()
        self._launches += 1
        if not self._launches % _LAUNCHES_AHEAD:
            self._milestone.wait()
            self._milestone = self._last

    def finish(self) -> None:
        self._device.refuse_if_forked()
        # Mesa 22.3's `finish` does not wait for work that has already been flushed.
        self._last.wait()
        self.handle.finish()

    def start_copy(self, target: Any, source: Any, private_bytes: int = 0, **place: int) -> None:
        """Queue a copy. PyOpenCL waits for it when its event goes, so that is kept."""
        copies = self._copies
        if len(copies) > _MOST_COPIES or sum(size for _, size in copies) > _MOST_COPIED_BYTES:
            self.drop_finished()
            if copies:
                note("waits", "room to stage an upload")
                self.finish()
        self.drop_finished()
        self._last = cl.enqueue_copy(self.handle, target, source, is_blocking=False, **place)
        copies.append((self._last, private_bytes))
        self.handle.flush()

    def drop_finished(self) -> None:
        super().drop_finished()
        while self._copies and _is_complete(self._copies[0][0]):
            self._copies.popleft()
