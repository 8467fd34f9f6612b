"""Run machine code for which a GPU has arrays or kernels."""

from __future__ import annotations

import ctypes
import struct
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from ...._runtime import tracing
from ...._runtime.recorder import KernelStart
from ...._runtime.registry import get_device
from ..python.resume import Raised
from . import borders, layout, stand_ins
from .records import Record

_LONGEST_REPLAYED = 1.5e6
"""In nanoseconds. Recording a launch takes some fifty times what a replay of it saves."""


class Launcher:
    """Has a region's kernels. On CUDA, machine code calls the driver by itself."""

    def __init__(self, record: Record) -> None:
        self._record, self._device = record, get_device()
        self._kernels = self._device.kernels([("region", each.source) for each in record.kernels])
        self.words = np.zeros(layout.KERNELS + len(self._kernels), np.uint64)
        """What `layout.py` lists for a GPU."""
        self.words[layout.SCRATCH_TYPE] = id(stand_ins.Scratch)
        self.words[layout.LAUNCHER], self._entries = id(self), (0, 0)
        if self._device.language == "cuda":
            self._entries = self._device.driver_entries()  # type: ignore[attr-defined]
            self.words[layout.KERNELS :] = [int(each.handle) for each in self._kernels]
        assert record.placement is not None
        is_on_gpu, is_own = record.placement
        copying = borders.ToDevice if is_on_gpu else borders.ToHost
        self._border = borders.Border if is_on_gpu and is_own else copying

    def enter(self, function: Callable[..., Any], *roots: Any) -> Any:
        if self._device.is_forked():
            return None
        # A recorder has to be told of each launch and wait, in the thread that they are of.
        if (recorder := self._device.recorder) and self._record.time > _LONGEST_REPLAYED:
            recorder.spoil()
        self.words[: layout.STREAM] = 0 if recorder and not recorder.is_spoilt else self._entries
        if self._entries[0]:
            self.words[layout.STREAM] = self._device.thread_queue().handle
        try:
            return self._run(function, roots)
        except BaseException as error:
            # Tools print the variables of a traceback, and a stand-in cannot be read.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            counts = self.words[layout.LAUNCHES : layout.WAITS + 1]
            if tracing.active:
                for kind, count in zip(("launches", "waits"), counts.tolist(), strict=True):
                    tracing.note(kind, "region", count)
            counts[:] = 0

    def _run(self, function: Callable[..., Any], roots: tuple[Any, ...]) -> Any:
        """If a signal's handler raises at the end, the program still gets its variables."""
        with (border := self._border(self._device, self._record.written)).opened():
            result = function(*roots)
        try:
            border.heed_signals()
        except BaseException as error:
            if not result:
                raise
            at = 2 if type(result[0]) is int else 0
            return *result[:at], Raised(error), *result[at + 1 :]
        return result

    def launch(self, number: int, groups: int, arguments: int) -> None:
        device, (_, pointers, words, written) = self._device, self._record.kernels[number]
        block, kernel = ctypes.string_at(arguments, 8 * words), self._kernels[number]
        places = list(map(stand_ins.pointer_at, struct.unpack_from(f"{pointers}Q", block)))
        with device.lock:
            tracing.note("launches", "region")
            if device.recorder:
                start = KernelStart(kernel, groups, block[8 * pointers :])
                device.recorder.note_launch(
                    "region", start, places, [places[e][0] for e in written]
                )
            if device.recorder and device.recorder.is_spoilt:
                self.words[: layout.STREAM] = self._entries
            device.launch(kernel, groups, places, block[8 * pointers :])

    def fetch(self, target: int, address: int, count: int) -> None:
        host = np.asarray((ctypes.c_uint8 * count).from_address(target))
        with self._device.lock:
            self._device.copy_out(host, stand_ins.pointer_at(address))
