"""CUDA's streams and events."""

from __future__ import annotations

from typing import Any

from ..queues import Mark, Queue
from .context import Context
from .driver import checked, driver
from .staging import Staging


def _is_ready(reply: tuple[Any, ...]) -> bool:
    if reply[0] == driver.CUresult.CUDA_ERROR_NOT_READY:
        return False
    checked(reply)
    return True


class CudaMark(Mark):
    event: Any = None

    def __init__(self, context: Context, stream: Any, timed: bool) -> None:
        flags = driver.CUevent_flags
        self._context, self._destroy = context, driver.cuEventDestroy
        flag = flags.CU_EVENT_DEFAULT if timed else flags.CU_EVENT_DISABLE_TIMING
        with context:
            self.event = checked(driver.cuEventCreate(flag))
            checked(driver.cuEventRecord(self.event, stream))

    def __del__(self) -> None:
        if self.event is not None and not self._context.is_forked():
            self._destroy(self.event)

    def is_done(self) -> bool:
        with self._context:
            return _is_ready(driver.cuEventQuery(self.event))

    def finish(self) -> None:
        with self._context:
            checked(driver.cuEventSynchronize(self.event))

    def seconds_until(self, later: Any) -> float:
        with self._context:
            return checked(driver.cuEventElapsedTime(self.event, later.event)) / 1000


class CudaQueue(Queue):
    def __init__(self, context: Context) -> None:
        super().__init__()
        # Such a stream keeps in step with the legacy one, which is the default of CuPy and PyTorch.
        with context:
            self.stream = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_DEFAULT))
        self.handle, self.staging, self._context = int(self.stream), Staging(self.stream), context

    def mark(self, timed: bool = False) -> Mark:
        return CudaMark(self._context, self.stream, timed)

    def wait_for(self, mark: Any) -> None:
        with self._context:
            checked(driver.cuStreamWaitEvent(self.stream, mark.event, 0))

    def is_idle(self) -> bool:
        with self._context:
            return _is_ready(driver.cuStreamQuery(self.stream))

    def finish(self) -> None:
        with self._context:
            checked(driver.cuStreamSynchronize(self.stream))
