"""Copies between the host and a CUDA device, through a ring of pinned buffers.

An upload returns once the data is in the ring, so the caller may change its array and need not wait
for queued kernels. Large copies go in pieces, and the host's copying overlaps the bus's.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..tracing import note
from .driver import checked, driver

_PIECE = 8 << 20
_UPLOAD_BUFFERS = 4


def pinned_bytes(count: int) -> NDArray[np.uint8]:
    """Allocate page-locked memory, which every device can use."""
    address = int(checked(driver.cuMemHostAlloc(count, driver.CU_MEMHOSTALLOC_PORTABLE)))
    interface = {"data": (address, False), "shape": (count,), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _is_pinned(host: NDArray[np.uint8]) -> bool:
    wanted = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    (kind,) = checked(driver.cuPointerGetAttributes(1, [wanted], host.ctypes.data))
    return int(kind) == int(driver.CUmemorytype.CU_MEMORYTYPE_HOST)


class _Pinned:
    def __init__(self) -> None:
        self.bytes = pinned_bytes(_PIECE)
        self.address = self.bytes.ctypes.data
        self.done = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))


class Staging:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._upward: list[_Pinned] = []
        self._downward: list[_Pinned] = []
        self._filled = _PIECE

    def _next_upload_buffer(self) -> None:
        if self._upward:
            checked(driver.cuEventRecord(self._upward[-1].done, self._stream))
        if len(self._upward) < _UPLOAD_BUFFERS:
            self._upward.append(_Pinned())
        else:
            oldest = self._upward[0]
            if driver.cuEventQuery(oldest.done)[0]:
                note("waits", "room to stage an upload")
                checked(driver.cuEventSynchronize(oldest.done))
            self._upward = [*self._upward[1:], oldest]
        self._filled = 0

    def upload(self, address: int, host: NDArray[np.uint8]) -> None:
        if host.size > _UPLOAD_BUFFERS * _PIECE and _is_pinned(host):
            # The ring would have to be waited for as well, and costs a copy on the host.
            checked(driver.cuMemcpyHtoDAsync(address, host.ctypes.data, host.size, self._stream))
            note("waits", "an upload from pinned memory")
            checked(driver.cuStreamSynchronize(self._stream))
            return
        for start in range(0, host.size, _PIECE):
            piece = host[start : start + _PIECE]
            if self._filled + piece.size > _PIECE:
                self._next_upload_buffer()
            buffer, at = self._upward[-1], self._filled
            self._filled += piece.size + -piece.size % 64
            buffer.bytes[at : at + piece.size] = piece
            source = buffer.address + at
            checked(driver.cuMemcpyHtoDAsync(address + start, source, piece.size, self._stream))

    def download(self, host: NDArray[np.uint8], address: int) -> None:
        pieces = [host[start : start + _PIECE] for start in range(0, host.size, _PIECE)]
        while len(self._downward) < min(len(pieces), 2):
            self._downward.append(_Pinned())

        def request(number: int) -> None:
            buffer, source = self._downward[number % 2], address + number * _PIECE
            size = pieces[number].size
            checked(driver.cuMemcpyDtoHAsync(buffer.address, source, size, self._stream))
            checked(driver.cuEventRecord(buffer.done, self._stream))

        request(0)
        for number, piece in enumerate(pieces):
            if number + 1 < len(pieces):
                request(number + 1)
            buffer = self._downward[number % 2]
            checked(driver.cuEventSynchronize(buffer.done))
            piece[:] = buffer.bytes[: piece.size]
