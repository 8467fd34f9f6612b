"""CUDA's streams and events."""

from __future__ import annotations

from typing import Any

from ..base import Device
from ..queues import Mark, Queue
from .driver import checked, driver
from .staging import Staging


def _is_ready(reply: tuple[Any, ...]) -> bool:
    if reply[0] == driver.CUresult.CUDA_ERROR_NOT_READY:
        return False
    checked(reply)
    return True


class CudaMark(Mark):
    event: Any = None

    def __init__(self, device: Device, stream: Any, timed: bool) -> None:
        flags = driver.CUevent_flags
        device.enter()
        self._device, self._destroy = device, driver.cuEventDestroy
        flag = flags.CU_EVENT_DEFAULT if timed else flags.CU_EVENT_DISABLE_TIMING
        self.event = checked(driver.cuEventCreate(flag))
        checked(driver.cuEventRecord(self.event, stream))

    def __del__(self) -> None:
        if self.event is not None and not self._device.is_forked():
            self._destroy(self.event)

    def is_done(self) -> bool:
        self._device.enter()
        return _is_ready(driver.cuEventQuery(self.event))

    def finish(self) -> None:
        self._device.enter()
        checked(driver.cuEventSynchronize(self.event))

    def seconds_until(self, later: Any) -> float:
        self._device.enter()
        return checked(driver.cuEventElapsedTime(self.event, later.event)) / 1000


class CudaQueue(Queue):
    def __init__(self, device: Device) -> None:
        super().__init__()
        device.enter()
        # Such a stream keeps in step with the legacy one, which is the default of CuPy and PyTorch.
        self.stream = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_DEFAULT))
        self.handle, self.staging, self._device = int(self.stream), Staging(self.stream), device

    def mark(self, timed: bool = False) -> Mark:
        return CudaMark(self._device, self.stream, timed)

    def wait_for(self, mark: Any) -> None:
        self._device.enter()
        checked(driver.cuStreamWaitEvent(self.stream, mark.event, 0))

    def is_idle(self) -> bool:
        self._device.enter()
        return _is_ready(driver.cuStreamQuery(self.stream))

    def finish(self) -> None:
        self._device.enter()
        checked(driver.cuStreamSynchronize(self.stream))
