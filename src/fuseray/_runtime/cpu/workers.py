"""The threads that help to run a CPU kernel. A call through ctypes releases the GIL."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from .. import forks, locks
from . import system, team

_PATIENCE = 500
"""How often an idle helper looks for the next launch before it sleeps: for under a millisecond."""


def usable_cores() -> int:
    """Return `FUSERAY_THREADS`, else the cores that affinity and a container's quota allow."""
    if chosen := os.environ.get("FUSERAY_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ValueError(f"FUSERAY_THREADS must be a positive whole number, not {chosen!r}")
        return int(chosen)
    return system.allowed_cores()


def side_by_side(work: Callable[[str], bytes], sources: Collection[str]) -> list[bytes]:
    results: Iterator[bytes] = map(work, sources)
    if len(sources) > 1:
        # No thread starts past a container's limit, or while Python exits.
        with suppress(RuntimeError):
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(usable_cores()) as threads:
                results = threads.map(work, sources)
    # A failed compile is raised only here, so it is not taken for that and tried again.
    return list(results)


class Workers:
    """Any thread may launch, with no lock. While the helpers serve one, the others work alone."""

    def __init__(self) -> None:
        self.count = usable_cores()
        self._code: Any = None
        self._reset()
        forks.in_child(self._reset)

    def _reset(self) -> None:
        self._calls: SimpleQueue[None] = SimpleQueue()
        self._board = (ctypes.c_uint64 * team.BOARD_WORDS)()
        self._started, self._starting = 0, locks.RLock()

    def _serve(self) -> None:
        while True:
            self._calls.get()
            self._code.help(self._board, _PATIENCE)

    def _start(self, helpers: int) -> None:
        with forks.llvm_lock:
            self._code = self._code or team.Code()
        # If no more threads can start, fewer do the same work.
        with suppress(RuntimeError), self._starting:
            while self._started < helpers:
                threading.Thread(target=self._serve, name="fuseray-worker", daemon=True).start()
                self._started += 1

    def run(self, function: Any, arguments: Any, threads: int) -> None:
        """Call `function` on this thread, and on others if there is work for several."""
        helpers = min(threads, self.count) - 1
        if helpers <= 0:
            function.call(arguments)
            return
        if self._started < helpers:
            self._start(helpers)
        # A helper that is still awake needs no call, but may be about to fall asleep.
        for _ in range(helpers - self._calls.qsize()):
            self._calls.put(None)
        self._code.lead(self._board, function.call, arguments)
